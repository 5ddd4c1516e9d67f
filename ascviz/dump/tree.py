"""Reading the folder that show_kernel_debug_data writes."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..hardware import FORMATS, Array, Format
from .codes import known_format
from .reading import Reading
from .record import Record
from .text import read_list, read_numbers

TREE_FILE = re.compile(
    r"(?:core|asc_kernel_data_(aic|aiv|simt))_(\d{1,9})_index_(\d{1,10})_loop_(\d{1,9})\.(?:bin|txt)"
)


Opener = Callable[[Path], bytes]


def read_tree(
    paths: list[Path], reading: Reading, source: str = "", read_bytes: Opener = Path.read_bytes
) -> None:
    """Add one record for each loop's .bin, or for its .txt where that is alone."""
    names = {
        path.with_suffix(""): found for path in paths if (found := TREE_FILE.fullmatch(path.name))
    }
    keys = {stem: (name[1] or "", *map(int, name.groups()[1:])) for stem, name in names.items()}
    tables: dict[Path, dict[str, Format | None]] = {}
    records = []
    for stem in sorted(keys, key=keys.__getitem__):
        kind, core, desc, _ = keys[stem]
        reading.file = stem.name
        if stem.parent not in tables:
            tables[stem.parent] = _dtypes(stem.parent, read_bytes)
        format = tables[stem.parent].get(str(desc))
        values, shape = _values(stem, format, reading, read_bytes)
        core_type = str(kind).upper() or None
        record = Record(
            values, desc=int(desc), core=int(core), core_type=core_type, shape=shape, source=source
        )
        records.append(record)
    reading.add_records(records)


def _dtypes(folder: Path, read_bytes: Opener) -> dict[str, Format | None]:
    """The nearest index_dtype.json, in this folder or one of the three above it."""
    for each in [folder, *folder.resolve().parents[:3]]:
        if (path := each / "index_dtype.json").is_file():
            try:
                table = json.loads(read_bytes(path))
                return {desc: known_format(str(name)) for desc, name in table.items()}
            except (ValueError, AttributeError, RecursionError):
                break
    return {}


def _values(
    stem: Path, format: Format | None, reading: Reading, read_bytes: Opener
) -> tuple[Array, tuple[int, ...] | None]:
    binary, listing = stem.with_suffix(".bin"), stem.with_suffix(".txt")
    has_binary = binary.is_file()
    text = b""
    if listing.is_file():
        # Beside a .bin, the listing only adds a shape, and only if it has brackets.
        with listing.open("rb") as file:
            nested = file.read(1) == b"["
        text = read_bytes(listing) if nested or not has_binary or not format else b""
    if format is None:
        reading.lose(
            "its type",
            f"index_dtype.json does not give it: read as {'float64' if text else 'bytes'}.",
        )
        format, has_binary = FORMATS["float64" if text else "uint8"], has_binary and not text
    listed, shape = _listed(text, format)
    if not has_binary:
        return listed, shape
    payload, width = read_bytes(binary), format.dtype.itemsize
    if len(payload) % width:
        reading.lose(f"byte {len(payload):,}", f"it ends within a {format} value.")
    return np.frombuffer(payload, format.dtype, len(payload) // width), shape


def _listed(text: bytes, format: Format) -> tuple[Array, tuple[int, ...] | None]:
    if text.startswith(b"["):
        return read_list(text, format)
    # Each value is followed by a comma, so whatever comes after the last one is cut off.
    whole = text.rpartition(b",")[0]
    if not whole:
        return np.zeros(0, format.dtype), None
    return read_numbers(whole, format), None
