"""The recursions against dense linear algebra, and the whole likelihood against its statistical promises."""

import numpy as np
import pytest
from scipy.stats import kstest, multivariate_normal

import activesindy as asy
from activesindy.data.trajectory import Trajectory
from activesindy.inference import kalman, objective
from activesindy.inference.fitting import discover
from activesindy.inference.prediction import draw, surprise

ROWS, N, K = 9, 3, 4


@pytest.fixture(params=range(3))
def linear(request):
    """A random chain with missing readings and a break, and the same as one Gaussian over all states."""
    rng = np.random.default_rng(request.param)
    transitions, effects = rng.normal(0, 0.6, (ROWS, N, N)), rng.normal(size=(ROWS, N, K))
    defects, misfits = rng.normal(size=(2, ROWS, N))
    links, sensor, start = *rng.uniform(0.01, 0.5, (2, ROWS, N)), rng.uniform(5, 20, N)
    links[[4, -1]], misfits[rng.random((ROWS, N)) < 0.25] = np.inf, np.nan

    recursion, drive, shocks = np.eye(ROWS * N), np.zeros((ROWS, N, 1 + K)), np.tile(start, (ROWS, 1))
    for k in np.flatnonzero(np.isfinite(links[:, 0])):
        recursion[(k + 1) * N : (k + 2) * N, k * N : (k + 1) * N] = -transitions[k]
        drive[k + 1], shocks[k + 1] = np.c_[defects[k], effects[k]], links[k]
    response = np.linalg.inv(recursion)
    dense = response @ drive.reshape(-1, 1 + K), response * shocks.ravel() @ response.T
    return kalman.Chain(transitions, defects, misfits, links, sensor, start), effects, *dense


def test_the_filter_gives_the_dense_likelihood_and_information(linear):
    chain, effects, mean, covariance = linear
    seen = ~np.isnan(chain.misfits.ravel())
    total = (covariance + np.diag(chain.sensor_variance.ravel()))[np.ix_(seen, seen)]
    errors, jacobian = (chain.misfits.ravel() - mean[:, 0])[seen], mean[seen, 1:]

    filtered = kalman.forward(chain)
    residuals = (filtered.innovations * np.sqrt(filtered.precisions)).ravel()
    regressors = kalman.whiten(chain, filtered, effects).reshape(-1, K)
    deviance = residuals @ residuals - np.log(filtered.precisions.ravel()[seen] / (2 * np.pi)).sum()
    assert deviance == pytest.approx(-2 * multivariate_normal(cov=total).logpdf(errors))
    np.testing.assert_allclose(regressors.T @ regressors, jacobian.T @ np.linalg.solve(total, jacobian))
    np.testing.assert_allclose(residuals @ regressors, errors @ np.linalg.solve(total, jacobian))


def test_the_smoother_gives_the_dense_states_and_leave_one_out_errors(linear):
    chain, _, mean, covariance = linear
    seen = ~np.isnan(chain.misfits.ravel())
    precision = np.linalg.inv((covariance + np.diag(chain.sensor_variance.ravel()))[np.ix_(seen, seen)])
    pull = precision @ (chain.misfits.ravel() - mean[:, 0])[seen]

    smoothed = kalman.backward(chain, kalman.forward(chain))
    np.testing.assert_allclose(smoothed.deviations.ravel(), mean[:, 0] + covariance[:, seen] @ pull)
    np.testing.assert_allclose(smoothed.sensor_pull.ravel()[seen], pull)
    np.testing.assert_allclose(smoothed.sensor_stiffness.ravel()[seen], precision.diagonal())


def test_the_smoother_stays_sound_on_a_long_unstable_chain():
    rng, ones = np.random.default_rng(0), np.ones((5000, 2))
    transitions = np.array([[1.05, 0.3], [-0.2, 1.02]]) + rng.normal(0, 0.01, (5000, 2, 2))
    chain = kalman.Chain(transitions, 0 * ones, rng.normal(size=ones.shape), 0.01 * ones, ones, np.full(2, 9.0))
    stiffness = kalman.backward(chain, kalman.forward(chain)).sensor_stiffness
    assert np.all((stiffness > 0) & (stiffness < 1))


TIMES, BASIS = np.linspace(0, 3, 60), asy.Library(2).bind(["x"])


def decay(rng, rate=1.0, start=2.0):
    readings = start * np.exp(-rate * TIMES) + 0.02 * rng.normal(size=len(TIMES))
    return Trajectory(TIMES, readings[:, None], np.zeros((len(TIMES), 0)))


def test_intervals_match_the_cramer_rao_bound_and_cover_the_truth():
    rng = np.random.default_rng(0)
    fits = [discover(BASIS, [decay(rng), decay(rng, start=-2.0)], rng=rng) for _ in range(60)]
    exact = [fit.model.summary().iloc[0] for fit in fits if fit.model.summary().term.tolist() == ["x"]]
    jacobian = np.c_[np.exp(-TIMES), 2 * TIMES * np.exp(-TIMES)] / 0.02
    bound = np.sqrt(np.linalg.inv(jacobian.T @ jacobian)[1, 1] / 2)
    assert len(exact) >= 57
    assert np.mean([row.high - row.low for row in exact]) == pytest.approx(2 * 1.96 * bound, rel=0.08)
    assert np.mean([row.low < -1 < row.high for row in exact]) >= 0.88
    assert np.mean([fit.noise.sensor for fit in fits]) == pytest.approx(0.02, rel=0.04)


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(1)
    return discover(BASIS, [decay(rng, start=start) for start in np.linspace(-3, 3, 40)], rng=rng)


def test_surprise_is_uniform_on_the_same_system_and_tiny_on_another(fit):
    rng = np.random.default_rng(2)
    assert kstest([surprise(fit.model, fit.noise, decay(rng)).p_value for _ in range(60)], "uniform").pvalue > 0.01
    assert surprise(fit.model, fit.noise, decay(rng, rate=1.5)).p_value < 1e-9


def test_draws_have_the_posterior_spread(fit):
    rates = draw(fit, np.random.default_rng(3), 4000)[:, 0, 1]
    assert rates.std() == pytest.approx(fit.model.posterior.errors[0], rel=0.1)


def test_evidence_in_pieces_is_nearly_that_of_the_whole(fit, monkeypatch):
    monkeypatch.setattr(objective, "MOST_ENTRIES", 2000)
    pieces = discover(BASIS, fit.runs, rng=np.random.default_rng(1))
    np.testing.assert_allclose(pieces.evidence.information.diagonal(), fit.evidence.information.diagonal(), rtol=0.05)
