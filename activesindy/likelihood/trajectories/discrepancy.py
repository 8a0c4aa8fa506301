"""What the equations may lack: x′ = f + δ(x, u), with a Gaussian-process prior on δ (Kennedy and O'Hagan, 2001).

In a basis of cosines (Solin and Särkkä, 2020), δ is only more columns of the likelihood. It is a sum of functions of
one variable and of two, so the columns grow with the square of the dimension at most.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.likelihood.quadratic import PRIOR_WIDTH
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.term_sensitivities import TermSensitivities

ORDERS = 8
"""The most half waves along one variable."""
PAIRS = ((1, 1), (1, 2), (2, 1))
"""The half waves along each of two variables."""
CORNER = 2.5
"""The order beyond which the Matérn 3/2 spectrum falls off."""
MARGIN = 0.1
"""Cosines are flat at the ends of their interval, so it is wider than the range by this share on each side."""
MOST_COLUMNS = 300
"""With many states, the pairs and then the higher orders are dropped to stay near this."""
_ENTRIES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """The prior on δ. Each of its `size` weights is standard normal, and they lie equation by equation."""

    low: Floats  # (n_variables,), the lower end of the range of each state and input
    high: Floats  # (n_variables,), the upper end
    amplitude: Floats  # (n_states,), the standard deviation of δ; 0 for an equation that holds by definition

    @classmethod
    def over(cls, fitted: TrajectoryLikelihood, *elsewhere: Floats) -> Self:
        """As large as the rates of change, over the range of the data and of further variables (n, n_variables)."""
        variables = np.vstack([np.hstack([fitted.states, fitted.series.controls]), *elsewhere])
        amplitude = fitted.slope * (fitted.floor.process > 0)
        return cls(np.nanmin(variables, axis=0), np.nanmax(variables, axis=0), amplitude)

    @cached_property
    def orders(self) -> Ints:
        """(n_features, n_variables): the half waves of each feature along each variable. The first is constant."""
        axes = np.eye(len(self.low), dtype=np.int64)[self.high > self.low]
        room = MOST_COLUMNS // len(self.amplitude)
        highest = np.clip(room // max(len(axes), 1), 2, ORDERS)
        single = [np.zeros(len(self.low), np.int64), *(k * axis for axis in axes for k in range(1, highest + 1))]
        double = [j * one + k * other for one, other in combinations(axes, 2) for j, k in PAIRS]
        return np.array(single + double if len(single) + len(double) <= room else single)

    @property
    def size(self) -> int:
        return len(self.amplitude) * len(self.orders)

    def features(self, variables: Floats) -> Floats:
        """(..., n_features) at variables (..., n_variables). Their squares add up to about 1."""
        width = np.where(self.high > self.low, self.high - self.low, 1.0)
        share = np.clip(((variables - self.low) / width + MARGIN) / (1 + 2 * MARGIN), 0, 1)
        waves = np.empty((self.orders.max(initial=1) + 1, len(width), *share.shape[:-1]))
        waves[0], waves[1] = 1.0, np.moveaxis(np.cos(np.pi * share), -1, 0)
        for order in range(2, len(waves)):
            waves[order] = 2 * waves[1] * waves[order - 1] - waves[order - 2]
        features = np.empty((len(self.orders), *share.shape[:-1]))
        for feature, orders, deviation in zip(features, self.orders, self._deviations, strict=True):
            feature[...] = deviation
            for axis in np.flatnonzero(orders):
                feature *= waves[orders[axis], axis]
        return np.moveaxis(features, 0, -1)

    def regressors(self, sensitivities: TermSensitivities, directions: Floats | None = None) -> Floats:
        """(n_rows, n_observables, size): those of the weights, or (..., k) of k directions (size, k) among them."""
        features = self.features(sensitivities.variables)
        if directions is None:
            each = [sensitivities.regressors(size * features, state) for state, size in enumerate(self.amplitude)]
            return np.concatenate(each, axis=-1)
        blocks = directions.reshape(len(self.amplitude), len(self.orders), -1) * self.amplitude[:, None, None]
        terms = features.reshape(-1, len(self.orders)) @ np.hstack([*blocks])
        return sensitivities.joint_regressors(terms.reshape(*features.shape[:2], len(blocks), -1))

    def normal_equations(self, fitted: TrajectoryLikelihood, values: Floats, columns: Ints) -> tuple[Floats, Floats]:
        """The information (m, m) and the score (m,) of the parameters in `columns` and then of δ, about θ.

        All are in units of their prior deviation, so adding the identity gives the posterior precision.
        """
        size = len(columns) + self.size
        information, score = np.zeros((size, size)), np.zeros(size)
        pieces = np.array_split(np.arange(len(fitted.series)), 1 + fitted.states.size * size // _ENTRIES_AT_ONCE)
        for rows in pieces:
            part = fitted.on(rows) if len(pieces) > 1 else fitted
            own = self.regressors(part.term_sensitivities(values, linear := part.expand(values, columns)))
            table = np.concatenate([linear.exogenous * PRIOR_WIDTH * fitted.scale[columns], own], axis=-1)
            table = table.reshape(-1, size)
            information += table.T @ table
            score += linear.residuals.ravel() @ table
        return information, score

    @cached_property
    def _deviations(self) -> Floats:
        """(n_features,): the prior standard deviation of each."""
        variances = np.prod(1 + (self.orders / CORNER) ** 2, axis=1) ** -2.0
        mean_squares = 0.5 ** np.count_nonzero(self.orders, axis=1)
        return np.asarray(np.sqrt(variances / (variances @ mean_squares)))
