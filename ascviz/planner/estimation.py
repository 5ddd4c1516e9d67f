"""`av.estimate`: where a tiling's time goes, and what each determinism level costs."""

from dataclasses import dataclass, replace

from ..errors import AscvizError, TilingError, check_choice, check_flag
from ..hardware import FRACTAL
from ..origin import recorded
from ..result import Result
from ..schedule import REFERENCE_BATCH, Determinism, check_level
from ..tiling import TEMPLATES, Tiling, check_tiling
from .cost import RATES, Cuts, Cycles, cycles
from .planning import solve
from .search import Request

PIPES = ("cube", "MTE1", "MTE2", "Fixpipe")
# Below this the vendor's case studies are dominated by costs that the model leaves out.
SMALL_US = 200

_JOBS = {
    "cube": "the multiplies",
    "MTE1": "loads from L1 to L0",
    "MTE2": "copies from global memory to L1",
    "Fixpipe": "stores from L0C",
}


@dataclass(frozen=True, repr=False, eq=False)
class Estimate(Result):
    """A model's time for a tiling, not a measurement. docs/tiling.md gives its errors.

    A chip without published timings has relative costs only: its `total_us` and `pipes_us` are
    None, and its cycles serve only to compare tilings on that chip.

    Attributes:
        tiling, template, determinism, k_shift: What was estimated.
        pipe_cycles: Busy cycles of "cube", "MTE1", "MTE2" and "Fixpipe" on the busiest core.
        level_cycles: The whole task's cycles at determinism levels 0 to 3.
    """

    tiling: Tiling
    template: str
    determinism: Determinism
    k_shift: bool
    pipe_cycles: dict[str, float]
    level_cycles: tuple[float, ...]

    @property
    def cycles(self) -> float:
        """The whole task's cycles."""
        return self.level_cycles[self.determinism]

    @property
    def total_us(self) -> float | None:
        """The whole task's time in microseconds."""
        mhz = self._timed_mhz
        return self.cycles / mhz if mhz else None

    @property
    def pipes_us(self) -> dict[str, float] | None:
        """Each pipe's busy time in microseconds. Pipes overlap, so these do not add up."""
        mhz = self._timed_mhz
        return {pipe: busy / mhz for pipe, busy in self.pipe_cycles.items()} if mhz else None

    @property
    def relative(self) -> float:
        """The time over that of all the chip's Cubes at their peak rate. At least 1."""
        t = self.tiling
        peak = FRACTAL**2 * t.chip.k_depth(t.dtype) * t.chip.cores
        return self.cycles * peak / (t.m * t.n * t.k)

    @property
    def bottleneck(self) -> str:
        """The busiest pipe."""
        return max(PIPES, key=self.pipe_cycles.__getitem__)

    @property
    def prices(self) -> tuple[float, ...]:
        """The time at determinism levels 0 to 3, over the time at level 0."""
        return tuple(level / self.level_cycles[0] for level in self.level_cycles)

    @property
    def _timed_mhz(self) -> int | None:
        chip = self.tiling.chip
        return chip.mhz if chip.arch.npu_arch in RATES else None

    @property
    def headline(self) -> str:
        """The time and the bottleneck, in a few words."""
        time = self.total_us
        cost = f"{self.relative:,.2f} x the time at peak rate"
        if time is not None:
            cost = f"about {time:,.0f} µs" if time >= 10 else f"about {time:.1f} µs"
        return f"{cost}, limited by {self.bottleneck}"

    @property
    def summary(self) -> str:
        prices = ", ".join(f"{price - 1:+.0%}" for price in self.prices[1:])
        text = f"Estimate: {self.headline} ({_JOBS[self.bottleneck]}). "
        if len(set(self.prices)) > 1:
            text += f"Determinism levels 1, 2 and 3 cost {prices}."
        elif self.tiling.split_k > 1:
            text += "Determinism is free here: these K slices cannot be added atomically anyway."
        else:
            text += "Determinism is free here: there is no K split or K shift to give up."
        if self.total_us is None:
            text += f" No timings are published for {self.tiling.chip}, so costs are relative."
        elif self.total_us < SMALL_US:
            text += " Published runs this short took up to 4.3 times the estimate."
        return text

    def __repr__(self) -> str:
        return f"<Estimate: {self.headline}>"


@recorded("estimate")
def estimate(
    t: Tiling, template: str = "MDL", *, determinism: int | None = 0, k_shift: bool = False
) -> Estimate:
    """Estimate a tiling's time under the Matmul API: each pipe, the total and the bottleneck.

    Level 1 adds K slices in a workspace, level 2 also gives up K shift, and level 3 also holds
    a split that the planner chose (`split_k="auto"`) at its value for 128 rows.

    Args:
        t: A legal tiling.
        template: "MDL" copies a whole L1 buffer at once, and "Norm" one base block.
        determinism: The level that `total_us` and the pipes are given for. `prices` has all four.
            None reads the runtime options.
        k_shift: Whether the kernel shifts K. Only MDL can.

    Raises:
        TilingError: If the tiling is illegal, and so has no time.

    Example:
        >>> import ascviz as av
        >>> av.estimate(av.plan(8192, 8192, 8192)).bottleneck
        'MTE2'
    """
    check_choice("template", template, TEMPLATES)
    level = check_level(determinism)
    k_shift = check_flag("k_shift", k_shift)
    errors = [violation for violation in check_tiling(t).violations() if violation.is_error]
    if errors:
        raise TilingError(f"An illegal tiling has no time. {errors[0].message}")
    if template == "Norm" and k_shift:
        raise AscvizError('Only the MDL template shifts K. Leave out k_shift, or use "MDL".')
    if template == "Norm" and t.chip.name == "Kirin9030":
        raise AscvizError('Kirin9030 has no Norm template. Use template="MDL".')

    def at(tiling: Tiling, *, ordered: bool, k_shift: bool = False) -> Cycles:
        return cycles(tiling, Cuts.of(tiling), template=template, k_shift=k_shift, ordered=ordered)

    levels = (
        at(t, ordered=not t.can_add_atomically, k_shift=k_shift),
        at(t, ordered=True, k_shift=k_shift),
        at(t, ordered=True),
        at(_split_for_any_batch(t, template), ordered=True),
    )
    pipes = {pipe: float(busy) for pipe, busy in zip(PIPES, levels[level], strict=False)}
    return Estimate(t, template, level, k_shift, pipes, tuple(float(c.total) for c in levels))


def _split_for_any_batch(t: Tiling, template: str) -> Tiling:
    """The tiling at level 3, where the K split may not follow M."""
    if not t.auto_split:
        return t
    free = Request(t.core_limit or t.chip.cores, split_k=None, template=template)
    reference, _ = solve(replace(t, m=REFERENCE_BATCH).uncut(), free)
    if reference.single_core_k == t.single_core_k:
        return t
    # The base block stays, so that the price is that of the split alone.
    held = replace(free, base_m=t.base_m, base_n=t.base_n, base_k=t.base_k)
    return solve(t.uncut(), replace(held, single_core_k=reference.single_core_k))[0]
