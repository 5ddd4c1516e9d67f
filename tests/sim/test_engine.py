"""The engine's own loops: thin products that stream B, batches, and outputs of each type."""

import numpy as np
import pytest

import ascviz as av
from ascviz.sim.adding import rounded, stored
from ascviz.sim.arithmetic import Adder
from ascviz.sim.engine import Engine
from ascviz.sim.operands import Operand
from tests.sim.oracle import KINDS, assert_same_bits, hard_matrix, reference_matmul

CUBE = Adder(av.get_format("float32"), 16)
LAYOUTS = [np.ascontiguousarray, np.asfortranarray]


def engine_of(a, b, start=None, adder=CUBE):
    return Engine(Operand.of(a, 1, adder, None), Operand.of(b, 0, adder, None), adder, start)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("chip", "dtype", "heights"),
    [
        ("910B", "bf16", [1, 2, 3, 13]),
        ("910B", "fp16", [1, 8]),
        ("X90", "fp16", [1]),
        ("950", "e4m3", [1]),
        ("950", "e5m2", [3]),
    ],
)
def test_a_few_rows_have_the_bits_that_they_have_among_many(rng, chip, dtype, heights, layout):
    kernel = av.Kernel(chip)
    for kind in KINDS:
        for kinds in {(kind, kind), (kind, "normal"), ("normal", kind)}:
            a = hard_matrix(rng, (100, 300), dtype, kinds[0])
            b = layout(hard_matrix(rng, (300, 135), dtype, kinds[1]))
            many = av.matmul(a, b, kernel)
            for m in heights:
                assert_same_bits(av.matmul(a[:m], b, kernel), many[:m])


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize("dtype", ["e4m3", "e5m2"])
def test_every_fp8_code_keeps_its_value(dtype, rows):
    codes = np.zeros((32, 256), np.uint8)
    codes[20] = np.arange(256)
    b = codes.view(av.get_format(dtype).dtype)
    c = av.matmul(av.cast(np.ones((rows, 32)), dtype), b, av.Kernel("950"))
    np.testing.assert_array_equal(c[-1], av.to_float64(b[20]))


@pytest.mark.parametrize("saturate", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_float32_rounds_to_16_bits_as_float64_does(dtype, saturate):
    near_ties = [0, 1, 0xFFF, 0x1000, 0x1001, 0x3000, 0x4000, 0x7FFF, 0x8000, 0x8001, 0xFFFF]
    bits = np.arange(2**16, dtype=np.uint32)[:, None] << 16 | np.array(near_ties, np.uint32)
    values, adder = bits.view(np.float32), Adder(av.get_format(dtype), saturate=saturate)
    expected = rounded(av.to_float64(values), adder, np.float32)
    assert_same_bits(stored(rounded(values, adder), av.get_format("float32")), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "small_a", "small_b"),
    [("fp16", -24, -24), ("bf16", -24, -24), ("bf16", 0, -44), ("bf16", -44, 0), ("bf16", 9, -133)],
)
def test_one_tiny_product_anywhere_breaks_a_streamed_tie(dtype, small_a, small_b, layout):
    for k in range(2, 16):
        a, b = np.zeros((1, 48)), np.zeros((48, 64))
        a[0, [16, 17, 16 + k]] = 2.0**5, 2.0**-7, 2.0**small_a
        b[16], b[17], b[16 + k, 4 * k + k % 4] = 2.0**5, 2.0**-7, 2.0**small_b
        expected = np.where(b[16 + k] > 0, 2.0**10 + 2.0**-13, 2.0**10)
        assert_same_bits(av.matmul(av.cast(a, dtype), layout(av.cast(b, dtype)))[0], expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", [av.Kernel(), av.Kernel(k_shift=True), av.Kernel(split_k=3)])
def test_a_wide_row_matches_the_reference(rng, kernel, layout):
    a, b = (hard_matrix(rng, shape, "bf16", "normal") for shape in [(2, 1100), (1100, 2100)])
    bias = rng.normal(size=2100).astype(np.float32)
    at = [(0, 0), (1, 63), (0, 64), (1, 1023), (0, 1024), (1, 2079), (0, 2080), (1, 2099)]
    picked, c = tuple(zip(*at, strict=True)), av.matmul(a, layout(b), kernel, bias, determinism=1)
    assert_same_bits(c[picked], reference_matmul(a, b, kernel, bias, at=at)[picked])


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(("m", "n", "k"), [(1, 40, 33), (7, 5, 3), (70, 260, 100)])
def test_a_batch_equals_its_matmuls(rng, dtype, m, n, k):
    a = hard_matrix(rng, (3, 1, m, k), "bf16", "normal")[::-1]
    b = hard_matrix(rng, (4, n, k + 3), "bf16", "outliers")[..., :k].swapaxes(1, 2)
    bias = rng.normal(size=(4, 1, n)).astype(np.float32)
    engine, whole = engine_of(a, b, bias), av.Partial(range(k))
    each = np.array(
        [[av.matmul(x[0], y, bias=z[0]) for y, z in zip(b, bias, strict=True)] for x in a]
    )
    out = np.empty((3, 4, m, n), av.get_format(dtype).dtype)
    engine.fill(out, whole)
    assert_same_bits(out, av.cast(each, dtype))
    [some] = engine.partials(range(m // 2, m), range(2, n), [whole], range(5, 9))
    assert_same_bits(some, each.reshape(12, m, n)[5:9, m // 2 :, 2:])


def test_weights_that_change_between_calls_are_read_again():
    a, b = np.ones((1, 64), np.float16), np.ones((64, 64), np.float16)
    assert (av.matmul(a, b) == 64).all()
    b[5] = 2
    assert (av.matmul(a, b) == 65).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("scales", [(100, 150), (0, 256)], ids=["in float32", "beyond it"])
def test_mx_operands_keep_every_value(rng, scales, layout):
    for axis, shape in [(1, (5, 3)), (0, (3, 5))]:
        codes = hard_matrix(rng, (5, 70) if axis else (70, 5), "e5m2", "bits")
        matrix = av.MXArray(layout(codes), rng.integers(*scales, shape).astype(np.uint8), axis)
        values = Operand.of(matrix, axis, CUBE, None).values()
        np.testing.assert_array_equal(values if axis else values.T, np.asarray(matrix))
