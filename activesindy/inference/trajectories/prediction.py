"""What a fitted model expects of a run, and how far a real run lies from that."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment, Response
from activesindy.data.schedule import Schedule
from activesindy.data.trajectory import Trajectory
from activesindy.equations.flow import VectorField
from activesindy.equations.paths import simulate
from activesindy.inference.infer import Fit
from activesindy.inference.model import Model
from activesindy.inference.posterior import Z_95, Laplace
from activesindy.inference.search import Solution
from activesindy.inference.trajectories.following import follow
from activesindy.likelihood.surprise import Surprise
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood

_BAND_DRAWS = 12


def sample(fit: Fit, rng: np.random.Generator, count: int) -> list[tuple[Solution, Laplace]]:
    """Draws from the posterior: a rival by its weight, and its Gaussian moved to a point around its best θ."""
    rivals = fit.candidates
    weights = np.array([weight for weight, *_ in rivals])
    chosen = rng.choice(len(rivals), count, p=weights / weights.sum())
    drawn: dict[int, tuple[Solution, Laplace]] = {}
    for index in np.unique(chosen):
        _, solution, member = rivals[index]
        own = Laplace.of(solution.posterior.structure, member, solution.quadratic)
        places = np.flatnonzero(chosen == index).tolist()
        values = own.draws(rng.standard_normal((len(own.columns), len(places))).T)
        drawn |= {place: (solution, replace(own, values=each)) for place, each in zip(places, values, strict=True)}
    return [drawn[place] for place in range(count)]


def draw(fit: Fit, rng: np.random.Generator, count: int) -> list[VectorField]:
    """The equations of a `sample`."""
    return [VectorField(each.structure, each.values) for _, each in sample(fit, rng, count)]


def forecast(field: VectorField, model: Model, runs: Schedule, names: Sequence[str]) -> Floats:
    """Noise-free readings (batch, n_rows, n_names) under any equations, to the accuracy of a model's noise."""
    noise, spread = model.rig.sizes(field.structure.states)
    return simulate(field, runs, np.minimum(noise, 0.1 * spread)).readings(names)


def expect(fit: Fit, experiment: Experiment, rng: np.random.Generator) -> Response:
    """The readings expected of an experiment that begins exactly at its start. NaN where most models diverge."""
    run, names, model = Schedule.of(experiment), experiment.measured, fit.model
    paths = [run.samples(forecast(field, model, run, names)) for field in draw(fit, rng, _BAND_DRAWS)]
    # Sorting puts NaN last, so diverged draws count as the largest.
    ordered = np.sort(paths, axis=0)
    median = ordered[_BAND_DRAWS // 2]
    finite = np.isfinite(ordered)
    scatter = np.where(finite, (ordered - median) ** 2, 0).sum(axis=0) / np.maximum(finite.sum(axis=0) - 1, 1)
    noise, process = model.rig.deviations(names, median), model.rig.wander(names)
    margin = Z_95 * np.sqrt(scatter + noise**2 + process**2 * experiment.times[:, None])
    return Response(median, median - margin, median + margin)


def surprise(model: Model, reference: Model, names: Sequence[str], run: Trajectory) -> Surprise:
    """Test a run against a model, allowing for an unknown start and for the uncertainty of the parameters.

    The run's columns have these `names`, and their noise is taken to be that of the `reference` model.
    """
    fit = follow(model.posterior, reference.rig, names, run, model.tested, uncertain=True)
    assert isinstance(fit.likelihood, TrajectoryLikelihood)
    with np.errstate(all="ignore"):
        linear = fit.likelihood.expand(fit.values)
        dof = fit.likelihood.count - min(linear.unknown_starts, int(np.sum(~linear.series.hidden)))
        dof += round(linear.tobit.weights.sum()) if linear.tobit else 0
        chi2 = fit.cost - fit.likelihood.linearise(fit.values, np.arange(0)).deviance()
        chi2 += float(np.sum(linear.errors**2)) + linear.penalty()
    if dof < 1:
        return Surprise(0.0, 0, 1.0)
    return Surprise(chi2, dof, float(chdtrc(dof, chi2))) if np.isfinite(chi2) else Surprise(np.inf, dof, 0.0)
