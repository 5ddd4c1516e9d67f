"""A whole dump: one record, a map of all of them, each core's budget and the findings."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..dump import Budget, Dump, Record, Stitched, core_name, stitch
from ..errors import AscvizError
from ..hardware import Array, ceil_div
from ..render import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PAPER,
    PINK,
    RED,
    SKY,
    Axis,
    Banner,
    Boxes,
    Heatmap,
    Layer,
    Panel,
    Picture,
    Points,
    Rules,
    Style,
    bars,
)
from .dispatch import picture
from .dump_record import record_picture
from .registry import check_options

_MEMORIES = {"GM": BLUE, "UB": GREEN, "L1": SKY, "L0C": ORANGE}
_STYLES = [
    Style(PAPER),
    *(Style(color, name) for name, color in _MEMORIES.items()),
    Style(GREY, "other memory"),
    Style(PINK, "dropped", "x"),
]
_OTHER, _DROPPED = len(_STYLES) - 2, len(_STYLES) - 1
_FINDINGS = {
    "assert": "assert failed",
    "damage": "cut off or damaged",
    "overflow": "dump buffer full",
    "dropped": "records dropped",
    "wrong-core": "wrong kind of core",
    "non-finite": "inf or NaN",
    "all-zero": "all zeros",
    "repeat": "repeated values",
    "no-records": "no records",
    "skipped": "files skipped",
}
# These are about the file, and say nothing of the kernel.
_BESIDE = ("damage", "skipped")
_MAX_TICKS, _MAX_FLAGS, _MAX_LISTED = 12, 2000, 6
# A map shows at most so many cores, and so many cells.
_MAX_CORES, _MAX_CELLS = 1024, 1 << 22


@dataclass(frozen=True)
class RecordMap:
    """A dump's calls as a grid, with a row for each core.

    Attributes:
        cores: The name of each row.
        styles: For each cell, an index into the map's styles.
        items: For each cell, the index of its record, or of its entry in `dropped`.
        places: The (row, column) of each record.
    """

    cores: list[str]
    styles: Array
    items: Array
    places: Array

    def record_at(self, row: int, col: int) -> int | None:
        return int(self.items[row, col]) if 0 < self.styles[row, col] < _DROPPED else None

    def dropped_at(self, row: int, col: int) -> int | None:
        return int(self.items[row, col]) if self.styles[row, col] == _DROPPED else None


_maps: WeakKeyDictionary[Dump, RecordMap] = WeakKeyDictionary()


def record_map(dump: Dump) -> RecordMap:
    """The map of a dump. Dropped calls come after a core's records."""
    if dump not in _maps:
        codes = {name: code for code, name in enumerate(_MEMORIES, 1)}
        calls = [
            ((r.source, r.core_type, r.core), codes.get(r.position or "", _OTHER)) for r in dump
        ]
        calls += [(("", call.core_type, call.core), _DROPPED) for call in dump.dropped]
        cores = sorted({core for core, _ in calls}, key=lambda c: (c[0], c[1] or "", c[2] or 0))
        row_of, seen, listed = {core: row for row, core in enumerate(cores)}, Counter[object](), []
        for core, _ in calls:
            listed.append((row_of[core], seen[core]))
            seen[core] += 1
        places = np.array(listed, int).reshape(-1, 2)
        height = min(len(cores), _MAX_CORES)
        shape = height, min(max(seen.values(), default=0), _MAX_CELLS // max(height, 1))
        inside = np.flatnonzero((places < shape).all(axis=1))
        styles, items, cells = (
            np.zeros(shape, np.uint8),
            np.zeros(shape, int),
            tuple(places[inside].T),
        )
        styles[cells] = np.array([code for _, code in calls], int)[inside]
        items[cells] = np.where(inside < len(dump), inside, inside - len(dump))
        names = [f"{source} {_short_name(kind, core)}".strip() for source, kind, core in cores]
        _maps[dump] = RecordMap(names[:height], styles, items, places[: len(dump)])
    return _maps[dump]


def first_shown(dump: Dump) -> int:
    """The record to open on: the first of L0C, else the first."""
    return next((index for index, record in enumerate(dump) if record.position == "L0C"), 0)


def stitched_with(
    dump: Dump,
    record: Record,
    tiling: Any,
    layout: str | None = None,
    per_tile: int | None = None,
    occurrences: tuple[int, int] | None = None,
) -> Stitched:
    """The matrix that a record makes together with the others of its desc and memory."""
    alike = dump.select(
        desc=record.desc, position=record.position, core_type=record.core_type, source=record.source
    )
    if occurrences is not None:
        if len(occurrences) != 2:
            raise AscvizError("Give the first occurrence and the last, such as 0, 3.")
        first, last = occurrences
        alike = replace(alike, records=[x for x in alike if first <= x.occurrence <= last])
        if not alike:
            raise AscvizError(f"No record of that desc has an occurrence from {first} to {last}.")
    return stitch(alike, tiling, layout=layout, per_tile=per_tile)


@picture.register
def dump_picture(
    dump: Dump,
    record: int | None = None,
    tiling: Any = None,
    per_tile: int | None = None,
    occurrences: tuple[int, int] | None = None,
    **options: Any,
) -> Picture:
    """Draw a dump.

    Args:
        dump: What to draw.
        record: The index of the record to show in full. By default the first of L0C.
        tiling: A Tiling or Schedule, to show that record stitched with the other cores' tiles.
        per_tile: As for `stitch`.
        occurrences: The first and the last to stitch, where the dump has several launches.
        **options: rows, cols, layout, chip, show, golden and at, as for a Record.
    """
    index = first_shown(dump) if record is None else record
    shown, place = Picture([], heading="No tensor records."), ""
    if len(dump) or record:
        chosen, place = dump[index], f"Record {index:,} of {len(dump):,}, " * (len(dump) > 1)
        if tiling is not None:
            layout = options.pop("layout", None)
            chosen = stitched_with(dump, chosen, tiling, layout, per_tile, occurrences)
            place = "Stitched: "
        check_options(record_picture, options, "A Dump")
        shown = record_picture(chosen, **options)
    overview = [_map_panel(dump, index)] if len(dump) + len(dump.dropped) > 1 else []
    overview += [_budget_panel(dump)] if dump.budgets else []
    origin = "Simulated, not device output" if dump.simulated else dump.name
    return replace(
        shown,
        rows=[*shown.rows, overview] if overview else shown.rows,
        heading=(f"{origin}. " if origin else "") + place + shown.heading,
        table=_explanations(dump),
        banner=_banner(dump, shown.banner or Banner.of(shown.heading), place),
    )


def _banner(dump: Dump, own: Banner, place: str) -> Banner:
    """The verdict against a golden leads, or else the gravest finding, or else the record."""
    findings = {_FINDINGS.get(each.kind, each.kind): each.message for each in dump.findings}
    findings |= own.findings
    if dump.simulated:
        findings["simulated"] = "ascviz made this dump, and no device."
    gravest = next((each for each in dump.findings if each.kind not in _BESIDE), None)
    if own.tone != "note":
        return replace(own, findings=findings)
    if gravest is None:
        return replace(own, sentence=place + own.sentence, findings=findings)
    label = _FINDINGS.get(gravest.kind, gravest.kind)
    del findings[label]
    return Banner(
        "fail" if gravest.kind in ("fault", "assert") else "caution",
        f"{label[0].upper()}{label[1:]}:",
        Banner.of(gravest.message).sentence,
        findings,
        f"{place}{own.sentence} {own.detail}",
    )


def _explanations(dump: Dump) -> list[tuple[str, str]]:
    rows = [(f.kind, f.message) for f in dump.findings if f.kind not in ("damage", "dropped")]
    for kind, items in (("damage", dump.damage), ("dropped", dump.dropped)):
        rows += [(kind, str(item)) for item in items[:_MAX_LISTED]]
        if len(items) > _MAX_LISTED:
            rows.append((kind, f"{len(items) - _MAX_LISTED:,} more are in .{kind}."))
    return [("Finding", "What it means"), *rows] if rows else []


def _short_name(core_type: str | None, core: int | None) -> str:
    return "core ?" if core is None else core_name(core_type, core)


def _core_axis(names: list[str]) -> Axis:
    step = ceil_div(len(names), _MAX_TICKS)
    ticks = {row + 0.5: names[row][-24:] for row in range(0, len(names), step)}
    return Axis("core", (0, len(names)), index=True, ticks=ticks)


def _height(cores: int) -> int:
    return min(190, max(56, 18 * cores))


def _map_panel(dump: Dump, index: int) -> Panel:
    grid = record_map(dump)
    height, width = grid.styles.shape
    layers: list[Layer] = [
        Heatmap(grid.styles, _STYLES),
        Rules(range(width), range(height), Style(PAPER, width=1)),
    ]
    flagged = sorted({each for finding in dump.findings for each in finding.records})[:_MAX_FLAGS]
    if flagged:
        rows, cols = grid.places[flagged].T + 0.5
        layers.append(Points(cols, rows, Style(INK, "has a finding"), marker="D", size=6))
    if len(dump):
        row, col = grid.places[index]
        outline = Style(INK, "shown above", width=2)
        layers.append(Boxes([(col, row, col + 1, row + 1)], outline, fill=False))
    x, y = Axis("dump call of that core"), _core_axis(grid.cores)
    return Panel("All records", x, y, layers, key="records", width=3, height=_height(height))


def _budget_panel(dump: Dump) -> Panel:
    # Of several launches, each core's fullest.
    ranked = sorted(dump.budgets, key=lambda budget: (budget.overflowed, budget.used))
    by_core = {(budget.core_type or "", budget.core or 0): budget for budget in ranked}
    shown = [by_core[core] for core in sorted(by_core)][:_MAX_CORES]
    ring = shown[0].kind == "ring"
    dropped: dict[str, list[int]] = defaultdict(list)
    for call in dump.dropped:
        dropped[core_name(call.core_type, call.core)].append(call.nbytes)
    wanted = {
        row: max(lost) if ring else budget.used + sum(lost)
        for row, budget in enumerate(shown)
        if budget.overflowed and (lost := dropped[budget.name])
    }
    layers = _byte_bars(shown, wanted, _STYLES[_DROPPED], "wanted")
    for overflowed, style in ((False, Style(GREY, "used")), (True, Style(RED, "used, overflowed"))):
        used = {row: b.used for row, b in enumerate(shown) if b.overflowed == overflowed}
        layers += _byte_bars(shown, used, style, "used")
    sizes = sorted({budget.size / 1024 for budget in shown})
    layers.append(Rules(x=sizes, style=Style(INK, "buffer size", dashed=True)))
    longest = max(1, sizes[-1], max(wanted.values(), default=0) / 1024)
    x = Axis("largest record (KiB)" if ring else "output of the launch (KiB)", (0, 1.04 * longest))
    y = _core_axis([_short_name(budget.core_type, budget.core) for budget in shown])
    title = "Ring buffer per core" if ring else "Dump budget per core"
    return Panel(title, x, y, layers, key="budgets", width=2, height=_height(len(shown)))


def _byte_bars(
    budgets: list[Budget], sizes: dict[int, int], style: Style, verb: str
) -> list[Layer]:
    """A bar for each row of `budgets` that `sizes` has."""
    tips = [
        f"{budgets[row].name} {verb} {n:,} of {budgets[row].size:,} B" for row, n in sizes.items()
    ]
    boxes = bars((row + 0.5 for row in sizes), (n / 1024 for n in sizes.values()), horizontal=True)
    return [Boxes(boxes, style, tips=tips)] if sizes else []
