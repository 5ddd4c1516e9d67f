"""Deciding which values of a list have a certain index. All others become absent cells."""

import math
import re
from typing import NamedTuple

from ..codes import LINE_VALUES
from .body import GAP, Body, frame_of, shape_of

_PLACEHOLDER = re.compile(rb"-[ \]]*+(?:,|$)")
_GAP = re.compile(rb"\.\.\.+")
_FIRST_ROW = re.compile(rb"\[ *+\[([^\[\]]*+)\]")
_PUNCTUATION = b"[], \t\r\n"


class Placed(NamedTuple):
    """The text of the values that have a place.

    Attributes:
        head: The first values, `head_count` of them.
        length: How many the record has in all. None if more are lost than the log can tell.
        loss: What is missing, if anything.
        tail: The last values, where a "..." parts them from the first.
        fragile: Whether a bad token in `head` may have shifted those after it.
    """

    head: bytes
    head_count: int
    length: int | None
    shape: tuple[int, ...] | None
    loss: str | None = None
    tail: bytes = b""
    fragile: bool = False


def placeholders(text: bytes) -> int:
    """How many tokens are the "-" that fills a shape larger than the data."""
    return len(_PLACEHOLDER.findall(text))


def place(body: Body | None, size: int | None, shape: tuple[int, ...] | None, plog: bool) -> Placed:
    """Place a body's values.

    Args:
        body: The list, if one was found.
        size: The header's count.
        shape: The shape that a notice stated.
        plog: Accept whole rows that are fewer than `size`, since the plog has no notices.
    """
    if body is None:
        return Placed(b"", 0, size, shape, None if size == 0 else "its values are missing")
    wanted = math.prod(shape) if shape else size or None
    count = body.frame.count(b",") + 1
    if count == 1 and not body.text.strip(_PUNCTUATION):
        if body.closed and not wanted:
            return Placed(b"", 0, 0, shape)
        return Placed(b"", 0, wanted, shape, _cut_off(0, wanted))
    if not body.intact and GAP in body.text:
        return _around_gaps(body, wanted, shape or _rows_of(body, wanted))
    if not body.closed:
        head, count = _first_values(_leading_lines(body), wanted)
        shape = shape or _rows_of(body, wanted)
        return Placed(head, count, wanted, shape, _cut_off(count, wanted), fragile=True)

    if wanted and count > wanted and body.rank == 1 and (own := _without_strays(body, wanted)):
        return Placed(own, wanted, wanted, shape)
    found = shape_of(body.frame, body.rank)
    regular = bool(found) if body.rank > 1 else bool(wanted) or body.intact or _is_even(body)
    complete = wanted in (None, count) or (not shape and count - placeholders(body.text) == size)
    if regular and (complete or (plog and found)) and not (body.interrupted and wanted is None):
        unchecked = wanted is None and body.rank < 2 and not body.intact
        return Placed(body.text, count, count, shape or found, fragile=unchecked)
    first_line = body.text.partition(b"\n")[0].rstrip()
    if not (body.six_decimals or _is_whole(first_line, body)):
        first_line = b""  # It may end in another text's numbers.
    if not body.rank or 0 in body.cut_lines:  # Nothing shows that its last number is whole.
        first_line = first_line.rstrip(b", ").rpartition(b",")[0]
    head, kept = _first_values(first_line, wanted)
    fault = "in uneven lines" if complete else f"where {wanted:,} are announced"
    loss = f"it lists {count:,} values {fault}, so only the first {kept:,} have a place"
    return Placed(head, kept, wanted, shape, loss, fragile=True)


def _is_whole(first_line: bytes, body: Body) -> bool:
    if body.sure_lines == 0 or first_line == body.text:
        return body.sure_lines != 0
    return (
        first_line.endswith(b"],") if body.rank > 1 else first_line.count(b",") == LINE_VALUES + 1
    )


def _cut_off(present: int, wanted: int | None) -> str:
    total = "" if wanted is None else f" of {wanted:,}"
    return f"it is cut off after {present:,}{total} values"


def _first_values(text: bytes, most: int | None = None) -> tuple[bytes, int]:
    """Up to so many of a text's values, and their count."""
    text = text.strip(_PUNCTUATION)
    count = text.count(b",") + 1 if text else 0
    if most is None or count <= most:
        return text, count
    return b",".join(text.split(b",", most)[:most]), most


def _is_even(body: Body) -> bool:
    """Whether a list that begins with the printer's line length keeps to it."""
    first, *others = (line.count(b",") for line in body.frame.split(b"\n"))
    return first != LINE_VALUES + 1 or set(others[:-1]) <= {LINE_VALUES}


def _without_strays(body: Body, wanted: int) -> bytes | None:
    """The text without lines of stray numbers, if the printer's own add up to the count."""
    lines = body.text.split(b"\n")
    ends = 0, len(lines) - 1
    kept = {i: line for i, line in enumerate(lines) if line.count(b",") == LINE_VALUES or i in ends}
    text = b"\n".join(kept.values())
    # The short lines may be own ones in pieces, which other numbers or a repeat make up for.
    repeats = len(set(kept.values())) < len(kept)
    in_doubt = any(index in kept for index in body.cut_lines) or (body.interrupted and repeats)
    return text if text.count(b",") + 1 == wanted and not in_doubt else None


def _leading_lines(body: Body) -> bytes:
    """The lines of an unfinished list, up to the first that may be out of place."""
    first, *others = body.text.split(b"\n")
    if body.rank > 1 and not (body.six_decimals or body.at_end or first.endswith(b"],")):
        return b""  # It may be a printf's list that came after the first bracket.
    kept = [first]
    # A lost line in three or more dimensions also unbalances the brackets, and looks like a cut.
    if body.rank <= 2:
        width = LINE_VALUES if body.rank == 1 else first.count(b",")
        for line in others[: body.sure_lines and body.sure_lines - 1]:
            count, is_last = line.count(b","), len(kept) == len(others)
            may_be_short = is_last and (body.six_decimals or body.at_end)
            is_whole = count == width and (body.rank == 1 or line.endswith(b"],"))
            if not (is_whole or (count < width and may_be_short)):
                break
            kept.append(line)
    return b"\n".join(kept)


def _rows_of(body: Body, wanted: int | None) -> tuple[int, ...] | None:
    """The shape of an incomplete matrix, from its first row."""
    first = _FIRST_ROW.match(body.text) if body.rank == 2 else None
    if not wanted or not first or GAP in first[1]:
        return None
    width = len(frame_of(first[1]).replace(b"\n", b"")) + 1
    return None if wanted % width else (wanted // width, width)


def _around_gaps(body: Body, wanted: int | None, shape: tuple[int, ...] | None) -> Placed:
    """Values before the first "..." count from the start, those after the last from the end."""
    parts = [_first_values(part) for part in _GAP.split(body.text)]
    (head, count), (tail, last) = parts[0], parts[-1]
    listed = sum(count for _, count in parts)
    if wanted is not None and listed > wanted:
        head, count = _first_values(head.partition(b"\n")[0], wanted)
    if not body.closed or wanted is None or listed > wanted:
        tail, last = b"", 0
    loss = '"..." stands for some of its values'
    if unplaced := listed - count - last:
        loss += f", and {unplaced:,} after it have no known place"
    complete = count + last == wanted and not placeholders(head)
    return Placed(head, count, wanted, shape, None if complete else loss, tail)
