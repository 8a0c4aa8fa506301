"""The likelihood of a stream: that of its recent rows, times the Gaussian summary of all earlier ones."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.structure import Structure
from activesindy.likelihood.protocol import Residuals
from activesindy.likelihood.quadratic import coefficient_scale, parameter_scale
from activesindy.likelihood.trajectories.archive import ArchivedRows, Moments
from activesindy.likelihood.trajectories.likelihood import NO_COLUMNS, TrajectoryLikelihood
from activesindy.likelihood.trajectories.linearisation import Linearisation
from activesindy.likelihood.trajectories.noise import NoiseLevels
from activesindy.likelihood.trajectories.preparation import SENSOR_FLOOR
from activesindy.likelihood.trajectories.series import spread_of


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowLinearisation(Linearisation):
    """A linearisation whose rows have weights, and to which the archive adds a quadratic."""

    weights: Floats  # (n_rows,)
    archived_deviance: float  # the archive's χ², up to a constant
    archived_information: Floats  # (n_columns, n_columns)
    archived_score: Floats  # (n_columns,)

    def deviance(self) -> float:
        forgotten = 0.0
        if self.weights[0] < 1:
            precisions = self.filtered.precisions * self.spread**2
            by_reading = self.residuals**2 - np.log(np.where(precisions > 0, precisions, 1.0))
            forgotten = float((1 - self.weights) @ by_reading.sum(axis=1))
        return super().deviance() - forgotten + self.archived_deviance

    def normal_equations(self) -> tuple[Floats, Floats]:
        information, score = self.normal_equations_of(slice(None))
        return information + self.archived_information, score + self.archived_score

    def normal_equations_of(self, rows: slice) -> tuple[Floats, Floats]:
        """The share of some rows in the information (k, k) and the score (k,)."""
        regressors, residuals = self.regressors[rows], self.residuals[rows]
        if self.weights[0] < 1:
            roots = np.sqrt(self.weights[rows, None])
            regressors, residuals = regressors * roots[..., None], residuals * roots
        matrix = regressors.reshape(residuals.size, self.sensitivities.shape[-1])
        return matrix.T @ matrix, residuals.ravel() @ matrix


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowLikelihood(TrajectoryLikelihood):
    """With no archive and no forgetting, it is the likelihood of a recording."""

    archive: ArchivedRows | None  # the samples before the first row, weighted as they were then
    memory: float  # The age, in rows, at which a sample's weight has fallen to 1/e. It may be infinite.

    @classmethod
    def of(cls, recent: TrajectoryLikelihood, archive: ArchivedRows | None, memory: float) -> Self:
        """Its sizes are those of the whole stream, so that a long rest does not make noise look like movement."""
        own = {field.name: getattr(recent, field.name) for field in fields(TrajectoryLikelihood)}
        window, n = cls(**own, archive=archive, memory=memory), len(recent.slope)
        if archive is None:
            return window
        variables, terms = window._moments()
        share = len(recent.series) / variables.weight
        slope = np.sqrt((1 - share) * archive.slope**2 + share * recent.slope**2)
        spread = spread_of(np.sqrt(variables.variance[:n]), variables.mean[:n])
        least_sensor = np.maximum(recent.floor.sensor, SENSOR_FLOOR * spread)
        floor = NoiseLevels(least_sensor, recent.floor.process * slope / recent.slope)
        scale = parameter_scale(recent.structure, coefficient_scale(slope, terms.mean, np.sqrt(terms.variance)))
        return replace(window, spread=spread, slope=slope, floor=floor, scale=scale)

    def archived(self, values: Floats, count: int) -> ArchivedRows:
        """The archive once the first `count` rows have joined it, expanded about θ."""
        leaving = self.on(np.arange(count))
        quadratic = leaving.quadratic(values)
        return ArchivedRows(quadratic.information, quadratic.vector, *leaving._moments(), self.slope)

    def expand(self, values: Floats, columns: Ints = NO_COLUMNS) -> WindowLinearisation:
        linear, size = super().expand(values, columns), len(values)
        earlier = self._earlier
        information, vector = (earlier.information, earlier.vector) if earlier else (np.zeros((size, size)), 0 * values)
        score = vector - information @ values
        return WindowLinearisation(
            **linear.parts(),
            weights=np.exp(np.arange(1 - len(self.series), 1) / self.memory),
            archived_deviance=-float(values @ (vector + score)),
            archived_information=information[np.ix_(columns, columns)],
            archived_score=score[columns],
        )

    def residuals(self, values: Floats) -> Residuals:
        recent = super().residuals(values)
        if (earlier := self._earlier) is None:
            return recent
        ranges = zip(recent.tested.items(), earlier.variables.low, earlier.variables.high, strict=True)
        tested = {name: (min(own[0], float(low)), max(own[1], float(high))) for (name, own), low, high in ranges}
        return replace(recent, tested=tested, spare=recent.spare + round(earlier.variables.weight * len(self.slope)))

    def inflated(self, values: Floats, residuals: Residuals) -> Self:
        # The archive loses as large a share of its information as the rows do.
        inflated = super().inflated(values, residuals)
        share = np.min(self._rate_variance / inflated._rate_variance)
        return replace(inflated, archive=self.archive and self.archive.faded(share))

    def under(self, structure: Structure, values: Floats) -> Self:
        # The archive knows nothing of other terms.
        archive = self.archive if structure.terms is self.structure.terms else None
        return replace(super().under(structure, values), archive=archive)

    @cached_property
    def _earlier(self) -> ArchivedRows | None:
        """The archive, weighted as it is at the last row."""
        return self.archive and self.archive.faded(np.exp(-len(self.series) / self.memory))

    @property
    def _rate_variance(self) -> Floats:
        """(n_states,): both kinds of noise as an error of the rates, at the pace at which the states move."""
        return (self.noise.sensor * self.slope / self.spread) ** 2 + self.noise.process**2 / self.series.step

    def _moments(self) -> tuple[Moments, Moments]:
        """Of the variables and the terms, over the rows and the archive."""
        variables, earlier = np.hstack([self.states, self.series.controls]), self._earlier
        terms = np.nan_to_num(self.structure.basis.evaluate(variables), posinf=0.0, neginf=0.0)
        own = Moments.of(variables), Moments.of(terms)
        return (earlier.variables.then(own[0]), earlier.terms.then(own[1])) if earlier else own
