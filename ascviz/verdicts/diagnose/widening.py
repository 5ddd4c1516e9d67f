"""A second look at suspects whose rounding errors may not cancel as the bound assumes.

Constant data, absorbed terms and sorted signs make errors add up. So some suspects are summed for
real. Only the operands decide by how much their rows' bound grows, never the output.
"""

from dataclasses import replace

import numpy as np

from ...hardware import Array, to_float64
from ..evidence import FLOAT32, Evidence, Rounding
from .sample import Sample, running_sums
from .setup import NarrowSum

# How many times the largest simulated error the bound must be.
_MARGIN = 2
_SUSPECTS = 8
# Vector lanes gather terms that cancel in K order, such as alternating signs.
_LANES = 2, 16


def widening_needs(wide: Sample, ways: list[NarrowSum]) -> dict[int, float]:
    """For some rows with suspects, the factor that their bound needs. Empty if none would do.

    `ways` are the narrow sums that the rounding stands for.
    """
    if wide.product.dtype.is_integer and not ways:
        return {}
    sample = wide.around_suspects(_SUSPECTS)
    window = sample.window
    errors = _float32_errors(sample.slices(1))
    for way in ways:
        slices = sample.slices(way.length)
        for arrival in (slices, slices[::-1], np.random.default_rng(0).permutation(slices)):
            errors = np.fmax(errors, _largest_drift(arrival, way))
    ratios = np.where(sample.usable & (window.sum_margin > 0), errors / window.sum_margin, 0)
    needs = _MARGIN * ratios.max(axis=1)
    if not (window.suspect & (window.excess <= needs.max() * window.margin)).any():
        return {}
    return dict(zip(sample.rows.tolist(), needs.tolist(), strict=True))


def widened(evidence: Evidence, needs: dict[int, float]) -> Rounding:
    """The largest need goes to each row with suspects, unless its own is known to be slight."""
    factors = np.where(evidence.suspect.any(axis=1), max(needs.values()), 1.0)
    factors[[row for row, need in needs.items() if need <= 1 / _MARGIN]] = 1
    before = evidence.rounding.widening
    return replace(evidence.rounding, widening=factors if before is None else factors * before)


def _float32_errors(terms: Array) -> Array:
    one_by_one = NarrowSum(FLOAT32, 1, True)
    errors = _largest_drift(terms, one_by_one)
    for count in (count for count in _LANES if 2 * count <= len(terms)):
        lanes = terms[: len(terms) // count * count].reshape(-1, count, *terms.shape[1:])
        errors = np.fmax(errors, np.linalg.norm(_largest_drift(lanes, one_by_one), axis=0))
    return errors


def _largest_drift(slices: Array, way: NarrowSum) -> Array:
    """The most that a running sum is off. An overflow is judged elsewhere, and counts as 0."""
    drift = np.cumsum(slices, axis=0)
    drift -= to_float64(running_sums(slices, way.format, way.atomic))
    np.abs(drift, out=drift)
    return np.asarray(np.max(drift, axis=0, where=np.isfinite(drift), initial=0))
