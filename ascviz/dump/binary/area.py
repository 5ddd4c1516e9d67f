"""Reading the chain of binary records that one core wrote."""

import re
import struct
from array import array
from dataclasses import dataclass, replace

import numpy as np

from ...hardware import Array
from .. import codes
from ..budget import PADDING
from ..codes import RecordType
from ..notices import Printf
from ..reading import Reading
from ..record import Record, core_name
from ..table import CORE_TYPES, UNKNOWN, groups, merged
from .printf import format_printf

_TYPES = frozenset(map(int, RecordType))
_LARGE = (RecordType.LARGE_A, RecordType.LARGE_B, RecordType.LARGE_C)
_LARGE_FIRST = struct.Struct("<72x2QI4x")  # total bytes, offset, bytes in this piece
_LARGE_NEXT = struct.Struct("<16x2QI4x")
# Where the format string's offset stands in each kind of printf record of a ring.
_RING_PRINTF_AT = {
    RecordType.PRINTF: 16,
    RecordType.ASSERT: 16,
    RecordType.SIMT_PRINTF: 48,
    RecordType.SIMT_ASSERT: 48,
}
_LEGACY_PRINTF_AT = {RecordType.PRINTF: 8, RecordType.ASSERT: 8}
_TENSOR_START = re.compile(rb"\x02\0\0\0(?=...\0.....\0\0\0....\0\0\0\0[\0-\x08]\0)", re.DOTALL)
_WINDOW = 1 << 14
# Words of a tensor record, counted from its start.
_LENGTH, _ADDR, _DTYPE, _DESC, _POSITION, _RANK, _BYTES = 1, 2, 3, 4, 6, 7, 17
_ELEMENTS = 7


@dataclass
class _Large:
    """A tensor that arrives in pieces."""

    start: int
    total: int
    payload: bytearray


class Area:
    """The records of one core: a legacy slot, or a ring file."""

    def __init__(
        self,
        data: bytes,
        reading: Reading,
        ring: bool,
        core_type: str | None,
        core: int,
        source: str,
    ) -> None:
        self.data, self.reading, self.ring = data, reading, ring
        self.core_type, self.core, self.source = core_type, core, source
        self.largest = 0
        self._head = codes.ENTRY.size + (codes.RING_TENSOR if ring else codes.LEGACY_TENSOR).size
        self._words = np.ndarray(max(0, len(data) - 3), "<u4", data, strides=(1,))
        self._tensors, self._shapes = array("q"), array("q")
        self._others: dict[int, Record] = {}
        self._prints: list[tuple[int, str, int]] = []
        self._large: _Large | None = None

    def read(self, start: int, end: int) -> None:
        self._walk(start, end)
        self._finish_large()
        tensors = np.frombuffer(self._tensors, np.int64)
        # A shape record applies to the next tensor only.
        shapes = np.frombuffer(self._shapes, np.int64)
        shape_at, owners = np.full(len(tensors), UNKNOWN), np.searchsorted(tensors, shapes)
        shape_at[owners[owners < len(tensors)]] = shapes[owners < len(tensors)]
        parts = [
            self._rows(tensors[first : first + _WINDOW], shape_at[first : first + _WINDOW])
            for first in range(0, len(tensors), _WINDOW)
        ]
        rows = merged(parts + ([self.reading.rows_of(self._others)] if self._others else []))
        if self.ring and len(rows):
            self.core = int(rows["core"][0])
        before = (
            np.searchsorted(rows["order"], [at for at, *_ in self._prints]) + self.reading.count
        )
        for (_, text, core), after in zip(self._prints, before.tolist(), strict=True):
            self.reading.prints.append(Printf(text, core, self.core_type, after))
        self.reading.add(rows)

    def _lose(self, at: int, what: str) -> None:
        self.reading.lose(f"byte {at:,}", f"{what}.")

    def _walk(self, at: int, stated_end: int) -> None:
        data, unpack, add = self.data, codes.ENTRY.unpack_from, self._tensors.append
        end, tensor, least = min(stated_end, len(data)), int(RecordType.TENSOR), self._head - 8
        while at + 8 <= end:
            kind, length = unpack(data, at)
            after = at + 8 + length
            if kind == tensor and length >= least and after <= end and not length % 8:
                if length > PADDING + least and not self._length_agrees(at, length):
                    at = self._recover(at, end)
                    continue
                add(at)
            elif kind in _TYPES and kind != tensor and after <= end and not length % 4:
                self._other(kind, at, after)
            else:
                after = self._recover(at, end)
            at = after
        if at <= end < stated_end or at < end:
            self._lose(at, f"the data of {core_name(self.core_type, self.core)} is cut off")

    def _length_agrees(self, at: int, length: int) -> bool:
        """Whether a record is as long as its count says. L0C is copied in whole fractals."""
        field = at + 4 * (_BYTES if self.ring else _ELEMENTS)
        stated = int.from_bytes(self.data[field : field + 4], "little")
        if not self.ring and (format := codes.DTYPES.get(self.data[at + 4 * _DTYPE])):
            stated *= format.dtype.itemsize
        slack = 1024 if self.data[at + 4 * _POSITION] == codes.POSITIONS.index("L0C") else PADDING
        return not stated or length + 8 - self._head < stated + slack + PADDING

    def _recover(self, at: int, end: int) -> int:
        """Report a record that makes no sense, and return the offset of the next one that does."""
        data = self.data
        if self.ring and self._plausible(at + 8, end):
            return at + 8  # The filler that a wrap of the ring leaves.
        for found in _TENSOR_START.finditer(data, at + 1, end):
            if self._plausible(found.start(), end) and data[found.start() + 12] in codes.DTYPES:
                self._lose(at, f"{found.start() - at:,} damaged bytes were skipped")
                return found.start()
        if data[at : at + 4] == b"\2\0\0\0" and at + self._head <= end:
            record = self._record(at, data[at + self._head : end], None)
            if record:
                self._others[at] = record
                if record.absent.any():
                    present = int((~record.absent).sum())
                    self._lose(at, f"{record.name} is cut off after {present:,} values")
                    return end + 1
        if data.count(0, at, end) < end - at or not self.ring:
            self._lose(at, f"the last {end - at:,} bytes are cut off or damaged")
        return end + 1

    def _plausible(self, at: int, end: int) -> bool:
        if at + 8 > end:
            return False
        kind, length = codes.ENTRY.unpack_from(self.data, at)
        least = self._head - 8 if kind == RecordType.TENSOR else 16
        return kind in _TYPES and least <= length <= end - at - 8 and not length % 8

    def _other(self, kind: int, at: int, after: int) -> None:
        body = (_RING_PRINTF_AT if self.ring else _LEGACY_PRINTF_AT).get(RecordType(kind))
        if body is not None and at + body + 8 <= after:
            block = int(self._words[at + 8]) if self.ring else self.core
            self._prints.append((at, format_printf(self.data[at + body : after]), block))
        elif kind == RecordType.SHAPE and after - at >= codes.ENTRY.size + codes.SHAPE.size:
            self._shapes.append(at)
        elif kind in _LARGE and self.ring and after - at >= _LARGE_NEXT.size:
            self._piece(at, after)

    def _piece(self, at: int, after: int) -> None:
        large = self._large
        total, offset, size = _LARGE_NEXT.unpack_from(self.data, at)
        first = at + _LARGE_NEXT.size
        if large and total == large.total and 0 < offset <= total and first + size <= after:
            # A piece may be repeated at a wrap. One that leaves a hole is of no use.
            if offset == len(large.payload):
                large.payload += self.data[first : first + min(size, total - offset)]
            return
        first = at + _LARGE_FIRST.size
        total, offset, size = (
            _LARGE_FIRST.unpack_from(self.data, at) if first <= after else (0, 1, 0)
        )
        if offset or first + size > after or size > total:
            self._lose(at, "a piece of a large tensor has no beginning")
            return
        repeated = (
            large
            and len(large.payload) == size < total
            and self.data.startswith(self.data[at:after], large.start)
        )
        if not repeated:
            self._finish_large()
            self._large = _Large(at, total, bytearray(self.data[first : first + size]))
            self.largest = max(self.largest, after - at)

    def _finish_large(self) -> None:
        large, self._large = self._large, None
        if large and (record := self._record(large.start, large.payload, large.total)):
            self._others[large.start] = record
            if len(large.payload) < large.total:
                got = f"{len(large.payload):,} of {large.total:,} bytes"
                self._lose(large.start, f"{record.name} is incomplete: {got} arrived")

    def _record(self, at: int, payload: bytes | bytearray, total: int | None) -> Record | None:
        """One record whose payload may be incomplete."""
        words = self._words[at : at + self._head : 4].tolist()
        format = codes.DTYPES.get(words[_DTYPE])
        if format is None:
            self._lose(at, f"desc {words[_DESC]} has the unknown data type {words[_DTYPE]}")
            return None
        width = format.dtype.itemsize
        if total is None:
            total = words[_BYTES] if self.ring else words[_ELEMENTS] * width
            total = total or max(0, words[_LENGTH] + 8 - self._head)
        values = np.frombuffer(payload, format.dtype, min(len(payload), total) // width)
        return replace(
            self._template(at, UNKNOWN, values),
            values=self.reading.padded(values, total // width),
            desc=words[_DESC],
            addr=words[_ADDR],
            core=words[_POSITION] >> 16 if self.ring else self.core,
            core_type=self.core_type,
            dump_size=total // width,
        )

    def _template(self, at: int, shape_at: int, values: Array) -> Record:
        position = int(self._words[at + 4 * _POSITION]) & 0xFFFF
        inner = self.ring and self._words[at + 4 * _RANK]
        shape = None
        if inner or shape_at != UNKNOWN:
            rank, *extents = codes.SHAPE.unpack_from(
                self.data, at + 4 * _RANK if inner else shape_at + 8
            )
            shape = tuple(extents[:rank]) if 0 < rank <= codes.MAX_RANK else None
        name = codes.POSITIONS[position] if position < len(codes.POSITIONS) else str(position)
        return Record(values, position=name, shape=shape, source=self.source)

    def _rows(self, starts: Array, shape_at: Array) -> Array:
        """Rows for whole tensor records, whose values stay in the file's bytes."""

        def word(index: int, at: Array = starts) -> Array:
            return np.asarray(self._words[at + 4 * index], np.int64)

        room, places, dtypes = word(_LENGTH) + 8 - self._head, word(_POSITION), word(_DTYPE)
        self.largest = max(self.largest, int(room.max()) + self._head)
        shaped = np.where(shape_at == UNKNOWN, UNKNOWN, shape_at + 8)
        if self.ring:
            shaped = np.where(word(_RANK) > 0, starts + 4 * _RANK, shaped)
        ranks = np.where(shaped == UNKNOWN, 0, word(0, np.maximum(shaped, 0)))
        extents = [
            np.where(axis < ranks, word(1 + axis, np.maximum(shaped, 0)), 0)
            for axis in range(min(codes.MAX_RANK, ranks.max()))
        ]
        stated = word(_BYTES if self.ring else _ELEMENTS)
        parts = []
        for which in groups(dtypes, places & 0xFFFF, ranks, *extents):
            format = codes.DTYPES.get(int(dtypes[which[0]]))
            width = format.dtype.itemsize if format else 1
            sizes = stated[which] * (1 if self.ring else width)
            sizes = np.where(sizes == 0, room[which], sizes)
            whole = (sizes <= room[which]) & (format is not None)
            for at, size in zip(
                starts[which[~whole]].tolist(), room[which[~whole]].tolist(), strict=True
            ):
                first = at + self._head
                if record := self._record(at, self.data[first : first + size], None):
                    self._others[at] = record
                    self._lose(at, f"{record.name} states more values than it holds")
            if format and len(which := which[whole]):
                empty = np.zeros(0, format.dtype)
                template = self._template(int(starts[which[0]]), int(shape_at[which[0]]), empty)
                rows = self.reading.rows(template, self.data, len(which))
                at = starts[which]
                rows["order"], rows["start"], rows["count"] = (
                    at,
                    at + self._head,
                    sizes[whole] // width,
                )
                rows["desc"], rows["addr"] = word(_DESC, at), word(_ADDR, at)
                rows["core"] = places[which] >> 16 if self.ring else self.core
                rows["core_type"] = CORE_TYPES.index(self.core_type)
                parts.append(rows)
        return merged(parts)
