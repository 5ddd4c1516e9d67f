from dataclasses import replace

import numpy as np
import pytest

import ascviz as av
from ascviz.dump import dump_text, stitch
from ascviz.schedule import build_schedule


@pytest.fixture
def operands(rng):
    return tuple(av.cast(rng.normal(size=shape), "float16") for shape in ((72, 200), (200, 88)))


@pytest.fixture
def tiling():
    return av.plan(72, 88, 200, cores=2, base_m=32, base_n=48, base_k=64)


def changed(dump, index, change):
    records = list(dump)
    records[index] = replace(dump[index], values=change(dump[index].values.copy()))
    return av.Dump(records)


@pytest.mark.parametrize("k_steps", [-1, 1, "all", [0, 2]])
@pytest.mark.parametrize("as_text", [False, True])
def test_every_record_of_a_correct_run_is_placed_and_right(operands, tiling, k_steps, as_text):
    run = av.device.run(*operands, tiling, dump=True, k_steps=k_steps)
    dump = av.parse_dump(dump_text(run.dump)) if as_text else run.dump
    result = av.diagnose(*operands, dump, tiling)
    assert (result.verdict, result.stage) == ("rounding", None)
    assert len(result.stages) == len(dump)
    site, holds = run.sites[0], {stage.index: stage.holds for stage in result.stages}
    assert holds[0] == f"A[{site.rows.start}:{site.rows.stop}, {site.ks[0]}:{site.ks[-1] + 1}]"


@pytest.mark.parametrize(
    ("dtype", "settings", "options"),
    [
        ("int8", {"bias": True}, {}),
        ("float32", {"trans_a": True, "trans_b": True}, {}),
        ("bfloat16", {"split_k": 3, "out_dtype": "bfloat16"}, {"dump_size": 300}),
        ("float16", {"chip": "KirinX90", "bias": True}, {}),
    ],
)
def test_other_kernels(rng, dtype, settings, options):
    a, b = (av.cast(4 * rng.normal(size=shape), dtype) for shape in ((40, 300), (300, 56)))
    tiling = av.plan(40, 56, 300, dtype=dtype, base_k=64, **settings)
    bias = av.cast(9 * rng.normal(size=56), tiling.out_dtype) if tiling.is_bias else None
    dump = av.device.run(a, b, tiling, bias, seed=0, dump=True, k_steps="all", **options).dump
    result = av.diagnose(a, b, dump, tiling, bias, partial="dump_size" in options)
    assert (result.verdict, result.stage, len(result.stages)) == ("rounding", None, len(dump))


def test_a_wrong_load_is_traced_to_l1(operands, tiling):
    a, b = operands
    loaded = a.copy()
    loaded[:, 196:] = 0
    result = av.diagnose(a, b, av.device.run(loaded, b, tiling, dump=True).dump, tiling)
    assert (result.verdict, result.cause, result.stage) == ("fault", "k-tail", "L1")
    assert "The first wrong stage is L1." in result.summary


def test_a_missing_bias_is_traced_to_l0c(operands, tiling, rng):
    dump = av.device.run(*operands, tiling, dump=True).dump
    result = av.diagnose(*operands, dump, tiling, np.float32(rng.normal(size=88)))
    assert (result.cause, result.stage) == ("bias", "L0C")


def test_a_bad_store_is_traced_to_gm(operands, tiling):
    def clear(values):
        values.reshape(72, 88)[:32, :48] = 0
        return values

    dump = changed(av.device.run(*operands, tiling, dump=True).dump, -1, clear)
    result = av.diagnose(*operands, dump, tiling)
    assert (result.cause, result.stage) == ("tile-missing", "GM")


def test_a_block_loaded_twice_is_found_without_an_output(operands, tiling):
    dump = av.device.run(*operands, tiling, dump="L1", k_steps="all").dump
    result = av.diagnose(*operands, changed(dump, 2, lambda _: dump[0].values), tiling)
    assert (result.verdict, result.cause, result.stage) == ("fault", "tile-copy", "L1")
    assert [stage.index for stage in result.stages if stage.wrong] == [2]


def test_l0c_records_alone_give_the_output(operands, tiling):
    dump = av.device.run(*operands, tiling, dump="L0C").dump
    assert not np.isnan(av.diagnose(*operands, dump, tiling).actual).any()
    result = av.diagnose(*operands, changed(dump, 1, np.zeros_like), tiling)
    assert (result.cause, result.stage, len(result.tiles)) == ("tile-missing", "L0C", 1)


def test_a_wrong_record_beside_a_right_output_is_inconclusive(operands, tiling):
    dump = changed(av.device.run(*operands, tiling, dump=True).dump, 0, np.zeros_like)
    result = av.diagnose(*operands, dump, tiling)
    assert (result.verdict, result.stage) == ("inconclusive", "L1")


def test_without_the_tiling_strange_blocks_are_not_blamed(operands, tiling):
    result = av.diagnose(*operands, av.device.run(*operands, tiling, dump=True).dump)
    assert (result.verdict, result.stage) == ("rounding", None)
    assert "A tiling would place more" in result.report


def test_gm_records_are_told_apart_and_placed_by_address(operands):
    a, b = operands
    c = av.matmul(a, b).ravel()
    pieces = [
        av.Record(c[x : x + 880], desc=2, position="GM", addr=4096 + 4 * x) for x in (880, 2640)
    ]
    dump = av.Dump([*pieces, av.Record(a.ravel(), desc=1, position="GM")])
    result = av.diagnose(a, b, dump)
    assert [(x.holds, x.wrong, x.checked) for x in result.stages] == [
        ("A[0:72, 0:200]", 0, a.size),
        ("C", 0, 1760),
    ]


def test_an_empty_dump_is_refused(operands):
    with pytest.raises(av.AscvizError, match="no L1, L0C or GM record"):
        av.diagnose(*operands, av.Dump([]))


def test_a_sum_that_stops_one_step_early_is_traced_to_l0c(operands, tiling):
    a, b = operands
    dump = av.device.run(a * (np.arange(200) < 192), b, tiling, dump=["L0C", "GM"]).dump
    result = av.diagnose(a, b, dump, tiling)
    assert (result.cause, result.stage) == ("k-tail", "L0C")
    assert av.diagnose(a, b, dump.select(position="L0C"), tiling).cause == "k-tail"


def test_a_short_block_may_keep_the_strides_of_a_full_one(operands, tiling):
    run = av.device.run(*operands, tiling, dump=True)
    full = np.zeros((64, 48), np.float16)
    full[:8] = run.dump[1].matrix(8, 48)
    dump = changed(run.dump, 1, lambda _: run.dump[1].memory_layout().unfold(full))
    assert av.diagnose(*operands, dump, tiling).verdict == "rounding"


def test_a_short_unrelated_record_is_not_taken_for_the_output(operands):
    c = av.Record(av.matmul(*operands).ravel(), desc=0, position="GM")
    tiling_data = av.Record(np.arange(50, dtype=np.int32), desc=1, position="GM")
    result = av.diagnose(*operands, av.Dump([c, tiling_data]))
    assert result.verdict == "rounding"
    assert "not checked: 1 record" in result.notes[-1]


def test_tiles_in_ub_are_placed_by_the_tiling_and_not_by_address(operands, tiling):
    c = av.matmul(*operands)
    c[0, 0] += 1
    records = [
        av.Record(c[np.ix_(t.rows, t.cols)].ravel(), desc=0, position="UB", core=t.cores[0], addr=0)
        for t in build_schedule(tiling).tiles()
    ]
    result = av.diagnose(*operands, av.Dump(records), tiling)
    assert np.argwhere(result.suspect).tolist() == [[0, 0]]
    with pytest.raises(av.AscvizError, match="tiling if the records hold tiles"):
        av.diagnose(*operands, av.Dump(records))


def test_the_summary_says_when_little_was_seen(operands):
    start = av.Record(av.matmul(*operands).ravel()[:32], position="GM")
    result, asked = av.diagnose(*operands, start), av.diagnose(*operands, start, partial=True)
    assert (result.outcome, asked.outcome) == ("inconclusive", "pass")
    assert all("32 of 6,336 outputs are present" in x.summary for x in (result, asked))


@pytest.mark.parametrize("cause", [None, "k-tail", "tile-copy", "absent"])
def test_a_log_of_tiles_gets_the_verdict_of_its_stitched_array(rng, cause):
    a, b = (av.cast(rng.normal(size=shape), "float16") for shape in ((64, 256), (256, 96)))
    tiling = av.plan(64, 96, 256, cores=4, base_m=32, base_n=48, base_k=64)
    records = list(av.device.run(a, b, tiling, dump="L0C").dump)
    short = av.device.run(a * (np.arange(256) < 192), b, tiling, dump="L0C").dump
    last = {"k-tail": short[3], "tile-copy": replace(records[3], values=records[0].values)}
    records[3:] = [] if cause == "absent" else [last.get(cause, records[3])]
    log = av.parse_dump(dump_text(av.Dump(records)))
    for actual in (log, stitch(log, tiling)):
        result = av.diagnose(a, b, actual, tiling)
        if cause == "absent":
            assert result.verdict == "inconclusive"
        else:
            assert (bool(result), result.cause) == (cause is None, cause)
            assert result.cores == ((records[3].core,) if cause else ())


def test_ranks_are_not_mixed(operands):
    c = av.matmul(*operands).ravel()
    dump = av.Dump([av.Record(c * n, position="GM", source=f"rank{n}") for n in (1, 2)])
    with pytest.raises(av.AscvizError, match="source="):
        av.diagnose(*operands, dump)
    assert av.diagnose(*operands, dump.select(source="rank1")).verdict == "rounding"
