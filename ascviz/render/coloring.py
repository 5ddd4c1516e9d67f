"""Turning pooled heatmaps into images with a palette."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..hardware import Array
from .model import Boxes, Scale, Text
from .pooling import Pooled
from .style import Style, ramp, text_color
from .values import short

RAMP_STEPS = 201
# Past this many strips of cells, a hatch is too fine to see, and colour alone marks them.
MAX_HATCHED = 3000


@dataclass(frozen=True)
class Image:
    """Pixels as indices into a palette, stretched over (x0, y0, x1, y1)."""

    codes: Array
    palette: list[str]
    extent: tuple[float, float, float, float]


@dataclass(frozen=True)
class ColorBar:
    """A Scale with its limits settled."""

    scale: Scale
    low: float
    high: float

    @property
    def label(self) -> str:
        return f"{self.scale.label}, log scale" if self.scale.log else self.scale.label

    @property
    def ends(self) -> tuple[str, str]:
        return short(self.low), short(self.high)

    def codes(self, values: Array) -> Array:
        ends = np.array([self.low, self.high])
        with np.errstate(all="ignore"):
            if self.scale.log:
                values, ends = np.log(np.maximum(values, self.low)), np.log(ends)
            # Halves, so that the widest float64 range does not overflow.
            share = (values / 2 - ends[0] / 2) / (ends[1] / 2 - ends[0] / 2)
        return np.asarray(np.fmin(np.fmax(share, 0), 1) * (RAMP_STEPS - 1) + 0.5, np.uint8)


def color_bars(heatmaps: Iterable[Pooled]) -> dict[Scale, ColorBar]:
    """Settle each scale over all the heatmaps that use it."""
    ends: dict[Scale, list[float]] = {}
    for pooled in heatmaps:
        scale, values = pooled.heatmap.scale, pooled.values
        if isinstance(scale, Scale):
            keep = np.isfinite(values)
            for mask in pooled.marks.values():
                keep &= ~mask
            if scale.log or scale.zero:
                keep &= values > 0 if scale.log else values != 0
            kept = values[keep]
            ends.setdefault(scale, []).extend((kept.min(), kept.max()) if kept.size else ())
    return {scale: _settle(scale, found or [1.0]) for scale, found in ends.items()}


def _settle(scale: Scale, found: list[float]) -> ColorBar:
    low, high = min(found), max(found)
    if scale.colors == "diverging":
        high = max(-low, high) or 1.0
        low = -high
    low, high = (
        (low if scale.low is None else scale.low),
        (high if scale.high is None else scale.high),
    )
    if high <= low:
        high = low + (abs(low) or 1)
    return ColorBar(scale, float(low), float(high))


def paint(pooled: Pooled, bars: dict[Scale, ColorBar]) -> tuple[Image, list[Boxes], list[Style]]:
    """The image, the hatches over it, and the styles that its legend needs."""
    scale, marks = pooled.heatmap.scale, pooled.marks
    if isinstance(scale, Scale):
        codes = bars[scale].codes(pooled.values)
        styles = dict[int, Style]()
        palette = list(ramp(scale.colors, RAMP_STEPS))
        if scale.zero:
            marks = {scale.zero: pooled.values == 0} | marks
    else:
        codes = np.nan_to_num(pooled.values).clip(0, len(scale) - 1).astype(np.uint8)
        styles, palette = dict(enumerate(scale)), [style.color for style in scale]
    for style, mask in marks.items():
        codes[mask] = len(palette)
        styles[len(palette)] = style
        palette.append(style.color)
    present = np.bincount(codes.ravel(), minlength=len(palette)) > 0
    styles = {code: style for code, style in styles.items() if present[code]}
    image = Image(codes, palette, pooled.extent)
    hatches = [
        Boxes(strips, replace(style, alpha=0))
        for code, style in styles.items()
        if style.hatch and len(strips := _strips(image, code)) <= MAX_HATCHED
    ]
    return image, hatches, list(styles.values())


def _strips(image: Image, code: int) -> Array:
    """Rectangles that cover the pixels of one code: runs in a row, with equal rows merged."""
    mask = image.codes == code
    tops = np.flatnonzero(np.r_[True, (mask[1:] != mask[:-1]).any(axis=1), True])
    bands, edges = np.nonzero(np.diff(mask[tops[:-1]], prepend=False, append=False))
    cells = np.stack([edges[::2], tops[bands[::2]], edges[1::2], tops[bands[::2] + 1]], axis=1)
    x0, y0, x1, y1 = image.extent
    unit = (x1 - x0) / mask.shape[1], (y1 - y0) / mask.shape[0]
    return np.asarray(cells * np.tile(unit, 2) + (x0, y0, x0, y0))


def numbers(pooled: Pooled, image: Image) -> Iterator[Text]:
    """Each cell's value, written in the cell."""
    (x0, y0, _, _), (width, height) = image.extent, pooled.heatmap.cell
    for (row, col), value in np.ndenumerate(pooled.values):
        if not any(mask[row, col] for mask in pooled.marks.values()):
            color = text_color(image.palette[image.codes[row, col]])
            yield Text(x0 + (col + 0.5) * width, y0 + (row + 0.5) * height, short(value), color)
