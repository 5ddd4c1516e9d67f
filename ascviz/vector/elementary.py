"""Div, Sqrt, Exp and Ln in generated code: correctly rounded to float32 on every host.

They use only operations that IEEE 754 defines exactly, explicit FMA among them, and no libm.
"""

import math
from collections.abc import Sequence

from ..sim.native import F32, F64, Value, to_odd, two_sum

# ln 2 in two parts. The first ends in zeros, so that its small multiples are exact.
_LN2_HIGH, _LN2_LOW = float.fromhex("0x1.62e42fee00000p-1"), float.fromhex("0x1.a39ef35793c76p-33")
_LOG2_E = float.fromhex("0x1.71547652b82fep0")
# Adding this rounds to a whole number, and leaves it in the last bits with float64's bias added.
_TO_EXPONENT = 1.5 * 2.0**52 + 1023
_EXP_SERIES = [1 / math.factorial(n) for n in range(1, 13)]
_ATANH_SERIES = [2 / n for n in range(3, 27, 2)]
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


def divide(x: Value, y: Value | float) -> Value:
    return Value(x.builder, x.builder.fdiv(x.raw, x.like(y).raw))


def inverse_sqrt(x: Value) -> Value:
    """1 / sqrt(x) as kernels write it: a Sqrt and a Div, each rounded."""
    return divide(x.like(1), x.call("sqrt"))


def rsqrt(x: Value) -> Value:
    """1 / sqrt(x) for float32, rounded once."""
    return inverse_sqrt(x.to(F64)).to(F32)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule. The constant comes first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.call("fma", x, coefficient)
    return total


def exp_parts(x: Value) -> tuple[Value, Value]:
    """A power of two and a rest, with exp(x) = power * (1 + rest), for float64 |x| <= 708."""
    shifted = x.call("fma", _LOG2_E, _TO_EXPONENT)
    twos = shifted - _TO_EXPONENT
    reduced = twos.call("fma", -_LN2_LOW, twos.call("fma", -_LN2_HIGH, x))
    return (shifted.bits << 52).view(F64), reduced * polynomial(reduced, _EXP_SERIES)


def exp(x: Value) -> Value:
    """Of float32. No float32's exp lies close enough to a tie for the float64 error to matter."""
    power, rest = exp_parts(x.at_least(-110).at_most(90).to(F64))
    return power.call("fma", rest, power).to(F32)


def ln(x: Value) -> Value:
    """Of positive, finite float32, or NaN."""
    wide = x.to(F64)
    # x = m * 2^twos with m near 1, and ln m = 2 atanh(s).
    biased = (wide.bits - _SQRT_HALF_BITS + (1023 << 52)) >> 52
    m, twos = (wide.bits - ((biased - 1023) << 52)).view(F64), (biased - 1023).to(F64)
    s = divide(m - 1, m + 1)
    s_lost = divide((-s).call("fma", m + 1, m - 1), m + 1)
    high, lost = two_sum(twos * _LN2_HIGH, s * 2)
    low = s * s * s * polynomial(s * s, _ATANH_SERIES) + (s_lost * 2 + twos * _LN2_LOW + lost)
    return x.where(x.equals(x), to_odd(*two_sum(high, low)).to(F32))
