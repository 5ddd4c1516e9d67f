import base64
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import ascviz as av
from ascviz.dump import Dump, Printf, Record, write_dump

pytestmark = pytest.mark.usefixtures("files")

PNG = b"\x89PNG"
COMMAND = [sys.executable, "-m", "ascviz"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    "line",
    [
        "dump run.log",
        "tiling tiling.json",
        "tiling --plan 4096,4096,4096 --base-m 512 --base-n 512",
        "compare short.bin golden.npy --dtype fp32",
        "diagnose a.bin b.bin short.bin --dtype half --out-dtype fp32 --tiling tiling.json",
    ],
)
def test_the_page_holds_the_text_and_the_picture_and_needs_nothing_else(cli, line):
    found = cli(f"{line} --png out.png --html out.html --save out.npz")
    page = Page("out.html")
    assert found.code in (0, 1)
    assert found.out.strip() in page.text
    assert f"ascviz {line}" in page.text
    images = [base64.b64decode(x.removeprefix("data:image/png;base64,")) for x in page.links]
    assert all(image.startswith(PNG) for image in [*images, Path("out.png").read_bytes()])
    assert images or found.out.startswith("Illegal")

    saved = av.load("out.npz").as_saved
    assert saved.report == found.out.rstrip("\n")
    assert saved.provenance.command.startswith(f"ascviz {line}")


def test_a_report_or_a_finding_replaces_a_file_only_when_forced(cli):
    line = "tiling --plan 4096,4096,4096 --base-m 512 --base-n 512"
    for flag, name in (("--report", "mine.html"), ("--save", "mine.npz")):
        Path(name).write_text("mine")
        found = cli(f"{line} {flag} {name}")
        assert (found.code, Path(name).read_text()) == (2, "mine")
        assert "--force" in found.err
        assert cli(f"{line} {flag} {name} --force").code == 1
    assert "Illegal" in Page("mine.html").text
    assert not av.load("mine.npz")


@pytest.mark.parametrize("kind", ["html", "png"])
def test_a_picture_or_page_replaces_only_an_earlier_one_unasked(cli, kind):
    line, mine = f"tiling tiling.json --{kind} mine.{kind}", Path(f"mine.{kind}")
    mine.write_bytes(PNG + b"<title>Mine</title>")
    assert (cli(line).code, mine.read_bytes()) == (2, PNG + b"<title>Mine</title>")
    assert cli(f"{line} --force").code == cli(line).code == 0


def test_a_page_is_not_green_where_the_command_did_not_pass(cli, matmul):
    whole = "".join(f"{name} = {value}\n" for name, value in matmul.tiling.to_dict().items())
    Path("cut.log").write_text(whole + whole[: whole.index("baseM")])
    assert cli("tiling cut.log --chip 910B --dtype half --report out.html").code == 3
    assert "ascviz-inconclusive" in Path("out.html").read_text(encoding="utf-8")


def test_a_verdict_that_the_command_withheld_is_not_a_pass_when_loaded(cli):
    np.savetxt("c.csv", np.load("golden.npy"), "%.4g", ",")
    np.save("c.npy", np.loadtxt("c.csv", np.float32, delimiter=","))
    assert cli("compare c.csv c.npy --dtype fp32 --save out.npz").code == 3
    with pytest.warns(av.AscvizWarning):
        loaded, insisted = av.load("out.npz"), av.load("out.npz", rerun=True)
    assert (loaded.outcome, insisted.outcome) == ("inconclusive", "pass")


def test_a_files_text_stays_text(cli):
    said = "[ASSERT] k.cpp:7: Assertion `\x1b[2J\x07<b>$x^$</b>' failed\n"
    record = Record(np.ones(8, np.float32), desc=1, position="UB", core=0, core_type="AIC")
    name = "<i>\x1b[1m$_$.bin"
    write_dump(Dump([record], prints=(Printf(said),)), name, "legacy")
    found = cli("dump --html out.html", name)
    page = Page("out.html")
    assert "<b>$x^$</b>" in found.out
    assert "<b>$x^$</b>" in page.text
    assert "i" not in page.tags
    assert "<b>$" not in Path("out.html").read_text(encoding="utf-8")
    printed = found.out + cli("dump --json", name).out + cli("tiling", name).err + page.text
    assert printed.replace("\n", "").isprintable()


def test_an_input_is_never_overwritten(cli, files):
    before = Path("golden.npy").read_bytes()
    Path("log.html").write_bytes(Path("run.log").read_bytes())
    Path("soft.png").symlink_to("golden.npy")
    os.link("golden.npy", "hard.png")
    for line in (
        "dump log.html --html ./log.html",
        "compare golden.npy golden.npy --png soft.png",
        "compare c.bin golden.npy --dtype fp32 --png hard.png",
        "dump .:0 --save golden.npy",
    ):
        assert "would overwrite" in cli(line).err
    assert "must end in .png" in cli("compare --png golden.npy c.bin short.bin").err
    assert Path("golden.npy").read_bytes() == before


@pytest.mark.parametrize(("error", "code"), [(ZeroDivisionError, 70), (KeyboardInterrupt, 130)])
def test_a_crash_is_not_a_verdict(cli, monkeypatch, error, code):
    def run(args):
        raise error

    monkeypatch.setattr("ascviz.cli.dump.run", run)
    assert cli("dump run.log --json").code == code


@pytest.mark.slow
def test_a_closed_pipe_keeps_the_verdict_and_prints_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    line = ["compare", "short.bin", "golden.npy", "--dtype", "fp32"]
    done = subprocess.run([*COMMAND, *line], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.slow
def test_a_pipe_is_read_and_an_ascii_terminal_is_written():
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    data = Path("tiling.json").read_bytes()
    done = subprocess.run([*COMMAND, "tiling", "-"], input=data, env=env, capture_output=True)
    assert (done.returncode, done.stdout[:16]) == (0, b"Legal: 64x48x200")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", "numpy"),
        ("dump run.log", "matplotlib"),
        ("tiling tiling.json", "numba matplotlib"),
        ("compare c.bin golden.npy --dtype fp32", "numba matplotlib"),
    ],
)
def test_commands_import_only_what_they_need(line, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "ascviz", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {row.rpartition("|")[2].strip() for row in log.splitlines()}
    assert "argparse" in imported
    assert not imported & {*unwanted.split(), "jupyterlab", "ipywidgets", "torch"}
