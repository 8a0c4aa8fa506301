"""What a FIM says about each direction in the space of coefficients.

Rank is judged on the matrix scaled to a unit diagonal, so units cannot hide a direction or invent one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dgejsv
from scipy.special import chdtri

from activesindy.data.arrays import Floats
from activesindy.information.metrics import check_square, rounding_level


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """A confidence region for the coefficients, centred on their estimate.

    Attributes:
        axes: (..., k, k), a unit vector in each column, from the best-known direction to the least.
        radii: (..., k), the half-length of each axis. It is infinite where the data say nothing.
    """

    axes: Floats
    radii: Floats


def spectrum(fim: ArrayLike) -> tuple[Floats, Floats]:
    """The eigenvalues (..., k) of FIMs (..., k, k), largest first, and their eigenvectors in columns (..., k, k).

    Small eigenvalues keep their relative accuracy, however large the largest is. Those of null directions are 0.
    """
    scale, values, vectors = _balanced(fim)
    roots = scale[..., :, None] * vectors * np.sqrt(values)[..., None, :]
    eigenvalues, eigenvectors = np.zeros_like(values), np.empty_like(vectors)
    for member in np.ndindex(values.shape[:-1]):
        eigenvalues[member], eigenvectors[member] = _jacobi(roots[member][:, values[member] > 0])
    return eigenvalues, eigenvectors


def directional_information(fim: ArrayLike, direction: ArrayLike) -> Floats:
    """uᵀIu for FIMs (..., k, k) and directions (..., k) of any length but zero: (...)."""
    matrices, u = _checked(fim), np.asarray(direction, dtype=float)
    if u.shape[-1:] != matrices.shape[-1:] or not u.any(-1).all():
        raise ValueError(f"A direction needs {matrices.shape[-1]} entries that are not all zero, but got {u}.")
    along: Floats = np.einsum("...i,...ij,...j->...", u, matrices, u) / np.square(u).sum(-1)
    return np.maximum(along, 0)


def cramer_rao(fim: ArrayLike) -> Floats:
    """The least covariance (..., k, k) that an unbiased estimate can have, given FIMs (..., k, k).

    A coefficient that is not identifiable has an infinite variance and NaN covariances. The others keep their bounds.
    """
    scale, values, vectors = _balanced(fim)
    null = values[..., None, :] == 0
    inverse = (vectors / np.where(null, np.inf, values[..., None, :])) @ vectors.mT
    # Null vectors are blurred by rounding, so a coefficient is open only if they would dominate its variance.
    hidden = (null * vectors**2).sum(-1) / rounding_level(values.shape[-1])
    undetermined = hidden > inverse.diagonal(axis1=-2, axis2=-1)
    scale = np.where(undetermined, np.nan, scale)
    covariance = inverse / scale[..., :, None] / scale[..., None, :]
    return np.where(undetermined[..., None] & np.eye(values.shape[-1], dtype=bool), np.inf, covariance)


def confidence_ellipsoid(fim: ArrayLike, level: float = 0.95) -> Ellipsoid:
    """The region δᵀIδ ≤ χ² that holds the error δ of a least-squares estimate with probability `level`.

    The FIMs are (..., k, k). The χ² has as many degrees of freedom as the data determine directions.
    """
    if not 0 < level < 1:
        raise ValueError(f"level is a probability between 0 and 1, such as 0.95, but got {level!r}.")
    values, vectors = spectrum(fim)
    known = values > 0
    critical = chdtri(known.sum(-1, keepdims=True), 1 - level)
    return Ellipsoid(vectors, np.sqrt(np.divide(critical, values, out=np.full_like(values, np.inf), where=known)))


def _checked(fim: ArrayLike) -> Floats:
    matrices = np.asarray(fim, dtype=float)
    check_square(matrices.shape)
    if not np.isfinite(matrices).all():
        raise ValueError("The information matrix has entries that are not finite. Leave out runs that diverged.")
    return matrices


def _balanced(fim: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """The root of the diagonal, and the eigenpairs once it is divided out. Eigenvalues lost in rounding become 0."""
    matrices = _checked(fim)
    scale = np.sqrt(np.abs(matrices.diagonal(axis1=-2, axis2=-1)))
    divisor = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(matrices / divisor[..., :, None] / divisor[..., None, :])
    if (values < -1e-4).any():
        raise ValueError("An information matrix must be positive semidefinite, but this one has a negative eigenvalue.")
    return scale, np.where(values > rounding_level(values.shape[-1]), values, 0), vectors


def _jacobi(root: Floats) -> tuple[Floats, Floats]:
    """The eigenpairs of root·rootᵀ for a root (k, rank), by the one SVD whose accuracy no scaling of rows can spoil."""
    size, rank = root.shape
    if rank == 0:
        return np.zeros(size), np.eye(size)
    # LAPACK's options: pivot on rows and columns, give every left vector and no right one, and do not perturb.
    singular, vectors, _, work, _, _ = dgejsv(root, joba=2, jobu=1, jobv=3, jobp=0)
    return np.pad((singular * work[0] / work[1]) ** 2, (0, size - rank)), vectors
