"""See tilings, rounding and dumps of Ascend and Kirin NPU kernels, without an NPU.

Start with `explore()` in a notebook. `diagnose` tells a bug from rounding, `ops` has a transformer
layer's operators, and `torch` runs whole models. `plan` tiles a matmul, `matmul` simulates it
rounding by rounding, and `read_dump` opens asc_dump output.
"""

import lazy_loader

from . import display

# The public names are listed in __init__.pyi, and each loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# `from ascviz import *` must not hide the user's own torch, or `ipywidgets as widgets`.
__all__ = [name for name in __all__ if name not in ("plots", "torch", "widgets")]

display.register()
