from .formats import LayerFormat as LayerFormat
from .report import Simulation as Simulation
from .simulation import simulate as simulate
