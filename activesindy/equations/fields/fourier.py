"""Derivatives on a periodic grid, as factors on a field's spectrum."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import sympy
from numpy.typing import NDArray
from scipy import fft

from activesindy.data.arrays import Floats
from activesindy.equations.fields.jet import Jet

Spectra = NDArray[np.complex128]


def multipliers_of(
    jet: Jet, sides: Sequence[sympy.Expr], grid: Mapping[str, Floats]
) -> dict[sympy.Symbol, tuple[int, Spectra]]:
    """For each field or derivative in the sides: the place of its field, and what that spectrum is multiplied by."""
    return {
        symbol: (jet.fields.index(field), multiplier_of(grid, orders))
        for (field, orders), symbol in {**{(f, (0,) * len(grid)): f for f in jet.fields}, **jet.symbols}.items()
        if any(side.has(symbol) for side in sides)
    }


def multiplier_of(grid: Mapping[str, Floats], orders: tuple[int, ...]) -> Spectra:
    """What a derivative multiplies the spectrum of a real field by."""
    factors = []
    for place, (points, order) in enumerate(zip(grid.values(), orders, strict=True), start=1):
        frequencies = fft.rfftfreq if place == len(grid) else fft.fftfreq
        factor = (2j * np.pi * frequencies(len(points), (points[-1] - points[0]) / (len(points) - 1))) ** order
        if order % 2 and len(points) % 2 == 0:
            factor[len(points) // 2] = 0  # The slope of the fastest cosine vanishes at every point.
        factors.append(factor)
    return np.asarray(math.prod(np.ix_(*factors)), dtype=complex)
