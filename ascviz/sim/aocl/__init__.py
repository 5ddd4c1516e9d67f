"""AMD's AOCL-DLP library of CPU GEMMs, simulated on the same schedules and engine as the Cube.

`gemm` gives its bits, `plan` its order of summation and each thread's share, `threads` checks
thread settings, and `consistency` shows what does and does not change a row's result.
"""

from .advice import Advice
from .invariance import Consistency, consistency
from .library import FAMILIES, INSTRUCTION_SETS
from .orders import PATHS
from .planning import GemmPlan, plan
from .post_ops import Bias, Clip, Relu, Scale
from .reordering import Reordered, reorder
from .running import gemm
from .threading import Setting, Threads, threads

__all__ = [
    "FAMILIES",
    "INSTRUCTION_SETS",
    "PATHS",
    "Advice",
    "Bias",
    "Clip",
    "Consistency",
    "GemmPlan",
    "Relu",
    "Reordered",
    "Scale",
    "Setting",
    "Threads",
    "consistency",
    "gemm",
    "plan",
    "reorder",
    "threads",
]
