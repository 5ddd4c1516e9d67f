"""Rounding and adding whole arrays, as the vector cores and the atomic units do."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ..hardware import Array, Format, align, cast
from .arithmetic import Adder
from .native import combine, storing
from .native.compiler import aligned_empty, compiled
from .native.rounding import describe

Window: TypeAlias = tuple[slice, slice]


def rounded(values: Array, adder: Adder, dtype: DTypeLike | None = None) -> Array:
    """float32 or float64 values rounded as the adder rounds, as `dtype` if that holds them."""
    mode, limits = describe(adder)
    flat = np.empty(
        align(values.size, combine.CHUNK), np.promote_types(values.dtype, dtype or values.dtype)
    )
    flat[values.size :] = 0
    result = flat[: values.size].reshape(values.shape)
    result[...] = values
    compiled(combine.round_in_place, mode)(limits, flat)
    return result.astype(dtype or result.dtype, copy=False)


def stored(values: Array, output: Format, out: Array | None = None) -> Array:
    """Values that the output type holds exactly, in that type, and in `out` if it is given.

    Hosts differ in the bits of the NaNs that they make, so each becomes the plain quiet NaN.
    """
    out = np.empty(values.shape, output.dtype) if out is None else out
    if output.is_integer:
        out[...] = values
    elif (
        output.name in storing.ENCODABLE
        and values.ndim == 2
        and values.strides[1] == values.itemsize
    ):
        matrices = [(x.ctypes.data, x.strides[0] // x.itemsize) for x in (values, out)]
        store = compiled(storing.store, values.itemsize, output.name)
        store(*matrices[0], *matrices[1], *values.shape)
    else:
        out[...] = cast(np.where(np.isnan(values), np.nan, values), output)
    return out


def add(total: Array, term: Array, adder: Adder) -> Array:
    """total + term, rounded once to nearest even. Both hold such values; `total` is used up."""
    # float32 has more than twice the bits of the 16-bit formats, so rounding twice is harmless.
    with np.errstate(all="ignore"):
        total += term
    return total if describe(adder)[0].is_native else round_over(total, adder)


def round_over(values: Array, adder: Adder) -> Array:
    """`rounded` in the adder's `holder`, for values that may be overwritten."""
    if values.dtype != adder.holder or values.size % combine.CHUNK or not values.flags.carray:
        return rounded(values, adder, adder.holder)
    mode, limits = describe(adder)
    compiled(combine.round_in_place, mode)(limits, values.reshape(-1))
    return values


def staggered(terms: Sequence[Array]) -> list[Array]:
    """Copies an odd number of cache lines apart, which keeps them out of each other's sets."""
    size = terms[0].size
    memory = aligned_empty((len(terms), align(size, 64) + 16), np.float32)
    copies = [row[:size].reshape(terms[0].shape) for row in memory]
    for copy, term in zip(copies, terms, strict=True):
        copy[...] = term
    return copies


def added_in_orders(
    terms: Sequence[Array], adder: Adder, orders: Array, windows: Sequence[Window]
) -> Array:
    """Terms of a float format added to zero, as [run, row, column].

    Each term is a float32 matrix, or one for each run, with contiguous rows. The windows cover
    them, and `orders` is [window, run, turn].
    """
    rows, cols = terms[0].shape[-2:]
    places = [(x.ctypes.data, x.strides[0] if x.ndim == 3 else 0, x.strides[-2]) for x in terms]
    edges = [(*down.indices(rows)[:2], *across.indices(cols)[:2]) for down, across in windows]
    out = aligned_empty((orders.shape[1], rows, cols), np.float32)
    mode, limits = describe(adder)
    add_all = compiled(combine.add_in_orders, mode)
    add_all(limits, np.array(places, np.int64), np.array(edges, np.int64), orders, out)
    return out
