"""A constant that each run has for itself takes up the same part of what the run shows, for every gain."""

from dataclasses import replace

import numpy as np
import pytest

import activesindy as asy
from activesindy.acquisition.coverage import Coverage
from activesindy.acquisition.fisher.matrices import Rollouts

CHAIN = asy.Mechanism({"a": "u - k*a", "b": "k*a - d*b"}, {"k": (1.4, 1.6), "d": (0.05, 2)}, per_run=["k"])
SPACE = asy.DesignSpace({"a": (0, 2), "b": (0, 1)}, {"u": (0, 1)}, 2, duration=4.0, samples=17)
POINTS = np.random.default_rng(0).random((3, 4))


@pytest.fixture(scope="module")
def coverage():
    campaign = asy.Campaign(SPACE, CHAIN, "sobol")
    rig = asy.Simulator(replace(CHAIN, per_run=[]), constants={"k": 1.5, "d": 0.3}, noise=0.05)
    campaign.run(rig, budget=2, until=None, progress=False)
    situation = campaign.situation()
    return Coverage.of(SPACE, situation.fit.solutions[0], situation.finished, situation.failed)


def covariances(coverage):
    """The regressors of d in each run, and the covariance of its readings, in which k adds to the noise."""
    preview, values, structure = coverage.preview, coverage.values, coverage.preview.structure
    columns = np.array(
        [column for name in ("d", "k[0]") for column in range(len(values)) if structure.label(column) == name]
    )
    rows = preview.expand(values, preview.predict(values, POINTS), columns).regressors.reshape(len(POINTS), -1, 2)
    return rows[..., :1], np.eye(rows.shape[1]) + rows[..., 1:] @ rows[..., 1:].mT


def test_information_is_that_of_generalised_least_squares(coverage):
    (rows, covariance), preview, values = covariances(coverage), coverage.preview, coverage.values
    exact = rows.mT @ np.linalg.solve(covariance, rows)
    assert (exact < 0.98 * rows.mT @ rows).any()
    runs = Rollouts(preview, values, coverage.columns)
    np.testing.assert_allclose(runs.information(POINTS), exact)
    np.testing.assert_allclose(coverage.information_along(np.eye(len(coverage.root), 1), runs, POINTS), exact)


def test_other_readings_lie_at_their_mahalanobis_distance(coverage):
    (rows, covariance), preview, values = covariances(coverage), coverage.preview, coverage.values
    runs, root = preview.predict(values, POINTS), np.array([[0.01]])
    other = runs.readings * 1.1
    errors = preview.expand(values, runs._replace(readings=other), coverage.columns).residuals.reshape(rows.shape)

    def squared(covariance):
        return (errors.mT @ np.linalg.solve(covariance, errors))[:, 0, 0]

    _, residuals = preview.whitened(values, runs, coverage.columns, other[..., None])
    np.testing.assert_allclose(np.sum(residuals**2, axis=(1, 2)), squared(covariance))
    adapted = squared(covariance + rows @ root**2 @ rows.mT)
    np.testing.assert_allclose(preview.distance(values, runs, other, coverage.columns, root), adapted)
