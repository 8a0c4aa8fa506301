"""Oracles: things that run an experiment and return its readings."""

from activesindy.oracles.command import Command
from activesindy.oracles.fmu import FMU
from activesindy.oracles.noise import Noisy, Uniform
from activesindy.oracles.sbml import SBML
from activesindy.oracles.simulator import Simulator

__all__ = ["FMU", "SBML", "Command", "Noisy", "Simulator", "Uniform"]
