"""Results as plain data that is valid JSON."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

#: The version of what results' `to_dict` gives.
DICT_VERSION = 1


def json_data_of(value: object) -> Any:
    """Dataclasses become dicts, ranges [start, stop], and inf and NaN text: JSON has neither."""
    if is_dataclass(value):
        return {field.name: json_data_of(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: json_data_of(item) for key, item in value.items()}
    if isinstance(value, range):
        return [value.start, value.stop]
    if isinstance(value, list | tuple):
        return [json_data_of(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
