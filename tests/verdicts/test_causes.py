"""Each slip is made here with NumPy. The diagnosis must name it, with its numbers."""

import json
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16

import ascviz as av
from ascviz.activations import ACTIVATIONS
from ascviz.plots.dispatch import picture
from ascviz.verdicts.causes import CAUSES, Maps, Origin
from ascviz.verdicts.diagnose import diagnose_product
from yardsticks import diagnose_cases as cases
from yardsticks.mutants.trials import trials

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

M, N, K = 64, 96, 330


def operands(kind="normal", m=M, n=N, k=K):
    """As float32, holding float16 values."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(m, k)), rng.normal(size=(k, n))
    if kind == "positive":
        a, b = np.abs(a), np.abs(b)
    if kind == "outliers":
        a = 0.3 * a + rng.normal(size=(m, 4)) @ rng.normal(size=(4, k))
        a[:, 7::50] *= 40
        a[0, 100] = 20_000
        b *= 0.05
    return np.float32(np.float16(a)), np.float32(np.float16(b))


def diagnose(a, b, actual, out=np.float16, **stated):
    return av.diagnose(a.astype(np.float16), b.astype(np.float16), actual.astype(out), **stated)


def found(result):
    return {x.cause: x.detail for x in result.explanations}


def read(matrix, pitch=None, start=0):
    rows, cols = np.indices(matrix.shape)
    return matrix.take(
        start + rows * (matrix.shape[1] if pitch is None else pitch) + cols, mode="wrap"
    )


def in_a_tile(good, bad):
    mixed = good.copy()
    mixed[32:, :48] = bad[32:, :48]
    return mixed


def stale_chunk(a, b):
    return a @ b + (a[:, 64:128] - a[:, 192:256]) @ b[192:256]


def written_apart(c, pitch):
    memory = np.zeros((len(c), pitch), c.dtype)
    memory[:, : c.shape[1]] = c
    return memory.ravel()[: c.size].reshape(c.shape)


def through_a_buffer(b, width, written):
    """Chunks of 64 rows, each stored with one pitch and read with another."""
    seen = np.zeros_like(b)
    for top, left in np.ndindex(-(-len(b) // 64), b.shape[1] // width):
        at = np.s_[64 * top : 64 * top + 64, width * left : width * left + width]
        seen[at] = written_apart(b[at], written)
    return seen


def transposed_fractals(b):
    whole = np.pad(b, ((0, -len(b) % 16), (0, 0)))
    return whole.reshape(-1, 16, N // 16, 16).transpose(0, 3, 2, 1).reshape(-1, N)[: len(b)]


SLIPS = {
    "A's rows were read 338 apart, not 330": ("stride", lambda a, b: read(a, 338) @ b),
    "B's rows were read 80 apart, not 96": ("stride", lambda a, b: a @ read(b, 80)),
    "A's rows were read 0 apart": ("stride", lambda a, b: read(a, 0) @ b),
    "A was read 8 too far on": ("stride", lambda a, b: read(a, start=8) @ b),
    "C's rows were written 104 apart": ("stride", lambda a, b: written_apart(a @ b, 104)),
    "rows 48 apart, and was read as if they were 32": (
        "stride",
        lambda a, b: a @ through_a_buffer(b, 32, 48),
    ),
    "in C[32:64, 0:48], K 192:256 of B met K 64:128 of A": (
        "k-chunk",
        lambda a, b: in_a_tile(a @ b, stale_chunk(a, b)),
    ),
    "K 64:128 was summed twice": ("k-chunk", lambda a, b: a @ b + a[:, 64:128] @ b[64:128]),
    "K 63, 127, 191 and 2 more were left out": (
        "k-chunk",
        lambda a, b: a @ b - a[:, 63::64] @ b[63::64],
    ),
    "K 1, 3, 5 and 162 more were left out": ("k-chunk", lambda a, b: a[:, ::2] @ b[::2]),
    "each chunk of 64 was read 0 after the last": (
        "k-chunk",
        lambda a, b: a @ b[np.arange(K) % 64],
    ),
    "the padding still held K 202:208": (
        "k-padding",
        lambda a, b: a @ b + a[:, 202:208] @ b[202:208],
    ),
    "K 0:64 of A met K 0:64 of B from column 48 on, not 0": (
        "wrong-operand",
        lambda a, b: in_a_tile(a @ b, a @ b + a[:, :64] @ (np.roll(b, 48, 1) - b)[:64]),
    ),
    "added to those of the tile at C[0, 0]": (
        "stale-output",
        lambda a, b: in_a_tile(a @ b, a @ b + np.roll(a @ b, 32, 0)),
    ),
    "B's tiles of 16 x 16 were each transposed": (
        "transposed",
        lambda a, b: a @ transposed_fractals(b),
    ),
}


@pytest.mark.parametrize("kind", ["normal", "positive", "outliers"])
@pytest.mark.parametrize("words", SLIPS)
def test_a_slip_is_named_with_its_numbers(words, kind):
    (a, b), (cause, slip) = operands(kind), SLIPS[words]
    result = diagnose(a, b, slip(a, b), np.float32)
    assert result.cause == cause
    assert words in result.detail
    assert result.explanations[0].advice in result.report


@pytest.mark.parametrize("rows", [1, 4])
def test_a_few_rows_in_bfloat16_are_enough(rows):
    a, b = (np.float32(x.astype(bfloat16)) for x in operands(m=rows, n=192))
    result = av.diagnose(*(x.astype(bfloat16) for x in (a, b, stale_chunk(a, b))))
    assert result.detail == "K 192:256 of B met K 64:128 of A"


def test_a_view_is_searched_as_it_lies_in_memory():
    wide, b = operands(k=K + 6)
    a, b = wide.astype(np.float16)[:, :K], b[:K].astype(np.float16)
    as_if_packed = wide.ravel()[: M * K].reshape(M, K)
    assert "read 330 (K) apart, not 336" in av.diagnose(a, b, as_if_packed @ np.float32(b)).detail
    weight = np.ascontiguousarray(b.T)
    result = av.diagnose(a, weight.T, np.float32(a) @ read(np.float32(weight), 320).T)
    assert "B's columns were read 320 apart, not 330" in result.detail


def test_padding_from_outside_the_operands_shows_as_the_rank(rng):
    a, b = operands()
    actual = a @ b
    actual[37:48] += rng.normal(size=(11, 6)) @ rng.normal(size=(6, N))
    assert (
        "in C[37:48, 0:96], K = 330 was summed as 336" in found(diagnose(a, b, actual))["k-padding"]
    )
    few = diagnose(a[37:40], b, actual[37:40])
    assert few.cause == "unknown"
    assert "which 7 rows would show" in few.detail


def test_l0c_read_with_another_height():
    a, b = operands(m=16, n=192)
    blocks = (a @ b).reshape(16, 12, 16)
    actual = np.pad(blocks[:, ::3], ((0, 0), (0, 8), (0, 0))).reshape(16, 192)
    [(cause, detail)] = found(diagnose(a, b, actual)).items()
    assert cause == "stride"
    assert "column block j of a tile holds block 3j" in detail


def test_a_last_tile_that_runs_into_the_next_row():
    a, b = operands(n=88)
    actual = a @ b
    actual[1:, :8] = a[:-1, :-1] @ b[1:, :8]
    assert "not cut short at N = 88" in found(diagnose(a, b, actual))["stride"]


def test_one_row_with_the_next_experts_weights(rng):
    a, b = np.float16(rng.normal(size=(100, 64))), np.float16(rng.normal(size=(5, 64, 48)))
    due = np.repeat([0, 2, 3, 4], [30, 40, 10, 20])
    used = np.where(np.arange(100) == 69, 3, due)
    actual = np.einsum("mk,mkn->mn", np.float32(a), np.float32(b)[used])
    result = diagnose_product(a, b, actual, b_of_row=due)
    assert found(result) == {"wrong-operand": "row 69 used expert 3, not 2"}
    assert picture(result).panels


def test_a_batch_stride_that_is_off(rng):
    a, b = np.float16(rng.normal(size=(3, 32, 80))), np.float16(rng.normal(size=(3, 80, 48)))
    result = av.diagnose(a, b, np.float32(a) @ np.float32(b[0]))
    assert result.detail == "rows 32:96 used the B of batch 0, not their own"
    moved = np.float32(b).take(np.arange(3)[:, None] * 3000 + np.arange(3840)).reshape(b.shape)
    assert "B was read 840 too early" in av.diagnose(a, b, np.float32(a) @ moved).detail


@pytest.mark.parametrize("name", ["relu", "gelu", "silu", "sigmoid", "tanh"])
def test_an_unstated_activation_comes_with_its_argument(name):
    a, b = operands()
    actual = ACTIVATIONS[name](np.float64(a @ b / 8))
    assert f'activation="{name}"' in found(diagnose(a / 8, b, actual))["epilogue"]
    assert diagnose(a / 8, b, actual, activation=name)


def test_other_unstated_epilogues(rng):
    a, b = operands()
    c, rows, cols = a @ b, rng.uniform(0.5, 2, (M, 1)), rng.uniform(0.001, 0.002, N)
    for actual, words in [
        (np.where(c < 0, c / 4, c), "np.where(x < 0, 0.25 * x, x)"),
        (c / 8, "scale=0.125"),
        (c * rows * cols, "with scale= and pertoken_scale="),
        (np.maximum(c + 10 * rng.normal(size=N), 0), 'with bias= and activation="relu"'),
        (np.abs(c - 3), "one function of the exact value"),
        (30 * np.tanh(c / 30), "one function of the exact value"),
    ]:
        [(cause, detail)] = found(diagnose(a, b, actual, np.float32)).items()
        assert cause == "epilogue"
        assert words in detail


def test_stated_steps_left_out_or_misindexed(rng):
    a, b = operands(m=64, n=64)
    c, scale = a @ b, np.float32(rng.uniform(0.5, 2, 64))
    for actual, stated, cause, words in [
        (c, "scale", "epilogue", "the scale was left out"),
        (c * np.tile(scale[:32], 2), "scale", "scale-index", "columns 32:64 took scale[0:32]"),
        (c * scale[:, None], "scale", "scale-index", "along the wrong axis"),
        (c * scale[0], "pertoken_scale", "scale-index", "rows 1:64 took pertoken_scale[0]"),
        (c + np.tile(scale[:32], 2), "bias", "bias", "columns 32:64 took bias[0:32]"),
    ]:
        assert words in found(diagnose(a, b, actual, **{stated: scale}))[cause]


def test_swapped_scales(rng):
    (a, b), (rows, cols) = operands(m=64, n=64), np.float32(rng.uniform(0.5, 2, (2, 64)))
    result = diagnose(a, b, a @ b * cols[:, None] * rows, scale=cols, pertoken_scale=rows)
    assert found(result) == {"scale-index": "scale and pertoken_scale were swapped"}


def test_bits_taken_as_another_type():
    a, b = operands()
    misread = np.float32(np.float16(a).view(bfloat16))
    result = diagnose(a, b, misread @ b, np.float32)
    assert result.detail == "A held float16 bits that were taken as bfloat16"
    result = diagnose(a, b, (a @ b).astype(bfloat16).view(np.float16))
    assert result.detail == "C held bfloat16 bits that were taken as float16"


def test_a_slip_is_traced_through_a_stated_activation():
    a, b = operands()
    result = diagnose(a, b, ACTIVATIONS["gelu"](np.float64(stale_chunk(a, b))), activation="gelu")
    assert found(result) == {"k-chunk": "K 192:256 of B met K 64:128 of A"}


def test_two_faults_at_once(rng):
    a, b = operands()
    c, short = a @ b, a[:, :320] @ b[:320]
    for actual, stated, causes in [
        (in_a_tile(short, 0 * c), {}, {"k-tail", "tile-missing"}),
        (short, {"bias": np.float32(rng.normal(size=N))}, {"k-tail", "bias"}),
        (np.maximum(short, 0), {}, {"k-tail", "epilogue"}),
        (in_a_tile(c, stale_chunk(a, b)) / 8, {}, {"k-chunk", "epilogue"}),
    ]:
        assert set(found(diagnose(a, b, actual, **stated))) == causes


@pytest.mark.parametrize(
    ("rows", "used", "moves_offset", "words"),
    [
        (1, [0] * 8, True, "K 64:128 took the scales of group 0, K 128:192 took"),
        (24, [0, 1, 2, 3, 4, 4, 6, 7], False, "K 320:384 took the scales of group 4"),
    ],
)
def test_a_wrong_group_of_a_weights_scales(rng, rows, used, moves_offset, words):
    x, weight = np.float16(rng.normal(size=(rows, 512))), np.int8(rng.integers(-99, 99, (512, 96)))
    scale, offset = np.float16(rng.uniform(0.01, 0.02, (2, 8, 96)) * [[[1]], [[200]]])
    operator = av.ops.weight_quant_matmul
    actual = operator(x, weight, scale[used], offset[used] if moves_offset else offset)
    result = operator.diagnose(x, weight, scale, offset, actual=actual)
    assert result.cause == "scale-index"
    assert result.detail.startswith(words)
    if not moves_offset:
        actual[:, 16:] = 0
        assert operator.diagnose(x, weight, scale, offset, actual=actual).cause == "tile-missing"


def test_a_small_fault_inside_a_large_one():
    a, b = operands(m=400, n=400, k=40)
    actual = a[:, :32] @ b[:32]
    actual[304:320, 288:304] = 0
    assert "in C[304:320, 288:304]" in found(diagnose(a, b, actual))["tile-missing"]


def test_garbage_gets_no_cause_but_a_next_step(rng):
    a, b = operands()
    result = diagnose(a, b, in_a_tile(a @ b, 18 * rng.normal(size=(M, N))))
    assert (result.cause, result.explanations) == ("unknown", ())
    assert "in C[32:64, 0:48], the outputs hold none of the product" in result.detail
    assert "identity" in result.report


def test_constant_operands_cannot_tell_causes_apart():
    ones = np.ones((32, 256), np.float32)
    assert (
        "random normal operands"
        in diagnose(ones, ones.T, ones[:, 64:] @ ones.T[64:], np.float32).report
    )


@pytest.mark.parametrize("seed", range(40))
def test_generated_faults_get_their_cause(seed):
    case = cases.faulty(seed)
    result = cases.diagnose(case)
    assert (result.verdict, result.cause) == ("fault", case.cause)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["suspects"] > 0


def test_mutants_are_explained_truly():
    explained = 0
    for trial in islice(trials(fresh=False, kinds=("normal", "positive")), 20):
        causes = av.diagnose(trial.a, trial.b, trial.actual, bias=trial.bias).explanations
        assert all(trial.is_true(x.cause, x.detail, x.rows, x.cols) for x in causes), trial.label
        assert not trial.is_true("saturation", "", *map(range, trial.actual.shape))
        explained += bool(causes)
    assert explained >= 18


@given(st.integers(0, 2**32 - 1))
@settings(max_examples=25, deadline=None, derandomize=True)
def test_odd_outputs_never_break_the_search_or_the_picture(seed):
    rng = np.random.default_rng(seed)
    m, n, k = rng.choice([1, 2, 3, 17, 40], 3)
    a, b = (
        rng.normal(size=x) * (rng.random(x) < rng.choice([0.1, 1, 1])) for x in ((m, k), (k, n))
    )
    if rng.random() < 0.2:
        a.flat[0] = rng.choice([np.inf, np.nan])
    with np.errstate(all="ignore"):
        wrong = rng.choice([rng.normal(size=(m, n)), a @ b * 3, np.roll(a @ b, 1), a @ b + 1])
    wrong.flat[rng.integers(m * n, size=2)] = rng.choice([0, 1, np.nan, np.inf, 6e4])
    actual = np.ma.MaskedArray(wrong, rng.random((m, n)) < rng.choice([0, 0.3]))
    stated = [
        {},
        {"activation": "relu"},
        {"scale": rng.normal(size=n).round()},
        {"bias": np.ones(n, "f")},
    ]
    result = diagnose(a, b, actual, **stated[rng.integers(4)])
    assert {x.cause for x in result.explanations} <= {
        *CAUSES,
        "narrow-accumulator",
        "narrowed-inputs",
    }
    assert all(0 <= x.reproduced <= 1 for x in result.explanations)
    assert picture(result).panels


def maps_of(result):
    return Maps.of(result.evidence, range(M), range(N))


@pytest.mark.parametrize("kind", ["normal", "positive", "outliers"])
def test_a_healthy_kernel_is_a_clean_diagonal(kind):
    a, b = operands(kind)
    result = diagnose(a, b, a @ b)
    maps = maps_of(result)
    assert np.allclose(maps.meetings, np.eye(21), atol=0.05)
    for origins in (maps.origins(0), maps.origins(1)):
        assert np.array_equal(origins.sources, origins.lines)
    assert {"k", "rows", "columns", "values"} <= {x.key for x in picture(result).panels}


@pytest.mark.parametrize("kind", ["normal", "positive"])
def test_the_maps_show_a_stale_chunk_and_a_pitch(kind):
    a, b = operands(kind)
    due = np.eye(21)
    due[12:16, 12:16], due[4:8, 12:16] = 0, np.eye(4)
    assert np.array_equal(np.rint(maps_of(diagnose(a, b, stale_chunk(a, b))).meetings), due)
    origins = maps_of(diagnose(a, b, read(a, 300) @ b)).origins(0)
    moved = origins.kinds == Origin.MOVED
    assert moved.sum() >= 16
    assert np.allclose(origins.sources[moved], origins.lines[moved] * 300 / K)
