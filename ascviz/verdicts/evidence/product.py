"""What was asked of the device: rows of A, each times one of several Bs, then an epilogue."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ...hardware import FORMATS, Array, Format, to_float64
from ...sampling import row_bands

Index: TypeAlias = slice | Array
Elementwise: TypeAlias = Callable[[Array], Array]

ALL = slice(None)
_NINE_BITS = -256, 255
_CHUNK = 2**15
# Products of numbers that span more than half a float32's bits are seldom summed exactly.
_WIDEST_SPAN = 2.0**12


@dataclass(frozen=True, eq=False)
class Epilogue:
    """activation((A @ B + bias) * scale * row_scale + late_bias), in float64. None is left out.

    Attributes:
        bias, scale, late_bias: G x N, a row for each B.
        row_scale: M values.
        relu: Fixpipe's ReLU, which comes before the scale.
        offset: Fixpipe's offset, G x N, which is added last to a value clamped to 9 bits.
    """

    bias: Array | None = None
    scale: Array | None = None
    row_scale: Array | None = None
    late_bias: Array | None = None
    activation: Elementwise | None = None
    relu: bool = False
    offset: Array | None = None


@dataclass(frozen=True, eq=False)
class Product:
    """A matmul whose batches or experts are stacked in rows. Methods cross `rows` with `cols`.

    Attributes:
        a, b: M x K and G x K x N, in the type that they are stored in.
        b_of_row: Which B each row meets. -1 for a row that nothing is to write.
        dtype: The inputs' format.
        group_word: What one B is called: "batch", "expert", or "" if there is only one.
        read_a, read_b: From stored values to those that the Cube multiplies, as float64.
    """

    a: Array
    b: Array
    b_of_row: Array
    dtype: Format
    epilogue: Epilogue = Epilogue()
    group_word: str = ""
    read_a: Elementwise = to_float64
    read_b: Elementwise = to_float64

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.a), self.b.shape[2]

    @property
    def k(self) -> int:
        return int(self.b.shape[1])

    def a_rows(self, rows: Index) -> Array:
        return self.read_a(self.a[rows])

    def b_cols(self, cols: Index, index: int = 0) -> Array:
        return self.read_b(self.b[index][:, cols])

    def part(self, rows: Index, cols: Index, index: int = 0) -> "Product":
        """The product of some rows that all meet one B, and some of its columns."""
        epilogue = self.epilogue
        tables = {
            name: table[index if len(table) > 1 else 0, cols][None]
            for name in ("bias", "scale", "late_bias", "offset")
            if (table := getattr(epilogue, name)) is not None
        }
        if epilogue.row_scale is not None:
            tables["row_scale"] = epilogue.row_scale[rows]
        a, b = self.a[rows], self.b[index][:, cols][None]
        owners = np.zeros(len(a), int)
        return replace(self, a=a, b=b, b_of_row=owners, epilogue=replace(epilogue, **tables))

    def groups(self, rows: Index) -> Iterator[tuple[int, Index]]:
        """Each B that these rows meet, and which of them meet it."""
        owners = self.b_of_row[rows]
        for index in np.unique(owners[owners >= 0]).tolist():
            own = owners == index
            yield index, ALL if own.all() else np.flatnonzero(own)

    def sums(self, rows: Index, cols: Index) -> Array:
        """The accumulators, had nothing been rounded: A @ B + bias."""
        a = self.a_rows(rows)
        sums = np.zeros((len(a), len(self.b[0, 0, cols])))
        for index, own in self.groups(rows):
            sums[own] = a[own] @ self.b_cols(cols, index)
        sums += self.bias_at(rows, cols)
        return sums

    def exact(self, rows: Index, cols: Index) -> Array:
        """The output, had nothing been rounded."""
        return self.finish(self.sums(rows, cols), rows, cols)

    def finish(self, sums: Array, rows: Index, cols: Index) -> Array:
        """Accumulators through the epilogue, without its rounding."""
        return self.activate(self.scaled(sums, rows, cols), rows, cols)

    def scaled(self, sums: Array, rows: Index, cols: Index) -> Array:
        """The first half of `finish`: what the activation is given."""
        epilogue = self.epilogue
        if epilogue.relu:
            sums = np.maximum(sums, 0)
        if epilogue.scale is not None or epilogue.row_scale is not None:
            sums = sums * self.gain_at(rows, cols)
        if epilogue.late_bias is not None:
            sums = sums + self.per_column(epilogue.late_bias, rows, cols)
        return sums

    def activate(self, values: Array, rows: Index, cols: Index) -> Array:
        """The second half of `finish`."""
        epilogue = self.epilogue
        if epilogue.activation is not None:
            values = epilogue.activation(values)
        if epilogue.offset is not None:
            values = np.clip(values, *_NINE_BITS) + self.per_column(epilogue.offset, rows, cols)
        return values

    def bias_at(self, rows: Index, cols: Index) -> Array | float:
        bias = self.epilogue.bias
        return 0.0 if bias is None else self.per_column(bias, rows, cols)

    def gain_at(self, rows: Index, cols: Index) -> Array | float:
        """The column's scale times the row's."""
        scale, row_scale = self.epilogue.scale, self.epilogue.row_scale
        gain = 1.0 if scale is None else self.per_column(scale, rows, cols)
        return gain if row_scale is None else gain * row_scale[rows, None]

    def per_column(self, table: Array, rows: Index, cols: Index) -> Array:
        """A G x N table, to broadcast against these rows and columns."""
        return table[:, cols] if len(table) == 1 else crossing(table, self.b_of_row[rows], cols)

    @cached_property
    def quantum(self) -> float:
        """The largest power of two that divides every term. 0 if the terms are long numbers."""
        quantum = _quantum(self.a, self.read_a)
        if quantum:
            quantum *= min(_quantum(each, self.read_b) for each in self.b)
        if quantum and self.epilogue.bias is not None:
            quantum = min(quantum, _quantum(self.epilogue.bias, to_float64))
        return quantum if quantum >= FORMATS["float32"].least_normal else 0.0


def crossing(matrix: Any, rows: Index, cols: Index) -> Any:
    """Where some rows cross some columns."""
    if isinstance(rows, slice) or isinstance(cols, slice):
        return matrix[rows, cols]
    return matrix[rows[:, None], cols]


def _quantum(matrix: Array, read: Elementwise) -> float:
    quantum = np.inf
    for band in row_bands(len(matrix), matrix.shape[1], _CHUNK):
        sizes = np.abs(read(matrix[band]))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        codes = sizes.view(np.uint64)
        # Clearing the lowest set bit of a fraction takes away just that bit's value.
        cleared = (codes & (codes - np.uint64(1))).view(np.float64)
        lowest = sizes - np.where(codes << np.uint64(12) != 0, cleared, 0)
        quantum = min(quantum, float(lowest.min(initial=np.inf)))
        if sizes.max(initial=0) > _WIDEST_SPAN * quantum:
            return 0.0
    return quantum
