"""The limits and ticks of a panel's axes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..hardware import Array
from .model import Axis, Boxes, Heatmap, Layer, Panel, Rules, Text, corners
from .values import short

Span: TypeAlias = tuple[float, float]
Window: TypeAlias = tuple[Span, Span]

# Limits stay far enough inside float64 that their differences and margins do too.
_FARTHEST = 1e150


@dataclass(frozen=True)
class Ruler:
    """An axis with everything settled: `full` is its whole range and `span` the part in view."""

    label: str
    full: Span
    span: Span
    log: bool
    index: bool
    ticks: list[tuple[float, str]]

    def share(self, values: Array | float) -> Array:
        """Where values fall, from 0 at the low end of the view to 1 at the high end."""
        with np.errstate(all="ignore"):
            at, (low, high) = (
                (np.log(values), np.log(self.span)) if self.log else (values, self.span)
            )
            return np.asarray((at - low) / (high - low))


def full_window(panel: Panel) -> Window:
    """The x and y ranges of a panel that is not zoomed."""
    return _limits(panel, panel.x, 0), _limits(panel, panel.y, 1)


def ruler(panel: Panel, along: int, full: Span, span: Span, room: float) -> Ruler:
    """Settle the x (0) or y (1) axis, with as many ticks as `room` pixels can hold."""
    axis = (panel.x, panel.y)[along]
    index = _is_index(panel, axis)
    count = max(2.0, room / (64, 36)[along])
    if axis.ticks is not None:
        ticks = [(float(at), text) for at, text in axis.ticks.items() if span[0] <= at <= span[1]]
        needed = 6.5 * max((len(text) for _, text in ticks), default=0) + 6 if along == 0 else 13
        ticks = ticks[:: max(1, math.ceil(len(ticks) * needed / room))]
    elif axis.log and span[1] > 10 * span[0]:
        first, last = math.ceil(math.log10(span[0])), math.floor(math.log10(span[1]))
        powers = range(first, last + 1, max(1, math.ceil((last - first) / count)))
        ticks = [(10.0**p, short(10.0**p) if -3 < p < 5 else f"1e{p}") for p in powers]
    else:
        ticks = _even_ticks(span, count, index)
    return Ruler(axis.label, full, span, axis.log, index, ticks)


def _is_index(panel: Panel, axis: Axis) -> bool:
    return axis.index or any(isinstance(layer, Heatmap) for layer in panel.layers)


def _even_ticks(span: Span, count: float, index: bool) -> list[tuple[float, str]]:
    least = (span[1] - span[0]) / count
    if index:
        step = 2.0 ** max(0, math.ceil(math.log2(least)))
    else:
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least * 0.8)
    places = [n * step for n in range(math.ceil(span[0] / step), math.floor(span[1] / step) + 1)]
    digits = 2 + max(0, math.ceil(math.log10(max(map(abs, span)) / step)))
    return [(at, short(at) if index else f"{at:.{max(digits, 6)}g}") for at in places]


def _limits(panel: Panel, axis: Axis, along: int) -> Span:
    if axis.limits is not None:
        low, high = map(float, axis.limits)
    else:
        found = np.concatenate([[], *(p for layer in panel.layers for p in _places(layer, along))])
        found = found[np.isfinite(found) & ((found > 0) | (not axis.log))]
        found = found.clip(-_FARTHEST, _FARTHEST)
        low, high = (float(found.min()), float(found.max())) if found.size else (1.0, 1.0)
        if axis.log:
            margin = max((high / low) ** 0.06, 1.1)
            low, high = low / margin, high * margin
        elif not _is_index(panel, axis):
            margin = (high - low) * 0.06
            low, high = low - margin * (low != 0), high + margin
    if high - low > max(abs(low) * 1e-13, 1 / _FARTHEST):
        return low, high
    return (low - abs(low) / 2, low + abs(low) / 2) if abs(low) > 1 / _FARTHEST else (0.0, 1.0)


def _places(layer: Layer, along: int) -> Iterator[Array]:
    if isinstance(layer, Heatmap):
        length = layer.values.shape[1 - along] * layer.cell[along]
        yield layer.origin[along] + np.array([0.0, length])
    elif isinstance(layer, Boxes):
        yield corners(layer)[:, along::2].ravel()
    elif isinstance(layer, Text | Rules):
        yield np.ravel((layer.x, layer.y)[along]).astype(float)
    else:
        yield np.asarray((layer.x, layer.y)[along], float)
