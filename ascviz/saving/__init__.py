"""Findings that last: any result as a file that opens again, or as a page.

A file holds only what is public: the call with its arguments, and what the result said and
showed. So our classes can change, and no result needs code of its own here.
"""

from .capturing import Command, save
from .loading import load
from .page import page, report_of
from .saved import SavedResult, SavedVerdict

__all__ = ["Command", "SavedResult", "SavedVerdict", "load", "page", "report_of", "save"]
