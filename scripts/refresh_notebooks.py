"""Run the notebooks, and store their outputs in a form that is small and the same each time.

Usage: python scripts/refresh_notebooks.py [NOTEBOOK ...]. The default is all of them. One that
raises, or writes to standard error, is left as it was.
"""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError

NOTEBOOKS = sorted((Path(__file__).resolve().parents[1] / "notebooks").glob("*.ipynb"))
CELL_SECONDS = 180
METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
# Progress bars depend on the machine's speed, and the hub's notices on its cache.
QUIET = {"TQDM_DISABLE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_VERBOSITY": "error"}


def execute(notebook, **environment):
    """Run a notebook in an empty folder, replacing its outputs."""
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook,
            timeout=CELL_SECONDS,
            store_widget_state=False,
            record_timing=False,
            coalesce_streams=True,
        )
        return client.execute(cwd=folder, env=os.environ | QUIET | environment)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def stderr(notebook):
    return "".join(output.text for output in outputs(notebook) if output.get("name") == "stderr")


def tidy(notebook):
    """Drop what belongs to one run or one machine."""
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        if "outputs" in cell:
            # Slow work leaves an empty output where its progress was.
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    for output in outputs(notebook):
        # Its model has gone with the kernel, so JupyterLab would show an error in its place.
        output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
        # A random tag, by which a live view finds its outputs.
        output.get("metadata", {}).pop("ascviz", None)
    return notebook


def refresh(path):
    """Refresh one file. Returns what stopped that, or an empty string."""
    try:
        notebook = execute(nbformat.read(path, as_version=4))
    except (CellExecutionError, CellTimeoutError) as error:
        return str(error)
    if not (complaint := stderr(notebook)):
        nbformat.write(tidy(notebook), path)
    return complaint


def main():
    failed = False
    for path in [Path(name) for name in sys.argv[1:]] or NOTEBOOKS:
        if complaint := refresh(path):
            failed = True
            print(f"{path.name} is unchanged:\n{complaint}", file=sys.stderr)
        else:
            print(f"{path.name}: {path.stat().st_size / 1000:.0f} KB", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
