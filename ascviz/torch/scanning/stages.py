"""A scan's three stages, as jobs for any executor: layers' errors, probes, and direct runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from ...hardware import Array
from ...progress import track
from ...studies.executors import run_each
from ..formats import LayerFormat
from ..settings import Settings
from .effects import Effect, Reference
from .estimates import estimated_loss, worth_running
from .layer_errors import LayerErrors, Recorded, measure_layer

if TYPE_CHECKING:
    from .subject import Recording, Subject

Job = TypeVar("Job")
# For each layer, an array for each of its calls.
ByCall = dict[str, list[Array]]

# Each job of probes pays for one forward pass.
_PROBES_PER_JOB = 4
# A pool of processes is sent the model with every job, so an executor gets few.
_JOBS_PER_STAGE = 12


@dataclass(eq=False)
class Findings:
    """All that the jobs have given so far. A later scan resumes from it.

    Attributes:
        fingerprint, sample: Of the model, inputs and settings, and some values of the output.
        spellings, formats: The formats as the user gave them, and by the names that results show.
        all_layers, containers: The layers that ran, scanned or not, and `Modules.containers`.
        changes: Each call's errors. They are as large as the activations, and are let go once
            the probes are done.
        samples: For each probe, [kind, 2, layer, format].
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
    runs: dict[tuple[int, int], Effect] = field(default_factory=dict)

    def copy(self) -> "Findings":
        errors, changes = dict(self.errors), dict(self.changes)
        samples, runs = dict(self.samples), dict(self.runs)
        return replace(self, errors=errors, changes=changes, samples=samples, runs=runs)


class JobsFailedError(Exception):
    """Some jobs of a stage raised. Its cause is the first of those errors."""


class Stages(NamedTuple):
    """The work of one scan. Each stage adds to `findings`, and skips what is there."""

    subject: "Subject"
    recording: "Recording"
    findings: Findings
    probes: int
    direct: int
    executor: Any

    def run(self) -> None:
        self._measure_layers()
        self._probe()
        self.findings.changes.clear()
        self._run_directly()

    def estimates(self) -> Array:
        """Losses as [kind, layer, format]. NaN where there is none to go by."""
        layers, findings = self.recording.calls, self.findings
        shape = len(self.recording.reference.kinds), len(layers), len(findings.formats)
        if len(findings.samples) < self.probes:
            return np.full(shape, np.nan)
        samples = np.array([findings.samples[probe] for probe in range(self.probes)])
        losses = estimated_loss(samples.swapaxes(1, 2))
        errors = np.array([findings.errors[name].error for name in layers])
        # A step, such as rounding, has no slope but does pass errors on.
        is_blind = ~np.isfinite(losses) | ((losses == 0) & (errors > 0))
        return np.where(is_blind, np.nan, losses)

    def _measure_layers(self) -> None:
        findings, recording = self.findings, self.recording
        if len(findings.samples) == self.probes:
            return
        calls = {x: own for x, own in recording.calls.items() if x not in findings.changes}
        shared = calls, list(findings.formats.values()), self.subject.settings, recording.counted
        for _, found in self._each(_measure, shared, self._jobs(list(calls)), "Layers"):
            for name, (errors, changes) in found.items():
                findings.errors[name], findings.changes[name] = errors, changes

    def _probe(self) -> None:
        findings = self.findings
        left = [probe for probe in range(self.probes) if probe not in findings.samples]
        jobs = [left[x : x + _PROBES_PER_JOB] for x in range(0, len(left), _PROBES_PER_JOB)]
        shared = self.subject, self.recording.reference, findings.changes
        for probes, found in self._each(_probe, shared, jobs, "Estimating"):
            samples = np.stack([found[name] for name in self.recording.calls], 3)
            findings.samples.update(zip(probes, samples, strict=True))

    def _run_directly(self) -> None:
        findings, layers = self.findings, list(self.recording.calls)
        estimates = self.estimates()
        fits = np.array([findings.errors[name].headroom >= 1 for name in layers])
        unknown = np.argwhere(np.isnan(estimates).any(0) & fits).tolist()
        cells = [
            *map(tuple, unknown),
            *worth_running(np.where(fits, estimates[0], np.nan), self.direct),
        ]
        left = [cell for cell in dict.fromkeys(cells) if cell not in findings.runs]
        outputs = {name: [call.y for call in own] for name, own in self.recording.calls.items()}
        shared = self.subject, self.recording.reference, outputs, list(findings.formats.values())
        for _, found in self._each(_run, shared, self._jobs(left), "Running directly"):
            findings.runs.update(found)

    def _jobs(self, items: list[Job]) -> list[list[Job]]:
        count = len(items) if self.executor is None else min(len(items), _JOBS_PER_STAGE)
        return [items[first::count] for first in range(count)]

    def _each(
        self, work: Callable[[Any, Job], Any], shared: Any, jobs: Sequence[Job], label: str
    ) -> Iterator[tuple[Job, Any]]:
        if not jobs:
            return
        failures = []
        with closing(run_each(work, shared, jobs, self.executor)) as outcomes:
            for job, found in track(outcomes, label, len(jobs)):
                if isinstance(found, Exception):
                    failures.append(found)
                else:
                    yield job, found
        if failures:
            first = f"{type(failures[0]).__name__}: {failures[0]}"
            raise JobsFailedError(
                f"{len(failures)} of {len(jobs)} jobs failed ({first})"
            ) from failures[0]


def _measure(
    shared: tuple[Mapping[str, list[Recorded]], list[LayerFormat], Settings, Array],
    layers: list[str],
) -> dict[str, tuple[LayerErrors, list[Array]]]:
    calls, formats, settings, counted = shared
    return {name: measure_layer(name, calls[name], formats, settings, counted) for name in layers}


def _probe(shared: tuple["Subject", Reference, ByCall], probes: list[int]) -> dict[str, Array]:
    subject, reference, changes = shared
    return subject.probed(reference, changes, probes)


def _run(
    shared: tuple["Subject", Reference, ByCall, list[LayerFormat]], cells: list[tuple[int, int]]
) -> dict[tuple[int, int], Effect]:
    subject, reference, outputs, formats = shared
    layers = list(outputs)
    return {
        (row, col): subject.direct(reference, outputs, layers[row], formats[col])
        for row, col in cells
    }
