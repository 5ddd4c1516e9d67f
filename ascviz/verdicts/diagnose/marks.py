"""The mark that atomic adds leave in an output's last bits, and that other small errors lack.

The last add is of two rounded values, so a result that cancels is a multiple of their ULP.
"""

import numpy as np

from ...hardware import ulp
from .sample import VARIED, Sample
from .setup import NarrowSum

# The share of outputs that may lack the mark, as the slices are known only roughly.
_UNMARKED = 0.1
# Odds that speak for a sum whatever the size of its errors suggested.
_DECISIVE = np.log(1000)
# Fewer different outputs than this match some count of adds by chance, so their bits must agree.
_FEW, _AGREEING = 32, np.log(3)


def lacks_marks(sample: Sample, likely: list[NarrowSum], allowed: list[NarrowSum]) -> bool:
    """Whether the last bits speak against atomic adds. Where nothing cancels, they are silent."""
    least = _AGREEING if VARIED <= sample.variety(sample.usable) < _FEW else 0
    if any(_log_odds(sample, way) >= least for way in likely if way.atomic):
        return False
    others = (way for way in allowed if way.atomic and way not in likely)
    return not any(_log_odds(sample, way) > _DECISIVE for way in others)


def _log_odds(sample: Sample, way: NarrowSum) -> float:
    """How much likelier the outputs are if one of the slices came last, than with random bits."""
    counted = sample.usable & (sample.window.actual != 0)
    # Equal outputs are one piece of evidence.
    _, distinct = np.unique(sample.window.exact[counted], return_index=True)
    outputs = sample.window.actual[counted][distinct]
    last = sample.slices(way.length)[:, counted][:, distinct]
    step = ulp(outputs, way.format)
    grain = np.maximum(ulp(np.minimum(np.abs(last), np.abs(outputs - last)), way.format), step)
    odds = np.where(outputs % grain == 0, grain / step, 0).mean(axis=0)
    return float(np.log1p((1 - _UNMARKED) * (odds - 1)).sum())
