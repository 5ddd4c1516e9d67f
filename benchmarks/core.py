"""`av.matmul` against NumPy's matmul, from arrays to result, with equal thread counts.

`python -m benchmarks.core` prints the main cases alone, for each vector width that this CPU has.
The topics `few_rows` and `large` run the cases of those kinds that are listed here.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numba
import numpy as np
from threadpoolctl import threadpool_limits

import ascviz as av
from ascviz.sim.native import VECTOR_BYTES

from .harness import Row, best_time, speedup

# Each forces a vector width on Numba and on OpenBLAS alike.
WIDTHS = {
    "avx512": {"OPENBLAS_CORETYPE": "SkylakeX"},
    "avx2": {
        "OPENBLAS_CORETYPE": "Haswell",
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c",
    },
}
# OpenBLAS's threads spin for 2^28 clock ticks after a call.
SPIN_SECONDS = 0.12


@dataclass(frozen=True)
class Case:
    name: str
    target: float
    dtype: str = "float16"
    kernel: av.Kernel | None = None
    data: str = "normal"
    shape: tuple[int, int, int] = (1024, 1024, 1024)  # M, K, N
    counts_cast: bool = False
    batch: tuple[int, ...] = ()
    transposed: bool = False
    numpy_type: str = "float64"


def by_width(avx512: float, narrower: float) -> float:
    return avx512 if VECTOR_BYTES == 64 else narrower


def thin(
    m: int, k: int, n: int, transposed: bool, dtype: str = "bf16", kernel: av.Kernel | None = None
) -> Case:
    name = f"{dtype} {m} x {k} x {n}, weights as {'[N, K]' if transposed else '[K, N]'}"
    name += f", {kernel}" if kernel else ""
    data = "integers" if dtype == "int8" else "normal"
    return Case(
        name, 0.5, dtype, kernel, data, (m, k, n), transposed=transposed, numpy_type="float32"
    )


ON_950 = av.Kernel("950")
PLAIN, REORDERED, ALIGNED = by_width(0.85, 0.7), by_width(0.7, 0.6), by_width(0.55, 0.45)
MAIN_CASES = [
    Case("fp16 1024³", PLAIN),
    Case("bf16 1024³", PLAIN, "bf16"),
    Case("fp8 1024³", PLAIN, "fp8", ON_950),
    Case("Kirin's half accumulator", REORDERED, kernel=av.Kernel("X90")),
    Case("split-K, 8 slices", REORDERED, kernel=av.Kernel(split_k=8)),
    Case("K shift", REORDERED, kernel=av.Kernel(k_shift=True)),
    *(
        Case(gpu, ALIGNED, kernel=av.Kernel(arithmetic=gpu))
        for gpu in ("volta", "ampere", "hopper")
    ),
    Case("fp32", by_width(0.3, 0.2), "float32"),
    *(
        thin(*shape, transposed)
        for shape in [(1, 3584, 5120), (16, 3584, 5120), (1, 576, 1536), (4, 576, 1536)]
        for transposed in (False, True)
    ),
    Case("256 batches of 64³", 0.5, shape=(64,) * 3, batch=(256,)),
]
MORE_CASES = [
    Case("int8", 1, "int8", data="integers"),
    Case("int4", 1, "int4", data="integers"),
    Case("split-K, 4 slices", REORDERED, kernel=av.Kernel(split_k=4)),
    Case(
        "split-K, 24 slices, 512 x 8192 x 512",
        REORDERED,
        kernel=av.Kernel(split_k=24),
        shape=(512, 8192, 512),
    ),
    Case("split-K, 22 slices of 48", REORDERED, kernel=av.Kernel(split_k=22)),
    Case(
        "split-K, 8 slices, fp16 output", REORDERED, kernel=av.Kernel(split_k=8, out_dtype="fp16")
    ),
    Case(
        "split-K, 8 slices, bf16 output", REORDERED, "bf16", av.Kernel(split_k=8, out_dtype="bf16")
    ),
    Case("27 aligned bits", ALIGNED, kernel=av.Kernel(arithmetic=av.Arithmetic(align_bits=27))),
    Case("32 aligned bits", ALIGNED, kernel=av.Kernel(arithmetic=av.Arithmetic(align_bits=32))),
    Case("HF32", 0.4, "float32", av.Kernel(hf32=True)),
    Case("MXFP8", 0.2, "mxfp8", ON_950),
    Case("MXFP4", 0.2, "mxfp4", ON_950),
    Case("fp16, log-normal (sigma 2)", 0.1, data="log-normal 2"),
    Case("bf16, log-normal (sigma 8)", 0.1, "bfloat16", data="log-normal 8"),
    Case("bf16, log-normal (sigma 20)", 0.1, "bfloat16", data="log-normal 20"),
    Case("fp16 with inf and NaN", 0.1, data="specials"),
    *(
        Case("{} x {} x {}, with NumPy's cast".format(*shape), 0.7, shape=shape, counts_cast=True)
        for shape in [(1, 4096, 4096), (16, 7168, 2048), (333, 1000, 777)]
    ),
]
FEW_ROW_CASES = [
    *(
        thin(*shape, transposed)
        for shape in [
            (1, 576, 576),
            (8, 576, 1536),
            (16, 576, 1536),
            (16, 1536, 576),
            (1, 576, 49152),
            (8, 4096, 4096),
        ]
        for transposed in (False, True)
    ),
    *(
        thin(1, 576, 1536, transposed, dtype, kernel)
        for dtype, kernel in [
            ("int8", None),
            ("fp8", ON_950),
            ("float32", None),
            ("bf16", av.Kernel(split_k=4)),
            ("bf16", av.Kernel(k_shift=True)),
        ]
        for transposed in (False, True)
    ),
]
LARGE_CASES = [
    Case(f"{dtype} {size}³", PLAIN, dtype, kernel, shape=(size,) * 3)
    for dtype, kernel in [("fp16", None), ("bf16", None), ("fp8", ON_950)]
    for size in (2048, 4096)
]


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = numba.get_num_threads()
    numba.set_num_threads(count)
    try:
        with threadpool_limits(count, "blas"):
            yield
    finally:
        numba.set_num_threads(before)


def operands(case: Case) -> tuple:
    rng, (m, k, n) = np.random.default_rng(1), case.shape

    def make(shape: tuple[int, int], axis: int):
        values = rng.standard_normal((*case.batch, *shape), np.float32)
        if case.data == "integers":
            values *= av.get_format(case.dtype).max / 3
        elif case.data == "specials":
            values[rng.random(shape) < 1e-3] = np.inf
            values[rng.random(shape) < 1e-4] = np.nan
        elif case.data != "normal":
            values = np.sign(values) * rng.lognormal(0, float(case.data.split()[1]), shape)
        if case.dtype.startswith("mx"):
            return av.quantize_mx(values, case.dtype, axis=axis)
        return av.cast(values, case.dtype)

    return make((m, k), 1), make((n, k), 1).T if case.transposed else make((k, n), 0)


def against_numpy(case: Case, counts: list[int]) -> Iterator[Row]:
    a, b = operands(case)
    wide_a, wide_b = (av.to_float64(x).astype(case.numpy_type, copy=False) for x in (a, b))

    def theirs() -> object:
        with np.errstate(invalid="ignore"):
            return a.astype(float) @ b.astype(float) if case.counts_cast else wide_a @ wide_b

    m, k, n = case.shape
    repeats = int(np.clip(2**32 // (max(m, 32) * k * n * np.prod(case.batch)), 1, 100))
    for count in counts:
        with threads(count):
            pause = SPIN_SECONDS if count > 1 else 0
            ratio = speedup(lambda: av.matmul(a, b, case.kernel), theirs, repeats, pause)
        name = f"{case.name}, {count} thread{'s' * (count > 1)}"
        yield Row(name, ratio, f"x NumPy {case.numpy_type}", case.target)


def small_calls() -> Iterator[Row]:
    a, b = operands(Case("", 0, shape=(16,) * 3))
    yield Row("One 16³ call", best_time(lambda: av.matmul(a, b), 500) * 1e6, "µs", at_most=40)

    # Each K is new, as with a growing KV cache, and is then met again.
    a, b = operands(Case("", 0, shape=(4, 300, 64)))
    extra = []
    for k in range(100, 300):
        x, y, marks = a[:, :k], b[:k], [time.perf_counter()]
        for _ in range(2):
            av.matmul(x, y)
            marks.append(time.perf_counter())
        extra.append(np.diff(marks, 2)[0] * -1e6)
    yield Row("What a new shape adds", float(np.median(extra)), "µs", at_most=100)


def thread_counts() -> list[int]:
    return sorted({1, min(2, numba.get_num_threads())})


def rows_of(cases: Iterable[Case]) -> Iterator[Row]:
    for case in cases:
        yield from against_numpy(case, thread_counts())


def main_rows(words: str = "") -> Iterator[Row]:
    """The main cases, or all whose names hold these words."""
    cases = [*MAIN_CASES, *MORE_CASES, *FEW_ROW_CASES, *LARGE_CASES] if words else MAIN_CASES
    yield from rows_of(case for case in cases if words in case.name)
    yield from small_calls()


def run() -> Iterator[Row]:
    yield from main_rows()
    yield from rows_of(MORE_CASES)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.core", description=__doc__)
    parser.add_argument("--width", choices=[*WIDTHS, "unforced"], help="only this vector width")
    parser.add_argument(
        "--only", default="", help="the cases of any topic whose names hold this text"
    )
    options = parser.parse_args()
    if options.width == "unforced":
        print(f"\n| With {8 * VECTOR_BYTES}-bit vectors | Measured | Target |\n|---|---|---|")
        for row in main_rows(options.only):
            print(row, flush=True)
        return
    # Both libraries read their settings as they load, so each width needs a new process.
    clean = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    present = {64: ["avx512", "avx2"], 32: ["avx2"]}.get(VECTOR_BYTES, ["unforced"])
    command = [sys.executable, "-m", "benchmarks.core", "--width=unforced", "--only", options.only]
    for width in [options.width] if options.width else present:
        subprocess.run(command, env=clean | WIDTHS.get(width, {}), check=True)


if __name__ == "__main__":
    main()
