"""A scan: which layers fit a budget in each format, and the plan that is made from it."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import Argument, AscvizError, check_choice
from ..hardware import Array, ceil_div
from ..render import (
    Axis,
    Banner,
    Heatmap,
    Layer,
    Line,
    Panel,
    Picture,
    Points,
    Rules,
    Scale,
    Style,
    style,
)
from ..torch.scanning import AMPLE_HEADROOM, LOSS_NAMES, NOISE_FLOOR, Plan, Scan, size_text
from ..wording import counted
from .dispatch import picture
from .models import module_axis, what_ifs

USUAL_BUDGETS = {"logits": 0.01, "embeddings": 0.001}
# Up to this many layers get a row each. More are laid out as roles against numbered blocks.
_MAX_ROWS = 20
_MAPS_IN_A_ROW = 4
_FITS = Style("#9ecae9", "fits the budget")
_OVERFLOWS = Style(style.INK, "overflows")
_PENDING = Style(style.FAINT, "not measured", ".")
_UNSEEN = Style(style.FAINT, "padding, or not seen by the layer", "/")
_NO_LAYER = Style(style.PAPER)
_DOT = (Style("#ffffff"), 6), (Style("#6b7280", "run directly"), 4)
_BUDGET = Style(style.INK, "the budget", dashed=True, width=1)


class Grid(NamedTuple):
    """A map of layers: each cell's layer, or -1 for none. Columns are blocks, if there are any."""

    layers: Array
    x: Axis
    y: Axis

    @classmethod
    def of(cls, names: Sequence[str]) -> "Grid":
        """A layer outside the numbered blocks, such as the head, fills its row."""
        parts = [re.fullmatch(r"(|.*?\.)(\d+)(\..*|)", name) for name in names]
        blocks = sorted({int(part[2]) for part in parts if part})
        if len(names) <= _MAX_ROWS or len(blocks) < 2:
            rows = _row_axis(names) if len(names) <= _MAX_ROWS else module_axis(names)
            return cls(np.arange(len(names))[:, None], Axis(ticks={}), rows)
        has_one_stack = len({part[1] for part in parts if part}) == 1
        roles: dict[str, Array] = {}
        for index, (name, part) in enumerate(zip(names, parts, strict=True)):
            role = name
            if part:
                role = part[3][1:] if has_one_stack else f"{part[1]}*{part[3]}"
            row = roles.setdefault(role if part else f" {name}", np.full(len(blocks), -1))
            row[blocks.index(int(part[2])) if part else slice(None)] = index
        step = ceil_div(len(blocks), 6)
        ticks = {col + 0.5: str(blocks[col]) for col in range(0, len(blocks), step)}
        return cls(np.array(list(roles.values())), Axis("block", ticks=ticks), _row_axis([*roles]))

    @property
    def height(self) -> int:
        return min(max(17 * len(self.layers), 50), 300)


def _row_axis(names: Sequence[str]) -> Axis:
    rows = range(0, len(names), ceil_div(len(names), _MAX_ROWS))
    return Axis(ticks={row + 0.5: names[row].strip() or "(model)" for row in rows})


def effect_maps(scan: Scan) -> dict[str, tuple[Grid, Array]]:
    """By each panel's key, its layers and each cell's format: one map, or one for each format."""
    grid, count = Grid.of(scan.layers), len(scan.formats)
    if grid.layers.shape[1] > 1:
        return {f"effect {col}": (grid, np.full_like(grid.layers, col)) for col in range(count)}
    x = Axis("format", ticks={col + 0.5: name for col, name in enumerate(scan.formats)})
    layers, formats = np.broadcast_arrays(grid.layers, np.arange(count))
    return {"effect": (Grid(layers, x, grid.y), formats)}


@picture.register
def scan_picture(
    result: Scan, format: object = None, budget: float | None = None, kind: str | None = None
) -> Picture:
    """`format` is the one whose tokens are drawn. `budget` is a KL, or else 1 - cosine."""
    kind = check_choice("kind", kind or result.kinds[0], result.kinds)
    budget = USUAL_BUDGETS[kind] if budget is None else budget
    if not isinstance(budget, int | float) or not 0 <= budget < math.inf:
        raise AscvizError(Argument("budget"), f" must be a number from 0, not {budget!r:.40}.")
    col = 0 if format is None else result.column(format)
    loss, name = result.loss(kind), LOSS_NAMES[kind]
    fits = result.within(budget, kind)
    maps = _effects(result, loss, fits, _scale(loss[~fits], budget, name))
    rows = [maps[first : first + _MAPS_IN_A_ROW] for first in range(0, len(maps), _MAPS_IN_A_ROW)]
    for row in rows:
        row[1:] = [replace(panel, y=Axis(ticks={}), width=0.78) for panel in row[1:]]
    return Picture(
        [
            *rows,
            [_tokens(result, col), *_headroom(result)],
            [_totals(result, loss, budget, name), *_agreement(result)],
        ],
        f"The blue layers fit a format together: their {name} adds up to at most {budget:g}. The "
        "darker the others, the more each costs alone. Sums, and effects with no dot, are "
        "estimates: .plan() mixes the formats and verifies the mix.",
        banner=_banner(result, fits, f"{name} {budget:g}"),
    )


def _banner(scan: Scan, fits: Array, budget: str) -> Banner:
    findings = what_ifs(scan.notes)
    if scan.notes:
        findings[counted(len(scan.notes), "note")] = " ".join(scan.notes)
    if scan.gaps:
        return Banner("inconclusive", "Incomplete:", scan.gaps, findings)
    if not scan.is_direct.all():
        findings["estimated"] = scan.sources
    if overflows := int(np.isinf(scan.loss()).any(1).sum()):
        findings[f"overflow in {counted(overflows, 'layer')}"] = "No plan uses those formats there."
    counts = ", ".join(f"{n:,} in {x}" for n, x in zip(fits.sum(0), scan.formats, strict=True))
    sentence = f"of {counted(len(scan.layers), 'layer')}, about {counts}."
    return Banner("note", f"Within {budget}:", sentence, findings, scan.by_format)


def _scale(losses: Array, budget: float, name: str) -> Scale:
    """It spans the budget too, so that near-equal losses get near-equal colours."""
    ends = np.r_[losses[np.isfinite(losses)], [budget / 10, budget * 10] if budget else []]
    ends = ends.clip(NOISE_FLOOR) if ends.size else np.ones(1)
    return Scale(f"{name} of that layer alone", "heat", ends.min(), ends.max(), log=True)


def _effects(scan: Scan, loss: Array, fits: Array, scale: Scale) -> list[Panel]:
    panels = []
    for key, (grid, formats) in effect_maps(scan).items():
        at, is_layer = (grid.layers, formats), grid.layers >= 0
        values = loss[at]
        marks = {_FITS: fits[at] & is_layer, _OVERFLOWS: np.isinf(values) & is_layer}
        blanks = {_PENDING: np.isnan(values) & is_layer, _NO_LAYER: ~is_layer}
        values = np.where(np.isfinite(values), np.maximum(values, NOISE_FLOOR), NOISE_FLOOR)
        layers: list[Layer] = [Heatmap(values, scale, marks=marks, blanks=blanks)]
        height, width = values.shape
        layers.append(Rules(range(1, width), range(1, height), Style(style.PAPER, width=1)))
        x, y = _middles(grid.layers, formats, scan.is_direct[at] & is_layer)
        if len(x):
            layers += [Points(x, y, look, size=size) for look, size in _DOT]
        title = "Effect on the output"
        if key != "effect":
            col = int(formats[0, 0])
            title = f"{scan.formats[col]}: {fits[:, col].sum():,} fit"
        panels.append(Panel(title, grid.x, grid.y, layers, key=key, height=grid.height))
    return panels


def _middles(layers: Array, formats: Array, chosen: Array) -> Array:
    """[2, dot]: an x and a y for each chosen layer and format, however many cells it fills."""
    cells: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for row, col in np.argwhere(chosen):
        cells.setdefault((layers[row, col], formats[row, col]), []).append((col, row))
    return np.reshape([np.mean(places, 0) + 0.5 for places in cells.values()], (-1, 2)).T


def _tokens(scan: Scan, col: int) -> Panel:
    errors = scan.token_errors[:, col]
    scale = Scale(
        "relative error of the layer's output", log=True, zero=Style(style.PAPER, "exact")
    )
    cells = Heatmap(
        np.where(np.isfinite(errors), errors, 0),
        scale,
        marks={_OVERFLOWS: np.isinf(errors)},
        blanks={_UNSEEN: np.isnan(errors)},
    )
    title, y = f"Error for each token, in {scan.formats[col]}", module_axis(scan.layers)
    return Panel(title, Axis("token"), y, [cells], key="tokens", width=2.4, height=_height(scan))


def _height(scan: Scan) -> int:
    return min(max(17 * len(scan.layers), 80), 260)


def _look(col: int, label: str = "") -> Style:
    return Style(style.SERIES[col % len(style.SERIES)], label)


def _headroom(scan: Scan) -> list[Panel]:
    layers: list[Layer] = []
    for col, room in enumerate(scan.headroom.T):
        if (rows := np.flatnonzero(room < AMPLE_HEADROOM)).size:
            tips = [f"{scan.layers[x]}: {room[x]:.3g}x, {scan.tightest[x][col]}" for x in rows]
            look = _look(col, scan.formats[col])
            layers.append(Points(room[rows], rows + 0.5, look, size=4, tips=tips))
    if not layers:
        return []
    layers.append(Rules(x=[1], style=Style(style.RED, "overflow", dashed=True)))
    finite = scan.headroom[scan.headroom < AMPLE_HEADROOM]
    x = Axis(
        "factor before overflow", (min(finite.min(), 1) / 2, max(finite.max(), 1) * 2), log=True
    )
    y = Axis("", (0, len(scan.layers)), index=True, ticks={})
    return [Panel("Headroom", x, y, layers, key="headroom", height=_height(scan))]


def _totals(scan: Scan, loss: Array, budget: float, name: str) -> Panel:
    totals = np.sort(loss, 0).cumsum(0).clip(NOISE_FLOOR)
    totals[np.isinf(totals)] = np.nan
    counts = np.arange(1, len(totals) + 1)
    layers: list[Layer] = [
        Line(counts, y, _look(col, scan.formats[col])) for col, y in enumerate(totals.T)
    ]
    if len(counts) <= _MAX_ROWS:
        layers += [Points(counts, y, _look(col), size=4) for col, y in enumerate(totals.T)]
    if budget:
        layers.append(Rules(y=[budget], style=_BUDGET))
    shown = [*totals[totals > NOISE_FLOOR], budget or NOISE_FLOOR]
    y = Axis(f"sum of their {name}", (min(shown) / 2, max(shown) * 2), log=True)
    x = Axis("layers changed, mildest first", (0, len(counts) * 1.03), index=True)
    return Panel("How the effects add up", x, y, layers, key="totals", width=1.5, height=170)


def _agreement(scan: Scan) -> list[Panel]:
    loss, name = scan.loss(), LOSS_NAMES[scan.kinds[0]]
    is_pair = scan.is_direct & (np.minimum(loss, scan.estimates) > NOISE_FLOOR) & (loss < np.inf)
    if not is_pair.any():
        return []
    both = np.r_[loss[is_pair], scan.estimates[is_pair]]
    ends = both.min() / 2, both.max() * 2
    layers: list[Layer] = [Line(ends, ends, Style(style.MUTED, "equal", width=1))]
    for col in np.flatnonzero(is_pair.any(0)).tolist():
        rows = np.flatnonzero(is_pair[:, col])
        places, tips = (loss[rows, col], scan.estimates[rows, col]), [scan.layers[x] for x in rows]
        layers.append(Points(*places, _look(col), size=5, tips=tips))
    x, y = Axis(f"{name}, run directly", ends, log=True), Axis("estimate", ends, log=True)
    return [Panel("Estimates against direct runs", x, y, layers, key="agreement", height=170)]


@picture.register
def plan_picture(result: Plan) -> Picture:
    grid = Grid.of(result.layers)
    looks = [_NO_LAYER, Style(style.FAINT, "unchanged")]
    looks += [_look(col, name) for col, name in enumerate(result.choices)]
    labels = [look.label for look in looks]
    codes = np.array([labels.index(str(result.get(x) or "unchanged")) for x in result.layers])
    height, width = grid.layers.shape
    layers: list[Layer] = [
        Heatmap(np.where(grid.layers >= 0, codes[grid.layers], 0), looks),
        Rules(range(1, width), range(1, height), Style(style.PAPER, width=1)),
    ]
    tall = max(grid.height, 170)
    mix = Panel("Each layer's format", grid.x, grid.y, layers, key="plan", width=1.4, height=tall)
    sentence = f"{result.effect}, with weights of {result.size / result.own_size:.0%} the size."
    return Picture(
        [[mix, _frontier(result, tall)]],
        "The line is the best that the scan's figures allow. Each mark is a simulated mix.",
        banner=Banner("pass", "Verified:", sentence, what_ifs(result.notes), result.summary),
    )


def _frontier(plan: Plan, height: int) -> Panel:
    sizes, losses = plan.frontier[0] / plan.own_size * 100, plan.frontier[1]
    layers: list[Layer] = [
        Line(sizes, np.where(losses > NOISE_FLOOR, losses, np.nan), Style(style.MUTED, "estimated"))
    ]
    if limit := plan.budget.limit(plan.kind):
        layers.append(Rules(y=[limit], style=_BUDGET))
    for passed, color, label in (False, style.RED, "over budget"), (True, style.INK, "within it"):
        if trials := [trial for trial in plan.trials if trial.passed == passed]:
            x = [trial.size / plan.own_size * 100 for trial in trials]
            y = [min(max(trial.effect.loss(plan.kind), NOISE_FLOOR), 100) for trial in trials]
            tips = [f"{size_text(trial.size)}: {trial.effect}" for trial in trials]
            marker = "o" if passed else "x"
            layers.append(Points(x, y, Style(color, label), marker=marker, tips=tips))
    axes = Axis("size of the weights (%)"), Axis(LOSS_NAMES[plan.kind], log=True)
    return Panel("Size against effect", *axes, layers, key="frontier", height=height)
