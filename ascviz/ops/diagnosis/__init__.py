"""Bug or rounding, for each operator. Importing a module here registers its diagnoses."""

from . import attention, norms, products, sums
from .custom import custom
from .result import OPERATOR_CAUSES, OperatorDiagnosis

__all__ = [
    "OPERATOR_CAUSES",
    "OperatorDiagnosis",
    "attention",
    "custom",
    "norms",
    "products",
    "sums",
]
