"""Every oracle returns the experiment's measured columns."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pythonfmu import FmuBuilder

import activesindy as asy
from activesindy.oracles import FMU, SBML, Command, Noisy

MODELS = Path(__file__).parent / "models"
TIMES = np.array([0.0, 0.4, 1.0, 2.0])
DOSE = asy.Mechanism(
    {"gut": "-k*gut", "blood": "k*gut"},
    {"k": (0.1, 10), "V": 4.0},
    outputs={"level": "blood/V + t"},
    starts={"gut": "2*dose", "blood": 9},
)


def test_a_mechanism_is_simulated_with_its_outputs_and_the_starts_that_no_experiment_sets(experiment):
    run = replace(experiment({"blood": 1}, TIMES, {"dose": [3]}), measured=("level", "gut"))
    gut = 6 * np.exp(-0.5 * TIMES)
    assert_allclose(asy.Simulator(DOSE, constants={"k": 0.5})(run), np.c_[(7 - gut) / 4 + TIMES, gut], rtol=1e-6)


def test_a_running_rig_carries_its_hidden_states_over(experiment):
    rig = asy.Simulator({"x": "v", "v": "-x"}).running()
    run = replace(experiment({"x": 0, "v": 1}, TIMES), measured=("x",))
    assert_allclose([rig(run)[:, 0], rig(run)[:, 0]], np.sin([TIMES, TIMES + 2]), atol=1e-6)


def test_a_function_may_have_outputs(experiment):
    run = replace(experiment({"x": 2}, TIMES), measured=("y",))
    assert_allclose(asy.Simulator(lambda t, x: -x, outputs={"y": "log(x/2)"})(run)[:, 0], -TIMES, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda run: asy.Simulator(DOSE), "true value of k"),
        (lambda run: asy.Simulator(DOSE, constants={"k": 1, "q": 2}), "constant q"),
        (lambda run: asy.Simulator({"x": "-x"}, outputs={"y": "a*x"}), "uses a"),
        (lambda run: asy.Simulator({"x": "-x"})(replace(run, measured=("y",))), "outputs="),
    ],
)
def test_what_cannot_be_simulated_is_named(experiment, make, message):
    with pytest.raises(ValueError, match=message):
        make(experiment({"x": 2}, TIMES))


def test_noise_goes_to_the_measured_columns(experiment):
    run = replace(experiment({"x": 0, "v": 0}, np.arange(2000)), measured=("y", "v"))
    exact = pd.DataFrame(0.0, range(2000), ["x", "v", "y"])
    assert_allclose(Noisy(lambda _: exact, noise={"x": 5, "v": 1, "y": 3})(run).std(axis=0), [3, 1], rtol=0.05)


def test_a_program_reports_only_the_sensors(experiment):
    run = replace(experiment({"x": 0, "v": 0}, [0, 1]), measured=("y",))
    assert_allclose(Command([sys.executable, "-S", "-c", "print('t,y\\n0,5\\n1,7')"])(run), [[5], [7]])


def test_an_sbml_sensor_may_read_what_a_rule_assigns(experiment):
    run = experiment({"A": 2, "B": 0.5}, TIMES)
    A, B = SBML(MODELS / "dimer.xml")(run).T
    assert_allclose(SBML(MODELS / "dimer.xml", {"y": "total"})(replace(run, measured=("y", "B"))), np.c_[A + 2 * B, B])


def test_an_fmu_is_set_in_all_states_and_read_in_some(experiment, tmp_path):
    path = FmuBuilder.build_FMU(MODELS / "duffing.py", dest=tmp_path)
    run = replace(experiment({"x": 1, "v": -2}, TIMES), measured=("v",))
    expected = asy.Simulator({"x": "v", "v": "-x - 0.5*x**3 - 0.4*v"})(run)
    assert_allclose(FMU(path, {"v": "speed"}, starts={"v": "speed0"})(run), expected, atol=1e-6)
