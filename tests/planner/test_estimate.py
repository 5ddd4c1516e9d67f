from dataclasses import astuple, replace

import numpy as np
import pytest

import ascviz as av
from ascviz.planner.cost import rates_of
from yardsticks.timings import fit, fitted_runs, held_out_error, load_runs

LARGE = av.plan(8192, 8192, 8192, out_dtype="half", trans_b=True)


def test_the_cube_time_is_the_documented_rate():
    e = av.estimate(av.plan(1024, 1024, 1024, cores=1))
    assert e.pipe_cycles["cube"] == 64**3
    assert e.pipes_us["cube"] == pytest.approx(64**3 / 1850)
    assert e.cycles > max(e.pipe_cycles.values())


def test_two_published_runs():
    # asc-devkit, matmul_high_performance: 8192³ fp16 on a 910B1 and on a 950PR.
    t = replace(LARGE, single_core_m=1024, single_core_n=1536, step_ka=8, depth_a1=16)
    assert av.estimate(t).total_us == pytest.approx(4088, rel=0.05)
    assert av.estimate(t).bottleneck == "MTE2"
    on_950 = av.estimate(av.plan(8192, 8192, 8192, "950PR", out_dtype="half", trans_b=True))
    assert on_950.total_us == pytest.approx(2590, rel=0.05)
    assert on_950.bottleneck == "cube"


def test_single_buffers_and_the_norm_template_cost_time():
    usual = av.estimate(LARGE).cycles
    assert av.estimate(replace(LARGE, depth_a1=4, depth_b1=4)).cycles > 1.5 * usual
    assert av.estimate(replace(LARGE, db_l0a=1)).cycles > 1.3 * usual
    assert av.estimate(LARGE, "Norm").cycles > 2 * usual


def test_each_level_costs_only_what_it_takes_away():
    assert av.estimate(LARGE).prices == (1, 1, 1, 1)
    assert "free" in av.estimate(LARGE).summary
    shifted = av.estimate(av.plan(768, 2048, 6144), k_shift=True).prices
    assert shifted[1] == 1
    assert shifted[2] == shifted[3] == pytest.approx(98.72 / 85.68, abs=0.03)
    auto = av.plan(1024, 256, 8192, split_k="auto")
    prices = av.estimate(auto).prices
    assert 1 < prices[1] == prices[2] < prices[3]
    fixed = av.estimate(replace(auto, auto_split=False), determinism=3)
    assert fixed.cycles == av.estimate(auto, determinism=1).cycles


@pytest.mark.parametrize("chip", ["310P", "310B", "910A", "KirinX90"])
def test_chips_without_timings_get_relative_costs(chip):
    e = av.estimate(av.plan(2048, 2048, 2048, chip))
    assert (e.total_us, e.pipes_us) == (None, None)
    assert 1 < e.relative < 3
    assert "µs" not in e.summary


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((replace(LARGE, base_m=256),), "L0C overflows"),
        ((LARGE, "norm"), "'MDL', 'Norm'"),
        ((av.plan(64, 64, 64, "9030"), "Norm"), "no Norm"),
        ((LARGE.to_dict(),), "parse_tiling"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(av.AscvizError, match=message):
        av.estimate(*arguments)


def test_the_published_multi_core_runs(corpus):
    runs = load_runs(corpus)
    multi_core = [run for run in runs if run.in_fit and run.tiling.used_core_num > 1]
    errors = [av.estimate(r.tiling, r.template).total_us / r.total_us - 1 for r in multi_core]
    assert len(errors) == 14
    assert np.abs(errors).max() < 0.20
    assert np.median(np.abs(errors)) < 0.15
    assert max(abs(held_out_error(run, runs)) for run in multi_core) < 0.22


@pytest.mark.parametrize("chip", [av.get_chip("910B"), av.get_chip("950PR")], ids=str)
def test_the_rates_are_those_of_the_fit(corpus, chip):
    fitted = fit(fitted_runs(load_runs(corpus), chip))
    assert astuple(rates_of(chip)) == pytest.approx(astuple(fitted), rel=0.01)


@pytest.mark.parametrize("wishes", [{"cores": 4}, {"cores": 6}, {"base_m": 32, "base_n": 32}])
def test_batch_consistency_is_priced_within_the_same_wishes(wishes):
    t = av.plan(512, 256, 65536, split_k="auto", **wishes)
    assert av.estimate(t).prices[3] >= 0.99


def test_settings_that_change_nothing_are_not_passed_over():
    with pytest.raises(av.AscvizError, match="Only the MDL template shifts K"):
        av.estimate(LARGE, "Norm", k_shift=True)
    biased = av.estimate(av.plan(64, 256, 8192, split_k=4, bias=True))
    assert "cannot be added atomically" in biased.summary
    with av.acl.options(strong_consistency=True):
        assert av.estimate(LARGE, determinism=None).determinism == 2
