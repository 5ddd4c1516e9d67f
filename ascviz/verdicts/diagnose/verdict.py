"""From the suspects to a verdict, and for a fault, its causes."""

from dataclasses import dataclass, replace

import numpy as np

from ...hardware import FRACTAL, Array
from ...result import VerdictWord
from ...wording import counted, first_few
from ..causes import ADVICE, Cause, explain
from ..compare import Stored
from ..evidence import ALL, FLOAT32, Product, Rounding, Window
from .account import RoundingAccount, as_meant, fitted, has_cells, stated_account
from .marks import lacks_marks
from .narrow import Match, gives, never_rounds, reproducing_sum, resembling_sum, with_narrow_sum
from .orders import leans_inward, most_drift
from .sample import VARIED
from .scan import gathered
from .setup import Setup
from .slight import Variant, followed, is_gross, narrowings, reproducing, slips, tails

# The share of the suspects that a cause must account for.
_ENOUGH = 0.9
# So few outputs, this little past the bound, may be its tail.
_FEW, _MARGINAL = 2, 1.25
# Fewer different outputs than this cannot show how often their sums were rounded.
_LEAST_OUTPUTS = 32
# An output is lost in the rounding if it is off by this share of itself, and still not suspect.
_LOST, _MOST_LOST = 0.7, 0.8
_TOO_FEW = (
    "atomic adds or a half accumulator could give these errors, and too few outputs differ to "
    "tell; name the chip and split_k, or use more and random values"
)
_UNMARKED = (
    "the errors are as small as atomic adds or a half accumulator leave, but their last bits bear "
    "out neither; name the chip and split_k"
)
_ADVICE = ADVICE | {
    "narrow-accumulator": (
        "Keep the sum in L0C over all of K, or in a float32 buffer, and convert it once. If atomic "
        "adds in this type are meant, state split_k"
    ),
    "narrowed-inputs": "Check each Cast on the way in, and SetHF32Mode. State HF32 with hf32=True",
}


@dataclass(frozen=True)
class Ruling:
    """A verdict on the outputs that are present, and the account that it rests on."""

    verdict: VerdictWord
    detail: str
    account: RoundingAccount
    suspect: Array
    causes: tuple[Cause, ...] = ()
    notes: tuple[str, ...] = ()


def judge(product: Product, cells: Stored, setup: Setup) -> Ruling:
    stated = stated_account(product, cells, setup)
    if not has_cells(product, cells):
        return _ruled("inconclusive", "every cell of the output is absent", stated)
    stated = as_meant(stated)
    account = fitted(stated)
    if ruling := _mistakable_fault(stated, account):
        return ruling
    if match := _narrow_match(stated, account):
        if not setup.allows(match.way, stated.basis.format):
            return _narrow_accumulator(stated, match)
        if account.scan.suspects:
            account = account.with_sum(match.way)
    if account.scan.suspects:
        return _fault(account)
    if variant := followed(account.sample, slips(account.sample), account.ways):
        return _slight_fault(account, variant)
    if doubt := _doubt(account):
        return _ruled("inconclusive", doubt, account)
    if account.ways and not stated.ways and not match and _is_unmarked(account):
        return _ruled("inconclusive", _UNMARKED, account)
    detail = "every output is within what summation order explains"
    if account.evidence.format != cells.format:
        detail += f" in {account.evidence.format}, which the {cells.format} values all fit"
    if account.assumed:
        detail += f", given {' and '.join(account.assumed)}"
    return _ruled("rounding", detail, account)


def _is_unmarked(account: RoundingAccount) -> bool:
    """Whether an unstated narrow sum rests on the size of the errors, against their bits."""
    sample, allowed = account.sample, account.setup.narrow_sums(account.basis.format)
    if not lacks_marks(sample, account.ways, allowed):
        return False
    ways = [*account.ways, *(way for way in allowed if not way.atomic)]
    return not any(gives(sample, [way], sample.usable) for way in ways)


def _mistakable_fault(stated: RoundingAccount, account: RoundingAccount) -> Ruling | None:
    """Lost input bits or a slight slip, either of which an allowance could have taken in."""
    narrower = [x for x in narrowings(stated.basis.product, stated.setup) if not x.allowed]
    if variant := followed(account.sample, narrower, account.ways):
        return _slight_fault(stated, variant)
    if not stated.has_suspects:
        return None
    sample = stated.sample
    variants = narrower if is_gross(sample) else [*slips(sample), *narrower]
    if variant := reproducing(sample, variants):
        return _if_enough(_slight_fault(stated, variant))
    return None


def _if_enough(ruling: Ruling) -> Ruling | None:
    return ruling if ruling.causes[0].reproduced >= _ENOUGH else None


def _ruled(verdict: VerdictWord, detail: str, account: RoundingAccount) -> Ruling:
    return Ruling(verdict, detail, account, account.evidence.suspect)


def _narrow_match(stated: RoundingAccount, account: RoundingAccount) -> Match | None:
    """A narrow sum that gives the bits, where that could change the verdict."""
    if not stated.has_suspects:
        return None
    is_open = not account.scan.suspects
    if is_open and not account.ways:
        return None
    match = reproducing_sum(stated.sample, account.setup)
    if match and match.variety < VARIED and (is_open or _tail_that_fits(account)):
        return None
    return match


def _fault(account: RoundingAccount) -> Ruling:
    evidence, sample, setup = account.evidence, account.sample, account.setup
    findings = explain(evidence)
    if findings.causes:
        causes = findings.causes
        return Ruling("fault", causes[0].detail, account, evidence.suspect, causes, findings.notes)
    variant = followed(sample, slips(sample), account.ways)
    if variant and (ruling := _if_enough(_slight_fault(account, variant))):
        return ruling
    if match := resembling_sum(sample, setup):
        return _narrow_accumulator(account, match)
    if doubt := _excuse(account):
        return _ruled("inconclusive", doubt, account)
    size = "beyond any rounding"
    if account.scan.worst < np.inf:
        size = f"up to {account.scan.worst:,.3g} times the bound on rounding"
    detail = f"the errors are {size}; {findings.detail or 'no simulated fault accounts for them'}"
    return replace(_ruled("fault", detail, account), notes=findings.notes)


def _loosest(account: RoundingAccount) -> Rounding | None:
    """The most rounding that the kernel leaves possible, if that is more than the account's."""
    evidence = account.evidence
    ways = account.setup.narrow_sums(evidence.format)
    if not ways or ways[-1] in account.ways:
        return None
    return with_narrow_sum(evidence.rounding, ways[-1], evidence.product.k)


def _slight_fault(account: RoundingAccount, variant: Variant) -> Ruling:
    """The suspects include the outputs under the bound that the fault fits better."""
    evidence = account.evidence
    faulty = account.under(product=variant.of(evidence.product))

    def fits_better(window: Window) -> Array:
        exact = evidence.exact(window.rows, window.cols)
        return window.excess < evidence.output.excess(window.seen, exact)

    suspect = gathered(faulty.evidence, fits_better, False) | evidence.suspect
    return _own_fault(variant.cause, variant.detail, account, suspect, fitted(faulty))


def _narrow_accumulator(account: RoundingAccount, match: Match) -> Ruling:
    evidence = account.evidence
    detail, faulty = match.detail(evidence.product.k), account.with_sum(match.way)
    ruling = _own_fault("narrow-accumulator", detail, account, evidence.suspect, faulty)
    if match.variety >= VARIED:
        return ruling
    note = "On operands this uniform, other faults give the same output. Random ones would tell."
    return replace(ruling, notes=(*ruling.notes, note))


def _own_fault(
    cause: str, detail: str, account: RoundingAccount, suspect: Array, faulty: RoundingAccount
) -> Ruling:
    """`faulty` allows for this cause, so that any suspects it has are a second fault's."""
    (m, n), left = suspect.shape, faulty.evidence.suspect & account.evidence.suspect
    share = 1 - int(left.sum()) / max(int(suspect.sum()), 1)
    causes: tuple[Cause, ...] = (Cause(cause, detail, share, _ADVICE[cause], range(m), range(n)),)
    notes: tuple[str, ...] = ()
    if left.any():
        rest = explain(replace(faulty.evidence, suspect=left))
        causes += tuple(replace(x, reproduced=x.reproduced * (1 - share)) for x in rest.causes)
        if not rest.causes:
            notes = (f"That leaves {counted(int(left.sum()), 'suspect')} unexplained.",)
    return Ruling("fault", detail, account, suspect, causes, notes)


def _excuse(account: RoundingAccount) -> str | None:
    """Why suspects that have no cause still cannot be called a fault."""
    found, sample, loosest = account.scan, account.sample, _loosest(account)
    if found.worst < _MARGINAL and found.suspects <= _FEW:
        return f"an error is {found.worst:.2f} times the bound on rounding, too near it to tell"
    is_few = loosest and sample.variety(sample.usable) < _LEAST_OUTPUTS
    may_round = is_few and not never_rounds(sample, account.setup.narrow_sums(account.basis.format))
    if may_round and not account.under(rounding=loosest).scan.suspects:
        return _TOO_FEW
    truncating = replace(account.evidence.rounding, drift=most_drift(sample.product.k))
    if leans_inward(sample) and not account.under(rounding=truncating).scan.suspects:
        return (
            "the errors are small and lean toward zero, as an adder that truncates leaves them, "
            "but no known adder gives their bits; state the kernel's arithmetic"
        )
    return None


def _doubt(account: RoundingAccount) -> str | None:
    """Why an output with no suspects still cannot be called correct."""
    evidence, sample, found = account.evidence, account.sample, account.scan
    window, given = sample.window, evidence.output.cells.format
    if len(rows := found.unprinted_rows):
        return (
            f"printing has lost all of {'rows' if len(rows) > 1 else 'row'} "
            f"{first_few(rows.tolist())}, so zeros would pass too; a binary dump keeps every bit"
        )
    live = sample.usable & (window.exact != 0)
    lost = np.abs(window.sums * sample.product.gain_at(ALL, ALL)) <= window.sum_margin
    lost &= window.excess > _LOST * np.abs(window.exact)
    if np.count_nonzero(lost & live) > _MOST_LOST * np.count_nonzero(live):
        return "rounding can move the outputs by as much as their own size, so zeros would pass too"
    if np.isnan(window.exact).all() and _holds_only(evidence.output.cells, np.nan):
        return "the operands make every output NaN, so there is nothing to judge"
    if window.exact.any() and _holds_only(evidence.output.cells, 0):
        return f"the results are too small for {evidence.format}, so an unwritten output passes too"
    # A user widens an output of the operands' own type. Any other may be the kernel's doing.
    dtype, stated = evidence.product.dtype, account.setup.out_dtype
    is_odd = given == FLOAT32 and stated is None and dtype.bits >= 16 and dtype != evidence.format
    if given != evidence.format and (given == stated or is_odd):
        return (
            f"the {given} output is right only to the precision of {evidence.format}; if it was "
            "widened from that, say so with out_dtype"
        )
    if account.ways and account.assumed and found.present < VARIED // 2:
        return _TOO_FEW
    is_lenient = account.ways or given != evidence.format
    tail = _tail_that_fits(account) if is_lenient else None
    if tail and (account.assumed or not gives(sample, account.ways, sample.usable)):
        return (
            f"on operands this uniform, the output is the same whether it was only rounded or "
            f"{tail.detail}; use random ones, or state split_k and out_dtype"
        )
    return None


def _holds_only(cells: Stored, value: float) -> bool:
    return all(np.array_equal(x, np.full_like(x, value), equal_nan=True) for x in cells.chunks())


def _tail_that_fits(account: RoundingAccount) -> Variant | None:
    """A lost tail that gives the sample with no narrow rounding, where the whole of K does not."""
    sample, evidence = account.sample, account.evidence
    if sample.variety(sample.usable) >= VARIED:
        return None
    output = evidence.output
    if account.setup.out_dtype is None and output.cells.format == FLOAT32:
        output = replace(output, format=FLOAT32)
    strict = replace(sample.window, output=output, rounding=Rounding())
    # Among many short tails, one would match a coarse output by chance.
    step = 1 if output.format == FLOAT32 else FRACTAL
    for tail in tails(evidence.product.k, step) if strict.suspect.any() else ():
        if not strict.misses(tail.of(sample.product).exact(ALL, ALL)).any():
            return tail
    return None
