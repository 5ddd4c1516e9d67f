"""Whether `av.diagnose` passes correct outputs, and what that costs."""

import tracemalloc
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

import ascviz as av
from yardsticks import diagnose_cases as cases
from yardsticks.correct_outputs import correct_output
from yardsticks.mutants.trials import layers

from .harness import Row, best_time

# The bound was developed on other seeds. These are for reporting only.
SEEDS = range(2_000_000, 2_001_000)


def tally(name: str, verdicts: Iterable[str]) -> Iterator[Row]:
    counts = Counter(verdicts)
    name = f"diagnose: {counts.total():,} {name}"
    yield Row(f"{name}, called a fault", counts["fault"], "cases", at_most=0)
    share = 100 * counts["inconclusive"] / counts.total()
    yield Row(f"{name}, inconclusive", share, "%", at_most=1)


def accuracy() -> Iterator[Row]:
    outputs = (correct_output(seed, layers()) for seed in SEEDS)
    verdicts = (output.diagnose(actual=output.actual).verdict for output in outputs)
    yield from tally("correct outputs of the matmul operators", verdicts)
    for name, make in (
        ("correct outputs on awkward data", cases.correct),
        ("outputs with unstated 16-bit sums", cases.coarse),
    ):
        yield from tally(name, (cases.diagnose(make(seed)).verdict for seed in SEEDS))


def cost(m: int, n: int, k: int, dtype: str, out: str, split_k: int = 1) -> Iterator[Row]:
    rng, gain = np.random.default_rng(0), 30 if dtype == "int8" else 1
    a, b = (av.cast(gain * rng.standard_normal(x, np.float32), dtype) for x in ((m, k), (k, n)))
    actual = av.matmul(a, b, av.Kernel(out_dtype=out, split_k=split_k), seed=0)
    repeats = 3 if m <= 1024 else 1
    matmul = best_time(lambda: av.matmul(a, b, av.Kernel(out_dtype=out)), repeats)
    spent = best_time(lambda: av.diagnose(a, b, actual), repeats)
    case = f"diagnose {m} x {n} x {k}, {dtype} to {out}, "
    case += "correct" if split_k == 1 else "unstated atomic adds"
    yield Row(case, spent / matmul, "matmuls", at_most=10)
    tracemalloc.start()
    assert av.diagnose(a, b, actual)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Row(f"{case}, memory", peak / actual.size, "bytes an output", at_most=16)


def costs() -> Iterator[Row]:
    for types in (("float16", "float16"), ("float16", "float32"), ("int8", "int32")):
        yield from cost(1024, 1024, 1024, *types)
    yield from cost(1024, 1024, 1024, "float16", "float16", split_k=8)
    yield from cost(4096, 4096, 4096, "bfloat16", "bfloat16")
    yield from cost(4096, 14336, 512, "bfloat16", "bfloat16")


def run() -> Iterator[Row]:
    yield from accuracy()
    yield from costs()
