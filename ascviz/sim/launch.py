"""A Launch: one kernel on one problem at one determinism level, with nothing left open."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..errors import AscvizError, AscvizWarning, TilingError, check_int
from ..hardware import FORMATS, Array, Chip, Format, FormatLike, get_chip, get_format
from ..planner import plan
from ..planner.planning import REFERENCE_BATCH
from ..schedule import Block, Determinism, Partial, Schedule, build_schedule, check_level
from ..tiling import Tiling, retarget
from .adding import stored
from .arithmetic import Adder, Arithmetic, get_arithmetic
from .fixpipe import Fixpipe
from .operands import check_shape, hf32_rounding
from .summation import SumTypes

if TYPE_CHECKING:
    from .kernel import Kernel

_NO_FIXPIPE = Fixpipe()


@dataclass(frozen=True, eq=False, repr=False)
class Launch:
    """What `Kernel.resolve` returns.

    Attributes:
        dtype: The input type: "hf32" for float32 operands with HF32 on.
        adder: The arithmetic and the overflow mode.
        narrowing: How HF32 rounds the operands, if it is on.
    """

    kernel: "Kernel"
    m: int
    n: int
    k: int
    chip: Chip
    dtype: Format
    out_dtype: Format
    level: Determinism
    has_bias: bool
    adder: Adder
    narrowing: Adder | None
    fixpipe: Fixpipe

    @property
    def arithmetic(self) -> Arithmetic:
        """The arithmetic, with its inherited settings filled in."""
        return arithmetic_of(self.adder)

    @property
    def has_atomics(self) -> bool:
        return any(region.sum.has_atomics for region in self.regions)

    @cached_property
    def tiling(self) -> Tiling:
        """The kernel's own tiling, or one planned for this problem."""
        if self.kernel.tiling is not None:
            given = retarget(self.kernel.tiling, self.chip, self.dtype)
            return replace(given, out_dtype=self.out_dtype)
        split = self.kernel.split_k or 1
        if split == "auto" and self._needs_atomics and self._atomics_refusal():
            split = 1
        elif split == "auto" and self.level >= Determinism.BATCH_CONSISTENCY:
            split = self._plan(REFERENCE_BATCH, split).split_k
        return self._plan(self.m, split)

    @cached_property
    def schedule(self) -> Schedule:
        """Who sums what, in which order."""
        kernel = self.kernel
        if isinstance(kernel.schedule, Schedule):
            return kernel.schedule.without_atomics() if self.level else kernel.schedule
        cores = kernel.cores
        if kernel.kind == "catlass" and kernel.tiling is not None:
            cores = min(kernel.tiling.used_core_num, self.chip.cores)
        return build_schedule(
            self.tiling, kernel.kind, kernel.k_shift, self.level, cores=cores, chunk=kernel.chunk
        )

    @cached_property
    def regions(self) -> tuple[Block, ...]:
        """The schedule's blocks without their cores, joined where neighbours sum alike."""
        kernel = self.kernel
        is_planned = kernel.kind == "matmul_api" and kernel.tiling is None
        if is_planned and kernel.split_k in (None, 1) and not kernel.k_shift:
            # Every tiling gives the same bits here, so none is planned.
            return (Block(range(self.m), range(self.n), Partial(range(self.k))),)
        return self.schedule.regions()

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of this launch's results should know."""
        notes = []
        if self.chip.is_kirin:
            notes.append(
                "No device figures exist for Kirin: this is exact for a model of its accumulator."
            )
        if self.kernel.kind == "custom" and self.level >= Determinism.STRONG_CONSISTENCY:
            notes.append("No option changes the K order of a hand-written schedule.")
        return tuple(notes)

    def parts(self, region: Block) -> Iterable[tuple[Block, tuple[int, int]]]:
        """Some of a region in parts that each draw one order, with the corners that key them."""
        if region.sum.has_atomics:
            return self.schedule.tiles_within(region)
        return [(region, (region.rows.start, region.cols.start))]

    def sum_types(self, cols: range) -> SumTypes:
        """What a `Summation` of these columns needs to know."""
        adder = self.adder
        write = (
            None
            if self.fixpipe == _NO_FIXPIPE and self.out_dtype.bits > 8
            else partial(self.written, cols=cols)
        )
        return SumTypes(adder.accumulator, self.out_dtype, adder.saturate, write)

    def convert(self, sums: Array, cols: range) -> Array:
        """Take accumulators, given as floats, through Fixpipe to the output type."""
        return stored(self.written(sums, cols), self.out_dtype)

    def written(self, sums: Array, cols: range) -> Array:
        """The same values as `convert` gives, in a NumPy type that is quick to add."""
        return self.fixpipe.apply(sums, cols, self.out_dtype, self.adder.saturate)

    def __repr__(self) -> str:
        return (
            f"<Launch: M, N, K = {self.m}, {self.n}, {self.k}; {self.dtype} to {self.out_dtype} "
            f"on {self.chip}; {self.kernel.kind} schedule; determinism {self.level:d}>"
        )

    @property
    def _needs_atomics(self) -> bool:
        return self.level == Determinism.OFF and self.kernel.kind != "catlass"

    def _atomics_refusal(self) -> str | None:
        if self.out_dtype.name not in self.chip.arch.atomics:
            return f"{self.chip} has no atomic add in {self.out_dtype}"
        if self.has_bias:
            return "Split-K with atomic adds takes no bias"
        if self.fixpipe.relu or np.any(self.fixpipe.offset):
            return "With atomic adds, Fixpipe's ReLU and offset would apply to each K slice"
        return None

    def _plan(self, m: int, split: int | Literal["auto"]) -> Tiling:
        # The planner knows only the chip's own accumulator, and a bias only without split-K.
        writable = self.chip.arch.outputs[self.chip.l0c_format(self.dtype).name]
        return plan(
            *(m, self.n, self.k, self.chip, self.dtype),
            self.out_dtype if self.out_dtype.name in writable else None,
            cores=self.kernel.cores,
            split_k=split,
            bias=self.has_bias and split == 1,
            # With no size fixed, only odd FP4 rows break a rule, and padding them changes no bit.
            check=False,
        )

    def check(self) -> None:
        """Raise if this breaks a documented rule of the chip, or contradicts itself."""
        kernel, shape = self.kernel, (self.m, self.n, self.k)
        for name, given in (("tiling", kernel.tiling), ("schedule", kernel.schedule)):
            if isinstance(given, Tiling | Schedule) and (given.m, given.n, given.k) != shape:
                raise AscvizError(
                    f"The {name} is for M, N, K = {given.m}, {given.n}, {given.k}, but the "
                    f"operands have {self.m}, {self.n}, {self.k}. Make one for this shape."
                )
        if kernel.tiling is not None:
            # Not `self.tiling`: a chosen accumulator may give an output that the chip cannot write.
            for violation in retarget(kernel.tiling, self.chip, self.dtype).violations():
                if violation.is_error:
                    raise TilingError(f"An illegal tiling cannot run. {violation.message}")
        if kernel.cores is not None:
            check_int(f"On {self.chip}, cores", kernel.cores, 1, self.chip.cores)
        self.fixpipe.check(self.chip, self.adder.accumulator, self.out_dtype, self.n)
        if self.has_atomics and self._atomics_refusal():
            raise AscvizError(
                f"{self._atomics_refusal()}. Use determinism=1, which adds the slices in order, "
                "or do not split K."
            )


def arithmetic_of(adder: Adder) -> Arithmetic:
    """The Arithmetic that gives an adder."""
    return Arithmetic(
        adder.group, adder.accumulator, adder.rounding, adder.align_bits, adder.subnormals
    )


def resolve(
    kernel: "Kernel", m: int, n: int, k: int, dtype: FormatLike, determinism: int | None, bias: bool
) -> Launch:
    shape = check_int("m", m), check_int("n", n), check_int("k", k)
    # Tilings that differ only in what was assumed compare equal, so those bypass the cache.
    build = _resolve.__wrapped__ if kernel.tiling and kernel.tiling.assumed else _resolve
    launch = build(kernel, *shape, get_format(dtype), check_level(determinism), bool(bias))
    if launch.chip.arch.npu_arch == 3113 and launch.dtype.is_integer:
        message = f"The vendor's pages disagree on whether {launch.chip} has an int8 matmul."
        warnings.warn(message, AscvizWarning, stacklevel=5)
    return launch


@lru_cache(maxsize=64)
def _resolve(
    kernel: "Kernel", m: int, n: int, k: int, dtype: Format, level: Determinism, bias: bool
) -> Launch:
    check_shape(m, n, k)
    tiling = kernel.tiling
    chip = get_chip(kernel.chip or (tiling.chip if tiling else None))
    dtype = _input_format(kernel, dtype)
    adder = _adder(kernel, chip, dtype)

    output = kernel.out_dtype
    if output is None and tiling is not None and "out_dtype" not in tiling.assumed:
        output = tiling.out_dtype
    output = adder.accumulator if output is None else get_format(output)
    if output != adder.accumulator:
        chip.output_format(dtype, output)

    narrowing = None
    if dtype.name == "hf32" and chip.arch.hf32_fraction_bits:
        direction = kernel.hf32 if isinstance(kernel.hf32, str) else "nearest_even"
        narrowing = hf32_rounding(chip.arch.hf32_fraction_bits, direction, adder.saturate)
    fixpipe = kernel.fixpipe or Fixpipe()
    launch = Launch(kernel, m, n, k, chip, dtype, output, level, bias, adder, narrowing, fixpipe)
    launch.check()
    return launch


def _input_format(kernel: "Kernel", dtype: Format) -> Format:
    tiling = kernel.tiling
    planned = tiling.dtype if tiling is not None and "dtype" not in tiling.assumed else None
    hf32 = FORMATS["hf32"]
    if planned is not None and (planned.dtype, planned.element) != (dtype.dtype, dtype.element):
        raise AscvizError(
            f"The tiling is for {planned} inputs, but the operands are {dtype}. "
            f"Plan or read it with dtype='{dtype}'."
        )
    if planned == hf32 and kernel.hf32 is False:
        raise AscvizError("The tiling is for HF32, but hf32 is False. Leave hf32 out.")
    if kernel.hf32 and dtype.dtype != hf32.dtype:
        raise AscvizError(f"HF32 applies to float32 operands, not {dtype}. Leave hf32 out.")
    return hf32 if kernel.hf32 or planned == hf32 else dtype


def _adder(kernel: "Kernel", chip: Chip, dtype: Format) -> Adder:
    model, l0c = get_arithmetic(kernel.arithmetic), chip.l0c_format(dtype)
    accumulator = get_format(model.accumulator or l0c)
    if accumulator.is_integer != dtype.is_integer or (dtype.is_integer and model.align_bits):
        raise AscvizError(
            f"This arithmetic is not for {dtype} inputs. Integers add exactly in int32, and "
            "floats need a float accumulator. Leave arithmetic out."
        )
    overflow = kernel.overflow or chip.arch.overflow_modes[0]
    if overflow not in chip.arch.overflow_modes:
        raise AscvizError(f"{chip} always saturates. Leave overflow out, or choose another chip.")
    return Adder(
        accumulator,
        model.group or chip.k_depth(dtype),
        model.rounding or "nearest_even",
        model.align_bits,
        model.subnormals or "keep",
        overflow == "saturate",
    )
