"""Calibration: measure a device's arithmetic, to use in place of the assumed one."""

from .experiments import LOST_GAP, TOPICS
from .files import read_probe, write_probe
from .fitting import probe
from .result import Calibration, alternatives

__all__ = [
    "LOST_GAP",
    "TOPICS",
    "Calibration",
    "alternatives",
    "probe",
    "read_probe",
    "write_probe",
]
