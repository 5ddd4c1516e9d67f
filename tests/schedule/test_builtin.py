"""The built-in matmul's choice by shape."""

import numpy as np
import pytest

import ascviz as av
from ascviz.sim import multiply

ONE, SINGLE, MULTI = "one pass", "single-core split-K", "multi-core split-K"


def launch(shape, chip=None, dtype="bfloat16", level=0, trans_b=False, bias=False):
    return av.Kernel(chip, schedule="builtin", trans_b=trans_b).resolve(*shape, dtype, level, bias)


@pytest.mark.parametrize(
    ("shape", "settings", "name", "chunk"),
    [
        ((128, 4096, 4096), {}, ONE, None),
        ((128, 1408, 9216), {}, MULTI, None),
        ((128, 1536, 9216), {}, ONE, None),
        ((128, 1408, 9215), {}, ONE, None),
        ((128, 1408, 9216), {"trans_b": True}, ONE, None),
        ((64, 64, 6144), {"dtype": "float32", "trans_b": True}, MULTI, None),
        ((64, 64, 6144), {"dtype": "hf32", "trans_b": True}, ONE, None),
        ((16, 8192, 8192), {"trans_b": True}, ONE, None),
        ((64, 8192, 8192), {"trans_b": True}, SINGLE, 3584),
        ((256, 8192, 8192), {"trans_b": True}, SINGLE, 896),
        ((257, 8192, 8192), {"trans_b": True}, ONE, None),
        ((4096, 8192, 28672), {"trans_b": True}, SINGLE, 384),
        ((200, 24576, 28672), {}, SINGLE, 512),
        ((16, 1024, 28672), {"trans_b": True}, MULTI, None),
        ((4096, 4096, 16384), {"trans_b": True}, SINGLE, 384),
        ((4096, 4096, 16384), {"trans_b": True, "chip": "910B4"}, ONE, None),
        ((4096, 4096, 16384), {}, ONE, None),
        ((1, 4096, 4096), {"chip": "950"}, "Stream-K", None),
        ((1, 4096, 4096), {"chip": "950", "level": 2}, ONE, None),
        ((16, 16, 32768), {"chip": "310P", "dtype": "float16"}, ONE, None),
        ((16, 16, 32768), {"dtype": "int8"}, ONE, None),
    ],
)
def test_the_rule_follows_the_shape_and_the_schedule_follows_the_rule(shape, settings, name, chunk):
    resolved = launch(shape, **settings)
    assert (resolved.rule.name, resolved.rule.chunk) == (name, chunk)
    total = resolved.schedule.block_at(0, 0).sum
    assert (len(total.partials) > 1) == (name != ONE)
    assert (len({p.core for p in total.partials}) > 1) == (name in (MULTI, "Stream-K"))
    assert not chunk or len(total.partials[0]) == chunk
    assert not resolved.has_atomics


def test_it_says_where_the_rule_is_closed():
    note = " ".join(launch((4096, 4096, 8192)).notes)
    assert "closed library" in note
    assert "fit L2" in note
    assert "closed" not in str(launch((4096, 4096, 8192), "950").rule)


def test_bits_follow_the_batch_until_level_3():
    rng, kernel = np.random.default_rng(0), av.Kernel(schedule="builtin")
    a, b = (av.cast(rng.normal(size=shape), "float16") for shape in ((2, 9216), (9216, 32)))
    assert np.array_equal(av.matmul(a, b, kernel), av.matmul(a, b, av.Kernel(schedule="matmul_v3")))
    assert np.array_equal(multiply(a, b, kernel, trans_b=True), av.matmul(a, b))
    study = av.batch_consistency(a[0], b, kernel, [1, 2048], determinism=2)
    assert (study.distinct, study.at_level(3).distinct) == (2, 1)
    assert "M = 2,048: The built-in matmul takes one pass" in study.summary
