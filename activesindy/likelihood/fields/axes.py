"""Test functions along one axis of space or time, as matrices that act on samples.

The test functions are nearly orthogonal, and so are their derivatives. That makes the noise of one integral nearly
independent of the next, which overlapping bumps cannot offer.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy import integrate, linalg, sparse
from scipy.interpolate import BSpline, make_interp_spline
from scipy.sparse.linalg import splu

from activesindy.data.arrays import Floats
from activesindy.likelihood.trajectories.series import difference_weights

MOST_WAVES = 256
MOST_SPLINES = 192
MOST_TIME_MODES = 12
SPLINE_DEGREE = 7
TAME_IN_TIME, TAME_IN_SPACE = 8.0, 200.0
"""Interpolation between uneven samples may multiply their noise by this much at its worst point."""
_DIGITS = 11


@dataclass(frozen=True, eq=False)
class Axis:
    """One axis of a grid.

    Attributes:
        points: (n_points,), rising or falling. If they fall, lengths along the axis are negative.
        periodic: Whether the point after the last is the first.
        tests: (n_orders, n_modes, n_points). Row m of `tests[k]` integrates the k-th derivative of the data against
            test function m. The smoothest come first.
    """

    points: Floats
    periodic: bool
    tests: Floats

    @classmethod
    def of(cls, points: Floats, periodic: bool, order: int) -> Self:
        """An axis with test functions for derivatives up to `order`."""
        tests = _waves(points, order) if periodic else _beam_modes(points, order)
        return cls(points, periodic, tests / np.linalg.norm(tests[0], axis=1, keepdims=True))

    @cached_property
    def roughness(self) -> sparse.csr_array:
        """The differences along it that leave only noise."""
        return roughness(self.points, 6)

    def slope(self, values: Floats, axis: int) -> Floats:
        """The first derivative of values that run along this axis in their dimension `axis`."""
        count, length = len(self.points), self.points[-1] - self.points[0]
        if not self.periodic:
            unit = (self.points - self.points[0]) / length
            return np.asarray(make_interp_spline(unit, values, 5, axis=axis)(unit, 1) / length)
        wavenumbers = 2 * np.pi * np.fft.rfftfreq(count, length / (count - 1))
        spectrum = np.fft.rfft(np.moveaxis(values, axis, -1)) * (1j * wavenumbers)
        return np.moveaxis(np.fft.irfft(spectrum, count), -1, axis)


def time_tests(times: Floats) -> tuple[Floats, Floats]:
    """Test functions over a block of `times`, for the data and for their derivative.

    Returns:
        The matrices (2, n_modes, n_times), and the same from a cruder interpolation, to judge the first's error by.
    """
    units = np.array([1.0, 1 / (times[-1] - times[0])])[:, None, None]
    fine, crude = _unit_time_tests(_spacing(times))
    return fine * units, crude * units


def _spacing(points: Floats) -> tuple[float, ...]:
    """The points moved onto [0, 1], and rounded, so that all evenly spaced blocks of one length share their work."""
    shares = (points - points[0]) / (points[-1] - points[0])
    return tuple((shares.round(_DIGITS) if np.diff(shares).min() > 10 ** (-_DIGITS / 2) else shares).tolist())


@lru_cache(maxsize=32)
def _unit_time_tests(spacing: tuple[float, ...]) -> tuple[Floats, Floats]:
    if len(elapsed := np.array(spacing)) <= 3:
        return _closed_rules(elapsed)
    nodes, weights = _gauss(elapsed, 6)
    frequencies = np.pi / elapsed[-1] * np.arange(1, min(len(elapsed) // 2, MOST_TIME_MODES) + 1)[:, None]
    sines = weights * np.stack([np.sin(frequencies * nodes), -frequencies * np.cos(frequencies * nodes)])
    degrees = [degree for degree in (5, 3, 2) if degree < len(elapsed) and _is_tame(elapsed, degree, TAME_IN_TIME)]
    fine, crude = (_on_samples(sines, nodes, elapsed, degree) for degree in [*degrees, 1, 1][:2])
    _, mixing = linalg.eigh(fine[1] @ fine[1].T, fine[0] @ fine[0].T)
    return mixing.T @ fine, mixing.T @ crude


def roughness(points: Floats, order: int) -> sparse.csr_array:
    """Differences (n_points − order, n_points) that keep the size of white noise and remove what is smooth."""
    places = np.arange(len(points) - order)[:, None] + np.arange(order + 1)
    weights = difference_weights(np.asarray(points[places], dtype=float))
    return sparse.csr_array((weights.ravel(), places.ravel(), np.arange(0, places.size + 1, order + 1)))


def along(matrix: Floats | sparse.csr_array, values: Floats, axis: int) -> Floats:
    """Apply a matrix (m, n) to the dimension `axis` of values, which has length n."""
    moved = np.moveaxis(values, axis, 0)
    product = matrix @ moved.reshape(len(moved), -1)
    return np.moveaxis(product.reshape(-1, *moved.shape[1:]), 0, axis)


def _closed_rules(elapsed: Floats) -> tuple[Floats, Floats]:
    """For two or three snapshots the best test function is 1: Simpson's rule, the trapezoid or, cruder, Euler's."""
    samples = np.eye(len(elapsed))
    simpson, trapezoid = (rule(samples, x=elapsed) for rule in (integrate.simpson, integrate.trapezoid))
    change = samples[-1] - samples[0]
    crude = trapezoid if len(elapsed) == 3 else elapsed[-1] * samples[0]
    size = np.linalg.norm(simpson)
    return np.array([[simpson], [change]]) / size, np.array([[crude], [change]]) / size


def _waves(points: Floats, order: int) -> Floats:
    """1, then sines and cosines in turn, up to half the highest wavenumber that the grid can hold."""
    count = len(points)
    turns = np.arange(min(count // 4, MOST_WAVES) + 1)[:, None]
    waves = np.exp(2j * np.pi * turns * np.arange(count) / count)
    by_parts = -2j * np.pi * turns * (count - 1) / (count * (points[-1] - points[0]))
    derivatives = np.stack([waves * by_parts**k for k in range(order + 1)])
    return np.stack([derivatives.imag, derivatives.real], axis=2).reshape(order + 1, -1, count)[:, 1:]


def _beam_modes(points: Floats, order: int) -> Floats:
    """The vibrations of a clamped beam, whose derivatives below `order` vanish at the ends.

    So no boundary condition is needed, and the highest derivatives are orthogonal as well as the modes themselves.
    """
    clamped, length = max(order, 1), points[-1] - points[0]
    degree, unit = clamped + 2, (points - points[0]) / length
    breaks = np.linspace(0, 1, min(len(points) // 2, MOST_SPLINES) + 1)
    knots = np.pad(breaks, degree, mode="edge")
    splines = BSpline(knots, np.eye(len(knots) - degree - 1)[:, clamped:-clamped], degree)
    nodes, weights = _gauss(np.union1d(unit, breaks), degree + 2)
    values, bending = (np.sqrt(weights)[:, None] * splines(nodes, k) for k in (0, clamped))
    orthonormal = linalg.inv(np.linalg.qr(values, mode="r"))
    smoothest = linalg.svd(np.linalg.qr(bending, mode="r") @ orthonormal)[2][::-1]
    modes = BSpline(knots, splines.c @ orthonormal @ smoothest[: max(2 * len(smoothest) // 3, 1)].T, degree)
    by_parts = np.stack([(-1 / length) ** k * weights * modes(nodes, k).T for k in range(order + 1)])
    degrees = (degree for degree in (SPLINE_DEGREE, 5, 3, 1) if _is_tame(unit, degree, TAME_IN_SPACE))
    return _on_samples(by_parts, nodes, unit, next(degrees))


def _gauss(breaks: Floats, count: int) -> tuple[Floats, Floats]:
    """The nodes and weights of Gauss's rule with `count` points between each pair of breaks."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    halves = np.diff(breaks)[:, None] / 2
    return (breaks[:-1, None] + halves * (nodes + 1)).ravel(), (halves * weights).ravel()


def _on_samples(rules: Floats, nodes: Floats, points: Floats, degree: int) -> Floats:
    """Turn weights (..., n_nodes) on the spline through some samples into weights (..., n_points) on the samples."""
    knots = make_interp_spline(points, points, degree).t
    at_nodes, at_points = (BSpline.design_matrix(where, knots, degree) for where in (nodes, points))
    weights = splu(at_points.T.tocsc()).solve(at_nodes.T @ rules.reshape(-1, len(nodes)).T)
    return np.asarray(weights.T.reshape(*rules.shape[:-1], len(points)))


def _is_tame(points: Floats, degree: int, most: float) -> bool:
    """Whether a spline stays near its samples when they zigzag, which is the worst that noise can do."""
    zigzag = make_interp_spline(points, (-1.0) ** np.arange(len(points)), degree)
    return bool(np.abs(zigzag((points[1:] + points[:-1]) / 2)).max() <= most)
