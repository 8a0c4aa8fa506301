"""The values of a gain for a surrogate to learn from, each with its standard error."""

from typing import Protocol, runtime_checkable

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction

from activesindy.data.arrays import Floats


@runtime_checkable
class MonteCarlo(Protocol):
    """A gain that is a weighted mean over draws, which are the same for every design."""

    @property
    def weights(self) -> Floats:
        """(n_draws,), adding up to 1."""

    def samples(self, points: Floats) -> Floats:
        """(batch, n_draws): the gain of each draw at points (batch, q, dimension)."""


class Evaluator:
    """Scores designs. What a draw adds to all designs alike cannot change their order, and is not counted as error."""

    def __init__(self, gain: AcquisitionFunction) -> None:
        self._gain = gain
        self._common: Floats | None = None

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        """The gains (n,) at points (n, dimension), and their errors (n,) against the mean of the first batch."""
        if not isinstance(self._gain, MonteCarlo):
            with torch.no_grad():
                return self._gain(torch.tensor(points)[:, None]).numpy(), np.zeros(len(points))
        samples, weights = self._gain.samples(points[:, None]), self._gain.weights
        if self._common is None:
            self._common = samples.mean(axis=0)
        own = samples - self._common
        return samples @ weights, np.sqrt((own - (own @ weights)[:, None]) ** 2 @ weights**2)
