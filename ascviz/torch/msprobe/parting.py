"""Following one rank through two dumps, to where they part by more than rounding."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .calls import DumpedCall, DumpedTensor, NotJudged, common_tensors, leaves, tensors_in
from .differences import HIDDEN, TensorDifference, difference
from .findings import CallVerdict
from .judging import Judged, summarised

Judges = Sequence[Callable[[], Judged]]

# Rounding differences grow from call to call, but not this many times over in one.
GROWTH = 8
# Two roundings of one value, or of its statistics, are up to a step apart: two units and a margin.
_UNITS = 2.5
# Their arguments after the first are weights.
_WEIGHTED = "linear", "embedding", "layer_norm", "rms_norm", "npu_rms_norm"
_TIPPED = "rounding has tipped a choice, such as a token or an expert, and the runs go apart"


@dataclass
class Trail:
    """What has been seen of a rank so far.

    Attributes:
        drift: The largest difference that was put down to rounding.
        weight_drift: The same up to this step's start, by which training moves weights apart.
    """

    drift: float = 0
    weight_drift: float = 0
    has_parted: bool = False

    def next_step(self) -> None:
        self.weight_drift = self.drift

    def follow(
        self, blank: CallVerdict, call: DumpedCall, other: DumpedCall, judges: Judges
    ) -> CallVerdict:
        """The verdict on a pair of calls. `judges` judge each against its own inputs."""
        if call.direction == "backward" and not call.is_module and _form(call) != _form(other):
            # msprobe hooks a function's last autograd node, which a no-op shares with another call.
            return blank.unjudged(NotJudged("the dumps recorded different steps of its gradient"))
        outputs = _differences({"output": call.outputs}, {"output": other.outputs})
        if not tensors_in([call.outputs, other.outputs]):
            outputs = _differences(call.inputs, other.inputs)  # An assignment returns nothing.
        if not outputs:
            return blank.unjudged(NotJudged("the two dumps have no output of it in common"))
        blank = replace(blank, error=max(x.size for x in outputs.values()))
        if not blank.error:
            if all(x.is_certain for x in outputs.values()):
                return replace(blank, verdict="rounding", detail="the outputs are the same")
            return blank.unjudged(NotJudged("equal statistics do not show that tensors are equal"))
        found = self._explained(blank, call, other, outputs, judges)
        if found.verdict == "fault" or found.detail == _TIPPED:
            self.has_parted = True
        elif not self.has_parted:
            self.drift = max(self.drift, *(x.size if x.unit else 0 for x in outputs.values()))
        return found

    def _explained(
        self,
        blank: CallVerdict,
        call: DumpedCall,
        other: DumpedCall,
        outputs: dict[str, TensorDifference],
        judges: Judges,
    ) -> CallVerdict:
        def parted(cause: str, detail: str) -> CallVerdict:
            if self.drift and not all(x.is_certain for x in outputs.values()):
                detail += "; statistics can hide a difference that began a few calls earlier"
            return replace(blank, verdict="fault", cause=cause, detail=detail)

        def doubted(detail: str) -> CallVerdict:
            return replace(blank, verdict="inconclusive", detail=detail)

        sides = _each_judged(judges)
        for name, side in zip(("first", "second"), sides, strict=True):
            if side and side.diagnosis.verdict == "fault":
                own = summarised(blank, side.diagnosis)
                return replace(own, detail=f"in the {name} dump, {own.detail}", error=blank.error)
        if self.has_parted:
            return blank.unjudged(NotJudged("the dumps had parted before it"))
        inputs = _differences(call.inputs, other.inputs)
        for name, gap in inputs.items():
            is_weight = _is_weight(call, name)
            if _is_beyond(gap, self.weight_drift if is_weight else self.drift, not is_weight):
                said = f"its {name} {_differs(gap)}"
                if is_weight:
                    return parted("weights", said)
                return parted("inputs", f"{said} already: look at the code before it")
        level = max([self.drift, *(x.size for x in inputs.values())])
        name, gap = max(outputs.items(), key=lambda each: each[1].size)
        has_jumped = any(_is_beyond(x, level) for x in outputs.values())
        if changed := _changed_argument(call, other, sides):
            if has_jumped:
                return parted("arguments", changed)
            return doubted(changed)
        if level and any(x.size and not x.unit for x in outputs.values()):
            return doubted(_TIPPED)
        if all(side and side.diagnosis for side in sides):
            return replace(blank, verdict="rounding", detail="each is right for its own inputs")
        if has_jumped:
            before = f"differences had reached {level:.2g}" if level else "nothing differed before"
            return parted("unknown", f"its {name} {_differs(gap)}, and {before}")
        if not self.drift and all(x.dtype == y.dtype for x, y in _pairs(call, other)):
            return doubted(
                f"its {name} {_differs(gap)}, as rounding or a small fault could make it"
            )
        return blank.unjudged(NotJudged("its difference is of rounding's size, which is no proof"))


def _differences(first: Any, second: Any) -> dict[str, TensorDifference]:
    return {path: difference(*pair) for path, pair in common_tensors(first, second).items()}


def _form(call: DumpedCall) -> list[tuple[tuple[int, ...], bool]]:
    """Each output's shape, and whether it has an input's type."""
    types = {x.dtype for x in tensors_in(call.inputs)}
    return [(x.shape, x.dtype in types) for x in tensors_in(call.outputs)]


def _pairs(call: DumpedCall, other: DumpedCall) -> Iterable[tuple[DumpedTensor, DumpedTensor]]:
    return common_tensors(call.outputs, other.outputs).values()


def _each_judged(judges: Judges) -> list[Judged | None]:
    sides: list[Judged | None] = []
    for judge in judges:
        try:
            sides.append(judge())
        except NotJudged:
            sides.append(None)
    return sides


def _is_weight(call: DumpedCall, path: str) -> bool:
    is_later_input = path.startswith("input") and path != "input 0"
    is_weighted = call.name in _WEIGHTED and call.direction == "forward"
    return path.startswith("parameter") or (is_weighted and is_later_input)


def _is_beyond(gap: TensorDifference, level: float, was_computed: bool = True) -> bool:
    """Whether a difference is more than rounding makes of differences of this level."""
    if not gap.unit:
        return gap.size > 0
    # Values show the roundings of a module's many steps. Statistics average them out.
    own = GROWTH * gap.unit if gap.is_certain and was_computed else _UNITS * gap.unit
    return gap.size > own + GROWTH * level


def _differs(gap: TensorDifference) -> str:
    if gap.size == float("inf"):
        return "differs in shape, or in having inf or NaN"
    return f"{'differs' if gap.is_certain else 'has statistics that differ'} by {gap.size:.2g}"


def _changed_argument(call: DumpedCall, other: DumpedCall, sides: list[Judged | None]) -> str:
    """A number or a switch that the two calls were given differently, in words."""
    others = dict(leaves(other.inputs))
    for path, value in leaves(call.inputs):
        pair: list[Any] = [value, others.get(path)]
        is_numbers = all(isinstance(x, int | float) for x in pair)
        if is_numbers and abs(pair[0] - pair[1]) > 0 and max(pair) > HIDDEN:
            return f"its {path} is {pair[0]!r} in the first dump and {pair[1]!r} in the second"
    first, second = (side.fitting_eps if side else () for side in sides)
    if first and second and not set(first) & set(second):
        return f"it fits eps={first[0]:g} in the first dump and {second[0]:g} in the second"
    return ""
