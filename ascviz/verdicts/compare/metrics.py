"""Errors of an output against a golden, for each element and as a whole.

Definitions: opbase `ops_precision_standard`, and mindstudio-probe's API accuracy checker.
"""

import math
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
    """Flat arrays over a block of elements.

    Where both sides hold the same inf or NaN, all are 0. Where only one does, `absolute` is inf.
    """

    actual: Array
    golden: Array
    rounded: Array
    absolute: Array
    format: Format

    @classmethod
    def between(cls, actual: Observed, golden: Observed, format: Format) -> "Errors":
        wanted = golden.nearest(actual.values)
        if golden.slack is not None and actual.slack is not None:
            wanted = golden.nearest(actual.nearest(wanted))
        rounded = to_float64(cast(wanted, format))
        got = actual.nearest(rounded)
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
        return self.only(np.isfinite(self.absolute))

    def only(self, kept: Array) -> "Errors":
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


@dataclass
class Totals:
    """The running sums behind `Metrics`."""

    compared: int = 0
    finite: int = 0
    above: int = 0
    below: int = 0
    max_abs: float = 0.0
    mare: float = 0.0
    max_ulp: float = 0.0
    relative: float = 0.0
    ulps: float = 0.0
    error_squares: float = 0.0
    actual_squares: float = 0.0
    golden_squares: float = 0.0
    products: float = 0.0

    def add(self, errors: Errors) -> None:
        self.compared += errors.absolute.size
        errors = errors.finite()
        self.finite += errors.absolute.size
        self.above += count(errors.actual > errors.rounded)
        self.below += count(errors.actual < errors.rounded)
        self.max_abs = float(errors.absolute.max(initial=self.max_abs))
        self.mare = float(errors.relative.max(initial=self.mare))
        self.max_ulp = float(errors.ulps.max(initial=self.max_ulp))
        self.relative += float(errors.relative.sum())
        self.ulps += float(errors.ulps.sum())
        self.error_squares += dot(errors.absolute, errors.absolute)
        self.actual_squares += dot(errors.actual, errors.actual)
        self.golden_squares += dot(errors.golden, errors.golden)
        self.products += dot(errors.actual, errors.golden)

    @property
    def metrics(self) -> Metrics:
        non_finite, finite = self.compared - self.finite, max(self.finite, 1)
        norms = math.sqrt(self.actual_squares), math.sqrt(self.golden_squares)
        cosine = self.products / norms[0] / norms[1] if all(norms) else norms[0] == norms[1]
        return Metrics(
            compared=self.compared,
            differing=self.above + self.below + non_finite,
            non_finite=non_finite,
            max_abs=self.max_abs,
            rmse=math.sqrt(self.error_squares / finite),
            mere=self.relative / finite,
            mare=self.mare,
            mean_ulp=self.ulps / finite,
            max_ulp=self.max_ulp,
            cosine=float(np.clip(float(cosine), -1, 1)),
            balance=abs(self.above - self.below) / max(self.compared, 1),
        )


def count(mask: Array) -> int:
    return int(np.count_nonzero(mask))


def share(mask: Array) -> float:
    return count(mask) / max(mask.size, 1)


def dot(x: Array, y: Array) -> float:
    return float(np.einsum("i,i", x, y))


def root_mean_square(values: Array) -> float:
    flat = values.ravel()
    return math.sqrt(dot(flat, flat) / max(flat.size, 1))
