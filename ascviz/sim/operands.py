"""Holds the operands as the Cube sees them."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ..hardware import (
    FORMATS,
    Array,
    Format,
    Matrix,
    MXArray,
    bits_of,
    format_of,
    get_format,
    to_float64,
    value_table,
)
from .adding import rounded
from .arithmetic import Adder
from .native.packing import DECODABLE
from .scaling import scaled_values

_NO_TABLE = np.zeros(0, np.float32)


@dataclass(frozen=True, eq=False)
class Operand:
    """The rows of A or the columns of B, as [..., line, k].

    `lines` holds floats, or else bit patterns whose values are in `table`. `encoding` says
    how the packing kernel decodes them.
    """

    format: Format
    lines: Array
    table: Array
    encoding: str

    @classmethod
    def of(cls, matrix: Matrix, k_axis: int, adder: Adder, narrowing: Adder | None) -> "Operand":
        """Take in A (`k_axis` 1) or B (0), after any batch axes. `narrowing` rounds to HF32."""
        format, table, encoding = format_of(matrix), _NO_TABLE, None
        if isinstance(matrix, MXArray):
            lines = scaled_values(matrix, _table(get_format(matrix.elements.dtype), adder))
            lines = np.nan_to_num(lines) if adder.saturate else lines
            # Scaling leaves no element subnormal.
            format = replace(format, min_exponent=-1022)
        elif format.dtype.itemsize == 4:
            lines = adder.cleaned(matrix, format)
            if narrowing is not None:
                lines, format = rounded(lines, narrowing), narrowing.accumulator
        else:
            lines, table = bits_of(matrix), _table(format, adder)
            if format.name in DECODABLE and not adder.saturate and not adder.flush_inputs:
                encoding = format.name
            else:
                encoding = f"table{8 * lines.itemsize}"
        # Packing needs one axis to be contiguous.
        if lines.itemsize not in lines.strides[-2:] or not lines.flags.aligned:
            lines = lines.copy()
        encoding = encoding or f"float{8 * lines.itemsize}"
        return cls(format, lines if k_axis else lines.swapaxes(-1, -2), table, encoding)

    @property
    def depth(self) -> int:
        """K."""
        return int(self.lines.shape[-1])

    def take(self, span: range) -> "Operand":
        """Some of the lines."""
        lines = self.lines[..., span.start : span.stop, :]
        return Operand(self.format, lines, self.table, self.encoding)

    def values(self) -> Array:
        """The lines as float64."""
        return to_float64(self.table[self.lines] if self.table.size else self.lines)

    def has_long_fractions(self) -> bool:
        """Whether most of a sample of nonzero values use the last bits of a float32."""
        if self.encoding != "float32":
            return False
        sample = bits_of(self.lines[(0,) * (self.lines.ndim - 2)][:8, :512])
        return bool(2 * np.count_nonzero(sample & 0xFF) > np.count_nonzero(sample))

    def is_within(self, low: float, high: float) -> bool:
        """Whether every nonzero magnitude is in this range. NaN is not."""
        format = self.format
        if format.bits < 16 and not format.element:
            sizes = np.abs(self.table)
            return not (~((sizes >= low) & (sizes <= high)) & (sizes != 0))[self.lines].any()
        # In the wider formats, magnitudes have the same order as their bit patterns.
        codes = bits_of(self.lines)
        magnitude = np.iinfo(codes.dtype).max >> 1
        top = max(codes.view(f"i{codes.itemsize}").max(), codes.max() & magnitude)
        ends = np.array([0, top], codes.dtype)
        if format.least_subnormal < low:
            ends[0] = ((codes & magnitude) - 1).min()
        ends[:1] += 1
        # Not by way of the table, where saturation has made NaN look small.
        least, most = to_float64(ends.view(format.dtype if self.table.size else self.lines.dtype))
        return bool(most <= high and (least >= low or most == 0))


def _table(format: Format, adder: Adder) -> Array:
    return _cached_table(format.name, adder.subnormals, adder.saturate)


@cache
def _cached_table(name: str, subnormals: str, saturate: bool) -> Array:
    format = FORMATS[name]
    adder = Adder(format, subnormals=subnormals, saturate=saturate)
    with np.errstate(invalid="ignore"):
        return adder.cleaned(value_table(format), format).astype(np.float32)
