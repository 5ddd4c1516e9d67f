"""Which public call made a result, and with what, so that it can be stated and repeated."""

from .calls import Parameters, RecordedCall, call_of, note_call, recorded, seed_of, set_call
from .keeping import Absent, described, kept_as
from .watching import Watch, arrays_in, memory_order

__all__ = [
    "Absent",
    "Parameters",
    "RecordedCall",
    "Watch",
    "arrays_in",
    "call_of",
    "described",
    "kept_as",
    "memory_order",
    "note_call",
    "recorded",
    "seed_of",
    "set_call",
]
