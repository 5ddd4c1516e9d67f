"""How an operator's bits change from run to run."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...errors import AscvizError, check_int, check_pair
from ...hardware import Array, bits_of, by_up_to, ulp_distance
from ...progress import track
from ...schedule import MAX_RUNS, Determinism, Seeds, run_seeds
from ...wording import counted
from ..operation import Context, Operation
from .cases import Case, OperatorStudy


@dataclass(frozen=True, eq=False, repr=False)
class OperatorVariance(OperatorStudy):
    """What an operator's `.variance` returns. Arrays are [row, column].

    Attributes:
        seeds: For each run, the seed with which the operator repeats it.
        classes: For each run, which of the different results it gave.
        low, high: Each output's least and greatest value. NaN counts as the greatest.
        other_run: For each output, the first run whose bits differ from run 0's, or 0.
    """

    seeds: Seeds
    classes: Array
    low: Array
    high: Array
    other_run: Array

    @property
    def runs(self) -> int:
        return len(self.seeds)

    @property
    def distinct(self) -> int:
        return int(self.classes.max()) + 1

    @cached_property
    def spread_ulp(self) -> Array:
        """Steps of the output type from `low` to `high`. Infinite where only some runs gave NaN."""
        return ulp_distance(self.low, self.high)

    @property
    def widest(self) -> tuple[int, int]:
        place = int(np.where(self.other_run > 0, self.spread_ulp, -1).argmax())
        return divmod(place, int(self.low.shape[1]))

    def pair(self, at: tuple[int, int]) -> tuple[Case, Case]:
        row, col = check_pair("at", at, self.low.shape)

        def case(run: int) -> Case:
            context = self.context._replace(seed=int(self.seeds[run]))
            return Case(f"run {run}", self.operation, context, row, col)

        return case(0), case(int(self.other_run[row, col]) or self.runs - 1)

    def _repeated(self, level: Determinism) -> "OperatorVariance":
        return across_runs(self.operation, self.context._replace(level=level), self.runs)

    @property
    def summary(self) -> str:
        runs = f"{counted(self.runs, 'run')} of {self.operation.name}"
        said = f"{runs} on a simulated {self.context.chip} gave"
        if self.distinct == 1:
            return self._explained(f"{said} one result.")
        return self._explained(
            f"{said} {self.distinct:,} different results: {np.mean(self.other_run > 0):.1%} of the "
            f"outputs moved, {by_up_to(self.spread_ulp)}."
        )

    def __repr__(self) -> str:
        return f"<OperatorVariance: {self.distinct} distinct results in {self.runs} runs>"


def across_runs(operation: Operation, context: Context, runs: int) -> OperatorVariance:
    """Run an operation several times. Memory does not grow with the runs."""
    seeds = run_seeds(context.key().seed, check_int("runs", runs, 2, MAX_RUNS))
    outputs = (operation.by_row(operation.run(context._replace(seed=int(s)))) for s in seeds)
    first = next(outputs)
    if not first.size:
        raise AscvizError(f"This {operation.name} has no outputs to study.")
    low, high, other_run = first.copy(), first.copy(), np.zeros(first.shape, np.int32)
    numbers, classes = {_digest(first): 0}, [0]
    for run, output in enumerate(track(outputs, "Runs", runs - 1), 1):
        digest = _digest(output)
        if digest not in numbers:
            other_run[(bits_of(output) != bits_of(first)) & (other_run == 0)] = run
            with np.errstate(invalid="ignore"):
                np.fmin(low, output, out=low)
                np.maximum(high, output, out=high)
        classes.append(numbers.setdefault(digest, len(numbers)))
    return OperatorVariance(operation, context, seeds, np.array(classes), low, high, other_run)


def _digest(output: Array) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(bits_of(output)).data).digest()
