"""The Schedule, and a builder for each kind of kernel."""

from .arrival import MAX_RUNS, Key, Seeds, arrival_orders, as_drawn, choose_seed, run_seeds
from .builders import BUILDERS, SCHEDULES, Builder, build_schedule
from .builtin import BuiltinRule, MatmulCall, builtin_rule
from .joining import by_neighbours, in_sequence, paired
from .levels import REFERENCE_BATCH, Determinism, check_level
from .model import Schedule
from .spans import cut, share
from .sums import (
    SUM_TYPES,
    Atomic,
    Block,
    IndexRun,
    Leaf,
    Ordered,
    Partial,
    Sum,
    run_indices,
    without_atomics,
)

__all__ = [
    "BUILDERS",
    "MAX_RUNS",
    "REFERENCE_BATCH",
    "SCHEDULES",
    "SUM_TYPES",
    "Atomic",
    "Block",
    "Builder",
    "BuiltinRule",
    "Determinism",
    "IndexRun",
    "Key",
    "Leaf",
    "MatmulCall",
    "Ordered",
    "Partial",
    "Schedule",
    "Seeds",
    "Sum",
    "arrival_orders",
    "as_drawn",
    "build_schedule",
    "builtin_rule",
    "by_neighbours",
    "check_level",
    "choose_seed",
    "cut",
    "in_sequence",
    "paired",
    "run_indices",
    "run_seeds",
    "share",
    "without_atomics",
]
