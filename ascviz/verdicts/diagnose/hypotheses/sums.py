"""Faults in which K indices are summed."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ....hardware import FRACTAL, Array, ceil_div
from ....schedule import cut
from ..output import Output
from ..problem import Index, Problem, part
from ..sample import Sample
from .base import Evidence, Hypothesis

_MOST_CUTS = 1024


def tails(problem: Problem, output: Output, *samples: Sample) -> Iterator[Hypothesis]:
    """The end of K dropped, from the index that fits a sample best. Later samples break ties."""
    if problem.k == 1 or not len(samples[0].rows):
        return
    stops = np.arange(1, problem.k)
    for sample in samples:
        if len(stops) > 1 and len(sample.rows):
            sums = problem.finish(sample.prefixes.take(stops - 1, axis=1), sample.cols[:, None])
            low, high = sample.take(output.low)[:, None], sample.take(output.high)[:, None]
            misses = _scaled(np.clip(sums, low, high) - sums, sample)
            misfit = np.sum(np.minimum(np.square(misses), 1), axis=0)
            stops = stops[misfit <= misfit.min() * (1 + 1e-9)]
    # Terms that are zero throughout the samples leave a choice. Kernels drop whole fractals.
    yield _tail(problem, int(max(stops, key=lambda k: (k % FRACTAL == 0, k))))


def _tail(problem: Problem, stop: int) -> Hypothesis:
    detail = f"the last {problem.k - stop:,} of {problem.k:,} K indices were dropped"
    if stop == problem.k // FRACTAL * FRACTAL:
        detail += f", which is the part past the last multiple of {FRACTAL}"
    return Hypothesis("k-tail", detail, partial(_changed, problem, slice(stop, None), -1))


def slice_tails(problem: Problem) -> Iterator[Hypothesis]:
    """The last, partial base block of every K slice dropped."""
    tiling = problem.launch.kernel.tiling
    if tiling is not None and tiling.split_k > 1 and tiling.base_k > 0:
        slices = cut(range(problem.k), tiling.single_core_k)
        lost = [k for span in slices for k in span[len(span) // tiling.base_k * tiling.base_k :]]
        detail = f"each K slice lost what lies past its last whole baseK of {tiling.base_k}"
        yield Hypothesis("k-tail", detail, partial(_changed, problem, np.array(lost, int), -1))


def gaps(evidence: Evidence) -> Iterator[Hypothesis]:
    """A stretch of K left out or summed twice, as when a core's slice is lost."""
    problem, picks = evidence.problem, evidence.picks
    if len(picks.rows) < 8 or problem.k <= FRACTAL:
        return
    step = FRACTAL * ceil_div(problem.k, FRACTAL * _MOST_CUTS)
    edges = np.array([*range(0, problem.k, step), problem.k])
    prefixes = np.pad(picks.prefixes[:, edges[1:] - 1], ((0, 0), (1, 0)))
    gain = problem.gain[picks.cols, None]
    prefixes = _scaled(prefixes * gain, picks)
    residuals = _scaled(evidence.residuals[:, None], picks)[:, 0]
    # |r - (p[j] - p[i])|² for every pair of cuts, less |r|². With j < i the stretch is missing.
    gram, along = prefixes.T @ prefixes, residuals @ prefixes
    norms = np.diag(gram)
    misfit = norms[:, None] + norms - 2 * gram - 2 * (along - along[:, None])
    i, j = np.unravel_index(np.argmin(misfit), misfit.shape)
    start, stop = sorted(map(int, edges[[i, j]]))
    if 0 < start < stop == problem.k and j < i:
        yield _tail(problem, start)
    elif start < stop:
        what = "were summed twice" if j > i else "were left out"
        predict = partial(_changed, problem, slice(start, stop), 1 if j > i else -1)
        yield Hypothesis("unknown", f"K indices {start:,} to {stop - 1:,} {what}", predict)


def _scaled(amounts: Array, sample: Sample) -> Array:
    """Each row over its output's size, so that large outputs do not outvote the rest."""
    problem = sample.problem
    if problem.launch.dtype.is_integer:
        size = np.full(len(amounts), np.mean(np.abs(sample.prefixes)))
    else:
        size = sample.take(problem.size)
    size = size * np.abs(problem.gain[sample.cols])
    return np.asarray(np.nan_to_num(amounts / size[:, None], copy=False, posinf=0, neginf=0))


def _changed(problem: Problem, ks: Index, sign: int, rows: Index, cols: Index) -> Array:
    stretch = part(problem.a, rows, ks) @ part(problem.b, ks, cols)
    return problem.finish(part(problem.exact, rows, cols) + sign * stretch, cols)
