"""Where an output is wrong, and the measurements that show what the kernel did instead."""

import numpy as np

from ..hardware import Array
from ..render import (
    BLUE,
    FAINT,
    GREY,
    INK,
    MUTED,
    ORANGE,
    RED,
    SKY,
    Axis,
    Boxes,
    Heatmap,
    Layer,
    Line,
    Panel,
    Picture,
    Points,
    Rules,
    Scale,
    Style,
    bars,
    box,
)
from ..sampling import scattered
from ..verdicts.causes import Maps, Origin
from ..verdicts.diagnose import Diagnosis
from .compare import COLUMN, ROW, error_cells, tile_grid
from .dispatch import picture

_MOST_OUTLINES, _MOST_POINTS, _MOST_RINGS = 400, 1500, 8
_HEIGHT = 170
# The histogram's powers of ten. Scores beyond them are counted in the end bars.
_LEAST, _MOST = -3, 6
_BARS_A_DECADE = 4
_SOUND, _SUSPECT = Style(SKY, "within rounding"), Style(RED, "suspect")
_HEALTHY = Style(MUTED, "a healthy kernel", width=1, dashed=True)
_DEPARTURE = Style(INK, "lost or stray", width=1)
_ORIGINS = {
    Origin.RIGHT: (_SOUND, "o"),
    Origin.ALTERED: (Style(ORANGE, "its own line, altered"), "s"),
    Origin.MOVED: (Style(BLUE, "from elsewhere"), "D"),
    Origin.UNTRACED: (Style(GREY, "source not found"), "x"),
}
_CAPTIONS = {
    "rounding": "Every error lies left of the bound, and the lower panels are clean diagonals.",
    "fault": "Above is where the output is wrong. Below, look for what leaves a diagonal.",
    "inconclusive": "The errors alone do not decide this.",
}


@picture.register
def diagnosis_picture(result: Diagnosis, *, pool: str = "largest") -> Picture:
    panels = [[*_errors(result, pool), _scores(result)]]
    caption = _CAPTIONS[result.verdict]
    if result.verdict == "fault" and np.nanmax(result.score, initial=0) <= 1:
        caption = "No error passes the bound, but together they follow this fault's pattern."
    rows, cols = _focus(result)
    if maps := Maps.of(result.evidence, rows, cols):
        panels.append([_k_map(maps), _origins(maps, 0), _origins(maps, 1), _against_exact(maps)])
        if (len(rows), len(cols)) != result.evidence.suspect.shape:
            place = f"C[{rows.start}:{rows.stop}, {cols.start}:{cols.stop}]"
            caption += f" The lower panels were measured in {place}."
    table = [
        ["" if number else heading, line]
        for heading, lines in result.findings.items()
        for number, line in enumerate(lines)
    ]
    return Picture(panels, caption, table=[["Evidence", ""], *table] if table else ())


def _focus(result: Diagnosis) -> tuple[range, range]:
    """Where the main cause was found, or else the worst tile, or else everywhere."""
    if places := result.explanations or result.tiles:
        return places[0].rows, places[0].cols
    m, n = result.evidence.suspect.shape
    return range(m), range(n)


def _errors(result: Diagnosis, pool: str) -> list[Panel]:
    """Batches are stacked in rows."""
    suspect = result.evidence.suspect
    grid = tile_grid(suspect.shape, result.schedule)
    absent = np.isnan(result.score).reshape(suspect.shape)
    with np.errstate(invalid="ignore"):
        errors = np.abs(result.actual - result.expected).reshape(suspect.shape)
    errors = np.where(np.isfinite(errors), errors, np.where(suspect, np.inf, 0))
    errors[absent] = np.nan
    # The scale starts at the typical rounding error, so that rounding stays pale.
    sound = errors[~suspect & (errors > 0)]
    low = float(np.median(sound[:: 1 + sound.size // 4096])) / 2 if sound.size else None
    scale = Scale("|output - exact|", "heat", low, log=True, zero=Style(FAINT, "exact"))
    heat: list[Layer] = [error_cells(errors, scale, pool), *grid]

    kinds = np.ma.MaskedArray(suspect.view(np.uint8), absent)
    marked: list[Layer] = [Heatmap(kinds, [_SOUND, _SUSPECT]), *grid]
    if 0 < len(result.tiles) <= _MOST_OUTLINES:
        outlines = [box(tile.rows, tile.cols) for tile in result.tiles]
        marked.append(Boxes(outlines, Style(BLUE, "suspect tile", width=2), fill=False))
    return [
        Panel("Error", COLUMN, ROW, heat, key="error", link="C", width=1.25),
        Panel("Suspects", COLUMN, ROW, marked, key="suspects", link="C"),
    ]


def _k_map(maps: Maps) -> Panel:
    k, scale = maps.patch.product.k, Scale("how often they met", "diverging", -2, 2)
    heat = Heatmap(maps.meetings, scale, cell=(maps.block, maps.block))
    x, y = Axis("K index of B", (0, k)), Axis("K index of A", (0, k))
    layers: list[Layer] = [heat]
    # One cell of a long K is a speck, so a few departures get a ring each.
    odd = (np.argwhere(np.abs(maps.meetings - np.eye(len(maps.meetings))) > 0.5) + 0.5) * maps.block
    if 0 < len(odd) <= _MOST_RINGS:
        layers.append(Points(odd[:, 1], odd[:, 0], _DEPARTURE, size=9, fill=False))
    return Panel("Which K met which", x, y, layers, key="k", width=1.3, height=_HEIGHT)


def _origins(maps: Maps, axis: int) -> Panel:
    origins, size = maps.origins(axis), maps.patch.product.shape[axis]
    line, operand = (("row", "A"), ("column", "B"))[axis]
    layers: list[Layer] = [Line([0, size - 1], [0, size - 1], _HEALTHY)]
    for kind, (look, marker) in _ORIGINS.items():
        own = origins.kinds == kind
        lines, sources = origins.lines[own], origins.sources[own]
        tips = [
            f"{line} {at}: {look.label}" if np.isnan(x) else f"{line} {at} from {line} {x:.6g}"
            for at, x in zip(lines, sources, strict=True)
        ]
        if own.any():
            heights = np.where(np.isnan(sources), lines, sources)
            layers.append(Points(lines, heights, look, marker=marker, size=4, tips=tips))
    x, y = Axis(f"{line} of C"), Axis(f"{line} of {operand}", index=True)
    return Panel(f"Each {line}'s source", x, y, layers, key=f"{line}s", height=_HEIGHT)


def _against_exact(maps: Maps) -> Panel:
    window = maps.patch.window
    with np.errstate(all="ignore"):
        places = scattered(np.flatnonzero(np.isfinite(window.actual + window.exact)), _MOST_POINTS)
        exact, actual, suspect = (
            x.ravel()[places] for x in (window.exact, window.actual, window.suspect)
        )
    layers: list[Layer] = [
        Points(exact[own], actual[own], look, size=2.5)
        for own, look in ((~suspect, _SOUND), (suspect, _SUSPECT))
        if own.any()
    ]
    ends: Array = np.array([exact.min(), exact.max()]) if len(exact) else np.zeros(2)
    layers.append(Line(ends, ends, _HEALTHY))
    x, y = Axis("exact value"), Axis("output")
    return Panel("Against exact", x, y, layers, key="values", height=_HEIGHT)


def _scores(result: Diagnosis) -> Panel:
    known = ~np.isnan(result.score)
    powers = np.log10(np.clip(result.score[known], 10.0**_LEAST, 10.0**_MOST))
    count = (_MOST - _LEAST) * _BARS_A_DECADE
    places = np.minimum((powers - _LEAST) * _BARS_A_DECADE, count - 1).astype(int)
    total, suspects = (
        np.bincount(x, minlength=count) for x in (places, places[result.suspect[known]])
    )
    middles = _LEAST + (np.arange(count) + 0.5) / _BARS_A_DECADE
    layers: list[Layer] = []
    for heights, look in ((total, _SOUND), (suspects, _SUSPECT)):
        own = heights > 0
        boxes = bars(middles[own], heights[own] - 0.5, 0.9 / _BARS_A_DECADE, start=0.5)
        layers.append(Boxes(boxes, look, tips=[f"{x:,} outputs" for x in heights[own]]))
    layers.append(Rules([0], style=Style(INK, "the bound", dashed=True)))
    ticks = {_LEAST: f"≤1e{_LEAST}", 0: "1", 3: "1000", _MOST: f"≥1e{_MOST}"}
    x = Axis("error / bound on rounding", (_LEAST - 0.5, _MOST + 0.5), ticks=ticks)
    y = Axis("outputs", (0.5, 2 * max(total.max(), 5)), log=True)
    return Panel("Against the bound", x, y, layers, key="scores")
