"""`av.torch.scan`."""

import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch

from ...errors import Argument, AscvizError, AscvizWarning, as_list, check_choice, check_int
from ...executors import check_executor
from ...hardware import Array
from ...origin import recorded
from ...wording import counted, first_few
from ..formats import LayerFormat, Patterns, get_layer_format
from ..inputs import Inputs
from ..modules import Modules
from ..report import layer_text
from ..settings import WHAT_IF, ModelSettings
from .effects import KINDS
from .estimates import cosine_of
from .findings import ScanProgress
from .layer_errors import LayerErrors, Recorded, weight_bytes
from .stages import JobsFailedError, Stages
from .subject import Chooser, Recording, Subject
from .table import Scan

_MAX_FORMATS, _MAX_PATTERNS, _MAX_PROBES = 64, 100_000, 4096
_SAMPLE_SIZE = 256


@recorded("torch.scan", unkept=("executor", "resume"))
def scan(
    model: torch.nn.Module,
    *inputs: Any,
    formats: object = ("W8A8", "W8A16", "W4A16"),
    layers: str | Iterable[str] = "*",
    output: Chooser | None = None,
    kind: str | None = None,
    probes: int = 32,
    direct: int | Literal["all"] | None = None,
    executor: Any = None,
    resume: Scan | None = None,
    **keywords: Any,
) -> Scan:
    """Which layers can be quantised? Try each format in each layer, and see what the output does.

    Each layer is simulated on the inputs that it has in a float32 run. The effect of its error on
    the model's output is estimated to second order, from backward passes that serve all layers at
    once. Direct runs check the estimates, and replace the largest. The model is left as it was.
    After an interrupt or a failed job, what is done is still returned.

    Args:
        model: As for `simulate`.
        inputs, keywords: The model's arguments, or a tokenizer's output. Tokens that an
            `attention_mask` hides are not counted. Keywords may also be `simulate`'s; `ranks`
            applies only to the whole runs of `.plan` and `.verify`.
        formats: As `simulate` names them.
        layers: Names and patterns of the modules to scan.
        output: A function from the model's output to the tensor that matters, such as a pooled
            embedding. By default the logits, or else the first tensor of floats.
        kind: Whether its last axis holds "logits" or "embeddings". By default the output's names
            decide, and a bare tensor is judged both ways.
        probes: Backward passes. More give steadier estimates.
        direct: How many pairs of a layer and a format to run directly, at a forward pass each, or
            "all". By default 24, and those whose errors can tip a router's choice of experts.
            Layers that gradients do not reach are always run.
        executor: A `dask.distributed.Client`, or any `concurrent.futures` executor.
        resume: An earlier scan with the same arguments, whose work is not done again. `direct`
            may differ.
    """
    modules, (settings, rest) = Modules(model), ModelSettings.split(keywords)
    given, spellings = Inputs.of(model, inputs, rest), _check_formats(formats)
    wanted = _check_layers(layers, modules)
    probes = check_int("probes", probes, 1, _MAX_PROBES)
    if direct is not None:
        direct = sys.maxsize if direct == "all" else check_int("direct", direct, 0)
    check_choice("kind", kind, (*KINDS, None))
    check_executor(executor)
    if output is not None and not callable(output):
        raise AscvizError(Argument("output"), " must be a function, such as lambda out: out[0].")

    subject = Subject.of(modules, given, settings, output, kind)
    wide, ran = subject.widened(), dict[str, bool]()
    recording = wide.record(lambda name: ran.setdefault(name, bool(wanted.matching(name))))
    _check_recording(wide, recording)
    values = recording.reference.values
    facts = subject.checksum(), settings, spellings, list(recording.calls), probes
    findings = ScanProgress(
        repr((*facts, recording.reference.kinds)),
        values.flat[:: max(values.size // _SAMPLE_SIZE, 1)],
        tuple(spellings.values()),
        {str(spelling): format for format, spelling in spellings.items()},
        tuple(ran),
        frozenset(modules.containers.intersection(ran)),
        recording.reference.flip_curve(),
    )
    stages = Stages(wide, recording, _resumed(findings, resume), probes, direct, executor)
    gaps = ""
    try:
        stages.run()
    except KeyboardInterrupt:
        gaps = "The scan was interrupted"
    except JobsFailedError as failure:
        if not stages.findings.errors and failure.__cause__:
            raise failure.__cause__ from None
        gaps = f"The scan is incomplete: {failure}"
    if gaps:
        gaps += ". To go on, call scan again with this result as resume=."
        warnings.warn(gaps, AscvizWarning, stacklevel=3)
    return _result(stages, subject, modules, gaps)


def _check_formats(formats: object) -> dict[LayerFormat, str | LayerFormat]:
    """Each format, with the user's spelling of it."""
    listed = [formats] if isinstance(formats, str | LayerFormat) else as_list(formats, _MAX_FORMATS)
    if not listed or isinstance(formats, Mapping):
        raise AscvizError(
            Argument("formats"), f" must list 1 to {_MAX_FORMATS} formats, such as ['W8A8', 'fp8']."
        )
    spellings: dict[LayerFormat, str | LayerFormat] = {}
    for given in listed:
        format = get_layer_format(given)
        spellings.setdefault(format, given if isinstance(given, str | LayerFormat) else format.name)
    if len(set(map(str, spellings.values()))) < len(spellings):
        raise AscvizError(Argument("formats"), " has two formats of one name. Rename one.")
    return spellings


def _check_layers(layers: str | Iterable[str], modules: Modules) -> Patterns:
    listed = [layers] if isinstance(layers, str) else as_list(layers, _MAX_PATTERNS)
    if not listed or not all(isinstance(each, str) for each in listed):
        raise AscvizError(Argument("layers"), " must list names or patterns, such as ['*.mlp'].")
    patterns = Patterns(listed, modules.containers)
    patterns.check("layers", modules.by_name)
    return patterns


def _check_recording(subject: Subject, recording: Recording) -> None:
    if not recording.calls:
        raise AscvizError(Argument("layers"), " matches no module that multiplied by a weight.")
    if not _are_close(subject.reference().values, recording.reference.values):
        raise AscvizError(
            "The model gives another output on each run, even in eval mode, and that would pass "
            "for the effect of a format. Turn its sampling or noise off."
        )


def _are_close(first: Array, second: Array) -> bool:
    """Whether two outputs differ by no more than the hosts' float32 sums can."""
    scale = np.abs(second).max(initial=0, where=np.isfinite(second))
    return first.shape == second.shape and np.allclose(first, second, 0, 1e-4 * scale)


def _resumed(fresh: ScanProgress, resume: object) -> ScanProgress:
    if resume is None:
        return fresh
    if isinstance(resume, Scan):
        earlier = resume._findings
        if earlier.fingerprint == fresh.fingerprint and _are_close(earlier.sample, fresh.sample):
            return earlier.copy()
    raise AscvizError(
        Argument("resume"),
        " must be a scan with the same weights, inputs, formats, layers, output, probes and "
        "settings. Leave it out to start afresh.",
    )


def _result(stages: Stages, subject: Subject, modules: Modules, gaps: str) -> Scan:
    findings, recording = stages.findings, stages.recording
    kinds, formats = recording.reference.kinds, list(findings.formats.values())
    nothing = np.full(len(formats), np.nan)
    no_tokens = np.full((len(formats), len(recording.counted)), np.nan, np.float32)
    pending = LayerErrors(nothing, no_tokens, nothing, ("",) * len(formats), ())
    errors = {name: findings.errors.get(name, pending) for name in recording.calls}
    headroom = np.array([each.headroom for each in errors.values()])

    estimates = stages.estimates()
    losses = dict(zip(kinds, np.where(headroom < 1, np.inf, estimates), strict=True))
    kl, distance = (losses.get(kind, np.full(headroom.shape, np.nan)) for kind in KINDS)
    top1 = np.where(kl == np.inf, 0, 1 - np.interp(kl, *findings.flip_curve))
    effects, is_direct = np.array([kl, top1, cosine_of(distance)]), np.zeros(headroom.shape, bool)
    for (row, col), effect in findings.runs.items():
        effects[:, row, col], is_direct[row, col] = effect, True

    is_steering = np.array([[name in findings.steering] for name in errors])
    is_unsure = is_steering & ~is_direct & (headroom >= 1)
    sizes = np.array([_sizes(modules, *each, formats) for each in recording.calls.items()])
    return Scan(
        type(modules.model).__name__,
        subject.settings.where,
        tuple(errors),
        tuple(findings.formats),
        kinds,
        np.array([each.error for each in errors.values()]),
        np.array([each.token_errors for each in errors.values()]),
        headroom,
        tuple(each.tightest for each in errors.values()),
        kl=effects[0],
        top1=effects[1],
        cosine=effects[2],
        is_direct=is_direct,
        estimates=estimates[0] if kinds[0] == "logits" else 1 - cosine_of(estimates[0]),
        sizes=sizes[:, 1:],
        own_sizes=sizes[:, 0],
        notes=_notes(errors, kinds, subject.settings, bool(is_unsure.any()) and not gaps),
        gaps=gaps,
        _findings=findings,
        _subject=subject,
    )


def _sizes(
    modules: Modules, name: str, calls: Sequence[Recorded], formats: Sequence[LayerFormat]
) -> list[float]:
    """A layer's bytes as it is, and then in each format. Experts that got no token count too."""
    weights = {call.product.weight.ctypes.data: call.product.weight for call in calls}.values()
    used = sum(weight.size for weight in weights)
    stacked = sum(x.numel() for x in modules.by_name[name].parameters(False) if x.ndim > 2)
    sizes: list[float] = [used * calls[0].product.own.dtype.itemsize]
    sizes += [sum(weight_bytes(weight.shape, format) for weight in weights) for format in formats]
    return [size * max(stacked / used, 1) for size in sizes]


def _notes(
    errors: Mapping[str, LayerErrors],
    kinds: tuple[str, ...],
    settings: ModelSettings,
    misses_choices: bool,
) -> tuple[str, ...]:
    layers: dict[str, list[str]] = {}
    for name, each in errors.items():
        for note in each.notes:
            layers.setdefault(note, []).append(layer_text(name))
    notes = [
        note if len(names) == len(errors) else f"In {first_few(names)}: {note}"
        for note, names in layers.items()
    ]
    if misses_choices:
        notes.append(
            "Errors can tip this model's choices, such as a router's. Estimates miss that, and may "
            "be far too low. Leave direct= out to run those layers."
        )
    if not settings.is_builtin:
        notes.append(f"{WHAT_IF}: the matmuls use {settings.kernel!r}.")
    if settings.ranks > 1:
        notes.append(f"Layers are scanned whole. Plans run on {counted(settings.ranks, 'rank')}.")
    if len(kinds) > 1:
        notes.append("The output is ranked as logits. If it is embeddings, give kind='embeddings'.")
    return tuple(notes)
