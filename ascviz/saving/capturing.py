"""Taking down what a result says and shows, and saving it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import AscvizWarning
from ..files import check_target, open_atomically
from ..hardware import Array
from ..origin import Absent, RecordedCall, arrays_in, call_of
from ..plots import Picture, picture_with_banner
from ..render import Banner, panels_png
from ..result import Outcome, Result, Verdict
from .archive import write_archive
from .contents import Contents, Reopening, header_of
from .encoding import Encoder
from .facts import facts_of
from .provenance import Provenance, provenance_of
from .repeating import is_listed, repeat
from .saved import SavedResult
from .vocabulary import record_name


@dataclass(frozen=True)
class Command:
    """The command that made a result.

    Attributes:
        line: As it was typed.
        text: What it printed, and `outcome` what its exit code said.
        doubt: Why its verdict is inconclusive, whatever the result's.
        options: Those of its picture.
    """

    line: str
    text: str
    outcome: Outcome
    warnings: Sequence[str] = ()
    doubt: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)


class Capture:
    """A result as it was made, though the caller may since have changed its inputs.

    Attributes:
        originals: By the id of each array that has changed, what it held, if that is known.
        lost: Whether it is not known for one of them.
    """

    def __init__(self, result: Result, command: Command | None = None) -> None:
        self.result, self.command, self.call = result, command, call_of(result)
        watches = [x for each in self.call.chain for x in each.watches] if self.call else []
        changed = [watch for watch in watches if watch.has_changed]
        own = list(arrays_in(result)) if changed else []
        self.originals: dict[int, Array | Absent] = {}
        for watch in changed:
            found = watch.original(own)
            self.originals[id(watch.array)] = Absent("<changed>") if found is None else found
        self.lost = any(isinstance(x, Absent) for x in self.originals.values())
        # Some results work out their maps from the caller's arrays, when first asked.
        self._is_stale = any(np.may_share_memory(x.array, y) for x in changed for y in own)

    @cached_property
    def reopening(self) -> Reopening:
        if record_name(self.result):
            return "value"
        if self.call is None or not is_listed(self.call):
            return "data"
        trial = Encoder(self.originals)
        trial.encode([each.arguments for each in self.call.chain])
        return "data" if trial.absent else "call"

    @cached_property
    def faithful(self) -> Result | None:
        """A result that can be asked anything. None if only its summary can be trusted."""
        if not self._is_stale or self.reopening == "value":
            return self.result
        if self.call is None or self.reopening == "data":
            return None
        return repeat(_restored(self.call, self.originals))

    @property
    def provenance(self) -> Provenance:
        made, command = provenance_of(self.result), self.command
        if command is None:
            return made
        return replace(
            made, command=command.line, warnings=tuple(command.warnings), doubt=command.doubt
        )

    @property
    def report(self) -> str:
        if self.command:
            return self.command.text
        return str(getattr(self.faithful, "report", self.result))

    def picture(self, **options: Any) -> Picture:
        """The picture with its banner, which never says more than a command did."""
        result, command = self.result, self.command
        if self.faithful is None:
            tone = result.outcome if isinstance(result, Verdict) else "note"
            why = "There is no picture, because an input was changed after the call."
            drawn = Picture([], why, heading=result.summary, banner=Banner.of(result.summary, tone))
        else:
            drawn = picture_with_banner(self.faithful, **options)
        if command and command.doubt:
            heading = f"{command.doubt} {drawn.heading}"
        elif command and command.outcome != "pass" and drawn.banner and drawn.banner.tone == "pass":
            # A command may apply more rules than the result does, or miss a part of its file.
            heading = command.text.partition("\n")[0]
        else:
            return drawn
        return replace(drawn, heading=heading, banner=Banner.of(heading, command.outcome))

    def contents(self) -> Contents:
        result, faithful, made = self.result, self.faithful, self.provenance
        if isinstance(result, SavedResult):
            return result.contents
        drawn = self.picture(**(self.command.options if self.command else {}))
        outcome = result.outcome if isinstance(result, Verdict) else None
        as_dict = faithful.to_dict() if hasattr(faithful, "to_dict") else None  # type: ignore[union-attr]
        facts = {} if faithful is None else facts_of(faithful, self.reopening != "data")
        if made.doubt:
            # These would give the verdict that the command withheld.
            outcome, as_dict, facts = "inconclusive", None, {}
        return Contents(
            type(result).__name__,
            f"{made.doubt} {result.summary}".lstrip(),
            outcome,
            bool(result) and not made.doubt,
            self.report,
            replace(drawn, rows=[], png=panels_png(drawn)),
            made,
            as_dict,
            facts,
            self.reopening,
            self.call,
            result if self.reopening == "value" else None,
        )


def save(
    result: Result, path: object, overwrite: bool = False, command: Command | None = None
) -> Path:
    """See `Result.save`."""
    target = check_target(path, overwrite)
    capture = Capture(result, command)
    encoder = Encoder(capture.originals)
    header = header_of(capture.contents(), encoder)
    with open_atomically(target, overwrite) as file:
        write_archive(file, header, encoder.members)
    if capture.lost and capture.call:
        names = [
            name
            for name, value in capture.call.chain[0].arguments.items()
            if any(isinstance(capture.originals.get(id(x)), Absent) for x in arrays_in(value))
        ]
        warnings.warn(
            f"{target} has the finding but not {' or '.join(names) or 'an input'}, which was "
            "changed after the call. To keep the inputs too, save before changing them.",
            AscvizWarning,
            stacklevel=3,
        )
    return target


def _restored(call: RecordedCall, originals: Mapping[int, object]) -> RecordedCall:
    def original(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(original, value))
        return originals.get(id(value), value)

    return replace(
        call,
        args=original(call.args),
        keywords={name: original(value) for name, value in call.keywords.items()},
        watches=(),
        receiver=call.receiver and _restored(call.receiver, originals),
    )
