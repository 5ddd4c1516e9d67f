"""Chips, number formats and memory layouts, as frozen data."""

from .arrays import Array, as_array, bits_of, cast, to_float64, ulp, ulp_distance, value_table
from .chips import CHIPS, DEFAULT_CHIP, Architecture, Chip, ChipLike, get_chip
from .differences import MAX_BATCH_SIZES, DistinctRows, by_up_to, classify_rows
from .formats import BY_DTYPE, FORMATS, Format, FormatLike, get_format
from .layouts import FRACTAL, LAYOUTS, Layout, align, ceil_div, memory_layout
from .matrices import Matrix, as_bias, as_factors, as_stacks
from .microscaling import MX_BLOCK, MXArray, format_of, quantize_mx
from .tensors import has_tensor, to_tensor

__all__ = [
    "BY_DTYPE",
    "CHIPS",
    "DEFAULT_CHIP",
    "FORMATS",
    "FRACTAL",
    "LAYOUTS",
    "MAX_BATCH_SIZES",
    "MX_BLOCK",
    "Architecture",
    "Array",
    "Chip",
    "ChipLike",
    "DistinctRows",
    "Format",
    "FormatLike",
    "Layout",
    "MXArray",
    "Matrix",
    "align",
    "as_array",
    "as_bias",
    "as_factors",
    "as_stacks",
    "bits_of",
    "by_up_to",
    "cast",
    "ceil_div",
    "classify_rows",
    "format_of",
    "get_chip",
    "get_format",
    "has_tensor",
    "memory_layout",
    "quantize_mx",
    "to_float64",
    "to_tensor",
    "ulp",
    "ulp_distance",
    "value_table",
]
