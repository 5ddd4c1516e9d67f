"""A Schedule's layout: A, B and C cut into blocks and tiles, coloured by core."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ..errors import AscvizError, check_int
from ..hardware import FRACTAL, align, ceil_div
from ..render import (
    FAINT,
    INK,
    PADDING,
    Axis,
    Boxes,
    Layer,
    Panel,
    Picture,
    Points,
    Rules,
    Style,
    bars,
    box,
    core_color,
)
from ..schedule import Block, Schedule
from .dispatch import picture
from .tiling_walk import MAX_STEPPED_TILES, Itinerary, Progress, k_spans, runs_by_core

MAX_BLOCKS = 32_768
MAX_EXTENT = 2**22
MAX_CORES = 4096
FADED = 0.3

# Dark enough to show on the core colours, and light enough for a dark theme's legend.
_EDGE = "#5b626c"
BLOCK_EDGE = Style(_EDGE, "core's block", width=2)
TILE_EDGE = Style(_EDGE, "base block", width=0.6, alpha=0.8)
SLICE_EDGE = Style(_EDGE, "edge of a partial sum", width=1.2, dashed=True)
TAIL = Style("#ffffff", "tail tile", ".", alpha=0.1)
START = Style(_EDGE, "K loop starts here")
IDLE = Style(FAINT, "idle core", "x")
NOW = Style(INK, "in work at this step", width=2)

Box = tuple[float, float, float, float]


def check_drawable(m: int, n: int, k: int, blocks: int) -> None:
    """Refuse a layout that would take too long to build and be too fine to see."""
    if max(m, n, k) > MAX_EXTENT or blocks > MAX_BLOCKS:
        raise AscvizError(
            f"A layout shows up to {MAX_BLOCKS:,} blocks and {MAX_EXTENT:,} along each axis, and "
            f"this has {blocks:,} in {m:,} x {n:,} x {k:,}. Use larger blocks or a smaller shape."
        )


def walk_of(schedule: Schedule) -> Itinerary:
    """A user's schedule in steps of an eighth of its longest partial sum."""
    check_drawable(schedule.m, schedule.n, schedule.k, len(schedule.blocks))
    longest = max(len(partial) for block in schedule.blocks for partial in block.sum.partials)
    return Itinerary(schedule, ceil_div(longest, 8))


@picture.register
def schedule_picture(result: Schedule, step: int = 0) -> Picture:
    """`step`, from 1, shows where each core is at that step. 0 shows the whole layout."""
    return replace(layout(walk_of(result), step), heading=describe(result))


def describe(schedule: Schedule) -> str:
    most = max(len(block.sum.partials) for block in schedule.blocks)
    sums = "one partial sum" if most == 1 else f"up to {most:,} partial sums"
    order = ", added as they arrive, so runs can differ" if schedule.can_vary else ""
    return (
        f"The {schedule.name} schedule for {schedule.m} x {schedule.n} x {schedule.k}: "
        f"{len(schedule.blocks):,} block(s) on {len(schedule.cores)} core(s). "
        f"Each output is {sums}{order}."
    )


def layout(walk: Itinerary, step: int = 0, cores: int = 0, k_unit: int = 1) -> Picture:
    """B above C and A beside it, with the work of each of `cores` cores in the corner."""
    s = walk.schedule
    step = check_int("step", step, 0, walk.steps)
    progress = list(walk.at(step)) if step else []
    rows, cols, depth = align(s.m, FRACTAL), align(s.n, FRACTAL), align(s.k, k_unit)
    m_axis = Axis("M (rows)", (0, rows), index=True)
    n_axis = Axis("N (columns)", (0, cols), index=True)
    k_axis = Axis("K", (0, depth), index=True)
    starts = () if step else _shifted_starts(s)
    a = [*_operand(s, progress, "rows"), *starts, _padding(s.k, s.m, depth, rows)]
    b = [*map(_transposed, _operand(s, progress, "cols")), _padding(s.n, s.k, cols, depth)]
    c = [*_output(s, progress), _padding(s.n, s.m, cols, rows)]
    caption = (
        "Each colour is a core. A and B take the colour of the first core that reads them. Where "
        "K is split, the strip under a block of C lists the cores whose partial sums it adds."
    )
    if step:
        caption = (
            f"Step {step:,} of {walk.steps:,}. In each step a core takes the next {walk.chunk} of "
            "K for one tile. Bright parts are finished or in work."
        )
    return Picture(
        [
            [_work(walk, cores), Panel("B", n_axis, k_axis, b, key="b", height=96)],
            [
                Panel("A", k_axis, m_axis, a, key="a", height=180),
                Panel("C = A @ B", n_axis, m_axis, c, key="c", height=180),
            ],
        ],
        caption,
        wrap=False,
    )


def _work(walk: Itinerary, cores: int) -> Panel:
    count = max(cores, check_int("A core number", max(walk.jobs), 0, MAX_CORES) + 1)
    busiest = max(map(walk.work, walk.jobs))
    idle = [core for core in range(count) if core not in walk.jobs]
    layers = [Boxes(bars(idle, [100] * len(idle)), IDLE, tips=[f"core {c}: idle" for c in idle])]
    for core in walk.jobs:
        work = walk.work(core)
        bar, tip = bars([core], [100 * work / busiest]), f"core {core}: {work:,} multiply-adds"
        layers.append(Boxes(bar, Style(core_color(core)), tips=[tip]))
    x = Axis("core", (-0.6, count - 0.4), ticks={core: str(core) for core in range(count)})
    title = f"Work of each core: {len(walk.jobs)} busy, {len(idle)} idle"
    return Panel(title, x, Axis("% of busiest", (0, 104)), layers, key="cores", height=96)


def by_core(
    boxes: Iterable[tuple[int, Box]], alpha: float = 1, labels: Mapping[Any, str] | None = None
) -> Iterator[Boxes]:
    """One layer for each core, in its colour."""
    grouped = defaultdict(list)
    for core, place in boxes:
        grouped[core].append(place)
    for core, places in grouped.items():
        texts = [labels[place] for place in places] if labels else ()
        yield Boxes(places, Style(core_color(core), alpha=alpha), texts=texts)


def _operand(s: Schedule, progress: Sequence[Progress], side: str) -> Iterator[Layer]:
    """A, with K along x. `side` is "rows", or "cols" for B before it is turned."""
    first = {getattr(block, side): block for block in reversed(s.blocks)}
    read = [
        (core, box(span, k))
        for span, block in first.items()
        for core, runs in runs_by_core(block.sum.partials).items()
        for k in k_spans(runs)
    ]
    yield from by_core(read, FADED if progress else 1)
    size = s.tile[side == "cols"] if s.tile else MAX_EXTENT
    yield Rules(y=_edges(first, size), style=replace(TILE_EDGE, label=""))
    yield Rules(y=[span.start for span in first], style=replace(BLOCK_EDGE, label=""))
    partials = [(span, p) for span, block in first.items() for p in block.sum.partials]
    cuts = {k.start for _, partial in partials for k in k_spans(partial.runs)[:1]} - {0}
    yield Rules(
        x=sorted(cuts), style=SLICE_EDGE if side == "rows" else replace(SLICE_EDGE, label="")
    )
    now = [(p.core, box(getattr(p.tile, side), k)) for p in progress if p.tile for k in p.k_spans]
    yield from by_core(reversed(now))
    yield Boxes([place for _, place in now], replace(NOW, label="", width=1), fill=False)


def _shifted_starts(s: Schedule) -> Iterator[Points]:
    """Where each core enters K, if some do not start at the beginning. One lane for each block."""
    starts = {
        partial.core: (partial, block.rows.start + len(block.rows) * _middle(block.cols) / s.n)
        for block in reversed(s.blocks)
        for partial in block.sum.partials[::-1]
    }
    if any(len(partial.runs) > 1 for partial, _ in starts.values()):
        ks = [partial.runs[0][0] for partial, _ in starts.values()]
        tips = [f"core {core} starts at K = {k}" for core, k in zip(starts, ks, strict=True)]
        yield Points(ks, [y for _, y in starts.values()], START, marker="D", tips=tips)


def _middle(span: range) -> float:
    return (span.start + span.stop) / 2


def _transposed(layer: Layer) -> Layer:
    if isinstance(layer, Boxes):
        return replace(layer, boxes=np.reshape(layer.boxes, (-1, 4))[:, [1, 0, 3, 2]])
    return replace(layer, x=layer.y, y=layer.x) if isinstance(layer, Rules) else layer


def _output(s: Schedule, progress: Sequence[Progress]) -> Iterator[Layer]:
    places = [box(block.rows, block.cols) for block in s.blocks]
    owners = [block.cores for block in s.blocks]
    firsts = [(cores[0], place) for cores, place in zip(owners, places, strict=True)]
    if progress:
        yield from by_core(firsts, FADED)
        # Cores that share a tile hold the same object. The first of them colours it.
        begun = {id(t): (p.core, t) for p in progress[::-1] for t in (*p.done, p.tile) if t}
        yield from by_core((core, box(t.rows, t.cols)) for core, t in begun.values())
    else:
        labels = dict(zip(places, map(core_list, owners), strict=True))
        yield from by_core(firsts, labels=labels)
    yield Boxes([tail for block in s.blocks for tail in _tails(block, s.tile)], TAIL)
    yield from _tile_edges(s)
    yield from by_core(part for pair in zip(owners, places, strict=True) for part in _strip(*pair))
    yield Boxes(places, BLOCK_EDGE, fill=False)
    yield Boxes([box(p.tile.rows, p.tile.cols) for p in progress if p.tile], NOW, fill=False)


def core_list(cores: Sequence[int]) -> str:
    if len(cores) > 4:
        return f"{cores[0]}, {cores[1]}, ... {cores[-1]}"
    return ", ".join(map(str, cores))


def _strip(cores: Sequence[int], place: Box) -> Iterator[tuple[int, Box]]:
    x0, y0, x1, y1 = place
    width = (x1 - x0) / len(cores)
    for index, core in enumerate(cores if len(cores) > 1 else ()):
        yield core, (x0 + index * width, y1 - (y1 - y0) / 7, x0 + (index + 1) * width, y1)


def _tails(block: Block, tile: tuple[int, int] | None) -> Iterator[Box]:
    rows, cols = block.rows, block.cols
    height, width = tile or (1, 1)
    whole_rows, whole_cols = len(rows) - len(rows) % height, len(cols) - len(cols) % width
    for down, across in ((rows[whole_rows:], cols), (rows[:whole_rows], cols[whole_cols:])):
        if down and across:
            yield box(down, across)


def _tile_edges(s: Schedule) -> Iterator[Layer]:
    if s.tile:
        rows, cols = {block.rows for block in s.blocks}, {block.cols for block in s.blocks}
        if len(rows) * len(cols) == len(s.blocks):
            yield Rules(_edges(cols, s.tile[1]), _edges(rows, s.tile[0]), TILE_EDGE)
        else:
            tiles = islice(s.tiles(), MAX_STEPPED_TILES)
            yield Boxes([box(t.rows, t.cols) for t in tiles], TILE_EDGE, fill=False)


def _edges(spans: Iterable[range], size: int) -> np.typing.NDArray[np.int64]:
    return np.concatenate([np.arange(span.start, span.stop, size) for span in spans])


def _padding(width: int, height: int, padded_width: int, padded_height: int) -> Boxes:
    strips = (width, 0, padded_width, padded_height), (0, height, width, padded_height)
    return Boxes([(x0, y0, x1, y1) for x0, y0, x1, y1 in strips if x0 < x1 and y0 < y1], PADDING)
