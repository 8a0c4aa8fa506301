import numpy as np
import pytest

from activesindy import Experiment


@pytest.fixture
def experiment():
    """Makes an experiment from starts and inputs by name."""

    def make(start, times, inputs=None, switches=(0.0,), id=0):
        inputs = inputs or {}
        levels = np.array([*inputs.values()], dtype=float).reshape(len(inputs), len(switches)).T
        arrays = (np.array(values, dtype=float) for values in ([*start.values()], times, switches))
        return Experiment(id, tuple(start), tuple(inputs), *arrays, levels)

    return make


@pytest.fixture
def pulse(experiment):
    """An experiment on x' = u - x with late, uneven samples and a short pulse between two of them, and its solution."""
    times, switches, levels = np.array([0.3, 0.5, 1.0, 1.7, 2.0]), np.array([0, 0.61, 0.62, 1.7]), [1, 100, 0, 3]
    responses = np.where(times[:, None] > switches, -np.expm1(switches - times[:, None]), 0)
    exact = 2 * np.exp(-times) + responses @ np.diff(levels, prepend=0)
    return experiment({"x": 2}, times, {"u": levels}, switches), exact[:, None]
