"""What lies under the pointer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...plots import Boxes, Heatmap, Layer, Line, Panel, Points, Rules, Scale, Text
from ...render import ABSENT, Plot, Style, corners, describe

REACH = 14


@dataclass(frozen=True)
class Spot:
    """A place in a panel that was hovered or clicked.

    Attributes:
        x, y: In axis units.
        layer: The topmost layer there that is a heatmap or has tips.
        index: Which of its points or boxes, or which (row, col) of its cells.
    """

    panel: Panel
    x: float
    y: float
    layer: Layer | None = None
    index: int | tuple[int, int] | None = None

    @property
    def row(self) -> int:
        return math.floor(self.y)

    @property
    def col(self) -> int:
        return math.floor(self.x)

    @property
    def text(self) -> str:
        """The tip, or the cell's exact value and bits."""
        if isinstance(self.layer, Heatmap) and isinstance(self.index, tuple):
            return f"[{self.row}, {self.col}]  {_cell_text(self.layer, self.index)}"
        if isinstance(self.layer, Boxes | Points) and isinstance(self.index, int):
            return self.layer.tips[self.index]
        return ""


@dataclass(frozen=True)
class Hover:
    """A tooltip, and layers to lay over the panels with these keys while it shows."""

    text: str
    overlays: Mapping[str, Sequence[Boxes | Rules | Line | Points | Text]] = field(
        default_factory=dict
    )


def find_spot(plot: Plot, x: float, y: float, exact: bool = False) -> Spot:
    """Look up a place. Unless it is `exact`, a pooled pixel gives the cell that it shows."""
    for layer in reversed(plot.panel.layers):
        index: int | tuple[int, int] | None = None
        if isinstance(layer, Heatmap):
            index = _cell_at(layer, x, y)
            if index and not exact and layer in plot.pooled:
                (row, col), index = index, plot.pooled[layer].shown_cell(*index)
                x, y = x + (index[1] - col) * layer.cell[0], y + (index[0] - row) * layer.cell[1]
        elif isinstance(layer, Boxes) and len(layer.tips):
            ends = np.sort(corners(layer).reshape(-1, 2, 2), axis=1)
            inside = ((ends[:, 0] <= (x, y)) & ((x, y) < ends[:, 1])).all(axis=1)
            index = int(np.flatnonzero(inside)[-1]) if inside.any() else None
        elif isinstance(layer, Points) and len(layer.tips):
            across = (plot.x.share(np.asarray(layer.x, float)) - plot.x.share(x)) * plot.frame[2]
            down = (plot.y.share(np.asarray(layer.y, float)) - plot.y.share(y)) * plot.frame[3]
            distances = np.fmin(np.hypot(across, down), np.inf)
            index = int(distances.argmin()) if distances.min() <= REACH else None
        if index is not None:
            return Spot(plot.panel, x, y, layer, index)
    return Spot(plot.panel, x, y)


def _cell_at(heatmap: Heatmap, x: float, y: float) -> tuple[int, int] | None:
    col, row = (
        math.floor((at - o) / c)
        for at, o, c in zip((x, y), heatmap.origin, heatmap.cell, strict=True)
    )
    rows, cols = heatmap.values.shape
    return (row, col) if 0 <= row < rows and 0 <= col < cols else None


def _cell_text(heatmap: Heatmap, at: tuple[int, int]) -> str:
    value = np.ma.getdata(heatmap.values)[at]

    def labels(masks: Mapping[Style, np.typing.NDArray[np.bool_]]) -> list[str]:
        return [style.label for style, mask in masks.items() if mask[at]]

    if blanks := labels(heatmap.blanks):
        return blanks[-1]
    mask = np.ma.getmask(heatmap.values)
    if mask is not np.ma.nomask and np.ma.getmaskarray(heatmap.values).view(bool)[at]:
        return ABSENT.label
    text = describe(value) if isinstance(heatmap.scale, Scale) else heatmap.scale[int(value)].label
    return "\n".join([text, *labels(heatmap.marks)])
