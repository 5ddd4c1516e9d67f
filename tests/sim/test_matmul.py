import itertools
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import ascviz as av
from tests.sim.oracle import assert_same_bits, hard_matrix, reference_matmul


def half(values):
    return np.array(values, np.float16)


@pytest.fixture
def operands(rng):
    return half(rng.normal(size=(40, 600))), half(rng.normal(size=(600, 50)))


@pytest.mark.parametrize(
    ("chip", "dtype", "out"),
    [
        ("910B", "fp16", "float32"),
        ("910B", "bf16", "float32"),
        ("X90", "fp16", "float16"),
        ("310P", "int8", "int32"),
    ],
)
def test_the_output_is_the_l0c_type(chip, dtype, out):
    ones = av.cast(np.ones((3, 20)), dtype)
    c = av.matmul(ones, ones.T, av.Kernel(chip))
    assert c.dtype == out
    assert (c == 20).all()


@pytest.mark.parametrize(
    ("chip", "left", "right"),
    [
        ("910B", "int8", "int8"),
        ("910B", "int4", "int4"),
        ("310P", "uint8", "uint8"),
        ("310P", "uint8", "int8"),
    ],
)
def test_integers_are_exact(rng, chip, left, right):
    a, b = (
        av.cast(rng.normal(size=(19, 1000)) * 300, left),
        av.cast(rng.normal(size=(1000, 70)) * 300, right),
    )
    a[0], b[:, 0] = av.get_format(left).max, av.get_format(right).max
    expected = a.astype(np.int64) @ b.astype(np.int64)
    np.testing.assert_array_equal(av.matmul(a, b, av.Kernel(chip)), expected)


def test_int32_saturates_at_each_group():
    a = np.array([[100] * 32 + [-1] * 32], np.int8)
    b = np.tile(np.array([100, -100], np.int8), (64, 1))
    bias = np.array([2**31 - 5, -(2**31) + 5], np.int32)
    assert av.matmul(a, b, bias=bias).tolist() == [[2**31 - 1 - 3200, -(2**31) + 3200]]


def test_bias_is_the_first_addend():
    # Added last, the 1 would survive.
    a = half([[4096] + [0] * 15 + [4096]])
    b = half([[8192]] + [[0]] * 15 + [[-8192]])
    assert av.matmul(a, b, bias=np.float32([1]))[0, 0] == 0


def test_overflow_modes():
    a, b = half([[np.inf, 1], [np.nan, 2], [300, 300]]), half([[300, 0], [300, 1]])
    plain = av.matmul(a, b, av.Kernel(out_dtype="half"))
    np.testing.assert_array_equal(plain, half([[np.inf, np.nan], [np.nan, np.nan], [np.inf, 300]]))
    for kernel in (av.Kernel(out_dtype="half", overflow="saturate"), av.Kernel("910A", "half")):
        assert av.matmul(a, b, kernel).tolist() == [[65504, 1], [600, 2], [65504, 300]]


def test_a_half_accumulator_overflows_on_the_way_to_a_small_result():
    a, b = half([[256] * 16 + [-256] * 16]), half([[256]] * 32)
    assert av.matmul(a, b, av.Kernel(out_dtype="half"))[0, 0] == 0
    assert av.matmul(a, b, av.Kernel("Kirin9030"))[0, 0] == np.inf


@pytest.mark.parametrize("out", ["float16", "bfloat16", "e4m3", "hifloat8"])
def test_output_conversion_rounds_the_accumulator_once(operands, out):
    converted = av.matmul(*operands, av.Kernel("950", out))
    assert converted.tobytes() == av.cast(av.matmul(*operands), out).tobytes()


@pytest.mark.parametrize(("chip", "dropped"), [("910B", 12), ("950", 13)])
@pytest.mark.parametrize("mode", ["nearest_even", "nearest_away"])
def test_hf32_rounds_the_inputs(rng, chip, dropped, mode):
    def narrow(x):
        bits = x.view(np.uint32)
        lift = 2 ** (dropped - 1) - (mode == "nearest_even") * (1 - (bits >> dropped & 1))
        return ((bits + lift).astype(np.uint32) >> dropped << dropped).view(np.float32)

    a, b = (
        av.cast(rng.integers(2**13, size=s) / 2**10 + 2**-11, "f32") for s in [(5, 40), (40, 6)]
    )
    expected = reference_matmul(narrow(a), narrow(b), av.Kernel(arithmetic=av.Arithmetic(8)))
    assert_same_bits(av.matmul(a, b, av.Kernel(chip, hf32=mode)), expected)


@pytest.mark.parametrize(
    ("dtype", "group"), [("mxfp8", 32), ("mxfp8_e5m2", 32), ("mxfp4", 64), ("mxfp4_e1m2", 64)]
)
def test_mx_operands_multiply_as_their_scaled_values(rng, dtype, group):
    a = av.quantize_mx(hard_matrix(rng, (7, 150), "f32", "wide"), dtype, axis=1)
    b = av.quantize_mx(hard_matrix(rng, (150, 5), "f32", "wide"), dtype, axis=0)
    values = av.cast(a, "f32"), av.cast(b, "f32")
    expected = reference_matmul(*values, av.Kernel(arithmetic=av.Arithmetic(group)))
    assert_same_bits(av.matmul(a, b, av.Kernel("950")), expected)


@pytest.mark.parametrize("left", ["e4m3", "e5m2", "hifloat8"])
def test_every_product_of_8_bit_floats(left):
    right = {"e4m3": "e5m2", "e5m2": "e4m3"}.get(left, left)
    a, b = (np.arange(256, dtype=np.uint8).view(av.get_format(f).dtype) for f in (left, right))
    with np.errstate(invalid="ignore"):
        expected = np.outer(av.to_float64(a), av.to_float64(b))
    np.testing.assert_array_equal(av.matmul(a[:, None], b[None], av.Kernel("950")), expected)


@pytest.mark.parametrize("out", ["float32", "float16", "bfloat16"])
def test_atomic_split_k_is_one_order_of_the_converted_slices(operands, out):
    a, b = operands
    kernel = av.Kernel(out_dtype=out)
    slices = [av.matmul(a[:, k : k + 160], b[k : k + 160], kernel) for k in range(0, 600, 160)]
    orders = [sum(order[1:], order[0]) for order in itertools.permutations(slices)]
    kernel = av.Kernel(tiling=av.plan(40, 50, 600, out_dtype=out, split_k=4, cores=4))
    runs = [av.matmul(a, b, kernel, seed=seed) for seed in range(6)]
    assert all(any(np.array_equal(run, order) for order in orders) for run in runs)
    assert len({run.tobytes() for run in runs}) > 1


def test_deterministic_split_k_adds_in_slice_order_and_converts_once(operands):
    a, b = operands
    slices = [av.matmul(a[:, k : k + 160], b[k : k + 160]) for k in range(0, 600, 160)]
    c = av.matmul(a, b, av.Kernel(out_dtype="bf16", split_k=4), determinism=1)
    np.testing.assert_array_equal(c, sum(slices).astype(ml_dtypes.bfloat16))


def test_a_seed_fixes_the_run_and_none_does_not(operands):
    kernel = av.Kernel(split_k=13)
    first, again = (av.matmul(*operands, kernel, seed=7) for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert len({av.matmul(*operands, kernel).tobytes() for _ in range(4)}) > 1


def test_the_runtime_options_set_the_level(operands):
    kernel = av.Kernel(split_k=13)
    with av.acl.options(deterministic=1):
        c = av.matmul(*operands, kernel)
    np.testing.assert_array_equal(c, av.matmul(*operands, kernel, determinism=1))


def test_a_tiling_supplies_chip_output_and_split(operands):
    tiling = av.plan(40, 50, 600, "950", out_dtype="bf16", split_k=3)
    np.testing.assert_array_equal(
        av.matmul(*operands, av.Kernel(tiling=tiling), determinism=1),
        av.matmul(*operands, av.Kernel("950", "bf16", split_k=3), determinism=1),
    )


def test_torch_tensors_keep_their_type(rng):
    torch = pytest.importorskip("torch")
    a = av.cast(rng.normal(size=(5, 40)), "bf16")
    tensor = torch.tensor(a.astype(np.float32), dtype=torch.bfloat16, requires_grad=True)
    np.testing.assert_array_equal(av.matmul(tensor, tensor.T), av.matmul(a, a.T))


def test_int8_on_kirin_9030_warns_each_time():
    ones = np.ones((2, 2), np.int8)
    for _ in range(2):
        with pytest.warns(av.AscvizWarning, match="disagree"):
            assert av.matmul(ones, ones, av.Kernel("9030"))[0, 0] == 2


class TestFixpipe:
    def test_the_scale_is_truncated_to_19_bits(self):
        assert av.Fixpipe(scale=1 + 2**-10 + 2**-11 + 2**-12).scale == 1 + 2**-10

    def test_per_channel_dequantisation(self):
        a, b = np.int8([[100, 100]]), np.int8([[100, 1, 100], [100, 2, -127]])
        fixpipe = av.Fixpipe(scale=[4, 0.1, 1], relu=True)
        c = av.matmul(a, b, av.Kernel(out_dtype="half", fixpipe=fixpipe))
        np.testing.assert_array_equal(c, half([[np.inf, 300 * 0.0999755859375, 0]]))
        saturated = av.Kernel(out_dtype="half", fixpipe=fixpipe, overflow="saturate")
        assert av.matmul(a, b, saturated)[0, 0] == 65504

    def test_quantisation_clamps_to_9_bits_before_the_offset(self):
        a, b = half([[1]]), half([[5, 7, 1000, -1000]])
        kernel = av.Kernel(out_dtype="int8", fixpipe=av.Fixpipe(scale=0.5, offset=[1, 1, -200, 0]))
        assert av.matmul(a, b, kernel).tolist() == [[3, 5, 55, -128]]

    def test_e4m3_overflow(self):
        kernel, a, b = av.Kernel("950", "e4m3"), half([[1]]), half([[500, -500]])
        assert np.isnan(av.to_float64(av.matmul(a, b, kernel))).all()
        saturated = av.matmul(a, b, replace(kernel, overflow="saturate"))
        assert av.to_float64(saturated).tolist() == [[448, -448]]


A, B = np.ones((32, 256), np.float16), np.ones((256, 48), np.float16)
HUGE = np.broadcast_to(np.float16(1), (10**6, 10**6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: av.matmul(A, B.T), "Pass b.T"),
        (lambda: av.trace(A[0], B), "must be a matrix"),
        (lambda: av.trace(A[:0], B), "at least one element"),
        (lambda: av.matmul("a.npy", B), "load_tensor"),
        (lambda: av.matmul(A.astype(float), B), "float64"),
        (lambda: av.matmul(A.astype("f4"), B), "a is float32 but b is float16"),
        (lambda: av.matmul(HUGE, HUGE), "too large"),
        (lambda: av.matmul(np.ma.masked_equal(A, 1), B), "absent"),
        (lambda: av.matmul(A, B, "910B"), "av.Kernel"),
        (lambda: av.matmul(A, B, bias=np.ones(3, "f4")), "one value for each column"),
        (lambda: av.matmul(A, B, bias=np.ones(48)), "no float64 bias"),
        (lambda: av.matmul(A, B, av.Kernel("X90"), np.ones(48, "f4")), "no float32 bias"),
        (lambda: av.matmul(A, B, av.Kernel(split_k=4), np.ones(48, "f4")), "takes no bias"),
        (lambda: av.matmul(A, B, av.Kernel("910A", "half", split_k=4)), "no atomic add"),
        (lambda: av.matmul(A, B, av.Kernel(split_k=100)), "split_k"),
        (lambda: av.matmul(A, B, av.Kernel("X90", split_k=2)), "core"),
        (lambda: av.matmul(A, B, av.Kernel("X90", "float32")), "cannot write float32"),
        (
            lambda: av.matmul(av.cast(A, "bf16"), av.cast(B, "bf16"), av.Kernel("X90")),
            "no bfloat16",
        ),
        (lambda: av.matmul(A, B, av.Kernel(hf32=True)), "HF32 applies to float32"),
        (lambda: av.matmul(A, B, av.Kernel("910A", overflow="inf_nan")), "always saturates"),
        (lambda: av.matmul(A, B, av.Kernel(schedule="stream_k")), "no Stream-K"),
        (lambda: av.matmul(A, B, av.Kernel(cores=99)), "cores"),
        (lambda: av.matmul(A, B, av.Kernel(fixpipe=av.Fixpipe(scale=2))), "cannot scale"),
        (
            lambda: av.matmul(A, B, av.Kernel(split_k=4, fixpipe=av.Fixpipe(relu=True))),
            "each K slice",
        ),
        (lambda: av.matmul(A, B, determinism=4), "from 0 to 3"),
        (lambda: av.matmul(A, B, seed=-1), "seed"),
        (lambda: av.matmul(A, B, av.plan(32, 48, 512)), "The tiling is for M, N, K"),
        (lambda: av.matmul(A, B, av.plan(32, 48, 256, dtype="int8")), "is for int8 inputs"),
        (lambda: av.matmul(A, B, replace(av.plan(32, 48, 256), base_m=4096)), "illegal tiling"),
        (lambda: av.Kernel("H100"), "not known"),
        (lambda: av.Kernel(out_dtype="float17"), "not known"),
        (lambda: av.Kernel(arithmetic="hoper"), "'hopper'"),
        (lambda: av.Kernel(split_k=0), "split_k"),
        (lambda: av.Kernel(schedule="tree", k_shift=True), "takes no k_shift"),
        (lambda: av.Kernel("950", tiling=av.plan(32, 48, 256)), "its tiling's is Ascend910B1"),
        (lambda: av.Arithmetic(rounding="up"), "'toward_zero'"),
        (lambda: av.Arithmetic(group=257), "1 to 256"),
        (lambda: av.Fixpipe(scale=np.inf), "cannot be inf"),
    ],
)
def test_bad_input_says_what_is_wrong(call, message):
    with pytest.raises(av.AscvizError, match=message):
        call()
