"""Each test stands for a kind of recording."""

import numpy as np
import pandas as pd
import pysindy
import pytest
import sympy

import activesindy as asy
from activesindy.data.findings import Code

VAN_DER_POL = {"x": "y", "y": "1.5*y - x - 1.5*x**2*y"}
BRUSSELATOR = {"a": "1 - 4*a + a**2*b", "b": "3*a - a**2*b"}
LORENZ = {"x": "10*y - 10*x", "y": "28*x - x*z - y", "z": "x*y - 8*z/3"}
TIMES = np.arange(0, 18, 0.04)


@pytest.fixture
def data(record):
    return record(BRUSSELATOR, [1, 1], TIMES)


@pytest.mark.parametrize(
    "times",
    [
        TIMES,
        np.sort(np.random.default_rng(0).uniform(0, 18, 450)),
        np.r_[np.arange(0, 8, 0.04), np.arange(30, 38, 0.04)],
        np.arange(0, 40, 0.6),
    ],
    ids=["even", "uneven", "gap", "coarse"],
)
def test_any_sampling(record, assert_found, times):
    assert_found(asy.fit(record(VAN_DER_POL, [0.5, 0], times)), VAN_DER_POL, 0.05, verdict=None)


@pytest.mark.parametrize(("noise", "rtol", "rel"), [(0, 1e-10, 1e-5), (0, 1e-3, 0.03), (0.25, 1e-10, 0.3)])
def test_no_noise_a_loose_solver_and_heavy_noise(record, assert_found, noise, rtol, rel):
    data = record(LORENZ, [-8, 8, 27], np.arange(0, 10, 0.01), noise, rtol=rtol)
    assert_found(asy.fit(data, library=asy.Library(2)), LORENZ, rel, verdict=None)


def test_missing_values_and_sensors_on_different_clocks(data, assert_found):
    data.loc[::2, "a"] = data.loc[1::2, "b"] = data.loc[200:260, "b"] = np.nan
    assert_found(asy.fit(data), BRUSSELATOR)


@pytest.mark.parametrize(
    ("rows", "value"),
    [([0], 30.0), ([137], 0.0), ([449], 1e30), (list(range(60, 90)), -999.0), (list(range(7, 400, 5)), 9999.0)],
)
def test_glitches_and_sentinels_are_named(data, assert_found, rows, value, assert_finding):
    data.loc[rows, "b"] = value
    model = asy.fit(data)
    assert_found(model, BRUSSELATOR)
    assert f"{', '.join(map(str, rows))} of" in assert_finding(model, Code.GLITCHES, "remark", ["b"]).message


def test_a_glitch_smaller_than_the_signals_steps(record, assert_found, assert_finding):
    data = record(LORENZ, [-8, 8, 27], np.arange(0, 6, 0.02), 0.002)
    data.loc[150, "y"] += 0.6
    model = asy.fit(data, library=asy.Library(2))
    assert_found(model, LORENZ)
    assert "row 150 of" in assert_finding(model, Code.GLITCHES, "remark", ["y"]).message


def test_real_spikes_are_kept(record, assert_found, codes):
    rossler = {"x": "-y - z", "y": "x + 0.2*y", "z": "0.2 + x*z - 5.7*z"}
    model = asy.fit(record(rossler, [1, 5, 0], np.arange(0, 80, 0.5), 0.005), library=asy.Library(2))
    assert_found(model, rossler)
    assert Code.GLITCHES not in codes(model)


def test_a_coarse_sensor_on_a_slow_signal(record, assert_found):
    cooling = {"x": "10 - 0.5*x"}
    assert_found(asy.fit(record(cooling, [80], np.arange(0, 15, 0.02), 0).round({"x": 0})), cooling)


def test_a_saturating_sensor(data, assert_found, assert_finding):
    model = asy.fit(data.assign(b=data.b.clip(upper=4.0)))
    assert_found(model, BRUSSELATOR)
    assert "(4)" in assert_finding(model, Code.CENSORED, "remark", ["b"]).message


def test_a_slow_sensor_whose_reading_is_logged_again_and_again(data, assert_found, assert_finding):
    model = asy.fit(data.assign(b=data.b.where(data.index % 5 == 0).ffill()))
    assert_found(model, BRUSSELATOR)
    assert_finding(model, Code.STALE_READINGS, "remark", ["b"])


def test_many_short_runs(record, assert_found):
    starts = np.random.default_rng(0).uniform(-2, 2, (60, 2))
    runs = [record(VAN_DER_POL, start, 0.2 * np.arange(5), 0) for start in starts]
    noise = 0.005 * np.random.default_rng(1).normal(size=(60, 5, 3)) * [0, 1, 1]
    assert_found(asy.fit([run + error for run, error in zip(runs, noise, strict=True)]), VAN_DER_POL)


def test_a_continuous_input_is_not_held(record, assert_found, assert_finding):
    data = record({"x": "3*u - 2*x", "u": "v", "v": "-4*u"}, [3, 1, 0], np.arange(0, 15, 0.1), 0)
    data["x"] += 0.005 * np.random.default_rng(0).normal(size=len(data))
    model = asy.fit(data, states=["x"], controls=["u"])
    assert_found(model, {"x": "3*u - 2*x"}, 0.01)
    assert_finding(model, Code.SMOOTH_INPUTS, "remark", ["u"])


def test_pulses_that_start_from_rest(assert_found):
    inputs, states = np.zeros(600), [0.0]
    inputs[[10, 210, 410]] = [20, 50, -30]
    for held in inputs[:-1]:
        states.append(states[-1] * np.exp(-0.1) - held * np.expm1(-0.1))
    readings = states + 0.002 * np.random.default_rng(0).normal(size=600)
    data = pd.DataFrame({"t": 0.1 * np.arange(600), "x": readings, "u": inputs})
    assert_found(asy.fit(data, controls=["u"], library=asy.Library(2)), {"x": "u - x"})


def test_noise_in_proportion_to_the_reading(record, assert_found):
    chain = {"x": "-x", "y": "x - 0.3*y"}
    data = record(chain, [5, 0.1], np.arange(0, 12, 0.05), 0)
    data[["x", "y"]] *= 1 + 0.03 * np.random.default_rng(0).normal(size=(len(data), 2))
    assert_found(asy.fit(data), chain)


def test_a_large_offset(record, assert_found):
    kelvin = {"x": "150 - 0.5*x"}
    assert_found(asy.fit(record(kelvin, [320], np.arange(0, 10, 0.05))), kelvin)


def test_held_inputs_over_runs_of_unequal_length(assert_found):
    rng, runs = np.random.default_rng(0), []
    for length in (150, 40):
        steps, inputs, states = rng.uniform(0.05, 0.3, length), rng.uniform(0, 2, length), [1.0]
        for step, held in zip(steps[:-1], inputs, strict=False):
            states.append(states[-1] * np.exp(-held * step) - np.expm1(-held * step) / held)
        readings = states + 0.003 * rng.normal(size=length)
        runs.append(pd.DataFrame({"t": np.cumsum(steps) - steps, "x": readings, "u": inputs}))
    assert_found(asy.fit(runs, controls=["u"]), {"x": "1 - u*x"})


def test_second_order_from_positions_alone(record, assert_found):
    coupled = {"p": "p_t", "q": "q_t", "p_t": "q - 3*p - 0.1*p_t", "q_t": "p - 2*q"}
    data = record(coupled, [1, 0, 0, 0], np.arange(0, 30, 0.05), 0.02)
    assert_found(asy.fit(data, states=["p", "q"], order=2, library=asy.Library(2)), coupled)
    with pytest.raises(ValueError, match="p_t"):
        asy.fit(data, order=2)


@pytest.mark.parametrize("speed", [0.0, 2.0])
def test_second_order_motion_without_force_or_noise(speed):
    model = asy.fit(pd.DataFrame({"t": TIMES[:40], "x": speed * TIMES[:40]}), order=2, library=asy.Library(1))
    assert model.equations["x_t"] == 0


def test_an_undefined_term_is_left_out_and_named(record, assert_found, assert_finding):
    model = asy.fit(record(VAN_DER_POL, [0.5, 0], TIMES), library=asy.Library(3, ["log(x)"]))
    assert_found(model, VAN_DER_POL)
    assert_finding(model, Code.UNDEFINED_TERMS, "remark", ["log(x)"])


def test_what_the_user_knows_is_kept(data):
    library = asy.Library(3, fix={"a": {"1": 1}}, require={"b": ["b"]}, equations={"a": ["a", "a**2*b"]})
    found = asy.fit(data, library=library).summary().set_index(["state", "term"])
    assert found.loc["a", "1"][["coefficient", "low", "high"]].tolist() == [1, 1, 1]
    assert set(found.loc["b"].index) == {"a", "b", "a**2*b"}
    assert abs(found.coefficient["b", "b"]) < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_units_names_clocks_and_the_order_of_runs_do_not_matter(record, seed):
    rng = np.random.default_rng(seed)
    runs = [record(BRUSSELATOR, rng.uniform(0.5, 3, 2), TIMES[:length], 0.03, seed) for length in (60, 90, 150)]
    (pace, *units), names = 10.0 ** rng.uniform(-8, 8, 3), rng.permutation(["S", "I", "lambda", "flow rate"])[:2]
    changed = [
        pd.DataFrame(
            {"t": pace * (run.t + rng.uniform(-1e4, 1e4)), names[1]: units[1] * run.b, names[0]: units[0] * run.a}
        )
        for run in runs[::-1]
    ]
    plain, other = asy.fit(runs), asy.fit(changed)
    back = {sympy.Symbol(name): unit * sympy.Symbol(old) for name, unit, old in zip(names, units, "ab", strict=True)}
    for old, name, unit in zip("ab", names, units, strict=True):
        converted = (other.equations[name].xreplace(back) * pace / unit).expand().as_coefficients_dict()
        expected = plain.equations[old].as_coefficients_dict()
        assert {t: float(c) for t, c in converted.items()} == pytest.approx(
            {t: float(c) for t, c in expected.items()}, rel=1e-3
        )
    assert other.verdict == plain.verdict


@pytest.mark.parametrize("optimizer", [None, pysindy.STLSQ(0.1, alpha=0)])
@pytest.mark.parametrize("refine", [False, True])
def test_the_ensemble_alone_or_refined_on_any_optimiser(record, assert_found, optimizer, refine, codes):
    data, before = record(VAN_DER_POL, [0.5, 0], TIMES, 0.003), np.random.get_state()[1].copy()  # noqa: NPY002
    model = asy.fit(data, method=asy.EnsembleSINDy(20, optimizer=optimizer, refine=refine))
    assert_found(model, VAN_DER_POL, verdict="settled" if refine else "undecided")
    assert (Code.PLAIN_ENSEMBLE in codes(model)) == (not refine)
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize(
    ("options", "message"),
    [({"order": 0}, "order"), ({"method": "best"}, "method"), ({"library": asy.Library(derivatives=2)}, "fit_field")],
)
def test_bad_options_are_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        asy.fit(data, **options)
