import gzip
import io
import json
import pickle

import numpy as np
import pytest
import safetensors.numpy

import ascviz as av
from ascviz.dump import Dump, Record, write_dump

VALUES = np.arange(-3.0, 3).reshape(2, 3)


def test_raw_files(tmp_path):
    values = av.cast(VALUES, "bf16")
    values.tofile(tmp_path / "x.bin")
    loaded = av.load_tensor(tmp_path / "x.bin", "DT_BF16", (2, -1))
    assert (loaded.dtype, loaded.tolist(), loaded.flags.writeable) == (
        values.dtype,
        VALUES.tolist(),
        True,
    )
    assert av.load_tensor(str(tmp_path / "x.bin"), np.uint8).shape == (12,)
    for arguments, message in [
        ((), "states no type"),
        (("float32", (2, 3)), "A 2-byte dtype would fit"),
        (("float64",), "no whole number"),
        (("half", "2x3"), "shape must be"),
        (("half", (10**12, 10**12)), "do not make the shape"),
    ]:
        with pytest.raises(av.AscvizError, match=message):
            av.load_tensor(tmp_path / "x.bin", *arguments)


def test_raw_int4_is_unpacked_low_half_first(tmp_path):
    (tmp_path / "x.bin").write_bytes(b"\xf1\x87")
    assert av.load_tensor(tmp_path / "x.bin", "int4", 4).tolist() == [1, -1, 7, -8]


@pytest.mark.parametrize("suffix", ["npy", "npz"])
@pytest.mark.parametrize("name", ["float16", "int8", "bfloat16", "e5m2", "e4m3", "hifloat8"])
def test_numpy_files_keep_their_type(name, suffix, tmp_path):
    values, path = av.cast(VALUES, name).T, tmp_path / f"x.{suffix}"
    (np.save if suffix == "npy" else np.savez_compressed)(path, values)
    loaded = av.load_tensor(path, name if name == "e4m3" else None)
    assert loaded.dtype == values.dtype
    assert (av.to_float64(loaded) == VALUES.T).all()


def test_types_are_never_guessed_or_converted(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, av.cast(VALUES, "e4m3"))
    with pytest.raises(av.FileFormatError, match="without a type"):
        av.load_tensor(path)
    np.save(path, av.cast(VALUES, "bf16").view(np.uint16))
    assert (av.load_tensor(path, "bf16") == VALUES).all()
    np.save(path, VALUES.astype(">f2"))
    assert av.load_tensor(path).dtype == np.float16
    with pytest.raises(av.FileFormatError, match="holds float16, not bfloat16"):
        av.load_tensor(path, "bf16")
    with pytest.raises(av.FileFormatError, match=r"states the shape \(2, 3\)"):
        av.load_tensor(path, shape=(3, 2))


@pytest.mark.parametrize("suffix", ["npz", "safetensors"])
def test_several_tensors_need_a_key(suffix, tmp_path):
    path, tensors = tmp_path / f"x.{suffix}", {"a": VALUES, "b": av.cast(VALUES, "bf16")}
    if suffix == "npz":
        np.savez(path, **tensors)
    else:
        safetensors.numpy.save_file(tensors, path)
    assert av.load_tensor(path, key="b").tobytes() == tensors["b"].tobytes()
    with pytest.raises(av.FileFormatError, match="key= from 'a', 'b'"):
        av.load_tensor(path)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_wrong_and_damaged_files_are_named(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
    )
    (tmp_path / "huge.npy").write_bytes(header.getvalue())
    np.save(tmp_path / "objects.npy", np.array([Touch(tmp_path / "ran")]))
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(VALUES))
    (tmp_path / "raw.npy").write_bytes(bytes(64))
    (tmp_path / "x.txt").write_text("All done.\n")
    write_dump(Dump([Record(np.float32([1]))]), tmp_path / "dump.bin", "legacy")
    for name, message in [
        ("huge.npy", "cut off"),
        ("objects.npy", "pickled"),
        ("x.pkl", "a Python pickle"),
        ("raw.npy", "does not begin as"),
        ("x.txt", "is text"),
        ("dump.bin", "av.read_dump"),
        ("", "is a folder"),
    ]:
        with pytest.raises(av.FileFormatError, match=message):
            av.load_tensor(tmp_path / name, "float32")


@pytest.mark.parametrize("name", ["x.npy.gz", "x.bin.gz"])
def test_gzipped_tensors(name, tmp_path):
    saved = io.BytesIO()
    np.save(saved, VALUES)
    packed = gzip.compress(saved.getvalue() if "npy" in name else VALUES.tobytes())
    assert (av.parse_tensor(packed, name, "float64", (2, 3)) == VALUES).all()
    with pytest.raises(av.FileFormatError, match="cut-off"):
        av.parse_tensor(packed[:-9], name, "float64")


@pytest.mark.parametrize("start", [b"\xff\xfe", b"\x1f\x8b\x08", b"1234", b"[1]"])
def test_raw_values_may_begin_like_something_else(start):
    data = start + bytes(range(128, 160))
    assert av.parse_tensor(data, "x.bin", "int8").tobytes() == data


def test_fp4_safetensors():
    entry = {"dtype": "F4", "shape": [2, 2], "data_offsets": [0, 2]}
    header = json.dumps({"w": entry}).encode()
    data = len(header).to_bytes(8, "little") + header + b"\x21\xf7"
    assert av.to_float64(av.parse_tensor(data)).tolist() == [[0.5, 1], [6, -6]]
    with pytest.raises(av.FileFormatError, match="cut off"):
        av.parse_tensor(data[:-1])
