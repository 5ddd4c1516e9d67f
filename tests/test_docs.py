"""The manual's examples run, its links lead somewhere, and it covers every public name."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

import ascviz as av

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").glob("*.md"))]
WITH_DOCTESTS = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "ascviz").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture
def clean_slate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    av.acl.reset()


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
@pytest.mark.usefixtures("clean_slate")
def test_examples_run(page):
    names = {"__name__": "__main__"}
    for number, example in enumerate(examples(page), 1):
        if "import torch" in example:
            pytest.importorskip("torch")
        exec(compile(example, f"{page.name}, example {number}", "exec"), names)
    assert names["av"] is av


@pytest.mark.parametrize("module", WITH_DOCTESTS)
@pytest.mark.usefixtures("clean_slate")
def test_docstring_examples(module):
    failed, tried = doctest.testmod(importlib.import_module(module), extraglobs={"av": av})
    assert tried > 0
    assert failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_has_a_docstring_and_is_in_the_api_page():
    api = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in av.__all__ if not re.search(rf"\b{name}\b", api)] == []
    assert [name for name in av.__all__ if not inspect.getdoc(getattr(av, name))] == []
