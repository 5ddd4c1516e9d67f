"""One JupyterLab, one page and one kernel serve nearly all the browser tests."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from yardsticks.lab import TIMEOUT_MS, WINDOW, find_chromium, start_lab

PRELUDE = """
import os
import numpy as np
import ascviz as av
from ascviz.dump import write_dump
from ascviz.widgets.dump_examples import example_dump, example_golden, example_tiling
os.chdir({folder!r})
"""


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="session")
def require():
    """Skips a test that lacks a program, unless browser tests are required."""

    def check(found, what):
        if not found:
            is_required = os.environ.get("ASCVIZ_REQUIRE_BROWSER") == "1"
            (pytest.fail if is_required else pytest.skip)(f"This browser test needs {what}")
        return found

    return check


@pytest.fixture(scope="session")
def lab(tmp_path_factory, require):
    require(find_chromium(), "Chromium, on PATH or in ASCVIZ_CHROMIUM")
    expect.set_options(timeout=TIMEOUT_MS)
    with start_lab(tmp_path_factory.mktemp("lab")) as started:
        yield started


@pytest.fixture(scope="session")
def shared_notebook(lab):
    with lab.notebook() as opened:
        yield opened


@pytest.fixture
def notebook(shared_notebook, tmp_path):
    """A 1366 x 768 window, with `av` and `np` imported and `tmp_path` as the kernel's folder.

    The test fails if the browser's console reports an error.
    """
    opened = shared_notebook
    opened.execute(PRELUDE.format(folder=str(tmp_path)))
    opened.errors.clear()
    yield opened
    errors = list(opened.errors)
    opened.page.mouse.move(0, 0)
    opened.page.set_viewport_size(WINDOW)
    opened.set_theme("Light")
    # A later reload would have to restore every widget that is left open.
    opened.execute("import ipywidgets; ipywidgets.Widget.close_all()")
    assert errors == []
