import numpy as np
import pytest

import ascviz as av
from ascviz.schedule import SCHEDULES
from ascviz.widgets import Problem
from ascviz.widgets.consistency import ConsistencyView
from ascviz.widgets.trace import TraceView
from ascviz.widgets.variance import VarianceView

SMALL = {"m": 48, "n": 32, "k": 512}


def click(view, key, row, col):
    view.click(view.canvas.spot(key, col + 0.5, row + 0.5, exact=True))


def replay(view):
    names = {}
    exec(view.code(), names)
    return names


def titles(view):
    return [panel.title for panel in view.canvas.picture.panels]


def test_the_variance_defaults_show_the_effect_and_its_remedy():
    assert titles(VarianceView())[:2] == [
        "Determinism off (level 0): 20 different results",
        "Determinism on (level 1): one result",
    ]


def test_running_again_draws_new_orders_and_the_code_repeats_them():
    view = VarianceView(Problem(**SMALL, seed=3))
    first = view.result
    view.run_again()
    assert not np.array_equal(first.spread_ulp, view.result.spread_ulp)
    np.testing.assert_array_equal(first.job.a, view.result.job.a)
    np.testing.assert_array_equal(replay(view)["study"].spread_ulp, view.result.spread_ulp)


def test_clicking_an_element_lists_its_runs_and_traces_two_that_differ():
    view = VarianceView(Problem(**SMALL))
    study = view.result
    row, col = map(int, np.argwhere(study.spread_ulp > 0)[5])
    click(view, "off", row, col)
    assert view.result is study
    assert titles(view)[3].startswith(f"C[{row}, {col}] at level 0")
    assert "none of" not in titles(view.detail)[3]
    assert replay(view.detail)["result"].steps == study.trace(row, col).steps
    click(view, "on", row, col)
    assert view.detail.canvas.picture.heading.endswith("Every step is the same.")
    view.problem.set(k=256)
    assert view.detail.result.launch.k == 256
    view.problem.set(m=1, n=1)
    assert view.detail is None


def test_the_consistency_defaults_show_each_level_that_is_not_enough():
    view = ConsistencyView()
    assert view.result.distinct > 1
    assert (view.result.launch.level, titles(view)[1]) == (
        1,
        "Strong consistency (level 2): one result",
    )
    assert titles(view)[2:4] == ["K orders at level 1: different", "K orders at level 2: the same"]
    view.across.value = "batch sizes"
    assert view.result.distinct > 1
    assert (view.result.launch.level, titles(view)[1]) == (
        2,
        "Batch consistency (level 3): one result",
    )
    np.testing.assert_array_equal(replay(view)["study"].matrix, view.result.matrix)


def test_the_last_two_rows_clicked_are_compared():
    view = ConsistencyView()
    for row in (3, 250, 120):
        click(view, "off", row, 9)
    assert view.pick == ((250, 120), 9)
    assert [line[0] for line in view.detail.canvas.picture.table[1:]] == ["row 250", "row 120"]
    view.problem.set(m=16)
    assert (view.pick, view.error) == (None, "")


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("kind", [VarianceView, ConsistencyView])
def test_every_schedule_can_be_selected(kind, schedule):
    view = kind(Problem(**SMALL, chip="950", schedule=schedule))
    assert (view.error, view.result.launch.schedule.name) == ("", schedule)


def test_a_chip_with_one_core_says_why_nothing_varies():
    view = VarianceView(Problem(**SMALL))
    view.problem.controls["chip"].value = "KirinX90"
    assert "K is not split" in view.canvas.picture.heading
    view.problem.set(dtype="bfloat16")
    assert "KirinX90 has no bfloat16" in view.error
    view.problem.set(chip="910B")
    assert (view.error, view.result.distinct > 1) == ("", True)


def test_explore_opens_the_view_of_each_result(rng):
    a, b = (rng.standard_normal(shape).astype(np.float16) for shape in ((4, 64), (64, 4)))
    study = av.variance(a, b, runs=2)
    assert av.explore(study).result is study
    with pytest.raises(av.AscvizError, match="no option 'colour'"):
        av.explore(study, colour=1)
    assert isinstance(av.explore(av.batch_consistency(a[0], b)), ConsistencyView)
    view = av.explore(av.trace(a, b))
    assert isinstance(view, TraceView)
    view.click(view.canvas.spot("sum", 2.1, view.result.running_sum[2]))
    assert view.canvas.picture.table[1][4] == "32 to 47"


@pytest.mark.parametrize("kind", [VarianceView, ConsistencyView])
def test_every_operator_opens_on_its_effect_and_its_code_repeats_it(kind):
    view = kind(Problem(**SMALL))
    for name in kind.cases:
        view.operator.value = name
        assert (name, view.error, view.canvas.picture.banner.label) == (name, "", "Bits differ:")
        assert any(panel.key.startswith("tree") for panel in view.canvas.picture.panels)
        assert "ULP" in view.hover(view.canvas.spot("off", *np.add(view.result.widest[::-1], 0.5)))
    assert replay(view)["study"].summary == view.result.summary


def test_an_operators_result_opens_with_its_trees_and_traces():
    x, weight = av.random_operand(4, 512), av.random_operand(16, 512, seed=1)
    study = av.ops.linear.variance(x, weight, kernel=av.Kernel(split_k=4), runs=8)
    view = av.explore(study)
    row, col = study.widest
    click(view, "off", row, col)
    assert (view.result, view.at) == (study, (row, col))
    assert "They first part at step" in view.detail.canvas.picture.heading
    click(view, "on", row, col)
    assert view.detail.canvas.picture.heading.endswith("Every step is the same.")

    view = av.explore(av.ops.all_reduce, seed=1)
    view.across.value = "algorithms"
    click(view, "off", 3, 5)
    assert (view.error, view.detail) == ("", None)
    assert "algorithm='nhr'" in titles(view)[-1]


def test_an_operators_diagnosis_reads_out_each_output():
    x = av.random_operand(4, 64)
    actual = av.ops.softmax(x)
    actual[2, 5] *= 2
    view = av.explore(av.ops.softmax.diagnose(x, actual=actual))
    assert view.canvas.picture.banner.tone == "fail"
    assert view.hover(view.canvas.spot("error", 5.5, 2.5)).startswith("[2, 5]: suspect")


@pytest.mark.parametrize("settings", [{}, {"base_m": 32, "base_n": 64, "cores": 12}])
def test_the_layout_is_the_schedule_that_the_other_tabs_run(settings):
    explorer = av.explore(chip="950", m=96, n=128, k=1024, split_k=3, **settings)
    for schedule in SCHEDULES:
        explorer.problem.set(schedule=schedule)
        drawn = explorer["tiling"].walk.schedule
        assert drawn.blocks == explorer["variance"].result.launch.schedule.blocks
    explorer.close()


def test_equal_runs_pass_only_if_the_kernel_cannot_vary():
    ones = np.ones((16, 512), np.float16)
    studies = (av.variance(ones, ones.T, av.Kernel(split_k=slices), runs=4) for slices in (2, 4))
    assert [av.explore(x).canvas.picture.banner.tone for x in studies] == ["pass", "inconclusive"]
