"""`av.compare`: the metrics and precision standards that Ascend developers are held to."""

from .comparison import Comparison, Element
from .judging import judged_unrounded
from .metrics import RELATIVE_EPSILON, Metrics, root_mean_square
from .observed import HALVES, Observed, Stored, holds, observe, stored
from .standards import STANDARDS, Check
from .study import compare
from .tolerance import worst_row_error

__all__ = [
    "HALVES",
    "RELATIVE_EPSILON",
    "STANDARDS",
    "Check",
    "Comparison",
    "Element",
    "Metrics",
    "Observed",
    "Stored",
    "compare",
    "holds",
    "judged_unrounded",
    "observe",
    "root_mean_square",
    "stored",
    "worst_row_error",
]
