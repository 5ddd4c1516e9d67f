"""Hands NumPy arrays to the compiled loops."""

from collections.abc import Callable, Sequence

import numpy as np

from ..hardware import Array, ceil_div
from ..sim import run_all, thread_count
from .orders import RowOrder
from .summing import SCRATCH_MARGIN

# An element of a row takes about as long as this many of a matmul's products.
_PRODUCTS_AN_ELEMENT = 16
# Between two chances to interrupt.
_TASK_ELEMENTS = 2**24
_BITS = np.dtype(np.int16)


def raw(array: Array) -> Array:
    """An array as the loops take it: contiguous, and with 16-bit floats as their bits."""
    array = np.ascontiguousarray(array)
    return array.view(_BITS) if array.itemsize == 2 else array


def scratch_for(order: RowOrder) -> Array:
    return np.empty((2, order.length + SCRATCH_MARGIN), np.float32)


def each_row(
    loop: Callable[..., int], order: RowOrder, shared: Sequence[object], *arrays: Array
) -> None:
    """Run a loop from `row_loops` on arrays with the same rows. The first has the full length."""
    size = arrays[0].size
    count, cost = size // order.length, size * _PRODUCTS_AN_ELEMENT
    if not count:
        return
    matrices = [raw(x if x.ndim == 2 and len(x) == count else x.reshape(count, -1)) for x in arrays]
    pieces = 1 if count == 1 else max(thread_count(cost), size // _TASK_ELEMENTS)
    if pieces == 1:
        loop(order.table, scratch_for(order), *shared, *matrices)
        return
    height = ceil_div(count, pieces)

    def run(top: int) -> None:
        parts = (matrix[top : top + height] for matrix in matrices)
        loop(order.table, scratch_for(order), *shared, *parts)

    list(run_all(run, range(0, count, height), cost, "Simulating rows"))
