"""The one custom widget: it shows a Picture, and reports hovering, clicking and zooming."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anywidget
import traitlets

from ..plots import Picture
from ..render.axes import Window
from ..render.scene import Plot, lay_out, shapes_of
from .frames import Message, encode_frame, encode_shape
from .spots import Hover, Spot, find_spot

if TYPE_CHECKING:
    from ..render.static import StaticFigure

_HERE = Path(__file__).parent


class Canvas(anywidget.AnyWidget):  # type: ignore[misc]
    """The browser holds only what is in view. Exact values stay here, and are sent on request.

    The browser keeps one request of each kind in flight, and waits for its answer.
    """

    _esm = "".join((_HERE / name).read_text(encoding="utf-8") for name in ("paint.js", "canvas.js"))
    _css = (_HERE / "canvas.css").read_text(encoding="utf-8")

    frame = traitlets.Dict().tag(sync=True)
    error = traitlets.Unicode().tag(sync=True)
    busy = traitlets.Unicode().tag(sync=True)
    hint = traitlets.Unicode().tag(sync=True)

    def __init__(self, handle: Callable[[Message], None], hint: str) -> None:
        super().__init__(hint=hint)
        self.picture: Picture | None = None
        self.zooms: dict[str, Window] = {}
        self.plots: dict[str, Plot] = {}
        self.width = 880
        self.on_msg(lambda _widget, message, _buffers: handle(message))

    def show(self, picture: Picture) -> None:
        """Draw a picture. Panels keep their zoom for as long as it fits them."""
        bands = lay_out(picture, self.width, self.zooms)
        self.picture = picture
        self.plots = {plot.key: plot for band in bands for plot in band.plots}
        self.frame = encode_frame(picture, bands)

    def look(self, width: int, zooms: dict[str, Window]) -> None:
        """Draw the picture again for another width or zoom."""
        self.width, self.zooms = width, zooms
        if self.picture:
            self.show(self.picture)

    def figure(self) -> "StaticFigure":
        from ..render.static import render

        return render(self.picture or Picture([], heading=self.error), self.zooms)

    def spot(self, key: str, x: float, y: float, exact: bool = False) -> Spot | None:
        """What is at (x, y) in a panel. None if the picture no longer has that panel."""
        return find_spot(self.plots[key], x, y, exact) if key in self.plots else None

    def encode_hover(self, hover: Hover) -> dict[str, Any]:
        overlays = {
            key: [encode_shape(s) for layer in layers for s in shapes_of(layer, self.plots[key])]
            for key, layers in hover.overlays.items()
            if key in self.plots
        }
        return {"text": hover.text, "overlays": overlays}

    def answer(self, kind: str, reply: Message) -> None:
        """Answer a request. Any bytes in the reply travel as binary."""
        buffers: list[bytes] = []

        def pack(node: Any) -> Any:
            if isinstance(node, bytes):
                buffers.append(node)
                return {"buffer": len(buffers) - 1}
            if isinstance(node, dict):
                return {key: pack(value) for key, value in node.items()}
            return list(map(pack, node)) if isinstance(node, list) else node

        self.send({"kind": kind, **pack(reply)}, buffers)
