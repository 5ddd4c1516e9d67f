"""`av.torch.simulate`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from ..hardware import ChipLike
from ..origin import note_call
from ..schedule import choose_seed
from .drift.opening import open_first_call
from .interception import intercepted
from .report import Simulation
from .settings import ModelSettings
from .simulator import Simulator


@contextmanager
def simulate(
    model: torch.nn.Module,
    chip: ChipLike | None = None,
    kernel: object = None,
    formats: object = None,
    determinism: int | None = None,
    seed: int | None = None,
    *,
    ranks: int = 1,
    algorithm: str = "ring",
    hccl_deterministic: bool | str = False,
    row_parallel: str | Iterable[str] | None = None,
    attention: str = "inference",
) -> Iterator[Simulation]:
    """In this block, the model's matmuls, attention, norms, softmax and sums are simulated.

    It runs in eval mode with no gradients, and is left as it was. The block gives a report of what
    was simulated, what ran on the host, and where a setting took its nearest legal form. Tensor
    code in the block counts as the model's own, and other models run as usual.

    Args:
        model: Any `nn.Module` on the CPU, in float32, float16 or bfloat16.
        chip: By default Ascend910B1.
        kernel: By default, matmuls sum as the vendor's built-in operator would. An `av.Kernel`
            that states another order or arithmetic is a what-if.
        formats: One format for every layer with a weight, or a dict from modules' names and
            patterns, as in {"*": "W8A8", "*.down_proj": None}. The most exact match counts.
            Formats are "W8A8", "W8A16", "W4A16", "W4A4", "kirin" (its half accumulator), and any
            type that a Cube takes, such as "fp8", "mxfp8" or "float16".
        determinism: 0 to 3. None reads `av.acl`'s options as the block begins.
        seed: Fixes every drawn order. Each call in the block still draws its own.
        ranks: Tensor parallelism. The ranks share K in the `row_parallel` layers, and all-reduce
            with `algorithm` and `hccl_deterministic`, as in `av.ops.all_reduce`.
        row_parallel: Names and patterns. By default the last layer of each attention and MLP, by
            their usual names, or every layer if the model has none of those.
        attention: The `recipe` of `av.ops.attention`.
    """
    keywords: dict[str, Any] = {
        "chip": chip,
        "kernel": kernel,
        "formats": formats,
        "determinism": determinism,
        "seed": choose_seed(seed),
        "ranks": ranks,
        "algorithm": algorithm,
        "hccl_deterministic": hccl_deterministic,
        "row_parallel": row_parallel,
        "attention": attention,
    }
    settings = ModelSettings.of(**keywords)
    simulator = Simulator(model, settings)
    report = simulator.report
    note_call(report, "torch.simulate", model, **keywords)
    report._open = partial(open_first_call, simulator.modules, settings)
    with intercepted(simulator):
        yield report
    simulator.warn_if_unused()
