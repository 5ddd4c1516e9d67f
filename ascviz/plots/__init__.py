"""Pictures: each is described once as plain data, then drawn by matplotlib or a live canvas."""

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
from .dispatch import figure, has_picture, picture

__all__ = [
    "Axis",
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
]
