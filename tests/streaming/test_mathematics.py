"""The filter, the summaries and FTRL against independent calculations."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import minimize_scalar
from scipy.signal import lfilter

import activesindy as asy
from activesindy.data.trajectory import Trajectory
from activesindy.equations.flow import VectorField
from activesindy.inference.trajectories.window import Progress
from activesindy.likelihood.trajectories.archive import Moments
from activesindy.likelihood.trajectories.noise import NoiseLevels
from activesindy.likelihood.trajectories.series import Series
from activesindy.streaming import FTRL
from activesindy.streaming.filtering import Charts, FilterState, Variances, follow
from activesindy.streaming.splitting import _LinearWindow

MATRIX = np.array([[-0.3, 2.0], [-1.0, 0.1]])
VARIANCES = Variances(np.array([0.01, 0.04]), np.zeros(2), np.array([0.002, 0.001]), np.full(2, 100.0))
LINEAR = asy.Library(degree=1, constant=False)


def test_the_filter_is_kalmans_on_a_linear_system():
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.uniform(0.05, 0.2, 40))
    readings = rng.normal([expm(MATRIX * time) @ [2, 0] for time in times], np.sqrt(VARIANCES.sensor))
    mean, covariance, sensor = readings[0], np.diag(VARIANCES.start), np.diag(VARIANCES.sensor)
    field, state = VectorField(LINEAR.structure(["x", "y"]), MATRIX.ravel()), FilterState.at(mean, covariance)
    path, _, _ = follow(field, np.column_stack([times, readings]), VARIANCES, state, Charts.quiet(2))
    for span, reading, found in zip(np.diff(times), readings[1:], path, strict=True):
        step = expm(MATRIX * span)
        mean, covariance = step @ mean, step @ covariance @ step.T + span * np.diag(VARIANCES.process)
        gain = covariance @ np.linalg.inv(covariance + sensor)
        mean, covariance = mean + gain @ (reading - mean), covariance - gain @ covariance
        assert found == pytest.approx(mean, abs=1e-4)
    assert state.covariance == pytest.approx(covariance, rel=1e-4)


@pytest.mark.parametrize("memory", [np.inf, 150])
def test_a_window_with_its_archive_is_weighted_least_squares_on_all_rows(memory):
    """With exact readings, a linear map is a plain regression. Only the interval between the two parts is lost."""
    states, value = lfilter([1], [1, -0.7], np.random.default_rng(0).uniform(-1, 1, (500, 1)), axis=0), np.array([0.6])
    structure = replace(LINEAR.structure(["x"]), discrete=True)

    def likelihood(rows, archive):
        series = Series.of(["x"], [Trajectory(np.arange(500.0)[rows], states[rows], states[rows, :0])])
        return Progress(value, states[rows], NoiseLevels(np.zeros(1), np.ones(1))).likelihood(
            structure, series, archive, memory
        )

    window = likelihood(slice(200, None), likelihood(slice(400), None).archived(value, 200))
    weights = np.exp(np.arange(-498, 1) / memory) * (np.arange(499) != 199)
    before, after = states[:-1, 0], states[1:, 0]
    quadratic = window.quadratic(value)
    assert quadratic.information[0, 0] == pytest.approx(weights @ before**2, rel=1e-3)
    assert quadratic.vector[0] == pytest.approx(weights @ (before * after), rel=1e-3)
    rise = np.diff([window.expand(np.array([slope])).gaussian().deviance() for slope in (0.6, 0.7)])
    assert rise == pytest.approx(weights @ ((after - 0.7 * before) ** 2 - (after - 0.6 * before) ** 2), abs=0.05)
    assert window.residuals(value).tested["x"] == pytest.approx((states.min(), states.max()))


def test_the_scan_for_a_change_joins_stretches_as_one_pass_would():
    rng, times = np.random.default_rng(0), 0.1 * np.arange(60)
    path = np.array([expm(MATRIX * time) @ [2, 0] for time in times])
    readings = np.where(rng.random(path.shape) < 0.2, np.nan, rng.normal(path, 0.05))
    series = Series.of(["x", "y"], [Trajectory(times, readings, path[:, :0])])
    progress = Progress(MATRIX.ravel(), path, NoiseLevels(np.full(2, 0.05), np.full(2, 0.02)))
    window = _LinearWindow(progress.likelihood(LINEAR.structure(["x", "y"]), series, None, np.inf), progress.values)
    for row in (55, 40, 39, 16, 30):
        matrix, after = window.regressors_between(row, 59)[0], window.after(row)
        assert after.information == pytest.approx(matrix.T @ matrix)
        score = window.linear.residuals[row + 1 :].ravel() @ matrix
        assert after.vector - after.information @ window.values == pytest.approx(score, abs=1e-6)
        earlier = window.linear.normal_equations_of(slice(row + 1))[0]
        assert window.until(row).information[:4, :4] == pytest.approx(earlier)


def test_moments_combine_as_weighted_rows_do():
    rows = np.random.default_rng(0).normal(1e6, 1, (30, 3))
    both, weights = Moments.of(rows[:20]).faded(0.25).then(Moments.of(rows[20:])), np.repeat([0.25, 1], [20, 10])
    assert both.mean == pytest.approx(np.average(rows, 0, weights), rel=1e-12)
    assert both.variance == pytest.approx(np.cov(rows.T, aweights=weights, ddof=0).diagonal())
    assert (both.low == rows.min(axis=0)).all()


def test_ftrl_minimises_the_papers_objective_at_every_step():
    rng, settings = np.random.default_rng(0), FTRL(alpha=0.7, beta=0.3, l1=0.8, l2=0.2)
    terms = rng.standard_normal((12, 3))
    targets = terms @ [1.5, 0, -0.1]
    weights, gradients, strengths = np.zeros((1, 3)), np.empty((0, 3)), np.empty((0, 3))
    for count, (row, target) in enumerate(zip(terms, targets, strict=True), 1):
        gradients = np.vstack([gradients, (row @ weights[-1] - target) * row])
        strengths = np.diff(np.sqrt(np.cumsum(gradients**2, axis=0)), axis=0, prepend=0) / settings.alpha

        def objective(w, term, gradients=gradients, strengths=strengths, weights=weights):
            proximal = strengths[:, term] @ (w - weights[:, term]) ** 2 + settings.beta / settings.alpha * w**2
            return gradients[:, term].sum() * w + settings.l1 * abs(w) + (settings.l2 * w**2 + proximal) / 2

        weights = np.vstack([weights, [minimize_scalar(objective, args=(term,), tol=1e-12).x for term in range(3)]])
        assert settings.run(terms[:count], targets[:count, None])[0][0] == pytest.approx(weights[-1], abs=1e-6)


def test_a_monitor_runs_ftrl_on_each_step_and_its_search_takes_the_least_loss():
    states = np.array([expm(MATRIX * 0.1 * step) @ [2, 0] for step in range(200)])
    library, values = asy.Library(degree=1, constant=False), (0.01, 1.0)
    best = asy.OnlineSINDy(["x", "y"], library, kind="map").best_ftrl(range(200), states, values=values)
    losses = {FTRL(*four): FTRL(*four).run(states[:-1], states[1:])[1].sum() for four in product(values, repeat=4)}
    assert best == min(losses, key=losses.get)
    monitor = asy.OnlineSINDy(["x", "y"], library, kind="map", method=best)
    monitor.update(range(200), states)
    coefficients, loss = best.run(states[:-1], states[1:])
    assert monitor.model.coefficients == pytest.approx(coefficients)
    assert monitor.history["loss"].to_numpy()[1:] == pytest.approx(loss)
    assert monitor.model.verdict == "undecided"


@pytest.mark.parametrize("settings", [{"alpha": 0}, {"l1": -1}, {"l2": np.nan}, {"beta": "1"}])
def test_bad_ftrl_settings_are_refused(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} must be"):
        FTRL(**settings)
