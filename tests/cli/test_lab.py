import json
import os
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest

from ascviz.cli import lab

ROOT = Path(__file__).parents[2]


def test_copies_never_replace_what_is_there(tmp_path):
    source, folder = tmp_path / "shipped", tmp_path / "work"
    for name in ("a.ipynb", "b.ipynb", "c.ipynb", "data/x.log", ".ipynb_checkpoints/a.ipynb"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text("shipped")
        (source / name).chmod(0o444)
    assert lab.copy_notebooks(source, folder) == []
    assert (folder / "b.ipynb").stat().st_mode & 0o200
    (folder / "a.ipynb").write_text("mine")
    (folder / "c.ipynb").unlink()
    assert lab.copy_notebooks(source, folder) == ["a.ipynb"]
    found = {str(x.relative_to(folder)): x.read_text() for x in folder.rglob("*") if x.is_file()}
    assert found == {"a.ipynb": "mine"} | dict.fromkeys(
        ("b.ipynb", "c.ipynb", "data/x.log"), "shipped"
    )


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """An editable install. Returns the list that takes JupyterLab's arguments."""
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks" / lab.TOUR).write_text("tour")
    monkeypatch.setattr(lab, "_PACKAGE", tmp_path / "ascviz")
    monkeypatch.chdir(tmp_path)
    given = []
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", given.extend)
    return given


@pytest.mark.parametrize("user", [0, 1000])
def test_arguments_pass_through_and_only_root_is_allowed_as_root(cli, checkout, monkeypatch, user):
    monkeypatch.setattr(os, "geteuid", lambda: user)
    assert cli("lab --port 9000 --LabApp.default_url=/lab --no-browser").code == 0
    folder = Path("ascviz-notebooks").resolve()
    assert (folder / lab.TOUR).read_text() == "tour"
    assert checkout == [
        f"--ServerApp.root_dir={folder}",
        *["--allow-root"] * (user == 0),
        *("--port", "9000", "--LabApp.default_url=/lab", "--no-browser"),
    ]


def test_a_folder_that_cannot_be_made_is_named(cli, checkout):
    found = cli(f"lab --dir notebooks/{lab.TOUR}")
    assert (found.code, checkout) == (2, [])
    assert "Choose another with --dir" in found.err


def install_wheel(folder):
    """Build a wheel with a tour of its own, and install it with no source left beside it."""
    source, pip = folder / "source", [sys.executable, "-m", "pip", "--quiet"]
    shutil.copytree(
        ROOT / "ascviz", source / "ascviz", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    (source / "notebooks").mkdir()
    tour = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell("From the wheel")])
    nbformat.write(tour, source / "notebooks" / lab.TOUR)
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, source], check=True)
    shutil.rmtree(source)
    (wheel,) = folder.glob("ascviz-*.whl")
    options = "--no-deps", "--no-compile", "--target", folder / "site"
    subprocess.run([*pip, "install", *options, wheel], check=True)
    return folder / "site"


@contextmanager
def serving(site, home):
    """Run the installed `ascviz lab`. Yields its log and Jupyter's record of the server."""
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("JUPYTER", "XDG"))
    }
    env |= {"HOME": str(home), "PYTHONPATH": str(site), "JUPYTER_RUNTIME_DIR": str(home)}
    command = [site / "bin/ascviz", "lab", "--no-browser", "--ip=127.0.0.1", "--port=0"]
    log, deadline = home / "log", time.monotonic() + 90
    with log.open("w") as file:
        server = subprocess.Popen(command, cwd=home, env=env, stdout=file, stderr=file)
    try:
        while "Use Control-C" not in log.read_text():
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield log.read_text(), json.loads((home / f"jpserver-{server.pid}.json").read_text())
    finally:
        server.terminate()
        server.wait()


@pytest.mark.slow
def test_lab_runs_from_a_wheel_and_opens_the_tour_behind_a_token(tmp_path):
    site, home = install_wheel(tmp_path), tmp_path / "home"
    home.mkdir()
    for name in ("widgets/base/canvas.js", "widgets/base/views.css", "py.typed", "__init__.pyi"):
        assert (site / "ascviz" / name).is_file()
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with serving(site, home) as (log, server):
        assert f"/lab/tree/{lab.TOUR}?token={server['token']}" in log
        assert len(server["token"]) >= 32
        tour = f"{server['url']}api/contents/{lab.TOUR}"
        with pytest.raises(urllib.error.HTTPError, match="403"):
            fetch(tour)
        with fetch(f"{tour}?token={server['token']}") as reply:
            assert json.load(reply)["content"]["cells"][0]["source"] == "From the wheel"
    assert (home / "ascviz-notebooks" / lab.TOUR).is_file()


def test_a_named_notebook_is_opened_from_the_working_folder(cli, checkout):
    Path("notebooks/06-porting.ipynb").write_text("six")
    for word in ("06-porting.ipynb", "ascviz-notebooks/06-porting.ipynb"):
        checkout.clear()
        assert cli(f"lab {word} --port 9000").code == 0
        assert "--LabApp.default_url=/lab/tree/06-porting.ipynb" in checkout
        assert word not in checkout
    assert "06-porting.ipynb" in cli("lab 07.ipynb").err
    assert "--dir" in cli("lab notebooks/06-porting.ipynb").err
