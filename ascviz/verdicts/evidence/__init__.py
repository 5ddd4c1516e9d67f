"""What a diagnosis goes by: the product that was asked for, the output, and the rounding between.

Nothing here holds a float64 copy of a whole matrix. Each part is computed when it is asked for.
"""

from .evidence import Evidence
from .output import Output
from .product import ALL, Epilogue, Index, Product, crossing
from .rounding import FLOAT32, Rounding
from .tiles import Tile, block_edges, name_cores, tile_edges
from .window import Factor, Window

__all__ = [
    "ALL",
    "FLOAT32",
    "Epilogue",
    "Evidence",
    "Factor",
    "Index",
    "Output",
    "Product",
    "Rounding",
    "Tile",
    "Window",
    "block_edges",
    "crossing",
    "name_cores",
    "tile_edges",
]
