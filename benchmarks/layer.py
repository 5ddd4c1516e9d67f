"""Reductions, norms and attention, as multiples of the time of PyTorch's float32 CPU operator."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import ascviz as av

from .harness import Row, best_time

# Tokens and their width.
ROWS = ((1, 4096), (16, 4096), (256, 4096), (4096, 4096), (4096, 64), (1024, 128), (256, 576))
# Queries, keys, heads, KV heads and dim.
ATTENTION = (
    (1, 16, 9, 3, 64),
    (1, 200, 9, 3, 64),
    (1, 128, 32, 8, 128),
    (1, 4096, 32, 8, 128),
    (128, 128, 32, 8, 128),
    (1024, 1024, 8, 2, 128),
    (4096, 4096, 4, 1, 128),
)
SAMPLE_SECONDS = 0.005


def _normal(dtype: str, *shape: int) -> tuple[np.ndarray, torch.Tensor]:
    values = np.random.default_rng(shape).standard_normal(shape, np.float32)
    return av.cast(values, dtype), torch.from_numpy(values)


def _seconds(work: Callable[[], object]) -> float:
    calls = math.ceil(SAMPLE_SECONDS / best_time(work, 1))

    def repeated() -> None:
        for _ in range(calls):
            work()

    return best_time(repeated, 3) / calls


def _row(case: str, ours: Callable[[], object], theirs: Callable[[], object], most: int) -> Row:
    seconds = _seconds(ours)
    case = f"{case} ({seconds * 1e6:,.0f} µs)"
    return Row(case, seconds / _seconds(theirs), "x PyTorch's time", at_most=most)


def _add_rms_norm(x1: torch.Tensor, x2: torch.Tensor, gamma: torch.Tensor) -> object:
    z = x1 + x2
    return functional.rms_norm(z, gamma.shape, gamma), z


def row_operators(dtype: str, tokens: int, width: int) -> Iterator[Row]:
    (x, x2), (tx, tx2) = _normal(dtype, 2, tokens, width)
    (gamma, beta), (tg, tb) = _normal(dtype, 2, width)
    for operator, arguments, theirs in (
        (av.ops.reduce_sum, (x,), partial(torch.sum, tx, -1)),
        (av.ops.softmax, (x,), partial(torch.softmax, tx, -1)),
        (av.ops.rms_norm, (x, gamma), partial(functional.rms_norm, tx, [width], tg)),
        (av.ops.add_rms_norm, (x, x2, gamma), partial(_add_rms_norm, tx, tx2, tg)),
        (av.ops.layer_norm, (x, gamma, beta), partial(functional.layer_norm, tx, [width], tg, tb)),
    ):
        case = f"{operator.__name__}, {dtype}, {tokens} x {width}"
        yield _row(case, partial(operator, *arguments), theirs, 2)


def attention(dtype: str, queries: int, keys: int, heads: int, kv_heads: int, dim: int) -> Row:
    q, tq = _normal(dtype, 1, heads, queries, dim)
    (k, v), (tk, tv) = _normal(dtype, 2, 1, kv_heads, keys, dim)
    causal = queries > 1
    return _row(
        f"attention, {dtype}, {queries} queries, {keys} keys, {heads}:{kv_heads} heads of {dim}",
        lambda: av.ops.attention(q, k, v, causal=causal),
        lambda: functional.scaled_dot_product_attention(
            tq, tk, tv, is_causal=causal, enable_gqa=True
        ),
        4,
    )


def run() -> Iterator[Row]:
    for dtype in ("bfloat16", "float16", "float32"):
        for tokens, width in ROWS:
            yield from row_operators(dtype, tokens, width)
        for shape in ATTENTION:
            yield attention(dtype, *shape)
