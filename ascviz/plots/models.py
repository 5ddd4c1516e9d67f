"""Whole models: what was simulated, and where runs or batch sizes part."""

from collections.abc import Sequence

import numpy as np

from ..errors import check_choice, check_int
from ..hardware import Array, ceil_div
from ..render import (
    Axis,
    Banner,
    Boxes,
    Heatmap,
    Layer,
    Line,
    Panel,
    Picture,
    Points,
    Rules,
    Scale,
    Style,
    bars,
    style,
)
from ..torch import WHAT_IF, ModelStudy, Simulation
from ..wording import counted
from .dispatch import picture
from .levels import EQUAL

_MAX_TICKS = 14
_MAX_TICK_LETTERS = 30
_MAX_HOST_BARS = 12
_HEIGHT = 280
_NOT_COMPARED = Style(style.PAPER, "not compared", "/")
_IDLE = Style(style.PAPER)


def module_axis(layers: Sequence[str]) -> Axis:
    """Modules in rows. If there are many, only some of the numbered blocks are named."""
    rows = list(enumerate(layers))
    if len(rows) > _MAX_TICKS:
        blocks = {_block_of(name): row for row, name in reversed(rows)}
        numbered = sorted((row, name) for name, row in blocks.items() if name)
        rows = numbered if len(numbered) > 1 else rows
        rows = rows[:: ceil_div(len(rows), _MAX_TICKS)]
    ticks = {row + 0.5: _shortened(name or "(model)") for row, name in rows}
    return Axis("module", (0, len(layers)), index=True, ticks=ticks)


def _block_of(name: str) -> str:
    parts = name.split(".")
    end = next((place for place, part in enumerate(parts, 1) if part.isdigit()), 0)
    return ".".join(parts[:end])


def _shortened(name: str) -> str:
    return name if len(name) <= _MAX_TICK_LETTERS else f"…{name[1 - _MAX_TICK_LETTERS :]}"


def errors_of(study: ModelStudy, case: int | None) -> Array:
    """[layer, token], for one case, or else the largest of all."""
    if case is None:
        return np.asarray(np.fmax.reduce(study.errors[1:]))
    return np.asarray(study.errors[check_int("case", case, 0, len(study.labels) - 1)])


@picture.register
def model_study_picture(
    result: ModelStudy, case: int | None = None, layer: str | None = None
) -> Picture:
    """`case` is the run or batch size to show. By default each cell has the largest of all.

    `layer` is a module to outline.
    """
    errors = errors_of(result, case)
    subject = f"Any other {result.cases_name}" if case is None else result.labels[case].capitalize()
    modules = _map(result, errors, f"{subject} against {result.labels[0]}", layer)
    if not (errors > 0).any():
        return Picture(
            [[modules]],
            "Each cell is one module's output for one token.",
            banner=_banner(result),
        )
    return Picture(
        [[modules, _growth(result, errors)], [_outputs(result, case)]],
        "Each cell is one module's output for one token. A difference is born at the ring, and "
        "later modules inherit it.",
        banner=_banner(result),
    )


def _banner(study: ModelStudy) -> Banner:
    findings = what_ifs(study.notes)
    cases = counted(len(study.labels), study.cases_name)
    if study.first is None:
        sentence = f"{cases} agree in every module."
        return Banner("pass", "Same bits:", sentence, findings, study.summary)
    cure = (
        "no level stops it" if study.cure is None else f"determinism level {study.cure:d} stops it"
    )
    findings[cure] = study.switch or study.mechanism
    if study.parting is not None:
        findings[f"texts part after {counted(study.parting, 'token')}"] = "With greedy decoding"
    sentence = f"{cases} first part in {study.first or 'the forward of the model itself'}."
    return Banner("caution", "Bits differ:", sentence, findings, study.summary)


def what_ifs(notes: Sequence[str]) -> dict[str, str]:
    said = " ".join(note for note in notes if WHAT_IF in note)
    return {"what-if": said} if said else {}


def _token_axis(study: ModelStudy) -> Axis:
    return Axis("token" if study.has_tokens else "row", (0, study.errors.shape[2]), index=True)


def _end_of_prompt(study: ModelStudy) -> list[Layer]:
    look = Style(style.INK, "end of the prompt", dashed=True, width=1)
    return [Rules(x=[study.prompt], style=look)] if study.errors.shape[2] > study.prompt else []


def _outline(layers: Sequence[str], picked: str | None, width: int) -> list[Layer]:
    if picked is None:
        return []
    row = layers.index(check_choice("layer", picked, layers))
    look = Style(style.GREEN, f"picked: {picked or 'the model'}", width=2)
    return [Boxes([(0, row, width, row + 1)], look, fill=False)]


def _map(study: ModelStudy, errors: Array, title: str, picked: str | None) -> Panel:
    is_blank = np.isnan(errors)
    scale = Scale("relative difference", "heat", log=True, zero=EQUAL)
    blanks = {_NOT_COMPARED: is_blank} if is_blank.any() else {}
    layers = [Heatmap(np.where(is_blank, 0, errors), scale, blanks=blanks), *_end_of_prompt(study)]
    if (differing := np.argwhere(errors > 0)).size:
        # The earliest forward pass first, and then the earliest module.
        passes = np.maximum(differing[:, 1], study.prompt - 1)
        row, col = differing[passes.argmin()] + 0.5
        looks = Style("#ffffff", width=4.5), Style(style.BLUE, "first difference", width=2.5)
        layers += [Points([col], [row], look, size=11, fill=False) for look in looks]
    layers += _outline(study.layers, picked, errors.shape[1])
    x, y = _token_axis(study), module_axis(study.layers)
    return Panel(title, x, y, layers, key="modules", width=2.4, height=_HEIGHT)


def _growth(study: ModelStudy, errors: Array) -> Panel:
    largest = np.fmax.reduce(errors, axis=1)
    rows = np.flatnonzero((largest > 0) & np.isfinite(largest))
    tips = [f"{study.layers[row] or 'the model'}: {largest[row]:.2e}" for row in rows]
    blocks = [row for row in rows if _block_of(name := study.layers[row]) == name != ""]
    layers: list[Layer] = [Points(largest[rows], rows + 0.5, Style(style.GREY), size=4, tips=tips)]
    if len(blocks) > 1:
        look = Style(style.BLUE, "each block's output", width=2)
        layers.append(Line(largest[blocks], np.add(blocks, 0.5), look))
    decades = np.log10(largest[rows], dtype=float) if rows.size else np.zeros(1)
    limits = 10 ** np.floor(decades.min() - 0.05), 10 ** np.ceil(decades.max() + 0.05)
    return Panel(
        "Growth, layer by layer",
        Axis("largest relative difference", limits, log=True),
        Axis("", (0, len(largest)), index=True, ticks={}),
        layers,
        key="growth",
        height=_HEIGHT,
    )


def _outputs(study: ModelStudy, case: int | None) -> Panel:
    change = np.fmax.reduce(study.output_change[1:]) if case is None else study.output_change[case]
    tokens = np.flatnonzero(np.isfinite(change))
    name = "logit" if study.generated else "output"
    tips = [f"{_token_axis(study).label} {token}: {change[token]:.3g}" for token in tokens]
    layers: list[Layer] = [
        Line(np.arange(len(change)) + 0.5, change, Style(style.BLUE)),
        Points(tokens + 0.5, change[tokens], Style(style.BLUE), size=5, tips=tips),
        *_end_of_prompt(study),
    ]
    partings = study.partings if case is None else [study.partings[case]]
    if steps := sorted({step for step in partings if step is not None}):
        look = Style(style.RED, "another token is chosen")
        layers.append(Rules(x=[study.prompt + step - 0.5 for step in steps], style=look))
    y = Axis("largest change", (0, 1.1 * float(change[tokens].max(initial=0)) or 1))
    return Panel(f"Change in the {name}s", _token_axis(study), y, layers, key="outputs", height=130)


def calls_table(run: Simulation) -> tuple[list[str], list[str], Array]:
    """The modules, the operators, and how often each module called each."""
    rows = {layer: None for layer, _ in run.calls}
    layers, operators = list(rows), list(run.simulated)
    counts = [[run.calls[layer, operator] for operator in operators] for layer in layers]
    return layers, operators, np.array(counts, int).reshape(len(layers), len(operators))


@picture.register
def simulation_picture(result: Simulation, layer: str | None = None) -> Picture:
    """`layer` is a module to outline."""
    findings = what_ifs(result.notes)
    if result.changes:
        findings[counted(len(result.changes), "note")] = " ".join(result.changes)
    sentence = (
        f"{counted(result.calls.total(), 'call')} of {result.model} on {result.settings.where}."
    )
    banner = Banner("note", "Simulated:", sentence, findings, result.summary)
    panels = [_simulated(result, layer)] if result.calls else []
    caption = "Each mark is a module's calls of one operator. Views and copies are not counted."
    return Picture([[*panels, _on_the_host(result)]], caption, banner=banner)


def _simulated(run: Simulation, picked: str | None) -> Panel:
    layers, operators, counts = calls_table(run)
    formats = list(dict.fromkeys([None, *run.formats.values()]))
    colors = [style.SERIES[number % len(style.SERIES)] for number in range(len(formats))]
    looks = [Style(x, name or "the model's type") for x, name in zip(colors, formats, strict=True)]
    kinds = np.array([1 + formats.index(run.formats.get(layer)) for layer in layers])
    x = Axis("operator", ticks={place + 0.5: name for place, name in enumerate(operators)})
    cells = Heatmap(np.where(counts > 0, kinds[:, None], 0), [_IDLE, *looks])
    drawn = [cells, *_outline(layers, picked, len(operators))]
    return Panel("Simulated", x, module_axis(layers), drawn, key="modules", width=2, height=_HEIGHT)


def _on_the_host(run: Simulation) -> Panel:
    common = dict(run.host.most_common(_MAX_HOST_BARS))
    places = np.arange(len(common)) + 0.5
    tips = [f"{name}: {counted(count, 'call')}" for name, count in common.items()]
    boxes = Boxes(bars(places, common.values(), horizontal=True), Style(style.GREY), tips=tips)
    y = Axis("", (0, _MAX_HOST_BARS), index=True, ticks=dict(zip(places, common, strict=True)))
    x = Axis("calls", (0, 1.05 * max(common.values(), default=1)))
    return Panel("On the host", x, y, [boxes], key="host", height=_HEIGHT)
