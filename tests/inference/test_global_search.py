"""The search over wide ranges, what it says when it fails, and intervals that the data cannot narrow."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.integrate import solve_ivp

import activesindy as asy
from activesindy.data.trajectory import Trajectory
from activesindy.equations.noise import NoiseModel
from activesindy.inference.profiles import Walk
from activesindy.inference.refits import Point
from activesindy.likelihood.trajectories.density import log_likelihood
from activesindy.likelihood.trajectories.preparation import prepare
from activesindy.likelihood.trajectories.series import Series
from activesindy.likelihood.trajectories.shooting import Shooting

WIDE = (1e-5, 1e5)
TIMES = np.linspace(0, 10, 41)
NEEDLE = asy.Mechanism({"x": "1"}, {"w": (1, 1e5)}, outputs={"y": "cos(w*x)"}, starts={"x": 0})


def codes(model):
    return {finding.code for finding in model.findings}


def table(times, noise, seed=0, **columns):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"t": times, **{name: rng.normal(exact, noise) for name, exact in columns.items()}})


def two_steps(**constants):
    equations, ranges = {"A": "-k*A", "B": "k*A - m*B"}, {"k": (1e-3, 1e3), "m": (1e-3, 1e3), "g": (0.1, 100)}
    return asy.Mechanism(equations, ranges | constants, outputs={"y": "g*B"}, starts={"A": 1, "B": 0})


@pytest.fixture(scope="module")
def product():
    return table(TIMES, 0.02, y=3 * 2 / 1.7 * (np.exp(-0.3 * TIMES) - np.exp(-2 * TIMES)))


@pytest.fixture(scope="module")
def symmetric(product):
    return asy.fit(product, library=two_steps())


@pytest.mark.parametrize("seed", range(2))
def test_a_burst_is_found_among_the_plateaus_of_wide_ranges(seed):
    times = np.linspace(0, 14, 22)

    def rates(_, z):
        return [0.8 * z[0] * z[1] - 0.5 * z[0], 0.5 * z[1] - 2e-4 * z[0] * z[1]]

    cells = solve_ivp(rates, (0, 14), [5, 1], t_eval=times, rtol=1e-9, method="LSODA").y[0]
    equations = {"E": "r*E*P - d*E", "P": "b*P - c*E*P"}
    mechanism = asy.Mechanism(equations, dict.fromkeys("rdbc", (1e-6, 1e3)), starts={"E": 5, "P": 1})
    model = asy.fit(table(times, 0.01 * cells.max(), E=cells), library=mechanism, seed=seed)
    assert not codes(model) & {"search_failed", "resting"}
    assert model.noise["E"] < 0.02 * cells.max()
    assert model.constants.value["d"] == pytest.approx(0.5, rel=0.1)


def test_the_optima_are_listed_and_stored(symmetric, tmp_path):
    optima = symmetric.optima
    assert list(optima) == ["deviance", "starts", "k", "m", "g"]
    assert optima.deviance.is_monotonic_increasing
    assert optima.starts[:2].sum() >= 3
    np.testing.assert_allclose(
        sorted(optima[["k", "m", "g"]][:2].to_numpy().tolist()), [[0.3, 2, 20], [2, 0.3, 3]], 0.05
    )
    symmetric.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(asy.Model.load(tmp_path / "model.json").optima, optima)


def test_the_waterfall_has_a_point_for_each_start(symmetric):
    figure, panel = plt.subplots()
    assert asy.plots.waterfall(symmetric, ax=panel) is figure
    optima = symmetric.optima
    np.testing.assert_allclose(panel.lines[0].get_ydata(), optima.deviance.repeat(optima.starts), atol=1e-6)
    plt.close(figure)


def test_a_library_has_no_optima_and_takes_no_guess():
    data = table(TIMES, 0.01, x=np.exp(-TIMES))
    model = asy.fit(data, library=asy.Library(1))
    assert model.optima.empty
    with pytest.raises(ValueError, match="mechanism"):
        asy.plots.waterfall(model)
    with pytest.raises(ValueError, match="library"):
        asy.fit(data, library=asy.Library(1), time_limit=5)


def test_a_search_that_is_cut_off_says_so_and_blames_nothing_else(product, assert_finding):
    model = asy.fit(product, library=two_steps(g=3.0), time_limit=1e-9)
    assert "time limit" in assert_finding(model, "search_failed", "doubt").message
    assert (model.verdict, codes(model)) == ("undecided", {"search_failed"})


def test_a_guess_leads_to_an_optimum_that_draws_miss_and_the_search_is_still_called_failed(assert_finding):
    times = np.sort(np.append(0, np.random.default_rng(0).uniform(0, 3, 40)))
    model = asy.fit(table(times, 0.02, y=np.cos(7e4 * times)), library=NEEDLE, guess={"w": 7e4 + 0.1})
    assert model.constants.value["w"] == pytest.approx(7e4, abs=0.02)
    assert_finding(model, "search_failed", "doubt")
    assert model.optima.starts[0] < 3


def test_a_poor_guess_is_no_end(product):
    model = asy.fit(product, library=two_steps(g=3.0), guess={"k": 1e-3})
    assert model.verdict == "settled"
    np.testing.assert_allclose(model.constants.value, [2, 0.3], rtol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guess": {"K": 1}}, "names 'K', but the constants with a range are k, m, g"),
        ({"guess": {"k": 1e4}}, "from 0.001 to 1000"),
        ({"guess": {"k": np.nan}}, "must be a number"),
        ({"guess": {"k": "1"}}, "must be a number"),
        ({"guess": [1, 2, 3]}, "by name"),
        ({"time_limit": 0}, "positive number of seconds"),
    ],
)
def test_bad_steering_is_refused(product, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        asy.fit(product, library=two_steps(), **options)


@pytest.mark.parametrize("seed", range(2))
def test_constants_that_show_only_as_a_product_get_all_that_their_ranges_allow(seed):
    """Only s·b = 4 shows, so that each may be anything from 4e-5 up."""
    mechanism = asy.Mechanism({"x": "b - d*x"}, dict.fromkeys("bds", WIDE), outputs={"y": "s*x"}, starts={"x": 0})
    found = asy.fit(table(TIMES, 0.05, seed, y=8 * -np.expm1(-TIMES / 2)), library=mechanism, seed=seed).constants
    assert (found.low[["b", "s"]] < 5e-5).all()
    np.testing.assert_allclose(found.high[["b", "s"]], 1e5)
    assert 0.47 < found.low["d"] < found.high["d"] < 0.53


def test_a_step_that_is_too_fast_to_see_has_only_a_lower_end():
    found = asy.fit(table(TIMES[1:], 0.02, y=3 * np.exp(-0.3 * TIMES[1:])), library=two_steps(g=3.0)).constants
    assert 5 < found.low["k"] < 100
    assert found.high["k"] == pytest.approx(1e3)


def test_a_refit_that_fails_never_ends_an_interval():
    structure = NEEDLE.structure()
    ridge = structure.is_constant.astype(float)
    walk = Walk(structure, structure.size - 1, 1, Point(structure.fixed, 0.0, True, None), ridge, 0.1)
    for height in (1.1, 50.0, np.inf):
        walk.record(walk.start()._replace(converged=False), height)
    assert walk.end is None


class TestShooting:
    names = ("y", "z")
    outputs = {"y": "s*B + c", "z": "w*A"}  # noqa: RUF012
    ranges = {"k": (0.1, 10), "m": (0.1, 1e4), "s": WIDE, "c": (-1, 1), "w": WIDE, "a": WIDE, "b": WIDE}  # noqa: RUF012

    def problem(self, deviation):
        """A scale and an offset under a `deviation`, and a scale under noise on the logarithm."""
        outputs = self.outputs | {"levels": "a + b"}
        mechanism = asy.Mechanism(
            {"A": "-k*A", "B": "k*A - m*B"}, self.ranges, outputs=outputs, starts={"A": 1, "B": 0}
        )
        structure = mechanism.structure()
        noise = NoiseModel(deviations=(("y", sympy.sympify(deviation)), ("z", sympy.Symbol("b"))), logarithmic=("z",))
        structure = replace(structure, outputs={name: structure.outputs[name] for name in self.names}, noise=noise)
        rng, times = np.random.default_rng(0), TIMES[:15]
        readings = np.column_stack([rng.normal(3 * times * np.exp(-times), 0.1), rng.lognormal(2 - times, 0.1)])
        runs = [Trajectory(times, readings, np.zeros((len(times), 0)))]
        likelihood = prepare(structure, Series.of(self.names, runs), structure.fixed)
        return structure, runs, Shooting(likelihood, np.flatnonzero(structure.is_constant), 1e-7)

    @pytest.mark.parametrize("rate", [-0.5, 0.9], ids=["explicit", "implicit"])
    def test_the_score_is_the_gradient_of_the_density(self, rate):
        structure, runs, shooting = self.problem("a*(1 + y**2)")
        values = structure.at(np.array([0.1, rate, 0.1, 0.2, 0.2, -0.1, -0.1]))
        shots = shooting.shoot(values[None], shooting.first_states[None])
        steps = 1e-4 * np.eye(structure.size)[shooting.columns]
        above, below = ([log_likelihood(structure, values + s * x, self.names, runs) for x in steps] for s in (1, -1))
        expected = np.subtract(above, below) / 2e-4
        np.testing.assert_allclose(shooting.normal_equations(shots).score[0], expected, rtol=5e-3, atol=0.01)

    def test_scales_offsets_and_levels_are_solved_in_one_pass(self):
        structure, _, shooting = self.problem("a")
        assert shooting.closed_form.tolist() == [False, False, True, True, True, True, True]
        values = structure.at(np.array([[0.0, -0.6, -0.3, 0.9, 0.3, 0.7, -0.7]]))
        shots = shooting.shoot(values, shooting.first_states[None], shooting.closed_form[None])
        np.testing.assert_allclose(shooting.normal_equations(shots).score[0, 2:], 0, atol=0.01)
