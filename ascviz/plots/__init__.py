"""Pictures: each is described once as plain data, then drawn by matplotlib or a live canvas."""

from ..render.banner import Banner
from ..render.model import (
    Axis,
    Boxes,
    Heatmap,
    Layer,
    Line,
    Panel,
    Picture,
    Points,
    Rules,
    Scale,
    Text,
    bars,
    box,
)
from ..render.style import Style
from .dispatch import figure, has_picture, picture, picture_with_banner, static_html

__all__ = [
    "Axis",
    "Banner",
    "Boxes",
    "Heatmap",
    "Layer",
    "Line",
    "Panel",
    "Picture",
    "Points",
    "Rules",
    "Scale",
    "Style",
    "Text",
    "bars",
    "box",
    "figure",
    "has_picture",
    "picture",
    "picture_with_banner",
    "static_html",
]
