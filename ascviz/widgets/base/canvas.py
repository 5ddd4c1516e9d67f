"""The one custom widget: it shows a Picture, and reports hovering, clicking and zooming."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anywidget
import traitlets

from ...plots import Banner, Picture
from ...render import Plot, Window, banner_html, lay_out, shapes_of
from .frames import Message, encode_frame, encode_shape, pack
from .pointer import Hover, Spot, find_spot

if TYPE_CHECKING:
    from ...render.static import StaticFigure

_HERE = Path(__file__).parent
_SCRIPTS = "paint.js", "plot.js", "notebook.js", "canvas.js"


class Canvas(anywidget.AnyWidget):  # type: ignore[misc]
    """The browser holds only what is in view. Exact values stay here, and are sent on request.

    The browser keeps one request of each kind in flight, and waits for its answer.
    """

    _esm = "".join((_HERE / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    _css = (_HERE / "views.css").read_text(encoding="utf-8")

    frame = traitlets.Dict().tag(sync=True)
    alert = traitlets.Unicode().tag(sync=True)
    busy = traitlets.Unicode().tag(sync=True)
    hint = traitlets.Unicode().tag(sync=True)

    def __init__(self, handle: Callable[[Message], None], hint: str) -> None:
        super().__init__(hint=hint)
        self.picture: Picture | None = None
        self.zooms: dict[str, Window] = {}
        self.plots: dict[str, Plot] = {}
        self.width = 880
        self._failure: Banner | None = None
        self._changes = 0
        self.on_msg(lambda _widget, message, _buffers: handle(message))

    @property
    def error(self) -> str:
        return self._failure.sentence if self._failure else ""

    @property
    def on_screen(self) -> Picture:
        """The picture, or the error that has put it out of date."""
        if self._failure or not self.picture:
            return Picture([], heading=self.error, banner=self._failure)
        return self.picture

    @property
    def state(self) -> object:
        """Something that differs whenever `on_screen` or its zoom does."""
        return self.model_id, self._changes, self.zooms

    @property
    def is_pooled(self) -> bool:
        """Whether some pixel of the main picture stands for several values."""
        main = self.picture.rows[0] if self.picture and self.picture.rows else ()
        plots = (plot for plot in self.plots.values() if plot.panel in main)
        return any(each.note for plot in plots for each in plot.pooled.values())

    def show(self, picture: Picture) -> None:
        """Draw a picture. Panels keep their zoom for as long as it fits them."""
        with self.hold_sync():
            self._draw(picture)
            self._failure, self._changes = None, self._changes + 1
            self.alert = self.busy = ""

    def fail(self, message: str, is_request: bool = False) -> None:
        """Put a message in the verdict's place. The last picture fades, or goes for a request."""
        with self.hold_sync():
            self._failure = Banner("caution", "No result.", message)
            if is_request:
                self._failure = Banner("note", "", message)
                self._draw(Picture([]))
            self._changes += 1
            self.alert = banner_html(self._failure)

    def look(self, width: int, zooms: dict[str, Window]) -> None:
        """Draw the picture again for another width or zoom."""
        self.width, self.zooms = width, zooms
        if self.picture:
            self._draw(self.picture)

    def figure(self) -> "StaticFigure":
        from ...render.static import render

        return render(self.on_screen, self.zooms)

    def close(self) -> None:
        super().close()
        self.picture, self.plots, self.frame = None, {}, {}

    def _draw(self, picture: Picture) -> None:
        bands = lay_out(picture, self.width, self.zooms)
        self.picture = picture
        self.plots = {plot.key: plot for band in bands for plot in band.plots}
        self.frame = dict(zip(("json", "bytes"), pack(encode_frame(picture, bands)), strict=True))

    def spot(self, key: str, x: float, y: float, exact: bool = False) -> Spot | None:
        """What is at (x, y) in a panel. None if the picture no longer has that place."""
        plot = self.plots.get(key)
        if plot and plot.x.full[0] <= x < plot.x.full[1] and plot.y.full[0] <= y < plot.y.full[1]:
            return find_spot(plot, x, y, exact)
        return None

    def encode_hover(self, hover: Hover) -> dict[str, Any]:
        overlays = {
            key: [encode_shape(s) for layer in layers for s in shapes_of(layer, self.plots[key])]
            for key, layers in hover.overlays.items()
            if key in self.plots
        }
        return {"text": hover.text, "overlays": overlays}

    def answer(self, kind: str, reply: Message) -> None:
        """Answer a request. Any bytes in the reply travel as binary."""
        text, binary = pack(reply)
        self.send({"kind": kind, "json": text}, [binary])
