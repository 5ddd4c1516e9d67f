"""Attention: its arguments, the kernels' recipes, and the loop over blocks of keys."""

from .arguments import AttentionArguments
from .operation import Attention, attention
from .phases import attention_phases

__all__ = ["Attention", "AttentionArguments", "attention", "attention_phases"]
