"""Switches, events and steady states in the compiled integrators, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import sympy

from activesindy import Family, Mechanism
from activesindy.data.schedule import Schedule
from activesindy.data.trajectory import Trajectory
from activesindy.equations.basis import Basis
from activesindy.equations.expressions import mentioned, parse, spell
from activesindy.equations.flow import VectorField
from activesindy.equations.paths import simulate
from activesindy.inference.trajectories.fitting import discover

X = np.array([-1.0, 0.0, 0.5, 1.0, 2.0])
VALUES = {
    "step(x - 1)": [0, 0, 0, 1, 1],
    "3*(x > 1)": [0, 0, 0, 0, 3],
    "0 <= x < 1": [0, 1, 1, 0, 0],
    "x == 0 or x >= 2": [0, 1, 0, 0, 1],
    "x != 0 & x < 2": [1, 0, 1, 1, 0],
    "not (x > 0 and x < 2)": [1, 1, 0, 0, 1],
    "piecewise(log(x), x > 0, 7)": [7, 7, np.log(0.5), 0, np.log(2)],
    "piecewise(1, x < 0, 2, x < 1, x)": [1, 2, 2, 1, 2],
    "piecewise(5, x, 6)": [5, 6, 5, 5, 5],
    "piecewise(x, x < 1, -x) > 0": [0, 0, 1, 0, 0],
    "1/(1 + (x > 0))^2": [1, 1, 0.25, 0.25, 0.25],
}


def field_of(structure, **numbers):
    return VectorField(structure, structure.at(np.array([c.coordinate(numbers[c.name]) for c in structure.constants])))


def run(field, times, levels=(), tolerance=1e-8, **more):
    times = np.array([times], dtype=float)
    runs = Schedule((), np.empty((1, 0)), times, np.tile(levels, (*times.shape, 1)), **more)
    return simulate(field, runs, np.full(len(field.structure.states), tolerance))


def assert_differentiated(field, *args, **more):
    structure = field.structure
    columns, n = np.flatnonzero(structure.is_constant), len(structure.states)
    found = run(field, *args, **more).sensitivities(structure.states, columns)[..., n:]
    for place, step in enumerate(1e-4 * np.eye(structure.size)[columns]):
        above, below = (run(replace(field, values=field.values + s), *args, **more).states for s in (step, -step))
        np.testing.assert_allclose(found[..., place], (above - below) / 2e-4, rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize("text", VALUES)
def test_a_switch_is_evaluated_and_read_back(text):
    expression = parse(text, ["x"])

    np.testing.assert_allclose(Basis(("x",), (), (expression,)).evaluate(X[:, None])[:, 0], VALUES[text])
    again = parse(spell(expression), ["x"])
    np.testing.assert_allclose(Basis(("x",), (), (again,)).evaluate(X[:, None])[:, 0], VALUES[text])
    assert set(mentioned(text)) == {"x"}


def test_a_branch_that_is_not_taken_leaves_the_derivative_defined():
    field = field_of(Mechanism({"x": "piecewise(1/x, x > 0, 3*x)"}).structure())

    np.testing.assert_allclose(field.jacobian([[0.0], [2.0]]).ravel(), [3, -0.25])


def test_the_words_of_switches_can_still_be_names():
    step, either = sympy.symbols("step or")

    assert parse("step*step(or - 1)", ["step", "or"]) == step * sympy.Heaviside(either - 1, 1)
    assert mentioned("step*step(or - 1) + not") == ["step", "or", "not"]


@pytest.mark.parametrize("switch", ["step(t - 0.3)", "(t > 0.3)", "piecewise(0, 3*t < u, 1)", "(1 + sign(t - 0.3))/2"])
@pytest.mark.parametrize("times", [[0, 1, 2], [0, 0.1 + 0.2, 0.3 + 1e-9, 2]])
@pytest.mark.parametrize("k", [1.0, 1e5])
def test_integration_stops_at_a_switch(switch, times, k):
    structure = Mechanism({"x": f"k*({switch} - x)"}, {"k": (0.1, 1e6)}, starts={"x": 0}).structure(["u"])

    found = run(field_of(structure, k=k), times, [0.9]).states[0, :, 0]

    np.testing.assert_allclose(found, -np.expm1(-k * np.maximum(np.subtract(times, 0.3), 0)), atol=1e-7)


def test_a_pulse_between_two_samples_is_found():
    structure = Mechanism({"x": "1e6*(0.37 <= t < 0.370001)"}, starts={"x": 0}).structure()

    assert run(field_of(structure), [0, 1]).states[0, -1, 0] == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize("pulse", ["(on < t < on + width)", "(sign(t - on) - sign(t - on - width))"])
def test_readings_have_a_gradient_by_a_switching_time(pulse):
    equations = {"x": f"a*{pulse}*(1 - y) - x", "y": "x*step(t - on) - y"}
    constants = {"a": (0.1, 10), "on": (0, 3), "width": (0.1, 2)}
    structure = Mechanism(equations, constants, starts={"x": 1, "y": 0}).structure()

    assert_differentiated(field_of(structure, a=2, on=1.2, width=0.5), [0, 1, 2, 3])


def test_readings_have_a_gradient_through_events():
    events = {"t >= when": {"x": "x*y + a*t", "y": "x"}, "2 < t < 2.2": {"y": "y/a"}, "t > 2.5 and t < 2.2": {"y": 9}}
    equations, constants = {"x": "step(t - when) - x*y", "y": "x"}, {"a": (0.1, 10), "when": (0, 3)}
    structure = Mechanism(equations, constants, starts={"x": 1, "y": 0}, events=events).structure()
    assert_differentiated(field_of(structure, a=2.2, when=1.2), [0, 1, 2, 3])


@pytest.mark.parametrize(("trigger", "expected"), [("t >= 0.3", [0, 0, 1, 1, 1]), ("t > 0.3", [0, 0, 0, 0, 1])])
def test_an_event_at_the_time_of_a_reading_happens_once(trigger, expected):
    structure = Mechanism({"x": "0"}, starts={"x": 0}, events={trigger: {"x": "x + 1"}}).structure()

    assert run(field_of(structure), [0, 0.1, 0.1 + 0.2, 0.1 + 0.2, 1]).states.ravel().tolist() == expected


@pytest.mark.parametrize("condition", ["x*y > K", "sin(3*K*t) < 0", "x + t > 4*K"])
def test_readings_have_a_gradient_through_thresholds(condition):
    equations = {"x": f"a*y - 0.3*({condition})", "y": f"piecewise(-2*x, {condition}, -x)"}
    structure = Mechanism(equations, {"a": (0.1, 10), "K": (0.1, 1)}, starts={"x": 0, "y": 1}).structure()

    assert_differentiated(field_of(structure, a=1.5, K=0.4), np.linspace(0, 4, 17))


def test_a_state_stops_at_a_threshold_but_cannot_slide_along_it():
    stops, slides = (Mechanism({"x": rate}, starts={"x": 1}).structure() for rate in ("-(x > 0)", "1 - 2.3*(x > 0)"))

    np.testing.assert_allclose(run(field_of(stops), [0, 0.5, 2, 3]).states.ravel(), [1, 0.5, 0, 0], atol=1e-6)
    assert np.isnan(run(field_of(slides), [0, 2]).states[0, -1, 0])


@pytest.mark.parametrize(
    ("equations", "outputs"), [({"x": "(u > K) - x"}, {}), ({"x": "u - x"}, {"y": "x*step(t - K)"})]
)
def test_a_constant_that_only_makes_the_readings_jump_is_refused(equations, outputs):
    with pytest.raises(ValueError, match="constant K cannot be fitted"):
        Mechanism(equations, {"K": (1, 2)}, outputs=outputs).structure(["u"])


def test_a_family_has_no_switches():
    with pytest.raises(ValueError, match="A family has no switches"):
        Family("step(x - w)", {"w": (0.1, 10)})


EXCHANGE = Mechanism(
    {"A": "k2*B - k1*u*A", "B": "k1*u*A - k2*B"},
    {"k1": (1e-5, 1e6), "k2": (1e-5, 1e6), "total": (0.1, 10)},
    starts={"A": "total", "B": "A/2"},
)


@pytest.mark.parametrize(("k1", "k2"), [(2, 0.5), (1e-4, 1e-4), (1e5, 1e-3)])
def test_a_run_begins_and_ends_at_steady_states_that_keep_the_total(k1, k2):
    field, earlier = field_of(EXCHANGE.structure(["u"]), k1=k1, k2=k2, total=2), np.array([[1.0, 0.5]])

    found = run(field, [0, 1, np.inf, np.inf], [3.0], equilibration=earlier).states[0]

    np.testing.assert_allclose(found[[0, 2, 3], 0], 3 * k2 / (k2 + k1 * np.array([0.5, 3, 3])), rtol=1e-6)
    assert_differentiated(field, [0, 1, np.inf], [3.0], equilibration=earlier)


def test_resets_follow_the_steady_state():
    structure = replace(
        EXCHANGE.structure(["u"]), equilibration={"u": 1}, resets={"A": parse("u*B + k1", ["u", "B", "k1"])}
    )
    field = field_of(structure, k1=2, k2=1, total=2)

    np.testing.assert_allclose(run(field, [0, 1], [3.0]).states[0, 0], [8, 2], rtol=1e-7)
    assert_differentiated(field, [0, 1], [3.0])


@pytest.mark.parametrize(
    ("equations", "starts", "expected"),
    [
        ({"x": "k*x*(1 - x)"}, {"x": 1e-9}, [1]),
        ({"x": "k*(x - x^3)"}, {"x": -0.01}, [-1]),
        ({"x": "1e3*(y - x)", "y": "1e-7*k*(2 - y)"}, {"x": 0, "y": 1}, [2, 2]),
        ({"x": "-(k + 3)*x", "y": "k*x"}, {"x": 1, "y": 0}, [0, 0.25]),
        ({"x": "-k*x^2"}, {"x": 1}, [0]),
        ({"x": "k*step(t - 1e4) - x"}, {"x": 0}, [1]),
        ({"x": "2 - k*x - exp(-t/1e4)"}, {"x": 1}, [2]),
        ({"x": "1e-6*k"}, {"x": 1}, [np.nan]),
        ({"x": "y", "y": "k*(1 - x^2)*y - x"}, {"x": 1, "y": 0}, [np.nan, np.nan]),
    ],
)
def test_the_steady_state_is_the_one_that_the_run_reaches(equations, starts, expected):
    field = field_of(Mechanism(equations, {"k": (0.1, 10)}, starts=starts).structure(), k=1)

    np.testing.assert_allclose(run(field, [0, np.inf], tolerance=1e-5).states[0, -1], expected, atol=1e-6)


def test_a_start_that_is_steady_already_still_moves_with_the_constants():
    structure = Mechanism({"x": "1e-4*(k - x)"}, {"k": (0, 2)}, starts={"x": 1}).structure()

    assert_differentiated(field_of(replace(structure, equilibration={}), k=1), [0, 1])


@pytest.mark.parametrize("times", [[0, 0.2, 0.5, 1, np.inf], [0, np.inf]])
def test_a_fit_uses_steady_starts_and_readings(times):
    mechanism = Mechanism({"x": "a + b*u - k*x^2"}, {"a": (0.01, 100), "b": (0.01, 100), "k": 1.0}, starts={"x": 0})
    rng, times, runs = np.random.default_rng(0), np.array(times), []
    for earlier, level in [(0, 1), (0, 4), (2, 0), (5, 2), (1, 3)]:
        first, last = np.sqrt(1 + 2 * earlier), np.sqrt(1 + 2 * level)
        share = np.tanh(last * times)
        x = last * (first + last * share) / (last + first * share) + rng.normal(0, 0.01, len(times))
        runs.append(Trajectory(times, x[:, None], np.full((len(x), 1), level), equilibration=np.array([earlier])))

    model = discover([mechanism.structure(["u"])], ["x"], runs, rng=rng).model

    np.testing.assert_allclose(model.constants.value, [1, 2], rtol=0.03)
    assert (model.constants.high / model.constants.low < 1.15).all()
    assert (model.verdict == "settled") == (len(times) > 2)  # Ten readings are too few to check equations.
