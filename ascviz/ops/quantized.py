"""Quantised matmuls. Source: ops-nn at acfc13425 (QuantBatchMatmulV3, WeightQuantBatchMatmulV2)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..activations import get_activation
from ..errors import Argument, AscvizError, check_int
from ..hardware import FORMATS, Array, Format, FormatLike, as_array, cast, ceil_div, to_float64
from ..schedule import Determinism
from ..sim import Fixpipe, Trace
from .arguments import FLOATS, as_rows, check_output, check_type, check_weight, per_line
from .cube import CubeProduct, output_format
from .matmuls import ActivationLike, activated, check_activation, exact_product
from .operation import Context, Operation, Recipe
from .operator import Operator

_CODES = ("int8", "int4", "float8_e4m3fn", "float8_e5m2", "hifloat8")
# baseM where no tiling states it.
_SMALL_M = 128
# The weight-quantised matmul expands up to this many rows into int8 terms of this size.
_EXPANDED_ROWS = 64
_EXPANSION = np.float32(127.499)
_EXPANSION_ALIGN = 32


@dataclass(frozen=True, eq=False)
class QuantMatmul(Operation):
    """`sum_bias` joins the sums before they are scaled, and `late_bias` comes afterwards."""

    name = "quant_matmul"

    x: Array
    lead: tuple[int, ...]
    weight: Array
    scale: Array
    pertoken_scale: Array | None
    sum_bias: Array | None
    late_bias: Array | None
    activation: ActivationLike | None
    output: Format

    def run(self, context: Context) -> Array:
        output = output_format(context.kernel, self.output)
        values = self._product.run(context).astype(np.float32, copy=False)
        scale = self.fixpipe_scale(output)
        scale = cast(self.scale, "float32") if scale is None else scale
        with np.errstate(invalid="ignore", over="ignore"):
            if self.pertoken_scale is None:
                values *= scale
            elif self._joins_scales(context):
                values *= cast(self.pertoken_scale, "float32")[:, None] * scale
            else:
                values *= scale
                values *= cast(self.pertoken_scale, "float32")[:, None]
            if self.late_bias is not None:
                values += cast(self.late_bias, "float32")
        return activated(values, self.activation, output).reshape(*self.lead, len(self.scale))

    def exact(self) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            values = exact_product(self.x, self.weight, self.sum_bias, None)
            values *= to_float64(self.scale)
            if self.pertoken_scale is not None:
                values *= to_float64(self.pertoken_scale)[:, None]
            if self.late_bias is not None:
                values += to_float64(self.late_bias)
        if self.activation is not None:
            values = get_activation(self.activation)(values)
        return values.reshape(*self.lead, len(self.scale))

    @property
    def rows(self) -> int:
        return len(self.x)

    def take(self, rows: Array) -> Self:
        scales = None if self.pertoken_scale is None else self.pertoken_scale[rows]
        return replace(self, x=self.x[rows], lead=(len(rows),), pertoken_scale=scales)

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        recipe = self._product.recipe(context, row, col)
        if self.pertoken_scale is None:
            return recipe
        if self._joins_scales(context):
            because = f"at most {_base_m(context)} rows take the small-M kernel"
            return replace(recipe, text="multiplies the two scales first", because=because)
        return replace(recipe, text=f"{recipe.text}, and applies one scale after the other")

    def trace(self, context: Context, row: int, col: int) -> Trace:
        return self._product.trace(context, row, col)

    def fixpipe_scale(self, output: Format) -> Array | None:
        """The scales cut to Fixpipe's 10 fraction bits, if torch_npu would hand them to it."""
        is_plain = all(x is None for x in (self.pertoken_scale, self.late_bias, self.activation))
        if not is_plain or self.x.dtype != np.int8 or output.name not in ("float16", "int8"):
            return None
        return np.asarray(Fixpipe(scale=self.scale).scale, np.float32)

    @property
    def _product(self) -> CubeProduct:
        return CubeProduct(self.x, self.weight, self.sum_bias, None)

    def _joins_scales(self, context: Context) -> bool:
        return _follows_batch(context) and self.rows <= _base_m(context)


def _follows_batch(context: Context) -> bool:
    return context.chip.is_a2 and context.level < Determinism.BATCH_CONSISTENCY


def _base_m(context: Context) -> int:
    return context.kernel.tiling.base_m if context.kernel.tiling else _SMALL_M


@dataclass(frozen=True, eq=False)
class WeightQuantMatmul(Operation):
    """`scale` and `offset` are [groups, N], and each group covers `group_size` rows of `weight`."""

    name = "weight_quant_matmul"
    usual_sizes = (1, 16, 64, 128)

    x: Array
    lead: tuple[int, ...]
    weight: Array
    scale: Array
    offset: Array | None
    group_size: int
    bias: Array | None
    activation: ActivationLike | None
    output: Format

    def run(self, context: Context) -> Array:
        output = output_format(context.kernel, self.output)
        if self.is_expanded(context):
            sums = self._from_terms(context)
        else:
            sums = self._product(output).run(context)
        return activated(sums, self.activation, output).reshape(*self.lead, self.weight.shape[1])

    def exact(self) -> Array:
        values = exact_product(
            self.x, self.dequantized(FORMATS["float64"]), self.bias, self.activation
        )
        return values.reshape(*self.lead, self.weight.shape[1])

    @property
    def rows(self) -> int:
        return len(self.x)

    def take(self, rows: Array) -> Self:
        return replace(self, x=self.x[rows], lead=(len(rows),))

    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        recipe = self._product(output_format(context.kernel, self.output)).recipe(context, row, col)
        if self.is_expanded(context):
            text = "expands each row into two int8 terms, and never rounds the weight"
            because = f"at most {_EXPANDED_ROWS} rows take the MSD kernel"
            return replace(recipe, text=text, because=because)
        return replace(recipe, text=f"rounds the weight to {self.x.dtype}, and {recipe.text}")

    def trace(self, context: Context, row: int, col: int) -> Trace | None:
        if self.is_expanded(context):
            return None
        return self._product(output_format(context.kernel, self.output)).trace(context, row, col)

    def dequantized(self, work: Format) -> Array:
        """(weight + offset) * scale, with each step rounded to the type `work`."""
        values = self.weight.astype(work.dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            for group, start in enumerate(range(0, len(values), self.group_size)):
                part = values[start : start + self.group_size]
                if self.offset is not None:
                    part += cast(self.offset[group], work)
                part *= cast(self.scale[group], work)
        return values

    @property
    def rounded_weight(self) -> Array:
        """What the Cube is given: float16 rounds at each step, and bfloat16 once at the end."""
        work = FORMATS["float16" if self.x.dtype == np.float16 else "float32"]
        return cast(self.dequantized(work), self.x.dtype)

    def is_expanded(self, context: Context) -> bool:
        """Whether the small-M kernel ("MSD") runs. It multiplies the weight as it is stored."""
        is_aligned = not any(size % _EXPANSION_ALIGN for size in self.weight.shape)
        is_plain = self.weight.dtype == np.int8 and len(self.scale) == 1
        is_small = self.rows <= _EXPANDED_ROWS and context.kernel.tiling is None
        return _follows_batch(context) and is_plain and is_aligned and is_small

    def _expansion(self) -> tuple[Array, Array, Array]:
        """Two int8 terms of each row, and its peak: x = peak (first + second / 2c) / c."""
        x = cast(self.x, "float32")
        peak = np.abs(x).max(axis=1, keepdims=True, initial=0)
        with np.errstate(invalid="ignore"):
            scaled = x / np.where(peak == 0, np.float32(1), peak) * _EXPANSION
            first = _nearest_away(scaled)
            second = _nearest_away((scaled - first) * (_EXPANSION + _EXPANSION))
        return cast(first, "int8"), cast(second, "int8"), peak

    def expanded_rows(self) -> Array:
        """What those terms keep of x, in float32."""
        return _joined(*self._expansion())

    def _from_terms(self, context: Context) -> Array:
        *terms, peak = self._expansion()
        sums = CubeProduct(np.concatenate(terms), self.weight, None, None).run(context)
        first, second = np.split(sums, 2)
        with np.errstate(invalid="ignore", over="ignore"):
            values = _joined(first, second, peak)
            if self.offset is not None:
                totals = np.cumsum(cast(self.x, "float32"), axis=1)[:, -1:]
                values += totals * cast(self.offset, "float32")
            values *= cast(self.scale, "float32")
            if self.bias is not None:
                values += cast(self.bias, "float32")
        return np.asarray(values)

    def _product(self, output: Format) -> CubeProduct:
        return CubeProduct(
            self.x, self.rounded_weight, self.bias, None if self.activation else output
        )


def _joined(first: Array, second: Array, peak: Array) -> Array:
    small = second.astype(np.float32) / (_EXPANSION + _EXPANSION)
    return np.asarray((first.astype(np.float32) + small) * (peak / _EXPANSION))


def _nearest_away(values: Array) -> Array:
    whole = np.trunc(values)
    return np.asarray(whole + np.trunc(2 * (values - whole)))


@Operator
def quant_matmul(
    x: object,
    weight: object,
    scale: object,
    pertoken_scale: object = None,
    bias: object = None,
    out_dtype: FormatLike = "float16",
    *,
    activation: ActivationLike | None = None,
) -> QuantMatmul:
    """(x @ weight) * scale * pertoken_scale, as in W8A8. The scales are applied in float32.

    Args:
        x: [..., K], in int8 or int4, or on the 950 in FP8 or HiFloat8.
        weight: [K, N], of the same type.
        scale: One number, or one for each column. With no other scale or float bias and a float16
            or int8 output, Fixpipe applies it, and keeps only 10 of its fraction bits.
        pertoken_scale: One for each row.
        bias: [N]. Integers join the sums before scaling, and floats are added afterwards.
        out_dtype: "float16", "bfloat16", "float32" or "int8".
        activation: As for `linear`.

    Example:
        >>> quant_matmul(np.int8([[100, 100]]), np.int8([[3], [1]]), 0.5, pertoken_scale=[0.25])
        array([[50.]], dtype=float16)
    """
    (rows, lead), matrix = as_rows(as_array(x, "x")), as_array(weight, "weight")
    check_weight(rows, matrix.shape, ("K", "N"))
    check_type("x", rows, _CODES, "For float inputs, use av.ops.weight_quant_matmul.")
    check_type("weight", matrix, _CODES)
    m, n = rows.shape[0], matrix.shape[1]
    sum_bias = late_bias = row_scale = None
    if bias is not None:
        late_bias = per_line("bias", bias, n, "column", or_one=False)
        if late_bias.dtype.kind in "iu":
            sum_bias, late_bias = cast(late_bias, "int32"), None
    if pertoken_scale is not None:
        row_scale = _real("pertoken_scale", per_line("pertoken_scale", pertoken_scale, m, "row"))
    return QuantMatmul(
        np.asarray(rows),
        lead,
        matrix,
        _real("scale", per_line("scale", scale, n, "column")),
        row_scale,
        sum_bias,
        late_bias,
        check_activation(activation, x),
        check_output(out_dtype, (*FLOATS, "int8")),
    )


@Operator
def weight_quant_matmul(
    x: object,
    weight: object,
    scale: object,
    offset: object = None,
    group_size: int | None = None,
    *,
    bias: object = None,
    activation: ActivationLike | None = None,
) -> WeightQuantMatmul:
    """x @ ((weight + offset) * scale), as in W8A16 and W4A16. Note that the offset is added.

    Args:
        x: [..., K], in float16 or bfloat16.
        weight: [K, N], in int8 or int4.
        scale, offset: One number, [N], or [groups, N] for groups along K.
        group_size: K indices in a group. By default K divided by the groups.
        bias, activation: As for `linear`.
    """
    (rows, lead), matrix = as_rows(as_array(x, "x")), as_array(weight, "weight")
    check_weight(rows, matrix.shape, ("K", "N"))
    output = check_type("x", rows, FLOATS[:2])
    check_type("weight", matrix, _CODES[:2])
    k, n = matrix.shape
    scales = np.atleast_2d(_real("scale", as_array(scale, "scale")))
    if group_size is None and len(scales) and k % len(scales):
        raise AscvizError(
            f"{len(scales)} groups do not divide K = {k}. Give ", Argument("group_size", ...), "."
        )
    even_size = max(k // max(len(scales), 1), 1)
    size = even_size if group_size is None else check_int("group_size", group_size)
    shape = max(ceil_div(k, size), 1), n
    return WeightQuantMatmul(
        np.asarray(rows),
        lead,
        matrix,
        _per_group("scale", scales, shape),
        None if offset is None else _per_group("offset", as_array(offset, "offset"), shape),
        size,
        None if bias is None else per_line("bias", bias, n, "column", or_one=False),
        check_activation(activation, x),
        output,
    )


def _real(name: str, scales: Array) -> Array:
    """torch_npu also takes scales packed into 64-bit words, which must not pass for numbers."""
    if scales.dtype.kind in "iu" and scales.itemsize == 8 and (np.abs(scales) >= 2**23).any():
        raise AscvizError(
            Argument(name), " looks packed by npu_trans_quant_param. Pass the floats."
        )
    return scales


def _per_group(name: str, values: Array, shape: tuple[int, int]) -> Array:
    if values.size != 1 and np.atleast_2d(values).shape != shape:
        raise AscvizError(
            Argument(name), f" must be one number or [groups, N] = {shape}, not {values.shape}."
        )
    return np.broadcast_to(values.reshape(shape if values.size != 1 else ()), shape)
