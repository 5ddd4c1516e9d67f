"""Finding the TCubeTiling struct among int32 words."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..errors import FileFormatError
from .fields import FIELDS, INT32_MAX

MAX_BLOB_BYTES = 2**20

Words = np.ndarray[Any, Any]

# The range of each field in anything that is a TCubeTiling at all, legal or not.
_PLAUSIBLE = {
    "used_core_num": (1, 4096),
    **dict.fromkeys(("m", "n", "ka", "kb"), (1, INT32_MAX)),
    **dict.fromkeys(("base_m", "base_n"), (8, 65536)),
    **dict.fromkeys(("is_bias", "iterate_order"), (0, 1)),
    **dict.fromkeys(("db_l0a", "db_l0b", "db_l0c"), (1, 2)),
}


def holds_struct(data: bytes) -> bool:
    return len(data) <= MAX_BLOB_BYTES and bool(structs(_words(data)))


def find_in_bytes(data: bytes) -> list[dict[str, Any]]:
    if len(data) > MAX_BLOB_BYTES:
        raise FileFormatError(
            f"This is {len(data):,} bytes of binary data, and the limit for a tiling blob is "
            f"{MAX_BLOB_BYTES:,}. Is it a tensor or a dump?"
        )
    return find_in_words(_words(data))


def find_in_words(words: Words) -> list[dict[str, Any]]:
    if found := structs(words):
        return found
    raise FileFormatError(f"These numbers are not a tiling. {why_no_struct(words)}")


def _words(data: bytes) -> Words:
    return np.frombuffer(data, "<i4", len(data) // 4)


def structs(words: Words) -> list[dict[str, Any]]:
    """Every run of 50 words that could be the struct. Operators put their own words around it."""
    if len(words) < len(FIELDS):
        return []
    windows, names = sliding_window_view(words, len(FIELDS)), list(FIELDS.values())
    plausible = np.ones(len(windows), bool)
    for name, (low, high) in _PLAUSIBLE.items():
        column = windows[:, names.index(name)]
        plausible &= (low <= column) & (column <= high)
    found, end = [], 0
    for start in np.flatnonzero(plausible).tolist():
        if start >= end:
            end = start + len(FIELDS)
            found.append(dict(zip(names, windows[start].tolist(), strict=True)))
    return found


def why_no_struct(words: Words) -> str:
    if len(words) < len(FIELDS):
        return f"A TCubeTiling is 50 int32 words (200 bytes), and here there are {len(words)}."
    odd = next(
        f"{vendor} would be {word}"
        for (vendor, name), word in zip(FIELDS.items(), words.tolist(), strict=False)
        if name in _PLAUSIBLE and not _PLAUSIBLE[name][0] <= word <= _PLAUSIBLE[name][1]
    )
    return f"Read as a TCubeTiling, {odd}. It may be a tensor, or another struct or release."
