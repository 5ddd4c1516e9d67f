"""The APIs and types in pasted text: lines such as "Mmad float", or a kernel's C++."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ...errors import AscvizError
from ...hardware import Format, get_format
from ...hardware.support import APIS, BIAS_COPY, api_name

MAX_CHARACTERS = 1_000_000

_NOT_CODE = re.compile(r'//.*|/\*(?s:.*?)(?:\*/|\Z)|^[^\S\n]*#.*|"[^"\n]*"', re.MULTILINE)
_TEMPLATE = r"<((?:[^<>;()]|<[^<>;()]{0,200}+>){0,400}+)>"
# The arguments are only looked ahead at, so that calls among them are found too.
_CALL = re.compile(rf"(\.|->|\b\w++\s++)?\b([\w:]++)\s*+(?:{_TEMPLATE})?\s*+\((?=([^;]{{0,400}}))")
_DECLARATION = re.compile(r"\b(\w*Tensor)\s*<\s*([\w:]+)\s*>[\s&]*(\w+)")
_ALIAS = re.compile(r"\busing\s+(\w+)\s*=\s*([\w:]+)\s*;")
_TYPE_PARAMETER = re.compile(r"[A-Z]|\w*(?:[a-z0-9_]T|(?i:type)\w*|_t)")
_KEYWORDS = ("if", "for", "while", "switch", "sizeof", "return", "constexpr", "static_cast")
_BEFORE_A_CALL = ("", ".", "->", "return", "else")


@dataclass(frozen=True)
class ApiUse:
    """One API with one type. A pasted call may not show its type."""

    api: str
    format: Format | None = None
    is_call: bool = False

    def __str__(self) -> str:
        if self.format:
            return f"{self.api} {self.format}"
        return f"{self.api}()" if self.is_call else self.api


def uses_in(text: str) -> Iterator[ApiUse]:
    if len(text) > MAX_CHARACTERS:
        raise AscvizError(f"The limit is {MAX_CHARACTERS:,} characters. Paste the kernel alone.")
    code = _NOT_CODE.sub("", text.lstrip("\ufeff").replace(BIAS_COPY, "bias"))
    lines = code.splitlines()
    is_cpp = ";" in code and "(" in code
    listed = [line for line in lines if _is_listed(line, is_cpp)]
    for line in listed:
        api, *dtypes = re.findall(r"[\w:]+", line)
        for dtype in dtypes or [None]:
            yield ApiUse(api_name(api.rstrip(":")), (dtype and get_format(dtype)) or None)
    yield from _calls("\n".join(line for line in lines if not _is_listed(line, is_cpp)))


def _is_listed(line: str, is_cpp: bool) -> bool:
    """Whether a line is an API and its types. Among C++, that takes a known API or type."""
    words = re.findall(r"[\w:]+", line)
    if not words:
        return False
    if re.search(r"[(){};=<]", line):
        # As a report words it, such as Mmad (float32), or as a pair.
        return len(words) == 2 and _format(words[1]) is not None and ";" not in line
    return not is_cpp or api_name(words[0]) in APIS or (len(words) == 2 and bool(_format(words[1])))


def _format(name: str) -> Format | None:
    with suppress(AscvizError):
        return get_format(name.strip().rpartition("::")[2])
    return None


def _calls(code: str) -> Iterator[ApiUse]:
    aliases: dict[str, list[str]] = {}
    for name, meaning in _ALIAS.findall(code):
        aliases.setdefault(name, []).append(meaning)  # Each branch of an #if may give its own.

    def formats(name: str) -> list[Format | None]:
        return [_format(each) for each in aliases.get(name.strip(), [name])]

    tensors: dict[str, list[Format | None]] = {}
    for kind, dtype, name in _DECLARATION.findall(code):
        tensors.setdefault(name, []).extend(formats(dtype))
        yield from (ApiUse(kind, x) for x in formats(dtype) if x and x.name == "bfloat16")

    # A template with no arguments after it, as in a list of APIs, counts as a call.
    code = re.sub(r"^([^\S\n]*[\w:]+<.*>)[^\S\n]*$", r"\1();", code, flags=re.MULTILINE)
    for before, name, template, arguments in _CALL.findall(code):
        if name in _KEYWORDS or (before.strip() not in _BEFORE_A_CALL and "\n" not in before):
            continue
        parameters = [each.strip() for each in template.split(",")]
        types = [x for x in parameters if any(formats(x)) or _TYPE_PARAMETER.fullmatch(x)]
        found = [format for each in types for format in formats(each)]
        if not found:
            # The first argument is the destination, whose type always matters.
            first, *others = re.findall(r"(?:^|,)\s*(\w*)", arguments)
            found = [*tensors.get(first, [None]), *(x for n in others for x in tensors.get(n, []))]
        api = api_name(name)
        if api not in APIS and (before.strip() in (".", "->") or _format(name)):
            # A queue's or a tensor's own method, or a cast. Only its type can be a problem.
            found = [format for format in found if format and format.name == "bfloat16"]
        yield from (ApiUse(api, format, is_call=True) for format in found)
