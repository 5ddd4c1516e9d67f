"""Finding tiling fields in text: logs, listings, JSON, source code, notes and int32 words.

A field that the text names is read or refused, never left to be assumed. Source of the vendor's
forms: asc-devkit, matmul_tiling_base.cpp.
"""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import Argument, FileFormatError, Function
from .fields import CONTEXT, FIELDS, VENDOR_NAMES
from .structs import MAX_BLOB_BYTES, Words, structs, why_no_struct

MAX_TILINGS = 100_000
REQUIRED = ("m", "n", "ka", "base_m", "base_n", "base_k")

Fields = dict[str, Any]


def _key(name: str) -> str:
    return name.lower().replace("_", "")


# Vendor's names and ours, in any case. The runtime log calls the share sizes "used".
NAMES = {_key(name): name for name in (*FIELDS.values(), *CONTEXT, "k")} | {
    "usedl1size": "share_l1_size",
    "usedl0csize": "share_l0c_size",
    "usedubsize": "share_ub_size",
    "socversion": "chip",
}

_OTHER_TEXT: dict[str, tuple[str | Function, ...]] = {
    "DumpTensor": ("a tensor dump, for ", Function("read_dump")),
    "aic_mac_ratio": ("msprof output, which has no tiling fields",),
    "ASCENDCKERNEL": ("a runtime log without MatmulTiling lines",),
}
_HOW_TO_GET_ONE = (
    "To get a tiling log, run with ASCEND_GLOBAL_LOG_LEVEL=1 and ASCEND_SLOG_PRINT_TO_STDOUT=1."
)

_SPACE = r"[^\S\n]*+"
# A value ends at a delimiter, or where the next pair begins. Commas of thousands stay in it.
_LIKE_A_FIELD = r"(?i:[mnk][ab]?|(?:used|single|base|depth|step|is|db|iterate|trans|share)\w++)"
_NEXT_PAIR = (
    rf"[^\S\n](?:[\w.\[\]>-]++[\"']?{_SPACE}[=:](?!:)|[\w.]*?set_|{_LIKE_A_FIELD}[^\S\n]++\d)"
)
_IN_A_VALUE = r"\([^()\n]{0,200}+\)|::|,\d{3}\b|[^\n,;|#\"'(){}\]]"
_VALUE = rf"((?:(?!{_NEXT_PAIR}|//|/\*)(?:{_IN_A_VALUE})){{0,200}}+)"
_LOG_PAIR = re.compile(rf"MatmulTiling:{_SPACE}(\w++){_SPACE}={_SPACE}{_VALUE}")
_LISTING_PAIR = re.compile(rf"tiling\.(\w++){_SPACE}={_SPACE}{_VALUE}")
# After = or : or in a setter anything is a value. After a weaker mark it must look like one.
_STRONG_MARK = rf"[\"'`*\]]*+{_SPACE}(?:=(?!=)|:(?!:)=?){_SPACE}"
_WEAK_MARK = rf"[\"'`*]*+(?:{_SPACE}[(,;|]|[^\S\n]){_SPACE}(?=[\"']?(?:-?\d|(?i:true|false)\b))"
_ANY_PAIR = re.compile(
    rf"\b(?:set_)?+([A-Za-z]\w*+)(?=(?:{_STRONG_MARK}|{_WEAK_MARK})[\"']?{_VALUE})", re.ASCII
)
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}[mK]")
_COMMENT = re.compile(r"(?://|#(?!define)).*|/\*(?:[^*]|\*(?!/))*+(?:\*/)?")
_LOG_LINE = re.compile(r"^.{0,200}?\[(?:INFO|DEBUG|WARNING|ERROR|EVENT)\] \w+\(.*", re.MULTILINE)
_PROCESS = re.compile(r"ASCENDCKERNEL\((\d+)")
_WORD_RUN = re.compile(r"(?<![\w.-])(?:-?\d{1,10}+(?![\w.])[\s,;]*+)++")
# Prose and a kernel's own variables use such short names freely.
_COMMON_WORDS = ("m", "n", "k", "ka", "kb")


def field_name(name: object) -> str | None:
    """Our attribute for a field, under any of its spellings."""
    return NAMES.get(_key(str(name)))


def with_k(fields: Fields) -> Fields:
    """The fields, with a plain K standing for Ka."""
    if "k" in fields:
        fields.setdefault("ka", fields.pop("k"))
    return fields


def mentions_tiling(text: str) -> bool:
    """Whether text names the base block, or has the struct's words."""
    if re.search(r"(?i)base_?m(?![a-z])|MatmulTiling: M ", text):
        return True
    return len(text) < MAX_BLOB_BYTES and bool(_from_words(text))


def find_in_text(text: str, given: Mapping[str, Any]) -> list[Fields]:
    """The fields of each tiling, with their values as written.

    Args:
        given: What the caller has stated already, so that the text need not be clear about it.
    """
    # Normalising turns the full-width colons and digits of Chinese keyboards into ASCII.
    text = unicodedata.normalize("NFKC", _COLOUR.sub("", text.replace("\r", "\n")))
    code = _COMMENT.sub("", text)
    # Fields that carry the vendor's prefix outrank look-alikes in the text around them.
    found = _from_json(text) or _from_pairs(text, _LOG_PAIR, first="m")
    found += filter(_is_listing, _from_pairs(code, _LISTING_PAIR, first="used_core_num"))
    if not any(map(_is_whole, found)):
        found = _from_words(text) or found or _from_loose_pairs(code, text)
    if not any("base_m" in fields for fields in found):
        _refuse_other_text(text, found)
    _add_named_elsewhere([fields for fields in found if _is_whole(fields)], found, text, given)
    return found


def _is_whole(fields: Fields) -> bool:
    return all(name in fields for name in REQUIRED)


def _is_listing(fields: Fields) -> bool:
    """Whether these are PrintTilingData's lines, and not a few assignments in host code."""
    return list(fields)[:2] == ["used_core_num", "m"]


def _from_loose_pairs(code: str, text: str) -> list[Fields]:
    """Pairs in any form. Those in comments count only if the whole tiling is in comments."""
    found = _from_pairs(code, _ANY_PAIR)
    return found if any("base_m" in fields for fields in found) else _from_pairs(text, _ANY_PAIR)


def _refuse_other_text(text: str, found: list[Fields]) -> None:
    for sign, kind in _OTHER_TEXT.items():
        if sign in text and not (found and "MatmulTiling" in text):
            seems = "There is no tiling here. It seems to be "
            raise FileFormatError(seems, *kind, f". {_HOW_TO_GET_ONE}")
    if not found:
        words = _as_words(max((run[0] for run in _WORD_RUN.finditer(text)), key=len, default=""))
        detail = why_no_struct(words) if len(words) > 10 else _HOW_TO_GET_ONE
        raise FileFormatError(
            f"{'There is no tiling here' if text.strip() else 'This is empty'}. Expected lines "
            f"such as 'baseM = 128', JSON, or the struct's 50 words. {detail}"
        )


def _add_named_elsewhere(
    whole: list[Fields], found: list[Fields], text: str, given: Mapping[str, Any]
) -> None:
    """Take in what stands beside the tilings, such as a dtype above a log, or refuse it.

    Lines that other components logged are about other things. A commented-out field is not set,
    but a comment may well say which chip and type are meant.
    """
    if not whole:
        return
    text = _LOG_LINE.sub("", text)
    code = _COMMENT.sub("", text)
    values: dict[str, set[str]] = defaultdict(set)
    for names, part in ((FIELDS.values(), code), (CONTEXT, text)):
        for name, value, _ in _pairs(part, _ANY_PAIR):
            if name in names and value not in ("null", "None"):
                values[name].add(value)
    words = {field_name(x.removeprefix("set_")) for x in set(re.findall(r"(?a)\w+", code))}
    named = {*values, *(words & {*FIELDS.values(), "dtype", "out_dtype"})} - set(_COMMON_WORDS)
    is_single = len(set(map(repr, whole))) == 1
    for name in sorted(filter(None, named - set(given))):
        lacking = [fields for fields in whole if name not in fields]
        # Among several tilings, a field that one of them has is that one's alone.
        is_anothers = name not in CONTEXT and any(name in fields for fields in found)
        if not lacking or (is_anothers and not is_single):
            continue
        if len(values[name]) != 1 or not (is_single or name in CONTEXT):
            raise _unclear(name, values[name])
        for fields in lacking:
            fields[name] = next(iter(values[name]))


def _unclear(name: str, values: set[str]) -> FileFormatError:
    shown = VENDOR_NAMES.get(name, name)
    problem = "with no value that can be read"
    if values:
        problem = f"as {' and '.join(sorted(values)[:3])}, and it is unclear which tiling has which"
    remedy: tuple[str | Argument, ...] = (f"Write it among the tiling's fields, as {shown} = ...",)
    if name in CONTEXT:
        remedy = ("Give ", Argument(name, ...))
    return FileFormatError(f"The text names {shown} {problem}. ", *remedy, " to settle it.")


def _from_json(text: str) -> list[Fields]:
    """Every object with a baseM, at any depth. Other keys are the file's own business."""
    found: list[Fields] = []

    def collect(pairs: Mapping[str, Any]) -> None:
        fields = {name: value for key, value in pairs.items() if (name := field_name(key))}
        if "base_m" in fields:
            found.append(with_k(fields))

    try:
        json.loads(text, object_hook=collect)
    except RecursionError:
        raise FileFormatError("This JSON is nested too deeply to be a tiling.") from None
    except ValueError:
        return []
    return found


def _pairs(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[str, str, int]]:
    """Each field with its value and its place."""
    for match in pattern.finditer(text):
        if name := field_name(match[1]):
            yield name, match[2].strip(), match.start()


def _from_pairs(text: str, pattern: re.Pattern[str], first: str | None = None) -> list[Fields]:
    """Group name = value pairs by process. A repeated name, or `first`, starts a new tiling."""
    found: list[Fields] = []
    current: dict[str, Fields] = {}
    for name, value, start in _pairs(text, pattern):
        # In a tiling's own lines any value counts. Prose and code have an "N: done" of their own.
        is_stray = first is None and name in _COMMON_WORDS and not re.match(r"[-+(\d]", value)
        if is_stray or (name in CONTEXT and value in ("null", "None")):
            continue
        prefix = text[max(start - 256, 0) : start].rpartition("\n")[2]
        process = "".join(_PROCESS.findall(prefix))
        if process not in current or name in current[process] or name == first:
            current[process] = {}
            found.append(current[process])
            if len(found) > MAX_TILINGS:
                raise FileFormatError(
                    f"There are more than {MAX_TILINGS:,} tilings here. Cut out the part that "
                    "you need."
                )
        current[process][name] = value
    return [with_k(fields) for fields in found]


def _from_words(text: str) -> list[Fields]:
    runs = (run[0] for run in _WORD_RUN.finditer(text) if len(run[0]) >= 2 * len(FIELDS) - 1)
    return [fields for run in runs for fields in structs(_as_words(run))]


def _as_words(run: str) -> Words:
    if len(run) > 4 * MAX_BLOB_BYTES:
        raise FileFormatError("This is far too many numbers for a tiling. Is it a tensor?")
    return np.array(re.findall(r"-?\d+", run), np.int64)
