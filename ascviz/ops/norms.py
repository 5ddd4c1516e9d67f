"""RmsNorm, AddRmsNorm and LayerNorm, with each chip's order and casts.

The recipes are read from ops-nn (gitcode.com/cann/ops-nn at acfc13425), under norm/.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..errors import Argument, AscvizError
from ..hardware import Array, Chip, align, ceil_div, to_float64
from ..schedule import Determinism
from ..sim.native import compiled
from ..vector import (
    FLOATS,
    ORDERS,
    Float,
    RmsCasts,
    RowOrder,
    each_row,
    get_order,
    raw,
    row_loops,
)
from .operation import Context, Recipe
from .operator import Operator
from .rowwise import (
    RowOperation,
    as_float_rows,
    as_floats,
    check_number,
    check_same_type,
    float_kind,
)

# A2's kernels change with the row's length. Several short rows share one instruction.
_SHORT_ROW = 2000
# By bytes an element: the longest row that fits on chip, and AddRmsNorm's longest chunk past that.
_WHOLE_ROW = {2: 12288, 4: 10240}
_ADDING_CHUNK = {2: 12096, 4: 9696}
_CHUNK_UNIT = 16

_BFLOAT16_TIES_AWAY = Float("bfloat16", ties_away=True)
_PLAIN = RmsCasts()
_EARLY_CAST = RmsCasts(cast_before_gamma=True)
_REFINED = RmsCasts(refined_root=True)
_UNROUNDED_SUM = RmsCasts(mean_first=True, cast_before_gamma=True)
_UNROUNDED_SQUARES = _UNROUNDED_SUM._replace(rounded_input=True)
_ROUNDED_SUM = _UNROUNDED_SQUARES._replace(rounded_squares=True)


class RmsKernel(NamedTuple):
    """The kernel that a chip picks: its order's name, its chunk of a long row, and its casts."""

    order: str
    chunk: int | None
    casts: RmsCasts
    because: str = ""

    def recipe(self, length: int, subject: str) -> Recipe:
        chunks = f" in each chunk of {self.chunk:,}" if self.chunk else ""
        cast = "before and after" if self.casts.cast_before_gamma else "only after"
        text = (
            f"normalises {subject}, adds the squares by {ORDERS[self.order].words}{chunks}, "
            f"and casts {cast} gamma"
        )
        return Recipe(
            text, get_order(self.order, length, self.chunk).tree(), "element", self.because
        )

    def run(self, kind: Float, gamma: Array, eps: float, *matrices: Array) -> None:
        loop = compiled(row_loops.rms_norm, kind, FLOATS[gamma.dtype], self.casts)
        order = get_order(self.order, len(gamma), self.chunk)
        each_row(loop, order, (raw(gamma), eps), *matrices)


@dataclass(frozen=True, eq=False)
class RmsNorm(RowOperation):
    name = "rms_norm"

    x: Array
    gamma: Array
    eps: float

    def run(self, context: Context) -> Array:
        y = np.empty(self.x.shape, self.x.dtype)
        self.kernel(context.chip).run(float_kind(self.x, context), self.gamma, self.eps, self.x, y)
        return y

    def kernel(self, chip: Chip) -> RmsKernel:
        if chip.is_950:
            return RmsKernel("fold1", None, _REFINED)
        length, limit = self.length, _WHOLE_ROW[self.x.itemsize]
        casts = _EARLY_CAST if chip.arch.npu_arch == 1001 else _PLAIN
        if length <= _SHORT_ROW:
            return RmsKernel("lanes", None, casts)
        return RmsKernel("fold64", _equal_chunk(length, limit) if length > limit else None, casts)

    def exact(self) -> Array:
        return _exact_rms_norm(to_float64(self.x), self.gamma, self.eps)

    def take(self, rows: Array) -> Self:
        return replace(self, x=self.picked(self.x, rows))

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        return self.kernel(context.chip).recipe(self.length, "x")


@Operator
def rms_norm(x: object, gamma: object, eps: float = 1e-6) -> RmsNorm:
    """x / sqrt(mean(x * x) + eps) * gamma along the last axis, in float32.

    gamma has x's type or float32. It comes before the one cast to x's type, so the bits differ
    from those of Hugging Face's Llama, which casts first, as only the 910A does here.
    """
    array = as_float_rows(x, "x")
    return RmsNorm(array, _as_gains(gamma, "gamma", array), check_number("eps", eps, 0))


@dataclass(frozen=True, eq=False)
class AddRmsNorm(RowOperation):
    name = "add_rms_norm"

    x1: Array
    x2: Array
    gamma: Array
    eps: float

    @property
    def x(self) -> Array:  # type: ignore[override]
        return self.x1

    def run(self, context: Context) -> tuple[Array, Array]:
        x1, kind = self.x1, float_kind(self.x1, context)
        y, z = np.empty(x1.shape, x1.dtype), np.empty(x1.shape, x1.dtype)
        self.kernel(context).run(kind, self.gamma, self.eps, x1, y, self.x2, z)
        return y, z

    def kernel(self, context: Context) -> RmsKernel:
        chip, length, size = context.chip, self.length, self.x1.itemsize
        is_bfloat16 = FLOATS[self.x1.dtype].name == "bfloat16"
        if chip.is_950:
            return RmsKernel("fold1", None, _REFINED)
        if length > _WHOLE_ROW[size]:
            casts = _UNROUNDED_SQUARES if is_bfloat16 else _ROUNDED_SUM
            return RmsKernel("lanes", _equal_chunk(length, _ADDING_CHUNK[size]), casts)
        if (
            not is_bfloat16
            or length <= _SHORT_ROW
            or context.level >= Determinism.BATCH_CONSISTENCY
        ):
            return RmsKernel("lanes", None, _ROUNDED_SUM)
        cores = f"the {chip.vector_cores} vector cores"
        if self.rows > chip.vector_cores:
            return RmsKernel("lanes", None, _UNROUNDED_SUM, f"the rows outnumber {cores}")
        return RmsKernel("lanes", None, _ROUNDED_SUM, f"each row has one of {cores} to itself")

    def exact(self) -> tuple[Array, Array]:
        with np.errstate(invalid="ignore"):
            z = to_float64(self.x1) + to_float64(self.x2)
        return _exact_rms_norm(z, self.gamma, self.eps), z

    def take(self, rows: Array) -> Self:
        return replace(self, x1=self.picked(self.x1, rows), x2=self.picked(self.x2, rows))

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        kernel = self.kernel(context)
        subject = "the unrounded float32 sum"
        if kernel.casts.rounded_input:
            subject = f"the sum rounded to {self.x1.dtype}"
        return kernel.recipe(self.length, subject)


@Operator
def add_rms_norm(x1: object, x2: object, gamma: object, eps: float = 1e-6) -> AddRmsNorm:
    """Returns y, the RmsNorm of z = x1 + x2, and z. Its bits are not those of `rms_norm(z)`.

    Before the 950 it casts to the input's type before gamma too. For bfloat16 rows of 2,001 to
    12,288 values, it normalises the unrounded z once the rows outnumber the vector cores, so a
    row's bits depend on the batch. `determinism=3` normalises the rounded z in any batch.
    """
    first, second = as_float_rows(x1, "x1"), as_float_rows(x2, "x2")
    check_same_type("x2", second, "x1", first)
    if first.shape != second.shape:
        raise AscvizError(
            f"x1 has shape {first.shape}, but x2 has {second.shape}. Make them equal."
        )
    return AddRmsNorm(first, second, _as_gains(gamma, "gamma", first), check_number("eps", eps, 0))


@dataclass(frozen=True, eq=False)
class LayerNorm(RowOperation):
    name = "layer_norm"

    x: Array
    gamma: Array
    beta: Array
    eps: float

    def run(self, context: Context) -> Array:
        loop = compiled(row_loops.layer_norm, self._cast(context), FLOATS[self.gamma.dtype])
        y, order = np.empty(self.x.shape, self.x.dtype), self._order(context)
        each_row(loop, order, (raw(self.gamma), raw(self.beta), self.eps), self.x, y)
        return y

    def exact(self) -> Array:
        x = to_float64(self.x)
        with np.errstate(invalid="ignore"):
            centred = x - x.mean(axis=-1, keepdims=True)
            return _exact_rms_norm(centred, self.gamma, self.eps) + to_float64(self.beta)

    def take(self, rows: Array) -> Self:
        return replace(self, x=self.picked(self.x, rows))

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        words = ORDERS[self._order_name(context)].words
        ties = "away from zero" if self._cast(context).ties_away else "to even"
        text = f"finds the mean and then the variance by {words}, and casts with ties {ties}"
        return Recipe(text, self._order(context).tree(), "element")

    def _cast(self, context: Context) -> Float:
        kind = float_kind(self.x, context)
        if kind.name == "bfloat16" and not context.chip.is_950:
            return _BFLOAT16_TIES_AWAY
        return kind

    def _order_name(self, context: Context) -> str:
        return "tree" if context.chip.is_950 else "repeats"

    def _order(self, context: Context) -> RowOrder:
        return get_order(self._order_name(context), self.length)


@Operator
def layer_norm(x: object, gamma: object, beta: object, eps: float = 1e-5) -> LayerNorm:
    """(x - mean) / sqrt(variance + eps) * gamma + beta along the last axis, in two float32 passes.

    gamma and beta have x's type or float32. Before the 950, the cast to bfloat16 rounds ties away
    from zero.
    """
    array = as_float_rows(x, "x")
    gains, shifts = _as_gains(gamma, "gamma", array), _as_gains(beta, "beta", array)
    check_same_type("beta", shifts, "gamma", gains)
    return LayerNorm(array, gains, shifts, check_number("eps", eps, 0))


def _as_gains(value: object, name: str, x: Array) -> Array:
    array = as_floats(value, name)
    if array.shape != x.shape[-1:]:
        raise AscvizError(
            Argument(name),
            f" has shape {array.shape}, but needs {x.shape[-1:]}: a value for each column.",
        )
    if array.itemsize != 4:
        check_same_type(name, array, "the input", x)
    return array


def _equal_chunk(length: int, limit: int) -> int:
    return align(ceil_div(length, ceil_div(length, limit)), _CHUNK_UNIT)


def _exact_rms_norm(x: Array, gamma: Array, eps: float) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(
            x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + eps) * to_float64(gamma)
        )
