"""What every view is built from. Nothing here knows a particular view."""

from . import controls, roles
from .calls import Call, Evaluator, Expression, Given
from .file_box import FileBox
from .pointer import Hover, Spot
from .problem import Problem
from .registry import open_view, view_of
from .roles import Role
from .view import ResultView, View
from .wording import MissingInputError

__all__ = [
    "Call",
    "Evaluator",
    "Expression",
    "FileBox",
    "Given",
    "Hover",
    "MissingInputError",
    "Problem",
    "ResultView",
    "Role",
    "Spot",
    "View",
    "controls",
    "open_view",
    "roles",
    "view_of",
]
