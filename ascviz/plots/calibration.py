"""A probe's evidence: where the device loses a small term, beside where the model does."""

from dataclasses import fields

import numpy as np

from ..hardware import Array
from ..render import INK, ORANGE, RED, SKY, Axis, Boxes, Layer, Panel, Picture, Points, Style, bars
from ..sim import Arithmetic
from ..studies.probe import LOST_GAP, TOPICS, Calibration, alternatives
from .dispatch import picture

DEVICE, MODEL = Style(INK, "device"), Style(ORANGE, "model")
EQUAL, DIFFERENT = Style(SKY, "equal to the model"), Style(RED, "different")
FATES = Axis("small term", (-0.5, 1.5), ticks={0: "lost", 1: "kept"})
# Neighbours to show at least, which keeps their marks apart.
SHOWN = 40


@picture.register
def _(result: Calibration) -> Picture:
    model = result.closest.arithmetic
    assert isinstance(model, Arithmetic)
    table = [["setting", "fitted" if result.fits else "closest (does not fit)", "left open"]]
    for name in (field.name for field in fields(model)):
        table.append(
            [name, str(getattr(model, name)), alternatives(result.undecided.get(name, ()))]
        )
    return Picture(
        [[_groups(result, model), _alignment(result)], [_agreement(result)]],
        "Each dot is big + small - big. On the left, the small term's fate changes where a group "
        "ends between k and k + 1. On the right, it is lost once it lies below the bits that the "
        "adder keeps. Where the model fits, every dot sits in its ring.",
        table=table,
    )


def _groups(result: Calibration, model: Arithmetic) -> Panel:
    numbers, products = _experiments(result, "group")
    places = np.array([result.suite.terms[number][0][1] for number in numbers])
    is_last = np.abs(products).argmin(axis=1) == 2
    # Of the two orders of terms, show the one whose outcome depends on the group.
    chosen = is_last if (model.align_bits or LOST_GAP) < LOST_GAP else ~is_last
    chosen &= places <= max(SHOWN, 2 * (model.group or 1) + 4)
    layers = _fates(result, places[chosen], numbers[chosen], products[chosen])
    return Panel("Group size", Axis("K index k"), FATES, layers, key="group", height=110)


def _alignment(result: Calibration) -> Panel:
    numbers, products = _experiments(result, "alignment")
    gaps = np.log2(np.abs(products).max(axis=1) / np.abs(products).min(axis=1))
    layers = _fates(result, gaps, numbers, products)
    return Panel("Alignment", Axis("big / small (bits)"), FATES, layers, key="align", height=110)


def _experiments(result: Calibration, topic: str) -> tuple[Array, Array]:
    """A topic's experiments by number, and the three products of each."""
    numbers = np.flatnonzero(result.suite.topics == TOPICS.index(topic))
    factors = np.reshape([result.suite.terms[number][1] for number in numbers], (-1, 3, 2))
    return numbers, factors.prod(axis=2)


def _fates(result: Calibration, x: Array, numbers: Array, products: Array) -> list[Layer]:
    """At each x, whether any experiment gave back its small term."""
    places, small = np.unique(x), np.abs(products).min(axis=1)
    model, device = (
        np.isin(places, x[values[numbers] == small]).astype(float)
        for values in (result.predictions, result.answers)
    )
    return [
        Points(places, model, MODEL, size=9, fill=False),
        Points(places, device, DEVICE, size=4),
    ]


def _agreement(result: Calibration) -> Panel:
    counts = result.agreement
    places = np.arange(len(counts)) + 0.5
    shares = np.array([100 * same / total for same, total in counts.values()])
    texts = [f"{same:,} of {total:,}" for same, total in counts.values()]
    layers = [Boxes(bars(places, shares, horizontal=True), EQUAL, texts=texts, tips=texts)]
    if (wrong := shares < 100).any():
        rest = bars(places, 100 - shares, start=shares, horizontal=True)
        layers.append(Boxes(rest[wrong], DIFFERENT))
    y = Axis(
        "", (0, len(counts)), index=True, ticks=dict(zip(places.tolist(), counts, strict=True))
    )
    x = Axis("share of results (%)", (0, 100))
    return Panel("Agreement, by kind of input", x, y, layers, key="fit", height=20 * len(counts))
