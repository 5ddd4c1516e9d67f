"""The faults that can be simulated. Each module turns the evidence into hypotheses to test."""

from collections.abc import Iterator

from ..output import Output
from ..problem import Problem
from ..sample import Sample
from . import additions, copies, inputs, layouts, ranges, sums
from .base import Evidence, Hypothesis

__all__ = ["Evidence", "Hypothesis", "propose", "propose_subtle"]


def propose(evidence: Evidence) -> Iterator[Hypothesis]:
    """Hypotheses for gross errors. Of those that fit equally well, the first is preferred."""
    yield from copies.unwritten(evidence)
    yield from ranges.overflow_modes(evidence)
    yield from additions.biases(evidence.problem)
    yield from sums.tails(evidence.problem, evidence.output, evidence.picks, evidence.bystanders)
    yield from inputs.narrowings(evidence.problem)
    yield from additions.repeats(evidence)
    yield from layouts.misreadings(evidence)
    yield from sums.slice_tails(evidence.problem)
    yield from copies.copied(evidence)
    yield from ranges.clipped(evidence)
    yield from sums.gaps(evidence)
    yield from copies.filled(evidence)
    yield from additions.offsets(evidence)


def propose_subtle(problem: Problem, sample: Sample, output: Output) -> Iterator[Hypothesis]:
    """Hypotheses that can move every output by less than the bound on rounding."""
    yield from inputs.narrowings(problem)
    yield from additions.biases(problem)
    yield from sums.tails(problem, output, sample)
