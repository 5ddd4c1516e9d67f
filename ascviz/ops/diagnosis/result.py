"""What `.diagnose` returns for an operator that is not a matmul."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...hardware import Array, Format
from ...json_data import DICT_VERSION
from ...result import OUTCOME_OF, Outcome, Verdict, VerdictWord
from ...wording import counted, first_few

# Each cause, and where to look for it in a kernel.
OPERATOR_CAUSES = {
    "mask": "Check the mask's comparison (< or <=), its offset for a KV cache, and its polarity.",
    "rescale": "Multiply the running sum and the running output by exp(old max - new max).",
    "lost-block": "Round the count of blocks up, and give the last one its own length.",
    "padding": "Count, and mask, by the true length and not by the aligned one.",
    "head-grouping": "Query head h uses KV head h // (heads / KV heads).",
    "scale": "Check the constants that the host passes in the tiling.",
    "eps": "eps belongs under the root, added to the mean.",
    "formula": "Compare the kernel's steps with the operator's definition.",
    "coarse-estimate": "Use Sqrt and Div in place of Rsqrt and Reciprocal.",
    "overflow": "Widen to float32 first, and subtract the maximum before Exp.",
    "rank": "Check that each rank adds once, and that all have finished before the result is read.",
    "unwritten": "Check the loop bounds, the last tile and the copy out.",
    "unknown": "",
}


@dataclass(frozen=True, eq=False, repr=False)
class OperatorDiagnosis(Verdict):
    """Whether an operator's output differs from its exact value by a fault or by rounding.

    Attributes:
        operator: The operator's name, with the output's if it has several.
        verdict: "rounding", "fault", or "inconclusive" where the data cannot tell.
        cause: For a fault, one of `OPERATOR_CAUSES`. Otherwise None.
        detail: What happened, or why the data cannot tell.
        actual: The output, in its own type.
        expected: The exact value, in float64.
        score: Each error over the most that rounding allows. Above 1 is suspect, NaN is absent.
        dtype: The output's type on the device.
        places: The rows with the worst suspects.
        notes: What else the reader should know.
    """

    operator: str
    verdict: VerdictWord
    cause: str | None
    detail: str
    actual: Array
    expected: Array
    score: Array
    dtype: Format
    places: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def outcome(self) -> Outcome:
        return OUTCOME_OF[self.verdict]

    @property
    def suspect(self) -> Array:
        """True where rounding does not explain the output."""
        return np.asarray(self.score > 1)

    @property
    def summary(self) -> str:
        label = self.verdict.capitalize() + (f" ({self.cause})" if self.cause else "")
        said = f"{label} in {self.operator}: {self.detail}."
        if self.places:
            count, size = np.count_nonzero(self.suspect), counted(self.score.size, "output")
            said += f" Suspect: {count:,} of {size}, worst in {first_few(self.places)}."
        return said

    @property
    def report(self) -> str:
        """The summary, what usually causes such a fault, and the notes."""
        advice = OPERATOR_CAUSES[self.cause] if self.cause else ""
        return "\n".join(filter(None, [self.summary, advice, *self.notes]))

    def to_dict(self) -> dict[str, Any]:
        """Everything but the arrays, as JSON data."""
        names = "operator", "verdict", "outcome", "cause", "detail", "summary"
        return {"version": DICT_VERSION, **{name: getattr(self, name) for name in names}} | {
            "dtype": self.dtype.name,
            "shape": list(self.score.shape),
            "suspects": int(np.count_nonzero(self.suspect)),
            "places": list(self.places),
            "notes": list(self.notes),
        }
