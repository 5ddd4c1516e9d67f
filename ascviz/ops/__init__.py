"""The operators of a transformer layer, simulated rounding by rounding.

NumPy arrays in give NumPy out, and torch tensors give torch. Each operator also takes `kernel=`,
`determinism=` and `seed=`, and has `.exact`, `.diagnose`, `.variance`, `.row_consistency` and
`.batch_consistency`, which take its own arguments.
"""

from .operation import Context, Operation, Recipe
from .operator import Operator

__all__ = ["Context", "Operation", "Operator", "Recipe"]
