"""Flat memories for the kernel, which also remember where each value came from."""

from dataclasses import dataclass

import numpy as np

# A tag is an address in a tensor, or one of these. Tags from SUMS up are results of an Mmad.
ZERO, FOREIGN = -1, -2
SUMS = 2**32
_MOST_CALLS = 20_000


class Crash(Exception):
    """The device would have stopped, or hung. The user then has no output to diagnose."""


@dataclass
class Memory:
    """`margin` elements on either side belong to someone else, but can be read and written."""

    values: np.ndarray
    tags: np.ndarray
    margin: int = 0

    @classmethod
    def blank(cls, size: int, margin: int = 0) -> "Memory":
        total = size + 2 * margin
        return cls(np.zeros(total, np.float32), np.full(total, ZERO), margin)

    @classmethod
    def holding(cls, tensor: np.ndarray, margin: int, dirty: bool) -> "Memory":
        memory = cls.blank(tensor.size, margin)
        if dirty:
            noise = np.random.default_rng(0).normal(size=len(memory.values))
            memory.values[:] = noise * np.median(np.abs(tensor.astype(np.float32)))
            memory.values[:] = memory.values.astype(tensor.dtype)
            memory.tags[:] = FOREIGN
        memory.values[margin:-margin] = tensor.ravel()
        memory.tags[margin:-margin] = np.arange(tensor.size)
        return memory

    def block(self, at: int, pitch: int, rows: int, cols: int) -> np.ndarray:
        if min(rows, cols, pitch) < 0 or rows * cols > len(self.values):
            raise Crash
        places = self.margin + at + pitch * np.arange(rows)[:, None] + np.arange(cols)
        if places.size and not 0 <= places.min() <= places.max() < len(self.values):
            raise Crash
        return places


class Npu:
    """The instructions. Each core has buffers of its own, with room to spare, that start at 0."""

    def __init__(self, buffer_size: int) -> None:
        self.buffer_size, self.calls = buffer_size, 0
        self.products: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def buffers(self) -> list[Memory]:
        self._count()
        return [Memory.blank(self.buffer_size) for _ in range(3)]

    def clear(self, memory: Memory, at: int, count: int) -> None:
        places = memory.block(at, 0, 1, count)
        memory.values[places], memory.tags[places] = 0, ZERO

    def copy(self, to, to_at, to_pitch, source, at, pitch, rows, cols) -> None:
        self._count()
        read, written = source.block(at, pitch, rows, cols), to.block(to_at, to_pitch, rows, cols)
        to.values[written], to.tags[written] = source.values[read], source.tags[read]

    def mmad(self, sums, pitch, a, a_at, a_pitch, b, b_at, b_pitch, m, n, k, keep) -> None:
        self._count()
        left, right = a.block(a_at, a_pitch, m, k), b.block(b_at, b_pitch, k, n)
        out = sums.block(0, pitch, m, n)
        before = sums.tags[out] if keep else np.full((m, n), ZERO)
        self.products.append((a.tags[left], b.tags[right], before))
        sums.values[out] = a.values[left] @ b.values[right] + (sums.values[out] if keep else 0)
        sums.tags[out] = SUMS * len(self.products) + np.arange(m * n).reshape(m, n)

    def terms(self, tag: int) -> tuple[np.ndarray, np.ndarray, int]:
        """The tags of the factors that a value sums, from A and from B, and of its start."""
        of_a, of_b = [np.zeros(0, int)], [np.zeros(0, int)]
        while tag >= SUMS:
            left, right, before = self.products[tag // SUMS - 1]
            i, j = divmod(tag % SUMS, before.shape[1])
            of_a.append(left[i])
            of_b.append(right[:, j])
            tag = int(before[i, j])
        a, b = np.concatenate(of_a), np.concatenate(of_b)
        counts = (a != ZERO) & (b != ZERO)
        return a[counts], b[counts], tag

    def _count(self) -> None:
        self.calls += 1
        if self.calls > _MOST_CALLS:
            raise Crash
