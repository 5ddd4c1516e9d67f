"""`ascviz lab`: copy the notebooks to a working folder, and start JupyterLab there."""

import filecmp
import os
import shutil
from argparse import Namespace
from pathlib import Path
from urllib.parse import quote

from ..errors import AscvizError
from .terminal import show

TOUR = "01-tour.ipynb"
_PACKAGE = Path(__file__).resolve().parents[1]


def run(args: Namespace) -> None:
    folder = args.dir.resolve()
    try:
        kept = copy_notebooks(shipped_notebooks(), folder)
    except OSError as error:
        raise AscvizError(
            f"Cannot copy the notebooks to {folder}: {error.strerror}. Choose another with --dir."
        ) from error
    arguments = jupyter_arguments(folder, args.extra)
    show(f"The notebooks are in {folder}.")
    if kept:
        show(f"Kept your own {', '.join(kept)}. Delete or rename one to get a fresh copy.")

    from jupyterlab.labapp import LabApp

    LabApp.launch_instance(arguments)  # type: ignore[no-untyped-call]


def shipped_notebooks() -> Path:
    """The notebooks of the wheel, or of the checkout in an editable install."""
    for folder in (_PACKAGE / "notebooks", _PACKAGE.parent / "notebooks"):
        if (folder / TOUR).is_file():
            return folder
    raise AscvizError(f"The notebooks are missing from {_PACKAGE}. Install ascviz again.")


def copy_notebooks(source: Path, folder: Path) -> list[str]:
    """Copy the files that `folder` lacks. Returns the names of those that it has, changed."""
    kept = []
    for file in sorted(source.rglob("*")):
        name = file.relative_to(source)
        if not file.is_file() or any(part.startswith((".", "__")) for part in name.parts):
            continue
        target = folder / name
        if not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            # A copy that was cut short would otherwise be kept as the user's edit.
            draft = target.with_name(f".{target.name}.{os.getpid()}")
            shutil.copyfile(file, draft)
            draft.rename(target)
        elif not (target.is_file() and filecmp.cmp(file, target, shallow=False)):
            kept.append(str(name))
    return kept


def jupyter_arguments(folder: Path, extra: list[str]) -> list[str]:
    """Our settings and the user's. Jupyter refuses one that is given twice, so theirs wins."""
    notebooks = [word for word in extra if word.endswith(".ipynb") and not word.startswith("-")]
    extra = [word for word in extra if word not in notebooks]
    if len(notebooks) > 1:
        raise AscvizError("Name one notebook to start on. JupyterLab's file list has the others.")
    start = _notebook_in(folder, notebooks[0]) if notebooks else TOUR
    ours = {"root_dir": f"--ServerApp.root_dir={folder}"}
    ours["default_url"] = f"--LabApp.default_url=/lab/tree/{quote(start)}"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        ours["allow_root"] = "--allow-root"
    theirs = {word.partition("=")[0].rpartition(".")[2].lstrip("-") for word in extra}
    given = {name.replace("-", "_") for name in theirs}
    return [word for name, word in ours.items() if name not in given] + extra


def _notebook_in(folder: Path, word: str) -> str:
    """A notebook's path within the working folder, given that or a path from here."""
    found = [Path(os.path.abspath(x)) for x in (folder / word, word) if os.path.isfile(x)]
    if not found:
        names = ", ".join(sorted(path.name for path in folder.glob("*.ipynb")))
        raise AscvizError(f"There is no notebook {word}. {folder} has {names}.")
    if not found[0].is_relative_to(folder):
        raise AscvizError(f"{word} is outside {folder}. Add --dir {found[0].parent} to open it.")
    return found[0].relative_to(folder).as_posix()
