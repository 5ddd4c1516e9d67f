"""The model of the Cube's adder: what is unknown about it is a parameter."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeAlias

import numpy as np

from ..errors import AscvizError, check_choice, check_int
from ..hardware import FORMATS, Array, Chip, Format, FormatLike, get_format

ROUNDINGS = ("nearest_even", "nearest_away", "toward_zero")
SUBNORMALS = ("keep", "flush_inputs", "flush_results", "flush")
ACCUMULATORS = ("float32", "float16", "bfloat16", "int32")
MAX_GROUP = 256
MAX_ALIGN_BITS = 40
TF32_FRACTION_BITS = 10

# For each GPU and input type: the group, the aligned bits, and any cut in the result's fraction.
# The figures are MMA-Sim's (github.com/microsoft/MMA-Sim), and reproduce the V100, A100 and H100
# recordings of Khattak and Mikaitis (arXiv 2512.07004). float32 is multiplied as TF32.
_HALVES, _TF32, _FP8 = (
    ("float16", "bfloat16"),
    ("float32", "hf32"),
    ("float8_e4m3fn", "float8_e5m2"),
)
GPUS: dict[str, dict[str, tuple[int, int, int | None]]] = {
    "volta": {"float16": (4, 23, None)},
    "ampere": dict.fromkeys(_HALVES, (8, 24, None)) | dict.fromkeys(_TF32, (4, 24, None)),
    "hopper": {
        **dict.fromkeys(_HALVES, (16, 25, None)),
        **dict.fromkeys(_TF32, (8, 25, None)),
        **dict.fromkeys(_FP8, (32, 13, 13)),
    },
}


@dataclass(frozen=True)
class Arithmetic:
    """How an accumulator takes in products. None inherits from the chip and the input type.

    An accumulator starts at the bias, or at 0. For each group of products, in the order visited,
    it becomes `round(accumulator + their exact sum)`. Infinities, NaN and the sign of zero follow
    IEEE 754, except that overflow gives infinity in every rounding mode.

    Attributes:
        group: Products per rounding, 1 to 256. Default: the chip's K depth per cycle.
        accumulator: "float32", "float16", "bfloat16" or "int32". Default: the chip's L0C type.
        rounding: "nearest_even" (default), "nearest_away" or "toward_zero".
        align_bits: If set (1 to 40), the products and the accumulator are first truncated toward
            zero, this many bits below the largest exponent among them. A product's exponent is
            the sum of its factors' exponents, and a zero result is +0. Default: no truncation.
        subnormals: "keep" (default), "flush_inputs", "flush_results" or "flush" (both).
            A flushed value is a zero of the same sign. Results are flushed after rounding.
        fraction_bits: If set, each rounding keeps only this many of a float32's 23.
        gpu: "volta", "ampere" or "hopper". The settings above then inherit from that tensor core,
            by input type, and float32 operands are cut to TF32.
    """

    group: int | None = None
    accumulator: FormatLike | None = None
    rounding: str | None = None
    align_bits: int | None = None
    subnormals: str | None = None
    fraction_bits: int | None = field(default=None, kw_only=True)
    gpu: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        limits = {"group": MAX_GROUP, "align_bits": MAX_ALIGN_BITS, "fraction_bits": 22}
        for name, limit in limits.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, check_int(name, getattr(self, name), 1, limit))
        if self.accumulator is not None:
            name = check_choice("accumulator", get_format(self.accumulator).name, ACCUMULATORS)
            object.__setattr__(self, "accumulator", name)
        check_choice("rounding", self.rounding, (*ROUNDINGS, None))
        check_choice("subnormals", self.subnormals, (*SUBNORMALS, None))
        check_choice("gpu", self.gpu, (*GPUS, None))

    def for_inputs(self, dtype: Format) -> "Arithmetic":
        """This arithmetic with what it inherits from a GPU filled in."""
        if self.gpu is None:
            return self
        if dtype.name not in GPUS[self.gpu]:
            raise AscvizError(
                f"This arithmetic is not for {dtype} inputs: {self.gpu} is a model of that GPU's "
                f"tensor core for {', '.join(GPUS[self.gpu])}. Choose another, or leave it out."
            )
        group, align_bits, kept = GPUS[self.gpu][dtype.name]
        return Arithmetic(
            self.group or group,
            self.accumulator or "float32",
            self.rounding or "toward_zero",
            self.align_bits or align_bits,
            self.subnormals,
            fraction_bits=self.fraction_bits
            or (kept if self.accumulator in (None, "float32") else None),
        )

    def __repr__(self) -> str:
        shown = (f for f in fields(self) if not f.kw_only or getattr(self, f.name))
        return f"Arithmetic({', '.join(f'{f.name}={getattr(self, f.name)!r}' for f in shown)})"


PRESETS = {
    "cube": Arithmetic(),
    "sequential": Arithmetic(group=1),
    **{name: Arithmetic(gpu=name) for name in GPUS},
}

ArithmeticLike: TypeAlias = Arithmetic | str


def get_arithmetic(arithmetic: ArithmeticLike | None) -> Arithmetic:
    """Return an Arithmetic as it is, or a preset by name."""
    if isinstance(arithmetic, Arithmetic):
        return arithmetic
    name = "cube" if arithmetic is None else str(arithmetic).lower()
    return PRESETS[check_choice("arithmetic", name, PRESETS)]


@dataclass(frozen=True)
class Adder:
    """An Arithmetic with nothing left to inherit, and its overflow mode."""

    accumulator: Format
    group: int = 1
    rounding: str = "nearest_even"
    align_bits: int | None = None
    subnormals: str = "keep"
    saturate: bool = False
    fraction_bits: int | None = None

    @property
    def narrowed(self) -> "Adder":
        """The same adder, with any cut in the fraction made part of the accumulator's format."""
        if self.fraction_bits is None:
            return self
        name = f"{self.accumulator}_m{self.fraction_bits}"
        format = _with_fraction(self.accumulator, self.fraction_bits)
        return replace(self, accumulator=replace(format, name=name), fraction_bits=None)

    @property
    def plain(self) -> "Adder":
        """How values of this format round outside the Cube: to nearest even, with no flushing."""
        return Adder(self.accumulator, saturate=self.saturate)

    @property
    def holder(self) -> type[np.floating[Any]]:
        """The narrowest type of the CPU's that holds every value of the accumulator."""
        return np.float64 if self.accumulator.is_integer else np.float32

    @property
    def flush_inputs(self) -> bool:
        return self.subnormals in ("flush_inputs", "flush")

    @property
    def flush_results(self) -> bool:
        return self.subnormals in ("flush_results", "flush") and not self.accumulator.is_integer

    @property
    def overflows(self) -> tuple[float, float]:
        """What a result below and above the accumulator's range becomes. Integers saturate."""
        if self.saturate or self.accumulator.is_integer:
            return self.accumulator.min, self.accumulator.max
        return -math.inf, math.inf

    def cleaned(self, values: Array, format: Format) -> Array:
        """Inputs of a format, as floats, after saturation and flushing."""
        if self.saturate:
            values = np.nan_to_num(values, posinf=format.max, neginf=format.min)
        if self.flush_inputs:
            tiny = np.abs(values) < 2.0**format.min_exponent
            values = np.where(tiny, np.copysign(0, values), values)
        return values


def arithmetic_of(adder: Adder) -> Arithmetic:
    """The Arithmetic that gives an adder."""
    settings = adder.group, adder.accumulator, adder.rounding, adder.align_bits, adder.subnormals
    return Arithmetic(*settings, fraction_bits=adder.fraction_bits)


def make_adder(model: Arithmetic, chip: Chip, dtype: Format, overflow: str | None) -> Adder:
    """An arithmetic on a chip, for one input type."""
    l0c, model = chip.l0c_format(dtype), model.for_inputs(dtype)
    accumulator = get_format(model.accumulator or l0c)
    if accumulator.is_integer != dtype.is_integer or (dtype.is_integer and model.align_bits):
        raise AscvizError(
            f"This arithmetic is not for {dtype} inputs. Integers add exactly in int32, and "
            "floats need a float accumulator. Leave arithmetic out."
        )
    if model.fraction_bits and accumulator.name != "float32":
        raise AscvizError(f"fraction_bits cuts a float32 accumulator, and this is {accumulator}.")
    overflow = overflow or chip.arch.overflow_modes[0]
    if overflow not in chip.arch.overflow_modes:
        raise AscvizError(f"{chip} always saturates. Leave overflow out, or choose another chip.")
    return Adder(
        accumulator,
        model.group or chip.k_depth(dtype),
        model.rounding or "nearest_even",
        model.align_bits,
        model.subnormals or "keep",
        overflow == "saturate",
        model.fraction_bits,
    )


def hf32_rounding(fraction_bits: int, direction: str, saturate: bool) -> Adder:
    """How fp32 inputs are narrowed to HF32 or TF32."""
    return Adder(_with_fraction(FORMATS["hf32"], fraction_bits), 1, direction, saturate=saturate)


def _with_fraction(format: Format, bits: int) -> Format:
    top = (2 - 2.0**-bits) * 2.0**127
    return replace(format, fraction_bits=bits, min=-top, max=top)
