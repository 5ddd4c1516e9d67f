"""`av.diagnose`: whether a device's output differs from the exact product by a bug or by rounding.

`problem` states what was asked of the device and `output` what came back. `noise` bounds the
rounding between them. Elements beyond that bound are explained by trying `hypotheses`, and a
correct output is traced to its summation order by `orders`.
"""

from .diagnosis import CAUSES, Diagnosis, Explanation, Order, Stage, Tile, Tolerance
from .study import diagnose

__all__ = ["CAUSES", "Diagnosis", "Explanation", "Order", "Stage", "Tile", "Tolerance", "diagnose"]
