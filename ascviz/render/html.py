"""A Picture's words as HTML, for live views, notebook outputs and reports alike.

Styles are inline, because a notebook that is not trusted loses its style sheets. Colours are
inherited or translucent, so that they suit any theme.
"""

from collections.abc import Sequence
from html import escape

from .banner import Banner, Tone
from .model import Picture
from .style import BLUE, GREEN, ORANGE, RED, rgb

_TONES: dict[Tone, tuple[str, str]] = {
    "pass": ("✓", GREEN),
    "fail": ("✕", RED),
    "inconclusive": ("?", "#a67c00"),
    "caution": ("!", "#b36f00"),
    "note": ("i", BLUE),
}
_RULE = "1px solid rgba(128, 136, 144, 0.3)"
# These classes keep MathJax off text that came from a user's file.
_PLAIN = "tex2jax_ignore mathjax_ignore"


def banner_html(banner: Banner) -> str:
    """The icon, the verdict and its findings."""
    banner, (icon, color) = banner.worded(), _TONES[banner.tone]
    findings = "".join(
        f' <span class="ascviz-finding" title="{escape(explanation)}" style="display: inline-block;'
        f" margin-left: 4px; padding: 0 8px; border: 1px solid {ORANGE}; border-radius: 9px;"
        f' font-size: 12px; line-height: 17px">{escape(label)}</span>'
        for label, explanation in banner.findings.items()
    )
    label = f'<b style="font-size: 15px">{escape(banner.label)}</b> ' if banner.label else ""
    return (
        f'<div class="ascviz-banner ascviz-{banner.tone} {_PLAIN}" style="padding: 6px 10px 6px'
        f" 40px; border-left: 4px solid {color}; border-radius: 4px; font-size: 14px;"
        f' line-height: 20px; background-color: {_tint(color)}">'
        f'<span title="{banner.tone}" style="float: left; width: 20px; margin-left: -30px;'
        f" border-radius: 10px; background-color: {color}; color: #ffffff; font-size: 13px;"
        f' font-weight: bold; text-align: center">{icon}</span>'
        f'{label}<span style="white-space: pre-wrap">{escape(banner.sentence)}</span>'
        f"{findings}</div>"
    )


def detail_html(picture: Picture) -> str:
    """What the banner has left unsaid."""
    return _paragraph(picture.banner.detail if picture.banner else "", 13, 1)


def notes_html(picture: Picture) -> str:
    """What goes under the panels: that detail, the table and the caption."""
    return detail_html(picture) + _table(picture.table) + _paragraph(picture.caption, 12, 0.7)


def _tint(color: str) -> str:
    return "rgba({}, {}, {}, 0.13)".format(*rgb(color))


def _paragraph(text: str, size: int, opacity: float) -> str:
    style = f"margin: 4px 0; font-size: {size}px; opacity: {opacity}; white-space: pre-wrap"
    return text and f'<div class="{_PLAIN}" style="{style}">{escape(text)}</div>'


def _table(rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    style = f"padding: 2px 18px 2px 4px; border-bottom: {_RULE}; text-align: left"

    def line(cells: Sequence[str], tag: str) -> str:
        listed = "".join(f'<{tag} style="{style}">{escape(cell)}</{tag}>' for cell in cells)
        return f'<tr style="background-color: transparent">{listed}</tr>'

    lines = line(rows[0], "th") + "".join(line(row, "td") for row in rows[1:])
    return (
        f'<div class="{_PLAIN}" style="overflow-x: auto"><table class="ascviz-table"'
        f' style="margin: 4px 0; border-collapse: collapse; font-size: 12px">{lines}</table></div>'
    )
