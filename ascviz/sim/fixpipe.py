"""Fixpipe: what happens to a value on its way from L0C to memory.

Source: asc-devkit, the pages on Fixpipe, inline quantization and inline ReLU.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import AscvizError, check_flag, check_int
from ..hardware import FORMATS, Array, Chip, Format, as_array, bits_of, cast, to_float64
from .adding import rounded
from .arithmetic import Adder

_SCALE_MASK = 0xFFFFE000
_NINE_BITS = -256, 255
_BYTES = ("int8", "uint8")


@dataclass(frozen=True)
class Fixpipe:
    """ReLU and quantisation on the way out of L0C. `Kernel.out_dtype` is the type written.

    A value goes through ReLU, is converted to float32 and multiplied by the scale there, and is
    rounded to the output type. For int8 and uint8 the product is rounded to nearest even and
    clamped to 9 bits before the offset is added, and the sum saturates.

    Attributes:
        scale: One number, or one for each output column. The hardware keeps 19 bits of a float32
            (10 fraction bits) and truncates the rest, so `scale` reads back truncated.
        offset: One integer from -256 to 255, or one for each column. For 8-bit integer outputs.
        relu: Whether negative values become 0.
    """

    scale: Any = None
    offset: Any = 0
    relu: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "relu", check_flag("relu", self.relu))
        given = _per_column(self.offset, "offset")
        offsets = tuple(check_int("offset", x, *_NINE_BITS) for x in given.ravel().tolist())
        object.__setattr__(self, "offset", offsets if given.ndim else offsets[0])
        if self.scale is None:
            return
        given = to_float64(_per_column(self.scale, "scale"))
        scales = cast(given.ravel(), "float32")
        is_normal = np.isfinite(scales) & (np.abs(scales) >= FORMATS["float32"].least_normal)
        if not np.all(is_normal | (given.ravel() == 0)):
            raise AscvizError("A Fixpipe scale cannot be inf, NaN or subnormal in float32.")
        # Adding 0 drops the sign of a zero, which equality and hashing cannot see.
        kept = tuple(((bits_of(scales) & _SCALE_MASK).view(np.float32) + 0).tolist())
        object.__setattr__(self, "scale", kept if given.ndim else kept[0])

    def check(self, chip: Chip, l0c: Format, output: Format, n: int) -> None:
        """Raise unless the chip can do this for n output columns."""
        if self != Fixpipe() and chip.arch.npu_arch in (1001, 2002):
            raise AscvizError(f"{chip} has no Fixpipe. Leave fixpipe out, or choose another chip.")
        for name, value in (("scale", self.scale), ("offset", self.offset)):
            if isinstance(value, tuple) and len(value) != n:
                raise AscvizError(f"Fixpipe's {name} has {len(value)} values for {n} columns.")
        if np.any(self.offset) and output.name not in _BYTES:
            raise AscvizError("A Fixpipe offset needs out_dtype='int8' or 'uint8'.")
        scalable = output.name in _BYTES or l0c.is_integer or chip.is_950
        if self.scale is not None and (not scalable or output.name == "int32"):
            raise AscvizError(
                f"{chip} cannot scale on the way from {l0c} to {output}. "
                "Choose an 8-bit integer out_dtype, or float16 for integer inputs."
            )

    def apply(self, sums: Array, cols: range, output: Format, saturate: bool) -> Array:
        """The values written for accumulators of the columns `cols`, in a type that holds them."""
        values = np.where(sums <= 0, 0, sums) if self.relu else sums
        if self.scale is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                values = values.astype(np.float32) * np.float32(_for_columns(self.scale, cols))
            values = np.nan_to_num(values) if saturate else values
        if output.bits == 32:
            return values
        if output.is_integer:
            whole = np.clip(np.rint(np.nan_to_num(values)), *_NINE_BITS)
            return cast(whole + _for_columns(self.offset, cols), output)
        if output.bits == 8:
            return to_float64(cast(values, output, saturate))
        return rounded(values, Adder(output, saturate=saturate), np.float32)


def _per_column(setting: object, name: str) -> Array:
    array = as_array(setting, name)
    if array.ndim and array.size != array.shape[-1]:
        raise AscvizError(
            f"Fixpipe has one {name}, or one for each column, but this one is {array.shape}. Give "
            f"the columns' as (N,). For a {name} for each row, apply it to the result."
        )
    return array


def _for_columns(setting: float | tuple[float, ...], cols: range) -> Array:
    return np.array(setting[cols.start : cols.stop] if isinstance(setting, tuple) else setting)
