import json
import runpy
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest

import ascviz as av
from ascviz.hardware import as_array
from ascviz.studies.probe import read_probe, write_probe


def run_script(monkeypatch, inputs, *options):
    monkeypatch.setattr(sys, "argv", ["run_probe.py", str(inputs), *options])
    runpy.run_path(str(inputs.with_name("run_probe.py")), run_name="__main__")


def about(**fields):
    stated = {"version": 1, "dtype": "float16", "out_dtype": "float32"} | fields
    return np.frombuffer(json.dumps(stated).encode(), np.uint8)


@pytest.fixture
def results(tmp_path):
    """The arrays of a results file, made without the script."""
    arrays = dict(np.load(write_probe(tmp_path, k=32)))
    pairs = zip(arrays["a"].astype(np.float16), arrays["b"].astype(np.float16), strict=True)
    return arrays | {"c": np.stack([av.matmul(a, b) for a, b in pairs]), "about": about()}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float8_e4m3fn"])
def test_the_script_on_this_cpu(tmp_path, monkeypatch, dtype):
    pytest.importorskip("torch")
    run_script(monkeypatch, write_probe(tmp_path, dtype, k=16), "--device", "cpu")
    with np.load(tmp_path / f"probe-{dtype}-cpu.npz") as file:
        a, b, c = (file[name][-7] for name in "abc")
    assert np.allclose(c, a @ b, rtol=0.01, atol=0.01)


def test_two_steps_recover_a_model(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    kernel = av.Kernel(out_dtype="bf16", arithmetic=av.Arithmetic(4, "float32", "toward_zero", 23))

    def device(a, b):
        c = av.matmul(as_array(a), as_array(b), kernel)
        return torch.from_numpy(c.astype(np.float32)).bfloat16()

    monkeypatch.setattr(torch, "matmul", device)
    inputs = write_probe(tmp_path, "bf16", k=32)
    run_script(monkeypatch, inputs, "--device", "cpu")
    found = read_probe(tmp_path / "probe-bfloat16-cpu.npz")
    assert found.arithmetic == av.Arithmetic(4, "float32", "toward_zero", 23, "keep")
    assert found.kernel.out_dtype.name == "bfloat16"
    with pytest.raises(SystemExit):
        run_script(monkeypatch, inputs, "--device", "cpu")


@pytest.mark.parametrize(("dtype", "allowed"), [("hf32", True), ("float32", False)])
def test_the_script_sets_hf32_on_an_npu(tmp_path, monkeypatch, dtype, allowed):
    torch = pytest.importorskip("torch")
    npu, to = SimpleNamespace(matmul=SimpleNamespace()), torch.Tensor.to
    mock = SimpleNamespace(npu=npu, __spec__=ModuleSpec("torch_npu", None))
    monkeypatch.setitem(sys.modules, "torch_npu", mock)
    monkeypatch.setattr(torch.Tensor, "to", lambda x, where: x if where == "npu" else to(x, where))
    run_script(monkeypatch, write_probe(tmp_path, dtype, k=16))
    assert npu.matmul.allow_hf32 is allowed
    assert (tmp_path / f"probe-{dtype}-npu.npz").exists()


def test_the_script_keeps_to_what_torch_npu_accepts_for_fp8(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")

    def scaled_mm(a, b, scale_a, scale_b, out_dtype):
        assert (scale_a.ndim, scale_b.ndim) == (1, 1)
        return a.to(out_dtype) @ b.to(out_dtype)

    monkeypatch.setattr(torch, "_scaled_mm", scaled_mm)
    run_script(monkeypatch, write_probe(tmp_path, "e4m3", k=16), "--device", "cpu")
    assert (tmp_path / "probe-float8_e4m3fn-cpu.npz").exists()
    with pytest.raises(SystemExit, match="E5M2 by E5M2"):
        run_script(monkeypatch, write_probe(tmp_path, "e5m2", k=16), "--device", "cpu")


def test_an_edited_script_is_kept(tmp_path):
    (tmp_path / "run_probe.py").write_text("# mine")
    write_probe(tmp_path, k=16)
    assert (tmp_path / "run_probe.py").read_text() == "# mine"
    with pytest.raises(av.AscvizError, match="Cannot write"):
        write_probe(tmp_path / "run_probe.py", k=16)


def test_results_from_another_harness(tmp_path, results):
    np.savez(tmp_path / "mine.npz", **results)
    assert read_probe(tmp_path / "mine.npz").arithmetic.group == 16


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: {"c": x["c"][:-1]}, "do not belong together"),
        (lambda x: {"a": x["a"] + 1}, "do not belong together"),
        (lambda x: {"topics": x["topics"] + 100}, "do not belong together"),
        (lambda x: {"about": about(version=2)}, "version 2"),
        (lambda x: {"about": x["topics"]}, "not the results"),
    ],
)
def test_damaged_results(tmp_path, results, change, message):
    np.savez(tmp_path / "bad.npz", **results | change(results))
    with pytest.raises(av.FileFormatError, match=message):
        read_probe(tmp_path / "bad.npz")


def test_wrong_files(tmp_path):
    inputs = write_probe(tmp_path, k=16)
    (tmp_path / "cut.npz").write_bytes(inputs.read_bytes()[:500])
    for path in (inputs, tmp_path / "cut.npz", tmp_path / "run_probe.py", tmp_path):
        with pytest.raises(av.FileFormatError, match="not the results of a probe"):
            read_probe(path)
    with pytest.raises(av.FileFormatError, match="no file"):
        read_probe(tmp_path / "missing.npz")
