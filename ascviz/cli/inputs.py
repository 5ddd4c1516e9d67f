"""Reading the tensors, dumps and tilings that a command line names."""

import math
import re
from argparse import Namespace
from typing import Any

from ..dump import Dump, Record
from ..errors import Argument, AscvizError, check_choice
from ..files import Source, holds_dump, load_tensor, read_dump, read_tiling, states_type
from ..hardware import Array, get_format
from ..tiling import Tiling
from .arguments import Input

_NUMBERED = ("core", "desc", "occurrence")
_NAMED = ("position", "core_type", "source")
_TYPES_OF_WIDTH = {
    1: ("int8", "an FP8 type"),
    2: ("float16", "bfloat16"),
    4: ("float32", "int32"),
    8: ("float64", "int64"),
}


def chosen_records(dump: Dump, source: Input) -> Dump:
    """The records that FILE:5 or FILE:desc=3,core=0 picks. A repeated name takes either value."""
    if not source.part:
        return dump
    if re.fullmatch(r"[0-9]{1,18}", source.part):
        index = int(source.part)
        chosen = dump[index : index + 1]
    else:
        wanted: dict[str, Any] = {}
        for name, _, value in (term.strip().partition("=") for term in source.part.split(",")):
            check_choice("A record's field", name, _NUMBERED + _NAMED)
            is_number = name in _NUMBERED and re.fullmatch(r"[0-9]{1,18}", value)
            wanted.setdefault(name, []).append(int(value) if is_number else value)
        chosen = dump.select(**wanted)
    if not chosen:
        raise AscvizError(f"No record matches {source}. `ascviz dump` lists the {len(dump):,}.")
    return chosen


def only_record(found: Array | Dump, source: Input) -> Array | Record:
    """An array as it is, or the one record of a dump."""
    if not isinstance(found, Dump):
        return found
    if len(found) != 1:
        raise AscvizError(
            f"{source} has {len(found):,} records, and one is needed. Pick it by its number in "
            f"`ascviz dump`, as in {source.path}:0, or as in {source.path}:desc=3,core=0."
        )
    return found[0]


def read_values(
    source: Input,
    dtype: str | None,
    option: str,
    *,
    raw_only: bool = False,
    shape: tuple[int, ...] | None = None,
) -> Array | Dump:
    """A tensor, or a dump's records.

    Args:
        dtype: The tensor's type, which the flag `option` gives.
        raw_only: `dtype` is another file's, so a file that states its own type may differ.
        shape: Settles what a file leaves open, such as whether a table's first row is labels.
    """
    file = Source.at(source.path)
    if holds_dump(file):
        return chosen_records(read_dump(file), source)
    try:
        dtype = None if raw_only and states_type(file) else dtype
        return load_tensor(file, dtype, key=source.part or None)
    except AscvizError as error:
        if shape and "shape" in error.arguments:
            return load_tensor(file, dtype, shape, key=source.part or None)
        own = option.removeprefix("--").replace("-", "_")
        raise error.renamed(dtype=own) from error


def check_width(values: Array, count: int, source: Input, argument: str) -> None:
    """Raise if a flat file would hold `count` values in a type of another width."""
    width, rest = divmod(values.nbytes, max(count, 1))
    states_type = source.path.suffix in (".npy", ".npz", ".pt", ".safetensors")
    if values.size == count or rest or width not in _TYPES_OF_WIDTH or states_type:
        return
    usual, other = _TYPES_OF_WIDTH[width]
    raise AscvizError(
        f"{source} has {values.size:,} {values.dtype} values, but {count:,} are needed. Its size "
        f"fits {count:,} values of {usual} or {other}, so give its type, as in ",
        Argument(argument, usual),
        ". Otherwise, check the shape, and that both files are whole.",
    )


def shaped(array: Array, shape: tuple[int, ...], source: Input) -> Array:
    """Flat values in a shape. An array that has a shape of its own must have this one."""
    if array.ndim <= 1 and array.size == math.prod(shape):
        return array.reshape(shape)
    if array.squeeze().shape != tuple(extent for extent in shape if extent != 1):
        raise AscvizError(
            f"{source} has {' x '.join(map(str, array.shape))} {get_format(array.dtype)} values, "
            f"but {' x '.join(map(str, shape))} are needed. Check the shape, the type and any "
            "transpose, and that the file is whole."
        )
    return array.reshape(shape)


def given_tiling(args: Namespace, **context: Any) -> Tiling | None:
    """The tiling that --tiling names."""
    if args.tiling is None:
        return None
    return read_tiling(args.tiling.path, args.chip, index=args.index, **context)
