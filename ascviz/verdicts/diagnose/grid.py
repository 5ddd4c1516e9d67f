"""C cut into cells of at most 16 x 16 that never cross a tile's edge."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np

from ...hardware import FRACTAL, Array
from ...schedule import Schedule
from .diagnosis import Tile


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells of C. Without a schedule they are its fractals."""

    shape: tuple[int, int]
    schedule: Schedule | None

    @cached_property
    def block_edges(self) -> tuple[list[int], ...]:
        """Where the per-core blocks start and stop, along M and along N."""
        blocks = self.schedule.blocks if self.schedule else ()
        starts = {block.rows.start for block in blocks}, {block.cols.start for block in blocks}
        return tuple(sorted({0, *x, size}) for x, size in zip(starts, self.shape, strict=True))

    @cached_property
    def tile_edges(self) -> tuple[list[int], ...]:
        tile = (self.schedule.tile if self.schedule else None) or self.shape
        return tuple(map(subdivided, self.block_edges, tile))

    @cached_property
    def edges(self) -> tuple[Array, ...]:
        return tuple(np.array(subdivided(edges, FRACTAL)) for edges in self.tile_edges)

    def counts(self, mask: Array) -> Array:
        """How many marked elements each cell holds."""
        across = np.add.reduceat(mask.view(np.uint8), self.edges[1][:-1], 1, dtype=np.uint8)
        return np.add.reduceat(across, self.edges[0][:-1], 0, dtype=np.int64)

    def expand(self, cells: Array) -> Array:
        """A value for each cell, as one for each element."""
        return cells.repeat(np.diff(self.edges[1]), 1).repeat(np.diff(self.edges[0]), 0)

    def span(self, rows: range, cols: range) -> tuple[slice, slice]:
        """The elements in a rectangle of cells."""
        down, across = self.edges
        return (
            slice(int(down[rows.start]), int(down[rows.stop])),
            slice(int(across[cols.start]), int(across[cols.stop])),
        )

    def tiles(self, suspect: Array) -> tuple[Tile, ...]:
        """The tiles that hold suspects, those with the most first."""
        if self.schedule:
            places = [(tile.rows, tile.cols, tile.cores) for tile in self.schedule.tiles()]
        else:
            spans = (self.span(*cells) for cells in rectangles(self.counts(suspect) > 0))
            places = [(range(r.start, r.stop), range(c.start, c.stop), ()) for r, c in spans]
        found = (
            Tile(r, c, cores, int(np.count_nonzero(suspect[r.start : r.stop, c.start : c.stop])))
            for r, c, cores in places
        )
        return tuple(sorted((t for t in found if t.suspects), key=lambda tile: -tile.suspects))


def subdivided(edges: list[int], size: int) -> list[int]:
    """Edges with more between them, every `size` from each."""
    return [*(x for start, stop in pairwise(edges) for x in range(start, stop, size)), edges[-1]]


def rectangles(cells: Array) -> Iterator[tuple[range, range]]:
    """Rectangles that cover the marked cells: each run in a row, down the rows that repeat it."""
    growing: dict[range, int] = {}
    for row, marks in enumerate(np.pad(cells, ((0, 1), (0, 0))).tolist()):
        runs, start = [], 0
        for marked, same in groupby(marks):
            stop = start + len(list(same))
            if marked:
                runs.append(range(start, stop))
            start = stop
        continued = {run: growing.pop(run, row) for run in runs}
        yield from ((range(top, row), run) for run, top in growing.items())
        growing = continued
