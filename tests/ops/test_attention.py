import tracemalloc

import numpy as np
import pytest

import ascviz as av
from tests.ops import layer_reference as reference
from tests.ops.layer_reference import BF16, F16, F32, normal, same_bits


def heads(rng, dtype, queries, keys, batch=1, query_heads=2, kv_heads=1, dim=4):
    q = normal(rng, dtype, batch, query_heads, queries, dim)
    return q, *normal(rng, dtype, 2, batch, kv_heads, keys, dim)


@pytest.mark.parametrize(
    ("recipe", "dtype"),
    [
        *(("inference", dtype) for dtype in (F32, F16, BF16)),
        *(("training", dtype) for dtype in (F16, BF16)),
        ("high_performance", F16),
    ],
)
def test_each_recipe_over_whole_and_partial_blocks(rng, recipe, dtype):
    for keys in (1, 300, 768, 1100):
        q, k, v = heads(rng, dtype, 2, keys, dim=20)
        out = av.ops.attention(q, k, v, causal=keys > 1, recipe=recipe, paged=False)
        same_bits(out, reference.attention(q, k, v, causal=keys > 1, recipe=recipe))


def test_causal_tiles_stop_at_their_last_key(rng):
    q, k, v = heads(rng, F32, 131, 259, query_heads=1)
    k, v = k[:, :, :256], v[:, :, :256]
    same_bits(av.ops.attention(q, k, v, causal=True), reference.attention(q, k, v, causal=True))


@pytest.mark.parametrize("shape", [(530,), (3, 530), (2, 1, 1, 530), (2, 4, 3, 530), (4, 3, 1)])
@pytest.mark.parametrize("additive", [False, True])
def test_masks_with_shared_heads_and_unequal_lengths(rng, shape, additive):
    q, k, v = heads(rng, BF16, 3, 530, batch=2, query_heads=4, kv_heads=2)
    k[1, :, 40:] = v[1, :, 40:] = np.nan
    mask = rng.random(shape) < 0.7
    if additive:
        mask = np.where(mask, rng.standard_normal(shape), -np.inf).astype(BF16)
    options = {"causal": True, "kv_lengths": [530, 40]}
    out = av.ops.attention(q, k, v[..., :3], mask, **options)
    same_bits(out, reference.attention(q, k, v[..., :3], mask, **options))


def test_a_hidden_first_block_leaves_no_trace(rng):
    q, k, v = heads(rng, BF16, 1, 600)
    mask = np.where(np.arange(600) < 512, -np.inf, 0).astype(BF16)
    same_bits(av.ops.attention(q, k, v, mask), av.ops.attention(q, k[:, :, 512:], v[:, :, 512:]))


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_flash_decoding_cuts_where_a_cores_budget_runs_out(rng, dtype):
    # 8 cores have 650 keys each, so each stops after two blocks, or three if one is short.
    q, k, v = heads(rng, dtype, 2, 2600, batch=3)
    lengths, cuts = [1100, 2600, 1500], {(0, 0): (1024,), (1, 0): (1024, 2048), (2, 0): (512,)}
    out = av.ops.attention(q, k, v, causal=True, kv_lengths=lengths, kernel=av.Kernel(cores=8))
    same_bits(out, reference.attention(q, k, v, causal=True, kv_lengths=lengths, cuts=cuts))


def test_a_request_depends_on_the_others_lengths_up_to_level_2(rng):
    q, k, v = heads(rng, BF16, 1, 16384, batch=2, query_heads=4, dim=16)

    def first(other, level):
        return av.ops.attention(q, k, v, kv_lengths=[2048, other], determinism=level)[0]

    assert (first(100, 2) != first(16384, 2)).any()
    same_bits(first(100, 3), first(16384, 3))
    study = av.ops.attention.batch_consistency(q, k[:, :, :2048], v[:, :, :2048])
    assert study.distinct > 1
    assert "flash decoding" in study.summary


def test_prefill_decode_and_training_disagree_on_a_token(rng):
    q, k, v = heads(rng, BF16, 130, 1300, query_heads=4, dim=16)
    study = av.ops.attention_phases(q, k, v, token=5)
    assert study.distinct == 3
    same_bits(study.matrix[0], av.ops.attention(q, k, v, causal=True)[0, :, 5].ravel())
    decoded = av.ops.attention(q[:, :, 5:6], k[:, :, :1176], v[:, :, :1176])
    same_bits(study.matrix[1], decoded.ravel())


def test_level_3_makes_decode_equal_prefill(rng):
    q, k, v = heads(rng, F32, 512, 512, query_heads=8)
    assert av.ops.attention_phases(q, k, v, token=400, determinism=2).classes[1] == 1
    assert av.ops.attention_phases(q, k, v, token=400, determinism=3).classes[1] == 0


def test_exact_value_is_pytorchs_and_tensors_come_back(rng):
    torch = pytest.importorskip("torch")
    arrays = heads(rng, F32, 9, 9, batch=2, query_heads=4, kv_heads=2)
    q, k, v = (torch.from_numpy(x).transpose(1, 2).contiguous().transpose(1, 2) for x in arrays)
    mask = torch.from_numpy(rng.random((2, 1, 9, 9)) < 0.8)
    for given, causal in ((None, True), (mask, False)):
        expected = torch.nn.functional.scaled_dot_product_attention(
            q.double(), k.double(), v.double(), given, is_causal=causal, scale=0.3, enable_gqa=True
        )
        torch.testing.assert_close(av.ops.attention.exact(q, k, v, given, causal, 0.3), expected)
        torch.testing.assert_close(av.ops.attention(q, k, v, given, causal, 0.3), expected.float())


def test_memory_does_not_grow_with_the_square(rng):
    q, k, v = heads(rng, BF16, 4096, 4096, query_heads=1)
    av.ops.attention(q[:, :, :200], k, v, causal=True)
    tracemalloc.start()
    av.ops.attention(q, k, v, causal=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4096**2 / 2


Q = np.ones((1, 2, 3, 4), BF16)


def test_no_requests_or_queries_give_an_empty_output():
    assert av.ops.attention(Q[:0], Q[:0], Q[:0]).shape == (0, 2, 3, 4)
    assert av.ops.attention(Q[:, :, :0], Q, Q).shape == (1, 2, 0, 4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"q": Q[0]}, "batch, heads, length, dim"),
        ({"q": Q[:, :1]}, "multiple"),
        ({"q": Q[..., :2]}, "same batch and dim"),
        ({"v": Q[:, :, :2]}, "heads and length"),
        ({"k": Q[:, :, :0], "v": Q[:, :, :0]}, "at least one"),
        ({"k": Q.astype(F16)}, "float16"),
        ({"mask": np.ones((3, 3), np.uint8)}, "bool"),
        ({"mask": np.ones((3, 2), bool)}, "broadcast"),
        ({"kv_lengths": [3, 3]}, "each of the 1"),
        ({"kv_lengths": [4]}, "from 1 to 3"),
        ({"kv_lengths": [2], "causal": True}, "a key for each"),
        ({"scale": float("nan")}, "scale"),
        ({"recipe": "fast"}, "Choose from"),
        ({"recipe": "high_performance"}, "only for float16"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(av.AscvizError, match=message):
        av.ops.attention(**{"q": Q, "k": Q, "v": Q} | changes)
