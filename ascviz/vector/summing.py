"""Runs an order's steps in generated code."""

from dataclasses import dataclass, replace

from ..sim.native import F32, I64, Tensor, Value, Variable, loop, when
from .floats import FLOAT32, Float
from .orders import REPEAT, StepKind
from .spans import Span, lanes_below

# Floats that a row of scratch needs beyond its length: steps read whole repeats, from a cache line.
SCRATCH_MARGIN = 1024
# The upper levels of one tree would leave most of the host's lanes idle.
_TREES_AT_ONCE = 4


def scratch_row(scratch: Tensor, index: int) -> Tensor:
    """One row of a scratch matrix, from its first cache line on."""
    pitch = scratch.shape[1]
    address = Value(pitch.builder, pitch.builder.ptrtoint(scratch.data, I64)) + pitch * (4 * index)
    return replace(Tensor.at((address + 63) & -64, F32, pitch), shape=(pitch,))


@dataclass(frozen=True)
class RowSum:
    """Sums a row of terms in the order of `steps`, and rounds each add to `node`."""

    steps: Tensor
    terms: Tensor
    node: Float = FLOAT32
    repeat: int = REPEAT

    def put(self, span: Span, value: Value) -> None:
        self.terms.store(value, span.col)

    def total(self) -> Value:
        """The sum of what was put, which this uses up."""
        ways = {
            StepKind.LANES: self._lanes,
            StepKind.TREES: self._trees,
            StepKind.CHAIN: self._chain,
        }
        with loop(self.steps.shape[0]) as step:
            kind, start, count, width = (self.steps.load(step, field) for field in range(4))
            for each, way in ways.items():
                with when(kind.equals(int(each))):
                    way(self.terms.shifted(start), count, width)
        return self.terms.load(0)

    def _lanes(self, terms: Tensor, count: Value, width: Value) -> None:
        with loop(width, step=REPEAT) as lane:
            sums = Variable(terms.load(lane, lanes=REPEAT))
            with loop(count, start=lane + width, step=width) as col:
                added = self.node.round(sums.get() + terms.load(col, lanes=REPEAT))
                live = lanes_below((count - col).at_most(width - lane), REPEAT)
                sums.set(sums.get().where(live, added))
            terms.store(sums.get(), lane)

    def _trees(self, terms: Tensor, count: Value, _width: Value) -> None:
        def add_up(span: Span) -> None:
            level = span.padded(terms.load(span.col, lanes=span.lanes), 0)
            while level.lanes > span.lanes // self.repeat:
                even, odd = (level.pick(list(range(first, level.lanes, 2))) for first in (0, 1))
                level = self.node.round(even + odd)
            terms.store(level, span.col // self.repeat)

        together = _TREES_AT_ONCE * self.repeat
        whole = count & -together
        with loop(whole, step=together) as col:
            add_up(Span(col, together))
        with loop(count, start=whole, step=self.repeat) as col:
            add_up(Span(col, self.repeat, lanes_below(count - col, self.repeat)))

    def _chain(self, terms: Tensor, count: Value, width: Value) -> None:
        total = Variable(terms.load(0))
        with loop(count, start=width, step=width) as col:
            total.set(self.node.round(total.get() + terms.load(col)))
        terms.store(total.get(), 0)
