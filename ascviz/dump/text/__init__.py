"""Printed dumps."""

from .entries import read_list
from .log import read_text
from .numbers import read_numbers

__all__ = ["read_list", "read_numbers", "read_text"]
