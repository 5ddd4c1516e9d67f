"""One row at every position, or in batches of several sizes, with the remedy off and on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ..errors import check_int, check_pair
from ..hardware import Array
from ..render import Axis, Boxes, Heatmap, Layer, Panel, Picture, Points, Rules, Scale, Style, style
from ..schedule import Determinism, Sum, run_indices
from ..studies.consistency import BatchConsistency, RowConsistency
from ..wording import counted
from .bits import bits_panel
from .dispatch import picture
from .levels import core_outlines, level_title, off_and_on, picked, study_banner, ulp_map

Consistency: TypeAlias = RowConsistency | BatchConsistency


def both_levels(study: Consistency) -> tuple[Consistency, Consistency]:
    """The study without, and with, the level that makes its rows equal."""
    if isinstance(study, RowConsistency):
        return off_and_on(study, Determinism.STRONG_CONSISTENCY)
    return off_and_on(study, Determinism.BATCH_CONSISTENCY)


def telling_pick(study: Consistency) -> tuple[tuple[int, int], int]:
    """Two cases and a column that differ, if any do: the largest difference from the first case."""
    off = both_levels(study)[0]
    kind, col = np.unravel_index(off.class_ulp.argmax(), off.class_ulp.shape)
    alike = np.flatnonzero(off.classes == 0)
    first = alike[(len(alike) - 1) // 2]
    unlike = np.flatnonzero(off.classes == kind) if kind else alike[-1:]
    return (int(first), int(unlike[len(unlike) // 2])), int(col)


def case_name(study: Consistency, case: int) -> str:
    return f"row {case}" if isinstance(study, RowConsistency) else f"M = {study.sizes[case]}"


@picture.register
def consistency_picture(
    result: RowConsistency | BatchConsistency,
    rows: tuple[int, int] | None = None,
    col: int | None = None,
    pool: str = "largest",
    cured: bool = False,
) -> Picture:
    """`rows` are two positions (or indices into the batch sizes) to compare in column `col`.

    Their bits are those without the remedy, or with `cured` those with it.
    """
    off, on = both_levels(result)
    cases, width = len(off.classes), off.outputs.shape[1]
    default_rows, default_col = telling_pick(result)
    pair = default_rows if rows is None else check_pair("rows", rows, (cases, cases))
    col = default_col if col is None else check_int("col", col, 0, width - 1)
    names = [case_name(off, case) for case in pair]
    maps = [
        _map(study, key, pool, picked(list(pair), col)) for key, study in (("off", off), ("on", on))
    ]
    orders = [_k_orders(study, key, pair, col) for key, study in (("k off", off), ("k on", on))]
    shown = on if cured else off
    values = [shown.outputs[shown.classes[case], col] for case in pair]
    caption = (
        "Every row of A is the same, so every row of C should be. Both sides repeat exactly from "
        "run to run; on the left, the K order depends on which core owns the row."
        if isinstance(result, RowConsistency)
        else "The row and B never change; only the batch around the row does. On the left each "
        "batch size gets its own K split, and with it its own rounding."
    )
    if off.distinct == 1 or not off.launch.level:
        caption = "Each line is the same row of A. Colour marks outputs that differ from the first."
    bits = bits_panel(f"Column {col} at level {shown.launch.level:d}", names, values)
    where = f"in batches of {counted(cases, 'size')}"
    if isinstance(result, RowConsistency):
        where = f"at {counted(cases, 'position')}"
    banner = study_banner(
        f"one row {where} on a simulated {result.launch.chip}",
        result.distinct,
        on.launch.level if on.distinct == 1 else None,
        result.launch.kernel,
        result.summary,
    )
    return Picture([maps, orders, [bits]], caption, banner=banner)


def _map(study: Consistency, key: str, pool: str, rings: list[Points]) -> Panel:
    layers: list[Layer] = [*_bands(study, f"distance from {case_name(study, 0)} (ULP)", pool)]
    if isinstance(study, RowConsistency):
        y = Axis("position of the row")
        layers.append(core_outlines(study.launch.schedule))
    else:
        cases = zip(study.sizes, study.slices, strict=True)
        ticks = {at + 0.5: f"{size} ({slices})" for at, (size, slices) in enumerate(cases)}
        y = Axis("batch size M (K slices)", ticks=ticks)
        layers.append(Rules(y=range(1, len(ticks)), style=Style(style.PAPER, width=2)))
    title = level_title(study.launch, study.distinct)
    return Panel(title, Axis("column of C"), y, [*layers, *rings], key=key, link="C", height=200)


def _bands(study: Consistency, label: str, pool: str) -> Iterator[Heatmap]:
    """The cases' distances, with one line of cells for each band of cases that gave equal rows."""
    tops = np.flatnonzero(np.diff(study.classes, prepend=-1))
    heights = np.diff(tops, append=len(study.classes))
    for alike in np.split(np.arange(len(tops)), np.flatnonzero(np.diff(heights)) + 1):
        lines = ulp_map(study.class_ulp[study.classes[tops[alike]]], label, pool)
        yield replace(lines, origin=(0, int(tops[alike[0]])), cell=(1, int(heights[alike[0]])))


def _sum_of(study: Consistency, case: int, col: int) -> Sum:
    if isinstance(study, RowConsistency):
        return study.launch.schedule.block_at(case, col).sum
    return study.jobs[case].launch.schedule.block_at(0, col).sum


def _visited(total: Sum) -> Array:
    return np.concatenate([run_indices(run) for part in total.partials for run in part.runs])


def _k_orders(study: Consistency, key: str, pair: tuple[int, int], col: int) -> Panel:
    sums = [_sum_of(study, case, col) for case in pair]
    k = study.launch.k
    layers: list[Layer] = [
        Heatmap(np.stack(list(map(_visited, sums))), Scale("K index", low=0, high=k - 1))
    ]
    for line, total in enumerate(sums):
        ends = np.cumsum([len(part) for part in total.partials])
        spans = [
            (end - len(part), line, end, line + 1)
            for end, part in zip(ends, total.partials, strict=True)
        ]
        tips = [
            f"core {part.core} sums K "
            + ", then ".join(f"{run[0]} to {run[-1]}" for run in part.runs[:8])
            for part in total.partials
        ]
        layers.append(
            Boxes(spans, Style(style.INK, "one partial sum", width=1), fill=False, tips=tips)
        )
    verdict = "the same" if sums[0].order == sums[1].order else "different"
    return Panel(
        f"K orders at level {study.launch.level:d}: {verdict}",
        Axis("products added so far"),
        Axis(ticks={line + 0.5: case_name(study, case) for line, case in enumerate(pair)}),
        layers,
        key=key,
        link="K",
        height=48,
    )
