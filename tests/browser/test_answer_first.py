"""What a newcomer sees at 1366 x 768, before scrolling."""

import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

PLANTED = """
golden = np.random.default_rng(0).normal(size=(128, 192))
actual = np.float16(golden)
actual[40, 70] += 0.5
result = av.compare(actual, golden)
"""
SWEEP = """
a, b = np.random.default_rng(0).standard_normal((2, 128, 128)) / 11
result = av.sweep(a, b, dtype=["fp16", "mxfp4"], chip="950")
"""


def assert_answer_is_in_view(notebook, *panels):
    out = notebook.output
    banner, controls = notebook.banner, out.locator(".ascviz-panel:visible")
    assert banner.bounding_box()["y"] < controls.bounding_box()["y"]
    assert banner.bounding_box()["height"] < 60
    assert out.locator(":is(select, input, .noUi-handle):visible").count() <= 10
    expect(banner).to_be_in_viewport(ratio=1)
    for key in panels:
        band = out.locator(".ascviz-band:visible", has=notebook.page.locator(f"[data-key='{key}']"))
        expect(band).to_be_in_viewport(ratio=0.99)


def test_each_tab_leads_with_its_verdict_and_fits(notebook):
    notebook.show("x = av.explore(); x")
    for tab, tone, verdict, panels in (
        ("Tiling", "pass", "✓\nLegal:", ("b", "c")),
        ("L0C occupancy", "pass", "✓\nLegal:", ("choices",)),
        ("Run-to-run variance", "caution", "!\nBits differ:", ("off",)),
        ("Row consistency", "caution", "!\nBits differ:", ("off",)),
        ("Dumps", "note", "i\nRecord 2 of 13", ("folded",)),
    ):
        notebook.open_tab(tab)
        expect(notebook.banner).to_contain_class(f"ascviz-{tone}")
        assert notebook.banner.inner_text().startswith(verdict)
        assert_answer_is_in_view(notebook, *panels)


@pytest.mark.parametrize(
    ("setup", "verdict", "panel"),
    [
        (PLANTED, "Fails row_scaled", "error"),
        ("result = av.diagnose", "Fault (tile-copy):", "error"),
        ("result = av.plan(512, 512, 512, base_m=256, base_n=256, check=False)", "Illegal:", "l0c"),
        ("result = av.get_chip('X90')", "Overflows:", "error-1"),
    ],
    ids=["compare", "diagnose", "tiling", "chips"],
)
def test_a_bad_result_is_marked_as_one_and_fits(notebook, setup, verdict, panel):
    notebook.execute(setup)
    notebook.show("av.explore(result)")
    expect(notebook.banner).to_contain_class("ascviz-fail")
    expect(notebook.banner).to_contain_text(verdict)
    assert_answer_is_in_view(notebook, panel)


def test_the_rest_is_folded_and_what_has_no_effect_is_disabled(notebook):
    out = notebook.show("x = av.explore(tab='consistency', m=48, n=32, k=512); x")
    chips = notebook.control("Chip").locator("option").all_inner_texts()
    families = [label.split()[0] for label in chips]
    assert (len(chips), families) == (33, sorted(families, key=families.index))
    expect(out.get_by_label("Schedule")).to_be_hidden()
    out.get_by_role("button", name="More (2 set)").click()
    expect(notebook.control("Pixel shows")).to_be_disabled()
    notebook.choose("Schedule", "matmul_v3")
    expect(notebook.control("K shift")).to_be_disabled()
    notebook.choose("Same row across", "batch sizes")
    expect(notebook.control("baseM")).to_be_disabled()
    notebook.open_tab("L0C occupancy")
    expect(notebook.control("baseM")).to_be_enabled()


def test_a_trace_opens_in_view_beside_the_element(notebook):
    out = notebook.show("x = av.explore(tab='variance', k=512); x")
    notebook.click(out, "off", 0.5, 0.9)
    expect(out.locator(".ascviz-detail [data-key=sum]")).to_be_in_viewport(ratio=0.99)
    expect(out.locator(".ascviz-detail .ascviz-banner")).to_be_in_viewport(ratio=1)
    expect(out.locator("[data-key=off]")).to_be_in_viewport(ratio=0.5)
    assert notebook.value("x.view.detail.result.at") == notebook.value("x.view.at")
    out.get_by_role("button", name="Close").click()
    expect(out.locator(".ascviz-detail")).to_have_count(0)


def test_only_an_error_past_the_tolerance_is_warm(notebook):
    def warm_pixels():
        plot = out.locator("[data-key=error] .ascviz-base").screenshot()
        red, _, blue = np.moveaxis(
            np.asarray(Image.open(io.BytesIO(plot)).convert("RGB"), int), 2, 0
        )
        return np.count_nonzero((red > 200) & (blue < 20))

    notebook.execute(PLANTED)
    out = notebook.show("av.explore(result)")
    assert 0 < warm_pixels() < 30
    notebook.choose("Standard", "verify_result")
    expect(notebook.banner).to_contain_text("Passes verify_result")


def test_a_static_result_has_html_words_and_no_white_slab(notebook):
    notebook.execute(PLANTED)
    notebook.page.set_viewport_size({"width": 900, "height": 768})
    notebook.set_theme("Dark")
    out = notebook.run("result")
    expect(notebook.banner).to_contain_text("Fails row_scaled")
    cell = out.get_by_role("cell", name="[40, 70]")
    assert cell.evaluate("cell => getComputedStyle(cell).fontSize") == "12px"
    shown = Image.open(io.BytesIO(out.locator("img").screenshot())).convert("L")
    assert np.median(shown) < 60


def test_a_filtered_sweep_speaks_of_the_selected_points(notebook):
    notebook.execute(SWEEP)
    notebook.show("av.explore(result)")
    notebook.choose("Standard", "row error ≤ 0.01")
    expect(notebook.banner).to_contain_text("float16 is the cheapest")
    notebook.choose("Input", "mxfp4")
    expect(notebook.banner).to_contain_text("None of the selected points")


def test_another_operator_shows_its_effect_and_its_trees(notebook):
    out = notebook.show("x = av.explore(tab='consistency', m=48, n=32, k=512); x")
    notebook.choose("Operator", "all_reduce, ring")
    expect(notebook.banner).to_contain_text("Bits differ: one row of all_reduce")
    expect(out.get_by_label("K shift")).to_have_count(0)
    assert_answer_is_in_view(notebook, "off")
    assert "ULP from position 0" in notebook.hover(out, "off", 0.5, 0.9)
    notebook.click(out, "off", 0.5, 0.61)
    expect(out.locator("[data-key='tree of position 19']")).to_be_visible()
