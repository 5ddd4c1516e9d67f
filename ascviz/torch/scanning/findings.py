"""The state of a scan, finished or not."""

from dataclasses import dataclass, field, replace

from ...hardware import Array
from ..formats import LayerFormat
from .effects import Effect
from .layer_errors import LayerErrors

# For each layer, an array for each of its calls.
ByCall = dict[str, list[Array]]


@dataclass(eq=False)
class ScanProgress:
    """All that the jobs have given so far. A later scan resumes from it.

    Attributes:
        fingerprint, sample: Of the model, inputs and settings, and some values of the output.
        spellings, formats: The formats as the user gave them, and by the names that results show.
        all_layers, containers: The layers that ran, scanned or not, and `Modules.containers`.
        changes: Each call's errors. They are as large as the activations, and are let go once
            the probes are done.
        samples: For each probe, [kind, 2, layer, format].
        steering: As in `Probed`.
        runs: Direct runs, by the indices of the layer and the format.
    """

    fingerprint: str
    sample: Array
    spellings: tuple[str | LayerFormat, ...]
    formats: dict[str, LayerFormat]
    all_layers: tuple[str, ...]
    containers: frozenset[str]
    flip_curve: tuple[Array, Array]
    errors: dict[str, LayerErrors] = field(default_factory=dict)
    changes: ByCall = field(default_factory=dict)
    samples: dict[int, Array] = field(default_factory=dict)
    steering: frozenset[str] = frozenset()
    runs: dict[tuple[int, int], Effect] = field(default_factory=dict)

    def copy(self) -> "ScanProgress":
        errors, changes = dict(self.errors), dict(self.changes)
        samples, runs = dict(self.samples), dict(self.runs)
        return replace(self, errors=errors, changes=changes, samples=samples, runs=runs)
