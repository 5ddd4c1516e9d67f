"""The Tiling record, its rules, its occupancy and its written forms."""

from importlib import import_module
from typing import Any

from .assuming import Doubt, retarget
from .buffers import Occupancy, block_bytes, capacities
from .fields import FIELDS, INT32_MAX, STRUCT_BYTES
from .read import tilings_in
from .record import Tiling, check_tiling, slice_length, slice_unit
from .rules import MX_BASE_K, TEMPLATES, VENDOR_L0C_BYTES, Violation, launchable_cores
from .structs import holds_struct
from .text import mentions_tiling

__all__ = [
    "FIELDS",
    "INT32_MAX",
    "MX_BASE_K",
    "STRUCT_BYTES",
    "TEMPLATES",
    "VENDOR_L0C_BYTES",
    "Doubt",
    "Occupancy",
    "Tiling",
    "Violation",
    "block_bytes",
    "capacities",
    "check_tiling",
    "holds_struct",
    "launchable_cores",
    "mentions_tiling",
    "retarget",
    "slice_length",
    "slice_unit",
    "tilings_in",
]


def __getattr__(name: str) -> Any:
    # Users look for this here, but opening files is the business of a package above this one.
    if name == "read_tilings":
        return import_module("ascviz.files").read_tilings
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
