"""Views for a port: one matmul on two chips, and the check of a list of APIs."""

from collections.abc import Mapping, Sequence
from typing import Any

import ipywidgets as ipw

from ..hardware import CHIPS, DEFAULT_CHIP, Chip, format_of, get_chip
from ..hardware.support import KIRINS
from ..sim import trace
from ..studies.porting import ChipComparison, PortReport, check_port, compare_chips
from .base import Call, Expression, Given, Problem, ResultView, Spot, View, controls, view_of
from .trace import TracingView

# With the default operands, this puts a few per cent of C past the range of half.
OVERFLOWING_SCALE = 9
SETTINGS = ("kernel", "bias", "determinism", "seed")
EXAMPLE_USES = "DataCopy bfloat16_t\nLoadData half\nMmad float\nCast half\nbias half\nSetHF32Mode"


class ChipsView(TracingView):
    """One matmul on two chips. Scale A to find where a half accumulator overflows.

    Args:
        problem: The matmul. By default the view has its own.
        chip: The chip on the right.
        result: A comparison to start from, in place of a problem.
    """

    title = "Two chips"
    shares: Sequence[str] = ("dtype", "k")
    folds = ("m", "n", "data", "seed")

    def __init__(
        self,
        problem: Problem | None = None,
        chip: Chip | str = "KirinX90",
        result: ChipComparison | None = None,
    ) -> None:
        chips = [side.chip for side in result.sides] if result else [DEFAULT_CHIP, get_chip(chip)]
        self._given = result and Given("comparison", result).attribute("arguments")
        if result:
            self.shares = ()
        self.left, self.right = (
            controls.choice(label, _chips_with(start), start)
            for label, start in zip(("Left", "Right"), chips, strict=True)
        )
        exponent = result.arguments["scale_a"] if result else OVERFLOWING_SCALE
        self.scale = controls.slider("Scale A by 2^", exponent, -12, 12, tip="Floats only")
        super().__init__(problem, first=[self.left, self.right, self.scale])

    def call(self) -> Expression:
        settings: dict[str, Any] = {}
        if self._given:
            a, b = self._given.item("a"), self._given.item("b")
            settings = {name: self._given.item(name) for name in SETTINGS}
        else:
            a, b = self.problem.operands()  # type: ignore[assignment]
        operand = format_of(self.evaluator.run(a))
        self.scale.disabled = operand.is_integer or bool(operand.element)
        settings["scale_a"] = self.scale.value or None
        return Call(compare_chips, a, b, chips=(self.left.value, self.right.value), **settings)

    def traces(self, spot: Spot) -> Mapping[str, Expression]:
        if spot.panel.link != "error" or spot.index is None:
            return {}
        sides, traces = self.call().named("result").attribute("sides"), {}
        for number, place in enumerate(("left", "right")):
            arguments = sides.item(number).attribute("arguments").named(place)
            keywords = {name: arguments.item(name) for name in ("a", "b", *SETTINGS)}
            label = f"{self.result.sides[number].chip} ({place})"
            traces[label] = Call(trace, **keywords, at=(spot.row, spot.col))
        return traces


def _chips_with(own: Chip) -> dict[str, Chip]:
    """Every chip by family, and one of the user's own making."""
    listed = {label: CHIPS[name] for label, name in controls.chips().items()}
    return listed if own in listed.values() else listed | {own.name: own}


class PortView(View):
    """Type the APIs that a kernel calls, one on each line with its type, and see what breaks."""

    title = "Port to Kirin"

    def __init__(self, uses: str = EXAMPLE_USES, chip: Chip | str | None = None) -> None:
        area = ipw.Textarea(uses, description="API and type, one a line", rows=4)
        self.uses = controls.dress(area, 320)
        targets = {"both": None} | {each.name: each.name for each in KIRINS}
        self.chip = controls.choice("Kirin", targets, chip and get_chip(chip).name)
        super().__init__(own=[self.uses, self.chip])

    def call(self) -> Expression:
        return Call(check_port, self.uses.value, chip=self.chip.value)


@view_of.register
def _(result: ChipComparison) -> View:
    return ChipsView(result=result)


@view_of.register
def _(chip: Chip, **settings: Any) -> View:
    return ChipsView(Problem(**settings), chip).owning_problem()


@view_of.register
def _(report: PortReport) -> View:
    if not report.uses:
        return ResultView(report)
    return PortView("\n".join(report.uses), report.chips[0] if len(report.chips) == 1 else None)
