"""How much of C an account reproduces, once it has been confirmed on a patch."""

from dataclasses import dataclass, replace

import numpy as np

from ...hardware import FRACTAL, Array
from ..evidence import crossing, spread
from .account import Place
from .patch import Region, Trial

_PROBE_LINES = 8
_BLOCK = 512
# A line follows an account if no more than this share of its probes miss.
_MISSES = 0.25


@dataclass(frozen=True)
class Reach:
    """The open suspects that a trial's account was found to explain, and any passed over."""

    trial: Trial
    count: int
    place: Place
    passed_over: int = 0


def widest(trial: Trial) -> Trial:
    """The trial, or the rival that gives the same patch and more of the other suspects."""
    rivals = [replace(trial, account=x) for x in trial.account.rivals() if trial.patch.trial(x)]
    return max([trial, *rivals], key=lambda x: x.others) if rivals else trial


def reach_of(trial: Trial, region: Region) -> Reach:
    """Close the suspects that the account explains. A measured one explains its region."""
    search, patch = region.search, trial.patch
    rows, cols = (np.flatnonzero(search.open.any(axis)) for axis in (1, 0))
    if trial.account.predict is None:
        rows, cols = (np.arange(x.start, x.stop) for x in (region.rows, region.cols))
    elif not trial.account.is_scattered:
        # The lines that follow it where they cross the patch are the only ones worth simulating.
        some_rows, some_cols = (spread(x, _PROBE_LINES) for x in patch.at)
        rows = np.union1d(patch.rows, rows[trial.fits(rows, some_cols).mean(1) >= 1 - _MISSES])
        cols = np.union1d(patch.cols, cols[trial.fits(some_rows, cols).mean(0) >= 1 - _MISSES])
    by_row, by_col = (np.zeros(size, int) for size in search.open.shape)
    for down in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
        for across in np.split(cols, range(_BLOCK, len(cols), _BLOCK)):
            live = crossing(search.open, down, across)
            closed = live & trial.fits(down, across) if live.any() else live
            if not trial.account.is_scattered:
                closed = live & _by_majority(closed, live)
            search.open[down[:, None], across] = live & ~closed
            by_row[down] += closed.sum(axis=1)
            by_col[across] += closed.sum(axis=0)
    count = int(by_row.sum())
    if trial.account.is_partial:
        inside = int(patch.window.suspect.sum())
        lines = (range(x[0], x[-1] + 1) for x in patch.at)
        return Reach(trial, inside, Place(*lines, search.open.shape), max(count - inside, 0))
    return Reach(trial, count, _place(region, by_row, by_col))


def _by_majority(closed: Array, live: Array) -> Array:
    """Short runs of a row go together, so that luck neither closes a suspect nor leaves it open."""
    starts = np.arange(0, closed.shape[1], FRACTAL)
    hits, counts = (np.add.reduceat(x, starts, axis=1, dtype=np.int8) for x in (closed, live))
    shares = np.repeat(hits / np.maximum(counts, 1), FRACTAL, axis=1)[:, : closed.shape[1]]
    return np.asarray((shares >= 1 - _MISSES) | (closed & (shares > _MISSES)))


def _place(region: Region, by_row: Array, by_col: Array) -> Place:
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
