"""Opening a file without knowing what it is."""

import os
from collections.abc import Callable
from typing import Any

from ..dump import Dump
from ..errors import Argument, FileFormatError
from ..hardware import Array, FormatLike
from ..tiling import mentions_tiling
from . import kinds
from .dumps import read_dump
from .kinds import Content, identify
from .source import Source
from .tensors import CONTAINERS, Shape, load_tensor, tensor_kind
from .tilings import read_tiling

# The reader of each content, and the keywords that it takes.
_READERS: dict[Content, tuple[Callable[..., object], tuple[str, ...]]] = {
    "tensor": (load_tensor, ("dtype", "shape", "key")),
    "dump": (read_dump, ()),
    "tiling": (read_tiling, ("chip", "dtype", "out_dtype", "index")),
}


def content_of(source: Source, **options: Any) -> Content:
    """What a source holds. A shape or a key in `options` says that it is meant as a tensor."""
    kind = identify(source)
    if not source.is_folder and ({"dtype", "shape"} <= set(options) or "key" in options):
        return "tensor"
    if kind.holds is None:
        raise kind.refusal(source, "a tensor, a dump or a tiling")
    if kind is kinds.TABLE and mentions_tiling(source.text.decode(errors="replace")):
        return "tiling"  # The struct's 50 words.
    if kind is kinds.RAW and "dtype" not in options and source.suffix not in kinds.TENSOR_SUFFIXES:
        raise FileFormatError(
            f"{source.name} has no dump header and no tiling in it. For a raw tensor, give ",
            *(Argument("dtype", python="dtype="), " and ", Argument("shape", python="shape="), "."),
        )
    return kind.holds


def read_any(path: str | os.PathLike[str] | Source, **options: Any) -> tuple[Any, dict[str, Any]]:
    """The tensor, dump or tiling in a file, and those options that its reader did not take."""
    source = Source.at(path)
    read, keywords = _READERS.get(content_of(source, **options), _READERS["tensor"])
    taken = {name: options.pop(name) for name in keywords if name in options}
    return read(source, **taken), options


def holds_dump(source: Source, dtype: FormatLike | None = None) -> bool:
    """Whether a file that stands for a kernel's values is a dump, and not a tensor."""
    is_untyped_tree = dtype is None and kinds.TREE.test(source)
    return bool(is_untyped_tree) or tensor_kind(source, None, None).holds == "dump"


def read_output(
    path: str | os.PathLike[str] | Source,
    dtype: FormatLike | None = None,
    shape: Shape | None = None,
) -> Dump | Array:
    """A kernel's output: a dump, or a tensor. Only values that have no shape take `shape`."""
    source = Source.at(path)
    if holds_dump(source, dtype):
        return read_dump(source)
    return read_matrix(source, dtype, shape)


def read_matrix(
    path: str | os.PathLike[str] | Source,
    dtype: FormatLike | None = None,
    shape: Shape | None = None,
) -> Array:
    """A tensor. Only values that have no shape take `shape`."""
    source = Source.at(path)
    has_shape = identify(source) in CONTAINERS
    return load_tensor(source, dtype, None if has_shape else shape)
