"""Start-up times, and the time from a slider to new pixels in real JupyterLab."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from yardsticks.lab import find_chromium, start_lab

from .harness import Row

MOVES = 12

FIRST_PICTURE = "import ascviz as av; av.explore(tab={tab!r}).view.figure()._repr_png_()"

EXPLORER = """
import ascviz as av
from ascviz.widgets.base.problem import DEFAULTS

x = av.explore(); x
"""

# One slider, and the same two matrices, for our canvas and for matplotlib at its quickest:
# a figure that is reused, and sent to an Image widget.
HEATMAPS = """
import io, ipywidgets, numpy as np
from matplotlib.figure import Figure
from ascviz.plots import Axis, Heatmap, Panel, Picture, Scale
from ascviz.widgets import Given, View, controls

matrices = np.random.default_rng(0).standard_normal((2, 4096, 4096), np.float32)

class Ours(View):
    def __init__(self):
        self.which = controls.slider("Matrix", 0, 0, 1)
        super().__init__(own=[self.which])

    def call(self):
        heatmap = Heatmap(matrices[self.which.value], Scale("value"))
        return Given("picture", Picture([[Panel("", Axis(), Axis(), [heatmap], height=512)]]))

def theirs():
    figure, image = Figure((10, 5.9), dpi=100), ipywidgets.Image()
    shown = figure.add_axes((0.06, 0.07, 0.92, 0.87)).imshow(matrices[0], aspect="auto")
    which = ipywidgets.IntSlider(0, 0, 1, description="Matrix")

    def draw(_=None):
        shown.set_data(matrices[which.value])
        figure.savefig(file := io.BytesIO(), format="png")
        image.value = file.getvalue()

    which.observe(draw, "value")
    draw()
    return ipywidgets.VBox([which, image])
"""

# The other views: the code that shows each, and its controls that redraw a finished result.
FINISHED = """
import numpy as np
import ascviz as av

a, b = av.random_operand(512, 1024), av.random_operand(1024, 512, side="b")
actual = np.float16(av.matmul(a, b))
actual[128:256, :128] = 0
"""
OTHERS = {
    "compare, 512 x 512": (
        "av.explore(av.compare(actual, np.float64(a) @ np.float64(b)))",
        ["Standard", "Show"],
    ),
    "diagnosis, 512 x 512": ("av.explore(av.diagnose(a, b, actual))", ["Pixel shows"]),
    "variance, 512 x 512": (
        "av.explore(av.variance(a, b, av.Kernel(split_k=4), runs=8))",
        ["Pixel shows"],
    ),
    "trace": ("av.explore(av.trace(a, b), other=av.trace(a, b, av.Kernel(split_k=4)))", ["Step"]),
    "sweep": (
        "av.explore(av.sweep(a[:64], b[:, :64], dtype=['fp16', 'bf16', 'int8'], split_k=[1, 4]))",
        ["Standard", "Input"],
    ),
    "tiling": ("av.explore(av.plan(1000, 1000, 4096))", ["All steps", "Show"]),
    "dump": ("av.explore(tab='dump')", ["Core", "Layout"]),
}

# Move a control by one step, and wait for the frame that follows the new picture.
TIME_ONE_MOVE = """(output, [control, step]) => new Promise((resolve, reject) => {
    setTimeout(() => reject(Error("The picture did not change")), 30000);
    const start = performance.now();
    const done = () => {
        frames.disconnect();
        requestAnimationFrame(() => resolve(performance.now() - start));
    };
    const frames = new MutationObserver(done);
    frames.observe(output, {subtree: true, attributeFilter: ["data-frames"]});
    output.querySelector(".widget-image")?.addEventListener("load", done, {once: true});
    if (control.matches("select, input")) {
        control.matches("select") ? (control.selectedIndex += step) : control.stepUp(step);
        control.dispatchEvent(new Event("change", {bubbles: true}));
    } else {
        const key = step > 0 ? "ArrowRight" : "ArrowLeft";
        control.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    }
})"""


def _seconds(code: str, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | environment)
    return time.perf_counter() - start


def _start_up() -> Iterator[Row]:
    yield Row("import ascviz", _seconds("import ascviz"), "s", at_most=1)
    with tempfile.TemporaryDirectory() as cache:
        for tab, state, limit in (
            ("tiling", "empty", 10),
            ("variance", "empty", 10),
            ("variance", "warm", 3),
        ):
            seconds = _seconds(FIRST_PICTURE.format(tab=tab), NUMBA_CACHE_DIR=cache)
            yield Row(f"First picture, {tab}, {state} Numba cache", seconds, "s", at_most=limit)


def _median_ms(notebook, label: str, moves: int = MOVES) -> float:
    """The median over moves up and down. Every move is worked out afresh."""
    output = notebook.output
    for folded in output.locator(".ascviz-more:visible:not(.mod-active)").all():
        folded.click()
    notebook.settle()
    control = notebook.slider(output, label)
    control = (control if control.count() else notebook.control(label)).element_handle()
    is_at_end = control.get_attribute("aria-valuenow") == (
        control.get_attribute("aria-valuemax") or "none"
    )
    # A list's first option often stands for its second, and so draws the same picture.
    if control.evaluate("control => control.length > 2"):
        control.select_option(index=1)
        notebook.settle()
    times = []
    for move in range(moves + 1):
        times.append(output.evaluate(TIME_ONE_MOVE, [control, (-1) ** (move + is_at_end)]))
        notebook.page.wait_for_timeout(60)
    return statistics.median(times[1:])


def main_views(notebook) -> Iterator[Row]:
    notebook.show(EXPLORER)
    for tab, labels in {
        "tiling": ["M"],
        "occupancy": ["M"],
        "variance": ["K slices", "M", "K"],
        "consistency": ["K slices", "M", "K"],
        "dump": ["Record"],
    }.items():
        for label in labels:
            notebook.execute(f"x.problem.set(**DEFAULTS); x[{tab!r}]")
            notebook.settle()
            case = f"Control to pixels, {tab}, {label}, from the defaults"
            yield Row(case, _median_ms(notebook, label), "ms", at_most=60)
    notebook.execute("x.close()")


def other_views(notebook) -> Iterator[Row]:
    notebook.execute(FINISHED)
    for name, (code, labels) in OTHERS.items():
        notebook.show(code)
        for label in labels:
            case = f"Control to pixels, {name}, {label}"
            yield Row(case, _median_ms(notebook, label, MOVES // 2), "ms", at_most=100)


def against_matplotlib(notebook) -> Iterator[Row]:
    notebook.show(f"{HEATMAPS}\nOurs()")
    ours = _median_ms(notebook, "Matrix")
    notebook.run("theirs()").locator(".widget-image").wait_for()
    theirs = _median_ms(notebook, "Matrix", moves=4)
    yield Row("Slider to pixels, 4096 x 4096 heatmap", ours, "ms")
    yield Row("The same, against a matplotlib redraw", ours / theirs, "x the time", at_most=0.5)


def run() -> Iterator[Row]:
    yield from _start_up()
    if not find_chromium():
        print("No Chromium, so the controls are not timed.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as folder, start_lab(folder) as lab, lab.notebook() as book:
        for part in (main_views, other_views, against_matplotlib):
            yield from part(book)
