"""Hands arrays to the compiled driver, and compiles the routines that it turns out to need."""

import struct
import threading
from array import array
from collections.abc import Callable
from functools import cache

import numpy as np

from ..hardware import Array
from .native.compiler import aligned_empty
from .native.driver import SLOT_BITS, drive
from .native.routines import FromPython, routine
from .operands import Operand
from .program import Loops

_threads_own = threading.local()


class Call:
    """The driver's arguments, which all threads share. It keeps their arrays alive."""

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
        self.pieces, self._counter = loops.pieces * len(batches), array("q", [0])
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

    def run(self, quota: int) -> None:
        """Sum up to so many of the pieces that no thread has claimed."""
        loops, resume = self._loops, -1
        scratch = _scratch(loops.scratch_bytes)
        shared = loops.address, self._counter.buffer_info()[0], self.pieces, quota, *self._words
        while True:
            lacking = _driver()(struct.pack(f"{2 + len(shared)}q", scratch, resume, *shared))
            if lacking < 0:
                return
            resume, slot = divmod(lacking, 2**SLOT_BITS)
            loops.program.compile(slot)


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


def _scratch(size: int) -> int:
    """The address of this thread's working memory. It is kept, since new pages are slow to map."""
    own = vars(_threads_own)
    if own.get("size", 0) < size:
        memory = aligned_empty((size,), np.uint8)
        own.update(memory=memory, address=memory.ctypes.data, size=size)
    return int(own["address"])


@cache
def _driver() -> Callable[[bytes], int]:
    return FromPython(routine(drive))
