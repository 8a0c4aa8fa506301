"""How far data lie from what a model expects."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Surprise:
    """A χ² test of one run against a model."""

    chi2: float
    dof: int
    p_value: float
