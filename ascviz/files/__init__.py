"""The one place that decides what a path, an upload or a paste is, and opens it.

A `Source` is any of the three, and every reader takes one in place of a path. `identify` says what
kind of file it is.
"""

from .containers import npz_members
from .door import content_of, holds_dump
from .dumps import parse_dump, read_dump
from .kinds import FINDING, FINDING_MEMBER, Kind, identify
from .msprobe import MsprobeDump, Process, file_within, is_msprobe, read_msprobe
from .source import MAX_BYTES, Source, uploaded
from .tensors import load_tensor, parse_tensor, states_type, tensor_names
from .tilings import parse_tiling, parse_tilings, read_tiling, read_tilings
from .writing import check_target, open_atomically

__all__ = [
    "FINDING",
    "FINDING_MEMBER",
    "MAX_BYTES",
    "Kind",
    "MsprobeDump",
    "Process",
    "Source",
    "check_target",
    "content_of",
    "file_within",
    "holds_dump",
    "identify",
    "is_msprobe",
    "load_tensor",
    "npz_members",
    "open_atomically",
    "parse_dump",
    "parse_tensor",
    "parse_tiling",
    "parse_tilings",
    "read_dump",
    "read_msprobe",
    "read_tiling",
    "read_tilings",
    "states_type",
    "tensor_names",
    "uploaded",
]
