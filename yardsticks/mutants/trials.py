"""Mutants run on drawn operands, real ones among them."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from ml_dtypes import bfloat16

from . import kernel
from .judge import Terms, numbers_hold, true_causes
from .machine import Crash, Memory, Npu
from .mutation import Mutant, mutants

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_TYPES = [
    (np.float16, np.float32),
    (np.float16, np.float16),
    (bfloat16, bfloat16),
    (np.int8, np.int32),
]
_DATA = "normal", "positive", "real", "real"
# Swaps outnumber the other kinds ten to one, so only this share of them is run.
_SWAPS = 0.25
_JUDGED = 400


@dataclass(frozen=True)
class Trial:
    """A mutant's output that differs from the kernel's by more than rounding."""

    label: str
    data: str
    a: np.ndarray
    b: np.ndarray
    bias: np.ndarray | None
    actual: np.ndarray
    wrong: np.ndarray
    npu: Npu
    tags: np.ndarray

    def is_true(self, cause: str, detail: str, rows: range, cols: range) -> bool:
        """Whether a cause and its numbers are true of wrong outputs in the place that it names."""
        places = np.argwhere(self.wrong[rows.start : rows.stop, cols.start : cols.stop])
        places = np.random.default_rng(0).permutation(places)[:_JUDGED]
        places += np.array([rows.start, cols.start])
        (k, n), has_bias = self.b.shape, self.bias is not None
        is_of_its_kind = any(
            cause in true_causes(self._terms(i, j), i, j, n, k, has_bias)
            for i, j in places.tolist()
        )
        return is_of_its_kind and numbers_hold(detail, self._terms, rows, cols, n, k)

    def _terms(self, i: int, j: int) -> Terms:
        return self.npu.terms(int(self.tags[i, j]))


def trials(fresh: bool, seed: int = 0, kinds: tuple[str, ...] = _DATA) -> Iterator[Trial]:
    for mutant in mutants():
        rng = np.random.default_rng([seed, zlib.crc32(mutant.label.encode())])
        is_drawn = mutant.kind != "swap" or rng.random() < _SWAPS
        if mutant.is_fresh == fresh and is_drawn and (trial := _trial(mutant, rng, kinds)):
            yield trial


def _trial(mutant: Mutant, rng: np.random.Generator, kinds: tuple[str, ...]) -> Trial | None:
    base = [int(rng.choice(x)) for x in ((16, 32, 64), (32, 48, 64), (32, 64, 128))]
    # Two to five blocks along each axis, of which the last is often short.
    m, n, k = (
        x * int(rng.integers(2, most)) - int(rng.choice([0, 8, rng.integers(x)]))
        for x, most in zip(base, (4, 4, 6), strict=True)
    )
    data, (dtype, out) = kinds[rng.integers(len(kinds))], _TYPES[rng.integers(len(_TYPES))]
    a, b = (_typed(x, dtype) for x in _operands(data, m, n, k, rng))
    bias = None
    if rng.random() < 0.3 or "bias" in mutant.label or mutant.label.startswith("15:"):
        size = np.median(np.abs(np.float32(a) @ np.float32(b))) + 1
        bias = (size * rng.normal(size=n)).astype(np.int32 if dtype is np.int8 else np.float32)
    settings = (*base, int(rng.integers(1, 5))), rng.random() < 0.5
    try:
        bad, npu, tags = _run(mutant.compile(), a, b, bias, *settings)
    except (Crash, NameError, ZeroDivisionError, ValueError):
        return None
    good = _run(kernel.matmul, a, b, bias, *settings)[0]
    # Beyond rounding: by four steps of the output's type, and far more than a float32 sum errs.
    step = {np.float16: 2.0**-10, bfloat16: 2.0**-7}.get(out, 0)
    sizes = np.abs(np.float32(a)) @ np.abs(np.float32(b)) + np.abs(good)
    wrong = np.abs(bad - good) > 4 * step * np.abs(good) + 1e-5 * sizes * (out is not np.int32)
    if not wrong.any():
        return None
    label = f"{mutant.label}; {data} {np.dtype(dtype)} to {np.dtype(out)}, {m} x {n} x {k}"
    with np.errstate(over="ignore"):
        actual = bad.astype(out)
    return Trial(f"{label}, {settings}", data, a, b, bias, actual, wrong, npu, tags)


def _run(
    matmul: Callable[..., None],
    a: np.ndarray,
    b: np.ndarray,
    bias: np.ndarray | None,
    tiling: tuple[int, ...],
    dirty: bool,
) -> tuple[np.ndarray, Npu, np.ndarray]:
    (m, k), n = a.shape, b.shape[1]
    margin = max(m, n, k) ** 2
    inputs = [None if x is None else Memory.holding(x, margin, dirty) for x in (a, b, bias)]
    c, npu = Memory.blank(m * n, margin), Npu(4 * max(tiling) ** 2)
    matmul(npu, *inputs, c, m, n, k, *tiling)
    values, tags = (x[margin:-margin].reshape(m, n) for x in (c.values, c.tags))
    return values, npu, tags


def _typed(values: np.ndarray, dtype: type) -> np.ndarray:
    if dtype is np.int8:
        values = np.clip(np.rint(values * 100 / np.quantile(np.abs(values), 0.99)), -127, 127)
    return np.ascontiguousarray(values.astype(dtype))


def _operands(data: str, m: int, n: int, k: int, rng: np.random.Generator) -> list[np.ndarray]:
    if data != "real":
        draw = rng.normal if data == "normal" else rng.uniform
        return [draw(size=(m, k)), draw(size=(k, n))]
    wide = [(x, w) for x, w in layers() if x.shape[1] >= k and len(w) >= n]
    x, weight = wide[rng.integers(len(wide))]
    # The window of K holds the layer's largest outlier.
    peak = int(np.abs(x).max(axis=0).argmax())
    start = int(np.clip(peak - rng.integers(k), 0, x.shape[1] - k))
    return [x[:m, start : start + k], weight[:n, start : start + k].T]


@cache
def layers() -> list[tuple[np.ndarray, np.ndarray]]:
    """The input and the weight of some linear layers of a real model, as it reads some prose."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    found = []

    def record(layer: torch.nn.Module, inputs: tuple[torch.Tensor], _: object) -> None:
        found.append((inputs[0][0].numpy().copy(), layer.weight[:192].detach().numpy()))

    for number in (0, 2, 11, 20, 28):
        for name in ("self_attn.q_proj", "self_attn.o_proj", "mlp.up_proj", "mlp.down_proj"):
            model.model.layers[number].get_submodule(name).register_forward_hook(record)
        # The residual stream has the largest outliers, of over 20,000.
        block = model.model.layers[number]
        block.register_forward_hook(lambda _, x, y, up=block.mlp.up_proj: record(up, (y,), y))
    with torch.no_grad():
        model.model(AutoTokenizer.from_pretrained(MODEL)(_PROSE, return_tensors="pt").input_ids)
    return found


_PROSE = (
    "The harbour was quiet when the ferry came in, an hour late and low in the water. Its crew "
    "had spent the night moving cargo from one side of the deck to the other, and nobody wanted "
    "to talk about why. On the quay a woman counted crates against a list, found forty-one where "
    "there should have been forty, and counted again. The extra one held oranges. She wrote that "
    "down, since the form had a box for remarks, and went to find some coffee. By noon the wind "
    "had turned west, the gulls were back on the roof of the customs shed, and three different "
    "people had explained the delay to her in three different ways. A mechanic blamed the pump. "
    "The cook blamed the mechanic. The captain, who had not slept, said that the tide tables were "
    "printed for another year, and asked whether anyone had seen his glasses. They were on his "
    "head. In the evening the ferry left again, on time, with twelve passengers, two bicycles and "
    "a piano that was wanted for a wedding on the far island, where it had been raining since May."
)
