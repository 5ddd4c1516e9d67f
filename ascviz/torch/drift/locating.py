"""Finds the first call that turned equal inputs into different bits, by running again.

Rows are matched by their bits and not their place, so it does not matter how a model lays out its
batch, or routes tokens to experts.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from ...hardware import Array, bits_of
from ...ops import Operation
from ...ops.studies import Case, contrast
from ..report import SimulatedCall
from .running import Enough, ModelTrial, Runner

# Where operations keep what each row brings.
_ROW_FIELDS = ("x", "pertoken_scale", "q", "a")


class DriftOrigin(NamedTuple):
    """A row that two runs gave differently.

    Attributes:
        places: For each of the two runs, the number of its call, and the row there.
    """

    layer: str
    operator: str
    step: int
    places: dict[ModelTrial, tuple[int, int]]
    mechanism: str


class _Row(NamedTuple):
    number: int
    row: int
    output: Array


def find_origin(runner: Runner, other: ModelTrial, calls: int, step: int) -> DriftOrigin | None:
    """Look among the first run's first so many calls, which end in forward pass `step`."""
    first = runner.plan.trials[0]
    rows: dict[tuple[Any, ...], deque[_Row]] = defaultdict(deque)
    found: list[tuple[_Row, SimulatedCall, int, int]] = []

    def keyed(call: SimulatedCall, out: Array) -> Iterator[tuple[tuple[Any, ...], int, Array]]:
        outputs = call.operation.by_row(out)
        place = call.layer, call.operation.name, call.weight, call.context.rank, outputs.shape[1]
        for row, given in enumerate(_row_inputs(call.operation)):
            yield (*place, given), row, outputs[row]

    def keep(call: SimulatedCall, out: Array) -> None:
        if call.context.call >= calls:
            raise Enough
        # Earlier passes left every module's output as it was.
        if runner.step == step:
            for key, row, output in keyed(call, out):
                rows[key].append(_Row(call.context.call, row, output.copy()))

    def match(call: SimulatedCall, out: Array) -> None:
        if runner.step > step or not rows:
            raise Enough
        for key, row, output in keyed(call, out) if runner.step == step else ():
            if waiting := rows.get(key):
                old = waiting.popleft()
                if not waiting:
                    del rows[key]
                if (cols := np.flatnonzero(bits_of(old.output) != bits_of(output))).size:
                    found.append((old, deepcopy(call), row, int(cols[0])))
                    raise Enough

    runner.run(first, on_call=keep)
    runner.run(other, on_call=match)
    if not found:
        return None
    [(old, call, row, col)] = found
    before = capture(runner, first, lambda x: x.context.call == old.number)
    if before is None:
        return None
    one = Case(first.label, before.operation, before.context, old.row, col)
    two = Case(other.label, call.operation, call.context, row, col)
    # Then some other input differed, such as attention's keys.
    if (one.recipe.text, one.recipe.tree) == (two.recipe.text, two.recipe.tree):
        return None
    places = {first: (old.number, old.row), other: (call.context.call, row)}
    return DriftOrigin(call.layer, call.operation.name, step, places, contrast(one, two))


def capture(
    runner: Runner, trial: ModelTrial, is_wanted: Callable[[SimulatedCall], bool]
) -> SimulatedCall | None:
    """A copy of the first such call of a run."""
    kept = []

    def keep(call: SimulatedCall, out: Array) -> None:
        if is_wanted(call):
            kept.append(deepcopy(call))
            raise Enough

    runner.run(trial, on_call=keep)
    return kept[0] if kept else None


def _row_inputs(operation: Operation) -> Iterator[int]:
    """A hash of each row's own input. Attention's keys may be laid out otherwise in a batch."""
    own = vars(operation)
    arrays = own.get("tensors") or [own[x] for x in _ROW_FIELDS if own.get(x) is not None]
    flat = [np.asarray(x).reshape(operation.rows, -1) for x in arrays]
    return (hash(tuple(x[row].tobytes() for x in flat)) for row in range(operation.rows))
