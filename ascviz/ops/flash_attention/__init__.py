"""Attention: its arguments, the kernels' recipes, and the loop over blocks of keys."""

from .arguments import AttentionArguments
from .operation import Attention, attention
from .phases import attention_phases
from .plans import RECIPES as ATTENTION_RECIPES

__all__ = ["ATTENTION_RECIPES", "Attention", "AttentionArguments", "attention", "attention_phases"]
