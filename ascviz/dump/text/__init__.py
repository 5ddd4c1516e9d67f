"""Printed dumps."""

from .entries import read_list
from .log import read_text
from .numbers import read_numbers
from .writing import dump_text

__all__ = ["dump_text", "read_list", "read_numbers", "read_text"]
