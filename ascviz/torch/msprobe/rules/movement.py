"""Calls that only move, pick or make values. Their outputs must be exact."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....hardware import Array, to_float64
from ..calls import NotJudged, leaves
from .registry import function
from .returned import Diagnosed, Returned, converted, gravest, is_float

# Each takes torch's arguments.
_MOVES: dict[str, Callable[..., Any]] = {
    "t": lambda input: input.T,
    "transpose swapaxes swapdims": lambda input, dim0, dim1: np.swapaxes(input, dim0, dim1),
    "permute": lambda input, *axes, dims=(): np.transpose(input, _flat(axes, dims)),
    "movedim moveaxis": lambda input, source, destination: np.moveaxis(input, source, destination),
    "flip": lambda input, *axes, dims=(): np.flip(input, _flat(axes, dims)),
    "roll": lambda input, shifts, dims=None: np.roll(input, shifts, dims),
    "select": lambda input, dim, index: np.take(input, index, dim),
    "narrow": lambda input, dim, start, length: input.take(range(start, start + length), dim),
    "index_select": lambda input, dim, index: np.take(input, np.atleast_1d(index), dim),
    "gather": lambda input, dim, index: input[_indices(index, dim)],
    "take_along_dim": lambda input, indices, dim: np.take_along_axis(input, indices, dim),
    "masked_select": lambda input, mask: np.extract(*np.broadcast_arrays(mask, input)),
    "nonzero argwhere": lambda input: np.argwhere(input),
    "tril": lambda input, diagonal=0: np.tril(input, diagonal),
    "triu": lambda input, diagonal=0: np.triu(input, diagonal),
}


def _register(names: str, move: Callable[..., Any]) -> None:
    function(names)(lambda got, *args, **options: got.equal(move(*args, **options)))


for _names, _move in _MOVES.items():
    _register(_names, _move)


def _flat(*numbers: Any) -> tuple[Any, ...]:
    """torch takes several extents or axes as a list, or one by one."""
    return tuple(x for _, x in leaves([list(x) if type(x) is tuple else x for x in numbers]))


def _indices(index: Array, dim: int) -> tuple[Array, ...]:
    """The places that gather reads and scatter writes."""
    places: list[Array] = list(np.indices(index.shape, sparse=True))
    places[dim] = index
    return tuple(places)


def _check_size(got: Returned, size: int) -> None:
    """Before a result is built, since a damaged dump may ask for one of any size."""
    if size != got.out.size:
        raise NotJudged("its output has another shape than its inputs give")


@function(
    "clone contiguous reshape reshape_as view view_as flatten unflatten ravel squeeze unsqueeze "
    "npu_format_cast"
)
def reshape(got: Returned, input: Array, *_: Any, **__: Any) -> Diagnosed:
    return got.equal(input.reshape(got.out.shape))


@function("expand expand_as broadcast_to")
def expand(got: Returned, input: Array, *_: Any, **__: Any) -> Diagnosed:
    return got.equal(np.broadcast_to(input, got.out.shape))


@function("repeat tile")
def tile(got: Returned, input: Array, *counts: Any) -> Diagnosed:
    _check_size(got, input.size * math.prod(_flat(counts)))
    return got.equal(np.tile(input, _flat(counts)))


@function("repeat_interleave")
def repeat(
    got: Returned, input: Array, repeats: Any, dim: int | None = None, output_size: object = None
) -> Diagnosed:
    length = input.size if dim is None else input.shape[dim]
    _check_size(got, input.size // length * int(np.broadcast_to(repeats, length).sum()))
    return got.equal(np.repeat(input, repeats, dim))


@function("cat concat concatenate")
def concatenate(got: Returned, tensors: Sequence[Array], dim: int = 0, axis: int = 0) -> Diagnosed:
    # torch skips a flat empty tensor, with which a KV cache begins.
    parts = [converted(x, got.out.dtype) for x in tensors if x.size]
    return got.equal(np.concatenate(parts, dim or axis))


@function("stack")
def stack(got: Returned, tensors: Sequence[Array], dim: int = 0) -> Diagnosed:
    return got.equal(np.stack([converted(x, got.out.dtype) for x in tensors], dim))


@function("chunk split split_with_sizes tensor_split")
def split(got: Returned, input: Array, sizes: Any = None, dim: int = 0, **_: Any) -> Diagnosed:
    return got.only(np.concatenate(got.outputs, dim)).equal(input)


@function("unbind")
def unbind(got: Returned, input: Array, dim: int = 0) -> Diagnosed:
    return got.only(np.stack(got.outputs, dim)).equal(input)


@function("pad")
def pad(
    got: Returned, input: Array, pad: list[int], mode: str = "constant", value: Any = None
) -> Diagnosed:
    widths = [(0, 0)] * (input.ndim - len(pad) // 2)
    widths += reversed(list(zip(pad[::2], pad[1::2], strict=True)))
    got.check_shape([n + sum(both) for n, both in zip(input.shape, widths, strict=True)])
    kept = tuple(slice(max(-start, 0), min(end, 0) or None) for start, end in widths)
    values, grown = input[kept], np.maximum(widths, 0)
    if mode == "constant":
        return got.equal(np.pad(values, grown, constant_values=converted(value or 0, input.dtype)))
    modes: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    return got.equal(np.pad(values, grown, modes[mode]))


@function("Functional.embedding")
def embedding(
    got: Returned,
    input: Array,
    weight: Array,
    padding_idx: object = None,
    max_norm: object = None,
    *_: Any,
    **__: Any,
) -> Diagnosed:
    if max_norm is not None:
        raise NotJudged("an argument is not modelled", "max_norm")
    return got.equal(weight[input])


@function("one_hot")
def one_hot(got: Returned, tensor: Array, num_classes: int = -1) -> Diagnosed:
    return got.equal(tensor[..., None] == np.arange(got.out.shape[-1]))


@function("Torch.where")
def where(got: Returned, condition: Array, input: Any = None, other: Any = None) -> Diagnosed:
    if input is None:
        places = zip(got.outputs, np.nonzero(condition), strict=True)
        return gravest(got.only(output).equal(wanted) for output, wanted in places)
    return got.equal(np.where(condition, *(converted(x, got.out.dtype) for x in (input, other))))


@function("Tensor.where")
def keep_where(got: Returned, input: Array, condition: Array, other: Any) -> Diagnosed:
    return where(got, condition, input, other)


@function("masked_fill")
def masked_fill(got: Returned, input: Array, mask: Array, value: Any) -> Diagnosed:
    return where(got, mask, value, input)


@function("fill full full_like")
def fill(got: Returned, like: Any, fill_value: Any, **_: Any) -> Diagnosed:
    return got.equal(np.broadcast_to(fill_value, got.out.shape))


@function("arange")
def arange(got: Returned, *bounds: Any, start: Any = 0, step: Any = 1, **_: Any) -> Diagnosed:
    start, step = bounds[0] if bounds[1:] else start, bounds[2] if bounds[2:] else step
    counts = np.arange(got.out.size)
    if is_float(got.out):
        return got.formula(lambda: start + counts * step, through=abs(start), in_steps=True)
    return got.equal(start + counts * step)


@function("scatter")
def scatter(
    got: Returned, input: Array, dim: int, index: Array, src: Any = None, value: Any = None
) -> Diagnosed:
    places, values = _indices(index, dim), converted(value if src is None else src, input.dtype)
    values = values[tuple(map(slice, index.shape))] if values.ndim else values
    wanted = input.copy()
    wanted[places] = values
    found = got.equal(wanted)
    if not found and (to_float64(wanted[places]) != to_float64(values)).any():
        raise NotJudged("it writes a place twice, in no fixed order")
    return found


@function("dropout")
def dropout(
    got: Returned, input: Array, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Diagnosed:
    if training and p:
        raise NotJudged("it draws random numbers")
    return got.equal(input)
