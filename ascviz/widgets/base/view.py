"""The base of every view: controls, a call that they describe, and its picture."""

import logging
import threading
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import ipywidgets as ipw

from ...errors import AscvizError, AscvizWarning
from ...plots import Banner, Picture, figure, picture_with_banner
from ...progress import progress_to
from . import controls
from .calls import Call, Evaluator, Expression, Given, source
from .canvas import Canvas
from .controls import Control
from .file_box import FileBox
from .frames import Message
from .panel import ControlPanel
from .pointer import Hover, Spot
from .problem import DEFAULTS, GROUPS, Problem
from .still import Still
from .wording import ControlWording, MissingInputError

if TYPE_CHECKING:
    from ...render.static import StaticFigure

# A kernel with subshells answers controls on another thread, while a cell may drive the same view.
_ONE_AT_A_TIME = threading.RLock()


class View:
    """A live picture of one result, under its verdict and its controls.

    A subclass makes its controls, passes them to `__init__`, and says in `call` what they stand
    for. Where a message mentions an argument, the attribute of that name is taken as its control.

    Args:
        problem: The settings to share. A view that `shares` some makes its own if there is none.
        own: The controls that always show, after the shared ones.
        first: Any that go before the shared ones.
        more: The controls that start folded.
        files: The place that takes the user's files.

    Attributes:
        result: What the picture shows. After an error, the last result that worked.
        widget: The ipywidgets box, to place in a layout of your own.
    """

    title = "View"
    #: What a click does, for the line under the picture.
    hint = ""
    #: The Problem settings whose controls always show.
    shares: Sequence[str] = ()
    #: Further Problem settings, whose controls start folded.
    folds: Sequence[str] = ()

    problem: Problem
    files: FileBox

    def __init__(
        self,
        problem: Problem | None = None,
        own: Sequence[Control] = (),
        evaluator: Evaluator | None = None,
        *,
        first: Sequence[Control] = (),
        more: Sequence[Control] = (),
        files: FileBox | None = None,
    ) -> None:
        self.result: Any = None
        self.detail: View | None = None
        self.evaluator, self.still = evaluator or Evaluator(), Still(lambda: self.canvas)
        self.canvas = Canvas(self._handle, self.hint)
        self._shown: tuple[Expression, dict[str, Any]] | None = None
        self._held, self._stale, self._visible = 0, False, True
        self._owns_problem = problem is None and bool(self.shares)
        self._shared: dict[str, Control] = {}
        if problem or self.shares:
            self.problem = problem or Problem()
            names = (name for name in (*self.shares, *self.folds) if name not in self.problem.fixed)
            self._shared = {name: self.problem.controls[name] for name in names}
            self.problem.listen(self.refresh)
        self._own = [x for each in (*first, *own, *more) for x in controls.inputs_in(each)]
        for control in self._own:
            control.observe(self.refresh, "value")
        if files:
            self.files = files
            files.attach(self)
        self.panel = self._panel(first, own, more)
        self._top = [*([files.widget] if files else []), self.panel.widget, self.canvas]
        self.widget = ipw.VBox(self._top).add_class("ascviz-view")
        self.refresh()

    def call(self) -> Expression:
        """The call that gives the result for the controls as they stand."""
        raise NotImplementedError

    def options(self) -> dict[str, Any]:
        """Keywords for the result's picture. `self.result` is already the new one."""
        return {}

    def findings(self) -> dict[str, str]:
        """Labels to stand beside the verdict, each with its explanation."""
        return self.problem.own.findings if self._shared else {}

    def ignores(self) -> Collection[str]:
        """The shared settings that have no effect at present. Their controls are disabled."""
        return ()

    def hides(self) -> Collection[Control]:
        """The controls that do not belong to the present choices."""
        return ()

    def hover(self, spot: Spot) -> Hover | str:
        """What to show under the pointer."""
        return spot.text

    def click(self, spot: Spot) -> None:
        """Act on a click, or on Enter."""

    def update_detail(self, is_new_result: bool) -> None:
        """Keep the view under this one true after a refresh. By default a new result closes it."""
        if is_new_result:
            self.open_detail(None)

    @property
    def error(self) -> str:
        """The message that is showing in place of the verdict, if any."""
        return self.canvas.error

    def figure(self) -> "StaticFigure":
        """What is on screen, zoom included, as a matplotlib Figure."""
        self._current()
        return self.canvas.figure()

    def code(self) -> str:
        """Python that gives the same `result` and draws its picture."""
        call, options = self._current()
        return source(Call(figure, copy(call).named(call.name or "result"), **options))

    def refresh(self, _change: object = None) -> None:
        """Work the result out again, reusing the parts of the call that are as they were."""
        self._stale = bool(self._held) or not self._visible
        if self._stale:
            return
        before = self.result
        with _ONE_AT_A_TIME, self.hold(refresh=False):
            with self.reporting():
                self._draw()
            self._arrange()
            if self.detail and not self.error:
                with self.reporting():
                    self.update_detail(self.result is not before)
            if self.error:
                self.open_detail(None)
        self._stale = False
        self.evaluator.sweep()

    def reload(self) -> None:
        """Work everything out afresh, as after another run has rewritten the files."""
        self.evaluator = Evaluator()
        self.refresh()

    def status(self, text: str) -> None:
        """Say what the view is busy with. It shows only if the work takes a noticeable time."""
        self.canvas.busy = text

    @contextmanager
    def hold(self, refresh: bool = True) -> Iterator[None]:
        """Change several controls, then refresh once (or not at all)."""
        self._held += 1
        try:
            yield
        finally:
            self._held -= 1
        if refresh:
            self.refresh()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show any error in place, so that the view keeps working."""
        try:
            with _ONE_AT_A_TIME, progress_to(lambda text: self.status(text or "Working")):
                yield
        except AscvizError as error:
            wording = self._wording()
            self.canvas.fail(error.worded(wording), isinstance(error, MissingInputError))
            self.panel.point_at(wording.named)
        except KeyboardInterrupt:
            self.canvas.fail("Interrupted. Move a control to go on.")
        except Exception as error:
            logging.getLogger(__name__).exception("%s failed", self.title)
            self.canvas.fail(f"ascviz failed here with {type(error).__name__}: {error}")
        finally:
            self.canvas.busy = ""

    def owning_problem(self) -> Self:
        """This view, which will close its problem when it is closed itself."""
        self._owns_problem = True
        return self

    def set_visible(self, visible: bool) -> None:
        """A hidden view puts its work off until it is seen again."""
        self._visible = visible
        if visible and self._stale:
            self.refresh()
        elif visible:
            self._arrange()

    def open_detail(self, detail: "View | None") -> None:
        """Show another view under the panels that were clicked. None closes it."""
        old, self.detail = self.detail, detail
        below = []
        if detail:
            close = controls.button("Close", lambda: self.open_detail(None))
            below = [ipw.Box([detail.widget, close]).add_class("ascviz-detail")]
        gone = self.widget.children[len(self._top) :]
        self.widget.children = [*self._top, *below]
        if old:
            old.close()
            controls.close_all(gone[0])

    def close(self) -> None:
        """Remove the view, and free its widgets and arrays."""
        if self.widget.comm is None:
            return
        self.open_detail(None)
        if hasattr(self, "files"):
            self.files.close()
        self.panel.close(keep=self._shared.values())
        controls.close_all(self.widget, keep=self._shared.values())
        if hasattr(self, "problem"):
            self.problem.forget(self.refresh)
            if self._owns_problem:
                self.problem.close()
        self.result = self._shown = None
        self.evaluator = Evaluator()

    def _ipython_display_(self) -> None:
        self.still.display(self.widget)

    def _panel(
        self, first: Sequence[Control], own: Sequence[Control], more: Sequence[Control]
    ) -> ControlPanel:
        shared = self._shared
        main = [*first, *(shared[name] for name in self.shares if name in shared), *own]
        groups = {
            title: [shared[name] for name in names if name in shared and name not in self.shares]
            for title, names in GROUPS.items()
        }
        usual = {control: DEFAULTS[name] for name, control in shared.items()}
        # A list whose options are still to come has no usual value.
        usual |= {x: x.value for x in self._own if getattr(x, "options", True)}
        return ControlPanel(main, groups | {"View": list(more)}, usual)

    def _draw(self) -> None:
        self.status("Working")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", AscvizWarning)
            call = self.call()
            self.result = self.evaluator.run(call)
            options = self.options()
            drawn = picture_with_banner(self.result, **self.evaluator.run(options))
        doubts = {str(w.message): None for w in caught if issubclass(w.category, AscvizWarning)}
        self._shown, wording = (call, options), self._wording()
        self.canvas.show(_annotated(drawn, wording, self.findings(), " ".join(doubts)))
        self.panel.point_at(wording.named)

    def _arrange(self) -> None:
        ignored = {*self.ignores(), *self.problem.moot} if self._shared else set()
        for name, control in self._shared.items():
            control.disabled = name in ignored
        self.panel.arrange(self.hides())
        self._follow_pooling()

    def _follow_pooling(self) -> None:
        for control in self._own:
            if isinstance(control, controls.Pooling):
                control.disabled = control.value == "largest" and not self.canvas.is_pooled

    def _wording(self) -> ControlWording:
        own = {name: x for name, x in vars(self).items() if isinstance(x, ipw.ValueWidget)}
        asked = self.files.asked if hasattr(self, "files") else {}
        return ControlWording({**self._shared, **own, **asked})

    def _current(self) -> tuple[Expression, dict[str, Any]]:
        if self._shown is None or self.error:
            raise AscvizError(f"This view shows no result at present. {self.error}")
        return self._shown

    def _handle(self, request: Message) -> None:
        reply: Message = {}
        with self.reporting():
            reply = self._serve(request) or {}
        if self.canvas.comm:
            self.canvas.answer(request["kind"], reply)

    def _serve(self, request: Message) -> Message | None:
        match request:
            case {"kind": "look", "width": width, "zooms": zooms}:
                windows = {key: (tuple(x), tuple(y)) for key, (x, y) in zooms.items()}
                self.canvas.look(width, windows)
                self._follow_pooling()
            case {"kind": "still", "stores": stores}:
                return {"outputs": self.still.renew(stores)}
            case _ if self.error:
                pass  # The picture is of earlier settings.
            case {"kind": "hover", "at": at} if spot := self.canvas.spot(*at):
                hover = self.hover(spot)
                return self.canvas.encode_hover(Hover(hover) if isinstance(hover, str) else hover)
            case {"kind": "click", "at": at} if spot := self.canvas.spot(*at):
                self.status("Working")
                self.click(spot)
                return {"detail": self.detail is not None, "key": at[0]}
            case {"kind": "code"}:
                return {"code": self.code()}
            case {"kind": "save", "format": format}:
                name = f"{self.title.lower().replace(' ', '-')}.{format}"
                return {"name": name, "file": self.figure().to_bytes(format)}
        return None


def _annotated(
    drawn: Picture, wording: ControlWording, findings: dict[str, str], doubts: str
) -> Picture:
    """The picture with its banner in the view's words, and with what the view has to add."""
    if not (drawn.banner or findings or doubts):
        return drawn
    banner = (drawn.banner or Banner("note", "", "")).worded(wording)
    findings = {**banner.findings, **findings} | ({"warning": doubts} if doubts else {})
    banner = replace(banner, findings=findings, detail=f"{banner.detail} {doubts}".strip())
    return replace(drawn, banner=banner, heading=f"{drawn.heading} {doubts}".strip())


class ResultView(View):
    """Any result's picture, to zoom and hover."""

    def __init__(self, result: object, **options: Any) -> None:
        self._given, self._options = Given("result", result), options
        self.title = type(result).__name__
        super().__init__()

    def call(self) -> Expression:
        return self._given

    def options(self) -> dict[str, Any]:
        return self._options
