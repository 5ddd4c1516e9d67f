"""The result of `av.torch.scan`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...errors import Argument, AscvizError, check_int
from ...hardware import Array
from ...origin import recorded
from ...result import Result
from ...wording import counted, first_few
from ..formats import LayerFormat, Patterns, get_layer_format
from ..report import layer_text
from .effects import LOSS_NAMES, Effect
from .estimates import NOISE_FLOOR, Agreement
from .findings import ScanProgress
from .opening import LayerCall, worst_call
from .planning import AccuracyBudget, Frontier, Plan, TriedMix, search

if TYPE_CHECKING:
    from .subject import Subject

# Other inputs may well have values this many times as large.
LITTLE_HEADROOM = 4
AMPLE_HEADROOM = 1e9


class Cell(NamedTuple):
    """One layer in one format. See `Scan` and `Effect` for each field.

    Attributes:
        source: Of the effect: "direct", "estimate", "overflow", or "pending".
    """

    layer: str
    format: str
    error: float
    worst_token: int | None
    worst_token_error: float
    headroom: float
    tightest: str
    kl: float
    top1: float
    cosine: float
    source: str
    size: float

    @property
    def effect(self) -> Effect:
        return Effect(self.kl, self.top1, self.cosine)

    def __str__(self) -> str:
        name = f"{layer_text(self.layer)} in {self.format}"
        if math.isnan(self.error):
            return f"{name}: not measured."
        source = {"direct": " (run directly)", "estimate": " (estimated)"}.get(self.source, "")
        worst = f", and {self.worst_token_error:.2g} for token {self.worst_token}"
        room = f"Headroom {self.headroom:.3g}x, in its {self.tightest}"
        if self.headroom > AMPLE_HEADROOM:
            room = "Nothing comes near overflow"
        elif self.headroom < 1:
            room = f"Its {self.tightest} overflows, by {1 / self.headroom:.3g}x"
        return (
            f"{name}: {self.effect}{source}. Its own error is {self.error:.2g}"
            f"{'' if self.worst_token is None else worst}. {room}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Result):
    """What each format does to each layer, with every other layer left in float32.

    Arrays are [layer, format], and NaN where a figure is pending or does not apply.
    `scan[layer, format]` gives one `Cell`.

    Attributes:
        layers: Modules' names, in the order in which they first ran.
        kinds: "logits", "embeddings", or both for an output that does not say which it is.
        error: The relative RMS error of the layer's own output.
        token_errors: The same as [layer, format, token]. A batch's tokens follow one another. NaN
            marks padding, and tokens that the layer did not see.
        headroom: The factor by which values can grow before one overflows. Below 1, one does.
        tightest: What would overflow first, such as "float16 running sum".
        kl, top1, cosine: The `Effect` on the model's output. Estimates, except where `is_direct`.
        estimates: Of `loss()`, also where there was a direct run.
        sizes, own_sizes: Bytes of each layer's weights and scales, in each format and as it is.
        gaps: What is missing and why, or "" if the scan is complete.
    """

    model: str
    where: str
    layers: tuple[str, ...]
    formats: tuple[str, ...]
    kinds: tuple[str, ...]
    error: Array
    token_errors: Array
    headroom: Array
    tightest: tuple[tuple[str, ...], ...]
    kl: Array
    top1: Array
    cosine: Array
    is_direct: Array
    estimates: Array
    sizes: Array
    own_sizes: Array
    notes: tuple[str, ...]
    gaps: str
    _findings: ScanProgress
    _subject: "Subject | None"

    def __getstate__(self) -> dict[str, Any]:
        """Without the model. `scan(..., resume=this)` joins them again."""
        return vars(self) | {"_subject": None}

    def loss(self, kind: str | None = None) -> Array:
        """KL for logits, and 1 - cosine for embeddings. Overflow is infinite."""
        values = self.kl if (kind or self.kinds[0]) == "logits" else 1 - self.cosine
        return np.where(self.headroom < 1, np.inf, values)

    def within(self, budget: float, kind: str | None = None) -> Array:
        """For each format, the most layers whose losses add up to no more than this."""
        loss = self.loss(kind)
        order, fits = loss.argsort(0, kind="stable"), np.zeros(loss.shape, bool)
        np.put_along_axis(fits, order, np.take_along_axis(loss, order, 0).cumsum(0) <= budget, 0)
        return fits

    def column(self, format: object) -> int:
        """A format's index, by any of its names."""
        known = self._findings.formats
        wanted = known.get(str(format)) or get_layer_format(format)  # type: ignore[arg-type]
        if wanted not in known.values():
            raise AscvizError(f"This scan has {', '.join(self.formats)}, and not {format}.")
        return list(known.values()).index(wanted)

    @property
    def agreement(self) -> Agreement:
        """How well the estimates foretold this scan's direct runs."""
        return Agreement.of(self.estimates[self.is_direct], self.loss()[self.is_direct])

    def __getitem__(self, key: tuple[str, object]) -> Cell:
        if not isinstance(key, tuple) or len(key) != 2:
            raise AscvizError("Give a layer and a format, as in scan['lm_head', 'int8'].")
        return self.cell(*self._place(*key))

    def cell(self, row: int, col: int) -> Cell:
        """By the indices of its layer and format."""
        at, tokens = (row, col), self.token_errors[row, col]
        token = None if np.isnan(tokens).all() else int(np.nanargmax(tokens))
        effect = Effect(float(self.kl[at]), float(self.top1[at]), float(self.cosine[at]))
        if self.is_direct[at]:
            source = "direct"
        elif self.headroom[at] < 1:
            source = "overflow"
        else:
            source = "pending" if math.isnan(effect.loss(self.kinds[0])) else "estimate"
        return Cell(
            layer=self.layers[row],
            format=self.formats[col],
            error=float(self.error[at]),
            worst_token=token,
            worst_token_error=math.nan if token is None else float(tokens[token]),
            headroom=float(self.headroom[at]),
            tightest=self.tightest[row][col],
            source=source,
            size=float(self.sizes[at]),
            **effect._asdict(),
        )

    def rows(self) -> list[dict[str, Any]]:
        """Every cell as a dict, as `pandas.DataFrame` and `csv.DictWriter` take them."""
        return [self.cell(*at)._asdict() for at in np.ndindex(self.error.shape)]

    def worst(self, format: object = None, count: int = 5) -> list[Cell]:
        """The cells with the largest effect, of one format or of all."""
        loss = np.nan_to_num(self.loss(), nan=-1, posinf=np.inf)
        places = [divmod(int(x), len(self.formats)) for x in np.argsort(-loss, None, "stable")]
        if format is not None:
            wanted = self.column(format)
            places = [place for place in places if place[1] == wanted]
        return [self.cell(*place) for place in places[: check_int("count", count)]]

    def call(self, layer: str, format: object, token: int | None = None) -> LayerCall:
        """The layer's call on a token, with its input and the error of each output.

        It runs the model again. By default the token is the one with the largest error. Of several
        calls that saw it, such as its experts', this is the one that erred most.
        """
        row, col = self._place(layer, format)
        if token is None:
            token = self.cell(row, col).worst_token
        elif np.isnan(self.token_errors[row, col, self._token(token)]):
            raise AscvizError(
                f"{layer_text(layer)} has no error for token {token}: it did not see it."
            )
        subject, chosen = self._attached(), self._findings.formats[self.formats[col]]
        calls = subject.widened().record(layer.__eq__).calls[layer]
        return worst_call(layer, calls, self.formats[col], chosen, subject.settings, token)

    def verify(self, formats: object, /, *inputs: Any, **keywords: Any) -> Effect:
        """Simulate the model with a plan, or any `formats=`, and compare it with the plain model.

        Give other inputs than the scan's to see whether a plan holds for them too.
        """
        subject = self._attached()
        if inputs or keywords:
            subject = subject.on(inputs, keywords)
        return subject.simulated(subject.reference(), formats)[0]

    @recorded(".plan")
    def plan(
        self, *, kl: float | None = None, top1: float | None = None, cosine: float | None = None
    ) -> Plan:
        """The mix with the smallest weights that keeps the output within a budget.

        Mixes are ranked by the sum of their layers' effects, and a few are simulated whole. The
        plan is the cheapest that passed. No layer gets a format that overflows in it.

        Args:
            kl: The largest mean KL, in nats.
            top1: The least share of tokens that keep their largest logit.
            cosine: The least mean cosine of the embeddings.
        """
        budget = AccuracyBudget(kl, top1, cosine)
        budget.check(self.kinds)
        if self.gaps:
            raise AscvizError(f"A plan needs the whole scan. {self.gaps}")
        subject = self._attached()
        reference, layers = subject.reference(), np.arange(len(self.layers))
        kind = "embeddings" if kl is top1 is None else "logits"
        # Option 0 leaves a layer as it is.
        sizes = np.column_stack([self.own_sizes, self.sizes])
        loads, losses = (
            np.pad(x, ((0, 0), (1, 0))) for x in (self._loads(budget), self.loss(kind))
        )
        frontier = Frontier(sizes, loads)
        trials, notes = dict[int, TriedMix](), dict[int, tuple[str, ...]]()

        def run(place: int) -> float:
            effect, report = subject.simulated(reference, self._mix(frontier.mix(place)))
            notes[place] = report.notes
            used = budget.used_by(effect)
            trials[place] = TriedMix(float(frontier.costs[place]), effect, used <= 1)
            return used

        if (best := search(frontier, run)) is None:
            raise AscvizError(
                f"No mix meets {budget}. With no layer changed, simulating the model already gives "
                f"{trials[0].effect} against plain PyTorch. Allow more than that."
            )
        drawn = np.unique(np.linspace(0, len(frontier.costs) - 1, 200).astype(int))
        curve = frontier.costs[drawn], [losses[layers, frontier.mix(x)].sum() for x in drawn]
        return Plan(
            formats=self._mix(frontier.mix(best)),
            effect=trials[best].effect,
            budget=budget,
            layers=self.layers,
            choices=self.formats,
            size=trials[best].size,
            own_size=float(self.own_sizes.sum()),
            trials=tuple(trials.values()),
            kind=kind,
            frontier=np.array(curve),
            notes=notes[best],
        )

    @property
    def summary(self) -> str:
        tokens = counted(int((~np.isnan(self.token_errors)).any((0, 1)).sum()), "token")
        layers = counted(len(self.layers), "layer")
        said = [f"{self.model} on {self.where}: {layers}, one at a time, on {tokens}."]
        if not self.gaps:
            said += [self.by_format, self.sources]
        return "\n".join(filter(None, (*said, *self.notes, self.gaps)))

    @property
    def by_format(self) -> str:
        """A line on each format."""
        return "\n".join(map(self._about, range(len(self.formats))))

    @property
    def sources(self) -> str:
        """Which effects are estimates, and how far to trust them."""
        runs, agreement = int(self.is_direct.sum()), self.agreement
        if (self.is_direct | (self.headroom < 1)).all():
            return "Each layer's effect was measured by a direct run."
        if not agreement.runs:
            return "Effects are estimates, and no direct run has checked them."
        return f"Effects are estimates, except {runs:,} run directly. There they were {agreement}."

    def __repr__(self) -> str:
        formats, state = ", ".join(self.formats), ", incomplete" if self.gaps else ""
        return f"<Scan: {counted(len(self.layers), 'layer')} of {self.model} in {formats}{state}>"

    def _about(self, col: int) -> str:
        loss, room = self.loss()[:, col], self.headroom[:, col]
        finite = np.where(np.isfinite(loss), loss, 0)
        name = LOSS_NAMES[self.kinds[0]]
        said = []
        if (over := ~np.isfinite(loss)).any():
            said.append(f"overflows in {self._listed(np.flatnonzero(over))}")
        if (total := finite.sum()) > NOISE_FLOOR:
            whose = "the other layers'" if over.any() else "the layers'"
            worst = f"{finite.max() / total:.0%} of it in {self._listed([int(finite.argmax())])}"
            said.append(f"{whose} {name} adds up to {total:.2g}, {worst}")
        if 1 <= room.min() < LITTLE_HEADROOM:
            said.append(f"headroom is only {room.min():.2g}x in {self._listed([room.argmin()])}")
        return f"{self.formats[col]}: {'; '.join(said) or 'no effect'}."

    def _listed(self, rows: Iterable[Any]) -> str:
        return first_few([layer_text(self.layers[row]) for row in rows])

    def _loads(self, budget: AccuracyBudget) -> Array:
        """The share of the budget that each cell would take."""
        limits = [(kind, x) for kind in self.kinds if (x := budget.limit(kind)) is not None]
        if budget.top1 is not None:
            kls, flips = self._findings.flip_curve
            limits.append(("logits", float(np.interp(1 - budget.top1, flips, kls))))
        shares = [self.loss(kind) / max(limit, NOISE_FLOOR) for kind, limit in limits]
        return np.asarray(np.max(shares, 0))

    def _mix(self, options: list[int]) -> dict[str, str | LayerFormat | None]:
        formats = list(self._findings.spellings)
        mix: dict[str, str | LayerFormat | None]
        mix = {name: formats[x - 1] for name, x in zip(self.layers, options, strict=True) if x}
        # The name of a module with no weight of its own would also catch the layers inside it.
        containers = self._findings.containers
        caught = Patterns(containers.intersection(mix), containers)
        inside = (x for x in self._findings.all_layers if x not in mix and caught.matching(x))
        return mix | dict.fromkeys(inside)

    def _place(self, layer: str, format: object) -> tuple[int, int]:
        if layer not in self.layers:
            near = get_close_matches(str(layer), self.layers, 1)
            hint = f"Did you mean {near[0]!r}?" if near else "See its .layers."
            raise AscvizError(f"This scan has no layer {layer!r:.80}. {hint}")
        return self.layers.index(layer), self.column(format)

    def _token(self, token: int) -> int:
        return check_int("token", token, 0, self.token_errors.shape[2] - 1)

    def _attached(self) -> "Subject":
        if self._subject is None:
            raise AscvizError(
                "This scan was stored without its model. Call av.torch.scan as before, with it as ",
                Argument("resume"),
                ": nothing that it holds is measured again.",
            )
        return self._subject
