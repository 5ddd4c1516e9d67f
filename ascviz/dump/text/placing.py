"""Placing the values of a body that may be edited, interrupted or cut off.

A value is kept only if its index is certain. Everything else becomes an absent cell.
"""

import math
import re
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ...hardware import Array, Format
from ...wording import counted
from ..codes import LINE_VALUES
from ..record import with_absent
from .body import Body
from .numbers import pieces, read_pieces

_ROW = re.compile(rb"\[([^\[\]]*+)(\]*+)")
_PLACEHOLDER = re.compile(rb"-[ \]]*+(?:,|$)")
_GAP = re.compile(rb"\.\.\.+")
_BATCH = 512
_NO_BRACKETS = bytes.maketrans(b"[]", b"  ")


@dataclass
class Values:
    """What a body gave: the first and last values of `length` in all, and what was lost."""

    values: Array
    length: int
    shape: tuple[int, ...] | None
    loss: str | None = None
    tail: Array | None = None


def read_body(
    body: Body, format: Format, size: int | None, shape: tuple[int, ...] | None, trust: bool
) -> Values:
    """Place a body's values.

    Args:
        body: The lines.
        format: The type of the values.
        size: The header's count.
        shape: The shape that a notice stated.
        trust: Accept whole rows that are fewer than `size`. The plog has no notices.
    """
    wanted = math.prod(shape) if shape else size
    printed = body.printed and not format.is_integer
    if len(body.lines) < 2 and not b"".join(body.lines).strip(b"[] "):
        loss = _missing(0, wanted) if wanted or not body.closed else None
        return Values(np.zeros(0, format.dtype), wanted or int(not body.closed), shape, loss)
    if body.has_gap:
        return _around_gaps(body, format, wanted, shape, printed)
    if not body.closed:
        sure = _before_first_doubt(body, format, printed, first_only=False)[:wanted]
        length = len(sure) + 1 if wanted is None else wanted
        return Values(sure, length, shape or _rows_of(body, wanted), _missing(len(sure), wanted))

    own = _whole_lines(body, wanted) if wanted and body.rank == 1 else body
    lines = own.lines
    values, bad = _read(lines, format, printed)
    found = _shape(lines, body.rank, len(values))
    blanks = _placeholders(own, bad) if bad.any() else 0
    regular = found is not None if body.rank > 1 else bool(wanted) or _is_even(own.commas)
    complete = wanted in (None, len(values)) or (not shape and len(values) - blanks == size)
    if regular and (complete or (trust and found)) and not (body.broken and wanted is None):
        garbled = int(bad.sum()) - blanks
        loss = f"{counted(garbled, 'value')} could not be read" if garbled > 0 else None
        if loss and body.broken:
            loss += ", as other text may have cut into a number"
        return Values(with_absent(values, bad), len(values), shape or found, loss)
    # Without brackets, nothing shows that the last number is whole.
    sure = _before_first_doubt(body, format, printed, first_only=True)
    sure = sure[: None if body.rank else -1][:wanted]
    fault = "in uneven lines" if complete else f"where {wanted:,} are announced"
    loss = f"it lists {len(values):,} values {fault}, so only the first {len(sure):,} have a place"
    return Values(sure, max(wanted or 0, len(sure) + (wanted is None)), shape, loss)


def _missing(present: int, wanted: int | None) -> str:
    total = "" if wanted is None else f" of {wanted:,}"
    return f"it is cut off after {present:,}{total} values"


def _read(lines: list[bytes], format: Format, printed: bool) -> tuple[Array, Array]:
    """The values of lines that end at commas. They are never all joined, which would copy them."""
    batches = (b"".join(lines[at : at + _BATCH]) for at in range(0, len(lines), _BATCH))
    texts = filter(None, (batch.translate(_NO_BRACKETS).strip(b" ,") for batch in batches))
    return read_pieces((piece for text in texts for piece in pieces(text)), format, printed)


def _placeholders(body: Body, bad: Array) -> int:
    """How many of the tokens that are no numbers are a "-"."""
    holders = np.unique(np.cumsum(body.commas[:-1]).searchsorted(np.flatnonzero(bad), "right"))
    return sum(len(_PLACEHOLDER.findall(body.lines[index])) for index in holders.tolist())


def _is_even(commas: list[int]) -> bool:
    """Whether a list that begins with the printer's line length keeps to it."""
    return commas[0] != LINE_VALUES + 1 or set(commas[1:-1]) <= {LINE_VALUES}


def _whole_lines(body: Body, wanted: int) -> Body:
    """Without lines of stray numbers, if only the printer's own add up to the count."""
    if body.count == wanted or body.broken:
        return body
    ends = 0, len(body.lines) - 1
    kept = [i for i, count in enumerate(body.commas) if count == LINE_VALUES or i in ends]
    own = replace(body, lines=[body.lines[i] for i in kept], commas=[body.commas[i] for i in kept])
    return own if own.count == wanted else body


def _before_first_doubt(body: Body, format: Format, printed: bool, first_only: bool) -> Array:
    """The leading values, up to the first line that may be out of place or token that is bad."""
    lines = body.lines[:1]
    # A lost line in three or more dimensions also unbalances the brackets, and looks like a cut.
    if body.lines and not first_only and body.rank <= 2:
        width = LINE_VALUES if body.rank == 1 else body.commas[0]
        for index, line in enumerate(body.lines[1 : body.doubt], 1):
            count, last = body.commas[index], index == len(body.lines) - 1
            if count != width and not (last and count < width and (printed or body.at_end)):
                break
            lines.append(line)
    values, bad = _read(lines, format, printed)
    return values[: int(bad.argmax())] if bad.any() else values


def _shape(lines: list[bytes], rank: int, count: int) -> tuple[int, ...] | None:
    """The shape that the brackets show, if they are regular."""
    if rank < 2:
        return None
    rows = [
        (row[1].count(b",") + 1, len(row[2]))
        for row in _ROW.finditer(b"".join(lines).translate(None, b" \t"))
        if row[1]
    ]
    if len({width for width, _ in rows}) != 1 or rank > 64:
        return None
    totals = [count, *(sum(closed > level for _, closed in rows) for level in range(rank))]
    if not all(totals) or any(inner % outer for inner, outer in pairwise(totals)):
        return None
    shape = tuple(inner // outer for inner, outer in pairwise(totals))[::-1]
    return shape if math.prod(shape) == count and shape[-1] == rows[0][0] else None


def _rows_of(body: Body, wanted: int | None) -> tuple[int, ...] | None:
    """The shape of an incomplete matrix, from its first row."""
    first = _ROW.match(body.lines[0], 1) if body.rank == 2 and body.lines else None
    if not wanted or not first or not first[2] or b"..." in first[1]:
        return None
    width = first[1].count(b",") + 1
    return None if wanted % width else (wanted // width, width)


def _around_gaps(
    body: Body,
    format: Format,
    wanted: int | None,
    shape: tuple[int, ...] | None,
    printed: bool,
) -> Values:
    """Values before the first "..." count from the start, those after the last from the end."""
    parts = [_read([part], format, printed) for part in _GAP.split(b"".join(body.lines))]
    head, tail = with_absent(*parts[0]), with_absent(*parts[-1])
    listed = sum(len(values) for values, _ in parts)
    if wanted is not None and listed > wanted:
        head = head[: min(wanted, body.commas[0])]
    if not body.closed or wanted is None or listed > wanted:
        tail = tail[:0]
    unplaced = listed - len(head) - len(tail)
    loss = '"..." stands for some of its values'
    if unplaced:
        loss += f", and {unplaced:,} after it have no known place"
    length = len(head) + 1 if wanted is None else wanted
    complete = listed == wanted and not unplaced
    return Values(head, length, shape or _rows_of(body, wanted), None if complete else loss, tail)
