"""Sums that were rounded to a 16-bit type on the way, recognised by simulating them.

It is not enough that the errors lie under such a sum's bound, which would hide real faults.
They must look like its errors: as large, as evenly spread, and with as little pattern.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...hardware import FRACTAL, Array, ulp
from ...sampling import scattered
from ..compare import HALVES
from ..evidence import Evidence, Rounding
from .sample import RUN, VARIED, Sample
from .setup import NarrowSum, Setup

_ORDERS, _MANY_ORDERS = 4, 12
# How much larger than simulated the errors may be: always, and by chance in one output.
_LARGER, _CHANCE = 1.15, 3.0
# The same for the worst of them.
_WORSE = 2
# A row, column or cell is spared if it has under a third of its due errors, and nine are due.
_SPARED, _DUE = 1 / 3, 9
_MOST_SPARED = 0.1
_MORE_PATTERN = 1.5
# Rounding a slice through float32 changes a few outputs.
_REPRODUCED = 0.9
# Errors above this share of a sum's size, that no narrow sum gives, are another fault's.
_GROSS = 0.25
# Results this far under their size come from a cancellation, which leaves trailing zeros.
_CANCELLED = 1 / 16
_EVEN_SHARE, _LEAST_CANCELLED = 0.75, 48


@dataclass(frozen=True)
class Match:
    """A narrow sum that accounts for the sampled suspects, of which `variety` differ."""

    way: NarrowSum
    variety: int
    bit_for_bit: bool

    def detail(self, k: int) -> str:
        way = self.way
        if not self.bit_for_bit:
            return f"the sums were rounded to {way.format} about {way.steps(k):,} times on the way"
        step = "product" if way.length == 1 else f"{way.length:,} K indices"
        return f"the running sum was rounded to {way.format} after every {step}"


def with_narrow_sum(rounding: Rounding, way: NarrowSum, k: int) -> Rounding:
    return replace(rounding, narrow=way.format, steps=way.steps(k), widening=None)


def allowed_sum(sample: Sample, ways: list[NarrowSum]) -> NarrowSum | None:
    """The mildest of `ways` whose errors the output's resemble, away from any gross ones."""
    if not ways:
        return None
    k, window = sample.product.k, sample.window
    loosest = sample.under(with_narrow_sum(window.rounding, ways[-1], k))
    gross = loosest.suspect
    if sample.variety(sample.usable) < VARIED or gross.mean() > _MOST_SPARED:
        # Errors that do not cancel pass the statistical bound, but not the simulated one.
        errors = np.abs([x - window.exact for way in ways[-2:] for x in sample.outputs(way)])
        gross = gross & ~(window.excess <= _CHANCE * errors.max(axis=0))
    calm = sample.usable & (sample.per_cell(gross) == 0)
    if not (calm & window.suspect).any():
        return None
    # Statistics fail on equal outputs, and on small integers, which seldom round at all.
    is_uniform = sample.variety(calm) < VARIED
    rounds_seldom = sample.product.quantum and sample.variety(calm & window.suspect) < VARIED
    found = None if is_uniform else next((x for x in ways if _resembles(sample, x, calm)), None)
    if found is None and (is_uniform or rounds_seldom):
        return next((way for way in ways if gives(sample, [way], calm)), None)
    return found


def gives(sample: Sample, ways: list[NarrowSum], marks: Array) -> bool:
    """Whether some order of arrival gives each marked output. Few values have no statistics."""
    outputs = [values for way in ways for values in sample.outputs(way, _MANY_ORDERS)]
    same = [sample.evidence.output.excess(sample.window.seen, x) == 0 for x in outputs]
    return bool(same) and bool(np.logical_or.reduce(same)[marks].all())


def never_rounds(sample: Sample, ways: list[NarrowSum]) -> bool:
    """Whether each of these sums is exact all the way, as on ones."""
    for way in reversed(ways):
        slices = sample.slices(way.length)
        for sums in (slices, np.cumsum(slices, axis=0), np.cumsum(slices[::-1], axis=0)):
            if (sums.astype(way.format.dtype).astype(float) != sums).any():
                return False
    return bool(ways)


def reproducing_sum(wide: Sample, setup: Setup) -> Match | None:
    """A narrow sum in K order that gives the very bits of suspects and of ordinary outputs.

    One that the kernel allows wins a tie.
    """
    evidence = wide.evidence
    if evidence.format not in HALVES or evidence.product.dtype.is_integer:
        return None
    if np.count_nonzero(wide.usable) < VARIED:
        return None
    suspects = wide.around_suspects(VARIED // 2)
    rows = np.union1d(suspects.rows, scattered(wide.rows, VARIED))
    cols = np.union1d(suspects.cols, scattered(wide.cols, 2 * VARIED**2 // len(rows)))
    sample = Sample(evidence, rows, cols)
    window = sample.window
    beyond, is_moderate = window.suspect & sample.usable, window.excess < _GROSS * window.size
    best, least, needed = None, _REPRODUCED, np.clip(sample.variety(sample.usable), 1, VARIED)
    for way in (*setup.narrow_sums(evidence.format), *_every_way(evidence, setup)):
        outputs = sample.outputs(way)[0]
        same = evidence.output.excess(window.seen, outputs) == 0
        # Outputs that are only the exact result, rounded, would match any way.
        telling = beyond | (_excess(sample, outputs) > window.margin)
        telling &= sample.usable & (same | is_moderate)
        variety = sample.variety(same & beyond)
        if variety >= needed and same[telling].mean() > least:
            best, least = Match(way, variety, bit_for_bit=True), same[telling].mean()
    return best


def resembling_sum(sample: Sample, setup: Setup) -> Match | None:
    """Narrow adds in an unknown order, known by the trailing zeros that they leave."""
    evidence, window = sample.evidence, sample.window
    if evidence.format not in HALVES or not _even_share(sample, window.actual) >= _EVEN_SHARE:
        return None
    ways = (way for way in _every_way(evidence, setup) if way.atomic and way.length > 1)
    ways = (way for way in ways if way.format == evidence.format)
    way = next((way for way in ways if _resembles(sample, way, sample.usable)), None)
    if way is None or setup.allows(way, evidence.format):
        return None
    return Match(way, sample.variety(sample.usable), bit_for_bit=False)


def _every_way(evidence: Evidence, setup: Setup) -> Iterator[NarrowSum]:
    """The steps in which kernels walk K, the longest first, in each type that the output holds."""
    k, tiling = evidence.product.k, setup.launch.kernel.tiling
    lengths = {FRACTAL << doublings for doublings in range(k.bit_length())}
    lengths |= {tiling.base_k} if tiling else set()
    for length in sorted((x for x in lengths if 1 < x < k), reverse=True):
        for format in HALVES[HALVES.index(evidence.format) :]:
            yield from (NarrowSum(format, length, atomic) for atomic in (False, True))
    yield NarrowSum(evidence.format, 1, True)


def _resembles(sample: Sample, way: NarrowSum, calm: Array) -> bool:
    window = sample.window

    def errors(values: Array) -> Array:
        relative = (values - window.exact) / window.size
        return np.where(calm & np.isfinite(relative), relative, 0)

    outputs = sample.outputs(way, _ORDERS)
    seen, simulated = errors(window.actual), [errors(x) for x in outputs]
    if not _is_as_large(seen[calm], np.array(simulated)[:, calm], sample.variety(calm)):
        return False
    if _even_share(sample, outputs[0]) - _even_share(sample, window.actual) > _EVEN_SHARE - 0.5:
        return False
    suspects = window.suspect & calm
    excesses = np.array([_excess(sample, values) for values in outputs])
    if (excesses[:, suspects] > 0).any(axis=0).mean() < 0.5:
        return False
    if _spares(sample, calm & (window.excess > 0), calm & (excesses > 0)):
        return False
    moved = calm & (excesses > window.margin)
    if _spares(sample, suspects, moved):
        return False
    # A lost stretch of K, a stray bias and a wrong scale leave errors of one sign, or of low rank.
    chance = _CHANCE / math.sqrt(sample.variety(suspects))
    for signs in (1, np.sign(np.nan_to_num(window.exact))):
        leans = (_lean((x * signs)[marks]) for x, marks in zip(simulated, moved, strict=True))
        if _lean((seen * signs)[suspects]) > max(leans) + chance:
            return False
        if _pattern(seen * signs) > _MORE_PATTERN * max(_pattern(x * signs) for x in simulated):
            return False
    return True


def _is_as_large(seen: Array, simulated: Array, variety: int) -> bool:
    """Whether errors match some order's in all, at worst and as a rule, as one stray's do not."""
    seen, simulated = np.abs(seen), np.abs(simulated)
    leeway = _LARGER + _CHANCE / math.sqrt(variety)
    return bool(
        np.linalg.norm(seen) <= leeway * np.linalg.norm(simulated, axis=1).max()
        and seen.max() <= _WORSE * simulated.max()
        and np.quantile(seen, 0.75) * leeway**2 >= np.quantile(simulated, 0.75, axis=1).min()
    )


def _even_share(sample: Sample, outputs: Array) -> float:
    """The share of the cancelled results whose last bit is 0. NaN if there are too few.

    It is a half unless the last add was of two rounded values. Any later step erases that mark.
    """
    window, epilogue = sample.window, sample.product.epilogue
    cancelled = sample.usable & (outputs != 0) & (np.abs(outputs) < _CANCELLED * window.size)
    has_steps = any(x is not None and x is not False for x in vars(epilogue).values())
    if has_steps or sample.variety(cancelled) < _LEAST_CANCELLED:
        return math.nan
    return float(np.mean((outputs / ulp(outputs, sample.evidence.format))[cancelled] % 2 == 0))


def _lean(errors: Array) -> float:
    """0 for errors of either sign alike, and 1 for those of one sign."""
    return float(abs(np.sign(errors).sum()) / max(len(errors), 1))


def _excess(sample: Sample, values: Array) -> Array:
    """The window's `excess`, had these been the outputs."""
    window = sample.window
    return sample.evidence.output.excess(replace(window.seen, values=values), window.exact)


def _spares(sample: Sample, seen: Array, moved: Array) -> bool:
    """Whether parts of C lack the errors that every order would leave there."""
    totals = (np.sum, lambda x: x.sum(axis=0), lambda x: x.sum(axis=1), sample.per_cell)
    for total in totals:
        due = np.min([total(each) for each in moved], axis=0)
        spared = (total(seen) < _SPARED * due) & (due >= _DUE)
        if np.count_nonzero(spared) > _MOST_SPARED * np.count_nonzero(due >= _DUE):
            return True
    return False


def _pattern(errors: Array) -> float:
    """The share of the errors' energy in their strongest product of a row and a column."""
    if min(errors.shape) < RUN:
        side = math.isqrt(errors.size)
        errors = errors.ravel()[: side * (errors.size // side)].reshape(side, -1)
    energies = np.linalg.svd(errors, compute_uv=False) ** 2
    return float(energies[0] / energies.sum()) if energies[0] else 0.0
