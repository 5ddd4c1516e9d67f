"""A finding as it was saved, with nothing computed again."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from ..errors import AscvizError
from ..plots import Picture, picture
from ..result import Outcome, Result, Verdict
from .contents import Contents
from .provenance import Provenance


class SavedResult(Result):
    """What a result said and showed when it was saved.

    It has that result's public attributes too, as far as they were data: `.first`, `.cause`.

    Attributes:
        contents: The file's.
    """

    def __init__(self, contents: Contents, remarks: Mapping[str, str]) -> None:
        self.contents, self._remarks, self._as_saved = contents, remarks, self

    @staticmethod
    def of(contents: Contents, remarks: Mapping[str, str]) -> "SavedResult":
        return (SavedVerdict if contents.outcome else SavedResult)(contents, remarks)

    @property
    def summary(self) -> str:
        return self.contents.summary

    @property
    def report(self) -> str:
        """The full text."""
        return self.contents.report

    @property
    def provenance(self) -> Provenance:
        """The `.call` or `.command` that made it, the `.version` of ascviz and the `.time`."""
        return self.contents.provenance

    @property
    def inputs(self) -> dict[str, Any]:
        """The arguments of the function that made it, by name. Arrays are read-only."""
        call = self.contents.call
        return call.chain[0].arguments if call else {}

    def to_dict(self) -> dict[str, Any]:
        """What the result's own `to_dict` gave."""
        if self.contents.as_dict is None:
            raise AscvizError(f"This {self.contents.kind} had no to_dict. Read its attributes.")
        return deepcopy(self.contents.as_dict)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "contents":
            raise AttributeError(name)
        if name not in self.contents.facts:
            raise AttributeError(
                f"This {self.contents.kind} is as it was saved, and has no {name!r}. "
                f"It has {', '.join(self.contents.facts) or 'its summary'}."
            )
        return self.contents.facts[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.contents.facts]

    def __bool__(self) -> bool:
        return self.contents.is_true

    def __repr__(self) -> str:
        return f"<Saved {self.contents.kind}: {self.summary}>"


class SavedVerdict(SavedResult, Verdict):
    """A verdict as it was saved. It is true only if it passed."""

    @property
    def outcome(self) -> Outcome:
        return self.contents.outcome or "inconclusive"

    def __bool__(self) -> bool:
        return self.passed


@picture.register
def _(result: SavedResult) -> Picture:
    return result.contents.picture
