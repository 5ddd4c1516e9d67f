import nbformat
from playwright.sync_api import expect

from yardsticks.lab import TIMEOUT_MS

EXPLORE = "import ascviz as av\nx = av.explore(tab='variance'); x"


def test_all_five_tabs_answer_their_controls(notebook):
    out = notebook.show("import ascviz as av\nx = av.explore(); x")
    for tab in ("Tiling", "L0C occupancy", "Run-to-run variance", "Row consistency"):
        out.get_by_role("tab", name=tab).click()
        notebook.settle()
        with notebook.redraw(out):
            notebook.slider(out, "M").press("ArrowLeft")
        assert notebook.value("x.view.error") == ""
    with notebook.redraw(out):
        out.get_by_label("Same row across").select_option("batch sizes")
    with notebook.redraw(out):
        out.get_by_role("tab", name="Dumps").click()
    assert notebook.value("x.view.error") == ""


def test_pointer_errors_code_and_saving(notebook):
    out = notebook.show(EXPLORE)
    assert notebook.hover(out, "on").startswith("C[150, 148] in every run")

    with notebook.redraw(out):
        notebook.point(out, "off", 0.25, 0.25)
        notebook.page.mouse.down()
        notebook.point(out, "off", 0.5, 0.5)
        notebook.page.mouse.up()
    spans = notebook.value("[x.view.canvas.plots[key].x.span for key in ('off', 'on')]")
    assert [[round(end) for end in span] for span in spans] == [[74, 148]] * 2
    with notebook.redraw(out):
        out.get_by_role("button", name="Reset zoom").click()

    with notebook.redraw(out):
        notebook.click(out, "off")
    assert notebook.value("x.view.detail.result.at") == notebook.value("x.view.at")
    out.get_by_role("button", name="Close").click()

    out.get_by_label("Input").select_option("mxfp4")
    assert "has no mxfp4" in out.locator(".ascviz-error:visible").inner_text()
    with notebook.redraw(out):
        out.get_by_label("Input").select_option("bfloat16")

    out.get_by_role("button", name="Copy as Python").click()
    assert out.locator(".ascviz-code:visible").text_content() == notebook.value("x.view.code()")
    with notebook.page.expect_download() as download:
        out.get_by_role("button", name="Save PNG").click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")


def test_keyboard_theme_and_a_narrow_window(notebook):
    out = notebook.show(EXPLORE)
    plot = out.locator(".ascviz-plot[data-key=off]")
    with notebook.redraw(out):
        for key in ("ArrowRight", "ArrowRight", "ArrowDown", "+", "Enter"):
            plot.press(key)
    assert notebook.value("x.view.at") == [151, 150]

    with notebook.redraw(out):
        notebook.set_theme("Dark")
    notebook.set_theme("Light")

    with notebook.redraw(out):
        notebook.page.set_viewport_size({"width": 480, "height": 1300})
    left, right = (out.locator(f"[data-key={key}]").bounding_box() for key in ("off", "on"))
    assert left["x"] == right["x"]
    assert right["x"] + right["width"] <= 480


def test_dragging_skips_to_the_newest_value(notebook):
    out = notebook.show(
        "import ascviz as av, time\n"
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


def test_the_picture_outlives_the_kernel(notebook):
    def saved_picture():
        notebook.command("docmanager:save")
        return nbformat.read(notebook.path, 4).cells[-1].outputs[1].data["image/png"]

    out = notebook.show(EXPLORE)
    assert not out.locator("img").is_visible()
    first, source = saved_picture(), out.locator("img").get_attribute("src")
    with notebook.redraw(out):
        notebook.slider(out, "K slices").press("ArrowRight")
    expect(out.locator("img")).not_to_have_attribute("src", source, timeout=TIMEOUT_MS)
    assert saved_picture() != first

    notebook.restart_kernel()
    out.locator(".jupyter-widgets-disconnected .ascviz-canvas").wait_for()
    notebook.page.reload()
    notebook.page.locator(".jp-RenderedImage img").wait_for()
    notebook.wait_for_kernel()
    # JupyterLab reports the widget that the new kernel does not have.
    notebook.errors.clear()


def test_a_hidden_tab_follows_the_theme_and_auto_can_be_chosen_again(notebook):
    out = notebook.show("import ascviz as av\nx = av.explore(base_m=64); x")
    with notebook.redraw(out):
        out.get_by_label("baseM", exact=True).select_option("auto")
    assert out.get_by_label("baseM", exact=True).input_value() == "auto"
    light = notebook.pixels(out)
    for tab, theme in (("L0C occupancy", "Dark"), ("Tiling", "Dark")):
        out.get_by_role("tab", name=tab).click()
        notebook.set_theme(theme)
    assert not set(light) & set(notebook.pixels(out))
    notebook.set_theme("Light")


def test_progress_leaves_nothing_under_the_cell(notebook):
    out = notebook.run(
        "import time\nfrom ascviz import progress\nprogress.QUIET_SECONDS = 0\n"
        "for _ in progress.track(range(3), 'Summing'): time.sleep(0.1)"
    )
    notebook.settle()
    assert out.inner_text() == ""
    assert not out.locator("[data-mime-type]").count()
