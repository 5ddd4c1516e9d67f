from tests.torch.msprobe.dumping import two_steps


def test_clicking_a_call_opens_its_own_diagnosis(notebook, tmp_path):
    two_steps(tmp_path / "dump")
    out = notebook.show("view = av.explore('dump')\nview")
    assert "first in Functional.linear.1.forward (step 2, rank 1)" in out.inner_text()
    assert out.get_by_label("Open a call").input_value() == "choose"
    assert "model.py:3" in notebook.hover(out, "verdicts", 0.85, 0.1)
    notebook.click(out, "verdicts", 0.15, 0.6)
    assert "the last 16 of 80 K indices" in out.locator(".ascviz-detail").inner_text()
    assert notebook.value("view.process.value") == 2
    assert notebook.value("view.error") == ""
