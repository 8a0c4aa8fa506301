"""The likelihood of noisy states under a model, linearised about an estimate of the true path."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.flow import VectorField
from activesindy.likelihood import kalman
from activesindy.likelihood.elimination import Eliminated
from activesindy.likelihood.trajectories.series import Series

CORE = 3.0
"""Model error is Gaussian up to this many standard deviations."""
TAIL = 10.0
"""The degrees of freedom of its heavy tail, which lets a link give way where the linearisation or the model fails."""
INTEGRATION_ERROR = 0.3
"""The tolerance of the integrator's coarser solution, in units of the noise. The one used is some 30 times closer."""
DIVERGED_LINK = 40.0
"""What a link that cannot be integrated adds to −2 log L."""
START_WIDTH = 3.0
"""The prior standard deviation of a run's start, in units of the state's spread."""


@dataclass(frozen=True, eq=False)
class Noise:
    """Standard deviations, each (n_states,).

    Attributes:
        sensor: Of each reading.
        drift: Of the model error that builds up in a unit of time. Its variance grows in proportion to time.
    """

    sensor: Floats
    drift: Floats

    def over(self, span: float | Floats) -> Floats:
        """The noise of a reading that is predicted this far ahead."""
        return np.sqrt(self.sensor**2 + self.drift**2 * span)


@dataclass(frozen=True, eq=False)
class Linearisation(Eliminated):
    """A model and a path, with the first-order effect of changing either.

    Attributes:
        series: The data.
        spread: (n_states,), the standard deviation of each state.
        noise: The noise that weighs the readings and links.
        transitions: (n_rows, n_states, n_states), the derivative of each link's end by its start.
        effects: (n_rows, n_states, n_columns), its derivative by some coefficients.
        defects: (n_rows, n_states), how far each link's end lies from the path's next row.
        misfits: (n_rows, n_states), the readings less the path.
        sound: (n_rows,), the links that could be integrated.
        slack: (n_rows, n_states), the variance that the heavy tail adds to each link.
    """

    series: Series
    spread: Floats
    noise: Noise
    transitions: Floats
    effects: Floats
    defects: Floats
    misfits: Floats
    sound: Mask
    slack: Floats

    @classmethod
    def about(
        cls, field: VectorField, states: Floats, series: Series, spread: Floats, noise: Noise, columns: Ints
    ) -> Self:
        """Linearise about a path (n_rows, n_states), for the coefficients in `columns`."""
        variables = np.hstack([states, series.controls])
        ends, steps = field.advance(variables, series.spans, INTEGRATION_ERROR * noise.over(series.step))
        transitions, effects = field.sensitivities(variables, series.spans, steps, columns)
        ends[:-1] -= states[1:]
        checksum = ends.sum(axis=1) + transitions.sum(axis=(1, 2)) + effects.sum(axis=(1, 2))
        sound = series.linked & np.isfinite(checksum)
        ends[~sound] = effects[~sound] = 0.0
        slack = np.maximum(ends**2 - CORE**2 * series.spans[:, None] * noise.drift**2, 0.0) / TAIL
        return cls(series, spread, noise, transitions, effects, ends, series.readings - states, sound, slack)

    @cached_property
    def chain(self) -> kalman.Chain:
        variance = self.series.spans[:, None] * self.noise.drift**2 + self.slack
        variance[~self.sound] = np.inf
        sensor_variance, start_variance = self.noise.sensor**2 * self.series.profile, (START_WIDTH * self.spread) ** 2
        return kalman.Chain(self.transitions, self.defects, self.misfits, variance, sensor_variance, start_variance)

    @property
    def strain(self) -> Floats:
        """(n_rows, n_states): each link's slack, against the variance that it has anyway. Past 1 it gives way."""
        return self.slack / self.noise.over(self.series.spans[:, None]) ** 2

    def damage(self) -> float:
        """What the links that gave way or diverged add to −2 log likelihood."""
        strain, diverged = self.strain, np.count_nonzero(self.series.linked & ~self.sound)
        return float(TAIL * np.sum(np.log1p(strain) - strain / (1 + strain)) + DIVERGED_LINK * diverged)

    def deviance(self) -> float:
        """−2 log likelihood, up to a constant."""
        precisions = self.filtered.precisions * self.spread**2  # Free of units, so that the constant is too.
        return float(np.sum(self.residuals**2) - np.log(precisions[precisions > 0]).sum() + self.damage())

    def normal_equations(self) -> tuple[Floats, Floats]:
        """The Fisher information (k, k) and the score (k,) of the coefficients, with the states eliminated."""
        regressors = self.regressors.reshape(self.residuals.size, self.effects.shape[-1])
        return regressors.T @ regressors, self.residuals.ravel() @ regressors

    def moved(self, change: Floats) -> Self:
        """The linear model after the coefficients have changed by `change` (n_columns,)."""
        return replace(self, defects=self.defects + self.effects @ change)

    def with_likelier_noise(self, floor: Noise, n_fitted: int = 0) -> Self:
        """One fixed-point step towards the noise of greatest marginal likelihood.

        Fitted coefficients take up part of the noise, so their number is allowed for. Drift at its floor stays there.
        """
        smoothed, series = self.smoothed, self.series
        spare = max(1 - n_fitted / series.measured.sum(), 0.5)
        sensor = _rescaled(self.noise.sensor, smoothed.sensor_pull, smoothed.sensor_stiffness, series.profile, spare)
        sensor, drift = np.maximum(sensor, floor.sensor), self.noise.drift
        if np.any(drift > floor.drift):
            drift = _rescaled(drift, smoothed.link_pull, smoothed.link_stiffness, series.spans[:, None], spare)
            # Beside a large model error the sensor noise is hardly determined, and from 0 it could never recover.
            sensor = np.maximum(sensor, 0.1 * drift * np.sqrt(series.step))
        return replace(self, noise=Noise(sensor, np.maximum(drift, floor.drift)))

    def taut(self) -> Self:
        """The linear model with no link allowed to give way."""
        return replace(self, slack=np.zeros_like(self.slack))


def _rescaled(deviation: Floats, pull: Floats, stiffness: Floats, weights: Floats, spare: float) -> Floats:
    """MacKay's update of standard deviations (n_states,): the squared disturbances over the freedom that they took."""
    squares, freedom = np.sum(weights * pull**2, axis=0), spare * np.sum(weights * stiffness, axis=0)
    ratio = np.divide(squares, freedom, out=np.ones_like(squares), where=deviation**2 * freedom > 1e-3)
    return np.asarray(deviation * np.sqrt(ratio))
