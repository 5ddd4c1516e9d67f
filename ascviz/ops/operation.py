"""What an operator's module supplies. All else is written once, on top of this."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self, TypeAlias

from ..hardware import Array, Chip
from ..schedule import Determinism, Key, Sum, check_level, choose_seed
from ..sim import Kernel, Trace, check_kernel

Outputs: TypeAlias = Array | tuple[Array, ...]


class Context(NamedTuple):
    """Where and how an operator runs. `seed`, `call` and `rank` key any drawn order.

    Without a seed, each order that is drawn is a new one.
    """

    kernel: Kernel
    level: Determinism
    seed: int | None
    call: int = 0
    rank: int = 0

    @classmethod
    def of(
        cls, kernel: object = None, determinism: int | None = None, seed: int | None = None
    ) -> "Context":
        """Check the three settings that every operator takes."""
        checked = None if seed is None else choose_seed(seed)
        return cls(check_kernel(kernel), check_level(determinism), checked)

    def key(self, batch: int = 0) -> Key:
        return Key(choose_seed(self.seed), self.call, batch, self.rank)

    @property
    def chip(self) -> Chip:
        return self.kernel.target


@dataclass(frozen=True)
class Recipe:
    """How one output is computed. Outputs with equal recipes and inputs have equal bits.

    Attributes:
        text: What the kernel does, to follow "it": "normalises the unrounded sum".
        tree: The main sum's tree of adds.
        index: What that tree's indices count, such as "K index", "key" or "rank".
        because: What made the kernel choose so: "the rows outnumber the 48 vector cores".
    """

    text: str
    tree: Sum
    index: str
    because: str = ""


class Operation(ABC):
    """One call of an operator: a frozen dataclass of checked NumPy arguments.

    A row is a part of the input whose exact output does not depend on the other rows: a token of
    a norm or a linear layer, or a request in attention.
    """

    name: ClassVar[str]
    row_name: ClassVar[str] = "row"
    usual_sizes: ClassVar[tuple[int, ...]] = (1, 16, 64, 256)

    @abstractmethod
    def run(self, context: Context) -> Outputs:
        """Simulate the call. Of several outputs, studies look at the first."""

    @abstractmethod
    def exact(self) -> Outputs:
        """The same outputs with nothing rounded on the way, in float64."""

    @property
    @abstractmethod
    def rows(self) -> int:
        """How many rows the call has."""

    @abstractmethod
    def take(self, rows: Array) -> Self:
        """The same call on these rows, which may repeat."""

    @abstractmethod
    def recipe(self, context: Context, row: int, col: int) -> Recipe:
        """How `by_row(output)[row, col]` is computed, with drawn orders as they fell."""

    def trace(self, context: Context, row: int, col: int) -> Trace | None:
        """Every rounding of that output's sum, if it is one product of the Cube."""
        return None

    def by_row(self, outputs: Outputs) -> Array:
        """The first output as [row, column]."""
        first = outputs[0] if isinstance(outputs, tuple) else outputs
        return first.reshape(self.rows, first.size // max(self.rows, 1))

    def switch(self, level: Determinism) -> str:
        """What a user sets to get a determinism level from this operator."""
        return determinism_switch(level)


def determinism_switch(level: Determinism) -> str:
    """What a user sets to get a determinism level."""
    return f"determinism={level:d} (ACL_OPT_DETERMINISTIC)"
