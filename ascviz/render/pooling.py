"""Reducing the visible part of a heatmap to at most one value a pixel."""

import math
from dataclasses import dataclass

import numpy as np

from ..hardware import Array, to_float64
from .axes import Span, Window
from .model import POOLS, Heatmap, Scale
from .style import ABSENT, NAN, NEGATIVE_INF, POSITIVE_INF, Style

# Cells that are widened at a time, so that a large matrix is never copied whole.
STRIP = 1 << 18


@dataclass(frozen=True)
class Pooled:
    """The pixels of a heatmap. Later `marks` lie over earlier ones."""

    heatmap: Heatmap
    values: Array
    marks: dict[Style, Array]
    rows: range
    cols: range

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """(x0, y0, x1, y1). The last pixels may reach past the matrix."""
        (x, y), (width, height) = self.heatmap.origin, self.heatmap.cell
        left, top = self.cols.start, self.rows.start
        right, bottom = (
            left + len(self.cols) * self.cols.step,
            top + len(self.rows) * self.rows.step,
        )
        return x + left * width, y + top * height, x + right * width, y + bottom * height

    @property
    def note(self) -> str:
        """What a pixel stands for, if that is more than one cell."""
        if self.rows.step == self.cols.step == 1 or not isinstance(self.heatmap.scale, Scale):
            return ""
        return f"a pixel is {POOLS[self.heatmap.pool]} of {self.rows.step} x {self.cols.step} cells"

    def shown_cell(self, row: int, col: int) -> tuple[int, int]:
        """The cell that gives its colour to the pixel that holds (row, col)."""
        heatmap, height, width = self.heatmap, self.rows.step, self.cols.step
        if not isinstance(heatmap.scale, Scale):
            return row, col
        top, left = row - row % height, col - col % width
        bottom, right = np.minimum((top + height, left + width), heatmap.values.shape)
        rows, cols = range(top, bottom), range(left, right)
        values, marks = _pool_strip(heatmap, rows, cols)
        claims = np.abs(values) if heatmap.pool == "largest" else np.zeros(values.shape)
        for style, mask in marks.items():
            if mask.any() and style not in (ABSENT, *heatmap.blanks):
                claims = mask.astype(float)
        if claims[row - top, col - left] < claims.max():
            down, across = np.unravel_index(claims.argmax(), claims.shape)
            return top + int(down), left + int(across)
        return row, col


def pool(heatmap: Heatmap, window: Window, size: tuple[float, float]) -> Pooled | None:
    """Pool what `window` shows to `size` (width, height) pixels. None if it shows nothing."""
    cols, rows = (_visible(heatmap, along, window[along], size[along]) for along in (0, 1))
    if not rows or not cols:
        return None
    height = rows.step * max(1, STRIP // (rows.step * (cols.stop - cols.start)))
    strips = [
        _pool_strip(heatmap, range(top, min(top + height, rows.stop), rows.step), cols)
        for top in range(rows.start, rows.stop, height)
    ]
    marks = {style: np.concatenate([found[style] for _, found in strips]) for style in strips[0][1]}
    values = np.concatenate([values for values, _ in strips], dtype=float)
    return Pooled(heatmap, values, {s: mask for s, mask in marks.items() if mask.any()}, rows, cols)


def _visible(heatmap: Heatmap, along: int, span: Span, pixels: float) -> range:
    low, high = ((end - heatmap.origin[along]) / heatmap.cell[along] for end in span)
    step = max(1, math.ceil((high - low) / pixels))
    start = max(0, math.floor(low)) // step * step
    return range(start, min(heatmap.values.shape[1 - along], math.ceil(high)), step)


def _pool_strip(heatmap: Heatmap, rows: range, cols: range) -> tuple[Array, dict[Style, Array]]:
    part = np.s_[rows.start : rows.stop, cols.start : cols.stop]

    def reduce(how: np.ufunc, cells: Array) -> Array:
        return _reduce(how, _reduce(how, cells, rows.step).T, cols.step).T

    cells = np.ma.getdata(heatmap.values)[part]
    if cells.dtype not in (np.float32, np.float64):
        narrow = cells.dtype.itemsize <= 2 and not cells.dtype.names
        cells = cells.astype(np.float32) if narrow else to_float64(cells)
    blanks = {style: mask[part] for style, mask in heatmap.blanks.items()}
    if np.ma.getmask(heatmap.values) is not np.ma.nomask:
        blanks = {ABSENT: np.ma.getmaskarray(heatmap.values).view(bool)[part], **blanks}
    blank = np.logical_or.reduce(list(blanks.values())) if blanks else np.zeros((1, 1), bool)
    marks = {}
    if blanks:
        cells = np.where(blank, 0, cells)
        empty = reduce(np.logical_and, blank)
        marks = {style: empty & reduce(np.logical_or, mask) for style, mask in blanks.items()}

    with np.errstate(all="ignore"):
        high, low = reduce(np.maximum, cells), reduce(np.minimum, cells)
        if heatmap.pool == "largest":
            values = np.where(high >= -low, high, low)
        else:
            terms = (cells != 0 if heatmap.pool == "share" else cells).astype(float)
            values = reduce(np.add, terms) / reduce(np.add, np.ones(cells.shape) - blank)
    marks |= {style: reduce(np.logical_or, mask[part]) for style, mask in heatmap.marks.items()}
    return values, marks | {
        NEGATIVE_INF: low == -np.inf,
        POSITIVE_INF: high == np.inf,
        NAN: np.isnan(high),
    }


def _reduce(how: np.ufunc, cells: Array, step: int) -> Array:
    """Combine each `step` rows into one."""
    if step > len(cells) // step:
        return np.stack([how.reduce(cells[top : top + step]) for top in range(0, len(cells), step)])
    result = cells[::step].copy(order="K")
    for offset in range(1, step):
        others = cells[offset::step]
        how(result[: len(others)], others, out=result[: len(others)])
    return result
