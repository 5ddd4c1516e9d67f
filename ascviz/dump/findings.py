"""What users trip over in a dump, explained."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from ..hardware import to_float64
from ..wording import counted, first_few
from .notices import Budget, Damage, Dropped, Fault, Printf
from .record import Record

_INVISIBLE = {"AIC": ("UB",), "AIV": ("L1", "L0A", "L0B", "L0C", "BIAS", "FIXBUF")}
# Fewer values than this can be equal by chance.
_MIN_REPEAT = 8


@dataclass(frozen=True)
class Finding:
    """One thing to know about a dump.

    Attributes:
        kind: "fault", "assert", "damage", "overflow", "dropped", "wrong-core", "non-finite",
            "all-zero", "repeat", "no-records" or "skipped".
        message: What was seen, its likely cause and what to do.
        records: The indices in the dump of the records concerned.
    """

    kind: str
    message: str
    records: tuple[int, ...] = ()

    def __str__(self) -> str:
        return self.message


def _about(
    records: Sequence[Record], kind: str, indices: list[int], message: str
) -> Iterator[Finding]:
    if indices:
        others = len(indices) - 1
        which = records[indices[0]].name + (f" and {others:,} more" if others else "")
        yield Finding(kind, message.format(which), tuple(indices))


def failures(faults: Sequence[Fault], prints: Sequence[Printf]) -> Iterator[Finding]:
    by_cause: dict[str, list[Fault]] = defaultdict(list)
    for fault in faults:
        if fault.kind == "tiling":
            yield Finding("fault", _tiling_failure(fault))
        elif fault.kind == "unknown":
            said = f': "{fault.text}"' if fault.text else "."
            yield Finding(
                "fault",
                f"The log reports an internal error (EZ9999){said} The tag is generic, and does "
                "not show that a kernel ran: look for the first ERROR in the plog.",
            )
        else:
            by_cause[fault.text].append(fault)
    for text, alike in by_cause.items():
        places = [
            f"block {fault.block}" if fault.block is not None else f"physical core {fault.core}"
            for fault in alike
            if fault.block is not None or fault.core is not None
        ]
        where = f" on {first_few(list(dict.fromkeys(places)))}" if places else ""
        if "out of range" in text:
            advice = "A copy went outside valid memory: check offsets, and the tail tile's size."
        elif "trap" in text:
            advice = "That is a hang or a failed assert, or probably an oom build's bounds check."
        elif text:
            advice = "That is the hardware's own account."
        else:
            advice = "The cause is not in this log: look for errorStr in the plog."
        said = f': "{text}"' if text else "."
        yield Finding(
            "fault",
            f"The log reports a kernel fault (EZ9999){where}{said} {advice} "
            "Later dumps of that core may be missing.",
        )
    if asserts := [each.text.strip() for each in prints if "[ASSERT]" in each.text]:
        yield Finding("assert", f"An assert stopped the kernel: {asserts[0]}")


def _tiling_failure(fault: Fault) -> str:
    operator = f" for {fault.operator}" if fault.operator else ""
    return (
        f'Tiling failed on the host{operator}, so no kernel ran for that call: "{fault.text}" '
        "Check the shapes, types and attributes against what its tiling function accepts. "
        "The plog's first ERROR names the check."
    )


def losses(
    damage: Sequence[Damage], budgets: Sequence[Budget], dropped: Sequence[Dropped]
) -> Iterator[Finding]:
    if damage:
        more = len(damage) - 1
        rest = f" See .damage for {counted(more, 'more place')}." if more else ""
        yield Finding("damage", f"Not everything could be read. {damage[0]}{rest}")
    if full := [budget for budget in budgets if budget.overflowed]:
        names = first_few(list(dict.fromkeys(budget.name for budget in full)))
        rule = (
            "All of a core's output, headers and printf included, must fit in it."
            if full[0].kind == "legacy"
            else "Each record must fit in it, and a device drops larger ones silently."
        )
        yield Finding(
            "overflow",
            f"The {full[0].size:,} B dump buffer overflowed on {names}. {rule} Later, smaller "
            "records still appear, so occurrence numbers may skip iterations.",
        )
    if dropped:
        calls = counted(len(dropped), "dump call")
        yield Finding("dropped", f"{calls} left no record. The first is {dropped[0]}")


def oddities(records: Sequence[Record]) -> Iterator[Finding]:
    """Values that are unlikely to be what the kernel meant."""
    unseen, zero, special = [], [], []
    for index, record in enumerate(records):
        if record.position in _INVISIBLE.get(record.core_type or "", ()):
            unseen.append(index)
        values = _present(record)
        if len(values) and not np.count_nonzero(values):
            zero.append(index)
        elif not np.isfinite(values).all():
            special.append(index)
    yield from _about(
        records,
        "wrong-core",
        unseen,
        "The core cannot see the memory of {}: UB belongs to vector cores, L1 and L0 to cube "
        "cores. These values are probably stale bytes. Check the buffer's position, and which "
        "core dumps.",
    )
    yield from _about(
        records,
        "non-finite",
        special,
        "There is inf or NaN in {}. Look for an overflow, or memory that was never written, "
        "in the earliest such record.",
    )
    yield from _about(
        records,
        "all-zero",
        zero,
        "Every value is zero in {}. The dump may come before the copy or Mmad that fills the "
        "buffer, or point at another one. In text, values below 5e-7 also print as zero.",
    )
    yield from _repeats(records)


def _present(record: Record) -> np.ndarray:
    values = np.asarray(record.values)
    if np.ma.isMaskedArray(record.values):
        values = values[~record.absent]
    return to_float64(values) if values.dtype.names else values


def _repeats(records: Sequence[Record]) -> Iterator[Finding]:
    """Equal tiles where they should differ. Cores rightly share operands in GM, L1, L0A and L0B."""
    first: dict[tuple[object, ...], int] = {}
    pairs = []
    for index, record in enumerate(records):
        if record.position not in ("L0C", "UB", "GM") or len(record.values) < _MIN_REPEAT:
            continue
        data = _present(record).tobytes()
        if data[record.values.itemsize :] == data[: -record.values.itemsize]:
            continue  # One constant, as in tests with all-ones inputs.
        key = record.source, record.position, record.desc, blake2b(data).digest()
        original = first.setdefault(key, index)
        same_memory = record.position == "GM" and record.addr == records[original].addr
        if original != index and not same_memory:
            pairs.append((original, index))
    if pairs:
        earlier, later = (records[index].name for index in pairs[0])
        more = f" {counted(len(pairs) - 1, 'more record')} likewise." if len(pairs) > 1 else ""
        yield Finding(
            "repeat",
            f"A tile repeats another: {later} equals {earlier}.{more} Unless the kernel ran again "
            "or reloads that tile, an offset does not advance with the block or the loop.",
            tuple(sorted({index for pair in pairs for index in pair})),
        )


def no_records(stopped: bool, faults: Sequence[Fault], budgets: Sequence[Budget]) -> Finding:
    if faults and all(fault.kind == "tiling" for fault in faults):
        why = ", since the kernel was not launched."
    elif stopped:
        why = ": the run may have stopped before its first dump."
    elif any(budget.overflowed for budget in budgets):
        why = ": they did not fit the buffer. Dump fewer elements."
    else:
        why = (
            ". Check that the kernel defines ASCENDC_DUMP 1 and reaches the call on a core that "
            "sees that memory, and that the host synchronises before it exits. From CANN 9, a "
            "record over 32,576 B is dropped silently unless the ring is enlarged."
        )
    return Finding("no-records", f"There are no tensor records{why}")


def skipped_files(skipped: Sequence[tuple[str, str]]) -> Iterator[Finding]:
    if skipped:
        files = first_few([f"{name} ({why.rstrip('.')})" for name, why in skipped], "; ")
        yield Finding("skipped", f"Not read: {files}.")
