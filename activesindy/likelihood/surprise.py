"""How far data lie from what a model expects."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Surprise:
    """A χ² test of one run against a model."""

    chi2: float
    dof: int
    p_value: float

    @property
    def ratio(self) -> float:
        """χ² per degree of freedom, about 1 if the model is right."""
        return self.chi2 / max(self.dof, 1)
