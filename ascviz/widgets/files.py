"""`av.explore(path)`: the view for whatever a file holds."""

from pathlib import PurePath
from typing import Any

from ..files import Source, content_of, read_any
from .explorer import view_of
from .view import View


@view_of.register
def _(path: str | PurePath, **options: Any) -> View:
    source = Source.at(path)
    if content_of(source, **options) == "probe":
        from ..studies.probe import read_probe

        return view_of(read_probe(source), **options)
    found, options = read_any(source, **options)
    return view_of(found, **options)
