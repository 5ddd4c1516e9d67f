"""The answer that leads a picture."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

from ..errors import Wording

#: A verdict's outcome, "caution" for an effect that is no fault, or "note" for no judgement.
Tone: TypeAlias = Literal["pass", "fail", "inconclusive", "caution", "note"]

_MAX_LABEL = 64


@dataclass(frozen=True)
class Banner:
    """A verdict in a few words, which its tone marks with an icon and a colour.

    Attributes:
        label: A word or two, in bold.
        sentence: One short sentence.
        findings: Short labels to stand beside it, each with its explanation.
        detail: The rest of what there is to say. It goes under the picture.
        request: What the reader must supply to settle it, as `AscvizError.worded` gives it.
    """

    tone: Tone
    label: str
    sentence: str
    findings: Mapping[str, str] = field(default_factory=dict)
    detail: str = ""
    request: Callable[[Wording], str] | None = None

    def worded(self, wording: Wording = str) -> Self:
        """With the request at the end of the sentence, in a front end's own words."""
        if self.request is None:
            return self
        return replace(
            self, sentence=f"{self.sentence} {self.request(wording)}".strip(), request=None
        )

    @classmethod
    def of(cls, text: str, tone: Tone = "note", findings: Mapping[str, str] | None = None) -> Self:
        """Lead with a text's first sentence. A verdict's words before a colon are its label."""
        sentence, *rest = re.split(r"(?<=\.)\s+(?=[A-Z\d])|\n", text, maxsplit=1)
        label, colon, after = sentence.partition(": ")
        if tone == "note" or not colon or len(label) > _MAX_LABEL:
            return cls(tone, "", sentence, findings or {}, "".join(rest))
        return cls(tone, f"{label}:", after, findings or {}, "".join(rest))
