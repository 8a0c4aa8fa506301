import numpy as np
import pytest

import activesindy as asy
from activesindy.information import (
    angular_spread,
    bootstrap,
    diverse_resamples,
    effective_dimension,
    fisher_information,
    spectrum,
)

LIBRARY = asy.Library(degree=2)
STATES = np.random.default_rng(0).normal(size=(50, 2))


def leading_along(angles):
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    return np.eye(2) + directions[..., :, None] * directions[..., None, :]


def test_each_fim_is_that_of_its_resample():
    resamples = bootstrap(STATES, LIBRARY, resamples=3, seed=1)
    assert (resamples.counts.sum(axis=1) == 50).all()
    for counts, fim in zip(resamples.counts, resamples.fims, strict=True):
        np.testing.assert_allclose(fim, fisher_information(STATES.repeat(counts, axis=0), LIBRARY))
    np.testing.assert_array_equal(bootstrap(STATES, LIBRARY, resamples=3, seed=1).counts, resamples.counts)


def test_bagging_adds_no_information():
    mean, plain = bootstrap(STATES, LIBRARY, resamples=5000).fims.mean(axis=0), fisher_information(STATES, LIBRARY)
    assert np.linalg.norm(mean - plain) < 0.02 * np.linalg.norm(plain)


def test_bagging_never_fills_a_null_direction():
    mean = bootstrap(STATES[:, [0, 0]], LIBRARY).fims.mean(axis=0)
    assert np.count_nonzero(spectrum(mean)[0]) == 3


def test_bagging_can_lower_the_effective_dimension():
    fims = bootstrap([[1, 0], [0, 1], [0, 10]], asy.Library(degree=1, constant=False), resamples=5000).fims
    assert effective_dimension(fims.mean(axis=0)) == pytest.approx(1.02, abs=0.01)
    assert effective_dimension(fims).mean() == pytest.approx(1.19, abs=0.02)


def test_angular_spread_is_the_angle_from_the_mean_axis():
    angles = 1.5 + np.array([[-0.3, 0.3 + np.pi], [-1e-9, 1e-9], [0, 0]])
    np.testing.assert_allclose(angular_spread(leading_along(angles)), [0.3, 1e-9, 0], atol=1e-14)


def test_diverse_resamples_take_the_outliers_and_never_repeat():
    fims = leading_along(np.array([0, 0, 0.6, 0, -0.4, 0.55, 0]))
    assert diverse_resamples(fims, 2).tolist() == [2, 4]
    assert sorted(diverse_resamples(fims, 7)) == list(range(7))


def test_bad_input_is_explained():
    with pytest.raises(ValueError, match="at least 1"):
        bootstrap(STATES, LIBRARY, resamples=0)
    with pytest.raises(ValueError, match="n_resamples"):
        angular_spread(np.eye(2))
    with pytest.raises(ValueError, match="Cannot choose 3"):
        diverse_resamples(leading_along(np.zeros(2)), 3)
