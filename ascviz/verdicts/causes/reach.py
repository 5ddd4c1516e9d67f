"""How much of C an account reproduces, once it has been confirmed on a patch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ...hardware import FRACTAL, Array
from ...sampling import scattered
from .account import Place
from .patch import AccountTrial
from .region import SuspectRegion

_PROBE_LINES = 8
_BLOCK = 64
# In a large output, every this many rows and columns are simulated first: four outputs a cell.
_LATTICE, _MOST_SIMULATED = 8, 2**16
# A line follows an account if no more than this share of its probes miss.
_MISSES = 0.25


@dataclass(frozen=True)
class Reach:
    """The open suspects that a trial's account was found to explain, and any passed over."""

    trial: AccountTrial
    count: int
    place: Place
    passed_over: int = 0


def widest(trial: AccountTrial) -> AccountTrial:
    """The trial, or the rival that gives the same patch and more of the other suspects."""
    rivals = [replace(trial, account=x) for x in trial.account.rivals() if trial.patch.trial(x)]
    return max([trial, *rivals], key=lambda x: x.others) if rivals else trial


def reach_of(trial: AccountTrial, region: SuspectRegion) -> Reach:
    """Close the suspects that the account explains. A measured one explains its region."""
    search, patch = region.search, trial.patch
    by_row, by_col = (np.zeros(size, int) for size in search.open.shape)
    for rows, cols, is_sure in _blocks(trial, *_lines(trial, region)):
        at = _index(rows, cols)
        closed = live = search.open[at]
        if not is_sure and live.any():
            closed = live & trial.fits(rows, cols)
            if not trial.account.is_scattered:
                closed = live & _by_majority(closed, live)
        by_row[rows] += np.count_nonzero(closed, axis=1)
        by_col[cols] += np.count_nonzero(closed, axis=0)
        search.open[at] = live & ~closed
    count = int(by_row.sum())
    if trial.account.is_partial:
        inside = int(patch.window.suspect.sum())
        down, across = (range(x[0], x[-1] + 1) for x in patch.at)
        return Reach(trial, inside, Place(down, across, search.shape), max(count - inside, 0))
    return Reach(trial, count, _place(region, by_row, by_col))


def _lines(trial: AccountTrial, region: SuspectRegion) -> tuple[Array, Array]:
    """The rows and columns worth simulating: those that follow it where they cross the patch."""
    if trial.account.predict is None:
        rows, cols = (np.arange(x.start, x.stop) for x in (region.rows, region.cols))
        return rows, cols
    rows, cols = (np.flatnonzero(region.search.open.any(axis)) for axis in (1, 0))
    if trial.account.is_scattered:
        return rows, cols
    patch = trial.patch
    some_rows, some_cols = (scattered(x, _PROBE_LINES) for x in patch.at)
    down = np.concatenate([trial.fits(x, some_cols).mean(1) for x in _split(rows)])
    across = np.concatenate([trial.fits(some_rows, x).mean(0) for x in _split(cols)])
    return (
        np.union1d(patch.rows, rows[down >= 1 - _MISSES]),
        np.union1d(patch.cols, cols[across >= 1 - _MISSES]),
    )


def _blocks(trial: AccountTrial, rows: Array, cols: Array) -> Iterator[tuple[Array, Array, bool]]:
    """Blocks of these lines, and whether a lattice of their outputs has already confirmed each."""
    fits = np.zeros((0, 0), bool)
    if len(rows) * len(cols) > _MOST_SIMULATED and min(len(rows), len(cols)) >= _LATTICE:
        down, across = (_split(x[_LATTICE // 2 :: _LATTICE]) for x in (rows, cols))
        fits = np.block([[trial.fits(x, y) for y in across] for x in down])
    step = _BLOCK // _LATTICE
    for (i, some_rows), (j, some_cols) in product(*(enumerate(_split(x)) for x in (rows, cols))):
        points = fits[i * step :, j * step :][:step, :step]
        yield some_rows, some_cols, bool(points.size and points.all())


def _split(lines: Array) -> list[Array]:
    return np.split(lines, range(_BLOCK, len(lines), _BLOCK))


def _index(rows: Array, cols: Array) -> tuple[Any, ...]:
    """Slices where they will do, since they are many times faster."""
    down, across = (slice(x[0], x[-1] + 1) if np.ptp(x) < len(x) else x for x in (rows, cols))
    return (down, across) if slice in (type(down), type(across)) else np.ix_(rows, cols)


def _by_majority(closed: Array, live: Array) -> Array:
    """Short runs of a row go together, so that luck neither closes a suspect nor leaves it open."""
    starts = np.arange(0, closed.shape[1], FRACTAL)
    hits, counts = (np.add.reduceat(x, starts, axis=1, dtype=np.int8) for x in (closed, live))
    shares = np.repeat(hits / np.maximum(counts, 1), FRACTAL, axis=1)[:, : closed.shape[1]]
    return np.asarray((shares >= 1 - _MISSES) | (closed & (shares > _MISSES)))


def _place(region: SuspectRegion, by_row: Array, by_col: Array) -> Place:
    """A coarse output hides some of a fault's errors, so a few empty lines leave a place full."""
    lines = [
        np.flatnonzero(x) if x.any() else np.array([at])
        for x, at in zip((by_row, by_col), region.seed, strict=True)
    ]
    rows, cols = (range(int(x[0]), int(x[-1]) + 1) for x in lines)
    suspects = np.count_nonzero(
        region.search.evidence.suspect[rows.start : rows.stop, cols.start : cols.stop]
    )
    has_gaps = any(np.diff(x).max(initial=0) > FRACTAL for x in lines)
    return Place(
        rows, cols, (len(by_row), len(by_col)), not has_gaps and by_row.sum() >= 0.9 * suspects
    )
