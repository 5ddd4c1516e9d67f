import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ascviz as av
from ascviz.dump import Dump, Record, dump_text
from ascviz.studies.probe import write_probe

pytestmark = pytest.mark.usefixtures("files")

RAW = "--dtype half --out-dtype float --shape 64,48,200"


def cut_log(matmul):
    """A log of C that ends half way."""
    text = dump_text(matmul.dump.select(position="GM"))
    Path("cut.log").write_text(text[: len(text) // 2])


def test_dump_lists_each_record_with_its_range(cli, matmul):
    found = cli("dump run.log --json")
    assert (found.code, found.data["status"], found.data["version"]) == (0, "pass", 1)
    records = found.data["records"]
    assert [(x["core"], x["desc"]) for x in records] == sorted(
        (r.core, r.desc) for r in matmul.dump
    )
    (whole,) = cli("dump run.log:position=GM --json").data["records"]
    assert whole == records[whole["index"]]
    assert (whole["min"], whole["max"]) == pytest.approx((matmul.c.min(), matmul.c.max()))
    assert len(cli("dump run.log:desc=3,core=0,core=2 --json").data["records"]) == 2


def test_dump_is_short_unless_asked_and_counts_special_values(cli):
    values = np.array([1, np.nan, np.inf, -2], np.float32)
    records = [Record(values + desc, desc=desc, position="UB", core=0) for desc in range(30)]
    Path("many.log").write_text(dump_text(Dump(records)))
    assert "and 10 more" in cli("dump many.log").out
    assert cli("dump many.log --all").out.count("1 NaN, 1 inf") == 30
    first = cli("dump many.log --json").data["records"][0]
    assert (first["min"], first["max"], first["nan"], first["inf"]) == (-2, 1, 1, 1)


def test_dump_folds_stitches_and_saves(cli, matmul):
    assert cli("dump run.log:desc=3,core=1 --shape 16x48 --save tile.npy").code == 0
    assert np.load("tile.npy") == pytest.approx(matmul.c[16:32], abs=1e-6)
    assert cli("dump run.log --tiling tiling.json --save whole.npy").code == 0
    assert np.load("whole.npy") == pytest.approx(matmul.c, abs=1e-6)


def test_dump_fails_on_a_fault_and_is_inconclusive_when_cut(cli, matmul):
    cut_log(matmul)
    found = cli("dump cut.log --json")
    assert (found.code, found.data["findings"][0]["kind"]) == (3, "damage")
    fault = (
        "EZ9999: Inner Error! there is an aicore error exception, core id is 3, error code = 0x1"
    )
    Path("fault.log").write_text(f"{Path('run.log').read_text()}\n{fault}\n")
    assert cli("dump fault.log").code == 1


def test_tiling_passes_a_legal_one_and_names_the_broken_rule(cli, matmul):
    (found,) = cli("tiling tiling.json --chip 910B --json").data["tilings"]
    assert found["fields"] == matmul.tiling.to_dict()
    assert found["assumed"] == ["dtype", "out_dtype"]
    assert found["estimate"]["total_us"] == av.estimate(matmul.tiling).total_us
    large = replace(av.plan(4096, 4096, 4096), base_m=256, base_n=256)
    Path("both.log").write_text("\n".join(json.dumps(t.to_dict()) for t in (matmul.tiling, large)))
    unsure = cli("tiling both.log")
    assert (unsure.code, "Give --chip to settle it" in unsure.out) == (3, True)
    both = cli("tiling both.log --chip 910B")
    assert both.code == 1
    assert "2 different tilings, 1 of them illegal" in both.out
    assert "L0C overflows" in both.out
    assert cli("tiling both.log --index 0").code == 0


def test_a_cut_off_tiling_beside_a_whole_one_is_inconclusive(cli, matmul):
    Path("cut.log").write_text(
        f'{json.dumps(matmul.tiling.to_dict())}\n{{"M": 64, "N": 48, "Ka": 8,'
    )
    cut = cli("tiling cut.log")
    assert cut.code == 3
    assert "1 incomplete tiling" in cut.out + cut.err
    assert cli("tiling cut.log --index 0").code == 0


def test_tiling_plans(cli):
    planned = cli("tiling --plan 300x200x4096 --chip 950 --dtype bf16 --split-k 4 --trans-b --json")
    wanted = av.plan(300, 200, 4096, "950", "bf16", split_k=4, trans_b=True)
    assert planned.data["tilings"][0]["fields"] == wanted.to_dict()
    refused = cli("tiling --plan 4096,4096,4096 --base-m 512 --base-n 512 --json")
    assert refused.code == 1
    assert "L0C" in refused.data["refusal"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("c.bin golden.npy --dtype fp32", 0),
        ("c.bin golden.npy --dtype fp32 --standard exact", 1),
        ("c.bin c.bin --dtype fp32 --standard exact", 0),
        ("c.bin golden.npy --dtype fp32 --benchmark c.bin", 0),
        ("short.bin golden.npy --dtype fp32", 1),
        ("run.log:position=GM c.bin --golden-dtype fp32 --standard exact", 0),
        ("run.log:desc=3 golden.npy --tiling tiling.json", 0),
    ],
)
def test_compare_exits_with_its_verdict(cli, line, code):
    found = cli(f"compare {line} --json")
    assert (found.code, found.data["passed"]) == (code, code == 0)
    assert found.data["metrics"]["compared"] == 64 * 48


def test_compare_names_the_worst_element_and_its_core(cli, matmul):
    wrong = matmul.c.copy()
    wrong[40, 7] = np.nan
    np.savez("run:1.npz", out=wrong, other=wrong[0])
    found = cli("compare run:1.npz:out golden.npy --tiling tiling.json --json")
    worst = found.data["worst"][0]
    assert (found.code, worst["index"], worst["actual"], worst["cores"]) == (1, [40, 7], "nan", [2])


def test_a_fractal_record_is_never_compared_with_rows_unfolded(cli, matmul):
    matmul.c[:16].tofile("top.bin")
    line = "compare run.log:desc=3,core=0 top.bin --golden-dtype fp32"
    assert "--shape" in cli(line).err
    assert cli(f"{line} --shape 16,48").code == 0


@pytest.mark.parametrize(
    "line", ["compare cut.log golden.npy", f"diagnose a.bin b.bin cut.log {RAW}"]
)
def test_half_an_output_does_not_pass(cli, matmul, line):
    cut_log(matmul)
    found = cli(f"{line} --json")
    assert (found.code, found.data["status"]) == (3, "inconclusive")
    assert not found.data.get("passed")
    assert found.data.get("verdict") != "rounding"


def test_diagnose_tells_rounding_from_a_fault(cli):
    assert cli(f"diagnose a.bin b.bin c.bin {RAW}").code == 0
    found = cli("diagnose a.bin b.bin short.bin --dtype half --out-dtype fp32 --tiling tiling.json")
    assert found.code == 1
    assert "k-tail" in found.out
    assert "cores 0, 1, 2, 3" in found.out


def test_diagnose_checks_the_stages_of_a_dump(cli):
    found = cli("diagnose a.bin b.bin run.log --dtype half --tiling tiling.json --json")
    assert (found.code, found.data["verdict"]) == (0, "rounding")
    assert {stage["position"] for stage in found.data["stages"]} == {"L1", "L0C", "GM"}


def test_diagnose_takes_a_linear_layer_as_it_is_saved(cli, matmul):
    bias = np.linspace(1, 2, 48, dtype=np.float32)
    y = av.matmul(matmul.a, matmul.b, bias=bias)
    np.savez("layer.npz", x=matmul.a, weight=matmul.b.T, bias=bias, y=y, plain=matmul.c)
    line = "diagnose layer.npz:x layer.npz:weight --trans-b --bias layer.npz:bias --json"
    assert cli(line, "layer.npz:y").code == 0
    assert cli(line, "layer.npz:plain").data["cause"] == "bias"


def test_an_inconclusive_diagnosis_does_not_pass(cli, matmul):
    matmul.c.astype(np.float16).astype(np.float32).tofile("coarse.bin")
    found = cli(f"diagnose a.bin b.bin coarse.bin {RAW} --json")
    assert (found.code, found.data["verdict"]) == (3, "inconclusive")


def test_probe_writes_inputs_and_fits_the_results(cli):
    path = cli("probe --write kit --dtype half --json").data["inputs"]
    assert Path(path).name == write_probe("other").name
    arrays = dict(np.load(path))
    pairs = zip(np.float16(arrays["a"]), np.float16(arrays["b"]), strict=True)
    c = np.stack([av.matmul(a, b, av.Kernel(arithmetic="ampere")) for a, b in pairs])
    about = json.loads(arrays["about"].tobytes()) | {"out_dtype": "float32"}
    arrays["about"] = np.frombuffer(json.dumps(about).encode(), np.uint8)
    np.savez("device.npz", **arrays, c=c)
    found = cli("probe device.npz --json")
    model = found.data["arithmetic"]
    assert (found.code, model["group"], model["align_bits"]) == (0, 8, 24)
    np.savez("odd.npz", **arrays, c=c * np.float32(1.5))
    assert cli("probe odd.npz").code == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "choose a command"),
        ("dump nowhere.log", "no file 'nowhere.log'"),
        ("dump run.log --jsno", "--jsno"),
        ("dump golden.npy", "seems to be a NumPy"),
        ("dump tiling.json", "`ascviz tiling`"),
        ("dump run.log:99", "No record matches"),
        ("dump run.log:cor=1", "'core'"),
        ("dump run.log:core=x", "whole number"),
        ("dump run.log --save all.npy", "one is needed"),
        ("dump run.log:desc=3,core=0 --save tile.npy", "--shape"),
        ("dump run.log:desc=3,core=0 --save tile.npy --shape 64,64", "absent cells"),
        ("dump run.log --png nowhere/out.png", "no folder"),
        ("tiling", "either a file"),
        ("tiling tiling.json:1", "no file"),
        ("compare c.bin:1 golden.npy --dtype fp32", "no named tensors"),
        ("tiling run.log", "`ascviz dump`"),
        ("tiling tiling.json --base-m 64", "goes with --plan"),
        ("tiling --plan 64,64", "M,N,K"),
        ("tiling --plan 64,64,64 --chip A100", "not known"),
        ("compare c.bin golden.npy", "--dtype float16"),
        ("compare c.bin golden.npy --dtype half", "shape"),
        ("compare c.bin golden.npy --dtype fp32 --shape 48,64", "64 x 48"),
        ("compare c.bin golden.npy --dtype fp32 --standard strict", "mixed_tolerance"),
        ("compare run.log golden.npy", "run.log:0"),
        ("diagnose a.bin b.bin c.bin --dtype half", "--shape M,N,K"),
        ("diagnose a.bin b.bin c.bin --dtype half --shape 64,48,200", "--out-dtype"),
        ("diagnose golden.npy golden.npy golden.npy --trans-b", "float64"),
        ("probe", "--write"),
        ("probe golden.npy", "not the results of a probe"),
    ],
)
def test_bad_input_exits_2_and_says_why(cli, line, message):
    found = cli(line)
    assert (found.code, found.out) == (2, "")
    assert message in found.err
    if line:
        data = cli(f"{line} --json").data
        assert data["status"] == "bad_input"
        assert message in data["error"]


def test_save_replaces_data_only_when_told_to(cli, matmul):
    before = Path("golden.npy").read_bytes()
    line = "dump run.log --tiling tiling.json --save golden.npy"
    refused = cli(line)
    assert (refused.code, "--force" in refused.err) == (2, True)
    assert Path("golden.npy").read_bytes() == before
    assert cli(f"{line} --force").code == 0
    assert np.allclose(np.load("golden.npy"), matmul.c, rtol=0, atol=2e-6)


def test_a_stitch_that_lacks_a_core_is_inconclusive(cli):
    assert cli("dump run.log:core=0,core=1 --tiling tiling.json").code == 3


@pytest.mark.parametrize("chip", ["910B", "950PR"])
def test_l0a_is_folded_for_the_chip(cli, chip):
    tile = np.arange(32 * 32, dtype=np.float16).reshape(32, 32)
    blocks = tile.reshape(2, 16, 2, 16)
    memory = blocks.transpose((0, 2, 1, 3) if chip == "910B" else (2, 0, 1, 3)).ravel()
    av.write_dump(av.Dump([av.Record(memory, desc=1, position="L0A")]), "l0a.log")
    assert cli(f"dump l0a.log --shape 32,32 --chip {chip} --save tile.npy").code == 0
    assert np.array_equal(np.load("tile.npy"), tile)


def test_a_rounded_input_gives_no_verdict(cli, matmul):
    np.save("c.npy", matmul.c)
    np.savetxt("full.txt", matmul.c)
    np.savetxt("short.csv", matmul.c, "%.2f", ",")
    assert cli("compare full.txt c.npy --dtype float32").code == 0
    short = cli("compare short.csv c.npy --dtype float32")
    assert (short.code, "too few digits" in short.err) == (3, True)


def test_tiling_prints_host_code_and_plans_for_a_range(cli):
    code = cli("tiling --plan 300,500,700 --cpp").out
    assert av.parse_tiling(code) == av.plan(300, 500, 700)
    (ranged,) = cli("tiling --plan 1:256,512,512 --json").data["tilings"]
    assert ranged["fields"] == av.plan((1, 256), 512, 512).to_dict()
