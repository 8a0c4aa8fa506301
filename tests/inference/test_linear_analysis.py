"""Poles, gains, dead times and responses, against python-control and closed forms."""

import control
import numpy as np
import pandas as pd
import pytest

import activesindy as asy
from activesindy import plots

SPRING = {"y": "v", "v": "b*delay(u, L) - k*y - c*v"}
TRUTH = {"b": 3.0, "L": 0.8, "k": 4.0, "c": 1.0}
TIMES = np.arange(200) * 0.1


def fitted(equations, ranges, truth, noise=0.1, seed=1, **options):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, 10), 20)
    y = asy.Simulator(equations, ["u"], constants=truth).solve(np.zeros(len(equations)), TIMES, u[:, None])[:, 0]
    data = pd.DataFrame({"t": TIMES, "u": u, "y": rng.normal(y, noise)})
    return asy.fit(data, controls=["u"], library=asy.Mechanism(equations, ranges, **options), progress=False)


@pytest.fixture(scope="module")
def spring():
    return fitted(SPRING, {"L": (0, 2), **dict.fromkeys("bkc", (0.3, 10))}, TRUTH)


def test_python_control_gets_the_hidden_state_and_a_pade_approximant(spring):
    b, lag, k, c = spring.constants.value[[*TRUTH]]
    with pytest.warns(UserWarning, match=r"leave out the dead time of 0\.\d+ for u"):
        matrices = spring.linearise({"y": 0.0})
    assert matrices.dead_times == pytest.approx({"u": lag})
    plant, waves = control.tf([b], [1, c, k]), 1j * np.array([0.3, 2.0, 7.0])
    assert control.ss(*matrices)(waves) == pytest.approx(plant(waves))
    late = plant * control.tf(*control.pade(lag, 3))
    assert control.ss(*spring.linearise(pade=3))(waves) == pytest.approx(late(waves))
    with pytest.raises(ValueError, match="pade must be an order"):
        spring.linearise(pade=2.5)
    with pytest.raises(ValueError, match="state names 'Y'"):
        spring.linearise({"Y": 0.0})


def test_the_summary_holds_the_truth_with_the_intervals_of_the_constants(spring):
    table = spring.linear_summary()
    truth = {"pole 1, real part": -0.5, "pole 1, imaginary part": 3.75**0.5, "gain u to y": 0.75, "dead time u": 0.8}
    assert list(table.index) == list(truth)
    assert ((table.value - pd.Series(truth)).abs() < 0.75 * (table.high - table.low)).all()
    widths, own = table.high - table.low, spring.constants.high - spring.constants.low
    assert widths[["pole 1, real part", "dead time u"]].tolist() == pytest.approx([own["c"] / 2, own["L"]], rel=0.1)


def test_the_summary_does_not_depend_on_the_scale_of_a_hidden_state():
    fixed, free = ({"y": f"{gain}*x - y", "x": "b*u - a*x"} for gain in ("1", "g"))
    ranges, start = dict.fromkeys("ab", (0.1, 10)), {"starts": {"x": 0}}
    one = fitted(fixed, ranges, {"a": 3.0, "b": 6.0}, 0.02, **start).linear_summary()
    other = fitted(free, ranges | {"g": (0.1, 10)}, {"a": 3.0, "b": 6.0, "g": 1.0}, 0.02, **start).linear_summary()
    assert other.to_numpy() == pytest.approx(one.to_numpy(), rel=0.002)


def test_states_that_are_left_out_come_to_rest():
    model = fitted({"y": "u - a*y**3 - y"}, {"a": (0.1, 10)}, {"a": 1.0}, noise=0.001)
    assert model.linearise(controls=[2.0]).A[0, 0] == pytest.approx(-4, rel=0.01)
    assert list(fitted({"y": "b*u"}, {"b": (0.1, 10)}, {"b": 1.0}).linear_summary().index) == ["pole 1"]


def test_the_plots_show_the_exact_dead_time_within_their_bands(spring):
    b, lag, k, c = spring.constants.value[[*TRUTH]]
    plant = control.tf([b], [1, c, k])
    (panel,) = plots.step_response(spring, times=lag + TIMES).axes
    assert panel.lines[0].get_ydata() == pytest.approx(control.step_response(plant, TIMES).outputs, abs=1e-6)
    edges, gain = panel.collections[0].get_paths()[0].vertices, spring.linear_summary().loc["gain u to y"]
    last = edges[edges[:, 0] == edges[:, 0].max(), 1]
    assert [last.min(), last.max()] == pytest.approx([gain.low, gain.high], rel=1e-3)
    (rates, decibels), (_, degrees) = (each.lines[0].get_data() for each in plots.bode(spring).axes)
    assert decibels == pytest.approx(20 * np.log10(np.abs(plant(1j * rates))))
    assert degrees == pytest.approx(np.degrees(np.angle(plant(1j * rates)) - rates * lag))
