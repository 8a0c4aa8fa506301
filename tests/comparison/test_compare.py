from dataclasses import dataclass, replace

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import activesindy as asy
from activesindy.acquisition import Random, Sobol
from activesindy.comparison import Holdout
from activesindy.systems import System

SPACE = asy.DesignSpace({"x": (0.1, 3)}, duration=2.0, samples=21)
LOGISTIC = System.from_equations("logistic", {"x": "2*x - x**2"}, SPACE, asy.Library(2), noise=0.02)


def compare(acquisitions=("random", "fim"), systems=(LOGISTIC,), **changes):
    return asy.compare(acquisitions, systems, **{"seeds": 2, "budget": 3, "progress": False, **changes})


def assert_same(ours, theirs):
    assert_frame_equal(ours.drop(columns="seconds"), theirs.drop(columns="seconds"), rtol=1e-6)


@pytest.fixture(scope="module")
def results():
    return compare()


def test_there_is_a_full_row_for_every_round(results):
    rounds = [["logistic", name, seed, n] for name in ("random", "fim") for seed in (0, 1) for n in (1, 2, 3)]
    assert results.iloc[:, :4].to_numpy().tolist() == rounds
    assert results.notna().all(axis=None)
    assert (results.groupby(["acquisition", "seed"])["information"].diff().dropna() > 0).all()
    assert results.query("experiments == 3 and acquisition == 'fim'")["exact"].all()


@pytest.mark.parametrize("reset", [True, False])
def test_a_row_is_what_the_same_campaign_gives_on_its_own(reset):
    space = replace(SPACE, controls={"u": (0, 2)}, segments=2, misses={"x": 0.01, "u": 0.01}, reset=reset)
    system = replace(LOGISTIC, equations={"x": "u - x**2"}, space=space)
    oracle = system.oracle(5) if reset else system.oracle(5).running()
    campaign = asy.Campaign(space, library=system.library, acquisition="sobol", seed=5)
    expected = Holdout.of(system).score(campaign.run(oracle, budget=3, until=None))
    assert dict(compare("sobol", system, seeds=[5]).iloc[-1][list(expected)]) == pytest.approx(expected)


def test_seeds_are_paired():
    table = compare({"one": "random", "other": Random()}, budget=1)
    assert table.groupby("seed")["l2_loss"].nunique().tolist() == [1, 1]
    assert table["l2_loss"].nunique() == 2


@dataclass
class Fickle:
    """Remembers its rounds: random in the first, Sobol from then on."""

    rounds: int = 0

    def build(self, situation):
        self.rounds += 1
        return (Random() if self.rounds == 1 else Sobol()).build(situation)


def test_an_acquisition_starts_every_campaign_afresh():
    assert_same(compare(Fickle(), budget=1), compare({"Fickle": "random"}, budget=1))


def test_a_run_that_blows_up_costs_an_experiment():
    system = replace(LOGISTIC, space=replace(SPACE, misses={"x": 3.0}))
    table = compare("random", system, seeds=3)
    assert 0 < table.groupby("seed")["failed"].max().sum() < 9
    assert (table["l2_loss"].isna() == (table["failed"] == table["experiments"])).all()


def test_an_interrupted_comparison_resumes(tmp_path):
    def allow(experiment):
        if interrupt and len(list(tmp_path.iterdir())) == 2:
            raise KeyboardInterrupt
        return True

    system, interrupt = replace(LOGISTIC, space=replace(SPACE, constraints=[allow])), True
    with pytest.raises(KeyboardInterrupt):
        compare(["random", "sobol"], system, path=tmp_path)
    interrupt = False
    before = compare(["random", "sobol"], system, seeds=1, path=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
    resumed = compare(["random", "sobol"], system, path=tmp_path)
    assert_frame_equal(resumed[resumed["seed"] == 0].reset_index(drop=True), before)  # Even the seconds.
    assert_same(resumed, compare(["random", "sobol"], system))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"budget": 2}, "the budget was 1, but now it is 2"),
        ({"acquisitions": {"mine": Fickle(1)}}, "the acquisition 'mine'"),
        ({"acquisitions": {"mine": "sobol"}}, "the acquisition 'mine'"),
        ({"systems": replace(LOGISTIC, noise={"x": 0.5})}, "the noise of 'logistic'"),
        ({"systems": replace(LOGISTIC, equations={"x": "-x"})}, "the right-hand side"),
        ({"systems": replace(LOGISTIC, space=replace(SPACE, samples=30))}, "the space"),
        ({"systems": replace(LOGISTIC, library=asy.Library(3))}, "the library"),
        ({"method": "ensemble"}, "the method was likelihood"),
    ],
)
def test_results_from_other_settings_are_not_mixed(tmp_path, changes, message):
    settings = {"acquisitions": {"mine": Fickle()}, "seeds": 1, "budget": 1, "path": tmp_path}
    compare(**settings)
    (file,) = tmp_path.iterdir()
    stored = file.read_bytes()
    with pytest.raises(ValueError, match=message):
        compare(**settings | changes)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [stored]


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "campaign-0.json").write_text('{"key": ["logi')
    with pytest.raises(ValueError, match=r"campaign-0\.json is damaged"):
        compare(path=tmp_path)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_table(results, tmp_path):
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None, local_directory=tmp_path
    )
    with cluster, Client(cluster) as client, joblib.parallel_config("dask"):
        assert_same(compare(), results)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"acquisitions": [asy.FIM(), asy.FIM()]}, "Label them"),
        ({"acquisitions": []}, "at least one acquisition"),
        ({"acquisitions": ["best"]}, "no acquisition 'best'"),
        ({"systems": ["lorentz"]}, "lorenz"),
        ({"systems": [LOGISTIC, LOGISTIC]}, "Rename"),
        ({"seeds": np.array([1, 1])}, "count twice"),
        ({"seeds": 2.5}, "whole numbers"),
        ({"budget": 0}, "budget"),
        ({"noise": 0.1}, "for oracles"),
        ({"systems": {"x": "-x"}}, "in a Simulator"),
        ({"systems": LOGISTIC.oracle(), "space": SPACE, "noise": 0.1}, "leave noise= out"),
        ({"systems": asy.Simulator({"y": "-y"}), "space": SPACE}, "have states"),
        ({"acquisitions": "eig", "systems": replace(LOGISTIC, space=replace(SPACE, goal=["k"]))}, "goal"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        compare(path=tmp_path / "results", **changes)
    assert not list(tmp_path.iterdir())
