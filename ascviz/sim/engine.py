"""The engine: runs a schedule's sums on a pair of operands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..hardware import Array, align, ceil_div
from ..schedule import Block, Partial, cut
from .arithmetic import MAX_GROUP, Adder
from .native.panels import TILE_BYTES, TILE_ROWS
from .operands import Operand
from .partials import Strategy, choose_strategy, sum_partials
from .threads import thread_count

# Elements of C in one task. More would spill the accumulators out of the CPU's cache.
_TASK_ELEMENTS = 2**20
# Elements of partial sums that one task may hold, and products between two chances to interrupt.
_HELD_ELEMENTS = 2**21
_TASK_PRODUCTS = 2**34
# Unpacking an operand's element, and adding a partial sum, take as long as this many products.
_PACKING_PRODUCTS = 24
_ADDING_PRODUCTS = 4


@dataclass(frozen=True, eq=False)
class Engine:
    """Operands and an adder. `start` is the bias, or any starting values that broadcast to C."""

    a: Operand
    b: Operand
    adder: Adder
    start: Array | None = None

    @cached_property
    def strategy(self) -> Strategy:
        return choose_strategy(self.a, self.b, self.start, self.adder)

    def sums(self, rows: range, cols: range, partials: Sequence[Partial]) -> Iterator[Array]:
        """A rectangle's accumulators after each partial sum, in the adder's `holder`.

        Only the first begins at `start`.
        """
        start = None
        if self.start is not None:
            whole = np.broadcast_to(self.start, (len(self.a.lines), len(self.b.lines)))
            start = whole[rows.start : rows.stop, cols.start : cols.stop]
        a, b = self.a.take(rows), self.b.take(cols)
        summed = sum_partials(a, b, tuple(partials), start, self.adder, self.strategy, iter(()))
        return (sums[: len(rows), : len(cols)] for sums in summed)

    def cost(self, regions: Sequence[Block], runs: int = 1) -> int:
        """The work in these regions, counted in products."""
        k = self.a.depth
        return sum(
            len(r.rows) * len(r.cols) * self._element_cost(r, runs)
            + (len(r.rows) + len(r.cols)) * k * _PACKING_PRODUCTS
            for r in regions
        )

    def tasks(self, regions: Sequence[Block], runs: int = 1) -> list[Block]:
        """The regions in pieces that fit the cache and share out evenly among the threads."""
        each = ceil_div(thread_count(self.cost(regions, runs)), len(regions))
        return [task for region in regions for task in self._pieces(region, each, runs)]

    def _element_cost(self, region: Block, runs: int) -> int:
        return self.a.depth + runs * region.sum.held * _ADDING_PRODUCTS

    def _pieces(self, region: Block, multiple: int, runs: int) -> Iterator[Block]:
        m, n = len(region.rows), len(region.cols)
        limit = min(
            _TASK_ELEMENTS,
            _HELD_ELEMENTS // region.sum.held,
            _TASK_PRODUCTS // self._element_cost(region, runs),
        )
        # A thin piece still holds a whole register tile, and a block of K for each of its rows.
        area = max(m, TILE_ROWS) * max(n, MAX_GROUP if m > n else 1)
        count = align(ceil_div(area, max(limit, 1024)), multiple)
        if count == 1:
            yield region
            return
        # The squarer a piece, the less it unpacks for each product.
        grids = [(down, ceil_div(count, down)) for down in range(1, count + 1)]
        even = [(down, across) for down, across in grids if down * across % multiple == 0]
        down, across = min(even, key=lambda grid: grid[0] * n + grid[1] * m)
        for rows in cut(region.rows, align(ceil_div(m, down), TILE_ROWS)):
            for cols in cut(region.cols, align(ceil_div(n, across), TILE_BYTES // 4)):
                yield Block(rows, cols, region.sum)
