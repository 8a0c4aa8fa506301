"""A Gaussian process that stands in for the information gain over the unit cube."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from botorch.exceptions import OptimizationWarning
from botorch.models.model import Model
from botorch.optim.fit import fit_gpytorch_mll_scipy
from botorch.utils.transforms import concatenate_pending_points, t_batch_mode_transform
from gpytorch.mlls import ExactMarginalLogLikelihood
from numpy.typing import ArrayLike

from activesindy.acquisition.entropy.processes import Prior
from activesindy.acquisition.entropy.robust import PLAIN, ROBUST, RobustProcess
from activesindy.acquisition.misses import Miss
from activesindy.data.arrays import Floats

FIT_ITERATIONS = 20
OUTLIER = 3.0
"""Gains more than this many interquartile ranges below the lower quartile are penalties, and are raised to there."""


@dataclass(frozen=True, eq=False)
class Surrogate:
    """A Gaussian-process model of a gain, fitted to its values at some points.

    Attributes:
        points: (n, dimension), where the gain was evaluated.
        gains: (n,), its values there.
        model: A BoTorch Gaussian process fitted to (gains − shift) / scale.
        shift: The gain that the model calls 0.
        scale: The difference in gain that the model calls 1.
        miss: The rig's input noise.
        errors: (n,), the standard errors of gains that are estimates. The model adds them to the noise that it fits.
        prior: What built the model.
    """

    points: Floats
    gains: Floats
    model: Model
    shift: float
    scale: float
    miss: Miss
    errors: Floats
    prior: Prior

    @classmethod
    def fit(
        cls,
        points: ArrayLike,
        gains: ArrayLike,
        miss: Miss | None = None,
        errors: ArrayLike = 0.0,
        prior: Prior | None = None,
    ) -> Self:
        """Fit a Gaussian process to gains (n,), with standard errors (n,), at points (n, dimension) in the cube."""
        points, gains = np.array(points, dtype=float), np.array(gains, dtype=float)
        if points.ndim != 2 or gains.shape != points.shape[:1] or not points.size:
            raise ValueError(f"Expected points (n, dimension) and gains (n,), not {points.shape} and {gains.shape}.")
        tamed, errors = _tamed(gains), np.full(gains.shape, errors, dtype=float)
        shift, scale = float(tamed.mean()), float(tamed.std()) or 1.0
        prior = prior or Prior()
        model = prior.process(points, (tamed - shift) / scale, errors / scale)
        if model.training and any(parameter.requires_grad for parameter in model.parameters()):
            with warnings.catch_warnings(action="ignore", category=OptimizationWarning), torch.enable_grad():
                likelihood = ExactMarginalLogLikelihood(model.likelihood, model)
                fit_gpytorch_mll_scipy(likelihood, options={"maxiter": FIT_ITERATIONS, "ftol": 1e-4})
        return cls(points, gains, model.eval().requires_grad_(False), shift, scale, miss or Miss(), errors, prior)

    def including(self, points: Floats, gains: Floats, errors: ArrayLike = 0.0) -> Self:
        """The surrogate after more gains (m,) at points (m, dimension), with its length scales and noise kept."""
        errors = np.append(self.errors, np.full(gains.shape, errors))
        points, gains = np.vstack([self.points, points]), np.concatenate([self.gains, gains])
        model = self.prior.process(points, self.standardised(gains), errors / self.scale)
        if model.training:
            for parameter, fitted in zip(model.parameters(), self.model.parameters(), strict=True):
                parameter.data.copy_(fitted)
        return replace(self, points=points, gains=gains, model=model.eval().requires_grad_(False), errors=errors)

    def standardised(self, gains: Floats) -> Floats:
        """Gains (n,) as the model sees them."""
        return (_tamed(gains) - self.shift) / self.scale

    @cached_property
    def process(self) -> RobustProcess:
        """The model's posterior, both plain and averaged over the input noise."""
        return RobustProcess(self.model, self.miss)

    def predict(self, points: ArrayLike, robust: bool = False) -> tuple[Floats, Floats]:
        """The mean and standard deviation (...) of the gain at points (..., dimension).

        With `robust`, they are those of the gain averaged over the input noise.
        """
        X, kind = torch.tensor(np.asarray(points, dtype=float)), ROBUST if robust else PLAIN
        if X.shape[-1:] != self.points.shape[1:]:
            raise ValueError(f"Points need {self.points.shape[1]} coordinates, but their shape is {tuple(X.shape)}.")
        X = X[..., None, :]
        mean, variance = self.process.mean(X, kind)[..., 0], self.process.covariance(X, kind, X, kind)[..., 0, 0]
        return self.shift + self.scale * mean.numpy(), self.scale * variance.clamp_min(0).sqrt().numpy()


class ExpectedGain(AcquisitionFunction):
    """The surrogate's mean, or for several points the expected largest of their gains.

    Args:
        surrogate: The gain.
        robust: Whether the gain is averaged over the input noise.
    """

    def __init__(self, surrogate: Surrogate, robust: bool = False) -> None:
        super().__init__(model=surrogate.model)
        self.surrogate, self.robust = surrogate, robust
        self.set_X_pending(None)

    @concatenate_pending_points
    @t_batch_mode_transform()
    def forward(self, X: torch.Tensor) -> torch.Tensor:
        """Score (batch, q, dimension) as (batch,)."""
        surrogate, kind, q = self.surrogate, ROBUST if self.robust else PLAIN, X.shape[-2]
        if q == 1:
            best = surrogate.process.mean(X, kind)[..., 0]
        else:
            normals = torch.from_numpy(np.random.default_rng(0).standard_normal((q, 64)))
            best = surrogate.process.draw(X, kind, torch.hstack([normals, -normals])).amax(dim=-2).mean(dim=-1)
        return surrogate.shift + surrogate.scale * best

    def explain(self, point: Floats) -> str:
        """What the surrogate expects at a point (dimension,)."""
        mean, deviation = self.surrogate.predict(point, self.robust)
        averaged = ", averaged over the input noise" if self.robust and np.any(self.surrogate.miss.sizes) else ""
        return (
            f"A surrogate fitted to {len(self.surrogate.gains)} designs expects the largest gain here{averaged}: "
            f"{mean:.3g} ± {deviation:.2g}."
        )


def _tamed(gains: Floats) -> Floats:
    """The gains without the penalties and non-finite values that would flatten all the others."""
    finite = gains[np.isfinite(gains)]
    if not len(finite):
        return np.zeros_like(gains)
    lower, upper = np.quantile(finite, [0.25, 0.75])
    floor = max(finite.min(), lower - OUTLIER * (upper - lower)) if upper > lower else finite.min()
    return np.clip(np.nan_to_num(gains, nan=floor), floor, finite.max())
