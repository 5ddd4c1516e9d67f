"""Hands arrays to the compiled driver, and compiles the routines that it turns out to need."""

import threading
from functools import cache

import numpy as np

from ..hardware import Array
from .native.compiler import aligned_empty
from .native.driver import drive
from .native.routines import routine
from .operands import Operand
from .program import Loops
from .threads import run_compiled

_MOST_KEPT_BYTES = 2**25
_threads_own = threading.local()


class Call:
    """The driver's arguments. It keeps their arrays alive."""

    def __init__(
        self,
        loops: Loops,
        a: Operand,
        b: Operand,
        start: Array | None,
        out: Array,
        batch_shape: tuple[int, ...],
        batches: range,
    ) -> None:
        self._loops, self._arrays = loops, (a, b, start, out)
        self.pieces = loops.pieces * len(batches)
        (m, n), size = out.shape[-2:], out.itemsize
        starts = 0, 0
        if start is not None:
            starts = start.ctypes.data, start.strides[-2] // start.itemsize * (start.shape[-2] > 1)
        self._words = [
            *(batches.start, len(batch_shape), *_place(a), *_place(b), *starts),
            *(out.ctypes.data, n, size, m * n * size),
        ]
        for axis, length in enumerate(reversed(batch_shape), 3):
            self._words += [length, *(_stride(x, -axis) for x in (a.lines, b.lines, start))]

    def run(self, first: int, stop: int, threads: int) -> None:
        """Sum some of the pieces. Each is summed from its start, so it may be done again."""
        loops = self._loops
        scratch = _scratch(loops.scratch_bytes * threads)
        words = first, -1, stop, loops.address, scratch[1], loops.scratch_bytes, *self._words
        while (lacking := run_compiled(_driver(), words, threads)[1]) >= 0:
            loops.program.compile(lacking)


def _place(operand: Operand) -> tuple[int, int, int, int]:
    lines, size = operand.lines, operand.lines.itemsize
    between_lines, between_steps = lines.strides[-2:]
    pitch = (between_lines if between_steps == size else between_steps) // size
    table = operand.table.ctypes.data if operand.encoding[0] == "t" else 0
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
