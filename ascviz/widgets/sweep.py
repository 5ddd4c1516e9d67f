"""The sweep view: choose a standard, and see the cheapest configuration that meets it."""

from typing import Any

from ..errors import AscvizError
from ..studies.sweep import STANDARDS, Standard, Sweep, check_standard
from .base import Expression, Given, View, controls, view_of

_FILTERS = {
    "chip": "Chip",
    "dtype": "Input",
    "accumulator": "Accumulator",
    "out_dtype": "Output",
    "split_k": "K slices",
    "determinism": "Determinism",
}
_LIMITS = (1e-6, 1e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3)


class SweepView(View):
    """A finished sweep. Its controls choose among the points, and never run any again."""

    title = "Sweep"

    def __init__(self, sweep: Sweep, standard: Standard | None = None) -> None:
        self._given = Given("sweep", sweep)
        start = sweep.standard if standard is None else check_standard(standard)
        limits = sorted({*_LIMITS, start} if isinstance(start, float) else _LIMITS)
        choices = {name: name for name in STANDARDS} | {f"row error ≤ {x:g}": x for x in limits}
        self.standard = controls.choice("Standard", choices, start, "What a point must meet")
        self.filters = {}
        done = sweep.select(status="done")
        for name, label in _FILTERS.items():
            values = {str(getattr(point, name)): getattr(point, name) for point in done}
            if len(values) > 1:
                self.filters[name] = controls.choice(label, {"all": None} | values, None)
        super().__init__(own=[self.standard, *self.filters.values()])

    def call(self) -> Expression:
        chosen = {name: x.value for name, x in self.filters.items() if x.value is not None}
        return self._given.method("select", **chosen) if chosen else self._given

    def options(self) -> dict[str, Any]:
        if not len(self.result):
            raise AscvizError("The sweep has no such point. Set one of the lists back to “all”.")
        return {"standard": self.standard.value}

    def close(self) -> None:
        super().close()
        self._given.value = None


@view_of.register
def _(x: Sweep, standard: Standard | None = None) -> View:
    return SweepView(x, standard)
