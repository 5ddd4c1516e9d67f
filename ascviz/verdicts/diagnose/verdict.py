"""From the evidence to a verdict."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ...dump.record import counted
from ...hardware import Array, cast, ceil_div, to_float64, ulp
from ..compare.comparison import limitations
from ..compare.metrics import share
from ..compare.observed import HALVES, Observed
from .diagnosis import Diagnosis, Explanation, Order, Tolerance
from .explain import ENOUGH, Trial, closer, explain, subtle_fault
from .grid import Grid
from .hypotheses import Evidence, additions
from .hypotheses.residue import looks_stale, product_share
from .noise import Noise, Rounding
from .orders import best_orders
from .output import Output, stored_format
from .problem import Problem
from .sample import Sample
from .widening import fitted, rounded_often

# A few outputs this little past the bound may be its tail.
_MARGINAL = 1.25
_REPRODUCED = 0.98
# Lost input bits look like coarse rounding, and so do misplaced outputs that are all alike.
_MISTAKEN_FOR_ROUNDING = "layout", "transposed", "tile-copy", "narrowed-inputs"


@dataclass(frozen=True)
class Finding:
    """A verdict and what it rests on. `trial` is that of the fault that it names."""

    verdict: Literal["rounding", "fault", "inconclusive"]
    detail: str
    suspect: Array
    cause: str | None = None
    explanations: tuple[Explanation, ...] = ()
    trial: Trial | None = None


def judge_part(problem: Problem, seen: Observed) -> Finding:
    """The bare verdict on one tile of accumulators."""
    output = Output.of(seen, seen.format, problem.launch.adder.saturate)
    rounding = Rounding(problem, output, Grid(problem.shape, None))
    return _judge(rounding, fitted(rounding))


def examine(problem: Problem, seen: Observed) -> Diagnosis:
    """Diagnose one output."""
    setup = problem.setup
    output = Output.of(seen, stored_format(seen, problem), problem.launch.adder.saturate)
    rounding = Rounding(problem, output, Grid(problem.shape, setup.schedule))
    noise, finding = _weigh(rounding)
    orders: tuple[Order, ...] = ()
    stands_out = False
    if finding.verdict == "rounding":
        orders, stands_out = best_orders(rounding, noise, rounding.inexact)
        reproduced = stands_out and orders[0].matched >= _REPRODUCED
        if doubt := _doubt(rounding, noise, seen, reproduced):
            finding = replace(finding, verdict="inconclusive", detail=doubt)

    score = rounding.excess / noise.bound
    score[rounding.excess == 0] = 0
    actual = output.values.copy()
    if not output.present.all():
        score[~output.present] = actual[~output.present] = np.nan
    bound = noise.bound + ulp(problem.expected, output.format) / 2
    return Diagnosis(
        finding.verdict,
        finding.cause,
        finding.detail,
        finding.suspect,
        rounding.grid.tiles(finding.suspect) if finding.suspect.any() else (),
        finding.explanations,
        actual,
        problem.expected,
        bound,
        score,
        _tolerance(rounding, noise, seen),
        output.format,
        setup.schedule,
        (*_notes(rounding, noise, seen, finding), *setup.notes, *problem.launch.notes),
        orders,
        orders[0] if stands_out else None,
    )


def _weigh(rounding: Rounding) -> tuple[Noise, Finding]:
    """The account of rounding to go by, and the verdict under it."""
    noise = fitted(rounding)
    finding = _judge(rounding, noise)
    if noise.unexpected and rounding.stated.format not in HALVES:
        strict = _judge(rounding, rounding.stated)
        if _outweighs(strict, finding, noise, rounding):
            noise, finding = rounding.stated, strict
    if finding.verdict != "rounding" and (proved := _proved_by_an_order(rounding, finding)):
        return proved, _within(proved, np.zeros_like(finding.suspect))
    return noise, finding


def _proved_by_an_order(rounding: Rounding, finding: Finding) -> Noise | None:
    """The loosest rounding, if an order that the kernel leaves open gives these very bits.

    Statistics fail where sums round alike or seldom, as on constant data and small integers.
    """
    if not rounding.loosest or not rounding.is_within_loosest:
        return None
    suspects = Sample.of_places(rounding.problem, np.flatnonzero(finding.suspect))
    orders, _ = best_orders(rounding, rounding.loosest, suspects)
    if not orders or orders[0].matched < 1:
        return None
    best, out = orders[0], rounding.output.format
    steps = (
        ceil_div(rounding.problem.k, best.group) if best.accumulator == out.name else best.split_k
    )
    if not 1 < steps <= rounding.loosest.steps:
        return None
    return replace(rounding.loosest, unexpected=rounded_often(out, steps))


def _within(noise: Noise, suspect: Array) -> Finding:
    detail = "every output is within what summation order explains"
    detail += f", given {noise.unexpected}" if noise.unexpected else ""
    return Finding("rounding", detail, suspect)


def _outweighs(strict: Finding, lenient: Finding, noise: Noise, rounding: Rounding) -> bool:
    """Whether a fault under the stated rounding explains more than extra rounding does."""
    # Outputs that are all alike are easy to hit.
    outputs = np.unique(rounding.inexact.take(rounding.output.values))
    is_varied = rounding.variety >= 16 and len(outputs) >= 4
    is_exact = strict.trial is not None and strict.trial.is_exact and is_varied
    if strict.trial and strict.trial.hypothesis.fitted:
        return is_exact and not noise.allowed
    is_open = lenient.cause in (None, "unknown", strict.cause)
    if strict.cause == "bias":
        # A small bias that is added after the conversion is absorbed, and only seems missing.
        return is_open and noise.steps > 4
    return is_exact or (is_open and strict.cause in _MISTAKEN_FOR_ROUNDING)


def _judge(rounding: Rounding, noise: Noise) -> Finding:
    suspect = rounding.suspects(noise)
    count = np.count_nonzero(suspect)
    if 2 * count < suspect.size and (subtle := subtle_fault(rounding, noise)):
        changed, missed = closer(rounding, subtle, noise)
        if np.count_nonzero(missed) <= (1 - ENOUGH) * count:
            if subtle.allowed and not missed.any():
                return Finding("rounding", subtle.detail, missed)
            if not subtle.allowed:
                reproduced = float(1 - missed.sum() / max(count, 1))
                found = (Explanation(subtle.cause, subtle.detail, reproduced),)
                return Finding("fault", subtle.detail, changed | suspect, subtle.cause, found)
    if not count:
        return _within(noise, suspect)

    evidence = Evidence(rounding.problem, rounding.output, rounding.grid, noise.bound, suspect)
    trials = explain(evidence)
    if not (trials and trials[0].accounts) and noise is rounding.stated and rounding.loosest:
        # A fault all over C leaves no sound outputs to show that there is more rounding too.
        looser = explain(replace(evidence, bound=rounding.loosest.bound))
        if looser and looser[0].accounts and looser[0].misfit < 0.5 * looser[0].unexplained:
            trials = looser
    return _name_fault(rounding, noise, evidence, trials)


def _name_fault(
    rounding: Rounding, noise: Noise, evidence: Evidence, trials: list[Trial]
) -> Finding:
    suspect = evidence.suspect
    tried = tuple(
        Explanation(t.hypothesis.cause, t.hypothesis.detail, t.share)
        for t in trials
        if t.share >= 0.1
    )
    if trials and trials[0].accounts:
        best = trials[0].hypothesis
        if not best.allowed:
            return Finding("fault", best.detail, suspect, best.cause, tried, trials[0])
        suspect = closer(rounding, best, noise)[1]
        if not suspect.any():
            return Finding("rounding", best.detail, suspect)
    elif looks_stale(evidence):
        detail = "the product is there with unrelated values added, as if C was not zeroed first"
        if rounding.problem.shape[0] == 1:
            detail += f"; in a single row, {additions.stray_bias(rounding.problem)} looks the same"
        return Finding("fault", detail, suspect, "stale-output", tried)

    worst = np.max(rounding.excess[suspect] / noise.bound[suspect])
    if worst < _MARGINAL and suspect.sum() <= 2:
        detail = f"an error is {worst:.2f} times the bound on rounding, too near it to tell"
        return Finding("inconclusive", detail, suspect)
    if _rounds_seldom(rounding) and rounding.is_within_loosest:
        detail = (
            "atomic adds or a half accumulator could give these errors, and too few outputs "
            "need rounding to tell; name the chip and split_k"
        )
        return Finding("inconclusive", detail, suspect)
    size = "beyond any rounding"
    if worst < np.inf:
        size = f"up to {worst:,.3g} times the bound on rounding"
    detail = f"the errors are {size}, and no simulated fault accounts for them"
    if product_share(evidence) == 0:
        detail = (
            "the suspect tiles hold numbers unrelated to the product, as if they were never "
            "written or came from other operands"
        )
    return Finding("fault", detail, suspect, "unknown", tried)


def _rounds_seldom(rounding: Rounding) -> bool:
    """Whether too few outputs need rounding to show how often an open kernel rounds."""
    output, setup = rounding.output, rounding.problem.setup
    due = rounding.sample.take(rounding.problem.expected)
    is_open = setup.slices is None or not setup.accumulator_known
    is_short = share(to_float64(cast(due, output.format)) == due) > 0.5
    return bool(output.present.sum() < 32 or (is_open and is_short))


def _doubt(rounding: Rounding, noise: Noise, seen: Observed, reproduced: bool) -> str | None:
    """Why an output with no suspects still cannot be called correct."""
    problem, output = rounding.problem, rounding.output
    if not output.present.any():
        return "every cell of the output is absent"
    if not reproduced and _is_blind(rounding, noise, seen):
        cause = "rounding" if seen.slack is None else "printing or rounding"
        return f"{cause} can move the outputs by as much as their own size, so zeros would pass too"
    if not noise.allowed and not reproduced:
        return f"the errors fit {noise.unexpected}, which is more than this kernel should give"
    if problem.setup.output_known and seen.format == problem.launch.out_dtype != output.format:
        return f"the {seen.format} output is right only to the precision of {output.format}"
    return None


def _is_blind(rounding: Rounding, noise: Noise, seen: Observed) -> bool:
    """Whether the product is lost in the errors, both those possible and those seen."""
    sample, expected = rounding.sample, rounding.sample.take(rounding.problem.expected)
    reach = sample.take(noise.bound) + (0 if seen.slack is None else sample.take(seen.slack))
    live = sample.take(seen.present) & (expected != 0) & np.isfinite(expected)
    lost = (np.abs(expected) <= reach) & (np.abs(sample.take(seen.values) / expected - 1) > 0.7)
    return bool(np.count_nonzero(lost & live) > 0.8 * np.count_nonzero(live))


def _notes(rounding: Rounding, noise: Noise, seen: Observed, finding: Finding) -> list[str]:
    problem, output = rounding.problem, rounding.output
    notes = list(limitations(seen.present, seen))
    if noise.unexpected and noise.allowed:
        notes.append(f"The errors fit {noise.unexpected}, so the bound allows for that.")
    if output.format != seen.format:
        notes.append(f"The {seen.format} values all fit {output.format}, and are judged as that.")
    elif problem.setup.output_known and problem.launch.out_dtype != seen.format:
        notes.append(f"The kernel writes {problem.launch.out_dtype}, but actual is {seen.format}.")
    lost = ~np.isfinite(output.values)
    if lost.any():
        if unexplained := np.count_nonzero(lost & finding.suspect):
            outputs = counted(int(unexplained), "output")
            notes.append(f"Overflow cannot explain the inf or NaN in {outputs}.")
        if explained := np.count_nonzero(lost & ~finding.suspect):
            outputs = counted(int(explained), "output")
            notes.append(f"The operands or an overflow explain the inf or NaN in {outputs}.")
    return notes


def _tolerance(rounding: Rounding, noise: Noise, seen: Observed) -> Tolerance:
    """Twice the bound, since the golden is often summed and stored in the same precision."""
    problem, format = rounding.problem, rounding.output.format
    if format.is_integer:
        return Tolerance(0, float(np.ceil(2 * noise.bound.max())))
    # The part of the bound that follows the result is relative, and the rest is absolute.
    sizes = np.nan_to_num(np.abs(problem.expected), copy=False, posinf=0)
    top = np.unravel_index(sizes.argmax(), sizes.shape)
    rate = noise.bound[top] / sizes[top] * 0.7 if sizes[top] else 0.0
    rest = np.max(noise.bound - rate * sizes) + float(ulp(0.0, format))
    rest += 0 if seen.slack is None else seen.slack.max() / 2
    return Tolerance(_round_up(2 * rate + 2.0**-format.fraction_bits), _round_up(2 * rest))


def _round_up(value: float) -> float:
    """To two significant digits."""
    unit = 10.0 ** (np.floor(np.log10(value)) - 1)
    return float(f"{np.ceil(value / unit) * unit:.2g}")
