"""Randomly drawn arithmetic models, and whether av.probe recovers them."""

from dataclasses import dataclass, replace
from math import log2

import numpy as np

import ascviz as av
from ascviz.hardware import Format
from ascviz.sim import ROUNDINGS, SUBNORMALS

INPUTS = ("float16", "bfloat16")


@dataclass(frozen=True)
class Trial:
    dtype: Format
    out_dtype: str
    drawn: av.Arithmetic
    candidates: tuple[av.Arithmetic, ...]

    @property
    def is_identical(self) -> bool:
        return self.candidates[:1] == (self.drawn,)

    @property
    def is_recovered(self) -> bool:
        wanted = observable(self.drawn, self.dtype)
        return any(observable(found, self.dtype) == wanted for found in self.candidates[:1])


def observable(model: av.Arithmetic, dtype: Format) -> av.Arithmetic:
    """A model without the settings that provably change no result, whatever the inputs."""
    accumulator = av.get_format(model.accumulator)
    digits = accumulator.fraction_bits + 1
    if 2 * (dtype.min_exponent - dtype.fraction_bits) >= accumulator.min_exponent:
        # No sum can be subnormal.
        flushes = model.subnormals in ("flush_inputs", "flush")
        model = replace(model, subnormals="flush_inputs" if flushes else "keep")
    elif model.subnormals in ("flush_results", "flush"):
        # Only the largest subnormals, which have one digit less, could round up to a normal.
        digits -= 1
    else:
        return model
    # An aligned product is below 4, and the accumulator below 2.
    width = model.align_bits and model.align_bits + log2(4 * model.group + 2)
    if not width or width > digits:
        return model
    # No sum needs rounding, and one that fits bfloat16 cannot tell that type from float32.
    is_either = accumulator.name != "float16" and width <= digits - accumulator.fraction_bits + 7
    return replace(model, rounding=None, accumulator=None if is_either else accumulator)


def draw(rng: np.random.Generator) -> av.Arithmetic:
    """Any model at all, with more weight on powers of two and on exact group sums."""
    return av.Arithmetic(
        int(2 ** rng.integers(7) if rng.random() < 0.75 else rng.integers(1, 257)),
        str(rng.choice(["float32", "float16", "bfloat16"])),
        str(rng.choice(ROUNDINGS)),
        None if rng.random() < 0.25 else int(rng.integers(1, 41)),
        str(rng.choice(SUBNORMALS)),
    )


def trial(rng: np.random.Generator, inputs: tuple[str, ...] = INPUTS) -> Trial:
    dtype, model = av.get_format(str(rng.choice(inputs))), draw(rng)
    output = str(rng.choice(["float32", dtype.name if dtype.bits == 16 else "float32"]))
    kernel = av.Kernel("950PR", output, arithmetic=model)
    found = av.probe(lambda a, b: av.matmul(a, b, kernel), dtype, seed=int(rng.integers(2**32)))
    return Trial(dtype, output, model, found.candidates)
