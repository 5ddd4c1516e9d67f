"""One output's history, rounding by rounding, from the exact reference."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import AscvizError, as_list
from ..hardware import Array, to_float64, ulp
from ..origin import recorded, seed_of
from ..progress import track
from ..result import Result
from ..schedule import Atomic, Key, Sum, arrival_orders, choose_seed
from . import reference
from .fixpipe import Fixpipe
from .job import Job
from .kernel import Launch
from .summation import Summation


class Step(NamedTuple):
    """One rounding.

    Attributes:
        kind: "group" adds a group of products in L0C. "add" adds a partial sum to an earlier
            one. "convert" is Fixpipe. "atomic" adds a converted partial sum to memory.
        core: The core whose value is added or converted.
        k: A group's K indices. Empty for the other kinds.
        addend: What was added, before any rounding. 0 for "convert".
        value: The running sum afterwards.
        error: What this rounding changed. With a Fixpipe scale or ReLU, that is included.
    """

    kind: str
    core: int
    k: Sequence[int]
    addend: float
    value: float
    error: float


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Result):
    """What `av.trace` returns.

    Attributes:
        at: The output's (row, column).
        steps: Every rounding: each partial sum's groups in the order visited, then the adds.
        value: The output, as a scalar of the output type.
        exact: The exact dot product plus bias, to float64 precision. Its operands are the ones
            that the Cube sees, after any HF32 rounding, saturation or flushing.
        arrival: The terms' numbers in the order of their atomic adds. Empty if there are none.
        seed: The seed that gives this run.
        launch: The kernel, resolved for this problem.
    """

    at: tuple[int, int]
    steps: tuple[Step, ...]
    value: Any
    exact: float
    arrival: tuple[int, ...]
    seed: int
    launch: Launch

    @property
    def running_sum(self) -> Array:
        """The value after each step."""
        return np.array([step.value for step in self.steps])

    @property
    def errors(self) -> Array:
        """The error that each step added."""
        return np.array([step.error for step in self.steps])

    @property
    def overflow(self) -> str | None:
        """Where the sum stops being finite, as "step 7 (K 112 to 127, core 0)". None if nowhere."""
        lost = np.flatnonzero(~np.isfinite(self.running_sum))
        return f"step {lost[0]} ({self._where(int(lost[0]))})" if len(lost) else None

    def first_difference(self, other: "Trace") -> int | None:
        """The first step at which two traces add other K indices or hold other values."""
        if not isinstance(other, Trace):
            raise AscvizError(f"other must be what av.trace returns, not {other!r:.60}.")
        for index, (mine, theirs) in enumerate(zip(self.steps, other.steps, strict=False)):
            if list(mine.k) != list(theirs.k) or repr(mine.value) != repr(theirs.value):
                return index
        shared = min(len(self.steps), len(other.steps))
        return None if len(self.steps) == len(other.steps) else shared

    @property
    def summary(self) -> str:
        value, name = float(to_float64(self.value)), f"C[{self.at[0]}, {self.at[1]}]"
        if math.isfinite(value) and math.isfinite(self.exact):
            said = f"{name} is {value:.9g} after {len(self.steps):,} steps{self._losses(value)}"
        else:
            said = f"{name} is {value}; the exact result is {self.exact:.12g}"
            if self.overflow:
                said += f". The sum stops being finite at {self.overflow}"
        return " ".join([f"{said}.", *self.launch.notes])

    def _losses(self, value: float) -> str:
        errors = np.nan_to_num(np.abs(self.errors))
        off = abs(value - self.exact) / float(ulp(self.exact, self.launch.out_dtype))
        said, of = f", {off:.3g} ULP from the exact {self.exact:.12g}", ""
        if self.launch.fixpipe != Fixpipe():
            # A scale or ReLU changes the value on purpose.
            errors[[step.kind in ("convert", "atomic") for step in self.steps]] = 0
            said, of = f". Before Fixpipe, the exact sum is {self.exact:.12g}", " in that sum"
        elif not errors.any():
            return ", none of which lost anything"
        worst = int(np.argmax(errors))
        if not errors[worst]:
            return f"{said}, and no step of it lost anything"
        return (
            f"{said}. The largest single error{of}, {self.steps[worst].error:.2g}, is at step "
            f"{worst} ({self._where(worst)})"
        )

    def _where(self, index: int) -> str:
        step = self.steps[index]
        what = f"K {step.k[0]} to {step.k[-1]}" if step.k else step.kind
        return f"{what}, core {step.core}"

    def __repr__(self) -> str:
        return f"<Trace of C{list(self.at)}: {len(self.steps):,} steps>"


class _Tracer:
    """Forms one element's partial sums with the exact reference, and writes down each rounding."""

    def __init__(self, job: Job, line: int, col: int) -> None:
        self.adder, engine = job.launch.adder, job.engine
        self.row = engine.a.take(range(line, line + 1)).values()[0].tolist()
        self.column = engine.b.take(range(col, col + 1)).values()[0].tolist()
        self.min_exponents = engine.a.format.min_exponent, engine.b.format.min_exponent
        self.start = 0.0 if engine.start is None else float(engine.start[col])
        self.steps: list[Step] = []

    def leaves(self, total: Sum) -> Iterator[Array]:
        value, size = self.start, self.adder.group
        for partial in total.partials:
            groups = [run[i : i + size] for run in partial.runs for i in range(0, len(run), size)]
            for ks in track(groups, "Tracing") if len(groups) > 4096 else groups:
                pairs = [(self.row[k], self.column[k]) for k in ks]
                after = reference.add_group(value, pairs, self.adder, self.min_exponents)
                self._note("group", partial.core, ks, value, [x * y for x, y in pairs], after)
                value = after
            yield np.array([[value]], self.adder.holder)
            value = 0.0

    def watch(self, kind: str, term: Sum, old: Array, addend: Array | None, new: Array) -> None:
        addends = [] if addend is None else [float(addend.item())]
        self._note(kind, term.leaves[0].core, (), float(old.item()), addends, float(new.item()))

    def _note(
        self, kind: str, core: int, ks: Sequence[int], old: float, terms: list[float], new: float
    ) -> None:
        error = -_exact_sum([old, *terms, -new]) + 0.0
        self.steps.append(Step(kind, core, ks, _exact_sum(terms), new, error))


def _exact_sum(terms: list[float]) -> float:
    return math.fsum(terms) if all(map(math.isfinite, terms)) else sum(terms)


def trace_job(job: Job, at: tuple[int, int], seed: int | None) -> Trace:
    """Trace one element of a job. If A has a single row, it stands at every position."""
    if len(place := as_list(at, 2)) != 2:
        raise AscvizError(f"at must be one element's (row, column), not {at!r}.")
    launch, seed = job.launch, choose_seed(seed)
    tile = launch.schedule.tile_at(*place)
    row, col = map(int, place)
    tracer = _Tracer(job, min(row, job.a.shape[0] - 1), col)
    seeds, corner = Key(seed).seeds, (tile.rows.start, tile.cols.start)
    types = launch.sum_types(range(col, col + 1))
    [value] = Summation(tile.sum, tracer.leaves(tile.sum), types, tracer.watch).runs(seeds, corner)
    arrival: list[int] = []
    if isinstance(tile.sum, Atomic):
        [arrival] = arrival_orders(seeds, corner, len(tile.sum.terms)).tolist()
    products = [x * y for x, y in zip(tracer.row, tracer.column, strict=True)]
    output = job.stored(value)[0, 0]
    exact = _exact_sum([tracer.start, *products])
    return Trace((row, col), tuple(tracer.steps), output, exact, tuple(arrival), seed, launch)


@recorded("trace", settled=seed_of)
def trace(
    a: object,
    b: object,
    kernel: object = None,
    at: tuple[int, int] = (0, 0),
    bias: object = None,
    determinism: int | None = None,
    seed: int | None = None,
) -> Trace:
    """Follow the output C[at] of `av.matmul` through every rounding.

    The other arguments are `av.matmul`'s, and the same seed gives the same run.
    `first.first_difference(second)` finds the step at which two runs or two rows part.
    """
    return trace_job(Job.of(a, b, kernel, bias, determinism), at, seed)
