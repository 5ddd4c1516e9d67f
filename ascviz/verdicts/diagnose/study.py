"""`av.diagnose`."""

import numpy as np

from ...dump import Dump
from ...sim import check_operands, format_of
from ..compare.observed import observe
from .diagnosis import Diagnosis
from .problem import Problem
from .setup import Setup
from .stages import examine_dump
from .verdict import examine


def diagnose(
    a: object,
    b: object,
    actual: object,
    kernel: object = None,
    bias: object = None,
    *,
    determinism: int | None = None,
) -> Diagnosis:
    """Tell whether a device's a @ b is wrong, or only rounded in another order.

    Each output gets a statistical bound on what legitimate summation orders do to it. Outputs
    beyond it are suspect, and faults are simulated until one reproduces them. Faults that hide
    under the bound, such as HF32 at a large K, are found by the pattern that they leave.

    Args:
        a, b: The operands, in the type that the device was given.
        actual: The device's M x N output: an array, a masked array, a CPU torch tensor or a dump
            record. Absent cells and print rounding are never suspect. A whole dump has its L1,
            L0C and GM records checked, and `.stage` names the first that is wrong.
        kernel: An `av.Kernel` or a Tiling. A tiling names the tiles and cores. What it leaves
            open is allowed for: a half accumulator if no chip is named, and atomic adds if no
            split is. Saturation, HF32 and Fixpipe count as intended only if it states them.
        bias: N values at which the accumulators start.
        determinism: The level that the kernel ran at. From 1 there are no atomic adds.
            None reads the runtime options in `av.acl`.

    Returns:
        A `Diagnosis`, with `.verdict`, `.cause`, `.suspect`, `.tolerance` and `.report`.

    Example:
        >>> a = np.random.default_rng(0).normal(size=(64, 200)).astype(np.float16)
        >>> diagnose(a, a.T, np.float32(a[:, :192]) @ np.float32(a.T[:192])).cause
        'k-tail'
    """
    a, b = check_operands(a, b)
    (m, k), n = a.shape, b.shape[1]
    with np.errstate(all="ignore"):
        if isinstance(actual, Dump):
            written = next((r.format for r in reversed(actual) if r.position == "GM"), None)
            setup = Setup.of(kernel, (m, n, k), format_of(a), written, determinism)
            return examine_dump(Problem.of(a, b, bias, setup), actual)
        seen = observe(actual, "actual", (m, n))
        setup = Setup.of(kernel, (m, n, k), format_of(a), seen.format, determinism)
        return examine(Problem.of(a, b, bias, setup), seen)
