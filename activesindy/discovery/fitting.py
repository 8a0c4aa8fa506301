"""From runs to a model: Ensemble-SINDy for a start, then the likelihood fit, then the checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.data.trajectory import Trajectory
from activesindy.discovery import findings, glitches
from activesindy.discovery.conservation import conserved_quadratics, conserved_totals
from activesindy.discovery.ensemble import EnsembleSINDy
from activesindy.discovery.evidence import Evidence
from activesindy.discovery.likelihood import Noise
from activesindy.discovery.model import Model
from activesindy.discovery.objective import Estimate, Objective
from activesindy.discovery.preparation import Prepared, prepare
from activesindy.discovery.refinement import Outcome, refine, relax
from activesindy.discovery.residuals import Residuals, noise_profile
from activesindy.discovery.series import Series
from activesindy.discovery.verdict import conclude
from activesindy.dynamics.basis import Basis

METHODS = {"likelihood": EnsembleSINDy(), "ensemble": EnsembleSINDy(n_models=100, refine=False)}
_GLITCH_ROUNDS = 5
_GUESSES = 4
COLD_RUNS = 0


@dataclass(frozen=True, eq=False)
class Guess:
    """What one fit hands the next to start from.

    Attributes:
        members: (n_members, n_states, n_terms), the likeliest models.
        sensor: (n_states,), the sensor noise.
    """

    members: Floats
    sensor: Floats

    def to_json(self) -> dict[str, Any]:
        return {"members": self.members.tolist(), "sensor": self.sensor.tolist()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(np.array(stored["members"], dtype=float), np.array(stored["sensor"], dtype=float))


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, with what the choice of the next experiment needs.

    Attributes:
        model: The answer.
        evidence: What the data say about the whole library.
        noise: The estimated noise.
        runs: The data.
        states: For each run, its estimated true states (n_samples, n_states).
        score: −2 log of the probability of the model's terms, up to a constant of the data.
    """

    model: Model
    evidence: Evidence
    noise: Noise
    runs: tuple[Trajectory, ...]
    states: tuple[Floats, ...]
    score: float

    @property
    def guess(self) -> Guess:
        return Guess(self.model.posterior.members[:_GUESSES], self.noise.sensor)


@dataclass(frozen=True, eq=False)
class _Attempt:
    prepared: Prepared
    outcome: Outcome
    residuals: Residuals

    @property
    def objective(self) -> Objective:
        return self.prepared.objective

    @property
    def best(self) -> Estimate:
        return self.outcome.best


def discover(
    basis: Basis,
    runs: Sequence[Trajectory],
    *,
    rng: np.random.Generator,
    guess: Guess | None = None,
    method: str | EnsembleSINDy = "likelihood",
) -> Fit:
    """Find the equations of some runs. The result depends on nothing but the arguments.

    Args:
        basis: The terms.
        runs: The data.
        rng: Draws the ensemble's samples.
        guess: An earlier fit's, to start from.
        method: A name in `METHODS`, or the options of the ensemble.
    """
    ensemble, series = resolve_method(method), Series.of(runs)
    _check(basis, series)
    with np.errstate(all="ignore"):  # Rivals may overflow. They then score infinity, and lose.
        fit = _refined(basis, series, runs, ensemble, guess, rng) if ensemble.refine else None
        return fit or _plain(basis, series, runs, ensemble, rng)


def resolve_method(method: str | EnsembleSINDy) -> EnsembleSINDy:
    """The options that a name in `METHODS` stands for."""
    if isinstance(method, EnsembleSINDy):
        return method
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)} or an EnsembleSINDy, not {method!r}.")
    return METHODS[method]


def _check(basis: Basis, series: Series) -> None:
    if not series.linked.any():
        raise ValueError("A fit needs a run with at least two samples.")
    derived = {str(basis.terms[term]) for term in np.flatnonzero(basis.fixed[~basis.free.any(axis=1)].any(axis=0))}
    for name, count in zip(basis.states, series.measured.sum(axis=0), strict=True):
        if count < 2 and (count or name not in derived):
            raise ValueError(f"{name} has {count} readings, and a fit needs at least two.")


def _refined(
    basis: Basis,
    series: Series,
    runs: Sequence[Trajectory],
    ensemble: EnsembleSINDy,
    guess: Guess | None,
    rng: np.random.Generator,
) -> Fit:
    attempt, aside = _without_glitches(basis, series, ensemble, guess, rng)
    objective, best, residuals = attempt.objective, attempt.best, attempt.residuals
    outcome = attempt.outcome
    if residuals.patterned:
        outcome = _humbled(objective, best, residuals)

    found = findings.adequacy(objective, best, residuals, runs)
    found.remarks.extend(findings.set_aside(basis.states, runs, aside) + findings.left_out(basis, objective.basis))
    return _concluded(objective, outcome, best, runs, found, rng)


def _humbled(objective: Objective, best: Estimate, residuals: Residuals) -> Outcome:
    """Choose the terms again, with the noise that residuals with a pattern call for."""
    # Residuals that move together carry less information, just as a larger noise would.
    widening = np.sqrt(np.where(objective.series.measured.any(axis=0), residuals.memory, residuals.memory.max()))
    # A systematic error never averages out, so no term of its size can be trusted, however long the record.
    share = np.clip(residuals.share, *SYSTEMATIC) * (objective.floor.drift > 0) * (widening > 1)
    systematic = share * objective.slope * np.sqrt(objective.series.spans.sum())
    noise = Noise(best.noise.sensor * widening, np.maximum(best.noise.drift * widening, systematic / SYSK))
    return refine(objective, replace(best, noise=noise), retune=False)


SYSK = 2
SYSTEMATIC = (0.001, 0.02)


def _plain(
    basis: Basis, series: Series, runs: Sequence[Trajectory], ensemble: EnsembleSINDy, rng: np.random.Generator
) -> Fit:
    prepared = prepare(basis, series)
    objective = prepared.objective
    posterior = ensemble.posterior(objective.basis, prepared.weak, rng)
    noise = objective.drifting(prepared.blank.noise.sensor, 0.3)
    estimate = objective.track(Estimate(posterior.members[0], prepared.blank.states, noise))
    doubt = "Plain Ensemble-SINDy does not check its residuals, and its spread is no posterior, so it never settles."
    outcome = Outcome(estimate, objective.evidence(estimate), posterior)
    return _concluded(objective, outcome, estimate, runs, findings.Findings(doubts=[doubt]), rng)


def _concluded(
    objective: Objective,
    outcome: Outcome,
    best: Estimate,
    runs: Sequence[Trajectory],
    found: findings.Findings,
    rng: np.random.Generator,
) -> Fit:
    basis, series, states = objective.basis, objective.series, outcome.best.states
    variables = np.hstack([np.where(series.measured, series.readings, states), series.controls])
    conserved = conserved_totals(basis.states, series, best.noise.sensor)
    if not (conserved or found.misfits or found.doubts):
        conserved = conserved_quadratics(basis, outcome.posterior, variables, rng)
    ranges = zip(variables.min(axis=0).tolist(), variables.max(axis=0).tolist(), strict=True)
    measured = np.flatnonzero(series.measured.any(axis=0))
    model = conclude(
        basis,
        outcome.posterior,
        misfits=found.misfits,
        doubts=found.doubts,
        remarks=[*found.remarks, *(f"{quantity} is conserved along each run." for quantity in conserved)],
        tested=dict(zip(basis.variables, ranges, strict=True)),
        noise={basis.states[state]: float(best.noise.sensor[state]) for state in measured},
    )
    pieces = np.split(states, np.cumsum([len(run.times) for run in runs])[:-1])
    return Fit(model, outcome.evidence, best.noise, tuple(runs), tuple(pieces), best.score)


def _without_glitches(
    basis: Basis, series: Series, ensemble: EnsembleSINDy, guess: Guess | None, rng: np.random.Generator
) -> tuple[_Attempt, Mask]:
    """Fit without the suspect readings, let the model judge those and the rest, and fit again if it disagrees."""
    aside, profile = glitches.suspects(series), np.ones_like(series.profile)
    for remaining in reversed(range(_GLITCH_ROUNDS)):
        kept = replace(series.without(aside), profile=series.profile * profile)
        attempt = _attempt(prepare(basis, kept), ensemble, guess, rng)
        best = attempt.best
        if not remaining:
            break
        if np.abs(np.log((fitted := noise_profile(series.without(aside), best.states)) / profile)).max() > 1.5:
            profile = fitted
        else:
            noise = best.noise.sensor * np.sqrt(profile)
            judged = aside & ~glitches.vindicated(series, aside, best.states, noise) | glitches.outliers(attempt.residuals)
            if np.array_equal(judged, aside):
                break
            aside = judged
        guess = Guess(attempt.outcome.posterior.members[:_GUESSES], best.noise.sensor)
    return attempt, aside


def _attempt(prepared: Prepared, ensemble: EnsembleSINDy, guess: Guess | None, rng: np.random.Generator) -> _Attempt:
    """Try one start after another until only noise is left, and keep the best."""
    objective, blank = prepared.objective, prepared.blank
    attempts: list[_Attempt] = []

    def succeeds(estimate: Estimate, starts: Sequence[Floats]) -> bool:
        outcome = refine(objective, estimate, starts)
        attempts.append(_Attempt(prepared, outcome, objective.examine(outcome.best)))
        return attempts[-1].residuals.clean

    def tracking(coefficients: Floats, sensor: Floats) -> Estimate:
        allowed = np.where(objective.basis.free, coefficients, basis.fixed)
        return objective.track(Estimate(allowed, blank.states, objective.drifting(sensor, 0.0)), passes=TRACK)

    basis = objective.basis
    sensor = np.clip(guess.sensor, objective.floor.sensor, blank.noise.sensor) if guess else blank.noise.sensor
    if guess is None or not succeeds(tracking(guess.members[0], sensor), list(guess.members[1:])) or len(objective.series.runs) <= COLD_RUNS:
        members = list(ensemble.members(basis, prepared.weak, rng)[0])
        if not succeeds(relax(prepared, members), ()):
            succeeds(tracking(ensemble.posterior(basis, prepared.weak, rng).members[0], sensor), members)
    return min(attempts, key=lambda attempt: attempt.best.score)


TRACK = 1
