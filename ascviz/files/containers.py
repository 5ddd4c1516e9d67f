"""Raw values, .npy, .npz and .safetensors. Only the tensor that is asked for is read."""

import io
import json
import math
import re
import zipfile
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np

from ..errors import FileFormatError
from ..hardware import FORMATS, Array, Format, get_format
from .source import check_size

# A file's tensors by name, each read when it is called. A lone tensor is named "".
Members = dict[str, Callable[[], Array]]

MAX_HEADER_BYTES = 100 << 20

_PIECE_BYTES = 16 << 20
# ml_dtypes saves E5M2 under a type code that NumPy cannot read back.
_E5M2_CODE = re.compile(rb"'descr': '[<|]f1'")


def read_exactly(file: IO[bytes], count: int, available: int, name: str) -> Array:
    """`count` bytes as a writable array. A header's claim is checked before any allocation."""
    if not 0 <= count <= available:
        raise FileFormatError(
            f"{name} is cut off or damaged: it needs {count:,} bytes of values, and "
            f"{max(available, 0):,} are there. Copy it again."
        )
    check_size(count, name)
    data = np.empty(count, np.uint8)
    for start in range(0, count, _PIECE_BYTES):
        piece = data[start : start + _PIECE_BYTES]
        if file.readinto(piece.data) != len(piece):  # type: ignore[attr-defined]
            raise EOFError("it ends early")
    return data


def unpack(data: Array, format: Format) -> Array:
    """Bytes as values. Those of four bits come two to a byte, low half first."""
    if format.bits == 4:
        data = np.stack([data & 0xF, data >> 4], axis=-1).reshape(*data.shape[:-1], -1)
    return data.view(format.dtype)


def npy_members(file: IO[bytes], size: int, name: str) -> Members:
    return {"": partial(_npy, file, size, name)}


def npz_members(file: IO[bytes], _size: int, name: str) -> Members:
    archive = zipfile.ZipFile(file)

    def read(info: zipfile.ZipInfo) -> Array:
        with archive.open(info) as member:
            return _npy(member, info.file_size, name)

    return {x.filename.removesuffix(".npy"): partial(read, x) for x in archive.infolist()}


def safetensors_members(file: IO[bytes], size: int, name: str) -> Members:
    length = int.from_bytes(file.read(8), "little")
    if length > min(size - 8, MAX_HEADER_BYTES):
        raise EOFError(f"its header would take {length:,} bytes")
    header = json.loads(file.read(length))

    def read(entry: dict[str, Any]) -> Array:
        format = get_format("float4_e2m1" if entry["dtype"] == "F4" else entry["dtype"])
        start, stop = (8 + length + offset for offset in entry["data_offsets"])
        if start < 8 + length or stop - start != format.nbytes(math.prod(entry["shape"])):
            raise ValueError("a tensor's shape does not fit its bytes")
        file.seek(start)
        data = read_exactly(file, stop - start, size - start, name)
        return unpack(data, format).reshape(entry["shape"])

    return {key: partial(read, header[key]) for key in sorted(header) if key != "__metadata__"}


def _npy(file: IO[bytes], size: int, name: str) -> Array:
    try:
        major, _ = np.lib.format.read_magic(file)
        field = file.read(2 if major == 1 else 4)
        header = file.read(min(int.from_bytes(field, "little"), 1 << 16))
        read_header = (
            np.lib.format.read_array_header_1_0
            if major == 1
            else np.lib.format.read_array_header_2_0
        )
        shape, fortran, dtype = read_header(
            io.BytesIO(field + _E5M2_CODE.sub(b"'descr': '|u1'", header))
        )
    except Exception as error:  # NumPy lets tokenizer and syntax errors through.
        raise FileFormatError(f"{name} has a damaged .npy header. Save it again.") from error
    if dtype.hasobject:
        raise FileFormatError(f"{name} holds pickled Python objects. Save a plain array.")
    if min(shape, default=0) < 0 or not dtype.itemsize:
        raise ValueError(f"its shape is {shape}")
    dtype = FORMATS["float8_e5m2"].dtype if _E5M2_CODE.search(header) else dtype
    data = read_exactly(file, math.prod(shape) * dtype.itemsize, size - file.tell(), name)
    return np.asarray(data.view(dtype).reshape(shape, order="F" if fortran else "C"), order="C")
