"""What the variance and consistency views share: the choice of operator, and its study."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from ..errors import check_choice, check_int
from ..ops import OperatorVariance
from ..plots.operator_studies import without_and_with_cure
from ..render import describe, value_text
from .base import Expression, Given, Problem, Spot, controls
from .base.problem import DEFAULTS
from .operator_cases import CaseSettings, OperatorCase
from .trace import TracingView

MATMUL = "matmul"
# The shared settings that the other operators' cases follow.
_FOLLOWED = ("chip", "data", "seed")


class StudyView(TracingView):
    """A study of the shared matmul, of another operator's case, or one that the user brought.

    A subclass has the matmul's part. For any other operator, a click picks the output whose trees
    of adds are drawn, and opens its traces if it has any.

    Attributes:
        at: The picked place in the study's map.
    """

    cases: ClassVar[Mapping[str, OperatorCase]]
    folds: Sequence[str] = tuple(DEFAULTS)

    def __init__(
        self,
        problem: Problem | None,
        result: object,
        operator: str,
        first: Sequence[controls.Control] = (),
        own: Sequence[controls.Control] = (),
    ) -> None:
        self.at: tuple[int, int] | None = None
        self.pool = controls.Pooling()
        self.given = None if result is None else Given("study", result)
        names = [MATMUL, *self.cases]
        self.operator = controls.choice(
            "Operator", names, check_choice("operator", operator, names)
        )
        self.operator.observe(self.operator_changed, "value")
        knobs = dict.fromkeys(case.knob for case in self.cases.values())
        self.knobs = {knob: controls.slider(*knob) for knob in knobs if knob}
        self._settings = [self.operator, *first, *self.knobs.values(), *own]
        if self.given:
            self.shares = ()
        self.operator_changed()
        super().__init__(
            problem, [*self.knobs.values(), *own], first=[self.operator, *first], more=[self.pool]
        )

    @classmethod
    def of_operator(cls, operator: object, **settings: Any) -> Self:
        """The view on the first of an operator's cases."""
        name = next(name for name, case in cls.cases.items() if case.operator is operator)
        return cls(Problem(**settings), None, name).owning_problem()

    @property
    def case(self) -> OperatorCase | None:
        """The chosen operator's case. None for the matmul."""
        return self.cases.get(self.operator.value)

    def operator_changed(self, _change: object = None) -> None:
        self.at = None

    def case_call(self, case: OperatorCase, across: str, **more: Any) -> Expression:
        knob = self.knobs[case.knob].value if case.knob else 0
        seed = check_int("seed", self.problem.seed, 0)
        settings = CaseSettings(self.problem.chip, self.problem.data, seed, knob)
        return case.call(settings, across, **more)

    def hides(self) -> Collection[controls.Control]:
        if self.given:
            return self._settings
        case = self.case
        hidden = [slider for knob, slider in self.knobs.items() if not case or knob != case.knob]
        shared = self.problem.controls
        return hidden + [shared[name] for name in shared if case and name not in _FOLLOWED]

    def options(self) -> dict[str, Any]:
        if self.at and np.greater_equal(self.at, self.map_shape).any():
            self.at = None
        return {"at": self.at, "pool": self.pool.value}

    @property
    def map_shape(self) -> tuple[int, ...]:
        """The rows and columns of the study's maps."""
        study = self.result
        if hasattr(study, "spread_ulp"):
            return tuple(study.spread_ulp.shape)
        return len(study.classes), study.outputs.shape[1]

    def hover(self, spot: Spot) -> str:
        if spot.panel.link != "outputs" or spot.index is None:
            return spot.text
        study: Any = without_and_with_cure(self.result)[spot.panel.key == "on"]
        if isinstance(study, OperatorVariance):
            return spread_text(study, "output ", spot)
        first, case = study.pair((spot.row, spot.col))
        at = study.classes[spot.row], spot.col
        distance = f"{study.class_ulp[at]:,.0f} ULP from {first.label}"
        return f"{case.label}, output {spot.col}: {distance}\n{describe(study.outputs[at])}"

    def click(self, spot: Spot) -> None:
        if spot.panel.link == "outputs":
            self.at = spot.row, spot.col
            self.refresh()
        super().click(spot)

    def traces(self, spot: Spot) -> Mapping[str, Expression]:
        """Only an operator that is one product of the Cube has traces."""
        if spot.panel.link != "outputs" or self.at is None:
            return {}
        study, call = without_and_with_cure(self.result)[spot.panel.key == "on"], self.call()
        if study is not self.result:
            call = call.method("at_level", study.context.level)
        pair = call.method("pair", self.at)
        traces = {
            case.label: pair.item(number).method("trace")
            for number, case in enumerate(self.evaluator.run(pair))
        }
        return traces if all(self.evaluator.run(list(traces.values()))) else {}


def spread_text(study: Any, name: str, spot: Spot) -> str:
    """How far one output of a variance study moves."""
    at = spot.row, spot.col
    if not study.spread_ulp[at]:
        return f"{name}{list(at)} in every run\n{describe(study.low[at])}"
    low, high = value_text(study.low[at]), value_text(study.high[at])
    return f"{name}{list(at)} spreads over {study.spread_ulp[at]:,.0f} ULP\nfrom {low} to {high}"
