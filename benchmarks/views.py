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
from ascviz.widgets.problem import DEFAULTS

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

# Move a slider or a number box by one step, and wait for the frame that follows the new picture.
TIME_ONE_MOVE = """(output, [handle, key]) => new Promise(resolve => {
    const start = performance.now();
    const done = () => {
        frames.disconnect();
        requestAnimationFrame(() => resolve(performance.now() - start));
    };
    const frames = new MutationObserver(done);
    frames.observe(output, {subtree: true, attributeFilter: ["data-frames"]});
    output.querySelector(".widget-image")?.addEventListener("load", done, {once: true});
    if (handle.type === "number") {
        handle.stepUp(key === "ArrowLeft" ? -1 : 1);
        handle.dispatchEvent(new Event("change", {bubbles: true}));
    } else handle.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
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


def _slider_ms(notebook, output, label: str, moves: int = MOVES) -> float:
    return _median_ms(notebook, output, notebook.slider(output, label).element_handle(), moves)


def _median_ms(notebook, output, handle, moves: int = MOVES) -> float:
    """The median over moves up and down. Every move is simulated afresh."""
    times = []
    for move in range(moves + 1):
        key = "ArrowLeft" if move % 2 else "ArrowRight"
        times.append(output.evaluate(TIME_ONE_MOVE, [handle, key]))
        notebook.page.wait_for_timeout(60)
    return statistics.median(times[1:])


def run() -> Iterator[Row]:
    yield from _start_up()
    if not find_chromium():
        print("No Chromium, so the sliders are not timed.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as folder, start_lab(folder) as lab, lab.notebook() as book:
        output = book.show(EXPLORER)
        for tab, labels in {
            "tiling": ["M"],
            "occupancy": ["M"],
            "variance": ["K slices", "M", "K"],
            "consistency": ["K slices", "M", "K"],
        }.items():
            for label in labels:
                book.value(f"x.problem.set(**DEFAULTS) or x[{tab!r}].error")
                book.settle()
                case = f"Slider to pixels, {tab}, {label}, from the defaults"
                yield Row(case, _slider_ms(book, output, label), "ms", at_most=100)

        book.value("x['dump'].error")
        book.settle()
        record = output.get_by_label("Record", exact=True).element_handle()
        yield Row("Record box to pixels, dump", _median_ms(book, output, record), "ms", at_most=100)

        ours = _slider_ms(book, book.show(f"x.close()\n{HEATMAPS}\nOurs()"), "Matrix")
        theirs = _slider_ms(book, book.run("theirs()"), "Matrix", moves=4)
        yield Row("Slider to pixels, 4096 x 4096 heatmap", ours, "ms")
        yield Row("The same, against a matplotlib redraw", ours / theirs, "x the time", at_most=0.5)
