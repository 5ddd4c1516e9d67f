"""What launchers, loggers and the plog put before each line."""

import re
from collections.abc import Iterable
from functools import lru_cache

_TIME = rb"(?:\d{4}[-/]\d\d[-/]\d\d[-T ])?\d\d:\d\d:\d\d(?:[.,]\d+)*(?:Z|[-+]\d\d:?\d\d)?"
CLOCK = re.compile(_TIME)
_WRITER = b"|".join(
    [
        rb"\[(?:[A-Za-z_]*(?i:rank|default|device|npu|worker)[ _]?\d+(?:/\d+)?)\]:?",  # torchrun
        rb"\([\w .=-]{1,60} pid=\d+[^)\n]{0,60}\)",  # vLLM, Ray
        rb"\[\d+,\d+\]<std(?:out|err)>:",  # mpirun
        rb" {0,3}\d{1,5}:(?= )",  # srun
        rb"[\w.-]{1,60} +\|(?= )",  # docker compose
    ]
)
_PLOG = (
    rb"\[(?:DEBUG|INFO|WARNING|ERROR|EVENT)\] \w+\((\d+),[^)\n]{0,80}\):[-\d:.]+ "
    rb"\[[^\]\n]{1,200}\] ?(?:\[tid:)?(\d*)\]? ?(?:(?!DumpTensor|DumpHead)[\w:~]+?:(?!:))?"
    rb"(?:\[[A-Z]+\])* ?"
)
_STAMPS = rb"(?:(?:\[%s\]|%s|>+) ?)*" % (_TIME, _TIME)
_LAUNCHER = rb"%s((?:(?:%s) ?)*)%s" % (_STAMPS, _WRITER, _STAMPS)
_PREFIX = re.compile(rb"%s(?:%s)?" % (_LAUNCHER, _PLOG))
# The plog names its own process, so whatever stands before it can go, such as grep's file name.
_LATE_PLOG = re.compile(rb"%s(?:.{0,300}?%s)?" % (_LAUNCHER, _PLOG))
# The plog repeats the word before each line of values.
PLOG_VALUES = re.compile(rb"DumpTensor(?: ?\(Part(\d{1,9})\):|: ?(?=[-\d\[]|nan|inf))")
_HEADER = re.compile(rb"(?:\[AI[CV] Block \d+\] )?DumpTensor: ?[a-z_]+=")
_CHANGING = re.compile(_TIME + rb"|\d+\.\d+|\d{8,}")
_LONGEST_PREFIX = 512


@lru_cache(4096)
def writer_name(prefix: bytes) -> bytes:
    """The part of a prefix that stays the same from line to line."""
    return _CHANGING.sub(b"", prefix).strip(b" \t[]():|-")


def prefix_in_use(data: bytes, suspects: Iterable[int]) -> re.Pattern[bytes] | None:
    """The pattern of this log's prefixes, or None if the headers at `suspects` have none.

    It matches any line, and its groups are the writer and the plog's process and thread.
    """
    for count, start in enumerate(suspects):
        line = data.rfind(b"\n", max(0, start - _LONGEST_PREFIX), start) + 1
        if not line and start > _LONGEST_PREFIX:
            continue
        known = _PREFIX.match(data, line, start)
        late = _LATE_PLOG.match(data, line, start)
        if known and late and late[2] != known[2]:
            return _LATE_PLOG
        if (known and known[0]) or PLOG_VALUES.match(data, start):
            return _learn(data, line, start) or _PREFIX
        if count < 8 and (learnt := _learn(data, line, start)):
            return learnt
    return None


def _learn(data: bytes, line: int, start: int) -> re.Pattern[bytes] | None:
    """A pattern for a prefix of unknown form, if a header and its values share one."""
    header = _HEADER.search(data, line, start + 40)
    prefix = data[line : header.start()] if header else b""
    if not prefix.strip() or _PREFIX.fullmatch(re.sub(rb"\s+$", b" ", prefix)):
        return None
    # Numbers may be padded, and grep puts ":" before a match but "-" before its context.
    literals = (re.escape(part) for part in re.split(rb" *\d+", prefix))
    form = re.sub(rb":$", b"[-:]", rb" *+\d++".join(literals))
    opening = re.compile(rb"\n%s(?:shape is \[|\[+(?:[-\d]|nan|inf))" % form)
    if not opening.search(data, start, start + 8 * _LONGEST_PREFIX):
        return None
    # Prefixes that never repeat are line numbers, and name no writer.
    later = re.compile(rb"\n(%s)" % form).findall(data, start, start + 128 * _LONGEST_PREFIX)
    if len({writer_name(each) for each in [prefix, *later]}) > len(later):
        return re.compile(rb"(?:%s|(?!)()()())?" % form)
    return re.compile(rb"(?:(%s)|(?!)()())?" % form)
