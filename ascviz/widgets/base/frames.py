"""A laid-out picture as the message that canvas.js draws. Arrays travel as binary."""

import io
import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...plots import Boxes, Heatmap, Line, Picture, Points
from ...render import (
    Band,
    Image,
    LegendEntry,
    Plot,
    Ruler,
    Shape,
    Swatch,
    banner_html,
    detail_html,
    image_html,
    notes_html,
    ramp,
)

Message = dict[str, Any]


def pack(message: Message) -> tuple[str, bytes]:
    """A message as JSON, and all its binary parts end to end.

    Jupyter would walk the message at each stage, and send each part in a frame of its own.
    """
    parts = io.BytesIO()

    def stored(part: bytes | np.generic) -> object:
        if isinstance(part, np.generic):
            return part.item()
        start = parts.tell()
        parts.write(part)
        return {"$bytes": [start, len(part)]}

    return json.dumps(message, default=stored, allow_nan=False), parts.getvalue()


def encode_frame(picture: Picture, bands: list[Band]) -> Message:
    return {
        "banner": banner_html(picture.banner) if picture.banner else "",
        "detail": image_html(picture.png) + detail_html(picture),
        "main": _main_bands(picture, bands),
        "notes": notes_html(replace(picture, banner=None)),
        "bands": [
            {"plots": list(map(_plot, band.plots)), "legend": list(map(_entry, band.legend))}
            for band in bands
        ],
    }


def _main_bands(picture: Picture, bands: list[Band]) -> int:
    """How many bands the main picture takes. The banner's detail goes right under them."""
    if not (picture.wrap and bands):
        return len(bands)
    return sum(band.plots[0].panel in picture.rows[0] for band in bands)


def _plot(plot: Plot) -> Message:
    # Rows are counted one by one, even where a heatmap draws a band of equal rows as one cell.
    heatmaps = (layer for layer in plot.panel.layers if isinstance(layer, Heatmap))
    cell = next((heatmap.cell for heatmap in heatmaps if heatmap.cell[0] != 1), (1, 1))
    return {
        "key": plot.key,
        "link": plot.zoom_key,
        "left": plot.left,
        "size": (plot.width, plot.height),
        "frame": plot.frame,
        "title": plot.title,
        "x": _ruler(plot.x, cell[0]),
        "y": _ruler(plot.y, cell[1]),
        "shapes": list(map(encode_shape, plot.shapes)),
    }


def _ruler(ruler: Ruler, cell: float) -> Message:
    return {**vars(ruler), "cell": float(cell) if ruler.index else 0}


def _floats(values: ArrayLike) -> bytes:
    return np.asarray(values, "<f8").tobytes()


def encode_shape(shape: Shape) -> Message:
    if isinstance(shape, Image):
        pixels = {"codes": shape.codes.tobytes(), "cols": shape.codes.shape[1]}
        return {"kind": "image", "palette": shape.palette, "extent": shape.extent, **pixels}
    if isinstance(shape, Boxes):
        return {
            "kind": "boxes",
            "at": _floats(shape.boxes),
            "fill": shape.fill,
            **vars(shape.style),
        }
    if isinstance(shape, Line | Points):
        places = {
            "at": _floats(np.stack([np.ravel(shape.x), np.ravel(shape.y)], 1)),
            **vars(shape.style),
        }
        if isinstance(shape, Line):
            return {"kind": "line", **places}
        return {
            "kind": "points",
            "marker": shape.marker,
            "size": shape.size,
            "fill": shape.fill,
            **places,
        }
    return {"kind": "text", **vars(shape), "x": float(shape.x), "y": float(shape.y)}


def _entry(entry: LegendEntry) -> Message:
    if isinstance(entry, str):
        return {"kind": "remark", "label": entry}
    if isinstance(entry, Swatch):
        return {"kind": entry.kind, "fill": entry.fill, **asdict(entry.style)}
    return {
        "kind": "bar",
        "label": entry.label,
        "ends": entry.ends,
        "colors": ramp(entry.scale.colors, 9),
    }
