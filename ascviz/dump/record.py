"""One dumped tensor, and how much of it printing may have lost."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Argument, AscvizError, check_int
from ..hardware import (
    Array,
    ChipLike,
    Format,
    Layout,
    align,
    ceil_div,
    get_format,
    memory_layout,
    to_float64,
    ulp,
)
from ..result import Result
from ..wording import counted

# The most cells that a stated size or shape may add to those that are really there.
MAX_ABSENT = 2**24


def core_name(core_type: str | None, core: int | None) -> str:
    """A core as logs name it: "AIC 3"."""
    return "an unknown core" if core is None else f"{core_type or 'core'} {core}"


def with_absent(values: Array, absent: NDArray[np.bool_]) -> Array:
    """A masked array if any cell is absent, else the plain one."""
    if not absent.any():
        return values
    if values.dtype.names:
        return np.ma.MaskedArray(values, absent.view([(values.dtype.names[0], bool)]))
    return np.ma.MaskedArray(values, absent, fill_value=values.dtype.type(0))


def absent_cells(values: Array) -> NDArray[np.bool_]:
    """The mask of an array in any format, all False for a plain array."""
    return np.asarray(np.ma.getmaskarray(values)).view(bool)


def padded_to(values: Array, length: int) -> Array:
    """The first `length` values, followed by absent cells if there are too few."""
    if len(values) >= length:
        return values[:length]
    data, absent = np.zeros(length, values.dtype), np.ones(length, bool)
    data[: len(values)], absent[: len(values)] = np.asarray(values), absent_cells(values)
    return with_absent(data, absent)


def _folded(values: Array, order: Layout, stored: tuple[int, int], kept: tuple[int, int]) -> Array:
    """The top left corner of the matrix that `values` store."""
    memory = padded_to(values, math.prod(order.padded_shape(*stored)))
    corner = np.s_[: kept[0], : kept[1]]
    data = order.fold(np.asarray(memory), *stored)[corner]
    if not np.ma.isMaskedArray(memory):
        return data
    return with_absent(data, order.fold(absent_cells(memory), *stored)[corner].copy())


@dataclass(frozen=True, eq=False, repr=False)
class Record(Result):
    """The output of one asc_dump or DumpTensor call. What the source does not say is None.

    Attributes:
        values: Flat, in memory order and in the dumped type. A masked array if any is absent.
        desc: The number that the kernel passed to tell its dumps apart.
        position: "GM", "UB", "L1", "L0A", "L0B", "L0C", "BIAS", "FIXBUF" or "REG".
        core: The logical block number.
        core_type: "AIC" (cube), "AIV" (vector) or "SIMT".
        occurrence: How many earlier records have this source, core and desc.
        addr: The low 32 bits of the byte address.
        shape: The shape passed with the call. It groups the values and never reorders them.
        dump_size: The number of elements that the kernel asked for.
        layout: The order of `values`, where it is known not to be the memory's usual one.
        source: The rank, process or run, in a dump that holds several.
        decimals: The decimal places printed, for floats read from text.
        digits: The significant digits printed, for text in that style.
    """

    values: Array
    _: KW_ONLY
    desc: int | None = None
    position: str | None = None
    core: int | None = None
    core_type: str | None = None
    occurrence: int = 0
    addr: int | None = None
    shape: tuple[int, ...] | None = None
    dump_size: int | None = None
    layout: str | None = None
    source: str = ""
    decimals: int | None = None
    digits: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.values, np.ndarray) or self.values.ndim != 1:
            raise AscvizError("A Record's values must be a flat NumPy array. Use .ravel().")

    @property
    def format(self) -> Format:
        """The number format of the values."""
        return get_format(self.values.dtype)

    @property
    def absent(self) -> NDArray[np.bool_]:
        """True for each value that the source does not hold."""
        return absent_cells(self.values)

    @property
    def lossy(self) -> bool:
        """Whether printing may have lost bits of any value. `error_bounds` says of which."""
        return self.print_error > 0

    @cached_property
    def print_error(self) -> float:
        """The most by which any value can differ from what the device held."""
        if self.decimals is None and self.digits is None:
            return 0.0
        return float(self.error_bounds().max(initial=0))

    def error_bounds(self) -> NDArray[np.float64]:
        """For each value, the most by which it can differ from what the device held.

        It is 0 where only one number of the format prints as that text. Elsewhere it is one unit
        of the last printed digit: half from printing, and half from rounding back to the format.
        """
        if self.format.is_integer or (self.decimals is None and self.digits is None):
            return np.zeros(len(self.values))
        sizes = np.abs(to_float64(np.asarray(self.values)))
        known = np.isfinite(sizes) & ~self.absent
        sizes[~known] = 0
        if self.digits is None:
            unit = np.float64(10.0 ** -(self.decimals or 0))
        else:
            with np.errstate(divide="ignore"):
                unit = 10.0 ** (np.floor(np.log10(sizes)) + 1 - self.digits)
        return np.where(known & (ulp(sizes, self.format) <= unit), unit, 0.0)

    def memory_layout(self, layout: str | None = None, chip: ChipLike | None = None) -> Layout:
        """The layout that `matrix` undoes: the one named, else that of the record's memory."""
        named = self.layout if layout is None else layout
        return memory_layout(self.position or "GM", self.format, named, chip)

    def matrix(
        self,
        rows: int | None = None,
        cols: int | None = None,
        layout: str | None = None,
        *,
        chip: ChipLike | None = None,
        padded: bool = False,
        leading: bool = False,
    ) -> Array:
        """Fold the values into the matrix that they store.

        Cells that the record does not reach are masked. A matrix smaller than the record would
        mostly come out scrambled, so it is refused, unless the record states its own shape: then
        it is the top left corner.

        Args:
            rows: Rows of the tile as the kernel stored it. No dump states this, unless the call
                passed a shape. Given only one of rows and cols, the other follows from the size.
            cols: Its columns.
            layout: "ND", "DN", "NZ", "ZZ" or "ZN". By default NZ for L1 and L0C, ND for GM and
                UB, and the chip's for L0A and L0B.
            chip: Decides the layout of L0A.
            padded: Keep the padding that fills the last fractals.
            leading: The matrix is stored at the record's start, and later values are not of it.
        """
        order = self.memory_layout(layout, chip)
        shape = self.extent(rows, cols, layout)
        stored = shape if leading else self._stored_shape(shape, order)
        return _folded(self.values, order, stored, order.padded_shape(*shape) if padded else shape)

    def matrix_error_bounds(
        self,
        rows: int | None = None,
        cols: int | None = None,
        layout: str | None = None,
        *,
        chip: ChipLike | None = None,
    ) -> NDArray[np.float64]:
        """`error_bounds`, folded as `matrix` folds the values."""
        order, shape = self.memory_layout(layout, chip), self.extent(rows, cols, layout)
        stored = self._stored_shape(shape, order)
        return np.asarray(_folded(self.error_bounds(), order, stored, shape))

    def _stored_shape(self, shape: tuple[int, int], order: Layout) -> tuple[int, int]:
        """The shape of the whole tile, of which `shape` is asked for."""
        height, width = order.padded_shape(*shape)
        if len(self.values) <= align(height * width, self.format.c0):
            return shape
        if self.shape and len(self.shape) > 1 and math.prod(self.shape) >= len(self.values):
            stated = math.prod(self.shape[:-1]), self.shape[-1]
            if stated[0] >= shape[0] and stated[1] >= shape[1]:
                return stated
        # The first strip of fractals lies at the start, whatever the size of the tile.
        by_columns = order.name in ("NZ", "DN")
        if (width == order.fractal_cols) if by_columns else (height == order.fractal_rows):
            return shape
        wider, taller = (
            self._completed(shape[0], None, order),
            self._completed(None, shape[1], order),
        )
        raise AscvizError(
            f"{self.name} has {len(self.values):,} values, more than a {shape[0]} x {shape[1]} "
            "matrix holds, so they may fold wrongly. Give the shape of the whole tile as the "
            f"kernel stored it, such as {wider[0]} x {wider[1]} or {taller[0]} x {taller[1]}. If "
            "the record runs on past the tile, call its .matrix with leading=True."
        )

    def extent(
        self,
        rows: int | None = None,
        cols: int | None = None,
        layout: str | None = None,
        *,
        chip: ChipLike | None = None,
    ) -> tuple[int, int]:
        """The shape of `matrix` for the same arguments."""
        order = self.memory_layout(layout, chip)
        rows, cols = self._completed(rows, cols, order)
        if math.prod(order.padded_shape(rows, cols)) > len(self.values) + MAX_ABSENT:
            raise AscvizError(
                f"A {rows:,} x {cols:,} matrix is far larger than the "
                f"{counted(len(self.values), 'value')} of this record. Check ",
                *(Argument("rows"), " and ", Argument("cols"), "."),
            )
        return rows, cols

    def _completed(self, rows: int | None, cols: int | None, order: Layout) -> tuple[int, int]:
        def other(extent: int, own_fractal: int, other_fractal: int) -> int:
            strip = align(extent, own_fractal) * other_fractal
            return max(1, ceil_div(len(self.values), strip)) * other_fractal

        if rows is not None:
            rows = check_int("rows", rows)
            if cols is None:
                return rows, other(rows, order.fractal_rows, order.fractal_cols)
            return rows, check_int("cols", cols)
        if cols is not None:
            cols = check_int("cols", cols)
            return other(cols, order.fractal_cols, order.fractal_rows), cols
        if not self.shape or 0 in self.shape:
            raise AscvizError(
                f"{self.name} does not state its shape. Pass the tile's rows and cols: "
                f"it has {counted(len(self.values), 'value')}."
            )
        return math.prod(self.shape[:-1]), self.shape[-1]

    @property
    def name(self) -> str:
        """A short name, such as "desc 3 (L0C) on AIC 0"."""
        parts = [
            "tensor" if self.desc is None else f"desc {self.desc}",
            f"({self.position})" if self.position else "",
            "" if self.core is None else f"on {core_name(self.core_type, self.core)}",
            f"of {self.source}" if self.source else "",
        ]
        repeat = f", occurrence {self.occurrence}" if self.occurrence else ""
        return " ".join(filter(None, parts)) + repeat

    @property
    def summary(self) -> str:
        absent = int(self.absent.sum())
        text = f"{self.name}: {counted(len(self.values), f'{self.format} value')}"
        text += f", {absent:,} of them absent." if absent else "."
        if self.lossy:
            text += f" Printing lost bits, so a value may be off by up to {self.print_error:g}."
        return text

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.absent.any():
            raise AscvizError(f"{self.name} has absent cells. Use its .values, which masks them.")
        return np.array(self.values, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Record {self.name}: {len(self.values):,} x {self.format}>"
