"""Partial differential equations with known terms, solved on periodic grids, and those of the two papers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from activesindy.data import limits
from activesindy.data.arrays import Floats, increasing
from activesindy.data.experiment import Experiment
from activesindy.data.fields.grids import read_fields, read_grid
from activesindy.data.fields.space import FieldSpace
from activesindy.equations.expressions import parse
from activesindy.equations.fields.jet import Jet
from activesindy.equations.library import Library
from activesindy.oracles.spectral import SpectralSolver

SILENCE = 1e-3
"""The standard deviation of a silent start. That of the chaos which grows from it is about 1.2."""
GRAIN = 0.5
"""The length over which disorder is smoothed, so that a grid can resolve it."""


@dataclass(frozen=True, eq=False)
class FieldSystem:
    """Known PDEs on a periodic grid, with a default initial field and default times.

    Attributes:
        name: What tables and plots call it.
        equations: The true rate of change of each field, as text such as `"u_xx - u*u_x"`. It may use the axes and t.
        grid: The evenly spaced coordinates of one or two axes, without the repeated end point.
        times: (n_times,), when snapshots are taken.
        start: Each field (*grid) at the first time.
        library: Candidate terms, among which are the true ones. None stands for the default of `fit_field`.
    """

    name: str
    equations: Mapping[str, str]
    grid: Mapping[str, Floats]
    times: Floats
    start: Mapping[str, Floats]
    library: Library | None = None

    @cached_property
    def solver(self) -> SpectralSolver:
        """The spectral integrator of the equations."""
        points = read_grid(self.grid, periodic=True)[0]
        names = Jet(list(self.equations), list(points)).names
        sides = {field: parse(text, names) for field, text in self.equations.items()}
        return SpectralSolver(sides, points)

    def solve(self, start: Mapping[str, ArrayLike] | None = None, times: ArrayLike | None = None) -> dict[str, Floats]:
        """The exact snapshots (n_times, *grid) of each field, by default from the system's start at its times."""
        first = read_fields(self.start if start is None else start, (), self.solver.shape)
        if set(first) != set(self.equations):
            raise ValueError(f"The start must give the fields {list(self.equations)}, not {list(first)}.")
        at = increasing(self.times if times is None else times, "times")
        snapshots = self.solver.solve(np.array([first[field] for field in self.equations], dtype=float), at)
        if not (finite := np.isfinite(snapshots).reshape(len(at), -1).all(axis=1)).all():
            raise ValueError(f"The solution of {self.name} diverges after t = {at[finite][-1]:g}.")
        return dict(zip(self.equations, snapshots.swapaxes(0, 1), strict=True))

    def record(
        self,
        start: Mapping[str, ArrayLike] | None = None,
        times: ArrayLike | None = None,
        *,
        noise: float = 0.01,
        seed: int = 0,
    ) -> dict[str, Floats]:
        """Like `solve`, with sensor noise whose size is the fraction `noise` of each field's standard deviation."""
        return with_noise(self.solve(start, times), noise, seed)

    def oracle(
        self, space: FieldSpace, *, noise: float = 0.01, seed: int = 0
    ) -> Callable[[Experiment], dict[str, Floats]]:
        """A simulator for a campaign. The amplitudes of the patterns have the input noise `space.misses`.

        In every experiment, the measurement noise is the fraction `noise` of each field's standard deviation in the
        default run.
        """
        sizes = {name: noise * field.std() for name, field in self.solve().items()}
        return partial(_run, self, space, sizes, seed)


def _run(
    system: FieldSystem, space: FieldSpace, noise: Mapping[str, float], seed: int, experiment: Experiment
) -> dict[str, Floats]:
    rng, count = np.random.default_rng([seed, experiment.id]), len(space.states)
    unit = rng.uniform(-1, 1, count) if space.miss_shape == "uniform" else rng.standard_normal(count)
    start = experiment.start + unit * [space.misses.get(name, 0.0) for name in space.states]
    fields = system.solve(space.initial(start), experiment.times)
    return {name: field + rng.normal(0, noise[name], field.shape) for name, field in fields.items()}


def with_noise(fields: Mapping[str, Floats], noise: float, seed: int = 0) -> dict[str, Floats]:
    """Add Gaussian noise whose size is the fraction `noise` of each field's standard deviation."""
    if limits.number(noise, "noise") < 0:
        raise ValueError(f"noise is a fraction of each field's standard deviation, such as 0.01, but got {noise!r}.")
    rng = np.random.default_rng(seed)
    return {name: field + rng.normal(0, noise * field.std(), field.shape) for name, field in fields.items()}


def kuramoto_sivashinsky(points: int = 256, *, silent: bool = False, seed: int = 0) -> FieldSystem:
    """Chaos on a ring of length 32π, in 251 snapshots at steps of 0.4.

    Args:
        points: The size of the grid.
        silent: Whether to start from faint random ripples, drawn by `seed`, and not from one smooth wave.
        seed: The random seed of the ripples.
    """
    x = np.linspace(0, 32 * np.pi, points, endpoint=False)
    start = np.cos(x / 16) * (1 + np.sin(x / 16))
    if silent:
        cosines, sines = np.random.default_rng(seed).standard_normal((2, 32)) * SILENCE / np.sqrt(32)
        phases = np.arange(1, 33)[:, None] * x / 16
        start = cosines @ np.cos(phases) + sines @ np.sin(phases)
    equations, times = {"u": "-u*u_x - u_xx - u_xxxx"}, 0.4 * np.arange(251, dtype=float)
    return FieldSystem("Kuramoto–Sivashinsky", equations, {"x": x}, times, {"u": start}, Library(2, derivatives=4))


def kdv(points: int = 256) -> FieldSystem:
    """A Korteweg–de Vries soliton of speed 1 overtakes one of speed 0.4, on a ring of length 60."""
    x = np.linspace(-30, 30, points, endpoint=False)
    start = np.sum([c / 2 / np.cosh(np.sqrt(c) / 2 * (x - at)) ** 2 for c, at in ((1, -12), (0.4, -2))], axis=0)
    equations, times = {"u": "-6*u*u_x - u_xxx"}, 0.1 * np.arange(201, dtype=float)
    return FieldSystem("Korteweg–de Vries", equations, {"x": x}, times, {"u": start}, Library(2, derivatives=4))


def reaction_diffusion(points: int = 64, *, disorder: float = 0.0, seed: int = 0) -> FieldSystem:
    """The λ–ω system on a periodic square of side 20, in 100 snapshots at steps of 0.1. It starts as a spiral.

    Args:
        points: The size of the grid along each axis.
        disorder: The standard deviation of random bumps added to the start, within about 5 of the centre. They are
            part of the field, and evolve with it.
        seed: The random seed of the bumps.
    """
    x = np.linspace(-10, 10, points, endpoint=False)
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
    start, times = {"u": spiral.real + bumps[0], "v": spiral.imag + bumps[1]}, 0.1 * np.arange(100, dtype=float)
    return FieldSystem("reaction–diffusion", equations, {"x": x, "y": x}, times, start, Library(3, derivatives=2))
