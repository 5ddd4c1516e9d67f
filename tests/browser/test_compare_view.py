COMPARE = """
import numpy as np
import ascviz as av
rng = np.random.default_rng(0)
golden = rng.normal(size=(128, 192))
actual = np.float16(golden + rng.normal(0, 3e-4, golden.shape))
actual[40, 70] += 0.5
view = av.explore(av.compare(actual, golden))
view
"""


def test_the_verdict_and_its_colours_follow_the_standard(notebook):
    out = notebook.show(COMPARE)
    assert "1 of 24,576 elements are past the tolerance" in out.inner_text()
    with notebook.redraw(out):
        out.get_by_label("Standard", exact=True).select_option("verify_result")
    assert "Passes verify_result" in out.inner_text()
    assert notebook.value("view.error") == ""
