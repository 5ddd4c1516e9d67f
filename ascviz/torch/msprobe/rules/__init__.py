"""How each kind of call is judged. Importing a module here registers its rules."""

from . import attention, elementwise, modules, movement, norms, products, reductions
from .registry import rule_for
from .returned import Diagnosed, Returned, StatedSettings

__all__ = [
    "Diagnosed",
    "Returned",
    "StatedSettings",
    "attention",
    "elementwise",
    "modules",
    "movement",
    "norms",
    "products",
    "reductions",
    "rule_for",
]
