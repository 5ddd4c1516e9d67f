"""A picture as plain data. Matplotlib and the live canvas both draw this one description.

x runs along columns and y along rows. Cell (row, col) covers col <= x < col + 1, and likewise y.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..errors import check_choice
from ..hardware import Array
from .banner import Banner
from .style import INK, MUTED, RAMPS, Style

POOLS = {"largest": "the largest magnitude", "mean": "the mean", "share": "the non-zero share"}


@dataclass(frozen=True)
class Scale:
    """A continuous colour scale. Heatmaps of one picture with equal scales share their limits.

    Attributes:
        label: The quantity and its unit.
        colors: "viridis", "heat" (for errors) or "diverging" (centred on zero).
        low, high: None follows the values in view.
        log: Colour by logarithm. Values below the low end take its colour.
        zero: A look of its own for exact zeros.
    """

    label: str
    colors: str = "viridis"
    low: float | None = None
    high: float | None = None
    log: bool = False
    zero: Style | None = None

    def __post_init__(self) -> None:
        check_choice("colors", self.colors, RAMPS)


@dataclass(frozen=True, eq=False)
class Heatmap:
    """A matrix as an image. NaN, infinities and masked cells get their own marks.

    Attributes:
        values: Two-dimensional, in any format. Hovering reads the exact value and bits here.
        scale: A Scale, or up to 200 Styles that `values` index. Where several of those share a
            pixel, the last in the list wins.
        marks: Masks of cells to flag. One flagged cell marks its whole pixel.
        blanks: Masks of cells that hold no data, such as PADDING. They are left out of pooling.
        pool: What a pixel of several cells shows: one of `POOLS`.
        origin: The (x, y) of the first cell's corner.
        cell: The (width, height) of a cell, in axis units.
        numbers: Write each value in its cell once there is room.
    """

    values: Array
    scale: Scale | Sequence[Style]
    _: KW_ONLY
    marks: Mapping[Style, Array] = field(default_factory=dict)
    blanks: Mapping[Style, Array] = field(default_factory=dict)
    pool: str = "largest"
    origin: tuple[float, float] = (0, 0)
    cell: tuple[float, float] = (1, 1)
    numbers: bool = False

    def __post_init__(self) -> None:
        check_choice("pool", self.pool, POOLS)


@dataclass(frozen=True, eq=False)
class Boxes:
    """Rectangles (x0, y0, x1, y1), filled or outlined.

    Each of `texts` is written in its box if it fits. Each of `tips` shows on hovering.
    """

    boxes: ArrayLike
    style: Style
    _: KW_ONLY
    fill: bool = True
    texts: Sequence[str] = ()
    tips: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Rules:
    """Lines across the whole panel. They are left out while too dense to tell apart."""

    x: ArrayLike = ()
    y: ArrayLike = ()
    style: Style = field(default=Style(MUTED, width=1))


@dataclass(frozen=True, eq=False)
class Line:
    """A line through points. NaN breaks it."""

    x: ArrayLike
    y: ArrayLike
    style: Style


@dataclass(frozen=True, eq=False)
class Points:
    """Markers: "o", "s", "^", "D" or "x", `size` pixels wide. `tips` show on hovering."""

    x: ArrayLike
    y: ArrayLike
    style: Style
    _: KW_ONLY
    marker: str = "o"
    size: float = 7
    fill: bool = True
    tips: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_choice("marker", self.marker, ("o", "s", "^", "D", "x"))


@dataclass(frozen=True)
class Text:
    """One line of text, with its "left", "center" or "right" at a point moved by `shift` pixels."""

    x: float
    y: float
    text: str
    color: str = INK
    align: str = "center"
    shift: tuple[float, float] = (0, 0)


Layer: TypeAlias = Heatmap | Boxes | Rules | Line | Points | Text


@dataclass(frozen=True)
class Axis:
    """One axis of a panel.

    Attributes:
        label: The quantity and its unit.
        limits: (low, high). None fits the layers.
        log: A logarithmic axis.
        index: The axis counts rows, columns or K: ticks fall on powers of two, and y runs down.
            A panel with a heatmap has it on both axes.
        ticks: Labels by position, in place of numbers. Empty for no ticks.
    """

    label: str = ""
    limits: tuple[float, float] | None = None
    _: KW_ONLY
    log: bool = False
    index: bool = False
    ticks: Mapping[Any, str] | None = None


@dataclass(frozen=True, eq=False)
class Panel:
    """A pair of axes and what is drawn on them, first layer lowest.

    Attributes:
        key: Names the panel to a view's hover and click handlers, and keeps its zoom.
        link: Panels with the same link zoom together and mark the same hovered cell.
        width: Its share of its row's width.
        height: Pixels.
        square: Shrink to give x and y units the same length.
    """

    title: str
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    _: KW_ONLY
    key: str = ""
    link: str = ""
    width: float = 1
    height: int = 240
    square: bool = False


@dataclass(frozen=True, eq=False)
class Picture:
    """Rows of panels, each with one legend under it, then a table and a caption.

    Attributes:
        caption: What to notice.
        table: Rows of text, the header first.
        heading: The result in plain text, if that is not its summary.
        banner: The verdict that leads a view. By default it is made from the heading.
        wrap: Whether a row may break in a narrow window. If not, the rows are one picture, and
            share one legend.
        png: Panels that are already drawn, as a saved finding has them, in place of `rows`.
    """

    rows: Sequence[Sequence[Panel]]
    caption: str = ""
    _: KW_ONLY
    table: Sequence[Sequence[str]] = ()
    heading: str = ""
    banner: Banner | None = None
    wrap: bool = True
    png: bytes = field(default=b"", repr=False)

    @property
    def panels(self) -> list[Panel]:
        return [panel for row in self.rows for panel in row if isinstance(panel, Panel)]


def box(rows: range, cols: range) -> tuple[int, int, int, int]:
    """The rectangle that covers these rows and columns."""
    return cols.start, rows.start, cols.stop, rows.stop


def bars(
    places: Iterable[float],
    lengths: Iterable[float],
    thickness: float = 0.8,
    *,
    start: ArrayLike = 0,
    horizontal: bool = False,
) -> Array:
    """The rectangles of a bar chart, for `Boxes`. `start` stacks them."""
    middle, length = np.fromiter(places, float), np.fromiter(lengths, float)
    base = np.zeros_like(length) + np.asarray(start, float)
    boxes = np.stack([middle - thickness / 2, base, middle + thickness / 2, base + length], 1)
    return boxes[:, [1, 0, 3, 2]] if horizontal else boxes


def corners(layer: Boxes) -> Array:
    """A layer's rectangles as an n x 4 array."""
    return np.asarray(layer.boxes, float).reshape(-1, 4)
