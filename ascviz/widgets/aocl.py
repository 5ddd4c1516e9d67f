"""How AOCL-DLP's thread settings divide a GEMM, and which of them wins."""

from typing import Any

from ..sim import aocl
from .base import Call, Expression, View, controls, view_of

COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)
CHOICES: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(("DLP_NUM_THREADS", "DLP_IC_NT", "DLP_JC_NT", "OMP_NUM_THREADS"), COUNTS),
    "OMP_PROC_BIND": ("true", "close", "spread", "false"),
    "OMP_PLACES": ("cores", "threads", "sockets"),
    "OMP_WAIT_POLICY": ("active", "passive"),
}


class ThreadsView(View):
    """A plan of `av.aocl`, with controls for its shape and the environment variables."""

    title = "AOCL-DLP threads"

    def __init__(self, plan: aocl.GemmPlan) -> None:
        self._plan, self._threads = plan, dict(plan.threads.arguments)
        env = self._threads.pop("env", None)
        if env is None:
            # A bare count becomes the variables that mean the same, for the controls to change.
            request = self._threads.pop("local")
            env = {"DLP_NUM_THREADS": request}
            if not isinstance(request, int):
                env = dict(zip(("DLP_IC_NT", "DLP_JC_NT"), request, strict=True))
        self._env = {name: str(value) for name, value in env.items()}
        self.m, self.n, self.k = map(controls.Size, "MNK", (plan.m, plan.n, plan.k))
        self.dtype = controls.choice("A type", list(aocl.FAMILIES), plan.family.a.name)
        self.isa = controls.choice("Instruction set", aocl.INSTRUCTION_SETS, plan.isa)
        self.trans_b = controls.toggle("B transposed", plan.trans_b)
        self.reordered = controls.toggle("B reordered", plan.reordered)
        self.cores = controls.number("Cores", plan.threads.cores or plan.threads.count)
        self.variables = {name: _variable(name, self._env.get(name, "")) for name in CHOICES}
        variables = list(self.variables.values())
        call = [self.dtype, self.isa, self.trans_b, self.reordered, self.cores]
        super().__init__(None, [*variables[:3], self.m, self.n, self.k], more=call + variables[3:])

    def call(self) -> Expression:
        plan, cores = self._plan, self.cores.value
        env = self._env | {name: control.value for name, control in self.variables.items()}
        host: dict[str, Any] = self._threads | {"cores": cores}
        if plan.threads.cores:
            host["cpus"] = cores * (host["cpus"] // plan.threads.cores)
        threads = Call(aocl.threads, {name: text for name, text in env.items() if text}, **host)
        same_types = self.dtype.value == plan.family.a.name
        return Call(
            aocl.plan,
            *(self.m.value, self.n.value, self.k.value, self.dtype.value),
            out_dtype=plan.out_dtype if same_types else None,
            trans_b=self.trans_b.value,
            reordered=self.reordered.value,
            isa=self.isa.value,
            threads=threads.named("settings"),
            kc=plan.order.kc if same_types and plan.order.kc != plan.family.kc else None,
        )


def _variable(name: str, value: str) -> controls.Control:
    texts = dict.fromkeys(["", *map(str, CHOICES[name]), value])
    return controls.choice(name, {text or "unset": text for text in texts}, value)


@view_of.register
def _(x: aocl.GemmPlan) -> View:
    return ThreadsView(x)


@view_of.register
def _(x: aocl.Threads) -> View:
    return ThreadsView(aocl.plan(384, 1024, 1100, threads=x))
