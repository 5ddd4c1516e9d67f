"""The compiled loops of the operators that treat each row by itself.

Each takes its variant, then an order's table and scratch, what all rows share, and its matrices.
"""

import math
from typing import NamedTuple

from ..sim.native import F32, F64, Tensor, Value, Variable, loop
from .elementary import divide, exp, inverse_sqrt, rsqrt
from .floats import Float
from .spans import EXP_LANES, LANES, Span, spans
from .summing import RowSum, scratch_row

_MIN_NORMAL = 2.0**-126


class RmsCasts(NamedTuple):
    """Where a kernel of the RmsNorm family rounds. z is x, or the sum of x1 and x2.

    Attributes:
        rounded_squares: The squares are those of z rounded to the input's type.
        rounded_input: What is normalised is z rounded to the input's type.
        mean_first: Each square is multiplied by 1 / D, and not their sum.
        refined_root: The inverse square root is rounded once, not twice.
        cast_before_gamma: The normalised value is rounded to the input's type before gamma.
    """

    rounded_squares: bool = False
    rounded_input: bool = False
    mean_first: bool = False
    refined_root: bool = False
    cast_before_gamma: bool = False

    def __str__(self) -> str:
        return "".join(str(int(flag)) for flag in self)


def reduce_sum(
    kind: Float, node: Float, repeat: int, steps: Tensor, scratch: Tensor, x: Tensor, y: Tensor
) -> None:
    row_sum = RowSum(steps, scratch_row(scratch, 0), node, repeat)
    with loop(x.shape[0]) as row:
        for span in spans(x.shape[1]):
            row_sum.put(span, kind.decode(span.load(x, row)))
        y.store(kind.encode(row_sum.total()), row, 0)


def softmax(kind: Float, flush: bool, steps: Tensor, scratch: Tensor, x: Tensor, y: Tensor) -> None:
    def flushed(value: Value) -> Value:
        return value.where(value < _MIN_NORMAL, 0) if flush else value

    row_sum, held = RowSum(steps, scratch_row(scratch, 0)), scratch_row(scratch, 1)
    with loop(x.shape[0]) as row:
        peak = Peak(row)
        for span in spans(x.shape[1]):
            peak.see(span, kind.decode(span.load(x, row)))
        largest = peak.largest()
        for span in spans(x.shape[1], EXP_LANES):
            power = flushed(exp(kind.decode(span.load(x, row)) - largest))
            held.store(power, span.col)
            row_sum.put(span, power)
        total = row_sum.total()
        for span in spans(x.shape[1]):
            share = flushed(divide(held.load(span.col, lanes=LANES), total))
            span.store(kind.encode(share), y, row)


def rms_norm(
    kind: Float,
    gamma_kind: Float,
    casts: RmsCasts,
    steps: Tensor,
    scratch: Tensor,
    gamma: Tensor,
    eps: Value,
    x: Tensor,
    y: Tensor,
    *addition: Tensor,
) -> None:
    """For AddRmsNorm, `addition` is what to add to x, and the place for that sum."""
    eps = eps.to(F32)
    row_sum, held = RowSum(steps, scratch_row(scratch, 0)), scratch_row(scratch, 1)
    share = _one_over(x.shape[1])
    with loop(x.shape[0]) as row:
        for span in spans(x.shape[1]):
            z = kind.decode(span.load(x, row))
            if addition:
                x2, z_out = addition
                z = z + kind.decode(span.load(x2, row))
                span.store(kind.encode(z), z_out, row)
            held.store(kind.round(z) if casts.rounded_input else z, span.col)
            z = kind.round(z) if casts.rounded_squares else z
            row_sum.put(span, z * z * share if casts.mean_first else z * z)
        mean = row_sum.total() if casts.mean_first else row_sum.total() * share
        rstd = rsqrt(mean + eps) if casts.refined_root else inverse_sqrt(mean + eps)
        for span in spans(x.shape[1]):
            unit = held.load(span.col, lanes=LANES) * rstd
            unit = kind.round(unit) if casts.cast_before_gamma else unit
            span.store(kind.encode(unit * gamma_kind.decode(span.load(gamma))), y, row)


def layer_norm(
    kind: Float,
    gamma_kind: Float,
    steps: Tensor,
    scratch: Tensor,
    gamma: Tensor,
    beta: Tensor,
    eps: Value,
    x: Tensor,
    y: Tensor,
) -> None:
    row_sum, share = RowSum(steps, scratch_row(scratch, 0)), _one_over(x.shape[1])
    with loop(x.shape[0]) as row:
        for span in spans(x.shape[1]):
            row_sum.put(span, kind.decode(span.load(x, row)) * share)
        mean = row_sum.total()
        for span in spans(x.shape[1]):
            centred = kind.decode(span.load(x, row)) - mean
            row_sum.put(span, centred * centred * share)
        rstd = inverse_sqrt(row_sum.total() + eps.to(F32))
        for span in spans(x.shape[1]):
            unit = (kind.decode(span.load(x, row)) - mean) * rstd
            gain, shift = (gamma_kind.decode(span.load(each)) for each in (gamma, beta))
            span.store(kind.encode(unit * gain + shift), y, row)


class Peak:
    """The largest number in a row. NaN is passed over: it reaches the row's sum anyway."""

    def __init__(self, anchor: Value) -> None:
        self._peaks = Variable(anchor.to(F32).like(-math.inf).spread(LANES))

    def see(self, span: Span, values: Value) -> None:
        self._peaks.set(self._peaks.get().at_least(span.padded(values, -math.inf)))

    def largest(self) -> Value:
        peaks = self._peaks.get()
        while peaks.lanes > 1:
            lanes, half = list(range(peaks.lanes)), peaks.lanes // 2
            peaks = peaks.pick(lanes[:half]).at_least(peaks.pick(lanes[half:]))
        return peaks.lane(0)


def _one_over(length: Value) -> Value:
    wide = length.to(F64)
    return divide(wide.like(1), wide).to(F32)
