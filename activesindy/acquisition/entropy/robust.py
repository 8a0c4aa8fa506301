"""A Gaussian process f together with its robust version g(x) = E f(x + miss)."""

import math

import gpytorch
import torch
from botorch.models import SingleTaskGP
from botorch.models.model import Model
from gpytorch.kernels import RBFKernel, ScaleKernel
from gpytorch.means import ConstantMean, ZeroMean
from torch import Tensor

from activesindy.acquisition.entropy.processes import check_process, observed_points
from activesindy.acquisition.misses import Miss

PLAIN, ROBUST = 0, 1
"""How many misses blur f and g. Those of two functions add up in their covariance."""


class RobustProcess:
    """The joint posterior of f and of its mean g under input noise, in the units of the model's training data.

    For a `SingleTaskGP` with an RBF kernel and a constant mean, g has a closed form. For any
    other model, g is the mean of f over the `nodes` of the input noise.

    Args:
        model: An exact Gaussian process from BoTorch, in float64, with one output and a Gaussian posterior.
        miss: The input noise.

    Attributes:
        points: (n, dimension), where f was observed.
        variance: The prior variance of f.
        noise: The variance of a new observation's error.
    """

    def __init__(self, model: Model, miss: Miss) -> None:
        check_process(model)
        self.points = observed_points(model)
        self._moments = (_ClosedForm if _ClosedForm.fits(model) else _Quadrature)(model, miss, self.points)
        self.variance, self.noise = self._moments.variance, self._moments.noise

    def mean(self, X: Tensor, kind: int) -> Tensor:
        """(..., q): the mean of f (`PLAIN`) or g (`ROBUST`) at X (..., q, dimension)."""
        return self._moments.mean(X, kind)

    def covariance(self, A: Tensor, a_kind: int, B: Tensor, b_kind: int) -> Tensor:
        """(..., a, b): the covariance of f or g at A (..., a, dimension) with f or g at B.

        B is (..., b, dimension) with the same leading axes, or (b, dimension).
        """
        return self._moments.covariance(A, a_kind, B, b_kind)

    def draw(self, X: Tensor, kind: int, normals: Tensor) -> Tensor:
        """(..., q, n_draws): joint draws at X (..., q, dimension) from standard normals (q, n_draws)."""
        root: Tensor = torch.linalg.cholesky(self.covariance(X, kind, X, kind) + self.jitter(X.shape[-2]))
        return self.mean(X, kind)[..., None] + root @ normals

    def jitter(self, size: int) -> Tensor:
        """(size, size): enough to outweigh the rounding errors in a posterior covariance."""
        return 1e-9 * self.variance * torch.eye(size, dtype=torch.float64)


class _Quadrature:
    """Averages of the model's own posterior. They are linear in f, so every joint covariance is a valid one."""

    def __init__(self, model: Model, miss: Miss, points: Tensor) -> None:
        nodes = torch.from_numpy(miss.nodes(points.shape[1]))
        self._model, self._nodes = model, {PLAIN: torch.zeros_like(nodes[:1]), ROBUST: nodes}
        with gpytorch.settings.prior_mode():
            self.variance: float = model.posterior(points).variance.mean().item()
        exact, noisy = (model.posterior(points, observation_noise=each).variance for each in (False, True))
        self.noise: float = (noisy - exact).mean().item()

    def mean(self, X: Tensor, kind: int) -> Tensor:
        with gpytorch.settings.skip_posterior_variances():
            return self._averaged(self._model.posterior(self._missed(X, kind)).mean[..., 0], kind)

    def covariance(self, A: Tensor, a_kind: int, B: Tensor, b_kind: int) -> Tensor:
        if B.ndim < A.ndim:  # One posterior then serves the whole batch.
            return self.covariance(A.flatten(0, -2), a_kind, B, b_kind).reshape(*A.shape[:-1], len(B))
        rows, columns = self._missed(A, a_kind), self._missed(B, b_kind)
        both = rows if A is B and a_kind == b_kind else torch.cat([rows, columns], dim=-2)
        joint = self._model.posterior(both).distribution.covariance_matrix
        block = joint[..., : rows.shape[-2], -columns.shape[-2] :]
        return self._averaged(self._averaged(block, b_kind).mT, a_kind).mT

    def _missed(self, X: Tensor, kind: int) -> Tensor:
        return (X[..., None, :] + self._nodes[kind]).flatten(-3, -2)

    def _averaged(self, values: Tensor, kind: int) -> Tensor:
        averages: Tensor = values.unflatten(-1, (-1, len(self._nodes[kind]))).mean(dim=-1)
        return averages


class _ClosedForm:
    """The posterior under a squared-exponential kernel, whose averages over misses are known."""

    @staticmethod
    def fits(model: Model) -> bool:
        """Whether the model is one. A subclass might compute anything from the same parts."""
        return (
            type(model) is SingleTaskGP
            and type(_unscaled(model.covar_module)) is RBFKernel
            and type(model.mean_module) in (ConstantMean, ZeroMean)
            and not hasattr(model, "input_transform")
        )

    def __init__(self, model: SingleTaskGP, miss: Miss, points: Tensor) -> None:
        kernel, outcome = _unscaled(model.covar_module), getattr(model, "outcome_transform", None)
        shift, scale = (outcome.means.item(), outcome.stdvs.item()) if outcome else (0.0, 1.0)
        scaled = kernel is not model.covar_module
        self.variance: float = scale**2 * (model.covar_module.outputscale.item() if scaled else 1.0)
        noises = scale**2 * model.likelihood.noise.detach().expand(len(points))
        self.noise: float = noises.mean().item()
        # Along a coordinate that the kernel ignores, nothing ever changes.
        self._points, self._miss, self._lengthscales = points, miss, torch.full_like(points[0], math.inf)
        active = model.covar_module.active_dims
        self._lengthscales[slice(None) if active is None else active] = kernel.lengthscale.detach().flatten()
        self._level: float = shift + scale * model.mean_module(points)[0].item()
        self._factor = torch.linalg.cholesky(self._prior(points, points, PLAIN) + noises.diag())
        residuals = shift + scale * model.train_targets.detach() - self._level
        self._weights = torch.cholesky_solve(residuals[:, None], self._factor)[:, 0]

    def mean(self, X: Tensor, kind: int) -> Tensor:
        return self._level + self._prior(X, self._points, kind) @ self._weights

    def covariance(self, A: Tensor, a_kind: int, B: Tensor, b_kind: int) -> Tensor:
        return self._prior(A, B, a_kind + b_kind) - self._whitened(A, a_kind) @ self._whitened(B, b_kind).mT

    def _prior(self, A: Tensor, B: Tensor, blurs: int) -> Tensor:
        offsets = A[..., :, None, :] - B[..., None, :, :]
        return self.variance * self._miss.correlation(offsets, self._lengthscales, blurs)

    def _whitened(self, X: Tensor, kind: int) -> Tensor:
        cross = self._prior(X, self._points, kind)
        rows: Tensor = torch.linalg.solve_triangular(self._factor.mT, cross.flatten(0, -2), upper=True, left=False)
        return rows.reshape(cross.shape)


def _unscaled(kernel: gpytorch.kernels.Kernel) -> gpytorch.kernels.Kernel:
    return kernel.base_kernel if type(kernel) is ScaleKernel else kernel
