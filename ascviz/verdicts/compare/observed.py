"""What is known of a device's output: values, absent cells, and the digits that printing lost."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...dump import Dump, Record, absent_cells
from ...errors import AscvizError, Function
from ...hardware import FORMATS, Array, Format, align, as_array, cast, get_format, to_float64

# Values to widen at a time: their float64 temporaries then stay in cache.
BLOCK = 2**15
_DECIMALS = 6
_TELLTALE_VALUES = 8
HALVES = FORMATS["float16"], FORMATS["bfloat16"]


@dataclass(frozen=True)
class Observed:
    """An array, masked array or dump record, or a part of one, as float64.

    Attributes:
        values: The values as read. 0 where absent.
        format: The type that they had on the device.
        present: False for absent cells.
        slack: How far each true value may lie from `values`. None if nothing was lost.
    """

    values: Array
    format: Format
    present: Array
    slack: Array | None = None

    def nearest(self, target: Array) -> Array:
        """The values closest to `target` that would have been printed the same."""
        if self.slack is None:
            return self.values
        moved = np.clip(target, self.values - self.slack, self.values + self.slack)
        return np.where(np.isfinite(target), moved, self.values)


@dataclass(frozen=True)
class Stored:
    """An output in its own type, uncopied. Index it as an array to get that part `Observed`.

    Attributes:
        array: The cells. Absent ones hold anything.
        absent: True for absent cells. None if there are none.
        slack: What a record says that printing lost.
        printed: The array's digits show that it came from six-decimal text.
    """

    array: Array
    absent: Array | None = None
    slack: Array | None = None
    printed: bool = False

    @property
    def format(self) -> Format:
        return get_format(self.array.dtype)

    def __getitem__(self, part: Any) -> Observed:
        cells = self.array[part]
        values, present = to_float64(cells), np.ones(cells.shape, bool)
        if self.absent is not None:
            present = ~self.absent[part]
            values = np.where(present, values, 0.0)
        slack = None if self.slack is None else self.slack[part]
        if self.printed:
            slack = Record(cells.ravel(), decimals=_DECIMALS).error_bounds().reshape(cells.shape)
        return Observed(values, self.format, present, slack)

    def flat(self, copy: bool = False) -> "Stored":
        """In row-major order. Without `copy`, it shares the caller's memory where it can."""
        array, absent, slack = (
            x if x is None else x.flatten() if copy else x.reshape(-1)
            for x in (self.array, self.absent, self.slack)
        )
        assert array is not None
        return Stored(array, absent, slack, self.printed)

    def chunks(self) -> Iterator[Array]:
        """All the values as float64, a few at a time. Absent ones are 0."""
        flat = Stored(self.array, self.absent).flat()
        return (flat[at : at + BLOCK].values for at in range(0, self.array.size, BLOCK))

    def fits(self, format: Format) -> bool:
        """Whether a format can store every value."""
        return all(holds(format, values) for values in self.chunks())


def shape_of(source: object, name: str) -> tuple[int, ...]:
    """The shape that `source` has of its own. A record is flat unless it states one."""
    source = _unwrapped(source, name)
    if isinstance(source, Record):
        return source.shape or source.values.shape
    return _cells(source, name).shape


def check_same_order(*sources: object) -> None:
    """Raise where fractal order would be compared with row order, for want of a shape."""
    sides = (_unwrapped(source, "One side") for source in sources if source is not None)
    orders = {x.memory_layout().name if isinstance(x, Record) else "ND" for x in sides}
    if len(orders) > 1:
        raise AscvizError(
            f"The sides are stored as {' and '.join(sorted(orders))}, and none states a shape. "
            "Give the golden as a matrix (in a command, --shape ROWS,COLS). "
            "To compare in memory order, pass the record's .values."
        )


def observe(source: object, name: str, shape: tuple[int, ...]) -> Observed:
    """All of `source` as float64. For a large output, take parts of `stored` instead."""
    return stored(source, name, shape)[...]


def stored(source: object, name: str, shape: tuple[int, ...]) -> Stored:
    """Read `source` in the given shape. Flat arrays are row-major, and records are folded."""
    source, slack = _unwrapped(source, name), None
    if isinstance(source, Record):
        source, slack = _folded(source, name, shape)
    array = _cells(source, name)
    extents = [[size for size in each if size != 1] for each in (array.shape, shape)]
    if array.size != math.prod(shape) or (array.ndim > 1 and extents[0] != extents[1]):
        raise AscvizError(
            f"{name} has shape {array.shape}, but {shape} is needed. "
            "Reshape, transpose or slice it to match."
        )
    absent = absent_cells(source).reshape(shape) if isinstance(source, np.ma.MaskedArray) else None
    side = Stored(array.reshape(shape), absent, slack)
    is_long = side.format.is_integer and side.format.bits == 64
    if is_long and any(np.abs(values).max() >= 2**53 for values in side.chunks()):
        raise AscvizError(
            f"{name} has integers of 2**53 or more, whose errors float64 cannot show. "
            "Compare them with np.array_equal."
        )
    return replace(side, printed=slack is None and _was_printed(side))


def holds(format: Format, values: Array) -> bool:
    """Whether a format can store every value."""
    return np.array_equal(to_float64(cast(values, format)), values, equal_nan=True)


def _unwrapped(source: object, name: str) -> object:
    if not isinstance(source, Dump):
        return source
    if len(source) != 1:
        raise AscvizError(
            f"{name} is a dump of {len(source):,} records. Pass one of them, such as "
            "dump.select(desc=0)[0]."
        )
    return source[0]


def _folded(record: Record, name: str, shape: tuple[int, ...]) -> tuple[Array, Array | None]:
    rows, cols = math.prod(shape[:-1]), shape[-1]
    # A flat shape has no rows to fold into, so it means memory order.
    layout = "ND" if len(shape) == 1 else None
    room = math.prod(record.memory_layout(layout).padded_shape(rows, cols))
    if len(record.values) > align(room, record.format.c0):
        raise AscvizError(
            f"{name} has {len(record.values):,} values, too many for the shape {shape}. "
            "Take the part that you mean with its .matrix(rows, cols)."
        )
    stated = record.shape or ()
    if len(stated) > 1 and 1 < stated[-1] != cols and math.prod(stated) < rows * cols:
        raise AscvizError(
            f"{name} is a tile of shape {stated}, not the whole {shape}. Pass the matching "
            "slices, or join the tiles with ",
            Function("stitch"),
            ".",
        )
    slack = record.matrix_error_bounds(rows, cols, layout).reshape(shape) if record.lossy else None
    return record.matrix(rows, cols, layout).reshape(shape), slack


def _was_printed(side: Stored) -> bool:
    """Whether an array came from six-decimal text, as `Record.matrix` of a log does.

    Small numbers of a fine format then all lie on the decimal grid and use its last digit.
    """
    format, unit = side.format, 10.0**-_DECIMALS
    if format.is_integer or format.bits not in (16, 32):
        return False
    telltale: set[float] = set()
    for values in side.chunks():
        small = values[np.abs(values) < unit / 2 * 2**format.fraction_bits]
        digits = np.rint(small / unit)
        if (to_float64(cast(digits * unit, format)) != small).any():
            return False
        if len(telltale) < _TELLTALE_VALUES:
            telltale.update(digits[digits % 10 != 0])
    return len(telltale) >= _TELLTALE_VALUES


def _cells(source: object, name: str) -> Array:
    return as_array(source.data if isinstance(source, np.ma.MaskedArray) else source, name)
