"""The operators of a transformer layer, simulated rounding by rounding.

NumPy arrays in give NumPy out, and torch tensors give torch. Each operator also takes `kernel=`,
`determinism=` and `seed=`, and has `.exact`, `.diagnose`, `.variance`, `.row_consistency` and
`.batch_consistency`, which take its own arguments.
"""

from .collectives import all_reduce
from .matmuls import batch_matmul, grouped_matmul, linear
from .operation import Context, Operation, Recipe
from .operator import Operator
from .quantized import quant_matmul, weight_quant_matmul
from .studies import OperatorConsistency, OperatorStudy, OperatorVariance

__all__ = [
    "Context",
    "Operation",
    "Operator",
    "OperatorConsistency",
    "OperatorStudy",
    "OperatorVariance",
    "Recipe",
    "all_reduce",
    "batch_matmul",
    "grouped_matmul",
    "linear",
    "quant_matmul",
    "weight_quant_matmul",
]
