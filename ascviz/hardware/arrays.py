"""Arrays in any format: taking them from users, converting them and measuring in ULP."""

import sys
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import AscvizError, check_flag
from . import coded
from .formats import BY_DTYPE, Format, FormatLike, get_format

Array: TypeAlias = NDArray[Any]

# Far from the rank of any number in a format of up to 16 bits.
_NAN_RANK = 2**20
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def as_array(value: object, name: str = "The array") -> Array:
    """Return a NumPy array or CPU torch tensor as an ndarray of the same type and bits."""
    if type(value) is np.ndarray and value.dtype in BY_DTYPE:
        return value
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        if not value.is_cpu:
            raise AscvizError(f"{name} is on {value.device}. Call .cpu() on it first.")
        dtype, same_width = _types_of(value.dtype)
        dense = value if value.layout is torch.strided else value.to_dense()
        # As integers, it needs no gradient, and has a type that NumPy knows.
        bits: Array = dense.view(same_width).numpy()
        return bits.view(dtype)
    if isinstance(value, np.ma.MaskedArray) and bits_of(np.ma.getmaskarray(value)).any():
        raise AscvizError(f"{name} has absent cells. Pass a part of it that has none.")
    try:
        array = np.asarray(value)
        dtype = get_format(array.dtype).dtype
    except (ValueError, TypeError) as error:
        found = getattr(value, "dtype", type(value).__name__)
        raise AscvizError(
            f"{name} must be a NumPy array or CPU torch tensor of real numbers, not {found}. "
            "To read a file, use av.load_tensor."
        ) from error
    return array.astype(dtype, copy=False)


@cache
def _types_of(torch_dtype: Any) -> tuple[np.dtype[Any], Any]:
    """NumPy's own type, and torch's integers of its width."""
    dtype = get_format(torch_dtype).dtype
    return dtype, getattr(sys.modules["torch"], f"int{8 * dtype.itemsize}")


def bits_of(array: Array) -> Array:
    """View an array's elements as unsigned integers."""
    return array.view(_UNSIGNED[array.itemsize])


def to_float64(values: object) -> NDArray[np.float64]:
    """Return the values of an array in any format, MX included, as float64."""
    array = as_array(values)
    if array.dtype.names:
        return np.asarray(coded.VALUES[array.dtype.names[0]][bits_of(array)])
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64, copy=False)


@cache
def value_table(format: Format) -> NDArray[np.float64]:
    """The value of every bit pattern of a format that is stored in one or two bytes."""
    return to_float64(_every_code(format))


def _every_code(format: Format) -> Array:
    size = format.dtype.itemsize
    return np.arange(256**size, dtype=f"u{size}").view(format.dtype)


def cast(values: object, dtype: FormatLike, saturate: bool = False) -> Array:
    """Round values to a format, once, to nearest with ties to even (HiFloat8: ties away).

    Overflow gives infinity, or NaN in E4M3. With `saturate`, it gives the largest finite value
    and NaN becomes 0. Integers and 4-bit floats always saturate. "hf32" gives float32, as it is
    stored: `av.Kernel(hf32=True)` does the narrowing, whose width depends on the chip.
    """
    format, saturate = get_format(dtype), check_flag("saturate", saturate)
    if format.element:
        raise AscvizError(f"{format} needs block scales. Use av.quantize_mx.")
    array = as_array(values)
    if array.dtype == format.dtype and (format.is_integer or not saturate):
        return array
    if format.bits < 32 and array.itemsize <= 2 and array.size > 256**array.itemsize:
        # Converting each bit pattern once is many times faster.
        table = cast(_every_code(get_format(array.dtype)), format, saturate)
        return bits_of(table)[bits_of(array)].view(format.dtype)
    if format.is_integer and array.dtype.kind in "iu":
        # float64 would lose the low bits of a 64-bit integer.
        own = np.iinfo(array.dtype)
        inside = np.clip(array, max(format.min, own.min), min(format.max, own.max))
        return np.asarray(inside).astype(format.dtype)
    if array.dtype != np.float32 or format.is_integer or format.dtype.names:
        array = to_float64(array)
    with np.errstate(over="ignore", invalid="ignore"):
        if saturate or format.is_integer or format.bits == 4:
            top = np.nextafter(format.max, 0) if format.bits == 64 else format.max
            array = np.clip(np.nan_to_num(array), format.min, top)
        if format.is_integer:
            return np.asarray(np.rint(array)).astype(format.dtype)
        if format.name in coded.ENCODERS:
            return coded.ENCODERS[format.name](array).view(format.dtype)
        if format.bits < 32 and format.name != "float16" and array.dtype == np.float64:
            array = _narrow_to_odd(array)
        return np.asarray(array).astype(format.dtype)


def _narrow_to_odd(wide: NDArray[np.float64]) -> NDArray[np.float32]:
    # ml_dtypes converts by way of float32. Rounding to odd keeps that from rounding twice.
    narrow = np.asarray(wide).astype(np.float32)
    bits = narrow.view(np.uint32)
    bits -= np.abs(narrow) > np.abs(wide)
    bits |= (narrow != wide) & (wide == wide)
    return narrow


def ulp(values: object, dtype: FormatLike) -> NDArray[np.float64]:
    """The gap from each magnitude to the next larger number of the format."""
    format, magnitudes = get_format(dtype), np.abs(to_float64(values))
    if format.is_integer:
        return np.ones_like(magnitudes)
    if format.name == "hifloat8":
        ladder = np.unique(np.abs(value_table(format)))
        gaps = np.diff(ladder[np.isfinite(ladder)])
        return np.asarray(gaps.take(np.searchsorted(ladder, magnitudes, "right") - 1, mode="clip"))
    exponents = np.frexp(np.clip(magnitudes, 2.0**format.min_exponent, format.max))[1] - 1
    return np.asarray(np.ldexp(1.0, exponents - format.fraction_bits))


def ulp_distance(x: object, y: object) -> NDArray[np.float64]:
    """How many steps of their common format lie between x and y.

    The two zeros are 0 apart, and so are two NaNs. A NaN is infinitely far from a number.
    """
    first, second = as_array(x, "x"), as_array(y, "y")
    if first.dtype != second.dtype:
        raise AscvizError(f"x is {first.dtype} but y is {second.dtype}. Convert one with av.cast.")
    try:
        np.broadcast_shapes(first.shape, second.shape)
    except ValueError:
        raise AscvizError(f"x is {first.shape} but y is {second.shape}. Reshape one.") from None
    if first.itemsize <= 2:
        ranks = _ranks(get_format(first.dtype))
        apart = np.abs(ranks[bits_of(first)] - ranks[bits_of(second)])
        return np.where(apart > _NAN_RANK / 2, np.float64(np.inf), apart)
    places = _place(first), _place(second)
    # Unsigned subtraction cannot overflow, even between the ends of a 64-bit format.
    steps = np.subtract(np.maximum(*places), np.minimum(*places), dtype=np.uint64, casting="unsafe")
    nans = np.isnan(first), np.isnan(second)
    return np.where(nans[0] != nans[1], np.inf, np.where(nans[0], 0.0, steps))


@cache
def _ranks(format: Format) -> NDArray[np.float32]:
    """For each bit pattern of a narrow format, its value's rank among the format's numbers."""
    values = value_table(format)
    ranks = np.searchsorted(np.unique(values), values)
    return np.where(np.isnan(values), _NAN_RANK, ranks).astype(np.float32)


def _place(array: Array) -> Array:
    """Each value's signed rank among the numbers of its 32-bit or 64-bit format."""
    format = get_format(array.dtype)
    if format.is_integer:
        return array if format.bits == 64 else array.astype(np.int64)
    signed = array.view(f"i{array.dtype.itemsize}").astype(np.int64)
    return np.where(signed < 0, -(signed & (2 ** (format.bits - 1) - 1)), signed)
