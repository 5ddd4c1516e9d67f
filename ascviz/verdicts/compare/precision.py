"""Which type's precision an output can be held to, where the arrays' own types mislead."""

from typing import NamedTuple

import numpy as np

from ...hardware import FORMATS, Format, cast, to_float64, ulp
from .blocks import Sides
from .observed import HALVES, Stored

_CANDIDATES = (*HALVES, FORMATS["float32"])
_SAMPLE = 4096
# This many distinct rounded values are no accident.
_PROOF = 3
# Nor is it one if this many of the smallest all leave their last bit unused.
_UNUSED = 24


class Coarser(NamedTuple):
    """A type that is less precise than the output's.

    Attributes:
        reason: A clause that says why this type.
        is_proved: Whether the values fit it by more than chance.
        doubt: Why a pass in this type proves too little. Empty if it is enough.
    """

    format: Format
    reason: str
    is_proved: bool
    doubt: str = ""


def coarser_type(sides: Sides) -> Coarser | None:
    """The coarsest type that either side has, or had before it was widened as by `.float()`."""
    actual, golden = sides.actual, sides.golden
    for format in sorted(_CANDIDATES, key=lambda format: format.fraction_bits):
        if format.fraction_bits >= actual.format.fraction_bits:
            break
        if golden.format == format:
            return Coarser(format, f"the golden is {format}, and cannot show more", True)
        for name, side, other in (("output", actual, golden), ("golden", golden, None)):
            if side.format.is_integer or side.format.bits <= format.bits or not side.fits(format):
                continue
            if found := _rounded_values(side, other, format):
                reason = f"every value of the {side.format} {name} fits it, as after .float()"
                doubt = ""
                if found < _PROOF:
                    doubt = "so few distinct values may fit that type by chance"
                elif side is actual and side.format.bits == 32 and not golden.fits(format):
                    doubt = "a float32 kernel that lost precision gives the same"
                return Coarser(format, reason, found >= _PROOF, doubt)
    return None


def _rounded_values(side: Stored, expected: Stored | None, format: Format) -> int:
    """How many distinct values of a sample look rounded to a format that holds them.

    Small integers fit a narrow type with no rounding, and prove nothing.
    """
    size = side.array.size
    places = np.random.default_rng(0).integers(size, size=_SAMPLE) if size > _SAMPLE else ...
    values = side[places].values
    step = ulp(values, format)
    uses_last_bit = values / step % 2 == 1
    # On a grid, as whole numbers and quarters are, only the largest values need every bit.
    finer = (values != 0) & (step < step[uses_last_bit].min(initial=np.inf))
    if len(np.unique(values[finer])) >= _UNUSED:
        return 0
    rounded = uses_last_bit & (step != 1)
    if expected is None:
        # A few such values are as likely to be constants.
        found = len(np.unique(values[rounded]))
        return found if found >= _PROOF else 0
    due = expected[places].values
    rounded |= np.isfinite(due) & (to_float64(cast(due, format)) != due)
    return len(np.unique(values[rounded]))
