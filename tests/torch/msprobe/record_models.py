"""Has mindstudio-probe dump real models, with faults planted under the functions that they call.

Run as a script: `record_models.py FOLDER CASE...`, where a case is model-dtype-level-task-fault.
msprobe patches torch for good and keeps one config, so each case gets a forked process.
"""

import json
import math
import multiprocessing
import sys
from pathlib import Path

import torch
from msprobe.pytorch import PrecisionDebugger
from torch.overrides import TorchFunctionMode
from transformers import GPT2LMHeadModel, LlamaForCausalLM

MODELS = {
    "llama": (LlamaForCausalLM, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "gpt2": (GPT2LMHeadModel, "distilbert/distilgpt2"),
}
LAYERS, VOCABULARY, TOKENS = 2, 1024, 24


def lose_k_tail(run, x, weight, bias=None):
    return run(x[..., :-16], weight[:, :-16], bias)


def skip_tile(run, *args, **kwargs):
    out = run(*args, **kwargs)
    out[..., 16:, 128:256] = 0
    return out


def drop_bias(run, bias, x, weight):
    return run(torch.zeros_like(bias), x, weight)


def shift_mask(run, q, k, v, **kwargs):
    mask = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(1)
    return run(q, k, v, **kwargs | {"attn_mask": mask, "is_causal": False})


def pad_mean(run, x, *args, **kwargs):
    return run(x, *args, **kwargs) * (x.shape[-1] / 640)


def wrong_eps(run, x, shape, **kwargs):
    return run(x, shape, **kwargs | {"eps": 1e-3})


def wrong_activation(run, x, **kwargs):
    return x * torch.sigmoid(1.702 * x)


def hot_softmax(run, x, **kwargs):
    return run(x * math.log2(math.e), **kwargs)


# The function under which each is planted, and the number of the call that it spoils.
FAULTS = {
    "tail": ("linear", 13, lose_k_tail),
    "tile": ("linear", 4, skip_tile),
    "bias": ("addmm", 6, drop_bias),
    "mask": ("scaled_dot_product_attention", 1, shift_mask),
    "mean": ("mean", 2, pad_mean),
    "eps": ("layer_norm", 2, wrong_eps),
    "silu": ("silu", 1, wrong_activation),
    "softmax": ("softmax", 1, hot_softmax),
}


class Planted(TorchFunctionMode):
    """Sits under msprobe's hooks, as a kernel does."""

    def __init__(self, fault):
        super().__init__()
        self.name, self.left, self.spoil = FAULTS.get(fault, ("", 0, None))

    def __torch_function__(self, func, types, args=(), kwargs=None):
        is_statistic = self.name == "mean" and not kwargs  # msprobe takes means of its own.
        if getattr(func, "__name__", "") == self.name and not is_statistic:
            self.left -= 1
            if self.left == -1:
                return self.spoil(func, *args, **kwargs or {})
        return func(*args, **kwargs or {})


def record(folder, case):
    name, dtype, level, task, fault = case.split("-")
    architecture, weights = MODELS[name]
    model = architecture.from_pretrained(
        weights,
        dtype=getattr(torch, dtype),
        num_hidden_layers=LAYERS,
        attn_implementation="eager" if name == "gpt2" else "sdpa",
    )
    model.resize_token_embeddings(VOCABULARY, mean_resizing=False)
    ids = torch.randint(VOCABULARY, (2, TOKENS), generator=torch.Generator().manual_seed(0))
    config = folder / f"{case}.json"
    settings = {"task": task, "level": level, "dump_path": str(folder / case), task: {}}
    config.write_text(json.dumps(settings | {"risk_level": "ALL"}))
    config.chmod(0o600)
    debugger = PrecisionDebugger(config_path=str(config))
    debugger.start(model=model.eval())
    with torch.no_grad(), Planted(fault):
        model(ids)
    debugger.stop()
    debugger.step()


if __name__ == "__main__":
    torch.set_num_threads(1)
    for each in sys.argv[2:]:
        child = multiprocessing.get_context("fork").Process(
            target=record, args=(Path(sys.argv[1]), each)
        )
        child.start()
        child.join()
        if child.exitcode:
            sys.exit(f"{each} failed")
