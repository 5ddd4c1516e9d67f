"""The explorer's smoke tests in Notebook 7 and in Firefox."""

import importlib.util
import shutil

import pytest
from playwright.sync_api import expect

from yardsticks.lab import KERNEL, REPLACE_CELL, TIMEOUT_MS, WINDOW

EXPLORE = "import ascviz as av\nav.explore(m=48, n=32, k=512)"
TABS = {
    "L0C occupancy": "Legal:",
    "Run-to-run variance": "Bits differ:",
    "Row consistency": "one row at",
    "Dumps": "Record 2 of 13",
    "Tiling": "Legal:",
}
COLOURS = """
const {width, height} = arguments[0];
const {data} = arguments[0].getContext("2d").getImageData(0, 0, width, height);
return new Set(new Uint32Array(data.buffer)).size;
"""


def test_the_explorer_in_notebook_7(lab, require):
    require(importlib.util.find_spec("notebook"), "the notebook package")
    with lab.notebook(route="notebooks") as notebook:
        out = notebook.show(EXPLORE)
        assert notebook.page.evaluate("jupyterapp.name") == "Jupyter Notebook"
        expect(out.locator("img")).to_be_hidden()
        for tab, verdict in TABS.items():
            notebook.open_tab(tab)
            expect(notebook.banner).to_contain_text(verdict)
        with notebook.redraw(out):
            notebook.slider(out, "M").press("ArrowRight")
        assert "partial sums" in notebook.hover(out, "c")
        out.locator("[data-key=c]").press("Enter")
        expect(out.locator(".ascviz-detail [data-key=sum]")).to_be_in_viewport()
        notebook.command("docmanager:save")
        expect(out.locator(".jp-RenderedHTML", has_text="Legal for 64 x 32")).to_be_attached()
        # A server that has sent JupyterLab a font refuses Notebook 7's file of the same name.
        assert [error for error in notebook.errors if ".woff2" not in error] == []


@pytest.fixture
def firefox(require):
    program = require(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox")
    driver = require(shutil.which("geckodriver"), "geckodriver")
    require(importlib.util.find_spec("selenium"), "the selenium package")
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.set_window_size(**WINDOW)
        yield browser


def test_the_explorer_in_firefox(lab, firefox):
    from selenium.webdriver import ActionChains
    from selenium.webdriver.support.wait import WebDriverWait

    def until(condition):
        return WebDriverWait(firefox, TIMEOUT_MS / 1000, 0.1).until(lambda _: condition())

    def visible(selector, text=""):
        find = """return [...document.querySelectorAll(arguments[0])]
            .find(each => each.checkVisibility() && each.innerText.includes(arguments[1]))"""
        return until(lambda: firefox.execute_script(find, selector, text))

    firefox.get(lab.server.new_notebook()[1])
    until(lambda: firefox.execute_script(f"return {KERNEL}?.status == 'idle'"))
    until(lambda: not firefox.find_elements("id", "jupyterlab-splash"))
    try:
        firefox.execute_script(f"({REPLACE_CELL})(arguments[0])", EXPLORE)
        firefox.execute_script("jupyterapp.commands.execute('notebook:run-cell')")
        for tab, verdict in TABS.items():
            visible(".ascviz-tabs .lm-TabBar-tab", tab).click()
            visible(".ascviz-lead", verdict)
            until(lambda: firefox.execute_script(COLOURS, visible(".ascviz-base")) > 10)
        visible(".ascviz-size .noUi-handle").send_keys("\ue014")  # The right arrow.
        visible(".ascviz-why", "Legal for 64 x 32")
        plot = visible("[data-key=c]")
        firefox.execute_script("arguments[0].scrollIntoView({block: 'center'})", plot)
        ActionChains(firefox).move_to_element(plot).perform()
        visible(".ascviz-tip", "partial sums")
        plot.click()
        visible(".ascviz-detail .ascviz-lead", "steps")
    finally:
        firefox.execute_script("return jupyterapp.shell.currentWidget.sessionContext.shutdown()")
