"""Porting a kernel to another chip: what breaks, and what the numbers become."""

from .report import METHODS, PortFinding, PortReport, check_port
from .side_by_side import STAGES, ChipComparison, ChipSide, compare_chips

__all__ = [
    "METHODS",
    "STAGES",
    "ChipComparison",
    "ChipSide",
    "PortFinding",
    "PortReport",
    "check_port",
    "compare_chips",
]
