"""The measurements that are made around one suspect, in order, and the account that wins."""

from collections.abc import Iterable, Iterator

from ...hardware import FRACTAL
from .account import Account
from .epilogues import activations, shown_activations, stated_steps
from .factors import factors
from .fills import saturated, unwritten
from .layouts import misread_layouts, misread_tile_layouts
from .patch import Patch, Trial
from .placement import moved_block, moved_runs, refolded
from .region import Region
from .residue import Residue
from .tables import misindexed, other_groups
from .terms import counted_terms, misread_terms, short_or_long

SAMPLE_SIDE = 96


def investigate(region: Region, known: list[Trial]) -> Trial | None:
    """The best account of a region: simulated near its seed or its middle, or else measured."""
    trial = _best_near(region, known)
    if trial is None and region.search.work > 0 and (elsewhere := region.reseeded()):
        # One place can be hard to read, as when an outlier rules its rows.
        trial = _best_near(elsewhere, [])
    if trial is None and (account := Residue(patch := region.sample(SAMPLE_SIDE)).account()):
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
    if not shown_activations(cell):
        yield from _unwritten_lines(cell)
    if moved := moved_runs(region):
        yield region.sample(SAMPLE_SIDE), [moved]
        return
    square = (
        region.patch(4 * FRACTAL, 4 * FRACTAL)
        if k > 512
        else region.patch(2 * FRACTAL, 2 * FRACTAL)
    )
    yield wide, misread_terms(wide, (0,))
    yield tall, misread_terms(tall, (1,))
    yield cell, misread_tile_layouts(cell)
    for patch in _distinct([square, cell]):
        yield patch, misread_terms(patch, (0, 1))


def _unwritten_lines(cell: Patch) -> Iterator[tuple[Patch, Iterable[Account]]]:
    """Whole lines that were not written, among others that are wrong in another way."""
    if min(cell.open.shape) >= FRACTAL // 2:
        for end in (slice(-1, None), slice(1)):
            for at in ((cell.rows[end], cell.cols), (cell.rows, cell.cols[end])):
                line = Patch(cell.search, *at)
                yield line, (x for x in unwritten(line) if not x.bits)


def _distinct(patches: list[Patch]) -> list[Patch]:
    return list({(x.rows.tobytes(), x.cols.tobytes()): x for x in reversed(patches)}.values())[::-1]
