"""The Fisher information that experiments would bring."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.data.space import DesignSpace
from activesindy.equations.basis import Basis
from activesindy.equations.flow import VectorField
from activesindy.inference.fitting import Fit
from activesindy.likelihood import kalman
from activesindy.likelihood.trajectories.linearisation import START_WIDTH
from activesindy.likelihood.trajectories.series import Series

REACH = 4.0
"""A model is trusted this many times the known range of a state beyond that range."""
MOST_STEPS = 32
"""A run that needs more Runge–Kutta steps between two samples is too fast for its sampling to be fitted."""


@dataclass(frozen=True, eq=False)
class Paths:
    """A batch of runs, predicted or fitted. The first two axes are (batch, n_rows).

    Attributes:
        variables: The states, then the inputs.
        spans: The time to the next row; 0 in the last.
        steps: The integrator's steps to the next row; 0 where there is no following it.
        measured: (batch, n_rows, n_states), where there is a reading.
    """

    variables: Floats
    spans: Floats
    steps: Ints
    measured: Mask


Matrix = Callable[[VectorField, Paths], Floats]
"""The information (batch, k, k) in runs of a model."""


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """Runs the experiments of a space on models of a fit."""

    space: DesignSpace
    fit: Fit

    @cached_property
    def tolerance(self) -> Floats:
        """(n_states,): the integrator need be no more exact than the noise."""
        return self.fit.noise.over(self.space.duration / self.space.samples)

    @cached_property
    def trusted(self) -> tuple[Floats, Floats]:
        """The lowest and highest states (n_states,) at which predictions count."""
        seen = np.vstack([*self.fit.states, self.space.starts.low, self.space.starts.high])
        margin = REACH * np.ptp(seen, axis=0) + 10 * self.fit.noise.sensor
        return seen.min(axis=0) - margin, seen.max(axis=0) + margin

    def predicted(self, field: VectorField, points: Floats) -> tuple[Paths, Mask]:
        """The runs at points (batch, dimension), and which of them (batch,) diverged."""
        start, times, controls, sampled = self.space.schedule(points)
        states, steps = field.trace(start, times, controls, self.tolerance, MOST_STEPS)
        low, high = self.trusted
        credible = np.logical_and.accumulate(((low <= states) & (states <= high)).all(axis=-1), axis=1)
        padded = np.zeros(times.shape, dtype=np.int64)
        padded[:, :-1] = steps * credible[:, 1:]
        measured = np.repeat((sampled & credible)[..., None], states.shape[-1], axis=-1)
        spans = np.diff(times, append=times[:, -1:])
        return Paths(np.concatenate([states, controls], axis=-1), spans, padded, measured), np.isnan(states[:, -1, 0])

    def fitted(self, index: int) -> Paths:
        """One finished run along its estimated states, as a batch of one."""
        series = Series.of([self.fit.runs[index]])
        variables = np.hstack([self.fit.states[index], series.controls])
        steps = self.fit.model.field.advance(variables, series.spans, self.tolerance)[1] * series.linked
        return Paths(variables[None], series.spans[None], steps[None], series.measured[None])


def noise_aware(fit: Fit, columns: Ints) -> Matrix:
    """The exact information of noisy states with an unknown start: what the fit would get from the runs."""
    sensor, drift = fit.noise.sensor**2, fit.noise.drift**2
    start = START_WIDTH**2 * np.maximum(np.vstack(fit.states).var(axis=0), sensor)

    def matrix(field: VectorField, paths: Paths) -> Floats:
        spans, steps = paths.spans.ravel(), paths.steps.ravel()
        transitions, effects = field.sensitivities(paths.variables.reshape(len(spans), -1), spans, steps, columns)
        links = np.where(steps[:, None] > 0, spans[:, None] * drift, np.inf)
        misfits = np.where(paths.measured.reshape(links.shape), 0.0, np.nan)
        chain = kalman.Chain(transitions, np.zeros_like(links), misfits, links, np.tile(sensor, (len(links), 1)), start)
        rows = kalman.whiten(chain, kalman.forward(chain), effects).reshape(len(paths.spans), -1, len(columns))
        return rows.mT @ rows

    return matrix


def regression(basis: Basis) -> Matrix:
    """ΘᵀΘ, the information of exact states and noisy derivatives. It is the same for every equation."""

    def matrix(_: VectorField, paths: Paths) -> Floats:
        rows = basis.evaluate(paths.variables)
        rows[~(paths.measured.any(axis=-1) & np.isfinite(rows).all(axis=-1))] = 0.0
        return rows.mT @ rows

    return matrix
