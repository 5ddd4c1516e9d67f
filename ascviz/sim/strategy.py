"""Chooses the fastest tile methods that are exact for a pair of operands."""

from typing import NamedTuple

import numpy as np

from ..hardware import Array
from .arithmetic import Adder
from .native import aligned, exact, single
from .native.panels import PanelLayout
from .native.rounding import describe
from .native.tiles import Method
from .operands import Operand


class Strategy(NamedTuple):
    """The methods to try on each tile, in order, and the blocks that they read."""

    methods: tuple[Method, ...]
    layout: PanelLayout


_ZERO = np.zeros(1)
_ANY_RANGE = exact.bracketed, exact.compensated, exact.one_by_one
EXACT = Strategy(
    (exact.one_double, exact.two_doubles, *_ANY_RANGE), PanelLayout("float64", "ranges")
)
_BRACKETED = Strategy((exact.loosely_bracketed, *_ANY_RANGE), EXACT.layout)


def choose_strategy(a: Operand, b: Operand, start: Array | None, adder: Adder) -> Strategy:
    sizes = _ZERO if start is None else np.abs(start)
    if adder.accumulator.is_integer:
        largest = [max(-x.format.min, x.format.max) for x in (a, b)]
        if sizes.max() + a.depth * largest[0] * largest[1] <= adder.accumulator.max:
            return Strategy((single.small_integers,), PanelLayout("float32"))
    elif adder.align_bits is not None:
        return _aligned_strategy(a, b, sizes, adder, adder.align_bits)
    elif adder.group == 1 and describe(adder)[0].is_native and not a.format.element:
        return Strategy((single.fused_float32,), PanelLayout("float32"))
    # Products of 48 bits hardly ever tie, and bracketing fails only near a tie.
    return _BRACKETED if a.has_long_fractions() and b.has_long_fractions() else EXACT


def _aligned_strategy(a: Operand, b: Operand, starts: Array, adder: Adder, bits: int) -> Strategy:
    # After scaling, a product is below 4 * 2^bits and the accumulator below 2 * 2^bits.
    products, accumulator = adder.group << (bits + 2), 2 << bits
    methods = {
        aligned.in_int32: products + accumulator < 2**31,
        aligned.products_in_int32: products <= 2**31,
        aligned.terms_in_int32: bits <= 29,
        aligned.split_terms: products + accumulator < 2**46 and adder.group < 255,
    }
    method = next((method for method, fits in methods.items() if fits), None)
    # No sum of products this large can cancel to below the method's floor.
    least = 2.0**-31 if method is aligned.split_terms else 2.0**-35
    if (
        method
        and adder.accumulator.name == "float32"
        and a.format.fraction_bits + b.format.fraction_bits <= 22
        and np.all((starts == 0) | ((starts > least**2) & (starts < 2.0**80)))
        and all(x.is_within(least, 2.0**27) for x in (a, b))
    ):
        return Strategy((method,), PanelLayout("float32", "exponents"))
    return Strategy((aligned.any_values,), PanelLayout("float64", "exponents"))
