"""One model that may be true, as torch functions of the next experiment."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from activesindy.acquisition.fisher.matrices import Rollouts
from activesindy.acquisition.gradients import differentiable
from activesindy.data.arrays import Floats
from activesindy.data.space import DesignSpace
from activesindy.inference.posterior import Laplace
from activesindy.inference.search import Solution
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.likelihood.trajectories.preview import Preview


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """Equations with values for their parameters, from `Situation.best` or `Situation.draws`.

    Its parameters are the k unknown coefficients and constants that all runs share, in the user's units. Two draws may
    have different ones. Tensors are float64, and points lie in the unit cube. Autograd gives first derivatives by
    the points, which come from central differences around the compiled integrator.
    """

    _preview: Preview
    _laplace: Laplace

    @classmethod
    def of(cls, space: DesignSpace, solution: Solution, laplace: Laplace) -> Self:
        return cls(Preview.of(space, of_runs(solution)), laplace.shared)

    @property
    def names(self) -> tuple[str, ...]:
        """(k,): what the parameters are called."""
        return tuple(map(self._laplace.structure.label, self._laplace.columns))

    @property
    def values(self) -> Tensor:
        """(k,): the values of the parameters."""
        return torch.tensor(self._in_units[0])

    @property
    def covariance(self) -> Tensor:
        """(k, k): their posterior covariance if these are the right terms, by Laplace's approximation."""
        return torch.tensor(self._laplace.covariance * self._scales)

    @property
    def noise(self) -> Tensor:
        """(n_measured,): the estimated standard deviation of each sensor."""
        preview = self._preview
        places = [preview.structure.observables.index(name) for name in preview.space.measured_names]
        return torch.tensor(preview.noise.sensor[places])

    def rollout(self, X: Tensor) -> Tensor:
        """The readings (..., samples, n_measured), free of noise, of the experiments at points (..., dimension).

        A reading is NaN if its sensor is not read in that run, and once the run diverges or goes far beyond the data.
        """
        preview, space = self._preview, self._preview.space

        def readings(points: Floats) -> Floats:
            rows = preview.measured(preview.predict(self._laplace.values, points))
            return space.schedule(points).samples(rows).reshape(len(points), space.samples, rows.shape[-1])

        return _at_each_point(readings, X)

    def information(self, X: Tensor) -> Tensor:
        """The Fisher information (..., k, k) on the parameters in the experiments at points (..., dimension).

        It is that of noisy readings with an unknown true start, as `FIM` uses it. It adds up over experiments, and is
        NaN for a run that diverges.
        """
        preview, own = self._preview, self._laplace
        runs = Rollouts(preview, own.values, own.columns)
        return _at_each_point(lambda points: runs.information(points) / self._scales, X)

    def __repr__(self) -> str:
        return f"Hypothesis({dict(zip(self.names, self.values.tolist(), strict=True))})"

    @cached_property
    def _in_units(self) -> tuple[Floats, Floats]:
        """The values (k,), and their derivatives (k,) by the coordinates that the fit works in."""
        own = self._laplace
        parameters = [own.structure.parameters[column] for column in own.columns]
        values = [each.value(place) for each, place in zip(parameters, own.values[own.columns], strict=True)]
        return np.array(values), np.array([each.slope(value) for each, value in zip(parameters, values, strict=True)])

    @property
    def _scales(self) -> Floats:
        return np.outer(self._in_units[1], self._in_units[1])


def _at_each_point(function: Callable[[Floats], Floats], X: Tensor) -> Tensor:
    """Apply a function of points (n, dimension) to a tensor (..., dimension)."""

    def quietly(points: Floats) -> Floats:
        with np.errstate(all="ignore"):  # A run may overflow. It is then NaN.
            return function(points[:, 0])

    return differentiable(quietly, torch.as_tensor(X, dtype=torch.float64)[..., None, :])
