"""Which K indices a change should apply to, given what it would gain at each."""

from itertools import accumulate

import numpy as np

from ....hardware import FRACTAL, Array

# Loops repeat a slip with each chunk, or with every other one where there are two buffers.
_PERIODS = 2, 4, 8, 16, 32, 64, 96, 128, 192, 256, 512


def stretches(gains: Array) -> tuple[Array, float]:
    """The indices whose gains sum highest when each end of a stretch has a cost, and that cost.

    A pattern that repeats is paid for once, so it can show where each repeat alone is too faint.
    """
    k = len(gains)
    choices = [_chosen(gains)]
    for period in (x for x in _PERIODS if 3 * x <= k):
        phases = np.arange(k) % period
        inside, cost = _chosen(np.bincount(phases, gains))
        if inside.any() and not inside.all():
            choices.append((inside[phases], cost + np.log(len(_PERIODS))))
    inside, cost = max(choices, key=lambda x: gains @ x[0] - x[1])
    return np.flatnonzero(inside), cost


def runs_of(ks: Array) -> list[Array]:
    """Ascending indices, cut wherever they skip one."""
    return np.split(ks, np.flatnonzero(np.diff(ks) > 1) + 1)


def _chosen(gains: Array) -> tuple[Array, float]:
    """Viterbi with two states: inside a stretch, and outside."""
    # An end costs the log of the number of places for it. Kernels mostly work in whole fractals.
    costs = np.full(len(gains) + 1, np.log(len(gains)) + 1)
    costs[::FRACTAL] = np.log(len(gains) / FRACTAL + 1)
    costs[0] = costs[-1] = 1
    sums = np.concatenate([[0], np.cumsum(gains)])
    if not (sums - costs - np.minimum.accumulate(sums + costs)).max() > 0:
        return np.zeros(len(gains), bool), 0.0

    def onward(lead: float, step: tuple[float, float]) -> float:
        """How much better it is to be inside than outside, one index further on."""
        cost, gain = step
        return gain + (cost if lead > cost else -cost if lead < -cost else lead)

    steps = zip(costs.tolist(), gains.tolist(), strict=False)
    leads = np.array(list(accumulate(steps, onward, initial=-np.inf))[1:])
    decided = np.flatnonzero(np.abs(leads) > costs[1:])
    verdicts = np.append(leads[decided] > 0, False)
    inside = verdicts[np.searchsorted(decided, np.arange(len(gains)))]
    return inside, float(costs[np.diff(inside, prepend=False, append=False)].sum())
