import json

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


def test_the_cap_gives_way_to_32_ulp():
    golden = np.full(1000, 1024.0)
    assert av.compare(spoiled(golden, 1, 32, np.float16), golden)
    assert not av.compare(spoiled(golden, 1, 33, np.float16), golden)


def test_ratios_against_a_benchmark(rng):
    golden = rng.uniform(1, 2, 4096)
    drift = rng.normal(0, 1e-4, 4096)
    result = av.compare(np.float32(golden + 1.4 * drift), golden, np.float32(golden + drift))
    assert result.standard == "ratio_l1"
    assert [result.checks[f"ratio_l{level}"].passed for level in range(3)] == [True, True, False]
    assert result.metrics.rmse / result.benchmark.rmse == pytest.approx(1.4, rel=1e-3)
    assert set(result.checks) == set(STANDARDS) - {"one_code", "catlass"}


def test_small_values_are_counted_apart_from_the_ratios():
    golden = np.r_[np.full(8, 1e-6), np.ones(8)]
    assert av.compare(spoiled(golden, 2, 1e-6), golden, np.float32(golden))
    assert not av.compare(spoiled(golden, 3, 1e-6), golden, np.float32(golden))


def test_integers_and_codes():
    assert av.compare(np.int8([1, 5]), np.array([2.2, 4.0])).standard == "one_code"
    assert av.compare(np.int8([1, 5]), np.array([2.2, 4.0]))
    assert not av.compare(np.int8([1, 5]), np.int8([3, 5]))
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


def test_absent_cells_are_left_out():
    actual = np.ma.masked_equal(np.array([1, 0, 3, 4], ml_dtypes.bfloat16), 0)
    result = av.compare(actual, np.array([[1.0, 2], [3, 4]]))
    assert result.passed
    assert np.isnan(result.error[0, 1])
    assert "1 of 4 cells are absent" in result.summary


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
    assert av.compare(av.Record(np.float32(golden[:4]).ravel(), shape=(4, 64)), golden)


def test_a_widened_output_is_pointed_out(rng):
    golden = rng.normal(size=256)
    widened = golden.astype(ml_dtypes.bfloat16).astype(np.float32)
    assert 'dtype="bfloat16"' in av.compare(widened, golden).summary
    assert av.compare(widened, golden, dtype="bfloat16").notes == ()


def test_a_fractal_record_is_never_read_in_row_order(rng):
    golden = np.float32(rng.normal(size=(32, 32)))
    fractals = np.concatenate([golden[:, :16], golden[:, 16:]]).ravel()
    record = av.Record(fractals, position="L0C")
    with pytest.raises(av.AscvizError, match="ND and NZ"):
        av.compare(record, golden.ravel())
    for pair in ((record, golden), (record, record), (record.values, fractals)):
        assert av.compare(*pair, standard="exact").passed
