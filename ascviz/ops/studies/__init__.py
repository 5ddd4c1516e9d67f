"""How an operator's bits change between runs, rows, batch sizes and settings."""

from .cases import Case, OperatorStudy, contrast
from .consistency import (
    OperatorConsistency,
    across_batches,
    across_calls,
    across_positions,
    across_settings,
)
from .variance import OperatorVariance, across_runs

__all__ = [
    "Case",
    "OperatorConsistency",
    "OperatorStudy",
    "OperatorVariance",
    "across_batches",
    "across_calls",
    "across_positions",
    "across_runs",
    "across_settings",
    "contrast",
]
