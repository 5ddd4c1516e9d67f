"""Trees of adds with a type at each node, against the exact reference."""

import numpy as np
import pytest

import ascviz as av
from ascviz.schedule import Key, Leaf, as_drawn, without_atomics
from ascviz.sim import Adder, reference, sum_arrays


def exact_sum(total, values, accumulator):
    """A tree without Atomic, one rounding at a time."""
    if isinstance(total, Leaf):
        return float(values[total.index])
    adder = Adder(total.dtype or av.get_format(accumulator))
    terms = [reference.add_exact([exact_sum(t, values, accumulator)], adder) for t in total.terms]
    value = terms[0]
    for term in terms[1:]:
        value = reference.add_exact([value, term], adder)
    return value


def random_tree(rng, indices):
    if len(indices) == 1:
        return Leaf(int(indices[0]))
    parts = np.array_split(indices, rng.integers(2, min(len(indices), 5) + 1))
    combine = av.Atomic if rng.random() < 0.5 else av.Ordered
    dtype = [None, "float16", "bfloat16", "float32"][rng.integers(4)]
    return combine([random_tree(rng, part) for part in parts], dtype)


@pytest.mark.parametrize("seed", range(8))
def test_any_tree_gives_the_bits_of_the_exact_reference(seed):
    rng = np.random.default_rng(seed)
    arrays = rng.normal(size=(20, 2, 3)).astype(np.float32)
    total, key, before = random_tree(rng, rng.permutation(20)), Key(seed, 1, 2, 3), arrays.copy()
    drawn = av.Ordered([as_drawn(total, key, "float16")], "float16")
    expected = [exact_sum(drawn, values, "float32") for values in arrays.reshape(20, 6).T]
    assert sum_arrays(total, arrays, key, out_dtype="float16").ravel().tolist() == expected
    assert np.array_equal(arrays, before)


def test_atomic_split_k_on_each_rank_and_then_a_bfloat16_ring():
    rng = np.random.default_rng(0)
    a, b = (av.cast(rng.normal(size=shape), "bfloat16") for shape in ((4, 768), (768, 8)))
    slices = [av.Partial(range(k, k + 64), core=k // 64) for k in range(0, 768, 64)]
    ring = av.Ordered([av.Atomic(slices[i : i + 4]) for i in (0, 4, 8)], "bfloat16")
    schedule = av.Schedule(4, 8, 768, [av.Block(range(4), range(8), ring)])
    kernel = av.Kernel(schedule=schedule, out_dtype="bfloat16")
    parts = np.array([av.matmul(a[:, k : k + 64], b[k : k + 64]) for k in range(0, 768, 64)])
    leaves = av.Ordered([av.Atomic(map(Leaf, range(i, i + 4))) for i in (0, 4, 8)], "bfloat16")

    study = av.variance(a, b, kernel, runs=6)
    runs = np.array([av.matmul(a, b, kernel, seed=int(seed)) for seed in study.seeds])
    assert study.distinct == len({run.tobytes() for run in runs}) > 1
    assert np.array_equal(study.low, runs.min(axis=0))
    assert np.array_equal(study.element(1, 2).values, runs[:, 1, 2])
    assert study.trace(1, 2, run=4).value == runs[4, 1, 2]
    key = Key(int(study.seeds[0]))
    assert np.array_equal(runs[0], sum_arrays(leaves, parts, key, out_dtype="bfloat16"))
    steady = sum_arrays(without_atomics(leaves), parts, out_dtype="bfloat16")
    assert np.array_equal(av.matmul(a, b, kernel, determinism=1), steady)


def test_each_part_of_a_key_and_each_node_draws_its_own_order():
    wide = av.Atomic(map(Leaf, range(12)))
    keys = [Key(0), Key(1), Key(0, call=1), Key(0, batch=1), Key(0, rank=1)]
    assert len({as_drawn(wide, key, "float32") for key in keys}) == len(keys)
    first, second = as_drawn(av.Ordered([wide, wide]), Key(0), "float32").terms
    assert first == as_drawn(wide, Key(0), "float32") != second


def test_unlike_arrays_and_missing_leaves_are_refused():
    pair = av.Ordered([Leaf(0), Leaf(1)])
    with pytest.raises(av.AscvizError, match="must be alike"):
        sum_arrays(pair, [np.ones(2, np.float32), np.ones(3, np.float32)])
    with pytest.raises(av.AscvizError, match="index below 1"):
        sum_arrays(pair, [np.ones(2, np.float32)])
    with pytest.raises(av.AscvizError, match="must be a Partial"):
        av.Block(range(1), range(1), pair)
