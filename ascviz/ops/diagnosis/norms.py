"""The rounding and the usual faults of RmsNorm, AddRmsNorm and LayerNorm."""

from collections.abc import Iterator

import numpy as np

from ...hardware import Array, cast, to_float64
from ..estimates import Rsqrt
from ..judging import judge
from ..norms import AddRmsNorm, LayerNorm, RmsNorm
from ..operation import Context
from .account import (
    STEP32,
    UNIT32,
    Expectation,
    Hypothesis,
    OutputAccount,
    best_fit,
    blocked_sum_error,
    cut_lengths,
    padded_lengths,
    sum_error,
)
from .examining import examine
from .result import OperatorDiagnosis

Norm = RmsNorm | AddRmsNorm | LayerNorm

# The roundings that reach an output, by weight: the input, the product and the reciprocal count
# whole. The squares, their mean, the sum with eps and the root count half or whole: 2.5 in all.
_ROUNDINGS = 5.5
_USUAL_EPS = (0.0, 1e-12, 1e-8, 1e-6, 1e-5, 1e-4, 1e-3)


@judge.register
def _(operation: Norm, actual: object, context: Context, partial: bool) -> OperatorDiagnosis:
    accounts: list[OutputAccount] = [_Normalised(operation)]
    if isinstance(operation, AddRmsNorm):
        accounts.append(_Added(operation))
    return examine(operation, accounts, actual, context, partial)


def _inputs(operation: Norm, rows: Array) -> list[Array]:
    arrays = (operation.x1, operation.x2) if isinstance(operation, AddRmsNorm) else (operation.x,)
    return [to_float64(operation.picked(array, rows)) for array in arrays]


def _mean(values: Array) -> Array:
    return np.asarray(values.mean(axis=1, keepdims=True))


class _Added(OutputAccount):
    def __init__(self, operation: AddRmsNorm) -> None:
        super().__init__(operation.x.shape, operation.x.dtype, "z")
        self.operation = operation

    def expect(self, rows: Array) -> Expectation:
        z = np.add(*_inputs(self.operation, rows))
        return Expectation(z, UNIT32 * np.abs(z), UNIT32 * np.abs(z))

    def faults(self, rows: Array, seen: Array) -> Iterator[Hypothesis]:
        for name, x in zip(("x1", "x2"), _inputs(self.operation, rows), strict=True):
            yield Hypothesis("formula", f"it is {name} alone, not the sum", x)


class _Normalised(OutputAccount):
    def __init__(self, operation: Norm) -> None:
        label = "y" if isinstance(operation, AddRmsNorm) else ""
        super().__init__(operation.x.shape, operation.x.dtype, label)
        self.operation, self.gamma, self.eps = operation, to_float64(operation.gamma), operation.eps
        self.centres = isinstance(operation, LayerNorm)
        self.beta = to_float64(operation.beta) if isinstance(operation, LayerNorm) else 0.0

    def expect(self, rows: Array) -> Expectation:
        x, length = np.sum(_inputs(self.operation, rows), axis=0), self.cols
        mean = _mean(x) if self.centres else np.zeros((len(x), 1))
        square = _mean((x - mean) ** 2) + self.eps
        normal, gain = (x - mean) / np.sqrt(square), np.abs(self.gamma)
        raw, size = _mean(x * x), _mean(np.abs(x)) if self.centres else mean

        def bound(step: float, square_error: Array, shift: Array) -> Array:
            relative = _ROUNDINGS * step + (square_error + shift**2) / square / 2
            return np.asarray(gain * (np.abs(normal) * relative + shift / np.sqrt(square)))

        # A one-pass kernel sums the raw squares, and takes the mean's square off afterwards.
        fine = bound(UNIT32, blocked_sum_error(length, raw), blocked_sum_error(length, size))
        fine += STEP32 * np.abs(self.beta)
        shift = np.abs(to_float64(cast(mean, self.format)) - mean)
        shift += 2 * sum_error(length, size, mean)
        # float16 intermediates can be subnormal.
        least = self.format.least_subnormal
        loose = (
            fine
            + bound(self.unit + STEP32, sum_error(length, square, square) + least, shift)
            + gain * least
        )
        return Expectation(normal * self.gamma + self.beta, fine, loose)

    def faults(self, rows: Array, seen: Array) -> Iterator[Hypothesis]:
        inputs = _inputs(self.operation, rows)
        x, length, eps = np.sum(inputs, axis=0), self.cols, self.eps

        def centred(values: Array, count: int, kept: int) -> Array:
            mean: Array = values[:, :kept].sum(1, keepdims=True) / count
            return values - mean if self.centres else values

        def square(values: Array, count: int = length, kept: int = length) -> Array:
            return np.asarray((values[:, :kept] ** 2).sum(1, keepdims=True) / count)

        def norm(values: Array, under_root: Array) -> Array:
            return np.asarray(values / np.sqrt(under_root) * self.gamma + self.beta)

        d = centred(x, length, length)
        mean_square, normal = square(d), d / np.sqrt(square(d) + eps)
        for count in padded_lengths(length):
            said = f"the mean divides by {count:,}, the padded length, and not by {length:,}"
            yield Hypothesis("padding", said, norm(d, square(d, count) + eps))
            if self.centres:
                off = centred(x, count, length)
                zeros = (count - length) / count * (x - off)[:, :1] ** 2
                yield Hypothesis("padding", said, norm(off, square(off) + eps))
                yield Hypothesis("padding", said, norm(off, square(off, count) + eps))
                yield Hypothesis("padding", said, norm(off, square(off, count) + zeros + eps))
                yield Hypothesis(
                    "padding", said, norm(off, square(x, count) - (x - off) ** 2 + eps)
                )
                said = f"{count - length:,} zeros of padding are centred, and enter the variance"
                zeros = (count - length) / length * _mean(x) ** 2
                yield Hypothesis("padding", said, norm(d, mean_square + zeros + eps))
        for kept in cut_lengths(length):
            said = f"the sums stop after {kept:,} of {length:,} elements"
            for off in (d, centred(x, length, kept)) if self.centres else (d,):
                yield Hypothesis("lost-block", said, norm(off, square(off, length, kept) + eps))
        outside = (np.sqrt(mean_square) + eps) ** 2
        yield Hypothesis("eps", "eps is added after the root, not under it", norm(d, outside))
        early = mean_square + eps / length
        yield Hypothesis("eps", "eps is added to the sum, before it is divided", norm(d, early))
        for other in _USUAL_EPS:
            yield Hypothesis("eps", f"eps is {other:g}, not {eps:g}", norm(d, mean_square + other))
        variants = {
            f"the squares are divided by {length - 1:,}, not {length:,}": norm(
                d, square(d, max(length - 1, 1)) + eps
            ),
            "the sum of the squares is not divided by the length": norm(d, square(d, 1) + eps),
            "it divides by the mean square, not its root": norm(d, (mean_square + eps) ** 2),
            "gamma is left out": normal + self.beta,
            "it multiplies by 1 + gamma, as Gemma does": normal * (1 + self.gamma) + self.beta,
            "beta is left out": normal * self.gamma,
            "beta is added before gamma": (normal + self.beta) * self.gamma,
            "the mean is not subtracted, as in an RmsNorm": norm(x, square(x) + eps),
            "the variance is not centred": norm(d, square(x) + eps),
            "the mean is subtracted, as in a LayerNorm": norm(
                x - _mean(x), x.var(1)[:, None] + eps
            ),
            "x1 alone is normalised, not the sum": norm(inputs[0], square(inputs[0]) + eps),
        }
        yield from (Hypothesis("formula", said, values) for said, values in variants.items())
        if (is_over := (d * d).max(axis=1, keepdims=True) > self.format.max).any():
            said = f"the squares overflow {self.format}"
            yield Hypothesis(
                "overflow", said, norm(d, np.where(is_over, np.inf, mean_square + eps))
            )
        estimate = Rsqrt(cast(mean_square + eps, "float32")).run(Context.of(seed=0))
        said = "the root's reciprocal is Rsqrt's 8-bit estimate"
        yield Hypothesis("coarse-estimate", said, norm(d, to_float64(estimate) ** -2))
        other = best_fit(lambda value: norm(d, mean_square + value), seen, 1e-12, 1e3)
        yield Hypothesis(
            "eps", f"eps is about {other:.2g}, not {eps:g}", norm(d, mean_square + other)
        )
