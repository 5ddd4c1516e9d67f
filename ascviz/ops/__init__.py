"""The operators of a transformer layer, simulated rounding by rounding.

NumPy arrays in give NumPy out, and torch tensors give torch. Each operator also takes `kernel=`,
`determinism=` and `seed=`, and has `.exact`, `.diagnose`, `.variance`, `.row_consistency` and
`.batch_consistency`, which take its own arguments.
"""

from .collectives import all_reduce
from .diagnosis import OperatorDiagnosis, custom
from .estimates import reciprocal, rsqrt
from .flash_attention import attention, attention_phases
from .matmuls import batch_matmul, grouped_matmul, linear
from .norms import add_rms_norm, layer_norm, rms_norm
from .operation import Context, Operation, Recipe
from .operator import Operator
from .quantized import quant_matmul, weight_quant_matmul
from .reductions import reduce_sum, softmax
from .studies import OperatorConsistency, OperatorStudy, OperatorVariance

__all__ = [
    "Context",
    "Operation",
    "Operator",
    "OperatorConsistency",
    "OperatorDiagnosis",
    "OperatorStudy",
    "OperatorVariance",
    "Recipe",
    "add_rms_norm",
    "all_reduce",
    "attention",
    "attention_phases",
    "batch_matmul",
    "custom",
    "grouped_matmul",
    "layer_norm",
    "linear",
    "quant_matmul",
    "reciprocal",
    "reduce_sum",
    "rms_norm",
    "rsqrt",
    "softmax",
    "weight_quant_matmul",
]
