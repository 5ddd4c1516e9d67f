"""Errors that cannot be simulated, because they come from what the memory held before."""

import numpy as np

from ....hardware import Array
from ..problem import part, spread
from .base import Evidence


def product_share(evidence: Evidence) -> int | None:
    """How much of the product the suspect tiles hold beside unrelated numbers: 1, 0 or unclear."""
    if evidence.suspect.sum() < max(16, 0.7 * evidence.region.sum()):
        return None
    places = spread(np.flatnonzero(evidence.region), 2**14)
    actual, expected = evidence.output.values.flat[places], evidence.problem.expected.flat[places]
    for share in (1, 0):
        rest = actual - share * expected
        # Where the outputs hardly differ, only their mean can show whether the product is there.
        trends = _trend(rest - rest.mean(), expected - expected.mean()), _trend(rest, expected)
        slope, scatter = next((trend for trend in trends if trend[1] < 0.25), (np.inf, 0))
        if abs(slope) <= min(4 * scatter, 0.5):
            return share
    return None


def looks_stale(evidence: Evidence) -> bool:
    """Whether the product is all there, with unrelated numbers added to nearly every element."""
    problem, picks = evidence.problem, evidence.picks
    if not problem.launch.chip.arch.atomics or product_share(evidence) != 1:
        return False
    # Unless the kernel is known to add atomically, small errors are more likely lost precision.
    typical = np.median(np.abs(picks.take(problem.expected)))
    if (problem.setup.slices or 1) == 1 and np.median(np.abs(evidence.residuals)) < 0.005 * typical:
        return False
    # A few wrong operand values leave errors of low rank.
    rows, cols = (spread(np.flatnonzero(evidence.suspect.any(axis)), 32) for axis in (1, 0))
    block = part(evidence.output.values, rows, cols) - part(problem.expected, rows, cols)
    block = np.nan_to_num(block, posinf=0, neginf=0) * part(evidence.region, rows, cols)
    strengths = np.linalg.svd(block - block.mean(), compute_uv=False)
    return bool(strengths[len(strengths) // 2] > 0.003 * strengths[0])


def _trend(y: Array, x: Array) -> tuple[float, float]:
    """The least-squares slope of y on x, and its standard error if they are unrelated."""
    return float(y @ x / (x @ x)), float(np.linalg.norm(y * x) / (x @ x))
