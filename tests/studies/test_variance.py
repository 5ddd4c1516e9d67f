import tracemalloc
from functools import partial

import numba
import numpy as np
import pytest

import ascviz as av
from tests.sim.oracle import hard_matrix


@pytest.fixture
def operands(rng):
    return av.cast(rng.normal(size=(45, 700)), "half"), av.cast(rng.normal(size=(700, 83)), "half")


@pytest.mark.parametrize(("split_k", "out"), [(3, "float32"), (4, "bfloat16"), (11, "float16")])
def test_variance_is_what_repeated_matmuls_give(operands, split_k, out):
    kernel = av.Kernel(split_k=split_k, out_dtype=out, cores=2 * split_k)
    result = av.variance(*operands, kernel, runs=40)
    runs = np.array([av.matmul(*operands, kernel, seed=int(seed)) for seed in result.seeds])
    assert result.distinct == len({run.tobytes() for run in runs}) > 1
    np.testing.assert_array_equal(result.spread_ulp, av.ulp_distance(runs.min(0), runs.max(0)))
    element = result.element(44, 82)
    np.testing.assert_array_equal(element.values, runs[:, 44, 82])
    in_order = element.terms[element.orders[9]]
    assert sum(in_order[1:], in_order[0]) == result.trace(44, 82, run=9).value == runs[9, 44, 82]
    assert "determinism=1" in result.summary


@pytest.mark.parametrize("at", [{5, 0}, {5: 1, 0: 1}, b"\5\0", (5,), 5])
def test_an_element_is_picked_by_an_ordered_pair(operands, at):
    with pytest.raises(av.AscvizError, match="pair of indices"):
        av.figure(av.variance(*operands, av.Kernel(split_k=3), runs=2), at=at)


@pytest.mark.parametrize("kind", ["normal", "zeros", "specials", "huge"])
@pytest.mark.parametrize("level", [1, 2, 3])
@pytest.mark.parametrize(
    "kernel",
    [
        av.Kernel(split_k=5),
        av.Kernel(split_k=5, k_shift=True),
        av.Kernel(split_k=5, out_dtype="bfloat16"),
        av.Kernel(split_k=3, schedule="chunked", chunk=100, overflow="saturate"),
        av.Kernel("950", split_k=4, fixpipe=av.Fixpipe(0.3)),
        av.Kernel(split_k=4, arithmetic=av.Arithmetic(accumulator="float16")),
    ],
    ids=repr,
)
def test_another_level_is_what_matmul_gives_there(rng, kernel, level, kind):
    a, b = hard_matrix(rng, (45, 700), "bf16", kind), hard_matrix(rng, (700, 83), "bf16", kind)
    steady = av.variance(a, b, kernel, runs=3).at_level(level)
    assert steady.low.tobytes() == av.matmul(a, b, kernel, determinism=level).tobytes()


@pytest.mark.parametrize(
    ("kernel", "dtype", "level", "reason"),
    [
        (av.Kernel(), "half", 0, "not split"),
        (av.Kernel(split_k=2), "half", 0, "Two K slices"),
        (av.Kernel(split_k=4), "int8", 0, "Integers"),
        (av.Kernel(split_k=4), "half", 1, "Determinism adds"),
        (av.Kernel(schedule="matmul_v3"), "half", 0, "This schedule"),
    ],
)
def test_what_cannot_vary_says_why(operands, kernel, dtype, level, reason):
    a, b = (av.cast(x, dtype) for x in operands)
    result = av.variance(a, b, kernel, determinism=level)
    assert (result.distinct, result.spread_ulp.max()) == (1, 0)
    assert reason in result.summary
    assert len({av.matmul(a, b, kernel, determinism=level).tobytes() for _ in range(4)}) == 1


def test_an_order_that_overflows_is_seen():
    a, b = np.zeros((1, 48), np.float16), np.ones((48, 1), np.float16)
    a[0, ::16] = 60000, 60000, -60000
    result = av.variance(a, b, av.Kernel(split_k=3, out_dtype="half"))
    assert (result.distinct, result.low[0, 0], result.high[0, 0]) == (2, 60000, np.inf)


def test_a_result_keeps_its_own_operands(operands):
    result = av.variance(*operands, av.Kernel(split_k=4), runs=3)
    before = result.element(0, 0).values
    operands[0][:] = 0
    np.testing.assert_array_equal(result.element(0, 0).values, before)


def test_memory_does_not_grow_with_runs(operands, request):
    # Each thread has its own batch of runs, and only the longer study would get a second one.
    request.addfinalizer(partial(numba.set_num_threads, numba.get_num_threads()))
    numba.set_num_threads(1)

    def peak(runs):
        tracemalloc.start()
        av.variance(*operands, av.Kernel(split_k=4, cores=4), runs=runs)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(2)
    assert peak(4000) < 1.2 * peak(200)


def test_the_summary_at_its_edges(operands):
    kernel = av.Kernel(split_k=8, out_dtype="half")
    assert "1 run on" in av.variance(*operands, kernel, runs=1).summary
    overflowing = av.variance(operands[0] * 100, operands[1] * 30, kernel).summary
    assert "ULP or between a number and NaN" in overflowing
    tree = av.variance(*operands, av.Kernel(schedule="tree"), determinism=1)
    assert tree.reason == "This schedule adds the partial sums in a fixed order."
