"""The files of torch.save, read without torch and without running their pickle.

Sources: PyTorch's torch/serialization.py and torch/_utils.py; torch_npu's utils/storage.py.
"""

import math
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from ..errors import AscvizError, FileFormatError
from ..hardware import Array, Format, get_format
from .containers import Members, read_exactly, unpack
from .pickles import Node, describe
from .source import check_size

MAX_NESTING = 16

# Reads `count` bytes from byte `start` of the storage with this key.
Storages = Callable[[str, int, int], Array]

_STORAGE_TYPES = {
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Float": "float32",
    "Double": "float64",
    "Char": "int8",
    "Short": "int16",
    "Int": "int32",
    "Long": "int64",
    "Byte": "uint8",
    "Untyped": "uint8",
    "Bool": "bool",
}
# All of these begin with the storage, the offset, the shape and the strides.
_STRIDED = ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3", "_rebuild_npu_tensor")
# The first argument of these is the tensor.
_WRAPPERS = (
    *("_rebuild_parameter", "_rebuild_parameter_with_state"),
    "_rebuild_device_tensor_from_cpu_tensor",
)


def torch_members(file: IO[bytes], size: int, name: str) -> Members:
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    saved, storages = _open_zip(file, name) if is_zip else _open_stream(file, size, name)
    return {
        ".".join(path): partial(_array, tensor, storages, name)
        for path, tensor in _tensors(saved, (), set())
    }


def _open_zip(file: IO[bytes], name: str) -> tuple[Any, Storages]:
    archive = zipfile.ZipFile(file)
    members = {info.filename.partition("/")[2]: info for info in archive.infolist()}
    if "data.pkl" not in members or "constants.pkl" in members:
        raise FileFormatError(f"{name} is a zip archive that torch.save did not write.")
    if "byteorder" in members and archive.open(members["byteorder"]).read(3) == b"big":
        raise FileFormatError(f"{name} is from a big-endian host. Save it as .npy there.")

    def read(key: str, start: int, count: int) -> Array:
        info = members[f"data/{key}"]
        with archive.open(info) as member:
            member.seek(start)
            return read_exactly(member, count, info.file_size - start, name)

    check_size(members["data.pkl"].file_size, name)
    with archive.open(members["data.pkl"]) as pickle:
        return describe(pickle), read


def _open_stream(file: IO[bytes], size: int, name: str) -> tuple[Any, Storages]:
    """The format before torch 1.6: five pickles, then each storage after its length."""
    _magic, _version, _host, saved, keys = (describe(file) for _ in range(5))
    stored = (x.args[0] for _, x in _tensors(saved, (), set()) if x.args)
    widths = {x.args[2]: _storage_format(x).dtype.itemsize for x in stored}
    spans = {}
    for _, key in keys.items:
        length = int.from_bytes(file.read(8), "little") * widths[key]
        spans[key] = file.tell(), min(length, size - file.tell())
        file.seek(length, 1)

    def read(key: str, start: int, count: int) -> Array:
        first, length = spans[key]
        file.seek(first + start)
        return read_exactly(file, count, length - start, name)

    return saved, read


def _tensors(
    value: Any, path: tuple[str, ...], seen: set[int]
) -> Iterator[tuple[tuple[str, ...], Node]]:
    """Every tensor in a saved object, with the keys that lead to it."""
    if isinstance(value, Node) and _function(value).startswith("_rebuild") and value.args:
        yield path, _unwrapped(value)
    elif isinstance(value, Node | tuple) and id(value) not in seen and len(path) < MAX_NESTING:
        seen.add(id(value))
        if isinstance(value, tuple):
            items = list(enumerate(value))
        else:
            # A named tuple has its fields as arguments, and any other object as its state.
            state = value.state.items if isinstance(value.state, Node) else []
            items = [*value.items, *state, *enumerate(value.args or ())]
        for index, (key, item) in enumerate(items):
            label = key if isinstance(key, str | int) else index
            yield from _tensors(item, (*path, str(label)), seen)


def _function(node: Node) -> str:
    return node.name.rpartition(".")[2]


def _unwrapped(tensor: Node) -> Node:
    """The plain tensor inside a parameter, or inside one that has attributes."""
    for _ in range(MAX_NESTING):
        args = tensor.args or ()
        if _function(tensor) in _WRAPPERS:
            tensor = args[0]
        elif _function(tensor).startswith("_rebuild_from_type"):
            tensor = Node(args[0].name, args[2])
    return tensor


def _storage_format(storage: Node) -> Format:
    stated = _function((storage.args or ())[1]).removesuffix("Storage")
    return get_format(_STORAGE_TYPES.get(stated, stated))


def _array(tensor: Node, storages: Storages, name: str) -> Array:
    refusal = FileFormatError(
        f"{name} holds a tensor that is not plain: sparse, quantised, complex, negated lazily or "
        "without data. Save a dense, real tensor.cpu().clone()."
    )
    if _function(tensor) not in _STRIDED:
        raise refusal
    storage, offset, shape, strides, *rest = tensor.args or ()
    flags = [key for each in rest if isinstance(each, Node) for key, _ in each.items]
    stated = rest[2].name if _function(tensor) == "_rebuild_tensor_v3" else None
    is_packed = stated == "torch.float4_e2m1fn_x2"
    try:
        format = get_format("uint8" if is_packed else stated or _storage_format(storage))
    except AscvizError:
        raise refusal from None
    if "neg" in flags:
        raise refusal
    if not all(type(n) is int and n >= 0 for n in (offset, *shape, *strides)):
        raise ValueError("a tensor's shape or strides are not whole numbers")

    width, count = format.dtype.itemsize, math.prod(shape)
    check_size(count * width, name)
    last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    data = storages(storage.args[2], offset * width, (last + 1) * width if count else 0)
    view = np.ndarray(shape, format.dtype, data, strides=[stride * width for stride in strides])
    array = np.asarray(view, order="C")
    return unpack(np.atleast_1d(array), get_format("float4_e2m1")) if is_packed else array
