"""Published statistics of real devices, beside what each candidate model gives in our engine."""

from collections.abc import Iterator

import numpy as np

import ascviz as av
from yardsticks.published import SEQUENTIAL, differing_bf16_outputs, drifts, effective_bits

from .harness import Row

MODELS = {
    "nearest even, group 16 (default)": av.Arithmetic(),
    **{f"nearest even, group {group}": av.Arithmetic(group) for group in (1, 4, 8, 32)},
    "nearest away, group 16": av.Arithmetic(rounding="nearest_away"),
    "toward zero, group 16": av.Arithmetic(rounding="toward_zero"),
    **{
        f"nearest even, {bits} aligned bits": av.Arithmetic(align_bits=bits)
        for bits in (25, 26, 27)
    },
    "hopper": "hopper",
}


def run() -> Iterator[Row]:
    for name, arithmetic in MODELS.items():
        for block in (None, 512, 1024):
            case = f"950 bf16 (device: 100 to 125), {name}, CPU blocks of {block or 'all K, exact'}"
            yield Row(case, differing_bf16_outputs(arithmetic, block), "outputs differ")
    for name, kernel in {
        "CPU (published: 23.0), sequential": SEQUENTIAL,
        "fp32 (device: 23.9), default": av.Kernel(),
        "fp32, group 8": av.Kernel(arithmetic=av.Arithmetic(8)),
        "fp32, toward zero": av.Kernel(arithmetic=av.Arithmetic(rounding="toward_zero")),
        "HF32 (device: 12.7), 11 fraction bits": av.Kernel(hf32=True),
        "HF32, 10 fraction bits": av.Kernel("950", hf32=True),
    }.items():
        yield Row(name, effective_bits(kernel), "effective bits")
    for rounding in ("nearest_even", "toward_zero"):
        found = drifts(av.Arithmetic(rounding=rounding))
        yield Row(f"910B fp32 drift (device: 1.1e-5), {rounding}", np.median(found), "median")
        yield Row(f"910B fp32 drift (device: 3.4e-5), {rounding}", found.max(), "peak")
