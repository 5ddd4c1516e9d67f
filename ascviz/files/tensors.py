"""Reading tensors from the files that test scripts and frameworks write."""

import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import IO, TypeVar

import numpy as np

from ..errors import Argument, AscvizError, FileFormatError, Function, check_int
from ..hardware import FORMATS, Array, Format, FormatLike, get_format
from . import kinds
from .containers import Members, npy_members, npz_members, read_exactly, safetensors_members, unpack
from .kinds import TENSOR_SUFFIXES, Kind, identify
from .printed import printed_tensors
from .source import Source
from .tables import read_table
from .torch_files import torch_members

T = TypeVar("T")
Shape = int | Sequence[int]

# The kinds that state their tensors' types and shapes.
CONTAINERS: dict[Kind, Callable[[IO[bytes], int, str], Members]] = {
    kinds.NPY: npy_members,
    kinds.NPZ: npz_members,
    kinds.PROBE: npz_members,
    kinds.FINDING: npz_members,
    kinds.SAFETENSORS: safetensors_members,
    kinds.TORCH: torch_members,
}
RAW_SUFFIXES = (".bin", ".raw", ".dat", "")

_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".log", ".json")
_MAX_LISTED = 12
_NUMPY_FLOATS = "float16", "float32", "hf32", "float64"
# What an archive, a header or a pickle raises where its structure is not what it claims.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError),
)


def load_tensor(
    path: str | os.PathLike[str] | Source,
    dtype: FormatLike | None = None,
    shape: Shape | None = None,
    *,
    key: str | None = None,
) -> Array:
    """Read one tensor from a raw .bin, .npy, .npz, .safetensors, .pt, CSV or printed text.

    Nothing is converted: the result has the file's bits. Text whose digits are too few for that
    gives a warning. No file can run code, and a .pt file needs no torch.

    Args:
        path: The file, which may be gzipped.
        dtype: Needed for a raw file, and for 8-bit floats that NumPy saved without a type.
            It also names the type that text was written from, and the float type of values saved
            as integers of the same width, such as bfloat16 saved as uint16. 4-bit values are
            unpacked, low half first.
        shape: The shape to give the values, in row-major order. One extent may be -1.
            Without it a raw file is flat.
        key: The tensor's name, in a file that holds several. Printed ones are "0", "1", ...

    Raises:
        FileFormatError: If the file is damaged, is something else, or does not fit the arguments.
    """
    source = Source.at(path, "parse_tensor")
    format = None if dtype is None else get_format(dtype)
    extents = None if shape is None else _extents(shape)
    name, kind = source.name, tensor_kind(source, format, extents)
    source.check_whole()
    if kind in CONTAINERS:
        with _members(source, kind) as members:
            array = _typed(
                _choose(members, name, None if kind is kinds.NPY else key)(), format, name
            )
    elif kind is kinds.PRINTED:
        array = _choose(printed_tensors(source.text, name), name, key)().array(format, name)
    elif key is not None and kind in (kinds.TABLE, kinds.RAW):
        raise FileFormatError(f"{name} has no named tensors. Leave {key!r} out.")
    elif kind is kinds.TABLE:
        array = read_table(source.text, name, (extents and math.prod(extents)) or None).array(
            format, name
        )
    elif kind is kinds.RAW:
        array = _raw(source, format)
    else:
        raise _refusal(source, kind)
    return array if extents is None else _reshaped(array, extents, name)


def parse_tensor(
    data: str | bytes,
    name: str = "",
    dtype: FormatLike | None = None,
    shape: Shape | None = None,
    *,
    key: str | None = None,
) -> Array:
    """`load_tensor` for pasted text, or for the bytes of a file called `name`."""
    return load_tensor(Source.of(data, name), dtype, shape, key=key)


def tensor_names(path: str | os.PathLike[str] | Source) -> list[str]:
    """The keys that `load_tensor` can be given. A file with one unnamed tensor has none."""
    source = Source.at(path)
    kind = identify(source)
    if kind is kinds.PRINTED:
        return list(printed_tensors(source.text, source.name))
    if kind not in CONTAINERS:
        return []
    with _members(source, kind) as members:
        return [name for name in members if name]


def states_type(source: Source) -> bool:
    """Whether a tensor file can be read without being told its type."""
    return tensor_kind(source, None, None) is not kinds.RAW


def tensor_kind(source: Source, format: Format | None, extents: Sequence[int] | None) -> Kind:
    """What a file is, given that it is meant as a tensor. Raw values can look like anything."""
    kind = identify(source)
    if kind in CONTAINERS or kind in (kinds.FOLDER, kinds.MSPROBE) or source.is_pasted:
        return kind
    if kind is kinds.TREE:
        return kinds.RAW if source.suffix == ".bin" else kinds.TABLE
    fits = format and extents and format.nbytes(math.prod(extents)) == source.size
    is_named_raw = source.suffix in RAW_SUFFIXES
    if kind is kinds.TILING_BLOB or (fits and is_named_raw and source.suffix):
        return kinds.RAW
    if kind in (kinds.TABLE, kinds.PRINTED):
        if source.suffix not in (".bin", ".raw"):
            return kind
        kind = kinds.TEXT
    if source.suffix in _TEXT_SUFFIXES:
        return kinds.TABLE if kind is kinds.TEXT and source.suffix in (".csv", ".tsv") else kind
    has_lines = b"\n" in source.head[:4096] and source.head[:4096].isascii()
    is_unclear = kind is kinds.TEXT and source.size and not has_lines
    return kinds.RAW if is_unclear or (fits and is_named_raw) else kind


@contextmanager
def _members(source: Source, kind: Kind) -> Iterator[Members]:
    with source.open() as file:
        try:
            yield CONTAINERS[kind](file, source.size, source.name)
        except AscvizError:
            raise
        except _DAMAGE as error:
            raise FileFormatError(
                f"{source.name} is cut off or damaged ({error}). Copy it again."
            ) from error


def _refusal(source: Source, kind: Kind) -> FileFormatError:
    name = source.name
    if kind is kinds.MSPROBE:
        return kind.refusal(source, "a tensor")
    if kind is kinds.FOLDER:
        advice = f"{name} is a folder. Name a file in it, or use "
        return FileFormatError(advice, Function("read_dump"), ".")
    if not source.size:
        return FileFormatError(f"{name} is empty. Check that the program that writes it finished.")
    if source.suffix in RAW_SUFFIXES and not source.is_pasted:
        both = Argument("dtype"), " and ", Argument("shape"), "."
        found = kind.refusal(source, "a tensor") if kind is not kinds.TEXT else f"{name} is text."
        return FileFormatError(found, " If it really is raw values, give both ", *both)
    if kind is kinds.TEXT:
        return FileFormatError(
            f"{name} is text, with no table of numbers and no printed tensor in it. A table has "
            "only numbers below its titles."
        )
    return kind.refusal(source, "a tensor")


def _raw(source: Source, format: Format | None) -> Array:
    name, size = source.name, source.size
    if source.suffix in TENSOR_SUFFIXES + _TEXT_SUFFIXES:
        raise FileFormatError(
            f"{name} does not begin as a {source.suffix} file does. It is damaged, or it is raw "
            "data: then name it .bin, and give its type and shape."
        )
    if format is None:
        raise FileFormatError(
            f"{name} is {size:,} raw bytes, and states no type. Give it, as in ",
            Argument("dtype", "float16"),
            ". The script that wrote it has the type and the shape.",
        )
    if size % format.dtype.itemsize:
        raise FileFormatError(
            f"{name} has {size:,} bytes, which is no whole number of {format} values. "
            "It is cut off, or has another dtype."
        )
    with source.open() as file:
        return unpack(read_exactly(file, size, size, name), format)


def _extents(shape: object) -> tuple[int, ...]:
    listed = [shape] if isinstance(shape, Integral) else shape
    if not isinstance(listed, Iterable) or isinstance(listed, str):
        raise AscvizError(f"shape must be whole numbers, such as (128, 256), not {shape!r}.")
    extents = tuple(check_int("Each extent of shape", extent, -1) for extent in listed)
    if extents.count(-1) > 1 or len(extents) > 32:
        raise AscvizError(f"shape may have at most 32 extents, and one -1, but it is {shape!r}.")
    return extents


def _reshaped(array: Array, extents: tuple[int, ...], name: str) -> Array:
    if array.ndim == len(extents) > 1 and any(
        e not in (-1, n) for e, n in zip(extents, array.shape, strict=True)
    ):
        raise FileFormatError(
            f"{name} states the shape {array.shape}, not {extents}. Leave ",
            Argument("shape"),
            " out, and transpose or reshape the result if you mean to.",
        )
    try:
        return array.reshape(extents)
    except (ValueError, OverflowError) as error:
        count, hint = math.prod(extents), "Check both, and that the file is whole."
        if count > 0 and array.nbytes % count == 0 and array.nbytes // count in (1, 2, 4, 8):
            hint = f"A {array.nbytes // count}-byte dtype would fit."
        raise FileFormatError(
            f"{name} holds {array.size:,} {get_format(array.dtype)} values ({array.nbytes:,} "
            f"bytes), which do not make the shape {extents}. {hint}"
        ) from error


def _typed(array: Array, format: Format | None, name: str) -> Array:
    """The array in the format that the file states, or that `format` names for untyped bits."""
    width = array.dtype.itemsize
    if array.dtype.kind == "V" and array.dtype.type is np.void and not array.dtype.names:
        # bfloat16 is the only two-byte type that NumPy saves this way.
        format = format or (FORMATS["bfloat16"] if width == 2 else None)
        if format is None or format.dtype.itemsize != width:
            raise FileFormatError(
                f"{name} holds {width}-byte values without a type, as NumPy saves bfloat16 and "
                "8-bit floats. Give a type of that width, such as ",
                Argument("dtype", "float8_e4m3fn"),
                " for one byte.",
            )
        return array.view(format.dtype)
    try:
        stated = get_format(array.dtype)
    except AscvizError as error:
        raise FileFormatError(f"{name} holds {array.dtype}, not real numbers.") from error
    array = array.astype(stated.dtype, copy=False)
    if format is None or format.dtype == stated.dtype:
        return array
    foreign = format.dtype.kind not in "iub" and format.name not in _NUMPY_FLOATS
    if stated.is_integer and foreign and format.dtype.itemsize == width:
        return array.view(format.dtype)
    raise FileFormatError(
        f"{name} holds {stated}, not {format}. Leave ",
        Argument("dtype"),
        " out, and convert with av.cast if you mean to.",
    )


def _choose(tensors: Mapping[str, T], name: str, key: str | None) -> T:
    if key is None and len(tensors) == 1:
        return next(iter(tensors.values()))
    if isinstance(key, str) and key in tensors:
        return tensors[key]
    if not tensors:
        raise FileFormatError(f"{name} holds no tensor. Check the script that wrote it.")
    listed = ", ".join(map(repr, list(tensors)[:_MAX_LISTED]))
    more = ", ..." if len(tensors) > _MAX_LISTED else ""
    problem = f"holds {len(tensors):,} tensors" if key is None else f"has no tensor {key!r}"
    raise FileFormatError(
        f"{name} {problem}. Choose with ", Argument("key", python="key="), f" from {listed}{more}."
    )
