"""The DumpHead line, with which the legacy workspace names a core and its budget."""

import re
from functools import lru_cache

from .. import codes
from ..notices import Budget
from .headers import read_fields, whole_number

# The fields may run on over a line end. The overflow warning comes just before the word.
_HEAD = re.compile(
    rb"DumpHead: ?(?:(AIC|AIV)-(\d{1,9}))?((?:[^\n]{0,400}+(?:(?<=[, \r])\n)?){1,3})"
)
_WARNING_REACH = 80


def read_heads(text: bytes) -> list[Budget]:
    """The core and budget of each DumpHead."""
    budgets, at = [], 0
    while head := _HEAD.search(text, at):
        before = text[max(at, head.start() - _WARNING_REACH) : head.start()]
        budgets.append(_budget(*head.groups(), codes.OVERFLOW_LINE.encode() in before))
        at = head.start(3)
    return budgets


@lru_cache(1024)
def _budget(core_type: bytes | None, number: bytes | None, text: bytes, warned: bool) -> Budget:
    fields = read_fields(text, 0)
    core = int(number) if number else whole_number(fields.get("block_id"), limit=codes.MAX_CORE)
    size = whole_number(fields.get("block_initial_space")) or codes.LEGACY_SIZE
    free = whole_number(fields.get("block_remain_len"))
    overflowed = warned or whole_number(fields.get("rsv")) == codes.OVERFLOW_FLAG
    used = 0 if free is None else max(0, size - free)
    return Budget(core, core_type.decode() if core_type else None, "legacy", size, used, overflowed)
