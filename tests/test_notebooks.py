"""The tutorials: what is committed, what they do when run, and their exercises."""

import base64
import importlib.util
import io
import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell
from PIL import Image

import ascviz as av
from ascviz import exercises
from ascviz.device import DataCopy, DataCopyPad
from scripts.refresh_notebooks import NOTEBOOKS, execute, outputs, stderr, tidy

MAX_BYTES = 450_000
REAL_LAYER = NOTEBOOKS[7]
WITH_TORCH = NOTEBOOKS[10:]
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def sources(notebook, kind):
    return [cell.source for cell in notebook.cells if cell.cell_type == kind]


def pictures(notebook):
    bundles = (output.get("data", {}) for output in outputs(notebook))
    return [bundle["image/png"] for bundle in bundles if "image/png" in bundle]


def printed(notebook):
    """Everything that the outputs say in words."""
    return [
        output.get("text") or output.data["text/plain"]
        for output in outputs(notebook)
        if "image/png" not in output.get("data", {})
    ]


def test_there_are_twelve_and_the_tour_links_to_the_rest():
    assert [path.name[:2] for path in NOTEBOOKS] == [f"{number:02}" for number in range(1, 13)]
    assert all(f"]({path.name})" in NOTEBOOKS[0].read_text("utf-8") for path in NOTEBOOKS[1:])


@each_notebook
def test_asks_a_question_and_ends_on_a_device(path):
    text = "\n".join(sources(read(path), "markdown"))
    headings = re.findall(r"^#+ .*", text, re.MULTILINE)
    assert headings[0].endswith("?")
    assert headings[-1] == "## On a device"
    assert "**Predict:**" in text
    assert "**Try:**" in text
    assert all(path.with_name(name).is_file() for name in re.findall(r"\]\((\S+\.ipynb)\)", text))


@each_notebook
def test_committed_file_is_small_and_shows_pictures(path):
    notebook, text = read(path), path.read_text("utf-8")
    nbformat.validate(notebook)
    assert path.stat().st_size < MAX_BYTES
    assert pictures(notebook)
    for png in pictures(notebook):
        assert len(Image.open(io.BytesIO(base64.b64decode(png))).getcolors()) > 16
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert stderr(notebook) == ""
    assert not re.search(r"vnd\.jupyter\.widget|iopub\.|\"ascviz\":|\"traceback\"", text)
    assert not re.search(r"/(home|root|tmp|Users)/", "".join(printed(notebook)))


@pytest.mark.slow
@each_notebook
def test_runs_and_says_what_is_committed(path):
    stored, fresh = read(path), tidy(execute(read(path)))
    if stderr(fresh).startswith("Missing: "):
        pytest.skip(stderr(fresh).splitlines()[0])
    assert stderr(fresh) == ""
    assert len(pictures(fresh)) == len(pictures(stored))
    # The prose quotes these. After a change, run scripts/refresh_notebooks.py and read it again.
    assert printed(fresh) == printed(stored)


@pytest.mark.slow
def test_real_layer_offline_says_what_is_missing(tmp_path):
    empty = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    notebook = execute(read(REAL_LAYER), HF_HUB_OFFLINE="1", **empty)
    missing, consequence = stderr(notebook).splitlines()
    assert re.match(r"Missing: model.safetensors .*all-MiniLM-L6-v2.* internet access", missing)
    assert "Random numbers stand in" in consequence
    assert len(pictures(notebook)) == len(pictures(read(REAL_LAYER)))


@pytest.mark.slow
@pytest.mark.parametrize("path", WITH_TORCH, ids=lambda path: path.stem)
def test_without_torch_it_says_so_and_ends(path):
    notebook = read(path)
    notebook.cells.insert(0, new_code_cell("import sys; sys.modules['torch'] = None"))
    missing, consequence = stderr(execute(notebook)).splitlines()
    assert missing.startswith("Missing: PyTorch")
    assert "will do nothing" in consequence
    assert "%pip install torch transformers" in "".join(sources(notebook, "markdown"))


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("transformers"), reason="Needs Transformers")
def test_a_model_offline_says_what_is_missing(tmp_path):
    empty = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    notebook = execute(read(WITH_TORCH[-1]), HF_HUB_OFFLINE="1", **empty)
    assert re.match(r"Missing: \S*SmolLM2.* internet access", stderr(notebook))


def test_the_diagnosis_takes_other_files_with_one_cell_changed(tmp_path):
    a, b = av.random_operand(80, 200), av.random_operand(200, 96, side="b")
    arrays = {"x1": a, "x2": b, "build1": av.matmul(a, b), "build2": av.matmul(a[:, :192], b[:192])}
    for name, array in arrays.items():
        array.tofile(tmp_path / f"{name}.bin")
    (tmp_path / "tiling.bin").write_bytes(av.plan(80, 96, 200).to_bytes())
    first, *rest = sources(read(NOTEBOOKS[6]), "code")
    for sample, own in {"96": "80", "128": "96", "4104": "200"}.items():
        first = first.replace(sample, own)
    names = {}
    exec(first.replace("av.exercises.two_builds()", repr(tmp_path.as_posix())), names)
    exec("\n".join(cell for cell in rest if "av.explore" not in cell), names)
    assert [each.cause for each in names["diagnoses"].values()] == [None, "k-tail"]


@pytest.mark.parametrize("path", NOTEBOOKS[1:5], ids=lambda path: path.stem)
def test_exercises_start_unsolved_and_the_printed_answers_solve_them(path):
    notebook = read(path)
    asked = set(re.findall(r"exercises\.(\w+)\(", "\n".join(sources(notebook, "code"))))
    assert len(asked) == 3
    assert sum(text.startswith(("Your turn.", "Not yet.")) for text in printed(notebook)) == 3

    (answers,) = re.findall(r"```python\n(.*?)```", sources(notebook, "markdown")[-1], re.DOTALL)
    assert set(re.findall(r"exercises\.(\w+)\(", answers)) == asked
    asserted = re.sub(r"(av\.exercises\..*?\))(  #.*)?$", r"assert \1.correct", answers, flags=re.M)
    assert asserted.count("assert ") >= 3
    exec(asserted, {"av": av})


def copier(copy, tail):
    def kernel(core, x, y):
        start, count = 32 * core.index, tail if core.index == 3 else 32
        tile = core.alloc("UB", 32, "half")
        copy(tile, x[start], count)
        copy(y[start], tile, count)

    return kernel


@pytest.mark.parametrize(
    ("name", "answer", "hint"),
    [
        ("tallest_block", [32], "so is 48"),
        ("tallest_block", [40], "multiple of 16"),
        ("tallest_block", [64], "24 more than M has"),
        ("tallest_block", ["48"], "whole number"),
        ("widest_double_block", [144], "so is 160"),
        ("widest_double_block", [170], "170 lies between 160 and 176"),
        ("widest_double_block", [176], "take 135,168 of L0C's 131,072"),
        ("fast_block", [128, 256], "50% of L0C, which leaves room for double buffering"),
        ("fast_block", [512, 256], "200% of L0C"),
        ("fast_block", [16, 4096], "too long"),
        ("fast_block", [256, 250], "baseN must be a multiple of 16"),
        ("order_matters", [1, 2, 3], "Every run gave 6.0"),
        ("order_matters", [1e6, 1, 1], "finite float16"),
        ("steady_type", ["float32"], "do not round at all"),
        ("fast_and_repeatable", [16, 0], "atomic adds"),
        ("fast_and_repeatable", [2, 0], "more K slices"),
        ("twin_row", [63], "as row 0 is"),
        ("twin_row", [64], "starts at k = 512"),
        ("lowest_levels", [1, 2, 2], "runs agree at level 0"),
        ("lowest_levels", [0, 1, 2], "rows give 8 results"),
        ("lowest_levels", [0, 2, 3], "batches agree at level 2"),
        ("invariant_kernel", [av.Kernel()], "K is not split"),
        ("invariant_kernel", [av.Kernel(split_k=4)], "fixed order"),
        ("invariant_kernel", [av.Kernel(split_k=2, k_shift=True)], "same order"),
        ("nz_index", [18 * 48 + 20], "is row 23, column 20"),
        ("fractals_that_fit", [64], "loses 1 of the 16"),
        ("fractals_that_fit", [62], "room for more"),
        ("safe_copy", [copier(DataCopy, 32)], "EZ9999: core 3 reads"),
        ("safe_copy", [copier(DataCopy, 16)], "The check passes, but"),
        ("safe_copy", [copier(DataCopy, 4)], "at 4 of 100 places"),
    ],
)
def test_a_wrong_answer_gets_its_own_hint(name, answer, hint):
    feedback = getattr(exercises, name)(*answer)
    assert feedback.correct is False
    assert feedback.outcome == "fail"
    assert hint in feedback.summary


def test_answers_that_are_not_printed_pass_too():
    assert exercises.order_matters(1000, -1000, 0.1).correct
    assert exercises.steady_type("int4").correct
    assert exercises.fast_and_repeatable(24, 1).correct
    assert exercises.twin_row(575).correct
    assert exercises.safe_copy(copier(DataCopyPad, 4)).correct


def test_half_an_answer_is_no_answer():
    assert exercises.fast_block(256, base_n=...).correct is None


def test_options_left_on_do_not_change_an_exercise():
    with av.acl.options(deterministic=3, cann9=True):
        assert exercises.steady_type("float16").correct is False
        assert exercises.twin_row(64).correct is False
        assert exercises.fractals_that_fit(63).correct
