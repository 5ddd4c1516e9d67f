"""Taking log prefixes off lines, and sorting the lines by the process that wrote them."""

import re
from array import array
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import NamedTuple

import numpy as np

from ...hardware import Array
from .cleaning import LINE_BLOCK, line_blocks
from .offsets import Text
from .prefixes import PLOG_LEAD, PLOG_VALUES, prefix_in_use, writer_name

_MORE_ROWS = re.compile(rb"[-\d.,\[\]naif]*\s*")
_LIST_GOES_ON = b", ", b", \r"
_MAX_UNIFORM = 64


class Marks(NamedTuple):
    """Where "DumpHead" and "DumpTensor" stand.

    Attributes:
        native: For each of `tensors`, whether it begins as the printer's headers do.
        plain: Whether it also starts its line, but for the core's label.
    """

    heads: Array
    tensors: Array
    native: Array
    plain: Array


def _marks(text: Text, start: int, end: int) -> Marks:
    found = text.find(b"D", start, min(end, len(text.data)))
    is_tensor = text.has(found + 1, b"umpTenso")
    others, tensors = found[~is_tensor], found[is_tensor]
    native = text.has(tensors + 9, b"r: desc=")
    plain = text.char(tensors - 1) == ord("\n")
    inner = tensors[~plain]
    digits = 1 + (text.char(inner - 4) != ord(" ")) * (1 + (text.char(inner - 5) != ord(" ")))
    label = inner - len(b"\n[AIC Block ] ") - digits
    plain[~plain] = text.has(label, b"\n[AIC Bl") | text.has(label, b"\n[AIV Bl")
    return Marks(others[text.has(others, b"DumpHead")], tensors, native, plain & native)


@dataclass
class Stream:
    """The lines of one writer.

    Attributes:
        numbers: The number that each line has in the file. None if this is the whole file.
    """

    text: Text
    source: str = ""
    plog: bool = False
    numbers: Array | None = None

    @cached_property
    def marks(self) -> Marks:
        # Block by block, so that each test finds the text still in the cache.
        ends = range(LINE_BLOCK, len(self.text.data) + LINE_BLOCK + 1, LINE_BLOCK)
        blocks = [_marks(self.text, end - LINE_BLOCK, end) for end in ends]
        return Marks(*map(np.concatenate, zip(*blocks, strict=True)))

    @cached_property
    def _breaks(self) -> Array:
        return self.text.find(b"\n")

    def line_at(self, offsets: Array | int) -> Array:
        """The file's line numbers for offsets in this stream."""
        index = np.searchsorted(self._breaks, offsets)
        return np.asarray(
            index + 1 if self.numbers is None else self.numbers.take(index, mode="clip")
        )


def split_streams(data: bytes) -> list[Stream]:
    """One stream for each rank or process that the prefixes tell apart."""
    whole = Stream(Text(data))
    prefix = prefix_in_use(data, _odd_headers(whole))
    if prefix is None:
        return [whole]
    sorter, number = _Sorter(), 0
    for block in line_blocks(data):
        number += sorter.add_uniform(number, block, prefix) or sorter.add_each(
            number, block, prefix
        )
    return sorter.streams(cut=not data.endswith(b"\n"))


def _odd_headers(whole: Stream) -> list[int]:
    """The offsets of headers that may have a prefix before them."""
    if len(whole.marks.tensors):
        return list(whole.marks.tensors[~whole.marks.plain].tolist())
    return [at for word in (b"=== [TPRINT", b"0000 : ") if (at := whole.text.data.find(word)) > 0]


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
    def __init__(self) -> None:
        self._streams: dict[tuple[bytes, bytes | None], _Lines] = {}
        # Where a line without a prefix goes: the rows of an open plog body, else the last header.
        self._open: _Lines | None = None
        self._bare = self._last = self._stream(b"", None)

    def _stream(self, writer: bytes, thread: bytes | None) -> _Lines:
        if (writer, thread) not in self._streams:
            self._streams[writer, thread] = _Lines()
        return self._streams[writer, thread]

    def add_each(self, before: int, block: bytes, prefix: re.Pattern[bytes]) -> int:
        """Add a block line by line, and return the number of lines."""
        lines = block.removesuffix(b"\n").split(b"\n")
        head, tail, start = b"", b"", 0
        for number, line in enumerate(lines, before + 1):
            # Most of a plog goes on with a list, behind a prefix that differs only in its time.
            is_listing = line.endswith(_LIST_GOES_ON)
            if head and is_listing and line.startswith(head) and line.endswith(tail, 0, start):
                self._last.add(number, line[start:])
                continue
            found, head = prefix.match(line), b""
            assert found
            self._add(number, line[found.end() :], *found.groups())
            if is_listing and found[2] and (lead := PLOG_LEAD.match(line, found.end(2))):
                head, tail, start = line[: lead.start(1)], lead[2], lead.end()
        return len(lines)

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

    def add_uniform(self, number: int, block: bytes, prefix: re.Pattern[bytes]) -> int:
        """Add a block whose lines all have one of a few fixed prefixes, as torchrun's have.

        Returns the number of lines, or 0 if it is not such a block.
        """
        if not block.endswith(b"\n") or PLOG_VALUES.search(block):
            return 0
        text = Text(block)
        ends = text.find(b"\n") + 1
        starts, pending = np.append(0, ends[:-1]), np.arange(len(ends))
        writers: dict[bytes, tuple[bytes, Array]] = {}
        while len(pending):
            found = prefix.match(block, starts[pending[0]])
            if not found or not found[1] or found[0] != found[1] or len(writers) == _MAX_UNIFORM:
                return 0
            literal, name = found[0].rstrip(), writer_name(found[1])
            same = text.has(starts[pending], literal)
            last = prefix.match(block, starts[pending[same][-1]])
            if name in writers or not last or last[0].rstrip() != literal:
                return 0
            writers[name], pending = (literal, pending[same]), pending[~same]
        for name, (literal, lines) in writers.items():
            firsts = text.skip(starts[lines] + len(literal), b" ")
            stream = self._bare = self._stream(name, None)
            stream.text.write(text.join(firsts, ends[lines]))
            stream.numbers.frombytes((lines + number + 1).astype(np.uintc).tobytes())
        self._open = None
        return len(ends)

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
            numbers = np.frombuffer(self._streams[writer, thread].numbers, np.uintc)
            streams.append(Stream(Text(text), source, bool(thread), numbers))
        return streams
