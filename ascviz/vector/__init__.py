"""The vector unit: its orders of summation, its roundings, and the compiled loops that use them."""

from pathlib import Path

from ..sim.native import source_checksum
from . import flash, pointwise, row_loops
from .calling import each_row, raw, scratch_for
from .floats import FLOAT32, FLOATS, Float
from .orders import ORDERS, REPEAT, RowOrder, get_order
from .row_loops import RmsCasts

source_checksum(Path(__file__).parent)

__all__ = [
    "FLOAT32",
    "FLOATS",
    "ORDERS",
    "REPEAT",
    "Float",
    "RmsCasts",
    "RowOrder",
    "each_row",
    "flash",
    "get_order",
    "pointwise",
    "raw",
    "row_loops",
    "scratch_for",
]
