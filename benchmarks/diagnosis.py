"""How often `av.diagnose` names the right cause, and what a faulty output costs it."""

import tracemalloc
from collections import Counter
from collections.abc import Iterator

import numpy as np

import ascviz as av
from yardsticks import diagnose_cases as cases
from yardsticks.mutants.trials import trials

from .harness import Row, best_time

# The diagnosis was developed on other seeds and other mutants. These are for reporting only.
FAULTY_SEEDS = range(1_000_000, 1_000_400)
MUTANT_SEEDS = 1000, 1001


def listed_faults() -> Iterator[Row]:
    found = named = 0
    for case in map(cases.faulty, FAULTY_SEEDS):
        result = cases.diagnose(case)
        found += result.verdict == "fault"
        named += result.cause == case.cause
    total = len(FAULTY_SEEDS)
    yield Row(f"diagnose: faults found, of {total}", found, "cases", at_least=398)
    yield Row(f"diagnose: right cause, of {total}", named, "cases", at_least=397)


def mutants() -> Iterator[Row]:
    counts: dict[str, Counter[str]] = {"all": Counter(), "real": Counter()}
    for trial in (x for seed in MUTANT_SEEDS for x in trials(fresh=True, seed=seed)):
        result = av.diagnose(trial.a, trial.b, trial.actual, bias=trial.bias)
        causes = result.explanations
        is_false = not all(trial.is_true(x.cause, x.detail, x.rows, x.cols) for x in causes)
        for data in counts.keys() & {"all", trial.data}:
            counts[data].update(
                total=1,
                found=result.verdict == "fault",
                explained=bool(causes) and not is_false,
                false=is_false,
            )
    for data, count in counts.items():
        name = f"diagnose: {count['total']} mutants{' on real data' if data == 'real' else ''}"
        share = {key: 100 * value / count["total"] for key, value in count.items()}
        yield Row(f"{name}, found", share["found"], "%", at_least=100)
        yield Row(f"{name}, explained", share["explained"], "%", at_least=90)
        yield Row(f"{name}, given a false cause or number", share["false"], "%", at_most=1)


def faulty_outputs(a: np.ndarray, b: np.ndarray, out: str) -> Iterator[tuple[str, np.ndarray]]:
    wide = np.float64 if a.dtype == np.int8 else np.float32
    a, b = a.astype(wide), b.astype(wide)
    good = a @ b
    copied, stale = good.copy(), good.copy()
    copied[128:256, :256] = good[768:896, 512:768]
    stale[256:384, 256:512] += (a[256:384, :64] - a[256:384, 128:192]) @ b[128:192, 256:512]
    outputs = {
        "k-tail": lambda: a[:, :-8] @ b[:-8],
        "tile-copy": lambda: copied,
        "k-chunk": lambda: stale,
        "stride": lambda: np.resize(a, (len(a), a.shape[1] + 8))[:, :-8] @ b,
        "layout": lambda: cases.misfolded(a, 16, True) @ b,
        "epilogue": lambda: good * np.linspace(0.5, 0.9, len(good))[:, None],
        "unknown": lambda: np.random.default_rng(1).permutation(good.ravel()).reshape(good.shape),
    }
    return ((name, av.cast(output(), out)) for name, output in outputs.items())


def cost(size: int, dtype: str, out: str) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    a, b = av.cast(rng.normal(size=(2, size, size)) * (30 if dtype == "int8" else 1), dtype)
    repeats = 3 if size <= 1024 else 1
    matmul = best_time(lambda: av.matmul(a, b, av.Kernel(out_dtype=out)), repeats)
    for name, actual in faulty_outputs(a, b, out):
        case = f"diagnose {size}³, {dtype} to {out}, {name}"
        spent = best_time(lambda actual=actual: av.diagnose(a, b, actual), repeats)
        yield Row(case, spent / matmul, "matmuls", at_most=25)
        tracemalloc.start()
        av.diagnose(a, b, actual)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Row(f"{case}, memory", peak / actual.size, "bytes an output", at_most=16)


def run() -> Iterator[Row]:
    yield from listed_faults()
    yield from mutants()
    yield from cost(1024, "float16", "float16")
    yield from cost(1024, "int8", "int32")
    yield from cost(4096, "float16", "float16")
