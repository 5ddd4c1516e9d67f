"""Live views: a module for each kind of result, on the parts in `base`."""

from .base import (
    Call,
    Expression,
    FileBox,
    Given,
    Hover,
    Problem,
    ResultView,
    Role,
    Spot,
    View,
    controls,
    view_of,
)
from .explorer import Explorer, explore

__all__ = [
    "Call",
    "Explorer",
    "Expression",
    "FileBox",
    "Given",
    "Hover",
    "Problem",
    "ResultView",
    "Role",
    "Spot",
    "View",
    "controls",
    "explore",
    "view_of",
]
