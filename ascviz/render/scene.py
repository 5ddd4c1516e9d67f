"""Laying a Picture out in pixels. Whatever is decided here, both renderers draw alike."""

import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from .axes import Ruler, Window, full_window, ruler
from .coloring import ColorBar, Image, color_bars, numbers, paint
from .model import (
    Boxes,
    Heatmap,
    Layer,
    Line,
    Panel,
    Picture,
    Points,
    Rules,
    Scale,
    Text,
    corners,
)
from .pooling import Pooled, pool
from .style import INK, NAN, NEGATIVE_INF, POSITIVE_INF, Style, text_color

# Pixels. CHAR is a generous width for one character of 11-pixel text.
CHAR, LINE = 6.7, 16
RIGHT, BOTTOM, MIN_LEFT, MIN_PANEL = 18, 42, 60, 200
MIN_RULE_GAP, MIN_HATCHED = 6, 5
MAX_RINGS = 50
NUMBER_CELL = 54, 14

Shape: TypeAlias = Image | Boxes | Line | Points | Text


@dataclass(frozen=True)
class Swatch:
    """A legend entry. `kind` is "fill", "outline", "line" or a marker."""

    style: Style
    kind: str
    fill: bool = True


LegendEntry: TypeAlias = Swatch | ColorBar | str


@dataclass
class Plot:
    """A panel in its place. `left` is from the picture's edge, and `frame` from the panel's."""

    panel: Panel
    key: str
    left: float
    width: float
    title: list[str]
    frame: tuple[float, float, float, float]
    x: Ruler
    y: Ruler
    shapes: list[Shape] = field(default_factory=list)
    legend: list[LegendEntry] = field(default_factory=list)
    pooled: dict[Heatmap, Pooled] = field(default_factory=dict)

    @property
    def height(self) -> float:
        return self.frame[1] + self.frame[3] + (BOTTOM if self.x.label else BOTTOM - LINE)

    @property
    def zoom_key(self) -> str:
        return self.panel.link or self.key


@dataclass(frozen=True)
class Band:
    """Plots side by side, and the legend under them."""

    plots: list[Plot]
    legend: list[LegendEntry]


def lay_out(
    picture: Picture, width: float, zooms: Mapping[str, Window] | None = None
) -> list[Band]:
    """Place the panels in `width` pixels, each showing its window in `zooms` or else everything."""
    keys = {panel: panel.key or str(number) for number, panel in enumerate(picture.panels)}
    rows = [
        [_place(line, keys, width, zooms or {}) for line in _wrap(row, width, picture.wrap)]
        for row in picture.rows
    ]
    plots = [plot for row in rows for line in row for plot in line]
    pooled = {
        (plot.key, layer): found
        for plot in plots
        for layer in plot.panel.layers
        if isinstance(layer, Heatmap)
        and (found := pool(layer, (plot.x.span, plot.y.span), plot.frame[2:]))
    }
    bars = color_bars(pooled.values())
    for plot in plots:
        for layer in plot.panel.layers:
            if not isinstance(layer, Heatmap):
                shapes = list(shapes_of(layer, plot))
                plot.shapes += shapes
                plot.legend += _swatches(layer) if shapes else []
            elif (plot.key, layer) in pooled:
                _add_heatmap(plot, pooled[plot.key, layer], bars)
    if not picture.wrap:
        rows = [[line for row in rows for line in row]]
    return [
        Band(line, _legend(row) if line is row[-1] else []) for row in rows for line in row if line
    ]


def text_width(text: str) -> int:
    """In characters, of which a Chinese one counts as two."""
    return len(_widened(text))


def wrap_text(text: str, width: int) -> list[str]:
    return [line.replace("\0", "") for line in textwrap.wrap(_widened(text), width)]


def _widened(text: str) -> str:
    if text.isascii():
        return text
    return "".join(f"{x}\0" if unicodedata.east_asian_width(x) in "WF" else x for x in text)


def _legend(row: list[list[Plot]]) -> list[LegendEntry]:
    entries = dict.fromkeys(entry for line in row for plot in line for entry in plot.legend)
    return sorted(entries, key=lambda entry: (ColorBar, Swatch, str).index(type(entry)))


def _wrap(row: Sequence[Panel], width: float, allowed: bool) -> list[list[Panel]]:
    lines: list[list[Panel]] = [[]]
    for item in row:
        shares = [other.width for other in (*lines[-1], item)]
        if allowed and lines[-1] and width * min(shares) / sum(shares) < MIN_PANEL:
            lines.append([])
        lines[-1].append(item)
    return lines


def _place(
    line: list[Panel], keys: dict[Panel, str], width: float, zooms: Mapping[str, Window]
) -> list[Plot]:
    edges = np.cumsum([0, *(item.width for item in line)])
    edges = np.floor(edges / edges[-1] * width).tolist()
    plots = [
        _plot(item, keys[item], left, right - left, zooms.get(item.link or keys[item]))
        for item, left, right in zip(line, edges, edges[1:], strict=False)
    ]
    top = 10 + LINE * max((len(plot.title) for plot in plots), default=0)
    for plot in plots:
        plot.frame = (plot.frame[0], top, *plot.frame[2:])
    return plots


def _plot(panel: Panel, key: str, left: float, width: float, zoom: Window | None) -> Plot:
    full = full_window(panel)
    window = full if zoom is None or not _inside(zoom, full) else zoom
    height = float(panel.height)
    y = ruler(panel, 1, full[1], window[1], height)
    longest = max((text_width(text) for _, text in y.ticks), default=0)
    margin = min(max(MIN_LEFT, round(longest * CHAR) + (26 if y.label else 10)), width // 2)
    inner = max(width - margin - RIGHT, 10)
    if panel.square:
        aspect = (full[0][1] - full[0][0]) / (full[1][1] - full[1][0])
        inner, height = min(inner, height * aspect), min(height, inner / aspect)
        inner, height = max(round(inner), 24), max(round(height), 24)
        y = ruler(panel, 1, full[1], window[1], height)
    x = ruler(panel, 0, full[0], window[0], inner)
    title = wrap_text(panel.title, max(8, int((width - margin) / (CHAR + 0.5))))
    return Plot(panel, key, left, width, title, (margin, 0, inner, height), x, y)


def _inside(zoom: Window, full: Window) -> bool:
    return all(f[0] <= z[0] < z[1] <= f[1] for z, f in zip(zoom, full, strict=True))


def _add_heatmap(plot: Plot, pooled: Pooled, bars: dict[Scale, ColorBar]) -> None:
    heatmap = pooled.heatmap
    plot.pooled[heatmap] = pooled
    image, hatches, styles = paint(pooled, bars)
    plot.shapes += [image, *(shape for hatch in hatches for shape in _legible(hatch, plot))]
    if heatmap.numbers and all(
        plot.frame[2 + along] * heatmap.cell[along] / (axis.span[1] - axis.span[0]) >= room
        for along, (axis, room) in enumerate(zip((plot.x, plot.y), NUMBER_CELL, strict=True))
    ):
        plot.shapes += [s for text in numbers(pooled, image) for s in shapes_of(text, plot)]
    if isinstance(heatmap.scale, Scale):
        plot.legend.append(bars[heatmap.scale])
    plot.legend += [Swatch(style, "fill") for style in styles if style.label]
    plot.legend += filter(None, [pooled.note])


def _legible(hatch: Boxes, plot: Plot) -> Iterator[Shape]:
    """A hatch would hide the colour of a speck. A few specks of NaN or inf get a ring instead."""
    x0, y0, x1, y1 = corners(hatch).T
    width = (plot.x.share(x1) - plot.x.share(x0)) * plot.frame[2]
    height = (plot.y.share(y1) - plot.y.share(y0)) * plot.frame[3]
    speck = np.maximum(width, height) < MIN_HATCHED
    yield replace(hatch, boxes=corners(hatch)[~speck])
    look = replace(hatch.style, alpha=1.0)
    if look in (NAN, POSITIVE_INF, NEGATIVE_INF) and 0 < speck.sum() <= MAX_RINGS:
        yield Points((x0 + x1)[speck] / 2, (y0 + y1)[speck] / 2, look, size=10, fill=False)


def _swatches(layer: Layer) -> list[Swatch]:
    if isinstance(layer, Text | Heatmap) or not layer.style.label:
        return []
    if isinstance(layer, Boxes):
        kind = "fill" if layer.fill else "outline"
        return [Swatch(layer.style, kind)] if np.size(layer.boxes) else []
    if isinstance(layer, Points):
        return [Swatch(layer.style, layer.marker, layer.fill)] if np.size(layer.x) else []
    return [Swatch(layer.style, "line")] if np.size(layer.x) or np.size(layer.y) else []


def shapes_of(layer: Boxes | Rules | Line | Points | Text, plot: Plot) -> Iterator[Shape]:
    """What there is to draw of a layer in the plot's window."""
    if isinstance(layer, Boxes):
        yield from _visible_boxes(layer, plot)
    elif isinstance(layer, Rules):
        yield from _rules(layer, plot)
    elif not isinstance(layer, Text) or (
        0 <= plot.x.share(layer.x) <= 1 and 0 <= plot.y.share(layer.y) <= 1
    ):
        yield layer


def _visible_boxes(layer: Boxes, plot: Plot) -> Iterator[Shape]:
    boxes = corners(layer)
    # Bars on a log axis start at zero, which is infinitely far away.
    for along, axis in enumerate((plot.x, plot.y)):
        if axis.log:
            boxes = boxes.copy()
            boxes[:, along::2] = boxes[:, along::2].clip(axis.span[0] / 2)
    (left, right), (top, bottom) = plot.x.span, plot.y.span
    seen = np.minimum(np.maximum(boxes, (left, top, left, top)), (right, bottom, right, bottom))
    x0, y0, x1, y1 = seen.T
    yield Boxes(boxes[np.abs((x1 - x0) * np.sign(y1 - y0)) > 0], layer.style, fill=layer.fill)
    if len(layer.texts):
        solid = layer.fill and layer.style.alpha > 0.5
        color = text_color(layer.style.color) if solid else INK
        widths = np.abs(plot.x.share(x1) - plot.x.share(x0)) * plot.frame[2]
        heights = np.abs(plot.y.share(y1) - plot.y.share(y0)) * plot.frame[3]
        for text, corner, width, height in zip(
            layer.texts, seen.tolist(), widths.tolist(), heights.tolist(), strict=False
        ):
            if width >= len(text) * CHAR and height >= 11:
                yield Text((corner[0] + corner[2]) / 2, (corner[1] + corner[3]) / 2, text, color)


def _rules(layer: Rules, plot: Plot) -> Iterator[Line]:
    for along, (axis, across) in enumerate(((plot.x, plot.y), (plot.y, plot.x))):
        places = np.ravel((layer.x, layer.y)[along]).astype(float)
        places = places[(places >= axis.span[0]) & (places <= axis.span[1])]
        if 0 < len(places) <= plot.frame[2 + along] / MIN_RULE_GAP:
            ends = np.repeat(places, 3), np.tile([*across.full, np.nan], len(places))
            yield Line(ends[along], ends[1 - along], layer.style)
