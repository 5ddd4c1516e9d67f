"""MMA-Sim and APyTypes, two other simulators, as functions of two arrays."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ascviz.hardware import Array

Matmul = Callable[[Array, Array], Array]


def mma_sim(arch: str = "Hopper", instruction: str = "m16n8k16.f32.f16.f16.f32") -> Matmul:
    """A tensor core of MMA-Sim as a function of two arrays."""
    import torch
    from mmasim.amd.sim import MFMA
    from mmasim.nv_ptx.sim import MMA

    torch.set_num_threads(1)
    unit = (MFMA if arch.startswith("CDNA") else MMA)(arch, instruction)

    def multiply(a: Array, b: Array) -> Array:
        left, right = (torch.from_numpy(x.astype(np.float32)).to(unit.a_type) for x in (a, b))
        # Strips of rows are far faster than single instructions, and stay in the cache.
        strips = left.split(32)
        zeros = partial(torch.zeros, dtype=unit.c_type)
        return torch.cat([unit(x, right, zeros(len(x), b.shape[1])) for x in strips]).numpy()

    return multiply


def apytypes(quantization: str = "TIES_EVEN") -> Matmul:
    """APyTypes' matmul of float16 arrays, with a float32 accumulator."""
    import apytypes as apy

    apy.reset_thread_pool(1)

    def multiply(a: Array, b: Array) -> Array:
        left, right = (apy.APyFloatArray.from_array(x.astype(np.float32), 5, 10) for x in (a, b))
        mode = getattr(apy.QuantizationMode, quantization)
        with apy.APyFloatAccumulatorContext(8, 23, quantization=mode):
            return (left @ right).to_numpy().astype(np.float32)

    return multiply
