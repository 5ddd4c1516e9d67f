from functools import reduce
from itertools import permutations
from operator import add

import numpy as np
import pytest

import ascviz as av
from ascviz import ops

# Each algorithm for slice j of six ranks, written out. NumPy rounds float16 at every add.
BY_HAND = {
    "ring": lambda x, j: reduce(add, [x[(j + step) % 6] for step in range(1, 7)]),
    "nhr": lambda x, j: (lambda y: ((y[0] + y[1]) + (y[2] + y[3])) + (y[4] + y[5]))(
        np.roll(x, -j, 0)
    ),
    "rhd": lambda x, j: ((x[0] + x[1]) + x[4]) + ((x[2] + x[3]) + x[5]),
    "strict": lambda x, j: ((x[0] + x[4]) + x[2]) + ((x[1] + x[5]) + x[3]),
    "one_shot": lambda x, j: reduce(add, x),
    "two_shot": lambda x, j: reduce(add, x),
}


@pytest.fixture
def ranks(rng):
    return np.float16(rng.normal(size=(6, 118)))


@pytest.mark.parametrize("algorithm", BY_HAND)
def test_each_algorithm_adds_in_its_own_order(ranks, algorithm):
    slices = [BY_HAND[algorithm](ranks[:, 20 * j : 20 * j + 20], j) for j in range(6)]
    assert ops.all_reduce(list(ranks), algorithm).tobytes() == np.concatenate(slices).tobytes()


def test_a_mesh_adds_peers_into_the_owner_in_some_order(ranks):
    part = ranks[:, 20:40]
    possible = {
        reduce(add, part[list(order)], part[1]).tobytes() for order in permutations([0, 2, 3, 4, 5])
    }
    seen = {ops.all_reduce(ranks, "mesh", seed=seed)[20:40].tobytes() for seed in range(8)}
    assert len(seen) > 1
    assert seen <= possible


def test_the_three_settings(ranks):
    def distinct(**options):
        runs = ops.all_reduce.variance(ranks, "mesh", runs=4, **options)
        rows = ops.all_reduce.row_consistency(ranks, "ring", m=12, **options)
        return runs.distinct > 1, rows.distinct > 1

    assert distinct(hccl_deterministic="false") == (True, True)
    assert distinct(hccl_deterministic=True) == distinct(determinism=1) == (False, True)
    assert distinct(hccl_deterministic="strict") == distinct(determinism=2) == (False, False)
    assert distinct(kernel=av.Kernel("950PR")) == (False, True)


@pytest.mark.parametrize("algorithm", [*BY_HAND, "mesh"])
def test_one_or_two_ranks_and_short_buffers(ranks, algorithm):
    assert ops.all_reduce(ranks[:1], algorithm).tobytes() == ranks[0].tobytes()
    assert ops.all_reduce(ranks[:2], algorithm).tobytes() == (ranks[0] + ranks[1]).tobytes()
    assert ops.all_reduce(np.int32([[1], [2], [3]]), algorithm).tolist() == [6]
    assert ops.all_reduce(ranks[:, :0], algorithm).shape == (0,)


def test_a_parallel_layer_is_the_all_reduce_of_its_shards(rng):
    x, weight = np.float16(rng.normal(size=(8, 96))), np.float16(rng.normal(size=(10, 96)))
    shards = [ops.linear(x[:, k : k + 32], weight[:, k : k + 32]) for k in (0, 32, 64)]
    assert ops.linear(x, weight, ranks=3).tobytes() == ops.all_reduce(shards).tobytes()


def test_unlike_ranks_are_refused(ranks):
    with pytest.raises(av.AscvizError, match="rank 1 has"):
        ops.all_reduce([ranks[0], ranks[1, :5]])
    with pytest.raises(av.AscvizError, match="must list"):
        ops.all_reduce([])
