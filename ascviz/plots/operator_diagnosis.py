"""An operator's output against its bound, and against its exact value."""

import numpy as np

from ..hardware import Array, to_float64
from ..ops import OperatorDiagnosis
from ..render import Axis, Layer, Line, Panel, Picture, Points, Style, style
from .compare import share_cells
from .dispatch import picture

_MAX_POINTS = 600


@picture.register
def operator_diagnosis_picture(result: OperatorDiagnosis) -> Picture:
    score = result.score.reshape(-1, result.score.shape[-1] if result.score.ndim else 1)
    errors = Panel(
        "Error over what rounding allows",
        Axis("last axis"),
        Axis("the other axes, flattened"),
        [share_cells(score)],
        key="error",
        width=1.5,
        height=260,
    )
    caption = "A healthy output has no orange, and lies on the diagonal."
    if result.cause:
        caption += " Whole rows that are off point to a row's sum, maximum or mask."
    return Picture([[errors, _against_exact(result)]], caption)


def _against_exact(result: OperatorDiagnosis) -> Panel:
    layers: list[Layer] = []
    ends: list[float] = []
    for chosen, look, marker in (
        (result.score <= 1, Style(style.BLUE, "within rounding"), "o"),
        (result.score > 1, Style(style.RED, "suspect"), "x"),
    ):
        places = _some(np.flatnonzero(chosen))
        x, y = (to_float64(array.ravel()[places]) for array in (result.expected, result.actual))
        if (is_finite := np.isfinite(x) & np.isfinite(y)).any():
            layers.append(Points(x[is_finite], y[is_finite], look, marker=marker, size=4))
            ends += [x[is_finite].min(), x[is_finite].max()]
    ends = [min(ends, default=0), max(ends, default=1)]
    diagonal = Line(ends, ends, Style(style.MUTED, width=1, dashed=True))
    return Panel(
        "A sample of the outputs",
        Axis("exact value"),
        Axis("output"),
        [diagonal, *layers],
        key="values",
        height=260,
    )


def _some(places: Array) -> Array:
    return places[:: len(places) // _MAX_POINTS + 1]
