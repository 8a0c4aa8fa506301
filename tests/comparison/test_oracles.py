"""Comparisons on the user's own oracles, whose equations need not be known."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from pythonfmu import FmuBuilder

import activesindy as asy
from activesindy.comparison import summarise
from activesindy.comparison.held_out import HeldOutRuns
from activesindy.comparison.problem import Problem
from activesindy.inference.posterior import Posterior
from activesindy.oracles import FMU, SBML, Command, Noisy
from activesindy.systems import System

MODELS = Path(__file__).parents[1] / "oracles" / "models"
SPACE = asy.DesignSpace({"x": (0.1, 3)}, duration=2.0, samples=21)
EQUATIONS = {"x": "2*x - x**2"}
TRUE_MEASURES = ["l1_loss", "l2_loss", "relative_error", "exact", "information", "error_bound"]


def logistic(experiment, rate=2.0):
    return rate / (1 + (rate / experiment.start - 1) * np.exp(-rate * experiment.times))


class Growth(torch.nn.Module):
    def __init__(self, rate=2.0):
        super().__init__()
        self.rate, self.evaluations = torch.nn.Parameter(torch.tensor(rate)), 0

    def forward(self, t, x):
        self.evaluations += 1
        return self.rate * x - x**2


def compare(oracle, acquisitions="sobol", space=SPACE, library=None, **changes):
    options = {"seeds": 2, "budget": 2, "progress": False, **changes}
    return asy.compare(acquisitions, oracle, space, library or asy.Library(2), **options)


def assert_same(ours, theirs, columns=("seed", "experiments", "verdict", "prediction_error")):
    assert_frame_equal(ours[list(columns)], theirs[list(columns)], rtol=1e-3)


@pytest.fixture(scope="module")
def results():
    return compare(logistic, noise=0.02)


def test_a_function_is_scored_on_held_out_runs_alone(results):
    assert set(results["system"]) == {"logistic"}
    assert results[[*TRUE_MEASURES, "horizon"]].isna().all(axis=None)
    assert results["prediction_error"].nunique() == 4
    assert results.query("experiments == 2")["prediction_error"].max() < 0.1
    assert list(summarise(results, "sobol").formatted()) == ["prediction_error_difference", "loss_ratio", "seconds"]
    assert [axes.get_ylabel() for axes in asy.plots.learning_curves(results).axes] == ["Prediction error (NRMSE)"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("oracle", "noise"),
    [
        (Growth(), 0.02),
        (lambda t, x: 2 * x - x**2, 0.02),
        (asy.Simulator(Growth(), noise=0.02, seed=9), None),
        (Noisy(logistic, noise=0.02, seed=9), None),
        (lambda experiment: pd.DataFrame({"t": experiment.times, "x": logistic(experiment)}), 0.02),
    ],
)
def test_the_form_of_an_oracle_does_not_matter(results, oracle, noise):
    assert_same(compare(oracle, noise=noise), results)


def test_the_score_matches_a_closed_form():
    held_out = HeldOutRuns.measure(Problem.of_oracle(None, logistic, SPACE, None, 0.5))
    true, wrong = (np.array([logistic(run.experiment, rate) for run in held_out.runs]) for rate in (2.0, 1.5))
    model = asy.Model((Posterior.point(asy.Library(2).structure(["x"]), np.array([0, 1.5, -1])),), (), {}, {"x": 0.1})
    expected = np.median(np.sqrt(np.mean((wrong - true) ** 2, axis=1))) / true.std()
    assert len(np.unique(true[:, 0])) == 16
    assert held_out.score(model) == pytest.approx({"prediction_error": expected}, rel=1e-4)


@pytest.mark.parametrize("reset", [True, False])
def test_a_simulator_of_text_has_the_measures_of_a_system(reset):
    space = replace(SPACE, controls={"u": (0, 2)}, segments=2, misses={"x": 0.01, "u": 0.01}, reset=reset)
    system = System("rig", {"x": "u - 0.5*x**2"}, space, asy.Library(2), {"x": 0.02})
    expected = asy.compare("sobol", system, seeds=2, budget=2, progress=False)
    simulator = asy.Simulator({"x": "u - k*x**2"}, ["u"], constants={"k": 0.5})
    assert_same(compare(simulator, space=space, noise=0.02), expected, TRUE_MEASURES)


def test_constants_are_only_held_against_those_of_the_same_name():
    simulator = asy.Simulator({"x": "-V*x/(K + x)"}, constants={"V": 2.0, "K": 1.0}, noise=0.01)

    def rivals(name):
        laws = {"saturating": f"-2*x/({name} + x)", "linear": f"-{name}*x"}
        return {key: asy.Mechanism({"x": law}, {name: (0.1, 10)}) for key, law in laws.items()}

    named, renamed = (compare(simulator, library=rivals(name), seeds=1).iloc[-1] for name in ("K", "half"))
    assert named["exact"]
    assert named["relative_error"] < 4 * named["error_bound"] < 0.05
    assert renamed[TRUE_MEASURES].isna().all()
    assert renamed["prediction_error"] == pytest.approx(named["prediction_error"], rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["command", "sbml", "fmu"])
def test_programs_and_model_files_are_compared_and_resumed(kind, tmp_path):
    def make():
        if kind == "command":
            return Command([sys.executable, MODELS / "tank.py", "{start}", "{inputs}"])
        if kind == "sbml":
            return SBML(MODELS / "dimer.xml", {"x": "A", "v": "B", "u": "feed"})
        path = FmuBuilder.build_FMU(MODELS / "duffing.py", dest=tmp_path)
        return FMU(path, {"v": "speed", "u": "force"}, starts={"v": "speed0"})

    states = dict.fromkeys("x" if kind == "command" else "xv", (0, 2))
    space = asy.DesignSpace(states, {"u": (0, 2)}, 2, duration=4.0, samples=31)
    options = {"space": space, "library": asy.Library(3), "noise": 0.002, "seeds": 1, "budget": 3, "path": tmp_path}
    table = compare(make(), **options)
    assert table["prediction_error"].iloc[-1] < 0.02
    assert_frame_equal(compare(make(), **options), table)


@pytest.mark.parametrize(
    "draw",
    [
        lambda experiment: np.random.default_rng(experiment.id).normal(size=21),
        lambda experiment: np.random.normal(size=21),  # noqa: NPY002
        lambda experiment: torch.randn(21).numpy(),
    ],
)
def test_an_oracles_own_noise_is_paired_across_acquisitions_and_differs_between_seeds(draw):
    drawn = []

    def oracle(experiment):
        drawn.append(draw(experiment))
        return logistic(experiment) + 0.02 * drawn[-1]

    before = torch.get_rng_state()
    compare(oracle, ["random", "sobol"])
    assert torch.equal(torch.get_rng_state(), before)
    by_seed_and_acquisition = np.reshape(drawn[17:], (2, 2, 2, 21))
    assert_allclose(by_seed_and_acquisition[:, 0], by_seed_and_acquisition[:, 1])
    assert len(np.unique(drawn, axis=0)) == 16 + 4


def test_noise_that_no_seed_sets_gives_a_warning_and_still_resumes(tmp_path):
    rng = np.random.default_rng(0)

    def oracle(experiment):
        return logistic(experiment) + rng.normal(0, 0.02, 21)

    with pytest.warns(UserWarning, match="not paired"):
        first, second = [compare(oracle, path=tmp_path) for _ in range(2)]
    assert_frame_equal(first, second)
    with pytest.raises(ValueError, match="another oracle"):
        compare({"oracle": lambda experiment: logistic(experiment, 3.0)}, path=tmp_path)


@dataclass
class Vessel:
    """It is never reset."""

    level: float | None = None

    def __call__(self, experiment):
        readings = logistic(experiment if self.level is None else replace(experiment, start=np.array([self.level])))
        self.level = readings[-1]
        return readings


def test_each_campaign_gets_its_own_copy_of_a_rig_that_is_never_reset():
    options, shared = {"space": replace(SPACE, reset=False), "noise": 0.02}, Vessel()
    assert_same(compare(shared, **options), compare(asy.Simulator(EQUATIONS), **options))
    with pytest.raises(ValueError, match="would not begin alike"):
        compare(lambda experiment: shared(experiment), **options)


def test_held_out_runs_are_stored_and_another_oracle_is_refused(tmp_path):
    calls, rate = [], 2.0

    def oracle(experiment):
        calls.append(experiment)
        return logistic(experiment, rate)

    options = {"noise": 0.02, "path": tmp_path}
    compare(oracle, seeds=1, **options)
    assert len(calls) == 16 + 1 + 2
    resumed = compare(oracle, **options)
    assert len(calls) == 19 + 1 + 2
    assert_same(resumed, compare(logistic, noise=0.02))
    stored, rate = {path: path.read_bytes() for path in tmp_path.iterdir()}, 2.01
    with pytest.raises(ValueError, match="another oracle called 'oracle'"):
        compare(oracle, **options)
    with pytest.raises(ValueError, match=r"the noise of 'oracle' was 0\.02"):
        compare(oracle, noise=0.03, path=tmp_path)
    assert stored == {path: path.read_bytes() for path in tmp_path.iterdir()}
    next(tmp_path.glob("held-out-*")).unlink()
    with pytest.raises(ValueError, match="held-out runs of 'oracle'"):
        compare(oracle, **options)


def test_a_failure_costs_an_experiment_but_a_mistake_is_raised():
    def fragile(experiment):
        return logistic(experiment) * (np.nan if experiment.start[0] > 1.5 else 1)

    table = compare(fragile, noise=0.02, budget=4, seeds=1)
    assert 0 < table["failed"].iloc[-1] < 4
    assert table["prediction_error"].iloc[-1] < 0.1
    with pytest.raises(AttributeError, match="begin"):
        compare(lambda experiment: experiment.begin)
    with pytest.raises(ValueError, match="Expected readings of shape"):
        compare(lambda experiment: experiment.start)
    with pytest.raises(TypeError, match="not the class"):
        compare(torch.nn.Bilinear)
    with pytest.raises(IndexError, match="and no batch"):
        compare(lambda t, x: -x[:, 0])
    with pytest.raises(TypeError, match="needs space="):
        asy.compare("random", logistic)


@pytest.mark.slow
def test_a_dask_cluster_runs_a_torch_module(results, tmp_path):
    class Local(torch.nn.Module):
        def forward(self, t, x):
            return 2 * x - x**2

    cluster = LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None, local_directory=tmp_path
    )
    with cluster, Client(cluster) as client, joblib.parallel_config("dask"):
        assert_same(compare(Local(), noise=0.02), results)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == 2
