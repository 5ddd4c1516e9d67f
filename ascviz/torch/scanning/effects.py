"""How far a model's output has moved: by KL and top-1 as logits, and by cosine as embeddings."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...errors import AscvizError
from ...hardware import Array
from ...sampling import row_bands

LOSS_NAMES = {"logits": "KL", "embeddings": "1 - cosine"}
KINDS = tuple(LOSS_NAMES)
# Only the leading logits can overtake the first under noise that is small enough to matter.
_RIVALS = 16
_NOISE_SIZES = np.geomspace(1e-6, 1e2, 65)
_NOISE_DRAWS = 2**12
_PIECE_ELEMENTS = 2**16


class Effect(NamedTuple):
    """Means over the output's tokens. What does not apply to this kind of output is NaN.

    Attributes:
        kl: KL(original || changed) of the softmax, in nats. Infinite if the output overflowed.
        top1: The share of tokens whose largest logit stays the largest.
        cosine: The cosine between the original and the changed embedding.
    """

    kl: float = math.nan
    top1: float = math.nan
    cosine: float = math.nan

    def loss(self, kind: str) -> float:
        """What grows as the square of a small error, and so adds up over layers."""
        return self.kl if kind == "logits" else 1 - self.cosine

    def __str__(self) -> str:
        said = []
        if not math.isnan(self.kl):
            said.append(f"KL {self.kl:.2g}, top-1 kept for {self.top1:.1%}")
        if not math.isnan(self.cosine):
            said.append(f"cosine {cosine_text(self.cosine)}")
        return ", ".join(said) or "not measured"


def cosine_text(cosine: float) -> str:
    """With two digits after the nines."""
    nines = int(-math.log10(1 - cosine)) if 0 < cosine < 1 else 0
    return f"{cosine:.{min(nines, 10) + 2}f}"


@dataclass(frozen=True, eq=False)
class Reference:
    """The unchanged model's output.

    Attributes:
        values: [token, value], without padding.
        counted: For each place in the output's leading axes, whether it is in `values`.
        kinds: What the values may be, of `KINDS`.
    """

    values: Array
    counted: Array
    kinds: tuple[str, ...]

    @classmethod
    def of(cls, output: Array, counted: Array, kinds: tuple[str, ...]) -> "Reference":
        values = output[counted]
        if values.shape[1] < 2 or not len(values):
            raise AscvizError(
                f"The output is {output.shape}, with {len(values):,} unmasked rows. KL and cosine "
                "need rows of two or more values, along the last axis. Choose others with output=."
            )
        # A logit of -inf only rules its token out.
        checked = values if "embeddings" in kinds else values.max(1)
        if not np.isfinite(checked).all():
            raise AscvizError(
                "The model's output has inf or NaN before any layer is changed, so no effect on it "
                "can be measured. Check the inputs, or load the model in a wider type."
            )
        return cls(values, counted, kinds)

    def __reduce__(self) -> tuple[object, ...]:
        return Reference, (self.values, self.counted, self.kinds)

    def effect(self, output: Array) -> Effect:
        """Of another run's output. A token that has overflowed keeps nothing."""
        values, effect = output[self.counted], Effect()
        with np.errstate(all="ignore"):
            if "embeddings" in self.kinds:
                effect = Effect(cosine=float(_by_token(_cosines, self.values, values).mean()))
            if "logits" in self.kinds:
                is_kept = (values.argmax(1) == self.values.argmax(1)) & np.isfinite(values.max(1))
                kl = float(_by_token(_divergences, self.values, values).mean())
                effect = effect._replace(kl=max(kl, 0.0), top1=float(is_kept.mean()))
        return effect

    def probe(self, kind: str, random: np.random.Generator) -> Array:
        """A random v, shaped as the output, for which (v . d)^2 averages to a small d's loss.

        Its covariance is half the loss's Hessian: the softmax's Fisher matrix for KL, and for the
        cosine a projection across the embedding.
        """
        if kind == "logits":
            along = scale = self._roots
        else:
            lengths = np.linalg.norm(self.values, axis=1, keepdims=True)
            scale = 1 / np.where(lengths > 0, lengths, np.float32(np.inf))
            along = self.values * scale
        bits = np.unpackbits(np.frombuffer(random.bytes(along.size // 8 + 1), np.uint8))
        signs = bits[: along.size].reshape(along.shape) - np.float32(0.5)
        signs -= along * np.einsum("tv,tv->t", along, signs)[:, None]
        signs *= scale
        probe = np.zeros((*self.counted.shape, along.shape[1]), np.float32)
        probe[self.counted] = signs * math.sqrt(2 / len(signs))
        return probe

    def flip_curve(self) -> tuple[Array, Array]:
        """Rising KLs, and the share of top-1 tokens that even noise of each KL would change."""
        count = min(_RIVALS, self.values.shape[1])
        leading = -np.sort(np.partition(-self.values, count - 1)[:, :count]).astype(np.float64)
        leading = np.tile(leading, (max(_NOISE_DRAWS // len(leading), 1), 1))
        noise = np.random.default_rng(0).standard_normal(leading.shape)
        flips = [((leading + size * noise).argmax(1) > 0).mean() for size in _NOISE_SIZES]
        spread = _by_token(lambda roots: 1 - (roots**4).sum(1), self._roots).mean()
        return np.r_[0, _NOISE_SIZES**2 * max(spread, 1e-30) / 2], np.r_[0, flips]

    @cached_property
    def _roots(self) -> Array:
        """Of the softmax."""
        return np.asarray(np.exp(_log_softmax(self.values) / 2))


def _by_token(figures: Callable[..., Array], *arrays: Array) -> Array:
    """In float64, a few tokens at a time, since logits can take gigabytes."""
    pieces = (
        figures(*(array[band].astype(np.float64) for array in arrays))
        for band in row_bands(len(arrays[0]), arrays[0].shape[1], _PIECE_ELEMENTS)
    )
    return np.concatenate(list(pieces))


def _divergences(before: Array, after: Array) -> Array:
    logs = _log_softmax(before)
    gaps = np.where(logs > -np.inf, logs - _log_softmax(after), 0)
    divergences = np.einsum("tv,tv->t", np.exp(logs), gaps)
    return np.where(np.isnan(divergences), np.inf, divergences)


def _cosines(before: Array, after: Array) -> Array:
    lengths = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1)
    cosines = np.nan_to_num(np.einsum("tv,tv->t", before, after) / lengths)
    return np.where((before == after).all(1), 1, cosines.clip(-1, 1))


def _log_softmax(values: Array) -> Array:
    shifted = values - values.max(1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(1, keepdims=True))
    return np.asarray(shifted)
