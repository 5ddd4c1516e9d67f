"""The number formats that a model's layers can be given, and which layer gets which."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from ..errors import Argument, AscvizError
from ..hardware import CHIPS, FORMATS, Chip, Format, FormatLike, get_chip, get_format

# Between them, these have a Cube for every format.
_LENDERS = ("910B", "950PR")


@dataclass(frozen=True)
class LayerFormat:
    """How a layer holds its weight and its input.

    Formats of 8 bits or fewer are rounded to nearest, with a scale for each output channel and one
    for each token, or MX's for each 32 values.

    Attributes:
        activations: None keeps the input in a 16-bit float.
        group: K indices of the weight that share a scale, if not all.
        chip: The chip whose Cube it stands for, if it does.
    """

    name: str
    weights: Format
    activations: Format | None
    group: int | None = None
    chip: Chip | None = None

    @property
    def activation_bits(self) -> int:
        return self.activations.bits if self.activations else 16

    def chip_for(self, wanted: Chip) -> Chip:
        """The chip that runs this format: the wanted one, if it can."""
        if self.chip is not None:
            return wanted if wanted.is_kirin else self.chip
        needed = (self.activations or FORMATS["float16"]).name
        return next(x for x in (wanted, *map(get_chip, _LENDERS)) if needed in x.arch.k_depth)

    def __str__(self) -> str:
        return self.name


_SAME_TYPE = {
    name: LayerFormat(name, FORMATS[name], FORMATS[name])
    for lender in _LENDERS
    for name in get_chip(lender).arch.k_depth
}
_MIXED = (
    LayerFormat("W8A16", FORMATS["int8"], None),
    LayerFormat("W4A16", FORMATS["int4"], None, group=128),
    LayerFormat("kirin", FORMATS["float16"], FORMATS["float16"], chip=CHIPS["Kirin9030"]),
)
LAYER_FORMATS = _SAME_TYPE | {each.name: each for each in _MIXED}
_SPELLINGS = {name.lower(): each for name, each in LAYER_FORMATS.items()} | {
    "w8a8": _SAME_TYPE["int8"],
    "w4a4": _SAME_TYPE["int4"],
}


def get_layer_format(spec: LayerFormat | FormatLike) -> LayerFormat:
    """The format of a name such as "W8A8", "W4A16", "fp8" or "kirin", in any case, or a dtype."""
    if isinstance(spec, LayerFormat):
        return spec
    try:
        return _SPELLINGS.get(str(spec).lower()) or _SAME_TYPE[get_format(spec).name]
    except (AscvizError, KeyError):
        raise AscvizError(
            f"{spec!r:.60} is not a format for a layer. Choose from W8A8, W4A4, "
            f"{', '.join(LAYER_FORMATS)}."
        ) from None


def check_formats(formats: object) -> dict[str, LayerFormat | None]:
    """`formats=` as a format for each name or pattern. None leaves a layer as it is."""
    if formats is None:
        return {}
    given: Mapping[Any, Any] = formats if isinstance(formats, Mapping) else {"*": formats}
    if isinstance(formats, list | tuple | set) or not all(isinstance(x, str) for x in given):
        raise AscvizError(
            Argument("formats"),
            " must be one format, or map layers' names and patterns to formats, as in "
            "{'*': 'W8A8', '*.down_proj': 'bf16'}.",
        )
    return {key: None if spec is None else get_layer_format(spec) for key, spec in given.items()}


class Patterns:
    """Names and shell patterns of modules. Of those that match a layer, the most exact counts.

    One that matches a container, which has no weight of its own, matches all that is inside it.
    """

    def __init__(self, patterns: Iterable[str], containers: Collection[str]) -> None:
        self._patterns, self._containers = dict.fromkeys(patterns), containers

    def matching(self, layer: str) -> list[str]:
        parts = layer.split(".")
        parents = (".".join(parts[:count]) for count in range(len(parts)))
        names = [layer, *(name for name in parents if name in self._containers)]
        return [x for x in self._patterns if x in names or any(_fits(name, x) for name in names)]

    def best(self, layer: str) -> str | None:
        """The layer's own name, else the match with the most letters, else the later one."""
        if layer in self._patterns:
            return layer
        return max(
            reversed(self.matching(layer)), key=lambda x: len(x.replace("*", "")), default=None
        )

    def check(self, argument: str, modules: Collection[str]) -> None:
        """Raise if one matches no module, as after a slip of the pen."""
        for pattern in self._patterns:
            if pattern not in modules and not any(_fits(name, pattern) for name in modules):
                near = [f"*.{pattern}"] if any(x.endswith(f".{pattern}") for x in modules) else []
                near = near or get_close_matches(pattern, modules, 1)
                raise AscvizError(
                    Argument(argument),
                    f" has {pattern!r}, which matches none of model.named_modules().",
                    f" Did you mean {near[0]!r}?" if near else "",
                )


def _fits(name: str, pattern: str) -> bool:
    return any(mark in pattern for mark in "*?[") and fnmatchcase(name, pattern)
