"""The diagnostics of a model that was fitted to noisy data."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import activesindy as asy
from activesindy import information

LIBRARY = asy.Library(degree=2)


@pytest.fixture(scope="module")
def lorenz():
    return asy.systems.lorenz(noise=0.01)


@pytest.fixture(scope="module")
def run(lorenz):
    return lorenz.record([1, 3, 5], np.arange(400) * 0.01)


@pytest.fixture(scope="module")
def model(run):
    return asy.fit(run, library=LIBRARY)


def test_a_model_stands_for_its_library(run, model):
    shuffled = run[["z", "x", "y"]].assign(remark="none")
    expected = information.fisher_information(run, LIBRARY)
    np.testing.assert_allclose(information.fisher_information(shuffled, model), expected)


def test_a_fitted_lorenz_model_has_the_published_entropy(model):
    assert information.kolmogorov_sinai_entropy(model, [1, 3, 5], 300) == pytest.approx(0.906, abs=0.06)


def test_the_loss_of_a_model_is_that_of_its_equations(lorenz, model):
    assert information.coefficient_loss(model, model.equations) < 1e-12
    assert 0 < information.coefficient_loss(model, lorenz.equations) < 0.3


def test_a_map_can_follow_a_model_and_refit_it(model):
    fit = partial(asy.fit, library=LIBRARY)
    found = information.map_starts(model, [[1, 3, 5]], np.arange(200) * 0.01, model, fit=fit, noise=0.05)
    assert 0 < found.l2_loss[0] < 0.3


def test_a_discrete_map_is_not_followed_as_a_flow(model):
    with pytest.raises(ValueError, match="not a map model"):
        information.lyapunov_exponents(replace(model, kind="map"), [1, 3, 5], 10)
