"""The PDEs of the two papers."""

import numpy as np
from scipy.ndimage import gaussian_filter

from activesindy.data.arrays import Floats
from activesindy.equations.library import Library
from activesindy.systems.fields.system import FieldSystem

SILENCE = 1e-3
"""The standard deviation of a silent start. That of the chaos which grows from it is about 1.2."""
GRAIN = 0.5
"""The length over which disorder is smoothed, so that a grid can resolve it."""


def kuramoto_sivashinsky(points: int = 256, *, silent: bool = False, seed: int = 0) -> FieldSystem:
    """Chaos on a ring of length 32π, in 251 snapshots at steps of 0.4.

    Args:
        points: The size of the grid.
        silent: Whether to start from faint random ripples, drawn by `seed`, and not from one smooth wave.
        seed: Picks the ripples.
    """
    x = _ring(0, 32 * np.pi, points)
    start = np.cos(x / 16) * (1 + np.sin(x / 16))
    if silent:
        cosines, sines = np.random.default_rng(seed).standard_normal((2, 32)) * SILENCE / np.sqrt(32)
        phases = np.arange(1, 33)[:, None] * x / 16
        start = cosines @ np.cos(phases) + sines @ np.sin(phases)
    equations, library = {"u": "-u*u_x - u_xx - u_xxxx"}, Library(degree=2, derivatives=4)
    return FieldSystem("Kuramoto–Sivashinsky", equations, {"x": x}, _every(0.4, 251), {"u": start}, library)


def kdv(points: int = 256) -> FieldSystem:
    """A Korteweg–de Vries soliton of speed 1 overtakes one of speed 0.4, on a ring of length 60."""
    x = _ring(-30, 60, points)
    start = sum(speed / 2 / np.cosh(np.sqrt(speed) / 2 * (x - at)) ** 2 for speed, at in ((1, -12), (0.4, -2)))
    equations, library = {"u": "-6*u*u_x - u_xxx"}, Library(degree=2, derivatives=4)
    return FieldSystem("Korteweg–de Vries", equations, {"x": x}, _every(0.1, 201), {"u": np.array(start)}, library)


def reaction_diffusion(points: int = 64, *, disorder: float = 0.0, seed: int = 0) -> FieldSystem:
    """The λ–ω system on a periodic square of side 20, in 100 snapshots at steps of 0.1. It starts as a spiral.

    Args:
        points: The size of the grid along each axis.
        disorder: The standard deviation of random bumps added to the start, within about 5 of the centre. They are
            part of the field, and evolve with it.
        seed: Picks the bumps.
    """
    x = _ring(-10, 20, points)
    place = x[:, None] + 1j * x
    radius = np.abs(place)
    spiral = np.tanh(radius) * np.exp(1j * (np.angle(place) - radius))
    white = np.random.default_rng(seed).standard_normal((2, points, points))
    smooth = gaussian_filter(white, GRAIN * points / 20, mode="wrap", axes=(1, 2))
    bumps = disorder * np.exp(-((radius / 5) ** 4)) * smooth / smooth.std()
    equations = {
        "u": "0.1*(u_xx + u_yy) + u - (u**2 + v**2)*(u - v)",
        "v": "0.1*(v_xx + v_yy) + v - (u**2 + v**2)*(u + v)",
    }
    start, library = {"u": spiral.real + bumps[0], "v": spiral.imag + bumps[1]}, Library(degree=3, derivatives=2)
    return FieldSystem("reaction–diffusion", equations, {"x": x, "y": x}, _every(0.1, 100), start, library)


def _every(step: float, count: int) -> Floats:
    return np.arange(count, dtype=np.float64) * step


def _ring(first: float, length: float, points: int) -> Floats:
    return np.linspace(first, first + length, points, endpoint=False)
