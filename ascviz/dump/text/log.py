"""Reading dump text: clean records in bulk, then whatever is left, one at a time."""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import replace
from hashlib import blake2b

import numpy as np

from ...hardware import Array
from ...progress import track
from .. import codes
from ..model import Budget
from ..record import Record
from ..table import CORE_TYPES, UNKNOWN, Reading, Table, merged
from .cleaning import cleaned
from .headers import Entry, is_header, read_entry, window_labels
from .notices import read_asserts, read_faults, read_head
from .offsets import mentions
from .scan import scan
from .streams import Stream, split_streams
from .wrappers import MARKS, wrapped_entries

# The end of a body, on a line that holds nothing but values.
_LAST_LINE = re.compile(rb"^[-\d\[ naif][-\d.,\[\] naif]*\](?=[ \r]*$)", re.MULTILINE)
_FLOAT_END = re.compile(rb"\](?<=\.\d{6}\])\]*+(?=[ \r]*+(?:\n|\Z))")
_VALUE_CHARS = b"-0123456789.,[] naif"
# How many headers later the values of an interrupted record may still turn up.
_REACH = 32
_SHORT_GAP = 1024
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
    before = reading.items
    data = cleaned(data)
    reading.simulated |= codes.SIMULATED_LINE.encode() in data[:1024]
    streams = split_streams(data)
    for stream in streams:
        stream.source = f"{source} {stream.source}".strip()
    readers = [_StreamReader(stream, reading) for stream in streams]
    tables = [reader.read() for reader in readers]
    other_text = readers[0].other_text if len(readers) == 1 else data
    reading.faults += read_faults(other_text)
    reading.prints += read_asserts(other_text)

    budgets = [
        [b for r in readers if r.stream.plog == plog for b in r.budgets] for plog in (False, True)
    ]
    reading.budgets += budgets[0] or budgets[1]
    warned = mentions(other_text, codes.OVERFLOW_LINE.encode())
    if warned and not any(budget.overflowed for budget in reading.budgets):
        size = codes.LEGACY_SIZE
        reading.budgets.append(Budget(None, None, "legacy", size, size, overflowed=True))
    for line, loss in sorted(loss for reader in readers for loss in reader.losses):
        reading.lose(f"line {line:,}", f"{loss}.")
    if len(streams) > 1:
        for stream, rows in zip(streams, tables, strict=True):
            rows["order"] = stream.line_at(rows["order"])
        tables = _without_copies(streams, tables, reading)
    reading.add(merged(tables))
    return reading.items > before or any(sign in data for sign in _LOG_SIGNS)


def _without_copies(streams: list[Stream], tables: list[Array], reading: Reading) -> list[Array]:
    """Drop each plog record that standard output also has."""
    pairs = list(zip(streams, tables, strict=True))
    if {stream.plog for stream, rows in pairs if len(rows)} != {False, True}:
        return tables

    def keys(rows: Array) -> list[object]:
        return [
            (r.desc, r.addr, r.position, blake2b(np.asarray(r.values).tobytes()).digest())
            for r in Table(rows, reading.templates)
        ]

    printed = Counter(key for stream, rows in pairs if not stream.plog for key in keys(rows))
    kept = []
    for stream, rows in pairs:
        keep = np.ones(len(rows), bool)
        for index, key in enumerate(keys(rows) if stream.plog else ()):
            keep[index] = printed[key] <= 0
            printed[key] -= 1
        kept.append(rows[keep])
    return kept


class _StreamReader:
    """Reads the lines of one writer. The `order` of its rows is their offset in the stream."""

    def __init__(self, stream: Stream, reading: Reading) -> None:
        self.stream, self.reading, self.data = stream, reading, stream.text.data
        self.budgets: list[Budget] = []
        self.losses: list[tuple[int, str]] = []
        self.other_text = b""

    def read(self) -> Array:
        starts = self._header_offsets()
        rows, ends, asides = scan(self.stream.text, starts, self.stream.source, self.reading)
        gaps = self._gaps(starts[ends != UNKNOWN], ends[ends != UNKNOWN], asides)
        originals = self._read_gaps(*gaps)
        if mentions(self.other_text, b"[dump_t"):
            labelled = np.searchsorted(starts, window_labels(self.data))
            ends[labelled[labelled < len(starts)]] = UNKNOWN
            rows = rows[np.isin(rows["order"], starts[ends != UNKNOWN])]
        entries = self._read_the_rest(starts, ends)
        records = {start: entry.record for start, entry in entries.items() if entry.record}
        for start, entry in entries.items():
            if entry.loss:
                self._lose(start, entry.loss)
        if records:
            rows = merged([rows, self.reading.rows_of(records)])
        self._name_cores(rows, originals)
        self._check_strays(rows, starts, ends, entries)
        return rows

    def _lose(self, offset: int, what: str) -> None:
        self.losses.append((int(self.stream.line_at(offset)), what))

    def _header_offsets(self) -> Array:
        starts, real = self.stream.marks.tensors, self.stream.marks.native.copy()
        for index in np.flatnonzero(~real).tolist():
            real[index] = is_header(self.data, int(starts[index]))
        return np.asarray(starts[real])

    def _gaps(self, starts: Array, ends: Array, asides: Array) -> tuple[Array, Array]:
        """The spans of other text around and within clean records, if they can say anything."""
        firsts, lasts = np.append(0, ends + 1), np.append(starts, len(self.data))
        keep = lasts - firsts > 2
        short = np.flatnonzero(keep & (lasts - firsts < 20))
        keep[short] = ~self.stream.text.has(lasts[short] - 2, b"] ")  # Only a core's label.
        firsts, lasts = np.append(firsts[keep], asides[:, 0]), np.append(lasts[keep], asides[:, 1])
        order = np.argsort(firsts, kind="stable")
        return firsts[order], lasts[order]

    def _read_gaps(self, firsts: Array, lasts: Array) -> Array:
        """Set `other_text`. Every launch prints the same heads, so such gaps are taken once.

        Returns:
            For each DumpHead, the offset of the first one in a like gap.
        """
        text, heads = self.stream.text, self.stream.marks.heads
        gap = np.searchsorted(lasts, heads, "right")
        inside = heads >= np.append(firsts, len(self.data))[gap]
        short = np.flatnonzero(np.bincount(gap[inside]))
        short = short[(lasts - firsts)[short] < _SHORT_GAP]
        shifts = np.zeros(len(firsts) + 1, np.intp)
        shifts[short] = firsts[short] - firsts[short[text.first_alike(firsts[short], lasts[short])]]
        new = shifts[:-1] == 0
        self.other_text = text.join(firsts[new], lasts[new], b"\n")
        if not new.all() and b"errcode:(" in self.other_text:  # It goes with the fault before it.
            self.other_text = text.join(firsts, lasts, b"\n")
        return np.asarray(heads - shifts[gap] * inside)

    def _read_the_rest(self, starts: Array, ends: Array) -> dict[int, Entry]:
        stream, entries = self.stream, {}
        limits = np.append(starts[1:], len(self.data))
        pending = np.flatnonzero(ends == UNKNOWN).tolist()
        for index in track(pending, "Reading edited records") if pending else ():
            start, limit = int(starts[index]), int(limits[index])
            entry = read_entry(self.data, start, limit, stream.source, stream.plog, self.reading)
            entries[start], ends[index] = entry, entry.end
        if any(mentions(self.other_text, mark) for mark in MARKS):
            entries.update(wrapped_entries(self.data, stream.source, self.reading))
        return entries

    def _name_cores(self, rows: Array, originals: Array) -> None:
        """A record without a core of its own belongs to the last DumpHead."""
        distinct = originals[originals == self.stream.marks.heads].tolist()
        heads = {at: head for at in distinct if (head := read_head(self.data, at))}
        if heads:
            real, budgets = np.isin(originals, list(heads), kind="sort"), list(heads.values())
            offsets, which = (
                self.stream.marks.heads[real],
                np.searchsorted(list(heads), originals[real]),
            )
            self.budgets = np.array(budgets)[which].tolist()
            cores = np.array([UNKNOWN if head.core is None else head.core for head in budgets])
            types = np.array([CORE_TYPES.index(head.core_type) for head in budgets])
            unnamed = np.flatnonzero((rows["core"] == UNKNOWN) & (rows["order"] > offsets[0]))
            last = which[np.searchsorted(offsets, rows["order"][unnamed]) - 1]
            rows["core"][unnamed], rows["core_type"][unnamed] = cores[last], types[last]

    def _check_strays(
        self, rows: Array, starts: Array, ends: Array, entries: dict[int, Entry]
    ) -> None:
        """Report values that have no header. After an unfinished record they mean interleaving."""
        claimed = {entry.end for entry in entries.values()}
        strays = set()
        if b"." in self.other_text and _FLOAT_END.search(self.other_text):
            closings = np.array([found.end() - 1 for found in _FLOAT_END.finditer(self.data)])
            for end in closings[~np.isin(closings, ends)].tolist():
                line = self.data[self.data.rfind(b"\n", 0, end) + 1 : end]
                if end not in claimed and not line.strip(_VALUE_CHARS):
                    strays.add(end)
        searched, doubtful = 0, []
        for start in (start for start, entry in entries.items() if entry.unfinished):
            index = int(np.searchsorted(starts, start))
            if index + 1 == len(starts):
                continue
            first = max(searched, int(starts[index + 1]))
            searched = (
                int(starts[index + _REACH]) if index + _REACH < len(starts) else len(self.data)
            )
            own = set(ends[index : index + _REACH].tolist())
            lines = _LAST_LINE.finditer(self.data, first, searched)
            late = [line.end() - 1 for line in lines if line.end() - 1 not in own]
            doubtful.append((start, searched, late))
        all_late = sorted(end for *_, late in doubtful for end in late)
        done = 0
        for start, reach, _ in doubtful:
            last = all_late[bisect_right(all_late, reach) - 1] if all_late else 0
            if max(start, done) < last <= reach:
                self._withdraw(rows, max(start + 1, done), last)
                done = last
        for end in sorted(strays - set(all_late)):
            self._lose(end, "values end here that belong to no header, so they were left out")

    def _withdraw(self, rows: Array, first: int, last: int) -> None:
        """Make every value absent in the records whose headers lie between two offsets."""
        chosen = slice(*np.searchsorted(rows["order"], [first, last]))
        blanks: dict[int, Record] = {}
        table = Table(rows[chosen], self.reading.templates)
        for start, record in zip(rows["order"][chosen].tolist(), table, strict=True):
            values = self.reading.padded(np.asarray(record.values)[:0], len(record.values))
            blanks[start] = replace(record, values=values)
            self._lose(
                start,
                f"{record.name}: its lines are mixed with another record's, and no prefix tells "
                "them apart. Send each process's output to a file of its own",
            )
        rows[chosen] = self.reading.rows_of(blanks)
