"""The Kernel, which may leave anything open, and the Launch: a kernel settled for one problem."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Literal

import numpy as np

from ..errors import (
    Argument,
    AscvizError,
    AscvizWarning,
    TilingError,
    check_choice,
    check_flag,
    check_int,
)
from ..hardware import Array, Chip, ChipLike, Format, FormatLike, ceil_div, get_chip, get_format
from ..planner import RangeTiling, TCubeTiling, plan
from ..schedule import (
    BUILDERS,
    REFERENCE_BATCH,
    SCHEDULES,
    Block,
    Builder,
    BuiltinRule,
    Determinism,
    MatmulCall,
    Partial,
    Schedule,
    build_schedule,
    builtin_rule,
    check_level,
)
from ..tiling import Tiling, retarget, slice_length
from .adding import stored
from .arithmetic import Adder, Arithmetic, ArithmeticLike, arithmetic_of, get_arithmetic
from .atomics import AtomicsError, atomics_refusal
from .fixpipe import Fixpipe
from .inputs import check_shape
from .numerics import settle_numerics
from .summation import SumTypes

_NO_FIXPIPE = Fixpipe()
_NO_SETTINGS = Builder()


@dataclass(frozen=True, repr=False)
class Kernel:
    """A matmul kernel to simulate. Vary one with `dataclasses.replace`.

    None inherits: from the tiling, then from the chip and the operands' type. Failing those it
    is Ascend910B1, one K slice, and the L0C type as output. Settings that conflict raise.

    Attributes:
        chip: A name such as "910B", "950PR" or "Kirin9030".
        out_dtype: The type of C.
        tiling: From `av.plan` or `av.read_tiling`. By default one is planned for each shape.
        split_k: How many K slices go to different cores, or "auto" to let the planner choose.
        k_shift: Whether each core starts its K loop at a different place.
        schedule: An `av.Schedule` of your own, or one of these:
            "matmul_api" (default): one block for each core, with atomic split-K.
            "catlass": tiles dealt to cores in a swizzle, with ordered split-K.
            "matmul_v3": deterministic split-K, in chunks shared among all cores.
            "stream_k": on the 950, the tiles of a short last wave are split along K.
            "chunked": each core rounds chunks of K separately, and adds them in order.
            "tree": each core adds chunks of K in a fixed binary tree.
            "builtin": what the built-in MatMulV3 would choose for the shape. `Launch.rule` says.
        arithmetic: An `av.Arithmetic`, or "cube" (default), "sequential", or a GPU's tensor
            core: "volta", "ampere" or "hopper".
        overflow: "inf_nan" (default, except on 910A), or "saturate": inf becomes the largest
            finite value and NaN becomes 0, in operands and results.
        hf32: For float32 operands, True or "nearest_even", or "nearest_away": they are first
            rounded to HF32, which keeps 11 fraction bits (10 on the 950).
        fixpipe: An `av.Fixpipe`, for ReLU and quantisation.
        cores: The most cores to use. Default: all.
        chunk: K indices in each chunk of "chunked" (default 1024) and "tree" (default 32).
        trans_b: For "builtin", whether the device is handed B transposed, as in a linear layer.
    """

    chip: ChipLike | None = None
    out_dtype: FormatLike | None = None
    tiling: Tiling | None = None
    split_k: int | Literal["auto"] | None = None
    k_shift: bool = False
    schedule: Schedule | str | None = None
    arithmetic: ArithmeticLike | None = None
    overflow: str | None = field(default=None, kw_only=True)
    hf32: bool | str | None = field(default=None, kw_only=True)
    fixpipe: Fixpipe | None = field(default=None, kw_only=True)
    cores: int | None = field(default=None, kw_only=True)
    chunk: int | None = field(default=None, kw_only=True)
    trans_b: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        state = vars(self)
        state.update({name: x.item() for name, x in state.items() if isinstance(x, np.generic)})
        if self.chip is not None:
            state["chip"] = get_chip(self.chip)
        if self.out_dtype is not None:
            state["out_dtype"] = get_format(self.out_dtype)
        for name in ("split_k", "cores", "chunk"):
            if name == "split_k" and isinstance(self.split_k, str):
                check_choice(name, self.split_k, ["auto"])
            elif state[name] is not None:
                state[name] = check_int(name, state[name])
        for name, kind in (("tiling", Tiling), ("fixpipe", Fixpipe)):
            if not isinstance(state[name], kind | None):
                raise AscvizError(f"{name} must be an av.{kind.__name__}, not {state[name]!r}.")
        if not isinstance(self.schedule, Schedule):
            check_choice("schedule", self.schedule, (*SCHEDULES, None))
        for name in ("k_shift", "trans_b"):
            state[name] = state[name] is not None and check_flag(name, state[name])
        check_choice("overflow", self.overflow, ("inf_nan", "saturate", None))
        check_choice("hf32", self.hf32, (True, False, "nearest_even", "nearest_away", None))
        get_arithmetic(self.arithmetic)
        self._check_schedule()
        if isinstance(self.schedule, Schedule):
            self._check_cores("schedule", len(self.schedule.cores))
        if self.tiling is not None:
            self._check_tiling(self.tiling)

    @property
    def kind(self) -> str:
        """The schedule's name, or "custom" for a Schedule of the user's own."""
        return "custom" if isinstance(self.schedule, Schedule) else self.schedule or SCHEDULES[0]

    @property
    def is_custom(self) -> bool:
        return isinstance(self.schedule, Schedule)

    @property
    def builder(self) -> Builder:
        """What its kind of schedule takes and does."""
        return BUILDERS.get(self.kind, _NO_SETTINGS)

    @property
    def target(self) -> Chip:
        """The chip: its own, its tiling's, or the default."""
        return get_chip(self.chip or (self.tiling.chip if self.tiling else None))

    def suits(self, m: int, n: int, k: int) -> bool:
        """Whether any tiling or Schedule that it has is for this shape."""
        given = self.schedule if isinstance(self.schedule, Schedule) else self.tiling
        if given is None:
            return True
        least_m = given.least_m if isinstance(given, RangeTiling) else given.m
        return least_m <= m <= given.m and (n, k) == (given.n, given.k)

    def resolve(
        self,
        m: int,
        n: int,
        k: int,
        dtype: FormatLike = "float16",
        determinism: int | None = None,
        bias: bool = False,
    ) -> "Launch":
        """This kernel on one problem, with all that it inherits filled in."""
        if not type(m) is type(n) is type(k) is int or min(m, n, k) < 1:
            m, n, k = check_int("m", m), check_int("n", n), check_int("k", k)
        # Tilings that differ only in what was assumed compare equal, so those bypass the cache.
        build = _resolve.__wrapped__ if self.tiling and self.tiling.assumed else _resolve
        launch = build(self, m, n, k, get_format(dtype), check_level(determinism), bool(bias))
        if launch.dtype.is_integer and launch.chip.arch.npu_arch == 3113:
            message = f"The vendor's pages disagree on whether {launch.chip} has an int8 matmul."
            warnings.warn(message, AscvizWarning, stacklevel=4)
        return launch

    def _check_schedule(self) -> None:
        slices = self.split_k or (self.tiling.split_k if self.tiling else 1)
        for setting, is_set, ability in (
            ("k_shift", self.k_shift, "shifts"),
            ("split_k", slices != 1, "splits"),
            ("chunk", self.chunk, "chunk"),
            ("trans_b", self.trans_b, "chooses"),
        ):
            if is_set and not getattr(self.builder, ability):
                kinds = (name for name, each in BUILDERS.items() if getattr(each, ability))
                raise AscvizError(
                    f"The {self.kind} schedule sets its own K order, so it takes no {setting}. "
                    f"Leave that out, or use one of {', '.join(kinds)}."
                )
        if self.tiling and self.is_custom:
            raise AscvizError("A Schedule sets its own blocks, so it takes no tiling.")

    def _check_tiling(self, tiling: Tiling) -> None:
        for name in ("chip", "out_dtype", "split_k"):
            mine, theirs = getattr(self, name), getattr(tiling, name)
            if isinstance(mine, int) and mine != theirs:
                # Rounding slices up to whole fractals can leave fewer than were asked for.
                mine = ceil_div(tiling.k, slice_length(tiling.k, mine, tiling.dtype))
            if mine not in (None, "auto", theirs) and name not in tiling.assumed:
                raise AscvizError(
                    f"The kernel's {name} is {mine}, but its tiling's is {theirs}. "
                    f"Leave {name} out, or plan the tiling with it."
                )
        self._check_cores("tiling", tiling.used_core_num)

    def _check_cores(self, user: str, used: int) -> None:
        if self.cores is not None and self.cores < used:
            raise AscvizError(
                f"The kernel has {self.cores} cores, but its {user} uses {used}. "
                f"Leave cores out, or make the {user} for that many."
            )

    def __repr__(self) -> str:
        def shown(name: str, value: Any) -> str:
            return repr(value.name if name in ("chip", "out_dtype") else value)

        settings = ((each, getattr(self, each.name)) for each in fields(self))
        listed = (f"{f.name}={shown(f.name, v)}" for f, v in settings if v != f.default)
        return f"Kernel({', '.join(listed)})"


@dataclass(frozen=True, eq=False, repr=False)
class Launch:
    """What `Kernel.resolve` returns.

    Attributes:
        dtype: The input type: "hf32" for float32 operands with HF32 on.
        adder: The arithmetic and the overflow mode.
        narrowing: How HF32 rounds the operands, if it is on.
    """

    kernel: Kernel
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

    @cached_property
    def has_atomics(self) -> bool:
        return self.one_pass is None and any(region.sum.has_atomics for region in self.regions)

    @cached_property
    def tiling(self) -> Tiling:
        """The kernel's own tiling, or one planned for this problem."""
        if self.kernel.tiling is not None:
            return replace(self._as_run(self.kernel.tiling), out_dtype=self.out_dtype)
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
        if kernel.builder.deals_tiles and kernel.tiling is not None:
            cores = min(kernel.tiling.used_core_num, self.chip.cores)
        return build_schedule(
            self.tiling, kernel.kind, kernel.k_shift, self.level, cores=cores, chunk=kernel.chunk
        )

    @cached_property
    def rule(self) -> BuiltinRule | None:
        """For the "builtin" schedule, which of its rules applies."""
        kernel = self.kernel
        if not kernel.builder.chooses:
            return None
        problem = self.m, self.n, self.k, self.chip, self.dtype, kernel.cores or self.chip.cores
        layout = self.has_bias, False, kernel.trans_b
        if kernel.tiling is not None:
            layout = bool(self.tiling.is_bias), self.tiling.trans_a, self.tiling.trans_b
        return builtin_rule(MatmulCall(*problem, *layout), self.level)

    @cached_property
    def one_pass(self) -> Partial | None:
        """The sum of every output, if that is all of K in order whatever tiling is planned."""
        kernel = self.kernel
        if kernel.tiling is not None or kernel.split_k not in (None, 1) or kernel.k_shift:
            return None
        is_whole = not self.rule.splits if self.rule else kernel.builder.one_pass
        return Partial(range(self.k)) if is_whole else None

    @cached_property
    def plain_sum(self) -> Partial | None:
        """The sum of every output, if that is one partial sum and Fixpipe only rounds it."""
        if not self._only_rounds:
            return None
        if self.one_pass is not None:
            return self.one_pass
        first, *others = self.regions
        return first.sum if isinstance(first.sum, Partial) and not others else None

    @cached_property
    def regions(self) -> tuple[Block, ...]:
        """The schedule's blocks without their cores, joined where neighbours sum alike."""
        if self.one_pass is not None:
            return (Block(range(self.m), range(self.n), self.one_pass),)
        return self.schedule.regions()

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of this launch's results should know."""
        notes = list(self.rule.sentences) if self.rule else []
        if self.chip.is_kirin:
            notes.append(
                "No device figures exist for Kirin: this is exact for a model of its accumulator."
            )
        if self.kernel.is_custom and self.level >= Determinism.STRONG_CONSISTENCY:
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
        write = None if self._only_rounds else partial(self.written, cols=cols)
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
    def _only_rounds(self) -> bool:
        return self.out_dtype.bits > 8 and self.fixpipe == _NO_FIXPIPE

    @property
    def _needs_atomics(self) -> bool:
        return self.level == Determinism.OFF and self.kernel.builder.atomic

    def _atomics_refusal(self) -> str | None:
        return atomics_refusal(self.chip, self.out_dtype, self.fixpipe, self.has_bias)

    def _as_run(self, tiling: Tiling) -> Tiling:
        """A given tiling with this launch's M, chip, input type and bias, whatever it says."""
        if isinstance(tiling, RangeTiling):
            tiling = tiling.at(self.m)
        tiling = retarget(tiling, self.chip, self.dtype)
        is_bias = tiling.is_bias or int(self.has_bias)
        return replace(tiling, is_bias=is_bias, trans_b=tiling.trans_b or self.kernel.trans_b)

    def _plan(self, m: int, split: int | Literal["auto"]) -> Tiling:
        # The planner knows only the chip's own accumulator, and a bias only without split-K.
        writable = self.chip.writable(self.dtype)
        return plan(
            *(m, self.n, self.k, self.chip, self.dtype),
            self.out_dtype if self.out_dtype.name in writable else None,
            cores=self.kernel.cores,
            split_k=split,
            bias=self.has_bias and split == 1,
            trans_b=self.kernel.trans_b,
            # With no size fixed, only odd FP4 rows break a rule, and padding them changes no bit.
            check=False,
        )

    def check(self) -> None:
        """Raise if this breaks a documented rule of the chip, or contradicts itself."""
        kernel = self.kernel
        if not kernel.suits(self.m, self.n, self.k):
            given: Any = kernel.tiling or kernel.schedule
            raise AscvizError(
                f"The {'tiling' if kernel.tiling else 'schedule'} is for M, N, K = {given.m}, "
                f"{given.n}, {given.k}, but the operands have {self.m}, {self.n}, {self.k}. "
                "Make one for this shape."
            )
        if kernel.tiling is not None:
            # Not `self.tiling`: a chosen accumulator may give an output that the chip cannot write.
            for violation in self._as_run(kernel.tiling).violations():
                if violation.is_error:
                    raise TilingError(f"An illegal tiling cannot run. {violation.message}")
        if kernel.cores is not None:
            check_int(f"On {self.chip}, cores", kernel.cores, 1, self.chip.cores)
        if kernel.fixpipe is not None:
            self.fixpipe.check(self.chip, self.adder.accumulator, self.out_dtype, self.n)
        if self.has_atomics and (reason := self._atomics_refusal()):
            remedy = ", which adds the slices in order, or do not split K."
            raise AtomicsError(reason, ". Use ", Argument("determinism", 1), remedy)


@lru_cache(maxsize=256)
def _resolve(
    kernel: Kernel, m: int, n: int, k: int, dtype: Format, level: Determinism, bias: bool
) -> Launch:
    check_shape(m, n, k)
    chip, dtype, output, adder, narrowing = settle_numerics(
        kernel.chip,
        dtype,
        kernel.out_dtype,
        kernel.tiling,
        kernel.arithmetic,
        kernel.overflow,
        kernel.hf32,
    )
    fixpipe = kernel.fixpipe or _NO_FIXPIPE
    launch = Launch(kernel, m, n, k, chip, dtype, output, level, bias, adder, narrowing, fixpipe)
    launch.check()
    return launch


def check_kernel(kernel: object) -> Kernel:
    """Return a Kernel as it is, the default for None, or one that runs a Tiling or Schedule."""
    if kernel is None:
        return _DEFAULT
    if isinstance(kernel, Tiling | TCubeTiling):
        return Kernel(tiling=kernel.tiling if isinstance(kernel, TCubeTiling) else kernel)
    if isinstance(kernel, Schedule):
        return Kernel(schedule=kernel)
    if not isinstance(kernel, Kernel):
        raise AscvizError(
            f"kernel must be an av.Kernel, a Tiling or a Schedule, not {kernel!r:.60}. "
            "For a chip, pass av.Kernel(chip='910B')."
        )
    return kernel


_DEFAULT = Kernel()
