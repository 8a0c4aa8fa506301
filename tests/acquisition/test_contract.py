"""What every acquisition promises."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from botorch.acquisition import qLogNoisyExpectedImprovement
from botorch.optim import optimize_acqf
from gpytorch.kernels import MaternKernel

import activesindy as asy
from activesindy.acquisition import ACQUISITIONS, Score, from_json, propose, resolve, to_json
from activesindy.acquisition.registry import ignores_goal
from activesindy.testing import CHECKS, check_acquisition, contract
from activesindy.testing.situations import BOTH, CHAIN, CHAIN_RIG, MECHANISMS, SPACES, TANKS, oscillator

FEW = {"initial": 12, "queries": 1}
BUILT_IN = {name: type(resolve(name))(**(FEW if name in ("pes", "nes") else {})) for name in ACQUISITIONS}
WITH_OWN_PARTS = {
    "nes with a kernel": asy.NES(**FEW, kernel=MaternKernel()),
    "improvement": asy.BayesianOptimisation(**FEW, criterion=qLogNoisyExpectedImprovement),
}


@pytest.fixture(params=BUILT_IN)
def acquisition(request):
    return BUILT_IN[request.param]


def points_of(proposals):
    return np.array([proposal.point for proposal in proposals])


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", BUILT_IN | WITH_OWN_PARTS)
def test_it_meets_the_contract(name, check):
    check((BUILT_IN | WITH_OWN_PARTS)[name])


class Scoring:
    def __init__(self, function):
        self.function = function

    def build(self, situation):
        return Score(lambda X: self.function(situation, X), situation.pending)


@pytest.mark.parametrize(
    ("check", "function", "message"),
    [
        (contract.check_randomness, lambda _, X: torch.rand(len(X)), "global random generator"),
        (contract.check_randomness, lambda _, X: torch.tensor(np.random.default_rng().random(len(X))), "two results"),
        (contract.check_botorch, lambda now, X: torch.tensor(now.rng.random(len(X))), "from call to call"),
        (contract.check_botorch, lambda _, X: X.sum(dim=(1, 2)) / X.max(), "rest of its batch"),
        (contract.check_botorch, lambda _, X: X.sum(dim=2), r"got \(32, 2\)"),
        (contract.check_botorch, lambda _, X: (X - 0.5).log().sum(dim=(1, 2)), "not finite"),
        (contract.check_spaces, lambda _, X: X[:, 0, :2] @ X.new_ones(2) + X[:, 0, 2], "The case was: starts"),
    ],
)
def test_the_contract_names_what_is_broken(check, function, message):
    with pytest.raises((AssertionError, IndexError), match=message):
        check(Scoring(function))


def test_all_the_checks_run_and_only_those_that_fail_are_reported():
    class NeedsData:
        def build(self, situation):
            best = situation.best
            return Score(lambda X: best.rollout(X).nansum(dim=(1, 2, 3)), situation.pending)

    with pytest.raises(ExceptionGroup, match=r"NeedsData fails check_without_a_model$") as failure:
        check_acquisition(NeedsData())
    assert failure.group_contains(ValueError, match="situation.fit is None")


@pytest.mark.parametrize(("space", "known"), MECHANISMS.values(), ids=MECHANISMS)
def test_it_leads_a_campaign_to_a_mechanisms_constants(acquisition, space, known):
    campaign = asy.Campaign(space, known, acquisition)
    model = campaign.run(CHAIN_RIG if space.reset else CHAIN_RIG.running(), budget=2, until=None, progress=False)
    assert campaign.history.status.tolist() == ["done", "done"]
    assert not campaign.history.reason.str.contains(r"\bnan\b|could not|failed").any()
    assert model.constants.value["d"] == pytest.approx(0.3, rel=0.05)


@pytest.mark.parametrize("goal", [["d"], asy.Forecast(["y"], [10], {"a": 0, "u": 2})], ids=["constant", "forecast"])
def test_it_follows_a_goal_or_says_at_once_that_it_cannot(acquisition, goal):
    if ignores_goal(acquisition):
        with pytest.raises(ValueError, match="does not support a goal"):
            asy.Campaign(replace(TANKS, goal=goal), CHAIN, acquisition)
    else:
        test_it_leads_a_campaign_to_a_mechanisms_constants(acquisition, replace(TANKS, goal=goal), CHAIN)


def test_it_spends_a_budget_of_cost_and_no_more(acquisition):
    cost = asy.Cost(run=4, time=1, reading={"b": 0.2}, most=15)
    space = replace(TANKS, duration=(2, 20), measured=["y", "b"], sensors=2, cost=cost)
    campaign = asy.Campaign(space, CHAIN, acquisition)
    campaign.run(CHAIN_RIG, 21, until=None, progress=False)
    assert campaign.history.cost.max() <= 15
    assert 21 - space.least_cost < campaign.history.cost.sum() <= 21 + 1e-6


@pytest.mark.parametrize("name", ["random", "sobol"])
def test_a_baseline_moves_on_from_the_points_that_botorch_marks_as_pending(name):
    function = resolve(name).build(oscillator(fitted=False))
    bounds = torch.tensor([[0.0] * 4, [1.0] * 4], dtype=torch.float64)
    for sequential in (True, False):
        points, _ = optimize_acqf(function, bounds, q=3, num_restarts=1, raw_samples=4, sequential=sequential)
        np.testing.assert_allclose(points, function.points[:3], atol=1e-4)


def test_impossible_limits_are_named(acquisition):
    with pytest.raises(ValueError, match=r"x \+ y >= 2"):
        propose(acquisition, oscillator(replace(BOTH, constraints=["x + y >= 2"])))


def test_it_is_stored_with_its_options(acquisition):
    assert from_json(json.loads(json.dumps(to_json(acquisition)))) == acquisition


def test_a_users_own_code_is_not_stored():
    class Mine:
        def build(self, situation):
            return asy.FIM().build(situation)

    assert to_json(resolve(Mine())) is None
    assert to_json(asy.PES(gain=Mine())) is None


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: resolve("entropy"), ValueError, "fim, pes, nes"),
        (lambda: resolve(asy.PES), TypeError, r"PES\(\)"),
        (lambda: resolve(len), TypeError, "build"),
        (lambda: asy.PES(gain="fim"), TypeError, r"FIM\(\)"),
        (lambda: asy.NES(queries=-1), ValueError, "queries"),
        (lambda: asy.Disagreement(members=1), ValueError, "members"),
    ],
)
def test_what_is_no_acquisition_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_sobol_continues_one_sequence_whatever_became_of_its_points():
    sobol, space = resolve("sobol"), SPACES["starts"]
    points = np.empty((0, 2))
    for round_ in range(16):
        now = oscillator(
            space, fitted=False, finished=points[::2], failed=points[1::2], rng=np.random.default_rng(round_)
        )
        points = np.vstack([points, propose(sobol, now)[0].point])
    assert len(np.unique(np.floor(4 * points), axis=0)) == 16


def test_designed_times_are_even_until_there_is_a_model_and_then_gain_more():
    space, fim = SPACES["designed times and input noise"], asy.FIM()
    blind = space.experiment(propose(fim, oscillator(space, fitted=False))[0].point)
    np.testing.assert_allclose(blind.times, np.linspace(0, 5, 21))
    timed, even = (
        fim.build(oscillator(s))(torch.tensor(points_of(propose(fim, oscillator(s))))) for s in (space, BOTH)
    )
    assert timed > even
