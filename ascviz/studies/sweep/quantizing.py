"""How a user's operands become the Cube's inputs, and how its sums are scaled back."""

from dataclasses import dataclass

import numpy as np

from ...errors import AscvizError, check_choice
from ...hardware import (
    Array,
    Format,
    FormatLike,
    Matrix,
    as_factors,
    cast,
    get_format,
    quantize_mx,
    to_float64,
)
from ...sim import check_shape, format_of

SCALINGS = ("channel", "tensor", "none")
# HiFloat8 tapers: it has three fraction bits only from 1/8 to 15, and one near its maximum.
_HIFLOAT8_PEAK = 15.0


@dataclass(frozen=True, eq=False)
class Side:
    """One operand. An element stands for `scale * (code - zero)`; both broadcast along K."""

    codes: Matrix
    scale: Array | float = 1.0
    zero: Array | float = 0.0


@dataclass(frozen=True, eq=False)
class Quantized:
    """Both operands in one input format. Pass `a` and `b` to `av.matmul`, then `restore` C."""

    left: Side
    right: Side

    @property
    def a(self) -> Matrix:
        return self.left.codes

    @property
    def b(self) -> Matrix:
        return self.right.codes

    @property
    def is_symmetric(self) -> bool:
        """Whether there are scales and no zero points, as `av.ops.quant_matmul` takes them."""
        sides = self.left, self.right
        return any(np.ndim(side.scale) for side in sides) and format_of(self.a).min < 0

    def for_quant_matmul(self) -> tuple[Matrix, Matrix, Array, Array]:
        """That operator's `x`, `weight`, `scale` and `pertoken_scale`."""
        columns = np.broadcast_to(np.ravel(self.right.scale), self.b.shape[1])
        rows = np.broadcast_to(np.ravel(self.left.scale), self.a.shape[0])
        return self.a, self.b, columns, rows

    def restore(self, sums: object) -> Array:
        """Take the product of `a` and `b` back to the user's units, in float64."""
        left, right, values = self.left, self.right, to_float64(sums)
        if np.any(left.zero) or np.any(right.zero):
            rows = (to_float64(self.a) - left.zero).sum(1, keepdims=True)
            values = values - left.zero * to_float64(self.b).sum(0) - rows * right.zero
        return np.asarray(values * left.scale * right.scale)


def quantize(a: object, b: object, dtype: FormatLike, scaling: str = "channel") -> Quantized:
    """Convert two operands to an input format, exactly as `av.sweep` does.

    Types of 16 and 32 bits are rounded to nearest. MX formats get their block scales. Other
    narrow formats are scaled first, so that the largest magnitude becomes the format's largest
    value (15 for HiFloat8); uint8 spans the least to the greatest value, with a zero point.
    Narrow or integer operands that the format holds exactly are not scaled.

    Args:
        a, b: M x K and K x N, finite, in any type.
        dtype: The input format.
        scaling: "channel" has one scale for each row of A and each column of B, and "tensor" one
            for each operand. "none" only rounds and saturates.
    """
    (left, right), format = check_matrices(a, b), get_format(dtype)
    check_choice("scaling", scaling, SCALINGS)
    return Quantized(
        quantize_side(left, format, scaling, 1), quantize_side(right, format, scaling, 0)
    )


def is_scaled(format: Format) -> bool:
    """Whether the product of this format's codes may need scaling back."""
    return format.bits <= 8 and not format.element


def check_matrices(a: object, b: object) -> tuple[Matrix, Matrix]:
    """Return A and B, of any types, if they can be multiplied and have an exact product."""
    left, right = as_factors(a, b)
    check_shape(left.shape[0], right.shape[1], left.shape[1])
    for name, matrix in (("a", left), ("b", right)):
        is_float = matrix.dtype.kind == "f" if isinstance(matrix, np.ndarray) else False
        if not np.isfinite(matrix if is_float else to_float64(matrix)).all():
            raise AscvizError(f"{name} has inf or NaN, so no error can be measured. Remove them.")
    return left, right


def quantize_side(matrix: Matrix, format: Format, scaling: str, k_axis: int) -> Side:
    """One operand of `quantize`, unchecked."""
    own = format_of(matrix)
    if own == format:
        return Side(matrix)
    if format.element:
        return Side(quantize_mx(matrix, format, axis=k_axis))
    if not is_scaled(format):
        return Side(cast(matrix, format))
    values = to_float64(matrix)
    if scaling == "none" or own.is_integer or own.bits <= 8:
        plain = cast(values, format, saturate=True)
        if scaling == "none" or np.array_equal(to_float64(plain), values):
            return Side(plain)
    axis = k_axis if scaling == "channel" else None
    low = np.minimum(values.min(axis, keepdims=True), 0)
    high = np.maximum(values.max(axis, keepdims=True), 0)
    is_signed = format.min < 0
    reach = np.maximum(high, -low) if is_signed else high - low
    scale = reach / (_HIFLOAT8_PEAK if format.name == "hifloat8" else format.max)
    scale[scale == 0] = 1
    if is_signed:
        return Side(cast(values / scale, format, saturate=True), scale)
    zero = np.rint(-low / scale)
    return Side(cast(values / scale + zero, format), scale, zero)
