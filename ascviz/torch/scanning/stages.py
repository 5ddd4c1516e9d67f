"""A scan's three stages, as jobs for any executor: layers' errors, probes, and direct runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...executors import run_each
from ...hardware import Array
from ...progress import track
from ..formats import LayerFormat
from ..settings import ModelSettings
from .effects import Effect, Reference
from .estimates import estimated_loss, worth_running
from .findings import ByCall, ScanProgress
from .layer_errors import LayerErrors, Recorded, measure_layer
from .probing import Probed, probe_layers
from .subject import Recording, Subject

Job = TypeVar("Job")

# Each job of probes pays for one forward pass.
_PROBES_PER_JOB = 4
_USUAL_DIRECT_RUNS = 24
# A pool of processes is sent the model with every job, so an executor gets few.
_JOBS_PER_STAGE = 12


class JobsFailedError(Exception):
    """Some jobs of a stage raised. Its cause is the first of those errors."""


class Stages(NamedTuple):
    """The work of one scan. Each stage adds to `findings`, and skips what is there."""

    subject: Subject
    recording: Recording
    findings: ScanProgress
    probes: int
    direct: int | None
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
            samples = np.stack([found.samples[name] for name in self.recording.calls], 3)
            findings.steering |= found.steering
            findings.samples.update(zip(probes, samples, strict=True))

    def _run_directly(self) -> None:
        findings, layers = self.findings, list(self.recording.calls)
        estimates = self.estimates()
        fits = np.array([findings.errors[name].headroom >= 1 for name in layers])
        is_needed, count = np.isnan(estimates).any(0), self.direct
        if count is None:
            is_needed |= np.array([[name in findings.steering] for name in layers])
            count = _USUAL_DIRECT_RUNS
        cells = [(row, col) for row, col in np.argwhere(is_needed & fits).tolist()]
        cells += worth_running(np.where(fits & ~is_needed, estimates[0], np.nan), count)
        left = [cell for cell in cells if cell not in findings.runs]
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
    shared: tuple[Mapping[str, list[Recorded]], list[LayerFormat], ModelSettings, Array],
    layers: list[str],
) -> dict[str, tuple[LayerErrors, list[Array]]]:
    calls, formats, settings, counted = shared
    return {name: measure_layer(name, calls[name], formats, settings, counted) for name in layers}


def _probe(shared: tuple[Subject, Reference, ByCall], probes: list[int]) -> Probed:
    return probe_layers(*shared, probes)


def _run(
    shared: tuple[Subject, Reference, ByCall, list[LayerFormat]], cells: list[tuple[int, int]]
) -> dict[tuple[int, int], Effect]:
    subject, reference, outputs, formats = shared
    layers = list(outputs)
    return {
        (row, col): subject.direct(reference, outputs, layers[row], formats[col])
        for row, col in cells
    }
