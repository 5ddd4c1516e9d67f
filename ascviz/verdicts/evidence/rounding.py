"""How far legitimate summation orders move each output.

Each rounding adds an error of up to u times the running sum, so n of them add up to about
u * sqrt(n) * size, not the textbook n * u * sum |terms|, which would hide HF32 at K = 1024.
"""

from dataclasses import dataclass

import numpy as np

from ...hardware import FORMATS, Array, Format

# On random signs the error's tail is exp(-7.4 x) at x times u * sqrt(n) * size: 5e-11 here,
# or about ten times the root-mean-square error of a sequential sum.
SPREAD = 3.2
# The weight of the result's square, beside the terms' squares, in a running sum's mean square.
RESULT_WEIGHT = 0.4
FLOAT32 = FORMATS["float32"]


@dataclass(frozen=True, eq=False)
class Rounding:
    """One account of the rounding. The default is float32 sums in any order, converted once.

    Attributes:
        narrow, steps: A coarser type that running sums are also rounded to, and how often.
        drift: What a truncating adder can lose, as a share of a sum's size.
        truncates: Whether the last conversion goes toward zero.
        stepwise: Whether each step of the epilogue may round to the output type.
        widening: A factor for each row, above 1 where errors do not cancel as random ones do.
    """

    narrow: Format | None = None
    steps: int = 0
    drift: float = 0.0
    truncates: bool = False
    stepwise: bool = True
    widening: Array | None = None

    def wide_rate(self, terms: Array | int) -> Array | float:
        """The bound on a float32 sum of this many nonzero terms, over its size."""
        return SPREAD * FLOAT32.unit_roundoff * np.sqrt(terms + 2.0) + self.drift

    def narrow_rate(self, terms: Array | int) -> Array | float:
        """The same for the roundings to `narrow`."""
        if self.narrow is None or self.narrow.is_integer:
            return 0.0
        return SPREAD * self.narrow.unit_roundoff * np.sqrt(np.minimum(terms, self.steps) + 2.0)

    @property
    def narrow_floor(self) -> float:
        """What those roundings can do however small the sum is."""
        narrow = self.narrow
        if narrow is None:
            return 0.0
        if narrow.is_integer:
            return self.steps / 2
        return float((self.steps + 2) ** 0.5 * narrow.least_subnormal)
