"""Drawing a Picture with matplotlib."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import Affine2D, offset_copy

from .axes import Window
from .coloring import ColorBar, Image
from .fonts import add_fallback_fonts
from .model import Boxes, Line, Picture, Points, corners
from .scene import (
    CHAR,
    LINE,
    Band,
    LegendEntry,
    Plot,
    Shape,
    Swatch,
    lay_out,
    text_width,
    wrap_text,
)
from .style import FAINT, INK, LIGHT_THEME, MUTED, PAPER, Style, ramp

WIDTH, MARGIN, DPI = 900, 12, 96
POINT = 72 / DPI
PNG_SCALE = 1.5
BAR_WIDTH = 110
TABLE_CHARS = 126
_EDGE = "#b8bcc2aa"


class StaticFigure(Figure):
    """A matplotlib Figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        full, small = io.BytesIO(), io.BytesIO()
        self.savefig(full, format="png", dpi=DPI * PNG_SCALE, pil_kwargs={"compress_level": 0})
        _with_palette(PIL.Image.open(full).convert("RGBA")).save(small, "png")
        return small.getvalue(), {"width": round(self.get_figwidth() * DPI)}

    def to_bytes(self, format: str) -> bytes:
        """The figure as a "png", "svg" or "pdf" file."""
        file = io.BytesIO()
        signed = {"Software": "ascviz"} if format == "png" else None
        self.savefig(file, format=format, dpi=DPI * PNG_SCALE, metadata=signed)
        return file.getvalue()


def _with_palette(image: PIL.Image.Image) -> PIL.Image.Image:
    """A palette keeps notebooks a third of the size.

    MAXCOVERAGE keeps rare colours, such as that of one bad element, but knows no transparency.
    """
    pixels = np.asarray(image)
    is_opaque, is_clear = pixels[..., 3] == 255, pixels[..., 3] == 0
    codes, palette = np.zeros(is_opaque.shape, np.uint8), [0, 0, 0, 0]
    for chosen, mode, count, method in (
        (is_opaque, "RGB", 200, PIL.Image.Quantize.MAXCOVERAGE),
        (~is_opaque & ~is_clear, "RGBA", 55, PIL.Image.Quantize.FASTOCTREE),
    ):
        if chosen.any():
            line = PIL.Image.fromarray(pixels[chosen][None]).convert(mode).quantize(count, method)
            codes[chosen] = np.asarray(line)[0] + np.uint8(len(palette) // 4)
            palette += (line.getpalette("RGBA") or [])[: 4 * count]
    small = PIL.Image.fromarray(codes)
    small.putpalette(palette, "RGBA")
    return small


def render(
    picture: Picture,
    zooms: dict[str, Window] | None = None,
    theme: Mapping[str, str] = LIGHT_THEME,
    width: int = WIDTH,
) -> StaticFigure:
    """Draw a picture `width` pixels wide, with the panels named in `zooms` zoomed in."""
    # Users' names stay text, and their own style settings cannot undo the layout.
    settings: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 11 * POINT}
    with mpl.rc_context(settings):
        page = _Page(_Pens(theme), width)
        page.paragraph(picture.heading, 13, INK)
        for band in lay_out(picture, width - 2 * MARGIN, zooms):
            page.band(band)
        page.image(picture.png)
        page.table([list(row) for row in picture.table])
        page.paragraph(picture.caption, 12, MUTED)
        return page.finish()


@dataclass(frozen=True)
class _Pens:
    """Our styles as matplotlib's keywords, in one theme."""

    theme: Mapping[str, str]

    def color(self, color: str, alpha: float = 1) -> tuple[float, float, float, float]:
        *channels, own = to_rgba(self.theme.get(color, color))
        return channels[0], channels[1], channels[2], own * alpha

    def stroke(self, style: Style) -> dict[str, Any]:
        return {"linewidth": style.width * POINT, "linestyle": "--" if style.dashed else "-"}

    def line_color(self, style: Style) -> tuple[float, float, float, float]:
        """Lines of the paper's colour part filled shapes, so they show where the paper is clear."""
        if style.color == PAPER and not self.color(PAPER)[3]:
            return self.color(_EDGE, style.alpha)
        return self.color(style.color, style.alpha)

    def patch(self, style: Style, fill: bool) -> dict[str, Any]:
        if not fill:
            return {"facecolor": "none", "edgecolor": self.line_color(style), **self.stroke(style)}
        color, hatch = self.color(style.color, style.alpha), style.hatch * 4 or None
        return {"facecolor": color, "edgecolor": "#777777", "linewidth": 0, "hatch": hatch}

    def marker(self, style: Style, marker: str, size: float, fill: bool) -> dict[str, Any]:
        color = self.color(style.color, style.alpha)
        return {
            "linestyle": "none",
            "marker": marker,
            "markersize": size * POINT * (0.75 if marker == "D" else 1),
            "markeredgecolor": color,
            "markerfacecolor": color if fill else "none",
            "markeredgewidth": style.width * POINT if marker == "x" or not fill else 0,
        }


class _Page:
    """A figure that is filled from the top, in pixels, and gets its height at the end."""

    def __init__(self, pens: _Pens, width: int) -> None:
        self.pens, self.width = pens, width
        self.figure = StaticFigure(dpi=DPI, facecolor=pens.color(PAPER))
        self.figure.set_layout_engine("none")
        self.top: float = MARGIN
        self.flip = Affine2D()
        self.pixels = self.flip + self.figure.transFigure
        self.frames: list[tuple[Axes, tuple[float, float, float, float]]] = []

    def finish(self) -> StaticFigure:
        height = self.top + MARGIN
        self.figure.set_size_inches(self.width / DPI, height / DPI)
        self.flip.scale(1 / self.width, -1 / height).translate(0, 1)
        for axes, (x, y, w, h) in self.frames:
            axes.set_position((x / self.width, 1 - (y + h) / height, w / self.width, h / height))
        add_fallback_fonts(self.figure)
        return self.figure

    def text(self, x: float, y: float, text: str, size: float = 11, **style: Any) -> None:
        style = {"color": self.pens.color(INK), "va": "center", **style}
        self.figure.text(x, y, text, transform=self.pixels, size=size * POINT, **style)

    def paragraph(self, text: str, size: float, color: str) -> None:
        lines = wrap_text(text, int((self.width - 2 * MARGIN) / (size * 0.55)))
        if lines:
            wrapped = "\n".join(lines)
            self.text(
                MARGIN,
                self.top + 4,
                wrapped,
                size,
                color=self.pens.color(color),
                va="top",
                linespacing=1.4,
            )
            self.top += len(lines) * size * 1.45 + 8

    def image(self, png: bytes) -> None:
        if png:
            pixels = np.asarray(PIL.Image.open(io.BytesIO(png), formats=["PNG"]).convert("RGBA"))
            width = self.width - 2 * MARGIN
            height = min(width * pixels.shape[0] / pixels.shape[1], 10 * width)
            axes = self.figure.add_axes((0, 0, 1, 1))
            axes.imshow(pixels)
            axes.set_axis_off()
            self.frames.append((axes, (MARGIN, self.top, width, height)))
            self.top += height

    def table(self, rows: list[list[str]]) -> None:
        widths = [max(1, *map(text_width, column)) for column in zip(*rows, strict=True)]
        while sum(widths) + 3 * len(widths) > TABLE_CHARS and max(widths) > 1:
            widths[widths.index(max(widths))] = min(max(widths) - 1, TABLE_CHARS)
        edges = MARGIN + CHAR * np.cumsum([0, *(width + 3 for width in widths)])
        for number, row in enumerate(rows):
            cells = list(map(wrap_text, row, widths))
            weight = "normal" if number else "bold"
            for left, lines in zip(edges, cells, strict=False):
                for index, line in enumerate(lines):
                    self.text(left, self.top + (index + 0.5) * LINE, line, weight=weight)
            self.top += LINE * max(1, *map(len, cells)) + 3
            self.add(
                Line2D(edges[[0, -1]], [self.top - 2] * 2, color=self.pens.color(FAINT), lw=POINT)
            )
        self.top += 6 * bool(rows)

    def band(self, band: Band) -> None:
        for plot in band.plots:
            axes = self.figure.add_axes(
                (0, 0, 1, 1), label=plot.key, facecolor=self.pens.color(PAPER)
            )
            axes.set_autoscale_on(False)
            x, y, width, height = plot.frame
            self.frames.append((axes, (MARGIN + plot.left + x, self.top + y, width, height)))
            for order, shape in enumerate(plot.shapes):
                _draw(axes, self.pens, shape, 2 + order / len(plot.shapes) / 4)
            _dress(axes, self.pens, plot)
        self.top += max(plot.height for plot in band.plots)
        left = start = MARGIN + 12.0
        for entry in band.legend:
            if left > start and left + _entry_width(entry) > self.width:
                left, self.top = start, self.top + LINE + 4
            self.entry(entry, left, self.top + LINE / 2)
            left += _entry_width(entry) + 14
        self.top += (LINE + 10) * bool(band.legend)

    def entry(self, entry: LegendEntry, x: float, y: float) -> None:
        if isinstance(entry, str):
            self.text(x, y, entry, color=self.pens.color(MUTED), style="italic")
        elif isinstance(entry, Swatch):
            self.swatch(entry, x, y)
            self.text(x + 22, y, entry.style.label)
        else:
            low, high = entry.ends
            self.text(x, y, entry.label)
            x += (len(entry.label) + len(low)) * CHAR + 8
            self.text(x - 4, y, low, ha="right")
            for step, color in enumerate(ramp(entry.scale.colors, BAR_WIDTH // 5)):
                self.add(Rectangle((x + 5 * step, y - 5), 5, 10, color=color, linewidth=0.3))
            self.text(x + BAR_WIDTH + 4, y, high)

    def swatch(self, swatch: Swatch, x: float, y: float) -> None:
        style = swatch.style
        if swatch.kind in ("fill", "outline"):
            look = self.pens.patch(style, swatch.kind == "fill")
            look["linewidth"] = look["linewidth"] or 0.4
            self.add(Rectangle((x, y - 6), 16, 12, **look))
        elif swatch.kind == "line":
            self.add(
                Line2D(
                    [x, x + 16],
                    [y, y],
                    color=self.pens.color(style.color),
                    **self.pens.stroke(style),
                )
            )
        else:
            self.add(Line2D([x + 8], [y], **self.pens.marker(style, swatch.kind, 8, swatch.fill)))

    def add(self, artist: Rectangle | Line2D) -> None:
        artist.set_transform(self.pixels)
        self.figure.add_artist(artist)


def _entry_width(entry: LegendEntry) -> float:
    if isinstance(entry, ColorBar):
        return len(entry.label + "".join(entry.ends)) * CHAR + BAR_WIDTH + 12
    return len(entry) * 6 if isinstance(entry, str) else len(entry.style.label) * 6 + 24


def _dress(axes: Axes, pens: _Pens, plot: Plot) -> None:
    axes.set_xscale("log" if plot.x.log else "linear")
    axes.set_yscale("log" if plot.y.log else "linear")
    for axis, ruler in ((axes.xaxis, plot.x), (axes.yaxis, plot.y)):
        labels = [text for _, text in ruler.ticks]
        axis.set_ticks([at for at, _ in ruler.ticks], labels, parse_math=False)
        axis.minorticks_off()
        axis.set_label_text(ruler.label, color=pens.color(MUTED), size=11 * POINT)
        axis.set_tick_params(gridOn=not ruler.index, grid_color=pens.color(FAINT))
    axes.set_axisbelow(True)
    axes.set_xlim(plot.x.span)
    axes.set_ylim(plot.y.span[::-1] if plot.y.index else plot.y.span)
    axes.tick_params(colors=pens.color(MUTED), length=3, pad=2, labelsize=11 * POINT)
    axes.spines[:].set_color(_EDGE)
    title = "\n".join(plot.title)
    axes.set_title(
        title, loc="left", y=1, pad=5, size=11 * POINT, weight="bold", color=pens.color(INK)
    )


def _draw(axes: Axes, pens: _Pens, shape: Shape, zorder: float) -> None:
    if isinstance(shape, Image):
        x0, y0, x1, y1 = shape.extent
        palette = np.rint(255 * np.array([pens.color(color) for color in shape.palette]))
        pixels = palette.astype(np.uint8)[shape.codes]
        extent = (x0, x1, y1, y0)
        axes.imshow(
            pixels,
            extent=extent,
            origin="upper",
            aspect="auto",
            interpolation="none",
            zorder=zorder,
        )
    elif isinstance(shape, Boxes):
        outlines = corners(shape)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
        look = pens.patch(shape.style, shape.fill)
        axes.add_collection(PolyCollection(list(outlines), zorder=zorder, **look), autolim=False)
    elif isinstance(shape, Line):
        rgba = pens.line_color(shape.style)
        axes.plot(shape.x, shape.y, color=rgba, zorder=zorder, **pens.stroke(shape.style))
    elif isinstance(shape, Points):
        look = pens.marker(shape.style, shape.marker, shape.size, shape.fill)
        axes.plot(shape.x, shape.y, zorder=zorder, **look)
    else:
        right, down = (pixels / DPI for pixels in shape.shift)
        moved = offset_copy(axes.transData, axes.get_figure(root=True), right, -down)
        color = pens.color(shape.color)
        axes.text(
            shape.x,
            shape.y,
            shape.text,
            color=color,
            ha=shape.align,
            va="center_baseline",
            transform=moved,
        )
