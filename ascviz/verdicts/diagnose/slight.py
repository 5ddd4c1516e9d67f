"""Faults that can be as small as rounding, found by the pattern that they leave in the errors."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...hardware import FRACTAL, Array, Format, cast, to_float64
from ...sim import Adder, hf32_rounding, rounded
from ..compare import HALVES
from ..evidence import ALL, FLOAT32, Product
from .sample import VARIED, Sample
from .setup import NarrowSum, Setup

_HF32_WIDTHS = {11: "as on A2 and A3", 10: "as on the 950 or in float16"}
_DIRECTIONS = {
    "nearest_even": "ties to even",
    "nearest_away": "ties away",
    "toward_zero": "truncated",
}
_OPERANDS = {"the inputs were": "ab", "A was": "a", "B was": "b"}
_K_STEPS = 1, 2, 4, 8, FRACTAL, 32, 64, 128

# An error of this many bounds is not reproduced by chance.
_CLEAR = 20
_LEAST_OUTPUTS = 32
# Errors of more bounds than this, with or without the fault, are another fault's.
_GROSS = 3
# A variant must leave no such error in this share of the outputs that it changes.
_LEAST_FITTED = 0.75
# The errors must hold the pattern once, give or take this, and by this many standard errors.
_SLOPE_TOLERANCE = 0.3
_SIGNIFICANCE = 7
# So many outputs must carry the pattern, that a few large ones cannot decide.
_LEAST_CARRIERS = 8
# A variant that is listed later must leave less than this share of the error to be preferred.
_CLEARLY_LESS = 0.95


@dataclass(frozen=True)
class Variant:
    """A slightly different product. It is `allowed` if the kernel asks for something like it."""

    cause: str
    detail: str
    of: Callable[[Product], Product]
    allowed: bool = False


def narrowings(product: Product, setup: Setup) -> Iterator[Variant]:
    """Operands that lost bits: HF32 in each width and mode, the 16-bit types, and subnormals."""
    given, is_hf32 = product.dtype, setup.launch.narrowing is not None

    def narrowed(detail: str, read: Callable[[Array], Array], which: str = "ab") -> Variant:
        readers = {f"read_{x}": read if x in which else to_float64 for x in "ab"}
        return Variant("narrowed-inputs", detail, partial(replace, **readers))

    if given.dtype == FLOAT32.dtype and not given.element:
        if is_hf32:
            detail = "the inputs kept all their bits, so HF32 was off"
            yield replace(narrowed(detail, to_float64), allowed=True)
        for direction, words in _DIRECTIONS.items():
            for bits, where in _HF32_WIDTHS.items():
                detail = f"the inputs were rounded to HF32 ({bits} fraction bits {where}, {words})"
                read = partial(_rounded, hf32_rounding(bits, direction, saturate=False))
                yield replace(narrowed(detail, read), allowed=is_hf32)
    if not given.is_integer and given.bits >= 16:
        for half in (half for half in HALVES if half != given):
            for words, which in _OPERANDS.items():
                yield narrowed(f"{words} converted to {half}", partial(_converted, half), which)
        yield narrowed("subnormal inputs were flushed to zero", partial(_flushed, given))


def tails(k: int, least_step: int = 1) -> Iterator[Variant]:
    """The last K index dropped, or the last step of each usual size."""
    for stop in sorted({(k - 1) // step * step for step in _K_STEPS if step >= least_step} - {0}):
        detail = f"the last {k - stop:,} of {k:,} K indices were dropped"
        yield Variant("k-tail", detail, partial(_without, slice(stop, None)))


def slips(sample: Sample) -> Iterator[Variant]:
    """A bias lost or doubled, a short tail, and the one K index that the errors most oppose."""
    product, window = sample.product, sample.window
    for name in ("bias", "late_bias"):
        if getattr(product.epilogue, name) is not None:
            yield Variant("bias", "the bias was not added", partial(_times, name, 0))
            yield Variant("bias", "the bias was added twice", partial(_times, name, 2))
    yield from tails(product.k)
    weights = np.where(sample.usable, (window.actual - window.exact) / window.size**2, 0)
    a, b = product.a_rows(ALL), product.b_cols(ALL)
    lost = int(np.argmin(np.nan_to_num(np.sum(a.T * (b @ weights.T), axis=1))))
    yield Variant("k-chunk", f"K index {lost:,} was left out", partial(_without, [lost]))


def is_gross(sample: Sample) -> bool:
    window = sample.window
    return bool((window.suspect & (window.excess > _CLEAR * window.bound)).any())


def reproducing(sample: Sample, variants: Iterable[Variant]) -> Variant | None:
    """A variant that leaves no suspect, where they are too many or too large for chance."""
    window = sample.window
    if window.rounding.narrow or not (is_gross(sample) or sample.variety(window.suspect) >= VARIED):
        return None
    for variant in variants:
        if not window.misses(variant.of(sample.product).exact(ALL, ALL)).any():
            return variant
    return None


def followed(sample: Sample, variants: Iterable[Variant], ways: list[NarrowSum]) -> Variant | None:
    """The variant whose pattern the errors follow best, if they follow any.

    `ways` are the narrow sums that the output is taken to have been through.
    """
    window, format = sample.window, sample.evidence.format
    scale = 2 * window.bound - window.margin
    distinct = np.zeros(scale.shape, bool)
    distinct.flat[np.unique(window.exact, return_index=True)[1]] = True
    distinct &= sample.usable & (scale > 0)
    if np.count_nonzero(distinct) < _LEAST_OUTPUTS or not window.excess.any():
        return None

    def in_bounds(values: Array) -> Array:
        errors: Array = np.nan_to_num((values - window.exact) / scale, posinf=0, neginf=0)
        return np.asarray(errors[distinct])

    seen = in_bounds(window.actual)
    trends = np.stack([in_bounds(2 * window.exact), 1 / scale[distinct]], axis=1)
    # Honest rounding can absorb a small bias or a small tail. Then its pattern proves nothing.
    honest = [window.exact, *(sample.outputs(way)[0] for way in ways[-1:])]
    if sample.product.epilogue.bias is not None:
        honest.append(_biased_late(sample.product, format))
    controls = [in_bounds(to_float64(cast(values, format))) for values in honest]
    best, least = None, _misfit(seen)
    for variant in variants:
        predicted = variant.of(sample.product).exact(ALL, ALL)
        change = in_bounds(predicted)
        misfit = _misfit(seen - change)
        if misfit >= _CLEARLY_LESS * least:
            continue
        if np.mean(np.abs(seen - change)[change != 0] < _GROSS) < _LEAST_FITTED:
            continue
        near = np.minimum(np.abs(seen), np.abs(seen - change)) < _GROSS
        if np.count_nonzero(near) >= _LEAST_OUTPUTS and _holds(
            *_detrended([seen, change, *controls], trends, near)
        ):
            best, least = variant, misfit
    # Terms that a float32 sum absorbs, or a half sum, are lost honestly too.
    return None if best and _is_absorbed(sample, best) else best


def _is_absorbed(sample: Sample, variant: Variant) -> bool:
    """Whether a plain float32 sum comes nearer to the variant than to the exact result."""
    if variant.cause == "narrowed-inputs" or sample.product.dtype.is_integer:
        return False
    few = replace(sample, rows=sample.rows[:_LEAST_CARRIERS], cols=sample.cols[:_LEAST_OUTPUTS])
    wide = replace(few.evidence, output=replace(few.evidence.output, format=FLOAT32))
    summed = replace(few, evidence=wide).outputs(NarrowSum(FLOAT32, 1, True))[0]
    errors, change = (
        np.nan_to_num((x - few.window.exact) / few.window.size, posinf=0, neginf=0).ravel()
        for x in (summed, variant.of(few.product).exact(ALL, ALL))
    )
    return bool(errors @ change > _SLOPE_TOLERANCE * (change @ change) > 0)


def _misfit(errors: Array) -> float:
    return float(np.minimum(errors**2, _GROSS**2).sum())


def _detrended(series: list[Array], trends: Array, kept: Array) -> Array:
    """Each series less any part that scales or shifts all outputs, as honest rounding can."""
    basis, values = np.linalg.qr(trends[kept])[0], np.array(series)[:, kept]
    return np.asarray(values - values @ basis @ basis.T)


def _holds(seen: Array, change: Array, *controls: Array) -> bool:
    norm = change @ change
    if not norm or any(control @ change > _SLOPE_TOLERANCE * norm for control in controls):
        return False
    slope, error = seen @ change / norm, np.linalg.norm(change * (seen - change)) / norm
    carriers = norm**2 / np.sum(change**4)
    return bool(
        abs(slope - 1) < _SLOPE_TOLERANCE
        and slope > _SIGNIFICANCE * error
        and carriers >= _LEAST_CARRIERS
    )


def _biased_late(product: Product, format: Format) -> Array:
    bias = product.bias_at(ALL, ALL)
    bare = to_float64(cast(product.sums(ALL, ALL) - bias, format))
    return product.finish(bare + bias, ALL, ALL)


def _without(ks: slice | list[int], product: Product) -> Product:
    def read(values: Array) -> Array:
        rows = np.array(product.read_a(values))
        rows[:, ks] = 0
        return rows

    return replace(product, read_a=read)


def _times(name: str, factor: int, product: Product) -> Product:
    changed = {name: factor * getattr(product.epilogue, name)}
    return replace(product, epilogue=replace(product.epilogue, **changed))


def _rounded(adder: Adder, values: Array) -> Array:
    return rounded(to_float64(values), adder)


def _converted(format: Format, values: Array) -> Array:
    return to_float64(cast(values, format))


def _flushed(format: Format, values: Array) -> Array:
    wide = to_float64(values)
    return np.where(np.abs(wide) < 2.0**format.min_exponent, 0, wide)
