import pytest

pytest.importorskip("torch")

STUDY = """
import torch
from torch import nn
import ascviz as av
torch.manual_seed(0)
layers = (nn.Linear(128, 128, bias) for bias in (True, False, False, False))
blocks = (nn.Sequential(nn.LayerNorm(128), layer, nn.GELU()) for layer in layers)
model, x = nn.Sequential(*blocks).half(), torch.randn(1, 12, 128).half()
view = av.explore(av.torch.variance(model, x, runs=4, kernel=av.Kernel(split_k=4)))
view
"""
SIMULATION = """
with av.torch.simulate(model, formats={"3": "W8A8"}) as run:
    model(x)
view = av.explore(run)
view
"""


def test_a_click_opens_a_call_and_then_an_elements_trace(notebook):
    out = notebook.show(STUDY)
    assert "first part in 1.1" in out.inner_text()
    assert "same bits" in notebook.hover(out, "modules", 0.5, 0.1)
    with notebook.redraw(out):
        out.get_by_label("Show").select_option("run 2")
    with notebook.redraw(out):
        notebook.click(out, "modules", 0.5, 5.5 / 17)
    assert "4 runs of linear" in out.inner_text()
    assert "layer='1.1'" in notebook.value("view.code()").replace('"', "'")
    with notebook.redraw(out):
        notebook.click(out, "off", 0.3, 0.3)
    assert notebook.value("view.detail.detail.title") == "Trace"

    out = notebook.show(SIMULATION)
    assert "int8" in notebook.hover(out, "modules", 5 / 6, 7.5 / 8)
    with notebook.redraw(out):
        notebook.click(out, "modules", 5 / 6, 7.5 / 8)
    assert "8 runs of quant_matmul" in out.inner_text()
    assert notebook.value("view.error") == ""
