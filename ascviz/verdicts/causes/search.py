"""What the measurements of one output share: the suspects still open, and a limit on the work."""

from functools import cached_property

import numpy as np

from ...hardware import Array
from ..evidence import Evidence
from .memory import OperandMemory

# Work is counted in values passed over, each of which takes a few nanoseconds. It grows with the
# matmul, from a floor that small ones seldom reach. A long K makes each measurement dearer.
_LEAST_WORK, _PRODUCTS_A_VALUE = 20_000_000, 50
_USUAL_K = 1024
_BLOCK, _LARGE = 128, 2**19


class Search:
    """`open` is M x N, true for the suspects that nothing has explained yet."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.product = evidence, evidence.product
        self.open, self.shape = evidence.suspect.copy(), evidence.product.shape
        k = self.product.k
        least = _LEAST_WORK * min(max(k, _USUAL_K), 8 * _USUAL_K) // _USUAL_K
        self.work = max(least, self.open.size * k // _PRODUCTS_A_VALUE)
        self._of_b: dict[int, OperandMemory] = {}

    def affords(self, work: int) -> bool:
        """Whether there is any work left. If so, this much is taken from it."""
        if self.work <= 0:
            return False
        self.work -= work
        return True

    def reward(self) -> None:
        """A search that is getting somewhere may go on for longer."""
        self.work += _LEAST_WORK // 8

    @cached_property
    def memory_of_a(self) -> OperandMemory:
        return OperandMemory.of("A", self.product.a[None], 0)

    def memory_of_b(self, index: int) -> OperandMemory:
        if index not in self._of_b:
            self._of_b[index] = OperandMemory.of("B", self.product.b.swapaxes(1, 2), index)
        return self._of_b[index]

    @cached_property
    def expected(self) -> Array:
        """The whole exact output, in four bytes a value."""
        format, (m, n) = self.evidence.format, self.product.shape
        is_whole = format.is_integer and format.bits >= 32
        expected = np.empty((m, n), np.int32 if is_whole else np.float32)
        side = max(_BLOCK, min(m, n) // 8)
        for top in range(0, m, side):
            for left in range(0, n, side):
                block = np.s_[top : top + side, left : left + side]
                exact = self.product.exact(*block)
                expected[block] = np.rint(exact) if is_whole else exact
        return expected

    def make_room(self) -> None:
        """Drop a large `expected`. It is computed again if it is needed again."""
        if self.open.size > _LARGE:
            self.__dict__.pop("expected", None)

    def rows_with(self, row: int) -> range:
        """The rows around this one that meet the same B."""
        owners = self.product.b_of_row
        others = np.flatnonzero(owners != owners[row])
        edges = np.concatenate([[-1], others, [len(owners)]])
        after = int(np.searchsorted(edges, row))
        return range(int(edges[after - 1]) + 1, int(edges[after]))

    def corner_of(self, row: int, col: int) -> tuple[int, int]:
        """Where an output's tile starts, or without a tiling, its batch or expert."""
        if schedule := self.evidence.schedule:
            tile = schedule.tile_at(row % schedule.m, col)
            return row - row % schedule.m + tile.rows.start, tile.cols.start
        return self.rows_with(row).start, 0

    def named(self, number: int) -> str:
        """A measured number, with the size that it equals. That is often the mistaken variable."""
        sizes = zip("MNK", (*self.product.shape, self.product.k), strict=True)
        names = [name for name, size in sizes if size == number > 1]
        return f"{number:,} ({names[0]})" if len(names) == 1 else f"{number:,}"
