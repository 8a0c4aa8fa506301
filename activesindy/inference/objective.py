"""The score of a model on one set of data, and Gauss–Newton steps that lower it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.basis import Basis
from activesindy.equations.flow import VectorField
from activesindy.inference.descent import LEAST_PRICE
from activesindy.inference.selection import prices
from activesindy.likelihood.evidence import PRIOR_WIDTH, Evidence
from activesindy.likelihood.trajectories.linearisation import Linearisation, Noise
from activesindy.likelihood.trajectories.residuals import Residuals, examine
from activesindy.likelihood.trajectories.series import Series

MOST_ENTRIES = 20_000_000
"""The sensitivities to a whole library are held for this many numbers at a time."""
POLISH_STEPS = 8
NOISE_STEPS = 4
DRIFT_PRICE = 5.0
"""What model error adds to the score, with 1 more for each state, so that it is only assumed once proven."""
DRIFT_SEED = 0.6
"""Model error can shrink to nothing but not grow from it, so each estimate starts at this share of the noise."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A model, with the true states and the noise that go with it.

    Attributes:
        coefficients: (n_states, n_terms).
        states: (n_rows, n_states).
        noise: That of the sensors and of the model.
        score: −2 log of the probability of its set of terms, up to a constant.
    """

    coefficients: Floats
    states: Floats
    noise: Noise
    score: float = np.inf


@dataclass(frozen=True, eq=False)
class Objective:
    """Data and a library, with the scales that make the fit independent of units.

    Attributes:
        basis: The terms.
        series: The data.
        spread: (n_states,), the standard deviation of each state.
        slope: (n_states,), the root mean square of its rate of change.
        scale: (n_states, n_terms), the typical size of each coefficient.
        floor: The least noise that is believed. An equation that holds by definition has no drift.
    """

    basis: Basis
    series: Series
    spread: Floats
    slope: Floats
    scale: Floats
    floor: Noise

    def on(self, rows: Ints) -> Self:
        """The objective of some rows alone."""
        return replace(self, series=self.series.take(rows))

    def drifting(self, sensor: Floats, share: float) -> Noise:
        """Noise whose model error over one link is a share of the sensor noise (n_states,)."""
        drift = np.maximum(share * sensor / np.sqrt(self.series.step), self.floor.drift)
        return Noise(sensor, drift * (self.floor.drift > 0))

    def linearise(self, estimate: Estimate, columns: Ints | None = None) -> Linearisation:
        """The likelihood about the estimate, to first order in the states and in the coefficients in `columns`."""
        field, none = VectorField(self.basis, estimate.coefficients), np.arange(0)
        about = partial(Linearisation.about, field, series=self.series, spread=self.spread, noise=estimate.noise)
        if columns is None or not self.has_drift(estimate):
            return about(estimate.states, columns=none if columns is None else columns)
        # Smoothed states have seen the model error ahead of them, which biases a regression on them. Filtered ones
        # have not, and give the gradient of the marginal likelihood on average.
        linear = about(estimate.states, columns=none)
        return replace(linear, effects=about(estimate.states + linear.filtered.means, columns=columns).effects)

    def has_drift(self, estimate: Estimate) -> bool:
        return bool(np.any(estimate.noise.drift > self.floor.drift))

    def evidence(self, estimate: Estimate) -> Evidence:
        """What the data say about the whole library, to first order about the estimate."""
        free, size = np.flatnonzero(self.basis.free), self.basis.free.size
        information, vector = np.zeros((size, size)), np.zeros(size)
        pieces = np.array_split(np.arange(len(self.series)), 1 + estimate.states.size * len(free) // MOST_ENTRIES)
        for rows in pieces:
            part = self.on(rows) if len(pieces) > 1 else self
            matrix, score = part.linearise(replace(estimate, states=estimate.states[rows]), free).normal_equations()
            information[np.ix_(free, free)] += matrix
            vector[free] += score
        return Evidence(information, vector + information @ estimate.coefficients.ravel(), self.scale)

    def track(self, estimate: Estimate, passes: int = 1) -> Estimate:
        """Move the states towards the model's, leaving the model alone."""
        for _ in range(passes):
            estimate = replace(estimate, states=estimate.states + self.linearise(estimate).smoothed.deviations)
        return estimate

    def step(self, estimate: Estimate, columns: Ints, widths: Floats, noise_steps: int = 0) -> Estimate:
        """One step in the states, the noise, and the coefficients in `columns`, whose priors have these `widths`.

        The score is that which the linearisation predicts, under the noise before the step.
        """
        linear = self.linearise(estimate, columns)
        information, score = linear.normal_equations()
        values = estimate.coefficients.flat[columns] / widths
        precision, gradient = information * np.outer(widths, widths) + np.eye(len(columns)), score * widths - values
        sizes, axes = np.linalg.eigh(np.nan_to_num(precision))
        sizes = np.maximum(sizes, 1.0)  # The prior guarantees 1; only rounding gives less.
        change = axes @ (gradient @ axes / sizes)
        top_up = np.maximum(LEAST_PRICE - self._prices[columns] + np.log(axes**2 @ (1 / sizes)), 0.0)
        occam = values @ values + np.log(sizes).sum() + np.sum(self._prices[columns] + top_up)
        occam += (DRIFT_PRICE + len(self.spread)) * self.has_drift(estimate)

        moved = linear.moved(change * widths)
        for _ in range(noise_steps):
            moved = moved.with_likelier_noise(self.floor, len(columns))
        coefficients = estimate.coefficients.copy()
        coefficients.flat[columns] += change * widths
        states, total = estimate.states + moved.smoothed.deviations, linear.deviance() - change @ gradient + occam
        if not np.isfinite(total + states.sum() + moved.noise.over(1.0).sum()):
            return replace(estimate, score=np.inf)
        return Estimate(coefficients, states, moved.noise, float(total))

    def polish(self, estimate: Estimate, *, noise_steps: int = 0, bar: float = np.inf) -> Estimate:
        """Fit the terms that the estimate has. Give up early on a score that is not heading below `bar`."""
        columns = np.flatnonzero((estimate.coefficients != 0) & self.basis.free)
        widths, previous = PRIOR_WIDTH * self.scale.flat[columns], np.inf
        for _ in range(POLISH_STEPS):
            noise, estimate = estimate.noise, self.step(estimate, columns, widths, noise_steps)
            progress, previous = abs(previous - estimate.score), estimate.score
            if not progress > 0.3 or estimate.score - 2 * progress > bar:
                break
        return replace(estimate, noise=noise)

    def retune(self, estimate: Estimate) -> Estimate:
        """`polish`, estimating the noise too: once with model error and once without, and keep the likelier."""
        seed = np.maximum(self.drifting(estimate.noise.sensor, DRIFT_SEED).drift, estimate.noise.drift)
        drifts = [seed, self.floor.drift] if self.has_drift(estimate) else [self.floor.drift, seed]
        best = replace(estimate, score=np.inf)
        for drift in drifts:
            start = replace(best, noise=Noise(best.noise.sensor, drift))
            best = min(best, self.polish(start, noise_steps=NOISE_STEPS, bar=best.score), key=lambda fit: fit.score)
        return best

    def examine(self, estimate: Estimate) -> Residuals:
        """Diagnose what the estimate leaves unexplained."""
        return examine(self.linearise(estimate), self.floor.drift, self.slope)

    @cached_property
    def _prices(self) -> Floats:
        return prices(self.basis).ravel()
