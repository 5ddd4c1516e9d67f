import argparse
import io
import os
import pickle
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import ascviz as av
from ascviz.files import tensor_names, uploaded
from ascviz.hardware import as_array

torch = pytest.importorskip("torch")

GRID = torch.arange(-12.0, 12).reshape(4, 6)


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def same(array, tensor):
    expected = as_array(tensor)
    found = array.dtype, array.shape, array.tobytes()
    return found == (expected.dtype, expected.shape, expected.tobytes()) and array.flags.writeable


@pytest.mark.parametrize(
    "dtype",
    "float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2 int8 uint8 int64 uint16 bool".split(),  # noqa: E501, SIM905
)
def test_every_type_keeps_its_bits(dtype):
    tensor = GRID.abs().to(getattr(torch, dtype))
    assert same(av.parse_tensor(saved(tensor)), tensor)


@pytest.mark.parametrize(
    "options", [{}, {"pickle_protocol": 5}, {"_use_new_zipfile_serialization": False}], ids=str
)
def test_views_parameters_and_containers(options):
    noted = GRID.half()
    noted.note = "an attribute"
    tensors = {
        "transposed": GRID.T,
        "window": GRID[1:, 2::2],
        "expanded": GRID[2].expand(3, 6),
        "scalar": GRID[3, 1],
        "empty": GRID[:0],
        "parameter": torch.nn.Parameter(GRID + 1),
        "noted": noted,
    }
    whole = {"t": tensors, "list": [3, (GRID,)], "args": argparse.Namespace(lr=np.float32(1))}
    data = saved(whole, **options)
    assert tensor_names(uploaded(data)) == [*(f"t.{name}" for name in tensors), "list.1.0"]
    for name, tensor in tensors.items():
        assert same(av.parse_tensor(data, "model.bin", key=f"t.{name}"), tensor), name


def test_packed_fp4_is_unpacked():
    packed = torch.tensor([[0x21], [0xF7]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert av.to_float64(av.parse_tensor(saved(packed))).tolist() == [[0.5, 1], [6, -6]]


def rewritten(data, change):
    """A saved file with its pickle changed."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(".pkl") else old.read(name))
    return file.getvalue()


def test_a_tensor_as_torch_npu_saves_it():
    def as_npu(pickled):
        pickled = pickled.replace(b"\3\0\0\0cpu", b"\5\0\0\0npu:0")
        npu = b"torch_npu.utils.storage\n_rebuild_npu_tensor"
        pickled = pickled.replace(b"torch._utils\n_rebuild_tensor_v2", npu)
        # One more argument: the device's memory format.
        before, _, after = pickled.rpartition(b"tq")
        return before + b"ctorch_npu.npu._format\nFormat\nK\x1d\x85Rtq" + after

    assert same(av.parse_tensor(rewritten(saved(GRID.T), as_npu)), GRID.T)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("is_zip", [True, False])
def test_nothing_in_the_pickle_is_run(tmp_path, is_zip):
    data = saved([Touch(tmp_path / "ran"), GRID], _use_new_zipfile_serialization=is_zip)
    assert same(av.parse_tensor(data), GRID)
    with pytest.raises(av.FileFormatError, match="pickle"):
        av.parse_tensor(pickle.dumps(Touch(tmp_path / "ran")), "x.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "tensor", [GRID.to_sparse(), GRID.cfloat(), GRID.cfloat().conj().imag, GRID.to("meta")]
)
def test_tensors_that_are_not_plain_are_refused(tensor):
    with pytest.raises(av.FileFormatError, match="not plain"):
        av.parse_tensor(saved(tensor))


def test_a_shape_cannot_reach_past_its_storage():
    wider = rewritten(saved(GRID), lambda pickled: pickled.replace(b"K\4K\6", b"K\5K\6"))
    with pytest.raises(av.FileFormatError, match="cut off or damaged"):
        av.parse_tensor(wider)


def test_damage_gives_a_tensor_or_our_error():
    draw, clean, refused = random.Random(0), saved({"w": torch.nn.Parameter(GRID)}), 0

    def damaged(pickled):
        at = draw.randrange(len(pickled))
        return pickled[:at] + draw.randbytes(1) + pickled[at + draw.randint(0, 2) :]

    for _ in range(300):
        try:
            av.parse_tensor(rewritten(clean, damaged))
        except av.FileFormatError:
            refused += 1
    assert refused > 100


@pytest.mark.slow
def test_a_torch_that_fails_on_import_is_never_imported(tmp_path):
    (tmp_path / "torch.py").write_text("raise OSError('libhccl.so: no such file')")
    (tmp_path / "x.pt").write_bytes(saved(GRID))
    command = [sys.executable, "-m", "ascviz", "compare", "x.pt", "x.pt"]
    environment = os.environ | {
        "PYTHONPATH": f"{tmp_path}{os.pathsep}{Path(av.__file__).parents[1]}"
    }
    assert subprocess.run(command, cwd=tmp_path, env=environment, check=False).returncode == 0


def test_msprobes_tensors():
    if not (corpus := os.environ.get("ASCVIZ_CORPUS")):
        pytest.skip("ASCVIZ_CORPUS is not set")
    paths = list(Path(corpus, "msprobe").rglob("*.pt"))
    assert paths
    for path in paths:
        assert same(av.load_tensor(path), torch.load(path, weights_only=True))
