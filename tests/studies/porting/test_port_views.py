import numpy as np

import ascviz as av
from ascviz.plots import picture
from ascviz.widgets.porting import PortView


def rerun(view, **given):
    exec(view.code(), given)
    return given["result"]


def test_the_default_view_shows_both_kinds_of_overflow_and_scaling_removes_them():
    view = av.explore(av.get_chip("Kirin9030"), m=48, n=48)
    left, right = (panel.layers[0] for panel in view.canvas.picture.rows[0])
    assert left.scale == right.scale
    assert [mask.any() for side in (left, right) for mask in side.marks.values()] == [0, 0, 1, 1]
    np.testing.assert_array_equal(rerun(view).sides[1].c, view.result.sides[1].c)
    view.scale.value = 4
    assert not view.result.sides[1].overflow.any()
    view.close()


def test_a_result_opens_on_its_own_operands_and_other_chips(rng):
    a = rng.normal(size=(16, 64)).astype(np.float16)
    result = av.compare_chips(a, a.T, bias=a[:, 0])
    view = av.explore(result)
    view.right.value = av.get_chip("950")
    np.testing.assert_array_equal(view.result.sides[1].c, av.matmul(a, a.T, bias=a[:, 0]))
    assert rerun(view, comparison=result).sides[1].chip.name == "Ascend950PR_9589"
    view.close()


def test_the_report_has_a_cell_for_each_use_and_chip():
    report = av.check_port([("Mmad", "int8"), ("Sort32", "float"), ("$x^$", "half")])
    (panel,) = picture(report).panels
    assert [len(layer.boxes) for layer in panel.layers] == [2, 2, 1, 1]
    labels = [label.get_text() for label in av.figure(report).axes[0].get_yticklabels()]
    assert labels == ["Sort32 (float32)", "$x^$ (float16)", "Mmad (int8)"]


def test_the_port_view_follows_its_text_and_survives_a_typing_error():
    report = av.check_port([("bias", "float"), "ToFloat"], "X90")
    view = av.explore(report)
    assert isinstance(view, PortView)
    assert view.result == rerun(view) == report
    view.uses.value = "Mmad flo"
    assert "not known" in view.error
    view.uses.value = "Mmad half"
    assert (view.error, view.result.ok) == ("", True)
    view.close()
