"""The checked keywords of `simulate`, which every study of a model takes too."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

from ..errors import Argument, AscvizError, as_list, check_choice, check_int
from ..hardware import Chip, ChipLike, get_chip
from ..ops import ATTENTION_RECIPES, MAX_RANKS, Exchange
from ..schedule import Determinism, check_level, choose_seed
from ..sim import Kernel, check_kernel
from .formats import LayerFormat, check_formats

#: Marks a note on something that no published kernel does.
WHAT_IF = "What-if"
_MAX_PATTERNS = 100_000


@dataclass(frozen=True)
class ModelSettings:
    """How a model is simulated. See `simulate` for each field."""

    kernel: Kernel
    formats: Mapping[str, LayerFormat | None]
    level: Determinism
    seed: int
    ranks: int
    exchange: Exchange
    row_parallel: tuple[str, ...] | None
    attention: str

    @classmethod
    def of(
        cls,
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
    ) -> "ModelSettings":
        return cls(
            _model_kernel(chip, check_kernel(kernel)),
            check_formats(formats),
            check_level(determinism),
            choose_seed(seed),
            check_int("ranks", ranks, 1, MAX_RANKS),
            Exchange.of(algorithm, hccl_deterministic),
            None if row_parallel is None else _check_patterns(row_parallel),
            check_choice("attention", attention, ATTENTION_RECIPES),
        )

    @classmethod
    def split(cls, keywords: Mapping[str, Any]) -> tuple["ModelSettings", dict[str, Any]]:
        """A study's keywords, as settings and the rest. Studies are seeded by default."""
        own = {name: keywords[name] for name in signature(cls.of).parameters if name in keywords}
        rest = {name: value for name, value in keywords.items() if name not in own}
        own.setdefault("seed", 0)
        return cls.of(**own), rest

    @property
    def chip(self) -> Chip:
        return self.kernel.target

    @property
    def is_builtin(self) -> bool:
        """Whether matmuls do as the vendor's built-in operator does. All else is a what-if."""
        # HF32 and the overflow mode are switches of the stock operators.
        plain = replace(self.kernel, hf32=None, overflow=None)
        return plain == Kernel(self.chip, schedule="builtin")

    @property
    def where(self) -> str:
        """To follow "on": "4 ranks of a simulated Ascend910B1"."""
        chip = f"a simulated {self.chip}"
        return f"{self.ranks} ranks of {chip}" if self.ranks > 1 else chip


def _model_kernel(chip: ChipLike | None, kernel: Kernel) -> Kernel:
    """The kernel on its chip, with the built-in matmul's order unless it states one."""
    if kernel.fixpipe is not None:
        raise AscvizError(
            "A Fixpipe would change what every layer computes. To quantise layers, use ",
            Argument("formats", ...),
            ".",
        )
    target = kernel.target if chip is None else get_chip(chip)
    if kernel.chip not in (None, target):
        raise AscvizError(f"chip is {target}, but the kernel's is {kernel.chip}. Give only one.")
    has_order = kernel.schedule or kernel.tiling or kernel.split_k or kernel.k_shift
    return replace(kernel, chip=target, schedule=kernel.schedule if has_order else "builtin")


def _check_patterns(given: str | Iterable[str]) -> tuple[str, ...]:
    patterns = [given] if isinstance(given, str) else as_list(given, _MAX_PATTERNS)
    if not patterns or not all(isinstance(each, str) for each in patterns):
        raise AscvizError(
            Argument("row_parallel"), " must list names or patterns, such as ['*.o_proj']."
        )
    return tuple(patterns)
