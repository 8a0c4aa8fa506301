"""Averages over the errors with which a rig sets its starts and inputs."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import stats
from torch import Tensor

from activesindy.acquisition.search.cube import sobol_points
from activesindy.data.arrays import Floats
from activesindy.data.space import DesignSpace

NODES = 16
"""How many misses stand for all, where an average has no closed form."""

NARROW = 0.01
"""A uniform miss below this share of a length scale is treated as Gaussian: its own formula would cancel out."""


@dataclass(frozen=True, eq=False)
class Miss:
    """Input noise: the error with which a setting is applied, independent in each coordinate.

    Attributes:
        sizes: One number or (dimension,), in the units of the points.
        shape: Whether the sizes are "gaussian" standard deviations or "uniform" half-widths.
    """

    sizes: ArrayLike = 0.0
    shape: Literal["gaussian", "uniform"] = "gaussian"

    def __post_init__(self) -> None:
        sizes = np.asarray(self.sizes, dtype=float)
        if self.shape not in ("gaussian", "uniform") or not np.all(np.isfinite(sizes) & (sizes >= 0)):
            raise ValueError(f"A Miss needs sizes of 0 or more and the shape 'gaussian' or 'uniform', but got {self}.")

    @classmethod
    def of(cls, space: DesignSpace) -> Self:
        """The `misses` of a design space, in its unit cube."""
        return cls(space.miss_sizes, space.miss_shape)

    def nodes(self, dimension: int) -> Floats:
        """(n_nodes, dimension): equally likely errors to average over, or one row of zeros without input noise.

        They are opposite pairs from a Latin hypercube, with the exact variances. In up to eight coordinates they are
        also uncorrelated, so that the average of a cubic polynomial is exact.
        """
        sizes = np.broadcast_to(np.asarray(self.sizes, dtype=float), dimension)
        if not (missed := sizes > 0).any():
            return np.zeros((1, dimension))
        law, pairs = stats.norm() if self.shape == "gaussian" else stats.uniform(-1, 2), NODES // 2
        half = sobol_points(pairs, int(missed.sum()), 0)
        quantiles = law.ppf((stats.rankdata(np.vstack([half, 1 - half]), axis=0) - 0.5) / NODES)
        left, _, right = np.linalg.svd(quantiles[:pairs], full_matrices=False)
        whitened, nodes = np.vstack([left, -left]) @ right, np.zeros((NODES, dimension))
        nodes[:, missed] = whitened / whitened.std(axis=0) * law.std() * sizes[missed]
        return nodes

    def correlation(self, offsets: Tensor, lengthscales: Tensor, blurs: int) -> Tensor:
        """A squared-exponential kernel at offsets (..., dimension), averaged 0, 1 or 2 times over the noise: (...)."""
        offsets, sizes = offsets / lengthscales, torch.tensor(np.asarray(self.sizes, dtype=float)) / lengthscales
        widened = 1 + blurs * sizes**2 / (3 if self.shape == "uniform" else 1)
        exponents = -0.5 * (offsets**2 / widened + widened.log())
        if self.shape == "gaussian" or not blurs:
            return exponents.sum(dim=-1).exp()
        boxed = _boxed(offsets, sizes.clamp_min(NARROW), blurs)
        return torch.where(sizes < NARROW, exponents.exp(), boxed).prod(dim=-1)


def _boxed(offsets: Tensor, half_width: Tensor, blurs: int) -> Tensor:
    """exp(−r²/2) averaged over one or two uniform misses: the first or second difference of its integrals."""

    def integral(r: Tensor) -> Tensor:
        once = math.sqrt(math.pi / 2) * torch.erf(r / math.sqrt(2))
        return once if blurs == 1 else r * once + torch.exp(-0.5 * r**2)

    width = 2 * half_width
    if blurs == 1:
        return (integral(offsets + half_width) - integral(offsets - half_width)) / width
    return (integral(offsets + width) - 2 * integral(offsets) + integral(offsets - width)) / width**2
