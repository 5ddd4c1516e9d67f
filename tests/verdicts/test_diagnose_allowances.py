"""A pass is earned: by every output, under no more rounding than the kernel can have."""

import json
import tracemalloc

import numpy as np
import pytest

import ascviz as av
from ascviz.verdicts.diagnose import diagnose_product

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def normal(rng, m, n, k, dtype="float16"):
    return tuple(av.cast(rng.normal(size=shape), dtype) for shape in ((m, k), (k, n)))


def blas(a, b):
    return np.float32(a) @ np.float32(b)


def carried(a, b, step, dtype):
    total = av.cast(np.zeros((len(a), b.shape[1])), dtype)
    for k in range(0, len(b), step):
        total = av.cast(np.float32(total) + blas(a[:, k : k + step], b[k : k + step]), dtype)
    return total


def test_only_a_pass_is_true(rng):
    a, b = normal(rng, 32, 32, 64)
    good, zeros = av.diagnose(a, b, blas(a, b)), av.diagnose(a, b, 0 * blas(a, b))
    assert (bool(good), bool(zeros), zeros.outcome) == (True, False, "fail")
    assert "tile-missing" in repr(zeros)
    assert json.loads(json.dumps(zeros.to_dict(), allow_nan=False))["suspects"] == 32 * 32
    one = np.ma.MaskedArray(blas(a, b), np.arange(32 * 32) != 5)
    assert av.diagnose(a, b, one).verdict == "inconclusive"
    assert av.diagnose(a, b, one, partial=True)
    assert not av.diagnose(a, b, one + 1, partial=True)


@pytest.mark.parametrize("chip", [None, "910B", "KirinX90"])
def test_ones_sum_exactly_on_every_chip(chip):
    ones = np.ones((32, 4096), np.float16)
    results = {
        value: av.diagnose(ones, ones.T, np.full((32, 32), value, np.float16), av.Kernel(chip))
        for value in (4096, 4080, 2048)
    }
    assert [x.verdict for x in results.values()] == ["rounding", "fault", "fault"]
    assert results[2048].cause == "narrow-accumulator"


@pytest.mark.parametrize(("k", "chip"), [(4096, "910B"), (1024, "910B"), (1024, None)])
def test_sums_carried_through_bfloat16_are_a_fault(rng, k, chip):
    a, b = normal(rng, 48, 64, k, "bfloat16")
    actual = carried(a, b, 64, "bfloat16")
    for output in (actual, np.float32(actual)):
        result = av.diagnose(a, b, output, av.Kernel(chip))
        assert result.cause == "narrow-accumulator"
        assert "bfloat16 after every 64 K indices" in result.detail


def test_a_narrow_accumulator_and_a_second_fault_are_both_named(rng):
    a, b = normal(rng, 64, 64, 2048, "bfloat16")
    actual = carried(a, b, 128, "bfloat16")
    actual[48:, :16] = 0
    causes = [found.cause for found in av.diagnose(a, b, actual).explanations]
    assert causes == ["narrow-accumulator", "tile-missing"]


def test_atomic_adds_are_allowed_only_where_the_kernel_leaves_them_open(rng):
    a, b = normal(rng, 64, 64, 2048)
    actual = av.matmul(a, b, av.Kernel(out_dtype="float16", split_k=16), seed=1)
    assert "by atomic adds" in av.diagnose(a, b, actual, av.Kernel("910B")).assumed[0]
    assert av.diagnose(a, b, actual, av.Kernel("910B", split_k=16)).assumed == ()
    assert av.diagnose(a, b, actual, av.Kernel("910B", split_k=1)).cause == "narrow-accumulator"
    assert av.diagnose(a, b, actual, av.Kernel("910B"), determinism=1).verdict == "fault"
    actual[:16, 16:32] = 0
    [tile] = av.diagnose(a, b, actual).tiles
    assert (tile.rows, tile.cols) == (range(16), range(16, 32))


def test_garbage_does_not_widen_the_bound(rng):
    a, b = normal(rng, 96, 128, 256)
    actual = np.float16(16 * rng.normal(size=(96, 128)))
    actual[:32, :64] = blas(a, b)[:32, :64]
    result = av.diagnose(a, b, actual)
    assert (result.verdict, result.assumed) == ("fault", ())
    assert result.suspect.sum() > 0.999 * (96 * 128 - 32 * 64)
    assert not result.suspect[:32, :64].any()


@pytest.mark.parametrize("slip", ["lost index", "swapped indices", "one tile", "one row", "gain"])
def test_faults_as_small_as_atomic_adds_do_not_pass_for_them(rng, slip):
    a, b = normal(rng, 64, 64, 4096, "bfloat16")
    actual, noise = blas(a, b), rng.normal(size=(64, 64))
    if slip == "lost index":
        actual -= blas(a[:, 77:78], b[77:78])
    elif slip == "swapped indices":
        actual += blas(a[:, [8, 7]], b[7:9]) - blas(a[:, 7:9], b[7:9])
    elif slip == "gain":
        actual *= 1.012
    else:
        place = np.s_[:16, :16] if slip == "one tile" else np.s_[40]
        actual[place] += noise[place]
    assert av.diagnose(a, b, av.cast(actual, "bfloat16")).verdict == "fault"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize(("value", "k", "split"), [(0.1, 4096, 8), (0.37, 1000, 5), (1, 3000, 20)])
def test_split_k_on_constant_data_is_no_fault(dtype, value, k, split):
    a = av.cast(np.full((32, k), value), dtype)
    kernel = av.Kernel(out_dtype=dtype, split_k=split)
    actual = av.matmul(a, a.T, kernel, seed=0)
    assert av.diagnose(a, a.T, actual, kernel)
    assert av.diagnose(a, a.T, actual).verdict != "fault"


def test_a_widened_output_of_ones_could_also_have_lost_a_term():
    ones = av.cast(np.ones((16, 257)), "bfloat16")
    actual = np.full((16, 16), 256, np.float32)
    assert av.diagnose(ones, ones.T, actual).verdict == "inconclusive"
    assert av.diagnose(ones, ones.T, actual, av.Kernel(out_dtype="bfloat16"))


def test_a_bias_may_be_added_to_a_subnormal_product(rng):
    a, b = (np.float16(1e-3 * x) for x in normal(rng, 64, 64, 64))
    bias = np.float16(1e-4 * rng.normal(size=64))
    assert av.diagnose(a, b, np.float16(blas(a, b)) + bias, bias=bias).assumed == ()
    assert av.diagnose(a, b, np.float16(blas(a, b)) + bias, bias=bias)


def test_a_conversion_that_truncates_is_rounding(rng):
    a, b = normal(rng, 32, 32, 256, "bfloat16")
    truncated = av.cast((blas(a, b).view(np.uint32) >> 16 << 16).view(np.float32), "bfloat16")
    assert av.diagnose(a, b, truncated).assumed == ("a conversion to bfloat16 that truncates",)


@pytest.mark.parametrize("gain", [1e-30, 1e-3, 1e30])
def test_the_verdict_holds_row_by_row_at_any_scale(rng, gain):
    a, b = rng.normal(size=(32, 256)) * gain, av.cast(rng.normal(size=(256, 64)), "bfloat16")
    a[[0, 9]] *= 6000
    a = av.cast(a, "bfloat16")
    actual = blas(a, b)
    result = av.diagnose(a, b, av.cast(actual, "bfloat16"))
    assert result
    assert result.tolerance.atol < 2e-4 * gain
    assert result.tolerance.outlier_rows == (0, 9)
    golden = np.float64(a) @ np.float64(b)
    assert np.allclose(result.actual, golden, result.tolerance.rtol, result.row_atol)
    actual[5] *= 1.02
    result = av.diagnose(a, b, av.cast(actual, "bfloat16"))
    assert np.flatnonzero(result.suspect.any(axis=1)).tolist() == [5]
    assert "in row 5" in result.summary


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((3, 20, 64), (3, 64, 24)),
        ((2, 1, 20, 64), (3, 64, 24)),
        ((2, 5, 64), (64, 24)),
        ((64,), (3, 64, 24)),
        ((3, 20, 64), (64,)),
        ((64,), (64,)),
    ],
)
def test_shapes_as_np_matmul(rng, first, second):
    a, b = np.float16(rng.normal(size=first)), np.float16(rng.normal(size=second))
    actual = np.array(blas(a, b))
    result = av.diagnose(a, b, actual)
    assert result
    assert np.allclose(result.expected, actual, result.tolerance.rtol, result.row_atol)
    assert result.bound.shape == result.score.shape == actual.shape
    actual.flat[-1] += 1
    assert np.flatnonzero(av.diagnose(a, b, actual).suspect).tolist() == [actual.size - 1]


def test_one_tiling_serves_each_batch(rng):
    a, b = np.float16(rng.normal(size=(2, 3, 64, 64)))
    tiling, actual = av.plan(64, 64, 64, cores=4, base_m=32, base_n=32), blas(a, b)
    assert av.diagnose(a, b, actual, tiling).order
    actual[2, 32:, :32] = 0
    [tile] = av.diagnose(a, b, actual, tiling).tiles
    assert (tile.rows, tile.cols, len(tile.cores)) == (range(160, 192), range(32), 1)


def test_an_epilogue_passes_only_as_stated(rng):
    a, b = (np.int8(rng.integers(-127, 128, shape)) for shape in ((48, 256), (256, 48)))
    scale, tokens, bias = np.float32(rng.uniform(0.002, 0.004, (3, 48)))
    given = blas(a, b) * scale * tokens[:, None] + 300 * bias
    actual = np.float16(given / (1 + np.exp(-given)))
    stated = {"bias": 300 * bias, "scale": scale, "pertoken_scale": tokens, "activation": "silu"}
    assert av.diagnose(a, b, actual, **stated)
    for change in ({"activation": "gelu"}, {"scale": tokens}, {"bias": None}):
        assert av.diagnose(a, b, actual, **stated | change).verdict == "fault"
    with pytest.raises(av.AscvizError, match="one value for each column"):
        av.diagnose(a, b, actual, scale=scale[:, None])


def test_rows_of_no_group_are_not_judged(rng):
    a, b = np.float16(rng.normal(size=(6, 64))), np.float16(rng.normal(size=(3, 64, 32)))
    owners = np.array([2, 2, 0, 0, -1, -1])
    actual = np.stack([blas(row, b[owner]) for row, owner in zip(a, owners, strict=True)])
    actual[4:] = np.nan
    result = diagnose_product(a, b, actual, b_of_row=owners)
    assert (bool(result), result.present, result.due) == (True, 128, 128)
    assert diagnose_product(a, b, actual, b_of_row=owners.clip(0)).verdict == "fault"
    assert diagnose_product(a, b, actual, b_of_row=np.full(6, -1)).verdict == "inconclusive"


def test_the_result_outlives_the_output_buffer(rng):
    a, b = normal(rng, 16, 16, 32)
    actual = blas(a, b)
    result = av.diagnose(a, b, actual)
    actual[:] = 0
    assert np.array_equal(result.actual, blas(a, b))


def test_pytorch_and_numpy_pass_for_every_matmul_operator():
    pytest.importorskip("torch")
    from yardsticks.correct_outputs import correct_output

    for seed in range(60):
        output = correct_output(seed, [])
        assert output.diagnose(actual=output.actual), output.label


def test_memory_stays_under_16_bytes_an_output(rng):
    a, b = normal(rng, 1024, 2048, 64)
    actual = np.float16(blas(a, b))
    tracemalloc.start()
    assert av.diagnose(a, b, actual)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * actual.size


@pytest.mark.parametrize("shape", [(1, 256, 1024), (8, 48, 1024), (200, 1, 512)])
def test_errors_of_the_size_of_atomic_adds_need_their_bits_too(rng, shape):
    a, b = normal(rng, *shape)
    exact = blas(a, b)
    noisy = np.float16(exact + rng.normal(size=exact.shape) * exact.std() * 2**-12)
    assert av.diagnose(a, b, noisy).verdict == "inconclusive"
    assert av.diagnose(a, b, av.matmul(a, b, av.Kernel(out_dtype="float16", split_k=4), seed=1))


def test_float32_that_fits_another_type_than_the_operands_is_no_pass(rng):
    for dtype in ("float32", "float16"):
        a, b = normal(rng, 16, 24, 64, dtype)
        coarse = np.float32(av.cast(blas(a, b), "bfloat16"))
        assert av.diagnose(a, b, coarse).verdict == "inconclusive"
    assert "in bfloat16" in av.diagnose(a, b, coarse, av.Kernel(out_dtype="bfloat16")).detail


def test_results_that_underflow_are_no_pass(rng):
    a, b = (x * np.float16(1e-5) for x in normal(rng, 16, 24, 64))
    assert av.diagnose(a, b, np.float16(blas(a, b))).verdict == "inconclusive"
    assert av.diagnose(a, b, blas(a, b))
