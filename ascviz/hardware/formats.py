"""Number formats and their usual spellings. Source: asc-devkit, "built-in data types"."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from ..errors import AscvizError


@dataclass(frozen=True, repr=False)
class Format:
    """A number format.

    Attributes:
        name: The spelling that results show, such as "float16".
        dtype: The NumPy dtype of its arrays. NumPy has none for HiFloat8 and FP4 E1M2, so
            those are one-byte structured dtypes: use `av.cast` and `av.to_float64`.
        bits: Width of one element on the device.
        fraction_bits: Stored fraction bits (the most, for HiFloat8). 0 for integers.
        min_exponent: Exponent of the smallest normal number. 0 for integers.
        min: The most negative finite value.
        max: The largest finite value.
        is_integer: True for integers and bool.
        element: For an MX format, the name of the format of its elements.
    """

    name: str
    dtype: np.dtype[Any]
    bits: int
    fraction_bits: int
    min_exponent: int
    min: float
    max: float
    is_integer: bool = False
    element: str | None = None

    @property
    def c0(self) -> int:
        """Elements in 32 bytes: the width of an input fractal."""
        return 256 // self.bits

    @property
    def unit_roundoff(self) -> float:
        """The largest relative error of one rounding to nearest, among normal numbers."""
        return 2.0 ** -(self.fraction_bits + 1)

    @property
    def least_normal(self) -> float:
        return 2.0**self.min_exponent

    @property
    def least_subnormal(self) -> float:
        return 2.0 ** (self.min_exponent - self.fraction_bits)

    def nbytes(self, count: int) -> int:
        """Bytes that `count` elements take on the device."""
        return (count * self.bits + 7) // 8

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"get_format({self.name!r})"


FormatLike: TypeAlias = Format | DTypeLike


def _float(name: str, scalar: Any) -> Format:
    info = ml_dtypes.finfo(scalar)
    limits = float(info.min), float(info.max)
    return Format(name, np.dtype(scalar), info.bits, info.nmant, info.minexp, *limits)


def _integer(scalar: Any) -> Format:
    info, dtype = ml_dtypes.iinfo(scalar), np.dtype(scalar)
    return Format(dtype.name, dtype, info.bits, 0, 0, info.min, info.max, is_integer=True)


def _coded(name: str, bits: int, fraction_bits: int, min_exponent: int, top: float) -> Format:
    return Format(name, np.dtype([(name, "u1")]), bits, fraction_bits, min_exponent, -top, top)


_STORED = [
    _float("float16", np.float16),
    _float("bfloat16", ml_dtypes.bfloat16),
    _float("float32", np.float32),
    _float("float64", np.float64),
    _float("float8_e4m3fn", ml_dtypes.float8_e4m3fn),
    _float("float8_e5m2", ml_dtypes.float8_e5m2),
    _float("float8_e8m0", ml_dtypes.float8_e8m0fnu),
    _float("float4_e2m1", ml_dtypes.float4_e2m1fn),
    _coded("float4_e1m2", 4, 2, 0, 1.75),
    _coded("hifloat8", 8, 3, -22, 32768.0),
    *map(_integer, (ml_dtypes.int4, np.int8, np.int16, np.int32, np.int64)),
    *map(_integer, (np.uint8, np.uint16, np.uint32, np.uint64)),
    Format("bool", np.dtype(bool), 8, 0, 0, 0, 1, is_integer=True),
]
FORMATS: dict[str, Format] = {format.name: format for format in _STORED}
# HF32 is stored as float32. How many fraction bits the Cube keeps depends on the chip.
FORMATS["hf32"] = replace(FORMATS["float32"], name="hf32")
FORMATS |= {
    name: replace(FORMATS[element], name=name, element=element)
    for name, element in [
        ("mxfp8", "float8_e4m3fn"),
        ("mxfp8_e5m2", "float8_e5m2"),
        ("mxfp4", "float4_e2m1"),
        ("mxfp4_e1m2", "float4_e1m2"),
    ]
}

_SPELLINGS = {
    "float16": "half fp16 f16 f2 <f2",
    "bfloat16": "bf16",
    "float32": "float fp32 f32 single f4 <f4",
    "float64": "double fp64 f64",
    "float8_e4m3fn": "e4m3 e4m3fn fp8 fp8_e4m3 fp8_e4m3fn float8_e4m3 f8_e4m3",
    "float8_e5m2": "e5m2 fp8_e5m2 f8_e5m2",
    "float8_e8m0": "e8m0 fp8_e8m0 float8_e8m0fnu f8_e8m0",
    "float4_e2m1": "e2m1 fp4 fp4_e2m1 float4_e2m1fn",
    "float4_e1m2": "e1m2 fp4_e1m2",
    "hifloat8": "hif8",
    "hf32": "hifloat32",
    "mxfp8": "mxfp8_e4m3",
    "mxfp4": "mxfp4_e2m1",
    "int4": "s4 int4b",
    "int8": "s8 i8",
    "int16": "s16 i16",
    "int32": "s32 i32 int",
    "int64": "s64 i64",
    "uint8": "u8",
    "uint16": "u16",
    "uint32": "u32",
    "uint64": "u64",
}
_BY_NAME = FORMATS | {
    spelling: FORMATS[name] for name, listed in _SPELLINGS.items() for spelling in listed.split()
}
BY_DTYPE = {format.dtype: format for format in _STORED}


def get_format(spec: FormatLike) -> Format:
    """Return the format for a dtype or any usual spelling: "half", "fp16", "DT_FLOAT16"."""
    if isinstance(spec, Format):
        return spec
    if isinstance(spec, np.dtype) and spec in BY_DTYPE:
        return BY_DTYPE[spec]
    # The vendor's enums have a name; a torch dtype prints as "torch.float16".
    name = str(getattr(spec, "name", spec)).strip().lower().rpartition(".")[2]
    found = _BY_NAME.get(name.removeprefix("dt_").removeprefix("acl_").removesuffix("_t"))
    if found is None and isinstance(spec, type | np.dtype):
        with suppress(TypeError):
            found = BY_DTYPE.get(np.dtype(spec).newbyteorder("="))
    if found is None:
        raise AscvizError(f"The dtype {spec!r} is not known. Choose from {', '.join(FORMATS)}.")
    return found
