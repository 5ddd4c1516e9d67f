"""Judging the calls in a dump that msprobe (mindstudio-probe) wrote. None of this needs torch."""

from .findings import CallVerdict
from .results import MsprobeComparison, MsprobeDiagnosis, MsprobeVerdict
from .study import diagnose

__all__ = ["CallVerdict", "MsprobeComparison", "MsprobeDiagnosis", "MsprobeVerdict", "diagnose"]
