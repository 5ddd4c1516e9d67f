"""Undoing what terminals, browsers and string escapes do to a log."""

import re
from collections.abc import Iterator

_LINE_BLOCK = 1 << 19

_COLOUR = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_ESCAPED_HEADER = re.compile(rb"DumpTensor: [\w=, ]+\.?(?:\\r)?\\n")
_SPLIT_NUMBER = re.compile(rb",[ \[]*+-?[\d.]++\r?\n[\d.,\]]")
# How much text after the first header is looked at to tell how the log was treated.
_SAMPLE = 1 << 14


def cleaned(data: bytes) -> bytes:
    """The text as it was printed."""
    if b"\x1b" in data:
        data = b"".join([_COLOUR.sub(b"", block) for block in line_blocks(data)])
    if b"\xc2" in data:  # Text copied from a web page has no-break spaces.
        data = data.replace("\N{NO-BREAK SPACE}".encode(), b" ")
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    first = max(0, data.find(b"DumpTensor"))
    if _ESCAPED_HEADER.match(data, first):  # JSON, or the repr of a subprocess's output.
        return data.replace(rb"\r", b"").replace(rb"\n", b"\n")
    width = _terminal_width(data[first : first + _SAMPLE])
    return _unwrapped(data, width) if width else data


def line_blocks(data: bytes) -> Iterator[bytes]:
    """Whole lines, a block at a time."""
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + _LINE_BLOCK) + 1 or len(data)
        yield data[start:end]
        start = end


def _terminal_width(sample: bytes) -> int | None:
    """The length of the longest lines, if those and no others stop within a number."""
    splits = [found.end() - 1 for found in _SPLIT_NUMBER.finditer(sample)]
    widths = {len(sample[sample.rfind(b"\n", 0, at - 1) + 1 : at].rstrip(b"\r\n")) for at in splits}
    longest = max(map(len, sample.splitlines()), default=0)
    return longest if len(splits) > 1 and widths == {longest} else None


def _unwrapped(data: bytes, width: int) -> bytes:
    """Each full line joined to the next. Empty lines follow, so that line numbers still hold."""

    def join(lines: re.Match[bytes]) -> bytes:
        breaks = lines[0].count(b"\n") if lines[0].endswith(b"\n") else 0
        return lines[0].translate(None, b"\r\n") + b"\n" * breaks

    return re.sub(rb"(?m)^(?:[^\r\n]{%d}\r?\n)++[^\n]*+\n?" % width, join, data)
