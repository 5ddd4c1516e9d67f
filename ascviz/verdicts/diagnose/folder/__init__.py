"""A test folder as the vendor's samples leave it: raw operands, an output and a golden."""

from .roles import holds_matmul
from .study import diagnose_folder

__all__ = ["diagnose_folder", "holds_matmul"]
