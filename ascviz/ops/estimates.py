"""The vector unit's Reciprocal and Rsqrt, which before the 950 are good to only 8 bits.

They are modelled as Arm's FRECPE and FRSQRTE, which give all 20 values that the manuals print.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..errors import AscvizError
from ..hardware import Array, cast, get_format, to_float64
from ..schedule import Leaf
from .operation import Context, Recipe
from .operator import Operator
from .rowwise import RowOperation, as_float_rows, float_kind


@dataclass(frozen=True, eq=False)
class _Estimate(RowOperation):
    x: Array

    @staticmethod
    @abstractmethod
    def function(x: Array) -> Array:
        """The exact function, in float64."""

    @staticmethod
    @abstractmethod
    def cell(x: Array) -> tuple[Array, Array]:
        """The middle of the table's cell that holds x, and the result's power of two."""

    def run(self, context: Context) -> Array:
        x, saturate = to_float64(self.x), float_kind(self.x, context).saturate
        with np.errstate(divide="ignore", invalid="ignore"):
            if context.chip.is_950:
                values = self._flushed(self.function(self._flushed(x)))
            else:
                middle, exponent = self.cell(x)
                estimate = np.ldexp(np.rint(256 * self.function(middle)) / 256, exponent)
                values = np.where(np.isfinite(x) & (x != 0), estimate, self.function(x))
        return cast(np.where(np.isnan(values), np.nan, values), self.x.dtype, saturate)

    def _flushed(self, values: Array) -> Array:
        least = get_format(self.x.dtype).least_normal
        return np.where(np.abs(values) < least, np.copysign(0, values), values)

    def exact(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.function(to_float64(self.x))

    def take(self, rows: Array) -> Self:
        return replace(self, x=self.picked(self.x, rows))

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        text = "rounds the exact value" if context.chip.is_950 else "looks up an 8-bit estimate"
        return Recipe(text, Leaf(col), "element")


class Reciprocal(_Estimate):
    name = "reciprocal"

    @staticmethod
    def function(x: Array) -> Array:
        return 1 / x

    @staticmethod
    def cell(x: Array) -> tuple[Array, Array]:
        fraction, exponent = np.frexp(x)
        return np.copysign(_middle(np.abs(fraction), 512), x), -exponent


class Rsqrt(_Estimate):
    name = "rsqrt"

    @staticmethod
    def function(x: Array) -> Array:
        return np.asarray(1 / np.sqrt(x))

    @staticmethod
    def cell(x: Array) -> tuple[Array, Array]:
        fraction, exponent = np.frexp(x)
        # An odd exponent moves a factor of two into the fraction, so that it can be halved.
        return np.ldexp(_middle(fraction, 256), -(exponent % 2)), -((exponent + 1) // 2)


def _middle(fraction: Array, cells: int) -> Array:
    return np.asarray((np.floor(fraction * cells) + 0.5) / cells)


@Operator
def reciprocal(x: object) -> Reciprocal:
    """The Reciprocal instruction, on float32 or float16. It is off by up to 0.3% before the 950."""
    return Reciprocal(_as_operand(x))


@Operator
def rsqrt(x: object) -> Rsqrt:
    """The Rsqrt instruction, on float32 or float16. It is off by up to 0.4% before the 950."""
    return Rsqrt(_as_operand(x))


def _as_operand(x: object) -> Array:
    array = as_float_rows(x, "x")
    if get_format(array.dtype).name == "bfloat16":
        raise AscvizError("This instruction takes no bfloat16. Convert x to float32 with av.cast.")
    return array
