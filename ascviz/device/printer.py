"""Decides which dump calls print, by the manual's rules and by CANN 9's."""

from collections import Counter

from .. import acl
from ..dump import DTYPE_CODES, Collector, Dump, Record
from ..hardware import Chip
from ..wording import counted

_ONLY_950 = ("hifloat8", "float8_e5m2", "float8_e4m3fn", "float8_e8m0")


def owner(position: str, core_type: str) -> str:
    """The kind of core that prints a memory in a kernel of this type."""
    if core_type != "MIX":
        return core_type
    return "AIV" if position == "UB" else "AIC"


class Printer:
    """The dump output of one launch."""

    def __init__(self, chip: Chip, ring_size: int | None) -> None:
        self._chip, self._ring_size = chip, ring_size
        self._cann9 = acl.is_cann9()
        # The other version's legacy workspace is followed too, to tell where it would differ.
        self._collectors = {cann9: self._new_collector(cann9) for cann9 in (False, True)}
        self._skipped: Counter[int | None] = Counter()
        self._differences: Counter[str] = Counter()

    def is_on(self, macro: int | None) -> bool:
        """Whether a dump call does anything, given ASCENDC_DUMP. Counts those that do not."""
        if macro or (macro is None and acl.is_cann9()):
            return True
        self._skipped[macro] += 1
        return False

    def add(self, record: Record, macro: int | None) -> bool:
        """Print a record, or note why it is dropped. Say if it was printed."""
        self._cann9 = cann9 = acl.is_cann9()
        kept = self._offer(record, cann9)
        if self._collectors[not cann9].kind == "ring":
            # A ring has no memory of earlier records, so there is no need to keep them.
            self._collectors[not cann9] = self._new_collector(not cann9)
        if (macro is not None and self._offer(record, not cann9)) != kept:
            self._differences["drop" if kept else "print"] += 1
        return kept

    def dump(self) -> Dump:
        return self._collectors[self._cann9].dump(f"Simulated {self._chip}")

    def notes(self) -> tuple[str, ...]:
        """Why calls printed nothing, and what the other version would do."""
        notes = []
        if calls := self._skipped[None]:
            notes.append(
                f"{counted(calls, 'dump call')} did nothing, because ASCENDC_DUMP is not defined: "
                'call device.define("ASCENDC_DUMP", 1) first. In CANN 9 dumps are on by default.'
            )
        if calls := self._skipped[0]:
            notes.append(f"{counted(calls, 'dump call')} did nothing, because ASCENDC_DUMP is 0.")
        if self._differences:
            changes = " and ".join(
                f"{verb} {counted(count, 'record')} that this run "
                f"{'printed' if verb == 'drop' else 'dropped'}"
                for verb, count in self._differences.items()
            )
            other = "The manual's rules" if self._cann9 else "CANN 9 (av.acl.use_cann9)"
            notes.append(f"{other} would {changes}.")
        return tuple(notes)

    def _new_collector(self, cann9: bool) -> Collector:
        return Collector("ring" if cann9 or self._ring_size else "legacy", self._ring_size)

    def _offer(self, record: Record, cann9: bool) -> bool:
        collector = self._collectors[cann9]
        if reason := self._refusal(record, cann9):
            collector.drop(record, reason)
            return False
        return collector.add(record)

    def _refusal(self, record: Record, cann9: bool) -> str | None:
        position, name = record.position or "GM", record.format.name
        is_950 = self._chip.is_950
        if position != "GM" and record.core_type != owner(position, "MIX"):
            return f"An {record.core_type} core cannot see {position}. Dump it on the other kind."
        if position == "L1" and is_950 and not cann9:
            return f"{self._chip} cannot dump L1 before CANN 9.1. Dump the operand in GM."
        if name not in DTYPE_CODES or name == "float64" or (name in _ONLY_950 and not is_950):
            return f"{self._chip} cannot print {name}. Dump it as integers, with ReinterpretCast."
        return None
