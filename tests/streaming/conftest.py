"""Streams with known equations, made with SciPy."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import odeint

import activesindy as asy


def _predator_prey(state, _, death):
    x, y = state
    return x - 0.5 * x * y, 0.3 * x * y - death * y


@pytest.fixture(scope="session")
def hunt():
    """Times and states of predators and prey, with `rows` samples for each of the predators' death rates."""

    def make(deaths=(0.8,), rows=600, noise=0.01, seed=0, steps=0.03):
        times = np.append(0, np.cumsum(np.broadcast_to(steps, rows * len(deaths))))
        states = [np.array([[4.0, 1.0]])]
        for death, (first, last) in zip(deaths, pairwise(range(0, len(times), rows)), strict=True):
            states.append(
                odeint(_predator_prey, states[-1][-1], times[first : last + 1], (death,), rtol=1e-10, atol=1e-10)[1:]
            )
        return times, np.random.default_rng(seed).normal(np.vstack(states), noise)

    return make


@pytest.fixture(scope="session")
def changed(hunt):
    """A monitor that has seen the death rate rise from 0.8 to 1.2. Tests only read it."""
    monitor = asy.OnlineSINDy(["x", "y"], asy.Library(degree=2))
    monitor.update(*hunt((0.8, 1.2)))
    return monitor


@pytest.fixture(scope="session")
def terms():
    """A model's coefficients by state and term."""
    return lambda model: {(row.state, row.term): row.coefficient for row in model.summary().itertuples()}
