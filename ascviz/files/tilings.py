"""Opening tiling data in whatever form it has."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..errors import Argument, FileFormatError, Function, check_int
from ..hardware import ChipLike, FormatLike
from ..origin import recorded
from ..tiling import Tiling, holds_struct, tilings_in
from . import kinds
from .source import Source

MAX_BYTES = 256 << 20

TilingData: TypeAlias = str | bytes | bytearray | memoryview | Mapping[str, Any] | Sequence[int]


@recorded("parse_tiling", unkept=["source"])
def parse_tiling(
    source: TilingData | Source,
    chip: ChipLike | None = None,
    dtype: FormatLike | None = None,
    out_dtype: FormatLike | None = None,
    *,
    index: int | None = None,
    **context: Any,
) -> Tiling:
    """Read a tiling from a dict, pasted text, int32 words or the struct's bytes.

    Text may be a runtime log with `MatmulTiling:` lines, a PrintTilingData listing, JSON, any
    `name = value` pairs, or int32 words. An illegal tiling loads too. What the source leaves out
    is filled in and listed in the result's `assumed`; only M, N, K and the base block are needed.

    Args:
        source: The tiling data. A dict has the vendor's field names, or ours.
        chip: The chip that it was made for. No struct records it; the default is Ascend910B1.
        dtype: The type of A and B. The default is float16, unless shareL1Size shows another width.
        out_dtype: The type of C. The default is the L0C type.
        index: Which to take where there are several different ones, in order of first appearance.
        **context: `trans_a`, `trans_b`, `a_format`, `b_format` and `bias_dtype`.

    Raises:
        FileFormatError: If there is no tiling, a field cannot be read, or there are several
            tilings and no `index`.

    Example:
        >>> fields = {"M": 64, "N": 64, "K": 64, "baseM": 64, "baseN": 64, "baseK": 64}
        >>> parse_tiling(fields, chip="910B", dtype="half").valid
        True
    """
    tilings = parse_tilings(source, chip, dtype, out_dtype, **context)
    if index is not None:
        return tilings[check_int("index", index, -len(tilings), len(tilings) - 1)]
    if len(tilings) > 1:
        listed = "".join(f"\n  {number}: {t!r}" for number, t in enumerate(tilings[:10]))
        raise FileFormatError(
            f"There are {len(tilings)} different tilings here. Choose one with ",
            Argument("index", python="index="),
            f":{listed}",
        )
    return tilings[0]


@recorded("read_tiling", unkept=["path"])
def read_tiling(
    path: str | os.PathLike[str] | Source,
    chip: ChipLike | None = None,
    dtype: FormatLike | None = None,
    out_dtype: FormatLike | None = None,
    *,
    index: int | None = None,
    **context: Any,
) -> Tiling:
    """Read a tiling from a file of up to 256 MiB. `av.parse_tiling` has the forms and arguments."""
    source = Source.at(path, "parse_tiling")
    return parse_tiling(source, chip, dtype, out_dtype, index=index, **context)


def read_tilings(path: str | os.PathLike[str] | Source, *args: Any, **kwargs: Any) -> list[Tiling]:
    """Every different tiling in a file. The arguments are `av.read_tiling`'s, but for `index`."""
    return parse_tilings(Source.at(path, "parse_tiling"), *args, **kwargs)


def parse_tilings(
    source: TilingData | Source,
    chip: ChipLike | None = None,
    dtype: FormatLike | None = None,
    out_dtype: FormatLike | None = None,
    **context: Any,
) -> list[Tiling]:
    """Every different tiling in `source`, in order of first appearance. See `av.parse_tiling`.

    Tilings that are cut off before their base block are left out, with a warning.
    """
    is_path = isinstance(source, str) and re.fullmatch(r"[^\s=,]+\.[A-Za-z]{2,5}", source[:4096])
    if is_path or isinstance(source, os.PathLike):
        found = f"{str(source)[:200]!r} looks like a path. Use "
        raise FileFormatError(found, Function("read_tiling"), ".")
    if isinstance(source, np.ndarray) and source.dtype in (np.uint8, np.int8):
        source = source.tobytes()
    if isinstance(source, str | bytes | bytearray | memoryview):
        source = Source.of(source, "This")
    context |= {"chip": chip, "dtype": dtype, "out_dtype": out_dtype}
    if not isinstance(source, Source):
        return tilings_in(source, **context)
    if source.is_folder:
        raise FileFormatError(f"{source.name} is a folder. Name the log or the tiling file in it.")
    if source.size > MAX_BYTES:
        raise FileFormatError(
            f"The limit is {MAX_BYTES >> 20} MiB. Keep the lines that matter, as with "
            "grep MatmulTiling."
        )
    source.check_whole()
    if kind := kinds.by_signature(source):
        raise kind.refusal(source, "a tiling")
    is_log = b"MatmulTiling" in source.data and not holds_struct(source.data)
    if source.is_text or is_log:
        return tilings_in(source.text.decode(errors="replace"), **context)
    return tilings_in(source.data, **context)
