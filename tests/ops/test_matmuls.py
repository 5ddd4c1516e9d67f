import math

import ml_dtypes
import numpy as np
import pytest

import ascviz as av
from ascviz import ops

BF16 = ml_dtypes.bfloat16


def same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32])
def test_linear_is_the_cubes_product_rounded_once(rng, dtype):
    x, weight = rng.normal(size=(2, 3, 70)).astype(dtype), rng.normal(size=(9, 70)).astype(dtype)
    bias = rng.normal(size=9).astype(np.float32)
    sums = av.matmul(x.reshape(6, 70), weight.T, bias=bias).reshape(2, 3, 9)
    same_bits(ops.linear(x, weight, bias), sums.astype(dtype))
    gelu = np.vectorize(lambda v: v * math.erfc(-v / math.sqrt(2)) / 2)(np.float64(sums))
    same_bits(ops.linear(x, weight, bias, "gelu"), np.float32(gelu).astype(dtype))
    exact = np.float64(x) @ np.float64(weight).T + bias
    assert np.allclose(ops.linear.exact(x, weight, bias, "relu"), np.maximum(exact, 0), 1e-12)


def test_torch_in_gives_torch_out():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(32, 8).bfloat16(), torch.randn(2, 5, 32).bfloat16()
    out = ops.linear(x, layer.weight, layer.bias, torch.nn.functional.silu)
    assert out.dtype == torch.bfloat16
    assert torch.equal(out, ops.linear(x, layer.weight, layer.bias, "silu"))
    exact = ops.linear.exact(x, layer.weight, layer.bias)
    torch.testing.assert_close(exact, layer.double()(x.double()).detach())


def test_vectors_and_empty_inputs_keep_their_shapes():
    weight = np.ones((3, 8), np.float16)
    assert ops.linear(np.ones(8, np.float16), weight).tolist() == [8, 8, 8]
    assert ops.linear(np.ones((0, 4, 8), np.float16), weight).shape == (0, 4, 3)


@pytest.mark.parametrize(
    "shapes", [((2, 1, 3, 20), (4, 20, 5)), ((20,), (2, 20, 5)), ((3, 20), (20,)), ((20,), (20,))]
)
def test_batch_matmul_broadcasts_as_numpy_does(rng, shapes):
    a, b = (rng.integers(-4, 4, shape).astype(np.float16) for shape in shapes)
    same_bits(ops.batch_matmul(a, b), np.asarray(a @ b))


@pytest.mark.parametrize(
    ("group_list", "kind"), [([3, 3, 7], 0), ([3, 0, 4], 1), ([[0, 3], [2, 4]], 2)]
)
def test_groups_use_their_own_expert(rng, group_list, kind):
    x, weight = np.float16(rng.normal(size=(9, 40))), np.float16(rng.normal(size=(3, 40, 6)))
    out = ops.grouped_matmul(x, weight, group_list, kind)
    same_bits(out[:3], np.float16(av.matmul(x[:3], weight[0])))
    same_bits(out[3:7], np.float16(av.matmul(x[3:7], weight[2])))
    assert not out[7:].any()


@pytest.mark.parametrize(
    ("group_list", "kind", "message"),
    [
        ([3, 0, 4], 0, "group_list_type=1"),
        ([3, 3, 7], 1, "covers 13 rows"),
        ([3, 7], 0, "each of 3 groups"),
        ([1.5, 2, 3], 0, "whole numbers"),
        ([[3, 1]], 2, "experts from 0 to 2"),
        ([-1, 2, 3], 1, "counts from 0"),
    ],
)
def test_bad_group_lists_are_refused(group_list, kind, message):
    x, weight = np.ones((9, 4), np.float16), np.ones((3, 4, 2), np.float16)
    with pytest.raises(av.AscvizError, match=message):
        ops.grouped_matmul(x, weight, group_list, kind)


@pytest.fixture
def codes(rng):
    x, weight = (rng.integers(-127, 128, shape, np.int8) for shape in ((130, 64), (64, 32)))
    return x, weight, rng.random(32, np.float32) / 100, rng.random(130, np.float32)


def test_per_token_scales_join_first_only_in_small_batches(codes):
    x, weight, scale, tokens = codes
    sums = np.float32(np.int32(x) @ np.int32(weight))

    def run(rows, **options):
        return ops.quant_matmul(x[:rows], weight, scale, tokens[:rows], None, "float32", **options)

    same_bits(run(130), sums * scale * tokens[:, None])
    same_bits(run(5), (sums * (tokens[:, None] * scale))[:5])
    same_bits(run(5, determinism=3), run(130)[:5])
    assert run(5).tobytes() != run(130)[:5].tobytes()


def test_fixpipe_cuts_a_lone_scale_and_biases_enter_by_type(codes):
    x, weight, scale, _ = codes
    sums, bias = np.int32(x) @ np.int32(weight), np.arange(32, dtype=np.int32) * 1000
    cut = (scale.view(np.uint32) >> 13 << 13).view(np.float32)
    same_bits(
        ops.quant_matmul(x, weight, scale, bias=bias), np.float16(np.float32(sums + bias) * cut)
    )
    late = np.float32(bias)
    same_bits(
        ops.quant_matmul(x, weight, scale, bias=late), np.float16(np.float32(sums) * scale + late)
    )


@pytest.mark.parametrize("dtype", [np.float16, BF16])
def test_quantised_weights_are_rounded_where_the_vendor_rounds(rng, dtype):
    x, weight = rng.normal(size=(4, 64)).astype(dtype), rng.integers(-8, 8, (64, 32), np.int8)
    scale, offset = (rng.normal(size=(2, 32)).astype(dtype) for _ in range(2))
    work = np.float16 if dtype == np.float16 else np.float32
    spread = [np.repeat(part, 32, 0).astype(work) for part in (offset, scale)]
    rounded = ((weight.astype(work) + spread[0]) * spread[1]).astype(dtype)
    out = ops.weight_quant_matmul(x, weight.astype(ml_dtypes.int4), scale, offset, 32)
    same_bits(out, av.matmul(x, rounded).astype(dtype))


def test_few_rows_are_expanded_into_int8_terms(rng, codes):
    x, weight, scale = np.float16(rng.normal(size=(70, 64))), codes[1], np.float16(codes[2])
    offset = np.float16(rng.normal(size=32))
    few = ops.weight_quant_matmul(x[:8], weight, scale, offset)
    many = ops.weight_quant_matmul(x, weight, scale, offset)[:8]
    exact = ops.weight_quant_matmul.exact(x[:8], weight, scale, offset)
    assert np.abs(few - exact).mean() < np.abs(many - exact).mean()
    same_bits(ops.weight_quant_matmul(x[:8], weight, scale, offset, determinism=3), many)


HALF, CODES = np.ones((4, 4), np.float16), np.ones((4, 4), np.int8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.linear(HALF, np.ones((4, 3), np.float16)), "Transpose it"),
        (lambda: ops.linear(HALF, np.float32(HALF)), "must share one"),
        (lambda: ops.linear(CODES, CODES), "quant_matmul"),
        (lambda: ops.linear(HALF, HALF, activation="gleu"), "Choose from"),
        (lambda: ops.linear(HALF, HALF, np.ones(3, np.float16)), "each column"),
        (lambda: ops.linear(HALF, HALF, ranks=5), "from 1 to 4"),
        (lambda: ops.batch_matmul(HALF, HALF[:3]), "leading axes that broadcast"),
        (lambda: ops.quant_matmul(CODES, CODES, np.ones((4, 1))), "each column"),
        (lambda: ops.quant_matmul(CODES, CODES, np.uint64([0x3F800000] * 4)), "packed"),
        (lambda: ops.quant_matmul(HALF, CODES, 1.0), "weight_quant_matmul"),
        (lambda: ops.weight_quant_matmul(HALF, CODES, np.ones((3, 4))), "group_size"),
        (lambda: ops.weight_quant_matmul(HALF, CODES, np.ones((2, 4)), group_size=1), "groups, N"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(av.AscvizError, match=message):
        call()
