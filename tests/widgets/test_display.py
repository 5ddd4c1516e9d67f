import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.slow


def test_importing_ascviz_loads_no_drawing_code():
    code = "import sys, ascviz; print({'matplotlib', 'ipywidgets', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_results_schedules_and_views_leave_pictures_in_a_notebook():
    sources = [
        "import ascviz as av, numpy as np\nx = np.ones((4, 4), np.float16)\nav.trace(x, x)",
        "av.Schedule(4, 4, 4, [av.Block(range(4), range(4), av.Partial(range(4)))])",
        "av.explore(x, x, tab='variance')",
        "from ascviz.result import Result\nclass Mine(Result): summary = '<b>$x$</b>'\nMine()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, timeout=120, store_widget_state=False).execute()
    trace, schedule, view, mine = (
        [output.data for output in cell.outputs] for cell in notebook.cells
    )
    assert trace[0]["text/plain"].startswith("C[0, 0] is 4 after")
    assert "application/vnd.jupyter.widget-view+json" in view[0]
    assert all("image/png" in outputs[1] for outputs in (trace, schedule, view[1:]))
    assert "<table" in trace[2]["text/html"]
    assert ["&lt;b&gt;$x$" in output["text/html"] for output in mine] == [True]
