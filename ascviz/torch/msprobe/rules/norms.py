"""LayerNorm and RmsNorm as functions, whose eps is recorded."""

import math
from typing import Any

import numpy as np

from .... import ops
from ....hardware import Array, cast, get_format
from .registry import function
from .returned import Diagnosed, Returned, gravest, kindest


def joined(x: Array, axes: int) -> Array:
    """A tensor with the axes that are normalised together as its last one."""
    return x.reshape(*x.shape[: x.ndim - axes], math.prod(x.shape[x.ndim - axes :]))


def gains(given: Array | None, x: Array, default: float) -> Array:
    """A weight or a bias in float32, which holds any of them exactly."""
    return (
        np.full(x.shape[-1], default, np.float32)
        if given is None
        else cast(given, "float32").ravel()
    )


def _normalised(got: Returned, input: Array, shape: Any) -> tuple[Returned, Array]:
    """Under autocast the input is widened first, so it takes the output's type."""
    got.check_shape(input.shape)
    axes = np.size(shape)
    return got.only(joined(got.out, axes)), joined(cast(input, got.out.dtype), axes)


@function("layer_norm")
def layer_norm(
    got: Returned,
    input: Array,
    normalized_shape: Any,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Diagnosed:
    y, x = _normalised(got, input, normalized_shape)
    return y.by(ops.layer_norm, x, gains(weight, x, 1), gains(bias, x, 0), eps)


def default_eps(x: Array) -> list[float]:
    """What torch takes for eps=None: the step of x's type at 1, or in later releases float32's."""
    return list(dict.fromkeys([2.0**-23, 2.0 ** -get_format(x.dtype).fraction_bits]))


@function("rms_norm")
def rms_norm(
    got: Returned,
    input: Array,
    normalized_shape: Any,
    weight: Array | None = None,
    eps: float | None = None,
) -> Diagnosed:
    y, x = _normalised(got, input, normalized_shape)
    choices = default_eps(x) if eps is None else [eps]
    return kindest(y.by(ops.rms_norm, x, gains(weight, x, 1), each) for each in choices)


@function("npu_rms_norm")
def npu_rms_norm(got: Returned, input: Array, gamma: Array, epsilon: float = 1e-6) -> Diagnosed:
    found = rms_norm(got, input, gamma.shape, gamma, epsilon)
    return gravest([found, _reciprocal_root(got, epsilon, joined(input, gamma.ndim))])


@function("npu_add_rms_norm")
def npu_add_rms_norm(
    got: Returned, x1: Array, x2: Array, gamma: Array, epsilon: float = 1e-6
) -> Diagnosed:
    first, second, y, z = (joined(x, gamma.ndim) for x in (x1, x2, *got.outputs[::2]))
    found = got.by(ops.add_rms_norm, first, second, gains(gamma, y, 1), epsilon, actual=(y, z))
    # The kernel takes the squares of the rounded sum, or of the unrounded one.
    sums = z, cast(first, "float32") + cast(second, "float32")
    return gravest([found, kindest(_reciprocal_root(got, epsilon, each) for each in sums)])


def _reciprocal_root(got: Returned, eps: float, rows: Array) -> Diagnosed:
    """The second output, which the backward pass reads."""

    def reference(x: Array) -> Array:
        return np.asarray(((x * x).mean(axis=-1) + eps) ** -0.5)

    rstd = got.only(got.outputs[1].reshape(rows.shape[:-1]))
    return rstd.formula(reference, rows, through=reference(cast(rows, "float32")))
