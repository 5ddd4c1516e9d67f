"""Where an output is wrong, and how its errors stand against the bound on rounding."""

import numpy as np

from ..render.model import Axis, Boxes, Heatmap, Layer, Panel, Picture, Rules, Scale, bars, box
from ..render.style import BLUE, FAINT, INK, RED, SKY, Style
from ..verdicts.diagnose import Diagnosis
from .compare import COLUMN, ROW, error_cells, tile_grid
from .dispatch import picture

_MOST_OUTLINES = 400
# The histogram's powers of ten. Scores beyond them are counted in the end bars.
_LEAST, _MOST = -3, 6
_BARS_A_DECADE = 4
_SOUND, _SUSPECT = Style(SKY, "within rounding"), Style(RED, "suspect")
_CAPTIONS = {
    "rounding": "Every error lies left of the line, and none keeps to a tile.",
    "fault": "Look at the shape of the suspects: a tile, an edge or all of C.",
    "inconclusive": "The errors alone do not decide this.",
}


@picture.register
def diagnosis_picture(result: Diagnosis, *, pool: str = "largest") -> Picture:
    grid = tile_grid(result.suspect.shape, result.schedule)
    with np.errstate(invalid="ignore"):
        errors = np.abs(result.actual - result.expected)
    errors = np.where(np.isfinite(errors), errors, np.where(result.suspect, np.inf, 0))
    errors[np.isnan(result.score)] = np.nan
    # The scale starts at the typical rounding error, so that rounding stays pale.
    sound = errors[~result.suspect & (errors > 0)]
    low = float(np.median(sound[:: 1 + sound.size // 4096])) / 2 if sound.size else None
    scale = Scale("|output - exact|", "heat", low, log=True, zero=Style(FAINT, "exact"))
    heat: list[Layer] = [error_cells(errors, scale, pool), *grid]

    kinds = np.ma.MaskedArray(result.suspect.view(np.uint8), np.isnan(result.score))
    marked: list[Layer] = [Heatmap(kinds, [_SOUND, _SUSPECT]), *grid]
    if 0 < len(result.tiles) <= _MOST_OUTLINES:
        outlines = [box(tile.rows, tile.cols) for tile in result.tiles]
        marked.append(Boxes(outlines, Style(BLUE, "suspect tile", width=2), fill=False))
    panels = [
        Panel("Error", COLUMN, ROW, heat, key="error", link="C", width=1.25),
        Panel("Suspects", COLUMN, ROW, marked, key="suspects", link="C"),
        _scores(result),
    ]
    caption = _CAPTIONS[result.verdict]
    if result.verdict == "fault" and np.nanmax(result.score, initial=0) <= 1:
        caption = "No error passes the bound, but together they follow this fault's pattern."
    rows = [
        [heading * (number == 0), line]
        for heading, lines in result.findings.items()
        for number, line in enumerate(lines)
    ]
    return Picture([panels], caption, table=[["Evidence", ""], *rows] if rows else ())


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
