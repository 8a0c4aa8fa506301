"""Noise that grows with the field. It adds more to u² where u is large, which would pass for a weaker nonlinearity."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import sparse
from scipy.ndimage import convolve1d

from activesindy.data.arrays import Floats
from activesindy.likelihood.fields.axes import along

UNEVEN = 14.0
"""Even noise passes this χ², with two degrees of freedom, in one block of a thousand."""
_ALIKE = 3.0
"""So many neighbouring differences along each axis have much the same square."""
_LEAST = 0.01
_MOST_POINTS = 2**13


class NoiseLaw(NamedTuple):
    """The variance of a field's noise, as a parabola in its level."""

    centre: float
    spread: float
    coefficients: Floats  # (3,), of 1, z and z², where z is the level less the centre, over the spread
    least: float

    @classmethod
    def of(cls, field: Floats, rough: Floats, differences: Sequence[sparse.csr_array]) -> Self | None:
        """From a field (n_times, *grid) and what `differences` along all its axes leave. None if the noise is even."""
        if not _is_uneven(levels := level(field), rough):
            return None
        scaled = (levels - levels.mean()) / levels.std()
        # The variance of a difference is a mean over its points, so the powers are blurred in the same way.
        powers = np.stack([np.ones_like(scaled), scaled, scaled**2])
        for axis, matrix in enumerate(differences, 1):
            powers = along(matrix.power(2), powers, axis)
        coefficients = _regressed(powers.reshape(3, -1), rough.ravel() ** 2)
        return cls(levels.mean(), levels.std(), coefficients, _LEAST * float(np.mean(rough**2)))

    def variance(self, levels: Floats) -> Floats:
        """That at each of some levels."""
        return np.maximum(polyval((levels - self.centre) / self.spread, self.coefficients), self.least)


def level(field: Floats) -> Floats:
    """A field (n_times, *grid) with less of each point's own noise."""
    return np.asarray(convolve1d(field, [0.25, 0.5, 0.25], axis=-1, mode="nearest"))


def _is_uneven(levels: Floats, rough: Floats) -> bool:
    """Koenker's (1981) test, on some of the points. A few large differences at a front do not sway it."""
    inner = (slice((n - m) // 2, (n - m) // 2 + m) for n, m in zip(levels.shape, rough.shape, strict=True))
    some = slice(None, None, rough.size // _MOST_POINTS | 1)
    levels, squares = levels[*inner].ravel()[some], rough.ravel()[some] ** 2
    if not (spread := levels.std()) > 0:
        return False
    scaled = (levels - levels.mean()) / spread
    powers = np.stack([np.ones_like(scaled), scaled, scaled**2])
    count = min(len(squares), rough.size / _ALIKE**rough.ndim)
    return bool(count * np.var(_regressed(powers, squares) @ powers) > UNEVEN * squares.var())


def _regressed(powers: Floats, squares: Floats) -> Floats:
    return np.asarray(np.linalg.lstsq(powers @ powers.T, powers @ squares)[0])
