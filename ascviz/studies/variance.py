"""How one matmul's bits change from run to run."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..acl import determinism_notes
from ..errors import check_int
from ..hardware import Array, bits_of, by_up_to, ulp_distance
from ..origin import recorded, seed_of
from ..result import Result
from ..schedule import (
    MAX_RUNS,
    Atomic,
    Block,
    Determinism,
    Seeds,
    arrival_orders,
    check_level,
    choose_seed,
    run_seeds,
)
from ..sim import Fixpipe, Job, Launch, Tally, Trace, trace_job
from ..wording import counted

STOP_ATOMICS = (
    "To stop it, set ACL_OPT_DETERMINISTIC to 1 (determinism=1), or have your kernel add its K "
    "slices in a fixed order."
)
# Values of a tile's runs that are held at once: few enough to stay in the CPU's cache.
_BATCH_ELEMENTS = 2**18


@dataclass(frozen=True, eq=False)
class ElementRuns:
    """One output in every run.

    Attributes:
        cores: The core of each term that is added atomically. Empty if there are no atomic adds.
        terms: Those terms, in the output type.
        orders: [run, turn], the numbers of the terms in their order of arrival.
        values: The output of each run.
    """

    cores: tuple[int, ...]
    terms: Array
    orders: Array
    values: Array


@dataclass(frozen=True, eq=False, repr=False)
class Variance(Result):
    """What `av.variance` returns.

    Attributes:
        distinct: How many different output matrices the runs gave, told apart by a 64-bit hash.
        spread_ulp: For each element, the steps of the output type from its least value to its
            greatest. Infinite where only some runs gave NaN.
        low, high: Those two values, in the output type.
        seed: The seed of the study.
        seeds: For each run, the seed with which `av.matmul` and `av.trace` repeat it.
        job: The operands (`.a`, `.b`, `.bias`) and the resolved kernel.
    """

    distinct: int
    spread_ulp: Array
    low: Array
    high: Array
    seed: int
    seeds: Seeds
    job: Job
    notes: tuple[str, ...] = ()
    # C with the same partial sums added in order, where that came free with the study.
    _in_order: Array | None = None

    @property
    def runs(self) -> int:
        return len(self.seeds)

    @property
    def launch(self) -> Launch:
        return self.job.launch

    @property
    def reason(self) -> str | None:
        """Why this configuration cannot vary, or None if it can."""
        return why_repeatable(self.launch)

    @recorded(".at_level")
    def at_level(self, determinism: int) -> "Variance":
        """The same study at another determinism level."""
        if check_level(determinism) == self.launch.level:
            return self
        job = self.job.relaunched(determinism)
        if (
            self._in_order is not None
            and job.launch.schedule.blocks == self.launch.schedule.without_atomics().blocks
        ):
            return _steady(job, self._in_order.copy(), self.seed, self.seeds)
        return _study(job, self.runs, self.seed)

    def element(self, row: int, col: int) -> ElementRuns:
        """The order in which C[row, col]'s partial sums arrived in each run, and the results."""
        tile = self.launch.schedule.tile_at(row, col)
        corner = tile.rows.start, tile.cols.start
        summation = self.job.summation(Block(range(row, row + 1), range(col, col + 1), tile.sum))
        values = self.job.stored(summation.runs(self.seeds, corner).ravel())
        if not isinstance(tile.sum, Atomic) or not summation.addends:
            return ElementRuns((), values[:0], np.zeros((self.runs, 0), np.int64), values)
        cores = tuple(term.leaves[0].core for term in tile.sum.terms)
        addends = self.job.stored(np.ravel(summation.addends))
        return ElementRuns(cores, addends, arrival_orders(self.seeds, corner, len(cores)), values)

    @recorded(".trace")
    def trace(self, row: int, col: int, run: int = 0) -> Trace:
        """The history of C[row, col] in one run."""
        seed = self.seeds[check_int("run", run, 0, self.runs - 1)]
        return trace_job(self.job, (row, col), int(seed))

    @property
    def summary(self) -> str:
        runs = f"{counted(self.runs, 'run')} on a simulated {self.launch.chip}"
        if self.distinct > 1:
            moved = np.mean(bits_of(self.low) != bits_of(self.high))
            said = (
                f"{runs} gave {self.distinct:,} different results: {moved:.1%} of the elements "
                f"moved, {by_up_to(self.spread_ulp)}, because atomic adds arrive in "
                f"a different order each time. {STOP_ATOMICS}"
            )
        else:
            chance = "Atomic adds can arrive in any order, but no order drawn here changed a bit."
            if self.runs == 1:
                chance = "It takes two runs to show a difference."
            said = f"{runs} gave one result. {self.reason or chance}"
        return " ".join([said, *self.launch.notes, *self.notes])

    def __repr__(self) -> str:
        return f"<Variance: {self.distinct} distinct results in {self.runs} runs>"


def why_repeatable(launch: Launch) -> str | None:
    """Why every run of a launch gives the same bits, or None if they may differ."""
    sums = [region.sum for region in launch.regions]
    most_atomics = max(total.most_atomics for total in sums)
    if launch.out_dtype.is_integer and (most_atomics or launch.dtype.is_integer):
        return "Integers add exactly, in any order."
    if most_atomics > 2:
        return None
    if most_atomics:
        return "Two K slices cannot vary, since a + b equals b + a. It takes three."
    if any(len(total.partials) > 1 for total in sums):
        was_atomic = launch.level and replace(launch, level=Determinism.OFF).has_atomics
        who = "Determinism" if was_atomic else "This schedule"
        return f"{who} adds the partial sums in a fixed order."
    return "K is not split, so one core sums each output in a fixed order."


@recorded("variance", settled=seed_of)
def variance(
    a: object,
    b: object,
    kernel: object = None,
    runs: int = 100,
    seed: int | None = 0,
    *,
    bias: object = None,
    determinism: int | None = None,
) -> Variance:
    """Run `av.matmul` many times, and measure how far each output moves.

    Runs differ only in the order in which the same partial sums are added atomically, so it takes
    a kernel with three or more K slices, such as `av.Kernel(split_k=8)`, at determinism 0. Where
    nothing can vary, the result says why. `runs` is at most 100,000, and memory does not grow
    with it. The other arguments are `av.matmul`'s.
    """
    runs, seed = check_int("runs", runs, 1, MAX_RUNS), choose_seed(seed)
    job = Job.of(a, b, kernel, bias, determinism, copy=True)
    return _study(job, runs, seed, determinism_notes(determinism))


def _steady(
    job: Job, output: Array, seed: int, seeds: Seeds, notes: tuple[str, ...] = ()
) -> Variance:
    return Variance(1, np.zeros(output.shape), output, output, seed, seeds, job, notes)


def _study(job: Job, runs: int, seed: int, notes: tuple[str, ...] = ()) -> Variance:
    launch, seeds = job.launch, run_seeds(seed, runs)
    if why_repeatable(launch):
        return _steady(job, job.run(seed), seed, seeds, notes)

    low, high = np.empty((2, launch.m, launch.n), launch.out_dtype.dtype)
    spread = np.zeros(low.shape)
    # Unless Fixpipe changes them, the terms are the accumulators that determinism adds.
    are_sums = launch.out_dtype == launch.adder.accumulator and launch.fixpipe == Fixpipe()
    in_order = np.empty_like(low) if are_sums else None

    def fill(task: Block) -> Array:
        prints, area, summation = np.zeros(runs, np.uint64), task.window(), job.summation(task)
        if in_order is not None:
            in_order[area] = job.stored(summation.runs(None)[0])
        if not task.sum.has_atomics:
            low[area] = high[area] = job.stored(summation.value)
            return prints
        for part, corner in launch.parts(task):
            tally = Tally(part)
            batch = int(np.clip(_BATCH_ELEMENTS // (len(part.rows) * len(part.cols)), 4, 64))
            for first in range(0, runs, batch):
                some = slice(first, first + batch)
                tally.add(summation.runs(seeds[some], corner, part.window(task)), prints[some])
            low[part.window()], high[part.window()] = map(job.stored, tally.extremes())
        spread[area] = ulp_distance(low[area], high[area])
        return prints

    prints = reduce(np.add, job.each_task(fill, launch.regions, "Running", runs))
    return Variance(len(np.unique(prints)), spread, low, high, seed, seeds, job, notes, in_order)
