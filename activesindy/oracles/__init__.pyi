from .command import Command as Command
from .fmu import FMU as FMU
from .noise import Noisy as Noisy
from .noise import Uniform as Uniform
from .sbml import SBML as SBML
from .simulator import Simulator as Simulator

# The API reference shows these.
__all__ = ["FMU", "SBML", "Command", "Noisy", "Simulator", "Uniform"]
