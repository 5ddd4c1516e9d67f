"""The fast path: records exactly as the printer writes them, thousands at a time.

Every byte of a record is checked. Whatever deviates is left for the tolerant reader.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...hardware import Array, Format
from ...progress import track
from ..codes import DTYPE_CODES, LINE_VALUES, MAX_RANK, position_name
from ..record import Record
from ..table import CORE_TYPES, UNKNOWN, Reading, groups, merged
from .asides import MIN_RECORD_BYTES, Excerpt, find_asides
from .headers import known_format
from .numbers import BLOCK, decode, pieces
from .offsets import Text

_WINDOW_BYTES, _WINDOW_RECORDS = 1 << 23, 1 << 13
_KIND = re.compile(rb", data_type=(\w{1,16}), position=(\w{1,8})(?:(, dump_size=)|[.\r\n])")
_NOTICE = re.compile(rb"shape is \[([\d, ]{1,100})\], dumpSize is \d+, [a-zA-Z ]{1,60}\.\r?\n")
_FIRST_PLACEHOLDER = re.compile(rb",[\s\[]*+-(?=[,\]])")


class _Kind(NamedTuple):
    """A header's type and memory. `printed` is False for CANN 8.0's six significant digits."""

    format: Format
    position: str
    printed: bool


@dataclass
class _Headers:
    """Columns for a window of headers. `good` is False where the rest mean nothing."""

    good: Array
    start: Array
    core: Array
    core_type: Array
    desc: Array
    addr: Array
    kind: Array
    size: Array
    end: Array
    kinds: list[_Kind]


@dataclass
class _Bodies:
    """Columns for their bodies. `notice` indexes the `shapes` that "shape is" lines state."""

    opening: Array
    closing: Array
    rank: Array
    lines: Array
    notice: Array
    shapes: list[tuple[int, ...]]


def scan(text: Text, starts: Array, source: str, reading: Reading) -> tuple[Array, Array, Array]:
    """Read the clean records among the headers at `starts`.

    Returns:
        Their rows, with the header's offset as `order`; for each of `starts` the offset of the
        record's last bracket, or UNKNOWN if it was not read; and the (start, end) of the other
        output within those that were.
    """
    limits = np.append(starts[1:], len(text.data))
    ends, parts = np.full(len(starts), UNKNOWN), []
    asides = [np.zeros((0, 2), np.intp)]
    cuts = np.flatnonzero(np.diff(starts // _WINDOW_BYTES)) + 1
    firsts = sorted({*range(0, len(starts), _WINDOW_RECORDS), *cuts.tolist(), len(starts)})
    windows = [np.s_[first:last] for first, last in pairwise(firsts)]
    # A bar takes longer to import than a few windows take to read.
    for window in track(windows, "Reading records") if len(windows) > 32 else windows:
        head = _headers(text, starts[window])
        if head.good.any():
            rows, ends[window], within = _window(text, head, limits[window], source, reading)
            parts.append(rows)
            asides.append(within)
    return merged(parts), ends, np.concatenate(asides)


def _window(
    text: Text, head: _Headers, limits: Array, source: str, reading: Reading
) -> tuple[Array, Array, Array]:
    """`scan` for some of the headers."""
    first, last = int(head.start[0]), int(limits[-1])
    breaks, ends = text.find(b"\n", first, last), np.full(len(limits), UNKNOWN)
    # Only a stated size can show that no line of values was taken for other output.
    large = head.good & (head.size > 0) & (limits - head.end > MIN_RECORD_BYTES)
    asides = find_asides(text, breaks, head.end[large], limits[large])
    if len(asides):
        excerpt = Excerpt(text, first, last, asides)
        text, head.end, limits = excerpt.text, excerpt.inner(head.end), excerpt.inner(limits)
        breaks = text.find(b"\n")
    body = _bodies(text, head, limits, breaks)
    owners = head.start.searchsorted(asides[:, 0]) - 1
    for index in np.unique(owners[body.rank[owners] > 1]).tolist():
        # Other output may have taken a row's bracket with it, which decoding does not notice.
        span = body.opening[index], body.closing[index] + 1
        head.good[index] &= text.data.count(b"[", *span) == text.data.count(b"]", *span)
    rows = merged(list(_records(text, head, body, ends, source, reading)))
    if len(asides):
        ends = np.where(ends == UNKNOWN, UNKNOWN, excerpt.outer(ends))
    return rows, ends, asides[asides[:, 0] < ends[owners]]


def _records(
    text: Text, head: _Headers, body: _Bodies, ends: Array, source: str, reading: Reading
) -> Iterator[Array]:
    """The rows of the clean records, kind by kind. Fills in their `ends`."""
    good = np.flatnonzero(head.good)
    noticed_size = np.where(body.notice == UNKNOWN, UNKNOWN, head.size)
    for group in groups(*(c[good] for c in (head.kind, body.rank, body.notice, noticed_size))):
        which = good[group]
        one = which[0]
        (format, position, printed), rank = head.kinds[head.kind[one]], int(body.rank[one])
        first, last = body.opening[which] + rank, body.closing[which] - rank + 1
        if body.notice[one] == UNKNOWN:
            values, counts, clean = _values(text, first, last, format, rank, printed)
            extents, regular = _extents(text.data, first, last, counts, rank, body.lines[which])
            sizes = head.size[which]
            # Without a size, a few integers may be a printf's list. The tolerant reader decides.
            unsized = (sizes == UNKNOWN) & ((counts % format.c0 == 0) | (not format.is_integer))
            clean &= ((sizes == counts) & (regular | (rank == 1))) | (unsized & regular)
        else:
            shape, size = body.shapes[body.notice[one]], int(head.size[one])
            last, padded = _before_placeholders(text.data, first, last, math.prod(shape) - size)
            values, counts, clean = _values(text, first, last, format, rank, printed)
            clean &= padded & (counts == min(size, math.prod(shape))) & (rank == len(shape))
            extents = [np.full(len(which), extent) for extent in shape]
        offsets = (np.cumsum(counts) - counts) * values.itemsize
        kept = np.flatnonzero(clean)
        ends[which[kept]] = body.closing[which[kept]]
        for alike in groups(clean[kept], *(extent[kept] for extent in extents)):
            local = kept[alike]
            template = Record(
                values[:0],
                position=position,
                shape=tuple(int(extent[local[0]]) for extent in extents) or None,
                dump_size=None if body.notice[one] == UNKNOWN else int(head.size[one]),
                source=source,
                decimals=6 if printed and not format.is_integer else None,
                digits=None if printed or format.is_integer else 6,
            )
            rows, chosen = reading.rows(template, values, len(local)), which[local]
            rows["order"] = head.start[chosen]
            rows["start"], rows["count"] = offsets[local], counts[local]
            for column in ("desc", "addr", "core", "core_type"):
                rows[column] = getattr(head, column)[chosen]
            yield rows


def _before_placeholders(
    data: bytes, starts: Array, ends: Array, count: int
) -> tuple[Array, Array]:
    """Where the values of like bodies end, and whether `count` placeholders follow there."""
    if count <= 0:
        return ends, np.ones(len(ends), bool)
    found = _FIRST_PLACEHOLDER.search(data, starts[0], ends[0] + 1)
    tail = data[found.start() : ends[0]] if found else b""
    if tail.count(b"-") != count or tail.strip(b"-,[]\r\n"):
        return ends, np.zeros(len(ends), bool)
    spans = zip(starts.tolist(), ends.tolist(), strict=True)
    same = np.array([data.endswith(tail, start, end) for start, end in spans])
    return ends - len(tail) * same, same


def _extents(
    data: bytes, starts: Array, ends: Array, counts: Array, rank: int, lines: Array
) -> tuple[list[Array], Array]:
    """The extents that each body's brackets show, and whether its lines are as printed."""
    if rank == 1:
        return [], (lines == 1) | (lines == np.maximum(counts - 2, 0) // LINE_VALUES + 1)
    totals = [counts]
    for depth in range(1, rank):
        closer, spans = b"]" * depth + b",", zip(starts.tolist(), ends.tolist(), strict=True)
        totals.append(1 + np.array([data.count(closer, start, end) for start, end in spans]))
    extents, rests = np.divmod(totals, [*totals[1:], np.ones_like(counts)])
    return list(extents[::-1]), (totals[1] == lines) & ~rests.any(axis=0)


def _headers(text: Text, starts: Array) -> _Headers:
    good = text.has(starts + 9, b"r: desc=")
    desc, at = text.number(starts + len(b"DumpTensor: desc="))
    good &= text.has(at, b", addr=") & (desc != UNKNOWN)
    at += len(b", addr=")
    addr, at = text.number(at + 2 * text.has(at, b"0x"), 16)
    good &= addr != UNKNOWN

    kind, sized = np.full(len(starts), UNKNOWN), np.zeros(len(starts), bool)
    kinds: list[_Kind] = []
    for found, which in text.alike(at, np.flatnonzero(good), _KIND):
        name = found[1].decode()
        if (name in DTYPE_CODES or name.startswith("DT_")) and (format := known_format(name)):
            kind[which], sized[which] = len(kinds), bool(found[3])
            at[which] += len(found[0]) - (not found[3])
            kinds.append(_Kind(format, position_name(found[2].decode()), name in DTYPE_CODES))
    size, at = text.number(at)
    end = text.skip(at, b". \r")
    good &= (kind != UNKNOWN) & (sized == (size != UNKNOWN)) & (text.char(end) == ord("\n"))

    labelled = text.has(starts - 2, b"] ")
    core, core_type = np.full(len(starts), UNKNOWN), np.zeros(len(starts), np.int8)
    for width in range(1, 6):
        if not len(pending := np.flatnonzero(labelled & (core == UNKNOWN))):
            break
        digits = starts[pending] - 2 - width
        number, after = text.number(digits)
        for name in ("AIC", "AIV"):
            same = text.has(digits - 11, f"[{name} Block ".encode()) & (after == digits + width)
            core[pending[same]], core_type[pending[same]] = number[same], CORE_TYPES.index(name)
    good &= np.where(labelled, core != UNKNOWN, (starts == 0) | (text.char(starts - 1) != ord("]")))
    return _Headers(good, starts, core, core_type, desc, addr, kind, size, end, kinds)


def _bodies(text: Text, head: _Headers, limits: Array, breaks: Array) -> _Bodies:
    """Find the body after each header. Updates `head.good`."""
    opening, notice = head.end + 1, np.full(len(limits), UNKNOWN)
    shapes: list[tuple[int, ...]] = []
    noticed = np.flatnonzero(head.good & (text.char(opening) == ord("s")) & (head.size > 0))
    for found, which in text.alike(opening, noticed, _NOTICE):
        notice[which] = len(shapes)
        opening[which] += len(found[0])
        shapes.append(tuple(int(n) for n in re.findall(rb"\d{1,9}", found[1])))
    breaks = np.append(breaks, limits[-1])
    last_chars = text.skip(breaks - 1, b"\r ", -1)
    endings = text.char(last_chars)
    closers = np.append(np.flatnonzero(endings == ord("]")), len(breaks) - 1)
    first_line = np.searchsorted(breaks, opening)
    last_line = closers.take(np.searchsorted(closers, first_line), mode="clip")
    closing = last_chars[last_line]
    # Decoding would find other text too, but only after all the work.
    foreign = np.flatnonzero((endings > ord(" ")) & (endings != ord(",")) & (endings != ord("]")))
    foreign = foreign[text.char(breaks[foreign] + 1) != ord(",")]
    head.good &= foreign.searchsorted(first_line) == foreign.searchsorted(last_line)
    rank, deeper = np.zeros(len(opening), int), np.ones(len(opening), bool)
    for depth in range(MAX_RANK):
        opens, closes = (
            text.char(opening + depth) == ord("["),
            text.char(closing - depth) == ord("]"),
        )
        head.good &= ~deeper | (opens == closes)
        if not (deeper := deeper & opens).any():
            break
        rank += deeper
    head.good &= (rank > 0) & (opening + rank <= closing - rank) & (closing < limits)
    return _Bodies(opening, closing, rank, last_line - first_line + 1, notice, shapes)


def _values(
    text: Text, starts: Array, ends: Array, format: Format, rank: int, printed: bool
) -> tuple[Array, Array, Array]:
    """All values in the spans, how many each span has, and whether all of those are clean."""
    lengths = ends - starts + 1
    totals = np.cumsum(lengths)
    # A block is some short spans joined by commas, or one long span.
    long = np.flatnonzero(lengths > BLOCK)
    cuts = np.flatnonzero(np.diff(totals // BLOCK)) + 1
    edges = sorted({0, len(starts), *cuts.tolist(), *long.tolist(), *(long + 1).tolist()})
    counts, clean = np.zeros(len(starts), np.int64), np.ones(len(starts), bool)
    parts = []
    for first, last in pairwise(edges):
        if last == first + 1:
            for piece in pieces(text.data, int(starts[first]), int(ends[first])):
                values, odd, _ = decode(piece, format, rank, printed)
                parts.append(values)
                counts[first] += len(values)
                clean[first] &= not len(odd)
            continue
        block = text.join(starts[first:last], ends[first:last], b",")
        values, odd, commas = decode(block, format, rank, printed)
        parts.append(values)
        running = np.searchsorted(commas, np.cumsum(lengths[first:last]))
        counts[first:last] = np.diff(running, prepend=0)
        clean[first + np.searchsorted(running, odd, "right")] = False
    return np.concatenate(parts), counts, clean
