"""Take a suspect, find an account of it, see how far that reaches, and go on with the rest."""

from dataclasses import dataclass, replace

import numpy as np

from ...activations import ACTIVATIONS
from ...hardware import FRACTAL, Array
from ...progress import track
from ...wording import counted
from ..evidence import Evidence, Product
from .account import Account, Claim, Place
from .epilogues import applied, changed, shown_activations
from .findings import ADVICE, Cause, Findings
from .investigate import SAMPLE_SIDE, investigate
from .patch import AccountTrial
from .reach import reach_of, widest
from .region import SuspectRegion
from .residue import Residue
from .search import Search

_MOST_PLACES, _MOST_FAILURES = 12, 3
# Looking at one more place takes about this many passes over the operands.
_PASSES_A_PLACE = 2
_EXAMPLES = 2
# An account that barely beats chance on its patch must hold for this share of the suspects.
_CORROBORATED = 0.1
# Outputs are regular if fewer than this share of them differ.
_VARIED = 0.25


@dataclass(frozen=True)
class Confirmed:
    """A claim, where it holds, and for how many suspects."""

    claim: Claim
    place: Place
    count: int


def explain(evidence: Evidence) -> Findings:
    """What the kernel did to the suspects of `evidence`, as far as that can be confirmed."""
    inquiry = Inquiry(evidence)
    with np.errstate(all="ignore"):
        for turn in track(range(_MOST_PLACES), "Looking for the cause"):
            if not inquiry.goes_on():
                break
            inquiry.look_at(*_seed(inquiry.search.open, turn))
    return inquiry.findings()


def _seed(open: Array, turn: int) -> tuple[int, int]:
    """The first open suspect, whose numbers are the easiest to read. Now and then, any other."""
    rows = np.flatnonzero(open.any(axis=1))
    rng, is_first = np.random.default_rng(turn), turn % 3 != 2
    row = int(rows[0] if is_first else rng.choice(rows))
    cols = np.flatnonzero(open[row])
    return row, int(cols[0] if is_first else rng.choice(cols))


class Inquiry:
    """What has been found so far.

    Attributes:
        failures: What was measured where nothing was confirmed, and `given_up` the suspects there.
        passed_over: The suspects around accounts that were only part of the error.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.search, self.total = Search(evidence), int(np.count_nonzero(evidence.suspect))
        self.trials: list[AccountTrial] = []
        self.confirmed: list[Confirmed] = []
        self.failures: list[str] = []
        self.given_up = self.passed_over = 0
        self.is_regular = False

    def goes_on(self) -> bool:
        search = self.search
        if len(self.failures) == _MOST_FAILURES or not search.open.any():
            return False
        return search.affords(_PASSES_A_PLACE * search.product.k * sum(search.shape))

    def look_at(self, row: int, col: int) -> None:
        region = SuspectRegion.around(self.search, row, col)
        self.is_regular |= region.patch(FRACTAL, FRACTAL).variety < _VARIED
        trial = investigate(region, self.trials) or self._under_an_activation(region)
        if trial and self._confirm(trial, replace(region, search=self.search)):
            return
        region = replace(region, search=self.search)
        if region.is_open:
            patch = region.sample(SAMPLE_SIDE)
            words = Residue(patch).measured()
            reach = reach_of(AccountTrial(Account(lambda _: [], None), patch, 0), region)
            self.failures.append(reach.place.saying(words))
            self.given_up += reach.count

    def _confirm(self, trial: AccountTrial, region: SuspectRegion) -> bool:
        reach = reach_of(widest(trial), region)
        account = reach.trial.account
        is_weak = account.bits and not trial.is_convincing
        if not reach.count or (is_weak and reach.count < _CORROBORATED * self.total):
            self.given_up += reach.count
            return False
        self.trials.append(reach.trial)
        claims = account.claims(reach.place)
        self.confirmed += [Confirmed(x, reach.place, reach.count) for x in claims]
        self.passed_over += reach.passed_over
        alike = sum(x.count for x in self.confirmed if x.claim.cause == claims[0].cause)
        if account.restated and 2 * alike >= self.total and self.search.open.any():
            # The other suspects have most likely been through the same epilogue.
            self.search, self.trials = self._restated(account.restated()), []
        return True

    def _under_an_activation(self, region: SuspectRegion) -> AccountTrial | None:
        """A fault that shows only once an unstated activation is allowed for."""
        for name in shown_activations(region.sample(SAMPLE_SIDE))[:1]:
            search = self._restated(changed(self.search.product, activation=ACTIVATIONS[name]))
            trial = investigate(replace(region, search=search), [])
            if trial and trial.is_convincing:
                self.search, self.trials = search, []
                whole = Place(range(search.shape[0]), range(search.shape[1]), search.shape)
                count = int(search.open.sum())
                self.confirmed.append(Confirmed(Claim("epilogue", applied(name)), whole, count))
                return trial
        return None

    def _restated(self, product: Product) -> Search:
        search = Search(replace(self.search.evidence, product=product, suspect=self.search.open))
        search.work = max(self.search.work, search.work // 2)
        return search

    def findings(self) -> Findings:
        by_cause: dict[str, list[Confirmed]] = {}
        for found in self.confirmed:
            by_cause.setdefault(found.claim.cause, []).append(found)
        notes = []
        mover = next((x for x in self.confirmed if x.claim.moves_outputs), None)
        if mover and "tile-missing" in by_cause:
            left = sum(x.count for x in by_cause.pop("tile-missing"))
            by_cause[mover.claim.cause].append(replace(mover, count=left))
            notes.append(
                f"{left:,} outputs were never written, as happens when others are misplaced."
            )
        causes = sorted(map(self._cause, by_cause.values()), key=lambda x: -x.reproduced)
        if causes and self.failures:
            count = counted(self.given_up, "suspect")
            notes.append(f"No cause was confirmed for {count}: {self.failures[0]}.")
        if causes and (unseen := int(self.search.open.sum()) + self.passed_over):
            notes.append(f"Outside the places examined, there are {unseen:,} more suspects.")
        if self.is_regular:
            notes.append(
                "On operands this regular, different faults give the same output. Run the kernel "
                "on random normal operands to tell them apart."
            )
        elif self.failures:
            notes.append(
                "To see what the kernel reads, run it with B as the identity, so that C shows A as "
                "it was read, and then with A as the identity."
            )
        return Findings(tuple(causes), "; ".join(self.failures[:_EXAMPLES]), tuple(notes))

    def _cause(self, found: list[Confirmed]) -> Cause:
        """The accounts under one cause, as one. The first gives the place."""
        details = list(dict.fromkeys(x.claim.detail for x in found))
        detail = "; ".join(details[:_EXAMPLES])
        if len(details) > _EXAMPLES:
            detail += f"; and likewise in {len(details) - _EXAMPLES} more of the places examined"
        cause, place = found[0].claim.cause, found[0].place
        share = min(sum(x.count for x in found) / self.total, 1.0)
        return Cause(cause, detail, share, ADVICE[cause], place.rows, place.cols)
