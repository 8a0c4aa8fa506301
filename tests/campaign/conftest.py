import numpy as np
import pytest
from scipy.linalg import expm

import activesindy as asy

OSCILLATOR = ((-0.3, 2.0), (-2.0, -0.3))


@pytest.fixture
def space():
    return asy.DesignSpace({"x": (-2, 2), "y": (-2, 2)}, duration=3.0, samples=31)


@pytest.fixture
def make(space):
    """Makes a cheap campaign on the linear oscillator."""

    def make(path=None, **options):
        defaults = {"space": space, "library": asy.Library(degree=2), "acquisition": "sobol"}
        return asy.Campaign(**(defaults | options), path=path)

    return make


@pytest.fixture
def make_rig():
    """Makes an oracle that solves x' = Ax in closed form. As a closure it travels to Dask's workers by value."""

    def make_rig(matrix=OSCILLATOR, noise=0.02):
        def rig(experiment):
            clean = expm(np.multiply.outer(experiment.times, matrix)) @ experiment.start
            return clean + noise * np.random.default_rng(experiment.id).standard_normal(clean.shape)

        return rig

    return make_rig


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture
def play():
    """Asks and tells by hand."""

    def play(campaign, oracle, rounds=1):
        for _ in range(rounds):
            experiment = campaign.ask()
            campaign.tell(experiment, oracle(experiment))
        return campaign

    return play


@pytest.fixture
def assert_found():
    """Checks that a model is x' = Ax, by default the oscillator."""

    def assert_found(model, matrix=OSCILLATOR, rtol=0.05):
        expected = np.zeros(model.basis.shape)
        expected[:, [model.basis.names.index(state) for state in model.states]] = matrix
        np.testing.assert_allclose(model.coefficients, expected, rtol=rtol)

    return assert_found
