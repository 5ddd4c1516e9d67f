"""Pictures: each is described once as plain data, then drawn by matplotlib or a live canvas."""

from ..render import (
    Axis,
    Banner,
    Boxes,
    Heatmap,
    Layer,
    Line,
    Panel,
    Picture,
    Points,
    Rules,
    Scale,
    Style,
    Text,
    bars,
    box,
)
from .dispatch import figure, has_picture, picture, picture_with_banner
from .registry import Registry, check_options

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
    "Registry",
    "Rules",
    "Scale",
    "Style",
    "Text",
    "bars",
    "box",
    "check_options",
    "figure",
    "has_picture",
    "picture",
    "picture_with_banner",
]
