"""Testing hypotheses: all of them on a few cells, and the best on all or many of the suspects."""

from dataclasses import dataclass

import numpy as np

from ...hardware import Array, cast, to_float64
from .hypotheses import Evidence, Hypothesis, propose, propose_subtle
from .noise import Noise, Rounding
from .problem import ALL, Index, part, spread

# The share of the suspects that a cause must reproduce.
ENOUGH = 0.9
_FINALISTS = 3
_SCREENED_CELLS = 4
_FINAL_SIDE = 256
_ROUNDING_MISFIT = 0.7
# Standard errors by which a subtle fault must stand out of the rounding.
_SIGNIFICANCE = 7


@dataclass(frozen=True)
class Trial:
    """How a hypothesis fares in the suspect cells.

    Attributes:
        reproduced: The suspects that it gives, within rounding.
        spoiled: The sound elements beside them that it would have changed.
        misfit: A robust measure of the error that it leaves, and `unexplained` the same without it.
    """

    hypothesis: Hypothesis
    suspects: int
    reproduced: int
    spoiled: int
    misfit: float
    unexplained: float

    @property
    def share(self) -> float:
        return self.reproduced / max(self.suspects, 1)

    @property
    def is_chance(self) -> bool:
        """Among many hypotheses, one will hit a few suspects. It then spoils their neighbours."""
        return self.reproduced < 12 and self.spoiled > self.reproduced / 4

    @property
    def is_exact(self) -> bool:
        """Whether it gives all but a stray few of the outputs in the suspect cells."""
        return self.suspects - self.reproduced + self.spoiled <= self.suspects / 200

    @property
    def accounts(self) -> bool:
        tidy = self.spoiled > self.reproduced / 4 or self.misfit < 0.7 * self.unexplained
        return self.share >= ENOUGH and tidy and not self.is_chance


def explain(evidence: Evidence) -> list[Trial]:
    """The hypotheses that reproduce some of the suspects, the best first."""
    hypotheses = list(propose(evidence))
    cells = np.argwhere(evidence.counts)
    fullest = cells[[evidence.counts[tuple(cells.T)].argmax()]]
    chosen = np.concatenate([fullest, spread(cells, _SCREENED_CELLS - 1)])
    windows = [evidence.grid.span(range(i, i + 1), range(j, j + 1)) for i, j in chosen]
    # A glance at a few suspects spares most hypotheses the rest.
    rows, cols = np.divmod(spread(evidence.places, 4), evidence.problem.shape[1])
    glance = _Window(evidence, rows, cols)
    hypotheses = [x for x in hypotheses if 4 * (t := glance.trial(x)).reproduced >= t.suspects]
    screens = [_Window(evidence, *window) for window in windows]
    screened = [_joined([screen.trial(x) for screen in screens]) for x in hypotheses]

    finalists: dict[str, Hypothesis] = {}
    for trial in _ranked(screened):
        if trial.share >= 0.2 and not trial.is_chance:
            finalists.setdefault(trial.hypothesis.cause, trial.hypothesis)
    whole, trials = _Window(evidence, *_lines(evidence)), []
    for hypothesis in list(finalists.values())[:_FINALISTS]:
        trials.append(whole.trial(hypothesis))
        if trials[-1].accounts:
            break
    return sorted((t for t in trials if not t.is_chance), key=lambda t: (not t.accounts, -t.share))


def _lines(evidence: Evidence) -> tuple[Array, Array]:
    """The rows and columns of the suspect cells, or a fair sample of them if they are many."""
    rows, cols = (np.flatnonzero(evidence.region.any(axis)) for axis in (1, 0))
    some = spread(rows, _FINAL_SIDE), spread(cols, _FINAL_SIDE)
    return some if np.count_nonzero(part(evidence.suspect, *some)) >= 1000 else (rows, cols)


def _ranked(trials: list[Trial]) -> list[Trial]:
    """The best fit first. A hypothesis proposed later must fit clearly better to pass another."""
    ranked = []
    while trials:
        field = [trial for trial in trials if trial.accounts] or trials
        least = min(trial.misfit for trial in field)
        ranked.append(next(trial for trial in field if trial.misfit <= 1.3 * least + 2))
        trials = [trial for trial in trials if trial is not ranked[-1]]
    return ranked


def _joined(trials: list[Trial]) -> Trial:
    totals = np.sum(
        [(t.suspects, t.reproduced, t.spoiled, t.misfit, t.unexplained) for t in trials], 0
    )
    suspects, reproduced, spoiled, misfit, unexplained = totals.tolist()
    return Trial(trials[0].hypothesis, suspects, reproduced, spoiled, misfit, unexplained)


class _Window:
    """Some rows and columns of the evidence, to try hypotheses on."""

    def __init__(self, evidence: Evidence, rows: Index, cols: Index) -> None:
        self.output, self.at = evidence.output, (rows, cols)
        self.suspect, self.region, self.bound, self.expected = (
            part(x, rows, cols)
            for x in (evidence.suspect, evidence.region, evidence.bound, evidence.problem.expected)
        )
        self.finite = np.nan_to_num(self.expected, posinf=0, neginf=0)
        self.unexplained = self._misfit(self.output.excess(self.expected, rows, cols))

    def trial(self, hypothesis: Hypothesis) -> Trial:
        predicted = hypothesis.predict(*self.at)
        excess = self.output.excess(predicted, *self.at)
        # A fault moves its rounding errors too, so allow for a small part of what it changes.
        allowance = np.nan_to_num(np.abs(predicted - self.finite), copy=False, posinf=0)
        allowance *= 1e-3 if self.bound.any() else 0
        allowance += self.bound
        misses = excess > allowance
        wrong = np.count_nonzero(misses & self.suspect)
        suspects = int(np.count_nonzero(self.suspect))
        spoiled = np.count_nonzero(misses & self.region) - wrong
        # Fitted numbers absorb the rounding too, which must not count in their favour.
        misfit = self._misfit(excess) + hypothesis.fitted * _ROUNDING_MISFIT * self.region.sum()
        return Trial(
            hypothesis, suspects, int(suspects - wrong), int(spoiled), misfit, self.unexplained
        )

    def _misfit(self, excess: Array) -> float:
        # Squares for errors the size of rounding, and logarithms for gross ones.
        sigmas = np.minimum(8 * excess / (self.bound + 1e-300), 1e4).astype(np.float32)
        return float(np.log1p(sigmas * sigmas).sum(where=self.region))


def subtle_fault(rounding: Rounding, noise: Noise) -> Hypothesis | None:
    """A fault that is no larger than rounding, but whose pattern the errors follow."""
    problem, output, sample = rounding.problem, rounding.output, rounding.sample
    if noise.format.is_integer or len(sample.rows) < 32:
        return None
    expected, bound = sample.take(problem.expected), sample.take(noise.bound)
    scale = bound + sample.take(output.high) - sample.take(output.low)
    errors = sample.take(output.values) - expected
    # Equal outputs are one piece of evidence, and gross errors are another fault's.
    usable = np.zeros(len(errors), bool)
    usable[np.unique(expected, return_index=True)[1]] = True
    usable &= np.isfinite(errors + scale) & (bound > 0) & (np.abs(errors) < 3 * scale)
    if usable.sum() < 32:
        return None

    def pattern(changes: Array) -> Array:
        """Changes in units of the bound, less any part that scales or shifts all outputs."""
        units = np.nan_to_num(changes / scale, posinf=0, neginf=0)[usable]
        return np.asarray(units - trends @ (trends.T @ units))

    trends = np.linalg.qr(np.stack([expected / scale, np.ones_like(scale)], axis=1)[usable])[0]
    seen = pattern(errors)
    # Honest rounding can absorb a small bias or a small tail. Then the pattern proves nothing.
    counts = {noise.steps, problem.k}
    honest = [expected, *(expected + sample.errors(noise.format, count)[0] for count in counts)]
    controls = [pattern(to_float64(cast(x, output.format)) - expected) for x in honest]
    best, least = None, np.inf
    for hypothesis in propose_subtle(problem, sample, output):
        change = pattern(hypothesis.predict(*rounding.cross).ravel() - expected)
        norm, left = change @ change, np.sum((seen - change) ** 2)
        if not norm or left > 0.95 * least or any(x @ change > 0.3 * norm for x in controls):
            continue
        # The standard error is taken term by term, so that a few large outputs cannot decide.
        error = np.sqrt(np.sum((change * (seen - change)) ** 2)) / norm
        slope = seen @ change / norm
        carriers = norm**2 / np.sum(change**4)
        if abs(slope - 1) < 0.3 and slope > _SIGNIFICANCE * error and carriers >= 8:
            best, least = hypothesis, left
    return best


def closer(rounding: Rounding, hypothesis: Hypothesis, noise: Noise) -> tuple[Array, Array]:
    """The outputs that a hypothesis fits better than the exact product, and those it misses."""
    excess = rounding.output.excess(hypothesis.predict(ALL, ALL))
    return excess < rounding.excess, (excess > noise.bound) & rounding.suspects(noise)
