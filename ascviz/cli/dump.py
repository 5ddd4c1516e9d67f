"""`ascviz dump`."""

from argparse import Namespace
from typing import Any

import numpy as np

from ..dump import Dump, Record, absent_cells, core_name, stitch
from ..errors import AscvizError
from ..files import open_atomically, read_dump
from ..hardware import Array, get_chip, to_float64
from ..json_data import json_data_of
from .inputs import chosen_records, given_tiling, only_record
from .report import Exit, Report, saves_finding
from .terminal import table

LISTED = 20
CORNER = 6
_FIELDS = ("desc", "position", "core", "core_type", "occurrence", "source", "addr", "shape")
_COUNTS = {"nan": "NaN", "inf": "inf", "absent": "absent"}


def run(args: Namespace) -> Report:
    dump = read_dump(args.file.path)
    chosen, tiling = chosen_records(dump, args.file), given_tiling(args)
    numbers = {id(record): number for number, record in enumerate(dump)}

    def describe(records: Dump) -> list[dict[str, Any]]:
        return [{"index": numbers[id(record)]} | _facts(record) for record in records]

    listed = chosen if args.all else chosen[:LISTED]
    # The findings follow in full, so the summary's own mention of them is cut.
    lines = [dump.summary.partition(". ")[0].rstrip(".") + ".", *_listing(describe(listed))]
    if more := len(chosen) - len(listed):
        lines.append(f"  and {more:,} more: --all lists them, and FILE:desc=N picks some.")

    folding = dict(zip(("rows", "cols"), args.shape or (), strict=False), layout=args.layout)
    if args.chip:
        folding["chip"] = get_chip(args.chip)
    drawn: Dump | Record = chosen
    is_partial = False
    if tiling is not None:
        whole = stitch(chosen, tiling, layout=args.layout)
        lines += _values(whole, whole.matrix(), args)
        is_partial = bool(whole.absent.any())
        drawn, folding = whole, {}
    elif len(chosen) == 1 or _saves_array(args) or args.shape:
        record = only_record(chosen, args.file)
        assert isinstance(record, Record)
        lines += _values(record, _folded(record, args), args)
    lines += [f"{finding.kind}: {finding}" for finding in dump.findings]

    def data() -> dict[str, Any]:
        parts = (
            "findings",
            "damage",
            "faults",
            "budgets",
            "prints",
            "skipped",
            "simulated",
            "summary",
        )
        return {name: json_data_of(getattr(dump, name)) for name in parts} | {
            "records": describe(chosen)
        }

    return Report(_status(dump, is_partial), lines, data, drawn, [folding])


def _saves_array(args: Namespace) -> bool:
    return bool(args.save) and not saves_finding(args)


def _status(dump: Dump, is_partial: bool) -> Exit:
    kinds = {finding.kind for finding in dump.findings}
    if kinds & {"fault", "assert"}:
        return Exit.FAIL
    is_whole = dump and not is_partial and not kinds & {"damage", "overflow"}
    return Exit.PASS if is_whole else Exit.INCONCLUSIVE


def _facts(record: Record) -> dict[str, Any]:
    values = np.asarray(record.values)
    present = values[~record.absent] if np.ma.isMaskedArray(record.values) else values
    numbers = present if present.dtype.kind in "iu" else to_float64(present)
    is_finite = np.isfinite(numbers)
    finite = numbers if is_finite.all() else numbers[is_finite]
    nan = int(np.count_nonzero(np.isnan(numbers))) if len(finite) < len(numbers) else 0
    return {name: getattr(record, name) for name in _FIELDS} | {
        "dtype": record.format.name,
        "count": len(values),
        "min": finite.min().item() if len(finite) else None,
        "max": finite.max().item() if len(finite) else None,
        "nan": nan,
        "inf": len(numbers) - len(finite) - nan,
        "absent": len(values) - len(numbers),
    }


def _listing(records: list[dict[str, Any]]) -> list[str]:
    rows: list[list[object]] = [["#", "desc", "memory", "core", "type", "values", "min", "max", ""]]
    for x in records:
        core = "" if x["core"] is None else core_name(x["core_type"], x["core"])
        remarks = [f"{x[name]:,} {word}" for name, word in _COUNTS.items() if x[name]]
        if x["occurrence"]:
            remarks.append(f"occurrence {x['occurrence']}")
        cells = [x["index"], x["desc"], x["position"], f"{x['source']} {core}".strip(), x["dtype"]]
        cells += [f"{x['count']:,}", _number(x["min"]), _number(x["max"]), ", ".join(remarks)]
        rows.append(["-" if cell is None else cell for cell in cells])
    return table(rows) if records else []


def _number(value: float | None) -> str | None:
    if value is None:
        return None
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _folded(record: Record, args: Namespace) -> Array:
    if args.shape:
        rows, cols = args.shape
        return record.matrix(rows, cols, args.layout, chip=args.chip)
    if record.shape and 0 not in record.shape:
        return record.matrix(layout=args.layout, chip=args.chip)
    if _saves_array(args) and record.memory_layout(args.layout, args.chip).name != "ND":
        raise AscvizError(
            f"{record.name} is not in row order, and states no shape. Give --shape ROWS,COLS to "
            "fold it, or --layout ND to save it in memory order."
        )
    return record.values


def _values(record: Record, values: Array, args: Namespace) -> list[str]:
    """Save the values if asked, and return lines that show the first few."""
    if _saves_array(args):
        if absent_cells(values).any():
            raise AscvizError(
                f"{record.name} has absent cells, which .npy cannot mark. Check the shape, or "
                "give the dump itself to `ascviz compare`."
            )
        with open_atomically(args.save, args.force) as file:
            np.save(file, np.asarray(values))
    corner = values[:CORNER, :CORNER] if values.ndim == 2 else values[None, :CORNER]
    data = np.asarray(corner)
    numbers = (data if data.dtype.kind in "iu" else to_float64(data)).tolist()
    rows = [
        ["-" if absent else _number(number) for number, absent in zip(*row, strict=True)]
        for row in zip(numbers, absent_cells(corner), strict=True)
    ]
    start = "The first values, in memory order (--shape folds them):"
    if values.ndim == 2:
        start = f"The top left of {values.shape[0]} x {values.shape[1]}:"
    return [f"{record.summary} {start}", *table(rows)]
