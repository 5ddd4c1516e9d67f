"""One call of a scanned layer, made again so that its elements can be looked at."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...errors import check_pair
from ...hardware import Array
from ...ops import Context, Operation
from ...ops.studies import OperatorVariance, across_runs
from ...sim import Trace
from ..formats import LayerFormat
from ..settings import ModelSettings
from .layer_errors import Recorded


@dataclass(frozen=True, eq=False, repr=False)
class LayerCall:
    """What `Scan.call` gives. `av.figure` and `av.explore` take it.

    Attributes:
        operation, context: What `simulate` runs for it.
        x: Its input before any conversion, [row, in].
        output, expected: [row, out], in the format and in float32.
        tokens: Each row's token, or -1 if that is not known.
        at: The row and output with the largest error, for the token that was asked for.
    """

    layer: str
    format: str
    operation: Operation
    context: Context
    x: Array
    output: Array
    expected: Array
    tokens: Array
    at: tuple[int, int]

    @cached_property
    def errors(self) -> Array:
        return np.asarray(np.abs(self.output - self.expected))

    def trace(self, row: int, col: int) -> Trace | None:
        """Every rounding of one output's sum, if it is one product of the Cube."""
        return self.operation.trace(self.context, *check_pair("at", (row, col), self.output.shape))

    def variance(self, runs: int = 8) -> OperatorVariance:
        """The operator's own study of whether runs differ."""
        return across_runs(self.operation, self.context, runs)

    def __repr__(self) -> str:
        return f"<LayerCall: {self.operation.name} of {self.layer!r} in {self.format}>"


def worst_call(
    layer: str,
    calls: Sequence[Recorded],
    label: str,
    format: LayerFormat,
    settings: ModelSettings,
    token: int | None,
) -> LayerCall:
    """The call with the largest error, for one token or for any."""
    found = []
    for product, y, tokens in calls:
        if (rows := np.arange(len(y)) if token is None else np.flatnonzero(tokens == token)).size:
            call, _ = product.bound(layer, format, settings)
            x, output = product.x.reshape(len(y), -1), product.result_of(call)
            errors = np.nan_to_num(np.abs(output[rows] - y[rows]), nan=np.inf)
            row, col = divmod(int(errors.argmax()), y.shape[1])
            parts = call.operation, call.context, x, output, y, tokens, (int(rows[row]), col)
            found.append((errors.max(), LayerCall(layer, label, *parts)))
    return max(found, key=lambda each: each[0])[1]
