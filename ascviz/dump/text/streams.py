"""Taking log prefixes off lines, and sorting the lines by the process that wrote them."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO

import numpy as np

from ...hardware import Array
from .cleaning import line_blocks
from .headers import find_word
from .prefixes import CLOCK, PLOG_VALUES, prefix_in_use, writer_name

_MORE_ROWS = re.compile(rb"[-\d.,\[\]naif]*\s*")
_PLAIN_HEADER = re.compile(rb"(?:^|\n)(?:\[AI[CV] Block \d+\] )?DumpTensor: desc=\Z")
_LONGEST_PLAIN = 40
# The start of a line from within a list, which no prefix is like.
_LIST_GOES_ON = re.compile(rb"\[?-?[\d.]++,")


@dataclass
class Stream:
    """The lines of one writer.

    Attributes:
        numbers: The number that each line has in the file. None if this is the whole file.
    """

    data: bytes
    source: str = ""
    plog: bool = False
    numbers: Sequence[int] | None = None

    @cached_property
    def _breaks(self) -> Array:
        return np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord("\n"))

    def line_at(self, offset: int) -> int:
        """The file's line number for an offset in this stream."""
        index = int(self._breaks.searchsorted(offset))
        return (
            index + 1 if self.numbers is None else self.numbers[min(index, len(self.numbers) - 1)]
        )


def split_streams(data: bytes) -> list[Stream]:
    """One stream for each rank or process that the prefixes tell apart."""
    prefix = prefix_in_use(data, _odd_headers(data))
    if prefix is None:
        return [Stream(data)]
    sorter = _Sorter(prefix)
    for block in line_blocks(data):
        sorter.add_block(block)
    return sorter.streams(cut=not data.endswith(b"\n"))


def _odd_headers(data: bytes) -> Iterator[int]:
    """The offsets of headers that may have a prefix before them."""
    at = find_word(data)
    if at < 0:
        yield from (at for word in (b"=== [TPRINT", b"0000 : ") if (at := data.find(word)) > 0)
    while at >= 0:
        end = at + len(b"DumpTensor: desc=")
        if not _PLAIN_HEADER.search(data, max(0, end - _LONGEST_PLAIN), end):
            yield at
        at = find_word(data, at + 1)


class _Lines:
    """A stream as it grows. A plog body in parts stays open until its brackets balance."""

    def __init__(self) -> None:
        self.text, self.numbers = BytesIO(), array("I")
        self.depth = self.part = 0

    def add(self, number: int, line: bytes) -> None:
        self.text.write(line + b"\n")
        self.numbers.append(number)

    def drop_line_end(self) -> None:
        self.text.truncate(self.text.seek(max(0, self.text.tell() - 1)))

    def add_values(self, number: int, line: bytes, part: int) -> None:
        if part > 1 and part == self.part + 1:
            # Parts are cut anywhere, even inside a number.
            self.drop_line_end()
            self.text.write(line + b"\n")
        elif part > 1:
            self.add(number, b"DumpTensor part missing")
            self.depth = self.part = 0
            return
        else:
            self.depth = 0
            self.add(number, line)
        self.part = part
        if part or line.lstrip().startswith(b"[["):
            self.depth += line.count(b"[") - line.count(b"]")


class _Sorter:
    def __init__(self, prefix: re.Pattern[bytes]) -> None:
        self._prefix, self._count = prefix, 0
        self._streams: dict[tuple[bytes, bytes | None], _Lines] = {}
        # Where a line without a prefix goes: the rows of an open plog body, else the last header.
        self._open: _Lines | None = None
        self._bare = self._last = self._stream(b"", None)

    def _stream(self, writer: bytes, thread: bytes | None) -> _Lines:
        if (writer, thread) not in self._streams:
            self._streams[writer, thread] = _Lines()
        return self._streams[writer, thread]

    def add_block(self, block: bytes) -> None:
        # Most lines go on with a list, behind a prefix seen before but for the time in it.
        known: dict[bytes, _Lines] = {}
        clock = after_clock = start = 0
        lines = block.removesuffix(b"\n").split(b"\n")
        for number, line in enumerate(lines, self._count + 1):
            stream = known.get(line[:clock] + line[after_clock:start])
            if stream and not stream.depth and _LIST_GOES_ON.match(line, start):
                stream.add(number, line[start:])
                self._last, self._open = stream, None
                continue
            found = self._prefix.match(line)
            assert found
            self._add(number, line[found.end() :], *found.groups())
            values = PLOG_VALUES.match(line, found.end()) or found
            if (
                any(found.groups())
                and _LIST_GOES_ON.match(line, values.end())
                and not self._last.part
            ):
                start, time = values.end(), CLOCK.search(line, 0, values.end())
                clock, after_clock = time.span() if time else (0, 0)
                known[line[:clock] + line[after_clock:start]] = self._last
        self._count += len(lines)

    def _add(
        self, number: int, line: bytes, writer: bytes | None, pid: bytes | None, tid: bytes | None
    ) -> None:
        if pid is None and self._open and self._open.depth > 0 and _MORE_ROWS.fullmatch(line):
            self._open.add(number, line.rstrip())
            self._open.depth += line.count(b"[") - line.count(b"]")
            return
        self._open = None
        if writer or pid:
            stream = self._stream(writer_name(writer or b""), pid and b"%s/%s" % (pid, tid))
        else:
            stream = self._bare
        if b"DumpTensor" in line:
            if values := PLOG_VALUES.search(line):
                stream.add_values(number, line[values.end() :].rstrip(), int(values[1] or 0))
                self._open = self._last = stream
                return
            stream.part = 0
            if pid is None:
                stream = self._bare = stream if writer else self._stream(b"", None)
        elif pid and stream.part and stream.depth > 0:
            return  # Another message between two parts.
        stream.add(number, line.removeprefix(b"PrintInfo: "))
        self._last = stream

    def streams(self, cut: bool) -> list[Stream]:
        if cut:
            self._last.drop_line_end()
        texts = {
            key: lines.text.getvalue() for key, lines in self._streams.items() if lines.numbers
        }
        threads = [thread for (_, thread), text in texts.items() if thread and b"DumpT" in text]
        pids = Counter(thread.partition(b"/")[0] for thread in threads)
        streams = []
        for (writer, thread), text in texts.items():
            source = writer.decode(errors="replace")
            if thread and len(threads) > 1:
                pid = thread.partition(b"/")[0]
                source = f"{source} pid {(thread if pids[pid] > 1 else pid).decode()}".strip()
            numbers = self._streams[writer, thread].numbers
            streams.append(Stream(text, source, bool(thread), numbers))
        return streams
