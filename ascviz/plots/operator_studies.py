"""Any operator's variance or consistency: what moves, with the cure off and on, and why."""

from ..ops import OperatorConsistency, OperatorStudy, OperatorVariance
from ..render import Axis, Layer, Panel, Picture
from ..schedule import Determinism
from ..wording import counted
from .add_trees import tree_panels
from .dispatch import picture
from .levels import LEVEL_NAMES, picked, study_banner, ulp_map

_MAX_LABELS = 16


def without_and_with_cure(study: OperatorStudy) -> list[OperatorStudy]:
    """The study at a level where its results differ, if any, and at the level that stops that."""
    off = study if study.distinct > 1 else study.at_level(Determinism.OFF)
    if off.distinct == 1:
        return [study]
    on = off.at_level(off.cure or Determinism.BATCH_CONSISTENCY)
    return [off] if on is off else [off, on]


@picture.register
def operator_study_picture(
    result: OperatorStudy, at: tuple[int, int] | None = None, pool: str = "largest"
) -> Picture:
    """`at` is the place in the first map whose trees are drawn: by default, where it is widest."""
    studies = without_and_with_cure(result)
    at = studies[0].widest if at is None else at
    first, second = studies[0].pair(at)
    maps = [_map(study, key, at, pool) for study, key in zip(studies, ("off", "on"), strict=False)]
    one, other = first.recipe, second.recipe
    trees = {first.label: one.tree, second.label: other.tree}
    caption = "The ring marks the first step that only one of them takes."
    if one.tree == other.tree:
        trees = {f"{first.label} and {second.label}": one.tree}
        caption = "Both add in this order, so they agree."
        if one.text != other.text:
            caption = f"Both add in this order, but one {one.text} and the other {other.text}."
    return Picture(
        [maps, tree_panels(trees, one.index)],
        f"The trees show how the picked output is summed. {caption}",
        banner=study_banner(
            _cases(result), result.distinct, result.cure, result.context.kernel, result.summary
        ),
    )


def _cases(study: OperatorStudy) -> str:
    name, chip = study.operation.name, study.context.chip
    if isinstance(study, OperatorVariance):
        return f"{counted(study.runs, 'run')} of {name} on a simulated {chip}"
    assert isinstance(study, OperatorConsistency)
    return f"one {study.operation.row_name} of {name}, with {study.varied} varied,"


def _map(study: OperatorStudy, key: str, at: tuple[int, int], pool: str) -> Panel:
    layers: list[Layer]
    if isinstance(study, OperatorVariance):
        layers = [ulp_map(study.spread_ulp, "spread over the runs (ULP)", pool)]
        cases = Axis(study.operation.row_name)
    else:
        assert isinstance(study, OperatorConsistency)
        layers = [ulp_map(study.ulp, "distance from the first case (ULP)", pool)]
        labels = {place + 0.5: batch.label for place, batch in enumerate(study.batches)}
        is_listed = study.batches[0].watched == 1 and len(labels) <= _MAX_LABELS
        cases = Axis(study.varied, ticks=labels if is_listed else None)
    level = study.context.level
    return Panel(
        f"{LEVEL_NAMES[level]} (level {level:d}): {counted(study.distinct, 'result')}",
        Axis(f"output of the {study.operation.row_name}"),
        cases,
        [*layers, *picked([at[0]], at[1])],
        key=key,
        link="outputs",
        height=170,
    )
