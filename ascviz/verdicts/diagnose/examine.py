"""One output's Diagnosis: the verdict, whether enough was seen for it, and the notes."""

from collections.abc import Iterator
from dataclasses import replace

from ...wording import counted
from ..compare import Stored
from ..compare.comparison import limit_notes
from ..evidence import Product
from .diagnosis import Diagnosis
from .setup import Setup
from .tolerance import row_atols, tolerance_of
from .verdict import Ruling, judge


def examine(
    product: Product, cells: Stored, setup: Setup, shape: tuple[int, ...], partial: bool
) -> Diagnosis:
    """`cells` is M x N, and `shape` the output's own."""
    ruling = judge(product, cells, setup)
    scan, verdict, detail = ruling.account.scan, ruling.verdict, ruling.detail
    if verdict == "rounding" and scan.present < scan.due and not partial:
        verdict = "inconclusive"
        detail = (
            f"only {scan.present:,} of {scan.due:,} outputs are present. They are within rounding; "
            "ask for a partial diagnosis to judge those alone"
        )
    cause = ruling.causes[0].cause if ruling.causes else "unknown"
    is_column = product.shape[1] == 1 and shape[-1:] != (1,)
    return Diagnosis(
        verdict,
        cause if verdict == "fault" else None,
        detail,
        ruling.causes,
        tolerance_of(scan),
        row_atols(scan).reshape(shape if is_column else (*shape[:-1], 1)),
        scan.present,
        scan.due,
        ruling.account.assumed,
        (*ruling.notes, *_notes(ruling), *setup.notes, *setup.launch.notes),
        replace(scan.evidence, suspect=ruling.suspect),
        setup,
        shape,
    )


def _notes(ruling: Ruling) -> Iterator[str]:
    account = ruling.account
    scan, format, stated = account.scan, account.evidence.format, account.setup.out_dtype
    given = account.evidence.output.cells.format
    yield from limit_notes(scan.present, scan.due, scan.slack)
    if account.assumed and ruling.verdict != "rounding":
        yield f"The bound allows for what the sound outputs show: {', '.join(account.assumed)}."
    if format != given and ruling.verdict != "rounding":
        yield f"The {given} values all fit {format}, and are judged as that."
    elif format == given and stated not in (None, given):
        yield f"The kernel writes {stated}, but actual is {given}."
    if scan.strays:
        yield f"Overflow cannot explain the inf or NaN in {counted(scan.strays, 'output')}."
    if scan.overflows:
        outputs = counted(scan.overflows, "output")
        yield f"The operands or an overflow explain the inf or NaN in {outputs}."
