"""What a kernel's settings come to for one input type, whatever the shape."""

from functools import lru_cache
from typing import NamedTuple

from ..errors import AscvizError
from ..hardware import FORMATS, Chip, ChipLike, Format, FormatLike, get_chip, get_format
from ..tiling import Tiling
from .arithmetic import (
    TF32_FRACTION_BITS,
    Adder,
    ArithmeticLike,
    get_arithmetic,
    hf32_rounding,
    make_adder,
)


class Numerics(NamedTuple):
    """The fields of a `Launch` that these settings decide."""

    chip: Chip
    dtype: Format
    out_dtype: Format
    adder: Adder
    narrowing: Adder | None


def settle_numerics(
    chip: ChipLike | None,
    dtype: Format,
    out_dtype: FormatLike | None,
    tiling: Tiling | None,
    arithmetic: ArithmeticLike | None,
    overflow: str | None,
    hf32: bool | str | None,
) -> Numerics:
    """Fill in a `Kernel`'s settings from its tiling, then from the chip and the input type."""
    if tiling is not None:
        chip = chip or tiling.chip
        if out_dtype is None and "out_dtype" not in tiling.assumed:
            out_dtype = tiling.out_dtype
        if "dtype" not in tiling.assumed:
            hf32 = _hf32_of(tiling.dtype, dtype, hf32)
    output = None if out_dtype is None else get_format(out_dtype)
    return _settled(chip, dtype, output, arithmetic, overflow, hf32)


def _hf32_of(planned: Format, dtype: Format, hf32: bool | str | None) -> bool | str | None:
    """The HF32 setting under a tiling for `planned` inputs. Raises if the operands are others."""
    if (planned.dtype, planned.element) != (dtype.dtype, dtype.element):
        raise AscvizError(
            f"The tiling is for {planned} inputs, but the operands are {dtype}. "
            f"Plan or read it with dtype='{dtype}'."
        )
    if planned.name == "hf32" and hf32 is False:
        raise AscvizError("The tiling is for HF32, but hf32 is False. Leave hf32 out.")
    return hf32 or planned.name == "hf32"


@lru_cache(maxsize=256)
def _settled(
    named: ChipLike | None,
    dtype: Format,
    out_dtype: Format | None,
    arithmetic: ArithmeticLike | None,
    overflow: str | None,
    hf32: bool | str | None,
) -> Numerics:
    model, chip = get_arithmetic(arithmetic), get_chip(named)
    if model.gpu and named is None and dtype.name not in chip.arch.k_depth:
        # The chip only lends its memories and cores here, so take one that has FP8.
        chip = get_chip("950")
    is_float32 = dtype.dtype == FORMATS["float32"].dtype
    if hf32 and not is_float32:
        raise AscvizError(f"HF32 applies to float32 operands, not {dtype}. Leave hf32 out.")
    dtype = FORMATS["hf32"] if hf32 else dtype
    adder = make_adder(model, chip, dtype, overflow)
    output = out_dtype or adder.accumulator
    if output != adder.accumulator:
        chip.output_format(dtype, output)

    narrowing, direction = None, hf32 if isinstance(hf32, str) else "nearest_even"
    if model.gpu and is_float32:
        # A tensor core ignores the low bits of operands that nobody has rounded for it.
        direction = direction if dtype.name == "hf32" else "toward_zero"
        narrowing = hf32_rounding(TF32_FRACTION_BITS, direction, adder.saturate)
    elif dtype.name == "hf32" and chip.arch.hf32_fraction_bits:
        narrowing = hf32_rounding(chip.arch.hf32_fraction_bits, direction, adder.saturate)
    return Numerics(chip, dtype, output, adder, narrowing)
