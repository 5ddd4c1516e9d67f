"""Damaged input may lose values, but never yields a wrong one, and never crashes."""

import io
from contextlib import suppress

import numpy as np
import pytest
import safetensors.numpy

import ascviz as av
from ascviz.dump import Collector, Dump, Record, dump_text, legacy_bytes, ring_files
from ascviz.files import parse_tensor

ROUNDS = 400
PRINTFS = ["[AIV Block 0/8] x=1, 2.500000, 3\n", "done\n", "步骤 3\n", "\n", "loss 0.123456]\n"]


def sample():
    rng = np.random.default_rng(1)
    kinds = [("float32", 100, None), ("int32", 95, None), ("float16", 48, (4, 12))]
    kinds += [("int8", 24, (2, 3, 4)), ("int32", 30, (5, 6)), ("float32", 5, None)]
    kinds += [("int32", 7, (3, 4))]
    out = Collector("legacy", 4096)
    out.printf("hello %d\n")
    for desc, (dtype, count, shape) in enumerate(kinds):
        values = (rng.integers(-500, 500, count) / 4).astype(dtype)
        out.add(Record(values, desc=desc, position="UB", core=0, core_type="AIV", shape=shape))
    return out.dump()


TRUTH = sample()
TEXT = dump_text(Dump(TRUTH.records))
LEGACY, RING = legacy_bytes(TRUTH), ring_files(TRUTH)["asc_kernel_data_aiv_0.bin"]


def check_nothing_is_wrong(data):
    try:
        dump = av.parse_dump(data)
    except av.FileFormatError:
        return
    for record in dump:
        if record.absent.all():
            assert dump.damage
            continue
        truth, present = TRUTH[record.desc].values, np.flatnonzero(~record.absent)
        assert present.max() < len(truth), data
        assert (np.asarray(record.values)[present] == truth[present]).all(), data
        assert len(present) == len(truth) or dump.damage, data


def test_text_cut_at_every_byte():
    for cut in range(len(TEXT)):
        check_nothing_is_wrong(TEXT[max(0, TEXT.rfind("[AIV", 0, cut)) : cut])


@pytest.mark.parametrize("data", [LEGACY, RING], ids=["legacy", "ring"])
def test_binary_cut_anywhere(data):
    for cut in range(20, 2200, 5):
        check_nothing_is_wrong(data[:cut])


def test_any_line_lost_or_repeated():
    lines = TEXT.splitlines(True)
    for at in range(len(lines)):
        check_nothing_is_wrong("".join(lines[:at] + lines[at + 1 :]))
        check_nothing_is_wrong("".join(lines[: at + 1] + lines[at:]))


def test_printf_landing_inside_a_line_of_values(rng):
    for _ in range(ROUNDS):
        at = rng.integers(len(TEXT))
        if not TEXT.startswith("[AIV", TEXT.rfind("\n", 0, at) + 1):
            check_nothing_is_wrong(TEXT[:at] + rng.choice(PRINTFS) + TEXT[at:])


def test_two_writers_without_prefixes(rng):
    texts = [dump_text(TRUTH[n::2], "ring").splitlines(True) for n in (0, 1)]
    for _ in range(ROUNDS):
        turns = rng.permutation([n for n in (0, 1) for _ in texts[n]])
        writers = [iter(lines) for lines in texts]
        check_nothing_is_wrong("".join(next(writers[n]) for n in turns))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("other", ["1, 2 hello\n", "[12:00:01] hi\n", "[7, 8, 9]\n", "\n"])
def test_text_that_begins_like_numbers_is_never_taken_for_values(dtype, other):
    for shape in (None, (3, 24)):
        values = (np.arange(72) * 37 - 900).astype(dtype)
        text = dump_text(Dump([Record(values, shape=shape)]))
        for at in range(text.index("\n") + 1, len(text), 5 if dtype == "float32" else 2):
            [record] = av.parse_dump(text[:at] + other + text[at:])
            present = ~record.absent
            assert (np.asarray(record.values) == values)[present].all(), (shape, at)


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 6)):
        at, other = rng.integers(min(len(data), 2400) + 1, size=2)
        patch = [rng.bytes(1), b"\xff" * 4, b"\0" * 4, data[other : other + 40], b"9" * 30, b""]
        chosen = patch[rng.integers(len(patch))]
        data[at : at + rng.choice([0, len(chosen), len(chosen), 16])] = chosen
    return bytes(data)


OTHER_TEXT = b"""\
opType=a, DumpHead: AIC-0, CoreType=AIC, block_remain_len=1, block_initial_space=1024, rsv=7
DumpTensor: call=0, block=0, data_type=hifloat8, position=GM, shape=[2,2] dump_size=4 [1, ..., 2]
=== [TPRINT Tile] Data Type: int32, Layout: ND, TileType: Vec ===
  Shape: [2, 2], Valid Shape: [2, 2]
 1 2
 3 4
0000 : 1 2.5 \n0002 : 3 4 \n
[INFO] RUNTIME(1,a):2026-01-02-16:40:07.362.102 [a.cc:1]1 F:DumpTensor: desc=1, dump_size=4.
[INFO] RUNTIME(1,a):2026-01-02-16:40:07.362.102 [a.cc:1]1 F:DumpTensor (Part1):[[1,2],
[3,
[INFO] RUNTIME(1,a):2026-01-02-16:40:07.362.102 [a.cc:1]1 F:DumpTensor (Part2):4]]
[rank0]:DumpTensor: desc=1, addr=0, data_type=uint64, position=GM, dump_size=3
[rank0]:shape is [2, 2], dumpSize is 3, data is not enough.
[rank0]:[[1,2],
[rank0]:[3,-]]
EZ9999: The error from device(0), aicore error, core id is 2, error code = 0x1
The extend info: errcode:(0x1, 0) errorStr: timeout or trap error. blk:1, sublk:0
"""


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("data", [TEXT.encode(), OTHER_TEXT, LEGACY, RING], ids=range(4))
def test_random_damage_gives_a_dump_or_our_error(data, rng):
    read = 0
    for _ in range(ROUNDS):
        with suppress(av.FileFormatError):
            dump = av.parse_dump(mutated(data, rng))
            assert sum(len(record.values) for record in dump) < 2**25
            read += bool(dump.summary)
    assert read > ROUNDS / 2


def saved(save):
    file = io.BytesIO()
    save(file, np.arange(12.0).reshape(3, 4))
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.npy", saved(np.save)),
        ("a.npz", saved(np.savez_compressed)),
        ("a.safetensors", safetensors.numpy.save({"a": np.arange(12.0)})),
    ],
    ids=["npy", "npz", "safetensors"],
)
def test_damaged_tensor_files_give_an_array_or_our_error(name, data, rng):
    for _ in range(ROUNDS):
        with suppress(av.AscvizError):
            assert parse_tensor(mutated(data, rng), name).nbytes < 1000
