import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pythonfmu import FmuBuilder

import activesindy as asy
from activesindy.comparison import coefficient_loss, has_exact_terms
from activesindy.oracles import FMU, Noisy

EQUATIONS = {"x": "v", "v": "u - x - 0.5*x**3 - 0.4*v"}
NAMES = {"variables": {"v": "speed", "u": "force"}, "starts": {"v": "speed0"}}


def build(folder, **options):
    return FmuBuilder.build_FMU(Path(__file__).parent / "models" / "duffing.py", dest=folder, **options)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return build(tmp_path_factory.mktemp("fmu"))


@pytest.fixture
def run(experiment):
    return experiment({"x": 1, "v": -2}, [0.1, 0.7777, 2, np.pi], {"u": [1, 80, -1, 2]}, [0, 0.5, 0.501, 2])


def test_uneven_samples_and_a_short_pulse_match_the_equations(path, run):
    assert_allclose(FMU(path, **NAMES)(run), asy.Simulator(EQUATIONS, ["u"])(run), atol=1e-6)


def test_a_campaign_recovers_the_equations(path):
    space = asy.DesignSpace({"x": (-2, 2), "v": (-2, 2)}, {"u": (-2, 2)}, segments=3, duration=5.0, samples=41)
    model = asy.Campaign(space).run(Noisy(FMU(path, **NAMES), noise=0.02), budget=4)
    assert has_exact_terms(model, EQUATIONS, controls=["u"])
    assert coefficient_loss(model, EQUATIONS, controls=["u"]) < 0.05


def test_parameters_are_set(path, run):
    undamped = asy.Simulator({"x": "v", "v": "u - x - 0.5*x**3"}, ["u"])
    assert_allclose(FMU(path, **NAMES, parameters={"damping": 0})(run), undamped(run), atol=1e-6)


def test_no_run_leaves_a_trace_on_the_next_or_on_a_copy(path, run):
    oracle = FMU(path, **NAMES)
    first = oracle(run)
    assert_array_equal(oracle(run), first)
    assert_array_equal(pickle.loads(pickle.dumps(oracle))(run), first)


def test_a_model_with_a_fixed_step_refuses_a_switch_between_its_steps(tmp_path, experiment):
    oracle = FMU(build(tmp_path, canHandleVariableCommunicationStepSize=False), **NAMES, step=0.01)
    on, off = (experiment({"x": 1, "v": 0}, [0, 1, 2], {"u": [1, 0]}, [0, switch]) for switch in (0.5, 0.505))
    assert_allclose(oracle(on), asy.Simulator(EQUATIONS, ["u"])(on), atol=1e-6)
    with pytest.raises(ValueError, match=r"nothing at t = 0\.505"):
        oracle(off)


def test_wrong_names_are_refused(path, run):
    with pytest.raises(ValueError, match=r"no variable 'velocity'.*'speed'"):
        FMU(path, {"v": "velocity"})
    with pytest.raises(ValueError, match="no variable 'v'"):
        FMU(path)(run)
    with pytest.raises(ValueError, match="no input 'damping'"):
        FMU(path, {"v": "speed", "u": "damping"})(run)
    with pytest.raises(ValueError, match=r"start of 'speed'.*starts="):
        FMU(path, NAMES["variables"])(run)
