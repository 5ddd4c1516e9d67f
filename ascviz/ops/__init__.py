"""The operators of a transformer layer, simulated rounding by rounding.

NumPy arrays in give NumPy out, and torch tensors give torch. Each operator also takes `kernel=`,
`determinism=` and `seed=`, and has `.exact`, `.diagnose`, `.variance`, `.row_consistency` and
`.batch_consistency`, which take its own arguments.
"""

from .collectives import MAX_RANKS, AllReduce, Exchange, all_reduce, hccl_switch
from .cube import output_format, writing
from .diagnosis import OperatorDiagnosis, custom
from .estimates import reciprocal, rsqrt
from .flash_attention import ATTENTION_RECIPES, attention, attention_phases
from .grouped import experts_of_rows, grouped_matmul
from .matmuls import Linear, batch_matmul, linear
from .norms import add_rms_norm, layer_norm, rms_norm
from .operation import Context, Operation, Recipe, determinism_switch
from .operator import Operator
from .quantized import quant_matmul, weight_quant_matmul
from .reductions import reduce_sum, softmax
from .rowwise import MAX_ROW_LENGTH
from .studies import OperatorConsistency, OperatorStudy, OperatorVariance

__all__ = [
    "ATTENTION_RECIPES",
    "MAX_RANKS",
    "MAX_ROW_LENGTH",
    "AllReduce",
    "Context",
    "Exchange",
    "Linear",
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
    "determinism_switch",
    "experts_of_rows",
    "grouped_matmul",
    "hccl_switch",
    "layer_norm",
    "linear",
    "output_format",
    "quant_matmul",
    "reciprocal",
    "reduce_sum",
    "rms_norm",
    "rsqrt",
    "softmax",
    "weight_quant_matmul",
    "writing",
]
