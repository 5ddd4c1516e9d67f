from html.parser import HTMLParser

import numpy as np
import pytest

import ascviz as av
from ascviz.dump import Printf
from tests.saving.cases import DATA, EXACT, SHORT, SPLIT, A, B

HOSTILE = '<script>alert("\x1b\ud800")</script> $x^$ 中文'


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(result.to_html().encode().decode())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_page_has_the_text_the_picture_and_the_call():
    result = av.compare(SHORT, EXACT, standard="close")
    page = Page(result)
    assert result.report in page.text
    assert "av.compare(actual, golden, standard='close')" in page.text
    assert "actual: float32, 8 x 16" in page.text
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"]


def test_a_page_states_a_drawn_seed_and_the_options(monkeypatch):
    monkeypatch.setattr("ascviz.render.outputs.panels_png", lambda picture: b"")
    with av.acl.options(deterministic=1):
        result = av.trace(A, B, SPLIT)
    text = Page(result).text
    assert f"av.trace(a, b, av.Kernel(split_k=3), seed={result.seed})" in text
    assert "deterministic=1" in text


def test_a_saved_result_keeps_its_picture(path):
    result = DATA["custom"]()
    loaded = av.load(result.save(path))
    assert Page(loaded).links == Page(result).links != []
    assert av.figure(loaded).axes[0].images
    view = av.explore(path)
    assert view.result.summary == result.summary
    assert "as saved" in view.canvas.picture.banner.findings
    view.close()


def test_explore_opens_a_finding_in_its_own_view(path, undrawn):
    result = av.variance(A, B, SPLIT, runs=3)
    views = av.explore(result.save(path)), av.explore(result)
    assert type(views[0]) is type(views[1])
    assert views[0].result.summary == result.summary
    for view in views:
        view.close()


def test_a_users_text_stays_text(reopened, monkeypatch):
    monkeypatch.setattr("ascviz.render.outputs.panels_png", lambda picture: b"")
    record = av.Record(np.ones(4, np.float32), source=HOSTILE)
    dump = av.Dump([record], prints=(Printf(f"[ASSERT] {HOSTILE}"),), name=HOSTILE)
    for result in (reopened(dump), av.check_port([(HOSTILE, None)])):
        page = Page(result)
        assert "script" not in page.tags
        assert "<script>" in page.text
        assert page.text.replace("\n", "").isprintable()


def test_every_text_of_a_hostile_file_stays_text(edited):
    def spoil(header, _):
        header.update(dict.fromkeys(("ascviz", "saved", "kind", "summary", "report"), HOSTILE))
        header.update(call=HOSTILE, command=HOSTILE, inputs=[HOSTILE], warnings=[HOSTILE])
        header["picture"].update(dict.fromkeys(("label", "sentence", "detail", "caption"), HOSTILE))
        header["picture"].update(table=[[HOSTILE]], findings=[[HOSTILE, '"><script>']])

    with pytest.warns(av.AscvizWarning) as caught:
        loaded = av.load(edited(DATA["feedback"](), spoil))
    assert str(caught[0].message).isprintable()
    assert "script" not in Page(loaded).tags
