"""Each core's records and printf text, in the order in which a runtime writes them."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from . import codes
from .budget import OVERHEAD, buffer_size, printf_cost, record_cost
from .model import Dump
from .notices import Budget, Printf
from .record import Record

Item: TypeAlias = Record | Printf


def core_of(owner: Item | Budget) -> tuple[str, int]:
    """The type and number of a core. An unknown one becomes AIC 0."""
    return owner.core_type or "AIC", owner.core or 0


def overflow_flag(budget: Budget) -> int:
    return codes.OVERFLOW_FLAG if budget.overflowed else 0


def writable_shape(record: Record) -> tuple[int, ...]:
    """The record's shape, or () if a dump call could not pass it."""
    return record.shape if record.shape and len(record.shape) <= codes.MAX_RANK else ()


def is_cube(budget: Budget) -> bool:
    return budget.core_type == "AIC"


def launch_of(cores: Iterable[Budget]) -> tuple[int, bool]:
    """The block dim, and whether cube and vector cores both take part."""
    cube = [budget for budget in cores if is_cube(budget)]
    blocks = 1 + max((budget.core or 0 for budget in cube or cores), default=0)
    return blocks, len({budget.core_type for budget in cores}) > 1


def in_order(dump: Dump) -> Iterator[Item]:
    done = 0
    for printf in dump.prints:
        yield from dump.records[done : printf.after]
        yield printf
        done = max(done, printf.after)
    yield from dump.records[done:]


def by_core(dump: Dump, kind: str) -> dict[Budget, list[Item]]:
    """Each core's budget and output, vector cores first."""
    known = {core_of(b): b for b in dump.budgets if b.kind == kind}
    items: dict[tuple[str, int], list[Item]] = {key: [] for key in known}
    for item in in_order(dump):
        items.setdefault(core_of(item), []).append(item)
    cores = {}
    for core_type, core in sorted(items, key=lambda key: (key[0] == "AIC", key)):
        listed, budget = items[core_type, core], known.get((core_type, core))
        costs = [
            printf_cost(item.text, kind) if isinstance(item, Printf) else record_cost(item, kind)
            for item in listed
        ]
        size = budget.size if budget else buffer_size(kind)
        used = OVERHEAD[kind] + (max(costs, default=0) if kind == "ring" else sum(costs))
        if kind == "ring":
            size = max(size, used)
        overflowed = bool(budget and budget.overflowed)
        cores[Budget(core, core_type, kind, size, min(used, size), overflowed)] = listed
    return cores


def without_placeholders(record: Record) -> Record:
    """The record without the placeholders that fill its shape."""
    if record.dump_size is None or record.dump_size >= len(record.values):
        return record
    return Record(record.values[: record.dump_size])
