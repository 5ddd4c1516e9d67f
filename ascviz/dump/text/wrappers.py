"""Tensors printed as rows of blank-separated numbers: PTO, tilelang and CPU debug mode."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...hardware import ceil_div
from ...wording import counted
from ..codes import known_format, position_name
from ..reading import Reading
from ..record import Record
from .entries import Entry, guess_format
from .headers import extents, whole_number
from .numbers import read_numbers

MARKS = (b"=== [TPRINT", b"=== DumpTensor", b"0000 : ")

_BANNER = re.compile(rb"=== (\[TPRINT[^\n]{0,200}|DumpTensor[^\n]{0,200}) ===")
_LINE = re.compile(rb"\n([^\n]*)")
_NUMBER = rb"[-+]?+(?:\d++\.?+\d*+(?:[eE][-+]?\d++)?|nan|inf)"
_ROW = re.compile(rb"(?:[ \t|]*+%s)++[ \t|\r]*+" % _NUMBER)
_SHAPE = re.compile(rb"(Valid |Requested |Source )?Shape: \[([\d, ]{1,100})\]")
_DECORATION = re.compile(rb"[-+| \t\r]*|[ \t]*Batch \[.*|.*Shape: \[.*")
_CPU_START = re.compile(rb"0000 : (?<![^\n]0000 : )")
_CPU_ROW = re.compile(rb"(\d{4,12}) : ((?:%s[ \t]*+)++)\r?(\n|\Z)" % _NUMBER)


def wrapped_entries(data: bytes, source: str, reading: Reading) -> Iterator[Entry]:
    """Each tensor in one of these forms."""
    banners = list(_BANNER.finditer(data))
    for index, banner in enumerate(banners):
        limit = banners[index + 1].start() if index + 1 < len(banners) else len(data)
        yield _under_banner(data, banner, limit, source, reading)
    for start in _CPU_START.finditer(data):
        if entry := _cpu_rows(data, start.start(), source):
            yield entry


def _field(title: str, pattern: str) -> str | None:
    found = re.search(pattern, title)
    return found[1] if found else None


@dataclass
class _Rows:
    """The rows under a banner. `shapes` holds each "<kind> Shape: [...]" by its kind."""

    size: int | None
    end: int
    shapes: dict[bytes, tuple[int, ...]] = field(default_factory=dict)
    tokens: list[bytes] = field(default_factory=list)
    width: int = 0

    @property
    def stated(self) -> tuple[int, ...] | None:
        return self.shapes.get(b"") or self.shapes.get(b"Valid ")

    @property
    def shape(self) -> tuple[int, ...] | None:
        """That of the whole tile or of its valid region, whichever was printed."""
        valid = self.shapes.get(b"Valid ")
        if valid and math.prod(valid) == len(self.tokens):
            return valid
        if self.stated or not self.width:
            return self.stated
        return ceil_div(self.size or len(self.tokens), self.width), self.width


def _read_rows(data: bytes, listing: _Rows, limit: int) -> None:
    tokens, wanted, first_line = listing.tokens, listing.size, b""
    for line in _LINE.finditer(data, listing.end, limit):
        if not tokens:
            listing.shapes |= {kind: extents(d.decode()) for kind, d in _SHAPE.findall(line[1])}
            wanted = listing.size or (math.prod(listing.stated) if listing.stated else None)
        if not _ROW.fullmatch(line[1]):
            if not _DECORATION.fullmatch(line[1]) or (tokens and not (wanted or line[1].strip())):
                return
            continue
        # Wide numbers fill their column, and then only a sign parts them from the one before.
        row = re.findall(_NUMBER, line[1])
        if tokens and (len(row) > listing.width or len(tokens) % listing.width):
            return
        cut = line.end() == len(data) and _is_cut(line[1], first_line)
        listing.width, listing.end = listing.width or len(row), line.end()
        first_line = first_line or line[1]
        tokens += [*row[:-1], b"?"] if cut else row
        if wanted and len(tokens) >= wanted:
            return


def _is_cut(line: bytes, first_line: bytes) -> bool:
    """Whether the file's last line, which has no line end, may stop inside a number."""
    if line[-1:].isspace():
        return False
    first, last = (first_line or line).split()[0], line.split()[-1]
    if _decimals(first) and first != line.strip():
        return _decimals(last) != _decimals(first)
    return not first_line or len(line) < len(first_line.rstrip())


def _decimals(token: bytes) -> int:
    return len(token.partition(b".")[2])


def _under_banner(
    data: bytes, banner: re.Match[bytes], limit: int, source: str, reading: Reading
) -> Entry:
    title = banner[1].decode(errors="replace")
    listing = _Rows(whole_number(_field(title, r"dumpSize=(\d+)")), banner.end())
    _read_rows(data, listing, limit)
    tokens, shape = listing.tokens, listing.shape
    size = listing.size or (math.prod(shape) if shape else None)
    format = known_format(_field(title, r"(?:Data Type: |dtype=)(\w+)")) or guess_format(
        b",".join(tokens)
    )
    values = read_numbers(b",".join(tokens), format)[: len(tokens)]
    position = _field(title, r"TileType: (\w+)") or _field(title, r"\b(GM|UB|L1|L0C)\b")
    position = position or ("GM" if "GlobalTensor" in title else None)
    record = Record(
        reading.padded(values, size or 1),
        desc=whole_number(_field(title, r"desc=(\d+)")),
        position=position and position_name(position),
        shape=shape,
        dump_size=size,
        layout="ND",
        source=source,
        decimals=None if format.is_integer else max(map(_decimals, tokens[:256]), default=0),
    )
    if not record.absent.any():
        return Entry(banner.start(), record)
    present = counted(int((~record.absent).sum()), "value")
    return Entry(banner.start(), record, f"only {present} could be read")


def _cpu_rows(data: bytes, start: int, source: str) -> Entry | None:
    """LocalTensor::Print: each row starts with the index of its first element."""
    tokens: list[bytes] = []
    end, loss = start, None
    while (row := _CPU_ROW.match(data, end)) and (int(row[1]) or not tokens):
        if int(row[1]) != len(tokens):
            loss = f"rows are missing after {len(tokens):,} values"
            break
        tokens += re.findall(_NUMBER, row[2])
        end = row.end()
        if not row[3] and not row[2][-1:].isspace():
            tokens[-1], loss = b"?", "its last value may be cut off"
    if not tokens:
        return None
    format = guess_format(b",".join(tokens))
    values = read_numbers(b",".join(tokens), format)
    digits = None if format.is_integer else 6
    record = Record(values, layout="ND", source=source, digits=digits)
    return Entry(start, record, loss)
