"""One dump: steps and ranks, what is not judged, and files as they really arrive."""

import codecs
import json
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import ascviz as av
from ascviz.progress import progress_to
from tests.torch.msprobe.dumping import Ranks, Writer, linear_layer, normal, rms_norm, two_steps


def test_the_first_fault_has_its_cause_step_rank_and_line(tmp_path):
    result = av.torch.diagnose(two_steps(tmp_path))
    assert (result.verdict, result.first, result.cause) == (
        "fault",
        "Functional.linear.1.forward",
        "k-tail",
    )
    assert not result
    # Step 2 comes before step 10, and rank 1's second call before rank 0's third.
    assert [(x.step, x.rank, x.position) for x in result.faults] == [
        (2, 1, 1),
        (2, 0, 2),
        (10, 0, 0),
    ]
    assert result.source == "/work/model.py:2, `y = f(x)`"
    assert "(step 2, rank 1): the last 16 of 80 K indices were dropped" in result.summary
    assert result.open().cause == "k-tail"
    assert result.open(result.first, step=2, rank=0).passed
    assert json.loads(json.dumps(result.to_dict()))["counts"]["rounding"] == 9


@pytest.mark.parametrize(
    ("part", "calls"),
    [("step2", 6), ("step10/rank1", 3), ("step10/rank1/dump.json", 3), ("..", 12)],
)
def test_any_level_of_the_folder_can_be_named(tmp_path, part, calls):
    assert len(av.torch.diagnose(two_steps(tmp_path / "dump") / part).calls) == calls


def test_calls_that_cannot_be_judged_are_counted_and_never_pass(tmp_path, rng):
    x, weight, y = linear_layer(rng)
    with Writer(tmp_path) as dump:
        dump.module("mlp.up.Linear", y, x, weight=weight, parent="mlp.MLP")
        dump.module("mlp.MLP", y, x)
        dump.module("lora.Linear", y + 1, x, weight=weight, lora_a=weight)
        dump.call("Functional.conv2d", y, x)
        dump.call("Functional.dropout", x * 0, x, 0.5, True)
        dump.call("Functional.linear", y[:, :8], x, weight)
        dump.call("Torch.softmax", y, "x")
        dump.data["Functional.linear.0.backward"] = dump.data["Functional.conv2d.0.forward"]
    result = av.torch.diagnose(tmp_path)
    assert (result.verdict, result.first, bool(result)) == ("inconclusive", None, False)
    assert result.counts == {"rounding": 1, "unjudged": 7, "fault": 0, "inconclusive": 0}
    assert len(result.unjudged) == 7
    assert "1 call: there is no reference for conv2d" in result.report
    assert av.torch.diagnose(tmp_path, partial=True)
    with pytest.raises(av.AscvizError, match="no reference for conv2d"):
        result.open("Functional.conv2d.0.forward")


def test_statistics_alone_are_no_pass_but_show_where_nan_begins(tmp_path, rng):
    x, spoilt = normal(rng, 4, 8), np.full((4, 8), np.nan, np.float16)
    with Writer(tmp_path, task="statistics") as dump:
        for given, result in ((x, x), (x, spoilt), (spoilt, spoilt)):
            dump.call("Torch.sqrt", result, given)
    result = av.torch.diagnose(tmp_path, partial=True)
    assert result.verdict == "inconclusive"
    assert "only statistics" in result.summary
    assert "NaN or inf first appears in the output of Torch.sqrt.1.forward" in result.summary


def norms(folder, rng, *each_eps, name="LlamaRMSNorm", offset=0, length=40):
    x, gain = 0.01 * normal(rng, 12, 40, dtype=np.float32), normal(rng, 40, dtype=np.float32)
    with Writer(folder) as dump:
        for number, eps in enumerate(each_eps):
            y = rms_norm(x, gain + offset, eps, length)
            dump.module(f"norm{number}.{name}", y, x, weight=gain)
    return folder


@pytest.mark.parametrize(
    ("used", "stated", "verdicts"),
    [
        ([1e-6, 1e-6], None, ["rounding", "rounding"]),
        ([1e-6, 1e-5, 1e-6], None, ["rounding", "inconclusive", "rounding"]),
        ([3e-4], None, ["inconclusive"]),
        ([3e-4], 3e-4, ["rounding"]),
        ([1e-6, 1e-5], 1e-5, ["fault", "rounding"]),
        ([1e-6, 1e-5], [1e-5, 1e-6], ["rounding", "rounding"]),
    ],
)
def test_eps_is_not_recorded_at_level_l0(tmp_path, rng, used, stated, verdicts):
    result = av.torch.diagnose(norms(tmp_path, rng, *used), eps=stated)
    assert [call.verdict for call in result.calls] == verdicts
    assert ("not recorded" in result.report) == (stated is None)


@pytest.mark.parametrize(
    ("settings", "verdict", "cause"),
    [
        ({"length": 64}, "fault", "padding"),
        ({"offset": 1}, "fault", "formula"),
        ({"offset": 1, "name": "Gemma2RMSNorm"}, "rounding", None),
        ({"offset": 1, "name": "MyRMSNorm"}, "inconclusive", None),
        ({"length": 64, "name": "MyRMSNorm"}, "fault", "padding"),
    ],
)
def test_a_norm_is_known_by_its_class(tmp_path, rng, settings, verdict, cause):
    result = av.torch.diagnose(norms(tmp_path, rng, 1e-6, **settings))
    assert (result.verdict, result.cause) == (verdict, cause)


def test_an_unfamiliar_linear_may_have_a_formula_of_its_own_but_no_lost_tail(tmp_path, rng):
    x, weight, y = linear_layer(rng)
    short = np.float16(np.float32(x[:, :64]) @ np.float32(weight[:, :64]).T)
    with Writer(tmp_path) as dump:
        for number, output in enumerate((y, np.maximum(y, 0), short)):
            dump.module(f"{number}.MyLinear", output, x, weight=weight)
        dump.module("3.Linear", np.maximum(y, 0), x, weight=weight)
        dump.module("4.RowParallelLinear", y + 1, x, weight=weight)
    verdicts = [call.verdict for call in av.torch.diagnose(tmp_path).calls]
    assert verdicts == ["rounding", "inconclusive", "fault", "fault", "unjudged"]


def all_reduce(folder, rng, ranks, group, lost=None):
    terms = normal(rng, 4, 8, 32)
    total = terms[[rank for rank in range(4) if rank != lost]].sum(0, np.float32)
    for rank in ranks:
        with Writer(folder, rank=rank) as dump:
            if rank == 0:  # So the ranks number the shared call differently.
                dump.call("Distributed.all_reduce", terms[0], terms[0], group=Ranks([0]))
            dump.call("Distributed.all_reduce", np.float16(total), terms[rank], group=group)
    return av.torch.diagnose(folder)


def test_an_all_reduce_is_judged_by_every_ranks_input(tmp_path, rng):
    everyone = Ranks([0, 1, 2, 3])
    assert all_reduce(tmp_path / "sound", rng, range(4), everyone)
    assert "rank 2 is lost" in all_reduce(tmp_path / "lost", rng, range(4), None, 2).summary
    assert all_reduce(tmp_path / "part", rng, range(2), everyone).counts["unjudged"] == 2
    assert all_reduce(tmp_path / "unsaid", rng, range(2), None).verdict == "inconclusive"


@pytest.mark.parametrize(("kept", "cause"), [(80, None), (64, "k-tail")])
def test_a_linear_modules_gradient_is_judged_by_its_forward_weight(tmp_path, rng, kept, cause):
    grad, transposed, result = linear_layer(rng, kept)
    with Writer(tmp_path) as dump:
        key = dump.module("fc.Linear", grad * 0, result * 0, weight=transposed.T)
        dump.backward(key, grad, result)
    found = av.torch.diagnose(tmp_path)
    assert (found.passed, found.cause) == (cause is None, cause)


@pytest.fixture
def single(tmp_path, rng):
    """A dump of one sound call, whose index can be changed and written again."""
    x, weight, y = linear_layer(rng)
    with Writer(tmp_path / "dump") as dump:
        dump.call("Functional.linear", y, x, weight)
    return dump


@pytest.mark.parametrize("way", ["relative", "absolute", "link", "linked folder"])
def test_a_dump_cannot_name_a_file_outside_its_folder(single, tmp_path, way):
    entry = single.data["Functional.linear.0.forward"]["output"][0]
    data = single.folder / "dump_tensor_data"
    inside, outside = data / entry["data_name"], tmp_path / "outside"
    (data if way == "linked folder" else inside).rename(outside)
    if way.startswith("link"):
        (data if way == "linked folder" else inside).symlink_to(outside)
    else:
        entry["data_name"] = str(outside) if way == "absolute" else "../../../../outside"
    single.write()
    assert "is not in the folder" in av.torch.diagnose(tmp_path / "dump").summary


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("junk", [None, [], {}, 0, "x", [[-1]], 10**30])
def test_junk_in_an_entry_is_never_a_crash_or_a_fault(single, junk):
    entry = single.data["Functional.linear.0.forward"]
    for owner in (entry["output"][0], entry["input_args"][1], entry):
        for name, value in list(owner.items()):
            owner[name] = junk
            single.write()
            assert av.torch.diagnose(single.folder).first is None
            assert av.torch.diagnose(single.folder, single.folder).first is None
            owner[name] = value


@pytest.mark.parametrize("damage", ["pickle", "cut", "another"])
def test_a_bad_tensor_file_is_counted_and_runs_nothing(single, tmp_path, damage):
    first, second, *_ = sorted((single.folder / "dump_tensor_data").iterdir())
    contents = {"cut": first.read_bytes()[:200], "another": second.read_bytes()}
    first.write_bytes(contents.get(damage) or pickle.dumps(Payload(tmp_path / "ran")))
    assert "a tensor's file" in av.torch.diagnose(single.folder).summary
    assert not (tmp_path / "ran").exists()


def test_an_index_saved_on_windows_without_its_stack_gives_the_same_verdict(single):
    index = single.folder / "dump.json"
    index.write_bytes(codecs.BOM_UTF8 + index.read_bytes().replace(b"\n", b"\r\n"))
    (single.folder / "stack.json").write_text("{")
    assert av.torch.diagnose(single.folder)


def test_a_rank_that_was_cut_off_hides_no_other_and_is_no_pass(tmp_path):
    index = two_steps(tmp_path, faulty=False) / "step2/rank0/dump.json"
    index.write_bytes(index.read_bytes()[:500])
    result = av.torch.diagnose(tmp_path, partial=True)
    assert (result.verdict, result.counts["rounding"]) == ("inconclusive", 9)
    with pytest.raises(av.FileFormatError, match="cut off"):
        av.torch.diagnose(index)


def test_bad_input_gets_a_clear_error(tmp_path):
    with pytest.raises(av.FileFormatError, match="not an msprobe dump"):
        av.torch.diagnose(tmp_path)
    for name in ("npu", "gpu"):
        two_steps(tmp_path / name)
    with pytest.raises(av.FileFormatError, match="several msprobe dumps: gpu, npu"):
        av.torch.diagnose(tmp_path)
    for read in (av.read_dump, av.load_tensor):
        with pytest.raises(av.FileFormatError, match=r"an msprobe dump.*av\.torch\.diagnose"):
            read(tmp_path / "npu")
    with pytest.raises(av.AscvizError, match="eps must be"):
        av.torch.diagnose(tmp_path / "npu", eps="1e-5")


def test_memory_does_not_grow_with_the_calls(tmp_path, rng):
    x, peaks = normal(rng, 256, 256), []
    for count in (1, 2, 16):
        with Writer(tmp_path / str(count)) as dump:
            for _ in range(count):
                dump.call("Torch.neg", -x, x)
        tracemalloc.start()
        assert av.torch.diagnose(tmp_path / str(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2 * x.nbytes


def test_progress_counts_the_calls(tmp_path, monkeypatch):
    monkeypatch.setattr("ascviz.progress.QUIET_SECONDS", 0)
    lines = []
    with progress_to(lines.append):
        av.torch.diagnose(two_steps(tmp_path))
    assert any(line.startswith("Calls of folder 4 of 4: 1 of 3") for line in lines)


@pytest.mark.slow
def test_it_needs_no_torch(tmp_path):
    code = (
        "import sys; sys.modules['torch'] = None; import ascviz as av;"
        "print(av.torch.diagnose(sys.argv[1]).cause)"
    )
    command = [sys.executable, "-c", code, str(two_steps(tmp_path))]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "k-tail\n"


@pytest.mark.parametrize(("name", "judged"), [("L0-fp32", 5), ("L0-bf16", 5), ("L1-fp32", 10)])
def test_msprobes_own_dumps_of_a_tiny_model(corpus, name, judged):
    result = av.torch.diagnose(corpus / "msprobe" / f"tensor-{name}", partial=True)
    assert (result.verdict, result.counts["rounding"]) == ("rounding", judged)
    assert result.calls[-1].source.startswith("/opt/example/make_dump.py:27")
