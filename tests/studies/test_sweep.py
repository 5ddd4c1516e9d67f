import hashlib
import math

import numpy as np
import pytest

import ascviz as av
from ascviz.studies.sweep import quantize
from ascviz.studies.sweep.grid import INPUTS
from ascviz.studies.sweep.measuring import SweepProblem


@pytest.fixture
def operands(rng):
    return rng.standard_normal((24, 512)), rng.standard_normal((512, 20)) / 23


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_every_input_format_is_swept_with_the_error_that_its_precision_predicts(operands):
    result = av.sweep(*operands, chip=["910B", "950", "310P"])
    assert {point.status for point in result} == {"done"}
    errors = {point.dtype: point.error for point in result}
    assert set(errors) == set(INPUTS)
    # Rounding to p fraction bits has a relative RMS error of 0.21 / 2^p, and both sides add.
    for dtype, bits in {"float16": 10, "bfloat16": 7, "float8_e4m3fn": 3, "float8_e5m2": 2}.items():
        assert errors[dtype] == pytest.approx(0.3 * 2.0**-bits, rel=0.15)
    assert errors["hifloat8"] == pytest.approx(errors["float8_e4m3fn"], rel=0.15)
    assert errors["int4"] / errors["int8"] == pytest.approx(127 / 7, rel=0.15)
    assert errors["float32"] < 1e-6 < errors["uint8"] < errors["int8"] < errors["mxfp8"] < 0.06
    assert errors["mxfp8"] < errors["mxfp4"] < 0.2
    eleven_bits, ten_bits = result.select(dtype="hf32").select(chip=["910B", "950"])
    assert ten_bits.error / eleven_bits.error == pytest.approx(2, rel=0.15)


def test_figures_are_those_of_the_public_functions(operands):
    a, b = operands
    (point,) = av.sweep(a, b, dtype="fp16", out_dtype="fp16", split_k=4, k=256, seed=5)
    low = a[:, :256].astype(np.float16), b[:256].astype(np.float16)
    c = av.matmul(*low, av.Kernel(out_dtype="float16", split_k=4), seed=5)
    exact, ideal = a[:, :256] @ b[:256], low[0].astype(float) @ low[1].astype(float)
    assert point.digest == hashlib.sha256(c.tobytes()).hexdigest()[:16]
    assert point.error == pytest.approx(rms(c - exact) / rms(exact))
    assert point.input_error == pytest.approx(rms(ideal - exact) / rms(exact))
    assert point.output_error == pytest.approx(rms(ideal.astype(np.float16) - ideal) / rms(exact))
    parts = point.input_error, point.accumulation_error, point.output_error
    assert math.hypot(*parts) == pytest.approx(point.error, rel=0.1)
    assert point.time_us == av.estimate(av.plan(24, 20, 256, out_dtype="fp16", split_k=4)).total_us
    checks = av.compare(c, exact, k=256).checks
    assert point.passes == {name: checks[name].passed for name in point.passes}


@pytest.mark.parametrize(("chip", "dtype"), [("910B", "int8"), ("950", "int8"), ("950", "fp8")])
def test_scaled_formats_run_as_quant_matmul(operands, chip, dtype):
    arguments = quantize(*operands, dtype).for_quant_matmul()
    for point in av.sweep(*operands, chip=chip, dtype=dtype, out_dtype="fp32", determinism=[0, 3]):
        settings = {"kernel": point.kernel, "determinism": point.determinism}
        y = av.ops.quant_matmul(*arguments, out_dtype="float32", **settings)
        assert point.digest == hashlib.sha256(y.tobytes()).hexdigest()[:16]


def test_each_source_of_error_can_dominate(operands):
    a, b = (x.astype(np.float16) for x in operands)
    assert av.sweep(a, b, dtype="bfloat16")[0].dominant == "input"
    assert av.sweep(a, b, dtype="float16", out_dtype="bfloat16")[0].dominant == "output"
    short, long = av.sweep(a, b, dtype="float16", chip="KirinX90", k=[64, 512])
    assert (long.dominant, long.input_error) == ("accumulation", 0)
    assert long.accumulation_error > 2 * short.accumulation_error


def test_int8_is_symmetric_with_a_scale_for_each_row_and_column():
    a, b = np.array([[254.0, -100, 1], [0, 0, 0]]), np.array([[0.5], [-1.27], [0.01]])
    inputs = quantize(a, b, "int8")
    assert inputs.a.tolist() == [[127, -50, 0], [0, 0, 0]]
    assert inputs.b.ravel().tolist() == [50, -127, 1]
    assert inputs.restore(av.matmul(inputs.a, inputs.b)).ravel() == pytest.approx([254, 0])


def test_uint8_takes_its_zero_points_out_again():
    a, b = np.array([[-55.0, 200, 3]]), np.array([[-200.0], [55], [7]])
    inputs = quantize(a, b, "uint8")
    assert inputs.a.tolist() == [[0, 255, 58]]
    assert inputs.restore(av.matmul(inputs.a, inputs.b, av.Kernel("310P"))) == a @ b


def test_finer_scaling_saves_small_rows(operands):
    a, b = operands
    a[0] *= 100
    errors = [
        av.sweep(a, b, dtype="int8", scaling=x)[0].error for x in ("channel", "tensor", "none")
    ]
    assert errors[0] < errors[1] / 2 < errors[2] / 10


@pytest.mark.parametrize("dtype", ["int8", "float8_e4m3fn", "hifloat8", "mxfp4", "bfloat16"])
def test_operands_already_in_the_format_lose_nothing(operands, dtype):
    inputs = quantize(*operands, dtype)
    result = av.sweep(inputs.a, inputs.b, chip="950", dtype=[dtype, "float32"], k=[100, 512])
    assert [point.input_error for point in result] == [0] * 4


def test_torch_weights_are_taken(operands):
    torch = pytest.importorskip("torch")
    a, b = (x.astype(np.float32) for x in operands)
    weight = torch.nn.Parameter(torch.tensor(b.T.copy()))
    found = av.sweep(torch.tensor(a), weight.T, dtype="int8")
    assert found[0].digest == av.sweep(a, b, dtype="int8")[0].digest


def test_overflow_meets_no_standard_and_names_its_stage():
    a = np.full((2, 64), 300.0)
    a[:, 32:] = -299
    b = np.full((64, 2), 30.0)
    (point,) = av.sweep(a, b, dtype="float16", chip="KirinX90")
    assert (point.error, point.dominant, point.non_finite) == (math.inf, "accumulation", 4)
    (point,) = av.sweep(a * 1e3, b, dtype="float16")
    assert (point.error, point.dominant) == (math.inf, "input")
    assert not any(point.passes.values())


def test_the_table_has_a_row_for_each_combination_and_says_why_some_cannot_run(operands):
    result = av.sweep(
        *operands, dtype=["half", np.float16, "fp8"], chip=["910B", "950"], split_k=np.array([1, 2])
    )
    frame = result.to_pandas()
    assert len(frame) == 8
    refused = frame[frame.status == "refused"]
    assert set(zip(refused.dtype, refused.chip, strict=True)) == {("float8_e4m3fn", "Ascend910B1")}
    assert refused.reason.str.contains("has no float8_e4m3fn").all()
    assert frame.error.dtype == float
    assert frame.passes_mixed_tolerance.tolist() == (frame.dtype == "float16").tolist()
    assert "2 of 8 points cannot run" in result.summary


def test_cheapest_is_the_fastest_real_point_that_passes_at_the_whole_k(rng):
    a, b = rng.standard_normal((2, 256, 256)) / 16
    result = av.sweep(a, b, accumulator=[None, "float16"], k="auto")
    assert sorted({point.k for point in result}) == [32, 64, 256]
    real = [point for point in result if point.k == 256 and point.accumulator != "float16"]
    assert [point.what_if for point in result] == [x.accumulator == "float16" for x in result]
    for limit, dtype in ((1, "int4"), (0.02, "int8"), (1e-5, "float32")):
        best = result.cheapest(limit)
        assert (best.dtype, best.k) == (dtype, 256)
        assert best.time_us == min(point.time_us for point in real if point.row_error <= limit)
    assert result.cheapest(1e-12) is None
    assert "none of the swept points" in result.verdict(1e-12)
    assert result.cheapest("dual_thousandth").dtype == "float32"
    for point in result.front():
        better = [x for x in real if x.row_error < point.row_error * 0.99]
        assert not any(x.time_us <= point.time_us for x in better)


@pytest.mark.parametrize("scale", [1, 1e-3, 1e-9])
def test_small_operands_do_not_make_a_narrow_format_pass(operands, scale):
    a, b = operands
    result = av.sweep(a * scale, b, dtype=["int4", "int8", "bfloat16", "float32"])
    assert result
    assert result.cheapest().dtype == "float32"


def test_large_tokens_do_not_hide_the_damage_to_the_others(operands):
    a, b = operands
    a[0] *= 1000
    result = av.sweep(a, b, dtype="int8", scaling="tensor", standard=0.05)
    assert result[0].error < 0.05 < 0.9 < result[0].row_error
    assert (result.outcome, result.cheapest("row_scaled")) == ("fail", None)


def test_a_selection_speaks_only_of_its_own_points(operands):
    result = av.sweep(*operands, chip="950", dtype=["float16", "mxfp4"])
    assert result
    assert not result.select(dtype="mxfp4")
    assert "none of the selected points meets" in repr(result.select(dtype="mxfp4"))


def test_chips_without_timings_are_ranked_apart(operands):
    result = av.sweep(*operands, dtype="int8", chip=["KirinX90", "910B"], standard=0.1)
    assert list(result.rivals()) == ["", "KirinX90"]
    assert result.cheapest().chip == "Ascend910B1"
    assert math.isnan(result.select(chip="kirin x90").cheapest().time_us)
    assert "cycles" in result.summary


@pytest.fixture
def measured(monkeypatch):
    """The formats that were measured. Set `.raises[dtype]` to make one raise."""

    class Log(list):
        raises = None

    log, measure = Log(), SweepProblem.measure
    log.raises = {}

    def logged(problem, run):
        if run.trial.dtype.name in log.raises:
            raise log.raises[run.trial.dtype.name]
        log.append(run.trial.dtype.name)
        return measure(problem, run)

    monkeypatch.setattr(SweepProblem, "measure", logged)
    return log


def test_points_with_the_same_sums_run_once(operands, measured):
    grid = {"dtype": "float16", "out_dtype": "float16", "split_k": [1, 8], "determinism": range(4)}
    result = av.sweep(*operands, **grid, chip=["910B1", "910B4"])
    assert len(result) == 16
    assert len(measured) <= 4
    for point in result:
        inputs = quantize(*operands, "float16")
        c = av.matmul(inputs.a, inputs.b, point.kernel, determinism=point.determinism, seed=0)
        assert point.digest == hashlib.sha256(c.tobytes()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("error", "statuses"),
    [
        (KeyboardInterrupt(), ["done", "pending", "pending"]),
        (MemoryError("no room"), ["done", "failed", "done"]),
    ],
)
def test_finished_points_are_kept_and_not_run_again(operands, measured, error, statuses):
    dtypes = ["bfloat16", "float16", "int8"]
    measured.raises["float16"] = error
    with pytest.warns(av.AscvizWarning, match="incomplete"):
        partial = av.sweep(*operands, dtype=dtypes)
    assert [point.status for point in partial] == statuses
    assert (partial.outcome, bool(partial)) == ("inconclusive", False)
    assert partial.interrupted == ("pending" in statuses)
    assert ("Interrupted" if partial.interrupted else "MemoryError: no room") in partial.summary
    measured.raises.clear()
    whole = av.sweep(*operands, dtype=dtypes, resume=partial)
    assert sorted(measured) == dtypes
    assert whole.rows() == av.sweep(*operands, dtype=dtypes).rows()
    with pytest.raises(av.AscvizError, match="same operands"):
        av.sweep(operands[0] * 2, operands[1], resume=partial)


def test_long_sweeps_show_progress(operands, monkeypatch, capsys):
    monkeypatch.setattr("ascviz.progress.QUIET_SECONDS", 0)
    av.sweep(*operands, dtype=["float16", "int8"])
    assert "Sweeping" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"dtype": "float64"}, "No Cube takes"),
        ({"dtype": "flaot16"}, "not known"),
        ({"dtype": []}, "is empty"),
        ({"dtype": "fp8"}, "No point of this sweep can run.*has no float8"),
        ({"chip": ["910B", "A100"]}, "not known"),
        ({"k": 513}, "from 1 to 512"),
        ({"split_k": [1, 0]}, "split_k"),
        ({"split_k": range(1, 10**12)}, "the limit is 10,000"),
        ({"determinism": 4}, "determinism"),
        ({"accumulator": "int8"}, "accumulator"),
        ({"out_dtype": "int8"}, "out_dtype cannot"),
        ({"standard": "ratio_l1"}, "mixed_tolerance"),
        ({"standard": math.nan}, "mixed_tolerance"),
        ({"limits": "int8"}, "limits"),
        ({"scaling": "row"}, "channel"),
        ({"executor": 4}, "executor"),
        ({"kernel": av.Kernel(fixpipe=av.Fixpipe(relu=True))}, "fixpipe"),
    ],
)
def test_bad_settings_are_named(operands, keywords, message):
    with pytest.raises(av.AscvizError, match=message):
        av.sweep(*operands, **keywords)


def test_bad_operands_are_named(operands):
    a, b = operands
    for left, right, message in (
        (a, b.T, "b.T"),
        (a[0], b, "must be a matrix"),
        (a, b * np.inf, "inf"),
    ):
        with pytest.raises(av.AscvizError, match=message):
            av.sweep(left, right)
