from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ascviz as av
from ascviz.plots import picture
from ascviz.plots.scan import Grid

torch = pytest.importorskip("torch")
nn = torch.nn

FORMATS = ["W8A8", "W8A16", "W4A16", "mxfp8", "kirin"]


@pytest.fixture(scope="module")
def scan():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 32)), torch.randn(70, 64)
    x[2] *= 1e5
    return av.torch.scan(model, x, formats=FORMATS, kind="embeddings", probes=2, direct=3)


def panel(drawn, key):
    return next(each for each in drawn.panels if each.key == key)


def test_the_map_marks_what_fits_and_what_overflows(scan):
    budget = scan.loss()[:, 0].sum() * 1.01
    drawn = picture(scan, budget=budget, format="w4a16")
    marks = {look.label: mask for look, mask in panel(drawn, "effect").layers[0].marks.items()}
    assert marks["fits the budget"][:, [0, 2, 4]].tolist() == [[True, False, False]] * 2
    assert marks["overflows"][0].tolist() == [False] * 4 + [True]
    assert len(panel(drawn, "effect").layers[-1].x) == 3
    np.testing.assert_array_equal(panel(drawn, "tokens").layers[0].values, scan.token_errors[:, 2])
    assert {"estimated", "what-if"} <= set(drawn.banner.findings)
    with pytest.raises(av.AscvizError, match="budget"):
        picture(scan, budget=-1)


def test_many_layers_are_laid_out_by_block():
    names = [f"net.h.{block}.{role}" for block in range(12) for role in ("up", "down")]
    grid = Grid.of([*names[:-1], "head"])
    assert list(grid.y.ticks.values()) == ["up", "down", "head"]
    assert grid.layers[:, -2:].tolist() == [[20, 22], [21, -1], [23, 23]]


def test_odd_scans_and_plans_are_drawn(scan):
    class Interrupted(ThreadPoolExecutor):
        def submit(self, *args):
            raise KeyboardInterrupt

    model, x = nn.Linear(64, 8, bias=False), torch.zeros(64)
    with pytest.warns(av.AscvizWarning, match="interrupted"):
        pending = av.torch.scan(model, x, executor=Interrupted())
    assert picture(pending).banner.tone == "inconclusive"
    exact = av.torch.scan(model, x, probes=1)
    for result in (pending, exact, exact.plan(kl=1), scan.plan(cosine=1 - 1e-9)):
        assert av.figure(result).to_bytes("png").startswith(b"\x89PNG")


@pytest.mark.parametrize("col", range(len(FORMATS)))
def test_a_click_leads_to_a_trace_in_every_format(scan, col):
    view = av.explore(scan)
    spot = view.canvas.spot("effect", col + 0.5, 1.5)
    assert view.hover(spot).startswith(f"1 in {FORMATS[col]}\n")
    view.click(spot)
    row, output = view.detail.at
    assert (view.format.value, row) == (FORMATS[col], scan["1", FORMATS[col]].worst_token)
    view.detail.click(view.detail.canvas.spot("output", output + 0.5, row + 0.5))
    assert (view.detail.detail.title, view.detail.detail.error) == ("Trace", "")
    view.detail.open_runs()
    assert view.detail.detail.result.operation is view.detail.result.operation
    view.close()


def test_the_view_plans_for_its_budget(scan):
    view = av.explore(scan, budget=0.003)
    view.open_plan()
    assert view.detail.result == scan.plan(cosine=0.997)
    assert view.detail.hover(view.detail.canvas.spot("plan", 0.5, 0.5)).startswith("0: W")
    view.close()
