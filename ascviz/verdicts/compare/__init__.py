"""`av.compare`: the metrics and precision standards that Ascend developers are held to."""

from .comparison import Comparison, Element
from .metrics import Metrics
from .observed import HALVES, Observed, Stored, holds, observe, stored
from .standards import STANDARDS, Check
from .study import compare

__all__ = [
    "HALVES",
    "STANDARDS",
    "Check",
    "Comparison",
    "Element",
    "Metrics",
    "Observed",
    "Stored",
    "compare",
    "holds",
    "observe",
    "stored",
]
