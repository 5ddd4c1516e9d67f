import numpy as np

import ascviz as av
from tests.saving.cases import DATA


def test_a_finding_that_cannot_be_computed_again_shows_its_picture(notebook, tmp_path):
    path = DATA["custom"]().save(tmp_path / "finding.npz")
    out = notebook.show(f"import ascviz as av\nav.explore({str(path)!r})")
    assert "as saved" in out.locator(".ascviz-banner:visible").first.inner_text()
    assert out.locator("img:visible").first.evaluate("image => image.naturalWidth") > 800


def test_a_page_asks_for_nothing_and_follows_the_theme(lab, tmp_path):
    path, inks = tmp_path / "report.html", []
    av.compare(np.float16([1, 2]), [1.0, 3.0]).to_html(path)
    for scheme in ("light", "dark"):
        with lab.browser.new_context(color_scheme=scheme, offline=True) as context:
            page, asked = context.new_page(), []
            page.on("request", lambda request, asked=asked: asked.append(request.url))
            page.goto(path.as_uri())
            assert asked == [path.as_uri()]
            assert page.locator("img").evaluate("image => image.naturalWidth") > 800
            inks.append(page.evaluate("getComputedStyle(document.body).color"))
    assert inks == ["rgb(0, 0, 0)", "rgb(255, 255, 255)"]
