"""Faults of the rig are named and allowed for, and data that cannot support a verdict get none."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint
from scipy.stats import multivariate_normal

import activesindy as asy
from activesindy.data.findings import Code
from activesindy.data.trajectory import Trajectory
from activesindy.equations.noise import Fault, NoiseModel
from activesindy.inference.trajectories.prediction import surprise
from activesindy.likelihood.trajectories.noise import NoiseLevels
from activesindy.likelihood.trajectories.preparation import prepare
from activesindy.likelihood.trajectories.series import Series

TIMES = np.linspace(0, 8, 41)
DUFFING = {"x": "y", "y": "-x - 0.5*x**3 - 0.3*y"}
SPRING = {"x": "y", "y": "-2*x - 0.5*y + u"}


def solve(slope, start, times=TIMES):
    return odeint(lambda state, t: slope(*state, t), start, times, rtol=1e-10, atol=1e-12)


def table(states, times=TIMES, **inputs):
    return pd.DataFrame({"t": times, **dict(zip("xy", np.transpose(states), strict=False)), **inputs})


def duffing(rng, shares=(1, 1, 1, 1)):
    a, b, c, d = shares
    return solve(lambda x, y, _: [a * y, -b * x - 0.5 * c * x**3 - 0.3 * d * y], rng.uniform(-2.5, 2.5, 2))


def covers(model, truth):
    found = model.summary().set_index(["state", "term"])
    return [found.low[key] < value < found.high[key] for key, value in truth.items()]


def test_the_deviance_is_that_of_the_joint_gaussian():
    rng, times, structure = np.random.default_rng(0), TIMES[:12], asy.Library(1).structure(["x"], [])
    readings = rng.normal(np.outer([2, 1, -1], np.exp(-0.5 * times)), 0.05)
    series = Series.of(["x"], [Trajectory(times, run[:, None], np.empty((12, 0))) for run in readings])
    values, faults = (
        np.array([0, -0.5]),
        (Fault("drift", "x", 0.1), Fault("offset", "x", 0.2), Fault("variation", "", 0.1)),
    )
    plain = replace(prepare(structure, series, values), noise=NoiseLevels(np.array([0.05]), np.array([1e-9])))
    plain = plain.tracking(values, passes=40)
    faulty = plain.under(plain.structure.read_with(NoiseModel(faults)), values)

    t, path, same = np.tile(times, 3), plain.states[:, 0], np.kron(np.eye(3), np.ones((12, 12)))
    start = 3 * plain.spread * np.exp(-0.5 * t)
    usual = 0.05**2 * np.eye(36) + same * np.outer(start, start)
    more = 0.1**2 * np.outer(t, t) + same * (0.2**2 + 0.05**2 * np.outer(t * path, t * path))
    before, after = (multivariate_normal(path, each).logpdf(readings.ravel()) for each in (usual, usual + more))
    rise = faulty.expand(values).deviance() - plain.expand(values).deviance()
    assert rise == pytest.approx(2 * (before - after), rel=1e-3)


@pytest.mark.parametrize(
    ("error", "found"),
    [
        (lambda rng: 0.0, set()),
        (lambda rng: np.outer(TIMES, [0, 0.015]), {"sensor_drift"}),
        (lambda rng: np.outer(TIMES, rng.normal(0, 0.02, 2)), {"sensor_drift"}),
        (lambda rng: rng.normal(0, [0.12, 0]), {"sensor_offset"}),
    ],
    ids=["sound", "drift", "varying drift", "offset"],
)
def test_a_faulty_sensor_adds_no_terms(error, found, assert_found, codes):
    rng = np.random.default_rng(0)
    model = asy.fit([table(rng.normal(duffing(rng) + error(rng), 0.05)) for _ in range(6)], library=asy.Library(3))
    assert_found(model, DUFFING, 0.06, verdict=None)
    assert codes(model) - {"settled", "doubtful_terms", "rival_terms"} == found


def drifting_output(doses):
    """A chain a → b whose only sensor reads 2·b and drifts, with one run from each dose of a."""
    rng, times = np.random.default_rng(0), 3 * TIMES
    known = asy.Mechanism(
        {"a": "-1.5*a", "b": "1.5*a - k*b"}, {"k": (0.01, 1.2)}, outputs={"x": "2*b"}, starts={"b": 0}
    )
    unit = 2 * solve(lambda a, b, _: [-1.5 * a, 1.5 * a - 0.4 * b], [1, 0], times)[:, 1:]
    runs = [table(rng.normal(dose * unit + 0.004 * times[:, None], 0.02), times, a_start=dose) for dose in doses]
    return asy.fit(runs, library=known)


def test_runs_from_one_start_cannot_tell_a_drift_from_a_missing_term(codes):
    model = drifting_output([1, 1])
    assert model.verdict == "undecided"
    assert codes(model) == {"sensor_drift", "possible_discrepancy"}


def test_a_drift_follows_the_clock_whatever_the_start(codes):
    model = drifting_output([0.2, 2])
    assert codes(model) == {"settled", "sensor_drift"}
    assert model.constants.value["k"] == pytest.approx(0.4, rel=0.02)


def test_intervals_and_surprises_allow_for_runs_that_vary(tmp_path, codes):
    rng, hits = np.random.default_rng(1), []
    truth = {("x", "y"): 1, ("y", "x"): -1, ("y", "x**3"): -0.5, ("y", "y"): -0.3}

    def run():
        return rng.normal(duffing(rng, rng.normal(1, 0.03, 4)), 0.02)

    for _ in range(3):
        model = asy.fit([table(run()) for _ in range(8)], library=asy.Library(3))
        assert codes(model) == {"settled", "run_variation"}
        hits += covers(model, truth)
    assert sum(hits) >= 10
    model.save(tmp_path / "model.json")
    model, shares = asy.Model.load(tmp_path / "model.json"), [1.07, 1.07, 1.07, 0.93]
    new = Trajectory(TIMES, rng.normal(duffing(rng, shares), 0.02), np.empty((41, 0)))
    assert surprise(model, model, ["x", "y"], new).p_value > 0.01
    sound = replace(model.posterior, structure=model.structure.read_with(NoiseModel()))
    assert surprise(model, replace(model, posteriors=(sound,)), ["x", "y"], new).p_value < 1e-4


@pytest.mark.parametrize(("spread", "verdict"), [(0.04, "settled"), (0.3, "undecided")])
def test_a_mechanisms_constant_that_varies(spread, verdict, codes):
    rng, decay = np.random.default_rng(0), asy.Mechanism({"x": "-k*x"}, constants={"k": (0.01, 10)})
    rates = 0.5 * np.exp(rng.normal(0, spread, 10))
    model = asy.fit([table(rng.normal(np.exp(-rate * TIMES), 0.01)[:, None]) for rate in rates], library=decay)
    assert ("run_variation" in codes(model), model.verdict) == (True, verdict)
    assert np.ptp(model.constants.loc["k", ["low", "high"]]) / 4 == pytest.approx(0.5 * spread / np.sqrt(10), rel=0.15)


@pytest.mark.parametrize("odd", [[3], [5, 6, 7]], ids=["one run", "a change"])
def test_one_event_is_not_taken_for_runs_that_vary(odd):
    rng = np.random.default_rng(0)
    runs = [duffing(rng, [1, 1 + 0.08 * (run in odd), 1, 1]) for run in range(8)]
    model = asy.fit([table(rng.normal(run, 0.02)) for run in runs], library=asy.Library(3))
    assert model.verdict != "settled"
    assert not model.faults


def test_a_missing_term_is_not_taken_for_runs_that_vary(codes):
    rng = np.random.default_rng(0)
    runs = [solve(lambda x, y, _: [y, -np.sin(x) - 0.05 * y], [start, 0]) for start in np.linspace(0.3, 1.0, 8)]
    model = asy.fit([table(rng.normal(run, 0.01)) for run in runs], library=asy.Library(1))
    assert model.verdict != "settled"
    assert "run_variation" not in codes(model)


@pytest.mark.parametrize("hold", [0, 1, 30], ids=["smooth", "rough", "steps"])
def test_noise_on_a_logged_input(hold, codes):
    rng, times, states = np.random.default_rng(0), np.arange(0, 60, 0.05), [[1.0, 0.0]]
    levels = np.repeat(rng.normal(size=1200), hold)[:1200] if hold else np.sin(0.9 * times) + np.cos(2.3 * times)
    for level in levels[:-1] if hold else (levels[1:] + levels[:-1]) / 2:
        states.append(solve(lambda x, y, _, u=level: [y, u - 2 * x - 0.5 * y], states[-1], [0, 0.05])[-1])
    data = table(rng.normal(states, 0.002), times, u=rng.normal(levels, 0.25))
    model = asy.fit(data, controls=["u"], library=asy.Library(1))
    assert "noisy_input" in codes(model)
    assert all(covers(model, {("y", "u"): 1, ("y", "x"): -2}))


@pytest.mark.parametrize(("cubic", "dither"), [(0, 0), (0.4, 0), (0, 0.3)])
def test_an_input_under_feedback_needs_a_signal_of_its_own(cubic, dither, assert_found, codes):
    times, rng = np.arange(0, 20, 0.05), np.random.default_rng(0)

    def law(x, y, t):
        return -0.7 * x + 0.3 * y - cubic * x**3 + dither * np.sin(3.7 * t)

    states = solve(lambda x, y, t: [y, -2 * x - 0.5 * y + law(x, y, t)], [2, 0], times)
    model = asy.fit(
        table(rng.normal(states, 0.01), times, u=law(*states.T, times)), controls=["u"], library=asy.Library(3)
    )
    assert (Code.FEEDBACK in codes(model)) == (not dither)
    if dither:
        assert_found(model, SPRING)


def test_a_limit_cycle_must_be_left(codes):
    times, rng = np.arange(0, 15, 0.05), np.random.default_rng(0)

    def hopf(x, y, _):
        return [x - 2 * y - x * (x * x + y * y), 2 * x + y - y * (x * x + y * y)]

    on, off = (table(rng.normal(solve(hopf, [x, 0], times) * [1, 30], [0.02, 0.6]), times) for x in (1, 0.1))
    assert "one_orbit" in codes(asy.fit(on, library=asy.Library(3)))
    assert "one_orbit" not in codes(asy.fit([on, off], library=asy.Library(3)))


@pytest.mark.parametrize(("step", "verdict"), [(0.2, "undecided"), (0.02, "settled")])
def test_a_rate_needs_samples_that_follow_it(step, verdict, codes):
    rng, times = np.random.default_rng(0), step * np.arange(41)
    runs = [table(rng.normal(start * np.exp(-18 * times), 0.01)[:, None], times) for start in (1, -1, 0.5)]
    model = asy.fit(runs, library=asy.Library(1))
    assert (model.verdict, "fast_rate" in codes(model)) == (verdict, verdict == "undecided")


@pytest.mark.parametrize("every", [1, 10])
def test_eulers_error_is_named_with_its_step(every, assert_finding):
    states = [np.array([2.0, 0.0])]
    for _ in range(300 * every):
        x, y = states[-1]
        states.append(states[-1] + 0.004 * np.array([5 * y, -5 * x - 1.5 * x * y - y]))
    model = asy.fit(table(states[::every], 0.004 * every * np.arange(301)), library=asy.Library(3))
    assert model.verdict != "settled"
    error = assert_finding(model, Code.EULER_ERROR, "doubt")
    assert error.subjects
    assert "step of 0.00" in error.message


def test_a_weak_term_without_noise_is_no_error_of_an_integrator(record, assert_found):
    weak = {"x": "y", "y": "-4*x - 0.02*y"}
    assert_found(asy.fit(record(weak, [1, 0], np.arange(0, 40, 0.05), 0), library=asy.Library(3)), weak)


@pytest.mark.parametrize("origin", [0, 100, 1000])
def test_the_terms_do_not_depend_on_a_far_origin(origin, assert_found):
    rng = np.random.default_rng(0)
    runs = [solve(lambda x, y, _: [y, -x - 0.4 * y], rng.uniform(-2, 2, 2)) for _ in range(2)]
    model = asy.fit([table(rng.normal(np.add(run, [origin, 0]), 0.02)) for run in runs], library=asy.Library(3))
    assert_found(model, {"x": "y", "y": f"{origin} - x - 0.4*y"})
