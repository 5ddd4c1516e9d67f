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


def widened(evidence: Evidence, ways: list[NarrowSum]) -> Rounding | None:
    """The rounding with a wider bound for the suspects' rows, if that clears some of them.

    `ways` are the narrow sums that the rounding stands for.
    """
    rounding = evidence.rounding
    if evidence.product.dtype.is_integer and rounding.narrow is None:
        return None
    sample = Sample.of_suspects(evidence, _SUSPECTS)
    window = sample.window
    errors = _float32_errors(sample.slices(1))
    for way in ways:
        slices = sample.slices(way.length)
        for arrival in (slices, slices[::-1], np.random.default_rng(0).permutation(slices)):
            errors = np.fmax(errors, _largest_drift(arrival, way))
    needs = np.where(sample.usable & (window.sum_margin > 0), errors / window.sum_margin, 0)
    needs = _MARGIN * needs.max(axis=1)
    if needs.max() <= 1:
        return None
    factors = np.where(evidence.suspect.any(axis=1), needs.max(), 1.0)
    factors[sample.rows[needs <= 1 / _MARGIN]] = 1
    wider = replace(rounding, widening=factors * _factors_of(rounding))
    return wider if (window.suspect & ~sample.under(wider).suspect).any() else None


def _factors_of(rounding: Rounding) -> Array | float:
    return 1.0 if rounding.widening is None else rounding.widening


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
