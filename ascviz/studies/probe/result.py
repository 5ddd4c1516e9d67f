"""What a probe found."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from ...hardware import Array
from ...result import Result
from ...sim import Arithmetic, Kernel
from .experiments import TOPICS
from .models import Surround, same_values
from .suite import Suite


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Result):
    """What `av.probe` returns.

    Attributes:
        closest: The Kernel that came nearest to the device, whether or not it fits.
        candidates: Every arithmetic that fits as well as the one reported. Empty if none does.
        answers, predictions: For each designed dot product, the device's result and `closest`'s.
        checked: For each output on fresh random inputs, whether `closest` gives it.
        surround: The types, the overflow mode and the HF32 rounding of `closest`.
        notes: What else was seen.
        suite: The inputs.
    """

    closest: Kernel
    candidates: tuple[Arithmetic, ...]
    answers: Array
    predictions: Array
    checked: Array
    surround: Surround
    notes: tuple[str, ...]
    suite: Suite

    @property
    def fits(self) -> bool:
        """Whether a model gave every result, on designed and on fresh inputs."""
        return bool(self.candidates)

    @property
    def arithmetic(self) -> Arithmetic | None:
        """The fitted model, for `av.Kernel(arithmetic=...)`. None if no model fits."""
        return self.candidates[0] if self.fits else None

    @property
    def kernel(self) -> Kernel | None:
        """A Kernel with the fitted arithmetic, output type, overflow and HF32 modes, or None."""
        return self.closest if self.fits else None

    @property
    def undecided(self) -> Mapping[str, tuple[object, ...]]:
        """The settings on which the candidates differ, each with its possible values."""
        values = {
            field.name: tuple(dict.fromkeys(getattr(each, field.name) for each in self.candidates))
            for field in fields(Arithmetic)
        }
        return {name: found for name, found in values.items() if len(found) > 1}

    @property
    def agreement(self) -> Mapping[str, tuple[int, int]]:
        """For each kind of input, the results that `closest` gives and how many there are."""
        same = same_values(self.answers, self.predictions)
        kinds = {name: same[self.suite.topics == code] for code, name in enumerate(TOPICS)}
        kinds["fresh random"] = self.checked
        return {name: (int(x.sum()), x.size) for name, x in kinds.items() if x.size}

    @property
    def summary(self) -> str:
        designed, fresh = len(self.answers), self.checked.size
        if not self.fits:
            right = np.count_nonzero(same_values(self.answers, self.predictions))
            said = (
                f"No model fits this device with {self.suite.dtype} inputs. The best tried "
                f"({self._model}) gives {right} of {designed} designed results and "
                f"{self.checked.sum():,} of {fresh:,} on fresh random inputs."
            )
            return " ".join([said, *self.notes])
        said = (
            f"With {self.suite.dtype} inputs this model fits: {self._model}. It gives all "
            f"{designed} designed results, and all {fresh:,} on fresh random inputs."
        )
        if self.undecided:
            listed = "; ".join(f"{k} may be {alternatives(v)}" for k, v in self.undecided.items())
            said += f" These inputs leave open: {listed}."
        return " ".join([said, *self.notes])

    @property
    def _model(self) -> str:
        model, surround = self.closest.arithmetic, self.surround
        assert isinstance(model, Arithmetic)
        parts = [
            f"groups of {model.group}",
            f"a {model.accumulator} accumulator",
            f"rounding {model.rounding}",
            f"{model.align_bits} alignment bits" if model.align_bits else "exact group sums",
            f"subnormals {model.subnormals}",
        ]
        if surround.hf32:
            parts.append("inputs narrowed to {} fraction bits by {}".format(*surround.hf32))
        if surround.saturate:
            parts.append("saturation")
        return ", ".join(parts)

    def __repr__(self) -> str:
        return f"<Calibration: {self.arithmetic or 'no model fits'}>"


def alternatives(values: tuple[object, ...]) -> str:
    """Values as "a or b", with a long run of numbers as its two ends."""
    numbers = sorted(value for value in values if isinstance(value, int))
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        others = (value for value in values if not isinstance(value, int))
        values = (*others, f"{numbers[0]} to {numbers[-1]}")
    return " or ".join(map(str, values))
