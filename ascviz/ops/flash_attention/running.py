"""Runs attention tile by tile and block by block, so that memory grows only with the length."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ...hardware import Array
from ...schedule import Partial, cut
from ...sim import Kernel, Launch, engine_for, run_all
from ...sim.native import compiled
from ...vector import FLOATS, Float, flash, raw, scratch_for
from ..operation import Context
from .arguments import AttentionArguments
from .plans import QUERY_TILE, AttentionPlan, visited_keys

# The scores of one block of a task, which should stay in the CPU's cache.
_TASK_SCORES = 2**17
# Unpacking a key or a value takes as long as its products with this many queries.
_PACKING_ROWS = 16
_NO_MASK = np.zeros((1, 1, 1, 1), np.int8)
# Rescaling by exp(-inf) = 0 makes the first block's sums pass through unchanged.
_FRESH_STATE = np.array([[-np.inf], [0], [0]], np.float32)


class _Task(NamedTuple):
    """A tile of queries, for some streams of equal length. A stream is one request's KV head."""

    streams: range
    queries: range
    keys: int
    diagonal: int


def run_attention(call: AttentionArguments, plan: AttentionPlan, context: Context) -> Array:
    out = np.empty(call.out_shape, call.q.dtype)
    if out.size:
        tasks, run = list(_tasks(call, plan)), _Run(call, plan, context, out)
        if len(tasks) == 1:
            run.do(tasks[0])
        else:
            cost = sum(_cost(call, task) for task in tasks)
            list(run_all(run.do, tasks, cost, "Simulating attention"))
    return out


def _cost(call: AttentionArguments, task: _Task) -> int:
    rows = call.group * len(task.queries) + _PACKING_ROWS
    return int(len(task.streams) * rows * task.keys * (call.k.shape[3] + call.v.shape[3]))


def _tasks(call: AttentionArguments, plan: AttentionPlan) -> Iterator[_Task]:
    kv_heads, request = call.k.shape[1], 0
    for _, alike in groupby(call.kv_lengths):
        stop = request + len(list(alike))
        for queries in cut(range(call.queries), QUERY_TILE):
            keys = visited_keys(call, request, queries.start)
            scores = (call.group * len(queries) + _PACKING_ROWS) * min(keys, plan.block)
            together = max(_TASK_SCORES // scores, 1)
            for streams in cut(range(request * kv_heads, stop * kv_heads), together):
                yield _Task(streams, queries, keys, call.diagonal(request))
        request = stop


class _Run:
    """One call's arrays by stream, and its compiled loops."""

    def __init__(
        self, call: AttentionArguments, plan: AttentionPlan, context: Context, out: Array
    ) -> None:
        self.call, self.plan, self.cube = call, plan, _cube(context.kernel, out.dtype)
        self.q, self.out = (x.reshape(-1, call.group, *x.shape[2:]) for x in (call.q, out))
        self.k, self.v = (x.reshape(-1, *x.shape[2:]) for x in (call.k, call.v))
        self.mask, mask_kind = _NO_MASK, None
        if call.mask is not None:
            mask_kind = FLOATS.get(call.mask.dtype) or Float("bool")
            self.mask = raw(call.mask.view(np.int8) if mask_kind.name == "bool" else call.mask)
        self.weigh = compiled(flash.weigh, plan.work, plan.cast, mask_kind)

    def do(self, task: _Task) -> None:
        streams = slice(task.streams.start, task.streams.stop)
        tile = streams, slice(None), slice(task.queries.start, task.queries.stop)
        q = self.q[tile].reshape(len(task.streams), -1, self.q.shape[3])
        height = q.shape[1]
        state = _FRESH_STATE.repeat(len(q) * height, axis=1)
        sums = np.zeros((state.shape[1], self.v.shape[2]), np.float32)
        split = {
            stream: _Pieces(state, sums, (stream - streams.start) * height, height)
            for stream in self.plan.cuts
            if stream in task.streams
        }
        for start in range(0, task.keys, self.plan.block):
            for stream, pieces in split.items():
                if start in self.plan.cuts[stream]:
                    pieces.close()
            block = streams, slice(start, min(start + self.plan.block, task.keys))
            scores = _products(q, self.k[block].swapaxes(1, 2), self.cube)
            weights = self._weights(task, start, scores, state)
            products = _products(weights, self.v[block], self.cube)
            compiled(flash.accumulate, self.plan.work)(state, products.reshape(sums.shape), sums)
        out = np.empty(sums.shape, q.dtype)
        compiled(flash.normalise, self.plan.cast)(state, sums, raw(out))
        for pieces in split.values():
            pieces.close()
            pieces.merge(self.plan.cast, out)
        self.out[tile] = out.reshape(len(q), self.call.group, len(task.queries), -1)

    def _weights(self, task: _Task, first_key: int, scores: Array, state: Array) -> Array:
        call, keys = self.call, scores.shape[2]
        order, weights = self.plan.order(keys), np.empty(scores.shape, call.q.dtype)
        self.weigh(
            *(order.table, scratch_for(order)),
            *(scores.reshape(-1, keys), raw(weights).reshape(-1, keys), state),
            *(self.mask, call.scale, self.plan.masked),
            *(call.q.shape[1], task.streams.start * call.group),
            *(task.queries.start, len(task.queries), first_key, task.diagonal),
        )
        return weights


class _Pieces:
    """What flash decoding's cores leave for the rows of one stream."""

    def __init__(self, state: Array, sums: Array, top: int, height: int) -> None:
        self._rows = slice(top, top + height)
        self._state, self._sums = state[:, self._rows], sums[self._rows]
        self._closed: list[tuple[Array, Array]] = []

    def close(self) -> None:
        """Keep the running piece, and start a new one."""
        self._closed.append((self._state.copy(), self._sums.copy()))
        self._state[:], self._sums[:] = _FRESH_STATE, 0

    def merge(self, cast: Float, out: Array) -> None:
        states, sums = map(np.array, zip(*self._closed, strict=True))
        compiled(flash.merge, cast)(states, sums, raw(out[self._rows]))


@lru_cache(maxsize=16)
def _cube(kernel: Kernel, dtype: np.dtype[Any]) -> Launch:
    """The Cube's arithmetic. A kernel's tiling and schedule describe a matmul, so do not apply."""
    plain = Kernel(
        kernel.target, arithmetic=kernel.arithmetic, overflow=kernel.overflow, hf32=kernel.hf32
    )
    return plain.resolve(1, 1, 1, dtype, 0)


def _products(a: Array, b: Array, cube: Launch) -> Array:
    out = np.empty((*a.shape[:2], b.shape[2]), np.float32)
    engine_for(a, b, cube, None).fill(out, _ascending(a.shape[2]))
    return out


@lru_cache(maxsize=1024)
def _ascending(depth: int) -> Partial:
    return Partial(range(depth))
