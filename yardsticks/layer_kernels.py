"""Plain PyTorch kernels for a layer's operators, correct or with one slip, and inputs for them.

They share no code with ascviz. `inner` is the type of every intermediate.
"""

import math
from functools import cache

import torch
from torch.nn import functional

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = (
    "A harbour pilot boards each ship two miles out, and steers it past the sandbanks. In 1912 "
    "the channel moved 40 metres in one storm; for x in range(3): print(x * x) # na na na na na. "
)

NORM_SLIPS = {
    "padded mean": "padding",
    "lost tail": "lost-block",
    "eps outside": "eps",
    "other eps": "eps",
    "unbiased": "formula",
    "no gamma": "formula",
    "unwritten row": "unwritten",
}
SOFTMAX_SLIPS = {
    "padded": "padding",
    "lost tail": "lost-block",
    "no rescale": "rescale",
    "temperature": "scale",
}
ATTENTION_SLIPS = {
    "sees next": "mask",
    "misses self": "mask",
    "no mask": "mask",
    "stale output": "rescale",
    "stale sum": "rescale",
    "lost block": "lost-block",
    "heads modulo": "head-grouping",
    "scale": "scale",
    "padded": "padding",
}
RANK_SLIPS = {"lost": "rank", "doubled": "rank", "lost in a slice": "rank"}
SUM_SLIPS = {"lost tail": "lost-block", "overrun": "padding"}


def _blocked_sum(x, block):
    total = torch.zeros_like(x[..., :1])
    for part in x.split(block, -1):
        total = total + part.sum(-1, keepdim=True)
    return total


def norm(x, gamma, beta, eps, inner, block, slip=None):
    """An RmsNorm, or with `beta` a LayerNorm."""
    values, length = x.to(inner), x.shape[-1]
    count = -(-length // block) * block if slip == "padded mean" else length
    kept = length // block * block or length if slip == "lost tail" else length

    def mean(terms, count):
        return (_blocked_sum(terms[..., :kept].float(), block) / count).to(inner)

    if beta is not None:
        values = values - mean(values, count)
    square = mean(values * values, count - (slip == "unbiased"))
    root = (square + (100 * eps if slip == "other eps" else eps)).sqrt()
    if slip == "eps outside":
        root = square.sqrt() + eps
    y = values * (1 / root) * (1 if slip == "no gamma" else gamma.to(inner))
    y = (y if beta is None else y + beta.to(inner)).to(x.dtype)
    if slip == "unwritten row":
        y[-1] = 0
    return y


def softmax(x, inner, block, slip=None):
    values = x.to(inner) * (0.8 if slip == "temperature" else 1)
    padded = functional.pad(values, (0, -x.shape[-1] % block)) if slip == "padded" else values
    top = torch.full_like(values[..., :1], -math.inf)
    total = torch.zeros_like(top, dtype=torch.float32)
    for part in padded.split(block, -1)[: -1 if slip == "lost tail" else None]:
        new = torch.maximum(top, part.amax(-1, keepdim=True))
        keep = 1 if slip == "no rescale" else (top.float() - new.float()).exp()
        total, top = total * keep + (part - new).exp().float().sum(-1, keepdim=True), new
    return ((values - top).exp() / total.to(inner)).to(x.dtype)


def attention(q, k, v, causal, inner, block, slip=None):
    """Flash attention. Scores are cast to `inner`, and weights to the input's type."""
    heads, queries, dim = q.shape[1:]
    head = torch.arange(heads)
    shared = head % k.shape[1] if slip == "heads modulo" else head // (heads // k.shape[1])
    k, v, keys = k[:, shared].float(), v[:, shared].float(), k.shape[2]
    if slip == "padded":
        k, v = (functional.pad(x, (0, 0, 0, -keys % block)) for x in (k, v))
    last = torch.arange(queries)[:, None] + keys - queries
    last = last + {"sees next": 1, "misses self": -1}.get(slip, 0)
    top = torch.full((*q.shape[:3], 1), -1e30)
    total, out = torch.zeros_like(top), torch.zeros(*q.shape[:3], v.shape[3])
    for start in range(0, k.shape[2], block)[: -1 if slip == "lost block" else None]:
        part = slice(start, start + block)
        scores = (q.float() @ k[:, :, part].mT).to(inner) / math.sqrt(dim * (1 + (slip == "scale")))
        scores = scores.float()
        if causal and slip != "no mask":
            scores = scores.masked_fill(torch.arange(k.shape[2])[part] > last, -math.inf)
        new = torch.maximum(top, scores.amax(-1, keepdim=True))
        keep, weights = (top - new).exp(), (scores - new).exp()
        total = total * (1 if slip == "stale sum" else keep) + weights.sum(-1, keepdim=True)
        out = out * (1 if slip == "stale output" else keep)
        out, top = out + weights.to(q.dtype).float() @ v[:, :, part], new
    return (out / total.clamp(min=1e-30)).to(q.dtype)


def eager_attention(q, k, v, causal):
    """As model code writes it, with every step in the input's type."""
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = (q.float() @ k.float().mT).to(q.dtype) * q.shape[3] ** -0.5
    if causal:
        seen = torch.ones(scores.shape[2:], dtype=torch.bool).tril(k.shape[2] - q.shape[2])
        scores = scores.masked_fill(~seen, -math.inf)
    return (scores.softmax(-1).float() @ v.float()).to(q.dtype)


def all_reduce(tensors, order, slip=None):
    total = tensors[order[0]].clone()
    for rank in order[1 : -1 if slip == "lost" else None]:
        term = tensors[rank].clone()
        if slip == "lost in a slice" and rank == order[-1]:
            term.view(-1)[: term.numel() // len(order)] = 0
        total += term
    return total + tensors[order[0]] if slip == "doubled" else total


def reduce_sum(x, block, slip=None):
    length = x.shape[-1]
    if slip == "overrun":
        padded = functional.pad(x.flatten(), (0, block))
        x = padded.unfold(0, -(-length // block) * block, length)[: len(x)]
    kept = x[..., : length // block * block or length] if slip == "lost tail" else x
    return _blocked_sum(kept, block)[..., 0] if x.itemsize == 4 else kept.sum(-1)


@cache
def real_activations():
    """From each layer of a small LLM: the first norm's input and gains, and q, k and v."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    norms, heads = [], []

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is functional.scaled_dot_product_attention:
                q, k, v = args[:3]
                step = k.shape[1] // 3
                heads.append((q, k[:, ::step], v[:, ::step]))
            return function(*args, **kwargs or {})

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    for layer in model.model.layers:
        layer.input_layernorm.register_forward_pre_hook(
            lambda module, args: norms.append((args[0][0], module.weight.detach()))
        )
    with torch.no_grad(), Recorder():
        model(AutoTokenizer.from_pretrained(MODEL)(TEXT * 3, return_tensors="pt").input_ids)
    return norms, heads
