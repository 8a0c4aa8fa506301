"""The likelihood of free runs alone, for equations that are known to fall short."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.likelihood.protocol import Linearised, Residuals
from activesindy.likelihood.trajectories.likelihood import NO_COLUMNS, LinearisedRuns, TrajectoryLikelihood
from activesindy.likelihood.trajectories.linearisation import Linearisation


@dataclass(frozen=True, eq=False)
class OutputError(TrajectoryLikelihood):
    """Each run is simulated afresh, and what it misses counts as white noise of a given size.

    A systematic error is no random forcing. Fitted as such, it gives a model that only predicts the next sample.
    """

    @classmethod
    def of(cls, likelihood: TrajectoryLikelihood) -> Self:
        own = likelihood.with_process_noise(False)
        return cls(**{each.name: getattr(own, each.name) for each in fields(own)})

    def with_noise(self, sensor: Floats) -> Self:
        """With this size (n_observables,) for the errors."""
        return replace(self, noise=replace(self.noise, sensor=sensor))

    def with_process_noise(self, present: bool) -> Self:
        return self

    def expand(self, values: Floats, columns: Ints = NO_COLUMNS) -> Linearisation:
        if (linear := self.shoot(values, columns)) is None:
            return replace(super().expand(values, columns), correction=np.inf)
        return replace(linear, noise=replace(linear.noise, sensor=self.noise.sensor))

    def linearise(self, values: Floats, columns: Ints) -> Linearised:
        linear = self.expand(values, columns)
        path = linear.intervals.arguments.reshape(len(self.series), -1)[:, : len(self.slope)]
        return LinearisedRuns(replace(self, states=path), linear)

    def residuals(self, values: Floats) -> Residuals:
        """They do move together, but the size of the noise allows for that."""
        return replace(super().residuals(values), autocorrelation_times=np.ones(len(self.spread)))
