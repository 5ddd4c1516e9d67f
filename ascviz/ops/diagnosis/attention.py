"""The rounding and the usual faults of attention."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ...hardware import Array, cast, ceil_div, to_float64
from ..flash_attention import Attention
from ..judging import judge
from ..operation import Context
from .account import (
    BLOCK_SIZES,
    SIGMAS,
    STEP32,
    UNIT32,
    Expectation,
    Hypothesis,
    OutputAccount,
    best_fit,
    cut_lengths,
    padded_lengths,
    sum_error,
)
from .examining import examine
from .result import OperatorDiagnosis
from .sums import running_maxima

# A score may be cast after the product, after the scale and after the mask.
_SCORE_CASTS = 3
# The sum of the weights, its reciprocal and the output before the division may each be cast.
_OUTPUT_CASTS = 3
# The smallest block of keys after which a kernel rounds a running output.
_SHORTEST_BLOCK = 128


@judge.register
def _(operation: Attention, actual: object, context: Context, partial: bool) -> OperatorDiagnosis:
    return examine(operation, [_Attention(operation)], actual, context, partial)


class _Attention(OutputAccount):
    """A row is one query of one head."""

    def __init__(self, operation: Attention) -> None:
        super().__init__(operation.out_shape, operation.q.dtype)
        self.operation = operation
        self._stream = lru_cache(maxsize=1)(self._read_stream)

    @property
    def row_cost(self) -> int:
        return int(self.operation.k.shape[2]) // 4 + self.cols

    def place(self, row: int) -> str:
        request, head, query = np.unravel_index(row, self.shape[:-1])
        return f"query {query} of head {head} of request {request}"

    def _read_stream(self, request: int, kv_head: int) -> tuple[Array, Array, Array]:
        """A KV head's keys and values, and how often each key occurs: equal keys round alike."""
        call, place = self.operation, (request, kv_head, slice(self.operation.kv_lengths[request]))
        k, v = to_float64(call.k[place]), to_float64(call.v[place])
        marks = k @ np.sqrt(np.arange(2, k.shape[1] + 2))
        _, which, counts = np.unique(marks, return_inverse=True, return_counts=True)
        return k, v, counts[which]

    def _heads(self, rows: Array) -> Iterator[tuple[int, int, Array, Array]]:
        """Ascending rows by request and head, with their queries and the masks' bias."""
        heads, queries = np.divmod(rows, self.operation.queries)
        for number in np.unique(heads).tolist():
            request, head = divmod(number, self.shape[1])
            own = queries[heads == number]
            yield request, head, own, _bias(self.operation, request, head, own)

    def undefined(self, rows: Array) -> Array:
        return np.concatenate([_sees_nothing(bias) for *_, bias in self._heads(rows)])

    def expect(self, rows: Array) -> Expectation:
        parts = [self._expect_head(*head) for head in self._heads(rows)]
        return Expectation(*map(np.concatenate, zip(*parts, strict=True)))

    def _expect_head(self, request: int, head: int, queries: Array, bias: Array) -> Expectation:
        call = self.operation
        k, v, repeats = self._stream(request, head // call.group)
        # Keys that none of these queries sees add nothing.
        stop = int(np.flatnonzero(~np.isneginf(bias).all(axis=0)).max(initial=0)) + 1
        k, v, repeats, bias = k[:stop], v[:stop], repeats[:stop], bias[:, :stop]
        q = to_float64(call.q[request, head, queries]) * call.scale
        raw = q @ k.T
        scores = raw + bias
        top = scores.max(axis=1, keepdims=True)
        weights = np.exp(scores - top)
        total = weights.sum(axis=1, keepdims=True)
        weights /= total
        exact, is_seen = weights @ v, weights > 0

        # The variance of each score, in units of one rounding's, and what its error does.
        products = (q * q) @ (k * k).T
        size = np.where(is_seen, np.maximum(raw * raw, scores * scores), 0)
        variance = (
            _SCORE_CASTS * size + np.where(is_seen, (top - scores) ** 2, 0) + 2 * products + 1
        )
        squares, magnitude = v * v, weights @ np.abs(v)

        def through_scores(unit: float) -> Array:
            reach = np.expm1(np.minimum(SIGMAS * unit / math.sqrt(3) * np.sqrt(variance), 50))
            moved = np.minimum(weights * reach, 1) ** 2 * repeats
            spread = moved @ squares - 2 * exact * (moved @ v)
            return np.asarray(np.sqrt(np.abs(spread + exact**2 * moved.sum(axis=1, keepdims=True))))

        # Every recipe casts the weights before the second product. In float16 small ones vanish.
        least = self.format.least_subnormal / 2
        rounding = np.minimum(np.maximum(weights * self.unit, least), weights)
        cast_weights = np.minimum(
            SIGMAS / math.sqrt(3) * np.sqrt((rounding**2 * repeats) @ squares), rounding @ np.abs(v)
        )
        fine = through_scores(UNIT32 * math.sqrt(k.shape[1] + 8)) + cast_weights
        last_steps = (_OUTPUT_CASTS * STEP32 + self.unit) * np.abs(exact)
        fine += 2 * sum_error(stop, magnitude, exact) + last_steps
        casts = _OUTPUT_CASTS
        if call.recipe_name == "high_performance":
            casts += 2 * ceil_div(stop, _SHORTEST_BLOCK)
        off_scale = abs(to_float64(cast(call.scale, self.format)) / (call.scale or 1) - 1)
        tilted = weights * np.where(is_seen, raw, 0)
        tilt = np.abs(tilted @ v - exact * tilted.sum(axis=1, keepdims=True))
        loose = (
            fine + through_scores(self.unit) + casts * self.unit * np.abs(exact) + off_scale * tilt
        )
        blind = _sees_nothing(bias)
        return Expectation(
            np.where(blind, 0, exact), *(np.where(blind, np.inf, x) for x in (fine, loose))
        )

    def faults(self, rows: Array, seen: Array) -> Iterator[Hypothesis]:
        return _Sample(self.operation, rows).faults(seen)


def _bias(call: Attention, request: int, head: int, queries: Array) -> Array:
    """What the masks add to the scores of some ascending queries."""
    if queries[-1] - queries[0] < 2 * len(queries):
        span = range(queries[0], queries[-1] + 1)
        return np.asarray(call.bias(request, head, span)[queries - span.start])
    return np.concatenate([call.bias(request, head, range(i, i + 1)) for i in queries])


def _sees_nothing(bias: Array) -> Array:
    """Queries whose keys are all hidden, by -inf or by a number that swallows any score."""
    return np.asarray(bias.max(axis=1, keepdims=True) < -1e4)


class _Sample:
    """A few queries, each with its own keys, as [query, key]."""

    def __init__(self, call: Attention, rows: Array) -> None:
        self.call = call
        self.places = np.transpose(np.unravel_index(rows, call.out_shape[:-1])).tolist()
        self.keys = np.arange(call.k.shape[2])
        self.lengths = np.array([[call.kv_lengths[request]] for request, _, _ in self.places])
        self.last = np.array([[i + call.diagonal(request)] for request, _, i in self.places])
        self.own_heads = [head // call.group for _, head, _ in self.places]
        self.raw, self.v = self._products(self.own_heads)
        self.given = self._bias(replace(call, causal=False))
        self.bias = self._bias(call)
        self.scores = self.raw * call.scale + self.bias

    def _products(self, kv_heads: list[int]) -> tuple[Array, list[Array]]:
        call, pairs = self.call, list(zip(self.places, kv_heads, strict=True))
        raw = [to_float64(call.k[at[0], kv]) @ to_float64(call.q[*at]) for at, kv in pairs]
        values = [np.nan_to_num(call.v[at[0], kv].astype(np.float32)) for at, kv in pairs]
        return np.nan_to_num(np.array(raw)), values

    def _bias(self, call: Attention) -> Array:
        bias = np.full((len(self.places), len(self.keys)), -np.inf)
        for row, (request, head, i) in zip(bias, self.places, strict=True):
            row[: call.kv_lengths[request]] = call.bias(request, head, range(i, i + 1))[0]
        return bias

    def _weighted(self, weights: Array, values: list[Array] | None = None) -> Array:
        return np.array([w @ v for w, v in zip(weights, values or self.v, strict=True)])

    def _output(self, scores: Array, values: list[Array] | None = None) -> Array:
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(self._weighted(weights, values) / weights.sum(axis=1, keepdims=True))

    def _seeing(self, is_seen: Array, bias: Array) -> Array:
        return self._output(np.where(is_seen, self.raw * self.call.scale + bias, -np.inf))

    def faults(self, seen: Array) -> Iterator[Hypothesis]:
        yield from self._masks()
        yield from self._blocks(seen)
        yield from self._groupings()
        call, dim = self.call, self.call.q.shape[3]

        def scaled(scale: float) -> Array:
            return self._output(self.raw * scale + self.bias)

        for scale, name in ((1, "1"), (1 / dim, "1 / dim"), (dim**-0.5, "1 / sqrt(dim)")):
            yield Hypothesis("scale", f"the scale is {name}, not {call.scale:.4g}", scaled(scale))
        said = "the scale is applied after the mask is added"
        yield Hypothesis("scale", said, self._output((self.raw + self.bias) * call.scale))
        fitted = best_fit(scaled, seen, 1e-4, 1e2)
        yield Hypothesis(
            "scale", f"the scale is {fitted:.4g}, not {call.scale:.4g}", scaled(fitted)
        )

    def _masks(self) -> Iterator[Hypothesis]:
        call, keys, given = self.call, self.keys, self.given
        queries = np.array(self.places)[:, 2:]
        if call.causal:
            for shift, words in ((1, "one key too many"), (-1, "one key too few")):
                values = self._seeing(keys <= self.last + shift, given)
                yield Hypothesis(
                    "mask", f"the causal mask is off by one: each query sees {words}", values
                )
            yield Hypothesis(
                "mask", "the causal mask is not applied", self._seeing(keys >= 0, given)
            )
            for is_seen in (keys > self.last, keys >= self.last):
                yield Hypothesis(
                    "mask", "the causal mask is inverted", self._seeing(is_seen, given)
                )
            for block in (size for size in BLOCK_SIZES if size < len(keys)):
                said = f"the causal mask is not applied within the diagonal block of {block:,} keys"
                yield Hypothesis(
                    "mask", said, self._seeing(keys // block <= self.last // block, given)
                )
        else:
            values = self._seeing(keys <= queries + self.lengths - call.queries, given)
            yield Hypothesis(
                "mask", "a causal mask is applied; if it is meant, give causal=True", values
            )
        said = "the causal mask lines up the first query and key, not the last ones"
        yield Hypothesis("mask", said, self._seeing(keys <= queries, given))
        inside = (keys < self.lengths) & (keys <= self.last)
        if call.mask is not None:
            yield Hypothesis("mask", "the mask is not applied", self._seeing(inside, np.zeros(1)))
            hidden = inside & (given < -1e4)
            yield Hypothesis("mask", "the mask is inverted", self._seeing(hidden, np.zeros(1)))
            for shift in (1, -1):
                moved = given[:, np.clip(keys - shift, 0, len(keys) - 1)]
                yield Hypothesis(
                    "mask", f"the mask is off by {shift:+} key", self._seeing(inside, moved)
                )
        said = "keys past a request's length are attended to"
        yield Hypothesis(
            "padding",
            said,
            self._seeing(inside | (keys >= self.lengths), np.where(inside, given, 0)),
        )

    def _blocks(self, seen: Array) -> Iterator[Hypothesis]:
        keys, scores, length = self.keys, self.scores, int(self.lengths.max())
        top = scores.max(axis=1, keepdims=True)
        weights = np.exp(scores - top)
        total, sums = weights.sum(axis=1, keepdims=True), self._weighted(weights)
        # One query's running output meets what was seen at the key where the kernel stopped.
        row = int(np.isfinite(scores).sum(axis=1).argmax())
        running = (
            np.cumsum(weights[row, :, None] * self.v[row], axis=0) / weights[row].cumsum()[:, None]
        )
        measured = (
            int(np.nan_to_num(np.abs(running - seen[row]).sum(axis=1), nan=np.inf).argmin()) + 1
        )
        for kept in dict.fromkeys([*cut_lengths(length), measured]):
            said = f"the keys from {kept:,} on are left out"
            yield Hypothesis("lost-block", said, self._seeing(keys < kept, self.bias))
        for count in padded_lengths(length):
            said = f"the keys are padded with zeros to {count:,}, which are not masked"
            yield Hypothesis(
                "padding", said, sums / (total + (count - self.lengths) * np.exp(-top))
            )
        ends = np.minimum(self.last, self.lengths - 1)
        for block in (size for size in BLOCK_SIZES if size < length):
            said = f"each query's last block of {block:,} keys is left out"
            yield Hypothesis(
                "lost-block", said, self._seeing(keys < ends // block * block, self.bias)
            )
            stale = np.nan_to_num(np.exp(scores - running_maxima(scores, block)))
            stale_total, stale_sums = stale.sum(axis=1, keepdims=True), self._weighted(stale)
            for what, values in (
                ("output is", stale_sums / total),
                ("sum is", sums / stale_total),
                ("output and sum are", stale_sums / stale_total),
            ):
                said = f"the running {what} not rescaled between blocks of {block:,} keys"
                yield Hypothesis("rescale", said, values)
        yield Hypothesis("formula", "the output is not divided by the sum of the weights", sums)

    def _groupings(self) -> Iterator[Hypothesis]:
        call, count = self.call, self.call.k.shape[1]
        heads = [head for _, head, _ in self.places]
        choices = {
            f"query head h uses KV head h % {count}, not h // {call.group}": [
                h % count for h in heads
            ],
            "every query head uses KV head 0": [0] * len(heads),
            f"query head h uses KV head h // {count}, not h // {call.group}": [
                min(head // count, count - 1) for head in heads
            ],
        }
        for said, kv_heads in choices.items():
            if kv_heads != self.own_heads:
                raw, values = self._products(kv_heads)
                scores = raw * call.scale + self.bias
                yield Hypothesis("head-grouping", said, self._output(scores, values))
                yield Hypothesis("head-grouping", f"for K, {said}", self._output(scores))
                yield Hypothesis(
                    "head-grouping", f"for V, {said}", self._output(self.scores, values)
                )
