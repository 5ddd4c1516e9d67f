"""`av.matmul` on all that `np.matmul` takes, and one kernel on many problems."""

import numpy as np
import pytest

import ascviz as av
from ascviz.schedule import Key
from ascviz.sim import multiply, nearest_kernel

RNG = np.random.default_rng(0)


def normal(shape, dtype="float16"):
    return av.cast(RNG.normal(size=shape), dtype)


@pytest.mark.parametrize(
    "kernel", [None, av.Kernel(split_k=2), av.Kernel(fixpipe=av.Fixpipe(relu=True))]
)
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((40,), (40,)),
        ((40,), (40, 3)),
        ((5, 40), (40,)),
        ((2, 5, 40), (40, 3)),
        ((2, 5, 40), (40,)),
        ((40,), (2, 40, 3)),
        ((2, 1, 5, 40), (3, 40, 7)),
        ((0, 40), (40, 3)),
        ((5, 40), (40, 0)),
        ((5, 0), (0, 3)),
        ((0,), (0,)),
        ((0, 5, 40), (1, 40, 3)),
    ],
)
def test_shapes_are_numpys(first, second, kernel):
    a, b = (RNG.integers(8, size=shape).astype(np.float16) for shape in (first, second))
    actual, expected = av.matmul(a, b, kernel), np.float32(a) @ np.float32(b)
    assert (type(actual), actual.shape, actual.dtype) == (type(expected), expected.shape, "float32")
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize(
    "kernel",
    [
        av.Kernel(out_dtype="bfloat16"),
        av.Kernel(schedule="tree"),
        av.Kernel(k_shift=True),
        av.Kernel("950", "hifloat8"),
    ],
)
def test_each_matrix_of_a_batch_has_its_own_bits(kernel):
    a, b = normal((3, 1, 40, 300), "bfloat16"), normal((2, 20, 300), "bfloat16").swapaxes(1, 2)
    bias = normal(20, "bfloat16")
    batch = av.matmul(a, b, kernel, bias)
    for i, j in np.ndindex(3, 2):
        assert batch[i, j].tobytes() == av.matmul(a[i, 0], b[j], kernel, np.float32(bias)).tobytes()


def test_each_matrix_and_call_draws_its_own_order():
    a, b, kernel = normal((8, 512)), normal((512, 8)), av.Kernel(split_k=8, out_dtype="float16")
    batch = av.matmul(np.stack([a] * 3), b, kernel, seed=5)
    assert len({each.tobytes() for each in batch}) == 3
    assert np.array_equal(batch[0], av.matmul(a, b, kernel, seed=5))
    assert np.array_equal(batch[2], multiply(a, b, kernel, key=Key(5, batch=2)))
    assert not np.array_equal(batch[0], multiply(a, b, kernel, key=Key(5, call=1)))


def test_no_k_leaves_the_bias():
    out = av.matmul(
        normal((2, 0)), normal((0, 2)), av.Kernel(out_dtype="float16"), np.float32([1, 3])
    )
    assert (out.dtype, out.tolist()) == ("float16", [[1, 3], [1, 3]])


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ((), (4,), "single number"),
        ((2, 3, 4), (3, 4, 5), "broadcast"),
        ((2, 3, 4), (2, 5, 4), "swap"),
    ],
)
def test_other_shapes_are_refused(first, second, cause):
    with pytest.raises(av.AscvizError, match=cause):
        av.matmul(normal(first), normal(second))


def test_a_huge_broadcast_is_refused_at_once():
    a = np.broadcast_to(np.float16(1), (2**20, 1, 16, 16))
    with pytest.raises(av.AscvizError, match="too large"):
        av.matmul(a, a.swapaxes(0, 1))


@pytest.mark.parametrize("name", ["scale", "offset"])
def test_fixpipe_takes_nothing_for_each_row(name):
    with pytest.raises(av.AscvizError, match="for each row"):
        av.Fixpipe(**{name: np.ones((4, 1), int)})
    assert av.Fixpipe(**{name: np.ones((1, 4), int)}) == av.Fixpipe(**{name: [1] * 4})


def test_a_bias_needs_the_bias_table_whatever_the_tiling_says():
    tiling, a, b = av.plan(16, 512, 32, base_n=512), normal((16, 32)), normal((32, 512))
    assert not tiling.is_bias
    assert av.matmul(a, b, tiling).shape == (16, 512)
    with pytest.raises(av.TilingError, match="bias table"):
        av.matmul(a, b, tiling, normal(512))


@pytest.mark.parametrize(
    ("kernel", "k", "bias", "expected", "reason"),
    [
        (av.Kernel(split_k=8), 4096, True, av.Kernel(), "no bias"),
        (av.Kernel(split_k=8), 40, False, av.Kernel(split_k=3), "too short"),
        (av.Kernel("310B", split_k=8), 4096, False, av.Kernel("310B", split_k=1), "few cores"),
        (
            av.Kernel("910A", "float16", split_k=8),
            512,
            False,
            av.Kernel("910A", "float16"),
            "no atomic",
        ),
        (av.Kernel(schedule="stream_k"), 64, False, av.Kernel(), "no stream_k"),
        (av.Kernel(hf32=True), 64, False, av.Kernel(), "HF32"),
        (
            av.Kernel(tiling=av.plan(64, 64, 512, "950", split_k=4)),
            256,
            False,
            av.Kernel("950", "float32", split_k=4),
            "another problem",
        ),
    ],
)
def test_the_nearest_kernel_runs_and_says_what_changed(kernel, k, bias, expected, reason):
    with pytest.raises(av.AscvizError):
        kernel.resolve(16, 16, k, bias=bias)
    nearest, [change] = nearest_kernel(kernel, 16, 16, k, bias=bias)
    assert nearest == expected
    assert reason in change
    assert nearest_kernel(nearest, 16, 16, k, bias=bias) == (nearest, ())
