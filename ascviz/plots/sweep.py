"""A sweep: error against time, error against K, and where the error comes from."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ..render import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    INK,
    MUTED,
    ORANGE,
    PINK,
    RED,
    SKY,
    Axis,
    Banner,
    Layer,
    Line,
    Panel,
    Picture,
    Points,
    Rules,
    Style,
    Text,
    short,
)
from ..studies.sweep import (
    INPUTS,
    SOURCES,
    Point,
    Standard,
    Sweep,
    best_trade_offs,
    cheapest_of,
    check_standard,
    cost_of,
    cost_text,
    meets,
)
from .dispatch import picture

Key = TypeVar("Key", bound=Hashable)

ERROR_LABEL = "relative RMS error"
SOURCE_ROWS = 16
_COLORS = BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY
# For a layer that is only there for its entry in the legend.
_NOWHERE = [math.nan], [math.nan]
_SOURCE_LOOKS = {
    "input": (INK, "o", "converting the inputs"),
    "accumulation": (RED, "D", "accumulation"),
    "output": (MUTED, "x", "rounding the output"),
}


@dataclass(frozen=True)
class ErrorAxis:
    """A logarithmic axis with a place at each end for errors of 0 and of infinity."""

    low: float
    high: float
    ends: tuple[tuple[float, str], ...]

    @classmethod
    def of(cls, errors: Iterable[float]) -> "ErrorAxis":
        found = set(errors)
        inside = [error for error in found if 0 < error < math.inf] or [1e-6]
        low = 10.0 ** (math.floor(math.log10(min(inside))) - (0 in found))
        high = 10.0 ** (math.ceil(math.log10(max(inside))) + (math.inf in found))
        ends = {0: (low, "exact"), math.inf: (high, "overflow")}
        return cls(low, high, tuple(end for error, end in ends.items() if error in found))

    def place(self, errors: Iterable[float]) -> list[float]:
        return [x if math.isnan(x) else min(max(x, self.low), self.high) for x in errors]

    @property
    def axis(self) -> Axis:
        first, last = round(math.log10(self.low)), round(math.log10(self.high))
        step = math.ceil((last - first + 1) / 7)
        ticks = {10.0**power: f"1e{power}" for power in range(first, last + 1, step)}
        ticks = dict(sorted((ticks | dict(self.ends)).items()))
        return Axis(ERROR_LABEL, (self.low / 2, self.high * 2), log=True, ticks=ticks)


@picture.register
def sweep_picture(result: Sweep, standard: Standard | None = None) -> Picture:
    """`standard` is the one to mark: a name, or the largest error to accept."""
    wanted = result.standard if standard is None else check_standard(standard)
    judged, groups = replace(result, standard=wanted), result.rivals()
    heading = judged.summary
    if not groups:
        return Picture([], heading=heading)
    varied, rivals = result.varied, [point for group in groups.values() for point in group]
    done = list(result.select(status="done"))
    panels = [_against_time(name, group, wanted, varied) for name, group in groups.items()]
    caption = "Filled marks meet the standard. The best trade-offs lie towards the lower left. "
    if len({point.k for point in done}) > 1:
        panels.append(_against_k(done, varied))
    else:
        caption += 'Pass k="auto" to see error against K. '
    rows = [panels[start : start + 2] for start in range(0, len(panels), 2)]
    return Picture(
        [*rows, [_sources(rivals, varied)]],
        caption + "Where the inputs dominate, only a wider format or finer scaling helps; where "
        "accumulation does, try a wider accumulator or output type, or split K.",
        table=_table(next(iter(groups.values())), wanted, varied),
        heading=heading,
        banner=_banner(judged),
    )


def _banner(judged: Sweep) -> Banner:
    findings = {"some points have no figures": judged.gaps} if judged.gaps else {}
    goal = judged.standard
    goal = f"a row error of {goal:g}" if isinstance(goal, float) else goal
    if best := judged.cheapest():
        label, sentence = f"{best.label(judged.varied)}", f"is the cheapest that meets {goal}."
    else:
        scope = "selected points" if judged.is_selection else "points"
        scope = "finished points" if judged.outcome == "inconclusive" else scope
        label, sentence = f"None of the {scope}", f"meets {goal}."
    return Banner(judged.outcome, label, sentence, findings, judged.summary)


def _grouped(points: Iterable[Point], key: Callable[[Point], Key]) -> dict[Key, list[Point]]:
    groups: dict[Key, list[Point]] = {}
    for point in points:
        groups.setdefault(key(point), []).append(point)
    return groups


def _look(dtype: str) -> tuple[str, str]:
    """A format's colour and marker, the same in every sweep."""
    lap, color = divmod(INPUTS.index(dtype), len(_COLORS))
    return _COLORS[color], "os^"[lap]


def _tip(point: Point) -> str:
    sources = ", ".join(f"{x} {getattr(point, f'{x}_error'):.2g}" for x in SOURCES)
    what_if = "\nWhat-if: the chip lacks this arithmetic" if point.what_if else ""
    return (
        f"{point.label()}\nK = {point.k:,}, about {cost_text(point)}\n"
        f"error {point.error:.3g} ({sources}), worst row {point.row_error:.3g}{what_if}"
    )


def _against_time(
    chip: str, points: Sequence[Point], standard: Standard, varied: tuple[str, ...]
) -> Panel:
    errors = ErrorAxis.of(point.row_error for point in points)

    def places(chosen: Sequence[Point]) -> tuple[list[float], list[float]]:
        return list(map(cost_of, chosen)), errors.place(point.row_error for point in chosen)

    layers: list[Layer] = []
    if isinstance(standard, float) and errors.low <= standard <= errors.high:
        layers.append(Rules(y=[standard], style=Style(MUTED, "the limit", dashed=True)))
    xs, ys = ([value for value in each for _ in "12"] for each in places(best_trade_offs(points)))
    layers.append(Line(xs[1:], ys[:-1], Style(MUTED, "best trade-offs", width=1)))
    for dtype, group in _grouped(points, lambda point: point.dtype).items():
        color, marker = _look(dtype)
        layers.append(Points(*_NOWHERE, Style(color, dtype), marker=marker))
        kinds = _grouped(group, lambda point: (point.what_if, meets(point, standard)))
        for (what_if, met), chosen in kinds.items():
            shape, tips = "x" if what_if else marker, list(map(_tip, chosen))
            layers.append(Points(*places(chosen), Style(color), marker=shape, fill=met, tips=tips))
    if any(point.what_if for point in points):
        layers.append(Points(*_NOWHERE, Style(MUTED, "what-if: not on the chip"), marker="x"))
    costs = list(map(cost_of, points))
    if best := cheapest_of(points, standard):
        (x,), (y,) = places([best])
        side = 1 if x * x <= min(costs) * max(costs) else -1
        layers += [
            Points([x], [y], Style(INK, "cheapest that passes"), size=16, fill=False),
            Text(x, y, best.label(varied), INK, "left" if side > 0 else "right", (side * 9, 14)),
        ]
    title = f"Error against time at K = {points[0].k:,}" + (f" on {chip}" if chip else "")
    time = Axis("estimated cycles" if chip else "estimated time (µs)", log=True)
    worst_row = replace(errors.axis, label=f"{ERROR_LABEL}, worst row")
    return Panel(title, time, worst_row, layers, key=f"time {chip}".strip(), height=260)


def _against_k(points: Sequence[Point], varied: tuple[str, ...]) -> Panel:
    added = [point.accumulation_error for point in points if point.accumulation_error > 0]
    errors = ErrorAxis.of([*(point.error for point in points), *added])
    layers: list[Layer] = [
        Line(*_NOWHERE, Style(MUTED, "whole error, against K")),
        Line(*_NOWHERE, Style(MUTED, "accumulation alone", width=1, dashed=True)),
    ]
    for series in _grouped(points, lambda point: point.label(varied)).values():
        series.sort(key=lambda point: point.k)
        (color, marker), ks = _look(series[0].dtype), [point.k for point in series]
        whole = errors.place(point.error for point in series)
        part = errors.place(point.accumulation_error or math.nan for point in series)
        tips = list(map(_tip, series))
        layers += [
            Line(ks, part, Style(color, width=1, dashed=True)),
            Line(ks, whole, Style(color)),
            Points(ks, whole, Style(color, series[0].dtype), marker=marker, size=5, tips=tips),
        ]
    ticks = {k: short(k) for k in sorted({point.k for point in points})}
    depth = Axis("K (products in each sum)", log=True, ticks=ticks)
    return Panel("Error against K", depth, errors.axis, layers, key="k", height=260)


def _sources(points: Sequence[Point], varied: tuple[str, ...]) -> Panel:
    named = varied
    if len(points) > SOURCE_ROWS:
        named = tuple(name for name in varied if name in ("dtype", "accumulator", "out_dtype"))
    groups = _grouped(points, lambda point: point.label(named))
    worst = [max(group, key=lambda point: point.error) for group in groups.values()]
    worst.sort(key=lambda point: -point.error)
    sizes = {name: [getattr(point, f"{name}_error") for point in worst] for name in SOURCES}
    errors, rows = ErrorAxis.of(x for each in sizes.values() for x in each), range(len(worst))
    layers: list[Layer] = [Rules(y=rows, style=Style(FAINT, width=1))]
    tips = list(map(_tip, worst))
    for name, (color, marker, label) in _SOURCE_LOOKS.items():
        layers.append(
            Points(errors.place(sizes[name]), rows, Style(color, label), marker=marker, tips=tips)
        )
    labels = Axis("", (-0.6, len(worst) - 0.4), ticks={y: worst[y].label(named) for y in rows})
    title = "Sources of error: the rightmost dominates"
    if len(worst) < len(points):
        title += " (the worst point of each kind)"
    return Panel(title, errors.axis, labels, layers, key="sources", height=18 * len(worst) + 12)


def _table(points: Sequence[Point], standard: Standard, varied: tuple[str, ...]) -> list[list[str]]:
    best = cheapest_of(points, standard)
    listed = best_trade_offs(points)
    if best and best not in listed:
        listed = sorted([*listed, best], key=cost_of)

    def judged(point: Point) -> str:
        if point is best:
            return "cheapest pass"
        return "passes" if meets(point, standard) else "fails"

    return [["best trade-offs", "estimate", "error", "worst row", "mostly from", "standard"]] + [
        [
            point.label(varied),
            cost_text(point),
            f"{point.error:.3g}",
            f"{point.row_error:.3g}",
            point.dominant,
            judged(point),
        ]
        for point in listed
    ]
