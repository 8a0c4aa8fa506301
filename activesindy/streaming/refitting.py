"""Gauss–Newton on the recent samples, in turn with the term search and the estimate of the noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.findings import Finding
from activesindy.data.trajectory import Trajectory
from activesindy.inference.checks import conclude
from activesindy.inference.model import Model
from activesindy.inference.posterior import Posterior
from activesindy.inference.selection import select
from activesindy.likelihood.trajectories.series import Series, spread_of
from activesindy.streaming import noise, notes
from activesindy.streaming.filtering import Variances
from activesindy.streaming.regime import Setup
from activesindy.streaming.summary import Moments, Summary
from activesindy.streaming.track import Track

FEWEST_READINGS = 12
_LEANING = 0.1
"""An estimate leans on model error if that of one link is this share of the sensor noise."""
_SLOWEST = 0.01
"""No state is expected to move by less than this share of its noise in a link."""
_MOST_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class Estimate:
    """All that the filter needs.

    Attributes:
        coefficients: (n_states, n_terms).
        variances: The noise about them.
        start: (n_states,), the states at the first recent row.
        gliding: Whether the inputs glide from sample to sample, and are not held.
    """

    coefficients: Floats
    variances: Variances
    start: Floats
    gliding: bool = False

    def as_applied(self, table: Floats) -> Floats:
        """The samples, each with the inputs that act over the link from it."""
        if not self.gliding:
            return table
        applied, inputs = table.copy(), slice(1 + len(self.start), None)
        applied[:-1, inputs] = (table[:-1, inputs] + table[1:, inputs]) / 2
        return applied


@dataclass(frozen=True, eq=False)
class Review:
    """The recent samples `table`, seen through an estimate, together with the `archive` of all earlier ones."""

    setup: Setup
    table: Floats
    archive: Summary
    estimate: Estimate

    @classmethod
    def fresh(cls, setup: Setup, table: Floats) -> Self:
        """With no terms yet, so that all movement is model error. Every state needs a few readings."""
        times, readings, inputs = np.split(table, [1, 1 + len(setup.basis.states)], axis=1)
        columns = [column[~np.isnan(column)] for column in readings.T]
        deviation, mean, start, movement = np.array(
            [(c.std(), c.mean(), np.median(c[:3]), np.mean(np.diff(c) ** 2)) for c in columns]
        ).T.copy()
        sizes = noise.Sizes(spread_of(deviation, mean), np.sqrt(movement), _step(setup, table))
        if setup.kind == "map":
            variances = sizes.bounded((0.1 * deviation) ** 2, 0 * mean, deviation**2 + mean**2)
        else:
            # With too much model error, the first fit would take sensor noise for a fast decay.
            roughness = Series.of(setup.basis.states, [Trajectory(times[:, 0], readings, inputs)]).roughness()
            variances = sizes.bounded(roughness**2, 0 * mean, movement / sizes.step)
            variances = noise.likeliest(Track.along(setup, table, setup.basis.fixed, variances, start), sizes).variances
        return cls(setup, table, Summary.none(setup.basis), Estimate(setup.basis.fixed, variances, start))

    @property
    def coefficients(self) -> Floats:
        return self.estimate.coefficients

    @cached_property
    def track(self) -> Track:
        estimate = self.estimate
        table = estimate.as_applied(self.table)
        return Track.along(self.setup, table, estimate.coefficients, estimate.variances, estimate.start)

    @cached_property
    def summary(self) -> Summary:
        """Of the whole regime."""
        return self.summary_until(len(self.table))

    def summary_until(self, row: int) -> Summary:
        """Of the regime before `row`."""
        information, score = self.normal_equations(0, row)
        recent = Summary(information, score + information @ self.coefficients.ravel(), *self._moments_until(row))
        return self.archive.then(recent, np.exp(-row / self.setup.memory))

    def normal_equations(self, first: int, last: int) -> tuple[Floats, Floats]:
        """The information and score of the rows from `first` to before `last`, faded by their age at `last`."""
        regressors, residuals = self.track.regressors[first:last], self.track.residuals[first:last]
        if self.setup.memory < np.inf:
            roots = np.exp(np.arange(first - last, 0) / (2 * self.setup.memory))[:, None]
            regressors, residuals = regressors * roots[..., None], residuals * roots
        matrix = regressors.reshape(-1, self.coefficients.size)
        return matrix.T @ matrix, residuals.ravel() @ matrix

    def refitted(self) -> Self:
        """The review through the best estimate.

        No small step leads away from some wrong models. So while all samples are still at hand, an estimate that
        leans on model error competes with a fresh start, and inputs that always change may prove to glide.
        """
        best = self._converged()
        if self.archive.variables.weight or not readable(self.setup, self.table):
            return best
        if np.any(best.estimate.variances.drift * best._sizes.step > _LEANING**2 * best._reading_variance):
            best = min(best, self.fresh(self.setup, self.table)._converged(), key=Review._cost)
        moving = np.diff(self.table[:, 1 + len(self.coefficients) :], axis=0).any(axis=1)
        if self.setup.kind == "ode" and moving.mean() > 0.5:
            other = replace(best, estimate=replace(best.estimate, gliding=not best.estimate.gliding))
            best = min(best, other._converged(), key=Review._cost)
        return best

    def model(self, lacking: Sequence[str] = ()) -> Model:
        """The equations and their verdict, given any terms that the library lacks. Lasting residuals count for less."""
        basis, posterior = self.setup.basis, self._posterior
        lasting = noise.persistence(self._moved.residuals)
        if lasting.max() > 1.2:
            posterior = select(self.summary.evidence.tempered(lasting.max()), self.setup.structure, [posterior.best])
        variables, n = self.summary.variables, len(basis.states)
        resting = (variables.high - variables.low)[:n] < 3 * np.sqrt(self._reading_variance)
        found = [
            *(Finding("unexplained", "misfit", note) for note in notes.misfits(basis.states, lasting, self.track)),
            *(
                Finding("stream", "doubt", note)
                for note in notes.doubts(basis.states, resting, posterior.field.coefficients, lacking)
            ),
            *(Finding("stream", "remark", note) for note in notes.remarks(self.track, self.estimate.gliding)),
        ]
        levels = dict(zip(basis.states, np.sqrt(self._reading_variance).tolist(), strict=True))
        return conclude(posterior, found, self.summary.tested(basis), levels, self.setup.kind)

    def _moments_until(self, row: int) -> tuple[Moments, Moments, Moments]:
        """Of the variables, terms and slopes. The last two set the prior, so noise keeps them from zero at rest."""
        track, inputs = self.track, self.table[:row, 1 + len(self.coefficients) :]
        path, readings = (
            (track.path + track.smoothed.deviations)[:row],
            (track.path + np.nan_to_num(track.misfits))[:row],
        )
        spans = np.where(track.spans > 0, track.spans, np.nan)[: row - 1, None]
        slopes = np.hypot(np.diff(path, axis=0), _SLOWEST * np.sqrt(self._reading_variance)) / spans
        if self.setup.kind == "map":
            # What the terms must explain is how the next state varies, however far from zero it lies.
            slopes = np.broadcast_to(spread_of(readings.std(axis=0), readings.mean(axis=0)), readings.shape)
        terms = self.setup.basis.evaluate(np.hstack([readings, inputs]))
        return Moments.of(np.hstack([path, inputs])), Moments.of(terms), Moments.of(slopes)

    def _converged(self) -> Self:
        review = self
        for _ in range(_MOST_ROUNDS):
            if (better := review._improved()) is None:
                break
            review = replace(review, estimate=better)
        return review

    def _improved(self) -> Estimate | None:
        """The estimate after one more step; None if that would hardly differ."""
        if looser := noise.loosened(self.track, self._sizes):
            return replace(self.estimate, variances=looser)
        best, retuned = self._posterior.field.coefficients, noise.likeliest(self._moved, self._sizes)
        change = (best - self.coefficients).ravel()
        slight = change @ self.summary.information @ change < 4 * np.count_nonzero(best) + 4
        if slight and noise.alike(self.track, retuned, self._sizes):
            return None
        return replace(self.estimate, coefficients=best, variances=retuned.variances)

    def _cost(self) -> float:
        count = np.count_nonzero(~np.isnan(self.table[:, 1 : 1 + len(self.coefficients)]))
        choices = np.count_nonzero(self.coefficients) + self.estimate.gliding
        return float(count * self.track.deviance() + choices * np.log(count))

    @cached_property
    def _posterior(self) -> Posterior:
        return select(self.summary.evidence, self.setup.structure, [self.coefficients.ravel()])

    @cached_property
    def _moved(self) -> Track:
        return self.track.moved(self._posterior.field.coefficients - self.coefficients)

    @property
    def _reading_variance(self) -> Floats:
        return np.asarray(self.track.chain.sensor_variance.mean(axis=0))

    @cached_property
    def _sizes(self) -> noise.Sizes:
        n, variables, step = len(self.coefficients), self.summary.variables, _step(self.setup, self.table)
        spread = spread_of(np.sqrt(variables.variance[:n]), variables.mean[:n])
        return noise.Sizes(spread, spread if self.setup.kind == "map" else self.summary.slopes.size * step, step)


def readable(setup: Setup, table: Floats) -> bool:
    """Whether every state has readings enough for a fresh start."""
    return bool(np.sum(~np.isnan(table[:, 1 : 1 + len(setup.basis.states)]), axis=0).min() >= FEWEST_READINGS)


def _step(setup: Setup, table: Floats) -> float:
    return 1.0 if setup.kind == "map" else float(np.median(np.diff(table[:, 0])))
