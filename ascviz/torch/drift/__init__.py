"""Why a model's output changes between runs or batch sizes. The results import without torch."""

from .result import ModelConsistency, ModelStudy, ModelVariance

__all__ = ["ModelConsistency", "ModelStudy", "ModelVariance"]
