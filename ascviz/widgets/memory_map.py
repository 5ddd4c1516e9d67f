"""Views of simulated memory: a run's stray accesses, and the kernel that forgets its tail."""

from typing import Any

from ..device import Device, MemoryMap, OutOfBoundsError, Run, show_tail_bug
from .base import Call, Expression, Given, Problem, View, controls, view_of

TAILS = {"none": False, "M": "m", "N": "n", "K": "k", "all three": True}


class MemoryView(View):
    """A memory map, with a choice of the access to enlarge."""

    title = "Memory map"

    def __init__(self, result: MemoryMap | Run) -> None:
        self._given = Given("result", result)
        accesses = (result if isinstance(result, MemoryMap) else result.memory_map).accesses
        labels = {
            f"{number}: core {access.core} {access.kind}s {access.tensor}": number
            for number, access in enumerate(accesses)
        }
        self.access = controls.choice("Access", {"the worst": None} | labels, None)
        self.access.disabled = len(accesses) < 2
        super().__init__(own=[self.access])

    def call(self) -> Expression:
        return self._given

    def options(self) -> dict[str, Any]:
        return {"access": self.access.value}


class TailView(View):
    """A matmul that treats its last, short tile as a full one, and the switches that catch it."""

    title = "A forgotten tail"
    shares = ("m", "n", "k")
    folds = ("base_m", "base_n", "cores")

    def __init__(self) -> None:
        self.tail = controls.choice("Forgotten tail", TAILS, "m")
        self.oom = controls.toggle("Compile with oom", False, "ACL_OP_DEBUG_OPTION")
        self.debug = controls.toggle("Debug kernel", False, "ACL_OPT_ENABLE_DEBUG_KERNEL")
        problem = Problem(
            m=100, n=200, k=136, base_m=64, base_n=64, cores=2, split_k=1, k_shift=False
        )
        super().__init__(problem, first=[self.tail, self.oom, self.debug])
        self.owning_problem()

    def call(self) -> Expression:
        matmul = *self.problem.operands(), self.problem.kernel()
        switches = {"oom": self.oom.value, "debug_kernel": self.debug.value}
        return Call(show_tail_bug, *matmul, self.tail.value, **switches)


@view_of.register
def _(result: MemoryMap | Run) -> View:
    return MemoryView(result)


@view_of.register
def _(source: OutOfBoundsError | Device) -> View:
    return MemoryView(source.memory_map)
