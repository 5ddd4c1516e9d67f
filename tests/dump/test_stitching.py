import numpy as np
import pytest

import ascviz as av
from ascviz.dump import Collector, Dump, Record, dump_text, locate, stitch


@pytest.fixture
def operands(rng):
    return (rng.integers(-9, 9, shape).astype("f2") for shape in ((100, 96), (96, 72)))


def tiled(**settings):
    return av.plan(100, 72, 96, **{"cores": 4, "base_m": 32, "base_n": 32, "base_k": 32} | settings)


@pytest.mark.parametrize(
    ("settings", "k_steps"), [({}, -1), ({}, "all"), ({"cores": 6, "split_k": 3}, -1)]
)
def test_l0c_tiles_make_the_product(operands, settings, k_steps):
    a, b = operands
    dump = av.device.run(a, b, tiled(**settings), dump=True, k_steps=k_steps).dump
    whole = stitch(av.parse_dump(dump_text(dump)), tiled(**settings))
    assert not whole.absent.any()
    assert (whole.matrix() == a.astype(float) @ b).all()
    assert av.compare(whole, a.astype(float) @ b).passed


def test_a_missing_core_leaves_absent_cells(operands):
    a, b = operands
    tiling = tiled(cores=6, split_k=3)
    dump = av.device.run(a, b, tiling, dump="L0C").dump
    matrix = stitch(dump.select(core=range(1, 6)), tiling).matrix()
    lost = np.zeros((100, 72), bool)
    lost[: tiling.single_core_m, : tiling.single_core_n] = True
    assert (matrix.mask == lost).all()
    assert (matrix == a.astype(float) @ b).all()


@pytest.mark.parametrize("kept", [1, 2])
def test_cores_that_are_missing_or_stopped_short_are_named(operands, kept):
    a, b = operands
    tiling = tiled(base_m=None, base_n=None)
    dump = av.device.run(a, b, tiling, dump="L0C", k_steps="all").dump
    whole = stitch(
        [r for r in dump if r.core != 1 and (r.core != 2 or r.occurrence < kept)], tiling
    )
    assert (whole.missing_cores, whole.short_cores) == ((1,), (2,))
    assert {(gap.core, gap.summed, gap.due) for gap in whole.gaps} == {
        (1, 0, 96),
        (2, 32 * kept, 96),
    }
    assert whole.absent.sum() == sum(len(gap.rows) * len(gap.cols) for gap in whole.gaps)
    assert (whole.matrix() == a.astype(float) @ b).all()
    assert "no record of core 1. The records of core 2 stop short" in whole.summary


def one_core(tiles, rows):
    block = av.Block(range(rows), range(16), av.Partial(range(16)))
    schedule = av.Schedule(rows, 16, 16, [block], (32, 16))
    return [Record(t, desc=1, position="L0C", core=0, core_type="AIC") for t in tiles], schedule


def test_a_tail_that_got_in_after_an_overflow_is_not_misplaced():
    records, schedule = one_core(
        [np.full(n * 16, n + i, "f4") for i, n in enumerate([32, 32, 16])], 80
    )
    out = Collector("legacy", 3400)
    assert [out.add(record) for record in records] == [True, False, True]
    with pytest.raises(av.AscvizError, match="overflowed"):
        stitch(out.dump(), schedule)
    assert (
        stitch(out.dump(), schedule, per_tile=1).matrix()[:, 0].tolist() == [32] * 32 + [None] * 48
    )


def test_records_that_do_not_fit_the_tiling_are_refused():
    tile = np.ones(512, "f4")
    records, schedule = one_core([tile] * 3, 64)
    for given, message in [
        (records, "wrote 3 records, but the tiling gives it 2 tiles"),
        (one_core([np.ones(4096, "f4")] * 2, 64)[0], "more than its 32 x 16 tile"),
        ([Record(tile, desc=1), Record(tile, desc=2)], "different kinds"),
        ([Record(tile, position="L1")], "holds operands"),
        (Dump(), "no records"),
    ]:
        with pytest.raises(av.AscvizError, match=message):
            stitch(given, schedule)
    with pytest.raises(av.AscvizError, match="name no core"):
        stitch([Record(tile)], tiled())


def test_locate_finds_a_damaged_tile_and_a_padded_tail(rng):
    golden = rng.normal(size=(100, 200)).astype("f4")
    tile = golden[48:80, 160:192].copy()
    tile[:5] = 1e9
    assert locate(tile, golden) == (48, 160)
    assert locate(np.pad(golden[96:, 192:], ((0, 12), (0, 8))), golden) == (96, 192)
