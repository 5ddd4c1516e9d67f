"""The tolerant reader of one record: any header dialect, with fields missing or reordered."""

import re
from dataclasses import dataclass

import numpy as np

from ...errors import AscvizError
from ...hardware import FORMATS, Format, get_format
from ..codes import position_name
from ..record import Record
from ..table import MAX_CORE, Reading
from .body import Body, find_body
from .placing import Values, read_body

_LEAD = re.compile(rb"DumpTensor ?(?::|\xef\xbc\x9a)")
_FIELD = re.compile(
    rb"(?:[ \t]*+(?:,|\xef\xbc\x8c)\s*+|[ \t]*+)([A-Za-z_][\w ]{0,30}?) ?= ?"
    rb"(\[[\d, ]*\]|\([\d, ]*\)|[^\s,\[\x80-\xff]*)"
)
_LABEL = re.compile(rb"\[(AIC|AIV|SIMT) Block (\d{1,9})\] *$")
_WINDOW = re.compile(rb"\[dump_t\w+\][^\n]*Shape: \[([\d, ]{1,100})\]\s*\[[^\n]*$")
_TELLING = {"desc", "call", "data_type", "dtype", "position"}
_LOOK_BACK = 400


@dataclass
class Entry:
    """What one header gave.

    Attributes:
        end: The offset of the last character of its values.
        unfinished: Whether its values are missing or never close.
    """

    record: Record | None
    end: int
    loss: str | None = None
    unfinished: bool = False


def read_fields(data: bytes, at: int, limit: int) -> tuple[dict[str, str], int]:
    """The `name=value` pairs from an offset on, and where they end."""
    fields = {}
    while found := _FIELD.match(data, at, limit):
        fields[found[1].decode()] = found[2].decode().rstrip(".")
        at = found.end()
    return fields, at


def whole_number(text: str | None, base: int = 10, limit: int = 2**63 - 1) -> int | None:
    """The number that a field holds, or None for a placeholder such as "xxxx"."""
    try:
        number = int(text or "", base)
    except ValueError:
        return None
    return number if 0 <= number <= limit else None


def extents(text: str) -> tuple[int, ...]:
    """The numbers in a shape such as "[2, 8]"."""
    return tuple(int(digits) for digits in re.findall(r"\d{1,18}", text)[:64])


def known_format(name: str | None) -> Format | None:
    try:
        return get_format(name) if name else None
    except AscvizError:
        return None


def is_header(data: bytes, start: int) -> bool:
    """Whether the word "DumpTensor" at this offset begins a record."""
    lead = _LEAD.match(data, start)
    return bool(lead and _FIELD.match(data, lead.end()))


def read_entry(
    data: bytes, start: int, limit: int, source: str, plog: bool, reading: Reading
) -> Entry:
    """Read the record whose header is at `start`. The next one's is at `limit`."""
    lead = _LEAD.match(data, start)
    fields, at = read_fields(data, lead.end() if lead else start, limit)
    if not _TELLING & fields.keys():
        return Entry(None, at)
    if at == len(data) and "dump_size" not in fields:
        return Entry(None, at, "a record is cut off within its header")
    type_name = fields.get("data_type") or fields.get("dtype")
    format, size = known_format(type_name), whole_number(fields.get("dump_size"))
    at += data.startswith(b".", at)
    body, notice = find_body(data, at, limit, size, format)
    guessed = format is None
    format = format or _guess(body)
    # The first dialect prints six significant digits, and CATLASS enough for every bit.
    early, exact = (type_name or "").startswith("DT_"), "block" in fields
    if body is None:
        found = Values(np.zeros(0, format.dtype), size or 1, notice, "its values are missing")
        found = Values(found.values, 0, notice) if size == 0 else found
    else:
        body.printed &= not (early or exact)
        found = read_body(body, format, size or None, notice, plog)
    rounded = body is not None and not format.is_integer and not exact
    printed = body is not None and body.printed
    core_type, core = _core(data, start, fields)
    window = _WINDOW.search(data, max(0, start - _LOOK_BACK), start) if core_type else None
    stated = extents(window[1].decode() if window else fields.get("shape", ""))
    record = Record(
        reading.padded(found.values, found.length, found.tail),
        desc=whole_number(fields.get("desc", fields.get("call"))),
        position=position_name(fields["position"]) if fields.get("position") else None,
        core=core,
        core_type=core_type,
        addr=whole_number(fields.get("addr"), 16),
        shape=found.shape or stated or None,
        dump_size=size,
        layout="ND" if window else None,
        source=source,
        decimals=6 if rounded and printed else None,
        digits=6 if rounded and not printed else None,
    )
    loss = found.loss
    if guessed and not loss and body:
        loss = f"its data type is {'not known' if type_name else 'not given'}: read as {format}"
    unfinished = bool(found.loss) and not (body and (body.closed or body.has_gap))
    return Entry(record, body.end if body else at, loss and f"{record.name}: {loss}", unfinished)


def _guess(body: Body | None) -> Format:
    """Every float type is widened to float32 for printing, so that holds any of them."""
    whole = body and not re.search(rb"\d\.\d|[a-zA-Z]", b"".join(body.lines))
    return FORMATS["int64" if whole else "float32"]


def _core(data: bytes, start: int, fields: dict[str, str]) -> tuple[str | None, int | None]:
    if "block" in fields:
        block = next(iter(extents(fields["block"])), None)
        return "SIMT" if "thread" in fields else None, whole_number(str(block), limit=MAX_CORE)
    label = _LABEL.search(data, max(0, start - 32), start)
    return (label[1].decode(), int(label[2])) if label else (None, None)


def window_labels(data: bytes) -> list[int]:
    """The offsets of pypto's label lines, each of which describes the record after it."""
    return [found.start() for found in re.finditer(rb"\[dump_t\w+\]", data)]
