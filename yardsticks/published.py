"""The statistics that have been published of real devices, as our engine gives them."""

import numpy as np

import ascviz as av

SEQUENTIAL = av.Kernel("950", arithmetic="sequential")


def differing_bf16_outputs(arithmetic: av.Arithmetic | str, cpu_block: int | None) -> float:
    """How many of 1024 x 4096 bf16 outputs should differ from a CPU's, at K = 2048.

    Two fp32 sums round to different bf16 values with a chance of their distance over the bf16
    step, which is 256 here. The CPU sums exactly, or one product at a time in blocks.
    """
    rng = np.random.default_rng(0)
    a, b = (av.cast(rng.uniform(1, 8, shape), "bf16") for shape in [(256, 2048), (2048, 256)])
    if cpu_block:
        blocked = av.Kernel("950", arithmetic="sequential", schedule="chunked", chunk=cpu_block)
        cpu = av.matmul(a, b, blocked)
    else:
        cpu = av.to_float64(a) @ av.to_float64(b)
    cube = av.to_float64(av.matmul(a, b, av.Kernel("950", arithmetic=arithmetic)))
    return float(np.abs(cube - cpu).mean() / 256 * 1024 * 4096)


def effective_bits(kernel: av.Kernel) -> float:
    """-log2(mean error / mean magnitude) over 64 x 64 fp32 matmuls of normal values."""
    a, b = av.cast(np.random.default_rng(0).normal(size=(2, 512, 64)), "float32")
    exact = av.to_float64(a) @ av.to_float64(b.T)
    return float(-np.log2(np.abs(av.matmul(a, b.T, kernel) - exact).mean() / np.abs(exact).mean()))


def drifts(arithmetic: av.Arithmetic) -> np.ndarray:
    """The largest difference from a sequential CPU in each of 489 runs of 16 x 64 x 128 fp32."""
    rng, kernel, largest = np.random.default_rng(0), av.Kernel(arithmetic=arithmetic), []
    for _ in range(489):
        a = av.cast(rng.normal(size=(16, 64)), "float32")
        b = av.cast(rng.normal(size=(64, 128)) * 2**0.5, "float32")
        largest.append(np.abs(av.matmul(a, b, kernel) - av.matmul(a, b, SEQUENTIAL)).max())
    return np.array(largest)
