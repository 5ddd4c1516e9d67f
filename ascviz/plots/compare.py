"""An output's errors under the tile grid, with each standard's verdict and the worst elements."""

import numpy as np

from ..errors import check_choice
from ..hardware import FRACTAL, Array
from ..render.model import Axis, Boxes, Heatmap, Layer, Panel, Picture, Points, Rules, Scale, bars
from ..render.style import FAINT, INK, MUTED, ORANGE, SKY, Style
from ..schedule import Schedule
from ..verdicts.compare import Comparison
from ..verdicts.compare.metrics import RELATIVE_EPSILON
from ..verdicts.diagnose.grid import Grid
from .dispatch import picture

MEASURES = {"absolute": "absolute error", "relative": "relative error", "ulp": "error (ULP)"}
COLUMN, ROW = Axis("column of C"), Axis("row of C")
UNMATCHED = Style("#00c2a0", "inf or NaN on one side only", "x")
_VERDICTS = {True: Style(SKY, "passes"), False: Style(ORANGE, "fails")}


@picture.register
def comparison_picture(
    result: Comparison, *, measure: str = "absolute", pool: str = "largest"
) -> Picture:
    label = MEASURES[check_choice("measure", measure, MEASURES)]
    errors = result.ulp if measure == "ulp" else result.error
    if measure == "relative":
        errors = errors / (np.abs(np.nan_to_num(result.golden)) + RELATIVE_EPSILON)
    errors = as_matrix(errors)
    scale = Scale(label, "heat", log=True, zero=Style(FAINT, "no error"))
    places = [np.ravel_multi_index(x.index, result.error.shape) for x in result.worst]
    rows, cols = np.divmod(np.array(places, int), errors.shape[1])
    layers: list[Layer] = [
        error_cells(errors, scale, pool),
        *tile_grid(errors.shape, result.schedule),
    ]
    if result.worst:
        layers.append(Points(cols + 0.5, rows + 0.5, Style(SKY, "worst"), size=11, fill=False))
    heat = Panel(
        "Error against the golden", COLUMN, ROW, layers, key="error", width=1.7, height=300
    )

    found = result.metrics
    caption = (
        f"MERE {found.mere:.3g}, MARE {found.mare:.3g}, RMSE {found.rmse:.3g}, at most "
        f"{found.max_ulp:.3g} ULP, cosine {found.cosine:.8g}. Rounding grows with the values, "
        "so it can follow rows and columns. Errors far above the rest suggest a fault, most of all "
        "in whole tiles: av.diagnose tells which it is."
    )
    return Picture([[heat, _standards(result)]], caption, table=_worst(result))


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
    grid = Grid((schedule.m, schedule.n), schedule)
    looks = Style(MUTED, "tile", width=1, dashed=True), Style(INK, "a core's block", width=1)
    return [
        Rules(across[1:-1], down[1:-1], look)
        for (down, across), look in zip((grid.tile_edges, grid.block_edges), looks, strict=True)
    ]


def _standards(result: Comparison) -> Panel:
    checks = list(result.checks.values())
    layers = []
    for passed, look in _VERDICTS.items():
        own = {row: check for row, check in enumerate(checks) if check.passed == passed}
        boxes = bars((row + 0.5 for row in own), [1] * len(own), 0.88, horizontal=True)
        texts = [look.label + " (decides)" * (x.name == result.standard) for x in own.values()]
        layers.append(Boxes(boxes, look, texts=texts, tips=[x.detail for x in own.values()]))
    names = {row + 0.5: check.name for row, check in enumerate(checks)}
    x, y = Axis("", (0, 1), ticks={}), Axis("", (0, len(checks)), index=True, ticks=names)
    return Panel(f"Standards for {result.dtype}", x, y, layers, key="standards", height=300)


def _worst(result: Comparison) -> list[list[str]]:
    header = ["worst elements", "actual", "golden", "error", "ULP", "cores"]
    rows = [
        [
            str(list(x.index)),
            f"{x.actual:.9g}",
            f"{x.golden:.9g}",
            f"{x.error:.3g}",
            f"{x.ulp:.3g}",
            ", ".join(map(str, x.cores)),
        ]
        for x in result.worst
    ]
    return [row[: None if result.schedule else -1] for row in (header, *rows)] if rows else []
