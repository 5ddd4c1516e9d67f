"""The shapes of a matmul's inputs, whatever their types."""

from typing import NamedTuple

import numpy as np

from ..errors import Argument, AscvizError
from .arrays import Array, as_array
from .microscaling import MXArray

Matrix = Array | MXArray


class Stacks(NamedTuple):
    """A as [..., M, K], B as [..., K, N], their broadcast batch axes, and the shape of C."""

    a: Matrix
    b: Matrix
    batch: tuple[int, ...]
    shape: tuple[int, ...]


def as_stacks(a: object, b: object) -> Stacks:
    """Take A and B as `np.matmul` does, or raise with the reason."""
    left, right = _as_operand(a, "a", k_axis=1), _as_operand(b, "b", k_axis=0)
    first, second = left.shape, right.shape
    _check_k(first, second)
    rows, cols, batch = first[-2:-1], second[-1:], first[:-2] or second[:-2]
    if isinstance(left, np.ndarray) and left.ndim == 1:
        left = left[None]
    if isinstance(right, np.ndarray) and right.ndim == 1:
        right, cols = right[:, None], ()
    if second[:-2] not in (batch, ()):
        try:
            batch = np.broadcast_shapes(first[:-2], second[:-2])
        except ValueError:
            raise AscvizError(
                f"a is {first} and b is {second}, so their batch axes do not broadcast."
            ) from None
    return Stacks(left, right, batch, (*batch, *rows, *cols))


def as_factors(a: object, b: object) -> tuple[Matrix, Matrix]:
    """Return A and B as M x K and K x N matrices, or raise with the reason."""
    left, right = _as_operand(a, "a", k_axis=1), _as_operand(b, "b", k_axis=0)
    for name, shape in (("a", left.shape), ("b", right.shape)):
        if len(shape) != 2 or 0 in shape:
            raise AscvizError(
                f"{name} must be a matrix with at least one element, but its shape is {shape}. "
                "Reshape a vector to one row or column, and a batch of tokens to M x K."
            )
    _check_k(left.shape, right.shape)
    return left, right


def as_bias(bias: object, n: int) -> Array:
    """Return a bias as a flat array with one value for each of n columns."""
    array = as_array(bias, "bias")
    if array.shape not in ((n,), (1, n)):
        raise AscvizError(f"bias must have one value for each column, ({n},), not {array.shape}.")
    return array.ravel()


def _as_operand(value: object, name: str, k_axis: int) -> Matrix:
    if isinstance(value, MXArray):
        if value.axis != k_axis:
            raise AscvizError(f"{name}'s scales must run along K. Quantise with axis={k_axis}.")
        return value
    array = as_array(value, name)
    if not array.ndim:
        raise AscvizError(f"{name} must be a matrix or a vector, but it is a single number.")
    return array


def _check_k(a: tuple[int, ...], b: tuple[int, ...]) -> None:
    if a[-1] == b[-2:][0]:
        return
    said = f"a is {a} and b is {b}, so their K differs. Pass "
    if a[-1] != b[-1]:
        raise AscvizError(said, "M x K and K x N.")
    swapped = "b.T" if len(b) == 2 else "b.swapaxes(-1, -2)"
    raise AscvizError(said, Argument("trans_b", True, python=swapped), ".")
