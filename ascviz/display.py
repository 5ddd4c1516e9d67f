"""Showing any result in a notebook as its verdict and its picture."""

import sys
from typing import Any

# By name, so that importing ascviz loads neither these modules nor matplotlib.
_SHOWN = (("ascviz.result", "Result"), ("ascviz.schedule.model", "Schedule"))


def register() -> None:
    """Link results to their pictures, if this is running under IPython."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    if shell:
        for module, name in _SHOWN:
            shell.display_formatter.ipython_display_formatter.for_type_by_name(module, name, _show)


def _show(result: Any) -> None:
    from IPython.display import display

    from .plots import picture_with_banner
    from .render import notebook_outputs

    for data, metadata in notebook_outputs(picture_with_banner(result)):
        if data:
            display(data, metadata=metadata, raw=True)
