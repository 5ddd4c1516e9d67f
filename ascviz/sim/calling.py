"""Hands arrays to the compiled driver, and compiles the routines that it turns out to need."""

import threading
from functools import cache

import numpy as np

from ..hardware import Array
from .native.compiler import aligned_empty
from .native.driver import DriverArguments, drive
from .native.routines import routine
from .operands import Operand
from .program import Loops
from .threads import run_compiled

_MOST_KEPT_BYTES = 2**25
_NO_START = 0, 0
_LACKING = DriverArguments._fields.index("lacking")
_threads_own = threading.local()


class DriverCall:
    """The driver's arguments for some batches of two operands. It keeps their arrays alive.

    `start` has whole rows of starting values: one for all rows of C, or one for each.
    """

    def __init__(
        self, a: Operand, b: Operand, start: Array | None, shape: tuple[int, ...], first_batch: int
    ) -> None:
        self._arrays = a, b, start
        self._operands = first_batch, len(shape), *_place(a), *_place(b)
        self._start, self._axes = _NO_START, []
        if start is not None:
            self._start = start.ctypes.data, _stride(start, -2) // start.itemsize
        for axis, length in enumerate(reversed(shape), 3):
            self._axes += [length, *(_stride(x, -axis) for x in (a.lines, b.lines, start))]

    def run(
        self,
        loops: Loops,
        out: Array,
        pieces: range,
        threads: int = 1,
        corner: tuple[int, int] = (0, 0),
    ) -> None:
        """Sum some pieces of the rectangle of `out` that starts at `corner`.

        Each is summed from its start, so it may be done again.
        """
        (m, n), size = out.shape[-2:], out.itemsize
        _memory, scratch = _scratch(loops.scratch_bytes * threads)
        # In the order of the driver's `DriverArguments`.
        shared = pieces.start, -1, pieces.stop, loops.address, scratch, loops.scratch_bytes
        output = out.ctypes.data, n, size, m * n * size
        words = *shared, *corner, *self._operands, *self._start, *output, *self._axes
        while (lacking := run_compiled(_driver(), words, threads)[_LACKING]) >= 0:
            loops.program.compile(lacking)

    def start_at_zero(self) -> None:
        self._start = _NO_START


def _place(operand: Operand) -> tuple[int, int, int, int]:
    lines, size = operand.lines, operand.lines.itemsize
    between_lines, between_steps = lines.strides[-2:]
    pitch = (between_lines if between_steps == size else between_steps) // size
    table = operand.table.ctypes.data if operand.encoding.startswith("table") else 0
    return lines.ctypes.data, pitch, between_lines, table


def _stride(array: Array | None, axis: int) -> int:
    """0 along an axis that is broadcast."""
    if array is None or array.ndim < -axis or array.shape[axis] == 1:
        return 0
    return int(array.strides[axis])


def _scratch(size: int) -> tuple[Array, int]:
    """Working memory and its address. It is kept for later calls, as new pages are slow to map."""
    kept: tuple[Array, int] | None = getattr(_threads_own, "scratch", None)
    if kept is None or len(kept[0]) < size:
        memory = aligned_empty((size,), np.uint8)
        kept = memory, memory.ctypes.data
        if size <= _MOST_KEPT_BYTES:
            _threads_own.scratch = kept
    return kept


@cache
def _driver() -> int:
    return routine(drive)
