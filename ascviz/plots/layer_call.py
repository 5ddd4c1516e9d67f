"""One call of a scanned layer: its input, its errors, and the operator's order of adds."""

from dataclasses import replace

import numpy as np

from ..errors import check_pair
from ..hardware import Array
from ..render import BLUE, Axis, Banner, Heatmap, Line, Panel, Picture, Scale, Style
from ..torch.scanning import LayerCall
from .add_trees import tree_panels
from .dispatch import picture
from .levels import EQUAL, picked


@picture.register
def layer_call_picture(result: LayerCall, at: tuple[int, int] | None = None) -> Picture:
    """`at` is the row and output that is picked."""
    row, col = result.at if at is None else check_pair("at", at, result.output.shape)
    is_in_order = np.array_equal(result.tokens, np.arange(len(result.tokens)))
    rows = Axis("token" if is_in_order else "row")
    inputs = _magnitudes(np.abs(result.x), Scale("magnitude of the input"))
    errors = _magnitudes(result.errors, Scale("absolute error", "heat", zero=EQUAL))
    maps = [
        Panel("Input", Axis("K"), rows, [inputs], key="input", height=170),
        Panel(
            "Output, against float32",
            Axis("output"),
            rows,
            [errors, *picked([row], col)],
            key="output",
            height=170,
        ),
    ]
    recipe = result.operation.recipe(result.context, row, col)
    values = [Line(np.arange(result.x.shape[1]) + 0.5, result.x[row], Style(BLUE, width=1))]
    axes = Axis("K", (0, result.x.shape[1]), index=True), Axis("value")
    details = [Panel(f"Input of {rows.label} {row}", *axes, values, key="row", height=110)]
    if len(recipe.tree.partials) > 1:
        details += tree_panels({f"output [{row}, {col}]": recipe.tree}, recipe.index)
    sentence = (
        f"{result.operation.name} in {result.format} gives {result.output[row, col]:.6g} for "
        f"{result.expected[row, col]:.6g} at [{row}, {col}]."
    )
    return Picture(
        [maps, details],
        "An outlier in the input coarsens all that shares its scale. For the picked output, the "
        f"operator {recipe.text}.",
        banner=Banner("note", f"{result.layer or 'The model'}:", sentence),
    )


def _magnitudes(values: Array, scale: Scale) -> Heatmap:
    """Colours begin at the median, so that they go to the values that stand out."""
    ordinary = values[np.isfinite(values) & (values > 0)]
    low = float(np.median(ordinary)) if ordinary.size else None
    return Heatmap(values, replace(scale, low=low, log=True))
