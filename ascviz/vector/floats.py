"""The vector unit's three float types in generated code, where all are carried as float32."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ..sim.native import F16, F32, HAS_HALF, I16, I32, Value, bfloat16_carried, nearest_bfloat16

_HALF_MAX = 65504.0
_HALF_NAN, _HALF_INF = 0x7E00, 0x7C00
# Scaling by this lines float16's exponent field up with float32's.
_HALF_REBIAS = 2.0**112


class Float(NamedTuple):
    """A type and how to round to it. Arrays of the 16-bit types arrive as int16.

    Attributes:
        saturate: Whether float16 results clamp at 65504, and NaN becomes 0.
        ties_away: Whether ties round away from zero, not to even.
    """

    name: str
    saturate: bool = False
    ties_away: bool = False

    def __str__(self) -> str:
        return "_".join([self.name, *(flag for flag in self._fields[1:] if getattr(self, flag))])

    def decode(self, stored: Value) -> Value:
        if self.name == "float16":
            return stored.view(F16).to(F32) if HAS_HALF else _from_half(stored)
        return (stored.to(I32) << 16).view(F32) if self.name == "bfloat16" else stored

    def encode(self, value: Value) -> Value:
        """Round for storing. Every NaN becomes the same, since hosts differ in their NaNs."""
        value = value.like(float("nan")).where(value.equals(value), value)
        if self.name == "bfloat16":
            return (bfloat16_carried(value, self.ties_away) >> 16).to(I16)
        return self._half(value) if self.name == "float16" else value

    def round(self, value: Value) -> Value:
        if self.name == "bfloat16":
            return nearest_bfloat16(value, self.ties_away)
        return self.decode(self._half(value)) if self.name == "float16" else value

    def _half(self, value: Value) -> Value:
        if self.saturate:
            clamped = value.at_least(-_HALF_MAX).at_most(_HALF_MAX)
            value = value.like(0).where(value.equals(value), clamped)
        if self.ties_away:
            # Setting the last bit lifts a tie, and moves nothing else across one.
            value = value.where(value.is_finite(), (value.bits | 1).view(F32))
        return value.to(F16).bits if HAS_HALF else _to_half(value)


FLOAT32 = Float("float32")
FLOATS: dict[np.dtype[Any], Float] = {
    np.dtype(each): Float(each.__name__) for each in (np.float32, np.float16, ml_dtypes.bfloat16)
}


def _from_half(stored: Value) -> Value:
    bits = stored.to(I32)
    size = ((bits & 0x7FFF) << 13).view(F32) * _HALF_REBIAS
    size = size.where(size > _HALF_MAX, (size.bits | 0x7F800000).view(F32))
    return size.call("copysign", bits.view(F32))


def _to_half(value: Value) -> Value:
    size = abs(value).at_most(2.0**16)
    # Adding 2^23 steps pushes the unwanted bits off the end of a float32.
    offset = (size.bits & 0x7F800000).view(F32).at_least(2.0**-14) * 2.0**13
    code = ((size + offset - offset) * (1 / _HALF_REBIAS)).bits >> 13
    code = code.like(_HALF_NAN).where(value.equals(value), code.at_most(_HALF_INF))
    return (code | ((value.bits >> 16) & 0x8000)).to(I16)
