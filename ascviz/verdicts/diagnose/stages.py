"""The diagnosis of a whole dump: that of the output in it, and the first stage that is wrong."""

from dataclasses import replace

import numpy as np

from ...dump import Dump, Record, Stitched
from ...errors import Argument, AscvizError
from ...wording import counted, first_few
from ..compare import Stored, stored
from ..evidence import Product
from .diagnosis import Diagnosis, Stage
from .examine import examine
from .output_records import assembled, output_records, stitched
from .records import Checked, cause_of, in_l0c, on_chip, operands_in_gm
from .setup import Setup


def examine_dump(
    product: Product, dump: Dump, setup: Setup, shape: tuple[int, ...], partial: bool
) -> Diagnosis:
    if len(sources := sorted({record.source for record in dump})) > 1:
        raise AscvizError(
            f"The dump holds {len(sources):,} ranks or runs, which may have had other operands. "
            "Choose one with ",
            Argument("select", f"source={sources[-1]}", python=f".select(source={sources[-1]!r})"),
            ".",
        )
    checks = list(operands_in_gm(product, dump))
    outputs = output_records(product, setup, dump, {check.stage.index for check in checks})
    if len(product.b) == 1 and setup.launch.m == len(product.a):
        checks += [*on_chip(product, setup, dump, "L1"), *on_chip(product, setup, dump, "L0C")]
    if not checks and not outputs:
        raise AscvizError(
            "The dump has no L1, L0C or GM record of this matmul. Check the operands, pass the "
            "tiling if the records hold tiles, or pass the one record that holds the output."
        )
    whole: Record | None
    if outputs:
        whole = assembled(product, setup, [dump[index] for index in outputs])
    else:
        product, setup = in_l0c(product, setup)
        whole = _stitched_sums(setup, dump, checks)
    cells = _finished(product, setup, checks) if whole is None else None
    result = examine(product, cells or stored(whole, "C", product.shape), setup, shape, partial)
    checks = [_cut_short(result, check) for check in checks]
    stages = [check.stage for check in checks]
    if outputs:
        last, wrong = dump[outputs[-1]], int(np.count_nonzero(result.suspect))
        stages.append(
            Stage(last.position or "GM", last.name, outputs[-1], "C", wrong, result.present)
        )
    notes = [*result.notes, *_gaps(whole)]
    if left := len(dump) - len(checks) - len(outputs):
        remedy = "" if setup.schedule else " A tiling would place more of them."
        notes.append(f"Not recognised, and not checked: {counted(left, 'record')}.{remedy}")
    result = replace(result, stages=tuple(stages), notes=tuple(notes))
    if not outputs and result.cause == "k-tail":
        result = replace(result, detail=f"{result.detail}, unless L0C was dumped too early")
    return _with_stages(product, setup, result, checks)


def _stitched_sums(setup: Setup, dump: Dump, checks: list[Checked]) -> Stitched | None:
    """C from the last dump call on L0C. None if its records do not follow the tiles."""
    records = [dump[check.stage.index] for check in checks if check.site.what == "C"]
    if not records or not setup.schedule:
        return None
    try:
        return stitched(setup, [record for record in records if record.desc == records[-1].desc])
    except AscvizError:
        return None


def _finished(product: Product, setup: Setup, checks: list[Checked]) -> Stored:
    """C from the records whose values show that they have summed all of K."""
    array = np.zeros(product.shape, setup.launch.adder.accumulator.dtype)
    absent, slack = np.ones(product.shape, bool), np.zeros(product.shape)
    for check in checks:
        if check.site.what == "C" and check.site.depth == product.k:
            at, seen = check.site.window, check.cells[...]
            array[at], absent[at] = check.cells.array, ~seen.present
            slack[at] = 0 if seen.slack is None else seen.slack
    return Stored(array, absent, slack if slack.any() else None)


def _gaps(whole: Record | None) -> list[str]:
    notes = []
    if isinstance(whole, Stitched) and whole.missing_cores:
        notes.append(f"There is no record of core {first_few(whole.missing_cores)}.")
    if isinstance(whole, Stitched) and whole.short_cores:
        notes.append(f"The records of core {first_few(whole.short_cores)} stop short.")
    return notes


def _cut_short(result: Diagnosis, check: Checked) -> Checked:
    """A sum that is right so far is wrong after all, if it is what was written out."""
    evidence, site = result.evidence, check.site
    if site.what != "C" or check.stage.wrong or site.depth == evidence.product.k:
        return check
    seen = check.cells[...]
    suspect = evidence.suspect[site.window] & seen.present
    if not suspect.any():
        return check
    if evidence.misses(evidence.product.finish(seen.values, *site.window), *site.window)[
        suspect
    ].any():
        return check
    holds = f"the finished {replace(site, ks=(range(evidence.product.k),))}"
    return replace(check, stage=replace(check.stage, holds=holds, wrong=int(suspect.sum())))


def _with_stages(
    product: Product, setup: Setup, result: Diagnosis, checks: list[Checked]
) -> Diagnosis:
    """Wrong records decide only where the output does not."""
    wrong = [check for check in checks if check.stage.wrong]
    if not wrong and not result.present:
        detail = "every record is right as far as it goes, but none holds a finished output"
        return replace(result, detail=detail)
    if not wrong or result.explanations:
        return result
    first, evidence = wrong[0], result.evidence
    reached = np.zeros(product.shape, bool)
    for check in wrong:
        reached[check.site.window] |= check.suspect
    absent = evidence.output.cells.absent
    unseen = reached & (False if absent is None else absent)
    if result.verdict != "fault" and not unseen.any():
        detail = f"the output is right, so this dump call may be misplaced: {first.stage}"
        return replace(result, verdict="inconclusive", detail=detail)
    if result.verdict == "fault" and first.site.what == "C":
        return result
    return replace(
        result,
        verdict="fault",
        cause=cause_of(product, setup, first),
        detail=str(first.stage),
        evidence=replace(evidence, suspect=evidence.suspect | unseen),
    )
