"""`av.diagnose`: whether a device's output differs from the exact product by a bug or by rounding.

`account` settles which rounding to judge by, and `scan` marks the outputs beyond it. `verdict`
rules on those: `slight` and `narrow` know the faults that look like rounding, and `causes` measures
the rest. `stages` checks a dump's records, and `orders` traces a correct output to its summation.
"""

from ..evidence import Tile
from .diagnosis import CAUSES, Diagnosis, Stage
from .folder import diagnose_folder, holds_matmul
from .orders import Order
from .study import diagnose, diagnose_product
from .tolerance import Tolerance

__all__ = [
    "CAUSES",
    "Diagnosis",
    "Order",
    "Stage",
    "Tile",
    "Tolerance",
    "diagnose",
    "diagnose_folder",
    "diagnose_product",
    "holds_matmul",
]
