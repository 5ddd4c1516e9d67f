"""Draw docs/images/overview.png, the README's picture, from panels of real results.

It needs PyTorch and Transformers, and downloads a model of 270 MB.
"""

from dataclasses import replace
from pathlib import Path

import torch
from matplotlib.text import Text
from transformers import AutoModelForCausalLM, AutoTokenizer

import ascviz as av
from ascviz.plots import Boxes, Panel, Picture, Rules, picture
from ascviz.widgets.dump_examples import example_dump

TARGET = Path(__file__).resolve().parents[1] / "docs" / "images" / "overview.png"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "The harbour froze early that year, and the ferries stayed in port until the end of March."


def panel(result, key, question, height=150, width=1):
    """One panel of a result's own picture, under a question."""
    found = next(each for each in picture(result).panels if each.key == key)
    layers = [unlisted(layer) for layer in found.layers]
    return Panel(question, found.x, found.y, layers, height=height, width=width)


def unlisted(layer):
    """Keep lines and outlines out of the legend, which a row of panels shares."""
    if isinstance(layer, Boxes | Rules):
        return replace(layer, style=replace(layer.style, label=""))
    return layer


def stale_buffer():
    a, b = av.random_operand(96, 320), av.random_operand(320, 128, side="b")
    loaded = a.copy()
    loaded[48:, 192:256] = a[48:, 64:128]
    faulty = av.matmul(a, b)
    faulty[:, 64:] = av.matmul(loaded, b[:, 64:])
    return av.diagnose(a, b, faulty, av.plan(96, 128, 320, cores=4, base_m=48, base_n=64))


def scanned_model():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    inputs = AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt")
    return av.torch.scan(model, inputs, formats="W8A8", layers="model.layers", direct=0)


def overview():
    diagnosis = stale_buffer()
    x, weight = (av.random_operand(rows, 4096, seed=rows) for rows in (8, 256))
    kernel = av.Kernel(split_k="auto", out_dtype="float32")
    batches = av.ops.linear.batch_consistency(
        x, weight, sizes=[1, 1024], kernel=kernel, determinism=2
    )
    too_big = av.plan(4096, 4096, 4096, base_m=256, base_n=256, check=False)
    rows = [
        [
            panel(diagnosis, "error", "Bug or rounding?"),
            panel(diagnosis, "k", "What did the kernel do?"),
            panel(example_dump(), "folded", "What is in this dump?"),
        ],
        [
            panel(batches, "tree of a batch of 1", "How is my row summed?", 120),
            panel(batches, "tree of a batch of 1,024", "And in a big batch?", 120),
            panel(av.plan(1000, 1000, 4096), "c", "Which core does what?", 120),
        ],
        [
            panel(scanned_model(), "effect 0", "Which layers take int8?", 120, width=2),
            panel(too_big, "choices", "Which blocks fit L0C?", 120),
        ],
    ]
    caption = (
        f"Simulated for an Ascend 910B. The bug, found from the output alone: {diagnosis.detail}. "
        "The trees are of a kernel whose K split follows the batch. The layers are SmolLM2-135M's."
    )
    figure = av.figure(Picture(rows, caption))
    for text in figure.findobj(Text):
        if text.get_text().endswith("?"):
            text.set_size(text.get_size() * 1.25)
    return figure


if __name__ == "__main__":
    TARGET.parent.mkdir(exist_ok=True)
    overview().savefig(TARGET, dpi=192)
