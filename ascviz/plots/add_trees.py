"""Two trees of adds side by side, with the place where they part."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from ..render import Axis, Layer, Line, Panel, Points, Style, style
from ..schedule import Leaf, Partial, Sum
from ..wording import counted

MAX_BRANCHES = 16
_SHARED = Style(style.BLUE, "the same in both")
_OWN = Style(style.ORANGE, "only in this one", width=2.5)
_PARTING = Style(style.RED, "where they part", width=2.5)


@dataclass(frozen=True, eq=False)
class _Add:
    """An add of two values or, with no terms, a leaf. Equal `identity` means equal bits."""

    identity: int
    first: int
    last: int
    count: int
    terms: tuple["_Add", ...] = ()
    label: str = ""


def tree_panels(trees: dict[str, Sum], index: str) -> list[Panel]:
    """A panel for each of one or two trees, by title. `index` is what their leaves count."""
    identities: dict[object, int] = {}
    roots = [_as_adds(tree, identities) for tree in trees.values()]
    shared = set.intersection(*({add.identity for add in _every_add(root)} for root in roots))
    return [_panel(title, root, shared, index) for title, root in zip(trees, roots, strict=True)]


def _as_adds(total: Sum, identities: dict[object, int]) -> _Add:
    def identity(key: object) -> int:
        return identities.setdefault(key, len(identities))

    if isinstance(total, Leaf):
        return _Add(identity(total.order), total.index, total.index, 1, label=str(total.index))
    if isinstance(total, Partial):
        ends = [end for run in total.runs for end in (run[0], run[-1])]
        label = ", ".join(f"{run[0]} to {run[-1]}" for run in total.runs[:2])
        return _Add(identity(total.order), min(ends), max(ends), len(total), label=label)

    def added(left: _Add, right: _Add) -> _Add:
        # A single add commutes.
        key = frozenset((left.identity, right.identity)), total.dtype
        first, last = min(left.first, right.first), max(left.last, right.last)
        count = left.count + right.count
        label = f"{first} to {last}"
        if count < last - first + 1:
            label = f"{count} of {label}"
        return _Add(identity(key), first, last, count, (left, right), label)

    return reduce(added, (_as_adds(term, identities) for term in total.terms))


def _every_add(root: _Add) -> Iterator[_Add]:
    pending = [root]
    while pending:
        yield (add := pending.pop())
        pending += add.terms


def _branches(root: _Add, shared: set[int]) -> list[_Add]:
    """The subtrees that are drawn as one line each. What differs is opened first."""
    branches = [root]
    while len(branches) < MAX_BRANCHES and (closed := [x for x in branches if x.terms]):
        chosen = max(closed, key=lambda add: (add.identity not in shared, add.count))
        place = branches.index(chosen)
        branches[place : place + 1] = chosen.terms
    return branches


def _panel(title: str, root: _Add, shared: set[int], index: str) -> Panel:
    branches = _branches(root, shared)
    lines: dict[bool, list[tuple[float, float]]] = {True: [], False: []}
    partings: list[tuple[float, float]] = []
    gap = float("nan"), float("nan")

    def drawn(add: _Add) -> tuple[float, float]:
        """Draws a subtree, and returns where its value stands."""
        is_shared = add.identity in shared
        if add in branches:
            x, y = 0.0, branches.index(add) + 0.5
            lines[is_shared] += [(-0.5, y), (x, y), gap]
        else:
            (x0, y0), (x1, y1) = map(drawn, add.terms)
            x, y = max(x0, x1) + 1, (y0 + y1) / 2
            lines[is_shared] += [(x0, y0), (x, y0), (x, y1), (x1, y1), gap]
        if not is_shared:
            partings.append((x, y))
        return x, y

    depth, middle = drawn(root)
    lines[root.identity in shared] += [(depth, middle), (depth + 0.5, middle)]
    layers: list[Layer] = [
        Line([x for x, _ in points], [y for _, y in points], _SHARED if is_shared else _OWN)
        for is_shared, points in lines.items()
        if points
    ]
    if partings:
        x, y = min(partings)
        layers.append(Points([x], [y], _PARTING, size=13, fill=False))
    ticks = {place + 0.5: add.label for place, add in enumerate(branches)}
    steps = {step: str(step) for step in range(int(depth) + 1)}
    return Panel(
        f"{title}: {counted(root.count, 'term')}",
        Axis("adds, one after another", (-0.5, depth + 0.5), ticks=steps),
        Axis(index, (0, len(branches)), index=True, ticks=ticks),
        layers,
        key=f"tree of {title}",
        height=max(110, 13 * len(branches)),
    )
