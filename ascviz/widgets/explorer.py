"""`av.explore`: the five views as tabs, or the right view for one thing."""

import importlib
from typing import Any

import ipywidgets as ipw

from ..errors import check_choice
from ..plots import has_picture, picture
from .base import Problem, ResultView, View, controls, view_of
from .base.still import Still

# Each tab's title, module and class. A module is imported when its tab is first opened.
TABS = {
    "tiling": ("Tiling", "TilingView"),
    "occupancy": ("L0C occupancy", "OccupancyView"),
    "variance": ("Run-to-run variance", "VarianceView"),
    "consistency": ("Row consistency", "ConsistencyView"),
    "dump": ("Dumps", "DumpView"),
}


class Explorer:
    """The five views as tabs over one problem. `explorer["variance"]` opens and returns one.

    Attributes:
        problem: The shared settings. `explorer.problem.set(k=8192)` changes them.
        widget: The ipywidgets tabs, to place in a layout of your own.
    """

    def __init__(self, problem: Problem, tab: str = "tiling") -> None:
        self.problem = problem
        self._views: dict[str, View] = {}
        self._still = Still(lambda: self.view.canvas)
        self.widget = ipw.Tab(
            [ipw.Box() for _ in TABS],
            titles=[title for title, _ in TABS.values()],
            selected_index=list(TABS).index(tab),
        ).add_class("ascviz-tabs")
        self.widget.observe(self._open, "selected_index")
        self._open()

    @property
    def view(self) -> View:
        """The view in front."""
        return self._views[list(TABS)[self.widget.selected_index]]

    def __getitem__(self, tab: str) -> View:
        self.widget.selected_index = list(TABS).index(check_choice("tab", tab, TABS))
        return self.view

    def _open(self, _change: object = None) -> None:
        index = self.widget.selected_index
        tab = list(TABS)[index]
        for name, view in self._views.items():
            view.set_visible(name == tab)
        if tab not in self._views:
            module = importlib.import_module(f"{__package__}.{tab}")
            kind = getattr(module, TABS[tab][1])
            # Dumps come from files, and have nothing to do with the problem.
            view = self._views[tab] = kind() if tab == "dump" else kind(self.problem)
            view.still = self._still
            self.widget.children[index].children = [view.widget]

    def close(self) -> None:
        """Remove the tabs, and free their widgets and arrays."""
        while self._views:
            self._views.popitem()[1].close()
        controls.close_all(self.widget)
        self.widget.children = []
        self.problem.close()

    def _ipython_display_(self) -> None:
        self._still.display(self.widget)


def explore(x: object = None, b: object = None, /, kernel: object = None, **settings: Any) -> Any:
    """Open live views in a notebook.

    - `explore()` gives the five views as tabs over one problem. Keywords set its start: chip,
      dtype, out_dtype, m, n, k, data, seed, schedule, split_k, cores, k_shift, base_m, base_n,
      base_k, db_l0c and bias. `tab` is "tiling", "occupancy", "variance", "consistency" or
      "dump".
    - `explore(a, b)` does the same with your own operands, and `explore(a, b, kernel)` starts
      from your own Kernel, Tiling or Schedule. `kernel=` also works without operands.
    - `explore(x)` opens the view for a result, a Schedule, an array, an operator, or the path of
      a file or folder. `explore(av.compare)` and `explore(av.diagnose)` ask for your files.

    In any picture: hover for exact values, drag or Ctrl+scroll to zoom, and click an output
    element for its trace. A view has `.result`, `.figure()`, `.code()` and `.close()`.
    """
    if x is not None and b is None and kernel is None:
        if view_of.knows(x) or not has_picture(x):
            return view_of(x, **settings)
        picture(x, **settings)  # A wrong option raises, since no control could mend it.
        return ResultView(x, **settings)
    tab = check_choice("tab", settings.pop("tab", "tiling"), TABS)
    operands = {} if x is None and b is None else {"a": x, "b": b}
    return Explorer(Problem(kernel=kernel, **operands | settings), tab)
