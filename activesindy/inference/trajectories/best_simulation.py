"""For a plant that no model explains: the model that simulates best on rows that it was not fitted to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.findings import Code, Finding
from activesindy.equations.chains import growing
from activesindy.equations.structure import Structure
from activesindy.inference.forms.growth import new_shapes
from activesindy.inference.optimiser import Estimate, optimise
from activesindy.inference.search import Candidate, Edit, Move, Solution, search
from activesindy.inference.selection import weigh
from activesindy.inference.trajectories.chain_starts import started
from activesindy.inference.trajectories.dead_times import longest
from activesindy.inference.trajectories.estimates import linearisation, of_runs
from activesindy.inference.trajectories.linear_models import LinearModel, Regressions
from activesindy.likelihood.trajectories.inputs import staircases
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.noise import resolved
from activesindy.likelihood.trajectories.output_error import OutputError
from activesindy.likelihood.trajectories.residuals import autocorrelation_time
from activesindy.likelihood.trajectories.series import Series

BLOCKS, FOLDS = 12, 4
"""The rows are cut into so many blocks, which are dealt into so many folds."""
WARMUP = 30
PARAMETER_PENALTY = 0.02
"""A parameter must lower the error on those rows by this share."""
EFFECTIVE_READINGS = (50, 150, 450)
"""Terms are chosen as if the errors were so many independent readings. Each number lets smaller ones in."""
MOST_GROWTH = 10.0
MOST_ORDERS, FINALISTS = 2, 2
_STEPS, _REFITS = 15, 5
_COST, _FINAL = attrgetter("cost"), attrgetter("unstable", "cost")


class Trial(NamedTuple):
    """An output-error fit, cross-validated."""

    estimate: Estimate
    errors: Floats  # (n_sensors,), the root mean square error of its simulation on the rows that were held out

    @property
    def cost(self) -> float:
        """The log of its errors, with a penalty for each parameter. It is infinite if the mean would do better."""
        size = len(self.estimate.structure.fitted(self.estimate.values))
        shares = self.errors / of_runs(self.estimate).spread[: len(self.errors)]
        return float(np.log(shares).mean()) + PARAMETER_PENALTY * size if shares.min() < 1 else np.inf

    @property
    def unstable(self) -> bool:
        """Whether a small change of the start grows. Such a run can follow data under feedback, and no others."""
        linear = linearisation(self.estimate)
        steps = np.where(linear.series.connected[:, None, None], linear.transitions, np.eye(len(linear.defects.T)))
        growth = np.array([reduce(np.matmul, steps[rows][::-1]) for rows in linear.series.stretches])
        return not (np.isfinite(growth).all() and np.abs(np.linalg.eigvals(growth)).max() < MOST_GROWTH)


@dataclass(frozen=True, eq=False)
class Contest:
    """Models of one plant, compared by their open-loop simulations.

    Attributes:
        plain: The user's structure.
        best: The likeliest model, which says how the inputs are to be read.
    """

    plain: Structure
    best: Solution

    def winner(self) -> Trial:
        """Search polynomial terms from the best linear models in each form of chains, and then non-polynomial ones."""
        linear = ((next(forms), forms) for forms in map(self._forms, self._regressions.ranked()))
        ranked = sorted(linear, key=lambda each: each[0].cost)
        orders = {first.estimate.structure.states: (first, rest) for first, rest in reversed(ranked)}
        leaders = sorted(orders.values(), key=lambda each: each[0].cost)[:MOST_ORDERS]
        trials = sorted((self._grown(each, ()) for first, rest in leaders for each in (first, *rest)), key=_COST)
        finalists = [self._grown(each, [_shapes]) for each in trials[:FINALISTS]]
        structure = self.best.estimate.structure.read_with(self._plain.noise)
        return min([_validated(refitted(self.best.estimate.under(structure))), *finalists], key=_FINAL)

    def _forms(self, model: LinearModel) -> Iterator[Trial]:
        lags = self._regressions.dead_times(model, self.plain.inputs)
        for form in self._regressions.chains(model).forms():
            yield _validated(refitted(started(self._plain, self._series, *form, lags)))

    def _grown(self, trial: Trial, moves: Sequence[Move]) -> Trial:
        """Search again with ever more effective readings, which admits smaller terms, and keep the best trial."""
        best = trial
        for count in EFFECTIVE_READINGS if np.isfinite(trial.cost) else ():
            start = Candidate.fitted(_weighed(trial.estimate, count), retune=False)
            if (found := search([start], moves)[0]).identity != start.identity:
                trial = _validated(found.estimate)
            best = min(best, trial, key=_COST)
        return best

    @cached_property
    def _plain(self) -> Structure:
        # What follows the clock in one recording says nothing of the next.
        return growing(self.plain).read_with(self.plain.noise, self.best.estimate.structure.transforms)

    @cached_property
    def _series(self) -> Series:
        return plainly(of_runs(self.best).series).columns(self.plain.states)

    @cached_property
    def _regressions(self) -> Regressions:
        series = self._series
        return Regressions(series, staircases(series, self._plain), longest(series), whitening=False)


def plainly(series: Series) -> Series:
    """The series with equal weights on all readings, and with censored ones taken at their limits."""
    return replace(series, sides=0 * series.sides, profile=np.ones_like(series.profile), relative=None)


def refitted(start: Estimate) -> Estimate:
    """The output-error fit of the terms that a start has."""
    likelihood = OutputError.of(of_runs(start))
    start = Estimate(replace(likelihood, series=plainly(likelihood.series)), start.values)
    return optimise(_weighed(start), steps=_STEPS)


def _validated(fit: Estimate) -> Trial:
    """Refit without each fold of the rows in turn, and simulate across it."""
    likelihood, series = of_runs(fit := _weighed(fit)), of_runs(fit).series
    folds, read = np.arange(len(series)) * BLOCKS // len(series) % FOLDS, ~series.hidden
    for rows in series.stretches:  # Their first rows have to place their starts.
        folds[rows][: min(WARMUP, len(folds[rows]) // FOLDS)] = -1
    errors = np.full(series.readings.shape, np.inf)
    for held in (folds == fold for fold in range(FOLDS) if np.isfinite(fit.linearised.deviance())):
        own = optimise(Estimate(replace(likelihood, series=series.without(held[:, None])), fit.values), steps=_REFITS)
        errors[held] = np.nan_to_num(series.readings - of_runs(own).path(own.values), nan=np.inf)[held]
    judged = series.measured[:, read] & (folds >= 0)[:, None]
    return Trial(fit, np.sqrt(np.mean(errors[:, read] ** 2, axis=0, where=judged)))


def concluded(fit: Estimate) -> Solution:
    """An output-error fit as a solution, with intervals that allow for the autocorrelation of its errors."""
    likelihood, wide = of_runs(fit := _weighed(fit)), _weighed(fit, None, widened=True)
    quadratic = wide.likelihood.quadratic(fit.values)
    posterior = weigh(quadratic, fit.structure, fit.values[None], np.zeros(1))
    return Solution(fit, quadratic, posterior, TrajectoryLikelihood.residuals(likelihood, fit.values))


def how_well(trial: Trial) -> Finding:
    """The finding that gives the winner's error on the rows that were held out."""
    likelihood = of_runs(trial.estimate)
    sizes = zip(likelihood.series.names, trial.errors, likelihood.spread, strict=False)
    errors = ", ".join(f"{error:.2g} for {name} ({error / spread:.1%} of its spread)" for name, error, spread in sizes)
    message = (
        "No model explains the data to within their noise, so this is the one that simulates best. On rows that its "
        f"coefficients were not fitted to, its open-loop RMS error is {errors}. Its terms may only imitate the true "
        "ones, so use it within the tested ranges."
    )
    return Finding(Code.BEST_SIMULATION, "misfit", message, likelihood.series.names[: len(trial.errors)])


def _weighed(estimate: Estimate, count: int | None = None, *, widened: bool = False) -> Estimate:
    """An estimate whose noise is its open-loop error, raised to count as `count` readings or for autocorrelation."""
    likelihood = of_runs(estimate)
    assert isinstance(likelihood, OutputError)
    if (linear := likelihood.shoot(estimate.values)) is None:
        return estimate
    series, sensor = likelihood.series, linear.noise.sensor.copy()
    for column in np.flatnonzero(~series.hidden):
        errors = linear.misfits[series.measured[:, column], column] / sensor[column]
        sensor[column] *= np.sqrt(autocorrelation_time(errors) if widened else max(len(errors) / (count or np.inf), 1))
    return Estimate(likelihood.with_noise(resolved(sensor, likelihood.spread, series.hidden)), estimate.values)


def _shapes(best: Candidate, tried: Sequence[Candidate]) -> Iterator[Edit]:
    return (edit._replace(retune=False) for edit in new_shapes(best, tried))
