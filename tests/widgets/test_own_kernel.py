from contextlib import closing

import numpy as np
import pytest

import ascviz as av
from ascviz.schedule import build_schedule
from ascviz.studies.operands import random_operand

A, B = random_operand(48, 512), random_operand(512, 64, side="b")
TILING = av.plan(48, 64, 512, "950", split_k=4, base_m=16, base_n=32, cores=8)
KERNELS = {
    "settings": av.Kernel("950", "float16", split_k=3, k_shift=True, arithmetic="volta", cores=6),
    "arithmetic": av.Kernel(split_k=4, arithmetic=av.Arithmetic(group=4)),
    "auto": av.Kernel(split_k="auto"),
    "chunks": av.Kernel(schedule="chunked", chunk=64),
    "fixpipe": av.Kernel(out_dtype="float16", fixpipe=av.Fixpipe(relu=True)),
    "tiling": av.Kernel(tiling=TILING),
    "schedule": av.Kernel(schedule=build_schedule(av.plan(48, 64, 512, split_k=4))),
}


@pytest.mark.parametrize("name", KERNELS)
def test_the_tabs_run_your_kernel(name):
    with closing(av.explore(A, B, KERNELS[name])) as explorer:
        assert [explorer[tab].error for tab in ("tiling", "consistency", "variance")] == [""] * 3
        wanted = av.variance(A, B, KERNELS[name], runs=20, seed=0, determinism=0)
        np.testing.assert_array_equal(explorer.view.result.low, wanted.low)
        np.testing.assert_array_equal(explorer.view.result.high, wanted.high)
        assert ("states no buffers" in explorer["occupancy"].error) == (name == "schedule")


def test_your_tiling_is_drawn_as_it_is_until_you_try_another_base_block():
    with closing(av.explore(kernel=TILING)) as explorer:
        assert explorer.view.result is explorer["occupancy"].result is TILING
        explorer.problem.set(base_m=32)
        tried = explorer.view.result
        assert (tried.base_m, tried.base_n, tried.split_k) == (32, 32, 4)
        assert explorer["variance"].result.launch.tiling == tried
        with pytest.raises(av.AscvizError, match="split_k follows from your tiling"):
            explorer.problem.set(split_k=2)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (av.plan(64, 64, 512), "tiling has m = 64, and your operands have 48"),
        (av.plan(48, 64, 512, dtype="bf16"), "tiling has dtype = bfloat16"),
        ("910B", "kernel must be an av.Kernel"),
    ],
)
def test_a_kernel_that_does_not_fit_is_refused(kernel, message):
    with pytest.raises(av.AscvizError, match=message):
        av.explore(A, B, kernel)


def test_the_default_problem_has_idle_cores_and_several_base_blocks_to_a_core():
    with closing(av.explore()) as explorer:
        t = explorer.view.result
    assert t.used_core_num < t.chip.cores
    assert t.base_m * t.base_n < t.single_core_m * t.single_core_n


def test_every_view_says_that_your_arithmetic_is_in_use():
    kernel = KERNELS["arithmetic"]
    results = av.trace(A, B, kernel), av.compare_chips(A, B, kernel), av.variance(A, B, kernel, 2)
    for view in (av.explore(kernel=kernel).view, *map(av.explore, results)):
        assert "group=4" in view.canvas.picture.banner.findings["your arithmetic"]
