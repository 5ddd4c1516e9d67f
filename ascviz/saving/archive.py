"""The container: an .npz whose first member is the JSON header."""

import json
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from ..errors import AscvizError, FileFormatError
from ..files import FINDING_MEMBER, MAX_BYTES, Source, npz_members
from ..hardware import Array

VERSION = 1
MAX_HEADER_BYTES = 128 << 20

# We write no compressed member. These leave room for a user who compresses a file again.
_MAX_RATIO = 20
_FREE_BYTES = 16 << 20


def write_archive(file: IO[bytes], header: dict[str, Any], members: Mapping[str, Array]) -> None:
    text = json.dumps({"version": VERSION, **header}, allow_nan=False, separators=(",", ":"))
    if (
        len(text) > MAX_HEADER_BYTES
        or len(text) + sum(x.nbytes for x in members.values()) > MAX_BYTES
    ):
        raise AscvizError(
            f"This is too large to save. The limits are {MAX_BYTES >> 30} GiB, and about 500,000 "
            "dump records. Take the rows or the records that matter."
        )
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in {
            FINDING_MEMBER: np.frombuffer(text.encode(), np.uint8),
            **members,
        }.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


class Archive:
    """An open file, which gives out no more bytes than its size accounts for."""

    def __init__(self, file: IO[bytes], source: Source) -> None:
        self._name = source.name
        self._room = min(MAX_BYTES, _FREE_BYTES + _MAX_RATIO * source.size)
        listing = zipfile.ZipFile(file)
        self._check_size(sum(info.file_size for info in listing.infolist()), self._room)
        self._check_size(listing.getinfo(f"{FINDING_MEMBER}.npy").file_size, MAX_HEADER_BYTES + 128)
        self._readers = npz_members(file, source.size, source.name)
        self._members: dict[str, Array] = {}
        self.header = json.loads(self._readers[FINDING_MEMBER]().tobytes())
        version = self.header["version"]
        if type(version) is not int or version < 1:
            raise ValueError("it states no version")
        if version > VERSION:
            raise FileFormatError(
                f"{self._name} has version {version} of the format, and this ascviz reads up to "
                f"{VERSION}. Upgrade to ascviz {self._writer}, which saved it."
            )

    def part(self, name: str, offset: int | None, size: int) -> Array:
        """The bytes of a member, or `size` of them from `offset`."""
        self._check_size(size, self._room)
        self._room -= size
        if name not in self._members:
            self._members[name] = self._readers[name]().reshape(-1).view(np.uint8)
        whole = self._members[name]
        return whole if offset is None else whole[offset : offset + size]

    def unknown(self, name: object) -> FileFormatError:
        """The error for a name that is not on our lists."""
        return FileFormatError(
            f"{self._name} names {name!r:.60}, which this ascviz does not open. It says that "
            f"ascviz {self._writer} saved it: if that is newer than yours, upgrade."
        )

    @property
    def _writer(self) -> str:
        return ascii(str(self.header.get("ascviz"))[:30])[1:-1]

    def _check_size(self, size: int, limit: int) -> None:
        if size > limit:
            raise FileFormatError(
                f"{self._name} unpacks to too much. The limits are {MAX_BYTES >> 30} GiB, and "
                f"{_MAX_RATIO} times its size. Ask for the file as ascviz saved it."
            )
