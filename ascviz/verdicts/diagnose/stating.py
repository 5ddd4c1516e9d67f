"""From a user's operands, scales and activation to the Product that they state."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...activations import get_activation
from ...errors import Argument, AscvizError
from ...hardware import Array, Format, Matrix, MXArray, as_array, get_format, to_float64
from ...sim import Launch, rounded
from ..evidence import Epilogue, Product


def as_values(matrix: Matrix) -> Array:
    """An array as it is, and an MX matrix times its scales, which float32 holds exactly."""
    return np.asarray(matrix, np.float32) if isinstance(matrix, MXArray) else matrix


def epilogue_of(
    shape: tuple[int, int, int],
    dtype: Format,
    *,
    bias: object = None,
    scale: object = None,
    row_scale: object = None,
    late_bias: object = None,
    activation: str | Callable[[Any], Any] | None = None,
) -> Epilogue:
    """`shape` is G, M and N. An integer sum cannot start at a float bias, so that comes late."""
    groups, m, n = shape

    def table(name: str, value: object) -> Array | None:
        return None if value is None else _table(name, value, groups, n)

    is_float = bias is not None and not get_format(as_array(bias, "bias").dtype).is_integer
    if dtype.is_integer and is_float and late_bias is None:
        bias, late_bias = None, bias
    return Epilogue(
        table("bias", bias),
        table("scale", scale),
        None if row_scale is None else _per_row(row_scale, m),
        table("bias", late_bias),
        None if activation is None else get_activation(activation),
    )


def on_the_chip(product: Product, launch: Launch) -> Product:
    """The product with the kernel's Fixpipe, and its operands as the Cube sees them."""
    epilogue, fixpipe, n = product.epilogue, launch.fixpipe, product.shape[1]
    scale = epilogue.scale
    if fixpipe.scale is not None:
        scale = _table("scale", fixpipe.scale, 1, n) * (1 if scale is None else scale)
    offset = _table("offset", fixpipe.offset, 1, n) if np.any(fixpipe.offset) else None
    epilogue = replace(epilogue, relu=fixpipe.relu, scale=scale, offset=offset)
    read_a, read_b = (
        partial(_as_multiplied, launch, get_format(x.dtype)) for x in (product.a, product.b)
    )
    return replace(product, epilogue=epilogue, read_a=read_a, read_b=read_b)


def _as_multiplied(launch: Launch, format: Format, values: Array) -> Array:
    wide = launch.adder.cleaned(to_float64(values), format)
    return wide if launch.narrowing is None else rounded(wide, launch.narrowing)


def _table(name: str, value: object, groups: int, n: int) -> Array:
    """One row of N values, or one for each B."""
    given = to_float64(as_array(value, name))
    width = given.shape[-1] if given.ndim else 1
    if width not in (1, n) or given.size not in (width, groups * width):
        each = f", or ({groups}, {n}) for a row of them with each B" if groups > 1 else ""
        raise AscvizError(
            Argument(name),
            f" must have one value for each column, ({n},){each}, not {given.shape}.",
        )
    return np.broadcast_to(given.reshape(-1, width), (given.size // width, n)).copy()


def _per_row(value: object, m: int) -> Array:
    given = to_float64(as_array(value, "pertoken_scale"))
    if given.size not in (1, m):
        raise AscvizError(
            Argument("pertoken_scale"),
            f" must have one value for each of the {m:,} rows, but its shape is {given.shape}.",
        )
    return np.broadcast_to(given.ravel(), m).copy()
