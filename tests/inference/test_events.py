"""Switches, events and steady states as users meet them, against closed forms and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import activesindy as asy
from activesindy.plots.labels import term

TIMES = np.linspace(0, 6, 49)
LAG = asy.Mechanism({"y": "(K*step(t - L) - y)/tau"}, {"K": (0.1, 10), "L": (0, 5), "tau": (0.1, 10)}, starts={"y": 0})
BOLUS = asy.Mechanism(
    {"A": "-k*A"}, {"k": (0.01, 10), "dose": (0.1, 10)}, starts={"A": 1}, events={"t >= 2": {"A": "A + dose"}}
)
RESTED = asy.Mechanism({"x": "a + b*u - k*x"}, dict.fromkeys("abk", (0.1, 10)), starts={"x": 0}, equilibration={"u": 0})


def lag(times):
    return -2 * np.expm1(-np.maximum(times - 1.37, 0) / 0.8)


def bolus(times):
    return np.exp(-times / 2) + 3 * (times >= 2) * np.exp(-(times - 2) / 2)


def relaxation(times, earlier, level):
    return (1 + 3 * level + 3 * (earlier - level) * np.exp(-2 * times)) / 2


def noisy(values, seed=2):
    return values + np.random.default_rng(seed).normal(0, 0.01, np.shape(values))


def assert_found(model, **truth):
    table = model.constants.loc[list(truth)]
    assert model.verdict == "settled", model.notes
    assert (np.abs(table.value - [*truth.values()]) < table.high - table.low).all(), table
    np.testing.assert_allclose(table.value, [*truth.values()], rtol=0.03)


def reloaded(model, folder):
    model.save(folder / "model.json")
    return asy.Model.load(folder / "model.json")


def test_a_switching_time_is_fitted(tmp_path):
    data = pd.DataFrame({"t": TIMES, "y": noisy(lag(TIMES))})

    model = reloaded(asy.fit(data, library=LAG), tmp_path)

    assert_found(model, K=2, L=1.37, tau=0.8)
    np.testing.assert_allclose(model.predict(data).y, lag(TIMES), atol=0.02)
    np.testing.assert_allclose(model.simulate({}, [0, 1, 3, np.inf])[:, 0], lag(np.array([0, 1, 3, np.inf])), atol=0.02)
    assert "step(-L + t)" in repr(model)
    assert r"\operatorname{step}" in model.to_latex()


def test_a_library_selects_a_step():
    data = pd.DataFrame({"t": TIMES, "y": noisy(lag(TIMES))})

    model = asy.fit(data, library=asy.Library(2, ["step(t - 1.37)", "t > 4"]))

    assert model.summary().set_index("term").coefficient.to_dict() == pytest.approx(
        {"y": -1.25, "step(t - 1.37)": 2.5}, rel=0.03
    )


def test_a_threshold_on_a_state_is_fitted(tmp_path):
    law = "piecewise(a - x, x < K and u > 0, 1 - x/4)"
    mechanism = asy.Mechanism({"x": law}, {"a": (1, 10), "K": (0.5, 3)}, starts={"x": 0})
    reached = np.log(5 / 3)
    x = np.where(reached > TIMES / 3, -5 * np.expm1(-TIMES / 3), 4 - 2 * np.exp(-(TIMES / 3 - reached) / 4))
    data = pd.DataFrame({"t": TIMES / 3, "x": noisy(x, 1), "u": 1.0})

    model = reloaded(asy.fit(data, controls="u", library=mechanism), tmp_path)

    assert_found(model, a=5, K=2)
    np.testing.assert_allclose(model.predict(data).x, x, atol=0.02)
    np.testing.assert_allclose(model.to_numpy()([[1.0], [3.0]], [1.0]), [[4], [0.25]], rtol=0.02)
    np.testing.assert_allclose(
        asy.Simulator(mechanism, constants={"a": 5, "K": 2}).solve([[0], [0]], TIMES / 3, np.ones((49, 1)))[1, :, 0],
        x,
        atol=1e-6,
    )
    assert r"\begin{cases}" in model.to_latex()
    assert "<mtable" in model._repr_html_()
    assert term(model.basis.terms[0]).startswith("piecewise(")


def test_an_event_is_fitted(tmp_path):
    data = pd.DataFrame({"t": TIMES, "A": noisy(bolus(TIMES))})

    model = reloaded(asy.fit(data, library=BOLUS), tmp_path)

    assert_found(model, k=0.5, dose=3)
    np.testing.assert_allclose(model.predict(data).A, bolus(TIMES), atol=0.02)
    assert "At t = 2, A becomes A + dose" in repr(model)
    assert r"A &\leftarrow A + " in model.to_latex()
    assert "A becomes A + dose" in model._repr_html_()
    with pytest.raises(ValueError, match="depend on the time"):
        model.to_numpy()


@pytest.mark.parametrize("method", ["lsoda", "dopri5"])
def test_a_simulator_stops_at_switches_and_events(method):
    equations = {"x": "1e4*(u <= t < u + 1e-4) - x*y", "y": "step(t - 1) - y"}
    rig = asy.Simulator(equations, ["u"], events={"t > 2": {"y": "y + x"}, "t >= 3": {"x": 5}}, method=method)

    found = rig.solve([0, 0], [0, 2, 3], np.array([0.3, 0.7])[:, None, None] * np.ones((3, 1)))

    def solved(start, span):
        return solve_ivp(lambda _, z: [-z[0] * z[1], 1 - z[1]], span, start, rtol=1e-10, atol=1e-12).y[:, -1]

    x, y = solved([1, 0], (1, 2))
    np.testing.assert_allclose(found, 2 * [[[0, 0], [x, y], [5, solved([x, x + y], (2, 3))[1]]]], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": {"x > 1": {"x": 0}}}, "x > 1 is not supported"),
        ({"events": {"sin(t) > 0": {"x": 0}}}, "is not a time such as"),
        ({"events": {"t < 2": {"x": 0}}}, "is not a time such as"),
        ({"events": {"t >= 0": {"x": 0}}}, "never happens"),
        ({"events": {"t >= 1": {"z": 0}}}, "changes 'z'"),
        ({"equilibration": {}}, "x needs a number"),
        ({"equilibration": {"v": 1}, "starts": {"x": 0}}, "equilibration names 'v'"),
        ({"outputs": {"y": "piecewise(1, x > 0)"}}, "the value where none holds"),
    ],
)
def test_what_cannot_be_run_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        asy.Mechanism({"x": "-x"}, **options).structure()


def test_a_constant_may_be_called_step():
    mechanism = asy.Mechanism({"y": "step*step(t - 1.37) - 1.25*y"}, {"step": (0.1, 10)})

    assert_found(asy.fit(pd.DataFrame({"t": TIMES, "y": noisy(lag(TIMES))}), library=mechanism), step=2.5)


def test_runs_begin_at_the_steady_state_of_the_mechanism(tmp_path):
    runs = [pd.DataFrame({"t": TIMES[1:], "x": noisy(relaxation(TIMES[1:], 0, u), u), "u": u}) for u in (1, 2)]

    model = reloaded(asy.fit(runs, controls="u", library=RESTED), tmp_path)

    assert_found(model, a=1, b=3, k=2)
    np.testing.assert_allclose(model.predict(pd.DataFrame({"t": TIMES, "u": 2})).x, relaxation(TIMES, 0, 2), atol=0.02)
    np.testing.assert_allclose(model.simulate({}, TIMES, [2])[:, 0], relaxation(TIMES, 0, 2), atol=0.02)
    assert "Runs begin at the steady state for u = 0" in repr(model)


@pytest.mark.filterwarnings("ignore:Each run begins at time 0")
def test_a_table_states_steady_starts_and_readings(tmp_path):
    times = np.append(TIMES[1:14], np.inf)
    rows = [(k, t, u, before) for k, (before, u) in enumerate([(0, 1), (2, 0.5), (1, 2)]) for t in times]
    table = pd.DataFrame(
        [*rows, (3, np.inf, 1.5, None), (4, np.inf, 0.2, None)], columns=["run", "t", "u", "u_equilibration"]
    )
    exact = relaxation(table.t, table.u_equilibration.fillna(0), table.u)
    table.assign(x=noisy(exact)).to_csv(path := tmp_path / "runs.csv", index=False)

    model = asy.fit(path, controls="u", library=asy.Mechanism(RESTED.equations, RESTED.constants, starts={"x": 0}))

    assert_found(model, a=1, b=3, k=2)
    np.testing.assert_allclose(model.predict(path).x, exact, atol=0.02)
    assert model.score(path).rmse.x < 0.012
    assert asy.plots.profiles(model, path)


def test_a_dose_response_is_fitted_from_steady_states_alone():
    doses = np.geomspace(0.1, 30, 24)
    table = pd.DataFrame({"run": range(24), "t": "inf", "u": doses, "x": noisy(2 * doses / (1.5 + doses))})
    mechanism = asy.Mechanism({"x": "u*(top - x) - K*x"}, {"top": (0.1, 10), "K": (0.1, 10)}, starts={"x": 0})

    assert_found(asy.fit(table, controls="u", library=mechanism), top=2, K=1.5)
    with pytest.raises(ValueError, match="An input changes at the time inf"):
        asy.fit(table.drop(columns="run"), controls="u", library=mechanism)


def test_a_steady_reading_under_a_new_input_is_no_part_of_the_run_above_it():
    table = pd.DataFrame({"t": [*TIMES, np.inf], "u": [*np.full(49, 2), 5], "x": [*relaxation(TIMES, 0, 2), 8]})

    with pytest.raises(ValueError, match="An input changes at the time inf, in row 49"):
        asy.fit(table, controls="u", library=RESTED)


def test_a_campaign_refuses_a_recording_that_it_would_misread():
    campaign = asy.Campaign(asy.DesignSpace({"x": (0, 1)}, {"u": (0, 2)}, duration=6, samples=9), RESTED)

    with pytest.raises(ValueError, match="no columns such as u_equilibration"):
        campaign.add(pd.DataFrame({"t": TIMES, "x": relaxation(TIMES, 1, 2), "u": 2, "u_equilibration": 1}))


def test_a_campaign_learns_a_lag_after_a_steady_start(tmp_path):
    mechanism = asy.Mechanism(
        {"L": "-L/2", "x": "a + b*u + L*(t > lag) - 2*x"},
        {"a": (0.1, 10), "b": (0.1, 10), "lag": (0, 3)},
        starts={"L": 0, "x": 0},
        equilibration={"u": 0},
        events={"t >= 3": {"L": "L/2"}},
    )
    space = asy.DesignSpace({"L": (0, 5)}, {"u": (0, 2)}, duration=4, samples=15, measured=["L", "x"])
    rig = asy.Simulator(mechanism, constants={"a": 1, "b": 3, "lag": 0.9}, noise=0.01)

    asy.Campaign(space, mechanism, path=tmp_path / "lag.db").run(rig, 8)

    assert_found(asy.Campaign.open(tmp_path / "lag.db").model, a=1, b=3, lag=0.9)
