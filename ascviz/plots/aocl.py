"""AOCL-DLP: each thread's share of C, the order along K, and what changes a row's bits."""

from collections.abc import Sequence

import numpy as np

from ..render import (
    BLUE,
    FAINT,
    GREY,
    INK,
    RED,
    Axis,
    Boxes,
    Heatmap,
    Layer,
    Panel,
    Picture,
    Rules,
    Scale,
    Style,
    bars,
    box,
    core_color,
)
from ..sim.aocl import Advice, Consistency, GemmPlan, Threads
from .dispatch import picture

# K indices in the close-up: two rounds of the widest path.
CLOSE_UP = 64
OBEYED, OVERRIDDEN = Style(BLUE, "obeyed"), Style(GREY, "overridden", "/")


@picture.register
def _(result: GemmPlan) -> Picture:
    settings = [_settings(result.threads)] if len(result.threads.settings) > 1 else []
    return Picture(
        [[_shares(result), *settings], [_spans(result), _turns(result)]],
        "Threads divide M and N, and each sums the whole of K in the same order, so they change "
        "no bit. The path along K follows the shape, and that does.",
        table=_table(result.advice),
    )


@picture.register
def _(result: Threads) -> Picture:
    return Picture(
        [[_settings(result)]],
        "The top setting wins, whatever the others ask for.",
        table=_table(result.advice),
        heading=result.headline,
    )


@picture.register
def _(result: Consistency) -> Picture:
    sizes, counts, n = result.outputs.shape
    scale = Scale(
        "distance from the last batch (ULP)", "heat", log=True, zero=Style(FAINT, "equal")
    )
    labels = [
        f"M = {m}, {count} {'threads' if count > 1 else 'thread'}"
        for m in result.sizes
        for count in result.threads
    ]
    layers: list[Layer] = [
        Heatmap(result.ulp.reshape(-1, n), scale),
        Rules(y=range(counts, sizes * counts, counts), style=Style(INK, width=1)),
    ]
    cases = Axis(ticks={place + 0.5: label for place, label in enumerate(labels)})
    panel = Panel("One row's result", Axis("column"), cases, layers, height=17 * len(labels) + 20)
    return Picture(
        [[panel]],
        "Rows between two lines differ only in their threads, and are equal. A batch that takes "
        "another path gives other bits.",
        table=[["batch size", *map(str, result.sizes)], ["path", *result.paths]],
    )


def _shares(plan: GemmPlan) -> Panel:
    by_color: dict[str, list[int]] = {}
    for thread in plan.shares:
        by_color.setdefault(core_color(thread), []).append(thread)
    layers: list[Layer] = [
        Boxes(
            [box(*plan.shares[thread]) for thread in threads],
            Style(color),
            texts=[str(thread) for thread in threads],
            tips=[_tip(thread, *plan.shares[thread]) for thread in threads],
        )
        for color, threads in by_color.items()
    ]
    edges = [box(*share) for share in plan.shares.values()]
    layers.append(Boxes(edges, Style(INK, "one thread's share, by number", width=1), fill=False))
    x, y = Axis("column", (0, plan.n), index=True), Axis("row", (0, plan.m), index=True)
    title = f"C: {len(plan.shares)} of {plan.threads.count} threads have work"
    return Panel(title, x, y, layers, key="C", height=200)


def _tip(thread: int, rows: range, cols: range) -> str:
    return f"thread {thread}: rows {rows[0]} to {rows[-1]}, columns {cols[0]} to {cols[-1]}"


def _settings(threads: Threads) -> Panel:
    settings, cores = threads.settings, threads.cores
    shapes = bars(np.arange(len(settings)) + 0.5, (s.count for s in settings), horizontal=True)
    tips = [f"{setting.name}: {setting}" for setting in settings]
    layers: list[Layer] = [Boxes(shapes[:1], OBEYED, texts=[str(settings[0])], tips=tips[:1])]
    if tips[1:]:
        layers.append(Boxes(shapes[1:], OVERRIDDEN, tips=tips[1:]))
    if cores:
        layers.append(Rules(x=[cores], style=Style(RED, "physical cores", dashed=True)))
    names = {place + 0.5: setting.name for place, setting in enumerate(settings)}
    x = Axis("threads", (0, max(cores or 0, *(s.count for s in settings)) + 1), index=True)
    y = Axis("", (0, len(settings)), index=True, ticks=names)
    return Panel("Settings, by priority", x, y, layers, key="settings", height=32 * len(settings))


def _spans(plan: GemmPlan) -> Panel:
    spans = plan.order.spans
    shapes = [box(range(1), span) for span in spans]
    tips = [f"K {span[0]} to {span[-1]}" for span in spans]
    layers = [
        Boxes(shapes, Style(FAINT), texts=[str(len(span)) for span in spans], tips=tips),
        Boxes(shapes, Style(INK, "summed apart, then added", width=1), fill=False),
    ]
    x, y = Axis("K index", (0, plan.order.depth), index=True), Axis("", (0, 1), ticks={})
    return Panel("Blocks of K", x, y, layers, key="blocks", height=40)


def _turns(plan: GemmPlan) -> Panel:
    lanes = plan.order.dealt[0]
    turns = np.ma.masked_all((len(lanes), min(len(plan.order.spans[0]), CLOSE_UP)), np.int32)
    for lane, ks in enumerate(lanes):
        for turn, k in enumerate(ks[:CLOSE_UP]):
            if k < CLOSE_UP:
                turns[lane, k] = turn
    others = {Style(FAINT, "another accumulator's"): np.ma.getmaskarray(turns)}
    cells = Heatmap(turns.filled(0), Scale("turn"), blanks=others, numbers=True)
    y = Axis(
        "accumulator", ticks={i + 0.5: str(i) for i in range(0, len(lanes), 1 + len(lanes) // 5)}
    )
    height = max(80, 8 * len(lanes))
    return Panel("The first products, in turn", Axis("K index"), y, [cells], key="K", height=height)


def _table(advice: Sequence[Advice]) -> list[list[str]]:
    rows = [[each.problem, each.remedy] for each in advice]
    return [["what to notice", "what to do"], *rows] if rows else []
