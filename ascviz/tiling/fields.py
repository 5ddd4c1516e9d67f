"""A tiling's fields, with no rules. Source: asc-devkit, matmul_tilingdata.h."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import check_choice, check_flag, check_int
from ..hardware import Chip, Format, ceil_div, get_chip, get_format

INT32_MAX = 2**31 - 1

_STRUCT = """
    usedCoreNum M N Ka Kb singleCoreM singleCoreN singleCoreK baseM baseN baseK
    depthA1 depthB1 stepM stepN isBias transLength iterateOrder
    shareMode shareL1Size shareL0CSize shareUbSize batchM batchN singleBatchM singleBatchN
    stepKa stepKb depthAL1CacheUB depthBL1CacheUB dbL0A dbL0B dbL0C
    ALayoutInfoB ALayoutInfoS ALayoutInfoN ALayoutInfoG ALayoutInfoD
    BLayoutInfoB BLayoutInfoS BLayoutInfoN BLayoutInfoG BLayoutInfoD
    CLayoutInfoB CLayoutInfoS1 CLayoutInfoN CLayoutInfoG CLayoutInfoS2 BatchNum mxTypePara
"""
# The vendor's name and our attribute for each int32 of the struct, in its order.
FIELDS = {
    name: re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()
    for name in _STRUCT.split()
}
VENDOR_NAMES = {ours: vendor for vendor, ours in FIELDS.items()}
STRUCT_BYTES = 4 * len(FIELDS)
# The attributes that the struct does not record.
CONTEXT = ("chip", "dtype", "out_dtype", "bias_dtype", "trans_a", "trans_b", "a_format", "b_format")


@dataclass(frozen=True, kw_only=True, repr=False)
class TilingFields:
    """The data of a `Tiling`, which describes them, and what follows from them alone."""

    used_core_num: int
    m: int
    n: int
    ka: int
    kb: int
    single_core_m: int
    single_core_n: int
    single_core_k: int
    base_m: int
    base_n: int
    base_k: int
    depth_a1: int = 1
    depth_b1: int = 1
    step_m: int = 1
    step_n: int = 1
    is_bias: int = 0
    trans_length: int = 0
    iterate_order: int = 0
    share_mode: int = 0
    share_l1_size: int = 0
    share_l0c_size: int = 0
    share_ub_size: int = 0
    batch_m: int = 1
    batch_n: int = 1
    single_batch_m: int = 1
    single_batch_n: int = 1
    step_ka: int = 1
    step_kb: int = 1
    depth_al1_cache_ub: int = 0
    depth_bl1_cache_ub: int = 0
    db_l0a: int = 1
    db_l0b: int = 1
    db_l0c: int = 1
    a_layout_info_b: int = 0
    a_layout_info_s: int = 0
    a_layout_info_n: int = 0
    a_layout_info_g: int = 0
    a_layout_info_d: int = 0
    b_layout_info_b: int = 0
    b_layout_info_s: int = 0
    b_layout_info_n: int = 0
    b_layout_info_g: int = 0
    b_layout_info_d: int = 0
    c_layout_info_b: int = 0
    c_layout_info_s1: int = 0
    c_layout_info_n: int = 0
    c_layout_info_g: int = 0
    c_layout_info_s2: int = 0
    batch_num: int = 0
    mx_type_para: int = 0

    chip: Chip
    dtype: Format
    out_dtype: Format
    bias_dtype: Format | None = None
    trans_a: bool = False
    trans_b: bool = False
    a_format: str = "ND"
    b_format: str = "ND"
    auto_split: bool = field(default=False, compare=False)
    core_limit: int | None = field(default=None, compare=False)
    guesses: tuple[tuple[str, object], ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        state = vars(self)
        for name in FIELDS.values():
            value = state[name]
            if type(value) is not int or abs(value) > INT32_MAX:
                value = int(value) if isinstance(value, bool) else value
                state[name] = check_int(name, value, -INT32_MAX - 1, INT32_MAX)
        for name in ("m", "n", "ka", "kb"):
            check_int(name, state[name])
        for name in ("trans_a", "trans_b"):
            state[name] = check_flag(name, state[name])
        for name in ("a_format", "b_format"):
            check_choice(name, state[name], ("ND", "NZ"))
        state.update(chip=get_chip(self.chip), dtype=get_format(self.dtype))
        l0c = self.l0c_dtype
        state["out_dtype"] = l0c if self.out_dtype is None else get_format(self.out_dtype)
        bias = l0c if self.bias_dtype is None else get_format(self.bias_dtype)
        state["bias_dtype"] = None if bias == l0c else bias

    @property
    def context(self) -> dict[str, Any]:
        """The chip, types and layouts, as keywords for `av.parse_tiling`."""
        return {name: getattr(self, name) for name in CONTEXT}

    @property
    def k(self) -> int:
        """The length of each dot product. Ka or Kb is larger only where rows are padded."""
        return min(self.ka, self.kb)

    @property
    def l0c_dtype(self) -> Format:
        """The accumulator's format."""
        return self.chip.l0c_format(self.dtype)

    @property
    def grid(self) -> tuple[int, int, int]:
        """How many per-core blocks there are along M, N and K."""
        return (
            _pieces(self.m, self.single_core_m),
            _pieces(self.n, self.single_core_n),
            _pieces(self.k, self.single_core_k),
        )

    @property
    def split_k(self) -> int:
        """The number of K slices."""
        return _pieces(self.k, self.single_core_k)

    @property
    def can_add_atomically(self) -> bool:
        """Whether K slices could be added to C atomically: no bias, and a type that has atomics."""
        return not self.is_bias and self.out_dtype.name in self.chip.arch.atomics

    def to_dict(self) -> dict[str, int]:
        """The 50 fields under the vendor's names, in the struct's order."""
        return {vendor: getattr(self, name) for vendor, name in FIELDS.items()}

    def to_bytes(self) -> bytes:
        """The 200-byte struct, little-endian."""
        return np.array(list(self.to_dict().values()), "<i4").tobytes()

    @property
    def assumed(self) -> tuple[str, ...]:
        """The attributes that neither a parsed tiling's source nor a later `replace` gave."""
        return tuple(name for name, guess in self.guesses if getattr(self, name) == guess)

    @property
    def assumptions(self) -> str:
        """Each assumed attribute with its value, under the vendor's name where it has one."""
        return ", ".join(
            f"{VENDOR_NAMES.get(name, name)}={getattr(self, name)}" for name in self.assumed
        )


def _pieces(extent: int, size: int) -> int:
    return ceil_div(extent, size) if size > 0 else 1
