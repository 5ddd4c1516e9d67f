"""The cost estimate, the search for a tiling, and the vendor-named tiling API."""

from .choices import BaseChoices, base_choices, nearest_legal, with_base
from .estimation import Estimate, estimate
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
    "nearest_legal",
    "plan",
    "with_base",
]
