from dataclasses import replace
from itertools import product
from math import prod

import numpy as np
import pytest

import ascviz as av
from ascviz.planner import base_choices, nearest_legal

FAMILIES = ["910B", "910B4", "950PR_9599", "310P", "310B", "910A", "KirinX90", "Kirin9030"]


def base(t):
    return t.base_m, t.base_n, t.base_k


@pytest.mark.parametrize(
    ("chip", "dtype", "block"),
    [
        ("910B", "half", (128, 256, 64)),
        ("910B", "int8", (128, 256, 128)),
        ("950PR", "bf16", (256, 256, 64)),
    ],
)
@pytest.mark.parametrize("size", [2048, 4096, 8192])
def test_large_problems_get_the_recommended_tiling(chip, dtype, block, size):
    t = av.plan(size, size, size, chip, dtype)
    assert base(t) == block
    assert (t.db_l0a, t.db_l0b, t.step_ka, t.depth_a1, t.depth_b1) == (2, 2, 4, 8, 8)
    assert t.used_core_num == t.chip.cores


@pytest.mark.parametrize("chip", FAMILIES)
def test_every_plan_is_legal(chip, rng):
    for dtype, _ in product(av.get_chip(chip).arch.k_depth, range(25)):
        m, n, k = (2 * int(2 ** rng.uniform(0, rng.choice([8, 14, 30]))) for _ in range(3))
        if not dtype.startswith("mxfp4"):
            m, n, k = (size - int(rng.integers(2)) for size in (m, n, k))
        flags = {name: bool(rng.integers(2)) for name in ("bias", "trans_a", "trans_b")}
        flags |= {name: str(rng.choice(["ND", "NZ"])) for name in ("a_format", "b_format")}
        t = av.plan(m, n, k, chip, dtype, split_k=[1, "auto"][rng.integers(2)], **flags)
        assert not any(v.is_error or v.rule == "vendor-L0C" for v in t.violations("MDL"))
        assert prod(t.grid) == t.used_core_num <= t.chip.cores


@pytest.mark.parametrize("shape", [(333, 1000, 777), (3000, 5000, 2048), (64, 4096, 1024)])
def test_no_fixed_base_block_is_much_faster(shape):
    t = av.plan(*shape)
    choices = base_choices(t)
    i, j = np.unravel_index(np.nanargmin(choices.cost), choices.cost.shape)
    best = av.plan(*shape, base_m=choices.sizes[i], base_n=choices.sizes[j])
    assert av.estimate(t).cycles <= 1.06 * av.estimate(best).cycles


def test_an_explicit_split():
    t = av.plan(256, 256, 8192, split_k=24)
    assert (t.single_core_k, t.split_k, t.used_core_num, t.auto_split) == (352, 24, 24, False)


def test_the_automatic_split_follows_m():
    splits = [av.plan(m, 256, 8192, split_k="auto").split_k for m in (128, 256, 1024, 4096)]
    assert splits == sorted(set(splits), reverse=True)
    assert (splits[0] >= 16, splits[-1]) == (True, 1)


@pytest.mark.parametrize(
    "keywords", [{"chip": "X90"}, {"chip": "310B"}, {"cores": 1}, {"bias": True}]
)
def test_auto_does_not_split_where_it_could_not_run(keywords):
    assert av.plan(16, 256, 8192, split_k="auto", **keywords).split_k == 1


def test_k_shift_has_several_chunks_to_start_from():
    t = av.plan(768, 256, 4096)
    assert t.k // (t.base_k * t.step_ka) >= 8


def test_fixed_sizes_are_honoured():
    t = av.plan(1024, 1024, 1024, base_m=512, base_n=32, base_k=16, db_l0c=2, cores=5)
    assert (base(t), t.db_l0c) == ((512, 32, 16), 2)
    assert t.used_core_num <= 5
    assert av.plan(4096, 4096, 4096, base_n=512).base_m == 64


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"base_m": 256, "base_n": 256}, "L0C overflows.*nearest legal base block is 128 x 256"),
        ({"base_m": 24}, "multiple of 16"),
        ({"base_m": 1040}, "above singleCoreM"),
        ({"base_n": 512, "bias": True}, "bias table overflows"),
        ({"base_m": 128, "base_n": 128, "base_k": 512}, "L0A overflows"),
        ({"base_m": 128, "base_n": 256, "db_l0c": 2}, "set dbL0C to 1.*with dbL0C = 1"),
        ({"split_k": 25}, "at most 24"),
        ({"split_k": 0}, "split_k must be"),
        ({"split_k": 2, "chip": "X90"}, "there is 1"),
    ],
)
def test_a_refusal_names_the_rule(keywords, message):
    with pytest.raises(av.TilingError, match=message):
        av.plan(1024, 1024, 1024, **keywords)


@pytest.mark.parametrize(
    "keywords",
    [
        {"m": 0}, {"k": 2**31}, {"n": 1.5}, {"m": [1]}, {"chip": "911"}, {"dtype": "fp8"},
        {"out_dtype": "int32"}, {"cores": 25}, {"split_k": "best"}, {"bias": "no"},
        {"base_m": "128"}, {"a_format": "ZZ"},
    ],
    ids=str,
)  # fmt: skip
def test_bad_arguments(keywords):
    with pytest.raises(av.AscvizError):
        av.plan(**{"m": 64, "n": 64, "k": 64, **keywords})


@pytest.mark.parametrize(
    ("problem", "fixed"),
    [
        ({"bias": True}, {}),
        ({"chip": "Kirin9030"}, {"base_k": 64}),
        ({"chip": "950", "dtype": "int8", "split_k": 3}, {"db_l0c": 2}),
        ({}, {"base_k": 40}),
    ],
)
def test_the_map_of_choices_agrees_with_the_planner(problem, fixed):
    choices = base_choices(av.plan(400, 450, 2048, **problem), **fixed)
    assert np.array_equal(np.isnan(choices.cost), choices.rule != "")
    for i, j in product(range(0, 32, 3), repeat=2):
        sizes = {"base_m": choices.sizes[i], "base_n": choices.sizes[j]}
        t = av.plan(400, 450, 2048, **problem, **fixed, **sizes, check=False)
        rules = {v.rule for v in t.violations() if v.is_error or v.rule == "extent"}
        assert choices.rule[i, j] in (rules or {""})


def test_the_nearest_legal_tiling_changes_little():
    good = av.plan(4096, 4096, 4096)
    assert nearest_legal(good) is good
    assert nearest_legal(replace(good, depth_a1=10)) == good
    assert nearest_legal(replace(good, base_m=144)) == good
    assert nearest_legal(replace(good, base_k=512, step_m=0)) == good
    assert nearest_legal(av.plan(12, 64, 64, base_m=32, check=False)).base_m == 16
    with pytest.raises(av.TilingError, match="cannot write int32"):
        nearest_legal(replace(good, out_dtype="int32"))


def test_a_misaligned_base_k_is_rounded_up_in_the_remedy():
    with pytest.raises(av.TilingError, match="nearest legal base block is 16 x 16 x 64"):
        av.plan(16, 16, 512, "950", "mxfp4", base_k=32)


@pytest.mark.parametrize("out_dtype", ["bfloat16", "float32"])
def test_auto_splits_only_for_a_gain_that_pays_for_the_bits(out_dtype):
    types = {"dtype": "bfloat16", "out_dtype": out_dtype}
    assert av.plan(1, 4096, 4096, split_k="auto", **types).split_k == 1
    for shape in [(1, 256, 8192), (64, 1024, 4096), (512, 512, 16384), (16, 2048, 2048)]:
        auto, whole = (av.plan(*shape, split_k=split, **types) for split in ("auto", 1))
        assert auto.split_k == 1 or av.estimate(auto).cycles < av.estimate(whole).cycles / 1.04


def test_one_tiling_serves_a_range_of_m():
    tiling = av.plan(range(1, 1025), 4096, 512)
    assert (tiling.least_m, tiling.m) == (1, 1024)
    assert tiling == av.plan((1, 1024), 4096, 512)
    assert all(tiling.at(m).valid for m in (1, 17, 500, 1024))

    def slowdown(m):
        return av.estimate(tiling.at(m)).cycles / av.estimate(av.plan(m, 4096, 512)).cycles

    assert max(map(slowdown, (1, 32, 1024))) <= tiling.slowdown * 1.001 < 1.5
    a, b = np.ones((5, 512), np.float16), np.ones((512, 4096), np.float16)
    assert (av.matmul(a, b, tiling) == 512).all()
    for bad in (range(0), (8, 4), (0, 4), [1, 2, 3]):
        with pytest.raises(av.AscvizError, match="m must be"):
            av.plan(bad, 64, 64)
