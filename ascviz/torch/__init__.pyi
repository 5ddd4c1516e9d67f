from .drift import ModelConsistency as ModelConsistency
from .drift import ModelVariance as ModelVariance
from .drift.studies import batch_consistency as batch_consistency
from .drift.studies import variance as variance
from .formats import LayerFormat as LayerFormat
from .report import Simulation as Simulation
from .simulation import simulate as simulate
