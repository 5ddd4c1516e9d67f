from dataclasses import replace

import numpy as np
import pytest

import ascviz as av
from ascviz.dump import dump_text
from yardsticks import diagnose_cases as cases
from yardsticks.diagnose_cases import diagnose

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def normal(rng, m, n, k, dtype="float16", gain=1):
    return tuple(av.cast(gain * rng.normal(size=shape), dtype) for shape in ((m, k), (k, n)))


def positive(rng, m, n, k, dtype="float16"):
    return tuple(av.cast(rng.uniform(0, 1, shape), dtype) for shape in ((m, k), (k, n)))


def blas(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def printed(matrix):
    record = av.Record(matrix.ravel(), desc=0, position="GM", core=0, core_type="AIC", addr=0)
    return av.parse_dump(dump_text(av.Dump([record])))[0]


@pytest.mark.parametrize("seed", range(40))
def test_generated_correct_outputs_are_rounding(seed):
    case = cases.correct(seed)
    result = diagnose(case)
    with np.errstate(over="ignore"):
        golden = np.float64(result.expected.astype(case.out))
    # Row by row, since NumPy 1.26 takes no array for atol where a value is inf or NaN.
    for actual, due, atol in zip(result.actual, golden, result.row_atol.ravel(), strict=True):
        assert np.allclose(actual, due, result.tolerance.rtol, atol, equal_nan=True)
    verdict = "inconclusive" if np.isnan(golden).all() else "rounding"
    assert (result.verdict, result.cause, result.suspect.any()) == (verdict, None, False)


def test_fp32_that_silently_ran_as_hf32(rng):
    a, b = normal(rng, 64, 64, 64, "float32")
    result = av.diagnose(a, b, av.matmul(a, b, av.Kernel(hf32=True)))
    assert result.cause == "narrowed-inputs"
    assert "11 fraction bits" in result.detail


def test_a_proposed_tolerance_ends_a_flaky_test(rng):
    a, b = normal(rng, 16, 128, 64, "float32")
    tolerance = av.diagnose(a, b, av.matmul(a, b)).tolerance
    assert 1e-5 < tolerance.atol < 1e-4
    for _ in range(500):
        a, b = normal(rng, 16, 128, 64, "float32")
        assert np.allclose(av.matmul(a, b), a @ b, tolerance.rtol, tolerance.atol)


def test_inf_that_came_out_as_65504(rng):
    a, b = normal(rng, 32, 32, 256, gain=48)
    saturating = av.Kernel(out_dtype="float16", overflow="saturate")
    clipped, overflowed = av.matmul(a, b, saturating), av.matmul(a, b, av.Kernel(out_dtype="half"))
    result = av.diagnose(a, b, clipped)
    assert result.cause == "saturation"
    assert np.array_equal(result.suspect, np.isinf(overflowed))
    assert av.diagnose(a, b, clipped, saturating).verdict == "rounding"
    assert av.diagnose(a, b, clipped, av.Kernel(chip="910A")).verdict == "rounding"
    assert av.diagnose(a, b, overflowed).verdict == "rounding"
    assert av.diagnose(a, b, overflowed, saturating).cause == "saturation"


def test_overflow_on_the_way_is_not_a_fault_but_nan_from_nowhere_is(rng):
    a, b = normal(rng, 32, 32, 1024, gain=32)
    kirin = av.Kernel(chip="KirinX90")
    assert av.diagnose(a, b, av.matmul(a, b, kirin), kirin).verdict == "rounding"
    clipped = av.matmul(a, b, replace(kirin, overflow="saturate"))
    assert av.diagnose(a, b, clipped, kirin).verdict == "fault"
    actual = blas(a, b)
    actual[3, 5] = np.nan
    result = av.diagnose(a, b, actual)
    assert (result.verdict, np.argwhere(result.suspect).tolist()) == ("fault", [[3, 5]])
    assert "Overflow cannot explain the inf or NaN in 1 output." in result.report


@pytest.mark.parametrize("chip", ["910B", "950PR"])
@pytest.mark.parametrize("mode", ["nearest_even", "nearest_away"])
def test_hf32_is_named_and_is_no_fault_when_asked_for(rng, chip, mode):
    a, b = normal(rng, 48, 48, 1024, "float32")
    actual = av.matmul(a, b, av.Kernel(chip=chip, hf32=mode))
    detail = av.diagnose(a, b, actual).detail
    assert ("950" in detail, "away" in detail) == (chip == "950PR", mode == "nearest_away")
    assert av.diagnose(a, b, actual, av.Kernel(hf32=True)).verdict == "rounding"


def test_faults_under_the_bound_are_found_by_their_pattern(rng):
    a, b = positive(rng, 32, 32, 16384, "float32")
    result = av.diagnose(a, b, av.matmul(a, b, av.Kernel(hf32=True)))
    assert result.score.max() < 1
    assert result.cause == "narrowed-inputs"
    a, b = positive(rng, 48, 48, 2050)
    kirin = av.Kernel(chip="KirinX90")
    assert av.diagnose(a, b, av.matmul(a[:, :2048], b[:2048], kirin), kirin).cause == "k-tail"


def test_one_ulp_in_one_half_precision_output_is_a_fault(rng):
    a, b = normal(rng, 64, 64, 512)
    actual = blas(a, b).astype(np.float16)
    at = np.unravel_index(actual.argmax(), actual.shape)
    actual.view(np.uint16)[at] += 1
    result = av.diagnose(a, b, actual)
    assert (result.cause, result.suspect.sum(), result.suspect[at]) == ("unknown", 1, True)


def test_small_integers_must_be_exact(rng):
    a, b = (np.float16(rng.integers(0, 30, shape)) for shape in ((32, 4096), (4096, 32)))
    actual = blas(a, b)
    actual[1, 2] += 1
    assert np.argwhere(av.diagnose(a, b, actual).suspect).tolist() == [[1, 2]]


def test_suspects_are_named_by_tile_and_core(rng):
    a, b = normal(rng, 128, 128, 96)
    tiling = av.plan(128, 128, 96, cores=4, base_m=32, base_n=32)
    actual = blas(a, b)
    actual[96:, 64:96] = actual[:32, :32]
    tile = av.Kernel(tiling=tiling).resolve(128, 128, 96).schedule.tile_at(96, 64)
    for kernel, cores in ((tiling, tile.cores), (None, ())):
        result = av.diagnose(a, b, actual, kernel)
        assert result.cause == "tile-copy"
        [found] = result.tiles
        assert (found.rows, found.cols, found.cores) == (range(96, 128), range(64, 96), cores)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (av.Kernel(), {"split_k": 1, "group": 16, "k_shift": False}),
        (av.Kernel(split_k=8), {"split_k": 8, "atomic": False}),
        (av.Kernel(arithmetic="sequential"), {"group": 1}),
        (av.Kernel(chip="KirinX90"), {"accumulator": "float16"}),
        (av.Kernel(arithmetic="hopper"), {"align_bits": 25}),
        (av.Kernel(out_dtype="float16", split_k=4), {"split_k": 4}),
        (av.Kernel(tiling=av.plan(96, 96, 4096, cores=4), k_shift=True), {"k_shift": True}),
    ],
)
def test_the_summation_order_is_recovered(rng, kernel, expected):
    a, b = normal(rng, 96, 96, 4096)
    result = av.diagnose(a, b, av.matmul(a, b, kernel, determinism=1))
    assert result.verdict == "rounding"
    assert result.order.matched == 1
    assert {name: getattr(result.order, name) for name in expected} == expected


def test_no_order_stands_out_for_a_stranger(rng):
    a, b = normal(rng, 48, 48, 2048)
    case = cases.Case(a, b, None, np.float32, "pairwise", 1, 0, "")
    assert av.diagnose(a, b, np.float32(case.multiply())).order is None


def test_text_records_and_absent_cells(rng):
    a, b = normal(rng, 32, 48, 64, gain=0.05)
    record = printed(blas(a, b))
    for actual in (record, record.matrix(32, 48)):
        assert av.diagnose(a, b, actual).verdict == "rounding"
        assert av.compare(actual, blas(a, b), standard="exact").passed
    assert "equality cannot be proved" in av.compare(record, blas(a, b)).summary
    assert not av.compare(record, blas(a, b) + np.float32(3e-6), standard="exact").passed
    assert av.diagnose(a, b, printed(blas(a[:, :48], b[:48]))).cause == "k-tail"
    short = av.diagnose(a, b, replace(record, values=record.values[:100]))
    assert (short.verdict, np.isnan(short.score).sum()) == ("inconclusive", 32 * 48 - 100)


def test_where_the_data_cannot_tell(rng):
    a, b = normal(rng, 32, 32, 64, "float32", gain=1e-5)
    assert av.diagnose(a, b, printed(a @ b)).verdict == "inconclusive"
    assert av.diagnose(a, b, np.ma.masked_all((32, 32), np.float32)).verdict == "inconclusive"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_widened_output_is_judged_in_its_own_type(rng, dtype):
    a, b = normal(rng, 32, 32, 256, dtype)
    for wide in (np.float32, np.float64):
        result = av.diagnose(a, b, av.cast(blas(a, b), dtype).astype(wide))
        assert (result.verdict, result.dtype.name) == ("rounding", dtype)


@pytest.mark.parametrize(
    ("dtype", "kernel"),
    [
        ("int8", av.Kernel(out_dtype="float16", fixpipe=av.Fixpipe(np.linspace(0.1, 0.3, 40)))),
        ("int8", av.Kernel(out_dtype="float16", fixpipe=av.Fixpipe(0.1), split_k=4)),
        ("int8", av.Kernel(out_dtype="int8", fixpipe=av.Fixpipe(0.2, 3, relu=True))),
        ("float16", av.Kernel(out_dtype="int8", fixpipe=av.Fixpipe(0.2))),
        ("float16", av.Kernel(fixpipe=av.Fixpipe(relu=True))),
        ("int4", av.Kernel()),
        ("hifloat8", av.Kernel(chip="950PR", out_dtype="hifloat8")),
        ("e5m2", av.Kernel(chip="950PR", out_dtype="e4m3")),
        ("mxfp8", av.Kernel(chip="950PR")),
        ("float16", av.Kernel(schedule="tree")),
        ("float16", av.Kernel(arithmetic="volta")),
    ],
)
def test_other_formats_and_fixpipe(rng, dtype, kernel):
    a, b = 3 * rng.normal(size=(24, 500)), 3 * rng.normal(size=(500, 40))
    outputs = []
    for left in (a, a * (np.arange(500) < 480)):
        if dtype == "mxfp8":
            pair = av.quantize_mx(left, axis=1), av.quantize_mx(b, axis=0)
        else:
            pair = av.cast(left, dtype), av.cast(b, dtype)
        outputs.append((pair, av.matmul(*pair, kernel, seed=0)))
    (pair, good), (_, bad) = outputs
    assert av.diagnose(*pair, good, kernel).verdict == "rounding"
    assert av.diagnose(*pair, bad, kernel).cause == "k-tail"


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 5000), (300, 1, 3), (2, 300, 1)])
def test_tiny_and_thin_shapes(rng, shape):
    a, b = normal(rng, *shape)
    assert av.diagnose(a, b, blas(a, b)).verdict == "rounding"
    assert av.diagnose(a, b, 0 * blas(a, b)).cause == "tile-missing"
    assert av.diagnose(0 * a, b, 0 * blas(a, b)).verdict == "rounding"
    assert av.diagnose(0 * a, b, blas(a, b)).verdict == "fault"


def test_an_illegal_tiling_still_names_the_tiles(rng):
    a, b = normal(rng, 64, 64, 64)
    illegal = replace(av.plan(64, 64, 64), base_k=4096)
    result = av.diagnose(a, b, np.zeros((64, 64), np.float32), illegal)
    assert result.cores
    assert "illegal tiling" in result.report


def test_bad_input(rng):
    a, b = normal(rng, 8, 4, 16)
    c = blas(a, b)
    for arguments, message in [
        ((a, b, c.T), "has shape"),
        ((a, b.T, c), "their K differs"),
        ((np.float64(a), b, c), "float64"),
        ((a, b, "c.npy"), "load_tensor"),
        ((a, b, c, "910B"), "av.Kernel"),
        ((a, b, c, av.plan(16, 16, 16)), "for this shape"),
        ((a, b, c, None, np.zeros(8)), "each column"),
    ]:
        with pytest.raises(av.AscvizError, match=message):
            av.diagnose(*arguments)


@pytest.mark.parametrize(
    ("low", "high", "shape"),
    [(0, 1, (128, 512, 4100)), (1, 10, (1, 1024, 3584)), (1, 10, (32, 128, 11008))],
)
def test_a_short_tail_is_found_under_a_coarse_output(rng, low, high, shape):
    m, n, k = shape
    draw = rng.integers if low else rng.uniform
    a, b = (av.cast(draw(low, high, size), "bfloat16") for size in ((m, k), (k, n)))
    result = av.diagnose(a, b, av.cast(blas(a[:, :-4], b[:-4]), "bfloat16"))
    assert result.cause == "k-tail"
    assert f"the last 4 of {k:,}" in result.detail


def test_errors_that_all_fall_short_are_not_atomic_adds(rng):
    a, b = (av.cast(rng.integers(1, 10, size), "bfloat16") for size in ((32, 11008), (11008, 128)))
    assert av.diagnose(a, b, av.cast(blas(a[:, 16:], b[16:]), "bfloat16")).verdict == "fault"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("k", [128, 1024])
def test_errors_that_whole_lines_share_are_not_atomic_adds(rng, dtype, k):
    a, b = positive(rng, 64, 128, k, dtype)
    good = blas(a, b)
    percent = 0.01 * rng.normal(size=128)
    assert av.diagnose(a, b, av.cast(good + percent * good.mean(), dtype)).cause == "bias"
    for gains in (1 + percent, 1 + percent[:64, None]):
        assert av.diagnose(a, b, av.cast(good * gains, dtype)).verdict == "fault"


@pytest.mark.parametrize("seed", [20, 483, 490, 510, 521, 771, 794, 2000020])
def test_unstated_rounding_of_constants_and_small_integers_is_known_by_its_bits(seed):
    result = diagnose(cases.coarse(seed))
    assert result.verdict == "rounding"


@pytest.mark.parametrize("seed", [200570, 200799])
def test_an_order_that_fits_only_the_sound_outputs_proves_nothing(seed):
    assert diagnose(cases.faulty(seed)).verdict == "fault"
