"""Chips and their Cube architectures.

Sizes, core counts and clocks: the platform files of the CANN runtime (hicann/runtime at 681ef76).
Types, K depths and atomics: asc-devkit at 82b89a1 (Mmad, Fixpipe, SetAtomicAdd and the Cube
performance appendix), and the HarmonyOS CANN Kit migration guide for Kirin.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from ..errors import Argument, AscvizError
from .formats import FORMATS, Format, FormatLike, get_format

KIB = 1024
MIB = 1024 * KIB


@dataclass(frozen=True)
class Architecture:
    """What all chips with one `__NPU_ARCH__` value can compute.

    Attributes:
        npu_arch: The value of `__NPU_ARCH__`.
        k_depth: For each input format, the products that one cycle takes along K.
        float_l0c: The L0C formats for float inputs, the default first.
        outputs: For each L0C format, the formats that it can leave the core in.
        atomics: The formats that atomic add supports.
        overflow_modes: "inf_nan", "saturate" or both, the default first.
        hf32_fraction_bits: Fraction bits that HF32 keeps, where there is HF32.
        l0a_layout: The fractal layout of L0A.
        l1_reserved: Bytes of L1 that the platform query hides from the vendor's planner.
    """

    npu_arch: int
    k_depth: Mapping[str, int] = field(compare=False)
    float_l0c: tuple[str, ...]
    outputs: Mapping[str, tuple[str, ...]] = field(compare=False)
    atomics: tuple[str, ...]
    overflow_modes: tuple[str, ...] = ("inf_nan", "saturate")
    hf32_fraction_bits: int | None = None
    l0a_layout: str = "ZZ"
    l1_reserved: int = 0


@dataclass(frozen=True, repr=False)
class Chip:
    """One chip. Buffer sizes are bytes per core, and `l2` is bytes per chip.

    `cores` counts Cube cores. `mhz` is None where the clock is not published, and `bias_table`
    is 0 where there is none.
    """

    name: str
    arch: Architecture
    cores: int
    vector_cores: int
    mhz: int | None
    l0a: int = 64 * KIB
    l0b: int = 64 * KIB
    l0c: int = 128 * KIB
    l1: int = 512 * KIB
    ub: int = 192 * KIB
    bias_table: int = KIB
    l2: int = 0

    @property
    def is_kirin(self) -> bool:
        return self.name.startswith("Kirin")

    @property
    def is_a2(self) -> bool:
        """Whether this is an Atlas A2 or A3 chip: a 910B or 910C."""
        return self.arch.npu_arch == _ARCH_2201.npu_arch

    @property
    def is_950(self) -> bool:
        return self.arch.npu_arch == _ARCH_3510.npu_arch

    def k_depth(self, dtype: FormatLike) -> int:
        """Products per cycle along K. Raises if the Cube does not take this input type."""
        name = get_format(dtype).name
        if name not in self.arch.k_depth:
            raise AscvizError(
                f"{self.name} has no {name} matmul. Convert the operands to one of "
                f"{', '.join(self.arch.k_depth)} (av.cast does), or choose another chip."
            )
        return self.arch.k_depth[name]

    def l0c_format(self, dtype: FormatLike) -> Format:
        """The accumulator's format for this input type."""
        self.k_depth(dtype)
        return FORMATS["int32" if get_format(dtype).is_integer else self.arch.float_l0c[0]]

    def writable(self, dtype: FormatLike) -> tuple[str, ...]:
        """The names of the output formats that a matmul of this input type can have."""
        return self.arch.outputs[self.l0c_format(dtype).name]

    def output_format(self, dtype: FormatLike, out_dtype: FormatLike | None = None) -> Format:
        """The output's format: the L0C type unless given. Raises if the chip cannot write it."""
        l0c = self.l0c_format(dtype)
        output = l0c if out_dtype is None else get_format(out_dtype)
        if output.name not in self.writable(dtype):
            raise AscvizError(
                f"{self.name} cannot write {output} from its {l0c} L0C. Set ",
                Argument("out_dtype"),
                f" to one of {', '.join(self.writable(dtype))}.",
            )
        return output

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"get_chip({self.name!r})" if CHIPS.get(self.name) == self else f"<{self.name}>"


ChipLike: TypeAlias = Chip | str

_BYTES = ("int8", "uint8")
_ARCH_1001 = Architecture(
    1001,
    {"float16": 16, "int8": 32, "uint8": 32},
    ("float32", "float16"),
    {"float32": ("float32", "float16"), "int32": ("int32", "float16")},
    atomics=("float32",),
    overflow_modes=("saturate",),
)
_ARCH_2002 = replace(
    _ARCH_1001,
    npu_arch=2002,
    k_depth={**_ARCH_1001.k_depth, "int4": 64},
    atomics=("float32", "float16", "int16"),
    overflow_modes=("inf_nan", "saturate"),
)
_ARCH_2201 = Architecture(
    2201,
    {"float16": 16, "bfloat16": 16, "float32": 4, "hf32": 8, "int8": 32, "int4": 64},
    ("float32",),
    {
        "float32": ("float32", "float16", "bfloat16", *_BYTES),
        "int32": ("int32", "float16", *_BYTES),
    },
    atomics=("float32", "float16", "bfloat16", "int32", "int16", "int8"),
    hf32_fraction_bits=11,
    l1_reserved=256,
)
_ARCH_3002 = replace(
    _ARCH_2201, npu_arch=3002, atomics=("float32", "float16", "int32", "int16"), l1_reserved=0
)
_ARCH_3510 = Architecture(
    3510,
    {"float16": 16, "bfloat16": 16, "float32": 1, "hf32": 8, "int8": 32}
    | dict.fromkeys(("float8_e4m3fn", "float8_e5m2", "hifloat8", "mxfp8", "mxfp8_e5m2"), 32)
    | dict.fromkeys(("mxfp4", "mxfp4_e1m2"), 64),
    ("float32",),
    {
        "float32": (*_ARCH_2201.outputs["float32"], "hifloat8", "float8_e4m3fn"),
        "int32": (*_ARCH_2201.outputs["int32"], "bfloat16"),
    },
    atomics=_ARCH_2201.atomics,
    hf32_fraction_bits=10,
    l0a_layout="NZ",
)
_ARCH_3003 = Architecture(
    3003,
    {"float16": 16, "int8": 32},
    ("float16",),
    {"float16": ("float16", "int8"), "int32": ("int32", "float16", "int8")},
    atomics=(),
)
# The vendor's pages disagree on whether this one has int8.
_ARCH_3113 = replace(
    _ARCH_3003, npu_arch=3113, outputs={"float16": ("float16",), "int32": ("int32", "float16")}
)

_910A = Chip("", _ARCH_1001, 32, 0, 1000, l0c=256 * KIB, l1=MIB, ub=256 * KIB, bias_table=0)
_310P = replace(_910A, arch=_ARCH_2002)
_310B = Chip("", _ARCH_3002, 1, 1, 1224, l1=MIB, ub=248 * KIB)
_910B = Chip("", _ARCH_2201, 24, 48, 1850)
_950 = Chip("", _ARCH_3510, 32, 64, 1650, l0c=256 * KIB, ub=248 * KIB, bias_table=4 * KIB)

# Family, names after "Ascend", Cube cores, vector cores, MHz, L2 in MiB.
_BINS = [
    (_910B, "910B1 910_9391 910_9392", 24, 48, 1850, 192),
    (_910B, "910B2 910B2C 910_9381 910_9382", 24, 48, 1800, 192),
    (_910B, "910B3 910_9372", 20, 40, 1800, 192),
    (_910B, "910B4", 20, 40, 1500, 96),
    (_910B, "910B4-1 910_9362 910_9363", 20, 40, 1500, 168),
    (_950, "950PR_9579 950DT_9571", 28, 56, 1650, 128),
    (_950, "950PR_9589 950DT_9581", 32, 64, 1650, 128),
    (_950, "950PR_9599 950DT_9591", 36, 72, 1800, 128),
    (_310P, "310P1", 10, 8, 1060, 16),
    (_310P, "310P3", 8, 7, 1060, 16),
    (_310P, "310P5", 8, 7, 800, 16),
    (_310P, "310P7", 8, 7, 550, 16),
    (_310B, "310B1 310B2 310B3", 1, 1, 1224, 4),
    (_310B, "310B4", 1, 1, 500, 4),
    (_910A, "910A", 32, 0, 1000, 32),
    (_910A, "910ProA", 32, 0, 1100, 32),
    (_910A, "910PremiumA", 32, 0, 1220, 32),
    (_910A, "910ProB", 30, 0, 1150, 32),
]
_ALL = [
    replace(family, name=f"Ascend{name}", cores=cube, vector_cores=vector, mhz=mhz, l2=l2 * MIB)
    for family, names, cube, vector, mhz, l2 in _BINS
    for name in names.split()
] + [
    Chip("KirinX90", _ARCH_3003, 1, 1, None, l1=MIB, ub=128 * KIB),
    Chip("Kirin9030", _ARCH_3113, 1, 1, None, 32 * KIB, 32 * KIB, 64 * KIB, ub=128 * KIB),
]
CHIPS: dict[str, Chip] = {chip.name: chip for chip in _ALL}
DEFAULT_CHIP = CHIPS["Ascend910B1"]

_SHORT_FORMS = {
    "Ascend910B1": "910B A2",
    "Ascend910_9391": "910C 910_93 A3",
    "Ascend950PR_9589": "950PR 950",
    "Ascend950DT_9581": "950DT",
    "Ascend310P3": "310P",
    "Ascend310B1": "310B",
    "Ascend910A": "910",
}


def _key(name: str) -> str:
    return re.sub(r"ascend|atlas|kirin|[\s_-]", "", name.lower())


_BY_KEY = {_key(name): chip for name, chip in CHIPS.items()} | {
    _key(short): CHIPS[name] for name, forms in _SHORT_FORMS.items() for short in forms.split()
}


def get_chip(chip: ChipLike | None = None) -> Chip:
    """Return a chip by name or short form, in any case: "910B", "950PR", "Kirin X90".

    None gives Ascend910B1. `av.CHIPS` has them all.
    """
    if chip is None or isinstance(chip, Chip):
        return chip or DEFAULT_CHIP
    found = _BY_KEY.get(_key(str(chip)))
    if found is None:
        raise AscvizError(f"The chip {chip!r} is not known. Choose from {', '.join(CHIPS)}.")
    return found
