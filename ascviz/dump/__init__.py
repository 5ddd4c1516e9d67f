"""Dump records, their text and binary forms, and tensor files."""

from .binary import is_legacy, is_ring, read_legacy, read_ring
from .budget import BUFFERS, Collector, buffer_size, record_cost
from .codes import DTYPE_CODES
from .findings import Finding
from .model import Budget, Damage, Dropped, Dump, Fault, Printf
from .record import Record, absent_cells, core_name, padded_to, with_absent
from .stitching import Stitched, Tile, locate, stitch
from .reading import Reading
from .text import read_text
from .tree import TREE_FILE, read_tree
from .write import dump_text, legacy_bytes, ring_files, write_dump

__all__ = [
    "BUFFERS",
    "DTYPE_CODES",
    "TREE_FILE",
    "Budget",
    "Collector",
    "Damage",
    "Dropped",
    "Dump",
    "Fault",
    "Finding",
    "Printf",
    "Reading",
    "Record",
    "Stitched",
    "Tile",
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
    "record_cost",
    "ring_files",
    "stitch",
    "with_absent",
    "write_dump",
]
