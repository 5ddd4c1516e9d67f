"""Simulated memories, and typed pointers into them."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ..errors import AscvizError, check_int
from ..hardware import Array, Format, FormatLike, as_array, cast, get_format
from .bounds import Region

MAX_OFFSET = 2**48
MAX_GM_BYTES = 2**32
# Global memory is mapped in large pages, so an overrun of the last tensor goes unnoticed too.
GM_MARGIN = 2**21
GM_START = 0x12C0_C000_0000


class Guard(Protocol):
    """Whoever decides what becomes of an access outside its tensor: the device."""

    def judge(self, pointer: "Pointer", kind: str, stop: int, scalar: bool) -> None: ...


class Memory:
    """One address space, whose tensors lie back to back on 32-byte boundaries.

    `capacity` is in bytes. GM grows as it is filled, with mapped memory on both sides.
    """

    def __init__(self, guard: Guard, position: str, name: str, capacity: int) -> None:
        self.guard, self.position, self.name, self.capacity = guard, position, name, capacity
        self.regions: list[Region] = []
        self._first, self._margin = (GM_START, GM_MARGIN) if position == "GM" else (0, 0)
        self._used = 0
        self._bytes = np.zeros(2 * self._margin or capacity, np.uint8)

    def allocate(
        self, name: str, shape: tuple[int, ...], dtype: FormatLike, registered: bool = True
    ) -> "Pointer":
        """Place a tensor after the last one."""
        format = check_format(dtype)
        nbytes = format.nbytes(prod(shape))
        region = Region(name, self.name, self._first + self._used, nbytes, registered)
        used = region.padded_stop - self._first
        if used > self.capacity:
            raise AscvizError(
                f"{name!r} needs {nbytes:,} bytes, but only {self.capacity - self._used:,} of the "
                f"{self.capacity:,} in {self.name} are free. Make it smaller, or reuse a tensor."
            )
        if (needed := used + 2 * self._margin) > len(self._bytes):
            before, self._bytes = self._bytes, np.zeros(2 * needed, np.uint8)
            kept = self._used + 2 * self._margin
            self._bytes[:kept] = before[:kept]
        self._used = used
        self.regions.append(region)
        return Pointer(self, region, format, shape, region.start)

    def is_mapped(self, start: int, stop: int) -> bool:
        """Whether these addresses exist."""
        size = self._used + self._margin if self._margin else self.capacity
        return self._first - self._margin <= start and stop <= self._first + size

    def window(self, address: int, dtype: np.dtype[Any], rows: int, cols: int, step: int) -> Array:
        """A writable view of `rows` runs of `cols` elements, `step` elements apart."""
        offset, size = address - self._first + self._margin, dtype.itemsize
        return np.ndarray((rows, cols), dtype, self._bytes, offset, (step * size, size))


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Pointer:
    """A typed address in a simulated memory: a GlobalTensor, a LocalTensor or a `__gm__ T*`.

    `p + n` and `p[n]` point n elements further on, as in Ascend C, and nothing stops them at the
    tensor's end. Get one from `Device.tensor`, `Device.zeros` or `Core.alloc`.
    """

    memory: Memory
    region: Region
    format: Format
    shape: tuple[int, ...]
    address: int

    # Indexing gives pointers for ever, so Python must not iterate by it.
    __iter__ = None

    def __add__(self, elements: int) -> "Pointer":
        step = check_int("An offset", elements, -MAX_OFFSET, MAX_OFFSET) * self.format.nbytes(1)
        return Pointer(self.memory, self.region, self.format, self.shape, self.address + step)

    __getitem__ = __add__

    def __sub__(self, elements: int) -> "Pointer":
        return self + -check_int("An offset", elements, -MAX_OFFSET, MAX_OFFSET)

    def ReinterpretCast(self, dtype: FormatLike) -> "Pointer":
        """The same address, read as another type."""
        format = check_format(dtype)
        return replace(self, format=format, shape=(self.region.nbytes // format.nbytes(1),))

    def read(self, count: int, rows: int | None = None, stride: int | None = None) -> Array:
        """Copy `count` elements out, or `rows` runs of `count` that start `stride` elements apart.

        In GM this is a bulk copy, which the bounds check sees as one span.
        """
        height = 1 if rows is None else check_int("rows", rows, 0, MAX_OFFSET)
        values = self.reach("read", height, check_int("count", count, 0, MAX_OFFSET), stride).copy()
        return values.ravel() if rows is None else values

    def write(self, values: object, stride: int | None = None) -> None:
        """Copy an array of this type in. With `stride`, a matrix's rows start that far apart.

        In GM this is a bulk copy, which the bounds check sees as one span.
        """
        array = as_array(values, "values")
        if array.dtype != self.format.dtype:
            raise AscvizError(
                f"{self.region.name!r} holds {self.format}, but the values are {array.dtype}. "
                f"A copy does not convert: use av.cast(values, {self.format.name!r})."
            )
        if stride is None:
            array = array.reshape(1, array.size)
        elif array.ndim != 2:
            raise AscvizError(f"With stride, values must be a matrix, not of shape {array.shape}.")
        self.reach("write", len(array), array.shape[1], stride)[:] = array

    def GetValue(self, index: int) -> Any:
        """Read one element with the scalar unit, which the bounds check does not see."""
        return self[index].reach("read", 1, 1, scalar=True)[0, 0]

    def SetValue(self, index: int, value: float) -> None:
        """Write one element with the scalar unit, which the bounds check does not see."""
        element = cast(value, self.format)
        if element.size != 1:
            raise AscvizError("SetValue takes one number. Use write for an array.")
        self[index].reach("write", 1, 1, scalar=True)[:] = element

    def numpy(self) -> Array:
        """A copy of the whole tensor in its own shape, as the host would read it back."""
        window = self.memory.window(self.region.start, self.format.dtype, 1, prod(self.shape), 0)
        return window.reshape(self.shape).copy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def reach(
        self, kind: str, rows: int, cols: int, stride: int | None = None, scalar: bool = False
    ) -> Array:
        """The memory itself, for one "read" or "write" that the bounds check has let pass."""
        dtype, region = self.format.dtype, self.region
        step = cols if stride is None else check_int("stride", stride, 0, MAX_OFFSET)
        if rows * cols * dtype.itemsize > MAX_GM_BYTES and step < cols:
            raise AscvizError("One copy moves at most 4 GiB. Check its count and rows.")
        if not rows or not cols:
            return np.empty((rows, cols), dtype)
        stop = self.address + ((rows - 1) * step + cols) * dtype.itemsize
        # An access that stays inside its tensor never looks at the options.
        if self.address < region.start or stop > region.stop or not region.registered:
            self.memory.guard.judge(self, kind, stop, scalar)
        return self.memory.window(self.address, dtype, rows, cols, step)

    def __repr__(self) -> str:
        offset = (self.address - self.region.start) // self.format.nbytes(1)
        moved = f" {offset:+,}" if offset else ""
        return f"<{self.format}* {self.region.name!r}{moved} in {self.memory.name}>"


def check_pointer(name: str, value: object) -> Pointer:
    """Return `value`, or raise unless it points into a simulated memory."""
    if not isinstance(value, Pointer):
        raise AscvizError(
            f"{name} must point into a simulated memory, but it is a {type(value).__name__}. "
            'Put an array there with av.device.Device().tensor("x", array).'
        )
    return value


def check_shape(shape: object) -> tuple[int, ...]:
    """A count, or a sequence of extents, as a shape."""
    extents = shape if isinstance(shape, tuple | list) else (shape,)
    return tuple(check_int("Each extent of shape", extent, 0, MAX_OFFSET) for extent in extents)


def check_format(dtype: FormatLike) -> Format:
    """The format in which memory holds this type. Raises if it cannot."""
    format = get_format(dtype)
    if format.bits < 8 or format.element:
        raise AscvizError(
            f"Simulated memory holds plain types of whole bytes, not {format}. "
            "Pack the data into uint8, or use av.matmul, which takes every format."
        )
    return get_format(format.dtype)
