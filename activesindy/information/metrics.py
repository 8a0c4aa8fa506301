"""Scalar summaries of a Fisher information matrix (FIM).

Each takes matrices (..., k, k) and returns (...). A tensor gives a tensor that carries gradients; anything else gives
NumPy. A matrix with a non-finite entry, such as that of a diverged run, gives NaN and leaves its batch alone.

A singular matrix gives finite values, because a direction without information counts as holding the little that
rounding could hide. Designs that are all singular can therefore still be ranked.
"""

from collections.abc import Callable
from functools import wraps
from typing import Protocol, cast, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from activesindy.data.arrays import Floats

# The information granted to a term that the data never excite. Its inverse and its logarithm stay finite.
_NOTHING = 1e-100


class Metric(Protocol):
    """A function from FIMs (..., k, k) to scores (...)."""

    @overload
    def __call__(self, fim: Tensor, /) -> Tensor: ...
    @overload
    def __call__(self, fim: ArrayLike, /) -> Floats: ...


def rounding_level(size: int) -> float:
    """The eigenvalue below which a FIM (size, size) with a unit diagonal cannot be told from a singular one."""
    return 8 * size * float(np.finfo(float).eps)


def check_square(shape: tuple[int, ...]) -> None:
    """Refuse a shape other than (..., k, k)."""
    if len(shape) < 2 or shape[-1] != shape[-2] or shape[-1] == 0:
        raise ValueError(
            f"Expected information matrices of shape (..., k, k), but got {tuple(shape)}. "
            "To make one from data, call fisher_information."
        )


def _metric(function: Callable[[Tensor], Tensor]) -> Metric:
    """Let a function of finite float64 tensors take whatever the module's docstring allows."""

    @wraps(function)
    def metric(fim: Tensor | ArrayLike) -> Tensor | Floats:
        matrices = fim.double() if isinstance(fim, Tensor) else torch.from_numpy(np.array(fim, dtype=float))
        check_square(matrices.shape)
        finite = matrices.isfinite().flatten(-2).all(-1)
        identity = torch.eye(matrices.shape[-1]).to(matrices)
        scores = function(matrices.where(finite[..., None, None], identity)).where(finite, torch.nan)
        return scores if isinstance(fim, Tensor) else scores.numpy()[()]

    return cast(Metric, metric)


def _factor(fim: Tensor) -> Tensor:
    """The Cholesky factor, once each diagonal entry is raised by its own rounding error.

    An eigensolver loses whatever lies sixteen digits below the largest eigenvalue, which a change of units can bring
    about. Cholesky's accuracy does not depend on units, and neither does a ridge in proportion to the diagonal.
    """
    diagonal = fim.diagonal(dim1=-2, dim2=-1)
    ridge = torch.full_like(diagonal, rounding_level(fim.shape[-1]))
    # Long sums and single precision leave more rounding error than the first ridge covers.
    for _ in range(6):
        factor, failed = torch.linalg.cholesky_ex(fim + torch.diag_embed(ridge * diagonal + _NOTHING))
        if not failed.any():
            return cast(Tensor, factor)
        ridge = ridge.where(failed[..., None] == 0, 100 * ridge)
    raise ValueError("An information matrix must be positive semidefinite, but this one has a negative eigenvalue.")


def _shares(fim: Tensor) -> Tensor:
    """(..., k): the eigenvalues as fractions of their sum."""
    eigenvalues: Tensor = torch.linalg.eigvalsh(fim).clamp(min=0)
    return eigenvalues / eigenvalues.sum(-1, keepdim=True).clamp(min=_NOTHING)


@_metric
def largest_eigenvalue(fim: Tensor) -> Tensor:
    """λ₁, the information in the best-known direction: (..., k, k) to (...)."""
    return cast(Tensor, torch.linalg.eigvalsh(fim)[..., -1])


@_metric
def smallest_eigenvalue(fim: Tensor) -> Tensor:
    """λₖ, the information in the least-known direction (E-optimality): (..., k, k) to (...)."""
    return 1 / largest_eigenvalue(torch.cholesky_inverse(_factor(fim)))


@_metric
def trace(fim: Tensor) -> Tensor:
    """Σλ, the total information (T-optimality): (..., k, k) to (...)."""
    return fim.diagonal(dim1=-2, dim2=-1).sum(-1)


@_metric
def log_determinant(fim: Tensor) -> Tensor:
    """Σ log λ (D-optimality), whose differences do not depend on units: (..., k, k) to (...)."""
    return 2 * _factor(fim).diagonal(dim1=-2, dim2=-1).log().sum(-1)


@_metric
def total_variance(fim: Tensor) -> Tensor:
    """Σ 1/λ, the summed variance of the coefficients (A-optimality); lower is better: (..., k, k) to (...)."""
    return trace(torch.cholesky_inverse(_factor(fim)))


@_metric
def condition_number(fim: Tensor) -> Tensor:
    """λ₁/λₖ; lower is better: (..., k, k) to (...)."""
    return (largest_eigenvalue(fim) / smallest_eigenvalue(fim)).clamp(min=1)


@_metric
def spectral_gap(fim: Tensor) -> Tensor:
    """λ₁ − λₖ: (..., k, k) to (...)."""
    return (largest_eigenvalue(fim) - smallest_eigenvalue(fim)).clamp(min=0)


@_metric
def skewness(fim: Tensor) -> Tensor:
    """The population skewness of the eigenvalues; lower is better: (..., k, k) to (...).

    It is 0 for equal eigenvalues, and nears (k − 2)/√(k − 1) when one dominates.
    """
    shares = _shares(fim)
    deviations = shares - shares.mean(-1, keepdim=True)
    variance = deviations.square().mean(-1)
    distinct = variance > rounding_level(fim.shape[-1]) ** 2
    return deviations.pow(3).mean(-1).where(distinct, 0) / variance.where(distinct, 1) ** 1.5


@_metric
def effective_rank(fim: Tensor) -> Tensor:
    """exp(−Σ p log p) with p = λ/Σλ, from 1 to k, and 0 without information: (..., k, k) to (...)."""
    shares = _shares(fim)
    return shares.sum(-1) * torch.exp(-(shares * shares.clamp(min=_NOTHING).log()).sum(-1))


@_metric
def effective_dimension(fim: Tensor) -> Tensor:
    """(Σλ)²/Σλ², from 1 to k, and 0 without information: (..., k, k) to (...)."""
    unit = fim / trace(fim).clamp(min=_NOTHING)[..., None, None]
    return trace(unit) ** 2 / unit.square().sum((-2, -1)).clamp(min=_NOTHING)


@_metric
def eigenvalue_skewness(fim: Tensor) -> Tensor:
    """log λ₁ − skewness, high when information is both plentiful and spread out: (..., k, k) to (...)."""
    return largest_eigenvalue(fim).clamp(min=_NOTHING).log() - skewness(fim)


def _negated(metric: Metric) -> Metric:
    return _metric(lambda fim: -metric(fim))


METRICS: dict[str, Metric] = {
    "log_determinant": log_determinant,
    "a_optimality": _negated(total_variance),
    "smallest_eigenvalue": smallest_eigenvalue,
    "largest_eigenvalue": largest_eigenvalue,
    "trace": trace,
    "condition_number": _negated(condition_number),
    "skewness": _negated(skewness),
    "effective_rank": effective_rank,
    "effective_dimension": effective_dimension,
    "eigenvalue_skewness": eigenvalue_skewness,
}
"""The design criteria by name. Larger is always better, so the three that should be low are negated."""


def as_metric(metric: str | Metric) -> Metric:
    """Look a name up in `METRICS`. A function passes through."""
    if callable(metric):
        return metric
    if metric not in METRICS:
        raise ValueError(f"There is no metric {metric!r}. Choose one of {', '.join(METRICS)}.")
    return METRICS[metric]
