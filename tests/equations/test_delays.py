"""Dead times and inputs that are not held, against closed forms."""

import numpy as np
import pandas as pd
import pytest

import activesindy as asy
from activesindy.data.schedule import Schedule
from activesindy.data.staircase import Staircase
from activesindy.equations.flow import VectorField
from activesindy.equations.paths import simulate
from activesindy.likelihood.trajectories import curves

TIMES = np.arange(41) * 0.25
LEVELS = np.repeat([1.0, -0.5, 2.0, 0.0, 1.0, 1.0], 8)[:41]
PIPE = asy.Mechanism({"y": "(K*delay(u, L) - y)/tau"}, {"K": (0.1, 10), "L": (0, 4), "tau": (0.1, 100)})


def lag(times, dead_time, *, before, switches=TIMES, levels=LEVELS, gain=1.5, tau=2.0):
    """The response of (gain·u(t − dead_time) − y)/tau from y = 0, as a sum of step responses."""
    since = np.subtract.outer(times, np.append(0.0, switches + dead_time)).clip(min=0)
    return gain * -np.expm1(-since / tau) @ np.diff([0.0, before, *levels])


def field_of(mechanism, inputs=("u",), **numbers):
    structure = mechanism.structure(inputs)
    return VectorField(structure, structure.at(np.array([c.coordinate(numbers[c.name]) for c in structure.constants])))


def run_of(field, before=0.3):
    runs = Schedule(("y",), np.zeros((1, 1)), TIMES[None], LEVELS[None, :, None], before=np.array([[before]]))
    return simulate(field, runs, np.full(1, 1e-10))


@pytest.mark.parametrize("dead_time", [0.0, 0.07, 0.25, 0.5, 3.1])
def test_a_run_and_its_derivative_by_the_dead_time(dead_time):
    paths = run_of(field_of(PIPE, K=1.5, L=dead_time, tau=2.0))
    exact = lag(TIMES, dead_time, before=0.3)
    assert paths.states[0, :, 0] == pytest.approx(exact, abs=1e-9)
    column = np.flatnonzero([each.name == "L" for each in paths.field.structure.parameters])
    by_coordinate = 2 * (lag(TIMES, dead_time + 1e-7, before=0.3) - exact) / 1e-7
    assert paths.sensitivities(["y"], column)[0, :, 0, 1] == pytest.approx(by_coordinate, abs=1e-5)


def test_one_input_may_be_felt_at_several_times():
    mechanism = asy.Mechanism({"y": "(u + 1.5*delay(u, V/q) - 3*delay(u, 0.6) - y)/2"}, {"V": (1, 9), "q": 2.0})
    late = lag(TIMES, 1.7, before=0.3) + lag(TIMES, 0.6, before=0.3, gain=-3)
    assert run_of(field_of(mechanism, V=3.4)).states[0, :, 0] == pytest.approx(
        lag(TIMES, 0, before=0.3, gain=1) + late, abs=1e-9
    )


def test_a_simulator_passes_on_what_was_held_and_then_what_the_last_run_ended_with():
    space = asy.DesignSpace({"y": 0}, {"u": (-1, 1)}, segments=4, duration=4.0, samples=17, held={"u": 0.3})
    first, second = (space.experiment(point) for point in np.random.default_rng(0).random((2, 4)))
    rig = asy.Simulator(PIPE, constants={"K": 1.5, "L": 1.6, "tau": 2}).running()
    steps = {"switches": np.arange(8.0), "levels": np.append(first.levels, second.levels)}
    assert rig(first)[:, 0] == pytest.approx(lag(first.times, 1.6, before=0.3, **steps), abs=1e-6)
    assert rig(second)[:, 0] == pytest.approx(lag(4 + second.times, 1.6, before=0.3, **steps), abs=1e-6)
    solved = asy.Simulator({"y": "(1.5*delay(u, 0.1) - y)/2"}, ["u"]).solve([0.0], TIMES, LEVELS[:, None])
    assert solved[:, 0] == pytest.approx(lag(TIMES, 0.1, before=1.0), abs=1e-6)


def test_a_fitted_dead_time_is_printed_stored_simulated_and_predicted(tmp_path):
    exact = lag(TIMES, 1.1, before=1.0)
    data = pd.DataFrame({"t": TIMES, "u": LEVELS, "y": np.random.default_rng(0).normal(exact, 0.005)})
    asy.fit(data, controls=["u"], library=PIPE, progress=False).save(tmp_path / "pipe.json")
    model = asy.Model.load(tmp_path / "pipe.json")
    assert model.constants.low["L"] < 1.1 < model.constants.high["L"] < 1.12
    assert "(K*delay(u, L) - y)/tau" in str(model)
    assert r"\operatorname{delay}" in model.to_latex()
    assert "delay" in model._repr_html_()
    again = asy.Simulator({"y": str(model.equations["y"])}, ["u"]).solve([0.0], TIMES, LEVELS[:, None])
    assert model.simulate([0.0], TIMES, LEVELS) == pytest.approx(again, abs=1e-6)
    steps = Staircase(TIMES, LEVELS[:, None])
    assert model.simulate([0.0], TIMES, steps.at) == pytest.approx(again, abs=1e-5)
    assert model.predict(data, warmup=12).y.to_numpy() == pytest.approx(exact, abs=0.01)
    with pytest.raises(ValueError, match="does not support dead times"):
        model.to_numpy()


@pytest.mark.parametrize(
    ("side", "constants", "message"),
    [
        ("u - delay(y, 1)", {}, r"Only an input can have a dead time, and y in delay\(y, 1\)"),
        ("delay(u, y)", {}, "depends on y"),
        ("delay(u, t)", {}, "depends on t"),
        ("delay(u, -1)", {}, "is negative"),
        ("delay(u)", {}, "an input and its dead time"),
    ],
)
def test_other_delays_are_refused_by_name(side, constants, message):
    with pytest.raises(ValueError, match=message):
        asy.Mechanism({"y": side}, constants).structure(["u"])
    with pytest.raises(ValueError, match=message):
        asy.Simulator({"y": side}, ["u"])


def test_a_state_or_constant_may_be_called_delay():
    assert asy.Simulator({"delay": "-delay"}).solve([1.0], [0, 1])[1, 0] == pytest.approx(np.exp(-1))
    mechanism = asy.Mechanism({"y": "(1.5*delay(u, delay) - y)/2"}, {"delay": (0, 3)})
    assert run_of(field_of(mechanism, delay=0.9)).states[0, :, 0] == pytest.approx(lag(TIMES, 0.9, before=0.3))


@pytest.mark.parametrize(("curve", "error"), [("linear", 0.15), ("band-limited", 1e-4)])
def test_a_staircase_drives_a_lag_as_the_waves_through_its_samples_do(curve, error):
    times, rates = np.arange(200.0), np.array([0.3, 1.1, 1.9])
    waves = np.exp(1j * np.outer(times, rates)) / 3
    steps = curves.through(Staircase(times, waves.real.sum(axis=1, keepdims=True)), {0: (curve, 0.0)})
    exact = (waves / (1 + 2j * rates)).real.sum(axis=1)
    driven = lag(times, 0.0, before=0.0, switches=steps.times, levels=steps.levels[:, 0], gain=1.0)
    assert error / 30 < np.abs(driven + exact[0] * np.exp(-times / 2) - exact).max() < error


def test_a_run_from_a_steady_state_goes_on_feeling_the_earlier_input():
    sides, rest = {"y": "K*delay(u, L) + u - y"}, {"starts": {"y": 0}, "equilibration": {"u": 1}}
    exact = 3 * np.exp(-TIMES) + lag(TIMES, 1.6, before=1, gain=2, tau=1, levels=-LEVELS)
    exact += lag(TIMES, 0, before=1, gain=1, tau=1, levels=-LEVELS)
    sensed = exact + Staircase(TIMES, -LEVELS[:, None]).after(Staircase.always([1])).at(TIMES - 1.6)[:, 0]
    data = pd.DataFrame({"t": TIMES, "u": -LEVELS, "z": np.random.default_rng(0).normal(sensed, 0.001)})
    mechanism = asy.Mechanism(sides, {"K": (0.1, 10), "L": (0, 4)}, outputs={"z": "y + delay(u, L)"}, **rest)
    model = asy.fit(data, controls=["u"], library=mechanism, progress=False)
    assert model.predict(data).z.to_numpy() == pytest.approx(sensed, abs=0.005)
    assert model.simulate({}, TIMES, -LEVELS)[:, 0] == pytest.approx(exact, abs=0.005)
