"""Which rounding to judge by: what the kernel states, and no more than the output shows.

What the kernel leaves open is allowed for only if its marks are all over the sound outputs.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...hardware import Format, cast, to_float64
from ..compare import HALVES, Stored, holds
from ..evidence import Evidence, Output, Product
from .narrow import allowed_sum, never_rounds, with_narrow_sum
from .orders import truncating_adder
from .sample import VARIED, Sample
from .scan import Scan, scan
from .setup import NarrowSum, Setup, drift_of
from .slight import followed, narrowings
from .widening import widened

# Values that all fit a 16-bit type prove it, if this many differ from results that do not.
_TELLTALE_VALUES = 3
# Truncation must clear this share of the suspects, and spoil no more than the rest.
_CLEARED = 0.95
_MISCOUNT = 2.5


@dataclass(frozen=True, eq=False)
class Account:
    """The suspects under some rounding.

    Attributes:
        ways: The narrow sums that the rounding stands for.
        assumed: What it allows for that the kernel does not state, in words.
    """

    setup: Setup
    scan: Scan
    ways: list[NarrowSum]
    assumed: tuple[str, ...] = ()

    @property
    def evidence(self) -> Evidence:
        return self.scan.evidence

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.evidence)

    def under(
        self, assumed: str = "", ways: list[NarrowSum] | None = None, **changes: Any
    ) -> "Account":
        """The account with other evidence."""
        found = scan(replace(self.evidence, **changes))
        words = (*self.assumed, assumed) if assumed else self.assumed
        return Account(self.setup, found, self.ways if ways is None else ways, words)

    def with_sum(self, way: NarrowSum) -> "Account":
        k = self.evidence.product.k
        words = f"sums rounded to {way.format} about {way.steps(k):,} times"
        words += ", by atomic adds" if way.atomic else ", in the accumulator"
        is_stated = self.setup.stated(self.evidence.format).narrow is not None
        # The size of the errors gives the count of slices only roughly.
        allowed = self.setup.narrow_sums(self.evidence.format)
        ways = [way, *(x for x in allowed if way.length > x.length >= way.length / _MISCOUNT)]
        rounding = with_narrow_sum(self.evidence.rounding, ways[-1], k)
        return _alike_errors(self.under("" if is_stated else words, ways, rounding=rounding))


def stated_account(product: Product, cells: Stored, setup: Setup) -> Account:
    """By what the kernel states, and the type that the output had on the device."""
    format, stated = cells.format, setup.out_dtype or setup.launch.out_dtype
    is_meant = format.bits == 64 or (format.bits == 32 and setup.out_dtype is not None)
    if is_meant and stated.bits < format.bits and cells.fits(stated):
        format = stated
    output = Output(cells, format, setup.launch.adder.saturate)
    clear = np.broadcast_to(False, product.shape)
    tiling = setup.launch.kernel.tiling
    evidence = Evidence(product, output, setup.stated(format), clear, setup.schedule, tiling)
    has_cells = cells.absent is None or not cells.absent[product.b_of_row >= 0].all()
    if has_cells and (half := _widened_from(evidence)):
        evidence = replace(evidence, **_in_format(evidence, half, setup))
    ways = setup.narrow_sums(evidence.format) if evidence.rounding.narrow else []
    if has_cells and ways and product.quantum and never_rounds(Sample.of(evidence), ways):
        evidence, ways = replace(evidence, rounding=replace(evidence.rounding, narrow=None)), []
    return Account(setup, scan(evidence), ways)


def fitted(account: Account) -> Account:
    """The account with each allowance that the suspects call for and the output bears out."""
    allowances = _widening, _hf32_mode, _alike_errors, _truncation, _narrow_sum, _truncating_adder
    for allowance in allowances:
        if account.scan.suspects:
            account = allowance(account)
    return account


def _widening(account: Account) -> Account:
    """Small integers show their type only in the few results that are too long for it."""
    evidence, setup = account.evidence, account.setup
    if not (half := _widened_from(evidence)):
        return account
    ways = setup.narrow_sums(half) if setup.stated(half).narrow else []
    return account.under(ways=ways, **_in_format(evidence, half, setup))


def _widened_from(evidence: Evidence) -> Format | None:
    """The 16-bit type that the output had before its user widened it, if its values show one."""
    if evidence.format.bits < 32 or evidence.format.is_integer:
        return None
    sample = Sample.of(evidence)
    seen, due = sample.window.actual[sample.usable], sample.window.exact[sample.usable]
    for half in reversed(HALVES):
        rounded = to_float64(cast(due, half))
        # Where the exact result fits the type anyway, it proves nothing.
        telling = len(np.unique(seen[rounded != due]))
        is_shown = telling >= _TELLTALE_VALUES or (telling and np.array_equal(seen, rounded))
        if is_shown and holds(half, seen) and evidence.output.cells.fits(half):
            return half
    return None


def _in_format(evidence: Evidence, format: Format, setup: Setup) -> dict[str, Any]:
    return {"output": replace(evidence.output, format=format), "rounding": setup.stated(format)}


def _hf32_mode(account: Account) -> Account:
    """A kernel that asks for HF32 may get another chip's, or none."""
    product = account.evidence.product
    modes = (variant for variant in narrowings(product, account.setup) if variant.allowed)
    if account.setup.launch.narrowing and (mode := followed(account.sample, modes, account.ways)):
        return account.under(f"that {mode.detail}", product=mode.of(product))
    return account


def _alike_errors(account: Account) -> Account:
    """Each look takes only a few suspects, and the next takes those that it left."""
    for _ in range(3):
        if not account.scan.suspects or not (rounding := widened(account.evidence, account.ways)):
            break
        account = account.under(rounding=rounding)
    return account


def _truncation(account: Account) -> Account:
    """A Cast on the vector unit can round toward zero."""
    evidence, sample = account.evidence, account.sample
    if evidence.format.bits >= 32:
        return account
    rounding = replace(evidence.rounding, truncates=True)
    before, after = sample.window.suspect, sample.under(rounding).suspect
    if sample.variety(before) < VARIED or after.sum() > (1 - _CLEARED) * before.sum():
        return account
    return account.under(f"a conversion to {evidence.format} that truncates", rounding=rounding)


def _narrow_sum(account: Account) -> Account:
    if account.ways:
        return account
    way = allowed_sum(account.sample, account.setup.narrow_sums(account.evidence.format))
    return account.with_sum(way) if way else account


def _truncating_adder(account: Account) -> Account:
    """No public source gives the Cube's adder, and GPUs' truncate."""
    evidence = account.evidence
    if account.ways or not (adder := truncating_adder(account.sample, account.setup)):
        return account
    rounding = replace(evidence.rounding, drift=drift_of(adder, evidence.product.k))
    return account.under("an accumulator that truncates", rounding=rounding)
