"""Dump records, their text and binary forms, and what can be made of them."""

from .binary import is_legacy, is_ring, legacy_bytes, read_legacy, read_ring, ring_files
from .budget import Collector, buffer_size
from .codes import DTYPE_CODES
from .findings import Finding
from .locating import locate
from .model import Dump
from .notices import Budget, Damage, Dropped, Fault, Printf
from .reading import Reading
from .record import Record, absent_cells, core_name, padded_to, with_absent
from .stitching import Gap, PlacedTile, Stitched, stitch
from .text import dump_text, read_text
from .tree import TREE_FILE, read_tree
from .write import write_dump

__all__ = [
    "DTYPE_CODES",
    "TREE_FILE",
    "Budget",
    "Collector",
    "Damage",
    "Dropped",
    "Dump",
    "Fault",
    "Finding",
    "Gap",
    "PlacedTile",
    "Printf",
    "Reading",
    "Record",
    "Stitched",
    "absent_cells",
    "buffer_size",
    "core_name",
    "dump_text",
    "is_legacy",
    "is_ring",
    "legacy_bytes",
    "locate",
    "padded_to",
    "read_legacy",
    "read_ring",
    "read_text",
    "read_tree",
    "ring_files",
    "stitch",
    "with_absent",
    "write_dump",
]
