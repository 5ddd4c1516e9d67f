"""Fonts for text that matplotlib's own cannot draw, such as a Chinese file name."""

import re
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

# Sans-serif faces suit the rest of a figure. The last two are Windows's and macOS's for Chinese.
_PREFERRED = re.compile(r"sans|hei|msyh|pingfang", re.IGNORECASE)


def add_fallback_fonts(figure: Figure) -> None:
    """Give each text the machine's fonts for the characters that its own font lacks."""
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
            lacking = (x for x in text.get_text() if x > "~" and not own.get_char_index(ord(x)))
            families = dict.fromkeys(filter(None, map(_family_with, lacking)))
            text.set_fontfamily([*text.get_fontfamily(), *families])


@cache
def _family_with(character: str) -> str | None:
    for path in _installed():
        try:
            font = font_manager.get_font(path)
        except (OSError, RuntimeError):  # A bitmap font, or a damaged one.
            continue
        if font.get_char_index(ord(character)) and font.scalable:
            return _registered(path)
    return None


@cache
def _registered(path: str) -> str:
    """A family of our own for a font file, which serves for bold text too.

    matplotlib's list is cached, so it misses fonts installed since, and it warns of a missing bold.
    """
    family = f"ascviz {Path(path).stem}"
    for weight in ("normal", "bold"):
        font_manager.fontManager.ttflist.append(
            font_manager.FontEntry(fname=path, name=family, weight=weight, size="scalable")
        )
    return family


@cache
def _installed() -> list[str]:
    # macOS's LastResort claims every character, and draws a box for each.
    paths = (path for path in font_manager.findSystemFonts() if "LastResort" not in path)
    return sorted(paths, key=lambda path: (not _PREFERRED.search(path), path))
