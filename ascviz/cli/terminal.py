"""Writing to a terminal or a pipe."""

import json
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TextIO

from ..errors import Argument, Mention
from ..wording import printable

JSON_VERSION = 1

# Arguments and functions that a command line does not spell as --name.
_SPELLINGS = {
    "key": "FILE:NAME",
    "select": "FILE:desc=N,source=NAME",
    "read_dump": "`ascviz dump`",
    "read_tiling": "`ascviz tiling`",
    "load": "av.load or av.explore in Python",
    "torch.diagnose": "`ascviz diagnose`",
    "read_probe": "`ascviz probe`",
    "load_tensor": "`ascviz compare` or `ascviz diagnose`",
}


def as_typed(mention: Mention, flags: Collection[str]) -> str:
    """An argument or a function as it is typed in a command that has these flags."""
    if mention.name in _SPELLINGS:
        return _SPELLINGS[mention.name]
    if not isinstance(mention, Argument) or mention.name not in flags:
        return str(mention)
    flag, value = "--" + mention.name.replace("_", "-"), mention.value
    if value is None or value is ... or value is True:
        return flag
    return f"{flag} {','.join(map(str, value)) if isinstance(value, tuple) else value}"


def show(text: str, stream: TextIO | None = None) -> None:
    """Print text. A reader that has gone, as `head` does, is no error."""
    _write(printable(text), stream or sys.stdout)


def show_error(message: str) -> str:
    """Print a message, and return it."""
    show(f"ascviz: {message}", sys.stderr)
    return message


def show_json(status: str, data: Mapping[str, Any]) -> None:
    """Print one object as strict JSON, in ASCII."""
    whole = {"version": JSON_VERSION, "status": status, **data}
    _write(json.dumps(whole, allow_nan=False), sys.stdout)


def _write(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:
        # Python flushes again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """Rows as indented lines, in columns."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
