"""Finding the list of values that belongs to a header, among whatever else was printed.

A list's frame is its text without the numbers: brackets, commas and line ends. The frame alone
gives the count and the shape, and shows whether anything else got in.
"""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...hardware import Format
from ..codes import LINE_VALUES
from .numbers import SIX_DECIMALS

GAP = b"..."
# Stands for a number that other text cut into.
_GARBLED = b"?"
_NUMBER_CHARS = b"0123456789+-.naife \t\r"
_BREAKS_BLANKED = bytes.maketrans(b"\r\n", b"  ")
_MAX_RANK = 64
# Lists that a printf wrote may come between a header and its values. So many are looked at.
_MAX_CANDIDATES = 8

# A line: its leading numbers and brackets, and other text. No line begins with "," or "]".
_LINE = re.compile(
    rb"[ \t]*+((?:[-+\d.,\[\] \t]++|\xe2\x80\xa6|(?<=\d)[eE](?=[-+\d])"
    rb"|(?i:nan|inf)(?![a-zA-Z])|\r?\n(?=[,\]]))*+)([^\n]*+)\n?"
)
# What the printer puts between a header and its list. The group is a notice's shape.
_PREAMBLE = re.compile(
    rb"\.?\s*+(?:shape is \[([\d, ]{1,200})\][^\n\[]*+\s*+|[^\n\[]*exceeds the maximum.*+\s*+)?"
)
_NOTICE = re.compile(rb"shape is \[([\d, ]{1,200})\]")
# Only the large-tensor form has no brackets, and it has no space after its commas.
_OPENING = re.compile(
    rb"((?:\[ *+)++)(?:\]|(?:[-+.\d]|(?i:nan|inf))[-+.\w]*+ *+(?:[,\]]|\r?$))"
    rb"|(?:[-+.\d]++|-?nan|-?inf),(?! |[^\n\]]*?(?:, |\]))",
    re.MULTILINE,
)
_LATER_OPENING = re.compile(rb"(?:\n[ \t]*+|\](?=\[))(?=%s)" % _OPENING.pattern, re.MULTILINE)
# A bracket straight after a number begins other text, such as "[12:00:01]".
_OTHER_BRACKET = re.compile(rb"[-\dnf]\.?[, ]*+\[")
_CLOSING = re.compile(rb"\](?![,\]])")
_MORE_ROWS = re.compile(rb"\]|,[ \r]*+(?:\n|\Z)")
_PRINTERS_LINES = re.compile(
    rb"\[(?:,*+|,{%d}\n(?:,{%d}\n)*+,{0,%d})\]" % (LINE_VALUES + 1, LINE_VALUES, LINE_VALUES - 1)
)
_BREAK_IN_ROW = re.compile(rb"\n(?<!\],\n)")
_PRINTED = re.compile(rb"[\[ ]*+%s *+(?:[,\]]|$)" % SIX_DECIMALS)
_PRINTED_START = re.compile(rb"\[*+-?\d++\.\d{6}[,\]]")
_NO_NUMBER = re.compile(rb"[\[ ]*+(?:-[,\]]|[,\]]|\.\.\.)")
_FRACTIONS = re.compile(rb"-?\d++\.\d")
_FINITE = re.compile(rb"[^,\[\]\s]*\d[^,\[\]\s]*")
_DATE_OR_TIME = re.compile(rb"\s*+\[?(?:\d{4}[-/]\d\d[-/]|\d\d:\d\d:)")


class Body(NamedTuple):
    """A list of values.

    Attributes:
        text: Its own lines, without any other text.
        frame: `text` without the numbers.
        rank: How many brackets it opens with.
        six_decimals: Whether its numbers are in the printer's style for floats.
        start, end: Its offsets in the log.
        closed: Whether it has its end.
        intact: Whether it stands in the log just as it was printed.
        interrupted: Whether other text cut into one of its lines.
        cut_lines: The indices of the lines that other text ended.
        sure_lines: How many lines came before the first sign of another text's numbers.
        at_end: Whether the log ends within its last line.
    """

    text: bytes
    frame: bytes
    rank: int
    six_decimals: bool
    start: int
    end: int
    closed: bool = True
    intact: bool = True
    interrupted: bool = False
    cut_lines: tuple[int, ...] = ()
    sure_lines: int | None = None
    at_end: bool = False


def frame_of(text: bytes) -> bytes:
    return text.translate(None, _NUMBER_CHARS + _GARBLED + b"NAIFE")


@lru_cache(4)
def shape_of(frame: bytes, rank: int) -> tuple[int, ...] | None:
    """The shape that nested brackets show, if they are regular."""
    if not 1 < rank <= _MAX_RANK:
        return None
    frame, shape, inner = frame.replace(b"\n", b""), [], b""
    for depth in range(1, rank + 1):
        first = frame[rank - depth : frame.find(b"]" * depth) + depth]
        shape.append((len(first) - 1) // (len(inner) + 1))
        inner = b"[%s]" % b",".join([inner] * shape[-1])
        if inner != first:
            return None
    return tuple(reversed(shape)) if inner == frame else None


def find_body(
    data: bytes, start: int, limit: int, size: int | None, format: Format | None
) -> tuple[Body | None, tuple[int, ...] | None]:
    """The body in data[start:limit], and the shape that a notice before it states."""
    preamble = _PREAMBLE.match(data, start, limit)
    assert preamble
    first, notice = preamble.end(), preamble if preamble[1] else None
    integers = bool(format and format.is_integer)
    shape, fallback = None, None
    for opening in _openings(data, first, limit):
        at, rank = opening.start(), (opening[1] or b"").count(b"[")
        if at > first and not (fallback and fallback[1]):
            notice = notice or _NOTICE.search(data, start, at)
        shape = tuple(map(int, re.findall(rb"\d+", notice[1]))) if notice else None
        wanted = math.prod(shape) if shape else size
        body = _intact(data, at, limit, rank) or _gathered(data, at, limit, rank, integers)
        if not rank and at > first and not body.six_decimals:
            continue
        if body.closed and _MORE_ROWS.match(data, body.end, limit):
            return None, shape  # These are inner rows: the first line is lost.
        if body.six_decimals or b"\n" in body.frame or (at == first and GAP in body.text):
            return body, shape
        # One line in another style may be a printf's. Failing all else, the likeliest is taken.
        count = body.frame.count(b",") + 1
        fits = count == wanted if wanted else count > 1 or _ends_its_line(data, body.end)
        # Dumps that state no size are mostly whole blocks of 32 bytes, as few printed lists are.
        if fits and format and integers and (wanted or count % format.c0 == 0):
            return body, shape
        if (fits and not (fallback and fallback[1])) or at == first:
            fallback = body, fits
    return fallback[0] if fallback else None, shape


def _openings(data: bytes, first: int, limit: int) -> Iterator[re.Match[bytes]]:
    at = first
    for _ in range(_MAX_CANDIDATES):
        if opening := _OPENING.match(data, at, limit):
            yield opening
        if not (later := _LATER_OPENING.search(data, at, limit)):
            return
        at = later.end()


def _ends_its_line(data: bytes, at: int) -> bool:
    return not data[at : at + 80].partition(b"\n")[0].strip()


def _has_six_decimals(text: bytes) -> bool:
    """Whether the first number is in the printer's style, or else most of the first few are."""
    if _PRINTED_START.match(text):
        return True
    line = text[:200].partition(b"\n")[0]
    if b"." not in line and b"n" not in line:
        return False
    sample = _FINITE.findall(line.replace(GAP, b""))
    sample = sample[:-1] or sample
    if not sample:
        return bool(_PRINTED.match(line))
    return 2 * sum(bool(_PRINTED.match(token)) for token in sample) >= len(sample)


def _has_gap(text: bytes) -> bool:
    """Whether two points meet. `in` is slow where every number has one."""
    if b"." not in text:
        return False
    is_point = np.frombuffer(text, np.uint8) == ord(".")
    return bool(np.count_nonzero(is_point[1:] & is_point[:-1]))


def _intact(data: bytes, start: int, limit: int, rank: int) -> Body | None:
    """The list at an offset, if its frame is the printer's, so that no line need be looked at."""
    bracket = data.find(b"]", start, limit) if rank else -1
    closing = _CLOSING.search(data, bracket, limit) if bracket >= 0 else None
    if not closing:
        return None
    text = data[start : closing.end()]
    frame = frame_of(text)
    if rank == 1:
        first_line = text[: max(0, text.find(b"\n"))].rstrip()
        regular = bool(_PRINTERS_LINES.fullmatch(frame)) and first_line[-1:] in b","
    else:
        regular = bool(shape_of(frame, rank)) and not _BREAK_IN_ROW.search(frame)
    if not regular or _has_gap(text):
        return None
    return Body(text, frame, rank, _has_six_decimals(text), start, closing.end())


def _gathered(data: bytes, start: int, limit: int, rank: int, integers: bool) -> Body:
    """The list at an offset, line by line, without the other text among its lines."""
    six_decimals = _has_six_decimals(data[start : min(limit, start + 200)])
    gatherer = _Gatherer(rank, six_decimals, integers)
    end, at_end = start, False
    for line in _LINE.finditer(data, start, limit):
        values = line[1].rstrip().replace("…".encode(), GAP).translate(_BREAKS_BLANKED)
        other = bool(line[2].strip())
        if bracket := _OTHER_BRACKET.search(values):
            values, other = values[: bracket.end() - 1].rstrip(), True
        elif other:
            values = values.removesuffix(b"[")  # As in "[AIV Block 0/8]".
        if gatherer.begins_another(values):
            break
        if line.start() > start and not gatherer.is_own(values):
            gatherer.pass_over(values, other, dated=bool(_DATE_OR_TIME.match(line[0])))
            continue
        at_end = line.end() == len(data) and not line[0].endswith(b"\n")
        end = line.start(1) + gatherer.add(values, other, line[0].endswith(b"\n"))
        if gatherer.closed or (not rank and values.endswith(GAP)):
            break
    text = b"\n".join(gatherer.lines)
    return Body(
        text,
        frame_of(text),
        rank,
        six_decimals,
        start,
        end,
        closed=gatherer.closed,
        intact=False,
        interrupted=gatherer.interrupted,
        cut_lines=tuple(gatherer.cut_lines),
        sure_lines=gatherer.sure_lines,
        at_end=at_end,
    )


class _Gatherer:
    """The lines of one list. Each ends at a comma, or closes the list."""

    def __init__(self, rank: int, six_decimals: bool, integers: bool) -> None:
        self.rank, self.six_decimals, self.integers = rank, six_decimals, integers
        self.lines: list[bytes] = []
        self.cut_lines: list[int] = []
        self.closed = self.interrupted = False
        self.sure_lines: int | None = None
        # A minus can only begin a number, unless numbers may have exponents.
        self._openers = (b"[", b"-") if six_decimals or integers else (b"[",)
        self._depth = 0
        # What followed the last comma of an own line, and a passed line that may begin a number.
        self._tail = self._stray = b""

    def begins_another(self, values: bytes) -> bool:
        opens = values.startswith(b"[" * max(1, self.rank))
        return bool(self.lines) and opens and values.endswith(b",")

    def is_own(self, values: bytes) -> bool:
        if not values.strip(b" ,."):
            return GAP in values or (b"," in values and bool(self._tail or self._stray))
        if b"," not in values and b"]" not in values:
            return False
        if self.rank < 2 and b"[" in values:
            return False
        if self.integers and _FRACTIONS.match(values) and not values.endswith((b",", b"]")):
            return False
        if self.rank > 1 and self.lines:
            row_is_due = self.lines[-1].endswith(b"],") and not self._tail
            if values.startswith(b"[" * self.rank) or (row_is_due and values[:1] not in b"[]"):
                return False
        if self.six_decimals and (_PRINTED.match(values) or _NO_NUMBER.match(values)):
            return True
        if values.startswith(b"[") and values.endswith(b"]"):
            return not self.six_decimals and values.count(b"]") > values.count(b"[")
        if self._tail or self._stray:
            return True
        return not self.six_decimals and (b"]" in values or b"," in values)

    def pass_over(self, values: bytes, other: bool, dated: bool) -> None:
        if b"," in values:
            self._doubt_from_here()
        is_bare_list = b"]" in values or (b"," in values and not other)
        is_tag = self.rank < 2 and values.startswith(b"[")
        # The start of an own number and other text may have run together.
        if values.strip(b"[ .") and not (is_bare_list or is_tag or dated):
            self._stray = _garbled(values) if other or self._stray else values

    def add(self, values: bytes, other: bool, has_line_end: bool) -> int:
        """Take a line's leading values, and return how many of their characters are the list's."""
        if self._follows_a_printed_list(values):
            self.lines.pop()
            self._tail = b""
            self._doubt_from_here()
        lead = self._lead(values)
        line = lead + values
        self.interrupted |= lead != self._tail
        if self.rank and (close := _closing(line, self._depth)) is not None:
            line, self.closed = line[: close + 1], True
        elif line.endswith(GAP):
            line += b","
        elif not self.rank and not other and has_line_end and not line.endswith(b","):
            self.closed = True
        whole = len(line) if self.closed else line.rfind(b",") + 1
        tail = line[whole:].strip()
        if other and not self.closed and not self.six_decimals:
            self._doubt_from_here()  # The other text may begin with numbers of its own.
        if whole and other and not self.closed:
            self.cut_lines.append(len(self.lines))
        if whole:
            self.lines.append(line[:whole])
            self._depth += line.count(b"[", 0, whole) - line.count(b"]", 0, whole)
        self._tail, self._stray = _garbled(tail) if other else tail, b""
        self.interrupted |= (other and not self.closed) or _GARBLED in lead
        return min(len(values), len(line) - len(lead))

    def _doubt_from_here(self) -> None:
        if self.sure_lines is None:
            self.sure_lines = len(self.lines)

    def _follows_a_printed_list(self, values: bytes) -> bool:
        """Whether this line is whole, so that the unfinished one before it was not its start."""
        if self.six_decimals or self.rank != 1 or len(self.lines) < 2 or _GARBLED in self._tail:
            return False
        is_whole = values.count(b",") == LINE_VALUES and values.endswith(b",")
        return is_whole and bool(self._tail) and self.lines[-1].count(b",") < LINE_VALUES

    def _lead(self, values: bytes) -> bytes:
        """What earlier lines hold of this line's first value."""
        tail, stray = self._tail, self._stray
        if not tail.strip(b"[") and values.startswith(self._openers):
            return tail
        if values.startswith(self._openers):
            return b"" if values.startswith(b"[") else b"[" * tail.count(b"[")
        if stray and (tail or not values.startswith(b"]")):
            return _garbled(tail or stray).rstrip(_GARBLED) + _GARBLED
        # Only six decimals can show that a number was rightly put together from two lines.
        if self.six_decimals or values.startswith((b",", b"]")):
            return tail or stray
        return _garbled(tail)


def _garbled(start: bytes) -> bytes:
    """The start of a value that other text ran into, which may have added digits to it."""
    if not start.strip(b"[ ") or start.endswith(b"]"):
        return start
    return b"[" * start.count(b"[") + _GARBLED


def _closing(line: bytes, depth: int) -> int | None:
    """The index of the bracket that closes the list, if it is in this line."""
    start = 0
    while (close := line.find(b"]", start)) >= 0:
        depth += line.count(b"[", start, close) - 1
        if depth <= 0:
            return close
        start = close + 1
    return None
