"""What a simulated run of a model did."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import AscvizError
from ..ops import Context, Operation, OperatorStudy
from ..result import Result
from ..wording import counted, first_few
from .settings import WHAT_IF, ModelSettings


class SimulatedCall(NamedTuple):
    """One simulated call. Its arrays are the model's own memory, so copy it to keep it.

    Attributes:
        layer: The module that made it.
        weight: Tells a layer's weights apart, such as its experts'. 0 if it has none.
    """

    layer: str
    operation: Operation
    context: Context
    weight: int


@dataclass(eq=False, repr=False)
class Simulation(Result):
    """What `with simulate(model) as run` gives. It fills as the model runs.

    Attributes:
        model: The name of the model's class.
        calls: How often each (module, operator) was simulated.
        host: How often each of PyTorch's operators ran on the host. Views, copies and most
            work on indices are left out.
        formats: For each layer that multiplied by a weight, its format, or None for its own type.
        changes: For each departure from the settings, the modules that it applies to.
    """

    model: str
    settings: ModelSettings
    calls: Counter[tuple[str, str]] = field(default_factory=Counter)
    host: Counter[str] = field(default_factory=Counter)
    formats: dict[str, str | None] = field(default_factory=dict)
    changes: dict[str, dict[str, None]] = field(default_factory=dict)
    _open: Callable[[str, str], OperatorStudy] | None = None

    def study(self, layer: str, operator: str | None = None) -> OperatorStudy:
        """Several runs of a module's first call, or its first of this operator.

        It makes the block's first forward pass again, up to that call.
        """
        own = [name for module, name in self.calls if module == layer and operator in (None, name)]
        if not own or self._open is None:
            raise AscvizError(
                f"No {operator or 'call'} was simulated in {layer!r:.60}. See .calls."
            )
        return self._open(layer, own[0])

    @property
    def seed(self) -> int:
        """`simulate(seed=...)` repeats the run with it."""
        return self.settings.seed

    @property
    def simulated(self) -> Counter[str]:
        """How often each operator of `av.ops` ran."""
        totals: Counter[str] = Counter()
        for (_, operator), count in self.calls.items():
            totals[operator] += count
        return totals

    @property
    def sharded(self) -> list[str]:
        """The layers that tensor parallelism cut along K, and all-reduced."""
        return [layer for layer, operator in self.calls if operator == "all_reduce"]

    @property
    def notes(self) -> tuple[str, ...]:
        """The what-ifs, and where a setting took another form."""
        notes = []
        if not self.settings.is_builtin:
            notes.append(
                f"{WHAT_IF}: the matmuls use {self.settings.kernel!r}, not the vendor's built-in "
                "choice."
            )
        if self.settings.ranks > 1:
            cut = _listed(self.sharded) if self.sharded else "no layer"
            notes.append(f"The ranks share K and all-reduce in {cut}. Other layers run whole.")
        notes += [f"In {_listed(list(layers))}: {text}" for text, layers in self.changes.items()]
        return tuple(notes)

    def note(self, text: str, layer: str) -> None:
        self.changes.setdefault(text, {})[layer] = None

    @property
    def summary(self) -> str:
        said = [
            f"{self.model} ran on {self.settings.where}, at determinism {self.settings.level:d}.",
            f"Simulated: {_tallied(self.simulated)}.",
            f"On the host: {_tallied(self.host)}.",
        ]
        if formats := Counter(filter(None, self.formats.values())):
            listed = (f"{name} in {counted(count, 'layer')}" for name, count in formats.items())
            said.append(f"Formats: {', '.join(listed)}.")
        return "\n".join((*said, *self.notes))

    def __repr__(self) -> str:
        return f"<Simulation: {counted(self.calls.total(), 'simulated call')} of {self.model}>"


def layer_text(layer: str) -> str:
    """A module's name in a sentence."""
    return layer or "the model's own forward"


def _listed(layers: list[str]) -> str:
    return first_few([layer_text(layer) for layer in layers])


def _tallied(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "nothing"
