"""The base of everything that a notebook shows as a picture and a sentence."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from .saving import SavedResult

Outcome = Literal["pass", "fail", "inconclusive"]
# What a diagnosis puts a difference down to.
VerdictWord = Literal["rounding", "fault", "inconclusive"]
OUTCOME_OF: Mapping[VerdictWord, Outcome] = {
    "rounding": "pass",
    "fault": "fail",
    "inconclusive": "inconclusive",
}


class Result(ABC):
    """Plain data that can say what it means. `av.figure` draws it and `av.explore` opens it."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """What this result means, in a sentence or two of plain text."""

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write this finding, with its inputs and settings, to an .npz that `av.load` opens.

        A file that is there already is replaced only with `overwrite`, and stays whole if saving
        fails. Returns the path.
        """
        from .saving import save

        return save(self, path, overwrite)

    def to_html(
        self, path: str | os.PathLike[str] | None = None, *, overwrite: bool = False
    ) -> str:
        """A page with the verdict, the picture and the call that made it. It works offline.

        With a `path` it is written there too, as `save` writes.
        """
        from .saving import report_of

        return report_of(self, path, overwrite)

    @property
    def as_saved(self) -> "SavedResult | None":
        """For a result from `av.load`: what it said when it was saved, and its `.inputs`."""
        saved: SavedResult | None = vars(self).get("_as_saved")
        return saved

    @property
    def saved_remarks(self) -> Mapping[str, str]:
        """For a result from `av.load`: what its reader should know, each under a short label."""
        return dict(vars(self).get("_remarks", {}))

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
