"""Plain least squares on free runs of the equations.

Far from the optimum a path that is corrected to first order may leave the states' domain. One that is simulated afresh
cannot, so this likelihood brings constants in from anywhere in their ranges.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.flow import Links, VectorField
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.linearisation import INTEGRATION_ERROR, Linearisation, Noise, resolved
from activesindy.likelihood.trajectories.series import Series


@dataclass(frozen=True, eq=False)
class Shooting(TrajectoryLikelihood):
    """Of its path, only the first row of each stretch counts. The noise is whatever the residuals are."""

    @classmethod
    def of(cls, likelihood: TrajectoryLikelihood) -> Self:
        return cls(**vars(likelihood.drifting(0.0)))

    def linearise(self, values: Floats, columns: Ints) -> "_Shot":
        field, series, n = VectorField(self.structure, values), self.series, len(self.slope)
        rows, real = padded(series)
        links = self.simulate(values[None], self.states[rows[:, 0]][None], rows)
        links = Links(links.arguments[real], links.spans[real], links.steps[real], links.tolerance)
        squares = (series.readings - field.observe(links.arguments)) ** 2 / series.profile
        variance = np.where(series.measured, squares, 0.0).sum(axis=0) / np.maximum(series.measured.sum(axis=0), 1)
        if not np.isfinite(variance.sum() + links.arguments.sum()):
            return _Shot(self, None, np.inf, len(columns))
        sensor = np.maximum(resolved(np.sqrt(variance), self.spread, series.hidden), self.floor.sensor)
        noise, defects = Noise(sensor, 0 * self.floor.drift), np.zeros((len(series), n))
        linear = Linearisation.along(field, links, defects, series, self.spread, noise, columns)
        deviance = series.measured.sum(axis=0) @ (variance / sensor**2 + 2 * np.log(sensor / self.spread))
        return _Shot(self, linear, float(deviance) + (linear.tobit.deviance if linear.tobit else 0.0), len(columns))

    def simulate(self, values: Floats, starts: Floats, rows: Ints) -> Links:
        """Run some stretches under many θ (batch, n_parameters), which differ only in their constants.

        Args:
            values: The parameters.
            starts: (batch, n_stretches, n_states), to which the known starts are applied.
            rows: (n_stretches, n_times), from `padded`.

        Returns:
            Links with the leading axes (batch·n_stretches, n_times).
        """
        structure, series, n = self.structure, self.series, len(self.slope)
        field, opening = VectorField(structure, values[0]), series.opening[rows[:, 0]]
        starts = np.where(np.isnan(series.start[rows[:, 0], :n]), starts, series.start[rows[:, 0], :n])
        variables = np.zeros((len(values), *rows.shape, len(structure.basis.variables)))
        variables[..., :n], variables[..., n:] = starts[:, :, None], series.controls[rows]
        numbers = structure.numbers(structure.coordinates(values)[:, None, None], series.run[rows])
        arguments = structure.basis.join(variables, series.times[rows], numbers)
        arguments[:, opening, 0] = field.started(arguments[:, opening, 0])
        spans = np.tile(series.spans[rows[:, :-1]] * (np.diff(rows) > 0), (len(values), 1))
        tolerance = INTEGRATION_ERROR * np.minimum(self.noise.sensor, 0.03 * self.spread)[:n]
        return field.trace(arguments.reshape(-1, *arguments.shape[2:]), spans, tolerance)

    def path(self, values: Floats) -> Floats:
        """(n_rows, n_states): the free runs under θ; NaN once one has diverged."""
        rows, real = padded(self.series)
        arguments = self.simulate(values[None], self.states[rows[:, 0]][None], rows).arguments
        return np.array(arguments[real][:, : len(self.slope)])


def padded(series: Series) -> tuple[Ints, Mask]:
    """The rows (n_stretches, n_times) of each stretch, whose last is repeated to fill up, and which are no repeats."""
    lasts = np.flatnonzero(~series.linked)
    firsts = np.append(0, lasts[:-1] + 1)
    rows = firsts[:, None] + np.arange(np.max(lasts - firsts) + 1)
    return np.minimum(rows, lasts[:, None]), rows <= lasts[:, None]


@dataclass(frozen=True, eq=False)
class _Shot:
    """The expansion about free runs; None if one of them diverged."""

    likelihood: Shooting
    linear: Linearisation | None
    total: float
    width: int

    def deviance(self) -> float:
        return self.total

    def normal_equations(self) -> tuple[Floats, Floats]:
        return self.linear.normal_equations() if self.linear else (np.eye(self.width), np.zeros(self.width))

    def moved(self, change: Floats, fraction: float, retune: bool) -> Shooting:
        assert self.linear is not None
        path = self.linear.expected[:, : len(self.likelihood.slope)]
        states = path + fraction * self.linear.moved(change / fraction).smoothed.deviations
        return replace(self.likelihood, states=states, noise=self.linear.noise)
