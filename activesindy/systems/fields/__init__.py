"""Partial differential equations with known terms, solved on periodic grids."""

from activesindy.systems.fields.catalogue import kdv, kuramoto_sivashinsky, reaction_diffusion
from activesindy.systems.fields.system import FieldSystem, with_noise

__all__ = ["FieldSystem", "kdv", "kuramoto_sivashinsky", "reaction_diffusion", "with_noise"]
