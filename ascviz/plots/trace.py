"""One output's history, or two side by side: K order, running sum, errors and bits."""

from collections.abc import Sequence

import numpy as np

from ..errors import AscvizError, check_int
from ..hardware import Array, cast, to_float64, ulp_distance
from ..render import (
    Axis,
    Banner,
    Layer,
    Line,
    Panel,
    Picture,
    Points,
    Rules,
    Style,
    style,
    value_text,
)
from ..sim import Step, Trace
from .bits import bits_panel
from .dispatch import picture
from .levels import arithmetic_findings

_KINDS = {"group": "Cube group", "add": "ordered add", "convert": "Fixpipe", "atomic": "atomic add"}


@picture.register
def trace_picture(
    result: Trace,
    other: Trace | None = None,
    step: int | None = None,
    labels: Sequence[str] = ("first", "second"),
) -> Picture:
    """`other` is a second trace to compare. The bits are those after `step`, or the outputs'."""
    traces = [result] if other is None else [result, check_other(other)]
    names = labels[:2] if other else ["simulated"]
    last = max(len(trace.steps) for trace in traces) - 1
    step = last if step is None else check_int("step", step, 0, last)
    parting = result.first_difference(other) if other else None
    marks = [Rules(x=[step], style=Style(style.INK, "step shown", width=1, dashed=True))]
    if parting is not None:
        marks.append(Rules(x=[parting], style=Style(style.PINK, "first difference", width=2)))

    # The second is thinner, so that the first shows wherever the two coincide.
    looks = [
        Style(style.SKY, names[0], width=4) if other else Style(style.BLUE),
        Style(style.RED, names[-1], width=1.3),
    ]
    visits, sums, errors = list[Layer](), list[Layer](), list[Layer]()
    for trace, look in zip(traces, looks, strict=False):
        steps = np.arange(len(trace.steps))
        visits.append(Line(*_visits(trace), look))
        sums.append(Line(steps, trace.running_sum, look))
        errors.append(Points(steps, trace.errors, Style(look.color), size=2 + look.width))
    panels = [
        Panel(
            title,
            Axis("step", (-0.02 * last - 0.5, 1.02 * last + 0.5)),
            Axis(unit),
            [*marks, *layers],
            key=key,
            height=170,
        )
        for key, title, unit, layers in (
            ("k", "K in the order visited", "K index", visits),
            ("sum", "Running sum", "value", sums),
            ("error", "Error added by each rounding", "error", errors),
        )
    ]
    heading = _comparison(result, other, names, parting) if other else result.summary
    return Picture(
        [panels, [_bits(traces, names, step, last)]],
        "Each step is one rounding. The sum starts afresh with each partial sum, and its errors "
        "grow with its size. Partial sums are combined in the last steps.",
        table=[
            ["", "step", "operation", "core", "K", "added", "sum", "error"],
            *([name, *step_cells(trace, step)] for name, trace in zip(names, traces, strict=True)),
        ],
        heading=heading,
        banner=Banner.of(heading, findings=arithmetic_findings(result.launch.kernel)),
    )


def check_other(other: object) -> Trace:
    if not isinstance(other, Trace):
        raise AscvizError(f"other must be a result of av.trace, not a {type(other).__name__}.")
    return other


def step_cells(trace: Trace, index: int) -> list[str]:
    """A step's number, operation, core, K, addend, sum and error. Past the end, the last step's."""
    index = min(index, len(trace.steps) - 1)
    step = trace.steps[index]
    addend = "" if step.kind == "convert" else f"{step.addend:.9g}"
    value = value_text(_value(trace, index))
    return [
        str(index),
        _KINDS[step.kind],
        str(step.core),
        _k_text(step),
        addend,
        value,
        f"{step.error:.3g}",
    ]


def _k_text(step: Step) -> str:
    return f"{step.k[0]} to {step.k[-1]}" if step.k else ""


def _value(trace: Trace, index: int) -> np.generic:
    """The running sum after a step, in the format that holds it there."""
    step, launch = trace.steps[min(index, len(trace.steps) - 1)], trace.launch
    format = launch.adder.accumulator if step.kind in ("group", "add") else launch.out_dtype
    value: np.generic = cast([step.value], format)[0]
    return value


def _visits(trace: Trace) -> tuple[Array, Array]:
    """A stroke from each group's first K index to its last, joined where the next follows on."""
    points, expected = [], None
    for index, step in enumerate(trace.steps):
        if step.k:
            if step.k[0] != expected:
                points.append((np.nan, np.nan))
            points += [(index - 0.5, step.k[0]), (index + 0.5, step.k[-1])]
        expected = step.k[-1] + 1 if step.k else None
    x, y = np.transpose(points)
    return x, y


def _bits(traces: list[Trace], names: Sequence[str], step: int, last: int) -> Panel:
    first = traces[0]
    title = "Output" if step == last else f"Step {step}"
    if len(traces) == 2:
        values = [_value(trace, step) for trace in traces]
    elif step == last:
        values, names = (
            [first.value, cast([first.exact], first.launch.out_dtype)[0]],
            [*names, "exact"],
        )
    else:
        value, error = _value(first, step), first.steps[step].error
        unrounded = np.float64(first.steps[step].value - error)
        values, names = [value, unrounded], ["rounded", "exact"]
    if values[0].dtype != values[1].dtype:
        title, values = f"{title}, as float64", [to_float64([value])[0] for value in values]
    return bits_panel(title, names, values)


def _comparison(first: Trace, second: Trace, names: Sequence[str], parting: int | None) -> str:
    ends = [
        f"{name} gives C{list(trace.at)} = {value_text(trace.value)}"
        for name, trace in zip(names, (first, second), strict=True)
    ]
    said = " and ".join(ends)
    if first.value.dtype == second.value.dtype:
        said += f", {ulp_distance([first.value], [second.value])[0]:,.0f} ULP apart"
    for name, trace in zip(names, (first, second), strict=True):
        if trace.overflow:
            said += f"; {name} stops being finite at {trace.overflow}"
    said = said[0].upper() + said[1:]
    if parting is None:
        return f"{said}. Every step is the same."
    steps = [trace.steps[min(parting, len(trace.steps) - 1)] for trace in (first, second)]
    doing = [
        f"{_KINDS[step.kind]} " + (f"of K {_k_text(step)}" if step.k else f"from core {step.core}")
        for step in steps
    ]
    how = " against ".join(doing)
    if doing[0] == doing[1]:
        how = f"the same {doing[0]} leaves {steps[0].value:.9g} and {steps[1].value:.9g}"
    return f"{said}. They first part at step {parting}: {how}."
