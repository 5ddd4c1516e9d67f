"""From text, a dict, words or a struct to Tilings. Files and encodings are not handled here."""

import difflib
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..errors import AscvizError, AscvizWarning, FileFormatError
from .assuming import complete
from .fields import CONTEXT, FIELDS, VENDOR_NAMES
from .record import Tiling
from .structs import find_in_bytes, find_in_words
from .text import REQUIRED, Fields, field_name, find_in_text, with_k
from .values import field_value


def tilings_in(source: object, **context: Any) -> list[Tiling]:
    """Every different tiling in text, a dict, int32 words or a struct's bytes, in order.

    Tilings that are cut off before their base block are left out, with a warning.

    Args:
        **context: The chip, types and layouts. Each outranks what the source says, unless None.
    """
    if unknown := set(context) - set(CONTEXT):
        raise AscvizError(f"{unknown.pop()}= is not known. Choose from {', '.join(CONTEXT)}.")
    given = {name: value for name, value in context.items() if value is not None}
    whole: dict[str, Fields] = {}
    lacking = []
    for fields in _find(source, given):
        if missing := [VENDOR_NAMES[name] for name in REQUIRED if name not in fields]:
            lacking.append(", ".join(missing))
        else:
            whole.setdefault(repr(fields), fields | given)
    if lacking:
        lacks = min(lacking, key=len)
        if not whole:
            raise FileFormatError(f"The tiling lacks {lacks}. Is it cut off?")
        warnings.warn(
            f"Left out {len(lacking)} incomplete tiling(s). One lacks {lacks}.",
            AscvizWarning,
            stacklevel=5,
        )
    read = ({name: field_value(name, x) for name, x in each.items()} for each in whole.values())
    return list(dict.fromkeys(complete(Tiling, fields) for fields in read))


def _find(source: object, given: Fields) -> list[Fields]:
    if isinstance(source, Mapping):
        fields = {_known(name): value for name, value in source.items()}
        return [with_k(fields)]
    if isinstance(source, str):
        return find_in_text(source, given)
    if isinstance(source, bytes):
        return find_in_bytes(source)
    with suppress(ValueError):
        source = np.asarray(source) if isinstance(source, list | tuple) else source
    if isinstance(source, np.ndarray) and source.ndim == 1 and source.dtype.kind in "iu":
        return find_in_words(source)
    raise FileFormatError(
        f"A tiling is text, bytes, a dict or a flat list of int32 words, not this "
        f"{type(source).__name__}."
    )


def _known(name: object) -> str:
    found = field_name(name)
    if found is None:
        close = difflib.get_close_matches(str(name), [*FIELDS, *CONTEXT], 1)
        advice = f"Did you mean {close[0]}?" if close else "Leave it out."
        raise FileFormatError(f"{name!r} is not a TCubeTiling field. {advice}")
    return found
