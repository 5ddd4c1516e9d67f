SWEEP = """
import numpy as np
import ascviz as av
a, b = np.random.default_rng(0).standard_normal((2, 512, 512)) / 23
view = av.explore(av.sweep(a, b, dtype=["fp32", "fp16", "int8"], split_k=[1, 2], k=[128, 512]))
view
"""


def test_choosing_a_standard_names_another_configuration(notebook):
    out = notebook.show(SWEEP)
    with notebook.redraw(out):
        out.get_by_label("Standard").select_option("row error ≤ 1e-05")
    assert "1e-05 in every row is float32" in out.inner_text()
    with notebook.redraw(out):
        out.get_by_label("Input").select_option("int8")
    assert "none of the selected points meets" in out.inner_text()
    assert "the nearest is int8" in out.inner_text()
    assert notebook.value("view.error") == ""
