"""The cost estimate, the search for a tiling, and the vendor-named tiling API."""

from .choices import (
    SIZES,
    BaseChoices,
    base_choices,
    explain_refusal,
    nearest_legal,
    refusals,
    with_base,
)
from .estimation import PIPES, SMALL_US, Estimate, estimate
from .planning import plan
from .ranges import RangeTiling
from .vendor import MatmulApiTiling, MultiCoreMatmulTiling
from .vendor_types import (
    CubeFormat,
    DataType,
    MatrixTraverse,
    PlatformAscendC,
    TCubeTiling,
    TPosition,
)

__all__ = [
    "PIPES",
    "SIZES",
    "SMALL_US",
    "BaseChoices",
    "CubeFormat",
    "DataType",
    "Estimate",
    "MatmulApiTiling",
    "MatrixTraverse",
    "MultiCoreMatmulTiling",
    "PlatformAscendC",
    "RangeTiling",
    "TCubeTiling",
    "TPosition",
    "base_choices",
    "estimate",
    "explain_refusal",
    "nearest_legal",
    "plan",
    "refusals",
    "with_base",
]
