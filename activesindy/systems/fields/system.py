"""A field whose equations are known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data import limits
from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment
from activesindy.data.fields.grids import increasing, read_fields, read_grid
from activesindy.data.fields.space import FieldSpace
from activesindy.equations.expressions import parse
from activesindy.equations.fields.jet import Jet
from activesindy.equations.library import Library
from activesindy.oracles.spectral import SpectralSolver


@dataclass(frozen=True, eq=False)
class FieldSystem:
    """Known PDEs on a periodic grid, with a usual start and usual times.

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
        """The equations, ready to be stepped."""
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
        """Like `solve`, with sensor noise whose size is the share `noise` of each field's standard deviation."""
        return with_noise(self.solve(start, times), noise, seed)

    def oracle(
        self, space: FieldSpace, *, noise: float = 0.01, seed: int = 0
    ) -> Callable[[Experiment], dict[str, Floats]]:
        """A simulator for a campaign. It misses the strengths of the patterns as `space.misses` says.

        Whatever the experiment, the sensors err by the share `noise` of each field's spread in the usual run.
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
    """Add Gaussian noise whose size is the share `noise` of each field's standard deviation."""
    if limits.number(noise, "noise") < 0:
        raise ValueError(f"noise is a share of each field's spread, such as 0.01, but got {noise!r}.")
    rng = np.random.default_rng(seed)
    return {name: field + rng.normal(0, noise * field.std(), field.shape) for name, field in fields.items()}
