"""The pointer, the keyboard, the theme, and the smaller views."""

from playwright.sync_api import expect

EXPLORE = "x = av.explore(tab='variance', k=512); x"


def test_hovering_and_zooming_by_pointer(notebook):
    out = notebook.show(EXPLORE)
    assert notebook.hover(out, "on", 0.501, 0.501).startswith("C[150, 148] in every run")
    with notebook.redraw(out):
        notebook.point(out, "off", 0.25, 0.25)
        notebook.page.mouse.down()
        notebook.point(out, "off", 0.5, 0.5)
        notebook.page.mouse.up()
    spans = notebook.value("[x.view.canvas.plots[key].x.span for key in ('off', 'on')]")
    assert [[round(end) for end in span] for span in spans] == [[74, 148]] * 2
    with notebook.redraw(out):
        out.get_by_role("button", name="Reset zoom").click()


def test_keyboard_theme_and_a_narrow_window(notebook):
    out = notebook.show(EXPLORE)
    plot = out.locator(".ascviz-plot[data-key=off]")
    with notebook.redraw(out):
        for key in ("ArrowRight", "ArrowRight", "ArrowDown", "+", "Enter"):
            plot.press(key)
    assert notebook.value("x.view.at") == [151, 150]
    light = notebook.pixels(out)
    notebook.open_tab("Tiling")
    notebook.set_theme("Dark")
    notebook.open_tab("Run-to-run variance")
    assert not set(light) & set(notebook.pixels(out))

    with notebook.redraw(out):
        notebook.page.set_viewport_size({"width": 760, "height": 768})
    left, right = (out.locator(f"[data-key={key}]").bounding_box() for key in ("off", "on"))
    assert left["x"] == right["x"]
    assert right["x"] + right["width"] <= 760


def test_dragging_skips_to_the_newest_value(notebook):
    out = notebook.show(
        "import time\n"
        "x, seen = av.explore(tab='variance', m=32, n=32, k=256), []\n"
        "x.view.runs.observe(lambda change: (seen.append(change.new), time.sleep(0.3)), 'value')\n"
        "x"
    )
    notebook.slider(out, "Runs").evaluate(
        """async handle => {
            for (let i = 0; i < 40; i++) {
                handle.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight"}));
                await Promise.resolve();
            }
        }"""
    )
    notebook.settle()
    assert notebook.value("[seen, x.view.result.runs]") == [[21, 60], 60]


def test_the_layout_plays_and_auto_can_be_chosen_again(notebook):
    out = notebook.show("x = av.explore(base_m=32, k_shift=False); x")
    assert "core 0: K 0:" in notebook.hover(out, "c", 0.02, 0.02)
    play = out.locator(".widget-play button").first
    play.click()
    expect(out.get_by_text("In each step a core takes")).to_be_visible()
    out.locator(".widget-play button").nth(1).click()
    out.get_by_role("button", name="More").click()
    with notebook.redraw(out):
        notebook.choose("baseM", "auto")
    expect(notebook.control("baseM")).to_have_value("auto")


def test_the_dump_view_links_its_two_orders_and_its_map(notebook):
    out = notebook.show("av.explore(tab='dump')")
    assert "is element" in notebook.hover(out, "folded")
    notebook.choose("Core", "AIC 3")
    assert "padding" in notebook.hover(out, "folded", 0.98, 0.5)
    notebook.click(out, "records", 0.1, 0.1)
    expect(notebook.banner).to_contain_text("desc 1 (L1) on AIC 0")


def test_the_two_switches_turn_a_silent_overrun_into_ez9999(notebook):
    out = notebook.show("from ascviz.widgets.memory_map import TailView\nTailView()")
    expect(notebook.banner).to_contain_text("Silently")
    assert "A: 27,200 bytes" in notebook.hover(out, "whole", 0.02, 0.17)
    notebook.control("Compile with oom").check()
    notebook.control("Debug kernel").check()
    expect(notebook.banner).to_contain_text("EZ9999")


def test_the_port_report_follows_its_text(notebook):
    out = notebook.show("av.explore(av.check_port([('Mmad', 'float')]))")
    with notebook.redraw(out):
        out.locator("textarea").fill("Mmad half\nSetHF32Mode")
    assert "no HF32 mode" in notebook.hover(out, "uses", 0.25, 0.25)


def test_aocls_ways_override_its_thread_count(notebook):
    out = notebook.show("x = av.explore(av.aocl.threads({'DLP_NUM_THREADS': 8}, cores=8)); x")
    notebook.choose("DLP_IC_NT", "2")
    assert notebook.value("x.result.ways") == [2, 1]
    assert "thread 1: rows 192 to 383" in notebook.hover(out, "C", 0.5, 0.8)


def test_progress_leaves_nothing_under_the_cell(notebook):
    out = notebook.run(
        "import time\nfrom unittest.mock import patch\nfrom ascviz import progress\n"
        "with patch.object(progress, 'QUIET_SECONDS', 0):\n"
        "    for _ in progress.track(range(3), 'Summing'): time.sleep(0.1)"
    )
    notebook.settle()
    assert out.inner_text() == ""
    assert not out.locator("[data-mime-type]").count()


def test_slow_work_shows_that_the_view_is_busy(notebook):
    out = notebook.show("import time\nx = av.explore(av.plan(64, 64, 64)); x")
    notebook.execute("draw = x.options; x.options = lambda: time.sleep(1) or draw()")
    notebook.control("K shift").check()
    expect(out.get_by_text("Working")).to_be_visible()
    expect(out.get_by_text("Working")).to_have_count(0)
