"""A path, an upload or a paste, in one form. Compression and encodings end here."""

import codecs
import gzip
import io
import mmap
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO, cast

from ..errors import AscvizError, FileFormatError, Function

MAX_BYTES = 4 << 30
# A pipe and a gzip file state no size, so reading is the only way to find that one is too large.
MAX_STREAM_BYTES = 1 << 30
MAX_FILES = 1_000_000
HEAD_BYTES = 1 << 16

_GZIP = b"\x1f\x8b\x08"
_CONTROLS = bytes([*range(7), *range(14, 27), 127])


@dataclass(frozen=True, eq=False)
class Source:
    """Something that a user brought. Make one with `at` or `of`.

    Attributes:
        name: What messages call it.
        path: Where it lies, unless it was uploaded or pasted.
        held: Its bytes, unless they are read from `path` on demand.
        is_cut_off: Whether it was a gzip file that ends early. It has what came before.
        is_pasted: Whether it came as a string, and so cannot be raw values.
    """

    name: str
    path: Path | None = None
    held: bytes | None = field(default=None, repr=False)
    is_cut_off: bool = False
    is_pasted: bool = False

    @classmethod
    def at(cls, path: object, instead: str = "") -> "Source":
        """A file or folder. `instead` names the function on `av` that takes text or bytes."""
        if isinstance(path, Source):
            return path
        if not isinstance(path, str | os.PathLike) or re.search("[\n\0]", str(path)):
            found = "text of several lines" if isinstance(path, str) else type(path).__name__
            advice = (" For text or bytes, use ", Function(instead), ".") if instead else ()
            raise FileFormatError(f"A path is needed, not {found}.", *advice)
        file = Path(os.path.expanduser(path))
        if not str(path) or not os.path.exists(file):
            raise FileFormatError(f"There is no file {str(path)[:200]!r}. Check the path.")
        source = cls(str(file), file)
        if file.is_dir():
            return source
        if not file.is_file() or file == Path("/dev/stdin"):
            with source.open() as pipe:
                source = replace(source, held=_read_stream(pipe, source.name)[0])
        return source._unpacked()

    @classmethod
    def of(cls, data: object, name: str = "") -> "Source":
        """Pasted text, or the bytes of a file called `name`."""
        if isinstance(data, bytes | bytearray | memoryview):
            return cls(name or "The data", held=bytes(data))._unpacked()
        if not isinstance(data, str):
            raise AscvizError(f"Text or bytes are needed, not {type(data).__name__}.")
        return cls(name or "The text", held=data.encode(errors="replace"), is_pasted=True)

    @property
    def is_folder(self) -> bool:
        return self.path is not None and self.path.is_dir()

    @property
    def suffix(self) -> str:
        """In lower case, and without any .gz."""
        return Path(self.name.lower().removesuffix(".gz")).suffix

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its bytes as a stream, for taking one tensor from a file of any size."""
        if self.held is not None or self.path is None:
            yield io.BytesIO(self.held or b"")
            return
        try:
            with self.path.open("rb") as file:
                yield file
        except OSError as error:
            raise FileFormatError(f"Cannot read {self.name}: {error.strerror}.") from error

    @cached_property
    def size(self) -> int:
        with self.open() as file:
            return file.seek(0, os.SEEK_END)

    @cached_property
    def head(self) -> bytes:
        with self.open() as file:
            return file.read(HEAD_BYTES)

    @cached_property
    def data(self) -> bytes:
        check_size(self.size, self.name)
        with self.open() as file:
            return file.read()

    @cached_property
    def searchable(self) -> bytes:
        """Its bytes for `find` and slices alone, without reading a large file into memory."""
        if self.held is not None or self.size <= HEAD_BYTES:
            return self.data
        with self.open() as file:
            return cast(bytes, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    @cached_property
    def is_text(self) -> bool:
        """Whether its start is nearly free of control characters."""
        start = self.head[:4096]
        controls = len(start) - len(start.translate(None, _CONTROLS))
        return self._is_utf16 or controls <= len(start) // 100

    @cached_property
    def text(self) -> bytes:
        """Its text as UTF-8, with no byte order mark."""
        if self._is_utf16:  # What PowerShell's > writes.
            return self.data.decode("utf-16", "replace").encode()
        return self.data.removeprefix(codecs.BOM_UTF8)

    @cached_property
    def files(self) -> list[Path]:
        """A folder's files at any depth but the hidden ones, with core 2 before core 10."""
        found: list[Path] = []
        for parent, folders, names in os.walk(self.path or ""):
            folders[:] = [name for name in folders if not name.startswith(".")]
            found += (Path(parent, name) for name in names if not name.startswith("."))
            if len(found) > MAX_FILES:
                raise FileFormatError(
                    f"{self.name} has over {MAX_FILES:,} files. Name a folder within it."
                )
        return sorted(found, key=_natural_order)

    def check_whole(self) -> None:
        if self.is_cut_off:
            raise FileFormatError(f"{self.name} is a cut-off or damaged gzip file. Copy it again.")

    @property
    def _is_utf16(self) -> bool:
        # Raw int8 values can begin with the mark too, but they seldom go on as ASCII.
        if not self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return False
        start = self.head.decode("utf-16", "replace").encode("ascii", "ignore")
        return 8 * len(start.translate(None, _CONTROLS)) >= len(self.head) - 2

    def _unpacked(self) -> "Source":
        if not self.head.startswith(_GZIP):
            return self
        with self.open() as file, gzip.GzipFile(fileobj=file) as stream:
            data, is_whole = _read_stream(stream, self.name)
        if not data and not is_whole and not self.name.lower().endswith(".gz"):
            return self  # Raw values that happen to begin so.
        return replace(self, held=data, is_cut_off=not is_whole)


def uploaded(data: str | bytes, name: str = "") -> Source:
    """Pasted text or a file's bytes, to give to any reader in place of a path."""
    return Source.of(data, name)


def check_size(size: int, name: str) -> None:
    """Raise if this many bytes are too many to hold at once."""
    if size > MAX_BYTES:
        raise FileFormatError(
            f"{name} is too large: the limit is {MAX_BYTES >> 30} GiB. Cut out the part that you "
            "need."
        )


def _read_stream(stream: IO[bytes] | gzip.GzipFile, name: str) -> tuple[bytes, bool]:
    """What can be read of a stream, and whether that is all of it."""
    gathered = io.BytesIO()
    try:
        while piece := getattr(stream, "read1", stream.read)(1 << 20):
            gathered.write(piece)
            if gathered.tell() > MAX_STREAM_BYTES:
                raise FileFormatError(
                    f"{name} is too large: the limit is {MAX_STREAM_BYTES >> 30} GiB from a pipe "
                    "or a gzip file. Unpack it into a file, or cut out the part that you need."
                )
    except (EOFError, zlib.error, gzip.BadGzipFile):
        return gathered.getvalue(), False
    return gathered.getvalue(), True


def _natural_order(path: Path) -> list[tuple[int, str]]:
    return [(int(n or -1), text) for n, text in re.findall(r"([0-9]+)|([^0-9]+)", str(path))]
