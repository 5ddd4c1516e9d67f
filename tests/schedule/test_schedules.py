from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import ascviz as av
from ascviz.schedule import arrival_orders, build_schedule, run_seeds


def tiling(m, n, k, chip="910B", **fields):
    return replace(av.plan(m, n, k, chip), **fields)


def corners(blocks, size):
    return [(block.rows.start // size, block.cols.start // size) for block in blocks]


def test_matmul_api_numbers_cores_along_m_then_n_then_k():
    t = tiling(100, 64, 96, used_core_num=12, single_core_m=64, single_core_n=32, single_core_k=32)
    schedule = build_schedule(t)
    assert [block.cores for block in schedule.blocks] == [
        (0, 4, 8),
        (1, 5, 9),
        (2, 6, 10),
        (3, 7, 11),
    ]
    assert schedule.blocks[1].rows == range(64, 100)
    assert schedule.can_vary
    assert not build_schedule(t, level=1).can_vary


def test_k_shift_starts_at_the_cores_own_chunk_until_level_2():
    shape = {"used_core_num": 5, "single_core_m": 16, "single_core_n": 16}
    t = tiling(80, 16, 1000, **shape, base_k=64, step_ka=2, step_kb=4)
    runs = [block.sum.runs for block in build_schedule(t, k_shift=True, level=1).blocks]
    assert runs[0] == runs[4] == (range(1000),)
    assert runs[3] == (range(768, 1000), range(768))
    assert len(build_schedule(t, k_shift=True, level=2).regions()) == 1


def test_catlass_swizzles_in_bands_of_three():
    schedule = build_schedule(tiling(64, 32, 64, base_m=16, base_n=16), "catlass", cores=3)
    assert corners(schedule.blocks, 16) == [
        (0, 0),
        (1, 0),
        (2, 0),
        (0, 1),
        (1, 1),
        (2, 1),
        (3, 1),
        (3, 0),
    ]
    assert [block.sum.core for block in schedule.blocks] == [0, 1, 2, 0, 1, 2, 0, 1]


def test_matmul_v3_gives_the_first_cores_an_extra_chunk():
    total = build_schedule(tiling(64, 64, 384 * 7 + 5), "matmul_v3", cores=3).blocks[0].sum
    assert [[len(p) for p in term.partials] for term in total.terms] == [
        [384] * 3,
        [384] * 3,
        [384, 5],
    ]


def test_stream_k_splits_only_the_last_wave():
    t = tiling(256 * 9, 256 * 4, 8192, "950")
    counts = [len(block.sum.partials) for block in build_schedule(t, "stream_k").blocks]
    assert counts == [1] * 32 + [8] * 4
    assert len(build_schedule(t, "stream_k", level=2).regions()) == 1


def test_a_tree_pairs_neighbours():
    leaves = [av.Partial(range(k, k + 32)) for k in (0, 32, 64)]
    total = build_schedule(tiling(16, 16, 96), "tree").blocks[0].sum
    assert total == av.Ordered([av.Ordered(leaves[:2]), leaves[2]])


@pytest.mark.parametrize(
    ("order", "first"),
    [(0, [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)]), (1, [(0, 0), (1, 0), (0, 1), (1, 1), (0, 2)])],
)
def test_tiles_are_visited_in_groups(order, first):
    block = av.Block(range(64), range(64), av.Partial(range(8)))
    schedule = av.Schedule(64, 64, 8, [block], (16, 16), (2, 2), order)
    assert corners(schedule.tiles(), 16)[:5] == first
    assert schedule.tile_at(17, 63).cols == range(48, 64)


def test_arrival_orders_are_even_and_fixed():
    orders = arrival_orders(run_seeds(0, 6000), (0, 256), 3)
    counts = Counter(map(tuple, orders.tolist()))
    assert len(counts) == 6
    assert all(900 < count < 1100 for count in counts.values())
    # A saved seed must give the same run in every release.
    assert arrival_orders(np.array([1], np.uint64), (128, 0), 8).tolist() == [
        [1, 7, 5, 6, 0, 2, 3, 4]
    ]


WHOLE = av.Partial(range(8))


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([av.Block(range(3), range(4), WHOLE)], r"C\[3, 0\] is in 0 blocks"),
        ([av.Block(range(4), range(4), WHOLE)] * 2, "is in 2 blocks"),
        ([av.Block(range(5), range(4), WHOLE)], "outside C"),
        ([av.Block(range(4), range(4), av.Partial(range(7)))], "K index 7 0 times"),
        ([av.Block(range(4), range(4), av.Partial(range(8), [2]))], "K index 2 2 times"),
        ([av.Block(range(4), range(4), av.Partial(range(10**12)))], "outside 0 to 7"),
        ([], "list of av.Block"),
    ],
)
def test_a_schedule_must_sum_everything_once(blocks, message):
    with pytest.raises(av.AscvizError, match=message):
        av.Schedule(4, 4, 8, blocks)


def test_nesting_is_limited():
    total = WHOLE
    for _ in range(64):
        total = av.Ordered([total])
    with pytest.raises(av.AscvizError, match="64 deep"):
        av.Ordered([total])
    with pytest.raises(av.AscvizError, match="takes a list"):
        av.Ordered([WHOLE, 1])


def test_the_largest_tilings_need_no_memory_for_each_index():
    top = 2**31 - 1
    schedule = build_schedule(av.plan(top, top, top), k_shift=True)
    tile = schedule.tile_at(top - 1, 5)
    assert (tile.rows.stop, tile.cols.start, len(tile.sum)) == (top, 0, top)


def test_odd_schedules_are_refused():
    halves = av.Ordered([av.Partial([0]), av.Partial([1], core=1)])
    blocks = [av.Block(range(1), range(1), halves)]
    for settings in ({"step": None}, {"tile": [1, [2]]}):
        with pytest.raises(av.AscvizError, match=next(iter(settings))):
            av.Schedule(1, 1, 2, blocks, **settings)
    with pytest.raises(av.AscvizError, match="whole K indices"):
        av.Partial(np.array(3))
    with pytest.raises(av.AscvizError, match="its schedule uses 2"):
        av.Kernel(schedule=av.Schedule(1, 1, 2, blocks), cores=1)
