"""The tiling layout view: hover over a tile to see what it reads, and play the schedule."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import ipywidgets as ipw
import traitlets

from ..errors import check_choice
from ..hardware import get_chip, get_format
from ..planner import TCubeTiling, with_base
from ..plots import Boxes, Style, box
from ..plots.tiling import VIEWS, default_view, walk_tiling
from ..plots.tiling_layout import by_core, core_list, walk_of
from ..plots.tiling_walk import Itinerary, k_spans, runs_by_core
from ..render import INK
from ..schedule import BUILDERS, SCHEDULES, Atomic, Block, IndexRun, Schedule
from ..tiling import Tiling, retarget
from .base import (
    Call,
    Expression,
    FileBox,
    Given,
    Hover,
    Problem,
    Spot,
    View,
    controls,
    open_view,
    roles,
    view_of,
)
from .base.problem import DEFAULTS
from .base.user_inputs import INPUTS
from .occupancy import choice_at, describe_choice
from .trace import TracingView

OUTLINE = Style(INK, width=2)
LISTED_CORES = 6


class LayoutView(View):
    """What every view of a schedule has: the play control, and hovering."""

    title = "Tiling"

    def __init__(
        self, problem: Problem | None, own: Sequence[controls.Control] = (), **parts: Any
    ) -> None:
        self.walk: Itinerary | None = None
        self.step = controls.slider("Step", 0, 0, 1, tip="Where each core is at that step")
        self.step.readout = False
        self.play = ipw.Play(0, 0, 1, interval=400, show_repeat=False, tooltip="Play the schedule")
        for name in ("max", "value"):
            traitlets.link((self.step, name), (self.play, name))
        super().__init__(problem, [*own, self.step, controls.dress(self.play)], **parts)

    def refresh(self, change: object = None) -> None:
        # The play control moves the slider, which has refreshed already.
        if getattr(change, "owner", None) is not self.play:
            super().refresh()

    def follow(self, walk: Itinerary | None) -> int | None:
        """Fit the slider to a new walk, and return the step to draw."""
        self.walk, step = walk, self.step
        with step.hold_sync(), self.play.hold_sync():
            step.max = walk.steps if walk else 0
            step.disabled = self.play.disabled = not step.max
            step.description = f"Step {step.value} of {step.max}" if step.value else "All steps"
        return step.value or None

    def hover(self, spot: Spot) -> Hover | str:
        key, row, col = spot.panel.key, spot.row, spot.col
        if self.walk is None or key not in ("a", "b", "c"):
            return spot.text
        s = self.walk.schedule
        height, width = {"a": (s.m, s.k), "b": (s.k, s.n), "c": (s.m, s.n)}[key]
        if not (0 <= row < height and 0 <= col < width):
            return "Padding to whole fractals. It is computed and thrown away."
        return _tile_hover(s.tile_at(row, col)) if key == "c" else _operand_hover(s, key, row, col)


class TilingView(LayoutView, TracingView):
    """A, B and C cut into each core's blocks and base blocks, for a problem that you set."""

    shares = ("chip", "m", "n", "k", "split_k")
    folds = tuple(DEFAULTS)

    def __init__(self, problem: Problem | None = None) -> None:
        super().__init__(problem)

    def call(self) -> Expression:
        problem = self.problem
        if {"chunk", "trans_b"} & set(problem.own.keywords):
            shape = problem.m, problem.n, problem.k, problem.dtype
            return problem.kernel().method("resolve", *shape).attribute("schedule")
        return problem.own.schedule or problem.plan()

    def options(self) -> dict[str, Any]:
        if isinstance(self.result, Schedule):
            return _given(step=self.follow(walk_of(self.result)))
        problem = self.problem
        kind, k_shift, cores = problem.schedule, problem.k_shift, problem.cores
        if problem.fixes_tiling and BUILDERS[kind].deals_tiles:
            cores = self.result.used_core_num
        step = self.follow(walk_tiling(self.result, kind, k_shift, cores))
        return _given(view="layout", schedule=kind, k_shift=k_shift, cores=cores, step=step)

    def traces(self, spot: Spot) -> Mapping[str, Expression]:
        if spot.panel.key != "c" or spot.row >= self.result.m or spot.col >= self.result.n:
            return {}
        return {"this kernel": self.problem.trace((spot.row, spot.col))}


class GivenTilingView(LayoutView):
    """A tiling that you brought, or its file. Click the map of choices to try another base block.

    Where the tiling's source does not state the chip or the input type, they have controls.
    """

    def __init__(
        self,
        tiling: Tiling | str | PathLike[str],
        view: str | None = None,
        schedule: str = "matmul_api",
        k_shift: bool = False,
        *,
        chip: str | None = None,
        dtype: str | None = None,
        out_dtype: str | None = None,
        index: int | None = None,
    ) -> None:
        check_choice("view", view, (*VIEWS, None))
        check_choice("schedule", schedule, SCHEDULES)
        self._given = Given("tiling", tiling) if isinstance(tiling, Tiling) else None
        self._base: tuple[int, int] | None = None
        self._opened: Tiling | None = None
        self._view, self._out_dtype = view, out_dtype
        self.show = controls.choice("Show", VIEWS, VIEWS[0])
        chips, types = {"unknown": None} | controls.chips(), controls.with_blank("unknown", INPUTS)
        self.chip = controls.choice("Chip", chips, chip and get_chip(chip).name)
        self.dtype = controls.choice("Input", types, dtype and get_format(dtype).name)
        self.schedule = controls.choice("Schedule", SCHEDULES, schedule, "The kind of kernel")
        self.k_shift = controls.k_shift(k_shift)
        self.restore = controls.button("Back to my tiling", lambda: self._try_base(None))
        files = None
        if not self._given:
            files = FileBox([roles.TILING], "Drop a log or a tiling file, type its path, or paste")
            files.put("tiling", tiling, index=index)
        own = [self.show, self.chip, self.dtype, self.schedule, self.k_shift, self.restore]
        super().__init__(None, own, files=files)

    def call(self) -> Expression:
        stated = _given(chip=self.chip.value, dtype=self.dtype.value)
        call: Expression
        if self._given:
            call = Call(as_stated, self._given, **stated) if stated else self._given
        else:
            [call] = self.files.need("tiling", **stated, out_dtype=self._out_dtype)
        if (tiling := self.evaluator.run(call)) != self._opened:
            self.show.value = self._view or default_view(tiling)
            self._opened, self._base, self._view = tiling, None, None
        return Call(with_base, call, *self._base) if self._base else call

    def options(self) -> dict[str, Any]:
        kind = self.schedule.value
        self.k_shift.disabled = not BUILDERS[kind].shifts
        k_shift = self.k_shift.value and not self.k_shift.disabled
        walk = None
        if self.show.value == "layout":
            walk = walk_tiling(self.result, kind, k_shift, None)
        return _given(view=self.show.value, schedule=kind, k_shift=k_shift, step=self.follow(walk))

    def hides(self) -> list[controls.Control]:
        hidden = [] if self._base else [self.restore]
        if self.show.value != "layout":
            hidden += [self.step, self.play]
        if self._given:
            known = {"chip", "dtype"} - set(self._given.value.assumed)
            hidden += [getattr(self, name) for name in known if not getattr(self, name).value]
        return hidden

    def hover(self, spot: Spot) -> Hover | str:
        return describe_choice(spot) or super().hover(spot)

    def click(self, spot: Spot) -> None:
        if base := choice_at(spot):
            self._try_base(base)

    def _try_base(self, base: tuple[int, int] | None) -> None:
        self._base = base
        self.refresh()


def as_stated(t: Tiling, chip: str | None = None, dtype: str | None = None) -> Tiling:
    """A tiling with the chip or the input type, which its source left out, now stated."""
    stated = _given(chip=chip, dtype=dtype)
    moved = retarget(t, get_chip(chip or t.chip), get_format(dtype or t.dtype))
    still_open = (name for name in t.assumed if name not in stated)
    return replace(moved, guesses=tuple((name, getattr(moved, name)) for name in still_open))


class ScheduleView(LayoutView):
    """Any Schedule, your own too."""

    title = "Schedule"

    def __init__(self, schedule: Schedule) -> None:
        self._given, self._walk = Given("schedule", schedule), walk_of(schedule)
        super().__init__(None)

    def call(self) -> Expression:
        return self._given

    def options(self) -> dict[str, Any]:
        return _given(step=self.follow(self._walk))


view_of.register(Tiling, GivenTilingView)
view_of.register(Schedule, ScheduleView)


@view_of.register
def _(x: TCubeTiling, **options: Any) -> View:
    return open_view(GivenTilingView, x.tiling, **options)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value}


def _tile_hover(tile: Block) -> Hover:
    rows, cols, runs = tile.rows, tile.cols, runs_by_core(tile.sum.partials)
    lines = [f"C[{_span(rows)}, {_span(cols)}], {len(rows)} x {len(cols)}"]
    lines += [f"core {core}: K {_order(runs[core])}" for core in list(runs)[:LISTED_CORES]]
    if len(runs) > LISTED_CORES:
        lines.append(f"and {len(runs) - LISTED_CORES} more cores")
    if (count := len(tile.sum.partials)) > 1:
        how = "atomically, as they arrive" if isinstance(tile.sum, Atomic) else "in a fixed order"
        lines.append(f"{count} partial sums, added {how}")
    read = [(core, k) for core, each in runs.items() for k in k_spans(each)]
    whole = range(max(k.stop for _, k in read))
    overlays = {
        "a": [*by_core((core, box(rows, k)) for core, k in read), _outline(rows, whole)],
        "b": [*by_core((core, box(k, cols)) for core, k in read), _outline(whole, cols)],
        "c": [_outline(rows, cols)],
    }
    return Hover("\n".join(lines), overlays)


def _operand_hover(s: Schedule, key: str, row: int, col: int) -> Hover:
    """Which cores read one element of A or B, and for which blocks of C."""
    k = col if key == "a" else row
    blocks = [b for b in s.blocks if (row in b.rows if key == "a" else col in b.cols)]
    readers = {p.core for b in blocks for p in b.sum.partials if any(k in run for run in p.runs)}
    return Hover(
        f"{key.upper()}[{row}, {col}] is read by core {core_list(sorted(readers))}",
        {"c": [Boxes([box(b.rows, b.cols) for b in blocks], OUTLINE, fill=False)]},
    )


def _outline(rows: range, cols: range) -> Boxes:
    return Boxes([box(rows, cols)], OUTLINE, fill=False)


def _span(run: IndexRun) -> str:
    if not isinstance(run, range):
        return f"{run[0]}, ... {run[-1]} ({len(run)} indices)"
    return f"{run.start}:{run.stop}" + ("" if run.step == 1 else f":{run.step}")


def _order(runs: Sequence[IndexRun]) -> str:
    if len(runs) > 3:
        return f"{_span(runs[0])}, then {_span(runs[1])}, ... {_span(runs[-1])}"
    return ", then ".join(map(_span, runs))
