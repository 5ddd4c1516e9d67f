import json

import ml_dtypes
import numpy as np
import pytest

import ascviz as av
from ascviz import ops

TYPES = [np.float16, ml_dtypes.bfloat16, np.float32]


def rms(x, gamma, eps=1e-6, count=None):
    x = np.float64(x)
    return x / np.sqrt((x * x).sum(-1, keepdims=True) / (count or x.shape[-1]) + eps) * gamma


def attend(q, k, v, shift=0, heads=None, scale=None, keys=None):
    q, k, v = map(np.float64, (q, k, v))
    heads = np.arange(q.shape[1]) // 2 if heads is None else heads
    scores = q @ k[:, heads].swapaxes(2, 3) * (scale or q.shape[3] ** -0.5)
    is_seen = np.tri(*scores.shape[2:], k.shape[2] - q.shape[2] + shift, dtype=bool)
    is_seen[:, keys or k.shape[2] :] = False
    weights = np.exp(scores) * is_seen
    return weights / weights.sum(-1, keepdims=True) @ v[:, heads]


@pytest.fixture
def heads(rng):
    return [np.float16(rng.normal(size=(1, h, n, 16))) for h, n in ((4, 30), (2, 70), (2, 70))]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("size", [1e-3, 1, 100])
@pytest.mark.parametrize("chip", ["910B", "950PR"])
def test_each_chips_own_recipe_is_rounding(rng, dtype, size, chip):
    kernel = av.Kernel(chip)
    x, gamma = (size * rng.normal(size=(9, 300))).astype(dtype), rng.random(300).astype(dtype)
    x[0], x[1] = 0, size
    q = rng.normal(size=(1, 2, 9, 300)).astype(dtype)
    for operator, args in [
        (ops.rms_norm, (x, gamma)),
        (ops.add_rms_norm, (x, x[::-1], gamma)),
        (ops.layer_norm, (x, gamma, gamma)),
        (ops.softmax, (x,)),
        (ops.reduce_sum, (x,)),
        (ops.all_reduce, (x,)),
        (ops.attention, (q, q[:, :1], x[None, None], None, True)),
    ]:
        found = operator.diagnose(*args, actual=operator(*args, kernel=kernel), kernel=kernel)
        assert found, found


@pytest.mark.parametrize("dtype", TYPES)
def test_a_norms_faults_are_named_with_their_numbers(rng, dtype):
    x, gamma = (rng.normal(size=(12, 200)) / 300).astype(dtype), np.ones(200, dtype)
    for output, cause, words in [
        (rms(x, 1, count=256), "padding", "256"),
        (rms(x, 1, eps=1e-5), "eps", "1e-05"),
        (rms(x, 1, eps=2e-3), "eps", "0.002"),
        (rms(x, 2), "formula", "1 + gamma"),
        (0 * x, "unwritten", "all 0"),
    ]:
        found = ops.rms_norm.diagnose(x, gamma, actual=output.astype(dtype))
        assert (found.cause, bool(found)) == (cause, False)
        assert words in repr(found)


def test_a_fault_under_the_bound_is_found_when_many_rows_show_it(rng):
    x, gamma = av.cast(rng.normal(size=(20, 1020)), "bf16"), av.cast(np.ones(1020), "bf16")
    found = ops.rms_norm.diagnose(x, gamma, actual=av.cast(rms(x, 1, count=1024), "bf16"))
    assert (found.cause, found.suspect.any()) == ("padding", False)
    assert not ops.rms_norm.diagnose(x, gamma, actual=av.cast(rms(x, 1.013), "bf16"))


@pytest.mark.parametrize(
    ("slip", "cause", "words"),
    [
        ({"shift": 1}, "mask", "one key too many"),
        ({"heads": [0, 1, 0, 1]}, "head-grouping", "h % 2"),
        ({"scale": 0.3}, "scale", "0.3, not 0.25"),
        ({"keys": 64}, "lost-block", "from 64 on"),
    ],
)
def test_attentions_faults_are_named(heads, slip, cause, words):
    found = ops.attention.diagnose(*heads, causal=True, actual=np.float16(attend(*heads, **slip)))
    assert found.cause == cause
    assert words in found.detail


def test_a_large_mean_excuses_no_wrong_gain(rng):
    x, ones = np.float32(rng.normal(size=(4, 1000)) + 100), np.ones(1000, np.float32)
    right = np.float32(rms(x - np.float64(x).mean(1, keepdims=True), 1, eps=1e-5))
    assert ops.layer_norm.diagnose(x, ones, 0 * ones, actual=right)
    assert ops.layer_norm.diagnose(x, ones, 0 * ones, actual=right * 1.02).verdict == "fault"


def test_zeros_from_overflowing_squares_are_put_down_to_that_too(rng):
    x = np.float16(rng.normal(size=(4, 100)) * 300)
    found = ops.rms_norm.diagnose(x, np.ones(100, np.float16), actual=0 * x)
    assert "looks the same if the squares overflow float16" in found.detail


def test_ranks_are_named(rng):
    ranks = np.float16(rng.normal(size=(8, 3, 40)))
    found = ops.all_reduce.diagnose(ranks, actual=ranks.sum(0) - ranks[5] + ranks[2])
    assert found.detail == "rank 2 is added 2 times, rank 5 is lost"


def test_a_stagnating_sum_passes_only_if_its_order_is_stated():
    x, stuck = np.ones((4, 4096), np.float16), np.full(4, 2048, np.float16)
    assert ops.reduce_sum.diagnose(x, actual=stuck).verdict == "fault"
    assert ops.reduce_sum.diagnose(x, "sequential", actual=stuck).verdict == "inconclusive"


def test_a_pass_has_seen_every_output(rng):
    x, gamma = np.float16(rng.normal(size=(4, 64))), np.ones(64, np.float16)
    y, z = ops.add_rms_norm(x, x, gamma)
    assert ops.add_rms_norm.diagnose(x, x, gamma, actual=y).outcome == "inconclusive"
    assert "'s z" in ops.add_rms_norm.diagnose(x, x, gamma, actual=(y, x)).summary
    holed = np.ma.MaskedArray(z, x > 1)
    assert ops.add_rms_norm.diagnose(x, x, gamma, actual=(y, holed)).outcome == "inconclusive"
    assert ops.add_rms_norm.diagnose(x, x, gamma, actual=(y, holed), partial=True)


def test_nan_passes_only_where_the_inputs_give_it(rng):
    x = np.float32(rng.normal(size=(3, 20)))
    x[0, 0] = np.nan
    output = ops.softmax(x)
    assert ops.softmax.diagnose(x, actual=output)
    output[2, 3] = np.nan
    found = ops.softmax.diagnose(x, actual=output)
    assert np.argwhere(found.suspect).tolist() == [[2, 3]]
    assert json.loads(json.dumps(found.to_dict()))["suspects"] == 1
    assert av.figure(found).to_bytes("png")


def test_a_users_function_gets_a_verdict(rng):
    def gated(x, weight):
        return np.tanh(x @ weight) * x

    x, weight = np.float16(rng.normal(size=(8, 32))), np.float16(rng.normal(size=(32, 32)) / 6)
    operator, right = ops.custom(gated), gated(np.float32(x), np.float32(weight))
    assert operator.exact(x, weight).dtype == np.float64
    assert operator.diagnose(x, weight=weight, actual=np.float16(right))
    assert not operator.diagnose(x, weight, actual=np.float16(right * 1.02))
    assert not operator.diagnose(x / 1000, weight, actual=0 * x)
    with pytest.raises(av.AscvizError, match=r"only \.exact and \.diagnose"):
        operator.row_consistency(x, weight)
