"""Dot products of a few terms, each of which turns one property of an adder into a large effect.

The list is the same for every device, so that it can travel in a file. In most of them a big
term comes and goes, which leaves what happened to a small one in view of even a 16-bit output.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import frexp, ldexp

import numpy as np

from ...hardware import FORMATS, Format
from ...sim import MAX_ALIGN_BITS, MAX_GROUP
from ...verdicts.compare import holds

TOPICS = ("group", "alignment", "ties", "rounding", "range", "subnormals", "narrowing")
ACCUMULATORS = tuple(FORMATS[name] for name in ("float32", "float16", "bfloat16"))

#: The big term. Twice this still fits a float16 accumulator.
BIG = 2.0**14
_GAPS = range(1, MAX_ALIGN_BITS + 2)
#: A float32 sum loses a term this many bits below the largest.
LOST_GAP = 25

#: A product, as its value or as two factors whose exponents are still free to trade.
Product = float | tuple[float, float]


@dataclass(frozen=True)
class Experiment:
    """One dot product: the factors at each of its K indices, and zeros elsewhere."""

    topic: str
    ks: tuple[int, ...]
    factors: tuple[tuple[float, float], ...]


_Sketch = tuple[str, Sequence[int], Sequence[Product]]


def experiments(format: Format, depth: int) -> list[Experiment]:
    """Every experiment that this input type can express with K = `depth`."""
    sketches = [
        *_groups(depth),
        *_alignment(format),
        *_ties(format),
        *_rounding(depth),
        *_ranges(depth),
    ]
    found = []
    for topic, ks, products in sketches:
        factors = [pair for each in products if (pair := _factors(each, format))]
        if len(factors) == len(ks):
            found.append(Experiment(topic, tuple(ks), tuple(factors)))
    return list(dict.fromkeys([*found, *_inputs(format, depth)]))


def _groups(depth: int) -> Iterator[_Sketch]:
    """Whether neighbours share a group. One order shows it in wide adders, one in narrow."""
    for k in range(1, min(MAX_GROUP, depth - 2) + 1):
        yield "group", (0, k, k + 1), (BIG, ldexp(BIG, -LOST_GAP), -BIG)
        yield "group", (0, k, k + 1), (BIG, -BIG, ldexp(BIG, -LOST_GAP))


def _alignment(format: Format) -> Iterator[_Sketch]:
    """How far below a cancelling pair a term survives, in groups of three or more, and of two."""
    for gap in _GAPS:
        # The second size keeps the small term normal in float16.
        for big in (BIG, max(BIG, 2.0 ** min(gap - 14, 2 * _top_exponent(format)))):
            small = ldexp(big, -gap)
            yield "alignment", (0, 1, 2), (big, -big, small)
            yield "alignment", (0, 2, 3), (small, big, -big)


def _ties(format: Format) -> Iterator[_Sketch]:
    """Whether a low bit tips a rounding: the only trace of alignment in groups of one."""
    for gap in _GAPS:
        yield "ties", (0, 1, 2), (2 * BIG, -ldexp(2 * BIG, -gap), -2 * BIG)
    for accumulator in ACCUMULATORS:
        bits = accumulator.fraction_bits + 1
        for gap, (x, y) in _just_above_one(min(format.fraction_bits, 10)).items():
            if bits + gap in _GAPS:
                yield "ties", (0, 1, 2), (1.5 * BIG, (-ldexp(BIG, -bits) * x, y), -1.5 * BIG)
        x, y = 1 + 2.0 ** -(bits // 2), 1 + 2.0 ** -(bits - bits // 2)
        for gap, sign in product(_GAPS[bits:], (1, -1)):
            tie = 2 * BIG * x
            yield "ties", (0, 1, 2), (sign * ldexp(2 * BIG, -gap), (tie, y), (-tie, y))


@cache
def _just_above_one(fraction_bits: int) -> dict[int, tuple[float, float]]:
    """For each gap, factors whose product's second set bit lies that far below its first."""
    significands = 1 + np.arange(2**fraction_bits) / 2**fraction_bits
    excess = np.frexp(np.outer(significands, significands))[0].ravel() * 2 - 1
    gaps, first = np.unique(1 - np.frexp(excess[1:])[1], return_index=True)
    pairs = (significands[list(divmod(at + 1, len(significands)))].tolist() for at in first)
    return {
        gap: (x if x * y < 2 else x / 2, y)
        for gap, (x, y) in zip(gaps.tolist(), pairs, strict=True)
    }


def _rounding(depth: int) -> Iterator[_Sketch]:
    """Parts of each accumulator's last place, added to a big term or exposed by a carry."""
    for accumulator, sign in product(ACCUMULATORS, (1, -1)):
        big = sign * BIG
        step = ldexp(big, -accumulator.fraction_bits)
        for part in (0.5, 0.75, 1, 1.5):
            yield "rounding", (0, 1, depth - 1), (big, part * step, -big)
        for part in (1, 3):
            yield "rounding", (0, 1, 2, depth - 1), (big, part * step, big, -2 * big)


def _ranges(depth: int) -> Iterator[_Sketch]:
    """Sums at both ends of each accumulator's range."""
    yield "range", (0, depth - 1), (4 * BIG, -3 * BIG)
    for accumulator in ACCUMULATORS:
        yield "range", (depth - 1,), (2.0 ** (_top_exponent(accumulator) + 1),)
        least = 2.0**accumulator.min_exponent
        yield "subnormals", (0,), (least / 2,)
        yield "subnormals", (0, 1), (4.5 * least, -4 * least)
        for part in (0.5, 0.75, 1.5):
            small = ldexp(part * least, -accumulator.fraction_bits)
            yield "range", (depth - 1,), (small,)
            # A bfloat16 output shows the same only where it tips that type's lowest tie.
            yield "range", (depth - 2, depth - 1), (least / 256, small)


def _inputs(format: Format, depth: int) -> Iterator[Experiment]:
    """Subnormal factors, and factors whose low bits HF32 would round away."""
    tiny, huge = 2.0 ** (format.min_exponent - 1), 2.0 ** _top_exponent(format)
    if _holds(format, tiny):
        yield Experiment("subnormals", (depth - 1,), ((tiny, huge),))
        yield Experiment("subnormals", (depth - 1,), ((huge, tiny),))
    if format.bits == 32:
        for bits, part in product((10, 11), (0.5, 0.75, 1, 1.5)):
            x = 1 + ldexp(part, -bits)
            for first in ((x, 1.0), (1.0, x)):
                yield Experiment("narrowing", (0, 1), (first, (-1.0, 1.0)))


def _factors(value: Product, format: Format) -> tuple[float, float] | None:
    """Two numbers of the format with this product, if there are any."""
    (x, first), (y, second) = map(frexp, value if isinstance(value, tuple) else (value, 1.0))
    exponent = first + second
    pair = ldexp(x, exponent // 2), ldexp(y, exponent - exponent // 2)
    return pair if all(_holds(format, factor) for factor in pair) else None


def _top_exponent(format: Format) -> int:
    return frexp(format.max)[1] - 1


@cache
def _holds(format: Format, value: float) -> bool:
    return holds(format, np.array([value]))
