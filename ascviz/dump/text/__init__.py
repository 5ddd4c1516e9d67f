"""Printed dumps."""

from .log import read_text

__all__ = ["read_text"]
