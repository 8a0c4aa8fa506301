import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import torch

from activesindy.information import metrics
from activesindy.information.metrics import METRICS

every_metric = pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)


def gram(rows):
    return rows.mT @ rows


def test_metrics_match_their_definitions():
    values = np.array([9.0, 4.0, 2.0, 0.5])
    rotation = scipy.stats.ortho_group.rvs(4, random_state=0)
    fim = rotation * values @ rotation.T
    expected = {
        "log_determinant": np.log(36),
        "a_optimality": -np.sum(1 / values),
        "smallest_eigenvalue": 0.5,
        "largest_eigenvalue": 9,
        "trace": 15.5,
        "condition_number": -18,
        "skewness": -scipy.stats.skew(values),
        "effective_rank": np.exp(scipy.stats.entropy(values)),
        "effective_dimension": 15.5**2 / np.sum(values**2),
        "eigenvalue_skewness": np.log(9) - scipy.stats.skew(values),
    }
    assert {name: metric(fim) for name, metric in METRICS.items()} == pytest.approx(expected)
    assert metrics.spectral_gap(fim) == pytest.approx(8.5)


@every_metric
def test_more_and_better_spread_information_scores_higher(metric):
    assert metric(np.diag([9.0, 8.0, 7.0])) > metric(np.diag([5.0, 0.1, 0.01]))


@every_metric
def test_arrays_tables_and_tensors_agree(metric):
    fims = gram(np.random.default_rng(0).normal(size=(2, 3, 9, 4)))
    scores = metric(fims)
    assert scores.shape == (2, 3)
    assert isinstance(metric(fims[0, 0]), float)
    assert metric(pd.DataFrame(fims[1, 2])) == pytest.approx(scores[1, 2])
    torch.testing.assert_close(metric(torch.tensor(fims)), torch.tensor(scores))


@every_metric
def test_gradients_match_finite_differences(metric):
    rows = torch.tensor(np.random.default_rng(0).normal(size=(6, 3)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda rows: metric(gram(rows)), rows)


@every_metric
def test_degenerate_matrices_give_finite_scores_and_gradients(metric):
    rows = np.random.default_rng(0).normal(size=(9, 5))
    cases = [0 * rows, rows * [1, 1, 0, 1, 1], rows[:2], rows[:, [0, 0, 1, 2, 3]] * 1e30, rows * 1e-30, np.eye(5)]
    fims = torch.tensor(np.stack([gram(case) for case in cases]), requires_grad=True)
    scores = metric(fims)
    assert scores.isfinite().all()
    assert torch.autograd.grad(scores.sum(), fims)[0].isfinite().all()
    assert metric(gram(torch.tensor(rows[:2], dtype=torch.float32))).isfinite()


@every_metric
def test_a_diverged_member_leaves_its_batch_alone(metric):
    fim = np.diag([3.0, 1.0])
    np.testing.assert_allclose(metric([fim, fim * np.nan, fim + np.inf]), [metric(fim), np.nan, np.nan])


def test_the_small_end_of_the_spectrum_survives_extreme_units():
    fim = gram(np.random.default_rng(0).normal(size=(30, 5)) * [1, 1e12, 1e-9, 1e5, 1e-3])
    with mpmath.workdps(100):
        exact = np.array(mpmath.eigsy(mpmath.matrix(fim), eigvals_only=True).tolist(), dtype=float).ravel()
    assert metrics.smallest_eigenvalue(fim) == pytest.approx(exact[0], rel=1e-9, abs=0)
    assert metrics.condition_number(fim) == pytest.approx(exact[-1] / exact[0], rel=1e-9)
    assert metrics.total_variance(fim) == pytest.approx(np.sum(1 / exact), rel=1e-9)
    assert metrics.log_determinant(fim) == pytest.approx(np.log(exact).sum(), rel=1e-9)


def test_singular_matrices_are_ranked_by_their_rank():
    rows = np.random.default_rng(0).normal(size=(6, 6))
    scores = metrics.log_determinant([gram(rows[:count]) for count in range(7)])
    assert (np.diff(scores) > 20).all()


def test_limits_of_the_shape_metrics():
    rotation = scipy.stats.ortho_group.rvs(5, random_state=0)
    even, single, empty = gram(rotation), gram(rotation[:1]), np.zeros((5, 5))
    np.testing.assert_allclose(metrics.skewness([even, single, empty]), [0, 1.5, 0])
    np.testing.assert_allclose(metrics.effective_rank([even, single, empty]), [5, 1, 0])
    np.testing.assert_allclose(metrics.effective_dimension([even, single, empty]), [5, 1, 0])


def test_other_matrices_are_refused():
    with pytest.raises(ValueError, match=r"got \(9, 2\).*fisher_information"):
        metrics.trace(np.ones((9, 2)))
    with pytest.raises(ValueError, match="negative eigenvalue"):
        metrics.log_determinant([[1, 2], [2, 1]])
