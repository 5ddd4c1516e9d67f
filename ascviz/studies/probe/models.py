"""The models that a device is compared with."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from ...hardware import Array, Format, get_format, to_float64
from ...sim import MAX_ALIGN_BITS, ROUNDINGS, SUBNORMALS, Adder, Kernel, arithmetic_of, matmul
from .experiments import ACCUMULATORS
from .suite import Suite

#: Of the models that fit equally well, the one that comes first in these lists is reported.
CHOICES: dict[str, tuple[Any, ...]] = {
    "accumulator": ACCUMULATORS,
    "align_bits": (None, *range(MAX_ALIGN_BITS, 0, -1)),
    "rounding": ROUNDINGS,
    "subnormals": SUBNORMALS,
}
# A chip that has each width of HF32.
_HF32_CHIPS = {11: "Ascend910B1", 10: "Ascend950PR_9589"}


@dataclass(frozen=True)
class Surround:
    """What happens around the adder.

    Attributes:
        hf32: The fraction bits that float32 inputs keep and how they round, if they are narrowed.
    """

    dtype: Format
    out_dtype: Format
    saturate: bool = False
    hf32: tuple[int, str] | None = None

    def kernel(self, adder: Adder) -> Kernel:
        """The Kernel that simulates this adder in these surroundings."""
        chip = "Ascend950PR_9589" if self.dtype.bits == 8 else "Ascend910B1"
        return Kernel(
            _HF32_CHIPS[self.hf32[0]] if self.hf32 else chip,
            self.out_dtype,
            arithmetic=arithmetic_of(adder),
            overflow="saturate" if self.saturate else None,
            hf32=self.hf32[1] if self.hf32 else None,
        )

    def agreement(self, adder: Adder, suite: Suite, outputs: Array) -> Array:
        """For each output of the random calls, whether the engine gives the device's value."""
        kernel, calls = self.kernel(adder), suite.fresh
        ours = [matmul(suite.a[call], suite.b[call], kernel, determinism=0) for call in calls]
        return same_values(to_float64(np.stack(ours)), outputs[calls.start : calls.stop])


def surrounds(dtype: Format, out_dtypes: list[Format]) -> list[Surround]:
    """Every surrounding to try, the plainest first."""
    narrowings = list(product(_HF32_CHIPS, ROUNDINGS[:2])) if dtype.bits == 32 else []
    inputs = get_format(dtype.dtype)
    return [
        Surround(inputs, output, saturate, hf32)
        for saturate, output, hf32 in product((False, True), out_dtypes, [None, *narrowings])
    ]


@cache
def adders(saturate: bool) -> list[Adder]:
    """Every adder but for its group, in order of preference."""
    plain = Adder(ACCUMULATORS[0], saturate=saturate)
    return [
        replace(plain, **dict(zip(CHOICES, values, strict=True)))
        for values in product(*CHOICES.values())
    ]


def same_values(x: Array, y: Array) -> Array:
    """Equality that takes no account of a NaN's payload or a zero's sign."""
    return np.asarray((x == y) | (np.isnan(x) & np.isnan(y)))
