"""The header of a record, in any dialect, with fields missing or reordered."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ...hardware import Format
from ..codes import MAX_CORE, known_format, position_name

_WORD = b"DumpTensor"
_FIELD = re.compile(
    rb"(?:[ \t]*+(?:,|\xef\xbc\x8c)\s*+|[ \t]*+)([A-Za-z_]\w{0,30}+(?: \w{1,30}+)?+) ?= ?"
    rb"(\[[\d, ]*+\]|\([\d, ]*+\)|[^\s,\[\x80-\xff]*+)"
)
# desc and addr differ from record to record. The other fields repeat, and are read once.
_HEADER = re.compile(
    rb"DumpTensor ?(?::|\xef\xbc\x9a)(?: desc=(\d{1,10}), addr=((?:0x)?[0-9a-f]{1,15})(?=,))?"
    rb"((?:%s)++)" % re.sub(rb"(?<!\\)\((?!\?)", b"(?:", _FIELD.pattern)
)
_LABEL = re.compile(rb"\[(AIC|AIV|SIMT) Block (\d{1,9})\] *\Z")
_LONGEST_LABEL = 32
# pypto's label line, which describes the record after it.
_WINDOW = re.compile(rb"\[dump_t\w+\][^\n]*Shape: \[([\d, ]{1,100})\]\s*\[[^\n]*\Z")
_LONGEST_WINDOW = 400
_TELLING = {"desc", "call", "data_type", "dtype", "position"}


class Fields(NamedTuple):
    """What a header's `name=value` pairs say.

    Attributes:
        format: None if `type_name` is missing or unknown.
        core: The core's type and number, where CATLASS gives them as fields.
        telling: Whether any field is one that only a record's header has.
    """

    desc: int | None
    addr: int | None
    type_name: str
    format: Format | None
    position: str | None
    size: int | None
    shape: tuple[int, ...]
    core: tuple[str | None, int | None] | None
    telling: bool


class Header(NamedTuple):
    """A header, from `start` to `end`, with the core that its label names."""

    start: int
    end: int
    desc: int | None
    addr: int | None
    core: tuple[str | None, int | None] | None
    fields: Fields


def find_word(data: bytes, start: int = 0) -> int:
    """The offset of the next "DumpTensor", or -1. One letter is found far faster than a word."""
    letter = data.find(_WORD[:1], start)
    return letter if letter < 0 else data.find(_WORD, letter)


def find_headers(data: bytes) -> Iterator[Header]:
    at = 0
    while (start := find_word(data, at)) >= 0:
        found = _HEADER.match(data, start)
        if not found:
            at = start + len(_WORD)
            continue
        fields = _fields(found[3])
        if found[1] or fields.telling:
            label = _LABEL.search(data, max(at, start - _LONGEST_LABEL), start)
            core = fields.core or ((label[1].decode(), int(label[2])) if label else None)
            desc, addr = (int(found[1]), int(found[2], 16)) if found[1] else fields[:2]
            yield Header(start, found.end(), desc, addr, core, fields)
        at = found.end()


@lru_cache(1024)
def _fields(text: bytes) -> Fields:
    named = read_fields(text, 0)
    type_name, core = named.get("data_type") or named.get("dtype", ""), None
    if "block" in named:
        block = next(iter(extents(named["block"])), None)
        core = "SIMT" if "thread" in named else None, whole_number(str(block), limit=MAX_CORE)
    return Fields(
        desc=whole_number(named.get("desc", named.get("call"))),
        addr=whole_number(named.get("addr"), 16),
        type_name=type_name,
        format=known_format(type_name),
        position=position_name(named["position"]) if named.get("position") else None,
        size=whole_number(named.get("dump_size")),
        shape=extents(named.get("shape", "")),
        core=core,
        telling=bool(_TELLING & named.keys()),
    )


def window_shape(data: bytes, header: Header) -> tuple[int, ...] | None:
    """The shape in pypto's label before a header. Such a record is in row order already."""
    found = _WINDOW.search(data, max(0, header.start - _LONGEST_WINDOW), header.start)
    return extents(found[1].decode()) if found else None


def read_fields(data: bytes, at: int) -> dict[str, str]:
    """The `name=value` pairs from an offset on."""
    fields = {}
    while found := _FIELD.match(data, at):
        fields[found[1].decode()] = found[2].decode().rstrip(".")
        at = found.end()
    return fields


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
