"""An msprobe dump's calls, against their verdicts and errors."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PureWindowsPath

import numpy as np

from ..errors import check_int
from ..render import Axis, Banner, Heatmap, Layer, Panel, Picture, Points, Rules, Style, style
from ..torch.msprobe import CallVerdict, MsprobeComparison, MsprobeVerdict
from ..wording import counted
from .dispatch import picture

# In the order in which they are drawn, so that a fault is never covered.
_LOOKS = {
    "unjudged": (Style(style.GREY, "not judged"), "s", 4),
    "rounding": (Style(style.BLUE, "within rounding"), "o", 5),
    "inconclusive": (Style(style.ORANGE, "inconclusive"), "D", 8),
    "fault": (Style(style.RED, "fault"), "x", 10),
}
# Heights are powers of ten. Rows below and above them take the errors that have no logarithm.
_LOWEST, _HIGHEST = -8, 0
_UNKNOWN, _EXACT, _LOST = _LOWEST - 2.6, _LOWEST - 1.3, _HIGHEST + 1.3
_MAX_POINTS = 1500
_MAX_LABELS = 12
_LISTED = 5
_TIP_WIDTH = 72


@picture.register
def msprobe_picture(
    result: MsprobeVerdict, process: int | None = None, at: int | None = None
) -> Picture:
    """By default, of the step and rank of the first fault.

    Args:
        process: Which step and rank to draw, as in `CallVerdict.process`.
        at: The position of a call to ring.
    """
    if not result.calls:
        return Picture([], heading=result.summary)
    processes = {call.process: call.where for call in result.calls}
    urgent = result.find(result.first)
    if process is None:
        process = urgent.process
    process = check_int("process", process, 0, max(processes))
    if at is None and result.first and process == urgent.process:
        at = urgent.position
    own = [call for call in result.calls if call.process == process]
    rows = [[_errors(own, at, isinstance(result, MsprobeComparison))]]
    if len(processes) > 1 or len(own) > _MAX_POINTS:
        rows.append([_verdicts(result.calls, processes)])
    caption = "Each call is judged by its own inputs, so a fault does not spread to later calls."
    if isinstance(result, MsprobeComparison):
        caption = "Rounding differences grow slowly from call to call. Look for the first jump."
    return Picture(rows, caption, table=_table(result), banner=_banner(result))


def tip(call: CallVerdict) -> str:
    """A call's key, verdict and error, for a tooltip."""
    label = _LOOKS[call.verdict][0].label + (f" ({call.cause})" if call.cause else "")
    error = "" if call.error is None else f", off by {call.error:.2g}"
    lines = call.name, f"{label}{error}", call.reason or call.detail, _line(call)
    return "\n".join(part for line in lines for part in textwrap.wrap(line, _TIP_WIDTH))


def _height(call: CallVerdict) -> float:
    if call.error is None:
        return _UNKNOWN
    if not math.isfinite(call.error):
        return _LOST
    return min(max(math.log10(call.error), _LOWEST), _HIGHEST) if call.error else _EXACT


def _thinned(calls: list[CallVerdict]) -> list[CallVerdict]:
    """The largest error of each stretch, where there are too many calls to draw."""
    step = math.ceil(len(calls) / _MAX_POINTS)
    return [max(calls[start : start + step], key=_height) for start in range(0, len(calls), step)]


def _points(calls: Sequence[CallVerdict], look: Style, marker: str, size: int) -> Points:
    x, y = [call.position for call in calls], list(map(_height, calls))
    return Points(x, y, look, marker=marker, size=size, tips=list(map(tip, calls)))


def _errors(calls: list[CallVerdict], at: int | None, is_pair: bool) -> Panel:
    ends = Rules(y=[_LOWEST - 0.6, _HIGHEST + 0.6], style=Style(style.MUTED, width=1, dashed=True))
    layers: list[Layer] = [ends]
    for verdict, look in _LOOKS.items():
        if chosen := [call for call in calls if call.verdict == verdict]:
            layers.append(_points(_thinned(chosen), *look))
    if ringed := [call for call in calls if call.position == at]:
        ring = _points(ringed, Style(style.INK), "o", 17)
        layers.append(replace(ring, fill=False))
    ticks = {_UNKNOWN: "unknown", _EXACT: "0", _LOST: "inf or NaN"}
    ticks |= {power: f"1e{power}" if power else "1" for power in range(_LOWEST, _HIGHEST + 1, 2)}
    what = "difference of the two outputs" if is_pair else "error of the output"
    margin = max(len(calls) / 50, 0.5)
    return Panel(
        ", ".join(filter(None, [f"Relative {what}", calls[0].where if calls else ""])),
        Axis("call, in order of completion", (-margin, len(calls) - 1 + margin), index=True),
        Axis(f"relative {what.split()[0]}", (_UNKNOWN - 0.7, _LOST + 0.7), ticks=ticks),
        layers,
        key="errors",
        height=260,
    )


def _verdicts(calls: Sequence[CallVerdict], processes: dict[int, str]) -> Panel:
    order = {verdict: number for number, verdict in enumerate(_LOOKS)}
    cells = np.full((max(processes) + 1, max(call.position for call in calls) + 1), -1, np.int8)
    for call in calls:
        cells[call.process, call.position] = order[call.verdict]
    looks = [look for look, *_ in _LOOKS.values()]
    blanks = {Style(style.PAPER): cells < 0} if (cells < 0).any() else {}
    lines = Rules(y=np.arange(1, len(cells)), style=Style(style.PAPER, width=2))
    named = sorted(processes)[:: math.ceil(len(processes) / _MAX_LABELS)]
    return Panel(
        "Verdicts of every step and rank",
        Axis("call, in order of completion"),
        Axis(ticks={number + 0.5: processes[number] for number in named}),
        [Heatmap(np.maximum(cells, 0), looks, blanks=blanks), lines],
        key="verdicts",
        height=70 + 18 * min(len(processes), _MAX_LABELS),
    )


def _line(call: CallVerdict) -> str:
    """The source line, without the folders of its file."""
    place, comma, code = call.source.partition(", `")
    return PureWindowsPath(place).name + comma + code


def _table(result: MsprobeVerdict) -> list[list[str]]:
    doubtful = [call for call in result.calls if call.verdict == "inconclusive"]
    flagged = [*result.faults, *doubtful][:_LISTED]
    rows = [[x.name, x.cause or x.verdict, _line(x).partition(", `")[0]] for x in flagged]
    return [["call", "found", "called at"], *rows] if rows else []


def _banner(result: MsprobeVerdict) -> Banner:
    findings = {}
    if count := result.counts["unjudged"]:
        reasons = [f"{counted(n, 'call')}: {why}." for why, n in result.unjudged.items()]
        findings[f"{count:,} not judged"] = " ".join(reasons[:_LISTED])
    if result.notes:
        findings[counted(len(result.notes), "note")] = " ".join(result.notes)
    if result.first is None:
        return Banner.of(result.summary, result.outcome, findings)
    label = "The dumps part" if isinstance(result, MsprobeComparison) else "Fault"
    label += f" ({result.cause}):" if result.cause else ":"
    sentence = f"first in {result.find(result.first).name}."
    return Banner(result.outcome, label, sentence, findings, result.summary)
