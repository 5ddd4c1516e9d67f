"""The dump view: open a log, choose a record, fold it, and hold it against a golden."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..dump import Dump, Record, Stitched
from ..errors import AscvizError, check_choice, check_int
from ..files import read_tiling
from ..hardware import LAYOUTS, Array
from ..plots import Boxes, Style
from ..plots.dump import record_map, stitched_with
from ..plots.dump_record import SHOWN, Folding, as_record
from ..render.style import INK
from . import controls
from .calls import Call, Evaluator, Expression, Given
from .dump_chooser import Chooser
from .dump_examples import example_golden, example_tiling
from .dump_inputs import Golden, Source
from .explorer import view_of
from .problem import Problem
from .spots import Hover, Spot
from .upload import path_box, typed_path
from .view import ResultView, View

_MARK = Style(INK, width=2)


class DumpView(View):
    """Dump records as heatmaps. With no dump it opens on a simulated one.

    Args:
        problem: Shared settings, whose tiling can stitch the records.
        dump: A Dump, or an expression for one.
        record: The index of the record to open on.
        rows, cols, layout, chip, show, golden, at: As for the picture of a Record.
        tiling: A Tiling or Schedule. The view then opens on the stitched matrix.
    """

    title = "Dumps"

    def __init__(
        self,
        problem: Problem | None = None,
        dump: Dump | Expression | None = None,
        *,
        record: int | None = None,
        rows: int | None = None,
        cols: int | None = None,
        layout: str | None = None,
        show: str = "both",
        golden: object = None,
        at: tuple[int, int] | None = None,
        tiling: object = None,
        chip: str | None = None,
    ) -> None:
        sizes = [
            0 if n is None else check_int(name, n) for name, n in (("rows", rows), ("cols", cols))
        ]
        layout = layout and check_choice("layout", str(layout).upper(), LAYOUTS)
        check_choice("show", show, SHOWN)
        self._first = None if record is None else check_int("record", record, 0)
        self._chip, self._tiling = chip, None if tiling is None else Given("tiling", tiling)
        self.source = Source(Given("dump", dump) if isinstance(dump, Dump) else dump)
        self.chooser, self.golden = Chooser(), Golden(golden)
        tip = "0 takes it from the record"
        self.rows, self.cols = (
            controls.number("Rows", sizes[0], tip),
            controls.number("Cols", sizes[1], tip),
        )
        layouts = {"as its memory": None} | {name: name for name in LAYOUTS}
        self.layout = controls.choice("Layout", layouts, layout)
        orders = {"raw and folded": "both", "folded matrix": "folded", "raw memory order": "raw"}
        self.show = controls.choice("Show", orders, show)
        self.at = path_box("At", "row, column", 90)
        self.at.tooltip = "Where the tile belongs in a larger golden"
        self.at.value = "" if at is None else str(at).strip("()[]")
        tip = "Join this desc's tiles from all cores into C"
        self.stitched = controls.toggle("Stitch tiles", tiling is not None, tip)
        self.tiling_path = path_box("Tiling file", "log, listing or blob", 150)
        self.per_tile = controls.number("Per tile", 0, "Records for each tile. 0 works it out")
        chosen = [*self.chooser.lists, self.chooser.number]
        lines = [
            [*self.source.controls, controls.button("Reload", self.reload, "Read the file again")],
            [*chosen, self.rows, self.cols, self.layout, self.show],
            [
                self.golden.shown,
                *self.golden.details,
                self.at,
                self.stitched,
                self.tiling_path,
                self.per_tile,
            ],
        ]
        super().__init__(problem, controls.lines(*lines))

    def call(self) -> Expression:
        _reveal([*self.golden.details, self.at], self.golden.shown.value)
        _reveal([self.tiling_path, self.per_tile], self.stitched.value)
        source = self.source.call()
        dump = self._evaluator.run(source)
        if dump is not self.chooser.dump:
            self._opened(dump)
        self._index = self.chooser.show()
        return source

    def _opened(self, dump: Dump) -> None:
        if self.chooser.dump and self._first is None:
            self.rows.value = self.cols.value = 0
        self.chooser.load(dump)
        if self._first is not None:
            self.chooser.number.value, self._first = self._first, None

    def reload(self) -> None:
        """Read the file again, after another run has rewritten it, and stay on the same record."""
        self._first = self.chooser.number.value
        super().reload()

    def _stitching_tiling(self) -> Expression:
        if path := typed_path(self.tiling_path):
            return Call(read_tiling, path).named("tiling")
        if self.source.is_example:
            return Call(example_tiling).named("tiling")
        if self._tiling:
            return self._tiling
        if hasattr(self, "problem"):
            return self.problem.plan()
        raise AscvizError(
            "Stitching needs the kernel's tiling. Type the path of a tiling file, "
            "or pass tiling= to av.explore."
        )

    def _place(self) -> tuple[int, ...] | None:
        numbers = re.findall(r"(?<!\w)-?\d{1,18}", self.at.value)
        if self.at.value.strip() and len(numbers) != 2:
            raise AscvizError(f"At takes a row and a column, such as 96, 0, not {self.at.value!r}.")
        return tuple(map(int, numbers)) or None

    def _problem_chip(self) -> str | None:
        return self.problem.chip if hasattr(self, "problem") else None

    def options(self) -> dict[str, Any]:
        self.__dict__.pop("_matrix", None)
        if self._index is None:
            return {}
        options: dict[str, Any] = {"record": self._index, "layout": self.layout.value}
        if self.chooser.dump[self._index].position == "L0A":
            options["chip"] = self._chip or self._problem_chip()
        options["show"] = None if self.show.value == "both" else self.show.value
        if self.stitched.value:
            options |= {"tiling": self._stitching_tiling(), "per_tile": self.per_tile.value or None}
        else:
            options |= {"rows": self.rows.value or None, "cols": self.cols.value or None}
        if self.golden.shown.value:
            example = Call(example_golden).named("golden") if self.source.is_example else None
            golden = self.golden.call() or example
            options |= {"golden": golden, "at": self._place() if golden else None}
        return {name: value for name, value in options.items() if value is not None}

    @cached_property
    def _matrix(self) -> tuple[Record, Folding]:
        """The record on screen, and how it is folded."""
        assert self._shown
        dump, options = self.result, self._shown[1]
        record, layout = dump[options["record"]], options.get("layout")
        if "tiling" in options:
            tiling = Evaluator().run(options["tiling"])
            record, layout = (
                stitched_with(dump, record, tiling, layout, options.get("per_tile")),
                None,
            )
        return record, Folding.of(
            record, options.get("rows"), options.get("cols"), layout, options.get("chip")
        )

    def close(self) -> None:
        super().close()
        self.chooser.dump = Dump()
        self.__dict__.pop("_matrix", None)

    def hover(self, spot: Spot) -> Hover | str:
        if self.error:
            return spot.text  # The picture is of earlier settings.
        if spot.panel.key == "records":
            return self._about_call(spot)
        if spot.panel.key not in ("raw", "folded") or spot.index is None:
            return spot.text
        record, folding = self._matrix
        width = folding.padded[1]
        if spot.panel.key == "raw":
            index = spot.row * width + spot.col
            cells = np.argwhere(folding.indices == index).tolist()
            other, there = "folded", cells[0] if cells else None
            lead = f"element {index:,}" + (f" is cell {there}" if there else "")
        else:
            index = int(folding.indices[spot.row, spot.col])
            other, there = "raw", list(divmod(index, width))
            lead = f"cell [{spot.row}, {spot.col}] is element {index:,}"
        if isinstance(record, Stitched):
            owners = (
                t.record.name for t in record.tiles if spot.row in t.rows and spot.col in t.cols
            )
            lead = f"cell [{spot.row}, {spot.col}], from {next(owners, 'no record')}"
        lines = [lead, spot.text.partition("  ")[2]]
        if bound := replace(record, values=record.values[index : index + 1]).print_error:
            lines.append(f"read from text: the device's value may differ by {bound:g}")
        boxes = [(there[1], there[0], there[1] + 1, there[0] + 1)] if there else []
        return Hover("\n".join(lines), {other: [Boxes(boxes, _MARK, fill=False)]})

    def _about_call(self, spot: Spot) -> str:
        if spot.index is None:
            return ""
        dump = self.chooser.dump
        grid = record_map(dump)
        if (dropped := grid.dropped_at(spot.row, spot.col)) is not None:
            return f"Dropped: {dump.dropped[dropped]}"
        if (index := grid.record_at(spot.row, spot.col)) is None:
            return ""
        kinds = [finding.kind for finding in dump.findings if index in finding.records]
        return "\n".join(
            [dump[index].summary, *(f"finding: {kind}" for kind in kinds), "Click to show it."]
        )

    def click(self, spot: Spot) -> None:
        if (
            spot.panel.key == "records"
            and spot.index is not None
            and self.chooser.dump is self.result
        ):
            index = record_map(self.chooser.dump).record_at(spot.row, spot.col)
            if index is not None:
                self.chooser.number.value = index


def _reveal(listed: Iterable[controls.Control], shown: bool) -> None:
    for control in listed:
        control.layout.display = None if shown else "none"


@view_of.register
def _(dump: Dump, **options: Any) -> View:
    return DumpView(dump=dump, **options)


@view_of.register
def _(record: Record, **options: Any) -> View:
    return DumpView(dump=Call(Dump, [Given("record", record)]).named("dump"), **options)


@view_of.register
def _(stitched: Stitched, **options: Any) -> View:
    return ResultView(stitched, **options)


@view_of.register(np.ndarray)
def _(array: Array, **options: Any) -> View:
    record = Call(as_record, Given("array", array))
    return DumpView(dump=Call(Dump, [record]).named("dump"), **options)
