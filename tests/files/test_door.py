import gzip
import io

import numpy as np
import pytest

import ascviz as av
from ascviz.dump import Dump, Record, dump_text, write_dump
from ascviz.files import Source, content_of, holds_dump, uploaded

VALUES = np.arange(64, dtype=np.float32)
DUMP = Dump([Record(VALUES, desc=n, core=0, core_type="AIC", position="GM") for n in range(40)])
LOG = dump_text(DUMP)
TILING = av.plan(64, 48, 200)
FAULT = "EZ9999: Inner Error!\n"


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "content"),
    [
        (LOG.encode(), "dump"),
        (f"baseM = 16\ntensor([1., 2.])\n{LOG}".encode("utf-16"), "dump"),
        (FAULT.encode(), "dump"),
        (TILING.to_bytes(), "tiling"),
        (" ".join(map(str, TILING.to_dict().values())).encode(), "tiling"),
        (b"[INFO] RUNTIME(1,a): up\n" + TILING.to_cpp().encode(), "tiling"),
        (npy(VALUES), "tensor"),
        (b"1,2\n3,4\n", "tensor"),
        (repr(VALUES).encode(), "tensor"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_path_an_upload_and_a_gzip_are_the_same_thing(data, content, tmp_path):
    kinds = {"dump": Dump, "tiling": av.Tiling, "tensor": np.ndarray}
    read = {"dump": av.read_dump, "tiling": av.read_tiling, "tensor": av.load_tensor}[content]
    (tmp_path / "file").write_bytes(data)
    assert content_of(uploaded(data)) == content
    for source in (tmp_path / "file", uploaded(data), uploaded(gzip.compress(data), "file.gz")):
        assert content_of(Source.at(source)) == content
        assert isinstance(read(source), kinds[content])
        if content != "tiling":
            assert holds_dump(Source.at(source)) == (content == "dump")


def test_a_cut_off_gzip_log_gives_its_start_and_says_so():
    packed = gzip.compress(LOG.encode())
    assert len(av.parse_dump(packed)) == 40
    cut = av.parse_dump(packed[:-40], "run.log.gz")
    assert 0 < len(cut) < 40
    assert "gzip file is cut off" in str(cut.damage[-1])


@pytest.mark.parametrize("name", ["run.log", "slurm-1.err", "nohup", "plog/plog-7.log.gz"])
def test_every_log_beside_the_binaries_is_read(name, tmp_path):
    write_dump(DUMP, tmp_path / "out", "ring")
    (tmp_path / "plog").mkdir()
    text = (LOG + FAULT).encode()
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    (tmp_path / "golden.npy").write_bytes(npy(VALUES))
    (tmp_path / "check.py").write_text(f"# {FAULT}")
    (tmp_path / "notes.txt").write_text("Try again tomorrow.")
    dump = av.read_dump(tmp_path)
    assert (len(dump), len(dump.faults)) == (40, 1)
    assert {file for file, _ in dump.skipped} == {"golden.npy", "check.py", "notes.txt", name}
