import numpy as np
import pytest

import ascviz as av
from ascviz.sim.aocl import Bias, Clip, Relu, Scale, gemm, plan, reorder
from ascviz.sim.arithmetic import Adder
from ascviz.sim.reference import add_exact

FLOAT32 = av.get_format("float32")
ONES = np.ones((3, 3), np.float32)
BYTES = ONES.astype(np.int8)


def operands(rng, m, n, k, dtype="float32"):
    return av.cast(rng.normal(size=(m, k)), dtype), av.cast(rng.normal(size=(k, n)), dtype)


def one_output(row, col, call):
    """One element, unit by unit in exact fractions, without the schedule."""
    wide = call.isa != "AVX2"
    pairs = call.isa == "AVX512_BF16" and call.family.a.bits == 16
    plain, fused = Adder(FLOAT32), Adder(FLOAT32, subnormals="flush" if pairs else "keep")
    units = [[x * y] for x, y in zip(row, col, strict=True)]
    if pairs:
        pad = [0.0 if call.path == "lanes" else row[-1] * 0.0]
        units = [[*units, pad][k + 1] + units[k] for k in range(0, len(row), 2)]
    width = {"sequential": 1, "chains": 4 if wide else 2}.get(call.path, 16 if wide else 8)
    size = len(units) if call.path in ("lanes", "chains") else call.order.kc // (1 + pairs)
    totals = []
    for first in range(0, len(units), size):
        block, v = units[first : first + size], [0.0] * width
        whole = len(block)
        if call.path == "chains":
            whole = len(row) // (width << pairs) * width
        elif call.path == "blocked_lanes" and not wide:
            whole -= whole % 8
        for u, unit in enumerate(block):
            lane = u % width if u < whole else 0
            for product in unit:
                v[lane] = add_exact([v[lane], product], fused)
        if width == 16:
            v = [add_exact([v[i], v[i + 8]], plain) for i in range(8)]
        while width >= 8 and len(v) > 1:
            v = [add_exact(v[i : i + 2], plain) for i in range(0, len(v), 2)]
        totals.append(np.add.accumulate(np.float32(v))[-1])
    return np.add.accumulate(totals)[-1]


@pytest.mark.parametrize("isa", ["avx2", "avx512f", "avx512"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_every_path_equals_a_scalar_model(rng, dtype, isa):
    paths = set()
    for _ in range(60):
        m, n = rng.choice([1, 2, 9], 2).tolist()
        k = int(rng.choice([1, 2, 3, 7, 8, 15, 17, 33, 70, 131]))
        # The small scales make products underflow, so that flushing and signs of zero count.
        scale = 2.0 ** rng.choice([0, 0, -64, -80])
        a, b = (av.cast(x * scale, dtype) for x in operands(rng, m, n, k, "float64"))
        settings = {"trans_b": bool(rng.integers(2)), "isa": isa, "kc": 48}
        call = plan(m, n, k, dtype, **settings)
        expected = one_output(av.to_float64(a)[-1].tolist(), av.to_float64(b)[:, -1].tolist(), call)
        assert gemm(a, b, **settings)[-1, -1].tobytes() == expected.tobytes(), (m, n, k, settings)
        paths.add(call.path)
    assert len(paths) == (4 if dtype == "float32" else 3)


def test_the_schedule_runs_in_matmul_too(rng):
    a, b = operands(rng, 20, 200, 1100)
    schedule = plan(20, 200, 1100, trans_b=True, threads=4).schedule
    assert schedule.cores == (0, 1, 2, 3)
    assert len(schedule.blocks[0].sum.partials) == 3 * 16
    kernel = av.Kernel(schedule=schedule, arithmetic="sequential")
    assert np.array_equal(av.matmul(a, b, kernel), gemm(a, b, trans_b=True))


def test_beta_is_fused_with_one_rounding():
    # beta * c is 2^-24 * (1 + 2^-36): above a tie by less than float64 can hold beside 1.
    beta, c = 1 + 2.0**-12, np.full((2, 2), (1 - 2.0**-12 + 2.0**-24) * 2.0**-24, np.float32)
    assert gemm(ONES[:2, :1], ONES[:1, :2], beta=beta, c=c)[0, 0] == 1 + 2.0**-23


def test_c_is_left_alone_and_unread_without_beta():
    c = ONES.copy()
    assert gemm(ONES, ONES, beta=2, c=c)[0, 0] == 5
    assert np.array_equal(c, ONES)
    assert gemm(ONES, ONES, c=c * np.nan)[0, 0] == 3


def test_integer_sums_wrap():
    a, b = np.full((2, 70_000), 255, np.uint8), np.full((70_000, 2), 127, np.int8)
    assert gemm(a, b)[0, 0] == 255 * 127 * 70_000 - 2**32
    assert gemm(a, b, alpha=2**31 - 1)[0, 0] == np.int64(255 * 127 * 70_000 * (2**31 - 1)).astype(
        np.int32
    )


@pytest.mark.parametrize(
    ("out_dtype", "expected"),
    [
        ("s32", [-12801, 2, 12701]),
        ("s8", [-128, 2, 127]),
        ("u8", [0, 2, 255]),
        ("f32", [-12801, 2, 12701]),
        ("bf16", [-12800, 2, 12672]),
        ("f16", [-12800, 2, 12704]),
    ],
)
def test_integer_output_types(out_dtype, expected):
    c = gemm(np.uint8([[100, 1]]), np.int8([[-128, 0, 127], [-1, 2, 1]]), out_dtype)
    assert (c.dtype, c[0].tolist()) == (av.get_format(out_dtype).dtype, expected)


def test_post_ops_run_in_order_before_the_conversion():
    bias = Bias([-4, 0, 4])
    assert gemm(ONES, ONES, post_ops=[bias, Relu()])[0].tolist() == [0, 3, 7]
    assert gemm(ONES, ONES, post_ops=[Relu(), bias])[0].tolist() == [-1, 3, 7]
    assert gemm(ONES, ONES, post_ops=[bias, Clip(0.5, 6)])[0].tolist() == [0.5, 3, 6]
    quantise = [Scale(100), Scale([0.5, 0.25, -1], zero_point=-24.5)]
    assert gemm(BYTES, BYTES, "int8", post_ops=quantise)[0].tolist() == [126, 50, -128]


def test_fused_ops_follow_their_columns_on_every_thread(rng):
    a, b = operands(rng, 13, 200, 600, "bfloat16")
    bias, scale = rng.normal(size=(2, 200)).astype(np.float32)
    fused = gemm(a, b, "bf16", post_ops=[Bias(bias), Scale(scale), Relu()], threads=(2, 3))
    assert np.array_equal(fused, av.cast(np.maximum((gemm(a, b) + bias) * scale, 0), "bf16"))


def test_bias_comes_last_where_the_cube_adds_it_first():
    a, b = np.float32([[2**24, -(2**24)]] * 2), ONES[:2]
    assert gemm(a, b, post_ops=Bias(1))[0, 0] == 1
    assert av.matmul(a, b, av.Kernel(arithmetic="sequential"), bias=ONES[0])[0, 0] == 0


@pytest.mark.parametrize(("dtype", "step"), [("float32", 1), ("bfloat16", 2), ("int8", 4)])
def test_reordered_layout(rng, dtype, step):
    a, b = (av.cast(x * 20, dtype) for x in operands(rng, 3, 70, 9))
    packed = reorder(b)
    assert packed.panels.shape == (2, -(-9 // step), 64, step)
    assert packed.panels[1].ravel()[: 2 * step].tolist() == b[:step, 64:66].T.ravel().tolist()
    assert np.array_equal(gemm(a, packed), gemm(a, b))


def test_reordering_undoes_the_transposed_path(rng):
    a, b = operands(rng, 4, 40, 300)
    assert not np.array_equal(gemm(a, b, trans_b=True), gemm(a, b))
    assert np.array_equal(gemm(a, reorder(b), trans_b=True), gemm(a, b))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gemm(ONES.astype(np.float16), ONES), "not float16"),
        (lambda: gemm(ONES.astype(float), ONES), "not float64"),
        (lambda: gemm(BYTES, BYTES.astype(np.uint8)), "b is uint8"),
        (lambda: gemm(ONES, ONES[:2]), "K differs"),
        (lambda: gemm(ONES, ONES, "bf16"), "no bfloat16 output"),
        (lambda: gemm(ONES, ONES, isa="neon"), "Choose from"),
        (lambda: gemm(ONES, ONES, trans_b="no"), "trans_b"),
        (lambda: gemm(ONES, ONES, beta=1), "c is missing"),
        (lambda: gemm(ONES, ONES, beta=1, c=BYTES), "in int8"),
        (lambda: gemm(ONES, ONES, alpha="2"), "must be a number"),
        (lambda: gemm(BYTES, BYTES, alpha=0.5), "whole number"),
        (lambda: gemm(BYTES, BYTES, kc=18), "multiple of 4"),
        (lambda: gemm(ONES, ONES, post_ops=[Relu]), "must be a list"),
        (lambda: gemm(ONES, ONES, post_ops=[Relu()] * 9), "at most 8"),
        (lambda: gemm(ONES, ONES, post_ops=Bias([1, 2])), "one number or 3"),
        (lambda: gemm(ONES, ONES, post_ops=Clip(1, 0)), "low <= high"),
        (lambda: gemm(ONES, ONES, threads=0), "whole number"),
        (lambda: gemm(ONES, ONES, threads=(100, 100)), "4,096"),
        (lambda: reorder(BYTES.astype(np.uint8)), "no uint8 B"),
        (lambda: reorder(ONES[0]), "K x N"),
        (lambda: av.aocl.threads("DLP_NUM_THREADS=2"), "must be a dict"),
        (lambda: av.aocl.consistency(ONES, ONES), "one row"),
        (lambda: av.aocl.consistency(ONES[0], ONES, sizes=[]), "sizes must list"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(av.AscvizError, match=message):
        call()
