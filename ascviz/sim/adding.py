"""Rounding and adding whole arrays, as the vector cores and the atomic units do."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from ..hardware import Array, Format, align, cast
from .arithmetic import Adder
from .native import combine, storing
from .native.compiler import aligned_empty, compiled
from .native.rounding import describe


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
    mode, limits = describe(adder)
    if mode.is_native:
        return total
    if total.size % combine.CHUNK or not total.flags.c_contiguous:
        return rounded(total, adder)
    compiled(combine.round_in_place, mode)(limits, total.reshape(-1))
    return total


class TermStack:
    """Matrices of a float format's values, laid out to be added in many orders at once."""

    def __init__(self, terms: Sequence[Array], adder: Adder) -> None:
        self._adder, size = adder, terms[0].size
        # The kernel reads past the last row. The odd number of cache lines between
        # terms keeps them out of each other's cache sets.
        self._flat = aligned_empty((len(terms), align(size + combine.CHUNK, 64) + 16), np.float32)
        self._flat[:, size:] = 0
        self.matrices = self._flat[:, :size].reshape(len(terms), *terms[0].shape)
        for matrix, term in zip(self.matrices, terms, strict=True):
            matrix[...] = term

    def totals(self, orders: Array, window: tuple[slice, slice]) -> Array:
        """A window's values as [run, row, column], given each run's order of arrival."""
        (rows, cols), pitch = self.matrices[0][window].shape, self.matrices.shape[2]
        first = (window[0].start or 0) * pitch + (window[1].start or 0)
        mode, limits = describe(self._adder)
        out = aligned_empty((len(orders), rows, align(cols, combine.CHUNK)), np.float32)
        compiled(combine.add_in_orders, mode)(limits, self._flat, first, pitch, orders, out)
        return out[:, :, :cols]
