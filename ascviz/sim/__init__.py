"""The simulator: arithmetic, kernels, the evaluator of sums, and the exact reference."""

from ..hardware import format_of
from . import aocl
from .adding import rounded, stored
from .arithmetic import PRESETS, ROUNDINGS, SUBNORMALS, Adder, Arithmetic, get_arithmetic
from .fixpipe import Fixpipe
from .job import Job, accumulate, matmul, partial_sums
from .kernel import Kernel, check_kernel
from .launch import Launch, arithmetic_of
from .operands import check_bias, check_operands
from .summation import Summation, SumTypes, sum_arrays
from .threads import run_all
from .tracing import Step, Trace, trace, trace_job

__all__ = [
    "PRESETS",
    "ROUNDINGS",
    "SUBNORMALS",
    "Adder",
    "Arithmetic",
    "Fixpipe",
    "Job",
    "Kernel",
    "Launch",
    "Step",
    "SumTypes",
    "Summation",
    "Trace",
    "accumulate",
    "aocl",
    "arithmetic_of",
    "check_bias",
    "check_kernel",
    "check_operands",
    "format_of",
    "get_arithmetic",
    "matmul",
    "partial_sums",
    "rounded",
    "run_all",
    "stored",
    "sum_arrays",
    "trace",
    "trace_job",
]
