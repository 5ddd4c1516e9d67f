"""Simulated bfloat16 forward passes, against the same model in plain float32 PyTorch."""

import multiprocessing
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext

import torch
from transformers import AutoModel, AutoModelForCausalLM, Qwen2Config

import ascviz as av

from .harness import Row

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = (SMOLLM, "distilbert/distilgpt2", "sentence-transformers/all-MiniLM-L6-v2", "Qwen2")
# Tokens, the most that they may cost, and the passes that are timed in each of the turns.
CASES = ((192, 3, 1), (1, 2, 5))
TURNS = 3


def load(name: str, dtype: torch.dtype) -> torch.nn.Module:
    if name == "Qwen2":
        config = Qwen2Config(
            vocab_size=8192,
            hidden_size=896,
            intermediate_size=4864,
            num_hidden_layers=6,
            num_attention_heads=14,
            num_key_value_heads=2,
        )
        return AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    kind = AutoModel if "MiniLM" in name else AutoModelForCausalLM
    return kind.from_pretrained(name, dtype=dtype)


def _seconds(model: torch.nn.Module, tokens: int, is_simulated: bool, passes: int) -> float:
    ids, times = torch.arange(1000, 1000 + tokens)[None], []
    with torch.no_grad(), av.torch.simulate(model) if is_simulated else nullcontext():
        for _ in range(passes):
            start = time.perf_counter()
            model(ids)
            times.append(time.perf_counter() - start)
    return min(times)


def speed(name: str) -> Iterator[Row]:
    plain, narrow = load(name, torch.float32), load(name, torch.bfloat16)
    for tokens, most, passes in CASES:
        # They take turns, so that a busy machine slows both.
        turns = [
            (_seconds(narrow, tokens, True, passes), _seconds(plain, tokens, False, passes))
            for _ in range(TURNS)
        ]
        ours, theirs = map(min, zip(*turns, strict=True))
        case = f"{name.rpartition('/')[2]}, {tokens} tokens ({ours * 1e3:,.0f} ms)"
        yield Row(case, ours / theirs, "x float32's time", at_most=most)


def _peak_memory(is_simulated: bool) -> int:
    _seconds(load(SMOLLM, torch.bfloat16 if is_simulated else torch.float32), 192, is_simulated, 1)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def memory() -> Row:
    # A process of its own for each. A spawned one would start from this one's peak.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        ours, theirs = pool.map(_peak_memory, (True, False))
    case = "SmolLM2-135M-Instruct, 192 tokens, peak memory of the process"
    return Row(case, ours / theirs, "x float32's", at_most=1.5)


def run() -> Iterator[Row]:
    for name in MODELS:
        yield from speed(name)
    yield memory()
