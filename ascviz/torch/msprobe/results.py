"""What `av.torch.diagnose` returns."""

from abc import abstractmethod
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...errors import AscvizError
from ...files import MsprobeDump, Process
from ...json_data import DICT_VERSION, json_data_of
from ...result import OUTCOME_OF, Outcome, Verdict, VerdictWord
from ...verdicts.compare import compare
from ...wording import counted, first_lines
from .calls import DumpedCall, DumpedProcess, NotJudged, common_tensors, read_calls
from .differences import difference
from .findings import CallVerdict
from .judging import Judge
from .pairing import paired_calls, paired_processes
from .rules import StatedSettings

_LISTED = 8
_BY_URGENCY = "fault", "inconclusive", "rounding", "unjudged"


@dataclass(frozen=True, eq=False, repr=False)
class MsprobeVerdict(Verdict):
    """The verdicts on a dump's calls. It holds no tensors: `open` reads a call's again.

    Attributes:
        calls: By step, then by position, then by rank.
        notes: What else the reader should know.
        partial: Whether a pass may leave out calls that were not judged.
    """

    calls: tuple[CallVerdict, ...]
    notes: tuple[str, ...]
    partial: bool
    _dumps: tuple[MsprobeDump, ...]
    _settings: StatedSettings

    @property
    def verdict(self) -> VerdictWord:
        """It is "rounding" only if every call was judged so, unless `partial`."""
        counts = self.counts
        if counts["fault"]:
            return "fault"
        is_whole = self.partial or not counts["unjudged"]
        is_clear = is_whole and counts["rounding"] and not counts["inconclusive"]
        return "rounding" if is_clear else "inconclusive"

    @property
    def outcome(self) -> Outcome:
        return OUTCOME_OF[self.verdict]

    @property
    def counts(self) -> dict[str, int]:
        """How many calls have each verdict."""
        counts = Counter[str](call.verdict for call in self.calls)
        return {word: counts[word] for word in _BY_URGENCY}

    @property
    def unjudged(self) -> dict[str, int]:
        """How many calls were not judged for each reason, the commonest first."""
        return dict(Counter(call.reason for call in self._with("unjudged")).most_common())

    @property
    def faults(self) -> tuple[CallVerdict, ...]:
        return self._with("fault")

    @property
    def first(self) -> str | None:
        """The key of the first faulty call, or of the one where two dumps part."""
        return self._first.key if self._first else None

    @property
    def cause(self) -> str | None:
        """That call's cause."""
        return self._first.cause if self._first else None

    @property
    def source(self) -> str | None:
        """The line of the model that made that call, if stack.json has it."""
        return self._first.source or None if self._first else None

    @property
    def _first(self) -> CallVerdict | None:
        return next(iter(self.faults), None)

    @property
    def summary(self) -> str:
        return " ".join([*self._findings(), self._tally()])

    @property
    def report(self) -> str:
        """The summary, the calls that need a look, and why others were not judged."""
        lines, doubtful = [*self._findings(), self._tally()], self._with("inconclusive")
        sections = {
            "More faults": [_with_source(x) for x in self.faults[1:]],
            "Inconclusive": [_with_source(x) for x in doubtful if str(x) not in lines],
            "Not judged": [f"{counted(n, 'call')}: {why}" for why, n in self.unjudged.items()],
            "Notes": [note for note in self.notes if note not in lines],
        }
        for heading, listed in sections.items():
            if listed:
                lines += [f"{heading}:", *(f"  {line}" for line in first_lines(listed, _LISTED))]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON data."""
        names = (
            *("verdict", "outcome", "first", "cause", "source", "summary", "partial", "counts"),
            *("unjudged", "notes", "calls"),
        )
        return {"version": DICT_VERSION} | {
            name: json_data_of(getattr(self, name)) for name in names
        }

    def find(
        self, key: str | None = None, step: int | None = None, rank: int | None = None
    ) -> CallVerdict:
        """The call with this key. Of several, or with no key, the first that most needs a look."""
        wanted = [
            x
            for x in self.calls
            if key in (None, x.key) and step in (None, x.step) and rank in (None, x.rank)
        ]
        if not wanted:
            raise AscvizError(f"No call has {key=!r:.200}, {step=} and {rank=}. See .calls.")
        return min(wanted, key=lambda x: _BY_URGENCY.index(x.verdict))

    def open(
        self,
        call: CallVerdict | str | None = None,
        step: int | None = None,
        rank: int | None = None,
    ) -> Verdict:
        """Read one call's tensors again, and give its operator's own diagnosis.

        For two dumps, it is that of the side that is faulty, or else `av.compare` of the outputs.
        """
        found = call if isinstance(call, CallVerdict) else self.find(call, step, rank)
        try:
            for process in self._dumps[0].processes[found.process :][:1]:
                recording = read_calls(process.folder)
                for recorded in recording.calls:
                    if recorded.key == found.key:
                        return self._opened(process, recording, recorded)
            raise NotJudged("it is not in the dump that was named first")
        except NotJudged as why:
            raise AscvizError(f"{found.key} cannot be opened: {why}.") from None

    @abstractmethod
    def _opened(self, process: Process, recording: DumpedProcess, call: DumpedCall) -> Verdict: ...

    @abstractmethod
    def _findings(self) -> list[str]: ...

    def _with(self, verdict: str) -> tuple[CallVerdict, ...]:
        return tuple(call for call in self.calls if call.verdict == verdict)

    def _first_fault(self) -> list[str]:
        return [str(self._first), *([f"Called at {self.source}."] if self.source else [])]

    def _tally(self) -> str:
        words = {"rounding": "within rounding", "fault": "faulty", "unjudged": "not judged"}
        parts = [f"{n:,} {words.get(word, word)}" for word, n in self.counts.items() if n]
        return f"Of {counted(len(self.calls), 'call')}: {', '.join(parts) or 'none was recorded'}."

    def _doubt(self) -> str:
        if doubtful := self._with("inconclusive"):
            return str(doubtful[0])
        if self.counts["rounding"]:
            return "Inconclusive: the calls that could be judged show no fault."
        return f"Inconclusive: {next(iter(self.unjudged), 'the dump is empty')}."


def _with_source(call: CallVerdict) -> str:
    return f"{call} Called at {call.source}." if call.source else str(call)


class MsprobeDiagnosis(MsprobeVerdict):
    """Whether each call of one dump gave what its recorded inputs should give."""

    def _findings(self) -> list[str]:
        if self._first:
            return self._first_fault()
        passed = "Rounding: every call that was judged is right for its own inputs."
        return [passed if self else self._doubt(), *self.notes]

    def _opened(self, process: Process, recording: DumpedProcess, call: DumpedCall) -> Verdict:
        return Judge(self._dumps[0], self._settings)(process, recording, call).diagnosis


class MsprobeComparison(MsprobeVerdict):
    """Where two dumps part. Keys are those of the first, and a fault is a parting.

    Besides an operator's own causes there are "weights", "inputs" and "arguments", which differ.
    """

    @property
    def _first(self) -> CallVerdict | None:
        """Failing a clear parting, the first difference that nothing explains."""
        return super()._first or next((x for x in self._with("inconclusive") if x.error), None)

    @property
    def first_difference(self) -> str | None:
        """The key of the first call whose outputs differ at all."""
        return next((call.key for call in self.calls if call.error), None)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"first_difference": self.first_difference}

    def _findings(self) -> list[str]:
        differing = next((call for call in self.calls if call.error), None)
        if self._first:
            lines = ["The dumps part.", *self._first_fault()]
        elif self and differing:
            lines = ["Rounding: both dumps are right for their own inputs wherever they differ."]
        elif self:
            lines = ["The outputs of the two dumps are the same."]
        else:
            lines = ["Nothing shows that the dumps part by more than rounding.", self._doubt()]
        if differing and differing != self._first:
            lines.append(f"They first differ in {differing.name}, by {differing.error:.2g}.")
        return lines

    def _opened(self, process: Process, recording: DumpedProcess, call: DumpedCall) -> Verdict:
        if not (partner := paired_processes(*self._dumps).get(process)):
            raise NotJudged("it is in only one of the two dumps")
        others = read_calls(partner.folder)
        if not (other := paired_calls(recording.calls, others.calls).get(call.key)):
            raise NotJudged("it is in only one of the two dumps")
        sides = (process, recording, call), (partner, others, other)
        for dump, side in zip(self._dumps, sides, strict=True):
            with suppress(NotJudged):
                if (own := Judge(dump, self._settings)(*side).diagnosis).verdict == "fault":
                    return own
        pairs = common_tensors(call.outputs, other.outputs).values()
        if not pairs:
            raise NotJudged("the two dumps have no output of it in common")
        first, second = max(pairs, key=lambda pair: difference(*pair).size)
        return compare(first.load(), second.load())
