"""Colours and marks that every picture shares. The hues are Okabe and Ito's colour-blind set."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..errors import check_choice

BLUE, ORANGE, GREEN, PINK = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
SKY, RED, YELLOW, GREY = "#56b4e9", "#d55e00", "#f0e442", "#8c8c8c"
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW, GREY)

# These follow the notebook's theme. Saved figures take the light values.
INK, MUTED, FAINT, PAPER = "ink", "muted", "faint", "paper"
LIGHT_THEME = {INK: "#1f2328", MUTED: "#6b7280", FAINT: "#e9ebee", PAPER: "#ffffff"}
# For a PNG in a notebook, which has to be legible on a light page and on a dark one.
ANY_THEME = {INK: "#737b86", MUTED: "#7a828d", FAINT: "#80889030", PAPER: "#ffffff00"}

RAMPS = {
    "viridis": "#440154 #472d7b #3b528b #2c728e #21918c #28ae80 #5ec962 #addc30 #fde725",
    "heat": "#fde9a0 #fdbf5c #f58b3c #dd5132 #a82448 #661a5e",
    "diverging": "#1f5fa6 #5aa2cf #b9d9ea #f4f1ec #f9c9a3 #e58445 #b2400e",
}
HATCHES = ("", "/", "\\", "x", ".")


@dataclass(frozen=True)
class Style:
    """How a layer, or a kind of cell, looks.

    Attributes:
        color: "#rrggbb", or INK, MUTED, FAINT or PAPER.
        label: Its entry in the legend. Empty for none.
        hatch: One of `HATCHES`, drawn over a fill.
        alpha: Opacity.
        width: Width of lines and outlines, in pixels.
        dashed: Whether lines and outlines are dashed.
    """

    color: str = INK
    label: str = ""
    hatch: str = ""
    alpha: float = 1.0
    width: float = 1.5
    dashed: bool = False

    def __post_init__(self) -> None:
        check_choice("hatch", self.hatch, HATCHES)


NAN = Style("#e7298a", "NaN", "x")
POSITIVE_INF = Style("#00c2a0", "+inf", "/")
NEGATIVE_INF = Style("#8f7bff", "-inf", "\\")
PADDING = Style(FAINT, "padding", "/")
ABSENT = Style(PAPER, "absent", ".")

# Paul Tol's light set. With its tints and shades, 27 cores get a colour each.
_CORE_HUES = "#77aadd #ee8866 #44bb99 #eedd88 #aa88cc #99ddff #ffaabb #aaaa00 #bbcc99"


@cache
def core_color(core: int) -> str:
    """The colour of a core in every picture. Black text is readable on all of them."""
    hues = _CORE_HUES.split()
    lap, hue = divmod(core, len(hues))
    target, share = ((0, 0.0), (255, 0.45), (0, 0.18))[lap % 3]
    return _hex(np.array(rgb(hues[hue])) * (1 - share) + target * share)


def rgb(color: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(LIGHT_THEME.get(color, color)[1:]))


@cache
def text_color(background: str) -> str:
    """A colour that can be read on `background`."""
    if background in LIGHT_THEME:
        return PAPER if background in (INK, MUTED) else INK
    return "#111111" if np.dot(rgb(background), (0.299, 0.587, 0.114)) > 130 else "#ffffff"


@cache
def ramp(name: str, steps: int) -> tuple[str, ...]:
    """Evenly spaced colours along one of `RAMPS`."""
    stops = np.array([rgb(color) for color in RAMPS[name].split()])
    places = np.linspace(0, len(stops) - 1, steps)
    channels = [np.interp(places, range(len(stops)), channel) for channel in stops.T]
    return tuple(map(_hex, np.transpose(channels)))


def _hex(channels: np.typing.NDArray[np.float64]) -> str:
    return "#" + bytes(round(channel) for channel in channels).hex()
