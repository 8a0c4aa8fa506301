"""One start after another, and one view of the readings after another, until the residuals are acceptable."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.equations.basis import Basis
from activesindy.inference import glitches
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.objective import Estimate, Objective
from activesindy.inference.posterior import Posterior
from activesindy.inference.preparation import Prepared, prepare
from activesindy.inference.refinement import FEW_READINGS, Outcome, refine, relax
from activesindy.likelihood.trajectories.linearisation import Noise
from activesindy.likelihood.trajectories.residuals import Residuals, noise_profile
from activesindy.likelihood.trajectories.series import Series

SYSTEMATIC = (0.0005, 0.01)
"""The least and most share of an equation that a pattern in the residuals makes untrustworthy."""
_CLEANING_ROUNDS = 5
_HUMBLING_ROUNDS = 3
_GUESSES = 4


@dataclass(frozen=True, eq=False)
class Guess:
    """What one fit hands the next to start from.

    Attributes:
        members: (n_members, n_states, n_terms), the likeliest models.
        sensor: (n_states,), the sensor noise.
    """

    members: Floats
    sensor: Floats

    @classmethod
    def of(cls, posterior: Posterior, noise: Noise) -> Self:
        return cls(posterior.members[:_GUESSES], noise.sensor)


@dataclass(frozen=True, eq=False)
class Attempt:
    """Where the search ended on one view of the data, and what it left unexplained."""

    objective: Objective
    outcome: Outcome
    residuals: Residuals


def cleaned(
    basis: Basis, series: Series, ensemble: EnsembleSINDy, guess: Guess | None, rng: np.random.Generator
) -> tuple[Attempt, Mask]:
    """Fit, let the model judge the readings and their noise, and fit again while it disagrees.

    Returns the last attempt, and the readings (n_rows, n_states) that it set aside.
    """
    aside, profile = glitches.suspects(series), np.ones_like(series.profile)
    for remaining in reversed(range(_CLEANING_ROUNDS)):
        kept = series.without(aside)
        attempt = _best(prepare(basis, replace(kept, profile=kept.profile * profile)), ensemble, guess, rng)
        best = attempt.outcome.best
        fitted = noise_profile(kept, best.states)
        judged = glitches.outliers(attempt.residuals) | glitches.upheld(series, aside, best, profile)
        # The noise comes first: where it is larger than assumed, sound readings look like glitches.
        if remaining and np.abs(np.log(fitted / profile)).max() > 1.5:
            profile = fitted
        elif remaining and not np.array_equal(judged, aside):
            aside = judged
        else:
            break
        guess = Guess.of(attempt.outcome.posterior, best.noise)
    return attempt, aside


def humbled(attempt: Attempt) -> Attempt:
    """Choose the terms again, with the larger noise that a pattern in the residuals calls for."""
    objective, best, residuals = attempt.objective, attempt.outcome.best, attempt.residuals
    series = objective.series
    for _ in range(_HUMBLING_ROUNDS):
        # Residuals that move together carry less information, just as a larger noise would.
        widening = np.sqrt(np.where(series.hidden, residuals.memory.max(), residuals.memory))
        # A systematic error never averages out, so no term of its size can be trusted, however long the record.
        share = np.clip(residuals.share / 3, *SYSTEMATIC) * (objective.floor.drift > 0) * (widening > 1)
        drift = np.maximum(best.noise.drift * widening, share * objective.slope * np.sqrt(series.spans.sum()))
        outcome = refine(objective, replace(best, noise=Noise(best.noise.sensor * widening, drift)), retune=False)
        if np.count_nonzero(outcome.best.coefficients) >= np.count_nonzero(best.coefficients):
            break
        # The dropped terms were hiding part of the pattern.
        best = objective.retune(replace(outcome.best, noise=best.noise))
        residuals = objective.examine(best)
    return Attempt(objective, replace(outcome, best=replace(outcome.best, noise=best.noise)), residuals)


def _best(prepared: Prepared, ensemble: EnsembleSINDy, guess: Guess | None, rng: np.random.Generator) -> Attempt:
    objective, attempts = prepared.objective, []
    # A model that suited fewer data may suit a few more as well, and still not be the best.
    least = 2 if guess and objective.series.measured.sum() < 2 * FEW_READINGS else 1
    for estimate, others in _starts(prepared, ensemble, guess, rng):
        outcome = refine(objective, estimate, others)
        attempts.append(Attempt(objective, outcome, objective.examine(outcome.best)))
        if len(attempts) >= least and any(attempt.residuals.acceptable for attempt in attempts):
            break
    return min(attempts, key=lambda attempt: attempt.outcome.best.score)


def _starts(
    prepared: Prepared, ensemble: EnsembleSINDy, guess: Guess | None, rng: np.random.Generator
) -> Iterator[tuple[Estimate, Sequence[Floats]]]:
    """Estimates to search from, the cheapest first, each with other coefficients whose terms are worth a try."""
    objective, blank, basis = prepared.objective, prepared.blank, prepared.objective.basis

    def tracking(coefficients: Floats, sensor: Floats) -> Estimate:
        allowed = np.where(basis.free, coefficients, basis.fixed)
        return objective.track(Estimate(allowed, blank.states, objective.drifting(sensor, 0.0)))

    if guess is not None:
        sensor = np.clip(guess.sensor, objective.floor.sensor, blank.noise.sensor)
        yield tracking(guess.members[0], sensor), list(guess.members[1:])
    members = list(ensemble.members(basis, prepared.weak, rng)[0])
    yield relax(prepared, members), []
    yield tracking(ensemble.posterior(basis, prepared.weak, rng).members[0], blank.noise.sensor), members
