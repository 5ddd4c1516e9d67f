"""The base of everything that a notebook shows as a picture and a sentence."""

from abc import ABC, abstractmethod
from typing import Literal

Outcome = Literal["pass", "fail", "inconclusive"]


class Result(ABC):
    """Plain data that can say what it means. `av.figure` draws it and `av.explore` opens it."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """What this result means, in a sentence or two of plain text."""

    def __str__(self) -> str:
        return self.summary


class Verdict(Result):
    """A result that judges an output. It is true only if it passes."""

    @property
    @abstractmethod
    def outcome(self) -> Outcome:
        """A pass has seen every output, unless the user said `partial=True`."""

    @property
    def passed(self) -> bool:
        return self.outcome == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"
