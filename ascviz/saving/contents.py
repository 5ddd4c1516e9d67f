"""What a file holds, and the header that says it."""

import struct
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, get_args

from ..origin import Absent, Parameters, RecordedCall
from ..render import Banner, Picture, Tone
from ..result import Outcome, Result
from .archive import Archive
from .decoding import Decoder
from .encoding import Encoder
from .provenance import Provenance
from .vocabulary import FUNCTIONS, METHODS

T = TypeVar("T")
#: How the live result comes back: by repeating its call, from its own fields, or not at all.
Reopening = Literal["call", "value", "data"]

_MAX_CALLS = 64
_MAX_PIXELS = 1 << 25
_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


@dataclass(frozen=True, eq=False)
class Contents:
    """A finding.

    Attributes:
        kind: The name of the result's class, for people to read.
        is_true: `bool(result)`.
        picture: The banner, the table and the caption, with the panels as a PNG.
        as_dict: The result's `to_dict()`, if it has one.
        facts: Its public attributes.
        value: The result itself, if `reopening` is "value".
        absent: What reopening needs, and the file does not give.
    """

    kind: str
    summary: str
    outcome: Outcome | None
    is_true: bool
    report: str
    picture: Picture
    provenance: Provenance
    as_dict: dict[str, Any] | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    reopening: Reopening = "data"
    call: RecordedCall | None = None
    value: object = None
    absent: tuple[Absent, ...] = ()


def header_of(contents: Contents, encoder: Encoder) -> dict[str, Any]:
    """The header. Its arrays are left in `encoder`."""
    made, drawn = contents.provenance, contents.picture
    banner = drawn.banner or Banner.of(contents.summary)

    def named(values: dict[str, Any], spans: bool = False) -> dict[str, Any]:
        return {name: encoder.encode(value, name, spans) for name, value in values.items()}

    calls = [
        {
            "name": call.name,
            "positional": len(call.args),
            "arguments": named(call.arguments),
            "defaults": named(call.defaults),
            "options": call.options,
        }
        for call in (contents.call.chain if contents.call else [])
    ]
    return {
        "ascviz": made.version,
        "saved": made.time,
        "kind": contents.kind,
        "summary": contents.summary,
        "outcome": contents.outcome,
        "true": contents.is_true,
        "report": contents.report,
        "call": made.call,
        "inputs": made.inputs,
        "options": made.options,
        "command": made.command,
        "warnings": made.warnings,
        "doubt": made.doubt,
        "reopen": contents.reopening,
        "calls": calls,
        "value": encoder.encode(contents.value),
        "dict": contents.as_dict,
        "facts": named(contents.facts, spans=True),
        "picture": {
            "tone": banner.tone,
            "label": banner.label,
            "sentence": banner.sentence,
            "findings": list(banner.findings.items()),
            "detail": banner.detail,
            "table": [list(row) for row in drawn.table],
            "caption": drawn.caption,
            "png": encoder.encode(drawn.png, "picture"),
        },
    }


def contents_of(archive: Archive) -> Contents:
    """Read a header. One of the wrong form raises ValueError, TypeError or the like."""
    header, needed, extra = archive.header, Decoder(archive), Decoder(archive)
    reopening = _one_of(header["reopen"], get_args(Reopening))
    call = _call(header["calls"], needed if reopening == "call" else extra)
    if reopening == "call":
        if call is None:
            raise ValueError("it has no call")
        for place, each in enumerate(call.chain):
            if each.name not in (METHODS if place else FUNCTIONS):
                raise archive.unknown(each.name)
            # A path would have us read the files of whoever opens this one.
            _typed(each.arguments.get("folder", {}), dict)
    value = needed.decode(header["value"]) if reopening == "value" else None
    if reopening == "value" and not isinstance(value, Result | Absent):
        raise ValueError("its value is no result")
    words = ("ascviz", "saved", "call", "options", "command", "doubt")
    version, time, text, options, command, doubt = (_typed(header[x], str) for x in words)
    inputs, warnings = _texts(header["inputs"]), _texts(header["warnings"])
    return Contents(
        _typed(header["kind"], str),
        _typed(header["summary"], str),
        _one_of(header["outcome"], (*get_args(Outcome), None)),
        _typed(header["true"], bool),
        _typed(header["report"], str),
        _picture(header["picture"], header["summary"], extra),
        Provenance(version, time, text, inputs, options, command, warnings, doubt),
        header["dict"] and _typed(header["dict"], dict),
        {name: extra.decode(node, spans=True) for name, node in header["facts"].items()},
        reopening,
        call,
        value,
        tuple(needed.absent),
    )


def _call(nodes: list[Any], decoder: Decoder) -> RecordedCall | None:
    if len(nodes) > _MAX_CALLS:
        raise ValueError(f"it has over {_MAX_CALLS} calls")
    call = None
    for node in nodes:
        given, defaults = (
            {name: decoder.decode(value) for name, value in node[key].items()}
            for key in ("arguments", "defaults")
        )
        places = tuple(given)[: node["positional"]]
        args = tuple(given.pop(name) for name in places)
        options = {
            _typed(place, str): {name: _typed(x, int) for name, x in values.items()}
            for place, values in node["options"].items()
        }
        name, parameters = _typed(node["name"], str), Parameters(places, defaults)
        call = RecordedCall(name, args, given, parameters, options, receiver=call)
    return call


def _picture(node: dict[str, Any], summary: str, decoder: Decoder) -> Picture:
    label, sentence, detail, caption = _texts(
        [node[key] for key in ("label", "sentence", "detail", "caption")]
    )
    findings = {_typed(key, str): _typed(text, str) for key, text in node["findings"]}
    banner = Banner(_one_of(node["tone"], get_args(Tone)), label, sentence, findings, detail)
    table = [_texts(row) for row in node["table"]]
    if len({len(row) for row in table}) > 1:
        raise ValueError("its table is ragged")
    png = _png(_typed(decoder.decode(node["png"]), bytes))
    return Picture([], caption, table=table, heading=summary, banner=banner, png=png)


def _png(png: bytes) -> bytes:
    if png:
        width, height = struct.unpack(">II", png[len(_PNG) :][:8].ljust(8, b"\0"))
        if not png.startswith(_PNG) or not 0 < width * height <= _MAX_PIXELS:
            raise ValueError("its picture is no PNG of a usual size")
    return png


def _typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{value!r:.40} is no {kind.__name__}")
    return value


def _texts(values: object) -> tuple[str, ...]:
    return tuple(_typed(value, str) for value in _typed(values, list))


def _one_of(value: Any, choices: tuple[Any, ...]) -> Any:
    if value not in choices:
        raise ValueError(f"{value!r:.40} is not one of {choices}")
    return value
