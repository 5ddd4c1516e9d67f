"""The static result that a notebook keeps beside a live view."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

from IPython.display import display

from ...render import CellOutput, notebook_outputs
from .canvas import Canvas

# A reopened notebook has no model for the widget, and JupyterLab shows an error in its place.
# This style sheet is saved with the notebook, so it can hide that error with no kernel. One that
# is not trusted drops the style sheet, and shows the widget's plain text, which is the same hint.
_HINT = """<style>
.jp-OutputArea-child:has(+ * .ascviz-still):not(:has(.ascviz-view)) {{ display: none }}
.ascviz-still {{ display: block !important; margin-bottom: 4px; font-size: 12px; opacity: 0.7 }}
</style><div class="ascviz-still" style="display: none">{}</div>"""
_RUN_IT = "Run this cell to use the controls."


class Still:
    """Three outputs after the widget. views.css hides them while the widget is live."""

    def __init__(self, canvas_in_front: Callable[[], Canvas]) -> None:
        self._canvas = canvas_in_front
        self._id = uuid4().hex
        self._is_displayed = False
        self._drawn: object = None

    def display(self, widget: Any) -> None:
        """Show the widget, and then what it shows."""
        display(widget._repr_mimebundle_() | {"text/plain": _RUN_IT}, raw=True)
        self._is_displayed = True
        self._publish(self._outputs(), update=False)

    def renew(self, browser_stores: bool) -> list[dict[str, Any]]:
        """Bring the outputs up to date, so that saving the notebook keeps what is on screen.

        A reloaded page ignores the kernel's updates to outputs. So a browser that can reach the
        notebook stores them itself, and they are returned for it.
        """
        if not self._is_displayed or self._drawn == self._canvas().state:
            return []
        if browser_stores:
            return [output._asdict() for output in self._outputs()]
        self._publish(self._outputs(), update=True)
        return []

    def _outputs(self) -> list[CellOutput]:
        canvas = self._canvas()
        self._drawn = canvas.state
        head, *rest = notebook_outputs(canvas.on_screen, canvas.zooms)
        html = _HINT.format(_RUN_IT) + head.data.get("text/html", "")
        outputs = [CellOutput({"text/plain": "", **head.data, "text/html": html}, {}), *rest]
        return [
            CellOutput(data, metadata | {"ascviz": f"{self._id}-{number}"})
            for number, (data, metadata) in enumerate(outputs)
        ]

    def _publish(self, outputs: list[CellOutput], update: bool) -> None:
        for data, metadata in outputs:
            display(data, metadata=metadata, raw=True, display_id=metadata["ascviz"], update=update)
