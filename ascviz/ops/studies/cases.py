"""What the studies share: two cases that differ, the mechanism, and the switch that stops it."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from ...origin import recorded
from ...result import Result
from ...schedule import Determinism
from ...sim import Trace
from ..operation import Context, Operation, Recipe


@dataclass(frozen=True)
class Case:
    """One output of one run. `label` is what sets the run apart, such as "run 3"."""

    label: str
    operation: Operation
    context: Context
    row: int
    col: int

    @cached_property
    def recipe(self) -> Recipe:
        return self.operation.recipe(self.context, self.row, self.col)

    def trace(self) -> Trace | None:
        """Every rounding of this output's sum, if it is one product of the Cube."""
        return self.operation.trace(self.context, self.row, self.col)


@dataclass(frozen=True, eq=False, repr=False)
class OperatorStudy(Result):
    """One operator, run in several ways that ought to give the same value.

    Attributes:
        operation: The checked arguments.
        context: The kernel, the determinism level and the seed.
    """

    operation: Operation
    context: Context

    @property
    @abstractmethod
    def distinct(self) -> int:
        """How many different results there are."""

    @property
    @abstractmethod
    def widest(self) -> tuple[int, int]:
        """The place in the study's map at which the results differ most."""

    @abstractmethod
    def pair(self, at: tuple[int, int]) -> tuple[Case, Case]:
        """The two cases that are compared at a place in the study's map."""

    @abstractmethod
    def _repeated(self, level: Determinism) -> Self: ...

    @cached_property
    def _levels(self) -> dict[int, Self]:
        return {}

    @recorded(".at_level")
    def at_level(self, determinism: int) -> Self:
        """The same study at another determinism level."""
        level = Context.of(determinism=determinism).level
        if level == self.context.level:
            return self
        if level not in self._levels:
            self._levels[level] = self._repeated(level)
        return self._levels[level]

    @cached_property
    def cure(self) -> Determinism | None:
        """The lowest level at which this very study gives one result, if there is one."""
        higher = (level for level in Determinism if level >= self.context.level)
        return next((level for level in higher if self.at_level(level).distinct == 1), None)

    @property
    def mechanism(self) -> str:
        """Why the results differ, or how they are all computed."""
        first, second = self.pair(self.widest)
        if self.distinct == 1:
            if first.recipe.text == second.recipe.text and first.recipe.tree == second.recipe.tree:
                return f"It {first.recipe.text}."
            return "The order of summation changes, but no bit did on these values."
        return contrast(first, second)

    def _explained(self, finding: str) -> str:
        if self.distinct == 1:
            return f"{finding} {self.mechanism}"
        cure = "No determinism level makes them equal."
        if self.cure is not None:
            cure = f"To stop it, set {self.operation.switch(self.cure)}."
        return f"{finding} {self.mechanism} {cure}"


def contrast(first: Case, second: Case) -> str:
    """How two cases are computed differently."""
    one, other = first.recipe, second.recipe
    if one.text == other.text:
        return f"It {one.text}{_reason(other)}."
    return (
        f"For {first.label} it {one.text}{_reason(one) if one.because != other.because else ''}. "
        f"For {second.label} it {other.text}{_reason(other)}."
    )


def _reason(recipe: Recipe) -> str:
    return f", because {recipe.because}" if recipe.because else ""
