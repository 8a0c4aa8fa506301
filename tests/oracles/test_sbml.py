import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import activesindy as asy
from activesindy.comparison import coefficient_loss, has_exact_terms
from activesindy.oracles import SBML, Noisy

DIMER = Path(__file__).parent / "models" / "dimer.xml"
EQUATIONS = {"A": "feed - 1.2*A**2 + B", "B": "0.6*A**2 - 0.8*B"}
TIMES = [0.1, 0.7777, 2, np.pi]


def test_species_are_concentrations_and_a_short_pulse_counts(experiment):
    run = experiment({"B": 0.5, "A": 2}, TIMES, {"feed": [1, 300, 0, 2]}, [0, 0.5, 0.501, 2])
    assert_allclose(SBML(DIMER)(run), asy.Simulator(EQUATIONS, ["feed"])(run), rtol=1e-6)


def test_a_campaign_recovers_the_equations():
    space = asy.DesignSpace({"A": (0, 3), "B": (0, 3)}, {"feed": (0, 2)}, segments=3, duration=3.0, samples=41)
    model = asy.Campaign(space, asy.Library(2)).run(Noisy(SBML(DIMER), noise=0.01), budget=4)
    assert has_exact_terms(model, EQUATIONS, controls=["feed"])
    assert coefficient_loss(model, EQUATIONS, controls=["feed"]) < 0.05


def test_names_are_mapped_and_parameters_set(experiment):
    run = experiment({"a": 0, "b": 2}, TIMES, {"rate": [0.1, 2]}, [0, 1])
    oracle = SBML(DIMER, {"a": "A", "b": "B", "rate": "k3"}, parameters={"affinity": 2, "feed": 0})
    equations = {"a": "b - 2*a**2", "b": "a**2 - (0.5 + rate)*b"}
    assert_allclose(oracle(run), asy.Simulator(equations, ["rate"])(run), rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_accuracy_does_not_depend_on_units(experiment, unit):
    oracle = SBML(DIMER, parameters={"k1": 0.6 / unit, "feed": 0})
    expected = SBML(DIMER, parameters={"feed": 0})(experiment({"A": 2, "B": 0}, TIMES))
    assert_allclose(oracle(experiment({"A": 2 * unit, "B": 0}, TIMES)) / unit, expected, rtol=1e-6)


def test_no_run_leaves_a_trace_on_the_next_or_on_a_copy(experiment):
    oracle, run = SBML(DIMER), experiment({"A": 2}, TIMES)
    first = oracle(run)
    oracle(experiment({"A": 1, "B": 5}, TIMES, {"k1": [9], "feed": [4]}))
    assert_array_equal(oracle(run), first)
    assert_array_equal(pickle.loads(pickle.dumps(oracle))(run), first)


def test_what_cannot_be_set_is_refused(experiment, tmp_path):
    with pytest.raises(ValueError, match="no variable 'total'"):
        SBML(DIMER, {"x": "total"})
    with pytest.raises(ValueError, match=r"no state 'k1'.*\['A', 'B'\]"):
        SBML(DIMER)(experiment({"k1": 1}, TIMES))
    with pytest.raises(ValueError, match="no input 'B'"):
        SBML(DIMER)(experiment({"A": 1}, TIMES, {"B": [1]}))
    (tmp_path / "notes.txt").write_text("A -> B")
    with pytest.raises(ValueError, match="not an SBML file"):
        SBML(tmp_path / "notes.txt")
