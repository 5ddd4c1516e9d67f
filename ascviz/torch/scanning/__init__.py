"""`av.torch.scan`: what each number format does to each layer. These names need no PyTorch."""

from .effects import LOSS_NAMES, Effect
from .estimates import NOISE_FLOOR, Agreement
from .opening import LayerCall
from .planning import Plan, size_text
from .table import AMPLE_HEADROOM, Cell, Scan

__all__ = [
    "AMPLE_HEADROOM",
    "LOSS_NAMES",
    "NOISE_FLOOR",
    "Agreement",
    "Cell",
    "Effect",
    "LayerCall",
    "Plan",
    "Scan",
    "size_text",
]
