"""What came back from the device: for each element, the unrounded values that would give it."""

from dataclasses import dataclass

import numpy as np

from ...hardware import Array, Format, ulp
from ..compare.observed import Observed, holds, widened_from
from .problem import ALL, Index, Problem, part


@dataclass(frozen=True, eq=False)
class Output:
    """Any value from `low` to `high` would be converted and printed as `values`.

    Attributes:
        nan: Where the output is NaN. None if every value is finite and short of the limits.
    """

    values: Array
    present: Array
    format: Format
    saturate: bool
    low: Array
    high: Array
    nan: Array | None

    @classmethod
    def of(cls, seen: Observed, format: Format, saturate: bool) -> "Output":
        values, saturate = seen.values, saturate or format.is_integer
        radius = ulp(values, format) / 2
        if seen.slack is not None:
            radius += seen.slack
        low, high = values - radius, values + radius
        nan = None
        if not format.min < values.min() <= values.max() < format.max:
            edge: Array | float = np.inf if saturate else format.max + ulp(format.max, format) / 2
            low[values == np.inf], high[values == -np.inf] = edge, -edge
            if saturate:
                low[values == format.min], high[values == format.max] = -np.inf, np.inf
            nan = np.isnan(values)
        if not seen.present.all():
            low[~seen.present], high[~seen.present] = -np.inf, np.inf
        return cls(values, seen.present, format, saturate, low, high, nan)

    def excess(self, predicted: Array, rows: Index = ALL, cols: Index = ALL) -> Array:
        """How far each prediction is from giving the output. inf if one of the two is NaN."""
        nan_predicted = np.isnan(predicted)
        if self.saturate and nan_predicted.any():
            predicted, nan_predicted = np.where(nan_predicted, 0, predicted), nan_predicted & False
        excess: Array = part(self.low, rows, cols) - predicted
        np.fmax(excess, predicted - part(self.high, rows, cols), out=excess)
        np.fmax(excess, 0, out=excess)
        if self.nan is not None or nan_predicted.any():
            nan = False if self.nan is None else part(self.nan, rows, cols)
            if self.format.name == "float8_e4m3fn":
                # This format has no infinity, and overflows to NaN.
                nan_predicted |= nan & (np.abs(predicted) > self.format.max)
            excess[(nan != nan_predicted) & part(self.present, rows, cols)] = np.inf
        return excess


def stored_format(seen: Observed, problem: Problem) -> Format:
    """The type that the output had on the device. Users often widen it before they look."""
    if seen.format.bits < 32:
        return seen.format
    stated = problem.launch.out_dtype
    is_meant = problem.setup.output_known or seen.format.bits == 64
    was_widened = is_meant and stated.bits < seen.format.bits and holds(stated, seen.values)
    format = stated if was_widened else seen.format
    if format.bits < 32 or format.is_integer:
        return format
    return widened_from(seen.values, problem.expected) or format
