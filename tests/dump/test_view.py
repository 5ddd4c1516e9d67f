"""The dump pictures, and the view without a browser."""

import numpy as np
import pytest

import ascviz as av
from ascviz.dump import Dump, Record, dump_text, ring_files, write_dump
from ascviz.plots import picture
from ascviz.render.style import PADDING
from ascviz.widgets import Spot
from ascviz.widgets.dump import DumpView
from ascviz.widgets.dump_examples import example_dump, example_golden, example_tiling

LOG = "DumpTensor: desc=9, data_type=float32, position=UB, dump_size=4\n[0.500000, nan, -inf, ...]"


@pytest.fixture
def view():
    opened = DumpView()
    yield opened
    opened.close()


def panels(drawn):
    return {panel.key: panel for panel in drawn.panels}


def heat(view, key):
    assert view.error == ""
    return panels(view.canvas.picture)[key].layers[0]


def spot(view, key, row, col):
    return Spot(panels(view.canvas.picture)[key], col + 0.5, row + 0.5, heat(view, key), (row, col))


def test_it_opens_on_a_simulated_tile_that_folding_unscrambles(view):
    assert view.canvas.picture.heading.startswith("Simulated")
    golden = example_golden()[:96, :96]
    assert np.allclose(heat(view, "folded").values, golden, atol=1e-4)
    assert not np.allclose(heat(view, "raw").values, golden, atol=1)


def test_hover_links_the_two_orders(view):
    hover = view.hover(spot(view, "folded", 1, 17))
    assert hover.text.startswith(f"cell [1, 17] is element {96 * 16 + 17:,}")
    assert hover.overlays["raw"][0].boxes == [(17, 16, 18, 17)]
    assert view.hover(spot(view, "raw", 16, 17)).overlays["folded"][0].boxes == [(17, 1, 18, 2)]


def test_lists_and_the_map_choose_records(view):
    core, desc, memory, _ = view.chooser.lists
    core.label = "AIC 3"
    assert "desc 3 (L0C) on AIC 3" in view.canvas.picture.heading
    assert heat(view, "folded").blanks[PADDING].sum() == 96 * 96 - 88 * 88
    assert heat(view, "raw").blanks[PADDING].sum() == 96 * 96 - 88 * 88
    memory.label = "GM"
    assert (core.label, desc.label) == ("AIC 0", "4")
    view.click(spot(view, "records", 2, 1))
    assert (core.label, desc.label, memory.label) == ("AIC 2", "2", "L1")


def test_paste_open_and_upload(view, tmp_path):
    view.files.add_data({"pasted text": LOG.encode()})
    assert heat(view, "folded").values.mask.tolist() == [[False, False], [False, True]]
    assert "may differ by 1e-06" in view.hover(spot(view, "folded", 0, 0)).text
    assert [row[0] for row in view.canvas.picture.table] == ["Finding", "non-finite", "damage"]

    path = tmp_path / "run.log"
    view.files.add_path(f'"{path}"')
    assert "no file" in view.error
    write_dump(example_dump()[:3], path)
    view.files.add_path(f'"{path}"')
    assert (len(view.result), view.error, len(view.files.rows)) == (3, "", 1)

    view.files.add_data(ring_files(example_dump()))
    assert (len(view.result), view.error) == (13, "")
    view.files["dump"].remove.click()
    view.example.value = "budget overflow"
    assert "Dropped: desc 3" in view.hover(spot(view, "records", 1, 2))
    assert "wanted 36,864 of 32,768 B" in panels(view.canvas.picture)["budgets"].layers[0].tips[1]


def test_bad_settings_show_in_place_and_can_be_undone(view):
    for control, bad in [
        (view.rows, "-1"),
        (view.cols, "9" * 9),
        (view.cols, "a"),
        (view.record, 99),
    ]:
        good, control.value = control.value, bad
        assert view.error
        assert "ascviz failed" not in view.error
        control.value = good
        assert view.error == ""


def test_stitching_against_the_golden_shows_the_repeated_tile(view):
    view.example.value = "repeated tile"
    view.stitch.value = view.compare.value = True
    wrong = heat(view, "difference").values > 1  # The bands past the tolerance.
    assert wrong.sum() == wrong[96:, 96:].sum() > 7000
    assert "on AIC 3" in view.hover(spot(view, "folded", 100, 100)).text
    assert view.canvas.picture.heading.startswith("Simulated")
    *lines, last = view.code().splitlines()
    names = {}
    exec("\n".join(lines), names)
    assert eval(last, names).to_bytes("png") == view.figure().to_bytes("png")


def test_a_tile_is_found_in_a_raw_golden(view):
    view.chooser.lists[0].label = "AIC 1"
    view.files.add_data({"golden.bin": example_golden().tobytes()})
    assert "states no type" in view.error
    view.files["golden"].dtype.value, view.files["golden"].shape.value = "float32", "184"
    assert "fits best at [96, 0]. Inconclusive" in view.canvas.picture.heading
    assert "Passes" not in view.canvas.picture.heading
    view.at.value = "96, 0"
    assert "golden at [96, 0]: Passes" in view.canvas.picture.heading
    view.at.value = "0 0"
    assert "golden at [0, 0]: Fails" in view.canvas.picture.heading


def test_the_chip_decides_how_l0a_is_folded():
    matrix = np.arange(1024, dtype="f2").reshape(32, 32)
    nz = Record(matrix.reshape(32, 2, 16).swapaxes(0, 1).ravel(), position="L0A", shape=(32, 32))
    assert (nz.matrix() != matrix).any()
    assert (nz.matrix(chip="950PR") == matrix).all()
    opened = av.explore(nz, chip="950PR")
    assert (heat(opened, "folded").values == matrix).all()
    opened.close()


def test_print_rounding_is_not_drawn_as_a_difference(rng):
    golden = rng.normal(size=(8, 8)).astype("f4")
    [record] = av.parse_dump(dump_text(Dump([Record(golden.ravel())])))
    assert (record.matrix(8, 8) != golden).any()
    assert not panels(picture(record, golden=golden))["difference"].layers[0].values.any()


@pytest.mark.parametrize(
    "thing",
    [
        lambda: example_dump()[2],
        lambda: av.parse_dump("[AIV Block 0/8] hello"),
        lambda: av.parse_dump("DumpTensor: desc=1, data_type=hifloat8, dump_size=3\n[1, 2"),
        lambda: av.parse_dump("[rank0]:DumpTensor: desc=1, position=$\\x$, dump_size=0\n[]\n" * 2),
        lambda: np.arange(24).reshape(2, 3, 4),
        lambda: np.ma.masked_less(np.arange(7.0), 2),
    ],
)
def test_everything_has_a_figure_and_a_view(thing):
    assert av.figure(thing()).to_bytes("png").startswith(b"\x89PNG")
    opened = av.explore(thing())
    assert (type(opened), opened.error) == (DumpView, "")
    opened.close()


def test_explore_takes_a_tiling_and_a_golden():
    opened = av.explore(example_dump(), tiling=example_tiling(), golden=example_golden())
    assert heat(opened, "folded").values.shape == (184, 184)
    assert "Passes" in opened.canvas.picture.heading
    opened.close()
