"""What data say about the parameters. Trajectories, fields and streams all reduce to this one statistic."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.parameters import USUAL_PRIOR
from activesindy.equations.structure import Structure

PRIOR_WIDTH = 20.0
"""The prior standard deviation of a parameter, in units of its scale."""

MOST_INFORMATION = 1e10
"""Beyond this precision of a coefficient of typical size, rounding would decide between models."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A quadratic approximation of the likelihood: χ²(θ) = θᵀHθ − 2gᵀθ + constant.

    Attributes:
        information: H, (k, k): the Fisher information.
        vector: g, (k,).
        scale: (n_parameters,), their typical sizes. See `parameter_scale`.
        subset: (k,), the rising columns of θ that H and g are about, if not all. The others stay as they were.
        remoteness: The largest of `Structure.remote`. Terms that cancel make H sharp, however noisy the data are.
    """

    information: Floats
    vector: Floats
    scale: Floats
    subset: Ints | None = None
    remoteness: float = 1.0

    @property
    def columns(self) -> Ints:
        """(k,): those of θ that it is about."""
        return np.arange(len(self.scale)) if self.subset is None else self.subset

    def among(self, wanted: Mask) -> Ints:
        """Those of its `columns` that are `wanted` (n_parameters,)."""
        return self.columns[wanted[self.columns]]

    def tempered(self, factor: float) -> Self:
        """That of `factor` times fewer data, as when that many neighbouring residuals move together."""
        return replace(self, information=self.information / factor, vector=self.vector / factor)

    def resolvable(self) -> Self:
        """The same quadratic, tempered if it is sharper than float64 can compare."""
        sharpest = np.max(self.information.diagonal() * self.scale[self.columns] ** 2) / min(self.remoteness, 100) ** 2
        return self.tempered(sharpest / MOST_INFORMATION) if sharpest > MOST_INFORMATION else self

    def precision(self, columns: Ints) -> Floats:
        """The posterior precision (k, k) of the parameters in `columns` (k,), each in units of its scale."""
        scale, places = self.scale[columns], self._places(columns)
        scaled = self.information[np.ix_(places, places)] * np.outer(scale, scale)
        return scaled + np.eye(len(columns)) / PRIOR_WIDTH**2

    def gradient(self, values: Floats, columns: Ints) -> Floats:
        """(k,): half the downhill slope of χ² at θ (n_parameters,), by the parameters in `columns` (k,)."""
        return (self.vector - self.information @ values[self.columns])[self._places(columns)]

    def _places(self, columns: Ints) -> Ints:
        assert self.subset is None or np.isin(columns, self.subset).all()
        return columns if self.subset is None else self.subset.searchsorted(columns)


def parameter_scale(structure: Structure, coefficients: Floats, values: Floats | float = 0.0) -> Floats:
    """(n_parameters,), given the `coefficient_scale`. That of a constant follows from its prior.

    A rate constant has that of the species which it moves most. Opposed reactions may be far faster than any net
    change, so it is also no less than its value in θ. That makes its prior even in the log from there up.
    """
    # However flat a prior is, the range bounds the posterior.
    widths = np.minimum(structure.coordinates(structure.priors[1]), USUAL_PRIOR[1])
    scale = np.abs(structure.by_term(coefficients, widths / PRIOR_WIDTH))
    if not structure.network:
        return scale
    columns, states, weights = structure.entries
    np.minimum.at(scale, columns, coefficients[states, structure.rate[columns]] / np.abs(weights))
    return np.maximum(scale, values * ~structure.is_constant)


def coefficient_scale(slope: Floats, mean: Floats, deviation: Floats) -> Floats:
    """The size (n_states, n_terms) at which each term alone would drive each state. It follows any change of units.

    Args:
        slope: (n_states,), the root mean square of each left-hand side.
        mean: (n_terms,), the mean of each term over the data.
        deviation: (n_terms,), its standard deviation.
    """
    varies = deviation > 1e-9 * np.abs(mean)
    # A term that never varies may have to cancel the offset of another, as in k·(300 − T).
    offset = np.max(np.abs(mean[varies]) / deviation[varies], initial=1.0)
    size = np.where(varies, deviation, np.abs(mean) / offset)
    return np.outer(np.where(slope > 0, slope, 1.0), 1 / np.where(size > 0, size, 1.0))
