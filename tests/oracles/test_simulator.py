import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.special import i0e

from activesindy import Simulator

LORENZ = {"x": "10*(y - x)", "y": "x*(28 - z) - y", "z": "x*y - 8/3*z"}
TIMES = np.linspace(0, 1, 41)
methods = pytest.mark.parametrize("method", ["lsoda", "dopri5"])


def lorenz(t, state):
    x, y, z = state
    return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]


def reference(start):
    return solve_ivp(lorenz, (0, 1), start, "DOP853", t_eval=TIMES, rtol=1e-12, atol=1e-12).y.T


@methods
@pytest.mark.parametrize("dynamics", [LORENZ, lorenz])
def test_lorenz_matches_scipy(experiment, dynamics, method):
    states = Simulator(dynamics, method=method)(experiment({"x": -15, "y": 20, "z": 10}, TIMES))
    assert_allclose(states, reference([-15, 20, 10]), atol=2e-5)


@methods
@pytest.mark.parametrize("dynamics", [{"x": "u - x"}, lambda t, x, u: u - x])
def test_a_pulse_between_late_samples_is_integrated(pulse, dynamics, method):
    assert_allclose(Simulator(dynamics, ["u"], method=method)(pulse[0]), pulse[1], rtol=1e-6)


@methods
def test_switches_that_differ_from_samples_by_rounding(experiment, method):
    run = experiment({"x": 0}, [0, 0.3, 0.1 + 0.5], {"u": [1, 2, 5]}, [0, 0.1 + 0.2, np.nextafter(0.6, 0)])
    assert_allclose(Simulator({"x": "u"}, ["u"], method=method)(run)[:, 0], [0, 0.3, 0.9])


def test_columns_follow_the_experiment(experiment):
    run = experiment({"y": 1, "x": 0}, [0, 1], {"b": [2], "a": [3]})
    assert_allclose(Simulator({"x": "a", "y": "b"}, ["a", "b"])(run), [[1, 0], [3, 3]])


def test_t_is_the_time_unless_it_is_a_state(experiment):
    assert_allclose(Simulator({"x": "cos(t)"})(experiment({"x": 0}, TIMES))[:, 0], np.sin(TIMES), atol=1e-7)
    assert_allclose(Simulator({"t": "-t"})(experiment({"t": 1}, TIMES))[:, 0], np.exp(-TIMES), atol=1e-7)


def test_a_torch_module_is_a_right_hand_side(experiment):
    matrix = np.array([[-0.1, 2], [-2, -0.1]])

    class Linear(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.matrix = torch.nn.Parameter(torch.tensor(matrix))

        def forward(self, t, x):
            return self.matrix @ x

    assert_allclose(Simulator(Linear())(experiment({"x": 1, "y": 2}, [1]))[0], expm(matrix) @ [1, 2], rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-15, 1e20])
def test_accuracy_does_not_depend_on_units(experiment, unit):
    states = Simulator({"x": "10*y", "y": "-10*x"})(experiment({"x": 0, "y": unit}, TIMES))
    assert_allclose(states[:, 0] / unit, np.sin(10 * TIMES), atol=1e-6)


def test_a_stiff_system_needs_no_option(experiment):
    states = Simulator({"x": "-x", "y": "1e8*(x - y)"})(experiment({"x": 1, "y": 0}, TIMES[1:]))
    assert_allclose(states[:, 1], np.exp(-TIMES[1:]), rtol=1e-6)


def test_a_fast_start_to_a_very_long_run_is_no_stall():
    robertson = {"a": "1e4*b*c - 0.04*a", "b": "0.04*a - 1e4*b*c - 3e7*b**2", "c": "3e7*b**2"}
    states = Simulator(robertson).solve([1, 0, 0], [0, 40, 1e11])
    assert_allclose(states[1], [0.7158271, 9.185535e-6, 0.2841637], rtol=1e-5)
    assert states[2, 2] == pytest.approx(1)


@methods
@pytest.mark.parametrize(
    ("side", "message"),
    [("x**2", "blew up near t = (1|0.99)"), ("-1 - sqrt(x)", "no finite derivative"), ("-sign(x)", "stalled")],
)
def test_a_run_that_cannot_go_on_says_why(experiment, side, message, method):
    with pytest.raises(RuntimeError, match=message):
        Simulator({"x": side}, method=method, tolerance=1e-6)(experiment({"x": 1}, [0, 2]))


@pytest.mark.parametrize("dynamics", [LORENZ, lorenz])
def test_a_batch_matches_its_members(dynamics):
    starts = np.random.default_rng(0).uniform(-10, 10, (3, 3))
    assert_allclose(Simulator(dynamics, noise=1).solve(starts, TIMES), [*map(reference, starts)], atol=2e-5)


def test_calm_members_of_a_batch_do_not_hide_a_wild_one():
    starts = np.vstack([[-15, 20, 10], np.zeros((500, 3))])
    assert_allclose(Simulator(LORENZ).solve(starts, TIMES)[0], reference(starts[0]), atol=2e-6)


def test_inputs_broadcast_against_starts():
    controls = np.array([[1, 1, 0, 9], [2, 0, 0, 9]])[..., None]
    states = Simulator({"x": "u", "y": "1"}, ["u"]).solve([0, 0], [5, 6, 7, 8], controls)
    assert_allclose(states[..., 0], [[0, 1, 2, 2], [0, 2, 2, 2]])
    assert_allclose(states[..., 1], [[0, 1, 2, 3]] * 2)


def test_order_copies_and_threads_cannot_matter(experiment):
    simulator = Simulator(LORENZ, noise=0.5, start_noise=0.5, seed=3)
    runs = [experiment({"x": 1, "y": 2, "z": 3}, TIMES, id=id) for id in range(6)]
    with ThreadPoolExecutor(3) as pool:
        backwards = list(pool.map(pickle.loads(pickle.dumps(simulator)), runs[::-1]))
    assert_array_equal(backwards[::-1], [simulator(run) for run in runs])


def test_a_running_system_goes_on_from_its_true_state(experiment):
    simulator = Simulator({"x": "u*cos(t)"}, ["u"], noise=0.1)
    rig, exact_rig = simulator.running(), replace(simulator, noise=0).running()
    for id in range(3):
        run = experiment({"x": 100 * id}, TIMES, {"u": [2]}, id=id)
        sensor = simulator(replace(run, start=np.zeros(1), levels=np.zeros((1, 1))))
        exact = exact_rig(run)
        assert_allclose(exact[:, 0], 2 * np.sin(id + TIMES), atol=1e-6)
        assert_allclose(rig(run), exact + sensor)


def test_a_running_system_misses_its_input_levels(experiment):
    rig = Simulator({"x": "u"}, ["u"], input_noise=0.1).running()
    states = np.ravel([rig(experiment({"x": 0}, [1], {"u": [1]}, id=id)) for id in range(100)])
    assert np.diff(states).mean() == pytest.approx(1, abs=0.03)
    assert np.diff(states).std() == pytest.approx(0.1, rel=0.25)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Simulator("x"), "Expected equations"),
        (lambda: Simulator({"x": "k*x"}), "'k' is not one of"),
        (lambda: Simulator({"x": "__import__('os')"}), "Cannot read"),
        (lambda: Simulator({"x": "x"}, ["x"]), "distinct names"),
        (lambda: Simulator({"x": "flow"}, "flow"), "list of names"),
        (lambda: Simulator(LORENZ, noise=-1), "not negative"),
        (lambda: Simulator(LORENZ, method="euler"), "lsoda"),
        (lambda: Simulator(LORENZ, tolerance=0), "tolerance"),
        (lambda: Simulator(LORENZ).solve([1, 2], TIMES), "got 2 states"),
        (lambda: Simulator(LORENZ).solve([1, 2, np.nan], TIMES), "finite"),
        (lambda: Simulator(LORENZ).solve([1, 2, 3], TIMES[::-1]), "increasing"),
        (lambda: Simulator({"x": "u"}, ["u"]).solve([1], TIMES, np.ones((3, 1))), "41, n_controls"),
        (lambda: Simulator(lambda t, x: x[:1]).solve([1, 2], TIMES), r"must return shape \(2,\)"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_an_experiment_on_another_system_is_refused(experiment):
    with pytest.raises(ValueError, match=r"experiment has states \['y'\]"):
        Simulator({"x": "-x"})(experiment({"y": 1}, TIMES))


@pytest.mark.parametrize("method", ["lsoda", "dopri5"])
@pytest.mark.parametrize(
    ("dynamics", "area"),
    [
        ({"x": "exp(-((t - 6.1)/0.00001)**2)/0.00001"}, np.sqrt(np.pi)),
        ({"x": "1000*(sign(t - 6.1) - sign(t - 6.101))"}, 2),
        ({"x": "exp(-2000*cos(t/2)**2)"}, 4 * np.pi * i0e(1000)),
        (lambda t, x: [torch.exp(-(((t - 6.1) / 0.02) ** 2))], 0.02 * np.sqrt(np.pi)),
    ],
)
def test_no_pulse_in_time_is_stepped_over(experiment, method, dynamics, area):
    readings = Simulator(dynamics, method=method)(experiment({"x": 1}, [0, 10]))
    assert readings[-1, 0] == pytest.approx(1 + area, rel=1e-5)


def test_a_state_at_rest_survives_the_far_tail_of_a_pulse(experiment):
    readings = Simulator({"x": "-x + exp(-((t - 6)/0.2)**2)"})(experiment({"x": 0}, [0, 10]))
    assert readings[-1, 0] == pytest.approx(0.2 * np.sqrt(np.pi) * np.exp(0.01 - 4), rel=1e-6)


def test_a_float32_network_is_solved_in_double_precision_and_left_as_it_was(experiment):
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.constant_(layer.weight, -0.5)

    def slope(t, x):
        derivative = torch.zeros(1)
        derivative += layer(x)
        return derivative

    for dynamics in (slope, lambda t, x: layer(x)):
        assert Simulator(dynamics)(experiment({"x": 1}, [0, 2]))[-1, 0] == pytest.approx(np.exp(-1), rel=1e-6)
    assert layer.weight.dtype == torch.float32
