"""The Schedule, and a builder for each kind of kernel."""

from .arrival import Key, Seeds, arrival_orders, as_drawn, choose_seed, run_seeds
from .builders import DEFAULT_CHUNKS, SCHEDULES, SHIFTABLE, SPLITTABLE, build_schedule
from .levels import Determinism, check_level
from .model import Schedule
from .spans import cut, share
from .sums import (
    SUM_TYPES,
    Atomic,
    Block,
    Leaf,
    Ordered,
    Partial,
    Run,
    Sum,
    run_indices,
    without_atomics,
)

__all__ = [
    "DEFAULT_CHUNKS",
    "SCHEDULES",
    "SHIFTABLE",
    "SPLITTABLE",
    "SUM_TYPES",
    "Atomic",
    "Block",
    "Determinism",
    "Key",
    "Leaf",
    "Ordered",
    "Partial",
    "Run",
    "Schedule",
    "Seeds",
    "Sum",
    "arrival_orders",
    "as_drawn",
    "build_schedule",
    "check_level",
    "choose_seed",
    "cut",
    "run_indices",
    "run_seeds",
    "share",
    "without_atomics",
]
