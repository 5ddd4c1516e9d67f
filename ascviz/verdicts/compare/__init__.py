"""`av.compare`: the metrics and precision standards that Ascend developers are held to."""

from .comparison import Comparison, Element, compare
from .metrics import Metrics
from .standards import STANDARDS, Check

__all__ = ["STANDARDS", "Check", "Comparison", "Element", "Metrics", "compare"]
