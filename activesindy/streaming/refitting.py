"""Gauss–Newton on the recent samples, in turn with the term search and the estimate of the noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.discovery.model import Model
from activesindy.discovery.posterior import Posterior
from activesindy.discovery.selection import select
from activesindy.discovery.verdict import conclude
from activesindy.streaming.filtering import GATE, Variances
from activesindy.streaming.regime import Setup
from activesindy.streaming.summary import Moments, Summary
from activesindy.streaming.track import Track

LEAST_SENSOR_NOISE = 1e-5
"""No sensor is trusted beyond this share of its state's spread."""
LEAST_MODEL_ERROR = 1e-3
"""No link is trusted beyond this share of the usual movement in it, nor beyond this share of the sensor noise."""
MOST_PERSISTENCE = 2.0
"""Residuals that move together for longer than this many samples are no noise."""
MOST_STRAINED = 0.05
"""If more links than this share give way, they are no accidents."""
_LEANING = 0.1
"""An estimate leans on model error if that of one link is this share of the sensor noise."""
_LEAP = 0.03
_MOST_ROUNDS = 12
_MOST_NOISE_STEPS = 6


@dataclass(frozen=True, eq=False)
class Estimate:
    """Coefficients (n_states, n_terms), the noise about them, and the states (n_states,) at the first recent row."""

    coefficients: Floats
    variances: Variances
    start: Floats

    @classmethod
    def first(cls, setup: Setup, table: Floats) -> Self:
        """No terms yet, so that all movement is model error. Every state needs a few readings."""
        series = [column[~np.isnan(column)] for column in table[:, 1 : 1 + len(setup.basis.states)].T]
        spread = _spread(np.array([np.std(s) for s in series]), np.array([np.mean(s) for s in series]))
        if setup.kind == "map":
            sensor, drift = (0.1 * spread) ** 2, np.array([np.mean(s**2) for s in series])
        else:
            sensor = np.array([np.mean(np.diff(s, 4) ** 2) / 70 for s in series])  # 70 is the gain of that difference.
            drift = np.array([np.mean(np.diff(s) ** 2) for s in series]) / np.median(np.diff(table[:, 0]))
        variances = Variances(np.maximum(sensor, (LEAST_SENSOR_NOISE * spread) ** 2), drift, (3 * spread) ** 2)
        return cls(setup.basis.fixed, variances, np.array([s[0] for s in series]))


@dataclass(frozen=True, eq=False)
class Review:
    """The recent samples `table`, seen through an estimate, together with the `archive` of all earlier ones."""

    setup: Setup
    table: Floats
    archive: Summary
    estimate: Estimate

    @property
    def coefficients(self) -> Floats:
        return self.estimate.coefficients

    @cached_property
    def track(self) -> Track:
        return Track.along(self.setup, self.table, self.coefficients, self.estimate.variances, self.estimate.start)

    @cached_property
    def summary(self) -> Summary:
        """Of the whole regime."""
        return self.summary_until(len(self.table))

    def summary_until(self, row: int) -> Summary:
        """Of the regime before `row`."""
        track, n = self.track, len(self.coefficients)
        information, score = self.normal_equations(0, row)
        path = (track.path + track.smoothed.deviations)[:row]
        variables, spans = np.hstack([path, self.table[:row, 1 + n :]]), track.spans[: row - 1, None]
        slopes = path if self.setup.kind == "map" else np.diff(path, axis=0) / np.where(spans > 0, spans, np.nan)
        moments = map(Moments.of, (variables, self.setup.basis.evaluate(variables), slopes))
        recent = Summary(information, score + information @ self.coefficients.ravel(), *moments)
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

        A few noisy samples fit a fast, noisy decay as well as anything, and no small step leads away from that. So
        while all samples are still at hand, an estimate that leans on model error competes with a fresh start.
        """
        warm = self._converged()
        sensor, drift, _ = warm.estimate.variances
        if self.archive.variables.weight or np.all(drift * self._step < _LEANING**2 * sensor):
            return warm
        return min(warm, replace(self, estimate=Estimate.first(self.setup, self.table))._converged(), key=Review._cost)

    def _converged(self) -> Self:
        review = self
        for _ in range(_MOST_ROUNDS):
            if (better := review._improved()) is None:
                break
            review = replace(review, estimate=better)
        return review

    def model(self) -> Model:
        """The equations and their verdict. Residuals that move together count for less."""
        basis, posterior = self.setup.basis, self._posterior
        lasting = persistence(self._moved.residuals)
        if lasting.max() > 1.2:
            posterior = select(self.summary.evidence.tempered(lasting.max()), basis, [posterior.members[0]])
        return conclude(
            basis,
            posterior,
            misfits=_misfits(basis.states, lasting, self._strained),
            tested=self.summary.tested(basis),
            noise=dict(zip(basis.states, np.sqrt(self.estimate.variances.sensor).tolist(), strict=True)),
            kind=self.setup.kind,
        )

    def _improved(self) -> Estimate | None:
        """The estimate after one more step; None if that would hardly differ."""
        track = self.track
        if (overrun := self._strained > 2 * MOST_STRAINED).any():
            needed = GATE**2 * np.quantile(track.slack, 1 - MOST_STRAINED, axis=0) / self._step
            variances = track.variances._replace(drift=track.variances.drift + overrun * needed)
            return replace(self.estimate, variances=variances)
        best, retuned = self._posterior.members[0], self._with_likeliest_noise(self._moved)
        change = (best - self.coefficients).ravel()
        if change @ self.summary.information @ change < 4 * np.count_nonzero(best) + 4 and self._alike(track, retuned):
            return None
        return Estimate(best, retuned.variances, self.estimate.start)

    def _cost(self) -> float:
        count = np.count_nonzero(self.track.filtered.precisions)
        return count * self.track.deviance() + np.count_nonzero(self.coefficients) * np.log(count)

    @cached_property
    def _posterior(self) -> Posterior:
        return select(self.summary.evidence, self.setup.basis, [self.coefficients])

    @cached_property
    def _moved(self) -> Track:
        return self.track.moved(self._posterior.members[0] - self.coefficients)

    @property
    def _strained(self) -> Floats:
        """(n_states,): the share of links that gave way."""
        return np.asarray(np.mean(self.track.slack > 0, axis=0))

    @cached_property
    def _step(self) -> float:
        return 1.0 if self.setup.kind == "map" else float(np.median(np.diff(self.table[:, 0])))

    def _with_likeliest_noise(self, track: Track) -> Track:
        n, variables = len(self.coefficients), self.summary.variables
        spread = _spread(np.sqrt(variables.variance[:n]), variables.mean[:n])
        movement = spread if self.setup.kind == "map" else self.summary.slopes.size * self._step
        # The likelihood is flat in a model error too small to matter, so small steps would never find a larger one.
        sensor, drift, _ = track.variances
        leap = track.variances._replace(drift=np.maximum(drift, _LEAP**2 * sensor / self._step))
        track = min(track, replace(track, variances=leap), key=Track.deviance)
        for _ in range(_MOST_NOISE_STEPS):
            sensor, drift, _ = track.likelier_variances()
            sensor = np.maximum(sensor, (LEAST_SENSOR_NOISE * spread) ** 2)
            drift = np.maximum(drift, LEAST_MODEL_ERROR**2 * np.maximum(movement**2, sensor) / self._step)
            previous, track = track, replace(track, variances=Variances(sensor, drift, (3 * spread) ** 2))
            if self._alike(previous, track):
                break
        return track

    def _alike(self, one: Track, other: Track) -> bool:
        """Whether two estimates of the noise weigh the samples alike. A variance too small to matter may differ."""
        sensor, drift = (np.array([track.variances[part] for track in (one, other)]) for part in (0, 1))
        drift = drift * self._step
        ratios = np.array([sensor + drift, (drift + 1e-5 * sensor) ** 0.5])
        return bool(np.abs(np.log(ratios[:, 0] / ratios[:, 1])).max() < 0.1)


def persistence(residuals: Floats) -> Floats:
    """(n_states,): for how many rows the residuals (n_rows, n_states) move together. White noise gives 1."""
    n_rows, power = len(residuals), np.abs(np.fft.rfft(residuals, 2 * len(residuals), axis=0)) ** 2
    products = np.fft.irfft(power, axis=0)[:n_rows]
    correlations = products[1:] / np.where(products[0] > 0, products[0], np.inf)
    clear = np.logical_and.accumulate(correlations > 3 / np.sqrt(n_rows), axis=0)
    # Residuals far below the least noise that is assumed may do as they like.
    return np.maximum((1 + 2 * np.sum(correlations * clear, axis=0)) * np.minimum(products[0] / n_rows, 1), 1.0)


def _spread(deviation: Floats, mean: Floats) -> Floats:
    """The standard deviation, or a stand-in for a state that has never moved."""
    spread = np.maximum(deviation, 1e-6 * np.abs(mean))
    return np.where(spread > 0, spread, 1e-30)


def _misfits(states: tuple[str, ...], lasting: Floats, strained: Floats) -> list[str]:
    advice = "The library may lack a term, or the equations may be drifting."
    return [
        f"The prediction errors of {state} last for about {rows:.0f} samples, which noise would not. {advice}"
        if rows > MOST_PERSISTENCE
        else f"{share:.0%} of the readings of {state} lie far from their predictions. {advice}"
        for state, rows, share in zip(states, lasting, strained, strict=True)
        if rows > MOST_PERSISTENCE or share > MOST_STRAINED
    ]
