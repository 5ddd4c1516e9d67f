"""The lines of a log that are not records: DumpHead, overflow, asserts and kernel faults."""

import re
from dataclasses import replace

from .. import codes
from ..model import Budget, Fault, Printf
from ..table import MAX_CORE
from .headers import read_fields, whole_number
from .offsets import mentions

_HEAD = re.compile(rb"DumpHead: ?(?:(AIC|AIV)-(\d{1,9}))?")
_USUAL_HEAD = re.compile(
    rb"DumpHead: (AI[CV])-(\d{1,9}), CoreType=\w+, block dim=\d+, total_block_num=\d+, "
    rb"block_remain_len=(\d{1,9}), block_initial_space=([1-9]\d{0,8}), rsv=(\d{1,9}),"
)
_ASSERT = re.compile(rb"\[ASSERT\][^\r\n]{0,500}")
_FAULT_LINE = re.compile(rb"error from device\([^\n]{0,1000}|The extend info: errcode[^\n]{0,1000}")
_CODE = r"(0x[0-9a-fA-F]{1,16}|\d{1,18})"


def read_head(data: bytes, start: int) -> Budget | None:
    """The core and its budget, from the DumpHead line at an offset."""
    if usual := _USUAL_HEAD.match(data, start):
        number, left, space, flag = map(int, usual.groups()[1:])
        taken = max(0, space - left)
        return Budget(
            number, usual[1].decode(), "legacy", space, taken, flag == codes.OVERFLOW_FLAG
        )
    head = _HEAD.match(data, start)
    if not head:
        return None
    fields, _ = read_fields(data, head.end(), len(data))
    core = int(head[2]) if head[2] else whole_number(fields.get("block_id"), limit=MAX_CORE)
    size = whole_number(fields.get("block_initial_space")) or codes.LEGACY_SIZE
    free = whole_number(fields.get("block_remain_len"))
    warned = codes.OVERFLOW_LINE.encode() in data[max(0, start - 80) : start]
    overflowed = warned or whole_number(fields.get("rsv")) == codes.OVERFLOW_FLAG
    used = 0 if free is None else max(0, size - free)
    return Budget(core, head[1].decode() if head[1] else None, "legacy", size, used, overflowed)


def read_asserts(data: bytes) -> list[Printf]:
    found = dict.fromkeys(_ASSERT.findall(data) if mentions(data, b"[ASSERT]") else ())
    return [Printf(text.decode(errors="replace") + "\n", None, None) for text in found]


def read_faults(data: bytes) -> list[Fault]:
    """Each AI Core exception. One line names the core, and a later one the cause."""
    faults: list[Fault] = []
    reported = mentions(data, b"error from device(") or mentions(data, b"errcode:(")
    for match in _FAULT_LINE.finditer(data) if reported else ():
        line = match[0].decode(errors="replace")
        if line.startswith("error"):
            kind = re.search(r"aicore|aivec", line)
            code, core = _number(line, "error code = "), _number(line, "core id is ")
            faults.append(Fault(kind and kind[0], code, core))
        if "errcode:(" in line:
            if not faults or faults[-1].text:
                faults.append(Fault(code=_number(line, r"errcode:\(")))
            cause = re.search(r"errorStr: *(.*?)(?: *(?:fixp_error|subErrType|\[FUNC)|$)", line)
            faults[-1] = replace(
                faults[-1],
                block=_number(line, r"\bblk:"),
                sub_block=_number(line, "sublk:"),
                text=cause[1].strip() if cause else "",
            )
    return list(dict.fromkeys(faults)) or ([Fault()] if mentions(data, b"EZ9999") else [])


def _number(line: str, lead: str) -> int | None:
    found = re.search(lead + _CODE, line)
    return int(found[1], 16 if found[1].startswith("0x") else 10) if found else None
