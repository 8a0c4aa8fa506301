"""What one run says about a model, in a form that can be compared between runs."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.inference.model import Model
from activesindy.likelihood.gaussian import GaussianColumns

MOVE = 0.5
"""The prior standard deviation of a change or an outlier, as a share of each parameter."""
VAGUE = 10 * MOVE
"""The error of a parameter on which a run has no information, as a share of its size."""
MISFIT_ERROR = 0.6
"""By how much the log of the unexplained variance differs between ordinary runs."""


class Summary(NamedTuple):
    """A run's own `estimate` (k + 1,) with its `covariance` (k + 1, k + 1).

    It holds the shares by which the k common parameters differ from a model's, then the log of the variance that they
    leave unexplained, in units of the model's noise. A run that no parameters explain stands out in that last place.
    """

    estimate: Floats
    covariance: Floats

    @classmethod
    def of(cls, model: Model, information: Floats, score: Floats, dispersion: float) -> Self:
        """From a run's normal equations for the `common` columns and then its own, and its χ² per degree of freedom."""
        if not np.isfinite(information.sum() + score.sum() + dispersion):
            return cls.of(model, np.zeros_like(information), np.zeros_like(score), 1e6)
        count = len(sizes := _sizes(model))
        widths = np.append(VAGUE * sizes, np.ones(len(score) - count))
        columns = GaussianColumns.of(information * np.outer(widths, widths))
        root = np.pad(VAGUE * columns.root[:count], (0, 1))
        root[-1, -1] = MISFIT_ERROR
        return cls(np.append(VAGUE * columns.mean(score * widths)[:count], np.log(max(dispersion, 1))), root @ root.T)

    def distance(self, other: Self) -> float:
        """The χ² of the difference between two runs."""
        difference = self.estimate - other.estimate
        return float(difference @ np.linalg.lstsq(self.covariance + other.covariance, difference)[0])


def common(model: Model) -> Ints:
    """The columns of the parameters that were fitted, and that all runs share."""
    columns = model.structure.fitted(model.posterior.best)
    return columns[model.structure.shared[columns]]


def loosened(model: Model) -> Model:
    """The model with the prior of a change in place of its covariance, so that one run can move its parameters."""
    posterior, widths = model.posterior, np.zeros(model.structure.size)
    widths[common(model)] = MOVE * _sizes(model)
    return replace(model, posteriors=(replace(posterior, covariance=np.diag(widths[posterior.support] ** 2)),))


def _sizes(model: Model) -> Floats:
    """The step in each of the `common` columns that changes a parameter by its own size, or by its error if larger."""
    structure, posterior, columns = model.structure, model.posterior, common(model)
    values, errors = posterior.best, posterior.errors[posterior.support.searchsorted(columns)]
    # A constant is fitted in a coordinate whose zero means nothing.
    sizes = [1 / structure.parameters[k].relative_width if structure.is_constant[k] else values[k] for k in columns]
    return np.asarray(np.fmax(np.abs(sizes), errors))
