"""Softmax, sums and other reductions, in one tensor or across ranks."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .... import ops
from ....hardware import Array, cast, to_float64
from ..calls import Group, NotJudged
from .elementwise import add
from .registry import function
from .returned import Diagnosed, Returned, doubted, gravest, is_float

Axes = int | list[int] | None

# Some divisor fits fewer outputs than this by chance.
_FEW_SUSPECTS = 4


def _as_rows(input: Array, dim: Axes) -> Array:
    """A tensor with the axes that are reduced joined into a last one."""
    array = np.atleast_1d(input)
    axes = list(range(array.ndim)) if dim is None or dim == [] else np.ravel(dim).tolist()
    moved = np.moveaxis(array, axes, range(-len(axes), 0))
    return moved.reshape(*moved.shape[: -len(axes)], math.prod(moved.shape[-len(axes) :]))


def _per_row(got: Returned, rows: Array) -> Returned:
    """The output without the axes that keepdim keeps."""
    return got.only(got.out.reshape(rows.shape[:-1]))


@function("Torch.softmax Tensor.softmax")
def softmax(got: Returned, input: Array, dim: int, dtype: object = None) -> Diagnosed:
    got.check_shape(input.shape)
    rows, actual = (np.moveaxis(x, dim, -1) for x in (cast(input, got.out.dtype), got.out))
    return got.only(actual).by(ops.softmax, rows)


@function("Torch.log_softmax Tensor.log_softmax")
def log_softmax(got: Returned, input: Array, dim: int, dtype: object = None) -> Diagnosed:
    # A 16-bit kernel may round the sum and its logarithm.
    exact = _log_softmax(input, dim)
    return got.formula(lambda: exact, through=1, in_steps=True)


@function("Functional.softmax Functional.log_softmax")
def functional_softmax(
    got: Returned, input: Array, dim: int | None = None, _stacklevel: int = 3, dtype: object = None
) -> Diagnosed:
    axis = int(input.ndim not in (0, 1, 3)) if dim is None else dim
    return (softmax if got.name == "softmax" else log_softmax)(got, input, axis)


def _log_softmax(x: Array, axis: int) -> Array:
    below = to_float64(x) - to_float64(x).max(axis, keepdims=True)
    return np.asarray(below - np.log(np.exp(below).sum(axis, keepdims=True)))


@function("cross_entropy")
def cross_entropy(
    got: Returned,
    input: Array,
    target: Array,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0,
) -> Diagnosed:
    if label_smoothing or is_float(target) or input.ndim != 2:
        raise NotJudged("an argument is not modelled", "anything but one class for each row")
    counts = target != ignore_index
    each = np.where(counts, -_log_softmax(input, 1)[np.arange(len(input)), target * counts], 0)
    loss = {"none": each, "sum": each.sum(), "mean": each.sum() / counts.sum()}[reduction]
    return got.formula(lambda: loss, through=1, in_steps=True)


@function("sum")
def total(
    got: Returned, input: Array, dim: Axes = None, keepdim: bool = False, **named: Any
) -> Diagnosed:
    rows = _as_rows(input, named.get("axis", dim))
    if not is_float(got.out):
        return _per_row(got, rows).equal(rows.sum(axis=-1, dtype=np.int64))
    return _per_row(got, rows).by(ops.reduce_sum, cast(rows, got.out.dtype))


@function("mean")
def mean(
    got: Returned, input: Array, dim: Axes = None, keepdim: bool = False, **named: Any
) -> Diagnosed:
    rows = _as_rows(input, named.get("axis", dim))
    length = rows.shape[-1]

    def over(count: int) -> Diagnosed:
        if got.out.dtype != np.float32:
            return _by_rows(got, rows, lambda x: x.sum(axis=-1) / count)
        # The bound on a float32 sum has room for a rounding of each term.
        return _per_row(got, rows).by(ops.reduce_sum, np.float32(to_float64(rows) / count))

    if (found := over(length)).cause != "unknown" or found.suspect.sum() < _FEW_SUSPECTS:
        return found
    count = np.rint(np.median(length * found.expected / to_float64(found.actual)))
    if not (0 < count < np.inf and over(int(count))):
        return found
    said = f"the mean divides by {count:,.0f}, and not by {length:,}"
    return replace(found, cause="padding" if count > length else "formula", detail=said)


def _by_rows(got: Returned, rows: Array, reference: Callable[[Array], Any]) -> Diagnosed:
    """For a function of a long float32 sum, whose roundings follow the sum's own size."""
    size = np.abs(reference(to_float64(rows))) * max(math.sqrt(rows.shape[-1]) / 64, 1)
    return _per_row(got, rows).formula(reference, rows, through=size)


@function("var std")
def variance(
    got: Returned,
    input: Array,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Diagnosed:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    less, spread = unbiased if correction is None else correction, getattr(np, got.name)
    return _by_rows(got, _as_rows(input, dim), lambda x: spread(x, axis=-1, ddof=less))


@function("Torch.norm Tensor.norm vector_norm")
def norm(
    got: Returned,
    input: Array,
    p: Any = "fro",
    dim: Axes = None,
    keepdim: bool = False,
    *,
    ord: Any = None,
    dtype: object = None,
) -> Diagnosed:
    rows, order = _as_rows(input, dim), p if ord is None else ord
    is_euclidean = order in ("fro", None)
    found = _by_rows(got, rows, lambda x: np.linalg.norm(x, 2 if is_euclidean else order, axis=-1))
    if not (found or is_euclidean) and got.name == "norm" and rows.ndim == input.ndim - 1:
        raise NotJudged("msprobe gives torch.norm and torch.linalg.norm one name, and they differ")
    return found


@function("cumsum")
def cumulative_sum(got: Returned, input: Array, dim: int, dtype: object = None) -> Diagnosed:
    size = np.cumsum(np.abs(to_float64(input)), dim)
    return got.formula(lambda x: np.cumsum(x, dim), input, through=size)


@function("any all amax amin")
def reduce(got: Returned, input: Array, dim: Axes = None, keepdim: bool = False) -> Diagnosed:
    rows = _as_rows(to_float64(input) if is_float(input) else input, dim)
    return _per_row(got, rows).equal(getattr(np, got.name)(rows, axis=-1))


@function("max min argmax argmin")
def extreme(got: Returned, input: Array, dim: Any = None, keepdim: bool = False) -> Diagnosed:
    is_largest = got.name.endswith("max")
    if isinstance(dim, np.ndarray):
        return got.formula(np.maximum if is_largest else np.minimum, input, dim, rounds_once=True)
    rows = _as_rows(to_float64(input) if is_float(input) else input, dim)
    wanted = (np.max if is_largest else np.min)(rows, axis=-1, keepdims=True)
    outputs = [x.reshape(wanted.shape) for x in got.outputs]
    return _picked(got, rows, wanted, [None, *outputs] if got.name.startswith("arg") else outputs)


@function("topk")
def top(
    got: Returned, input: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Diagnosed:
    rows = _as_rows(to_float64(input) if is_float(input) else input, dim)
    outputs = [None if x is None else _as_rows(x, dim) for x in got.outputs]
    if not sorted:
        order = np.argsort(to_float64(outputs[0]))[..., :: -1 if largest else 1]
        outputs = [x if x is None else np.take_along_axis(x, order, -1) for x in outputs]
    return _picked(got, rows, np.sort(rows)[..., :: -1 if largest else 1][..., :k], outputs)


@function("sort argsort")
def sort(
    got: Returned, input: Array, dim: int = -1, descending: bool = False, stable: bool = False
) -> Diagnosed:
    if got.name == "argsort":
        got = replace(got, outputs=[None, got.out])
    return top(got, input, input.shape[dim], dim, descending)


def _picked(got: Returned, rows: Array, wanted: Array, outputs: list[Any]) -> Diagnosed:
    """Judge values, then indices, of which either may be absent. Ties may go to any index."""
    values, indices = (*outputs, None)[:2]
    found = [] if values is None else [got.only(values).equal(wanted)]
    if indices is not None:
        ordered = np.sort(indices)
        is_valid = (indices >= 0) & (indices < rows.shape[-1])
        is_valid &= (ordered[..., 1:] != ordered[..., :-1]).all(axis=-1, keepdims=True)
        meant = to_float64(np.take_along_axis(rows, indices * is_valid, -1))
        found.append(got.only(np.where(is_valid, meant, np.nan)).equal(wanted))
    return gravest(found)


@function("index_add")
def index_add(
    got: Returned, input: Array, dim: int, index: Array, source: Array, *, alpha: float = 1
) -> Diagnosed:
    if len(np.unique(index)) < index.size:
        raise NotJudged("it writes a place twice, in no fixed order")
    spread = np.zeros_like(input)
    np.moveaxis(spread, dim, 0)[index] = np.moveaxis(source, dim, 0)
    return add(got, input, spread, alpha=alpha)


@function("Distributed.all_reduce")
def all_reduce(
    got: Returned,
    tensor: Array,
    op: Any = "SUM",
    group: Group | None = None,
    async_op: bool = False,
) -> Diagnosed:
    if not str(op).endswith("SUM") or "PREMUL" in op:
        raise NotJudged("an argument is not modelled", f"op={op}")
    inputs, outputs = zip(*got.peers(group), strict=True)

    def judged(output: Array) -> Diagnosed:
        if is_float(output):
            return got.only(output).by(ops.all_reduce, inputs)
        return got.only(output).equal(sum(inputs))

    found = judged(got.out)
    if found.cause != "unknown" or group or any(map(judged, outputs)):
        return found
    said = f"it is not the sum of the {len(inputs)} ranks in this dump, but its group may have more"
    return doubted(found, said)
