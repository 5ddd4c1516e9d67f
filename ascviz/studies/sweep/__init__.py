"""`av.sweep`: error and estimated time over a grid of formats, chips and kernels."""

from .grid import INPUTS
from .measuring import STANDARDS
from .points import SOURCES, Point
from .quantizing import Quantized, quantize, quantize_side
from .study import sweep
from .table import (
    Standard,
    Sweep,
    best_trade_offs,
    cheapest_of,
    check_standard,
    cost_of,
    cost_text,
    meets,
)

__all__ = [
    "INPUTS",
    "SOURCES",
    "STANDARDS",
    "Point",
    "Quantized",
    "Standard",
    "Sweep",
    "best_trade_offs",
    "cheapest_of",
    "check_standard",
    "cost_of",
    "cost_text",
    "meets",
    "quantize",
    "quantize_side",
    "sweep",
]
