"""The fast path against the exact reference, bit for bit."""

import os
import subprocess
import sys
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ascviz as av
from ascviz.sim import reference
from ascviz.sim.arithmetic import Adder
from tests.sim.oracle import KINDS, assert_same_bits, hard_matrix, reference_matmul

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_the_reference_rounds_as_numpy_does(rng, dtype):
    format = av.get_format(dtype)
    values = rng.integers(1, 2**26, 3000) * 2.0 ** rng.integers(-175, 104, 3000)
    values = np.concatenate(
        [values, rng.integers(1, 2**13, 3000) * 2.0 ** rng.integers(-38, 5, 3000)]
    )
    rounded = [reference.round_exact(Fraction(value), Adder(format)) for value in values]
    assert_same_bits(av.cast(values, format), rounded)


@settings(max_examples=250)
@given(
    seed=st.integers(0, 2**32),
    dtype=st.sampled_from(["float16", "bfloat16", "float32", "e4m3", "e5m2", "hifloat8"]),
    group=st.sampled_from([None, 1, 3, 4, 32, 256]),
    accumulator=st.sampled_from([None, "float16", "bfloat16"]),
    rounding=st.sampled_from([None, "nearest_away", "toward_zero"]),
    align_bits=st.sampled_from([None, None, None, 10, 23, 25, 27, 32, 40]),
    subnormals=st.sampled_from([None, None, "flush", "flush_inputs"]),
    overflow=st.sampled_from([None, None, "saturate"]),
)
def test_any_model_on_hard_values(seed, dtype, overflow, **model):
    rng = np.random.default_rng(seed)
    kernel = av.Kernel("950", arithmetic=av.Arithmetic(**model), overflow=overflow)
    m, n, k = rng.integers(1, 8), rng.integers(1, 5), rng.choice([1, 5, 16, 33, 70, 300])
    kind, other = rng.choice(KINDS, 2)
    a = hard_matrix(rng, (m, k), dtype, kind)
    b = hard_matrix(rng, (k, n), dtype, kind if rng.random() < 0.7 else other)
    bias = None
    if rng.random() < 0.3:
        bias = hard_matrix(rng, (n,), model["accumulator"] or "float32", other)
    assert_same_bits(av.matmul(a, b, kernel, bias), reference_matmul(a, b, kernel, bias))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("chip", "dtype"),
    [
        ("910B", "float16"),
        ("910B", "bfloat16"),
        ("910B", "float32"),
        ("950", "float32"),
        ("X90", "float16"),
        ("910A", "float16"),
    ],
)
def test_each_chips_own_model_across_tiles_and_blocks(rng, chip, dtype, kind):
    a, b = hard_matrix(rng, (13, 530), dtype, kind), hard_matrix(rng, (530, 70), dtype, kind)
    at = [(0, 0), (5, 31), (6, 32), (7, 63), (11, 64), (12, 69)]
    picked = tuple(zip(*at, strict=True))
    expected = reference_matmul(a, b, av.Kernel(chip), at=at)
    assert_same_bits(av.matmul(a, b, av.Kernel(chip))[picked], expected[picked])


@pytest.mark.parametrize(
    ("dtype", "least"), [("float16", 2.0**-24), ("bfloat16", 2.0**-24), ("bfloat16", 2.0**-120)]
)
@pytest.mark.parametrize(("sign", "expected"), [(1, 2.0**10 + 2.0**-13), (-1, 2.0**10)])
def test_a_tie_is_broken_by_a_term_that_float64_would_lose(dtype, least, sign, expected):
    a = av.cast([[2.0**5, 2.0**-7, least]], dtype)
    b = av.cast([[2.0**5], [2.0**-7], [sign * least]], dtype)
    assert av.matmul(a, b)[0, 0] == expected


@pytest.mark.parametrize(("sign", "expected"), [(1, 2.0**10 + 2.0**-13), (-1, 2.0**10)])
def test_a_tie_is_broken_by_what_is_left_when_larger_losses_cancel(sign, expected):
    a = av.cast([[2.0**5, 2.0**-7, 2.0**-30, 2.0**-70, 2.0**-30]], "bf16")
    b = av.cast([[2.0**5], [2.0**-7], [2.0**-30], [sign * 2.0**-70], [-(2.0**-30)]], "bf16")
    assert av.matmul(a, b)[0, 0] == expected


@pytest.mark.parametrize("rounding", ["nearest_even", "nearest_away", "toward_zero"])
@pytest.mark.parametrize(
    ("group", "bits"),
    [(15, 25), (16, 25), (16, 27), (256, 29), (4, 30), (254, 36), (255, 30), (15, 40), (16, 40)],
)
def test_aligned_sums_at_the_edge_of_what_each_method_holds(rng, group, bits, rounding):
    a, b = (av.cast(rng.uniform(1.99, 2 - 2**-10, shape), "half") for shape in [(3, 300), (300, 4)])
    a[1], a[2, ::3], a[:, 40:60] = -a[1], -a[2, ::3], 0
    kernel = av.Kernel(arithmetic=av.Arithmetic(group, None, rounding, bits))
    for tiny in (1e-18, 1e-20):
        bias = np.float32([0, 1.99, -1.99, tiny])
        assert_same_bits(av.matmul(a, b, kernel, bias), reference_matmul(a, b, kernel, bias))


@pytest.mark.parametrize("bits", [25, 29, 32, 40])
@pytest.mark.parametrize("exponent", [-36, -35, -32, -31, 26])
def test_aligned_sums_that_cancel_at_the_edge_of_the_float32_range(bits, exponent):
    a, b = np.zeros((2, 12), np.float32), np.zeros((12, 1), np.float32)
    # The first group leaves only its last bit, and the others have nothing to align it to.
    a[0, :2], b[:2, 0] = [1 + 2.0**-10, -1], [1 + 2.0**-10, 1 + 2.0**-9]
    a, b = a * np.float32(2.0**exponent), b * np.float32(2.0**exponent)
    kernel = av.Kernel(arithmetic=av.Arithmetic(4, align_bits=bits), hf32=True)
    assert av.matmul(a, b, kernel).tolist() == [[2.0 ** (2 * exponent - 20)], [0]]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("arithmetic", ["cube", "sequential", "hopper", av.Arithmetic(3)])
def test_short_partial_sums_that_share_a_block(rng, arithmetic, kind):
    a, b = hard_matrix(rng, (7, 700), "bf16", kind), hard_matrix(rng, (700, 300), "bf16", kind)
    edges = [0, 1, 6, 50, 99, 400, 417, 690, 700]
    partials = [av.Partial(range(*span)) for span in pairwise(edges)]
    bias, at = np.float32(rng.normal(size=300)), [(0, 0), (6, 255), (3, 256), (6, 299)]
    picked = tuple(zip(*at, strict=True))

    def kernel(total):
        schedule = av.Schedule(7, 300, 700, [av.Block(range(7), range(300), total)])
        return av.Kernel(schedule=schedule, arithmetic=arithmetic)

    ordered = kernel(av.Ordered(partials))
    expected = reference_matmul(a, b, ordered, bias, at=at)
    assert_same_bits(av.matmul(a, b, ordered, bias)[picked], expected[picked])
    # Two atomic adds give the same bits in either order.
    halves = kernel(av.Atomic([av.Partial(range(650)), av.Partial(range(650, 700))]))
    expected = reference_matmul(a, b, halves, at=at) + 0
    assert_same_bits(av.matmul(a, b, halves)[picked], expected[picked])


def test_a_cleaned_nan_does_not_hide_huge_values_from_an_aligned_model():
    a = av.cast([[np.nan, 2.0**100, 2.0**100]], "bf16")
    b = av.cast([[np.nan], [2.0**100], [-(2.0**100)]], "bf16")
    assert av.matmul(a, b, av.Kernel(arithmetic="hopper", overflow="saturate"))[0, 0] == 0


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "kernel",
    [
        av.Kernel(),
        av.Kernel(k_shift=True),
        av.Kernel(split_k=5),
        av.Kernel(schedule="catlass", k_shift=True, split_k=2),
        av.Kernel(schedule="matmul_v3"),
        av.Kernel(schedule="tree", chunk=100),
        av.Kernel(schedule="chunked", chunk=500, split_k=2),
        av.Kernel("950", schedule="stream_k", cores=12),
        av.Kernel(arithmetic="hopper"),
    ],
    ids=repr,
)
def test_every_schedule_on_large_ragged_operands(rng, kernel, threads):
    a, b = (
        hard_matrix(rng, (301, 4101), "fp16", "normal"),
        hard_matrix(rng, (4101, 333), "fp16", "normal"),
    )
    bias = rng.normal(size=333).astype(np.float32)
    at = [(0, 0), (300, 332), (151, 170), (299, 3)]
    picked, before = tuple(zip(*at, strict=True)), numba.get_num_threads()
    numba.set_num_threads(min(threads, before))
    try:
        c = av.matmul(a, b, kernel, bias, determinism=1)
    finally:
        numba.set_num_threads(before)
    assert_same_bits(c[picked], reference_matmul(a, b, kernel, bias, at=at)[picked])
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float) + bias, atol=0.01)


@pytest.mark.parametrize("dtype", ["float16", "float32", "e4m3", "int8"])
def test_memory_order_changes_nothing(rng, dtype):
    a, b = (
        av.cast(rng.normal(size=(37, 91)) * 9, dtype),
        av.cast(rng.normal(size=(91, 45)) * 9, dtype),
    )
    expected = av.matmul(a, b, av.Kernel("950"))

    def unaligned(x):
        return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)

    for arrange in (
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.repeat(x, 2, axis=0)[::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x[:, ::-1].copy()[:, ::-1],
        lambda x: x.astype(x.dtype.newbyteorder()) if x.dtype.kind == "f" else x,
        unaligned,
    ):
        np.testing.assert_array_equal(av.matmul(arrange(a), arrange(b), av.Kernel("950")), expected)
    repeated = av.matmul(np.broadcast_to(a[0], a.shape), b, av.Kernel("950"))
    np.testing.assert_array_equal(repeated, np.tile(expected[0], (37, 1)))


def test_a_users_own_strided_tree(rng):
    a, b = hard_matrix(rng, (9, 100), "bf16", "wide"), hard_matrix(rng, (100, 11), "bf16", "wide")
    lanes = [av.Partial(range(lane, 100, 4)) for lane in range(4)]
    tree = av.Ordered([av.Ordered(lanes[:2]), av.Ordered(lanes[2:])])
    shuffled = av.Partial(rng.permutation(60), range(99, 59, -1))
    blocks = [av.Block(range(4), range(11), tree), av.Block(range(4, 9), range(11), shuffled)]
    kernel = av.Kernel(schedule=av.Schedule(9, 11, 100, blocks))
    assert_same_bits(av.matmul(a, b, kernel), reference_matmul(a, b, kernel))


def check_tensor_core_vectors(path):
    vectors = np.load(path)
    cases = [name.removesuffix("_a") for name in vectors if name.endswith("_a")]
    assert cases
    for case in cases:
        for unit in ("volta", "ampere", "hopper"):
            c = av.matmul(vectors[f"{case}_a"], vectors[f"{case}_b"], av.Kernel(arithmetic=unit))
            assert_same_bits(c, vectors[f"{case}_{unit}"])


def test_gpu_presets_reproduce_recordings_of_mma_sim():
    check_tensor_core_vectors(Path(__file__).with_name("tensor_core_vectors.npz"))


def test_gpu_presets_reproduce_all_recordings(corpus):
    check_tensor_core_vectors(corpus / "numerics" / "tensor_core_vectors.npz")


FINGERPRINT = """
import hashlib, numpy as np, ascviz as av
from ascviz.sim.native.compiler import VECTOR_BYTES
from tests.sim.oracle import hard_matrix
rng, digest = np.random.default_rng(1), hashlib.sha256()
for dtype, kinds, kernel in [
    ("float16", "normal ties specials bits", av.Kernel()),
    ("bfloat16", "outliers wide bits zeros", av.Kernel()),
    ("float16", "normal tiny huge", av.Kernel("X90")),
    ("float16", "normal specials", av.Kernel(arithmetic="ampere")),
    ("float16", "normal ties", av.Kernel(arithmetic=av.Arithmetic(align_bits=32))),
    ("float32", "normal tiny", av.Kernel("950")),
    ("float32", "normal", av.Kernel()),
    ("int8", "bits", av.Kernel()),
    ("float16", "normal", av.Kernel(split_k=5, out_dtype="float16")),
]:
    for kind in kinds.split():
        a, b = hard_matrix(rng, (131, 700), dtype, kind), hard_matrix(rng, (700, 150), dtype, kind)
        digest.update(av.matmul(a, np.asfortranarray(b), kernel, seed=3).tobytes())
        digest.update(av.matmul(a, b, kernel, seed=3).tobytes())
for dtype in ("bfloat16", "float16"):
    x, w = hard_matrix(rng, (7, 300), dtype, "normal"), hard_matrix(rng, (300, 90), dtype, "wide")
    w[:, :64] = hard_matrix(rng, (300, 64), dtype, "normal")
    digest.update(av.matmul(x, w if dtype == "float16" else np.asfortranarray(w)).tobytes())
digest.update(av.variance(a, b, kernel, runs=9).spread_ulp.tobytes())
print(VECTOR_BYTES, digest.hexdigest())
"""


@pytest.mark.slow
def test_bits_are_the_same_without_avx512_and_on_one_thread():
    def run(**variables):
        command, env = [sys.executable, "-c", FINGERPRINT], os.environ | variables
        return subprocess.check_output(command, env=env, cwd=ROOT, text=True).split()

    width, expected = run(NUMBA_NUM_THREADS="2")
    assert run(NUMBA_CPU_NAME="generic", NUMBA_NUM_THREADS="1") == ["16", expected]
    if width == "64":
        avx2 = run(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma,+f16c")
        assert avx2 == ["32", expected]


@pytest.mark.parametrize("kind", [*KINDS, "lost"])
def test_hard_values_after_lines_that_look_like_plain_float32(rng, kind):
    # The first lines decide which method is tried first.
    a, b = (hard_matrix(rng, shape, "float32", "normal") for shape in [(16, 24), (24, 64)])
    if kind == "lost":
        a[12:], b[:, 32:] = 0, 0
        # A float64 loses the second product before the third cancels the first.
        a[12:, :4] = 2.0**20, 2.0**-15, 2.0**20, 1
        b[:4, 32:] = [[2.0**20], [2.0**-15], [-(2.0**20)], [2.0**-10]]
    else:
        a[12:], b[:, 32:] = (
            hard_matrix(rng, x.shape, "float32", kind) for x in (a[12:], b[:, 32:])
        )
    at = [(row, col) for row in (0, 12, 15) for col in (0, *range(32, 64, 3))]
    picked, expected = tuple(zip(*at, strict=True)), reference_matmul(a, b, av.Kernel(), at=at)
    assert_same_bits(av.matmul(a, b)[picked], expected[picked])
