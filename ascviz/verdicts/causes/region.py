"""The suspects around one suspect, and the patches that are cut from them."""

from dataclasses import dataclass, replace

import numpy as np

from ...hardware import FRACTAL, Array
from ...sampling import evenly
from ..evidence import crossing
from .patch import Patch
from .search import Search

# Errors under this many bounds leave many outputs that the fault touched looking sound.
_FAINT = 6


@dataclass(frozen=True, eq=False)
class SuspectRegion:
    """The rectangle of suspect cells around one suspect.

    Attributes:
        corner: Where its tile starts. Cells of 16 x 16 are counted from there.
    """

    search: Search
    seed: tuple[int, int]
    corner: tuple[int, int]
    rows: range
    cols: range

    @classmethod
    def around(cls, search: Search, row: int, col: int) -> "SuspectRegion":
        limits = search.rows_with(row), range(search.open.shape[1])
        corner = search.corner_of(row, col)
        cell = [_block(*x, FRACTAL) for x in zip((row, col), corner, limits, strict=True)]
        down, across = (slice(x.start, x.stop) for x in cell)
        rows = _grown(cell[0], search.open[:, across].max(axis=1), limits[0])
        cols = _grown(cell[1], search.open[down].max(axis=0), limits[1])
        return cls(search, (row, col), corner, rows, cols)

    @property
    def is_open(self) -> bool:
        return bool(self._open.any())

    @property
    def _open(self) -> Array:
        return self.search.open[self.rows.start : self.rows.stop, self.cols.start : self.cols.stop]

    def reseeded(self) -> "SuspectRegion | None":
        """The same region, entered where a later tile probably starts. None if it is small."""
        row, col = (
            x.start + max(side for side in (0, 16, 32, 64, 256) if side <= max(len(x) - FRACTAL, 0))
            for x in (self.rows, self.cols)
        )
        live = np.argwhere(self.search.open[row : row + FRACTAL, col : col + FRACTAL])
        if not len(live) or max(abs(row - self.seed[0]), abs(col - self.seed[1])) < FRACTAL:
            return None
        return replace(self, seed=(row + int(live[0, 0]), col + int(live[0, 1])))

    def patch(self, height: int, width: int) -> Patch:
        """The aligned block of this size that holds the suspect, less its sound lines."""
        limits, sides = (self.rows, self.cols), (height, width)
        blocks = map(_block, self.seed, self.corner, limits, sides)
        return self._trimmed(*(np.arange(x.start, x.stop) for x in blocks))

    def sample(self, side: int) -> Patch:
        """Lines from all over the region."""
        rows, cols = (np.flatnonzero(self._open.any(axis)) for axis in (1, 0))
        rows, cols = evenly(rows, side), evenly(cols, side)
        return Patch(self.search, rows + self.rows.start, cols + self.cols.start)

    def _trimmed(self, rows: Array, cols: Array) -> Patch:
        live = crossing(self.search.open, rows, cols)
        return Patch(self.search, rows[live.any(axis=1)], cols[live.any(axis=0)])

    def faint_cell(self) -> Patch | None:
        """The whole cell, if the errors are so small or few that sound outputs are evidence too."""
        blocks = map(_block, self.seed, self.corner, (self.rows, self.cols), (FRACTAL, FRACTAL))
        rows, cols = (np.arange(x.start, x.stop) for x in blocks)
        patch = Patch(self.search, rows, cols)
        window = patch.window
        errors = (np.abs(window.actual - window.exact) / window.bound)[patch.open]
        return patch if np.median(errors) < _FAINT or len(errors) < FRACTAL else None


def _block(index: int, corner: int, limits: range, side: int) -> range:
    start = index - (index - corner) % side
    return range(max(start, limits.start), min(start + side, limits.stop))


def _grown(cell: range, live: Array, limits: range) -> range:
    """A cell with its neighbours on either side, as far as each has a live line."""
    start, stop = cell.start, cell.stop
    while live[max(start - FRACTAL, limits.start) : start].any():
        start = max(start - FRACTAL, limits.start)
    while live[stop : min(stop + FRACTAL, limits.stop)].any():
        stop = min(stop + FRACTAL, limits.stop)
    return range(start, stop)
