"""The simulator: arithmetic, kernels, the evaluator of sums, and the exact reference."""

from ..hardware import format_of
from . import aocl, reference
from .adapting import nearest_kernel
from .adding import rounded, stored
from .arithmetic import (
    MAX_ALIGN_BITS,
    MAX_GROUP,
    PRESETS,
    ROUNDINGS,
    SUBNORMALS,
    Adder,
    Arithmetic,
    arithmetic_of,
    get_arithmetic,
    hf32_rounding,
)
from .fixpipe import Fixpipe
from .inputs import check_bias, check_operands, check_shape, input_format
from .job import Job, accumulate, engine_for, partial_sums
from .kernel import Kernel, Launch, check_kernel
from .multiplying import matmul, multiply
from .native.tally import Tally
from .operands import Operand
from .summation import Summation, SumTypes, sum_arrays
from .threads import run_all, thread_count
from .tracing import Step, Trace, trace, trace_job

__all__ = [
    "MAX_ALIGN_BITS",
    "MAX_GROUP",
    "PRESETS",
    "ROUNDINGS",
    "SUBNORMALS",
    "Adder",
    "Arithmetic",
    "Fixpipe",
    "Job",
    "Kernel",
    "Launch",
    "Operand",
    "Step",
    "SumTypes",
    "Summation",
    "Tally",
    "Trace",
    "accumulate",
    "aocl",
    "arithmetic_of",
    "check_bias",
    "check_kernel",
    "check_operands",
    "check_shape",
    "engine_for",
    "format_of",
    "get_arithmetic",
    "hf32_rounding",
    "input_format",
    "matmul",
    "multiply",
    "nearest_kernel",
    "partial_sums",
    "reference",
    "rounded",
    "run_all",
    "stored",
    "sum_arrays",
    "thread_count",
    "trace",
    "trace_job",
]
