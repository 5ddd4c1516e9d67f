"""Tiles that were never written, or that hold another tile's values."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ....hardware import FRACTAL, Array
from ..problem import ALL, Index, Problem, part
from .base import Evidence, Hypothesis

_PROBES = 24
_MOST_SEARCHES = 128
_MOST_FAILURES = 4


def unwritten(evidence: Evidence) -> Iterator[Hypothesis]:
    """Zeros, NaN, or only the bias."""
    problem = evidence.problem
    yield _filled_with(problem, 0.0)
    yield _filled_with(problem, np.nan)
    if problem.bias is not None:
        row = problem.finish(problem.bias[None], ALL)
        predict = partial(part, np.broadcast_to(row, problem.shape))
        yield Hypothesis("tile-missing", "the tiles hold only the bias", predict)


def filled(evidence: Evidence) -> Iterator[Hypothesis]:
    """Whatever one value the memory was filled with."""
    values, counts = np.unique(evidence.output.values.flat[evidence.places], return_counts=True)
    if counts.max() >= 4:
        yield _filled_with(evidence.problem, float(values[counts.argmax()]))


def _filled_with(problem: Problem, value: float) -> Hypothesis:
    predict = partial(part, np.broadcast_to(np.float64(value), problem.shape))
    return Hypothesis("tile-missing", f"the tiles were never written, and hold {value:g}", predict)


def copied(evidence: Evidence) -> Iterator[Hypothesis]:
    """Each suspect cell traced to the cell whose expected values it holds."""
    search = _Search(evidence)
    moves = np.zeros((*evidence.counts.shape, 2), int)
    open_cells, failures, example = np.arange(len(search.cells)), 0, ""
    for _ in range(_MOST_SEARCHES):
        if not len(open_cells) or failures == _MOST_FAILURES:
            break
        cell = open_cells[0]
        source = search.source_of(cell)
        if source is None:
            open_cells, failures = open_cells[1:], failures + 1
            continue
        example = (
            example or f"C{search.corners[cell].tolist()} holds what belongs at C{source.tolist()}"
        )
        # The rest of its tile moved by as much. Other cells may repeat the same source.
        for same_move in (True, False):
            corners = search.corners[open_cells]
            sources = (
                corners + (source - search.corners[cell]) if same_move else source + 0 * corners
            )
            found = search.fitting(open_cells, sources)
            moves[tuple(search.cells[open_cells[found]].T)] = (sources - corners)[found]
            open_cells = np.delete(open_cells, found)
    if example:
        detail = f"tiles hold other tiles' values; {example}"
        yield Hypothesis("tile-copy", detail, partial(_shifted, evidence, moves))


class _Search:
    """A few probes in each suspect cell, to be matched against the expected output elsewhere."""

    def __init__(self, evidence: Evidence) -> None:
        self.expected, self.bound, grid = evidence.problem.expected, evidence.bound, evidence.grid
        cells = np.argwhere(evidence.counts)
        self.cells = cells[np.argsort(-evidence.counts[tuple(cells.T)], kind="stable")]
        self.evidence = evidence
        self.corners, ends = (
            np.stack([grid.edges[axis][self.cells[:, axis] + side] for axis in (0, 1)], axis=1)
            for side in (0, 1)
        )
        self.extents = ends - self.corners
        self.sources = np.stack(
            np.meshgrid(*(x[:-1] for x in grid.edges), indexing="ij"), -1
        ).reshape(-1, 2)
        self.probes = np.stack(np.divmod(np.arange(FRACTAL**2) * 37 % FRACTAL**2, FRACTAL), axis=1)

    def source_of(self, cell: int) -> Array | None:
        """The corner of the cell that fits this one best, if any does."""
        cells = np.full(len(self.sources), cell)
        found = self.sources[self.fitting(cells, self.sources)][:256]
        found = found[(found != self.corners[cell]).any(axis=1)]
        if not len(found):
            return None
        misses = self._misses(cells[: len(found)], found, self.probes)
        best = misses.sum(axis=1).argmin()
        return np.asarray(found[best]) if misses[best].mean() < 0.05 else None

    def fitting(self, cells: Array, sources: Array) -> Array:
        """Which of the pairs of a cell and a source agree at every probe."""
        found = np.arange(len(cells))
        for probes in (self.probes[:1], self.probes[1:4], self.probes[4:_PROBES]):
            found = found[~self._misses(cells[found], sources[found], probes).any(axis=1)]
        return found

    def _misses(self, cells: Array, sources: Array, probes: Array) -> Array:
        inside = probes % self.extents[cells, None]
        rows, cols = (self.corners[cells, None] + inside).transpose(2, 0, 1)
        from_rows, from_cols = (sources[:, None] + inside).transpose(2, 0, 1)
        m, n = self.expected.shape
        outside = (from_rows < 0) | (from_rows >= m) | (from_cols < 0) | (from_cols >= n)
        places = np.where(outside, 0, from_rows * n + from_cols)
        value, bound = self.expected.ravel()[places], self.bound.ravel()[places]
        output = self.evidence.output
        far = (value + bound < output.low[rows, cols]) | (value - bound > output.high[rows, cols])
        return np.asarray(outside | far | (np.isnan(value) != np.isnan(output.values[rows, cols])))


def _shifted(evidence: Evidence, moves: Array, rows: Index, cols: Index) -> Array:
    expected, edges = evidence.problem.expected, evidence.grid.edges
    m, n = expected.shape
    r, c = np.arange(m)[rows], np.arange(n)[cols]
    i, j = (np.searchsorted(x, lines, "right") - 1 for x, lines in zip(edges, (r, c), strict=True))
    steps = (moves @ [n, 1])[i][:, j]
    return np.asarray(expected.ravel().take(r[:, None] * n + c + steps, mode="clip"))
