"""Operands that lost bits before they were multiplied."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ....hardware import FORMATS, Array, Format, to_float64
from ....sim import format_of, hf32_rounding
from ....sim.adding import rounded
from ....sim.arithmetic import Adder
from ..problem import ALL, Index, Problem, part
from .base import Hypothesis

Narrow = Callable[[Array], Array]

_HF32_WIDTHS = {11: "as on A2 and A3", 10: "as on the 950 or in float16"}
_OPERANDS = {"AB": "the inputs were", "A": "A was", "B": "B was"}
_DIRECTIONS = {
    "nearest_even": "ties to even",
    "nearest_away": "ties away",
    "toward_zero": "truncated",
}


def narrowings(problem: Problem) -> Iterator[Hypothesis]:
    """HF32 in each width and mode, the 16-bit types, and subnormals flushed."""
    given, hf32_is_on = format_of(problem.operands[0]), problem.launch.narrowing is not None

    def narrowed(
        detail: str, narrow: Narrow, allowed: bool = False, which: str = "AB"
    ) -> Hypothesis:
        ways = [narrow if name in which else np.asarray for name in "AB"]
        return Hypothesis("narrowed-inputs", detail, partial(_product, problem, ways), allowed)

    if given.name == "float32":
        if hf32_is_on:
            yield narrowed("the inputs kept all their bits, so HF32 was off", np.asarray, True)
        for direction, words in _DIRECTIONS.items():
            for bits, where in _HF32_WIDTHS.items():
                detail = f"the inputs were rounded to HF32 ({bits} fraction bits {where}, {words})"
                adder = hf32_rounding(bits, direction, saturate=False)
                yield narrowed(detail, partial(rounded, adder=adder), hf32_is_on)
    if not given.is_integer and given.bits >= 16:
        for half in (FORMATS["float16"], FORMATS["bfloat16"]):
            for which, words in _OPERANDS.items() if half != given else ():
                narrow = partial(rounded, adder=Adder(half))
                yield narrowed(f"{words} converted to {half}", narrow, which=which)
        yield narrowed("subnormal inputs were flushed to zero", partial(_flushed, given))


def _flushed(format: Format, values: Array) -> Array:
    return np.where(np.abs(values) < 2.0**format.min_exponent, 0, values)


def _product(problem: Problem, ways: list[Narrow], rows: Index, cols: Index) -> Array:
    a, b = problem.a, problem.b
    if problem.launch.narrowing:
        a, b = map(np.asarray, problem.operands)
    left, right = ways[0](to_float64(part(a, rows, ALL))), ways[1](to_float64(part(b, ALL, cols)))
    return problem.finish(problem.sums(left, right, cols), cols)
