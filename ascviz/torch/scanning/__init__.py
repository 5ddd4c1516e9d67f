"""`av.torch.scan`: what each number format does to each layer. These names need no PyTorch."""

from .effects import Effect
from .estimates import Agreement
from .planning import Plan
from .table import Cell, Scan

__all__ = ["Agreement", "Cell", "Effect", "Plan", "Scan"]
