"""The views of an operator itself, and of its diagnosis."""

from typing import Any

import numpy as np

from ..errors import AscvizError
from ..ops import Operator, OperatorDiagnosis
from ..render import value_text
from .base import ResultView, Spot, View, view_of
from .consistency import ConsistencyView
from .variance import VarianceView


class OperatorDiagnosisView(ResultView):
    """Hover over an output for its value, its exact value and what rounding allows."""

    def hover(self, spot: Spot) -> str:
        result: OperatorDiagnosis = self.result
        if spot.panel.key != "error" or spot.index is None:
            return spot.text
        shape = result.score.shape
        place = spot.row * (shape[-1] if shape else 1) + spot.col
        at = tuple(map(int, np.unravel_index(place, shape)))
        if np.isnan(score := result.score[at]):
            return f"{list(at)} is absent"
        return (
            f"{list(at)}: {'suspect' if score > 1 else 'within rounding'}\n"
            f"output {value_text(result.actual[at])}\nexact {result.expected[at]:.9g}\n"
            f"{score:.3g} times what rounding allows"
        )


view_of.register(OperatorDiagnosis, OperatorDiagnosisView)


@view_of.register
def _(operator: Operator, **settings: Any) -> View:
    """`av.explore(av.ops.add_rms_norm)` opens on a case in which its bits change."""
    for kind in (ConsistencyView, VarianceView):
        if any(case.operator is operator for case in kind.cases.values()):
            return kind.of_operator(operator, **settings)
    raise AscvizError(
        f"{operator!r} has no case in which its bits change. Study a call of your own with its "
        ".variance, .row_consistency or .batch_consistency, and pass the result to av.explore."
    )
