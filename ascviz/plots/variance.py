"""Run-to-run variance, with determinism off and on."""

from dataclasses import replace

import numpy as np

from ..errors import check_pair
from ..hardware import bits_of
from ..render import (
    Axis,
    Banner,
    Boxes,
    Panel,
    Picture,
    Style,
    Text,
    bars,
    hex_text,
    style,
    value_text,
)
from ..schedule import Determinism
from ..studies.variance import Variance
from ..wording import counted
from .dispatch import picture
from .levels import core_outlines, level_title, off_and_on, picked, study_banner, ulp_map

SHOWN_RUNS = 10
_BINS = np.array([0, 1, 2, 4, 16, 256, 4096])
_BIN_NAMES = ("0", "1", "2+", "4+", "16+", "256+", "4096+")


def widest(study: Variance) -> tuple[int, int]:
    """The element that moves most with determinism off."""
    spread = off_and_on(study, Determinism.DETERMINISTIC)[0].spread_ulp
    row, col = np.unravel_index(spread.argmax(), spread.shape)
    return int(row), int(col)


@picture.register
def variance_picture(
    result: Variance, at: tuple[int, int] | None = None, pool: str = "largest", cured: bool = False
) -> Picture:
    """`at` is the element whose runs are listed: by default, the one that moves most.

    They are the runs with determinism off, or with `cured` those with it on.
    """
    off, on = off_and_on(result, Determinism.DETERMINISTIC)
    row, col = widest(result) if at is None else check_pair("at", at, off.spread_ulp.shape)
    maps = [
        Panel(
            level_title(study.launch, study.distinct),
            Axis("column of C"),
            Axis("row of C"),
            [
                ulp_map(study.spread_ulp, "spread over the runs (ULP)", pool),
                core_outlines(study.launch.schedule),
                *picked([row], col),
            ],
            key=key,
            link="C",
            height=220,
        )
        for key, study in (("off", off), ("on", on))
    ]
    return Picture(
        [maps, [_histogram(off, on), _arrivals(on if cured else off, row, col)]],
        "Both sides add the same partial sums; the left adds them as they arrive. The widest "
        "spreads are in outputs near zero, where large partial sums cancel and one ULP is tiny."
        if off.distinct > 1
        else "Nothing moves. It takes three or more K slices, added atomically in a float type.",
        banner=_banner(result, on),
    )


def _banner(study: Variance, on: Variance) -> Banner:
    launch = study.launch
    runs = f"{counted(study.runs, 'run')} on a simulated {launch.chip}"
    banner = study_banner(runs, study.distinct, on.launch.level, launch.kernel, study.summary)
    if study.distinct == 1 and study.reason is None:
        return replace(banner, tone="inconclusive", label="Bits could differ:")
    return banner


def _histogram(off: Variance, on: Variance) -> Panel:
    layers = []
    for study, shift, look in (
        (off, -0.2, Style(style.RED, "determinism off")),
        (on, 0.2, Style(style.BLUE, "determinism on")),
    ):
        counts = np.histogram(study.spread_ulp, [*_BINS, np.inf])[0]
        used = np.flatnonzero(counts)
        tips = [f"{counts[at]:,} elements ({counts[at] / counts.sum():.2%})" for at in used]
        layers.append(Boxes(bars(used + shift, counts[used], 0.38), look, tips=tips))
    return Panel(
        "How far the elements move",
        Axis("spread (ULP)", (-0.6, len(_BINS) - 0.4), ticks=dict(enumerate(_BIN_NAMES))),
        Axis("elements", (0.5, 2 * off.spread_ulp.size), log=True),
        layers,
        key="histogram",
        height=170,
    )


def _arrivals(study: Variance, row: int, col: int) -> Panel:
    element = study.element(row, col)
    orders = element.orders[:SHOWN_RUNS]
    runs, turns = orders.shape
    endings = [f"run {run} ends at {value_text(element.values[run])}" for run in range(runs)]
    layers: list[Boxes | Text] = []
    for term, (core, value) in enumerate(zip(element.cores, element.terms, strict=True)):
        places = np.argwhere(orders == term)
        cells = [(turn + 0.03, run + 0.06, turn + 0.97, run + 0.94) for run, turn in places]
        adds = f"K slice {term} from core {core} adds {value_text(value)}"
        tips = [f"{adds}\n{endings[run]}" for run, _ in places]
        texts = [f"core {core}" if turns <= 6 else str(core)] * len(cells)
        layers.append(Boxes(cells, Style(style.core_color(term)), texts=texts, tips=tips))
    if not turns:
        layers.append(Text(0.5, runs / 2, "No atomic adds: one fixed order", style.MUTED))
    distinct = len(np.unique(bits_of(element.values)))
    patterns = f"{distinct} bit patterns" if distinct > 1 else "one bit pattern"
    results = {run + 0.5: f"run {run}  {hex_text(element.values[run])}" for run in range(runs)}
    return Panel(
        f"C[{row}, {col}] at level {study.launch.level:d}: {patterns}",
        Axis(
            "partial sums in order of arrival, by core",
            (0, turns or 1),
            index=True,
            ticks={turn + 0.5: str(turn + 1) for turn in range(turns)},
        ),
        Axis("", (0, runs), index=True, ticks=results),
        layers,
        key="arrivals",
        height=170,
    )
