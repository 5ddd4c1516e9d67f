"""A Picture with no kernel behind it: its words as HTML, and its panels as a PNG."""

from base64 import b64encode
from dataclasses import replace
from html import escape
from typing import Any, NamedTuple

from .axes import Window
from .html import banner_html, notes_html
from .model import Picture
from .style import ANY_THEME

# Narrower than a saved figure, so that a small window shrinks its labels less.
_WIDTH = 820


class CellOutput(NamedTuple):
    """One output of a notebook's cell. It is empty if there is nothing to show."""

    data: dict[str, str]
    metadata: dict[str, Any]


def notebook_outputs(picture: Picture, zooms: dict[str, Window] | None = None) -> list[CellOutput]:
    """The banner, the panels and the notes.

    The PNG is an output of its own, which every notebook viewer shows.
    """
    banner = banner_html(picture.banner) if picture.banner else ""
    panels = CellOutput({}, {})
    if png := panels_png(picture, zooms):
        data = {"image/png": b64encode(png).decode(), "text/plain": _titles(picture)}
        panels = CellOutput(data, {"image/png": {"width": _WIDTH}})
    return [_words(banner, picture.heading), panels, _words(notes_html(picture), picture.caption)]


def picture_html(picture: Picture) -> str:
    """The same three parts as one fragment, which needs no script, style sheet or other file."""
    banner = banner_html(picture.banner) if picture.banner else ""
    return banner + image_html(panels_png(picture), _titles(picture)) + notes_html(picture)


def image_html(png: bytes, about: str = "") -> str:
    """What `panels_png` gave, as a tag. Empty for no panels."""
    if not png:
        return ""
    return (
        f'<img alt="{escape(about)}" width="{_WIDTH}" style="max-width: 100%"'
        f' src="data:image/png;base64,{b64encode(png).decode()}">'
    )


def panels_png(picture: Picture, zooms: dict[str, Window] | None = None) -> bytes:
    """The panels alone, for any theme. Empty if there are none."""
    if not picture.panels:
        return picture.png
    from .static import render

    panels = replace(picture, heading="", table=(), caption="")
    return render(panels, zooms, ANY_THEME, _WIDTH)._repr_png_()[0]


def _words(html: str, text: str) -> CellOutput:
    return CellOutput({"text/html": html, "text/plain": text} if html else {}, {})


def _titles(picture: Picture) -> str:
    return "; ".join(panel.title for panel in picture.panels if panel.title) or "The picture"
