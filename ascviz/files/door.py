"""Opening a file without knowing what it is."""

from typing import Any

from ..errors import Argument, FileFormatError
from ..hardware import FormatLike
from ..tiling import mentions_tiling
from . import kinds
from .kinds import Content, identify
from .source import Source
from .tensors import tensor_kind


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


def holds_dump(source: Source, dtype: FormatLike | None = None) -> bool:
    """Whether a file that stands for a kernel's values is a dump, and not a tensor."""
    is_untyped_tree = dtype is None and kinds.TREE.test(source)
    return bool(is_untyped_tree) or tensor_kind(source, None, None).holds == "dump"
