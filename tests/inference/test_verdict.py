"""A wrong equation is never called settled, and the findings say why."""

import re

import numpy as np
import pandas as pd
import pytest

import activesindy as asy
from activesindy.data.findings import Code
from activesindy.inference.checks import _curves
from activesindy.inference.posterior import Posterior

TIMES = np.arange(0, 20, 0.03)
PENDULUM = {"x": "y", "y": "-9*sin(x) - 0.1*y"}
PREDATION = {"x": "1.2*x - 0.6*x*y", "y": "0.4*x*y - 0.9*y"}


@pytest.mark.parametrize(
    ("equations", "degree", "term"),
    [
        (PENDULUM, 3, "sin(x)"),
        ({"x": "y", "y": "-4*x - 0.3*y*Abs(y)"}, 3, "y*Abs(y)"),
        ({"x": "y", "y": "-x - x**3 - 0.1*y"}, 2, "x**3"),
    ],
)
def test_a_missing_term_is_suggested(record, equations, degree, term, assert_finding):
    model = asy.fit(record(equations, [3, 0], TIMES), library=asy.Library(degree))
    assert model.verdict == "inadequate"
    assert f"{term} in the equation for y" in assert_finding(model, Code.MISSING_TERMS, "misfit").subjects


def test_a_polynomial_that_only_imitates_a_sine_is_not_settled(record, assert_finding):
    model = asy.fit(record(PENDULUM, [1.5, 0], TIMES), library=asy.Library(3))
    assert model.verdict == "undecided"
    assert_finding(model, Code.BETTER_TERM, "doubt", ["sin(x) in the equation for y"])


@pytest.mark.parametrize(("side", "form"), [("-x/(3 + x)", r"x/\([\d.]+ \+ x\)"), ("-0.001*x**4", r"x\*\*4")])
def test_a_cubic_that_imitates_one_states_law_is_not_settled(record, side, form, assert_finding):
    model = asy.fit(record({"x": side}, [10], np.linspace(0, 25, 1000), 0.003), library=asy.Library(3))
    assert model.verdict == "inadequate"
    (term,) = assert_finding(model, Code.MISSING_TERMS, "misfit").subjects
    assert re.fullmatch(f"{form} in the equation for x", term)


def test_periodic_forcing_that_was_not_logged(record, assert_finding):
    forced = {"x": "y", "y": "2*u - 4*x - 0.3*y", "u": "v", "v": "-49*u"}
    model = asy.fit(record(forced, [2, 0, 1, 0], TIMES), states=["x", "y"], library=asy.Library(3))
    assert model.verdict == "inadequate"
    terms = assert_finding(model, Code.MISSING_TERMS, "misfit").subjects
    waves = [re.fullmatch(r"cos\(([\d.]+)\*t\) in the equation for y", term) for term in terms]
    assert [float(wave[1]) for wave in waves if wave] == pytest.approx([7], rel=0.01)


def test_a_missing_state(record, assert_finding):
    model = asy.fit(record(PREDATION, [4, 1], TIMES), states=["x"], order=1)
    assert model.verdict == "inadequate"
    assert_finding(model, Code.MISSING_STATE, "misfit")


@pytest.mark.slow
def test_runs_of_two_systems_are_not_blended(record, assert_finding):
    runs = [record(PREDATION, [4, 1], TIMES), record({**PREDATION, "y": "0.4*x*y - 1.2*y"}, [3, 1], TIMES)]
    model = asy.fit(runs)
    assert model.verdict == "inadequate"
    assert "y" in assert_finding(model, Code.UNEXPLAINED, "misfit").subjects


def test_a_kick_is_located_and_leaves_the_terms_right(record, assert_found, assert_finding):
    parts = [record(PREDATION, [4, 1], TIMES[:300]), record(PREDATION, [1, 3], TIMES[300:])]
    model = asy.fit(pd.concat(parts, ignore_index=True))
    assert_found(model, PREDATION, verdict="undecided")
    assert "row 299 of" in assert_finding(model, Code.JUMPS, "doubt").message


@pytest.mark.parametrize("level", [0.0, 2.0])
def test_an_input_that_never_varied(record, level, assert_finding):
    model = asy.fit(record(PREDATION, [4, 1], TIMES).assign(valve=level), controls=["valve"])
    assert model.verdict == "undecided"
    assert_finding(model, Code.CONSTANT_INPUT, "doubt", ["valve"])
    assert len(model.summary()) == 4


@pytest.mark.parametrize("seed", range(3))
def test_a_dead_sensor_beside_states_that_obey_no_equation(seed):
    rng, steps = np.random.default_rng(seed), np.arange(40.0)
    data = pd.DataFrame({"t": rng.exponential(0.1, 40).cumsum(), "x": steps, "y": 0.0, "z": 1e6 * (steps > 20)})
    data[["x", "y", "z"]] = data[["x", "y", "z"]].mask(rng.random((40, 3)) < 0.3)
    assert asy.fit(data, library=asy.Library(1)).verdict != "settled"


def test_a_system_at_rest_says_nothing(assert_finding):
    noise = 1 + 0.01 * np.random.default_rng(0).normal(size=len(TIMES))
    model = asy.fit(pd.DataFrame({"t": TIMES, "x": noise}))
    assert model.verdict == "undecided"
    assert_finding(model, Code.RESTING, "doubt", ["x"])


@pytest.mark.parametrize("rows", [2, 3, 10])
def test_a_handful_of_samples(record, rows, assert_finding):
    model = asy.fit(record(PREDATION, [4, 1], 10 * TIMES[:rows]))
    assert model.verdict == "undecided"
    assert_finding(model, Code.FEW_READINGS, "doubt")


def weight(finding, form):
    """The number in a conserved quantity, which only the message gives."""
    match = re.search(form, finding.message)
    assert match, finding
    return float(match[1])


def test_a_conserved_total(record, assert_finding):
    binding = {"A": "0.5*C - 2*A**2", "C": "A**2 - 0.25*C"}
    runs = [record(binding, start, TIMES[:100], 0.002) for start in ([2, 0], [0.1, 3])]
    model = asy.fit(runs)
    assert model.verdict == "settled"
    total = assert_finding(model, Code.CONSERVED, "remark")
    assert weight(total, r"^A \+ ([\d.]+)\*C ") == pytest.approx(2, rel=0.01)


def test_a_conserved_energy_is_reported_and_a_decaying_one_is_not(record, assert_finding, codes):
    model = asy.fit(record({"x": "y", "y": "-4*x"}, [1, 0], TIMES, 0.001))
    assert model.verdict == "undecided"
    energy = assert_finding(model, Code.CONSERVED, "remark")
    assert weight(energy, r"^x\*\*2 \+ ([\d.]+)\*y\*\*2 ") == pytest.approx(0.25, rel=0.01)
    damped = asy.fit(record({"x": "y", "y": "-4*x - 0.1*y"}, [1, 0], TIMES))
    assert Code.CONSERVED not in codes(damped)


def test_random_forcing_widens_the_intervals_enough():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(20):
        states = [3.0]
        for shock in rng.normal(size=599):
            states.append(states[-1] * np.exp(-0.1) + 0.1 * shock)
        data = pd.DataFrame({"t": 0.1 * np.arange(600), "x": states + 0.02 * rng.normal(size=600)})
        rate = asy.fit(data, library=asy.Library(1)).summary().set_index("term").loc["x"]
        covered += rate.low < -1 < rate.high
    assert covered >= 17


@pytest.mark.parametrize(
    ("term", "curved"), [("x*y", False), ("k*x", False), ("x**2", True), ("exp(-k*x)", True), ("x**k", True)]
)
def test_an_unknown_constant_does_not_hide_that_a_term_is_curved(term, curved):
    library = asy.Library(0, [term], constant=False, constants={"k": (0.5, 2)} if "k" in term else {})
    structure = library.structure(["x", "y"])
    assert bool(_curves(Posterior.point(structure, np.ones(structure.size), 0.0))) == curved
