"""What came back from the device."""

from dataclasses import dataclass

import numpy as np

from ...hardware import Array, Format, ulp
from ..compare import Observed, Stored


@dataclass(frozen=True, eq=False)
class Output:
    """The M x N output.

    Attributes:
        format: Its type on the device, which may be narrower than that of `cells`.
        saturate: Whether the conversion to it gives the largest value in place of inf.
    """

    cells: Stored
    format: Format
    saturate: bool

    def excess(self, seen: Observed, predicted: Array, truncates: bool = False) -> Array:
        """How far each unrounded prediction is from converting and printing to what was seen.

        It is 0 for an absent cell, and inf where only one of the two is NaN.
        """
        values, format = seen.values, self.format
        radius = ulp(values, format) / 2
        if truncates:
            values = values + np.sign(values) * radius
            radius = np.where(values == 0, 2 * radius, radius)
        if seen.slack is not None:
            radius += seen.slack
        excess: Array = np.abs(values - predicted)
        excess -= radius
        is_ordinary = format.min < values.min(initial=1) and values.max(initial=1) < format.max
        if not (is_ordinary and np.isfinite(excess.max(initial=0))):
            excess = self._at_the_limits(values, radius, predicted)
        np.maximum(excess, 0, out=excess)
        excess[~seen.present] = 0
        return excess

    def _at_the_limits(self, values: Array, radius: Array, predicted: Array) -> Array:
        format = self.format
        low, high = values - radius, values + radius
        if self.saturate or format.is_integer:
            predicted = np.where(np.isnan(predicted), 0, predicted)
            low[values == format.min], high[values == format.max] = -np.inf, np.inf
        else:
            edge = format.max + ulp(format.max, format) / 2
            low[values == np.inf], high[values == -np.inf] = edge, -edge
        excess = np.fmax(np.fmax(low - predicted, predicted - high), 0)
        gives_nan = np.isnan(predicted)
        if format.name == "float8_e4m3fn":
            # This format has no infinity, and overflows to NaN.
            gives_nan |= np.isnan(values) & (np.abs(predicted) > format.max)
        return np.where(np.isnan(values) != gives_nan, np.inf, excess)
