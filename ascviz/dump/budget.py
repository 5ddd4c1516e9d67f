"""Which dump calls fit a core's buffer, and which are dropped."""

from collections import Counter
from dataclasses import replace

from ..errors import check_choice, check_int
from ..hardware import align
from . import codes
from .model import Dump
from .notices import Budget, Dropped, Printf
from .record import Record

BUFFERS = ("legacy", "ring")
PADDING = 32
# A GM dump passes through this much of the legacy workspace, and leaves it free again.
GM_STAGING = 1024
OVERHEAD = {
    "legacy": codes.LEGACY_HEADER.size + codes.ENTRY.size + codes.META.size,
    "ring": codes.RING_OVERHEAD,
}


def record_cost(record: Record, kind: str) -> int:
    """The bytes that a record takes in a "legacy" or "ring" buffer."""
    cost = codes.ENTRY.size + align(record.values.nbytes, PADDING)
    if kind == "ring":
        return cost + codes.RING_TENSOR.size
    shape = codes.ENTRY.size + codes.SHAPE.size if record.shape else 0
    return cost + codes.LEGACY_TENSOR.size + shape


def printf_cost(text: str, kind: str) -> int:
    """The bytes that a printf without arguments takes."""
    return (24 if kind == "ring" else 16) + align(len(text.encode()) + 1, 8)


def buffer_size(kind: str, size: int | None = None) -> int:
    """The checked size of a buffer: 1 MB for "legacy" and 32 KiB for "ring" unless given."""
    check_choice("buffer", kind, BUFFERS)
    if size is None:
        return codes.LEGACY_SIZE if kind == "legacy" else codes.RING_SIZE
    return align(check_int("The dump buffer's size", size, 1024, 64 << 20), 8)


class Collector:
    """The dump buffers of all cores during one launch.

    A record that does not fit is dropped whole, and later, smaller ones still get in.

    Args:
        kind: "legacy", a workspace that must hold all of a core's output, or "ring", which the
            host keeps draining, so that only each single record must fit.
        size: Bytes per core. By default 1 MB for legacy and 32 KiB for the ring.
    """

    def __init__(self, kind: str = "legacy", size: int | None = None) -> None:
        self.kind, self.size = kind, buffer_size(kind, size)
        self._budgets: dict[tuple[str | None, int | None], Budget] = {}
        self._seen: Counter[tuple[str | None, int | None, int | None]] = Counter()
        self._records: list[Record] = []
        self._prints: list[Printf] = []
        self._dropped: list[Dropped] = []

    def add(self, record: Record) -> bool:
        """Keep a copy of the record, with its occurrence number, if it fits. Say if it did."""
        if not len(record.values):
            return False
        spare = GM_STAGING if self.kind == "legacy" and record.position == "GM" else 0
        cost = record_cost(record, self.kind)
        if reason := self._reserve(record.core_type, record.core, cost, spare):
            self.drop(record, reason)
            return False
        key = record.core_type, record.core, record.desc
        values = record.values.copy()
        self._records.append(
            replace(record, values=values, occurrence=self._seen[key], dump_size=len(values))
        )
        self._seen[key] += 1
        return True

    def printf(self, text: str, core: int = 0, core_type: str = "AIC") -> bool:
        """Keep kernel printf text, which shares the buffer, if it fits. Say if it did."""
        if self._reserve(core_type, core, printf_cost(text, self.kind)):
            return False
        self._prints.append(Printf(text, core, core_type, len(self._records)))
        return True

    def drop(self, record: Record, reason: str) -> None:
        """Note that a call left no record, for a reason given as a sentence."""
        where = record.desc, record.position, record.core, record.core_type
        self._dropped.append(Dropped(*where, record.values.nbytes, reason))

    def dump(self, name: str = "") -> Dump:
        """Everything so far, labelled as simulated."""
        return Dump(
            tuple(self._records),
            budgets=tuple(self._budgets.values()),
            dropped=tuple(self._dropped),
            prints=tuple(self._prints),
            simulated=True,
            name=name,
        )

    def _reserve(
        self, core_type: str | None, core: int | None, cost: int, spare: int = 0
    ) -> str | None:
        """Take `cost` bytes of a core's buffer, or return why they are not to be had."""
        ring, overhead = self.kind == "ring", OVERHEAD[self.kind]
        empty = Budget(core, core_type, self.kind, self.size, overhead)
        budget = self._budgets.get((core_type, core), empty)
        taken = overhead if ring else budget.used
        if taken + cost + spare <= self.size:
            self._budgets[core_type, core] = replace(budget, used=max(budget.used, taken + cost))
            return None
        self._budgets[core_type, core] = replace(budget, overflowed=True)
        if ring:
            return (
                f"It takes {cost:,} B and the ring holds {self.size - taken:,} B. Dump less at a "
                f"time, or set simd_printf_fifo_size_per_core to {taken + cost:,} or more."
            )
        return (
            f"It needs {cost + spare:,} B and only {self.size - taken:,} B of the core's "
            f"{self.size:,} B were left. Dump fewer elements or fewer iterations."
        )
