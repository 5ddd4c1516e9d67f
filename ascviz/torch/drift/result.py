"""What `av.torch.variance` and `av.torch.batch_consistency` return."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...errors import Argument, AscvizError, check_int
from ...hardware import Array
from ...ops import OperatorStudy
from ...result import Result
from ...schedule import Determinism
from ...wording import counted
from ..report import layer_text
from ..settings import ModelSettings


@dataclass(frozen=True, eq=False, repr=False)
class ModelStudy(Result):
    """A model, run in several ways that ought to give the same output. Each is set against case 0.

    Tokens are the prompt's, then any that were generated and fed back. A model without tokens has
    its rows there.

    Attributes:
        model: The name of the model's class.
        labels: What sets each case apart.
        classes: For each case, which of the different outputs it gave.
        first: The first module in which bits differ, or None. The model itself is "".
        first_token: The first token at which they do.
        operator: The operator that is to blame, or None if it is none that was simulated.
        mechanism: Why its bits differ.
        cure: The lowest level at which this very study, run again, finds no difference.
        switch: What to set for that.
        layers: The modules, in the order that they finish.
        errors: [case, layer, token]: the distance between the outputs, over the size of case 0's,
            in the 2-norm. It is 0 for equal bits, and NaN where nothing can be compared.
        output_change: [case, token]: the largest change of a logit, or other output.
        prompt: How many of the tokens are the prompt's.
        generated: For each case, the tokens that it generated, as [request, step], if it did.
        texts: For each case, the first request's as text, if a tokenizer was given.
        partings: For each case, the first generated token that differs from case 0's, or None.
    """

    cases_name: ClassVar[str]

    model: str
    settings: ModelSettings
    notes: tuple[str, ...]
    labels: tuple[str, ...]
    classes: Array
    first: str | None
    first_token: int | None
    operator: str | None
    mechanism: str
    cure: Determinism | None
    switch: str
    layers: tuple[str, ...]
    errors: Array
    output_change: Array
    prompt: int
    has_tokens: bool
    generated: tuple[Array, ...]
    texts: tuple[str, ...]
    partings: tuple[int | None, ...]
    _open: Callable[[str | None, int], OperatorStudy]

    @property
    def distinct(self) -> int:
        """How many different outputs there are."""
        return int(self.classes.max()) + 1

    @property
    def parting(self) -> int | None:
        """The first generated token, from 0, at which any case leaves case 0."""
        return min((step for step in self.partings if step is not None), default=None)

    @property
    def growth(self) -> dict[str, float]:
        """Each module's largest relative difference."""
        largest = np.fmax.reduce(self.errors, axis=(0, 2))
        return dict(zip(self.layers, largest.tolist(), strict=True))

    @property
    def logit_change(self) -> float:
        """The largest change of any output, while the cases had the same tokens."""
        return float(np.fmax.reduce(self.output_change, axis=None, initial=0))

    def study(self, layer: str | None = None, token: int = 0) -> OperatorStudy:
        """The same study of one call: the module's last, or by default the one that is to blame.

        It runs the model again up to that call, on case 0's inputs.
        """
        if layer is not None and layer not in self.layers:
            raise AscvizError(Argument("layer"), f" must be one of .layers, not {layer!r:.60}.")
        return self._open(layer, check_int("token", token, 0, self.errors.shape[2] - 1))

    @property
    @abstractmethod
    def _subject(self) -> str: ...

    @property
    @abstractmethod
    def _other_settings(self) -> str:
        """Those that would show a difference."""

    @property
    def summary(self) -> str:
        gave = f"{self._subject} on {self.settings.where} gave"
        outputs = f"{self.distinct:,} different outputs" if self.distinct > 1 else "one output"
        if self.first is None:
            said = [f"{gave} {outputs}, with the same bits in every module."]
            if self.settings.is_builtin and self.settings.ranks == 1 and not self.settings.level:
                said.append(f"A deployment may differ: try {self._other_settings}.")
        else:
            cure = f"To stop it, set {self.switch}." if self.switch else ""
            cure = cure or "No determinism level stops it."
            said = [f"{gave} {outputs}.", self._origin, self._spread, cure]
        return "\n".join((" ".join(said), *self.notes))

    @property
    def _origin(self) -> str:
        assert self.first is not None
        place = layer_text(self.first)
        if self.first_token is not None and self.first_token >= self.prompt:
            place += f", while it decodes token {self.first_token:,}"
        call = f", in {self.operator}" if self.operator else ""
        return f"Bits first differ in {place}{call}. {self.mechanism}"

    @property
    def _spread(self) -> str:
        if self.distinct == 1:
            return "The difference is rounded away before the output."
        said = []
        if growth := {layer: size for layer, size in self.growth.items() if size > 0}:
            start, peak = next(iter(growth)), max(growth, key=lambda layer: growth[layer])
            if growth[start] < growth[peak]:
                said.append(
                    f"The relative difference grows from {growth[start]:.1e} to "
                    f"{growth[peak]:.1e} at {layer_text(peak)}."
                )
        subject = "Logits" if self.generated else "Outputs"
        said.append(f"{subject} move by up to {self.logit_change:.3g}.")
        return " ".join([*said, self._generations] if self.generated else said)

    @property
    def _generations(self) -> str:
        count = self.generated[0].shape[1]
        if (parting := self.parting) is None:
            return f"The generations agree on all {counted(count, 'new token')}."
        case = self.partings.index(parting)
        said = f"The generations part after {parting:,} of {counted(count, 'new token')}"
        if not self.texts:
            return f"{said}, in {self.labels[case]}."
        first, other = (f"{self.texts[i]!r:.200} in {self.labels[i]}" for i in (0, case))
        return f"{said}: {first}, but {other}."

    def __repr__(self) -> str:
        cases = counted(len(self.labels), self.cases_name)
        return f"<{type(self).__name__}: {self.distinct} distinct in {cases}, first={self.first!r}>"


@dataclass(frozen=True, eq=False, repr=False)
class ModelVariance(ModelStudy):
    """Its cases are runs. `simulate(seed=...)` repeats one with its entry of `seeds`."""

    cases_name = "run"

    seeds: tuple[int, ...]

    @property
    def runs(self) -> int:
        return len(self.seeds)

    @property
    def _subject(self) -> str:
        return f"{counted(self.runs, 'run')} of {self.model}"

    @property
    def _other_settings(self) -> str:
        return "ranks=4 with algorithm='mesh', or the what-if kernel=av.Kernel(split_k=4)"


@dataclass(frozen=True, eq=False, repr=False)
class ModelConsistency(ModelStudy):
    """Its cases are batch sizes, from the smallest, and only the first request is compared."""

    cases_name = "batch size"

    sizes: tuple[int, ...]

    @property
    def _subject(self) -> str:
        return f"One request to {self.model}, in batches of {', '.join(map(str, self.sizes))}"

    @property
    def _other_settings(self) -> str:
        return "ranks=4, formats='W8A8', or the what-if kernel=av.Kernel(k_shift=True)"
