"""The dump view: open a log, choose a record, fold it, and hold it against a golden."""

from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from ..dump import Dump, Record, Stitched
from ..errors import check_choice, check_int
from ..hardware import LAYOUTS, Array, get_chip
from ..plots import Boxes, Style
from ..plots.dump import record_map, stitched_with
from ..plots.dump_record import SHOWN, Folding, as_record
from ..render import INK
from .base import (
    Call,
    Expression,
    FileBox,
    Given,
    Hover,
    ResultView,
    Role,
    Spot,
    View,
    controls,
    open_view,
    roles,
    view_of,
)
from .dump_chooser import Chooser
from .dump_examples import EXAMPLES, example_dump, example_golden, example_tiling

_MARK = Style(INK, width=2)
_ROLES = (
    Role("dump", "Dump", ("dump", "tensor")),
    replace(roles.GOLDEN, takes=("tensor",)),
    roles.TILING,
)


class DumpView(View):
    """Dump records as heatmaps. With no dump it opens on a simulated one.

    Args:
        dump: A Dump, an expression for one, or the path of a dump or a tensor.
        record: The index of the record to open on.
        rows, cols, layout, chip, show, golden, at: As for the picture of a Record.
        tiling: A Tiling or Schedule. The view then opens on the stitched matrix.
        dtype, shape, key: For a tensor's file, as for `av.load_tensor`.
    """

    title = "Dumps"

    def __init__(
        self,
        dump: Dump | Expression | str | PathLike[str] | None = None,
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
        dtype: str | None = None,
        shape: tuple[int, ...] | None = None,
        key: str | None = None,
    ) -> None:
        layout = layout and check_choice("layout", str(layout).upper(), LAYOUTS)
        chip = chip and get_chip(chip).name
        check_choice("show", show, SHOWN)
        self._first = None if record is None else check_int("record", record, 0)
        self._origin: object = None
        self._index: int | None = None
        self.chooser = Chooser()
        self.record = self.chooser.number
        self.example = controls.choice("Simulated example", EXAMPLES, EXAMPLES[0])
        self.compare = controls.toggle("Compare with its golden", False)
        self.rows, self.cols = controls.Blank("Rows", rows), controls.Blank("Columns", cols)
        self.layout = controls.choice("Layout", controls.with_blank("as stored", LAYOUTS), layout)
        orders = {"raw and folded": "both", "folded matrix": "folded", "raw memory order": "raw"}
        self.show = controls.choice("Show", orders, show)
        self.chip = controls.choice("Chip", {"unknown": None} | controls.chips(), chip)
        self.at = controls.Blank("Place in the golden", at, "row, column", 110)
        self.stitch = controls.stitch(tiling is not None)
        self.per_tile = controls.Blank("Records a tile", width=80)
        self.select = controls.Blank("Occurrences", None, "first, last", 90)
        files = FileBox(_ROLES, "Drop a log, a dump, a golden or a tiling; type a path; or paste")
        files.put("dump", dump, dtype=dtype, shape=shape, key=key)
        files.put("golden", golden)
        files.put("tiling", tiling)
        core, desc, *others = self.chooser.lists
        own = [self.example, core, desc, self.record, self.rows, self.cols, self.stitch]
        own += [self.per_tile, self.compare, self.at]
        more = [*others, self.layout, self.show, self.chip, self.select]
        super().__init__(None, own, more=more, files=files)

    def call(self) -> Expression:
        source = self.files.get("dump") or Call(example_dump, self.example.value).named("dump")
        if not isinstance(self.evaluator.run(source), Dump):
            source = Call(Dump, [Call(as_record, source)]).named("dump")
        if (dump := self.evaluator.run(source)) is not self.chooser.dump:
            self._opened(dump)
        before, self._index = self._index, self.chooser.show()
        if before not in (None, self._index):
            self.at.value = ""
        return source

    def _opened(self, dump: Dump) -> None:
        """A file that is read again stays on its record. Another starts afresh."""
        origin = self.example.value if self._is_example else self.files["dump"]
        if origin == self._origin and self.record.value < len(dump):
            self._first = self.record.value
        elif self._origin is not None:
            for control in (self.rows, self.cols, self.at, self.per_tile, self.select):
                control.value = ""
            self.layout.value = None
        self._origin = origin
        self.chooser.load(dump)
        if self._first is not None:
            self.record.value, self._first = self._first, None

    @property
    def _is_example(self) -> bool:
        return "dump" not in self.files

    @property
    def _has_golden(self) -> bool:
        return "golden" in self.files or (self._is_example and self.compare.value)

    def options(self) -> dict[str, Any]:
        self.__dict__.pop("_matrix", None)
        if self._index is None:
            return {}
        options: dict[str, Any] = {"record": self._index, "layout": self.layout.value}
        options["show"] = None if self.show.value == "both" else self.show.value
        if self.chooser.dump[self._index].position == "L0A":
            options["chip"] = self.chip.value
        if not self.stitch.value:
            options |= {"rows": self.rows.number, "cols": self.cols.number}
        elif self._is_example and "tiling" not in self.files:
            options["tiling"] = Call(example_tiling).named("tiling")
        else:
            [options["tiling"]] = self.files.need("tiling", chip=self.chip.value)
        if self.stitch.value:
            options |= {"per_tile": self.per_tile.number, "occurrences": self.select.numbers}
        if self._has_golden:
            options["golden"] = self.files.get("golden") or Call(example_golden).named("golden")
            options["at"] = self.at.numbers
        return {name: value for name, value in options.items() if value is not None}

    def hides(self) -> list[controls.Control]:
        dump, stitches = self.chooser.dump, self.stitch.value
        is_l0a = self._index is not None and dump[self._index].position == "L0A"
        for_when = (
            ([self.example], self._is_example),
            ([self.compare], self._is_example and "golden" not in self.files),
            ([*self.chooser.lists, self.record], len(dump) > 1),
            ([self.stitch], len(dump) > 1 or stitches or "tiling" in self.files),
            ([self.rows, self.cols], len(dump) and not stitches),
            ([self.per_tile, self.select], stitches),
            ([self.at], self._has_golden),
            ([self.chip], is_l0a or stitches),
            ([self.layout, self.show], len(dump)),
        )
        return [control for listed, is_shown in for_when if not is_shown for control in listed]

    @cached_property
    def _matrix(self) -> tuple[Record, Folding]:
        """The record on screen, and how it is folded."""
        assert self._shown
        dump, options = self.result, self._shown[1]
        record, layout = dump[options["record"]], options.get("layout")
        if "tiling" in options:
            tiling = self.evaluator.run(options["tiling"])
            counts = options.get("per_tile"), options.get("occurrences")
            record, layout = stitched_with(dump, record, tiling, layout, *counts), None
        return record, Folding.of(
            record, options.get("rows"), options.get("cols"), layout, options.get("chip")
        )

    def close(self) -> None:
        super().close()
        self.chooser.dump = Dump()
        self.__dict__.pop("_matrix", None)

    def hover(self, spot: Spot) -> Hover | str:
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
        if spot.panel.key == "records" and spot.index is not None:
            index = record_map(self.chooser.dump).record_at(spot.row, spot.col)
            if index is not None:
                self.record.value = index


view_of.register(Dump, DumpView)
view_of.register(Stitched, ResultView)


@view_of.register
def _(record: Record, **options: Any) -> View:
    return open_view(DumpView, Call(Dump, [Given("record", record)]).named("dump"), **options)


@view_of.register(np.ndarray)
def _(array: Array, **options: Any) -> View:
    return open_view(DumpView, Given("array", array), **options)
