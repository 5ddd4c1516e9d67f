"""The rounding and the usual faults of reductions, softmax, all-reduce and single instructions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...hardware import FORMATS, Array, get_format, to_float64, ulp
from ...wording import counted, first_few
from ..collectives import AllReduce
from ..estimates import Reciprocal, Rsqrt
from ..judging import judge
from ..operation import Context
from ..reductions import ReduceSum, Softmax
from .account import (
    BLOCK_SIZES,
    SIGMAS,
    STEP32,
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

# A kernel may add in any of these orders unasked. One long float16 chain must be stated.
_VECTOR_ORDERS = ("tree", "repeats", "lanes", "fold")
# The elements that the vector unit takes at once: 256 bytes of float32 or of float16.
_REPEATS = (64, 128)
# Roundings that reach a probability: Exp, the sum, its reciprocal, and the terms of the sum.
_SOFTMAX_ROUNDINGS = 4
_ALIKE_RANKS = 64


@judge.register
def _(operation: ReduceSum, actual: object, context: Context, partial: bool) -> OperatorDiagnosis:
    return examine(operation, [_Sum(operation, context)], actual, context, partial)


@judge.register
def _(operation: Softmax, actual: object, context: Context, partial: bool) -> OperatorDiagnosis:
    return examine(operation, [_Softmax(operation)], actual, context, partial)


@judge.register
def _(operation: AllReduce, actual: object, context: Context, partial: bool) -> OperatorDiagnosis:
    return examine(operation, [_Ranks(operation)], actual, context, partial)


@judge.register
def _(
    operation: Reciprocal | Rsqrt, actual: object, context: Context, partial: bool
) -> OperatorDiagnosis:
    return examine(operation, [_Instruction(operation, context)], actual, context, partial)


class _Sum(OutputAccount):
    """Each sum is a row of one column."""

    def __init__(self, operation: ReduceSum, context: Context) -> None:
        super().__init__(operation.x.shape[:-1], operation.x.dtype)
        self.rows, self.cols = operation.rows, 1
        self.operation, self.context = operation, context

    @property
    def row_cost(self) -> int:
        return self.operation.length

    def place(self, row: int) -> str:
        return str([int(index) for index in np.unravel_index(row, self.shape or (1,))])

    def expect(self, rows: Array) -> Expectation:
        call = self.operation.take(rows)
        x = to_float64(call.x)
        exact = x.sum(axis=1, keepdims=True)
        fine = sum_error(call.length, np.abs(x).sum(axis=1, keepdims=True), exact)
        if self.format.name != "float16":
            return Expectation(exact, fine, fine)
        # The roundings of equal terms add up, so each order is also run to see what it does.
        orders = (*_VECTOR_ORDERS, call.order)
        sums = [to_float64(replace(call, order=order).run(self.context)) for order in orders]
        simulated = np.max(np.abs(np.array(sums).T - exact), axis=1, keepdims=True)
        spread = SIGMAS * self.unit / np.sqrt(3) * np.sqrt(self._squared_sums(x))[:, None]
        loose = fine + np.maximum(np.nan_to_num(simulated, nan=np.inf, posinf=np.inf), spread)
        return Expectation(exact, fine, np.where(np.isfinite(exact), loose, 0))

    def _squared_sums(self, x: Array) -> Array:
        """The squares of the partial sums that an order rounds, for the order with the most."""
        power_of_two = 1 << (max(x.shape[1], *_REPEATS) - 1).bit_length()
        padded = np.pad(x, ((0, 0), (0, power_of_two - x.shape[1])))
        tree, level = np.zeros(len(x)), padded
        while level.shape[1] > 1:
            level = level[:, ::2] + level[:, 1::2]
            tree += (level**2).sum(axis=1)
        chains = [x.cumsum(axis=1)] if self.operation.order == "sequential" else []
        for repeat in _REPEATS:
            lanes = padded.reshape(len(x), -1, repeat)
            chains += [lanes.cumsum(axis=1), lanes.sum(axis=2).cumsum(axis=1)]
        return np.asarray(tree + np.max([(c**2).reshape(len(x), -1).sum(1) for c in chains], 0))

    def faults(self, rows: Array, seen: Array) -> Iterator[Hypothesis]:
        call = self.operation.take(rows)
        sums, length = to_float64(call.x).cumsum(axis=1), call.length
        # Over a few rows, the place where the running sums meet the outputs is plain to see.
        measured = int(np.nansum(np.abs(sums - seen), axis=0).argmin()) + 1
        for kept in dict.fromkeys([*cut_lengths(length), measured]):
            said = f"the sum stops after {kept:,} of {length:,} elements"
            yield Hypothesis("lost-block", said, sums[:, kept - 1 : kept])
        for kept in cut_lengths(length):
            said = f"only the elements from {kept:,} on are summed, as if each block began at 0"
            yield Hypothesis("lost-block", said, sums[:, -1:] - sums[:, kept - 1 : kept])
        whole = self.operation.x.reshape(-1)
        for count in padded_lengths(length):
            read = [to_float64(whole[row * length :][:count]).sum() for row in rows]
            said = f"it sums {count:,} elements, not {length:,}, and so reads into the next row"
            yield Hypothesis("padding", said, np.array(read)[:, None])
        yield Hypothesis("formula", "it is the mean, not the sum", sums[:, -1:] / length)
        if self.format.name == "float16":
            chain = to_float64(replace(call, order="sequential").run(self.context))[:, None]
            said = "it adds one element after another in float16; if meant, give order='sequential'"
            yield Hypothesis("formula", said, chain)


def running_maxima(scores: Array, block: int) -> Array:
    """For each score, the largest in its own and all earlier blocks of its row."""
    tops = np.maximum.reduceat(scores, np.arange(0, scores.shape[1], block), axis=1)
    return np.repeat(np.maximum.accumulate(tops, axis=1), block, axis=1)[:, : scores.shape[1]]


def _normalised(weights: Array) -> Array:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


class _Softmax(OutputAccount):
    def __init__(self, operation: Softmax) -> None:
        super().__init__(operation.x.shape, operation.x.dtype)
        self.operation = operation

    def expect(self, rows: Array) -> Expectation:
        x = to_float64(self.operation.take(rows).x)
        below = x.max(axis=1, keepdims=True) - x
        exact = _normalised(np.exp(-below))
        # Rounding an exponent moves its power by the exponent's size.
        moved = np.where(exact > 0, below, 0)
        steps = _SOFTMAX_ROUNDINGS + moved + (exact * moved).sum(axis=1, keepdims=True)
        one = np.ones(1)
        fine = (
            exact * (STEP32 * steps + blocked_sum_error(self.cols, one))
            + FORMATS["float32"].least_normal
        )
        least = self.format.least_subnormal
        relative = np.expm1(self.unit * steps) + sum_error(self.cols, one, one)
        return Expectation(exact, fine, fine + exact * relative + least)

    def faults(self, rows: Array, seen: Array) -> Iterator[Hypothesis]:
        x, length = to_float64(self.operation.take(rows).x), self.cols
        top = x.max(axis=1, keepdims=True)
        powers = np.exp(x - top)
        total = powers.sum(axis=1, keepdims=True)
        for count in padded_lengths(length):
            said = f"{count - length:,} zeros of padding are counted in the sum"
            yield Hypothesis("padding", said, powers / (total + (count - length) * np.exp(-top)))
        for kept in cut_lengths(length):
            said = f"the sum stops after {kept:,} of {length:,} elements"
            yield Hypothesis(
                "lost-block", said, powers / powers[:, :kept].sum(axis=1, keepdims=True)
            )
        for block in (size for size in BLOCK_SIZES if size < length):
            stale = np.nan_to_num(np.exp(x - running_maxima(x, block)))
            said = f"earlier blocks of {block:,} are not rescaled when the maximum grows"
            yield Hypothesis("rescale", said, powers / stale.sum(axis=1, keepdims=True))
            yield Hypothesis("rescale", said, stale / total)
            yield Hypothesis("rescale", said, _normalised(stale))
            sums = np.add.reduceat(powers, np.arange(0, length, block), axis=1)
            said = f"each block of {block:,} is normalised by itself"
            yield Hypothesis("rescale", said, powers / np.repeat(sums, block, axis=1)[:, :length])
        yield Hypothesis("formula", "the powers are not divided by their sum", powers)
        for name in dict.fromkeys([self.format.name, "float32"]):
            raw = np.where(np.exp(x) > get_format(name).max, np.inf, np.exp(x))
            if np.isinf(raw).any():
                said = f"the maximum is not subtracted, so Exp overflows {name}"
                yield Hypothesis("overflow", said, _normalised(raw))
        factor = best_fit(lambda scale: _normalised(np.exp(scale * (x - top))), seen, 1e-3, 1e3)
        said = f"the inputs are multiplied by {factor:.4g} first"
        yield Hypothesis("scale", said, _normalised(np.exp(factor * (x - top))))


class _Ranks(OutputAccount):
    def __init__(self, operation: AllReduce) -> None:
        super().__init__(operation.tensors[0].shape, operation.tensors[0].dtype)
        self.tensors = [x.reshape(self.rows, self.cols) for x in operation.tensors]

    @property
    def row_cost(self) -> int:
        return self.cols * len(self.tensors)

    def _terms(self, rows: Array) -> Array:
        return np.array([to_float64(tensor[rows]) for tensor in self.tensors])

    def expect(self, rows: Array) -> Expectation:
        terms = self._terms(rows)
        exact, magnitude = terms.sum(axis=0), np.abs(terms).sum(axis=0)
        if self.format.is_integer:
            return Expectation(exact, 0 * exact, 0 * exact)
        # No partial sum of any order is larger than all the terms of one sign.
        largest = (magnitude + np.abs(exact)) / 2 * (1 + len(terms) * self.unit)
        loose = max(len(terms) - 2, 0) * ulp(largest, self.format) / 2
        fine = sum_error(len(terms), magnitude, exact)
        return Expectation(exact, fine, np.where(largest > self.format.max, np.inf, loose + fine))

    def faults(self, rows: Array, seen: Array) -> Iterator[Hypothesis]:
        terms, (exact, _, loose) = self._terms(rows), self.expect(rows)
        # How often each rank was added, by least squares on the outputs that are off.
        is_off = np.abs(seen - exact) > loose + ulp(exact, self.format) / 2
        is_off &= np.isfinite(seen + exact)
        fit, _, independent, _ = np.linalg.lstsq(terms[:, is_off].T, seen[is_off], rcond=None)
        if independent < len(terms):
            said = "; the ranks' values are too alike to tell which"
            for term in terms[:_ALIKE_RANKS]:
                yield Hypothesis("rank", f"a rank is lost{said}", exact - term)
                yield Hypothesis("rank", f"a rank is added twice{said}", exact + term)
        times = np.rint(fit)
        changes = [
            f"rank {rank} is {'lost' if count == 0 else 'added ' + counted(int(count), 'time')}"
            for rank, count in enumerate(times)
            if count != 1
        ]
        yield Hypothesis("rank", first_few(changes), np.tensordot(times, terms, 1))
        yield Hypothesis("formula", "it is the ranks' mean, not their sum", exact / len(terms))


class _Instruction(OutputAccount):
    def __init__(self, operation: Reciprocal | Rsqrt, context: Context) -> None:
        super().__init__(operation.x.shape, operation.x.dtype)
        self.operation, self.context = operation, context

    def expect(self, rows: Array) -> Expectation:
        call = self.operation.take(rows)
        exact = call.exact()
        # One step of the 8-bit table, or the 1 ULP that the 950 promises.
        bound = ulp(exact, self.format) + np.abs(exact) * (0 if self.context.chip.is_950 else 2**-8)
        bound = np.maximum(
            bound, np.nan_to_num(np.abs(to_float64(call.run(self.context)) - exact), posinf=0)
        )
        return Expectation(exact, bound, bound)
