"""av.matmul beside MMA-Sim and APyTypes: the same work, equal bits, one thread each.

Install them with `pip install mmasim==2.1.1 apytypes==0.5.1`. MMA-Sim needs a C++ compiler.
"""

import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numba

import ascviz as av
from ascviz.studies.operands import random_operand
from yardsticks.rivals import Matmul, apytypes, mma_sim

from .harness import Row, speedup

# The module, its name, its matmul, our preset for the same arithmetic, and the target.
RIVALS = [
    ("mmasim", "MMA-Sim", mma_sim, "hopper", 1000),
    ("apytypes", "APyTypes", apytypes, "sequential", 200),
]


def times_as_fast(rival: Matmul, arithmetic: str, size: int) -> float:
    a, b = random_operand(size, size), random_operand(size, size, side="b")
    kernel = av.Kernel(arithmetic=arithmetic)
    assert av.matmul(a, b, kernel).tobytes() == rival(a, b).tobytes(), "The bits differ."
    return speedup(partial(av.matmul, a, b, kernel), partial(rival, a, b), repeats=1)


def run() -> Iterator[Row]:
    before = numba.get_num_threads()
    numba.set_num_threads(1)
    for module, name, make, arithmetic, target in RIVALS:
        if find_spec(module) is None:
            print(f"{name} is skipped: run `pip install {module}`.", file=sys.stderr)
            continue
        for size in (512, 1024):
            case = f"fp16 {size}³, {arithmetic} arithmetic, against {name}"
            yield Row(case, times_as_fast(make(), arithmetic, size), "x as fast", at_least=target)
    numba.set_num_threads(before)
