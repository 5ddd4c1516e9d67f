import numpy as np
import pytest

import ascviz as av
from ascviz.dump import write_dump
from ascviz.plots import picture
from ascviz.widgets import Spot
from ascviz.widgets.diagnosis_examples import EXAMPLES, example


@pytest.fixture
def opened():
    views = []

    def explore(*args, **options):
        views.append(av.explore(*args, **options))
        return views[-1]

    yield explore
    for view in views:
        view.close()


@pytest.fixture
def files(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    a, b = np.float16(rng.normal(size=(32, 72))), np.float16(rng.normal(size=(72, 48)))
    a.tofile("a.bin")
    np.save("bt.npy", b.T)
    np.save("golden.npy", np.float64(a) @ np.float64(b))
    av.matmul(a[:, :64], b[:64]).tofile("c.bin")
    write_dump(av.device.run(a, b, dump="GM").dump, "run.log", "text")
    return a, b


def spot(view, key, row, col):
    panel = next(panel for panel in view.canvas.picture.panels if panel.key == key)
    return Spot(panel, col + 0.5, row + 0.5, panel.layers[0], (row, col))


def test_each_example_is_diagnosed_as_what_it_is(opened):
    view = opened(av.diagnose)
    for name in EXAMPLES:
        view.example.value = name
        assert (view.error, view.result.cause or view.result.verdict) == ("", name)


def test_the_picture_marks_the_suspect_tile(opened):
    view = opened(av.diagnose(*example("tile-copy")))
    cells, *_, outlines = view.canvas.picture.panels[1].layers
    assert cells.values.sum() == 48 * 64
    assert outlines.boxes == [(64, 96, 128, 144)]
    assert "suspect\n" in view.hover(spot(view, "suspects", 100, 70))
    assert "within rounding" in view.hover(spot(view, "error", 0, 0))


def test_a_click_opens_the_trace(opened):
    view = opened(av.diagnose)
    view.click(spot(view, "error", 3, 4))
    assert view.detail.error == ""


def test_from_raw_files_to_a_verdict(opened, files):
    view = opened(av.diagnose, a="a.bin", b="bt.npy", actual="c.bin")
    a, actual = view.files["a"], view.files["actual"]
    assert view.error == "a.bin is raw bytes, and states no type. Choose its “Type”."
    assert view.panel.wanted == [a.dtype]
    a.dtype.value, actual.dtype.value, view.trans_b.value = "float16", "float32", True
    assert view.panel.wanted == [a.shape]
    a.shape.value = "32 x 72"
    assert (view.error, view.result.cause) == ("", "k-tail")
    scope = {}
    exec(view.code(), scope)
    assert scope["result"].summary == view.result.summary

    av.matmul(*files).tofile("c.bin")
    view.reload()
    assert view.result.verdict == "rounding"
    view.files.put("actual", "run.log")
    view.refresh()
    assert (view.error, view.result.stages[0].position) == ("", "GM")


def test_compare_takes_paths_and_uploads(opened, files, tmp_path):
    view = opened(av.compare, actual="run.log", golden="golden.npy")
    assert (view.error, view.result.passed) == ("", True)
    view.files.add_data({"c.bin": (tmp_path / "c.bin").read_bytes()})
    view.files["actual"].dtype.value = "float32"
    assert (view.error, view.result.passed) == ("", False)
    assert "ratio_l1" not in dict(view.standard.options)
    view.files.add_data({"gpu.npy": (tmp_path / "golden.npy").read_bytes()})
    view.standard.value = "ratio_l1"
    assert (view.error, view.result.standard) == ("", "ratio_l1")


def test_a_comparison_is_drawn_in_any_measure_and_shape(opened):
    actual = np.ma.masked_equal(np.float32([[[1, 2, np.inf]], [[0, 5, 6.5]]]), 0)
    result = av.compare(actual, np.arange(1.0, 7).reshape(2, 1, 3))
    view = opened(result, measure="relative")
    cells = view.canvas.picture.panels[0].layers[0]
    assert cells.values[1, 2] == pytest.approx(0.5 / 6)
    assert [np.argwhere(mask).tolist() for mask in cells.marks.values()] == [[[0, 2]]]
    assert view.hover(spot(view, "error", 1, 0)) == "[1, 0, 0] is absent"
    assert [row[0] for row in picture(result).table[1:]] == ["[0, 0, 2]", "[1, 0, 2]"]
    view.standard.value = "cosine"
    assert view.result.summary.startswith("Fails cosine")


def test_results_with_nothing_to_show_still_draw(files):
    a, b = files
    absent = av.diagnose(a, b, np.ma.masked_all((32, 48), np.float32))
    for result in (absent, av.diagnose(0 * a, b, np.zeros((32, 48), np.float32)), av.compare(a, a)):
        assert av.figure(result).to_bytes("png").startswith(b"\x89PNG")


def test_names_give_files_their_roles_and_the_user_can_change_them(opened, files):
    view = opened(av.compare)
    np.save("first.npy", np.load("golden.npy") + 1)
    np.save("second.npy", np.load("golden.npy"))
    for name in ("golden.npy", "first.npy", "second.npy"):
        view.files.add_path(name)
    assert [row.role.label for row in view.files.rows] == ["Golden", "Output", "not used"]
    assert not view.result.passed
    view.files.rows[2].role.label = "Output"
    assert [row.role.label for row in view.files.rows] == ["Golden", "not used", "Output"]
    assert view.result.passed


def test_a_test_folder_opens_the_diagnosis(opened, files, tmp_path):
    a, b = files
    for name, array in (("input/x1_gm", a), ("input/x2_gm", b), ("output/output", av.matmul(a, b))):
        (tmp_path / "case" / name).parent.mkdir(parents=True, exist_ok=True)
        array.tofile(f"case/{name}.bin")
    view = opened("case")
    assert (view.error, view.result.verdict) == ("", "rounding")
    view.click(spot(view, "error", 3, 4))
    assert view.detail.result.value == av.matmul(a, b)[3, 4]


def test_a_raw_file_opens_and_asks_for_its_type(opened, files):
    view = opened("a.bin")
    assert "Choose its “Type”" in view.error
    view.files["dump"].dtype.value, view.files["dump"].shape.value = "float16", "32, 72"
    np.testing.assert_array_equal(view.result[0].matrix(), files[0])
    assert opened("a.bin", dtype="half", shape=(32, 72)).result[0].shape == (32, 72)
