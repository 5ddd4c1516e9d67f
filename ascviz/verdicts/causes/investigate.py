"""The measurements that are made around one suspect, in order, and the account that wins."""

from collections.abc import Iterable, Iterator

from ...hardware import FRACTAL
from .account import Account
from .epilogues import activations, shown_activations, stated_steps
from .factors import factors
from .fills import saturated, unwritten
from .layouts import misread_layouts, misread_tile_layouts, misread_types
from .patch import AccountTrial, Patch
from .placement import moved_block, moved_runs, refolded
from .region import SuspectRegion
from .residue import Residue
from .tables import misindexed, other_groups
from .terms import Pursuit, overruns, tails

SAMPLE_SIDE = 96
# The measurements that need no search, the plainest first.
_DIRECT = (
    *(saturated, unwritten, stated_steps, activations, other_groups),
    *(tails, overruns, misindexed, misread_types),
)

Offer = tuple[Patch, Iterable[Account]]


def investigate(region: SuspectRegion, known: list[AccountTrial]) -> AccountTrial | None:
    """The best account of a region: simulated near its seed or its middle, or else measured."""
    trial = _best_near(region, known)
    if trial is None and region.search.work > 0 and (elsewhere := region.reseeded()):
        # One place can be hard to read, as when an outlier rules its rows.
        trial = _best_near(elsewhere, [])
    if trial is None and (account := Residue(patch := region.sample(SAMPLE_SIDE)).account()):
        trial = AccountTrial(account, patch, 0)
    return trial


def _best_near(region: SuspectRegion, known: list[AccountTrial]) -> AccountTrial | None:
    """Cheap measurements come first, and a convincing account spares the rest."""
    best: AccountTrial | None = None
    measured: AccountTrial | None = None
    for patch, accounts in _measurements(region, known):
        for trial in filter(None, map(patch.trial, accounts)):
            if trial.account.predict is None:
                measured = measured or trial
            elif best is None or trial.beats(best):
                best = trial
        if best and best.is_convincing:
            break
    return best or measured


def _measurements(region: SuspectRegion, known: list[AccountTrial]) -> Iterator[Offer]:
    cell, k = region.patch(FRACTAL, FRACTAL), region.search.product.k
    # A stretch of K stands out of the others by the square root of the outputs that share it.
    long = max(128, min(k // 8 // FRACTAL * FRACTAL, 384))
    wide, tall = (
        Pursuit(region.patch(FRACTAL, long), (0,)),
        Pursuit(region.patch(long, FRACTAL), (1,)),
    )
    small = Pursuit(cell, (0, 1))
    faint = region.faint_cell()
    cells = [faint, cell] if faint else [cell]
    for patch in cells:
        yield patch, [x.account for x in known if x.account.predict]
        for measure in _DIRECT:
            yield patch, measure(patch)
    larger = max(wide, tall, key=lambda x: x.patch.open.size)
    for pursuit in (Pursuit(faint), small, larger) if faint else (small, larger):
        yield pursuit.patch, pursuit.counted()
    is_thin = min(cell.open.shape) < FRACTAL
    for patch in _distinct([*cells, wide.patch, tall.patch] if is_thin else cells):
        yield patch, factors(patch)
    for patch in cells:
        yield patch, moved_block(patch)
        yield patch, (*misread_layouts(region, patch), *refolded(patch))
    if not shown_activations(cell):
        yield from _unwritten_lines(cell)
    sample = region.sample(SAMPLE_SIDE)
    if measured := Residue(sample).curve() or moved_runs(region):
        yield sample, [measured]
        return
    region.search.make_room()
    side = 4 * FRACTAL if k > 512 else 2 * FRACTAL
    yield from _misreadings([wide, tall, small, Pursuit(region.patch(side, side), (0, 1))], cell)


def _misreadings(pursuits: list[Pursuit], cell: Patch) -> Iterator[Offer]:
    """The long patches first: one operand is mostly misread alike for all of the other's lines."""
    long, square = pursuits[:2], pursuits[2:]
    yield from ((x.patch, x.misread(far=False)) for x in long)
    yield cell, misread_tile_layouts(cell)
    for far, group in ((True, long), (False, square), (True, square)):
        for pursuit in group:
            if not any(x.is_sure for x in pursuits):
                yield pursuit.patch, pursuit.misread(far)


def _unwritten_lines(cell: Patch) -> Iterator[Offer]:
    """Whole lines that were not written, among others that are wrong in another way."""
    if min(cell.open.shape) >= FRACTAL // 2:
        for end in (slice(-1, None), slice(1)):
            for at in ((cell.rows[end], cell.cols), (cell.rows, cell.cols[end])):
                line = Patch(cell.search, *at)
                yield line, (x for x in unwritten(line) if not x.bits)


def _distinct(patches: list[Patch]) -> list[Patch]:
    return list({(x.rows.tobytes(), x.cols.tobytes()): x for x in reversed(patches)}.values())[::-1]
