"""The command, the picture and the view."""

import json

import pytest

import ascviz as av
from ascviz.cli import main
from ascviz.plots import picture
from tests.torch.msprobe.dumping import Writer, normal, two_steps


def test_the_command_takes_one_folder_or_two(tmp_path, capsys):
    faulty, sound = str(two_steps(tmp_path / "a")), str(two_steps(tmp_path / "b", faulty=False))
    assert main(["diagnose", sound, "--chip", "910B", "--eps", "1e-5"]) == 0
    assert main(["diagnose", faulty]) == 1
    assert "Called at /work/model.py:2" in capsys.readouterr().out
    assert main(["diagnose", faulty, sound, "--json", "--png", str(tmp_path / "a.png")]) == 1
    assert json.loads(capsys.readouterr().out)["first"] == "Functional.linear.1.forward"
    assert (tmp_path / "a.png").read_bytes()[1:4] == b"PNG"
    assert main(["diagnose", faulty, "--split-k", "2"]) == 2
    assert "--split-k does not apply" in capsys.readouterr().err


def test_the_picture_shows_the_rank_of_the_first_fault(tmp_path):
    drawn = picture(av.torch.diagnose(two_steps(tmp_path)))
    errors, verdicts = drawn.panels
    assert errors.title.endswith("step 2, rank 1")
    points = {layer.style.label: list(layer.x) for layer in errors.layers[1:]}
    assert points == {"within rounding": [0, 2], "fault": [1], "": [1]}
    cells = verdicts.layers[0]
    faults = cells.values == [look.label for look in cells.scale].index("fault")
    assert faults.nonzero()[1].tolist() == [2, 1, 0]
    assert drawn.table[1][1:] == ["k-tail", "model.py:2"]


def test_the_view_opens_a_call_in_its_operators_view(tmp_path):
    view = av.explore(two_steps(tmp_path / "a"))
    view.flagged.value = view.result.faults[2]
    assert (view.process.value, view.detail.result.cause) == (2, "k-tail")
    view.files.add_path(two_steps(tmp_path / "b"))
    assert view.result.summary.startswith("The outputs of the two dumps are the same")
    assert view.detail is None
    view.close()


@pytest.mark.parametrize("count", [0, 1])
def test_the_view_says_why_nothing_can_be_opened(tmp_path, rng, count):
    with Writer(tmp_path, task="statistics") as dump:
        for _ in range(count):
            dump.call("Torch.exp", normal(rng, 4), normal(rng, 4))
    view = av.explore(av.torch.diagnose(tmp_path))
    for call in view.result.calls:
        view.open(call)
        assert "only statistics" in view.detail.result.banner.sentence
    assert view.error == ""
    assert view.figure().to_bytes("png")
    view.close()


def test_a_saved_result_keeps_its_verdicts(tmp_path):
    result = av.torch.diagnose(two_steps(tmp_path / "dump"))
    result.save(tmp_path / "finding.npz")
    loaded = av.load(tmp_path / "finding.npz")
    assert (loaded.first, loaded.summary, bool(loaded)) == (result.first, result.summary, False)
    assert "k-tail" in loaded.to_html()
