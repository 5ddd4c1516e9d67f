"""Sums and softmax along the last axis."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..errors import check_choice
from ..hardware import Array, to_float64
from ..sim.native import compiled
from ..vector import FLOAT32, ORDERS, REPEAT, Float, RowOrder, each_row, get_order, row_loops
from .operation import Context, Recipe
from .operator import Operator
from .rowwise import RowOperation, as_float_rows, float_kind


@dataclass(frozen=True, eq=False)
class ReduceSum(RowOperation):
    name = "reduce_sum"

    x: Array
    order: str | None = None

    def run(self, context: Context) -> Array:
        kind, out = float_kind(self.x, context), np.empty(self.x.shape[:-1], self.x.dtype)
        node, order = self._adds(context, kind)
        each_row(compiled(row_loops.reduce_sum, kind, node, order.repeat), order, (), self.x, out)
        return out

    def exact(self) -> Array:
        with np.errstate(invalid="ignore"):
            return np.asarray(to_float64(self.x).sum(axis=-1))

    def take(self, rows: Array) -> Self:
        return replace(self, x=self.picked(self.x, rows))

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        node, order = self._adds(context, float_kind(self.x, context))
        text = f"adds in {node.name}, by {ORDERS[self._order_name(context)].words}"
        because = "" if self.order else f"that is ReduceSum's order on {context.chip}"
        return Recipe(text, order.tree(node.name), "element", because)

    def _order_name(self, context: Context) -> str:
        return self.order or ("repeats" if context.chip.is_a2 else "tree")

    def _adds(self, context: Context, kind: Float) -> tuple[Float, RowOrder]:
        """The type of each add, and their order. No chip reduces in bfloat16."""
        node, repeat = (kind, 2 * REPEAT) if kind.name == "float16" else (FLOAT32, REPEAT)
        return node, get_order(self._order_name(context), self.length, None, repeat)


@Operator
def reduce_sum(x: object, order: str | None = None) -> ReduceSum:
    """Sum along the last axis, as ReduceSum does. Every add rounds to x's type.

    bfloat16, in which no chip reduces, is summed in float32 and rounded once.

    Args:
        x: float32, float16 or bfloat16.
        order: By default the chip's: "repeats" on the 910B and 910C, and "tree" elsewhere.
            "tree": neighbours, then neighbouring results, and so on.
            "repeats": a tree in each 256 bytes, then those sums in sequence.
            "lanes": element i joins accumulator i mod 64, then a tree.
            "fold": the elements past the largest power of two below the length are added onto
            the first ones, again and again. "fold64" folds down to 64 values, and "fold1" folds
            once; trees then finish both.
            "sequential": from left to right.
    """
    return ReduceSum(
        as_float_rows(x, "x"), None if order is None else check_choice("order", order, ORDERS)
    )


@dataclass(frozen=True, eq=False)
class Softmax(RowOperation):
    name = "softmax"

    x: Array

    def run(self, context: Context) -> Array:
        # The 950's Exp and Div flush subnormal results.
        loop = compiled(row_loops.softmax, float_kind(self.x, context), context.chip.is_950)
        out = np.empty(self.x.shape, self.x.dtype)
        each_row(loop, get_order("fold1", self.length), (), self.x, out)
        return out

    def exact(self) -> Array:
        x = to_float64(self.x)
        with np.errstate(invalid="ignore"):
            powers = np.exp(x - x.max(axis=-1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=-1, keepdims=True))

    def take(self, rows: Array) -> Self:
        return replace(self, x=self.picked(self.x, rows))

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        text = f"divides by the float32 sum of the exponentials, added by {ORDERS['fold1'].words}"
        return Recipe(text, get_order("fold1", self.length).tree(), "element")


@Operator
def softmax(x: object) -> Softmax:
    """exp(x - max) / sum along the last axis, in float32, with one cast to x's type at the end.

    A row that holds NaN or +inf, or only -inf, gives NaN.
    """
    return Softmax(as_float_rows(x, "x"))
