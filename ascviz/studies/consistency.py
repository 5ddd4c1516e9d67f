"""Whether one row of A gives the same bits wherever it stands, and in any batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..acl import determinism_notes
from ..errors import AscvizError, check_counts, check_int
from ..hardware import (
    MAX_BATCH_SIZES,
    Array,
    DistinctRows,
    Matrix,
    MXArray,
    as_array,
    by_up_to,
    classify_rows,
)
from ..origin import recorded, seed_of
from ..planner import RangeTiling
from ..progress import track
from ..result import Result
from ..schedule import (
    Block,
    Determinism,
    Key,
    Schedule,
    Sum,
    check_level,
    choose_seed,
)
from ..sim import Job, Launch, Trace, check_kernel, run_all, trace_job
from .variance import STOP_ATOMICS, why_repeatable

DEFAULT_POSITIONS = 768


@dataclass(frozen=True, eq=False, repr=False)
class _Consistency(DistinctRows, Result):
    outputs: Array
    classes: Array
    seed: int
    notes: tuple[str, ...]

    @property
    def _difference(self) -> str:
        share = self._differs.any(axis=0).mean()
        return f"{share:.1%} of the columns differ, {by_up_to(self.class_ulp)}"


@dataclass(frozen=True, eq=False, repr=False)
class RowConsistency(_Consistency):
    """What `av.row_consistency` returns. Each case is one position of the row.

    Attributes:
        outputs: The different output rows, in order of first appearance.
        classes: For each position, which of `outputs` it gave.
        seed: The seed of any atomic adds.
        job: The row (`.a`), B (`.b`) and the resolved kernel.
    """

    job: Job

    @property
    def launch(self) -> Launch:
        return self.job.launch

    @recorded(".at_level")
    def at_level(self, determinism: int) -> "RowConsistency":
        """The same study at another determinism level."""
        if check_level(determinism) == self.launch.level:
            return self
        return _positions(self.job.relaunched(determinism), self.seed, ())

    @recorded(".trace")
    def trace(self, position: int, col: int) -> Trace:
        """The history of one output of the row at one position."""
        return trace_job(self.job, (position, col), self.seed)

    @property
    def summary(self) -> str:
        launch = self.launch
        said = f"One row at {launch.m:,} positions on a simulated {launch.chip} gave "
        if self.distinct > 1:
            said += f"{self.distinct} different results: {self._difference}. {self._cause}"
        elif _adds_exactly(launch):
            said += "one result. Integers add exactly, in any order."
        elif _order_follows_row(launch) or not why_repeatable(launch):
            said += "one result. Positions are summed in other orders, but no bit changed here."
        elif launch.has_atomics:
            said += f"one result. {why_repeatable(launch)}"
        elif launch.level >= Determinism.STRONG_CONSISTENCY:
            said += "one result. Strong consistency gives every position the same K order."
        else:
            said += "one result. This kernel gives every position the same K order."
        return " ".join([said, *launch.notes, *self.notes])

    @property
    def _cause(self) -> str:
        kernel = self.launch.kernel
        if kernel.is_custom:
            return "To stop it, give every row of a column the same sum, with no atomic adds."
        if not _order_follows_row(self.launch):
            return f"Atomic adds arrive in a different order in each tile. {STOP_ATOMICS}"
        cause, change = "Only the last tiles are split along K", "do without Stream-K"
        if kernel.k_shift:
            cause, change = "Each core starts its K loop at a different place", "turn K shift off"
        if not why_repeatable(self.launch):
            change += " and add the K slices in a fixed order"
        return (
            f"{cause}, which determinism alone does not change. To stop it, set strong "
            f"consistency (determinism=2), or {change} in your kernel."
        )


@dataclass(frozen=True, eq=False, repr=False)
class BatchConsistency(_Consistency):
    """What `av.batch_consistency` returns. Each case is one batch size.

    Attributes:
        outputs: The different output rows, in order of first appearance.
        classes: For each batch size, which of `outputs` it gave.
        seed: The seed of any atomic adds.
        jobs: For each batch size, the row (`.a`), B (`.b`) and the resolved kernel.
    """

    jobs: tuple[Job, ...]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(job.launch.m for job in self.jobs)

    @property
    def launch(self) -> Launch:
        """The launch of the first batch size."""
        return self.jobs[0].launch

    @property
    def slices(self) -> tuple[int, ...]:
        """For each batch size, how many partial sums make up the row's first output."""
        return tuple(len(job.launch.schedule.block_at(0, 0).sum.partials) for job in self.jobs)

    @recorded(".at_level")
    def at_level(self, determinism: int) -> "BatchConsistency":
        """The same study at another determinism level."""
        if check_level(determinism) == self.launch.level:
            return self
        return _batches([job.relaunched(determinism) for job in self.jobs], self.seed, ())

    @recorded(".trace")
    def trace(self, case: int, col: int) -> Trace:
        """The history of one output of the row, in the batch of `sizes[case]` rows."""
        job = self.jobs[check_int("case", case, 0, len(self.jobs) - 1)]
        return trace_job(job, (0, col), self.seed)

    @property
    def summary(self) -> str:
        launch = self.launch
        said = f"One row in batches of {len(self.jobs)} sizes on a simulated {launch.chip} gave "
        if self.distinct > 1:
            said += f"{self.distinct} different results: {self._difference}. {self._cause}"
        elif _adds_exactly(launch):
            said += "one result. Integers add exactly, in any order."
        elif launch.level == Determinism.BATCH_CONSISTENCY:
            said += "one result. Batch consistency keeps one K split for every M."
        elif not self._order_follows_size and why_repeatable(launch):
            said += "one result. K is summed in the same way at each of these sizes."
        else:
            said += "one result. The order of summation can change, but no bit did for this row."
        return " ".join([said, *self._launch_notes(), *self.notes])

    def _launch_notes(self) -> Iterator[str]:
        """Each launch's notes once, with the first size that they hold for, unless that is all."""
        sizes: defaultdict[str, list[int]] = defaultdict(list)
        for job in self.jobs:
            for note in job.launch.notes:
                sizes[note].append(job.launch.m)
        for note, held in sizes.items():
            yield note if len(held) == len(self.jobs) else f"M = {held[0]:,}: {note}"

    @cached_property
    def _order_follows_size(self) -> bool:
        orders = {
            frozenset((r.cols, r.sum) for r in _fixed_regions(job.launch) if not r.rows.start)
            for job in self.jobs
        }
        return len(orders) > 1

    @property
    def _cause(self) -> str:
        if not self._order_follows_size:
            return f"Atomic adds arrive in a different order at each size. {STOP_ATOMICS}"
        fewest, most = min(self.slices), max(self.slices)
        cause = "The tiling, and with it the order of summation, follows the batch size"
        if fewest < most:
            cause = f"The K split follows the batch size, from {fewest} to {most} slices"
        return (
            f"{cause}. To stop it, set batch consistency (determinism=3), or give your kernel one "
            "K order for every M."
        )


@recorded("row_consistency", settled=seed_of)
def row_consistency(
    row: object,
    b: object,
    kernel: object = None,
    m: int | None = None,
    *,
    bias: object = None,
    determinism: int | None = None,
    seed: int | None = 0,
) -> RowConsistency:
    """Put one row of A at each of m positions, and compare the rows of C that it gives.

    They differ where the K order depends on the position, as with `av.Kernel(k_shift=True)`.
    Determinism alone leaves that so; strong consistency (level 2) makes them equal.
    `m` defaults to that of the kernel's tiling or schedule, or else 768. The other arguments
    are `av.matmul`'s.
    """
    checked = check_kernel(kernel)
    shaped = checked.schedule if isinstance(checked.schedule, Schedule) else checked.tiling
    usual = shaped.m if shaped else DEFAULT_POSITIONS
    m = usual if m is None else check_int("m", m)
    job = Job.of(_one_row(row), b, checked, bias, determinism, m, copy=True)
    return _positions(job, choose_seed(seed), determinism_notes(determinism))


@recorded("batch_consistency", settled=seed_of)
def batch_consistency(
    row: object,
    b: object,
    kernel: object = None,
    sizes: Iterable[int] = (1, 16, 128, 256, 512, 1024),
    *,
    bias: object = None,
    determinism: int | None = None,
    seed: int | None = 0,
) -> BatchConsistency:
    """Make one row of A the first of batches of several sizes, and compare what it gives.

    The results differ where the K split follows M, as with `av.Kernel(split_k="auto")`.
    Strong consistency (level 2) leaves that so; batch consistency (level 3) makes them equal.
    The other arguments are `av.matmul`'s.
    """
    checked = check_kernel(kernel)
    if checked.is_custom or not isinstance(checked.tiling, RangeTiling | None):
        raise AscvizError(
            "A tiling or a Schedule is for one M, so it cannot serve several batch sizes. "
            "Use a kernel that is planned for each, such as av.Kernel(split_k='auto'), or plan "
            "the tiling for a range of M."
        )
    listed = check_counts("sizes", sizes, MAX_BATCH_SIZES)
    own = Job.of(_one_row(row), b, checked, bias, determinism, listed[0], copy=True)
    jobs = [own.relaunched(determinism, size) for size in listed]
    return _batches(jobs, choose_seed(seed), determinism_notes(determinism))


def _adds_exactly(launch: Launch) -> bool:
    """Whether sums are of integers all the way. Atomic adds to a float output are not."""
    return launch.dtype.is_integer and why_repeatable(launch) is not None


def _fixed_regions(launch: Launch) -> tuple[Block, ...]:
    """The regions as they would be if atomic adds always arrived in order."""
    return launch.schedule.without_atomics().regions()


def _order_follows_row(launch: Launch) -> bool:
    """Whether some column is summed in different K orders in different rows."""
    heights: defaultdict[Sum, Array] = defaultdict(lambda: np.zeros(launch.n, np.int64))
    for region in _fixed_regions(launch):
        heights[region.sum][region.window()[1]] += len(region.rows)
    return any((height % launch.m).any() for height in heights.values())


def _one_row(row: object) -> Matrix:
    matrix = row if isinstance(row, MXArray) else np.atleast_2d(as_array(row, "row"))
    if matrix.shape[:-1] != (1,):
        raise AscvizError(f"row must be one row of A, such as a[0], not of shape {matrix.shape}.")
    return matrix


def _positions(job: Job, seed: int, notes: tuple[str, ...]) -> RowConsistency:
    launch = job.launch
    parts = [part for region in launch.regions for part, _ in launch.parts(region)]
    edges = sorted({part.rows.start for part in parts} | {launch.m})
    outputs, classes = classify_rows(_rows_at(job, edges[:-1], seed))
    classes = np.repeat(classes, [stop - start for start, stop in pairwise(edges)])
    return RowConsistency(outputs, classes, seed, notes, job)


def _batches(jobs: list[Job], seed: int, notes: tuple[str, ...]) -> BatchConsistency:
    rows = np.concatenate([_rows_at(job, [0], seed) for job in track(jobs, "Batch sizes")])
    return BatchConsistency(*classify_rows(rows), seed, notes, tuple(jobs))


def _rows_at(job: Job, positions: list[int], seed: int) -> Array:
    """The row's output at each of some ascending positions. Each distinct order is summed once."""
    launch, seeds = job.launch, Key(seed).seeds

    def covered(block: Block) -> slice:
        return slice(*np.searchsorted(positions, [block.rows.start, block.rows.stop]))

    regions = [region for region in launch.regions if positions[covered(region)]]
    orders = list({Block(range(1), region.cols, region.sum): None for region in regions})

    results = run_all(job.summation, orders, job.engine.cost(orders), "Summing")
    summed = dict(zip(orders, results, strict=True))
    rows = np.empty((len(positions), launch.n), launch.out_dtype.dtype)
    for region in regions:
        summation = summed[Block(range(1), region.cols, region.sum)]
        for part, corner in launch.parts(region):
            [values] = summation.runs(seeds, corner, (slice(None), part.window(region)[1]))
            rows[covered(part), part.window()[1]] = job.stored(values)
    return rows
