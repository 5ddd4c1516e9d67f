"""What a tiling puts in L0C and the other buffers, and the map of base blocks that would fit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..hardware import FRACTAL, align, ceil_div
from ..planner import BaseChoices, base_choices, estimate, explain_refusal, refusals
from ..render import (
    BLUE,
    FAINT,
    GREEN,
    INK,
    MUTED,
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
    Scale,
    Style,
    Text,
    bars,
)
from ..tiling import Tiling
from .tiling_estimate import estimate_panels

USED = Style(BLUE, "used")
NOT_IN_TAIL = Style(SKY, "used, except by the last tile")
PADDED = Style(ORANGE, "padding", "/")
SECOND = Style(GREEN, "second buffer")
FREE = Style(FAINT, "free")
OVERFLOW = Style(RED, "does not fit", "x")
PARTS = {"second buffer": SECOND, "bias": Style(PINK, "bias")}
COST = Scale("time over the best choice's", low=1, high=2)
ILLEGAL = {
    "L0C": Style("#9aa0a8", "overflows L0C", "/"),
    "extent": Style(PAPER, "beyond M or N", "."),
    "BT": Style("#d9b8cb", "overflows the bias table", "x"),
    "L0A": Style("#c9b99b", "overflows L0A", "\\"),
    "L0B": Style("#e3c3ad", "overflows L0B", "x"),
}
MAX_GRID_LINES = 4096


def occupancy_picture(t: Tiling, k_shift: bool, banner: Banner, **fixed: int | None) -> Picture:
    """`fixed` has the `cores`, `base_k` and `db_l0c` that the map's choices keep."""
    choices, refused = base_choices(t, **fixed), refusals(t)
    nearest = choices.nearest(t.base_m, t.base_n) if refused else None
    advice = ""
    if nearest and nearest != (t.base_m, t.base_n):
        advice = "The nearest legal choice is {} x {}.".format(*nearest)
        label = "nearest: {} x {}".format(*nearest)
        banner = replace(banner, findings={label: advice, **banner.findings})
    elif refused:
        nearest, advice = None, explain_refusal(t, ()).strip()
    banner = replace(banner, detail=f"{advice} {banner.detail}".strip())
    rows = [[_l0c(t), _choices(t, choices, nearest)], [_buffers(t)]]
    if t.valid:
        rows[1].append(estimate_panels(estimate(t, k_shift=k_shift))[0])
    listed = [[v.severity, v.rule, v.message] for v in t.violations()]
    return Picture(
        rows,
        "Each cell of L0C is a 16 x 16 fractal. A larger base block reads A and B fewer times, so "
        "the fast choices lie along the L0C limit, unless they leave cores idle.",
        table=[["severity", "rule", "cause"], *listed] if listed else (),
        heading=f"{t.summary} {advice}".strip(),
        banner=banner,
    )


def _l0c(t: Tiling) -> Panel:
    """L0C in address order, down each column of fractals, so that the tile keeps its shape."""
    use, fractal_bytes = t.occupancy()["L0C"], t.l0c_dtype.nbytes(FRACTAL**2)
    height, width = (align(max(size, 1), FRACTAL) for size in (t.base_m, t.base_n))
    room, taken = use.capacity // fractal_bytes, use.used // fractal_bytes
    per_column = height // FRACTAL

    def fractals(start: int, stop: int) -> Iterator[tuple[int, int, int, int]]:
        (left, top), (right, bottom) = divmod(start, per_column), divmod(stop, per_column)
        cells = [(left, top, left + 1, per_column if right > left else bottom)]
        if right > left:
            cells += [(left + 1, 0, right, per_column), (right, 0, right + 1, bottom)]
        for x0, y0, x1, y1 in cells:
            if start < stop and x0 < x1 and y0 < y1:
                yield x0 * FRACTAL, y0 * FRACTAL, x1 * FRACTAL, y1 * FRACTAL

    rows, last_rows = _tile_extents(t.m, t.single_core_m, t.base_m)
    cols, last_cols = _tile_extents(t.n, t.single_core_n, t.base_n)
    padded = align(last_cols, FRACTAL), align(last_rows, FRACTAL)
    full, last = (0, 0, cols, rows), (0, 0, last_cols, last_rows)
    right = FRACTAL * ceil_div(max(room, taken, 1), per_column)
    layers: list[Layer] = [
        Boxes(list(fractals(taken, room)), FREE),
        Boxes([] if (cols, rows) == (width, height) else [(0, 0, width, height)], PADDED),
        Boxes([] if full == last else [full], NOT_IN_TAIL),
        Boxes([] if padded == last[2:] else [(0, 0, *padded)], PADDED),
        Boxes([last], USED),
        Boxes(list(fractals(per_column * width // FRACTAL, taken)), SECOND),
        Boxes(list(fractals(room, taken)), OVERFLOW),
    ]
    if max(right, height) <= FRACTAL * MAX_GRID_LINES:
        across, down = (np.arange(0, end, FRACTAL) for end in (right, height))
        layers.append(Rules(across, down, Style(PAPER, width=1)))
    title = f"L0C: {taken:,} of {room:,} {t.l0c_dtype} fractals, for {t.base_m} x {t.base_n}"
    x = Axis("columns, through the whole buffer", (0, right), index=True)
    y = Axis("rows (baseM)", (0, height), index=True)
    return Panel(title, x, y, layers, key="l0c", width=1.25, height=270)


def _tile_extents(whole: int, single: int, base: int) -> tuple[int, int]:
    """Along one axis: the extent of the first tile of C, and of the last."""
    single, base = max(single, 1), max(base, 1)
    last_block = (whole - 1) % single + 1
    return min(whole, single, base), (last_block - 1) % base + 1


def _buffers(t: Tiling) -> Panel:
    buffers, limiting = t.occupancy(), t.limiting_buffer
    layers: list[Layer] = []
    for row, use in enumerate(buffers.values()):
        layers.append(Boxes(bars([row], [100], horizontal=True), FREE, tips=[str(use)]))
        start = 0.0
        for label, size in use.parts:
            share, tip = 100 * size / use.capacity, f"{use}\n{use.formula}\n{label}: {size:,} bytes"
            bar = bars([row], [share], start=start, horizontal=True)
            look = PARTS.get(label, USED)
            # The label keeps to the part that fits, clear of the overflow's hatch.
            fits = bars([row], [np.clip(100 - start, 0, share)], start=start, horizontal=True)
            layers += [Boxes(bar, look, tips=[tip]), Boxes(fits, look, texts=[label], tips=[tip])]
            layers.append(Boxes(bar, Style(PAPER, width=1), fill=False))
            start += share
        if not use.fits:
            layers.append(Boxes(bars([row], [start - 100], start=100, horizontal=True), OVERFLOW))
        size_text = f"{use.used / 1024:,.4g} of {use.capacity / 1024:g} KiB"
        color = INK if use.name == limiting.name else MUTED
        layers.append(Text(max(start, 100), row, size_text, color, "left", (5, 0)))
    names = ["bias table" if name == "BT" else name for name in buffers]
    return Panel(
        f"Limited by {names[list(buffers).index(limiting.name)]}, at {limiting.fraction:.0%}",
        Axis("% of the buffer", (0, 145 * max(limiting.fraction, 1))),
        Axis("", (-0.6, len(names) - 0.4), index=True, ticks=dict(enumerate(names))),
        layers,
        key="buffers",
        width=1.25,
        height=110,
    )


def _choices(t: Tiling, choices: BaseChoices, nearest: tuple[int, int] | None) -> Panel:
    illegal = {
        ILLEGAL.get(rule, Style(MUTED, f"breaks the {rule} rule")): choices.rule == rule
        for rule in np.unique(choices.rule[choices.rule != ""]).tolist()
    }
    low, high = choices.sizes[0] - FRACTAL / 2, choices.sizes[-1] + FRACTAL / 2
    cells = Heatmap(
        np.nan_to_num(choices.cost, nan=1), COST, blanks=illegal, origin=(low, low), cell=(16, 16)
    )
    layers: list[Layer] = [cells]
    marked = [((t.base_m, t.base_n), Style(RED, "this tiling"), "o")]
    marked += [(nearest, Style(GREEN, "nearest legal"), "D")] if nearest else []
    for place, style, marker in marked:
        y, x = np.clip(place, low + 8, high - 8)
        layers.append(Points([x], [y], Style("#ffffff"), marker=marker, size=14))
        layers.append(Points([x], [y], style, marker=marker, size=9))
    x_axis, y_axis = Axis("baseN", (low, high)), Axis("baseM", (low, high))
    return Panel("Choices of base block", x_axis, y_axis, layers, key="choices", height=270)
