"""`av.compare_chips`: one matmul on two chips, each against the exact result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...acl import determinism_notes
from ...errors import AscvizError, check_int
from ...hardware import (
    FORMATS,
    Array,
    Chip,
    ChipLike,
    Format,
    Matrix,
    as_array,
    cast,
    get_chip,
    get_format,
    to_float64,
)
from ...origin import recorded
from ...result import Result
from ...schedule import Schedule, choose_seed
from ...sim import Job, Kernel, check_kernel, check_operands, format_of, trace
from ...tiling import Occupancy, Tiling

HALF = FORMATS["float16"]
# Where an element can overflow, in the order that it passes them.
STAGES = {"input": "as an input is converted", "sum": "in L0C", "output": "as C is written"}

_STEPS = {"add": "adding a partial sum", "convert": "in Fixpipe", "atomic": "in an atomic add"}


@dataclass(frozen=True, eq=False, repr=False)
class ChipSide:
    """The matmul on one chip.

    Attributes:
        arguments: What `av.matmul` was given on this chip, for `av.trace(**arguments, at=...)`.
        tiling: Its tiling, which also holds the chip and the input type.
        l0c_dtype: The accumulator's type.
        c: The output.
        error: |c - exact|, as float64. NaN where either is not finite, or c overflowed.
        overflows: For each of `STAGES`, true where a finite exact result first became inf or NaN,
            or saturated, there.
        relative_error: The root mean square of `error` over that of the exact result.
        changes: What had to change for this chip.
    """

    arguments: dict[str, Any]
    tiling: Tiling
    l0c_dtype: Format
    c: Array
    error: Array
    overflows: dict[str, Array]
    relative_error: float
    changes: tuple[str, ...]

    @property
    def chip(self) -> Chip:
        return self.tiling.chip

    @cached_property
    def overflow(self) -> Array:
        """True where an element overflows at any stage."""
        return np.asarray(np.logical_or.reduce(list(self.overflows.values())))

    @cached_property
    def first_overflow(self) -> str:
        """The step at which one element's sum overflows, as a sentence. Empty if none does."""
        summed = self.overflow & ~self.overflows["input"]
        if not summed.any():
            return ""
        row, col = map(int, np.unravel_index(np.argmax(summed), summed.shape))
        for number, step in enumerate(trace(**self.arguments, at=(row, col)).steps):
            in_l0c = step.kind in ("group", "add")
            if not abs(step.value) < (self.l0c_dtype if in_l0c else self.tiling.out_dtype).max:
                what = f"adding K {step.k[0]} to {step.k[-1]}" if step.k else _STEPS[step.kind]
                return f"C[{row}, {col}] overflows at step {number}, {what}."
        return ""

    @cached_property
    def max_error(self) -> float:
        """The largest error that is a number."""
        return float(np.fmax.reduce(self.error, axis=None))

    def occupancy(self) -> dict[str, Occupancy]:
        """The bytes used of each buffer."""
        return self.tiling.occupancy()

    def __repr__(self) -> str:
        return f"<ChipSide {self.chip}: {self.l0c_dtype} L0C>"


@dataclass(frozen=True, eq=False, repr=False)
class ChipComparison(Result):
    """What `av.compare_chips` found.

    Attributes:
        sides: One `ChipSide` for each chip.
        exact: a @ b + bias in float64, from the operands as they were given.
        notes: What a reader should know, such as the limits of the Kirin model.
        arguments: The arguments that were given, but for `chips`.
    """

    sides: tuple[ChipSide, ...]
    exact: Array
    notes: tuple[str, ...]
    arguments: dict[str, Any]

    def overflow_on_the_way(self, side: ChipSide) -> Array:
        """The overflowed elements whose exact result would have fitted the output type."""
        fits = np.abs(self.exact) <= min(side.l0c_dtype.max, side.tiling.out_dtype.max)
        return np.asarray(side.overflow & fits)

    @property
    def summary(self) -> str:
        errors = " and ".join(
            f"{side.relative_error:.2g}".replace("nan", "undefined")
            + f" on a simulated {side.chip} ({side.l0c_dtype} L0C)"
            for side in self.sides
        )
        sentences = [f"The relative error is {errors}."]
        if undefined := np.count_nonzero(~np.isfinite(self.exact)):
            sentences.append(
                f"The inputs already hold inf or NaN, which reaches {undefined:,} of "
                f"{self.exact.size:,} elements on any chip."
            )
        for side in self.sides:
            if count := int(side.overflow.sum()):
                early = int(self.overflow_on_the_way(side).sum())
                fitting = f"; for {early:,} of them the exact result would fit" if early else ""
                stages = (
                    f"{x.sum():,} {STAGES[at]}" for at, x in side.overflows.items() if x.any()
                )
                sentences.append(
                    f"On {side.chip}, {count:,} of {side.c.size:,} elements overflow and are not "
                    f"counted in that{fitting}. They overflow here: {', '.join(stages)}. "
                    f"{side.first_overflow}".strip()
                )
            sentences += side.changes
        if any(side.overflow.any() for side in self.sides):
            sentences.append("Scale an operand down by a power of two, and the result back up.")
        return " ".join([*sentences, *self.notes])

    def __repr__(self) -> str:
        return f"<ChipComparison: {' and '.join(side.chip.name for side in self.sides)}>"


@recorded("compare_chips", settled=lambda result: {"seed": result.arguments["seed"]})
def compare_chips(
    a: object,
    b: object,
    kernel: object = None,
    chips: Sequence[ChipLike] | ChipLike = "KirinX90",
    *,
    bias: object = None,
    determinism: int | None = None,
    seed: int | None = 0,
    scale_a: int = 0,
) -> ChipComparison:
    """Run one matmul on two chips: L0C type, occupancy, error, and where it overflows.

    What a chip lacks is replaced as a port would replace it, and the result says so: float
    types become half, the tiling is planned again, and one core does not split K.

    Args:
        a, b, kernel, bias, determinism, seed: As for `av.matmul`.
        chips: Two chips, or one to put beside the kernel's own (by default Ascend910B1).
        scale_a: Multiply a float A by 2 to this power first. What its type then cannot hold counts
            as overflow, or as error.

    Example:
        >>> a = np.full((16, 1024), 8, np.float16)
        >>> [float(side.c[0, 0]) for side in compare_chips(a, a.T).sides]
        [65536.0, inf]
    """
    a, b = check_operands(a, b)
    kernel, seed = check_kernel(kernel), choose_seed(seed)
    own = kernel.target
    listed: list[Any] = list(chips) if isinstance(chips, tuple | list) else [own, chips]
    if len(listed) != 2:
        raise AscvizError(f'chips must be two chips, such as ("910B", "Kirin9030"), not {chips!r}.')
    if kernel.fixpipe is not None:
        raise AscvizError("The exact result has no ReLU or quantisation. Leave fixpipe out.")
    scaled, exact_a = _scaled(a, check_int("scale_a", scale_a, -300, 300))
    ports = [_port(scaled, b, bias, kernel, own, get_chip(chip), determinism) for chip in listed]
    with np.errstate(invalid="ignore"):
        exact = exact_a @ to_float64(b) + (0 if bias is None else to_float64(bias))
    notes = [note for port in ports for note in port.job.launch.notes]
    notes += determinism_notes(determinism)
    sides = tuple(_measure(port, exact, seed) for port in ports)
    given = {
        "a": a,
        "b": b,
        "kernel": kernel,
        "bias": bias,
        "determinism": determinism,
        "seed": seed,
        "scale_a": scale_a,
    }
    return ChipComparison(sides, exact, tuple(dict.fromkeys(notes)), given)


def _scaled(operand: Matrix, exponent: int) -> tuple[Matrix, Array]:
    """A float operand times 2**exponent, in its own type and exactly. Integers and MX stay."""
    format, values = format_of(operand), to_float64(operand)
    if format.is_integer or format.element or not exponent:
        return operand, values
    values = values * 2.0**exponent
    return cast(values, format), values


@dataclass(frozen=True)
class _Port:
    job: Job
    bias: object
    changes: tuple[str, ...]


def _port(
    a: Matrix, b: Matrix, bias: object, kernel: Kernel, own: Chip, chip: Chip, level: int | None
) -> _Port:
    changes, dtype = [], format_of(a)
    if dtype.name not in chip.arch.k_depth and not dtype.is_integer:
        finite = sum(np.isfinite(to_float64(x)).sum() for x in (a, b))
        a, b = cast(a, HALF), cast(b, HALF)
        lost = finite - np.isfinite(a).sum() - np.isfinite(b).sum()
        remark = f" ({lost:,} become inf)" if lost else ""
        changes.append(f"half inputs in place of {dtype}{remark}")
        dtype = HALF
    l0c = chip.l0c_format(dtype)
    bias_dtype = None if bias is None else get_format(as_array(bias, "bias").dtype).name
    if bias is not None and l0c == HALF and bias_dtype != HALF.name:
        bias = cast(bias, HALF)
        changes.append("a half bias")
    elif bias_dtype == "bfloat16" and own.is_950 and not chip.is_950:
        bias = cast(bias, l0c)
        changes.append(f"a {l0c} bias")
    if chip != own:
        kernel = _retargeted(kernel, chip, dtype, changes)
    said = (f"{chip} ran with {', '.join(changes)}.",) if changes else ()
    return _Port(Job.of(a, b, kernel, bias, level), bias, said)


def _retargeted(kernel: Kernel, chip: Chip, dtype: Format, changes: list[str]) -> Kernel:
    """The kernel without what this chip lacks. Adds each change to `changes`."""
    t, l0c, schedule = kernel.tiling, chip.l0c_format(dtype), kernel.schedule
    out_dtype, split_k = (t.out_dtype, t.split_k) if t else (kernel.out_dtype, kernel.split_k)
    hf32 = kernel.hf32 or (t and t.dtype.name == "hf32") or None
    if t:
        changes.append("a tiling of its own")
    if out_dtype and str(out_dtype) not in chip.writable(dtype):
        changes.append(f"{l0c} output in place of {out_dtype}")
        out_dtype = None
    if isinstance(split_k, int) and split_k > chip.cores:
        changes.append(f"split_k={chip.cores}")
        split_k = chip.cores
    if hf32 and not chip.arch.hf32_fraction_bits:
        changes.append("no HF32")
        hf32 = None
    overflow = kernel.overflow
    if overflow not in (None, *chip.arch.overflow_modes):
        changes.append("saturation")
        overflow = None
    too_wide = isinstance(schedule, Schedule) and len(schedule.cores) > chip.cores
    if too_wide or (kernel.builder.needs_950 and not chip.is_950):
        changes.append("the default schedule")
        schedule = None
    return replace(
        kernel,
        chip=chip,
        tiling=None,
        out_dtype=out_dtype,
        split_k=split_k,
        schedule=schedule,
        hf32=hf32,
        overflow=overflow,
        cores=kernel.cores and min(kernel.cores, chip.cores),
    )


def _overflows(port: _Port, c: Array, exact: Array, seed: int) -> dict[str, Array]:
    """The elements that overflow, under the first of `STAGES` at which they do."""
    job, launch = port.job, port.job.launch
    # A saturated sum can move off the limit again, so only an infinity tells.
    mode = "inf_nan" if "inf_nan" in launch.chip.arch.overflow_modes else launch.kernel.overflow

    def overflowed(out_dtype: Format) -> Array:
        output = c
        if out_dtype != launch.out_dtype or (launch.adder.saturate and mode == "inf_nan"):
            tiling = replace(launch.tiling, out_dtype=out_dtype)
            kernel = replace(launch.kernel, tiling=tiling, out_dtype=out_dtype, overflow=mode)
            output = Job.of(job.a, job.b, kernel, port.bias, launch.level).run(seed)
        values = to_float64(output)
        found = ~np.isfinite(values)
        if launch.adder.saturate or out_dtype.is_integer:
            at_limit = (values <= out_dtype.min) | (values >= out_dtype.max)
            found |= at_limit & (np.abs(exact) > np.abs(values))
        return np.asarray(found & np.isfinite(exact))

    rows, cols = (np.isfinite(to_float64(x)).all(axis) for x, axis in ((job.a, 1), (job.b, 0)))
    if port.bias is not None:
        cols = cols & np.isfinite(to_float64(port.bias)).ravel()
    at_input = ~np.outer(rows, cols) & np.isfinite(exact)
    later = overflowed(launch.out_dtype) & ~at_input
    in_sum = later & overflowed(launch.adder.accumulator) if later.any() else later
    return {"input": at_input, "sum": in_sum, "output": later & ~in_sum}


def _measure(port: _Port, exact: Array, seed: int) -> ChipSide:
    job, launch = port.job, port.job.launch
    c = job.run(seed)
    values = to_float64(c)
    overflows = _overflows(port, c, exact, seed)
    overflow = np.logical_or.reduce(list(overflows.values()))
    counted = np.isfinite(exact) & ~overflow
    error = np.abs(np.subtract(values, exact, out=np.full(c.shape, np.nan), where=counted))
    size, miss = (np.sqrt(np.square(x[counted]).sum()) for x in (exact, error))
    if size:
        relative = float(miss / size)
    elif counted.any() and not miss:
        relative = 0.0
    else:
        relative = np.nan
    accumulator = launch.adder.accumulator
    given = {"a": job.a, "b": job.b, "kernel": launch.kernel, "bias": port.bias}
    arguments = given | {"determinism": launch.level, "seed": seed}
    return ChipSide(
        arguments, launch.tiling, accumulator, c, error, overflows, relative, port.changes
    )
