from contextlib import closing
from dataclasses import replace

import pytest

import ascviz as av
from ascviz.render.model import corners
from ascviz.schedule import SCHEDULES, build_schedule
from ascviz.widgets.base.calls import Evaluator


@pytest.fixture
def explorer():
    with closing(av.explore(m=300, n=264, k=4096, split_k=4)) as opened:
        yield opened


def rerun(view, **names):
    *lines, last = view.code().splitlines()
    exec("\n".join(lines), names)
    assert eval(last, names).axes
    return names


def test_hovering_over_a_tile_marks_what_it_reads(explorer):
    explorer.problem.set(base_m=32, base_n=48)
    view = explorer["tiling"]
    hover = view.hover(view.canvas.spot("c", 50, 40))
    assert hover.text.startswith("C[32:64, 48:96]")
    assert "4 partial sums, added atomically" in hover.text
    assert corners(hover.overlays["a"][-1]).tolist() == [[0, 32, 4096, 64]]
    assert corners(hover.overlays["b"][1]).tolist() == [[48, 1024, 96, 2048]]
    assert "read by core 0" in view.hover(view.canvas.spot("a", 5, 5)).text
    assert "Padding" in view.hover(view.canvas.spot("c", 270, 5))


@pytest.mark.parametrize("kind", SCHEDULES)
def test_every_schedule_can_be_chosen_and_played(explorer, kind):
    view = explorer["tiling"]
    explorer.problem.set(chip="950", schedule=kind)
    view.play.value = view.play.max
    assert view.error == ""
    assert view.walk.schedule.name == kind
    assert view.canvas.picture.caption.startswith(f"Step {view.walk.steps} of")


def test_the_copied_code_gives_the_same_tiling(explorer):
    view = explorer["tiling"]
    view.step.value = 2
    assert rerun(view)["tiling"] == view.result
    assert "step=2" in view.code()


def test_an_error_shows_in_place_and_passes(explorer):
    view = explorer["tiling"]
    explorer.problem.set(schedule="stream_k")
    assert "no Stream-K" in view.error
    explorer.problem.set(schedule="catlass")
    assert view.error == ""


def test_an_output_element_leads_to_its_trace(explorer):
    view = explorer["tiling"]
    (trace,) = view.traces(view.canvas.spot("c", 7, 200)).values()
    assert Evaluator().run(trace).at == (200, 7)
    assert view.traces(view.canvas.spot("c", 270, 200)) == {}


def test_clicking_the_map_tries_that_block(explorer):
    view = explorer["occupancy"]
    assert view.hover(view.canvas.spot("choices", 256, 256)).startswith("256 x 256: overflows L0C")
    view.click(view.canvas.spot("choices", 256, 256))
    assert (view.result.base_m, view.result.valid, view.error) == (256, False, "")
    assert "nearest legal choice" in view.canvas.picture.heading
    view.click(view.canvas.spot("choices", 128, 64))
    explorer.problem.set(db_l0c=2)
    assert view.result.occupancy()["L0C"].used == 64 * 128 * 4 * 2
    assert rerun(view)["tiling"] == view.result
    assert explorer["tiling"].result.base_n == 128


def test_a_tiling_that_the_user_brought():
    broken = replace(av.plan(1024, 1024, 1024), depth_a1=10)
    with closing(av.explore(broken)) as view:
        assert "depthA1 is 10" in view.canvas.picture.heading
        view.click(view.canvas.spot("choices", 64, 32))
        assert (view.result.base_m, view.result.base_n, view.result.valid) == (32, 64, True)
        assert rerun(view, tiling=broken)["result"] == view.result
        view.restore.click()
        view.show.value = "layout"
        assert (view.result, view.error, view.step.max) == (broken, "", 8)


def test_a_schedule_of_ones_own():
    with closing(av.explore(build_schedule(av.plan(64, 64, 512), "tree"))) as view:
        view.step.value = 3
        assert view.canvas.picture.caption.startswith("Step 3 of")
        assert "16 partial sums" in view.hover(view.canvas.spot("c", 1, 1)).text


def test_a_tiling_whose_verdict_rests_on_an_assumption_asks_for_it(tmp_path):
    text = "M=512\nN=512\nK=512\nbaseM=256\nbaseN=256\nbaseK=32\n"
    (tmp_path / "tiling.txt").write_text(text)
    for source in (av.parse_tiling(text), tmp_path / "tiling.txt"):
        with closing(av.explore(source)) as view:
            assert view.canvas.picture.banner.sentence.endswith("Give “Chip” to settle it.")
            assert view.panel.wanted == [view.chip]
            for chip, tone in (("Ascend910B1", "fail"), ("Ascend950PR_9589", "pass")):
                view.chip.value, view.dtype.value = chip, "float16"
                assert view.canvas.picture.banner.tone == tone
