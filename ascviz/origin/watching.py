"""Telling whether a caller's array has changed, without copying a large one."""

import zlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from ..hardware import Array

#: The attribute in which a result has its call.
CALL = "_call"

# Bytes that are summed at a time, which then stay in cache.
_PIECE_BYTES = 1 << 19
# Words in a row of the checksum. It is odd, so that flipping every sign cannot cancel.
_WIDTH = 509


class Watch:
    """One array of a call, with a copy of it or else a checksum."""

    def __init__(self, array: Array, copy: bool) -> None:
        self.array, self._copy = array, array.copy(order="K") if copy else None
        self._shape, self._dtype = array.shape, array.dtype
        self._axes = () if copy else memory_order(array)
        self._checksum = 0 if copy else _checksum(array, self._axes)

    @property
    def has_changed(self) -> bool:
        return not self._is_original(self.array)

    def original(self, candidates: Iterable[Array]) -> Array | None:
        """The array as it was: its copy, or one of `candidates`, such as a result's own copies."""
        if self._copy is not None:
            return self._copy
        for each in candidates:
            if each.size == np.prod(self._shape):
                for shaped in (each.reshape(self._shape), each.T.reshape(self._shape)):
                    if self._is_original(shaped):
                        return shaped
        return None

    def _is_original(self, array: Array) -> bool:
        if (array.shape, array.dtype) != (self._shape, self._dtype):
            return False
        if self._copy is None:
            return _checksum(array, self._axes) == self._checksum
        return [x.tobytes() for x in _parts(array)] == [x.tobytes() for x in _parts(self._copy)]


def arrays_in(value: object, seen: set[int] | None = None) -> Iterator[Array]:
    """Every array that one of our objects holds, at any depth, but for those of its call."""
    seen = set() if seen is None else seen
    if id(value) in seen:
        return
    seen.add(id(value))
    parts: Iterable[object] = ()
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, Mapping):
        parts = value.values()
    elif isinstance(value, list | tuple):
        parts = value
    elif type(value).__module__.startswith("ascviz."):
        parts = [x for name, x in getattr(value, "__dict__", {}).items() if name != CALL]
    for part in parts:
        yield from arrays_in(part, seen)


def memory_order(array: Array) -> tuple[int, ...]:
    """An array's axes, from the one with the longest stride."""
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


def _parts(array: Array) -> list[Array]:
    if isinstance(array, np.ma.MaskedArray):
        return [np.asarray(array), np.ma.getmaskarray(array)]
    return [array]


def _checksum(array: Array, axes: tuple[int, ...]) -> int:
    """A CRC of row and column sums of the bits. A CRC of them all would slow `av.compare`."""
    checksum = 0
    for part in _parts(array):
        for piece in _pieces(part.transpose(axes)):
            data = np.ascontiguousarray(piece).reshape(-1).view(np.uint8)
            whole = len(data) - len(data) % (8 * _WIDTH)
            words = data[:whole].view(np.uint64).reshape(-1, _WIDTH)
            for sums in (words.sum(axis=0), words.sum(axis=1)) if whole else ():
                checksum = zlib.crc32(sums.data, checksum)
            checksum = zlib.crc32(data[whole:].data, checksum)
    return checksum


def _pieces(array: Array) -> Iterator[Array]:
    """Cut by shape alone, so that a copy with other strides gives the same pieces."""
    if array.nbytes <= _PIECE_BYTES:
        yield array
    elif rows := _PIECE_BYTES // array[:1].nbytes:
        yield from (array[start : start + rows] for start in range(0, len(array), rows))
    else:
        yield from (piece for row in array for piece in _pieces(row))
