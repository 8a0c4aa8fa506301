"""Plants that are known only by their inputs and sensors."""

import re

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.integrate import solve_ivp
from scipy.signal import lsim

import activesindy as asy
from activesindy.data.excerpts import excerpt
from activesindy.data.trajectory import Trajectory
from activesindy.equations.chains import Chains
from activesindy.inference.checks import of_posteriors

pytestmark = pytest.mark.filterwarnings("ignore:Column .run.", "ignore:The run goes where")

TIMES = np.linspace(0, 24, 121)
SPRING = {"y": "v", "v": "3*u - 4*y - 0.5*v"}


def respond(equations, inputs, start=None, times=TIMES):
    """The states (n_times, n_states) under held inputs (n_times,), from rest by default."""
    field = sympy.lambdify([sympy.symbols([*equations]), sympy.Symbol("u")], [*map(sympy.sympify, equations.values())])
    path = [np.zeros(len(equations)) if start is None else start]
    for level, span in zip(inputs, np.diff(times), strict=False):
        path.append(solve_ivp(lambda _, x, u=level: field(x, u), (0, span), path[-1], rtol=1e-7, atol=1e-9).y[:, -1])
    return np.array(path)


def steps(equations, sensors="y", runs=3, noise=0.01, seed=0):
    rng, tables = np.random.default_rng(seed), []
    for run in range(runs):
        inputs = rng.uniform(-1, 1, 9).repeat(14)[: len(TIMES)]
        states = pd.DataFrame(respond(equations, inputs), columns=[*equations])[[*sensors]]
        tables.append((states + rng.normal(0, noise, states.shape)).assign(t=TIMES, u=inputs, run=run))
    return pd.concat(tables, ignore_index=True)


def fit(data, **options):
    return asy.fit(data, controls=["u"], progress=False, **options)


def poles(model):
    return np.sort_complex(np.linalg.eigvals(model.linearise(controls=[0.0]).A))


def codes(model):
    return {finding.code for finding in model.findings}


@pytest.fixture(scope="module")
def spring():
    return fit(steps(SPRING))


@pytest.mark.parametrize("lengths", [(3,), (2, 2), (1, 3)])
def test_every_form_of_chains_has_the_same_response(lengths):
    rng, n, count = np.random.default_rng(0), sum(lengths), len(lengths)
    rates = np.hstack([np.diag(-np.arange(1.0, n + 1)) + 0.1 * rng.normal(size=(n, n)), rng.normal(size=(n, 2))])
    sensing, offsets = rng.normal(size=(count, n)), rng.normal(size=count)
    plain = asy.Library().structure([*"ab"[:count]], ["u"])
    forms = [*Chains.observed(lengths, rates, np.zeros((1, n)), sensing, offsets).forms()]
    assert len(forms) > 2
    for chains, pattern in forms[: None if count == 1 else 2]:  # A cascade is exact only if its own poles are real.
        structure = chains.structure(plain, pattern)
        names = [*structure.states, "u", "1"]
        own = structure.coefficients(chains.values(structure))[:, [*map(structure.basis.names.index, names)]]
        for s in (0.0, 1j):
            true = sensing @ np.linalg.solve(s * np.eye(n) - rates[:, :n], rates[:, n:]) + np.outer(offsets, [0, 1])
            found = np.linalg.solve(s * np.eye(n) - own[:, :n], own[:, n:])[:count]
            assert found[:, : 1 if s else 2] == pytest.approx(true[:, : 1 if s else 2])


def test_a_spring_is_found_from_its_position(spring):
    assert spring.states == ("y", "z1")
    assert spring.verdict == "settled"
    assert poles(spring) == pytest.approx(np.sort_complex(np.roots([1, 0.5, 4])), rel=0.01)
    assert "hidden_states" in codes(spring)


@pytest.mark.parametrize(
    ("equations", "sensors"),
    [
        ({"y": "u - 0.4*y - 0.8*y**3"}, "y"),
        ({"y": "v", "v": "2*u - y - 0.4*v - y**3"}, "y"),
        ({"a": "(tanh(2*u) - a)/1.2", "y": "(a - y)/2"}, "y"),
        ({"w": "u - 0.4*w - 5*d", "d": "w - y", "y": "4*d - 0.3*y"}, "y"),
        ({"h": "2*u - h", "x": "(h - x)/0.7", "y": "(h - y)/3"}, "xy"),
    ],
    ids=["none hidden", "nonlinear spring", "nonlinear actuator", "third order", "one state behind two sensors"],
)
def test_the_order_is_found_and_new_inputs_are_predicted(equations, sensors):
    model, new = fit(steps(equations, sensors)), steps(equations, sensors, runs=1, noise=0.0, seed=1)
    assert len(model.states) == len(equations), model
    assert model.score(new).rmse.max() < 0.005


def test_hidden_states_begin_at_rest_unless_a_warmup_shows_otherwise(tmp_path):
    plant = {"a": "(u - a)/3", "y": "(2*a - u - y)/0.9"}  # It first moves the wrong way, so its hidden state holds u.
    fit(steps(plant)).save(tmp_path / "model.json")
    model, inputs = asy.Model.load(tmp_path / "model.json"), np.full(len(TIMES), -0.2)
    held = respond(plant, inputs, start=[0.5, 0.5])[:, 1]
    for start in ([0.5], {"y": 0.5}):
        assert model.simulate(start, TIMES, inputs)[:, 0] == pytest.approx(held, abs=0.01)
    moving = pd.DataFrame({"t": TIMES, "u": inputs, "y": respond(plant, inputs, start=[-0.4, 0.5])[:, 1]})
    assert model.score(moving).worst["y"] > 0.1 > 0.01 > model.score(moving, warmup=10).worst["y"]


def test_a_stated_order_is_kept(assert_found):
    assert fit(steps(SPRING, runs=1), order=1).states == ("y",)
    plant = {"y": "y_t", "y_t": "y_tt", "y_tt": "2*u - 2*y - 3*y_t - 2*y_tt"}
    assert_found(fit(steps(plant), order=3), plant, rel=0.05)
    with pytest.raises(ValueError, match="order must be from 1 to 8"):
        fit(steps(SPRING, runs=1), order=0)


def test_an_excerpt_has_the_rows_that_move_and_the_inputs_before_them():
    rng, times = np.random.default_rng(0), np.arange(20_000.0)
    inputs = rng.normal(size=(len(times), 1)) * (abs(times - 12_000) < 2000)[:, None]
    parts = excerpt([Trajectory(times, inputs + rng.normal(0, 0.01, inputs.shape), inputs)])
    assert [part.rows for part in parts] == [range(10_000, 12_000), range(12_000, 14_000)]
    assert parts[1].before.at([-1.0]) == pytest.approx(inputs[[11_999]])
    (slow,) = excerpt([Trajectory(times, np.sin(times / 2000)[:, None], (times % 2)[:, None])])
    assert len(slow.times) == 4000
    assert slow.controls[:4, 0] == pytest.approx([0.4, 0.6, 0.4, 0.6])


def long_record(rows, backlash=0.0, seed=0):
    """A sampled lag of the second order, behind a valve that may have some play."""
    rng, valve = np.random.default_rng(seed), [0.0]
    for level in (inputs := rng.uniform(-1, 1, rows // 10).repeat(10)):
        valve.append(np.clip(valve[-1], level - backlash, level + backlash))
    times = 0.2 * np.arange(rows)
    readings = lsim(([2.0], [1, 1, 2]), valve[1:], times, interp=False)[1]
    return pd.DataFrame({"t": times, "u": inputs, "y": rng.normal(readings, 0.002)})


def test_a_long_recording_is_fitted_on_all_its_rows():
    model = fit(long_record(10_000))
    assert (model.states, model.verdict, model.n_readings) == (("y", "z1"), "settled", 10_000)


@pytest.mark.slow
def test_a_plant_that_nothing_explains_gets_the_model_that_simulates_best():
    model = fit(long_record(400, backlash=0.1))
    (finding,) = (each for each in model.findings if each.code == "best_simulation")
    error = model.score(long_record(600, backlash=0.1, seed=1), warmup=20).rmse["y"]
    assert (model.verdict, len(model.states)) == ("inadequate", 2)
    assert len(model.summary()) < 8
    assert float(re.search(r"is ([\d.]+) for y", finding.message)[1]) == pytest.approx(error, rel=0.5)


def test_a_rival_order_keeps_the_verdict_open(spring):
    rival = fit(steps(SPRING, runs=1), order=1).posterior
    assert "rival_orders" in {each.code for each in of_posteriors([spring.posterior, rival], spring.tested)}


@pytest.mark.parametrize("reset", [True, False])
def test_a_campaign_settles_on_a_hidden_state_and_foresees_its_runs(reset, tmp_path):
    rng, state = np.random.default_rng(0), np.zeros(2)
    space = asy.DesignSpace({"y": 0.0}, {"u": (-1, 1)}, 8, duration=24.0, samples=121, held={"u": 0.0}, reset=reset)
    campaign = asy.Campaign(space, path=tmp_path / "plant.db")
    for _ in range(4):
        experiment = campaign.ask()
        path = respond(SPRING, experiment.control(TIMES)[:, 0], None if reset else state)
        campaign.tell(experiment, rng.normal(path[:, :1], 0.01))
        campaign, state = asy.Campaign.open(tmp_path / "plant.db"), path[-1]
    assert experiment.expected.median == pytest.approx(path[:, :1], abs=0.03)
    assert (campaign.model.states, campaign.model.verdict) == (("y", "z1"), "settled")


def test_an_excerpt_keeps_sensors_that_are_read_in_turn():
    times = np.arange(9000.0)
    readings = np.where(times[:, None] % 2 == [0, 1], np.sin(times / 2000)[:, None], np.nan)
    for part in excerpt([Trajectory(times, readings, 0 * times[:, None])]):
        assert np.isfinite(part.states).mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.01)


@pytest.mark.slow
def test_a_heater_with_a_square_law_gets_one_hidden_state_and_rests_at_any_voltage():
    times, volts = np.arange(400) * 0.5, np.repeat([1, 2, 0.5, 1.5, 2.5, 1, 0.2, 2, 1.2, 2.2], 40)
    path = respond({"y": "0.5*u**2 - 0.5*(y - w)", "w": "0.1*y - 0.2*w"}, volts, [2.0, 1.0], times)
    model = fit(pd.DataFrame({"t": times, "u": volts, "y": np.random.default_rng(0).normal(path[:, 0], 0.03)}))
    assert model.states == ("y", "z1")
    assert model.simulate({"y": 2.0}, times[:6], [1.0])[:, 0] == pytest.approx(2.0, abs=0.01)
    assert model.simulate({"y": 2.0}, times[:2], [0.0])[1, 0] == pytest.approx(path[0, 0] - 0.22, abs=0.02)
