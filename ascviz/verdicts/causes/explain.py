"""Take a suspect, measure around it, confirm by simulation, and see how far the account reaches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ...hardware import FRACTAL, Array
from ...progress import track
from ..evidence import Evidence
from .account import Account, Claim, Place
from .epilogues import activations, stated_steps
from .factors import factors
from .fills import filled, saturated, unwritten
from .findings import ADVICE, Cause, Findings
from .layouts import misread_layouts
from .patch import Patch, Region, Trial
from .placement import moved_block, moved_runs, refolded
from .reach import Reach, reach_of, widest
from .residue import Residue
from .search import Search
from .tables import misindexed, other_groups
from .terms import counted_terms, misread_terms, short_or_long

_MOST_PLACES, _MOST_FAILURES = 12, 3
# Looking at one more place takes about this many passes over the operands.
_PASSES_A_PLACE = 2
_SAMPLE_SIDE = 96
_EXAMPLES = 2


@dataclass(frozen=True)
class Confirmed:
    claim: Claim
    reach: Reach


def explain(evidence: Evidence) -> Findings:
    """What the kernel did to the suspects of `evidence`, as far as that can be confirmed."""
    search = Search(evidence)
    confirmed: list[Confirmed] = []
    trials: list[Trial] = []
    failures: list[tuple[Place, str]] = []
    given_up, is_regular = 0, False
    with np.errstate(all="ignore"):
        for turn in track(range(_MOST_PLACES), "Looking for the cause"):
            if len(failures) == _MOST_FAILURES or not search.open.any():
                break
            if not search.affords(_PASSES_A_PLACE * search.product.k * sum(search.shape)):
                break
            region = Region.around(search, *_seed(search.open, turn))
            is_regular |= region.patch(FRACTAL, FRACTAL).variety < 0.25
            trial = _investigate(region, trials)
            reach = reach_of(widest(trial), region) if trial else None
            if trial and reach and reach.count:
                trials.append(reach.trial)
                confirmed += [Confirmed(x, reach) for x in reach.trial.account.claims(reach.place)]
                continue
            residue = Residue(region.sample(_SAMPLE_SIDE))
            measured = residue.measured()
            reach = reach_of(Trial(Account(lambda _: [], None), residue.patch, 0), region)
            failures.append((reach.place, measured))
            given_up += reach.count
    return _findings(evidence, confirmed, failures, given_up, int(search.open.sum()), is_regular)


def _seed(open: Array, turn: int) -> tuple[int, int]:
    """The first open suspect, whose numbers are the easiest to read. Now and then, any other."""
    rows = np.flatnonzero(open.any(axis=1))
    rng, is_first = np.random.default_rng(turn), turn % 3 != 2
    row = int(rows[0] if is_first else rng.choice(rows))
    cols = np.flatnonzero(open[row])
    return row, int(cols[0] if is_first else rng.choice(cols))


def _investigate(region: Region, known: list[Trial]) -> Trial | None:
    """The best account of a region: simulated near its seed or its middle, or else measured."""
    trial = _best_near(region, known)
    if trial is None and (elsewhere := region.reseeded()):
        # One place can be hard to read, as when an outlier rules its rows.
        trial = _best_near(elsewhere, [])
    if trial is None and (account := Residue(patch := region.sample(_SAMPLE_SIDE)).account()):
        trial = Trial(account, patch, 0)
    return trial


def _best_near(region: Region, known: list[Trial]) -> Trial | None:
    """Cheap measurements come first, and a convincing account spares the rest."""
    best: Trial | None = None
    measured: Trial | None = None
    for patch, accounts in _measurements(region, known):
        for trial in filter(None, map(patch.trial, accounts)):
            if trial.account.predict is None:
                measured = measured or trial
            elif best is None or trial.beats(best):
                best = trial
        if best and best.is_convincing:
            break
    return best or measured


def _measurements(region: Region, known: list[Trial]) -> Iterator[tuple[Patch, Iterable[Account]]]:
    cell, k = region.patch(FRACTAL, FRACTAL), region.search.product.k
    # A stretch of K stands out of the others by the square root of the outputs that share it.
    long = max(128, min(k // 8 // FRACTAL * FRACTAL, 512))
    wide, tall = region.patch(FRACTAL, long), region.patch(long, FRACTAL)
    cells = [*filter(None, [region.faint_cell()]), cell]
    for patch in cells:
        yield patch, [x.account for x in known if x.account.predict]
        yield (
            patch,
            (*unwritten(patch), *saturated(patch), *stated_steps(patch), *activations(patch)),
        )
        yield patch, (*other_groups(patch), *short_or_long(patch), *misindexed(patch))
    for patch in _distinct([*cells, wide]):
        yield patch, counted_terms(patch)
    for patch in _distinct([*cells, wide, tall] if min(cell.open.shape) < FRACTAL else cells):
        yield patch, factors(patch)
    for patch in cells:
        yield patch, moved_block(patch)
        yield patch, (*misread_layouts(region, patch), *refolded(patch))
    yield from _scattered(region, cell)
    if moved := moved_runs(region):
        yield region.sample(_SAMPLE_SIDE), [moved]
        return
    square = (
        region.patch(4 * FRACTAL, 4 * FRACTAL)
        if k > 512
        else region.patch(2 * FRACTAL, 2 * FRACTAL)
    )
    yield wide, misread_terms(wide, (0,))
    yield tall, misread_terms(tall, (1,))
    for patch in _distinct([square, cell]):
        yield patch, misread_terms(patch, (0, 1))


def _scattered(region: Region, cell: Patch) -> Iterator[tuple[Patch, Iterable[Account]]]:
    """Unwritten outputs among others that are wrong in another way."""
    row, col = (np.array([x]) for x in region.seed)
    one = Patch(region.search, row, col)
    value = one.window.actual.item()
    same = (cell.window.actual == value) | (np.isnan(cell.window.actual) & np.isnan(value))
    if (value == 0 or np.isnan(value)) and (same & cell.open).sum() >= 4:
        yield one, [filled(one, value)]


def _distinct(patches: list[Patch]) -> list[Patch]:
    return list({(x.rows.tobytes(), x.cols.tobytes()): x for x in reversed(patches)}.values())[::-1]


def _findings(
    evidence: Evidence,
    confirmed: list[Confirmed],
    failures: list[tuple[Place, str]],
    given_up: int,
    unseen: int,
    is_regular: bool,
) -> Findings:
    total, notes = int(np.count_nonzero(evidence.suspect)), []
    by_cause: dict[str, list[Confirmed]] = {}
    for found in confirmed:
        by_cause.setdefault(found.claim.cause, []).append(found)
    mover = next((x.claim.cause for x in confirmed if x.claim.moves_outputs), None)
    if mover and "tile-missing" in by_cause:
        left = sum(x.reach.count for x in by_cause.pop("tile-missing"))
        notes.append(f"{left:,} outputs were never written, as happens when others are misplaced.")
    else:
        left = 0

    causes = []
    for cause, found in by_cause.items():
        details = list(dict.fromkeys(x.claim.detail for x in found))
        detail = "; ".join(details[:_EXAMPLES])
        if len(details) > _EXAMPLES:
            detail += f"; and likewise in {len(details) - _EXAMPLES} more of the places examined"
        count = sum(x.reach.count for x in found) + (left if cause == mover else 0)
        place = found[0].reach.place
        causes.append(Cause(cause, detail, count / total, ADVICE[cause], place.rows, place.cols))
    causes.sort(key=lambda x: -x.reproduced)

    measured = [place.saying(words) for place, words in failures]
    if causes and failures:
        notes.append(
            f"No cause was confirmed for {given_up / total:.0%} of the suspects: {measured[0]}."
        )
    unseen += sum(x.reach.passed_over for x in confirmed)
    if causes and unseen:
        notes.append(f"{unseen:,} more suspects lie outside the places that were examined.")
    if is_regular:
        notes.append(
            "On operands this regular, different faults give the same output. Run the kernel on "
            "random normal operands to tell them apart."
        )
    elif failures:
        notes.append(
            "To see what the kernel reads, run it with B as the identity, so that C shows A as it "
            "was read, and then with A as the identity. A float32 output and more rows help too."
        )
    return Findings(tuple(causes), "; ".join(measured[:_EXAMPLES]), tuple(notes))
