"""Binaries, folders and wrong files."""

import gzip
import json
import struct

import numpy as np
import pytest

import ascviz as av
from ascviz.dump import Collector, Dump, Record, legacy_bytes, ring_files, write_dump

RING_HEADER = struct.pack("<4I2H36x", 32768, 9, 75, 32664, 0xAE86, 1)


def launch(kind="legacy"):
    out = Collector(kind)
    for core_type, core in [("AIV", 2), ("AIV", 10), ("AIC", 1)]:
        out.printf("100% sure\n", core, core_type)
        for desc, shape in [(1, None), (2, (3, 5)), (1, None)]:
            values = np.arange(15, dtype="float16") / 3 + core
            place = {"core": core, "core_type": core_type, "addr": 96, "shape": shape}
            out.add(Record(values, desc=desc, position="GM", **place))
    return out.dump()


def contents(dump):
    return sorted(
        (r.core_type, r.core, r.desc, r.occurrence, r.addr, r.shape, r.values.tobytes())
        for r in dump
    )


def entry(kind, body):
    return struct.pack("<II", kind, len(body)) + body


def tensor(desc, values):
    fields = struct.pack("<3I4x2H9I4xI", 0, 3, desc, 1, 4, *[0] * 9, 4 * len(values))
    return entry(2, fields + np.int32(values).tobytes().ljust(32, b"\xee"))


def piece(total, offset, values, shift=0):
    payload = np.int32(values).tobytes()
    sizes = struct.pack("<2QI4x", total, offset, len(payload))
    if offset:
        return entry(12 + shift, bytes(8) + sizes + payload)
    return entry(11 + shift, struct.pack("<3I4x2H9I8x", 0, 3, 7, 0, 4, *[0] * 9) + sizes + payload)


@pytest.mark.parametrize("form", ["text", "legacy", "ring"])
def test_written_dumps_read_back(form, tmp_path):
    write_dump(launch(), tmp_path / "out", form)
    dump = av.read_dump(tmp_path / "out")
    assert contents(dump) == contents(launch())
    assert not dump.damage
    assert dump.simulated == (form == "text")
    if form != "text":
        assert [each.text for each in dump.prints] == ["100% sure\n"] * 3
    if form != "ring":
        assert set(dump.budgets) == set(launch().budgets)


def test_a_ring_folder_is_not_overwritten(tmp_path):
    write_dump(launch(), tmp_path, "ring")
    with pytest.raises(av.AscvizError, match="already holds a dump"):
        write_dump(launch(), tmp_path, "ring")


def test_a_cube_only_workspace_begins_with_unused_slots(tmp_path):
    cube = Dump(launch().select(core_type="AIC").records)
    (tmp_path / "op.space.0.bin").write_bytes(bytes(2 << 20) + legacy_bytes(cube))
    assert contents(av.read_dump(tmp_path / "op.space.0.bin")) == contents(cube)
    assert contents(av.read_dump(tmp_path)) == contents(cube)


def test_printf_arguments():
    body = struct.pack("<QqfxxxxQQ", 40, -3, 1.5, 255, 32) + b"%d %f %llx %s%%\n".ljust(24, b"\0")
    dump = av.parse_dump(RING_HEADER + entry(1, bytes(8) + body + b"ok".ljust(8, b"\0")))
    assert dump.prints[0].text == "-3 1.500000 ff ok%\n"


@pytest.mark.parametrize("shift", [0, 1])
def test_large_tensors_are_joined_and_repeated_pieces_ignored(shift):
    pieces = [piece(24, at, [at, at + 1], shift) for at in (0, 0, 8, 8, 16)]
    dump = av.parse_dump(RING_HEADER + b"".join(pieces) + tensor(8, [5]))
    assert [r.values.tolist() for r in dump] == [[0, 1, 8, 9, 16, 17], [5]]
    assert (dump[0].desc, dump[0].core, dump[0].core_type, dump.damage) == (7, 4, "AIV", ())


def test_an_incomplete_large_tensor_has_absent_cells():
    dump = av.parse_dump(RING_HEADER + piece(24, 0, [1, 2]) + piece(24, 16, [5, 6]))
    assert dump[0].values.tolist() == [1, 2, None, None, None, None]
    assert "8 of 24 bytes" in dump.damage[0].what
    assert len(av.parse_dump(RING_HEADER + piece(2**60, 0, [1, 2]))[0].values) == 3


def test_ring_filler_is_stepped_over():
    dump = av.parse_dump(
        RING_HEADER + entry(10, bytes(16)) + tensor(1, [1]) + b"\xcc" * 8 + tensor(2, [2])
    )
    assert ([r.desc for r in dump], dump.damage) == ([1, 2], ())


@pytest.mark.parametrize("length", [0xFFFFFFF0, 0, 200])
def test_records_after_a_bad_length_are_recovered(length):
    broken = struct.pack("<II", 2, length) + tensor(2, [2])[8:]
    dump = av.parse_dump(RING_HEADER + tensor(1, [1]) + broken + tensor(3, [3]) + tensor(4, [4]))
    assert [r.values.tolist() for r in dump] == [[1], [3], [4]]
    assert [damage.where for damage in dump.damage] == ["byte 160"]


def test_a_cut_record_keeps_its_first_values():
    dump = av.parse_dump((RING_HEADER + tensor(1, [1]) + tensor(2, [7, 8, 9]))[:-22])
    assert [r.values.tolist() for r in dump] == [[1], [7, 8, None]]
    assert "cut off after 2 values" in dump.damage[0].what


def test_runs_in_one_folder_stay_apart_and_a_bad_file_is_named(tmp_path):
    for run in ("20260101", "20260102"):
        write_dump(launch("ring"), tmp_path / "printf" / run, "ring")
    (tmp_path / "printf" / "20260102" / "asc_kernel_data_aiv_3.bin").write_bytes(b"\1\2\3" * 50)
    dump = av.read_dump(tmp_path)
    assert contents(dump.select(source="printf/20260101")) == contents(launch())
    assert [r.core for r in dump.select(source="printf/20260101", desc=2)] == [1, 2, 10]
    assert "asc_kernel_data_aiv_3.bin" in dump.damage[0].where


def test_a_folder_of_logs(tmp_path):
    write_dump(launch(), tmp_path / "rank0.log")
    write_dump(launch(), tmp_path / "rank1.log")
    (tmp_path / "notes.txt").write_text("to do")
    assert contents(av.read_dump(tmp_path).select(source="rank1.log")) == contents(launch())


def test_the_converters_tree(tmp_path):
    root = tmp_path / "PARSER_1" / "dump_data"
    (root / "0" / "index_5").mkdir(parents=True)
    (root / "3").mkdir()
    (root / "index_dtype.json").write_text(json.dumps({"5": "bfloat16", "6": "float32"}))
    for loop in (10, 2):
        values = av.cast(np.full(16, loop), "bfloat16")
        (root / f"0/index_5/core_0_index_5_loop_{loop}.bin").write_bytes(values.tobytes())
    (root / "3/asc_kernel_data_aiv_3_index_6_loop_0.bin").write_bytes(
        np.float32([1, 2, 3]).tobytes()
    )
    (root / "3/asc_kernel_data_aiv_3_index_6_loop_0.txt").write_text("[[1.0,2.0],\n[3.0,-]]")
    (root / "3/asc_kernel_data_aiv_3_index_6_loop_1.txt").write_text("1e-09,inf,\n-2.5,\n")
    dump = av.read_dump(tmp_path)
    assert [(r.core_type, r.core, r.desc, float(r.values[0])) for r in dump[:2]] == [
        (None, 0, 5, 2),
        (None, 0, 5, 10),
    ]
    assert dump[2].matrix().tolist() == [[1, 2], [3, None]]
    assert (dump[3].values == np.float32([1e-9, np.inf, -2.5])).all()
    assert (dump[3].core_type, dump[3].occurrence, dump[3].lossy) == ("AIV", 1, False)
    assert len(av.read_dump(root / "0/index_5/core_0_index_5_loop_2.bin")[0].values) == 16


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"\x93NUMPY\x01\x00", "NumPy .npy file.*load_tensor"),
        (gzip.compress(b"DumpTensor: desc=1", mtime=0), "no whole DumpTensor record"),
        (b"\x7fELF\x02\x01\x01" + bytes(99), "compiled program"),
        (np.linspace(0, 1, 99, dtype="f2").tobytes(), "raw tensor"),
        (bytes(4096), "only zeros"),
        (b"", "empty"),
        (b"baseM = 128\nbaseN = 256\n", "tiling data"),
        (b"#include <a.h>\nAscendC::DumpTensor(x, 5, 32);\n", "source code"),
        (b'{"dump":{"dump_kernel_data":"all"}}', "acl.json"),
        (b"1.0, 2.0\n3.0, 4.0\n", "bare numbers"),
        (b"Dear diary", "no whole DumpTensor record"),
    ],
)
def test_wrong_files_are_named(data, named, tmp_path):
    (tmp_path / "x.bin").write_bytes(data)
    with pytest.raises(av.FileFormatError, match=named):
        av.read_dump(tmp_path / "x.bin")


def test_wrong_arguments(tmp_path):
    for call, argument, message in [
        (av.read_dump, tmp_path / "absent.log", "no file"),
        (av.read_dump, tmp_path, "holds no dump"),
        (av.read_dump, "DumpTensor: desc=1\n[1]", "parse_dump"),
        (av.read_dump, 5, "A path is needed"),
        (av.parse_dump, tmp_path, "read_dump"),
        (av.parse_dump, str(tmp_path), "read_dump"),
    ]:
        with pytest.raises(av.AscvizError, match=message):
            call(argument)


def test_a_binary_cannot_hold_absent_cells():
    cut = av.parse_dump("DumpTensor: desc=1, data_type=int32, dump_size=3\n[1, 2")
    with pytest.raises(av.AscvizError, match="absent"):
        ring_files(cut)
