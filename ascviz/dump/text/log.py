"""Reading a log: its records, and what the text around them says."""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import replace
from hashlib import blake2b

import numpy as np

from ...progress import track
from .. import codes
from ..notices import Budget
from ..reading import Reading
from ..record import Record
from .cleaning import cleaned
from .entries import Entry, Listing, read_entries, read_listing
from .failures import read_asserts, read_faults
from .headers import find_headers, window_shape
from .heads import read_heads
from .numbers import BLOCK
from .streams import Stream, split_streams
from .wrappers import MARKS, wrapped_entries

# The end of a list, on a line that holds nothing but values.
_LAST_LINE = re.compile(rb"\n[-\d\[ naif][-\d.,\[\] naif]*+(?<=[\] ])(?=\r*+(?:\n|\Z))")
_FLOAT_END = re.compile(rb"\.\d{6}\]+\Z")
# How many headers later the values of an interrupted record may still turn up.
_REACH = 32
# A progress bar takes longer to import than a smaller log takes to read.
_WORTH_A_BAR = 1 << 26
# Signs of a device log that happens to hold no tensor.
_LOG_SIGNS = (
    b"DumpHead",
    b"[AIC Block",
    b"[AIV Block",
    b"CANN Version",
    b"descId is",
    b"[simd_vf]",
    b"= block.",
    b"[Meta Info]",
    b"] RUNTIME(",
    b"Simulated by ascviz",
)


def read_text(data: bytes, reading: Reading, source: str = "") -> bool:
    """Add the records and notices of a log to `reading`. Say if it is a device's log at all."""
    before, data = reading.items, cleaned(data)
    reading.simulated |= codes.SIMULATED_LINE.encode() in data[:1024]
    readers = [_StreamReader(stream, source, reading) for stream in split_streams(data)]
    other_texts = [reader.read() for reader in readers]
    reading.faults += read_faults(other_texts)
    reading.prints += read_asserts(other_texts)

    budgets = [
        [b for r in readers if r.stream.plog == plog for b in r.budgets] for plog in (False, True)
    ]
    reading.budgets += budgets[0] or budgets[1]
    warned = any(codes.OVERFLOW_LINE.encode() in text for text in other_texts)
    if warned and not any(budget.overflowed for budget in reading.budgets):
        size = codes.LEGACY_SIZE
        reading.budgets.append(Budget(None, None, "legacy", size, size, overflowed=True))
    for line, loss in sorted(loss for reader in readers for loss in reader.losses):
        reading.lose(f"line {line:,}", f"{loss}.")
    reading.add_records(_in_file_order(readers))
    return reading.items > before or any(sign in data for sign in _LOG_SIGNS)


def _in_file_order(readers: list["_StreamReader"]) -> list[Record]:
    """The records of all streams, without each plog record that standard output also has."""
    readers = [reader for reader in readers if reader.entries]
    if len(readers) == 1:
        return [entry.record for entry in readers[0].entries]

    def key(record: Record) -> object:
        digest = blake2b(np.asarray(record.values).tobytes()).digest()
        return record.desc, record.addr, record.position, digest

    printed: Counter[object] = Counter()
    if any(reader.stream.plog for reader in readers):
        printed.update(key(e.record) for r in readers if not r.stream.plog for e in r.entries)
    lines = []
    for reader in readers:
        for start, record, _ in reader.entries:
            if reader.stream.plog and printed and printed[copy := key(record)] > 0:
                printed[copy] -= 1
            else:
                lines.append((reader.stream.line_at(start), record))
    return [record for _, record in sorted(lines, key=lambda pair: pair[0])]


class _StreamReader:
    """Reads the lines of one writer."""

    def __init__(self, stream: Stream, source: str, reading: Reading) -> None:
        self.stream, self.reading, self.data = stream, reading, stream.data
        self.source = f"{source} {stream.source}".strip()
        self.entries: list[Entry] = []
        self.budgets: list[Budget] = []
        self.losses: list[tuple[int, str]] = []
        self._other_text: list[bytes] = []
        self._stray_ends: list[int] = []
        self._core: tuple[str | None, int | None] = None, None

    def read(self) -> bytes:
        """Fill in the entries, budgets and losses, and return the text around the records."""
        data, headers = self.data, list(find_headers(self.data))
        starts = [*(header.start for header in headers), len(data)]
        batch: list[Listing] = []
        unfinished, done = [], 0
        shown = track(headers, "Reading records") if len(data) > _WORTH_A_BAR else headers
        for index, header in enumerate(shown):
            before = self._read_around(done, header.start)
            window = window_shape(data, header) if b"[dump_t" in before else None
            limit, done = starts[index + 1], header.end
            if header.end == len(data) and header.fields.size is None:
                self._lose(header.start, "a record is cut off within its header")
                break
            listing = read_listing(data, header, limit, self.stream.plog, self._core, window)
            if body := listing.body:
                done = body.end
                if not body.intact:
                    self._read_around(header.end, body.end, own_end=body.end)
                elif body.start > header.end + 2:
                    self._read_around(header.end, body.start)
            if listing.unfinished:
                unfinished.append((header.start, limit, starts[min(index + _REACH, len(headers))]))
            batch.append(listing)
            if limit - batch[0].header.start > BLOCK:
                self.entries += read_entries(batch, self.source, self.reading)
                batch = []
        self._read_around(done, len(data))
        self.entries += read_entries(batch, self.source, self.reading)
        other_text = b"\n".join(self._other_text)
        if any(mark in other_text for mark in MARKS):
            self.entries += wrapped_entries(data, self.source, self.reading)
        self.entries.sort(key=lambda entry: entry.start)
        for start, record, loss in self.entries:
            if loss:
                self._lose(start, f"{record.name}: {loss}")
        self._account_for_strays(unfinished)
        return other_text

    def _lose(self, offset: int, what: str) -> None:
        self.losses.append((self.stream.line_at(offset), what))

    def _read_around(self, start: int, end: int, own_end: int | None = None) -> bytes:
        """Take note of text that is not, or not only, a record's values."""
        text = self.data[start:end]
        self._other_text.append(text)
        # A record without a core of its own belongs to the last DumpHead.
        if b"DumpHead" in text and (heads := read_heads(text)):
            self.budgets += heads
            self._core = heads[-1].core_type, heads[-1].core
        lines, offset = (text, start) if start else (b"\n" + text, -1)
        for line in _LAST_LINE.finditer(lines):
            last = line[0].rstrip()
            if last.endswith(b"]") and (at := offset + line.start() + len(last)) != own_end:
                self._stray_ends.append(at)
        return text

    def _account_for_strays(self, unfinished: list[tuple[int, int, int]]) -> None:
        """Report lists that have no header. After an unfinished record they mean interleaving.

        `unfinished` holds the offsets of such a record, of the next one, and of its reach.
        """
        ends, explained, done = self._stray_ends, set(), 0
        starts = [entry.start for entry in self.entries] if unfinished else []
        for start, following, reach in unfinished:
            late = ends[bisect_right(ends, max(following, done)) : bisect_right(ends, reach)]
            if late:
                explained.update(late)
                first, done = bisect_right(starts, max(start, done)), late[-1]
                for index in range(first, bisect_right(starts, done)):
                    self._withdraw(index)
        for end in ends:
            if end not in explained and _FLOAT_END.search(self.data, max(0, end - 16), end):
                self._lose(end, "values end here that belong to no header, so they were left out")

    def _withdraw(self, index: int) -> None:
        start, record, _ = self.entries[index]
        nothing = self.reading.padded(np.asarray(record.values)[:0], len(record.values))
        self.entries[index] = Entry(start, replace(record, values=nothing))
        self._lose(
            start,
            f"{record.name}: its lines are mixed with another record's, and no prefix tells "
            "them apart. Send each process's output to a file of its own",
        )
