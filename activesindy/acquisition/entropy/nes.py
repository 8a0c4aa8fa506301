"""Noisy-input entropy search with expectation propagation (Fröhlich et al., 2020).

It asks where an observation of f tells most about g*, the maximum of the robust objective g(x) = E f(x + miss).
"""

import math

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from botorch.models.model import Model
from botorch.utils.transforms import concatenate_pending_points, t_batch_mode_transform
from torch import Tensor

from activesindy.acquisition.entropy.robust import PLAIN, ROBUST, RobustProcess
from activesindy.acquisition.misses import Miss

MAX_SWEEPS = 200
DAMPING = 0.6
CONVERGED = 1e-6
"""Propagation stops when no mean moves by more than this share of its standard deviation."""


class NoisyInputEntropySearch(AcquisitionFunction):
    """The information, in nats, that observing f gives about the maximum of its robust version.

    Args:
        model: The Gaussian process of f. `RobustProcess` says which models qualify.
        miss: The input noise, in the units of the model's inputs.
        maxima: (n_maxima,), draws of the robust maximum, such as those of `robust_maxima`.
        X_pending: (n_pending, dimension), points that are about to be observed.
    """

    def __init__(self, model: Model, miss: Miss, maxima: Tensor, X_pending: Tensor | None = None) -> None:
        super().__init__(model=model)
        self.process = process = RobustProcess(model, miss)
        self.maxima = maxima.to(torch.float64)
        observed = process.points
        covariance = process.covariance(observed, ROBUST, observed, ROBUST) + process.jitter(len(observed))
        self.pull, self.shrink = propagate(process.mean(observed, ROBUST), covariance, self.maxima)
        self.set_X_pending(X_pending)

    @concatenate_pending_points
    @t_batch_mode_transform()
    def forward(self, X: Tensor) -> Tensor:
        """Score (batch, q, dimension) as (batch,)."""
        process, q = self.process, X.shape[-2]
        robust = process.covariance(X, ROBUST, X, ROBUST) + process.jitter(q)
        observed = process.covariance(X, PLAIN, X, PLAIN) + process.noise * torch.eye(q).to(X) + 2 * process.jitter(q)
        slope = torch.linalg.solve(robust, process.covariance(X, ROBUST, X, PLAIN))[..., None, :, :]
        explained = slope.mT @ (robust[..., None, :, :] - self._bounded(X, robust)) @ slope
        return 0.5 * (torch.logdet(observed) - torch.logdet(observed[..., None, :, :] - explained).mean(dim=-1))

    def _bounded(self, X: Tensor, robust: Tensor) -> Tensor:
        """(..., n_maxima, q, q): the covariance of g at X, given that g is below each maximum there and at the data."""
        cross = self.process.covariance(X, ROBUST, self.process.points, ROBUST)
        mean = self.process.mean(X, ROBUST)[..., None, :] + (cross @ self.pull.T).mT
        shrunk = torch.einsum("...qi,mij->...mqj", cross, self.shrink) @ cross.mT[..., None, :, :]
        covariance = robust[..., None, :, :] - shrunk
        for row in range(X.shape[-2]):
            variance = covariance[..., row, row].clamp_min(1e-12 * self.process.variance)
            new_mean, new_variance = truncate(mean[..., row], variance, self.maxima)
            gain = covariance[..., row] / variance[..., None]
            mean = mean + gain * (new_mean - mean[..., row])[..., None]
            covariance = covariance - gain[..., None] * gain[..., None, :] * (variance - new_variance)[..., None, None]
        return covariance


def robust_maxima(process: RobustProcess, candidates: Tensor, rng: np.random.Generator, count: int = 5) -> Tensor:
    """(count,): upper quantiles of the maximum of g over the candidates (n, dimension) and the observed points.

    A maximum over finitely many points is biased downwards, so the lower half of the draws is left out.
    """
    points = torch.cat([candidates, process.points])
    draws = process.draw(points, ROBUST, torch.from_numpy(rng.standard_normal((len(points), 64))))
    return draws.amax(dim=0).quantile(torch.linspace(0.5, 0.95, count, dtype=torch.float64))


def truncate(mean: Tensor, variance: Tensor, ceiling: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance of a normal variable, given that it lies below `ceiling`. The arguments broadcast."""
    # Beyond these limits the bound is idle or the variance has collapsed, and the formula would lose its digits.
    room = ((ceiling - mean) / variance.sqrt()).clamp(-500, 20)
    hazard = math.sqrt(2 / math.pi) / torch.special.erfcx(-room / math.sqrt(2))
    return torch.minimum(mean - hazard * variance.sqrt(), ceiling), variance * (1 - hazard * (hazard + room))


def propagate(mean: Tensor, covariance: Tensor, maxima: Tensor) -> tuple[Tensor, Tensor]:
    """Condition N(mean (n,), covariance (n, n)) on lying below each of the maxima (n_maxima,) in every coordinate.

    All sites are updated at once, with damping. The covariance is nearly singular and is never inverted.

    Returns:
        `pull` (n_maxima, n) and `shrink` (n_maxima, n, n). Any jointly normal variable whose covariance with the
        bounded ones is u has its mean raised by u·pull and its variance lowered by u·shrink·u.
    """
    ceiling = maxima[:, None] - mean
    precision, natural, shift = (torch.zeros_like(ceiling) for _ in range(3))
    variance = covariance.diagonal().expand_as(ceiling)
    for _ in range(MAX_SWEEPS):
        cavity_variance = 1 / (1 / variance - precision).clamp_min(1 / covariance.diagonal())
        cavity_mean = cavity_variance * (shift / variance - natural)
        tilted_mean, tilted_variance = truncate(cavity_mean, cavity_variance, ceiling)
        precision = precision.lerp((1 / tilted_variance - 1 / cavity_variance).clamp_min(0), DAMPING)
        natural = natural.lerp(tilted_mean / tilted_variance - cavity_mean / cavity_variance, DAMPING)

        root = precision.sqrt().diag_embed()
        shrink = root @ torch.linalg.solve(torch.eye(len(mean)) + root @ covariance @ root, root)
        pull = natural - (shrink @ (natural @ covariance)[..., None])[..., 0]
        variance = (covariance - covariance @ shrink @ covariance).diagonal(dim1=1, dim2=2)
        variance = variance.clamp_min(1e-9 * covariance.diagonal())
        previous, shift = shift, pull @ covariance
        if ((shift - previous).abs() < CONVERGED * variance.sqrt()).all():
            break
    return pull, shrink
