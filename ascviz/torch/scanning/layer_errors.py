"""One layer in one format, on the inputs that it had in the unchanged model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...hardware import Array, Format, align, cast, get_format
from ..formats import LayerFormat
from ..layers import Layer
from ..report import SimulatedCall
from ..settings import ModelSettings
from .tokens import UNKNOWN

# Running sums are looked at after each so many products, as a Cube rounds them.
_SUM_STEP = 16
_SUM_ELEMENTS = 2**16
# No real value comes near the end of a type with float32's range.
_WIDE = 1e38


class LayerProduct(NamedTuple):
    """x @ weight.T + bias in float32, from a layer whose own type is `own`."""

    x: Array
    weight: Array
    bias: Array | None
    own: Format

    def bound(
        self, name: str, format: LayerFormat, settings: ModelSettings
    ) -> tuple[SimulatedCall, list[str]]:
        """The call that `simulate` makes for it in this format, and where that departs."""
        is_out_by_in = self.weight.strides[1] == self.weight.itemsize
        layer = Layer(cast(self.weight, self.own), format, settings.kernel, is_out_by_in)
        x = cast(self.x.reshape(-1, self.x.shape[-1]), self.own)
        bias = None if self.bias is None else cast(self.bias, self.own)
        operation, kernel, notes = layer.bind(x, bias, settings.level)
        context = ops.Context(kernel, settings.level, settings.seed)
        return SimulatedCall(name, operation, context, 0), list(notes)

    def result_of(self, call: SimulatedCall) -> Array:
        """As the model gets it, but in float32."""
        return cast(cast(call.operation.run(call.context), self.own), "float32")


class Recorded(NamedTuple):
    """A product as it was in the unchanged model, with each row's token. `y` is [row, out]."""

    product: LayerProduct
    y: Array
    tokens: Array


@dataclass(frozen=True, eq=False)
class LayerErrors:
    """A layer's summaries, each with one entry for each format.

    Attributes:
        error, token_errors, headroom, tightest: As in `Scan`.
        notes: Where the settings took another form.
    """

    error: Array
    token_errors: Array
    headroom: Array
    tightest: tuple[str, ...]
    notes: tuple[str, ...]


def measure_layer(
    name: str,
    calls: Sequence[Recorded],
    formats: Sequence[LayerFormat],
    settings: ModelSettings,
    counted: Array,
) -> tuple[LayerErrors, list[Array]]:
    """The summaries, and each call's errors as [format, row, out]. Padding is not `counted`."""
    # The last place gathers the rows of unknown tokens.
    squares = np.zeros((1 + len(formats), len(counted) + 1))
    rooms: list[list[tuple[float, str]]] = [[] for _ in formats]
    changes, notes = [], dict[str, None]()
    for product, y, tokens in calls:
        change = np.empty((len(formats), *y.shape), np.float32)
        for index, format in enumerate(formats):
            call, said = product.bound(name, format, settings)
            with np.errstate(invalid="ignore"):
                np.subtract(product.result_of(call), y, out=change[index])
            rooms[index] += _headrooms(product, y, format, call)
            notes |= dict.fromkeys(said)
        for total, values in zip(squares, (y, *change), strict=True):
            np.add.at(total, tokens, np.einsum("ro,ro->r", values, values, dtype=np.float64))
        changes.append(change)
    squares[np.isnan(squares)] = np.inf
    is_seen = np.isin(np.arange(len(counted)), np.concatenate([call.tokens for call in calls]))
    by_token = np.where(is_seen & counted, _relative(squares[:, :UNKNOWN]), np.nan)
    error = _relative(squares[:, np.r_[counted, True]].sum(1))
    headroom, tightest = zip(*map(min, rooms), strict=True)
    summary = error, by_token.astype(np.float32), np.array(headroom), tightest, tuple(notes)
    return LayerErrors(*summary), changes


def _relative(squares: Array) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(squares[1:] == 0, 0, np.sqrt(squares[1:] / squares[0]))


def _headrooms(
    product: LayerProduct, y: Array, format: LayerFormat, call: SimulatedCall
) -> list[tuple[float, str]]:
    """The factor by which each value of the call could grow, and what it is.

    Scaled operands and their sums are left out, since the scale grows with them.
    """
    operation: Any = call.operation
    kernel, level = call.context.kernel, call.context.level
    written = min(ops.output_format(kernel, operation.output), product.own, key=lambda x: x.max)
    places: list[tuple[str, Format, Callable[[], float]]] = [("output", written, lambda: _peak(y))]
    if format.activation_bits > 8:
        operand = get_format(operation.x.dtype)
        sums = kernel.resolve(
            len(y), y.shape[1], product.x.shape[-1], operand, level
        ).adder.accumulator
        places += [("input", operand, lambda: _peak(product.x))]
        places += [("weight", operand, lambda: _peak(product.weight))]
        if sums.max < _WIDE:
            places += [("running sum", sums, lambda: _peak_of_sums(product))]
    peaks = ((what, held, peak()) for what, held, peak in places)
    return [(held.max / x if x else math.inf, f"{held} {what}") for what, held, x in peaks]


def _peak(values: Array) -> float:
    return float(max(values.max(), -values.min()))


def _peak_of_sums(product: LayerProduct) -> float:
    """The largest magnitude that an accumulator passes through, going up K."""
    x, (n, k) = product.x.reshape(-1, product.x.shape[-1]), product.weight.shape
    width, peak = align(max(_SUM_ELEMENTS // len(x), 1), _SUM_STEP), 0.0
    for first in range(0, n, width):
        weight = np.ascontiguousarray(product.weight[first : first + width].T)
        sums = np.zeros((len(x), weight.shape[1]), np.float32)
        if product.bias is not None:
            sums += product.bias[first : first + width]
        for start in range(0, k, _SUM_STEP):
            sums += x[:, start : start + _SUM_STEP] @ weight[start : start + _SUM_STEP]
            peak = max(peak, _peak(sums))
    return peak


def weight_bytes(shape: tuple[int, int], format: LayerFormat) -> float:
    """Of an [out, in] weight, with its scales: a byte each in MX, and else a float32 or a half."""
    (n, k), held = shape, format.weights
    if held.element:
        scales = math.ceil(k / 32)
    elif format.group:
        scales = 2 * math.ceil(k / format.group)
    else:
        scales = 4 if held.bits <= 8 else 0
    return n * (k * held.dtype.itemsize if held.bits > 8 else k * held.bits / 8) + n * scales
