"""A Job: checked operands, a Launch, and the engine that runs them."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np

from ..hardware import Array, Matrix, as_array, format_of, to_float64
from ..schedule import Block, Key, Partial, Sum, choose_seed, cut
from .adding import Window, stored
from .engine import Engine
from .inputs import check_bias, check_operands
from .kernel import Launch, check_kernel
from .operands import Operand
from .summation import Summation, SumTypes
from .tasks import cost_of, cut_into_tasks
from .threads import run_all, thread_count

R = TypeVar("R")

# Small matrices of a batch are summed together while their partial sums stay in the cache.
_GROUP_ELEMENTS = 2**18


@dataclass(frozen=True, eq=False)
class Job:
    """One matmul, ready to run whole or in parts."""

    a: Matrix
    b: Matrix
    launch: Launch
    engine: Engine
    bias: Array | None

    @classmethod
    def of(
        cls,
        a: object,
        b: object,
        kernel: object = None,
        bias: object = None,
        determinism: int | None = None,
        m: int | None = None,
        *,
        copy: bool = False,
    ) -> "Job":
        """Check `av.matmul`'s arguments. `m` launches the kernel for more rows than `a` has.

        With `copy` the job has its own operands, which a result can keep while the user changes
        theirs.
        """
        a, b = check_operands(a, b)
        (k, n), rows, has_bias = b.shape, m or a.shape[0], bias is not None
        launch = check_kernel(kernel).resolve(rows, n, k, format_of(a), determinism, has_bias)
        start = check_bias(bias, n, launch.chip, launch.dtype, launch.adder) if has_bias else None
        given = as_array(bias) if has_bias else None
        if copy:
            a, b, given = deepcopy((a, b, given))
        return cls(a, b, launch, engine_for(a, b, launch, start), given)

    def relaunched(self, level: int | None, m: int | None = None) -> "Job":
        """The same job at another determinism level or M. Neither changes the engine."""
        old = self.launch
        new = old.kernel.resolve(m or old.m, old.n, old.k, format_of(self.a), level, old.has_bias)
        return replace(self, launch=new)

    def run(self, seed: int | Key | None = None) -> Array:
        """The whole of C."""
        out = np.empty((self.launch.m, self.launch.n), self.launch.out_dtype.dtype)
        fill(
            out, self.engine, self.launch, seed if isinstance(seed, Key) else Key(choose_seed(seed))
        )
        return out

    def each_task(
        self, work: Callable[[Block], R], regions: Sequence[Block], label: str, runs: int = 1
    ) -> Iterator[R]:
        """Cut regions of C into tasks, and do them on all threads. Yields their results."""
        tasks = self.engine.tasks(regions, runs)
        return run_all(work, tasks, self.engine.cost(regions, runs), label)

    def summation(self, block: Block) -> Summation:
        """A block's tree of adds on its partial sums, ready to give any run."""
        leaves = self.engine.partials(block.rows, block.cols, block.sum.partials)
        return Summation(block.sum, leaves, self.launch.sum_types(block.cols))

    def stored(self, values: Array) -> Array:
        """Values that the output type holds exactly, in that type."""
        return stored(values, self.launch.out_dtype)


def fill(out: Array, engine: Engine, launch: Launch, key: Key | None) -> None:
    """Write C for all of an engine's batch. No key makes a new run."""
    if (whole := launch.plain_sum) is not None:
        engine.fill(out, whole)
        return
    matrices, first = out.reshape(-1, launch.m, launch.n), key or Key(choose_seed(None))
    cost, held = _needs(launch)
    blocks = _tiled_blocks(launch, thread_count(cost))
    fill_block = engine.filler(out) if any(each.is_plain for each in blocks) else None

    def work(task: tuple[range, _TiledBlock]) -> None:
        batches, (block, tiles, is_plain) = task
        if is_plain and fill_block:
            fill_block(block.sum.partials[0], block, batches)
            return
        leaves = engine.partials(block.rows, block.cols, block.sum.partials, batches)
        summation = Summation(block.sum, leaves, launch.sum_types(block.cols), is_batch=True)
        seeds = first.batch_seeds(batches) if block.sum.has_atomics else None
        for batch, values in zip(batches, summation.tiled(seeds, tiles), strict=True):
            stored(values, launch.out_dtype, matrices[batch][block.window()])

    groups = cut(range(len(matrices)), max(1, _GROUP_ELEMENTS // held))
    for _ in run_all(work, list(product(groups, blocks)), len(matrices) * cost, "Simulating"):
        pass


class _TiledBlock(NamedTuple):
    """A task's block, its tiles' windows and corners, and whether it is only a rounded partial."""

    block: Block
    tiles: list[tuple[Window, tuple[int, int]]]
    is_plain: bool


# A model repeats a few launches, and with one row, planning takes as long as multiplying.
@lru_cache(maxsize=64)
def _needs(launch: Launch) -> tuple[int, int]:
    """The cost of one matrix, and the elements that its partial sums hold."""
    held = max(region.sum.held for region in launch.regions)
    return cost_of(launch.regions, launch.k), held * launch.m * launch.n


@lru_cache(maxsize=64)
def _tiled_blocks(launch: Launch, threads: int) -> list[_TiledBlock]:
    return [
        _TiledBlock(
            block,
            [(part.window(block), corner) for part, corner in launch.parts(block)],
            isinstance(block.sum, Partial) and launch.sum_types(block.cols).write is None,
        )
        for block in cut_into_tasks(launch.regions, launch.k, threads)
    ]


def engine_for(a: Matrix, b: Matrix, launch: Launch, start: Array | None) -> Engine:
    """The engine of checked operands, which may have batch axes. `start` is `check_bias`'s."""
    rows = Operand.of(a, 1, launch.adder, launch.narrowing)
    cols = Operand.of(b, 0, launch.adder, launch.narrowing)
    return Engine(rows, cols, launch.adder.narrowed, start)


def partial_sums(
    a: object, b: object, partials: Sequence[Partial], launch: Launch, start: object = None
) -> Iterator[Array]:
    """Partial sums over any operands, such as one tile's, as a `Summation` takes them.

    `start` broadcasts to the first, and holds values of the accumulator's type.
    """
    a, b = check_operands(a, b)
    engine = engine_for(a, b, launch, None if start is None else to_float64(start))
    return engine.partials(range(a.shape[0]), range(b.shape[1]), partials)


def accumulate(a: object, b: object, total: Sum, launch: Launch, start: object = None) -> Array:
    """The accumulators, as float64, after a sum of `partial_sums` that has no atomic adds."""
    adder = launch.adder
    types = SumTypes(adder.accumulator, adder.accumulator, adder.saturate)
    leaves = partial_sums(a, b, total.partials, launch, start)
    return to_float64(Summation(total, leaves, types).value)
