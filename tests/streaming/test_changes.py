"""What is a change and what is none, and the equations on either side."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint
from scipy.signal import lfilter, lsim

import activesindy as asy
from activesindy.data.findings import Code, Finding
from experiments.streams.stream_seasons import epidemic

QUADRATIC = asy.Library(degree=2)


def truth(death):
    return {("x", "x"): 1, ("x", "x*y"): -0.5, ("y", "y"): -death, ("y", "x*y"): 0.3}


def watched(times, states, library=QUADRATIC, **options):
    monitor = asy.OnlineSINDy([*"xyz"][: states.shape[1]], library, **options)
    monitor.update(times, states)
    return monitor


def suggested(model):
    """The terms from outside the library that the findings name."""
    suggestions = (each for each in model.findings if each.code in (Code.BETTER_TERM, Code.MISSING_TERMS))
    return {term for each in suggestions for term in each.subjects}


@pytest.mark.parametrize("noise", [0, 0.01, 0.05])
def test_each_change_is_timed_and_named(hunt, terms, noise):
    monitor = watched(*hunt((0.8, 1.2, 0.6), noise=noise))
    for change, at, before, after in zip(monitor.changes, (18, 36), (0.8, 1.2), (1.2, 0.6), strict=True):
        assert change.time == pytest.approx(at, abs=0.5)
        assert at < change.detected < at + 3
        assert terms(change.before) == pytest.approx(truth(before), rel=0.02)
        [row] = change.terms.itertuples()
        assert (row.state, row.term) == ("y", "y")
        assert (row.before, row.after) == pytest.approx((-before, -after), rel=0.02)
    assert monitor.model.verdict == "settled"


def test_units_and_the_origin_of_time_do_not_matter(hunt, changed):
    times, states = hunt((0.8, 1.2))
    [plain], [scaled] = changed.changes, watched(1.7e9 + 60 * times, states * [1e6, 1e-5]).changes
    assert (scaled.time - 1.7e9) / 60 == pytest.approx(plain.time, abs=0.1)
    assert scaled.before.coefficients[0, 1] * 60 == pytest.approx(plain.before.coefficients[0, 1], rel=1e-3)


def test_uneven_times_gaps_and_glitches_hide_no_change(hunt, terms):
    rng = np.random.default_rng(1)
    times, states = hunt((0.8, 1.2), steps=rng.exponential(0.03, 1200) + 1e-4)
    states[rng.random(states.shape) < 0.2] = np.nan
    states[rng.random(states.shape) < 0.005] = 40
    monitor = watched(times, states)
    assert [change.time for change in monitor.changes] == pytest.approx([times[600]], abs=0.5)
    assert terms(monitor.model) == pytest.approx(truth(1.2), rel=0.02)


def error_codes(times, states, rng):
    states[0, 1] = states[500:506, 0] = -9999
    states[700, 1] = np.inf
    return times, states


def kick(times, states, rng):
    return times[:-20], np.delete(states, slice(600, 620), axis=0)


def pause(times, states, rng):
    return np.delete(times, slice(500, 700)), np.delete(states, slice(500, 700), axis=0)


def louder(times, states, rng):
    states[600:] += rng.normal(0, 0.06, states[600:].shape)
    return times, states


def proportional(times, states, rng):
    return times, states * rng.normal(1, 0.04, states.shape)


def coloured(times, states, rng):
    return times, states + lfilter([0.02], [1, -0.7], rng.standard_normal(states.shape), axis=0)


def rounded(times, states, rng):
    return times, states.round(1)


@pytest.mark.parametrize("spoil", [error_codes, kick, pause, louder, proportional, coloured, rounded])
def test_flawed_data_are_no_change(hunt, terms, spoil):
    monitor = watched(*spoil(*hunt(rows=1200), np.random.default_rng(2)))
    assert not monitor.changes
    assert terms(monitor.model) == pytest.approx(truth(0.8), rel=0.03)


@pytest.mark.parametrize(("gain", "changes"), [(2.0, []), (2.6, [100])])
def test_a_new_input_level_is_no_change_but_a_new_gain_is(terms, gain, changes):
    times = np.arange(1600) / 10
    inputs, gains = np.repeat([0, 0, 1, 3, -1, 2, 0, 4], 200), np.where(times < 100, 2.0, gain)
    decay = np.exp(-0.05)
    states = 290 + lfilter([0, 2 * (1 - decay)], [1, -decay], gains * inputs)
    monitor = asy.OnlineSINDy("x", QUADRATIC, controls="u")
    monitor.update(times, np.random.default_rng(0).normal(states, 0.02), inputs)
    assert [change.time for change in monitor.changes] == pytest.approx(changes, abs=0.5)
    assert terms(monitor.model) == pytest.approx({("x", "1"): 145, ("x", "x"): -0.5, ("x", "u"): gain}, rel=0.02)


@pytest.mark.parametrize("seed", [0, 3, 4, 8])
def test_a_burst_that_shows_the_true_terms_is_no_change(terms, seed):
    """Rössler's z hardly moves at first, so other terms fit it as well. With these seeds, they are chosen."""

    def rates(state, _):
        x, y, z = state
        return -y - z, x + 0.22 * y, 0.3 + x * z - 6 * z

    times = np.arange(5000) * 0.02
    states = odeint(rates, [0.8, 0.8, 0], times, rtol=1e-10, atol=1e-12)
    readings = np.random.default_rng(seed).normal(states, 0.02 * states.std(axis=0))
    monitor = watched(times[:1500], readings[:1500])
    assert not monitor.changes
    found = {term: value for (state, term), value in terms(monitor.model).items() if state == "z"}
    assert found == pytest.approx({"1": 0.3, "z": -6, "x*z": 1}, rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_leaving_saturation_is_no_change_although_the_library_lacks_that_shape(seed):
    times = np.arange(800) * 0.01
    levels = odeint(lambda x, _: -x / (0.3 + x), 5, times, rtol=1e-10)
    monitor = watched(times, np.random.default_rng(seed).normal(levels, 0.008))
    assert not monitor.changes
    assert monitor.model.verdict == "inadequate"


def test_a_library_that_lacks_a_term_gives_no_changes_and_no_settled_verdict():
    times = np.arange(1200) * 0.02
    swing = odeint(lambda state, _: (state[1], -4 * np.sin(state[0]) - 0.05 * state[1]), [2.5, 0], times, rtol=1e-10)
    monitor = watched(times, swing)
    assert not monitor.changes
    assert monitor.model.verdict == "inadequate"


def test_a_long_rest_does_not_erode_the_model(terms):
    times = np.arange(30_000) * 0.02
    states = 2 * np.exp(-0.2 * times)[:, None] * np.column_stack([np.cos(2 * times), -np.sin(2 * times)])
    monitor = watched(times, np.random.default_rng(0).normal(states, 0.02))
    assert not monitor.changes
    expected = {("x", "x"): -0.2, ("x", "y"): 2, ("y", "x"): -2, ("y", "y"): -0.2}
    assert terms(monitor.model) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(("level", "noise"), [(0, 0), (7, 0), (7, 0.1)])
def test_a_stream_that_never_moves_settles_nothing(level, noise):
    monitor = watched(np.arange(400), np.random.default_rng(0).normal(level, noise, (400, 2)))
    assert not monitor.changes
    assert not monitor.model.coefficients.any()
    assert monitor.model.verdict == "undecided"


@pytest.mark.slow
def test_intervals_cover_the_truth(hunt):
    held = []
    for seed in range(25):
        summary = watched(*hunt(rows=200, noise=0.05, steps=0.1, seed=seed)).model.summary()
        held += [row.low < truth(0.8).get((row.state, row.term), 0) < row.high for row in summary.itertuples()]
    assert 0.88 <= np.mean(held) < 1


@pytest.mark.slow
def test_memory_follows_drift_that_would_otherwise_be_a_staircase(hunt, terms):
    times, states = hunt(np.linspace(0.8, 1.1, 200), rows=15)
    forgetful = watched(times, states, memory=300)
    assert not forgetful.changes
    # The prey's level at equilibrium is that of 300 samples ago. A drift within each cycle biases its two factors.
    found = terms(forgetful.model)
    assert found["y", "y"] / found["y", "x*y"] == pytest.approx(-1.07 / 0.3, rel=0.01)
    assert len(watched(times, states).changes) > 2


def test_memory_still_shows_a_sudden_change(hunt):
    assert [change.time for change in watched(*hunt((0.8, 1.2), rows=900), memory=500).changes] == pytest.approx(
        [27], abs=0.5
    )


def test_a_chaotic_map_with_noisy_readings(terms):
    states = [(0.0, 0.0)]
    for bend in np.repeat([1.4, 1.25], 250):
        x, y = states[-1]
        states.append((1 - bend * x**2 + y, 0.3 * x))
    monitor = watched(np.arange(501), np.random.default_rng(0).normal(states, 0.005), kind="map")
    [change] = monitor.changes
    assert change.time == pytest.approx(250, abs=2)
    assert monitor.model.kind == "map"
    expected = {("x", "1"): 1, ("x", "y"): 1, ("x", "x**2"): -1.4, ("y", "x"): 0.3}
    assert terms(change.before) == pytest.approx(expected, rel=0.01)


def test_a_map_driven_by_noise_matches_least_squares(terms):
    series = lfilter([1], [1, -0.7], np.random.default_rng(0).standard_normal(3000))
    model = watched(np.arange(3000), series[:, None], kind="map").model
    assert terms(model) == pytest.approx({("x", "x"): series[1:] @ series[:-1] / (series[:-1] @ series[:-1])}, abs=0.03)


def test_what_the_library_knows_is_kept(hunt, terms):
    library = asy.Library(degree=2, fix={"x": {"x": 1.0}}, forbid={"y": ["1"]})
    monitor = watched(*hunt((0.8, 1.2)), library)
    assert len(monitor.changes) == 1
    assert terms(monitor.model)["x", "x"] == 1.0


def test_a_term_that_is_not_finite_is_reported(assert_finding):
    times = np.arange(300) / 20
    monitor = watched(times, np.column_stack([np.sin(times), np.cos(times)]), asy.Library(1, ["log(x)"]))
    assert_finding(monitor.model, Code.UNDEFINED_TERMS, "remark", ["log(x)"])


def test_movement_that_no_term_explains_is_not_settled():
    walk = np.random.default_rng(0).standard_normal((500, 1)).cumsum(axis=0)
    assert watched(np.arange(500), walk).model.verdict == "undecided"


def test_sensor_noise_is_not_taken_for_model_error():
    times = np.arange(250) / 100
    for seed in range(15):
        decay = np.random.default_rng(seed).normal(5 * np.exp(-0.5 * times), 0.0135)
        assert watched(times, decay[:, None]).model.noise["x"] == pytest.approx(0.0135, rel=0.15)


@pytest.mark.parametrize("gliding", [False, True])
def test_inputs_may_be_held_or_glide(terms, gliding, codes):
    times = np.arange(600) / 10
    inputs = np.sin(times) + np.sin(2.7 * times)
    _, states, _ = lsim(([3], [1, 2]), inputs, times, interp=gliding)
    monitor = asy.OnlineSINDy("x", QUADRATIC, controls="u")
    assert not monitor.update(times, np.random.default_rng(0).normal(states, 0.01), inputs)
    assert terms(monitor.model) == pytest.approx({("x", "x"): -2, ("x", "u"): 3}, rel=0.01)
    assert (Code.SMOOTH_INPUTS in codes(monitor.model)) == gliding


@pytest.mark.parametrize(("angle", "noise"), [(1.5, 0.003), (2, 0.01), (2.5, 0.01)])
def test_a_dying_swing_that_the_library_only_imitates_is_no_change(angle, noise, assert_finding):
    times = np.arange(1500) * 0.04
    swing = odeint(lambda state, _: (state[1], -np.sin(state[0]) - 0.05 * state[1]), [angle, 0], times, rtol=1e-10)
    readings = np.random.default_rng(1).normal(swing, noise * swing.std(axis=0))
    monitor = watched(times, readings, asy.Library(3))
    assert not monitor.changes
    # The library lacks a term and the data show it, so the stream must say what a fit of the same samples says.
    fitted = asy.fit(pd.DataFrame({"t": times, "x": readings[:, 0], "y": readings[:, 1]}), library=asy.Library(3))
    for model in (monitor.model, fitted):
        assert model.verdict == "inadequate", model
        assert_finding(model, Code.DISCREPANCY, "misfit", ["y", "x"])
        assert "sin(x) in the equation for y" in suggested(model), model


def test_a_better_term_is_remembered_once_the_samples_that_showed_it_are_archived(tmp_path):
    times = np.arange(6500) * 0.03
    swing = odeint(lambda state, _: (state[1], -np.sin(state[0]) - 0.05 * state[1]), [1.5, 0], times, rtol=1e-10)
    watched(times, np.random.default_rng(0).normal(swing, 0.003), asy.Library(3)).save(tmp_path / "monitor.json")
    monitor = asy.OnlineSINDy.load(tmp_path / "monitor.json")
    assert not monitor.changes
    assert monitor.model.verdict == "inadequate"
    assert "sin(x) in the equation for y" in suggested(monitor.model), monitor.model


@pytest.mark.parametrize("level", [0, 5])
def test_a_column_that_never_moves_does_not_blind_the_others(hunt, terms, level):
    times, states = hunt((0.8, 1.2))
    monitor = watched(times, np.column_stack([states, np.full(len(times), level)]))
    assert [change.time for change in monitor.changes] == pytest.approx([18], abs=0.5)
    assert terms(monitor.model) == pytest.approx(truth(1.2), rel=0.02)


@pytest.mark.slow
def test_a_change_is_found_although_the_filter_loses_the_states():
    """A rotation in a plane of ten dimensions speeds up, under noise of a third of each state's amplitude."""
    rng, steps = np.random.default_rng(0), np.arange(121)
    angles = np.pi * np.cumsum(np.where(steps <= 100, 0.1, 0.37))
    plane = np.sqrt(10) * np.linalg.qr(rng.standard_normal((10, 2))).Q.T
    readings = rng.normal(np.column_stack([np.cos(angles), np.sin(angles)]) @ plane, 0.5)
    monitor = asy.OnlineSINDy([f"x{k}" for k in range(10)], asy.Library(1, constant=False), kind="map")
    assert [change.time for change in monitor.update(steps, readings)] == pytest.approx([100], abs=2)


def test_a_term_that_switches_on_does_not_hide_a_new_season():
    rng = np.random.default_rng(0)
    states = epidemic([0, 35, 155, 225, 245], rng)[0]
    readings = rng.normal(states, 0.01 * states.std(axis=0))
    monitor = watched(np.arange(157, 245), readings[157:])
    assert [change.time for change in monitor.changes] == pytest.approx([225], abs=2)


def test_a_map_far_from_zero(terms):
    series = 300 + lfilter([0.1], [1, -0.7], np.random.default_rng(0).standard_normal(1000))
    model = watched(np.arange(1000), series[:, None], asy.Library(1), kind="map").model
    slope, intercept = np.polyfit(series[:-1], series[1:], 1)
    assert terms(model) == pytest.approx({("x", "1"): intercept, ("x", "x"): slope}, rel=0.05)


def test_the_terms_of_a_change_are_flagged_until_both_models_are_settled(changed):
    [change] = changed.changes
    assert "uncertain" not in repr(change)
    assert "uncertain" in repr(
        replace(change, after=change.after.with_findings(Finding("rival_terms", "doubt", "A rival.")))
    )
