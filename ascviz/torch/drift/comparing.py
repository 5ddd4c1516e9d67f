"""Holds the first run's module outputs for a while, and measures other runs against them."""

import hashlib
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.utils._pytree import tree_leaves

from ...errors import AscvizError
from ...hardware import Array, as_array, bits_of, to_float64
from ..inputs import main_output
from .running import Enough, ModelTrial, Runner

# Differing bits are never measured as 0, even those of -0 and +0.
_LEAST = np.finfo(np.float32).tiny


class OutputPlace(NamedTuple):
    """One output of a module: in which forward pass, and its how-manieth there."""

    layer: str
    step: int
    repeat: int


class RunDifference(NamedTuple):
    """One run against the first.

    Attributes:
        errors: [layer, token], as in `ModelStudy`.
        change: For each token, the largest change in the model's output.
        first: The first module output that differs.
        digest: Equal for runs with equal outputs.
    """

    errors: Array
    change: Array
    first: OutputPlace | None
    digest: bytes
    tokens: Array | None


class Baseline:
    """The first run.

    Attributes:
        layers: The modules whose outputs can be compared, in the order that they finish.
        calls_made: For each of their outputs, how many calls had been simulated by then.
        prompt: The tokens of the first forward pass, or the rows of a model that has no tokens.
    """

    #: The digest of a run whose outputs are this one's.
    SAME = hashlib.sha256().digest()

    def __init__(self, runner: Runner) -> None:
        self._runner, self._trial = runner, runner.plan.trials[0]
        self._outputs: dict[OutputPlace, list[Array]] = {}
        self.calls_made: dict[OutputPlace, int] = {}
        places = _Places(runner)

        def keep(name: str, output: Any) -> None:
            if arrays := _arrays(name, output):
                place = places.next(name)
                self._outputs[place] = [array.copy() for array in arrays]
                self.calls_made[place] = runner.simulator.call_count

        self.tokens, self.steps = runner.run(self._trial, keep), runner.step
        self.report = runner.simulator.report
        if OutputPlace("", 0, 0) not in self._outputs:
            raise AscvizError("The model must return tensors, alone or in a tuple or a dict.")
        opening = [x[0] for place, x in self._outputs.items() if not place.step]
        lengths = Counter(x.shape[not runner.plan.batch_axis] for x in opening if x.ndim == 3)
        self.has_tokens = bool(lengths)
        if self.has_tokens:
            # Flat rows may be an expert's, which follow the routing and not the tokens.
            kept = self._outputs.items()
            self._outputs = {at: x for at, x in kept if x[0].ndim > 2 or not at.layer}
            ids = runner.plan.inputs.tensors[0]
            if ids.ndim == 2 and not ids.is_floating_point():
                lengths = Counter([ids.shape[not runner.plan.batch_axis]])
            self.prompt = int(max(lengths, key=lambda length: (lengths[length], length)))
        else:
            final = np.atleast_1d(self._outputs[OutputPlace("", 0, 0)][0])
            self.prompt = len(final) if self._trial.size is None and final.ndim == 2 else 1
        self.layers = tuple(dict.fromkeys(place.layer for place in self._outputs))

    @property
    def columns(self) -> int:
        return self.prompt + self.steps - 1

    def last_calls(self) -> Array:
        """[layer, step]: the number of the last call before each output, or -1."""
        numbers = np.full((len(self.layers), self.steps), -1)
        rows = {layer: row for row, layer in enumerate(self.layers)}
        for place in self._outputs:
            numbers[rows[place.layer], place.step] = self.calls_made[place] - 1
        return numbers

    def agrees_with(self, trial: ModelTrial) -> bool:
        """Whether every module gives the same bits. It stops at the first that does not."""
        return self.against(trial, stop_early=True).first is None

    def against(self, trial: ModelTrial, stop_early: bool = False) -> RunDifference:
        rows = {layer: row for row, layer in enumerate(self.layers)}
        errors = np.full((len(rows), self.columns), np.nan, np.float32)
        change, digest = np.full(self.columns, np.nan), hashlib.sha256()
        places, differing = _Places(self._runner), list[OutputPlace]()

        def measure(name: str, output: Any) -> None:
            if not (arrays := _arrays(name, output)):
                return
            place = places.next(name)
            for number, pair in enumerate(zip(self._outputs.get(place, ()), arrays, strict=False)):
                if (aligned := self._aligned(*pair, trial, is_final=not name)) is None:
                    continue
                old, new = aligned
                if not (is_same := np.array_equal(bits_of(old), bits_of(new))):
                    differing.append(place)
                    if stop_early:
                        raise Enough
                    if not name:
                        digest.update(f"{place} {number}".encode() + new.tobytes())
                if not number:
                    old, new, span = self._by_token(old, new, place.step)
                    relative, largest = (0, 0) if is_same else _distances(old, new)
                    errors[rows[name], span] = np.fmax(errors[rows[name], span], relative)
                    if not name:
                        change[span] = largest

        tokens = self._runner.run(trial, measure)
        if (parting := self.parting(tokens)) is not None:
            # Later passes have other inputs.
            errors[:, self.prompt + parting :] = change[self.prompt + parting :] = np.nan
        return RunDifference(errors, change, next(iter(differing), None), digest.digest(), tokens)

    def parting(self, tokens: Array | None) -> int | None:
        """Which generated token is the first to differ."""
        if tokens is None or self.tokens is None:
            return None
        length = min(tokens.shape[1], self.tokens.shape[1])
        steps = np.flatnonzero((tokens[:, :length] != self.tokens[:, :length]).any(axis=0))
        return int(steps[0]) if steps.size else None

    def _aligned(
        self, old: Array, new: Array, trial: ModelTrial, is_final: bool
    ) -> tuple[Array, Array] | None:
        """The parts of two outputs that should be equal, with the requests on the first axis."""
        if (old.ndim, old.dtype) != (new.ndim, new.dtype):
            return None
        grown = [axis for axis in range(old.ndim) if old.shape[axis] != new.shape[axis]]
        if grown:
            sizes = self._trial.size, trial.size
            is_batch = [(old.shape[axis], new.shape[axis]) for axis in grown] == [sizes]
            if sizes[0] is None or not (is_batch or is_final):
                return None
            first = tuple(
                slice(min(length // sizes[0], new.shape[axis]) if axis in grown else None)
                for axis, length in enumerate(old.shape)
            )
            old, new = old[first], new[first]
        axis = grown[0] if grown else self._runner.plan.batch_axis
        return (old.swapaxes(0, axis), new.swapaxes(0, axis)) if axis < old.ndim else (old, new)

    def _by_token(self, old: Array, new: Array, step: int) -> tuple[Array, Array, slice]:
        """Both as [request, token, value], and their columns. One token may stand for them all."""
        end = self.prompt + step
        start = end - 1 if step else 0
        if old.ndim == 3 and self.has_tokens and (step or old.shape[1] <= self.prompt):
            count = min(old.shape[1], end - start)
            return old[:, -count:], new[:, -count:], slice(end - count, end)
        is_rows = not self.has_tokens and old.shape[:1] == (self.prompt,)
        shape = 1, self.prompt if is_rows else 1, -1
        return old.reshape(shape), new.reshape(shape), slice(start, end)


class _Places:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._seen = runner, Counter[tuple[str, int]]()

    def next(self, layer: str) -> OutputPlace:
        key = layer, self._runner.step
        self._seen[key] += 1
        return OutputPlace(*key, self._seen[key] - 1)


def _arrays(name: str, output: Any) -> list[Array]:
    """A module's main output. The model's own are all compared, with the main one first."""
    main = main_output(output)
    others = [] if name else [x for x in tree_leaves(output) if x is not main]
    tensors = [x for x in (main, *others) if isinstance(x, Tensor) and x.numel()]
    # A loss is of the whole batch, so it counts only if there is nothing else.
    tensors = [x for x in tensors if x.ndim and not x.is_complex()] or tensors
    return [np.atleast_1d(as_array(x, "An output")) for x in tensors]


def _distances(old: Array, new: Array) -> tuple[Array, Array]:
    """For each token: the relative distance in the 2-norm, and the largest change of a value."""
    relative, largest = np.zeros(old.shape[1]), np.zeros(old.shape[1])
    for before, after in zip(old, new, strict=True):
        differs, values = bits_of(before) != bits_of(after), to_float64(before)
        with np.errstate(all="ignore"):
            gaps = np.where(differs, np.abs(to_float64(after) - values), 0)
            gaps[np.isnan(gaps)] = np.inf
            sizes = np.linalg.norm(np.where(np.isfinite(values), values, 0), axis=1)
            ratios = np.fmax(np.linalg.norm(gaps, axis=1) / sizes, _LEAST)
        relative = np.maximum(relative, np.where(differs.any(axis=1), ratios, 0))
        largest = np.maximum(largest, gaps.max(axis=1))
    return relative, largest
