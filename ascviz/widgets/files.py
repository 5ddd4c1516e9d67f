"""`av.explore(path)`: the view for whatever a file or a folder holds."""

from pathlib import PurePath
from typing import Any

from ..errors import FileFormatError
from ..files import Source, content_of
from ..saving import load
from ..studies.probe import read_probe
from ..verdicts.diagnose import holds_matmul
from .base import View, open_view, view_of
from .diagnosis import DiagnosisView
from .dump import DumpView
from .explorer import explore
from .msprobe import MsprobeView
from .tiling import GivenTilingView


@view_of.register
def _(path: str | PurePath, **options: Any) -> View:
    source = Source.at(path)
    if source.is_folder and holds_matmul(path):
        return open_view(DiagnosisView, folder=path, **options)
    # Raw bytes count as a tensor, whose type the view asks for.
    content = content_of(source, **{"dtype": None} | options)
    if content == "msprobe":
        return open_view(MsprobeView, folder=path, **options)
    if content == "probe":
        return view_of(read_probe(source), **options)
    if content == "finding":
        reopened: View = explore(load(source, rerun=options.pop("rerun", None)), **options)
        return reopened
    view = open_view(GivenTilingView if content == "tiling" else DumpView, path, **options)
    if view.result is None and not view.panel.wanted:
        # No control can help, so the file is not what it seemed.
        message = view.error
        view.close()
        raise FileFormatError(message)
    return view
