"""The model in exact fractions: slow, obvious, and sharing no code with the fast kernels."""

import math
from collections.abc import Sequence
from fractions import Fraction

from .arithmetic import Adder


def round_exact(value: Fraction, adder: Adder) -> float:
    """Round a nonzero value to the accumulator's format."""
    format, size = adder.narrowed.accumulator, abs(value)
    step = Fraction(1)
    if not format.is_integer:
        step = Fraction(2) ** (max(_exponent(size), format.min_exponent) - format.fraction_bits)
    steps = {
        "nearest_even": round(size / step),
        "nearest_away": math.floor(size / step + Fraction(1, 2)),
        "toward_zero": math.floor(size / step),
    }[adder.rounding]
    rounded = float(steps * step)
    if adder.flush_results and rounded < 2.0**format.min_exponent:
        rounded = 0.0
    rounded = -rounded if value < 0 else rounded
    if rounded < format.min:
        return adder.narrowed.overflows[0]
    return adder.narrowed.overflows[1] if rounded > format.max else rounded


def add_exact(terms: Sequence[float], adder: Adder) -> float:
    """Add terms exactly, and round once."""
    if not all(map(math.isfinite, terms)):
        return sum(term for term in terms if not math.isfinite(term))
    total = sum(map(Fraction, terms), Fraction(0))
    if total:
        return round_exact(total, adder)
    return -0.0 if all(math.copysign(1, term) < 0 for term in terms) else 0.0


def add_group(
    total: float,
    pairs: Sequence[tuple[float, float]],
    adder: Adder,
    min_exponents: tuple[int, int],
) -> float:
    """Add one group of products to an accumulator.

    Inputs have at most 24 significant bits, so their products are exact as Python floats.
    `min_exponents` are those of the two input formats, which a subnormal input keeps.
    """
    terms = [total, *(x * y for x, y in pairs)]
    if adder.align_bits is None or not all(map(math.isfinite, terms)):
        return add_exact(terms, adder)
    exponents = [
        max(_exponent(x), min_exponents[0]) + max(_exponent(y), min_exponents[1])
        for x, y in pairs
        if x and y
    ]
    if total:
        exponents.append(max(_exponent(total), adder.accumulator.min_exponent))
    step = Fraction(2) ** (max(exponents, default=0) - adder.align_bits)
    return add_exact([float(int(Fraction(term) / step) * step) for term in terms], adder) + 0.0


def _exponent(value: float | Fraction) -> int:
    """floor(log2(|value|)), for a value whose denominator is a power of two."""
    numerator, denominator = value.as_integer_ratio()
    return numerator.bit_length() - denominator.bit_length()
