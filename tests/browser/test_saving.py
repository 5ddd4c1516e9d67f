"""A saved notebook keeps what was on screen."""

import time

import nbformat
from playwright.sync_api import expect

from yardsticks.lab import TIMEOUT_MS


def wait_until_saved(notebook, words):
    """Wait for the file's static outputs to hold these words, and return them."""
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while True:
        notebook.page.wait_for_timeout(100)
        text = notebook.path.read_text("utf-8")
        if words in text and text.rstrip().endswith("}"):
            return nbformat.reads(text, 4).cells[0].outputs[1:]
        assert time.monotonic() < deadline, f"The notebook was not saved with {words!r}"


def test_the_file_keeps_the_tab_in_front_and_a_change_after_a_reload(notebook):
    out = notebook.show("x = av.explore(m=48, n=32, k=512); x")
    expect(out.locator("img")).to_be_hidden()
    notebook.open_tab("Dumps")
    notebook.command("docmanager:save")
    _, dumps, _ = wait_until_saved(notebook, "Record 2 of 13")

    notebook.open_tab("Tiling")
    notebook.click(out, "cores")
    notebook.page.keyboard.press("Control+s")
    _, first, _ = wait_until_saved(notebook, "Legal for 48 x 32 x 512")

    notebook.reload()
    notebook.type("M", "80")
    notebook.command("docmanager:save")
    _, second, _ = wait_until_saved(notebook, "Legal for 80 x 32 x 512")
    assert len({output.data["image/png"] for output in (dumps, first, second)}) == 3


def test_a_reopened_notebook_shows_the_result_and_a_hint(notebook):
    out = notebook.show("av.explore(av.plan(64, 48, 32))")
    notebook.command("docmanager:save")
    wait_until_saved(notebook, "Legal for 64 x 48 x 32")
    notebook.restart_kernel()
    out.locator(".jupyter-widgets-disconnected .ascviz-lead").wait_for()
    notebook.reload()
    expect(out.get_by_text("model not found")).to_be_attached()
    expect(out.get_by_text("model not found")).to_be_hidden()
    expect(out.get_by_text("Run this cell to use the controls.")).to_be_visible()
    expect(notebook.banner).to_contain_text("Legal:")
    expect(out.locator("img")).to_be_visible()
    # JupyterLab still tells the console about the widget that the new kernel does not have.
    notebook.errors.clear()
