"""Rounding vectors to a narrower format: the one place where the fast path rounds."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...hardware import Array
from ..arithmetic import Adder
from .compiler import HAS_AVX2, HAS_HALF
from .vectors import F16, F32, F64, I64, Tensor, Value

EXPONENT_MASK = 0x7FF << 52
_SHORTCUTS = {"bfloat16", *(["float16"] if HAS_HALF else [])}
_TO_INTEGER = {"nearest_away": "round", "toward_zero": "trunc"}


class Mode(NamedTuple):
    """The part of a rounding that is compiled in. Its `limits` are read at run time."""

    direction: str
    flush: bool
    float32: bool
    saturate: bool
    shortcut: str  # The 16-bit format, if float32 rounds to it in a few instructions.

    @property
    def is_native(self) -> bool:
        """Whether this is what the CPU's own float32 does, flushing aside."""
        return self.float32 and self.direction == "nearest_even" and not self.saturate

    def __str__(self) -> str:
        flags = (name for name in ("flush", "float32", "saturate") if getattr(self, name))
        return "_".join(filter(None, [self.direction, *flags, self.shortcut]))


@cache
def describe(adder: Adder) -> tuple[Mode, Array]:
    """An adder's mode and limits, in the order in which `RoundingCode` reads them."""
    format = adder.accumulator
    # An integer rounds like a subnormal of a format whose smallest step is 1.
    bits, exponent = (52, 52) if format.is_integer else (format.fraction_bits, format.min_exponent)
    limits = [2.0**-bits, 2.0**exponent, format.min, format.max, *adder.overflows]
    limits += [adder.group, adder.align_bits or 0]
    is_float32 = format.name == "float32"
    shortcut = format.name if format.name in _SHORTCUTS and adder.rounding == "nearest_even" else ""
    mode = Mode(adder.rounding, adder.flush_results, is_float32, adder.saturate, shortcut)
    return mode, np.array(limits, np.float64)


class RoundingCode:
    """Emits code that rounds as an adder does."""

    def __init__(self, mode: Mode, limits: Tensor) -> None:
        self.mode = mode
        self.epsilon, self.min_normal = limits.load(0), limits.load(1)
        self.lowest, self.highest = limits.load(2), limits.load(3)
        self._overflows = limits.load(4), limits.load(5)
        self.group, self.align_bits = limits.load(6).to(I64), limits.load(7).to(I64)

    @property
    def top_step(self) -> Value:
        """The lowest set bit of the largest value, or less."""
        step = self.highest * self.epsilon * 0.5
        return step.where(self.min_normal > 1, 1)

    def __call__(self, exact: Value) -> Value:
        rounded = self.in_range(exact)
        return rounded if self.mode.is_native else self._limited(rounded)

    def keeping_type(self, exact: Value) -> Value:
        """Round float32 or float64. With a shortcut, float32 needs no widening."""
        if not (exact.element == F32 and self.mode.shortcut):
            return self(exact.to(F64)).to(exact.element)
        is_half = self.mode.shortcut == "float16"
        rounded = self.flushed(exact.to(F16).to(F32) if is_half else nearest_bfloat16(exact))
        return self._limited(rounded) if self.mode.saturate else rounded

    def _limited(self, rounded: Value) -> Value:
        limits = self.lowest, self.highest, *self._overflows
        lowest, highest, below, above = (limit.to(rounded.element) for limit in limits)
        rounded = rounded.where(rounded < lowest, below)
        return rounded.where(rounded > highest, above)

    def in_range(self, exact: Value) -> Value:
        """Round values that cannot overflow. Inf and NaN pass through."""
        if self.mode.direction != "nearest_even":
            # The upper clamp keeps the step finite.
            step = self._binade(exact).view(F64).at_most(2.0**512) * self.epsilon
            steps = (exact * inverse_power(step)).call(_TO_INTEGER[self.mode.direction])
            return self.flushed(steps * step)
        if self.mode.float32:
            return self.flushed(exact.to(F32).to(F64))
        # Adding 1.5 * 2^52 steps pushes the unwanted bits off the end of a float64.
        ratio = (self.epsilon * 1.5 * 2.0**52).bits - self.epsilon.like(1).bits
        offset = (self._binade(exact) + ratio).view(F64)
        return self.flushed((exact + offset - offset).call("copysign", exact))

    def _binade(self, exact: Value) -> Value:
        """The bits of the power of two that sets the step. For inf and NaN, those of inf."""
        return (exact.bits & EXPONENT_MASK).at_least(self.min_normal.bits)

    def flushed(self, value: Value) -> Value:
        if not self.mode.flush:
            return value
        tiny = abs(value) < self.min_normal.to(value.element)
        return value.where(tiny, value.like(0).call("copysign", value))

    def whole_to_float32(self, whole: Value) -> Value:
        """A shorter way to float32 for whole numbers, given as int32 or float64."""
        if self.mode.direction == "nearest_even":
            return whole.to(F32)
        if self.mode.direction == "toward_zero" and not whole.is_float:
            return whole.to_float32_toward_zero(HAS_AVX2)
        half = 1 << 28 if self.mode.direction == "nearest_away" else 0
        return ((whole.to(F64).bits + half) & -(1 << 29)).view(F64).to(F32)


def nearest_bfloat16(value: Value, ties_away: bool = False) -> Value:
    """Round float32 values, which stay float32."""
    return value.where(
        value.equals(value), (bfloat16_carried(value, ties_away) & -0x10000).view(F32)
    )


def bfloat16_carried(value: Value, ties_away: bool) -> Value:
    """The bits of float32 values, with bfloat16's rounding carried into the upper half."""
    bits = value.bits
    return bits + 0x8000 if ties_away else bits + 0x7FFF + ((bits >> 16) & 1)


def inverse_power(power: Value) -> Value:
    """1 / power, for a power of two."""
    return (power.like(1).bits + power.like(1).bits - power.bits).view(power.element)


def two_sum(x: Value, y: Value) -> tuple[Value, Value]:
    """The float64 sum, and exactly what it lost (Knuth)."""
    total = x + y
    y_part = total - x
    return total, (x - (total - y_part)) + (y - y_part)


def to_odd(total: Value, lost: Value) -> Value:
    """`total + lost` rounded to odd, which any later rounding to 51 bits or fewer gets right."""
    toward_zero = total.bits - ((total.bits ^ lost.bits) >> 63)
    return total.where(abs(lost) > 0, (toward_zero | 1).view(F64))
