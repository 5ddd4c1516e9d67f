"""The base of every view: controls, a call that they describe, and its picture."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import ipywidgets as ipw

from ..errors import AscvizError, AscvizWarning
from ..plots import figure, picture
from ..plots.dispatch import known_options
from ..progress import progress_to
from . import controls
from .calls import Call, Evaluator, Expression, Given, source
from .canvas import Canvas
from .frames import Message
from .problem import Problem
from .spots import Hover, Spot
from .still import Still

if TYPE_CHECKING:
    from ..render.static import StaticFigure

_TRACE_HINT = "Click an output element for its trace."
# A kernel with subshells answers controls on another thread, while a cell may drive the same view.
_ONE_AT_A_TIME = threading.RLock()


class View:
    """A live picture of one result.

    A subclass makes its controls, passes them to `__init__`, and says in `call` what they
    stand for. It may also override `options`, `hover`, `click` and `traces`.

    Attributes:
        result: What the picture shows. After an error, the last result that worked.
        problem: The settings that this view shares with others.
        widget: The ipywidgets box, to place in a layout of your own.
    """

    title = "View"
    #: What a click does, for the line under the picture.
    hint = ""
    #: The Problem settings that this view depends on. It shows their controls.
    shares: Sequence[str] = ()

    problem: Problem

    def __init__(
        self,
        problem: Problem | None = None,
        own: Sequence[controls.Control] = (),
        evaluator: Evaluator | None = None,
    ) -> None:
        self.result: Any = None
        self.detail: View | None = None
        self._evaluator, self._still = evaluator or Evaluator(), Still(lambda: self.canvas)
        self.on_settled: Callable[[], None] = self._still.update
        self._shown: tuple[Expression, dict[str, Any]] | None = None
        self._held, self._stale, self._visible = 0, False, True
        self.canvas = Canvas(
            self._handle, self.hint or _TRACE_HINT * (type(self).traces is not View.traces)
        )
        self._owns_problem = problem is None and bool(self.shares)
        self._shared: list[controls.Control] = []
        if problem or self.shares:
            self.problem = problem or Problem()
            names = [name for name in self.shares if name not in self.problem.fixed]
            self._shared = [self.problem.controls[name] for name in names]
            self.problem.listen(self.refresh)
        self._top = [controls.row([*self._shared, *own]), self.canvas]
        self.widget = ipw.VBox(self._top).add_class("ascviz-view")
        for control in (found for each in own for found in controls.descendants(each)):
            if control.has_trait("value") and not isinstance(control, ipw.HTML | ipw.Label):
                control.observe(self.refresh, "value")
        self.refresh()

    def call(self) -> Expression:
        """The call that gives the result for the controls as they stand."""
        raise NotImplementedError

    def options(self) -> dict[str, Any]:
        """Keywords for the result's picture. `self.result` is already the new one."""
        return {}

    def hover(self, spot: Spot) -> Hover | str:
        """What to show under the pointer."""
        return spot.text

    def click(self, spot: Spot) -> None:
        """Act on a click, or on Enter. Unless overridden, open the spot's `traces`."""
        if traces := self.traces(spot):
            from .trace import TraceView

            self.open_detail(TraceView(traces, self._evaluator.fork()))

    def traces(self, spot: Spot) -> Mapping[str, Expression]:
        """If the spot is an output element: one `av.trace` call, or two to compare, by label."""
        return {}

    @property
    def error(self) -> str:
        """The message that is showing in place, if any."""
        return str(self.canvas.error)

    def figure(self) -> "StaticFigure":
        """What is on screen, zoom included, as a matplotlib Figure."""
        return self.canvas.figure()

    def code(self) -> str:
        """Python that gives the same `result` and draws its picture."""
        if self._shown is None:
            raise AscvizError("This view has no result yet, so there is no code to copy.")
        call, options = self._shown
        return source(Call(figure, copy(call).named(call.name or "result"), **options))

    def refresh(self, _change: object = None) -> None:
        """Work the result out again, reusing the parts of the call that are as they were."""
        self._stale = bool(self._held) or not self._visible
        if self._stale:
            return
        self.status("Working")
        with (
            self.reporting(),
            self.hold(refresh=False),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("always", AscvizWarning)
            call = self.call()
            before, self.result = self.result, self._evaluator.run(call)
            if self.detail and self.result is not before:
                self.open_detail(None)
            options = self.options()
            with known_options(self.result):
                drawn = picture(self.result, **self._evaluator.run(options))
            doubts = dict.fromkeys(str(w.message) for w in caught if w.category is AscvizWarning)
            heading = " ".join([drawn.heading or getattr(self.result, "summary", ""), *doubts])
            self._shown = call, options
            with self.canvas.hold_sync():
                self.canvas.show(replace(drawn, heading=heading))
                self.canvas.error = self.canvas.busy = ""
        self._evaluator.sweep()

    def reload(self) -> None:
        """Work everything out afresh, as after another run has rewritten the files."""
        self._evaluator = Evaluator()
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
            self.canvas.error = str(error)
        except KeyboardInterrupt:
            self.canvas.error = "Interrupted. Move a control to go on."
        except Exception as error:
            logging.getLogger(__name__).exception("%s failed", self.title)
            self.canvas.error = f"ascviz failed here with {type(error).__name__}: {error}"
        finally:
            self.canvas.busy = ""

    def set_visible(self, visible: bool) -> None:
        """A hidden view puts its work off until it is seen again."""
        self._visible = visible
        if visible and self._stale:
            self.refresh()

    def open_detail(self, detail: "View | None") -> None:
        """Show another view under this one, in place of the last. None closes it."""
        old, self.detail = self.detail, detail
        below = []
        if detail:
            close = controls.button("Close", lambda: self.open_detail(None))
            bar = controls.row([ipw.Label(detail.title), close]).add_class("ascviz-detail")
            below = [bar, detail.widget]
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
        controls.close_all(self.widget, keep=self._shared)
        if hasattr(self, "problem"):
            self.problem.forget(self.refresh)
            if self._owns_problem:
                self.problem.close()
        self.result = self._shown = self.canvas.picture = None
        self._evaluator, self.canvas.plots, self.canvas.frame = Evaluator(), {}, {}

    def _ipython_display_(self) -> None:
        self._still.display(self.widget, self.title)

    def _handle(self, request: Message) -> None:
        reply: Message = {}
        with self.reporting():
            reply = self._serve(request) or {}
        if self.canvas.comm:
            self.canvas.answer(request["kind"], reply)

    def _serve(self, request: Message) -> Message | None:
        match request:
            case {"kind": "look", "width": width, "zooms": zooms}:
                self.canvas.look(
                    width, {key: (tuple(x), tuple(y)) for key, (x, y) in zooms.items()}
                )
            case {"kind": "hover", "at": at} if spot := self.canvas.spot(*at):
                hover = self.hover(spot)
                return self.canvas.encode_hover(Hover(hover) if isinstance(hover, str) else hover)
            case {"kind": "click", "at": at} if spot := self.canvas.spot(*at):
                self.status("Working")
                self.click(spot)
            case {"kind": "code"}:
                return {"code": self.code()}
            case {"kind": "save", "format": format}:
                name = f"{self.title.lower().replace(' ', '-')}.{format}"
                return {"name": name, "file": self.figure().to_bytes(format)}
            case {"kind": "settled"}:
                self.on_settled()
        return None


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
