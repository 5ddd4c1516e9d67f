"""Errors of an output against a golden, for each element and as a whole.

Definitions: opbase `ops_precision_standard`, and mindstudio-probe's API accuracy checker.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...hardware import Array, Format, cast, to_float64, ulp
from .observed import Observed

RELATIVE_EPSILON = 1e-7


@dataclass(frozen=True)
class Metrics:
    """Figures over the compared elements. All but the counts leave out inf and NaN.

    Attributes:
        compared: Elements present on both sides.
        differing: Those that are not the golden rounded to the output type.
        non_finite: Those where an inf or NaN on one side is not matched on the other.
        max_abs, rmse: The largest and the root-mean-square |actual - golden|.
        mere, mare: The mean and the largest |actual - golden| / (|golden| + 1e-7).
        mean_ulp, max_ulp: The error in ULP of the golden, in the output type.
        cosine: Cosine similarity. 1 if both sides are all zero.
        balance: |count above the golden - count below| / compared. Near 0 for fair rounding.
    """

    compared: int
    differing: int
    non_finite: int
    max_abs: float
    rmse: float
    mere: float
    mare: float
    mean_ulp: float
    max_ulp: float
    cosine: float
    balance: float


@dataclass(frozen=True)
class Errors:
    """Flat arrays over the elements that are present on both sides.

    Where both hold the same inf or NaN, all three are 0. Where only one does, `absolute` is inf.
    """

    actual: Array
    golden: Array
    rounded: Array
    absolute: Array
    format: Format

    @classmethod
    def between(
        cls, actual: Observed, golden: Observed, present: Array, format: Format
    ) -> "Errors":
        wanted = golden.nearest(actual.values)
        if golden.slack is not None and actual.slack is not None:
            wanted = golden.nearest(actual.nearest(wanted))
        rounded = to_float64(cast(wanted, format))
        sides = actual.nearest(rounded), wanted, rounded
        got, wanted, rounded = (x.ravel() if present.all() else x[present] for x in sides)
        absolute = np.abs(got - wanted)
        if format.is_integer and not golden.format.is_integer:
            absolute = np.where(np.isfinite(wanted), np.abs(got - rounded), np.inf)
        special = ~np.isfinite(absolute)
        if special.any():
            same = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
            absolute = np.where(special, np.where(same & ~np.isfinite(got), 0.0, np.inf), absolute)
            got, wanted, rounded = (np.where(special, 0.0, x) for x in (got, wanted, rounded))
        return cls(got, wanted, rounded, absolute, format)

    def finite(self) -> "Errors":
        """Without the elements where only one side is inf or NaN."""
        kept = np.isfinite(self.absolute)
        if kept.all():
            return self
        sides = self.actual, self.golden, self.rounded, self.absolute
        actual, golden, rounded, absolute = (x[kept] for x in sides)
        return Errors(actual, golden, rounded, absolute, self.format)

    @cached_property
    def magnitude(self) -> Array:
        return np.abs(self.golden)

    @cached_property
    def relative(self) -> Array:
        return self.absolute / (self.magnitude + RELATIVE_EPSILON)

    @cached_property
    def step(self) -> Array:
        """One ULP of each golden. The vendor takes a golden of 0 to have exponent 0."""
        return ulp(np.where(self.golden == 0, 1.0, self.magnitude), self.format)

    @cached_property
    def ulps(self) -> Array:
        return self.absolute / self.step

    @cached_property
    def metrics(self) -> Metrics:
        finite, count = self.finite(), self.absolute.size
        absolute, relative, ulps = finite.absolute, finite.relative, finite.ulps
        above = np.count_nonzero(self.actual > self.rounded)
        below = np.count_nonzero(self.actual < self.rounded)
        return Metrics(
            compared=count,
            differing=int(above + below + count - absolute.size),
            non_finite=count - absolute.size,
            max_abs=float(absolute.max(initial=0)),
            rmse=root_mean_square(absolute),
            mere=mean(relative),
            mare=float(relative.max(initial=0)),
            mean_ulp=mean(ulps),
            max_ulp=float(ulps.max(initial=0)),
            cosine=_cosine(self.actual, self.golden),
            balance=float(abs(above - below) / count),
        )


def mean(values: Array) -> float:
    """The mean, or 0 of nothing."""
    return float(values.sum() / max(values.size, 1))


def share(mask: Array) -> float:
    return float(np.count_nonzero(mask) / max(mask.size, 1))


def root_mean_square(values: Array) -> float:
    flat = values.ravel()
    return float(np.sqrt(np.einsum("i,i", flat, flat) / max(flat.size, 1)))


def _cosine(x: Array, y: Array) -> float:
    norms = root_mean_square(x), root_mean_square(y)
    if not all(norms):
        return float(norms[0] == norms[1])
    return float(np.clip(np.einsum("i,i", x, y) / x.size / norms[0] / norms[1], -1, 1))
