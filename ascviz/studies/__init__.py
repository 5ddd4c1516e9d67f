"""Experiments on the simulator and on device output. Each returns a frozen Result."""

import lazy_loader

# `av.exercises` looks for this module here, as an attribute.
__getattr__, _, _ = lazy_loader.attach(__name__, submodules=["exercises"])
