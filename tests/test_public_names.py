"""The manual and the notebooks need only `import ascviz as av`."""

import re
from operator import attrgetter
from pathlib import Path

import pytest

import ascviz as av

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_no_page_reaches_into_a_module(page):
    assert re.findall(r"from ascviz\b.*|\bascviz\.[a-z_]+\.\w+", page.read_text("utf-8")) == []


@each_page
def test_every_name_that_a_page_uses_is_on_av(page):
    for name in set(re.findall(r"\bav\.(\w+(?:\.\w+)*)", page.read_text("utf-8"))):
        first = name.partition(".")[0]
        assert first in dir(av)
        # The rest of av.torch loads only where PyTorch is installed.
        if first != "torch":
            attrgetter(name)(av)
