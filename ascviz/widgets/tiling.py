"""The tiling layout view: hover over a tile to see what it reads, and play the schedule."""

from collections.abc import Mapping, Sequence
from typing import Any

import ipywidgets as ipw
import traitlets

from ..errors import check_choice
from ..planner import TCubeTiling, with_base
from ..plots import Boxes, Style, box
from ..plots.tiling import VIEWS, default_view, walk_tiling
from ..plots.tiling_layout import by_core, core_list, walk_of
from ..plots.tiling_walk import Itinerary, k_spans, runs_by_core
from ..render.style import INK
from ..schedule import SCHEDULES, Atomic, Block, Run, Schedule
from ..tiling import Tiling
from . import controls
from .calls import Call, Expression, Given
from .explorer import view_of
from .occupancy import choice_at, describe_choice
from .problem import Problem
from .spots import Hover, Spot
from .view import View

OUTLINE = Style(INK, width=2)
LISTED_CORES = 6


class LayoutView(View):
    """What every view of a schedule has: the play control, and hovering."""

    title = "Tiling"

    def __init__(self, problem: Problem | None, own: Sequence[controls.Control] = ()) -> None:
        self.walk: Itinerary | None = None
        self.step = controls.slider("Step", 0, 0, 1, tip="0 shows the whole layout")
        self.play = ipw.Play(0, 0, 1, interval=400, show_repeat=False, tooltip="Play the schedule")
        for name in ("max", "value"):
            traitlets.link((self.step, name), (self.play, name))
        super().__init__(problem, [*own, self.step, self.play])

    def refresh(self, change: object = None) -> None:
        # The play control moves the slider, which has refreshed already.
        if getattr(change, "owner", None) is not self.play:
            super().refresh()

    def follow(self, walk: Itinerary | None) -> int | None:
        """Fit the slider to a new walk, and return the step to draw."""
        self.walk = walk
        self.step.max = walk.steps if walk else 0
        self.step.disabled = self.play.disabled = not self.step.max
        return self.step.value or None

    def hover(self, spot: Spot) -> Hover | str:
        key, row, col = spot.panel.key, spot.row, spot.col
        if self.walk is None or key not in ("a", "b", "c"):
            return spot.text
        s = self.walk.schedule
        height, width = {"a": (s.m, s.k), "b": (s.k, s.n), "c": (s.m, s.n)}[key]
        if not (0 <= row < height and 0 <= col < width):
            return "Padding to whole fractals. It is computed and thrown away."
        return _tile_hover(s.tile_at(row, col)) if key == "c" else _operand_hover(s, key, row, col)


class TilingView(LayoutView):
    """A, B and C cut into each core's blocks and base blocks, for a problem that you set."""

    shares = (
        "chip", "dtype", "out_dtype", "m", "n", "k",
        "schedule", "split_k", "cores", "base_m", "base_n",
    )  # fmt: skip

    def __init__(self, problem: Problem | None = None) -> None:
        self.k_shift = controls.k_shift(bool(problem and problem.brought.k_shift))
        super().__init__(problem, [self.k_shift])

    def call(self) -> Expression:
        problem = self.problem
        self.k_shift.disabled = not problem.shiftable
        if "chunk" in problem.brought.keywords:
            shape = problem.m, problem.n, problem.k, problem.dtype
            return problem.kernel().method("resolve", *shape).attribute("schedule")
        return problem.brought.schedule or problem.plan(check=False)

    @property
    def _shifts(self) -> bool:
        return bool(self.k_shift.value and self.problem.shiftable)

    def options(self) -> dict[str, Any]:
        if isinstance(self.result, Schedule):
            return _given(step=self.follow(walk_of(self.result)))
        kernel = self.problem.schedule, self._shifts, self.problem.cores
        step = self.follow(walk_tiling(self.result, *kernel))
        return _given(
            view="layout", schedule=kernel[0], k_shift=kernel[1], cores=kernel[2], step=step
        )

    def traces(self, spot: Spot) -> Mapping[str, Expression]:
        if spot.panel.key != "c" or spot.row >= self.result.m or spot.col >= self.result.n:
            return {}
        kernel = self.problem.kernel(k_shift=self._shifts)
        return {"this kernel": self.problem.trace((spot.row, spot.col), kernel)}


class GivenTilingView(LayoutView):
    """A tiling that you brought. Click the map of choices to try another base block."""

    def __init__(
        self,
        tiling: Tiling,
        view: str | None = None,
        schedule: str = "matmul_api",
        k_shift: bool = False,
    ) -> None:
        self._given = Given("tiling", tiling)
        self._base: tuple[int, int] | None = None
        view = check_choice("view", view or default_view(tiling), VIEWS)
        check_choice("schedule", schedule, SCHEDULES)
        self.show = controls.choice("Show", VIEWS, view)
        self.schedule = controls.choice("Schedule", SCHEDULES, schedule, "The kind of kernel")
        self.k_shift = controls.k_shift(k_shift)
        self.restore = controls.button("Back to my tiling", lambda: self._try_base(None))
        self.restore.disabled = True
        super().__init__(None, [self.show, self.restore, self.schedule, self.k_shift])

    def call(self) -> Expression:
        return Call(with_base, self._given, *self._base) if self._base else self._given

    def options(self) -> dict[str, Any]:
        is_layout = self.show.value == "layout"
        self.schedule.disabled = self.k_shift.disabled = not is_layout
        if not is_layout:
            return _given(view="occupancy", step=self.follow(None))
        kind, k_shift = self.schedule.value, self.k_shift.value
        step = self.follow(walk_tiling(self.result, kind, k_shift, None))
        return _given(view="layout", schedule=kind, k_shift=k_shift, step=step)

    def hover(self, spot: Spot) -> Hover | str:
        return describe_choice(spot) or super().hover(spot)

    def click(self, spot: Spot) -> None:
        if base := choice_at(spot):
            self._try_base(base)

    def _try_base(self, base: tuple[int, int] | None) -> None:
        self._base, self.restore.disabled = base, base is None
        self.refresh()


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
    return GivenTilingView(x.tiling, **options)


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


def _span(run: Run) -> str:
    if not isinstance(run, range):
        return f"{run[0]}, ... {run[-1]} ({len(run)} indices)"
    return f"{run.start}:{run.stop}" + f":{run.step}" * (run.step != 1)


def _order(runs: Sequence[Run]) -> str:
    if len(runs) > 3:
        return f"{_span(runs[0])}, then {_span(runs[1])}, ... {_span(runs[-1])}"
    return ", then ".join(map(_span, runs))
