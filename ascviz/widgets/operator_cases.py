"""For each operator whose bits can change, a small call that shows it on a 910B."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..sim import Kernel
from ..studies.operands import random_operand
from .base import Call, Expression

POSITIONS, SIZES, RUNS = "positions", "batch sizes", "runs"


class Knob(NamedTuple):
    """The one size of a case that is worth a slider."""

    label: str
    value: int
    low: int
    high: int
    step: int = 1


@dataclass(frozen=True)
class CaseSettings:
    """What the controls say. `knob` is the value of the case's own."""

    chip: str
    data: str
    seed: int
    knob: int

    def draw(self, name: str, *shape: int, dtype: str = "bfloat16") -> Expression:
        """A random tensor. Each name has a stream of its own."""
        seed = 1000 * self.seed + sum(name.encode())
        rows = int(np.prod(shape[:-1]))
        matrix = Call(random_operand, rows, shape[-1], dtype, self.data, seed)
        return (matrix if len(shape) == 2 else matrix.method("reshape", *shape)).named(name)

    def scales(self, name: str, count: int) -> Expression:
        return Call(random_operand, 1, count, "float32", "positive", count).item(0).named(name)


class Arguments(NamedTuple):
    """An operator's arguments, and the keywords of its Kernel."""

    args: tuple[object, ...]
    keywords: Mapping[str, Any] = {}
    kernel: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Study:
    """One of an operator's study methods, with what comes before and after its arguments."""

    method: str | None
    before: tuple[object, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class OperatorCase:
    """An operator on its arguments. The first of `studies` is the one that shows its effect."""

    operator: Callable[..., Any]
    arguments: Callable[[CaseSettings], Arguments]
    studies: Mapping[str, Study]
    knob: Knob | None = None

    def call(self, settings: CaseSettings, across: str, **more: Any) -> Expression:
        study, (args, keywords, kernel) = self.studies[across], self.arguments(settings)
        function = Call(getattr, self.operator, study.method) if study.method else self.operator
        # The keyword that `across` varies must not be given as well.
        keywords = {name: x for name, x in keywords.items() if name not in study.before[:1]}
        keywords |= {"kernel": Call(Kernel, settings.chip, **kernel), "determinism": 0}
        return Call(function, *study.before, *args, **keywords, **study.keywords, **more).named(
            "study"
        )


def _sizes(*sizes: int) -> dict[str, Study]:
    return {
        SIZES: Study("batch_consistency", keywords={"sizes": list(sizes)}),
        POSITIONS: Study("row_consistency", keywords={"m": sizes[-1]}),
    }


def _linear(s: CaseSettings, k: int = 2048) -> tuple[Expression, Expression]:
    return s.draw("x", 32, k), s.draw("weight", 128, k)


def _split_linear(s: CaseSettings) -> Arguments:
    return Arguments(_linear(s), kernel={"split_k": s.knob})


def _split_experts(s: CaseSettings) -> Arguments:
    args = s.draw("x", 48, 1024), s.draw("weight", 3, 1024, 96), [8, 20, 48]
    return Arguments(args, kernel={"split_k": s.knob})


def _split_batches(s: CaseSettings) -> Arguments:
    args = s.draw("a", 8, 16, 1024), s.draw("b", 8, 1024, 16)
    return Arguments(args, kernel={"split_k": s.knob})


def _parallel_linear(algorithm: str) -> Callable[[CaseSettings], Arguments]:
    return lambda s: Arguments(_linear(s), {"ranks": s.knob, "algorithm": algorithm})


def _all_reduce(algorithm: str) -> Callable[[CaseSettings], Arguments]:
    return lambda s: Arguments((s.draw("tensors", s.knob, 32, 256),), {"algorithm": algorithm})


def _add_rms_norm(s: CaseSettings) -> Arguments:
    return Arguments((s.draw("x1", 8, 4096), s.draw("x2", 8, 4096), s.draw("gamma", 4096)))


def _decoding(s: CaseSettings) -> Arguments:
    cache = (s.draw(name, 2, 1, _OTHER_KEYS.high, 64) for name in "kv")
    return Arguments((s.draw("q", 2, 4, 1, 64), *cache), {"kv_lengths": [2048, s.knob]})


def _phases(s: CaseSettings) -> Arguments:
    # Only the last 32 queries are prefilled: the others have no bearing on the last.
    cache = (s.draw(name, 1, 1, s.knob, 64) for name in "kv")
    return Arguments((s.draw("q", 1, 4, 32, 64), *cache))


def _w8a8(s: CaseSettings) -> Arguments:
    codes = s.draw("x", 16, 512, dtype="int8"), s.draw("weight", 512, 256, dtype="int8")
    scales = s.scales("scale", 256), s.scales("pertoken_scale", 16)
    return Arguments((*codes, *scales), {"out_dtype": "float32"})


def _w8a16(s: CaseSettings) -> Arguments:
    weight = s.draw("weight", 512, 256, dtype="int8")
    return Arguments((s.draw("x", 16, 512), weight, s.scales("scale", 256)))


_SLICES = Knob("K slices", 4, 1, 8)
_RANKS = Knob("Ranks", 4, 2, 16)
_OTHER_KEYS = Knob("Other request's keys", 8192, 1024, 8192, 512)
_KEYS = Knob("Keys", 1536, 128, 4096, 128)
_ACROSS_RUNS = {RUNS: Study("variance")}
_ACROSS_PLACES = {
    POSITIONS: Study("row_consistency"),
    SIZES: Study("batch_consistency", keywords={"sizes": [1, 2, 4, 8, 16, 32]}),
    "algorithms": Study("across", ("algorithm", ["ring", "mesh", "rhd", "nhr", "strict"])),
}

VARIANCE_CASES = {
    "linear, split along K": OperatorCase(ops.linear, _split_linear, _ACROSS_RUNS, _SLICES),
    "grouped_matmul, split along K": OperatorCase(
        ops.grouped_matmul, _split_experts, _ACROSS_RUNS, _SLICES
    ),
    "batch_matmul, split along K": OperatorCase(
        ops.batch_matmul, _split_batches, _ACROSS_RUNS, _SLICES
    ),
    "all_reduce, mesh": OperatorCase(ops.all_reduce, _all_reduce("mesh"), _ACROSS_RUNS, _RANKS),
    "tensor-parallel linear, mesh": OperatorCase(
        ops.linear, _parallel_linear("mesh"), _ACROSS_RUNS, _RANKS
    ),
}
CONSISTENCY_CASES = {
    "add_rms_norm, bfloat16": OperatorCase(
        ops.add_rms_norm, _add_rms_norm, _sizes(1, 16, 40, 48, 49, 128)
    ),
    "attention, flash decoding": OperatorCase(
        ops.attention,
        _decoding,
        {SIZES: Study("batch_consistency", keywords={"sizes": [1, 2, 4]})},
        _OTHER_KEYS,
    ),
    "attention, prefill to training": OperatorCase(
        ops.attention_phases, _phases, {"phases": Study(None)}, _KEYS
    ),
    "all_reduce, ring": OperatorCase(ops.all_reduce, _all_reduce("ring"), _ACROSS_PLACES, _RANKS),
    "tensor-parallel linear, ring": OperatorCase(
        ops.linear,
        _parallel_linear("ring"),
        _ACROSS_PLACES | {"numbers of ranks": Study("across", ("ranks", [1, 2, 4, 8]))},
        _RANKS,
    ),
    "quant_matmul, small M": OperatorCase(ops.quant_matmul, _w8a8, _sizes(1, 16, 128, 129, 256)),
    "weight_quant_matmul, small M": OperatorCase(
        ops.weight_quant_matmul, _w8a16, _sizes(1, 16, 64, 65, 128)
    ),
}
