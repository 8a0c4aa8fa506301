"""From runs to a model: Ensemble-SINDy for a start, then the likelihood fit, then the checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.trajectory import Trajectory
from activesindy.equations.basis import Basis
from activesindy.inference import findings, glitches
from activesindy.inference.attempts import Guess, cleaned, humbled
from activesindy.inference.conservation import conserved_quadratics, conserved_totals
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.model import Model
from activesindy.inference.objective import DRIFT_SEED, Estimate, Objective
from activesindy.inference.preparation import prepare
from activesindy.inference.refinement import Outcome
from activesindy.inference.verdict import close_rivals, conclude
from activesindy.likelihood.evidence import Evidence
from activesindy.likelihood.trajectories.linearisation import Noise
from activesindy.likelihood.trajectories.series import Series

METHODS = {"likelihood": EnsembleSINDy(), "ensemble": EnsembleSINDy(n_models=100, refine=False)}
_PLAIN = "Plain Ensemble-SINDy does not check its residuals, and its spread is no posterior, so it never settles."


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, with what the choice of the next experiment needs.

    Attributes:
        model: The answer.
        evidence: What the data say about the whole library.
        noise: The estimated noise.
        runs: The data.
        states: For each run, its estimated true states (n_samples, n_states).
        score: −2 log of the probability of the model's terms, up to a constant of the readings.
    """

    model: Model
    evidence: Evidence
    noise: Noise
    runs: tuple[Trajectory, ...]
    states: tuple[Floats, ...]
    score: float

    @property
    def guess(self) -> Guess:
        """Where the next fit can start."""
        return Guess.of(self.model.posterior, self.noise)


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
    series = series.without(stale := glitches.stale(series))
    with np.errstate(all="ignore"):  # Rivals may overflow. They then score infinity, and lose.
        if not ensemble.refine:
            return _concluded(*_plain(basis, series, ensemble, rng), runs, findings.Findings(doubts=[_PLAIN]), rng)

        first, aside = cleaned(basis, series, ensemble, guess, rng)
        attempt = humbled(first) if first.residuals.patterned else first
        objective, outcome = attempt.objective, attempt.outcome
        found = findings.adequacy(objective, outcome.best, attempt.residuals, runs)
        if not (found.misfits or found.doubts or close_rivals(outcome.posterior).size):
            found.doubts.extend(findings.better_outside(objective, outcome.best))
        found.remarks.extend(findings.distrusted(basis, first.outcome.best, outcome.best))
        found.remarks.extend(findings.copied(basis.states, stale))
        found.remarks.extend(findings.set_aside(basis.states, runs, aside) + findings.left_out(basis, objective.basis))
        return replace(_concluded(objective, outcome, runs, found, rng), score=first.outcome.best.score)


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


def _plain(
    basis: Basis, series: Series, ensemble: EnsembleSINDy, rng: np.random.Generator
) -> tuple[Objective, Outcome]:
    """The ensemble's own answer. The likelihood is only evaluated there, for the acquisitions."""
    prepared = prepare(basis, series)
    objective, blank = prepared.objective, prepared.blank
    posterior = ensemble.posterior(objective.basis, prepared.weak, rng)
    noise = objective.drifting(blank.noise.sensor, DRIFT_SEED)
    estimate = objective.track(Estimate(posterior.members[0], blank.states, noise))
    return objective, Outcome(estimate, objective.evidence(estimate), posterior)


def _concluded(
    objective: Objective,
    outcome: Outcome,
    runs: Sequence[Trajectory],
    found: findings.Findings,
    rng: np.random.Generator,
) -> Fit:
    basis, series, best = objective.basis, objective.series, outcome.best
    variables = np.hstack([np.where(series.measured, series.readings, best.states), series.controls])
    conserved = conserved_totals(basis.states, series, best.noise.sensor)
    if not (conserved or found.misfits or found.doubts):
        conserved = conserved_quadratics(basis, outcome.posterior, variables, rng)
    scope = " along each run" if len(runs) > 1 else ", so this one run says nothing of its other values"
    ranges = zip(variables.min(axis=0).tolist(), variables.max(axis=0).tolist(), strict=True)
    measured = np.flatnonzero(~series.hidden)
    model = conclude(
        basis,
        outcome.posterior,
        misfits=found.misfits,
        doubts=found.doubts,
        remarks=[*found.remarks, *(f"{quantity} is conserved{scope}." for quantity in conserved)],
        tested=dict(zip(basis.variables, ranges, strict=True)),
        noise={basis.states[state]: float(best.noise.sensor[state]) for state in measured},
    )
    pieces = np.split(best.states, np.cumsum([len(run.times) for run in runs])[:-1])
    return Fit(model, outcome.evidence, best.noise, tuple(runs), tuple(pieces), best.score)
