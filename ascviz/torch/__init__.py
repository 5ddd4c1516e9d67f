"""Whole PyTorch models on the simulated chip.

The names are listed in __init__.pyi. Each loads on first use, so this imports without PyTorch.
"""

import lazy_loader

from ..errors import AscvizError

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


class _MissingTorchError(AscvizError, ImportError):
    """Either kind of `except` catches it."""


def __getattr__(name: str) -> object:
    try:
        return _load(name)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise _MissingTorchError(
            f"av.torch.{name} needs PyTorch, which is not installed. Get it with: pip install torch"
        ) from None
