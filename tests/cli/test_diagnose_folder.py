import json

import numpy as np
import pytest

import ascviz as av
from ascviz.cli import main
from ascviz.verdicts.diagnose import holds_matmul


def sample(folder, a, b, output, golden=None, **more):
    """A folder as the vendor's gen_data.py and a kernel's host code leave it."""
    files = {"input/x1_gm": a, "input/x2_gm": b, "output/output": output, "output/golden": golden}
    for name, values in (files | {f"input/{name}": x for name, x in more.items()}).items():
        if values is not None:
            (folder / name).parent.mkdir(exist_ok=True)
            values.tofile(folder / f"{name}.bin")
    return str(folder)


def operands(rng, dtype="float16", shape=(48, 80, 96), whole=False):
    m, n, k = shape
    draw = (
        (lambda size: rng.integers(1, 10, size)) if whole else (lambda size: rng.normal(size=size))
    )
    a, b = av.cast(draw((m, k)), dtype), av.cast(draw((k, n)), dtype)
    return a, b, np.float32(a) @ np.float32(b)


def run(capsys, *words):
    status = main(["diagnose", *map(str, words), "--json"])
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("shape", [(48, 80, 96), (64, 64, 64), (1, 128, 512)])
@pytest.mark.parametrize(
    ("dtype", "out", "whole"),
    [
        ("float16", "float32", True),
        ("float16", "float16", False),
        ("bfloat16", "bfloat16", True),
        ("float32", "float32", False),
        ("int8", "int32", True),
    ],
)
def test_types_shape_and_transposes_are_worked_out(tmp_path, rng, dtype, out, whole, shape):
    a, b, c = operands(rng, dtype, shape, whole)
    golden = av.cast(c, "int32" if dtype == "int8" else "float32")
    for stored, said in ((b, ""), (b.T, ", B stored as N x K")):
        result = av.diagnose_folder(sample(tmp_path, a, stored, av.cast(c, out), golden))
        assert result
        m, n, k = shape
        assert f"{dtype} inputs, M, N, K = {m}, {n}, {k}{said}, and" in result.summary
        assert result.taken.endswith(f"output/output.bin as {out}.")


def test_a_fault_needs_no_flags(tmp_path, rng, capsys):
    a, b, c = operands(rng)
    bias = np.float32(rng.normal(size=80))
    for wrong, cause in (
        (np.zeros_like(c), "tile-missing"),
        (np.float32(a[:, :80]) @ np.float32(b[:80]) + bias, "k-tail"),
        (np.float32(a) @ np.float32(b.reshape(80, 96).T) + bias, "transposed"),
    ):
        status, data = run(capsys, sample(tmp_path, a, b, wrong, c + bias, bias=bias))
        assert (status, data["cause"]) == (1, cause)
        assert "bias.bin as float32" in data["taken"]


def test_without_a_golden_a_transpose_could_be_the_bug(tmp_path, rng, capsys):
    a, b, c = operands(rng)
    assert run(capsys, sample(tmp_path, a, b, c))[0] == 0
    folder = sample(tmp_path, a, b.T, c)
    assert run(capsys, folder)[0] == 3
    assert run(capsys, folder, "--trans-b")[0] == 0
    assert run(capsys, folder, "--no-trans-b", "--dtype", "half")[1]["cause"] == "transposed"


def test_it_asks_where_the_values_cannot_decide(tmp_path, rng, capsys):
    a, b, c = operands(rng)
    status, data = run(capsys, sample(tmp_path, a, b, 0 * c))
    assert status == 2
    assert "bfloat16 inputs, M, N, K = 48, 80, 96" in data["error"]
    assert "Say which, with --dtype" in data["error"]
    assert run(capsys, tmp_path, "--dtype", "half")[1]["cause"] == "tile-missing"


def test_a_step_that_the_golden_has_too_is_not_blamed_on_the_kernel(tmp_path, rng, capsys):
    a, b, c = operands(rng)
    leaky = np.where(c < 0, np.float32(0.001) * c, c)
    folder = sample(tmp_path, a, b, leaky, leaky)
    status, data = run(capsys, folder)
    assert (status, "LeakyReLU" in data["detail"]) == (3, True)
    assert run(capsys, folder, "--activation", "leaky_relu:0.001")[0] == 0


def test_folders_that_cannot_be_read(tmp_path, rng):
    a, b, c = operands(rng)
    assert not holds_matmul(tmp_path)
    for files, message in (
        ((a, b, None), "no file for the output"),
        ((a, b, c[:0]), "output.bin is empty"),
        ((a, b, c.ravel()[:-7]), "No types and shape fit"),
        ((a, b, c.ravel()[:-7], c), "no whole output"),
    ):
        with pytest.raises(av.AscvizError, match=message):
            av.diagnose_folder(sample(tmp_path, *files))
    assert holds_matmul(tmp_path)
    np.save(tmp_path / "a.npy", a)
    with pytest.raises(av.AscvizError, match="could be A"):
        av.diagnose_folder(tmp_path)


def test_scales_and_a_group_list(tmp_path, rng, capsys):
    a, b = np.int8(rng.integers(-99, 99, (40, 64))), np.int8(rng.integers(-99, 99, (3, 64, 48)))
    scale, tokens = (np.float32(rng.uniform(0.001, 0.01, size)) for size in (48, 40))
    sums = np.vstack([np.float32(a[:8]) @ b[0], np.float32(a[8:36]) @ b[2], np.full((4, 48), 7e7)])
    folder = sample(tmp_path, a, b, np.float16(sums * scale * tokens[:, None]), s=scale, t=tokens)
    files = [tmp_path / f"{x}.bin" for x in ("input/x1_gm", "input/x2_gm", "output/output")]
    files += ["--dtype", "int8", "--out-dtype", "half", "--shape", "40,48,64"]
    scales = "--scale", tmp_path / "input/s.bin", "--pertoken-scale", tmp_path / "input/t.bin"
    for inputs in ([folder], files):
        assert run(capsys, *inputs, *scales, "--group-list", "8,8,36")[0] == 0
        assert (
            run(capsys, *inputs, *scales, "--group-list", "8,0,28", "--group-list-type", 1)[0] == 0
        )
        assert (
            run(capsys, *inputs, *scales, "--group-list", "9,9,36")[1]["cause"] == "wrong-operand"
        )


def test_a_bias_whose_size_says_another_type(tmp_path, rng, capsys):
    a, b, c = operands(rng)
    np.savez(tmp_path / "all.npz", a=a, b=b, c=c)
    np.zeros(80, np.float16).tofile(tmp_path / "bias.bin")
    files = [f"{tmp_path}/all.npz:{name}" for name in "abc"]
    status, data = run(capsys, *files, "--bias", tmp_path / "bias.bin", "--bias-dtype", "float")
    assert (status, "--bias-dtype float16" in data["error"]) == (2, True)


def test_the_plain_product_is_no_pass_where_the_golden_asks_for_more(tmp_path, rng):
    a, b, c = operands(rng)
    for golden in (np.maximum(c, 0), c / 8, c + np.float32(rng.normal(size=80)), c[:7]):
        result = av.diagnose_folder(sample(tmp_path, a, b, c, golden))
        assert result.verdict == "inconclusive"
        assert "golden.bin" in result.detail
    unrounded = np.float32(a * (1 + rng.uniform(-1, 1, a.shape) * 2**-11) @ np.float64(b))
    assert av.diagnose_folder(sample(tmp_path, a, b, c, unrounded))


def test_an_output_of_another_type_than_is_due_is_no_pass(tmp_path, rng):
    a, b, c = operands(rng)
    half = np.float16(c)
    assert av.diagnose_folder(sample(tmp_path, a, b, np.float32(half), c)).verdict == "inconclusive"
    folder = sample(tmp_path, a, b, av.cast(c, "bfloat16"), half)
    assert av.diagnose_folder(folder).verdict == "inconclusive"
    assert av.diagnose_folder(folder, out_dtype="bfloat16")


def test_a_golden_under_another_name_counts_and_a_missing_one_is_said(tmp_path, rng):
    a, b, c = operands(rng)
    assert "no golden" in av.diagnose_folder(sample(tmp_path, a, b, c)).summary
    np.maximum(c, 0).tofile(tmp_path / "output/cpu_golden_out.bin")
    assert av.diagnose_folder(tmp_path).verdict == "inconclusive"


def test_an_output_that_was_appended_to_is_refused(tmp_path, rng):
    a, b, c = operands(rng)
    with pytest.raises(av.AscvizError, match="no whole output"):
        av.diagnose_folder(sample(tmp_path, a, b, np.stack([c, c]), c))
