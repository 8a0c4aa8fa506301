"""Solve PDEs on periodic grids: Fourier in space, and exponential Runge–Kutta in time (Cox and Matthews, 2002)."""

import math
from collections.abc import Mapping

import numpy as np
import sympy
from scipy import fft

from activesindy.data.arrays import Floats
from activesindy.equations.fields.fourier import Spectra, multiplier_of, multipliers_of
from activesindy.equations.fields.jet import Jet
from activesindy.equations.fields.terms import vectorised

MOST_STEPS = 2**14
"""A solution that needs more steps than this between two snapshots has diverged."""
_CIRCLE = np.exp(2j * np.pi * (np.arange(16) + 0.5) / 16)


class SpectralSolver:
    """The linear terms of each field in itself are solved exactly, and the other terms to fourth order.

    Args:
        equations: The rate of change of each field, in the symbols u, u_x, u_xx and so on, the axes and t.
        grid: The evenly spaced coordinates of each axis, without the repeated end point.
    """

    def __init__(self, equations: Mapping[str, sympy.Expr], grid: Mapping[str, Floats]) -> None:
        jet = Jet(list(equations), list(grid))
        self.shape = tuple(map(len, grid.values()))
        multipliers = multipliers_of(jet, list(equations.values()), grid)
        self.linear = np.zeros((len(equations), *multiplier_of(grid, (0,) * len(grid)).shape), dtype=complex)
        rests = []
        for row, side in enumerate(equations.values()):
            terms = sympy.expand(side).as_coefficients_dict()
            for symbol, (field, multiplier) in multipliers.items():
                if field == row and symbol in terms:
                    self.linear[row] += float(terms.pop(symbol)) * multiplier
            rests.append(sympy.Add(*(value * term for term, value in terms.items())))
        needed = [symbol for symbol in multipliers if any(rest.has(symbol) for rest in rests)]
        self._inputs = [multipliers[symbol] for symbol in needed]
        self._places = dict(zip(grid, np.ix_(*grid.values()), strict=True))
        self._coordinates = [symbol.name for symbol in jet.coordinates]
        self._rests = vectorised([*needed, *jet.coordinates], rests)
        self._weights: dict[float, tuple[Spectra, ...]] = {}

    def solve(self, start: Floats, times: Floats, tolerance: float = 1e-4, most_steps: int = MOST_STEPS) -> Floats:
        """The snapshots (n_times, n_fields, *grid) from the first (n_fields, *grid). They are NaN after divergence.

        `tolerance` bounds the relative error of a cruder, embedded step. The solution's own is far smaller.
        """
        snapshots = np.full((len(times), *start.shape), np.nan)
        snapshots[0], spectra, pace = start, fft.rfftn(start, self.shape), 0.0
        for index, gap in enumerate(np.diff(times), start=1):
            count = 2 ** math.ceil(math.log2(max(gap * pace, 1)) - 1e-6)
            while not (attempt := self.march(spectra, gap, count, tolerance, times[index - 1]))[1] <= tolerance:
                if (count := 2 * count) > most_steps:
                    return snapshots
            spectra, pace = attempt[0], count / gap / (2 if attempt[1] < tolerance / 12 else 1)
            snapshots[index] = fft.irfftn(spectra, self.shape)
        return snapshots

    def march(
        self, spectra: Spectra, duration: float, count: int, tolerance: float = np.inf, time: float = 0.0
    ) -> tuple[Spectra, float]:
        """Take `count` equal steps from `time`, unless one is too crude. Returns the spectra and the largest error."""
        worst, step = 0.0, duration / count
        with np.errstate(all="ignore"):
            whole, half, stage, first, middle, last = self._weights_for(step)
            for now in time + step * np.arange(count):
                at_start = self._rest(spectra, now)
                at_a = self._rest(a := half * spectra + stage * at_start, now + step / 2)
                at_b = self._rest(half * spectra + stage * at_a, now + step / 2)
                at_c = self._rest(crude := half * a + stage * (2 * at_b - at_start), now + step)
                spectra = whole * spectra + first * at_start + 2 * middle * (at_a + at_b) + last * at_c
                error = float(np.linalg.norm(spectra - crude) / (np.linalg.norm(spectra) + 1e-300))
                if not error <= tolerance:
                    return spectra, np.inf
                worst = max(worst, error)
        return spectra, worst

    def _rest(self, spectra: Spectra, time: float) -> Spectra:
        values = [fft.irfftn(spectra[field] * multiplier, self.shape) for field, multiplier in self._inputs]
        coordinates = [self._places.get(name, time) for name in self._coordinates]
        rests = np.empty((len(spectra), *self.shape))
        for row, rest in enumerate(self._rests(*values, *coordinates)):
            rests[row] = rest
        return np.asarray(fft.rfftn(rests, self.shape))

    def _weights_for(self, step: float) -> tuple[Spectra, ...]:
        """The weights, as means round a circle, which avoids cancellation near zero (Kassam and Trefethen, 2005)."""
        key = float(f"{step:.12g}")
        if key not in self._weights:
            if len(self._weights) >= 16:
                self._weights.clear()
            exponent = step * self.linear
            z = exponent[..., None] + _CIRCLE
            grown = np.exp(z)
            quotients = (
                (np.exp(z / 2) - 1) / z,
                (-4 - z + grown * (4 - 3 * z + z * z)) / (z * z * z),
                (2 + z + grown * (z - 2)) / (z * z * z),
                (-4 - 3 * z - z * z + grown * (4 - z)) / (z * z * z),
            )
            self._weights[key] = (np.exp(exponent), np.exp(exponent / 2), *(step * q.mean(axis=-1) for q in quotients))
        return self._weights[key]
