"""Streams of fields, from the exact solution of advection and diffusion."""

import numpy as np
import pytest

import activesindy as asy

X, TIMES = np.linspace(0, 2 * np.pi, 48, endpoint=False), 0.02 * np.arange(140)


def snapshots(speed_after, noise):
    rng, waves = np.random.default_rng(0), np.arange(1, 6)[:, None, None]
    travelled = TIMES + (speed_after - 1) * np.maximum(TIMES - TIMES[70], 0)
    phases = waves * (X - travelled[:, None]) + rng.uniform(0, 6, waves.shape)
    return rng.normal(np.sum(np.exp(-0.05 * waves**2 * TIMES[:, None]) * np.cos(phases), axis=0), noise)


def monitor_of(**options):
    return asy.OnlineSINDy("u", asy.Library(degree=2, derivatives=2), grid={"x": X}, periodic=True, **options)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_new_speed_is_timed_and_named(terms, noise):
    monitor = monitor_of()
    [change] = monitor.update(TIMES, snapshots(1.5, noise))
    assert change.time == pytest.approx(TIMES[70], abs=0.05)
    assert terms(change.before) == pytest.approx({("u", "u_x"): -1, ("u", "u_xx"): 0.05}, rel=0.02)
    assert terms(monitor.model) == pytest.approx({("u", "u_x"): -1.5, ("u", "u_xx"): 0.05}, rel=0.05)
    assert change.terms["term"].tolist() == ["u_x"]


def test_holes_lost_frames_and_a_glitch_are_no_change(terms):
    field = snapshots(1.0, 0.02)
    field[::3, 7] = field[30:50] = np.nan
    field[90, 20] += 5
    monitor = monitor_of()
    assert not monitor.update(TIMES, {"u": field})
    assert terms(monitor.model) == pytest.approx({("u", "u_x"): -1, ("u", "u_xx"): 0.05}, rel=0.03)


@pytest.mark.parametrize("method", ["information", "ftrl"])
def test_single_snapshots_and_a_restart_agree_with_one_block(tmp_path, method):
    field, whole, single = snapshots(1.5, 0.02), monitor_of(method=method), monitor_of(method=method)
    whole.update(TIMES, field)
    for row, time in enumerate(TIMES):
        single.update(time, field[row])
        if row == 75:
            single.save(tmp_path / "monitor.json")
            single = asy.OnlineSINDy.load(tmp_path / "monitor.json")
    assert [change.time for change in single.changes] == [change.time for change in whole.changes]
    assert np.array_equal(single.model.coefficients, whole.model.coefficients)
    assert single.history.equals(whole.history)
