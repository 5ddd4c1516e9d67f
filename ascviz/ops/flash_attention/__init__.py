"""Attention: its arguments, the kernels' recipes, and the loop over blocks of keys."""

from .operation import Attention, attention
from .phases import attention_phases
from .plans import RECIPES as ATTENTION_RECIPES

__all__ = ["ATTENTION_RECIPES", "Attention", "attention", "attention_phases"]
