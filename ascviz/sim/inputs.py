"""Checks the arrays that users pass to a matmul."""

from ..errors import AscvizError
from ..hardware import (
    Array,
    Chip,
    Format,
    Matrix,
    as_bias,
    as_factors,
    format_of,
    get_format,
    to_float64,
)
from .adding import rounded
from .arithmetic import Adder

MAX_ELEMENTS = 2**31
MAX_K = 2**24
MAX_PRODUCTS = 2**44

# Input types that may differ between A and B.
_MIXED = {
    ("float8_e4m3fn", "float8_e5m2"),
    ("float8_e5m2", "float8_e4m3fn"),
    ("mxfp8", "mxfp8_e5m2"),
    ("mxfp8_e5m2", "mxfp8"),
    ("mxfp4", "mxfp4_e1m2"),
    ("mxfp4_e1m2", "mxfp4"),
    ("uint8", "int8"),
}
# By the type of L0C. Before the 950 it is torch_npu that widens bfloat16, with the same result.
_NARROW_BIASES = {"float32": ("float16", "bfloat16"), "float16": (), "int32": ()}


def check_shape(m: int, n: int, k: int, batches: int = 1) -> None:
    """Raise if a problem is past the simulator's limits."""
    outputs = batches * m * n
    if max(outputs, m * k, n * k) > MAX_ELEMENTS or k > MAX_K or outputs * k > MAX_PRODUCTS:
        times = f", {batches:,} times over," if batches > 1 else ""
        raise AscvizError(
            f"M, N, K = {m}, {n}, {k}{times} is too large to simulate. The limits are 2^31 "
            "elements in each array, K up to 2^24 and 2^44 products. Take some rows of A or "
            "columns of B."
        )


def input_format(a: Matrix, b: Matrix) -> Format:
    """The simulated input type. Raises unless a Cube can multiply these two."""
    format = format_of(a)
    names = format.name, format_of(b).name
    if "float64" in names:
        name = "ab"[names.index("float64")]
        raise AscvizError(
            f"{name} is float64, which no Cube takes. Narrow it yourself to the type that the "
            f"device gets, as in av.cast({name}, 'float16')."
        )
    if names[0] != names[1] and names not in _MIXED:
        raise AscvizError(f"a is {names[0]} but b is {names[1]}. Convert one with av.cast.")
    return format


def check_operands(a: object, b: object) -> tuple[Matrix, Matrix]:
    """Return A and B as matrices that can be multiplied, or raise with the reason."""
    left, right = as_factors(a, b)
    input_format(left, right)
    check_shape(left.shape[0], right.shape[1], left.shape[1])
    return left, right


def check_bias(bias: object, n: int, chip: Chip, dtype: Format, adder: Adder) -> Array:
    """Return a bias as the n starting values of a row of accumulators."""
    array = as_bias(bias, n)
    format, accumulator = get_format(array.dtype), adder.accumulator
    if format is not accumulator:
        l0c = chip.l0c_format(dtype).name
        allowed = dict.fromkeys([l0c, accumulator.name, *_NARROW_BIASES[l0c]])
        if format.name not in allowed:
            raise AscvizError(
                f"{chip} takes no {format} bias with {dtype} inputs. "
                f"Convert it to {' or '.join(allowed)} with av.cast."
            )
    values = adder.cleaned(to_float64(array), format)
    fits = format is accumulator or accumulator.name == "float32"
    return values if fits else rounded(values, adder.plain)
