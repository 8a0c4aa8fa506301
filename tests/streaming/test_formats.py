"""Monitors that version 0.1.0 saved open whole, and go on."""

from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import activesindy as asy

TIMES, INPUTS = np.arange(900) / 10, np.repeat(np.tile([0.0, 2, -1, 1, 3], 9), 20)
LAG = lfilter([0, 2 * (1 - np.exp(-0.05))], [1, -np.exp(-0.05)], INPUTS)
READINGS = np.random.default_rng(0).normal(LAG, 0.02).round(3)


@pytest.fixture
def opened(tmp_path):
    """A released monitor, after it has also been through the present format."""

    def load(name):
        asy.OnlineSINDy.load(Path(__file__).with_name(f"{name}-format-1.json")).save(tmp_path / "again.json")
        return asy.OnlineSINDy.load(tmp_path / "again.json")

    return load


def test_an_ode(opened):
    monitor, times = opened("monitor"), 0.02 * np.arange(80, 160)
    monitor.update(times, np.exp(-times)[:, None])
    assert (monitor.samples, monitor.changes, monitor.model.summary().term.tolist()) == (160, [], ["x"])


def test_an_ode_with_an_archive_still_notices_a_change(opened, terms):
    monitor = opened("archived-monitor")
    assert terms(monitor.model) == pytest.approx({("x", "x"): -0.4989, ("x", "u"): 0.9979}, rel=2e-3)
    assert (monitor.samples, len(monitor.history), monitor.model.verdict) == (600, 300, "settled")
    assert not monitor.update(TIMES[600:800], READINGS[600:800], INPUTS[600:800])
    [change] = monitor.update(TIMES[800:], READINGS[800:], INPUTS[800:] / 2)
    assert change.time == pytest.approx(81, abs=1.5)


def test_a_map_with_a_change(opened, terms):
    monitor = opened("map-monitor")
    [change] = monitor.changes
    assert (change.time, change.detected, change.before.kind) == (59, 71, "map")
    assert change.terms[["before", "after"]].to_numpy() == pytest.approx(np.array([[3.8, 3.6], [-3.8, -3.6]]), abs=0.01)
    assert terms(monitor.model) == pytest.approx({("x", "x"): 3.6, ("x", "x**2"): -3.6}, rel=1e-3)


def test_ftrl_goes_on_exactly_as_that_version_did(opened):
    monitor = opened("ftrl-monitor")
    monitor.update(TIMES[100:200], READINGS[100:200], INPUTS[100:200])
    assert monitor.model.coefficients[0] == pytest.approx([0.12029832327, -0.55574602205, 1.16798179610], rel=1e-9)


def test_a_field(opened, terms):
    """It holds the rows of the first 18 of these snapshots."""
    x, times = np.linspace(0, 2 * np.pi, 16, endpoint=False), 0.05 * np.arange(50)
    field = sum(np.exp(-0.2 * k * k * times[:, None]) * np.cos(k * x + k) for k in (1, 2, 3)).round(3)
    monitor = opened("field-monitor")
    assert terms(monitor.model) == pytest.approx({("u", "u_xx"): 0.2}, rel=0.01)
    assert not monitor.update(times[18:], field[18:])
    assert terms(monitor.model) == pytest.approx({("u", "u_xx"): 0.2}, rel=0.01)
