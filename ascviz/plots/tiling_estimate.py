"""An Estimate: each pipe's time, and the time at each determinism level."""

from ..planner import PIPES, Estimate
from ..render import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Axis,
    Boxes,
    Layer,
    Panel,
    Picture,
    Rules,
    Style,
    Text,
    bars,
)
from .dispatch import picture

LEVELS = ("0 off", "1 deterministic", "2 strong", "3 batch")


@picture.register
def estimate_picture(result: Estimate) -> Picture:
    return Picture(
        [estimate_panels(result)],
        "Pipes run side by side, so only shortening the longest helps. A gap between it and the "
        "whole task is start-up, or pipes waiting on a single buffer. These are a model's times.",
    )


def estimate_panels(e: Estimate) -> list[Panel]:
    per_cycle, unit = _unit(e)
    total, times = e.cycles * per_cycle, [e.pipe_cycles[pipe] * per_cycle for pipe in PIPES]
    limiting = PIPES.index(e.bottleneck)
    pipes: list[Layer] = [
        Boxes(bars(range(4), times, horizontal=True), Style(BLUE, "busy")),
        Boxes(bars([limiting], [times[limiting]], horizontal=True), Style(ORANGE, "bottleneck")),
        Rules([total], style=Style(INK, "whole task", dashed=True)),
    ]
    totals = [cycles * per_cycle for cycles in e.level_cycles]
    levels: list[Layer] = [Boxes(bars(range(4), totals, horizontal=True), Style(GREY))]
    prices = [f"{price - 1:+.0%}" for price in e.prices]
    return [
        _bar_panel(f"Estimate: {e.headline}", unit, PIPES, pipes, list(map(_short, times)), total),
        _bar_panel("Price of each determinism level", unit, LEVELS, levels, prices, max(totals)),
    ]


def estimate_table(e: Estimate) -> list[list[str]]:
    per_cycle, unit = _unit(e)
    times = [e.cycles, *(e.pipe_cycles[pipe] for pipe in PIPES)]
    names = [f"{pipe} (bottleneck)" if pipe == e.bottleneck else pipe for pipe in PIPES]
    return [
        ["Matmul API estimate", "whole task", *names, "level 1", "level 2", "level 3"],
        [
            unit,
            *(_short(cycles * per_cycle) for cycles in times),
            *(f"{price - 1:+.0%}" for price in e.prices[1:]),
        ],
    ]


def _unit(e: Estimate) -> tuple[float, str]:
    """What one cycle is worth, and in what."""
    if e.total_us is None:
        return e.relative / e.cycles, "time over that at peak rate"
    return e.total_us / e.cycles, "time (µs)"


def _short(time: float) -> str:
    return f"{time:,.0f}" if time >= 100 else f"{time:.3g}"


def _bar_panel(
    title: str,
    unit: str,
    names: tuple[str, ...],
    layers: list[Layer],
    labels: list[str],
    longest: float,
) -> Panel:
    texts = [
        Text(longest, row, text, align="left", shift=(7, 0)) for row, text in enumerate(labels)
    ]
    y = Axis("", (-0.6, len(names) - 0.4), index=True, ticks=dict(enumerate(names)))
    return Panel(title, Axis(unit, (0, 1.22 * longest)), y, [*layers, *texts], height=88)
