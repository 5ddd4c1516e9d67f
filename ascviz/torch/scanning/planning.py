"""The cheapest mix of formats within a budget: chosen by the scan's figures, and then run."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np

from ...errors import Argument, AscvizError
from ...hardware import Array
from ...progress import track
from ...result import Result
from ...wording import counted
from ..formats import LayerFormat
from .effects import Effect

# The search keeps this many partial mixes, evenly spread over their costs.
_KEPT_MIXES = 4096
_MAX_RUNS = 7
# A mix that uses this share of the budget is not worth another run to better.
_ENOUGH, _AIM = 0.9, 0.97
# Nor is one whose cost is within this share of a mix that failed.
_SAME_COST = 0.003


class AccuracyBudget(NamedTuple):
    """The largest KL, and the least top-1 agreement and cosine. None sets no limit."""

    kl: float | None
    top1: float | None
    cosine: float | None

    def check(self, kinds: tuple[str, ...]) -> None:
        usual = Argument("kl", 0.01) if "logits" in kinds else Argument("cosine", 0.999)
        given = {name: value for name, value in self._asdict().items() if value is not None}
        if not given:
            raise AscvizError("Give a budget, such as ", usual, ".")
        for name, value in given.items():
            if ("embeddings" if name == "cosine" else "logits") not in kinds:
                raise AscvizError(
                    f"The model gives {kinds[0]}, which have no {name}. Give, say, ", usual, "."
                )
            top = math.inf if name == "kl" else 1
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not (is_number and 0 < value <= top and value < math.inf):
                most = "" if name == "kl" else " and at most 1"
                raise AscvizError(
                    Argument(name), f" must be a finite number above 0{most}, not {value!r:.40}."
                )

    def limit(self, kind: str) -> float | None:
        """Of `Effect.loss`."""
        return self.kl if kind == "logits" else self.cosine and 1 - self.cosine

    def used_by(self, effect: Effect) -> float:
        """The largest share of a limit that this takes, on the scale on which losses add up."""
        shares = []
        if self.kl is not None:
            shares.append(effect.kl / self.kl)
        if self.top1 is not None:
            shares.append(share(1 - effect.top1, 1 - self.top1) ** 2)
        if self.cosine is not None:
            shares.append(share(1 - effect.cosine, 1 - self.cosine))
        return max(shares)

    def __str__(self) -> str:
        words = "KL at most {:g}", "top-1 at least {:g}", "cosine at least {:.10g}"
        limits = zip(words, self, strict=True)
        return " and ".join(text.format(limit) for text, limit in limits if limit is not None)


def share(loss: float, allowed: float) -> float:
    if allowed:
        return loss / allowed
    return math.inf if loss else 0.0


class TriedMix(NamedTuple):
    """A mix that was run: its weights' bytes, and its measured effect."""

    size: float
    effect: Effect
    passed: bool


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Result, Mapping[str, "str | LayerFormat | None"]):
    """A format for each layer that is worth changing. Pass it as `simulate(formats=...)`.

    Attributes:
        formats: The same, as a dict.
        effect: Measured by simulating the whole mix on the scan's inputs, against the plain model.
        layers, choices: All the layers and formats that were scanned.
        size, own_size: Bytes of those layers' weights and scales, with the plan and without.
        trials: Each mix that was run.
        kind: "logits" or "embeddings": which the budget is mainly about.
        frontier: [2, mix]: the sizes of the best mixes, and the sums of their layers' losses.
        notes: The verifying run's what-ifs, such as a format that the chip lacks.
    """

    formats: dict[str, str | LayerFormat | None]
    effect: Effect
    budget: AccuracyBudget
    layers: tuple[str, ...]
    choices: tuple[str, ...]
    size: float
    own_size: float
    trials: tuple[TriedMix, ...]
    kind: str
    frontier: Array
    notes: tuple[str, ...]

    def __getitem__(self, layer: str) -> str | LayerFormat | None:
        return self.formats[layer]

    def __iter__(self) -> Iterator[str]:
        return iter(self.formats)

    def __len__(self) -> int:
        return len(self.formats)

    @property
    def kl(self) -> float:
        return self.effect.kl

    @property
    def top1(self) -> float:
        return self.effect.top1

    @property
    def cosine(self) -> float:
        return self.effect.cosine

    @property
    def kept(self) -> tuple[str, ...]:
        """The scanned layers that stay in their own type."""
        return tuple(layer for layer in self.layers if self.get(layer) is None)

    @property
    def summary(self) -> str:
        tally = Counter(str(format) for format in self.values() if format is not None)
        mix = [f"{name} in {counted(count, 'layer')}" for name, count in tally.most_common()]
        if self.kept:
            mix.append(f"{counted(len(self.kept), 'layer')} unchanged")
        said = (
            f"For {self.budget}: {', '.join(mix)}. The weights take {size_text(self.size)}, "
            f"{self.size / self.own_size:.0%} of {size_text(self.own_size)}.\n"
            f"Verified by simulating it on the scan's inputs: {self.effect}."
        )
        return "\n".join((said, *self.notes))

    def __repr__(self) -> str:
        return f"<Plan: {self.summary}>"


def size_text(size: float) -> str:
    power = min(int(math.log10(max(size, 1) * 1.0005)) // 3, 3)
    return f"{size / 1000**power:.3g} {('B', 'kB', 'MB', 'GB')[power]}"


class Frontier:
    """The mixes that no other beats in both cost and load, from the lightest to the cheapest.

    `costs` and `loads` are [layer, option], and add up over layers. An infinite load bars an
    option. It is exact until there are more such mixes than `_KEPT_MIXES`.
    """

    def __init__(self, costs: Array, loads: Array) -> None:
        self.costs, self.loads = np.zeros(1), np.zeros(1)
        self._options, self._steps = costs.shape[1], list[Array]()
        for own_costs, own_loads in zip(costs, loads, strict=True):
            cost = np.add.outer(self.costs, own_costs).ravel()
            load = np.add.outer(self.loads, own_loads).ravel()
            order = np.lexsort((cost, load))
            order = order[np.isfinite(load[order])]
            order = order[np.diff(np.minimum.accumulate(cost[order]), prepend=np.inf) < 0]
            if len(order) > _KEPT_MIXES:
                marks = np.linspace(-cost[order[0]], -cost[order[-1]], _KEPT_MIXES)
                order = order[np.unique(np.searchsorted(-cost[order], marks))]
            self.costs, self.loads = cost[order], load[order]
            self._steps.append(order.astype(np.int32))

    def mix(self, place: int) -> list[int]:
        """Each layer's option."""
        options = []
        for step in reversed(self._steps):
            place, option = divmod(int(step[place]), self._options)
            options.append(option)
        return options[::-1]


def search(frontier: Frontier, run: Callable[[int], float]) -> int | None:
    """The cheapest place found at which `run` uses at most 1 of the budget, as the loads predict.

    Each run corrects the prediction, since layers' errors do not quite add up.
    """
    loads, used = frontier.loads, dict[int, float]()
    passing, failing = -1, len(loads)
    for attempt in track(range(_MAX_RUNS), "Verifying"):
        low = (loads[passing], used[passing]) if passing >= 0 else (0.0, 0.0)
        if failing < len(loads) and math.isfinite(used[failing]):
            rise = (_AIM - low[1]) / (used[failing] - low[1])
            aim = low[0] + max(rise, 0.05) * (loads[failing] - low[0])
        elif failing < len(loads):
            aim = loads[(max(passing, 0) + failing) // 2]
        else:
            aim = _AIM * (share(low[0], low[1]) if passing >= 0 and low[0] else 1)
        place = int(np.clip(np.searchsorted(loads, aim, "right") - 1, passing + 1, failing - 1))
        # After three failures, see what the model does with nothing changed.
        place = 0 if attempt == 3 and passing < 0 else place
        used[place] = run(place)
        passing, failing = (place, failing) if used[place] <= 1 else (passing, place)
        if failing - passing == 1:
            break
        if passing >= 0:
            reachable = frontier.costs[min(failing, len(loads) - 1)]
            is_close = failing < len(loads) and reachable > frontier.costs[passing] * (
                1 - _SAME_COST
            )
            if is_close or used[passing] >= _ENOUGH:
                break
    return passing if passing >= 0 else None
