"""One dump record: in memory order, folded, and against a golden."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..dump import Record, Stitched, absent_cells, locate, padded_to, with_absent
from ..errors import Argument, AscvizError, check_choice, check_pair
from ..hardware import FRACTAL, Array, ChipLike, Layout, as_array, ceil_div
from ..render import (
    GREY,
    INK,
    PADDING,
    Axis,
    Banner,
    Boxes,
    Heatmap,
    Layer,
    Panel,
    Picture,
    Rules,
    Scale,
    Style,
    box,
)
from ..verdicts.compare import compare
from ..wording import counted
from .compare import share_cells
from .dispatch import picture

SHOWN = ("both", "folded", "raw")
HEIGHT = 250
_MAX_LABELLED_TILES = 2048
_AT = "at=(row, column)"
_VALUES = Scale("value", "diverging")


@dataclass(frozen=True)
class Folding:
    """How a record is read as a matrix. `guessed` says that nothing gave its shape."""

    rows: int
    cols: int
    layout: Layout
    guessed: bool

    @classmethod
    def of(
        cls,
        record: Record,
        rows: int | None,
        cols: int | None,
        layout: str | None,
        chip: ChipLike | None = None,
    ) -> "Folding":
        order = record.memory_layout(layout, chip)
        guessed = rows is None and cols is None and not (record.shape and all(record.shape))
        if guessed:
            cols = _squarest(len(record.values), order)
        return cls(*record.extent(rows, cols, layout), order, guessed)

    @property
    def padded(self) -> tuple[int, int]:
        return self.layout.padded_shape(self.rows, self.cols)

    @cached_property
    def indices(self) -> Array:
        """For each cell of the padded matrix, its index in memory."""
        return self.layout.fold(np.arange(math.prod(self.padded)), self.rows, self.cols)


def _squarest(count: int, order: Layout) -> int:
    """The columns of the matrix nearest a square that the values fill."""
    fractals = max(1, ceil_div(count, order.fractal_rows * order.fractal_cols))
    side = math.sqrt(count) / order.fractal_cols
    widths = range(max(1, math.ceil(side)), max(2, min(fractals, math.ceil(4 * side))) + 1)
    fits = (width for width in widths if fractals % width == 0)
    return next(fits, widths.start if fractals > 1 else 1) * order.fractal_cols


@picture.register
def record_picture(
    record: Record,
    rows: int | None = None,
    cols: int | None = None,
    layout: str | None = None,
    show: str = "both",
    golden: Any = None,
    at: tuple[int, int] | None = None,
    chip: ChipLike | None = None,
) -> Picture:
    """Draw a record.

    Args:
        record: A Record, or a Stitched matrix.
        rows, cols, layout, chip: As for `Record.matrix`. A shape that is not known is guessed.
        show: "raw" for memory order, "folded" for the matrix, or "both".
        golden: A matrix to compare with: the tile itself, or a larger one that holds it.
        at: The tile's (row, column) in `golden`. Without it the tile is shown where it fits
            best, which cannot pass.
    """
    check_choice("show", show, SHOWN)
    folding = Folding.of(record, rows, cols, layout, chip)
    is_row_major = folding.layout.name == "ND"
    notes = _notes(record, folding)
    heading = " ".join([record.summary, *notes.values()])
    banner = Banner.of(heading, findings=notes)
    panels = []
    if show == "raw" or (show == "both" and not is_row_major and golden is None):
        panels.append(_raw(record, folding))
    if show != "raw":
        panels.append(_folded(record, folding))
    if golden is not None:
        overlay, verdict, said = _against(record, folding, golden, at)
        banner = replace(verdict, findings=notes, detail=f"{verdict.detail} {heading}".strip())
        panels, heading = panels + overlay, f"{heading} {said}"
    caption = (
        f"{folding.layout.name} stores the matrix in {folding.layout.fractal_rows} x "
        f"{folding.layout.fractal_cols} fractals, so memory order, which is what the log lists, "
        "looks scrambled. Hover over a cell to see where it lies in the other order."
        if len(panels) == 2 and golden is None and folding.cols > folding.layout.fractal_cols
        else "Hover over a cell for its exact value and bits, and drag to zoom."
    )
    return Picture([panels], caption, heading=heading, banner=banner)


def as_record(array: Array) -> Record:
    """An array, masked or not, as a row-major record."""
    values = with_absent(as_array(np.asarray(array)).ravel(), absent_cells(array).ravel())
    return Record(values, shape=array.shape if array.ndim > 1 else None)


@picture.register(np.ndarray)
def _(array: Array, **options: Any) -> Picture:
    return picture(as_record(array), **options)


def _notes(record: Record, folding: Folding) -> dict[str, str]:
    notes = {}
    if folding.guessed and len(record.values) > 1:
        notes["shape guessed"] = (
            f"It states no shape: {folding.rows} x {folding.cols} is a guess, so set its rows and "
            "columns."
        )
    if (surplus := len(record.values) - math.prod(folding.padded)) > 0:
        notes["values left out"] = (
            f"The matrix leaves out its last {counted(surplus, 'value')}, so it is folded wrongly "
            "unless the kernel stored a tile of this size."
        )
    return notes


def _padding(folding: Folding) -> Array:
    padding = np.ones(folding.padded, bool)
    padding[: folding.rows, : folding.cols] = False
    return padding


def _heatmap(values: Array, padding: Array | None = None) -> Heatmap:
    blanks = {PADDING: padding} if padding is not None and padding.any() else {}
    return Heatmap(values, _VALUES, blanks=blanks, numbers=True)


def _raw(record: Record, folding: Folding) -> Panel:
    height, width = folding.padded
    size = max(height, ceil_div(len(record.values), width)) * width
    memory, padding = padded_to(record.values, size), np.zeros(size, bool)
    padding[: height * width] = folding.layout.unfold(_padding(folding))
    heatmap = _heatmap(memory.reshape(-1, width), padding.reshape(-1, width))
    x, y = Axis("element in the line"), Axis(f"line of {counted(width, 'element')}")
    return Panel("Raw memory order", x, y, [heatmap], key="raw", **_size(heatmap))


def _size(heatmap: Heatmap) -> dict[str, Any]:
    """Square cells, unless that would leave a sliver, or no room to write a small matrix out."""
    short, long = sorted(heatmap.values.shape)
    return {"height": HEIGHT, "square": short > FRACTAL and long <= 3 * short}


def _matrix_panel(title: str, key: str, heatmap: Heatmap, *over: Layer) -> Panel:
    x, y = Axis("column"), Axis("row")
    return Panel(title, x, y, [heatmap, *over], key=key, link="matrix", **_size(heatmap))


def _folded(record: Record, folding: Folding) -> Panel:
    order, (height, width) = folding.layout, folding.padded
    values = record.matrix(folding.rows, folding.cols, order.name, padded=True, leading=True)
    layers: list[Layer] = []
    title = f"{folding.rows} x {folding.cols} matrix"
    if order.fractal_rows > 1:
        edges = range(0, width, order.fractal_cols), range(0, height, order.fractal_rows)
        layers.append(Rules(*edges, Style(GREY, "fractal edge", alpha=0.5, width=1)))
        title += f", folded from {order.name}"
    cells = _heatmap(values, _padding(folding))
    return _matrix_panel(title, "folded", cells, *layers, *_tile_outlines(record))


def _tile_outlines(record: Record) -> list[Layer]:
    if not isinstance(record, Stitched) or len(record.tiles) > _MAX_LABELLED_TILES:
        return []
    boxes = list(dict.fromkeys(box(tile.rows, tile.cols) for tile in record.tiles))
    return [Boxes(boxes, Style(INK, "one record's tile", width=1), fill=False)]


def _against(
    record: Record, folding: Folding, golden: object, at: tuple[int, int] | None
) -> tuple[list[Panel], Banner, str]:
    """The golden's part and the differences, and what they say: as a banner, and in full."""
    shape = folding.rows, folding.cols
    whole = as_array(golden, "golden")
    if whole.ndim != 2 and whole.size != math.prod(shape):
        raise AscvizError(
            f"The golden has shape {whole.shape}, and the matrix is {shape[0]} x {shape[1]}. "
            "Give the golden its rows and columns."
        )
    whole = whole if whole.ndim == 2 else whole.reshape(shape)
    tile = record.matrix(*shape, folding.layout.name, leading=True)
    top, left = locate(tile, whole) if at is None else check_pair("at", at, whole.shape)
    part = whole[top : top + shape[0], left : left + shape[1]]
    if at is None and any(own - got >= FRACTAL for own, got in zip(shape, part.shape, strict=True)):
        raise AscvizError(
            f"The golden is {whole.shape[0]} x {whole.shape[1]}, smaller than this {shape[0]} x "
            f"{shape[1]} matrix. Choose the record that it belongs to, or set ",
            *(Argument("rows"), " and ", Argument("cols"), "."),
        )
    window = np.s_[: part.shape[0], : part.shape[1]]
    cropped = replace(record, values=tile[window].ravel(), layout="ND", shape=part.shape)
    comparison = compare(cropped, part)
    where = f" at [{top}, {left}]" if whole.shape != shape else ""
    verdict = f"Against the golden{where}: {comparison.summary}"
    banner = Banner.of(comparison.summary, comparison.outcome)
    if at is None and part.shape != whole.shape:
        # A kernel that computed the wrong tile would match there too.
        where += ", a guess"
        said = "Inconclusive: it matches there." if comparison.passed else comparison.summary
        request = AscvizError("Say where it belongs with ", Argument("at", python=_AT), ".")
        verdict = (
            f"Its place in the golden is not given, and it fits best at [{top}, {left}]. {said} "
            f"{request}"
        )
        if comparison.passed:
            sentence = f"it matches at [{top}, {left}], but so would a misplaced tile."
            banner = Banner("inconclusive", "Inconclusive:", sentence)
        banner = replace(banner, request=request.worded)
    panels = [
        _matrix_panel(f"Golden{where}", "golden", _heatmap(part)),
        _matrix_panel(
            "Difference, by the tolerance",
            "difference",
            share_cells(comparison.share),
            *_tile_outlines(record),
        ),
    ]
    return panels, banner, verdict
