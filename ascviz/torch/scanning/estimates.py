"""A layer's effect on the output to second order, and how well that agrees with direct runs.

A format adds an error e to a layer's output, which moves the model's output by about J e. For a
probe v of `Reference.probe`, (v . J e)^2 averages to the loss. One backward pass gives v J at every
layer, and so one sample for every layer and format at once.
"""

import math
from typing import NamedTuple

import numpy as np

from ...hardware import Array

# The squared standard errors at which a gap between the two estimates is half believed. A gap
# downwards needs more, since an estimate that is too low does more harm.
_DOUBT_UP, _DOUBT_DOWN = 4, 16
# Float32's own rounding moves an output by about this much.
NOISE_FLOOR = 1e-11


def estimated_loss(samples: Array) -> Array:
    """Join the probes' samples, [probe, 2, ...]: squares of sums over rows, and sums of squares.

    The first is unbiased, but has a variance of 2 / probes in its logarithm. The second is far
    steadier, but misses errors that rows share and attention adds up. So start from the second,
    and move to the first as far as the gap between them stands out of the noise.
    """
    joint, apart = samples.mean(0)
    with np.errstate(all="ignore"):
        gap = np.log(joint / apart)
        doubt = np.where(gap > 0, _DOUBT_UP, _DOUBT_DOWN) * 2 / len(samples)
        believed = np.where(joint > 0, gap**3 / (gap**2 + doubt), 0)
    return np.asarray(apart * np.exp(believed))


def cosine_of(loss: Array) -> Array:
    """The cosine after a step across an embedding whose second-order loss is this."""
    return np.asarray(1 / np.sqrt(1 + 2 * loss))


class Agreement(NamedTuple):
    """Estimates against direct runs of the same layers and formats.

    Attributes:
        runs: How many pairs there are.
        rank_correlation: Spearman's. NaN for fewer than three.
        ratio: The median of estimate / direct.
        typical_factor, worst_factor: The median and the largest factor, either way, between them.
    """

    runs: int = 0
    rank_correlation: float = math.nan
    ratio: float = math.nan
    typical_factor: float = math.nan
    worst_factor: float = math.nan

    @classmethod
    def of(cls, estimated: Array, direct: Array) -> "Agreement":
        usable = np.isfinite(estimated + direct) & (np.maximum(estimated, direct) > NOISE_FLOOR)
        if not usable.any():
            return cls()
        pairs = np.maximum([estimated[usable], direct[usable]], NOISE_FLOOR)
        ranks, ratios = pairs.argsort(1).argsort(1), pairs[0] / pairs[1]
        factors = np.maximum(ratios, 1 / ratios)
        correlation = np.asarray(np.corrcoef(ranks))[0, 1] if len(ratios) > 2 else math.nan
        figures = correlation, np.median(ratios), np.median(factors), factors.max()
        return cls(len(ratios), *map(float, figures))

    def __str__(self) -> str:
        ranks = f", rank correlation {self.rank_correlation:.2f}" if self.runs > 2 else ""
        return (
            f"typically within a factor of {self.typical_factor:.2f}, at worst "
            f"{self.worst_factor:.3g}{ranks}"
        )


def worth_running(losses: Array, count: int) -> list[tuple[int, int]]:
    """Which of [layer, format] to run directly.

    Half are the largest, where second order is least safe and most depends on it. The others are
    spread over the remaining ranks, so that the agreement speaks for all.
    """
    order = np.argsort(-losses, axis=None, kind="stable")
    order = order[np.isfinite(losses.flat[order])]
    if len(order) > count:
        largest = (count + 1) // 2
        places = np.linspace(largest, len(order), count - largest, endpoint=False).astype(int)
        order = np.r_[order[:largest], order[places]]
    return [divmod(int(place), losses.shape[1]) for place in order]
