"""The L0C occupancy view: click a base block, legal or not, and see what it fills."""

from typing import Any

from ..errors import AscvizError
from ..planner import SIZES
from ..plots import Heatmap
from .base import Expression, Problem, Spot, View, controls
from .base.problem import DEFAULTS

_CHOICES = ("base_m", "base_n", "base_k", "db_l0c")


class OccupancyView(View):
    """L0C as fractals, a bar for each buffer, and the map of base blocks to choose from."""

    title = "L0C occupancy"
    hint = "Click the map to try a base block."
    shares = ("chip", "dtype", *_CHOICES)
    folds = tuple(name for name in DEFAULTS if name not in ("data", "seed"))

    def __init__(self, problem: Problem | None = None) -> None:
        label = "Back to my tiling" if problem and problem.own.tiling else "Let the planner choose"
        self.automatic = controls.button(label, lambda: self.problem.set(**dict.fromkeys(_CHOICES)))
        super().__init__(problem, [self.automatic])

    def call(self) -> Expression:
        self.automatic.disabled = not any(getattr(self.problem, name) for name in _CHOICES)
        if self.problem.own.schedule:
            raise AscvizError("A Schedule states no buffers. Pass a Tiling to see what it fills.")
        return self.problem.plan()

    def options(self) -> dict[str, Any]:
        names = "schedule", "k_shift", "cores", "base_k", "db_l0c"
        given = {name: value for name in names if (value := getattr(self.problem, name))}
        return {"view": "occupancy", **given}

    def hover(self, spot: Spot) -> str:
        if spot.panel.key == "l0c":
            use = self.result.occupancy()["L0C"]
            return f"{use}\n{use.formula}"
        return describe_choice(spot) or spot.text

    def click(self, spot: Spot) -> None:
        if base := choice_at(spot):
            self.problem.set(base_m=base[0], base_n=base[1])


def choice_at(spot: Spot) -> tuple[int, int] | None:
    """The (baseM, baseN) under the pointer, if it is on the map."""
    if spot.panel.key != "choices" or not isinstance(spot.index, tuple):
        return None
    return int(SIZES[spot.index[0]]), int(SIZES[spot.index[1]])


def describe_choice(spot: Spot) -> str:
    base, cells = choice_at(spot), spot.layer
    if base is None or not isinstance(cells, Heatmap):
        return ""
    broken = [style.label for style, mask in cells.blanks.items() if mask[spot.index]]
    verdict = broken[0] if broken else f"legal, {cells.values[spot.index]:.2f} x the best time"
    return f"{base[0]} x {base[1]}: {verdict}\nClick to try it"
