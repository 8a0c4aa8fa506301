"""What a fitted model expects of a run, and how far a real run lies from that."""

import numpy as np
from scipy.special import chdtrc

from activesindy.data.arrays import Floats
from activesindy.data.experiment import Experiment, Response
from activesindy.data.trajectory import Trajectory
from activesindy.equations.flow import VectorField
from activesindy.inference.fitting import Fit
from activesindy.inference.model import Model
from activesindy.likelihood.surprise import Surprise
from activesindy.likelihood.trajectories.linearisation import Linearisation, Noise
from activesindy.likelihood.trajectories.series import Series

_SURPRISE_STEPS = 6
_BAND_DRAWS = 12


def draw(fit: Fit, rng: np.random.Generator, count: int) -> Floats:
    """Coefficients (count, n_states, n_terms) from the posterior: a rival by its weight, then a point around it."""
    posterior, basis = fit.model.posterior, fit.model.basis
    chosen = rng.choice(len(posterior.weights), count, p=posterior.weights)
    draws = posterior.members[chosen].reshape(count, -1)
    evidence = fit.evidence.resolvable()
    for member in np.unique(chosen):
        columns = np.flatnonzero((posterior.members[member] != 0) & basis.free)
        root = np.linalg.cholesky(evidence.precision(columns))
        rows = np.flatnonzero(chosen == member)
        scatter = np.linalg.solve(root.T, rng.standard_normal((len(columns), len(rows)))).T
        draws[np.ix_(rows, columns)] += scatter * evidence.scale.flat[columns]
    return draws.reshape(count, *basis.shape)


def forecast(
    fit: Fit, start: Floats, times: Floats, controls: Floats, rng: np.random.Generator, draws: int = 32
) -> Floats:
    """Noise-free rollouts of models drawn from the posterior: (draws, batch, n_times, n_states), NaN once diverged.

    The arguments are those of `VectorField.rollout`.
    """
    fields = (VectorField(fit.model.basis, coefficients) for coefficients in draw(fit, rng, draws))
    return np.array([field.rollout(start, times, controls, fit.noise.sensor) for field in fields])


def expect(fit: Fit, experiment: Experiment, rng: np.random.Generator) -> Response:
    """The readings expected of an experiment that begins exactly at its start. NaN where most models diverge."""
    times = np.union1d(experiment.times, experiment.switches)
    paths = forecast(fit, experiment.start[None], times[None], experiment.control(times)[None], rng, _BAND_DRAWS)
    # Sorting puts NaN last, so diverged draws count as the largest.
    ordered = np.sort(paths[:, 0, np.searchsorted(times, experiment.times)], axis=0)
    median = ordered[_BAND_DRAWS // 2]
    finite = np.isfinite(ordered)
    scatter = np.where(finite, (ordered - median) ** 2, 0).sum(axis=0) / np.maximum(finite.sum(axis=0) - 1, 1)
    margin = 1.96 * np.sqrt(scatter + fit.noise.over(experiment.times[:, None]) ** 2)
    return Response(median, median - margin, median + margin)


def surprise(model: Model, noise: Noise, run: Trajectory) -> Surprise:
    """Test a run against a model, allowing for an unknown start and for the uncertainty of the coefficients."""
    series, posterior = Series.of([run]), model.posterior
    dof = int(series.measured.sum() - series.measured.any(axis=0).sum())
    if dof < 1:
        return Surprise(0.0, 0, 1.0)
    sizes = model.coefficients.flat[posterior.support]
    variances, axes = np.linalg.eigh(posterior.covariance / np.outer(sizes, sizes))
    root = sizes[:, None] * axes * np.sqrt(np.maximum(variances, 0))
    states, shift, chi2 = series.interpolated(), np.zeros(len(root)), np.inf
    spread = np.maximum(states.std(axis=0), 30 * noise.over(series.step))
    for _ in range(_SURPRISE_STEPS):
        coefficients = model.coefficients
        coefficients.flat[posterior.support] += root @ shift
        field = VectorField(model.basis, coefficients)
        linear = Linearisation.about(field, states, series, spread, noise, posterior.support)
        information, score = linear.normal_equations()
        change = np.linalg.solve(root.T @ information @ root + np.eye(len(root)), score @ root - shift)
        moved, shift, previous = linear.moved(root @ change), shift + change, chi2
        states = states + moved.smoothed.deviations
        chi2 = float(np.sum(moved.residuals**2) + shift @ shift + linear.damage())
        if abs(chi2 - previous) < 1:
            break
    return Surprise(chi2, dof, float(chdtrc(dof, chi2))) if np.isfinite(chi2) else Surprise(np.inf, dof, 0.0)
