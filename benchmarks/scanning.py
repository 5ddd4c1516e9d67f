"""`av.torch.scan` on real models: its cost in plain forward passes, and its estimates' worth."""

import pydoc_data.topics
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import ascviz as av

from .harness import Row, best_time

FORMATS = ["W8A8", "mxfp8", "W4A16", "kirin"]
TOKENS = 128
# Each model's class, and how many of its layers and formats to run directly.
MODELS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("AutoModelForCausalLM", 120),
    "distilbert/distilgpt2": ("AutoModelForCausalLM", "all"),
    "sentence-transformers/all-MiniLM-L6-v2": ("AutoModel", "all"),
}


def loaded(name: str, topic: str = "objects") -> tuple[Any, Any]:
    """A model in float32, and tokens of English from Python's own reference."""
    import torch
    import transformers

    model = getattr(transformers, MODELS[name][0]).from_pretrained(name, dtype=torch.float32)
    text = " ".join(pydoc_data.topics.topics[topic].split())
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return model, tokenizer(text, return_tensors="pt", truncation=True, max_length=TOKENS)


def of_model(name: str) -> Iterator[Row]:
    import torch

    (model, inputs), short = loaded(name), name.split("/")[1]
    forward = torch.no_grad()(partial(model, **inputs))
    scan = partial(av.torch.scan, model, inputs, formats=FORMATS)
    av.torch.scan(torch.nn.Linear(64, 64), torch.ones(TOKENS, 64), formats=FORMATS)  # Compiles.
    before, start = best_time(forward, 3), time.perf_counter()
    result = scan()
    spent, plain = time.perf_counter() - start, min(before, best_time(forward, 3))
    limit = 150 if short.startswith("SmolLM2") else None
    yield Row(f"Scan of {short}, 4 formats, {TOKENS} tokens", spent / plain, "passes", None, limit)

    kind, start = result.kinds[0], time.perf_counter()
    plan = result.plan(kl=0.01) if kind == "logits" else result.plan(cosine=0.999)
    yield Row(f"Its plan for {plan.budget}", (time.perf_counter() - start) / plain, "passes")
    yield Row("The plan's weights", plan.size / plan.own_size * 100, "% of float32")
    yield Row("Its share of the budget", plan.budget.used_by(plan.effect), "", at_most=1)
    elsewhere = result.verify(plan, loaded(name, "execmodel")[1])
    yield Row("The same on another text", plan.budget.used_by(elsewhere), "")

    checked = scan(direct=MODELS[name][1], resume=result)
    found = checked.agreement
    yield Row(f"Estimates against {found.runs} direct runs: ranks", found.rank_correlation, "")
    yield Row("Median of estimate / direct", found.ratio, "x")
    yield Row("Typical factor between them", found.typical_factor, "x")
    yield Row("Worst factor", found.worst_factor, "x")
    if kind == "logits":
        newly_run = checked.is_direct & ~result.is_direct
        estimated, direct = (np.sum(1 - each.top1[newly_run]) for each in (result, checked))
        yield Row("Changed top-1 tokens, estimate / direct", estimated / direct, "x")


def run() -> Iterator[Row]:
    for name in MODELS:
        yield from of_model(name)
