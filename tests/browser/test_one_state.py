"""Every tab and every open trace shows the same settings, and shows them truly."""

from playwright.sync_api import expect

SMALL = "m=48, n=32, k=512"


def test_tiling_and_occupancy_give_one_verdict(notebook):
    out = notebook.show("x = av.explore(tab='occupancy'); x")
    assert "256 x 256: overflows L0C" in notebook.hover(out, "choices", 15.5 / 32, 15.5 / 32)
    notebook.click(out, "choices", 15.5 / 32, 15.5 / 32)
    expect(notebook.banner).to_contain_text("Illegal: L0C overflows")
    notebook.click(out, "choices", 7.5 / 32, 15.5 / 32)
    notebook.open_tab("Tiling")
    notebook.type("M", "128")
    verdict = "Legal, but baseM is 256, above singleCoreM (128)"
    expect(notebook.banner).to_contain_text(verdict)
    notebook.open_tab("L0C occupancy")
    expect(notebook.banner).to_contain_text(verdict)
    out.get_by_role("button", name="Let the planner choose").click()
    expect(notebook.banner).to_contain_class("ascviz-pass")


def test_settings_reach_every_tab_and_an_open_trace(notebook):
    out = notebook.show("x = av.explore(tab='occupancy', m=48, n=32, k=2048, split_k=3); x")
    notebook.choose("baseK", "32")
    notebook.choose("L0C buffers", "2")
    notebook.open_tab("Tiling")
    expect(notebook.banner).to_contain_text("x 32 on")
    notebook.click(out, "c", 0.9, 0.9)
    trace = out.locator(".ascviz-detail")
    expect(trace.locator("[data-key=sum]")).to_be_visible()
    out.get_by_role("button", name="More").click()
    with notebook.redraw(trace):
        notebook.control("K shift").uncheck()
    with notebook.redraw(trace):
        notebook.choose("Schedule", "catlass")
    assert notebook.value("x.view.detail.result.launch.schedule.name") == "catlass"
    for tab in ("variance", "consistency"):
        launch = f"x[{tab!r}].result.launch"
        assert notebook.value(
            f"[{launch}.tiling.base_k, {launch}.tiling.db_l0c, {launch}.kernel.k_shift,"
            f" {launch}.schedule.name]"
        ) == [32, 2, False, "catlass"]


def test_the_k_slices_adapt_to_the_cores_and_to_k(notebook):
    out = notebook.show(f"x = av.explore(tab='variance', {SMALL}); x")
    slices = out.locator(".widget-slider:visible", has_text="K slices").locator(".widget-readout")
    out.get_by_role("button", name="More").click()
    for change, label, value, count in (
        (notebook.choose, "Cores", "4", "4"),
        (notebook.choose, "Cores", "auto", "7"),
        (notebook.type, "K", "64", "4"),
        (notebook.type, "K", "512", "7"),
    ):
        change(label, value)
        expect(slices).to_have_text(count)
        expect(notebook.banner).to_contain_text("Bits differ")


def test_an_error_names_its_control_and_disables_the_exports(notebook):
    out = notebook.show(f"x = av.explore(tab='variance', {SMALL}); x")
    exports = [out.get_by_role("button", name=name) for name in ("Save PNG", "Copy as Python")]
    notebook.execute("x.problem.set(out_dtype='int32')")
    expect(notebook.banner).to_contain_text("Set “Output” to one of float32")
    expect(out.locator(".ascviz-wanted:visible")).to_contain_text("Output")
    for button in exports:
        expect(button).to_be_disabled()
    notebook.choose("Output", "auto")
    exports[1].click()
    expect(out.locator(".ascviz-code")).to_have_text(notebook.value("x.view.code()"))
    with notebook.page.expect_download() as download:
        exports[0].click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")


def test_a_click_in_the_level_2_map_gives_level_2s_bits(notebook):
    out = notebook.show("x = av.explore(tab='consistency', n=64); x")
    bits = out.locator(".ascviz-plot[aria-label^=Column]")
    notebook.click(out, "on", 0.5, 0.9)
    assert "at level 2" in bits.get_attribute("aria-label")
    expect(out.locator(".ascviz-detail")).to_contain_text("Every step is the same")
    notebook.click(out, "off", 0.5, 0.5)
    assert "at level 1" in bits.get_attribute("aria-label")


def test_an_fp16_output_is_traced_to_its_last_rounding(notebook):
    out = notebook.show(
        "a = av.random_operand(32, 64)\n"
        "np.savez('input.npz', a=a, b=a.T, actual=np.float16(av.matmul(a, a.T)))\n"
        "x = av.explore(av.diagnose); x"
    )
    notebook.type("Files", "input.npz")
    expect(notebook.banner).to_contain_text("Rounding")
    assert "within rounding" in notebook.hover(out, "error")
    notebook.click(out, "error")
    expect(out.locator(".ascviz-detail").get_by_role("cell", name="Fixpipe")).to_be_visible()
    assert notebook.value("str(x.detail.result.value.dtype)") == "float16"


def test_two_chips_count_their_overflows_and_trace_them(notebook):
    out = notebook.show("x = av.explore(av.get_chip('X90'), m=48, n=48, k=512); x")
    notebook.execute("x.problem.set(data='positive'); x.scale.value = 12")
    expect(notebook.banner).to_contain_text("2,304 of 2,304 elements on a simulated KirinX90")
    assert "overflow" in notebook.hover(out, "error-1")
    notebook.click(out, "error-1")
    expect(out.locator(".ascviz-detail .ascviz-banner")).to_contain_text(
        "KirinX90 (right) stops being finite at step"
    )
    notebook.choose("Right", "950 · 950PR_9589")
    expect(notebook.banner).to_contain_text("The relative error is")
