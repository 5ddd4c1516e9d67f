"""`av.compare` on an LLM's tensors: its time, and its memory beyond the caller's arrays."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np

import ascviz as av

from .harness import Row, best_time

CASES = (((4096, 14336), "bfloat16", np.float32), ((1024, 2048), "float32", np.float64))


def run() -> Iterator[Row]:
    for shape, dtype, golden_type in CASES:
        golden = np.random.default_rng(0).standard_normal(shape, golden_type)
        actual = av.cast(golden, dtype)
        work = partial(av.compare, actual, golden)
        name = f"av.compare, {shape[0]} x {shape[1]} {dtype} against {golden.dtype}"

        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Row(f"{name}, memory for each output", peak / golden.size, "bytes", at_most=16)

        ours = best_time(work, 1)
        yield Row(f"{name}, time for each output", 1e9 * ours / golden.size, "ns")
        theirs = best_time(partial(np.isclose, actual.astype(golden_type), golden), 1)
        yield Row(f"{name}, time over np.isclose", ours / theirs, "x")
