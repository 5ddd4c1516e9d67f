"""A Dump: tensor records, and everything else that their source had to say."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, overload

from ..errors import Argument, AscvizError
from ..origin import recorded
from ..result import Result
from ..wording import counted
from .codes import position_name
from .findings import Finding, failures, losses, no_records, oddities, skipped_files
from .notices import Budget, Damage, Dropped, Fault, Printf
from .record import Record


@dataclass(frozen=True, eq=False, repr=False)
class Dump(Result, Sequence[Record]):
    """A sequence of tensor records, in file order.

    Attributes:
        records: The records. Index or iterate the Dump itself for the same.
        budgets: How full each core's buffer got, where the source says.
        dropped: The calls that left no record, and why. Known only for simulated dumps.
        damage: What could not be read, and where.
        faults: AI Core exceptions and host failures in the log.
        prints: Kernel printf text of a binary or simulated dump, and failed asserts of a log.
        skipped: The files of a folder that were not read, each with the reason.
        simulated: True if ascviz made this dump, and no device.
        name: The file's name, or what was simulated.
    """

    records: Sequence[Record] = ()
    _: KW_ONLY
    budgets: tuple[Budget, ...] = ()
    dropped: tuple[Dropped, ...] = ()
    damage: tuple[Damage, ...] = ()
    faults: tuple[Fault, ...] = ()
    prints: tuple[Printf, ...] = ()
    skipped: tuple[tuple[str, str], ...] = ()
    simulated: bool = False
    name: str = ""

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> "Dump": ...
    def __getitem__(self, index: int | slice) -> "Record | Dump":
        if isinstance(index, slice):
            return self._with(self.records[index])
        if not isinstance(index, Integral):
            select = Argument("select", python=".select(desc=...)")
            raise AscvizError(f"A dump is indexed by number, not {index!r}. Try ", select, ".")
        if not -len(self) <= index < len(self):
            raise _NoSuchRecordError(f"There is no record {index}. {self.summary}")
        return self.records[index]

    @recorded(".select")
    def select(
        self,
        *,
        core: int | Iterable[int] | None = None,
        desc: int | Iterable[int] | None = None,
        position: str | Iterable[str] | None = None,
        occurrence: int | Iterable[int] | None = None,
        core_type: str | Iterable[str] | None = None,
        source: str | Iterable[str] | None = None,
    ) -> "Dump":
        """The records that match every argument given. Each takes one value or several.

        Example:
            >>> dump = av.Dump([av.Record(av.cast([0], "half"), core=n) for n in range(8)])
            >>> len(dump.select(core=range(4), occurrence=0))
            4
        """
        numbers = {"core": core, "desc": desc, "occurrence": occurrence}
        names = {"position": position, "core_type": core_type, "source": source}
        wanted = {
            field: _choices(field, value, kind)
            for fields, kind in ((numbers, Integral), (names, str))
            for field, value in fields.items()
            if value is not None
        }
        records: Iterable[Record] = self
        for field, choices in wanted.items():
            records = [record for record in records if getattr(record, field) in choices]
        return self._with(tuple(records))

    def _with(self, records: Sequence[Record]) -> "Dump":
        return replace(self, records=records, prints=())

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """What users trip over in this dump, each with its explanation, the gravest first."""
        found = [*failures(self.faults, self.prints)]
        stopped = bool(found)
        found += [*losses(self.damage, self.budgets, self.dropped), *oddities(self.records)]
        if not len(self) and not self.dropped:
            found.append(no_records(stopped, self.faults, self.budgets))
        return (*found, *skipped_files(self.skipped))

    @property
    def _counted(self) -> str:
        return counted(len(self), "simulated record" if self.simulated else "record")

    @property
    def summary(self) -> str:
        text = self._counted
        if cores := {(r.source, r.core_type, r.core) for r in self if r.core is not None}:
            text += f" from {counted(len(cores), 'core')}"
        if memories := sorted({record.position for record in self if record.position}):
            text += f", of {', '.join(memories)}"
        if not self.findings:
            return f"{text}."
        more = len(self.findings) - 1
        return f"{text}. {self.findings[0]}" + (f" ({more} more in .findings)" if more else "")

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        damage = f", damaged in {counted(len(self.damage), 'place')}" if self.damage else ""
        return f"<Dump{name}: {self._counted}{damage}>"


class _NoSuchRecordError(AscvizError, IndexError):
    """An index past the end. The methods of Sequence rely on IndexError."""


def _choices(field: str, value: Any, kind: type) -> set[Any]:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    listed = list(value) if several else [value]
    if not all(isinstance(each, kind) for each in listed):
        wanted = "a name" if kind is str else "a whole number"
        raise AscvizError(f"{field} must be {wanted} or a list of them, but it is {value!r}.")
    if field == "position":
        return {position_name(each) for each in listed}
    return {each.upper() if field == "core_type" else each for each in listed}
