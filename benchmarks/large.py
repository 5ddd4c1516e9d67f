"""`av.matmul` on large matrices: its time, its memory, and the time of many runs."""

import tracemalloc
from collections.abc import Iterator

import numpy as np

import ascviz as av

from .core import LARGE_CASES, SPIN_SECONDS, Case, operands, rows_of, thread_counts, threads
from .harness import Row, speedup


def loop_over_groups(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """What a user would write: float64 groups of 16, which is wrong on some ties."""
    a, b, c = a.astype(float), b.astype(float), np.float32(0)
    for k in range(0, len(b), 16):
        c = (a[:, k : k + 16] @ b[k : k + 16] + c).astype(np.float32)
    return c


def run() -> Iterator[Row]:
    yield from rows_of(LARGE_CASES)

    with threads(thread_counts()[-1]):
        a, b = operands(Case("", 0, shape=(2048,) * 3))
        ratio = speedup(lambda: av.matmul(a, b), lambda: loop_over_groups(a, b), 1, SPIN_SECONDS)
        yield Row("fp16 2048³", ratio, "x a NumPy loop over groups of 16", at_least=2)

        a, b = operands(Case("", 0, shape=(256, 8192, 256)))
        kernel = av.Kernel(split_k=24)
        ratio = speedup(lambda: av.matmul(a, b, kernel), lambda: av.variance(a, b, kernel), 5)
        yield Row(
            "100 runs of av.variance, 256 x 8192 x 256, 24 slices", ratio, "matmuls", at_most=6
        )

        a, b = operands(Case("", 0, shape=(4096,) * 3))
        tracemalloc.start()
        av.matmul(a, b)
        peak = tracemalloc.get_traced_memory()[1] + a.nbytes + b.nbytes
        tracemalloc.stop()
        unit = "x float32 operands and result"
        yield Row("Peak memory at 4096³", peak / (3 * 4 * a.size), unit, at_most=4)
