"""Rounding that the kernel does not state, recognised by the marks that it leaves all over C."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...hardware import Array, Format, ulp
from ..compare.observed import HALVES
from .noise import Noise, Rounding
from .problem import spread
from .sample import Sample, affordable

# Errors above this share of a sum's size are another fault's.
_GROSS = 0.25


def fitted(rounding: Rounding) -> Noise:
    """The least rounding that accounts for the bulk of the output."""
    problem, output, stated = rounding.problem, rounding.output, rounding.stated
    suspect = rounding.suspects(stated)
    if not suspect.any():
        return stated
    ordinary = output.present & (problem.exact != 0) & np.isfinite(problem.exact)
    ordinary &= np.abs(output.values) < output.format.max
    live, counts = (rounding.grid.counts(x) for x in (ordinary, ordinary & suspect))
    is_widespread = counts.sum() >= 3 and live[counts > 0].sum() >= 0.4 * live.sum()
    if not counts.any() or not (is_widespread or stated.format in HALVES or rounding.leans_inward):
        return stated
    bulk = _bulk(rounding, ordinary)
    for wider in _wider(rounding, bulk, is_widespread):
        if np.mean(bulk.take(rounding.excess) > bulk.take(wider.bound)) < 0.02:
            return wider
    return stated


def _bulk(rounding: Rounding, ordinary: Array) -> Sample:
    """Some ordinary outputs, away from the cells that hold gross errors."""
    problem, grid = rounding.problem, rounding.grid
    if rounding.loosest:
        gross = grid.counts(ordinary & (rounding.excess > rounding.loosest.bound))
        calm = ordinary & grid.expand(gross == 0)
        ordinary = calm if calm.any() else ordinary
    return Sample.of_places(problem, spread(np.flatnonzero(ordinary), affordable(problem.k)))


def _wider(rounding: Rounding, bulk: Sample, is_widespread: bool) -> Iterator[Noise]:
    """Accounts with more rounding than stated, whose marks the bulk shows. Tightest first."""
    problem, output, stated = rounding.problem, rounding.output, rounding.stated
    out, expected = output.format, bulk.take(problem.expected)
    errors = bulk.take(output.values) - expected
    inward = -errors * np.sign(expected)
    is_coarse = stated.format in HALVES
    if (
        is_widespread
        and not is_coarse
        and out.bits < 32
        and np.mean(inward < -bulk.take(stated.bound)) < 0.01
    ):
        bound = stated.bound + ulp(np.nan_to_num(output.values), out) / 2
        yield replace(stated, bound=bound, unexpected=f"a conversion to {out} that truncates")
    if stated.format.name == "float32" and (drift := _drift_seen(rounding)):
        bound = stated.bound + 12 * drift * problem.scaled(problem.size)
        yield replace(stated, bound=bound, unexpected="an accumulator that truncates")
    steps = _roundings_seen(rounding, bulk, errors) if out in HALVES else 0
    if steps > stated.steps if is_coarse else steps and is_widespread:
        most = problem.setup.roundings_allowed(out)
        allowed = steps <= 2 * most
        # A few outputs estimate the count badly.
        generous = steps * (2 if len(errors) >= 200 else 8)
        noise = rounding.narrow(out, min(generous, most if allowed else problem.k))
        yield replace(noise, unexpected=rounded_often(out, steps), allowed=allowed)


def rounded_often(format: Format, steps: int) -> str:
    """Extra rounding, in words."""
    return f"sums rounded to {format} about {steps:,} times, by atomic adds or an accumulator"


def _drift_seen(rounding: Rounding) -> float:
    """How far sums typically fell short, over their size. 0 unless truncation could do that."""
    problem, inexact = rounding.problem, rounding.inexact
    if len(inexact.rows) < 16 or not rounding.leans_inward:
        return 0
    cells = rounding.grid.counts(rounding.excess > 0)
    is_scattered = np.count_nonzero(cells) >= min(cells.sum(), cells.size) / 3
    drifts = inexact.take(rounding.excess) / inexact.take(problem.scaled(problem.size))
    typical = _typical(drifts)
    return typical if is_scattered and typical < problem.k * 2.0**-24 else 0


def _roundings_seen(rounding: Rounding, bulk: Sample, errors: Array) -> int:
    """How many roundings to the output type give errors of this size and lean. 0 if none do."""
    problem, out = rounding.problem, rounding.output.format
    size = bulk.take(problem.scaled(problem.size)) * np.sign(bulk.take(problem.exact))
    seen = errors / size
    most = max(2, problem.k if out.name == "float16" else problem.setup.roundings_allowed(out))
    steps, may_lean = 1, len(np.unique(seen)) < 16
    while steps < most:
        steps = min(2 * steps, most)
        last, largest = bulk.errors(out, steps)
        may_lean |= _lean(last / size) > 0.35
        typical = _typical(largest / size) * (2 if steps == most else 1)
        if _typical(seen) <= max(typical, 2.0**-out.fraction_bits / 4):
            # Rounding on the way hits small results too. Errors that spare them came afterwards.
            small = np.abs(bulk.take(problem.exact) / size) < 0.25
            spares = small.sum() >= 32 and _typical(seen[small]) < 0.3 * _typical(
                last[small] / size[small]
            )
            leans = _lean(seen) > 0.5 + 3 / len(seen) ** 0.5 or _is_one_sided(rounding)
            if (leans and not may_lean) or (spares and steps > 2) or _is_striped(rounding, steps):
                return 0
            return steps
    return 0


def _is_striped(rounding: Rounding, steps: int) -> bool:
    """Whether whole columns or rows err together, where so many real roundings would not.

    A stray bias, a wrong scale for each channel and a wrong row of A do that.
    """
    problem, output, sample = rounding.problem, rounding.output, rounding.sample
    size = sample.take(problem.scaled(problem.size))
    seen = sample.take(output.values) - sample.take(problem.expected)
    usable = sample.take(output.present) & (np.abs(seen) < _GROSS * size)

    def stripes(errors: Array, axis: int) -> float:
        relative = np.where(usable, errors / size, np.nan)
        return _agreement(relative.reshape(len(rounding.cross[0]), -1), axis)

    # A bias that is added after the conversion loses the same bits all down its column.
    axes = (1,) if problem.bias is not None and steps <= 4 else (0, 1)
    return any(
        stripes(seen, axis) > 0.5
        and all(stripes(sample.errors(output.format, n)[0], axis) < 0.2 for n in (2, steps))
        for axis in axes
    )


def _agreement(errors: Array, axis: int) -> float:
    """The mean correlation of two errors along an axis. 0 if there are too few to tell."""
    known = np.isfinite(errors)
    counts = known.sum(axis)
    pairs = counts @ (counts - 1) / 2
    if pairs < 100:
        return 0
    centred = np.where(known, errors - np.median(errors[known]), 0)
    clipped = np.clip(centred, -(limit := _typical(centred[known])), limit)
    products = (np.sum(clipped.sum(axis) ** 2) - np.sum(clipped**2)) / 2
    return float(products / pairs / max(np.mean(clipped[known] ** 2), 1e-300))


def _is_one_sided(rounding: Rounding) -> bool:
    """Whether nearly all inexact outputs are too small, though no bias can have been absorbed."""
    return rounding.problem.bias is None and rounding.variety >= 64 and rounding.inward_share > 0.98


def _typical(errors: Array) -> float:
    return float(np.quantile(np.abs(errors), 0.75))


def _lean(errors: Array) -> float:
    """The mean over the root mean square: 0 for errors of either sign, 1 for equal ones."""
    return float(abs(np.mean(errors)) / max(np.sqrt(np.mean(errors**2)), 1e-300))
