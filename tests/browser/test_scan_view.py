import pytest

pytest.importorskip("torch")

SCAN = """
import torch
from torch import nn
import ascviz as av
torch.manual_seed(0)
blocks = (nn.Sequential(nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 64)) for _ in range(11))
model = nn.Sequential(*(nn.Sequential(block, nn.LayerNorm(64)) for block in blocks))
scan = av.torch.scan(model, torch.randn(16, 64), formats=["W8A8", "W4A16", "kirin"], probes=4)
view = av.explore(scan)
view
"""


def test_a_click_opens_a_call_and_then_an_elements_trace(notebook):
    out = notebook.show(SCAN)
    assert "of 22 layers" in out.inner_text()
    assert "5.0.2 in W4A16" in notebook.hover(out, "effect 1", 0.5, 0.75)
    assert "token 8" in notebook.hover(out, "tokens", 8.5 / 16, 0.5 / 22)
    with notebook.redraw(out):
        notebook.click(out, "tokens", 8.5 / 16, 0.5 / 22)
    assert "quant_matmul in W8A8" in out.inner_text()
    assert notebook.value("view.detail.at[0]") == 8
    with notebook.redraw(out):
        notebook.click(out, "output", 0.3, 0.3)
    assert notebook.value("view.detail.detail.title") == "Trace"

    with notebook.redraw(out):
        out.get_by_label("Budget").select_option("0.1")
    with notebook.redraw(out):
        out.get_by_role("button", name="Plan").click()
    assert "Verified:" in out.inner_text()
    assert notebook.value("view.detail.result.budget.kl") == 0.1
