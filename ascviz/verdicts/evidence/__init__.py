"""What a diagnosis goes by: the product that was asked for, the output, and the rounding between.

Nothing here holds a float64 copy of a whole matrix. Each part is computed when it is asked for.
"""

from .evidence import Evidence
from .output import Output
from .product import ALL, Epilogue, Index, Product, crossing, spread
from .rounding import Rounding
from .tiles import Tile, name_cores
from .window import Window

__all__ = [
    "ALL",
    "Epilogue",
    "Evidence",
    "Index",
    "Output",
    "Product",
    "Rounding",
    "Tile",
    "Window",
    "crossing",
    "name_cores",
    "spread",
]
