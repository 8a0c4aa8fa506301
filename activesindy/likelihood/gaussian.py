"""Columns of a regression with unit noise, whose weights have a Gaussian prior and are integrated out."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dpotrf, dtrtri

from activesindy.data.arrays import Floats, Ints


class GaussianColumns(NamedTuple):
    """Columns Z (..., n, k) whose weights are standard normal, so that residuals r have the covariance I + ZZᵀ.

    Its methods take the score Zᵀr, (..., k). Leading axes are a batch.
    """

    strengths: Floats  # (..., k), the eigenvalues of ZᵀZ
    axes: Floats  # (..., k, k), their directions

    @classmethod
    def of(cls, gram: Floats, rounding: float = 0.0) -> Self:
        """From ZᵀZ (..., k, k).

        On nearly exact data its rounding errors outweigh the prior. A ridge of `rounding` times the largest strength
        keeps them from passing for evidence.
        """
        strengths, axes = np.linalg.eigh(gram)
        strengths = np.maximum(strengths, 0.0)  # Only rounding gives less.
        return cls(strengths + rounding * strengths[..., -1:], axes)

    @property
    def log_determinant(self) -> Floats:
        """(...): that of I + ZZᵀ, which is what the freedom of the weights adds to −2 log marginal likelihood."""
        return np.asarray(np.log1p(self.strengths).sum(axis=-1))

    @property
    def freedom(self) -> Floats:
        """(...): the degrees of freedom that the weights take from the residuals."""
        return np.asarray(np.sum(self.strengths / (1 + self.strengths), axis=-1))

    @property
    def root(self) -> Floats:
        """(..., k, k): a square root of the weights' posterior covariance."""
        return np.asarray(self.axes / np.sqrt(1 + self.strengths)[..., None, :])

    def scaled(self, sizes: ArrayLike) -> Self:
        """Z times each of some sizes (...), which is a prior of that standard deviation. Scale the score likewise."""
        return self._replace(strengths=np.square(sizes)[..., None] * self.strengths)

    def mean(self, score: Floats) -> Floats:
        """(..., k): the posterior mean of the weights."""
        return np.asarray((self.axes @ (self._along(score) / (1 + self.strengths))[..., None])[..., 0])

    def explained(self, score: Floats) -> Floats:
        """(...): the χ² that the columns take off the residuals."""
        return np.asarray(np.sum(self._along(score) ** 2 / (1 + self.strengths), axis=-1))

    def log_evidence(self, score: Floats) -> Floats:
        """(...): the log Bayes factor of the columns against none."""
        return (self.explained(score) - self.log_determinant) / 2

    def whitened(self, columns: Floats, table: Floats) -> Floats:
        """(I + ZZᵀ)^(−1/2) times a table (..., n, m), given Z. Of the columns' effect, that leaves white noise."""
        turned, roots = columns @ self.axes, np.sqrt(1 + self.strengths)[..., None, :]
        return np.asarray(table - turned / (roots * (1 + roots)) @ (turned.mT @ table))

    def _along(self, score: Floats) -> Floats:
        return np.asarray((score[..., None, :] @ self.axes)[..., 0, :])


def prior_precision(gram: Floats, rounding: float) -> Floats:
    """(k, k): the precision of standard normal weights, to add to their Gram matrix (k, k).

    On nearly exact data the identity alone is lost in the rounding errors of that matrix, so it is raised by the share
    `rounding` of the diagonal.
    """
    return np.diag(1 + rounding * np.abs(gram.diagonal()))


def inverse(gram: Floats) -> tuple[Floats, float]:
    """The inverse (k, k) of a Gram matrix with the prior's identity added, and the log of that sum's determinant."""
    root = dpotrf(gram + prior_precision(gram, 1e-14))[0]
    half = dtrtri(root)[0] if len(gram) else root
    return half @ half.T, 2 * float(np.log(root.diagonal()).sum())


def covariance_root(covariance: Floats, ridge: float = 0.0) -> Floats:
    """A square root (k, k) of a covariance that may be singular, with each variance raised by the share `ridge`.

    It is the symmetric root of the correlations, so that draws follow any change of units.
    """
    errors = np.sqrt(covariance.diagonal())
    variances, axes = np.linalg.eigh(covariance / np.outer(*[np.where(errors > 0, errors, 1.0)] * 2))
    return np.asarray(errors[:, None] * (axes * np.sqrt(np.maximum(variances, 0.0) + ridge)) @ axes.T)


def integrated_out(products: Floats, columns: Ints | slice, size: float = 1.0) -> Floats:
    """The inner products (m, m) of some columns, once the weights of a few have a prior of this deviation."""
    taken = size * products[columns].T @ GaussianColumns.of(size**2 * products[columns][:, columns]).root
    return products - taken @ taken.T
