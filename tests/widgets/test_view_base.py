import gc
import json
import sys
import weakref

import ipywidgets
import numpy as np
import pytest

import ascviz as av
from ascviz.plots import Axis, Heatmap, Panel, Picture, Scale
from ascviz.progress import track
from ascviz.widgets import Call, Given, Problem, View, controls
from ascviz.widgets.base.calls import Evaluator, source
from ascviz.widgets.explorer import TABS

SMALL = {"m": 48, "n": 32, "k": 512}


def heat(values):
    heatmap = Heatmap(values, Scale("value"))
    return Picture([[Panel("", Axis(), Axis(), [heatmap], key="heat")]])


def ones(size):
    if size == 13:
        raise av.AscvizError("Unlucky. Choose another size.")
    return heat(np.ones((size, 12 // (size != 7))))


class Ones(View):
    def __init__(self):
        self.size = controls.Size("Size", 4)
        super().__init__(own=[self.size])

    def call(self):
        return Call(ones, self.size.value)


def ask(view, **request):
    """Send a request as the browser would, and return the reply."""
    replies = []
    view.canvas.send = lambda message, buffers: replies.append(
        json.loads(message["json"]) | {"buffers": buffers}
    )
    view.canvas._handle_custom_msg(request, [])
    return replies[0]


def open_widgets():
    return len(ipywidgets.widgets.widget._instances)


def test_source_gives_the_value_and_names_shared_parts_once():
    a = Call(av.cast, [[1.5, 2.0]], av.get_format("half")).named("a")
    total = Call(av.matmul, a, a.attribute("T"), None, seed=None).item(0).method("tolist")
    assert source(total) == (
        "import ascviz as av\n\n"
        "a = av.cast([[1.5, 2.0]], 'float16')\n"
        "av.matmul(a, a.T, None)[0].tolist()\n"
    )
    assert Evaluator().run(total) == [6.25]


def test_users_text_cannot_become_code():
    text = source(Call(len, ["')\nboom(", Given("log", b"", "a file named x\nboom()")]))
    assert eval(text.splitlines()[-1], {"log": b""}) == 2
    assert not any(line.startswith("boom") for line in text.splitlines())


def test_unchanged_calls_are_reused_until_a_sweep_finds_them_unused():
    evaluator = Evaluator()
    first = evaluator.run(Call(np.ones, 3))
    evaluator.sweep()
    assert evaluator.run([Call(np.ones, 3)])[0] is first
    evaluator.sweep()
    evaluator.sweep()
    assert evaluator.run(Call(np.ones, 3)) is not first


@pytest.mark.parametrize(("size", "message"), [(13, "Unlucky"), (7, "ZeroDivisionError")])
def test_an_error_shows_in_place_and_the_view_goes_on(size, message):
    view = Ones()
    view.size.value = size
    assert message in view.error
    assert (view.canvas.busy, view.canvas.plots["heat"].y.full) == ("", (0, 4))
    view.size.value = 5
    assert (view.error, view.canvas.plots["heat"].y.full) == ("", (0, 5))


def test_a_size_can_be_typed_exactly_or_dragged():
    size = controls.Size("M", 300)
    size.text.value = 1000
    assert (size.value, size.sizes[size.slider.value]) == (1000, 1024)
    size.slider.value += 1
    assert size.text.value == size.value == 1536


def test_hovering_a_pooled_pixel_reads_the_cell_that_it_shows():
    values = np.zeros((2000, 2000), np.float32)
    values[1001, 1003] = 0.1
    view = av.explore(heat(values))
    reply = ask(view, kind="hover", at=["heat", 1002.5, 1000.5, False])
    assert reply["text"].startswith("[1001, 1003]  0.1 (float32)\n0x3dcccccd")
    assert ask(view, kind="hover", at=["heat", 1002.5, 1000.5, True])["text"].startswith(
        "[1000, 1002]  0.0"
    )
    assert len(view.canvas.frame["bytes"]) < 200_000


def test_the_saved_figure_keeps_the_zoom():
    view = Ones()
    ask(view, kind="look", width=500, zooms={"heat": [[2, 6], [1, 3]]})
    assert view.figure().axes[0].get_xlim() == (2, 6)
    assert b"<svg" in ask(view, kind="save", format="svg")["buffers"][0]


def test_progress_becomes_the_status_and_other_output_passes(capsys, monkeypatch):
    monkeypatch.setattr("ascviz.progress.QUIET_SECONDS", 0)
    view, said = Ones(), []
    view.canvas.observe(lambda change: said.append(change.new), "busy")
    with view.reporting():
        assert list(track(range(2), "Summing")) == [0, 1]
        print("a remark", file=sys.stderr)
    assert any(line.startswith("Summing: 1 of 2") for line in said)
    assert (said[-1], capsys.readouterr().err) == ("", "a remark\n")


def test_tabs_are_built_when_opened_and_catch_up_when_seen_again():
    explorer = av.explore(tab="variance", **SMALL)
    variance = explorer.view
    assert [len(box.children) for box in explorer.widget.children] == [0, 0, 1, 0, 0]
    assert explorer["consistency"].result.launch.k == 512
    explorer.problem.set(k=768, chip="950")
    assert (explorer.view.result.launch.k, variance.result.launch.k) == (768, 512)
    assert explorer["variance"].result.launch.chip.name == "Ascend950PR_9589"


@pytest.mark.parametrize("tab", TABS)
def test_closing_frees_every_widget_and_array(tab):
    before = open_widgets()
    explorer = av.explore(tab=tab, **SMALL)
    assert explorer.view.error == ""
    view, picture = weakref.ref(explorer.view), weakref.ref(explorer.view.canvas.picture)
    explorer.close()
    gc.collect()
    assert (open_widgets(), view(), picture()) == (before, None, None)


# pytest keeps each warning, and old ipywidgets gives some for every control.
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_hundred_builds_and_closes_leave_nothing_behind():
    def objects_after(builds):
        for _ in range(builds):
            explorer = av.explore(tab="variance", m=16, n=16, k=64)
            explorer.close()
        gc.collect()
        return len(gc.get_objects())

    warm = objects_after(2)
    assert objects_after(100) - warm < 100


def test_own_operands_fix_the_shape_and_are_never_narrowed(rng):
    a, b = rng.standard_normal((5, 600)), rng.standard_normal((600, 7))
    with pytest.raises(av.AscvizError, match="float64, which no Cube takes"):
        av.explore(a, b)
    a, b = a.astype(np.float16), b.astype(np.float16)
    view = av.explore(a, b, tab="variance").view
    np.testing.assert_array_equal(view.result.job.b, b)
    assert "# a is your operand A" in view.code()
    with pytest.raises(av.AscvizError, match="follows from your operands"):
        view.problem.set(m=6)


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ((), {"chip": "H100"}, "not known"),
        ((), {"M": 3}, "Choose from 'chip'"),
        ((), {"m": 0}, "at least 1"),
        ((), {"tab": "plots"}, "Choose from 'tiling'"),
        ((np.ones((2, 3), "f2"), np.ones((2, 3), "f2")), {}, "their K differs"),
        ((3,), {}, "no view of a int"),
        (("no-such-file.log",), {}, "no-such-file.log"),
    ],
)
def test_bad_arguments_raise_and_leave_no_widgets(arguments, settings, message):
    before = open_widgets()
    with pytest.raises(av.AscvizError, match=message):
        av.explore(*arguments, **settings)
    assert open_widgets() == before


def test_a_problem_too_large_to_be_live_is_refused():
    with pytest.raises(av.AscvizError, match="run this one from a cell"):
        Problem(m=16384, n=16384).operands()


def test_a_path_opens_the_view_for_what_the_file_holds(tmp_path):
    np.save(tmp_path / "c.npy", np.eye(4, dtype=np.float16))
    assert av.explore(tmp_path / "c.npy").canvas.picture.panels[0].layers[0].values.trace() == 4
    (tmp_path / "notes.txt").write_text("nothing to see\n")
    with pytest.raises(av.FileFormatError, match="no whole DumpTensor record"):
        av.explore(str(tmp_path / "notes.txt"))


def test_an_option_that_stands_for_none_keeps_its_label():
    control = controls.choice("baseM", {"16": 16, "auto": None}, None)
    assert control.label == "auto"
    for name, value in (("index", 1), ("value", None)):
        control.value = 16
        setattr(control, name, value)
        assert (control.label, control.index, control.value) == ("auto", 1, None)
    controls.close_all(control)
