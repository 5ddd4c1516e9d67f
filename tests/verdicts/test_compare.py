import json
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import ascviz as av
from ascviz.verdicts.compare import STANDARDS


def spoiled(golden, count, change, dtype=np.float32):
    actual = golden.copy()
    actual.flat[:count] += change
    return actual.astype(dtype)


def test_metrics_follow_their_definitions():
    found = av.compare(np.float16([1, 2, 4, -8]), np.array([1, 2.5, 4, -7])).metrics
    assert (found.compared, found.differing, found.non_finite) == (4, 2, 0)
    assert found.max_abs == 1
    assert found.rmse == pytest.approx((1.25 / 4) ** 0.5)
    assert found.mare == pytest.approx(0.2)
    assert found.mere == pytest.approx((0.2 + 1 / 7) / 4)
    assert (found.max_ulp, found.mean_ulp) == (256, 128)
    assert found.cosine == pytest.approx(78 / (85 * 72.25) ** 0.5)
    assert found.balance == 0.5


@pytest.mark.parametrize(
    ("standard", "allowed", "change"),
    [
        ("exact", 0, 1e-6),
        ("dual_hundredth", 100, 0.011),
        ("dual_thousandth", 10, 0.0011),
        ("dual_ten_thousandth", 1, 0.00011),
        ("verify_result", 10, 0.0021),
        ("verify_result_strict", 1, 2e-6),
        ("mixed_tolerance", 100, 0.001),
        ("mixed_tolerance", 0, 0.011),
        ("mere_mare", 0, 0.0013),
        ("mere_mare", 1220, 0.001),
        ("close", 1, 0.00011),
        ("catlass", 0, 0.004),
        ("ulp", 499, 0.001),
    ],
)
def test_each_standard_turns_at_its_limit(standard, allowed, change):
    golden = np.ones((100, 100))
    assert av.compare(spoiled(golden, allowed, change), golden, standard=standard, k=64)
    assert not av.compare(spoiled(golden, allowed + 1, change), golden, standard=standard, k=64)


def test_catlass_loosens_with_k_and_needs_it():
    golden = np.ones(8)
    assert av.compare(spoiled(golden, 1, 0.004), golden, standard="catlass", k=2048)
    with pytest.raises(av.AscvizError, match="needs k="):
        av.compare(golden, golden, standard="catlass")


def test_the_mixed_tolerance_has_a_flat_cap():
    golden = np.full(1000, 64.0)
    for change, passed in ((0.0625, True), (0.125, False)):
        actual = spoiled(golden, 1, change, np.float16)
        assert av.compare(actual, golden, standard="mixed_tolerance").passed == passed


def test_the_dual_standards_give_bfloat16_a_larger_epsilon():
    golden, actual = np.full(8, 2.0**-16), np.zeros(8)
    assert av.compare(av.cast(actual, "bfloat16"), golden, standard="dual_hundredth")
    assert not av.compare(av.cast(actual, "float16"), golden, standard="dual_hundredth")


def test_a_very_good_benchmark_does_not_fail_a_correct_matmul(rng):
    a, b = np.float16(rng.uniform(size=(2, 32, 1024)))
    golden = np.float64(a) @ np.float64(b.T)
    assert av.compare(av.matmul(a, b.T), golden, np.float32(golden), standard="ratio_l1")


def test_ratios_against_a_benchmark(rng):
    golden = rng.uniform(1, 2, 4096)
    drift = rng.normal(0, 1e-4, 4096)
    result = av.compare(np.float32(golden + 1.4 * drift), golden, np.float32(golden + drift))
    assert [result.checks[f"ratio_l{level}"].passed for level in range(3)] == [True, True, False]
    assert result.metrics.rmse / result.benchmark.rmse == pytest.approx(1.4, rel=1e-3)
    assert set(result.checks) == set(STANDARDS) - {"one_code", "catlass"}


def test_small_values_are_counted_apart_from_the_ratios():
    golden = np.r_[np.full(8, 1e-6), np.ones(8)]
    assert av.compare(spoiled(golden, 2, 1e-6), golden, np.float32(golden), standard="ratio_l1")
    assert not av.compare(spoiled(golden, 3, 1e-6), golden, np.float32(golden), standard="ratio_l1")


def test_integers_must_be_equal_unless_one_code_is_asked_for():
    assert av.compare(np.int8([2, 4]), np.array([2.2, 4.0]))
    assert not av.compare(np.int8([1, 5]), np.array([2.2, 4.0]))
    assert av.compare(np.int8([1, 5]), np.array([2.2, 4.0]), standard="one_code")
    assert not av.compare(np.int8([1, 5]), np.int8([3, 5]), standard="one_code")
    assert not av.compare(np.int32([2**30 + 1]), np.int64([2**30]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "e4m3", "e5m2", "hifloat8"])
def test_a_rounded_golden_passes(rng, dtype):
    golden = rng.normal(size=(32, 48))
    result = av.compare(av.cast(golden, dtype), golden)
    assert result.passed
    assert result.metrics.differing == 0
    assert result.metrics.max_ulp <= 0.5


def test_inf_and_nan_must_be_in_the_same_places():
    golden = np.r_[np.inf, np.nan, 1e6, np.ones(2000)]
    actual = av.cast(golden, "float16")
    assert av.compare(actual, golden).metrics.differing == 0
    actual[:4] = -np.inf, 0, 65504, np.nan
    result = av.compare(actual, golden)
    assert result.metrics.non_finite == 3
    assert not any(
        result.checks[name].passed for name in ("mixed_tolerance", "mere_mare", "cosine")
    )
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["worst"][0] == {
        "index": [0], "actual": "-inf", "golden": "inf", "error": "inf", "ulp": "inf", "cores": [],
    }  # fmt: skip


@pytest.mark.parametrize("standard", [None, "mixed_tolerance"])
def test_a_pass_has_seen_every_cell(standard):
    actual = np.ma.masked_equal(np.array([1, 0, 3, 4], ml_dtypes.bfloat16), 0)
    golden = np.array([[1.0, 2], [3, 4]])
    result = av.compare(actual, golden, standard=standard)
    assert (result.outcome, bool(result), result.to_dict()["passed"]) == (
        "inconclusive",
        False,
        False,
    )
    assert "only 3 of 4 cells" in repr(result)
    assert np.isnan(result.error[0, 1])
    assert av.compare(actual, golden, standard=standard, partial=True)
    assert av.compare(actual, golden + 1, standard=standard).outcome == "fail"


def test_the_worst_come_first_with_their_cores():
    blocks = [
        av.Block(range(i * 16, i * 16 + 16), range(8), av.Partial(range(4), core=i)) for i in (0, 1)
    ]
    actual = np.zeros((32, 8), np.float32)
    actual[20, 3], actual[2, 1] = 5, -2
    worst = av.compare(actual, np.zeros((32, 8)), tiling=av.Schedule(32, 8, 4, blocks)).worst
    assert [(x.index, x.error, x.cores) for x in worst] == [((20, 3), 5, (1,)), ((2, 1), 2, (0,))]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((np.ones((2, 3)), np.ones((3, 2))), {}, "has shape"),
        ((np.ones(0), np.ones(0)), {}, "nothing to compare"),
        (("out.bin", np.ones(2)), {}, "load_tensor"),
        (([[1], [1, 2]], np.ones(2)), {}, "must be a NumPy array"),
        ((np.ones(2), np.ones(2)), {"standard": "dual"}, "dual_thousandth"),
        ((np.ones(2), np.ones(2)), {"tiling": "x"}, "must be a Tiling"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(av.AscvizError, match=message):
        av.compare(*arguments, **options)


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_non_finite_benchmark_excuses_nothing(rng, special):
    golden = rng.normal(size=256)
    benchmark = spoiled(golden, 1, special)
    assert not av.compare(np.zeros(256, np.float32), golden, benchmark)
    assert av.compare(np.float32(golden), golden, benchmark)


def test_integers_that_float64_would_merge_are_refused():
    with pytest.raises(av.AscvizError, match="array_equal"):
        av.compare(np.int64([2**60 + 1]), np.int64([2**60]))


def test_a_shaped_tile_is_not_laid_along_the_first_rows(rng):
    golden = rng.normal(size=(64, 64))
    tile = av.Record(np.float32(golden[:16, :16]).ravel(), position="UB", shape=(16, 16))
    with pytest.raises(av.AscvizError, match=r"tile of shape \(16, 16\)"):
        av.compare(tile, golden)
    assert av.compare(
        av.Record(np.float32(golden[:4]).ravel(), shape=(4, 64)), golden, partial=True
    )


def test_blocks_add_up_to_the_whole(rng):
    golden = rng.normal(size=(300, 333))
    actual = np.float32(golden + rng.normal(0, 1e-3, golden.shape))
    errors = np.abs(actual - golden)
    for shape in (golden.shape, -1):
        result = av.compare(actual.reshape(shape), golden.reshape(shape))
        assert np.array_equal(result.error.ravel(), errors.ravel())
        assert result.metrics.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
        assert [x.error for x in result.worst] == sorted(errors.flat, reverse=True)[:10]


@pytest.mark.parametrize("shape", [(512, 2048), (2**20,), (2**20, 1)])
def test_memory_stays_under_16_bytes_for_each_output(rng, shape):
    golden = rng.normal(size=shape)
    actual = av.cast(golden, "bfloat16")
    tracemalloc.start()
    assert av.compare(actual, golden)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * golden.size


def test_a_reused_buffer_does_not_change_the_result():
    actual, golden = np.ones(4, np.float32), np.ones(4)
    result = av.compare(actual, golden)
    actual[:], golden[:] = 5, 7
    assert not result.error.any()


def test_a_fractal_record_is_never_read_in_row_order(rng):
    golden = np.float32(rng.normal(size=(32, 32)))
    fractals = np.concatenate([golden[:, :16], golden[:, 16:]]).ravel()
    record = av.Record(fractals, position="L0C")
    with pytest.raises(av.AscvizError, match="ND and NZ"):
        av.compare(record, golden.ravel())
    for pair in ((record, golden), (record, record), (record.values, fractals)):
        assert av.compare(*pair, standard="exact").passed
