import os
from pathlib import Path

import pytest

from yardsticks.lab import find_chromium, start_lab


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    if not find_chromium():
        reason = (
            "No Chromium on PATH or in ASCVIZ_CHROMIUM, so the views are not tested in a browser"
        )
        (pytest.fail if os.environ.get("ASCVIZ_REQUIRE_BROWSER") == "1" else pytest.skip)(reason)
    with start_lab(tmp_path_factory.mktemp("lab")) as started:
        yield started


@pytest.fixture
def notebook(lab):
    """A new notebook. The test fails if the browser's console reports an error."""
    with lab.notebook() as opened:
        yield opened
        assert opened.errors == []
