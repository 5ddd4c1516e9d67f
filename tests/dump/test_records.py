"""Folding, selecting, the budget and the findings."""

import numpy as np
import pytest

import ascviz as av
from ascviz.dump import Collector, Dump, Record, dump_text


def record(values, position="L0C", core=0, core_type="AIC", desc=1, **more):
    return Record(
        np.asarray(values), desc=desc, position=position, core=core, core_type=core_type, **more
    )


@pytest.mark.parametrize(
    ("position", "dtype", "c0"),
    [("L0C", "float32", 16), ("L1", "float32", 8), ("L1", "float16", 16), ("L1", "int8", 32)],
)
def test_nz_folding_follows_the_index_rule(position, dtype, c0, rng):
    rows, cols, stride = 20, 40, 32
    values = rng.integers(-99, 99, stride * 64).astype(dtype)
    r, c = np.indices((rows, cols))
    expected = values[c // c0 * stride * c0 + r * c0 + c % c0]
    assert (record(values, position).matrix(rows, cols, leading=True) == expected).all()
    first = record(values, position).matrix(4, 8, "nd", leading=True)
    assert (first == values[:32].reshape(4, 8)).all()


@pytest.mark.parametrize("position", ["L0C", "UB"])
def test_a_shape_smaller_than_the_record_is_right_or_refused(position):
    whole = np.arange(64 * 96, dtype="f4").reshape(64, 96)
    values = record(whole.ravel(), position).memory_layout().unfold(whole).ravel()
    for rows, cols in [(32, 48), (32, 96), (64, 48)]:
        with pytest.raises(av.AscvizError, match="may fold wrongly"):
            record(values, position).matrix(rows, cols)
        stated = record(values, position, shape=(64, 96))
        assert (stated.matrix(rows, cols) == whole[:rows, :cols]).all()
    assert (record(values, position).matrix(1, 16) == whole[:1, :16]).all()


def test_a_short_record_fills_the_first_strip():
    matrix = record(np.arange(40, dtype="f4")).matrix(32, 32)
    assert matrix[1, :17].tolist() == [*range(16, 32), None]
    assert matrix.count() == 40


def test_a_missing_extent_follows_from_the_size():
    tile = record(np.zeros(32 * 48, "f4"))
    assert (tile.matrix(20).shape, tile.matrix(cols=40).shape) == ((20, 48), (32, 40))
    for arguments, message in [
        ((), "does not state its shape"),
        ((0, 4), "rows must be"),
        ((4, 4, "NX"), "Choose from"),
        ((10**6, 10**6), "far larger"),
    ]:
        with pytest.raises(av.AscvizError, match=message):
            tile.matrix(*arguments)


@pytest.mark.parametrize("dtype", ["bfloat16", "hifloat8", "float8_e4m3fn", "bool"])
def test_absent_cells_in_every_kind_of_format(dtype):
    [cut] = av.parse_dump(f"DumpTensor: desc=1, data_type={dtype}, dump_size=4\n[1, 1, 0")
    assert cut.absent.tolist() == [False, False, True, True]
    assert av.to_float64(np.asarray(cut.matrix(2, 2))[0]).tolist() == [1, 1]
    assert "2 of them absent" in cut.summary
    with pytest.raises(av.AscvizError, match="absent"):
        np.asarray(cut)


def test_select_and_index():
    dump = Dump(
        [record([1], p, core, desc=d) for core in range(3) for d, p in enumerate(["L1", "L0C"])]
    )
    assert [(r.core, r.desc) for r in dump.select(position="co1", core=[0, 2])] == [(0, 1), (2, 1)]
    assert (len(dump.select(desc=7)), len(dump[1:3]), dump.index(dump[-1])) == (0, 2, 5)
    with pytest.raises(av.AscvizError, match="no record 6"):
        dump[6]
    with pytest.raises(av.AscvizError, match="whole number"):
        dump.select(core="AIC 0")


@pytest.mark.parametrize(
    ("kind", "size", "position", "largest"),
    [
        ("legacy", None, "UB", 1_048_480),
        ("legacy", None, "GM", 1_047_456),
        ("ring", None, "UB", 32_576),
        ("ring", 1 << 20, "UB", 1_048_384),
    ],
)
def test_largest_payload(kind, size, position, largest):
    def fits(count):
        return Collector(kind, size).add(record(np.zeros(count, "u1"), position))

    assert (fits(largest), fits(largest + 1)) == (True, False)


def test_the_legacy_budget_is_a_running_total_for_each_core():
    out, tile = Collector(), np.ones(100_000, "f4")
    kept = [out.add(record(tile)) for _ in range(3)]
    kept += [out.add(record(tile[:5], shape=(5,))), out.add(record(tile, core=1))]
    dump = out.dump()
    assert kept == [True, True, False, True, True]
    assert [(b.used, b.overflowed) for b in dump.budgets] == [
        (48 + 2 * 400_032 + 48 + 64, True),
        (48 + 400_032, False),
    ]
    assert "400,032 B and only 248,464 B" in dump.dropped[0].reason
    assert [finding.kind for finding in dump.findings] == ["overflow", "dropped"]


def test_the_ring_limits_each_record_only():
    out = Collector("ring")
    assert all(out.add(record(np.ones(8000, "f4"))) for _ in range(50))
    assert not out.add(record(np.ones(128 * 256, "f4")))
    assert "131,248" in out.dump().dropped[0].reason


def found(*records):
    return {finding.kind: finding.records for finding in Dump(records).findings}


def test_findings_name_their_records():
    ramp = np.arange(16, dtype="f4")
    assert found(
        record(ramp),
        record(0 * ramp, "UB"),
        record(ramp + 1, "L1", core_type="AIV"),
        record(-0.0 * ramp, core=1),
        record(ramp, core=2),
        record(np.float16([1, np.inf]), "GM"),
    ) == {"wrong-core": (1, 2), "all-zero": (1, 3), "repeat": (0, 4), "non-finite": (5,)}


def test_rightly_equal_records_are_no_finding():
    ramp, ones = np.arange(16, dtype="f4"), np.ones(16, "f4")
    assert not found(record(ramp, "L1"), record(ramp, "L1", core=1))
    assert not found(record(ramp, "GM", addr=64), record(ramp, "GM", core=1, addr=64))
    assert not found(record(ones), record(ones, core=1))
    assert not found(record(ramp), record(ramp, "GM"), record(ramp, desc=2))


def test_a_log_without_records_says_why():
    assert "ASCENDC_DUMP" in av.parse_dump("[AIV Block 0/8] hello\n").summary
    stopped = av.parse_dump("[ASSERT] k.cpp:44: Assertion `n != 10'\n")
    assert [finding.kind for finding in stopped.findings] == ["assert", "no-records"]
    assert "k.cpp:44" in stopped.summary


def test_a_kernel_fault_is_explained():
    dump = av.parse_dump(
        dump_text(Dump([record(np.float32([1, 2]))]))
        + "[rank0]: EZ9999: The error from device(chipId:0), there is an aivec error exception, "
        "core id is 7, error code = 0x10, dump info: pc start: 0x1\n"
        "[rank0]: The extend info: errcode:(0x10, 0, 0) errorStr: The DDR address is out of range. "
        "fixp_error0 info: 0, blk:3, sublk:1\n"
    )
    [fault] = dump.faults
    assert (fault.kind, fault.code, fault.core, fault.block, fault.sub_block) == (
        "aivec",
        16,
        7,
        3,
        1,
    )
    assert "on block 3" in dump.summary
    assert "tail tile" in dump.summary
    assert "generic" in av.parse_dump("EZ9999: Inner Error!").summary
