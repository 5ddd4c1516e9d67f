"""The tiles of C that hold suspects."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from ...hardware import FRACTAL, Array
from ...schedule import Schedule

_NAMED_CORES = 8


@dataclass(frozen=True)
class Tile:
    """A tile that holds suspects. Without a tiling it is a 16-aligned rectangle, with no cores."""

    rows: range
    cols: range
    cores: tuple[int, ...]
    suspects: int

    def __str__(self) -> str:
        place = f"C[{self.rows.start}:{self.rows.stop}, {self.cols.start}:{self.cols.stop}]"
        return f"{place} on {name_cores(self.cores)}" if self.cores else place


def name_cores(cores: tuple[int, ...]) -> str:
    if len(cores) > _NAMED_CORES:
        return f"{len(cores)} cores"
    return f"{'cores' if len(cores) > 1 else 'core'} {', '.join(map(str, cores))}"


def block_edges(schedule: Schedule) -> tuple[list[int], ...]:
    """Where the per-core blocks start and stop, along M and along N."""
    blocks = schedule.blocks
    tops, lefts = {x.rows.start for x in blocks}, {x.cols.start for x in blocks}
    return sorted({0, *tops, schedule.m}), sorted({0, *lefts, schedule.n})


def tile_edges(schedule: Schedule) -> tuple[list[int], ...]:
    """The same for the tiles, which start afresh in each block."""
    sizes = schedule.tile or (schedule.m, schedule.n)
    return tuple(
        [*(x for start, stop in pairwise(edges) for x in range(start, stop, size)), edges[-1]]
        for edges, size in zip(block_edges(schedule), sizes, strict=True)
    )


def marked_tiles(marks: Array, schedule: Schedule | None) -> tuple[Tile, ...]:
    """The tiles that hold marked outputs, those with the most first."""
    if not marks.any():
        return ()
    if schedule:
        # Batches are stacked in rows, and each has the same tiles.
        places = [
            (range(top + tile.rows.start, top + tile.rows.stop), tile.cols, tile.cores)
            for tile in schedule.tiles()
            for top in range(0, len(marks), schedule.m)
        ]
    else:
        down, across = (range(size) for size in marks.shape)
        places = [
            (_lines(down, rows), _lines(across, cols), ())
            for rows, cols in _rectangles(_marked_fractals(marks))
        ]
    found = (
        Tile(r, c, cores, int(np.count_nonzero(marks[r.start : r.stop, c.start : c.stop])))
        for r, c, cores in places
    )
    return tuple(sorted((t for t in found if t.suspects), key=lambda tile: -tile.suspects))


def _lines(axis: range, fractals: range) -> range:
    return axis[FRACTAL * fractals.start : FRACTAL * fractals.stop]


def _marked_fractals(marks: Array) -> Array:
    bands = np.array([marks[top : top + FRACTAL].any(0) for top in range(0, len(marks), FRACTAL)])
    return np.logical_or.reduceat(bands, np.arange(0, marks.shape[1], FRACTAL), 1)


def _rectangles(cells: Array) -> Iterator[tuple[range, range]]:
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
