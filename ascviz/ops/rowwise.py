"""What the vector unit's operators share: their checks, and rows along the last axis."""

import math
from numbers import Real

import numpy as np

from ..errors import Argument, AscvizError
from ..hardware import Array, as_array, get_format
from ..vector import FLOATS, Float
from .operation import Context, Operation

MAX_ROW_LENGTH = 2**24


class RowOperation(Operation):
    """An operation that treats each row of `x`, along the last axis, by itself."""

    x: Array

    @property
    def length(self) -> int:
        return int(self.x.shape[-1])

    @property
    def rows(self) -> int:
        return self.x.size // self.length

    def picked(self, array: Array, rows: Array) -> Array:
        """These rows of an array that is shaped like x."""
        return np.asarray(array.reshape(-1, self.length)[rows])


def as_floats(value: object, name: str) -> Array:
    """Return an array of a type that the vector unit computes in."""
    if type(value) is np.ndarray and value.dtype in FLOATS:
        return value
    array = as_array(value, name)
    if array.dtype not in FLOATS:
        raise AscvizError(
            Argument(name),
            f" is {get_format(array.dtype)}, but must be float32, float16 or bfloat16. Convert it "
            f"to the type that the device gets, as in av.cast({name}, 'float16').",
        )
    return array


def as_float_rows(value: object, name: str) -> Array:
    """Return such an array with a last axis to work along."""
    array = as_floats(value, name)
    if not array.ndim or not 0 < array.shape[-1] <= MAX_ROW_LENGTH:
        raise AscvizError(
            Argument(name),
            f" has shape {array.shape}, but needs a last axis of 1 to {MAX_ROW_LENGTH:,} values.",
        )
    return array


def check_same_type(name: str, array: Array, other_name: str, other: Array) -> None:
    if array.dtype != other.dtype:
        raise AscvizError(
            Argument(name),
            f" is {array.dtype}, but {other_name} is {other.dtype}. Convert one with av.cast.",
        )


def check_number(name: str, value: object, low: float = -math.inf) -> float:
    """Return a finite real number of at least `low` as a float."""
    if isinstance(value, float | Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and number >= low:
            return number
    wanted = "" if low == -math.inf else f" of at least {low:g}"
    raise AscvizError(Argument(name), f" must be a finite number{wanted}, but it is {value!r}.")


def float_kind(array: Array, context: Context) -> Float:
    """How the context's chip rounds to this array's type. Raises if it has no such type."""
    chip, overflow = context.chip, context.kernel.overflow
    name, modes = FLOATS[array.dtype].name, chip.arch.overflow_modes
    if name == "bfloat16" and name not in chip.arch.k_depth:
        raise AscvizError(f"{chip} has no bfloat16. Convert to float16, or choose another chip.")
    if overflow not in (None, *modes):
        raise AscvizError(f"{chip} always saturates. Leave overflow out, or choose another chip.")
    if name == "float16" and (overflow or modes[0]) == "saturate":
        return Float(name, saturate=True)
    return FLOATS[array.dtype]
