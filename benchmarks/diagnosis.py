"""How often `av.diagnose` is right on generated cases, and what it and `av.compare` cost."""

from collections.abc import Iterator

import numpy as np

import ascviz as av
from ascviz.verdicts.diagnose import Diagnosis
from tests.verdicts import diagnose_cases as cases

from .harness import Row, best_time

# The diagnosis was developed on seeds below 400,000. These are for reporting only.
CORRECT_SEEDS = range(1_000_000, 1_000_200)
FAULTY_SEEDS = range(1_000_000, 1_000_400)
COARSE_SEEDS = range(1_000_000, 1_001_000)


def diagnose(case: cases.Case) -> Diagnosis:
    """Diagnose a case as its user would: with no kernel, a chip, or a whole tiling."""
    kernel = av.Kernel(**case.kernel)
    if "chip" in case.kernel and case.seed % 3 == 0:
        (m, k), n = case.a.shape, case.b.shape[1]
        tiling = av.plan(m, n, k, dtype=case.a.dtype, out_dtype=case.out, **case.kernel)
        kernel = av.Kernel(tiling=tiling)
    return av.diagnose(case.a, case.b, case.actual, kernel, case.bias)


def accuracy() -> Iterator[Row]:
    cleared = sum(diagnose(cases.correct(seed)).verdict == "rounding" for seed in CORRECT_SEEDS)
    total = len(CORRECT_SEEDS)
    yield Row(f"diagnose: correct outputs called rounding, of {total}", cleared, "cases", total)
    verdicts = [diagnose(cases.coarse(seed)).verdict for seed in COARSE_SEEDS]
    for verdict in ("rounding", "inconclusive", "fault"):
        case = f"diagnose: unstated 16-bit sums called {verdict}, of {len(verdicts):,}"
        yield Row(case, verdicts.count(verdict), "cases")
    found = named = 0
    for case in map(cases.faulty, FAULTY_SEEDS):
        result = diagnose(case)
        found += result.verdict == "fault"
        named += result.cause == case.cause
    total = len(FAULTY_SEEDS)
    yield Row(f"diagnose: faults found, of {total}", 100 * found / total, "%", at_least=98)
    yield Row(f"diagnose: right cause, of {total}", 100 * named / total, "%", at_least=90)


def outputs(a: np.ndarray, b: np.ndarray, out: str) -> Iterator[tuple[str, np.ndarray]]:
    wide = np.float64 if a.dtype == np.int8 else np.float32
    good = av.cast(a.astype(wide) @ b.astype(wide), out)
    yield "rounding", good
    if out == "float16":
        yield "unstated atomic adds", av.matmul(a, b, av.Kernel(out_dtype=out, split_k=8), seed=0)
    yield "k-tail", av.cast(a[:, :-8].astype(wide) @ b[:-8].astype(wide), out)
    copied = good.copy()
    copied[128:256, :256] = good[768:896, 512:768]
    yield "tile-copy", copied
    yield (
        "layout",
        av.cast(cases.misfolded(a, 32 // a.itemsize, True).astype(wide) @ b.astype(wide), out),
    )
    yield "unknown", np.random.default_rng(1).permutation(good.ravel()).reshape(good.shape)


def speed() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for dtype, out in (("float16", "float32"), ("float16", "float16"), ("int8", "int32")):
        a, b = av.cast(rng.normal(size=(2, 1024, 1024)) * (30 if dtype == "int8" else 1), dtype)
        matmul = best_time(lambda a=a, b=b, out=out: av.matmul(a, b, av.Kernel(out_dtype=out)))
        for name, actual in outputs(a, b, out):
            cost = best_time(lambda a=a, b=b, actual=actual: av.diagnose(a, b, actual), 3) / matmul
            yield Row(f"diagnose 1024³, {dtype} to {out}, {name}", cost, "matmuls", at_most=25)
    golden = rng.normal(size=(1024, 1024))
    actual = golden.astype(np.float16)
    yield Row(
        "compare 1024 x 1024, every standard",
        1e3 * best_time(lambda: av.compare(actual, golden)),
        "ms",
    )


def run() -> Iterator[Row]:
    yield from accuracy()
    yield from speed()
