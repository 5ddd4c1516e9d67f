"""Checks that the matmul operators share."""

import math

import numpy as np

from ..errors import Argument, AscvizError, check_choice
from ..hardware import Array, Format, FormatLike, Matrix, MXArray, as_array, format_of, get_format

FLOATS = ("float16", "bfloat16", "float32")


def as_rows(x: object) -> tuple[Matrix, tuple[int, ...]]:
    """An input as [row, K], and the leading axes that were flattened."""
    if isinstance(x, MXArray):
        return x, x.shape[:1]
    array = as_array(x, "x")
    if not array.ndim:
        raise AscvizError(Argument("x"), " is one number, but needs a last axis of K values.")
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1]), array.shape[:-1]


def take_rows(x: Matrix, rows: Array | slice) -> Matrix:
    if isinstance(x, MXArray):
        return MXArray(x.elements[rows], x.scales[rows], x.axis)
    return x[rows]


def check_weight(x: Matrix, shape: tuple[int, ...], axes: tuple[str, ...]) -> None:
    """Raise unless a weight has these axes, of which "K" or "in" meets the input's last."""
    k, k_axis = x.shape[-1], axes.index("K" if "K" in axes else "in")
    if len(shape) != len(axes) or shape[k_axis] != k:
        is_transposed = len(shape) == len(axes) and k in shape[-2:]
        raise AscvizError(
            Argument("weight"),
            f" must be [{', '.join(axes)}] with {axes[k_axis]} = {k}, as x has, but it is "
            f"{shape}.{' Transpose it.' if is_transposed else ''}",
        )


def check_type(name: str, array: Matrix, allowed: tuple[str, ...], remedy: str = "") -> Format:
    format = format_of(array)
    if format.name not in allowed:
        raise AscvizError(
            Argument(name),
            f" is {format}, but must be one of {', '.join(allowed)}. "
            f"{remedy or 'Convert it with av.cast.'}",
        )
    return format


def check_output(out_dtype: FormatLike, allowed: tuple[str, ...] = FLOATS) -> Format:
    format = get_format(out_dtype)
    check_choice("out_dtype", format.name, allowed)
    return format


def per_line(name: str, values: object, count: int, line: str, or_one: bool = True) -> Array:
    """One value for each of `count` rows or columns. With `or_one`, one value may serve all."""
    array = as_array(values, name)
    # An (M, 1) array of row scales must not pass for column scales when M = N.
    is_flat = line == "row" or array.size == (array.shape[-1] if array.ndim else 1)
    if not is_flat or array.size not in (count, 1 if or_one else count):
        raise AscvizError(
            Argument(name),
            f" must have one value for each {line}, ({count},), but it is {array.shape}.",
        )
    return array.ravel() if array.size == count else np.broadcast_to(array.ravel(), count)
