"""Every text dialect, and the ways in which logs reach us."""

import json
import re
from itertools import cycle, zip_longest

import numpy as np
import pytest

import ascviz as av
from ascviz.dump import Dump, Record, dump_text
from ascviz.dump.codes import DTYPE_CODES, OVERFLOW_LINE
from ascviz.hardware import FORMATS, bits_of

PLOG = "[INFO] RUNTIME({0},python3):2026-01-02-16:40:07.362.102 [printf.cc:412]{0} PrintTensor:"


def header(size, dtype="float32", desc=1):
    return f"DumpTensor: desc={desc}, addr=0x20, data_type={dtype}, position=UB, dump_size={size}\n"


def within(got, want, bounds):
    finite = np.isfinite(want)
    close = (np.abs(got[finite] - want[finite]) <= bounds[finite]).all()
    return close and np.array_equal(got[~finite], want[~finite], equal_nan=True)


def only(text):
    [record] = av.parse_dump(text)
    return record


def ramp(count, desc=1, start=0, dtype="float32", shape=None):
    values = np.arange(start, start + count).astype(dtype)
    return Record(values, desc=desc, position="UB", core=2, core_type="AIV", addr=64, shape=shape)


def text_of(*records):
    return dump_text(Dump(records))


def plog(record, pid=77, part=800):
    head, body = dump_text(Dump([record]), "ring-8.5").rstrip("\n").split("\n", 1)
    if record.shape:
        starts = enumerate(range(0, len(body), part), 1)
        lines = [f"DumpTensor (Part{n}):{body[at : at + part]}" for n, at in starts]
    else:
        lines = [f"DumpTensor: {line}" for line in body.split("\n")]
    return [f"{PLOG.format(pid)}{line}\n" for line in [head + ".", *lines]]


@pytest.mark.parametrize("dialect", ["legacy", "ring", "ring-8.5"])
@pytest.mark.parametrize("name", sorted(set(DTYPE_CODES) - {"float64"}))
def test_any_bit_pattern_comes_back_within_its_stated_bound(name, dialect, rng):
    dtype = FORMATS[name].dtype
    if dtype.itemsize <= 2 and dialect != "legacy":
        values = np.arange(2 if name == "bool" else 256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
    else:
        values = rng.integers(0, 2 if name == "bool" else 256, 4000 * dtype.itemsize, np.uint8)
    values = values.view(dtype)
    record = only(dump_text(Dump([Record(values, desc=4294967295, position="GM")]), dialect))
    assert (record.values.dtype, record.desc) == (dtype, 4294967295)
    want, got, bounds = av.to_float64(values), av.to_float64(record.values), record.error_bounds()
    assert within(got, want, bounds)
    exact = (bounds == 0) & ~np.isnan(want)
    assert (bits_of(record.values) == bits_of(values))[exact].all()
    assert record.lossy == (name in ("float16", "bfloat16", "float32", "hifloat8", "float8_e8m0"))


@pytest.mark.parametrize(
    ("dtype", "value", "lossy"),
    [
        ("float32", "16.000000", False),
        ("float32", "15.500000", True),
        ("float16", "0.001953", False),
        ("float16", "0.000000", True),
    ],
)
def test_lossy_follows_the_magnitude(dtype, value, lossy):
    record = only(header(1, dtype) + f"[{value}]\n")
    assert (record.lossy, record.print_error) == (lossy, 1e-6 * lossy)


def test_float16_misprint_gives_back_inf_and_the_nan_payload():
    record = only(
        header(4, "float16") + "[65536.000000, -65536.000000, 98304.000000, 131008.000000]"
    )
    assert bits_of(record.values).tolist() == [0x7C00, 0xFC00, 0x7E00, 0x7FFF]


def test_first_dialect():
    dump = av.parse_dump(
        "DumpHead: block_id=3, total_block_num=4, block_remain_len=1048448, "
        "block_initial_space=1048576, magic=5aa5bccd\n"
        "DumpTensor: desc=5, addr=100, data_type=DT_FLOAT, position=UB\n[40, 0.123456, 1e+06]\n"
    )
    assert (dump[0].core, dump[0].addr, dump.budgets[0].used) == (3, 256, 128)
    assert dump[0].values.tolist() == pytest.approx([40, 0.123456, 1e6])
    assert dump[0].error_bounds() == pytest.approx([1e-4, 1e-6, 10])


def test_records_belong_to_the_last_head_and_overflow_is_seen():
    body = "DumpTensor: desc=4, addr=c0, data_type=int32, position=GM\n[1, 2]\n"
    dump = av.parse_dump(
        f"opType=Foo, DumpHead: AIV-1, CoreType=MIX, block_remain_len=8, rsv=0\n{body}{body}"
        f"opType=Foo, {OVERFLOW_LINE}\nDumpHead: AIC-7, CoreType=MIX, block dim=8,\nrsv=7\n{body}"
    )
    places = [(r.core_type, r.core, r.occurrence) for r in dump]
    assert places == [("AIV", 1, 0), ("AIV", 1, 1), ("AIC", 7, 0)]
    assert [budget.overflowed for budget in dump.budgets] == [False, True]


@pytest.mark.parametrize(
    "shape", [(3, 4), (2, 3, 2), (1, 12), (12, 1), (4, 4), (2, 2), (2, 2, 2, 2)]
)
def test_shapes_group_values_and_placeholders_are_absent(shape):
    dump = av.parse_dump(text_of(ramp(12, shape=shape)))
    size = np.prod(shape)
    assert (dump[0].shape, dump[0].dump_size, dump.damage) == (shape, 12, ())
    assert dump[0].values.tolist() == [*range(12), *[None] * 4][:size]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_records_read_the_same_whole_and_line_by_line(newline, rng, monkeypatch):
    shapes = [None, (5,), (2, 3), (3, 4), (2, 2, 3), (7, 1)]
    records = [
        ramp(rng.integers(1, 14), 1, -5, rng.choice(["int8", "float16"]), shapes[rng.integers(6)])
        for _ in range(300)
    ]
    text = text_of(*records).replace("\n", newline)
    whole = av.parse_dump(text)
    monkeypatch.setattr("ascviz.dump.text.body._intact", lambda *_: None)
    by_line = av.parse_dump(text.replace("desc=", "desc = "))
    assert len(whole) == 300
    assert not whole.damage
    assert [(r.shape, r.dump_size, r.values.tolist()) for r in whole] == [
        (r.shape, r.dump_size, r.values.tolist()) for r in by_line
    ]


def test_large_tensor_form():
    record = only(
        header(6) + "1.000000,2.000000,3.000000,...\nWarning: the tensor data is too large."
    )
    assert record.values.tolist() == [1, 2, 3, None, None, None]
    assert only(header(3, "int32") + "1,2,3\n").values.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("[1.000000, 2.000000, ...]", [1, 2, None, None, None, None]),
        ("[1.000000, ..., 5.000000, 6.000000]", [1, None, None, None, 5, 6]),
        ("[1.000000, …, 5.000000, 6.000000]", [1, None, None, None, 5, 6]),
        ("[1.000000, ..., 3.000000, ..., 6.000000]", [1, None, None, None, None, 6]),
        ("[1.000000, 2.000000, \n...\n6.000000]", [1, 2, None, None, None, 6]),
        ("[[1.000000,2.000000],\n...\n[5.000000,6.000000]]", [1, 2, None, None, 5, 6]),
        ("[1.000000, -, 3.000000, -, -inf, 6.000000]", [1, None, 3, None, -np.inf, 6]),
        ("[1.000000, 2.0000, 3.000000, 4.000000, 5.000000, 6.000000]", [1, None, 3, 4, 5, 6]),
        ("[1.000000, 2.000000, 3.00", [1, 2, None, None, None, None]),
        ("[1, 2.5, 3, 4, 5, 6]  ✗ 期望是 [9, 9, 9, 9, 9, 9]", [1, 2.5, 3, 4, 5, 6]),
        ("Output: 3.5 3.5 3.5\n[7, 8]", [None] * 6),
    ],
)
def test_gaps_never_shift_values(body, expected):
    assert only(header(6) + body + "\n").values.tolist() == expected


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(
    "printf",
    ["[AIV Block 0/8] i=3, 4.000000, 5", "i 42", "1, 2, 3,", "[7, 8, 9]", "第 3 步, 4", ""],
)
@pytest.mark.parametrize("shape", [None, (4, 25)])
def test_printf_between_any_two_lines_changes_nothing(dtype, printf, shape):
    lines = text_of(ramp(100, dtype=dtype, shape=shape)).splitlines()
    for at in range(len(lines) + 1):
        dump = av.parse_dump("\n".join([*lines[:at], printf, *lines[at:], ""]))
        assert (dump[0].values.tolist(), dump.damage) == (list(range(100)), ()), at


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\r\r\n"),
        lambda text: text.replace(" \n", "\n").rstrip(),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", " "),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: ("开始\n" + text).encode("gbk"),
        lambda text: "x = 5" + text.replace("]\n[AIV", "]\nstep 1, 2[AIV"),
        lambda text: text.replace("desc=", "\x1b[1;31mdesc\x1b[0m="),
        lambda text: text.replace(", addr=0x40", "").replace(", dump", ",\ndump"),
    ],
)
def test_resaved_logs_read_the_same(resave):
    records = [ramp(70), ramp(12, 2, shape=(3, 4)), ramp(40, 3, dtype="int32")]
    dump = av.parse_dump(resave(text_of(*records)))
    assert [(r.desc, r.core, r.shape, r.values.tolist()) for r in dump] == [
        (r.desc, r.core, r.shape, r.values.tolist()) for r in records
    ]
    assert not dump.damage


@pytest.mark.parametrize(
    "prefix",
    [
        "[rank{}]:",
        "[rank{}]: ",
        "\x1b[36m(Worker_TP{0} pid=10{0})\x1b[0m ",
        "[1,{}]<stdout>:",
        "{}: ",
        "2026-01-02T10:00:00.123Z [default{}]:",
        "node-{} >> ",
    ],
)
@pytest.mark.parametrize("ending", ["", "\n"])
def test_interleaved_ranks_are_told_apart(prefix, ending):
    ranks = [text_of(ramp(70, start=1000 * n), ramp(12, shape=(3, 4))).splitlines() for n in (0, 1)]
    lines = [prefix.format(n) + both[n] for both in zip(*ranks, strict=True) for n in (0, 1)]
    dump = av.parse_dump("\n".join(lines) + ending)
    assert [r.values.tolist() for r in dump[:2]] == [list(range(70)), list(range(1000, 1070))]
    assert [r.occurrence for r in dump] == [0, 0, 1, 1]
    assert dump[0].source != dump[1].source
    assert not dump.damage


@pytest.mark.parametrize("width", [80, 97, 120])
def test_lines_that_a_terminal_wrapped(width):
    lines = text_of(ramp(100), ramp(100, shape=(4, 25))).replace("[AIV Block 2] ", "").splitlines()
    wrapped = [line[at : at + width] for line in lines for at in range(0, len(line), width)]
    assert [r.values.tolist() for r in av.parse_dump("\n".join(wrapped))] == [list(range(100))] * 2


def test_timestamps_do_not_split_a_record():
    lines = text_of(ramp(70)).splitlines(True)
    record = only("".join(f"[10:00:0{n}] {line}" for n, line in enumerate(lines)))
    assert (record.values.tolist(), record.source) == (list(range(70)), "")


def test_a_prefix_on_the_header_alone():
    assert only("[rank3]: " + text_of(ramp(70))).values.tolist() == list(range(70))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_interleaving_without_prefixes_gives_no_values_rather_than_wrong_ones(dtype):
    first, second = (text_of(ramp(8, n, 100 * n, dtype)).splitlines(True) for n in (1, 2))
    dump = av.parse_dump(first[0] + second[0] + first[1] + second[1] + text_of(ramp(8, 3)))
    assert [int(r.absent.sum()) for r in dump] == [8, 8, 0]
    assert "mixed with another" in str(dump.damage[1])


@pytest.mark.parametrize("part", [37, 38, 100, 800])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "  \n"])
def test_plog_parts_are_joined_inside_numbers(part, newline):
    lines = plog(ramp(200, shape=(10, 20)), part=part) + plog(ramp(70, 2))
    lines.insert(2, PLOG.format(77) + "Another message, 1, 2.\n")
    dump = av.parse_dump("".join(lines).replace("\n", newline))
    assert [r.values.tolist() for r in dump] == [list(range(200)), list(range(70))]
    assert (dump[0].shape, dump.damage) == ((10, 20), ())


def test_a_missing_plog_part_ends_the_record():
    lines = plog(ramp(400, shape=(20, 20)))
    del lines[2]
    dump = av.parse_dump("".join(lines))
    present = dump[0].values.compressed()
    assert 60 < len(present) < 100
    assert present.tolist() == list(range(len(present)))
    assert "cut off" in str(dump.damage[0])


def test_plog_without_its_prefix():
    lines = [line.removeprefix(PLOG.format(77)) for line in plog(ramp(70))]
    assert only("".join(lines)).values.tolist() == list(range(70))


def test_plog_copies_of_standard_output_are_dropped_but_real_repeats_are_not():
    record = ramp(70)
    pairs = zip(text_of(record).splitlines(True), plog(record), strict=True)
    dump = av.parse_dump("".join(out + log for out, log in pairs) * 2 + "".join(plog(ramp(3, 9))))
    assert [(r.desc, r.core, r.occurrence) for r in dump] == [(1, 2, 0), (1, 2, 1), (9, None, 0)]
    assert dump[1].values.tolist() == list(range(70))


def test_plog_processes_are_told_apart():
    pairs = zip(plog(ramp(70), 1), plog(ramp(70, start=70), 2), strict=True)
    dump = av.parse_dump("".join(a + b for a, b in pairs))
    assert [(r.source, r.values[-1]) for r in dump] == [("pid 1", 69), ("pid 2", 139)]


def test_catlass_lines_are_lossless():
    dump = av.parse_dump(
        "DumpTensor: call=2, block=5, subblock=1, data_type=float32, position=UB, shape=[4,8] "
        "dump_size=3 [1.00000012, -2.5e-09, 3]\n"
        "DumpTensor: block=(1, 0, 0) thread=(0, 0, 0) dtype=int32 shape=(2,) [7, 8]\n"
    )
    assert (dump[0].desc, dump[0].core, dump[0].shape, dump[0].lossy) == (2, 5, (4, 8), False)
    assert (dump[0].values == np.float32([1.00000012, -2.5e-9, 3])).all()
    assert (dump[1].core_type, dump[1].core, dump[1].values.tolist()) == ("SIMT", 1, [7, 8])


def test_tprint_tile_with_a_valid_region():
    record = only(
        "=== [TPRINT Tile] Data Type: float16, Layout: NZ, TileType: Mat ===\n"
        "  Shape: [3, 3], Valid Shape: [2, 2]\n"
        "  1.50   2.00 |  0.00\n-10.25-100.00 |  0.00\n"
        "--------------\n  0.00   0.00 |  0.00\n1 2 3\n"
    )
    assert record.matrix().tolist() == [[1.5, 2, 0], [-10.25, -100, 0], [0, 0, 0]]
    assert (record.position, record.print_error) == ("L1", 0.01)


@pytest.mark.parametrize(("last", "value"), [("   3  40", 40), ("   3  4", None), ("   3", None)])
def test_a_tprint_without_a_final_newline_is_judged_by_its_columns(last, value):
    record = only(f"=== [TPRINT Tile] Data Type: int32 ===\n  Shape: [2, 2]\n   1   2\n{last}")
    assert record.values.tolist()[::3] == [1, value]


def test_pypto_windows_are_already_in_row_order():
    label = "[AIC Block 0/1] [dump_tile] Data Type: float32, Layout: NZ, Offsets: [16, 16], "
    window = Record(np.arange(8.0, dtype="f4"), position="L0C", core=0, core_type="AIC")
    dump = av.parse_dump(label + "Shape: [2, 4]\n" + text_of(window, window))
    assert dump[0].matrix().tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert dump[1].layout is None


def test_tilelang_banner():
    record = only(
        "=== DumpTensor [desc=7] GM tensor, dtype=half, dumpSize=4, dim=2 ===\n"
        "  1.0000   2.0000\n  3.0000   4.0000\n"
    )
    assert (record.desc, record.position, record.format.name) == (7, "GM", "float16")
    assert record.matrix().tolist() == [[1, 2], [3, 4]]


def test_cpu_debug_rows():
    dump = av.parse_dump("0000 : 1.5 2 \n0002 : 3 1e-05 \n0000 : 7 8 \n0004 : 9 9 \n")
    assert dump[0].values.tolist() == pytest.approx([1.5, 2, 3, 1e-5])
    assert dump[1].values.tolist() == [7, 8]
    assert "rows are missing" in str(dump.damage[0])


def test_damage_names_the_line():
    lines = text_of(ramp(70), ramp(100, 2), ramp(8, 3)).splitlines(True)
    dump = av.parse_dump("".join(lines[2:6] + lines[7:]))
    assert [damage.where for damage in dump.damage] == ["line 2", "line 3"]
    assert "no header" in dump.damage[0].what
    assert dump[0].values.compressed().tolist() == list(range(31))
    assert dump[1].values.tolist() == list(range(8))


def test_stated_sizes_cannot_cause_huge_allocations():
    dump = av.parse_dump(
        (header(4_000_000_000) + "[1.000000]\n" + header(16_000_000) + "[]\n") * 200
    )
    assert sum(len(record.values) for record in dump) < 17_000_000
    assert all(record.absent[-1] for record in dump)


def test_many_records_keep_their_order_and_numbering(rng):
    sizes, descs = rng.integers(1, 70, 9000), rng.integers(0, 3, 9000).tolist()
    types = rng.choice(["int16", "float32"], 9000)
    records = [
        ramp(n, d, i, t) for i, (n, d, t) in enumerate(zip(sizes, descs, types, strict=True))
    ]
    dump = av.parse_dump(text_of(*records))
    assert [r.values.tolist() for r in dump] == [r.values.tolist() for r in records]
    assert [r.occurrence for r in dump.select(desc=1)] == list(range(descs.count(1)))


def numbered(form):
    return lambda text: "".join(form(n, x) + x for n, x in enumerate(text.splitlines(True), 95))


def wrapped(width, end="\n"):
    return lambda text: "".join(
        line[at : at + width] + end
        for line in text.splitlines()
        for at in range(0, len(line), width)
    )


COPIES = {
    "cat -n": numbered(lambda n, _: f"{n:6d}\t"),
    "grep -n -A": numbered(lambda n, line: f"{n}{':' if 'DumpTensor' in line else '-'}"),
    "grep -r -A": numbered(lambda _, line: f"run.log{':' if 'DumpTensor' in line else '-'}"),
    "seconds": numbered(lambda n, _: f"[{n * 1.01:11.6f}] "),
    "80 columns": wrapped(80),
    "61 columns": wrapped(61, "\r\n"),
    "json": lambda text: json.dumps({"log": text}),
    "repr": lambda text: repr(text.replace("\n", "\r\n").encode()),
}


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_numbered_wrapped_and_escaped_copies(copy, dtype):
    records = [ramp(96, 1, -40000, dtype), ramp(64, 2, 90000, dtype, (4, 16))]
    dump = av.parse_dump(COPIES[copy](text_of(*records)))
    assert [r.values.tolist() for r in dump] == [r.values.tolist() for r in records]
    assert [(r.position, r.core, r.shape) for r in dump] == [("UB", 2, None), ("UB", 2, (4, 16))]
    assert dump[0].source == dump[1].source
    assert not dump.damage


def test_a_wrapped_copy_keeps_its_line_numbers_and_its_cut():
    text = wrapped(80)(text_of(ramp(96, 1, 40000, "int32"), ramp(96, 2, 50000, "int32")))
    line = text[: text.index("desc=2")].count("\n") + 1
    dump = av.parse_dump(text[: text.index("50020") + 3])
    assert str(dump.damage[0]).startswith(f"line {line}:")
    assert dump[1].values.compressed().tolist() == list(range(50000, 50020))


def test_printed_lists_never_enter_a_record_that_states_no_size():
    head, first, *rest = text_of(ramp(96, dtype="int32")).splitlines(True)
    head = head.replace(", dump_size=96", "")
    assert only("".join([head, "[1, 2, 3]\n", first, *rest])).values.tolist() == list(range(96))
    dump = av.parse_dump("".join([head, first, "7, 8, 9,\n", *rest]))
    assert dump[0].values.compressed().tolist() == list(range(31))
    assert "uneven lines" in str(dump.damage[0])


def test_threads_of_one_process_keep_their_own_lists():
    records = ramp(200, 1), ramp(200, 2, 1000)
    ours = plog(records[0])
    theirs = [line.replace("]77 ", "]78 ") for line in plog(records[1])]
    dump = av.parse_dump("".join(ours[:3] + theirs[:4] + ours[3:] + theirs[4:]))
    assert [r.values.tolist() for r in dump] == [r.values.tolist() for r in records]


@pytest.mark.parametrize("lead", ["log/plog-{0}.log:", "(VllmWorker rank=0 pid={0}) ", "<{0}> "])
def test_a_plog_behind_another_prefix(lead):
    records = ramp(100, 1), ramp(100, 2, 1000, shape=(100,)), ramp(100, 3, 2000)
    logs = [[lead.format(r.desc) + x for x in plog(r, r.desc, 300)] for r in records]
    dump = av.parse_dump("".join(x for lines in zip_longest(*logs, fillvalue="") for x in lines))
    assert [r.values.tolist() for r in dump] == [r.values.tolist() for r in records]


@pytest.mark.parametrize("digits", [1, 6, 9])
def test_significant_digits_are_read_as_float_reads_them(rng, digits):
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-9, 12, 3000)
    tokens = [f"{x:.{digits}g}" for x in values] + ["-0", "nan", "-inf", "5.", ".5", "123456789"]
    text = f"DumpTensor: desc=1, addr=0, data_type=DT_FLOAT, position=UB\n[{', '.join(tokens)}]\n"
    record = only(text)
    assert record.values.tobytes() == np.float32([float(x) for x in tokens]).tobytes()
    assert (record.digits, record.decimals) == (6, None)
    assert only(text.replace("123456789]", "1.2.3, 1-2, 4]")).absent.sum() == 2


@pytest.mark.parametrize("shape", [None, (25, 16)])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_large_records_are_read_around_other_lines(shape, newline):
    records = [ramp(400, desc, 1000 * desc, shape=shape) for desc in range(3)]
    others = cycle(["[AIV Block 0/8] step 3\n", "", "\n2026-01-02 loss 0.5\n[ASSERT] x > 0\n"])
    text = "".join(line + next(others) for line in text_of(*records).splitlines(True))
    dump = av.parse_dump(text.replace("\n", newline))
    assert [r.values.tolist() for r in dump] == [r.values.tolist() for r in records]
    assert [r.shape for r in dump] == [shape] * 3
    assert not dump.damage


@pytest.mark.parametrize("shape", [None, (2500, 16)])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_other_text_within_a_number_costs_only_that_number(dtype, newline, shape):
    record, cut = ramp(40_000, dtype=dtype, shape=shape), [1234, 20_005, 39_000]
    text = text_of(record)
    for value in map(str, cut):
        text = text.replace(value, f"{value[:2]}INFO epoch 3, loss 0.41\n{value[2:]}", 1)
    found = only(text.replace("\n", newline))
    assert np.flatnonzero(found.absent).tolist() == cut
    assert np.array_equal(found.values.compressed(), np.delete(record.values, cut))
    assert found.shape == shape


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("other", ["2026-01-02 16:40:07,362 INFO x\n", "7 done\n", "16:40:07 x\n"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_first_number_that_runs_into_other_digits_is_never_misread(dtype, other, sign):
    record = ramp(1024, start=1000, dtype=dtype)
    record.values[:] *= sign
    text = text_of(record)
    at = text.index(f"\n{sign * 1061}") + 2
    found = only(text[:at] + other + text[at:])
    assert np.flatnonzero(found.absent).tolist() == [61]
    assert np.array_equal(found.values.compressed(), np.delete(record.values, 61))


def test_a_bare_number_between_lines_may_be_the_start_of_the_next_value():
    text = text_of(ramp(100, dtype="int32"))
    dump = av.parse_dump(text.replace("\n31,", "\n42\n31,"))
    assert dump[0].values.tolist() == [*range(31), None, *range(32, 100)]
    assert "may have cut into a number" in dump.summary
    negative = text.replace("\n31,", "\n42\n-31,")
    assert only(negative).values.tolist() == [*range(31), -31, *range(32, 100)]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_bare_number_between_rows_changes_nothing(dtype):
    lines = text_of(ramp(100, dtype=dtype, shape=(4, 25))).splitlines()
    for at in range(len(lines) + 1):
        dump = av.parse_dump("\n".join([*lines[:at], "42", *lines[at:], ""]))
        assert (dump[0].values.tolist(), dump.damage) == (list(range(100)), ()), at


def test_the_exponent_of_a_cut_number_is_no_value():
    body = "[0.5, 0.25,\n1.5eINFO step 3\n-05, 2.5,\n4.5]\n"
    assert only(header(5, "DT_FLOAT") + body).values.tolist() == [0.5, 0.25, None, 2.5, 4.5]


@pytest.mark.parametrize("desc", ["desc=", "desc = "])
@pytest.mark.parametrize("shape", [None, (32, 32)])
@pytest.mark.parametrize("value", [0, 30, 31, 500, 511, 1022])
def test_a_line_break_before_a_comma_changes_nothing(desc, shape, value):
    head, body = text_of(ramp(1024, dtype="int32", shape=shape)).split("\n", 1)
    body = re.sub(rf"\b({value}\]?),", "\\1\n,", body)
    dump = av.parse_dump(f"{head.replace('desc=', desc)}\n{body}")
    assert (dump[0].values.tolist(), dump[0].shape, dump.damage) == (list(range(1024)), shape, ())


def test_an_assert_and_a_fault_within_a_large_record_are_reported():
    text = text_of(ramp(400)).replace(", \n", ", \n[ASSERT] x > 0\nEZ9999: Inner Error\n", 1)
    dump = av.parse_dump(text)
    assert [printf.text for printf in dump.prints] == ["[ASSERT] x > 0\n"]
    assert len(dump.faults) == 1
    assert dump[0].values.tolist() == list(range(400))


@pytest.mark.parametrize(("dtype", "bits"), [("float32", 24), ("bfloat16", 8)])
def test_long_numbers_at_and_beside_a_tie_round_as_float_does(dtype, bits, rng):
    ties = [
        (2 * int(n) + 1) << 20 + int(n) % 80 for n in rng.integers(2 ** (bits - 1), 2**bits, 200)
    ]
    steps = [0, 1, -1, 2**30, -(2**30), 2**60]
    tokens = [f"{sign}{abs(t + step)}.000000" for t in ties for step in steps for sign in ("", "-")]
    record = only(header(len(tokens), dtype) + f"[{', '.join(tokens)}]\n")
    assert record.values.tobytes() == av.cast([float(token) for token in tokens], dtype).tobytes()


def test_repeated_launches_keep_every_head_and_fault():
    launch = dump_text(Dump([Record(np.ones(8, "f4"), core=n) for n in range(3)]), "legacy")
    dump = av.parse_dump(launch * 100)
    assert [r.core for r in dump] == [b.core for b in dump.budgets] == [0, 1, 2] * 100
    cause = "The extend info: errcode:(0x1, 0) errorStr: trap\n"
    faulty = launch.replace("]\n", f"]\n{cause}", 1)
    text = "".join(f"error from device(0), core id is {n}\n{faulty}" for n in range(2))
    assert [(f.core, f.text) for f in av.parse_dump(text).faults] == [(0, "trap"), (1, "trap")]


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_long_integers_are_exact_and_end_at_the_range_of_their_type(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    numbers = [least, most, least // 7, most // 7, most - 10**17, 10**16, 10**16 - 1]
    outside = [least - 1, most + 1, -(10**19), 2**64 + 10**17, 10**24 + 10**17]
    record = only(header(1200, dtype) + f"{(numbers + outside) * 100}\n")
    assert record.values.tolist() == (numbers + [None] * 5) * 100
