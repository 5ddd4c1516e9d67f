"""Finding the lines of values that belong to a header, among whatever else was printed."""

import math
import re
from dataclasses import dataclass, field
from itertools import chain

from ...hardware import Format
from ..codes import LINE_VALUES
from .lines import PRINTED, Lines

_OPENING = re.compile(rb"((?:\[ *+)*+)(?:[-+.\d]|(?i:nan|inf)|(?<=\[)\])")
_MORE_BRACKETS = re.compile(rb"\]|,[ \r]*+(?:\n|\Z)")
# What may be the start of a number that other text ran into. The next line of values has the rest.
# That text may begin with digits of its own, so only a date, a time or a bare list is cleared.
_FRAGMENT = re.compile(
    rb"\[*+(?:-(?:\r?\n|[\[A-Za-z\x80-\xff])|-?\d++\.?+\d*+[\[A-Za-z\x80-\xff])"
    rb"|(?!\d{4}[-/]\d\d[-/]|\d\d:\d\d:|[-\d.]++,[-\d., ]*+\r?\n)[-\d]"
)
# A line that is passed over without a doubt: its text starts unlike any list of values.
ASIDE = (
    rb"(?!%s)(?:[-+\d\[ \t]|\.(?!\.))*+(?!(?i:nan|inf)(?![a-zA-Z])|(?<=\d)[eE]"
    rb"|\xe2\x80\xa6|shape is)[^\s,.\]][^\n]*+\n" % _FRAGMENT.pattern
)
_NOTICE = re.compile(rb"shape is \[([\d, ]{1,200})\]")
_FINITE = re.compile(rb"[^,\[\] ]*\d[^,\[\] ]*")
# Lists that a printf wrote may come between a header and its values. So many are looked at.
_MAX_CANDIDATES = 8


@dataclass
class Body:
    """The lines of values that follow a header.

    Attributes:
        rank: The brackets that it opens with.
        adjacent: Whether it follows the header at once.
        printed: Whether its numbers have the printer's six decimals.
        commas: How many each line has.
        end: The offset of its last character.
        doubt: How many lines came before the first list of numbers that was passed over.
        at_end: Whether the file ends within its last line.
        broken: Whether other text cut into one of its lines.
    """

    rank: int
    adjacent: bool
    printed: bool
    lines: list[bytes] = field(default_factory=list)
    commas: list[int] = field(default_factory=list)
    end: int = 0
    doubt: int | None = None
    at_end: bool = False
    closed: bool = False
    broken: bool = False
    has_gap: bool = False

    @property
    def count(self) -> int:
        return 1 + sum(self.commas)

    def add(self, line: bytes) -> None:
        self.lines.append(line)
        self.commas.append(line.count(b","))
        self.has_gap |= b"..." in line

    def add_whole_values(self, values: bytes) -> bytes:
        """Add a line that stops short, up to its last comma. Returns what follows that."""
        whole = values.rfind(b",") + 1
        if whole:
            self.add(values[:whole])
        return values[whole:]


def find_body(
    data: bytes, start: int, limit: int, size: int | None, format: Format | None
) -> tuple[Body | None, tuple[int, ...] | None]:
    """The body in data[start:limit], and the shape that a notice before it states."""
    shape, adjacent, integers = None, True, bool(format and format.is_integer)
    candidates: list[tuple[bool, int, Body]] = []
    lines = Lines(data, start, limit)
    for line in lines:
        values, rest = _parts(line)
        if not candidates and (notice := _NOTICE.match(rest)):
            shape = tuple(map(int, re.findall(rb"\d+", notice[1])))
            continue
        body = _opening(values, rest, adjacent)
        if body is None:
            adjacent &= not (values or rest) or b"exceeds the maximum" in rest
            continue
        adjacent = False
        _read_on(body, line, lines, integers)
        if body.closed and _MORE_BRACKETS.match(data, body.end + 1):
            return None, shape  # These are inner rows: the first line is lost.
        wanted = math.prod(shape) if shape else size
        fits = body.count == wanted if wanted else body.count > 1 or not rest
        if body.printed or len(body.lines) > 1 or (body.adjacent and body.has_gap):
            return body, shape
        # Dumps that state no size are mostly whole blocks of 32 bytes, as few printed lists are.
        if fits and format and integers and (wanted or body.count % format.c0 == 0):
            return body, shape
        candidates.append((not fits, len(candidates), body))
        if len(candidates) == _MAX_CANDIDATES:
            break
    usable = [entry for entry in candidates if entry[2].adjacent or not entry[0]]
    return (min(usable)[2] if usable else None), shape


def _parts(line: re.Match[bytes]) -> tuple[bytes, bytes]:
    return line[1].rstrip().replace("…".encode(), b"..."), line[2].strip()


def _opening(values: bytes, rest: bytes, adjacent: bool) -> Body | None:
    found = _OPENING.match(values)
    if not found or (rest and b"," not in values and b"]" not in values):
        return None
    rank = found[1].count(b"[")
    sample = _FINITE.findall(values[:200].replace(b"...", b""))
    sample = sample[:-1] or sample
    printed = 2 * sum(bool(PRINTED.match(token)) for token in sample) >= max(1, len(sample))
    printed |= not sample and bool(PRINTED.match(values))
    # Only the large-tensor form has no brackets, and it has no space after its commas.
    bare = b"," in values and b", " not in values and b"]" not in values
    if not rank and not (bare and (adjacent or printed)):
        return None
    return Body(rank, adjacent, printed)


def _read_on(body: Body, first: re.Match[bytes], lines: Lines, integers: bool) -> None:
    """Add the first line, and every later one that continues it, until the brackets close."""
    depth, partial, skipped, lost_start = 0, b"", b"", False
    for line in chain([first], lines):
        values, rest = _parts(line)
        at_end = line.end() == len(line.string) and not line[0].endswith(b"\n")
        if _are_one_line(body, skipped, values):
            tail = body.add_whole_values(skipped)
            depth += body.lines[-1].count(b"[")
            body.broken, lost_start = True, bool(tail.strip(b" ["))
        skipped = b""
        if line is not first and not partial and not _continues(body, values, at_end, lost_start):
            if values.startswith(b"[" * max(1, body.rank)) and values.endswith(b","):
                return  # Another body begins.
            if b"," in values and body.doubt is None:
                body.doubt = len(body.lines)
            lost_start |= bool(_FRAGMENT.match(line[0]))
            skipped = values if rest else b""
            continue
        if body.rank and (close := _closing(values, depth)) is not None:
            values, body.closed = values[: close + 1], True
        body.end, body.at_end = line.start(1) + len(values) - 1, at_end
        depth += values.count(b"[") - values.count(b"]")
        # A minus starts a number, unless the number may have an exponent.
        openers = (b"[", b"-") if body.printed or integers else (b"[",)
        if lost_start and (body.broken or not values.startswith(openers)):
            values, body.broken = b"?" + values.lstrip(b"-+.0123456789naif"), True
        values, partial, lost_start = partial + values, b"", False
        if values.endswith(b"..."):
            body.add(values + b",")
            if not body.rank:
                return
        elif body.closed or values.endswith(b","):
            body.add(values)
            body.broken |= bool(rest) and not body.closed
        elif not body.rank and not rest and line[0].endswith(b"\n"):
            body.add(values)
            body.closed = True
        else:
            if rest and values.endswith(b"["):  # It belongs to the other text: "[AIV Block 0/8]".
                values, depth = values[:-1], depth - 1
            tail = body.add_whole_values(values)
            if not rest and not integers and body.printed:
                partial = tail  # A terminal wrapped the line.
            else:
                body.broken, lost_start = True, bool(tail.strip(b" ["))
        if body.closed:
            return
        if not partial and not lost_start and (depth > 0 or not body.rank):
            plain, commas, end = lines.take_plain(body.rank > 1, body.printed)
            body.lines += plain
            body.commas += commas
            body.end = max(body.end, end)


def _are_one_line(body: Body, skipped: bytes, values: bytes) -> bool:
    """Whether numbers before other text were this line's start. Only their count can show that."""
    if body.printed or not body.lines or b"," not in skipped or b"]" in skipped:
        return False
    width = LINE_VALUES if body.rank < 2 else body.commas[0]
    return values.endswith(b",") and skipped.count(b",") + values.count(b",") == width


def _continues(body: Body, values: bytes, at_end: bool, lost_start: bool) -> bool:
    if values.strip(b" ,") and not values.strip(b" ,."):
        return b"..." in values
    if not values or (body.rank < 2 and b"[" in values.rstrip(b"[")):
        return False
    if b"," not in values and b"]" not in values:
        return False
    row_is_due = body.lines and body.lines[-1].endswith(b"],") and not body.broken
    if body.rank > 1 and (
        values.startswith(b"[" * body.rank) or (row_is_due and values[:1] != b"[")
    ):
        return False
    if body.printed:
        return lost_start or bool(
            PRINTED.match(values) or values.lstrip(b"[ ").startswith((b"-,", b"-]", b"]", b"..."))
        )
    if body.rank > 1 and values.startswith(b"[") and values.endswith(b"]"):
        return values.count(b"]") > values.count(b"[")
    return at_end or b"]" in values or values.rstrip(b"[ ").endswith((b",", b"..."))


def _closing(values: bytes, depth: int) -> int | None:
    """The index of the bracket that closes the body, if it is in this line."""
    start = 0
    while (close := values.find(b"]", start)) >= 0:
        depth += values.count(b"[", start, close) - 1
        if depth <= 0:
            return close
        start = close + 1
    return None
