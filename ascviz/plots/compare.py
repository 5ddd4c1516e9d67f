"""An output's errors under the tile grid, with each standard's verdict and the worst elements."""

import math

import numpy as np

from ..errors import check_choice
from ..hardware import FRACTAL, Array
from ..render import (
    FAINT,
    INK,
    MUTED,
    ORANGE,
    RED,
    SKY,
    YELLOW,
    Axis,
    Boxes,
    Heatmap,
    Layer,
    Panel,
    Picture,
    Points,
    Rules,
    Scale,
    Style,
    bars,
)
from ..schedule import Schedule
from ..verdicts.compare import RELATIVE_EPSILON, Comparison
from ..verdicts.evidence import block_edges, tile_edges
from .dispatch import picture

MEASURES = {
    "tolerance": "error over tolerance",
    "absolute": "absolute error",
    "relative": "relative error",
    "ulp": "error (ULP)",
}
COLUMN, ROW = Axis("column of C"), Axis("row of C")
UNMATCHED = Style("#00c2a0", "inf or NaN on one side only", "x")
_OUTCOMES = {"pass": SKY, "fail": ORANGE, "inconclusive": YELLOW}
# Up to which share of the tolerance a cell has each look. Only a miss is warm.
_BANDS = {
    0.5: Style(FAINT, "under half of the tolerance"),
    1: Style("#6f9fc4", "within the tolerance"),
    4: Style(ORANGE, "past the tolerance"),
    math.inf: Style(RED, "over 4 times the tolerance"),
}


@picture.register
def comparison_picture(
    result: Comparison, *, measure: str = "tolerance", pool: str = "largest"
) -> Picture:
    """`pool` is for the measures other than "tolerance", where a pixel shows its worst cell."""
    label = MEASURES[check_choice("measure", measure, MEASURES)]
    shares = as_matrix(result.share)
    if measure == "tolerance":
        cells = share_cells(shares)
    else:
        errors = result.ulp if measure == "ulp" else result.error
        if measure == "relative":
            errors = errors / (np.abs(np.nan_to_num(result.golden)) + RELATIVE_EPSILON)
        scale = Scale(label, log=True, zero=Style(FAINT, "no error"))
        cells = error_cells(as_matrix(errors), scale, pool)
    layers: list[Layer] = [cells, *tile_grid(shares.shape, result.schedule)]
    places = [np.ravel_multi_index(x.index, result.shape) for x in result.suspects]
    if misses := [place for place in places if shares.flat[place] > 1]:
        rows, cols = np.divmod(np.array(misses), shares.shape[1])
        layers.append(Points(cols + 0.5, rows + 0.5, Style(INK, "worst"), size=13, fill=False))
    heat = Panel(
        label[0].upper() + label[1:], COLUMN, ROW, layers, key="error", width=1.7, height=300
    )

    found = result.metrics
    caption = (
        f"MERE {found.mere:.3g}, MARE {found.mare:.3g}, RMSE {found.rmse:.3g}, at most "
        f"{found.max_ulp:.3g} ULP, cosine {found.cosine:.8g}."
    )
    if misses:
        caption += " See whether the misses follow tiles, rows or columns. av.diagnose says why."
    return Picture([[heat, _standards(result)]], caption, table=result.table)


def share_cells(shares: Array) -> Heatmap:
    """A matrix of `Comparison.share`, cool within the tolerance and warm past it."""
    bands = np.zeros(shares.shape, np.uint8)
    for top in _BANDS:
        bands += shares > top
    unmatched = np.isinf(shares)
    marks = {UNMATCHED: unmatched} if unmatched.any() else {}
    return Heatmap(np.ma.MaskedArray(bands, np.isnan(shares)), list(_BANDS.values()), marks=marks)


def as_matrix(values: Array) -> Array:
    """Any tensor with its last axis across."""
    return values.reshape(-1, values.shape[-1])


def error_cells(errors: Array, scale: Scale, pool: str) -> Heatmap:
    """Errors that are NaN where absent, and inf where an inf or NaN is not matched."""
    unmatched = np.isinf(errors)
    values = np.ma.MaskedArray(np.nan_to_num(errors, posinf=0), np.isnan(errors))
    return Heatmap(
        values, scale, marks={UNMATCHED: unmatched} if unmatched.any() else {}, pool=pool
    )


def tile_grid(shape: tuple[int, ...], schedule: Schedule | None) -> list[Rules]:
    """The edges of the tiles and of the cores' blocks, or of the fractals without a schedule."""
    if schedule is None:
        down, across = (range(FRACTAL, size, FRACTAL) for size in shape)
        return [Rules(across, down, Style(MUTED, "16 x 16 fractal", alpha=0.35, width=1))]
    edges = tile_edges(schedule), block_edges(schedule)
    looks = Style(MUTED, "tile", width=1, dashed=True), Style(INK, "a core's block", width=1)
    return [
        Rules(across[1:-1], down[1:-1], look)
        for (down, across), look in zip(edges, looks, strict=True)
    ]


def _standards(result: Comparison) -> Panel:
    """Only the standard that decides is in full colour."""
    checks = list(result.checks.values())
    layers = []
    for row, check in enumerate(checks):
        look, text = (Style(SKY, alpha=0.35), "met") if check.passed else (Style(FAINT), "not met")
        if check.name == result.standard:
            look, text = Style(_OUTCOMES[result.outcome]), f"{result.outcome} (decides)"
        box = bars([row + 0.5], [1], 0.88, horizontal=True)
        layers.append(Boxes(box, look, texts=[text], tips=[check.detail]))
    names = {row + 0.5: check.name for row, check in enumerate(checks)}
    x, y = Axis("", (0, 1), ticks={}), Axis("", (0, len(checks)), index=True, ticks=names)
    return Panel(f"Standards for {result.dtype}", x, y, layers, key="standards", height=300)
