"""What is kept of each call: its verdict, and none of its tensors."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from ...files import Process
from ...result import VerdictWord
from .calls import DumpedCall, NotJudged


@dataclass(frozen=True)
class CallVerdict:
    """The verdict on one recorded call.

    Attributes:
        key: Its key in dump.json.
        step, rank: None where the dump's folders do not say.
        process: Which of the dump's rank folders it is in, counted through all steps.
        position: How many calls of that process ended before it.
        module: The path of the module that it belongs to, if the dump says.
        source: The file, line and text of the innermost line outside torch that led to it.
        verdict: "rounding", "fault", "inconclusive" where the data cannot tell, or "unjudged".
        cause: For a fault, its kind, as the operator's own `.diagnose` names it.
        detail: What was found, in words.
        reason: Why it was not judged, in words that all such calls share.
        error: The output's relative error. For two dumps, their relative difference.
    """

    key: str
    step: int | None
    rank: int | None
    process: int
    position: int
    module: str = ""
    source: str = ""
    verdict: VerdictWord | Literal["unjudged"] = "unjudged"
    cause: str | None = None
    detail: str = ""
    reason: str = ""
    error: float | None = None

    @classmethod
    def of(cls, call: DumpedCall, process: Process, number: int, position: int) -> Self:
        """A call that has no verdict yet."""
        source = f"{call.place}, `{call.code}`" if call.place else ""
        return cls(call.key, process.step, process.rank, number, position, call.module, source)

    @property
    def where(self) -> str:
        """Its step and rank, as far as they are known."""
        named = ("step", self.step), ("rank", self.rank)
        return ", ".join(f"{name} {number}" for name, number in named if number is not None)

    def unjudged(self, why: NotJudged) -> "CallVerdict":
        return replace(self, verdict="unjudged", reason=why.reason, detail=str(why))

    @property
    def name(self) -> str:
        """Its key, with its module, step and rank."""
        module = self.module if self.module not in self.key else ""
        places = ", ".join(filter(None, [module, self.where]))
        return f"{self.key} ({places})" if places else self.key

    def __str__(self) -> str:
        label = "Not judged" if self.verdict == "unjudged" else self.verdict.capitalize()
        return f"{label}{f' ({self.cause})' if self.cause else ''} in {self.name}: {self.detail}."
