"""A fault of the rig must beat a missing term or state, and a settled model says what it could still lack."""

import re

import numpy as np
import pandas as pd
import pytest

import activesindy as asy
from activesindy.acquisition.fisher.separation import separation
from activesindy.inference.trajectories.excuses import additions
from activesindy.inference.trajectories.recorded import refit

CLINIC = asy.DesignSpace({"G": (100, 600), "B": 0}, measured=["C"], duration=24.0, samples=13)
FIRST_ORDER = asy.Mechanism(
    {"G": "-ka*G", "B": "ka*G - ke*B"},
    {"ka": (0.3, 5), "ke": (0.01, 0.25), "V": (5, 200)},
    outputs={"C": "B/V"},
    starts={"B": 0},
)
FLASK = asy.DesignSpace({"A": (0.5, 3), "B": (0, 1)}, duration=10.0, samples=21)
DIRECT = asy.Mechanism({"A": "-k1*A", "B": "k1*A - k2*B"}, {"k1": (0.05, 5), "k2": (0.05, 5)})


def subject(body, seed, **options):
    return asy.Simulator({"G": "-1.2*G", **body}, outputs={"C": "B/40"}, noise=0.25, seed=seed, **options)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("body", "starts"),
    [({"B": "1.2*G - 60*B/(400 + B)"}, {}), ({"B": "1.2*G - 0.3*B + 0.12*P", "P": "0.18*B - 0.12*P"}, {"P": 0})],
    ids=["saturable", "two compartments"],
)
def test_a_wrong_mechanism_is_settled_in_no_round(body, starts, seed):
    campaign = asy.Campaign(CLINIC, FIRST_ORDER, seed=seed)
    campaign.run(subject(body, seed, starts=starts), budget=6, progress=False)
    assert "settled" not in {stage.model.verdict for stage in campaign.stages}


def test_one_run_does_not_settle_a_campaign(codes):
    campaign, rig = asy.Campaign(FLASK, DIRECT), asy.Simulator({"A": "-0.8*A", "B": "0.8*A - 0.3*B"}, noise=0.01)
    assert codes(campaign.run(rig, budget=1, progress=False)) == {"untested"}
    assert campaign.fit.model.verdict == "settled"
    assert campaign.run(rig, budget=2, progress=False).verdict == "settled"


def test_an_intermediate_that_only_makes_a_sensor_look_noisy_is_named(assert_finding):
    rig = asy.Simulator({"A": "-0.8*A", "M": "0.8*A - 5*M", "B": "5*M - 0.3*B"}, starts={"M": 0}, noise=0.03)
    model = asy.Campaign(FLASK, DIRECT).run(rig, budget=2, progress=False)
    assert assert_finding(model, "missing_state", "doubt").subjects[1] == "B"


@pytest.mark.parametrize(("n_states", "n_causes"), [(8, 8), (9, 2)])
def test_among_many_variables_a_missing_state_only_lags_behind_those_of_its_equation(n_states, n_causes):
    names, times = [f"x{k}" for k in range(n_states)], np.linspace(0, 3, 20)
    equations = {name: f"-{name}" for name in names} | {"x0": "x1 - k*x0"}
    paths = np.exp(-times)[:, None].repeat(n_states, axis=1)
    table = pd.DataFrame(np.random.default_rng(0).normal(paths, 0.01), columns=names).assign(t=times)
    fit = refit(asy.fit(table, library=asy.Mechanism(equations, {"k": (0.5, 5)})), table)
    lags = [each.subjects for each in additions(fit.solutions[0].estimate) if each.code == "missing_state"]
    assert [cause for cause, state in lags if state == "x0"] == names[:n_causes]


@pytest.mark.slow
def test_a_campaign_separates_a_drift_from_a_missing_term(codes):
    exact, campaign = subject({"B": "1.2*G - 0.1*B"}, 0), asy.Campaign(CLINIC, FIRST_ORDER, seed=0)

    def drifting(experiment):
        return exact(experiment) - 0.06 * experiment.times[:, None]

    for experiment in (CLINIC.experiment([1.0], id) for id in range(10, 14)):
        table = pd.DataFrame({"t": experiment.times, "C": drifting(experiment)[:, 0]})
        campaign.add(table.assign(G_start=600.0, B_start=0.0))
    assert "possible_fault" in codes(campaign.model)
    (aim,) = separation(CLINIC, campaign.fit.solutions[0])
    low, high = aim.information(np.array([[0.0], [1.0]])).ravel()
    assert low > 5 * high
    model = campaign.run(drifting, budget=5, progress=False)
    assert codes(model) == {"settled", "sensor_drift"}
    assert model.constants.value["ke"] == pytest.approx(0.1, rel=0.1)


def test_a_coupling_to_a_state_whose_start_is_never_read_is_not_settled():
    rng, times, runs = np.random.default_rng(1), np.linspace(0, 5, 21), []
    rig = asy.Simulator({"a": "-0.8*a", "b": "1.2*a - 0.4*b"})
    for unread in "ababab":
        readings = rng.normal(rig.solve(rng.uniform(0.2, 2, 2), times), 0.01)
        runs.append(pd.DataFrame(readings, columns=["a", "b"]).assign(t=times, **{unread: np.nan}))
    assert asy.fit(runs, library=asy.Library(1)).verdict != "settled"


def test_the_bound_on_a_missing_term_holds_where_a_weak_one_is_missed(assert_finding):
    rng, times, ratios = np.random.default_rng(0), np.linspace(0, 4, 30), []
    for cubic in np.geomspace(0.002, 0.1, 16):
        rig = asy.Simulator({"x": f"-x - {cubic}*x**3"})
        paths = np.array([rig.solve([start], times)[:, 0] for start in (-1.5, 0.7, 1.5)])
        runs = [pd.DataFrame({"t": times, "x": rng.normal(path, 0.02)}) for path in paths]
        if (model := asy.fit(runs, library=asy.Library(1))).verdict == "settled":
            bound = float(re.search(r"([\d.]+)% for x", assert_finding(model, "settled", "remark", ["x"]).message)[1])
            ratios.append(100 * np.linalg.norm(cubic * paths**3) / np.linalg.norm(paths) / bound)
    assert len(ratios) >= 5
    assert 0.1 < max(ratios) < 1


def test_a_quantity_that_leaks_along_the_run_is_not_called_conserved(codes):
    rng, times = np.random.default_rng(0), np.linspace(0, 60, 400)

    def conserves(damping):
        path = asy.Simulator({"x": "y", "y": f"-x - {damping}*y"}).solve([1, 0], times)
        table = pd.DataFrame(rng.normal(path, 0.02), columns=["x", "y"]).assign(t=times)
        return "conserved" in codes(asy.fit(table, library=asy.Library(1)))

    assert [conserves(0), conserves(0.015)] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_campaign_that_reaches_a_new_region_reports_no_change(seed):
    """The spring stiffens only beyond the starts of the runs that settled the model."""
    space = asy.DesignSpace({"x": (-3, 3), "y": 0}, duration=8.0, samples=41)
    rig = asy.Simulator({"x": "y", "y": "-x - 0.3*y - 0.02*x**5"}, noise=0.01, seed=seed)
    campaign = asy.Campaign(space, asy.Library(1), seed=seed)
    for id, point in enumerate([0.38, 0.6, 0.63]):
        experiment = space.experiment([point], 10 + id)
        campaign.add(pd.DataFrame(rig(experiment), columns=["x", "y"]).assign(t=experiment.times))
    assert campaign.fit.model.verdict == "settled"
    campaign.run(rig, budget=5, until=None, progress=False)
    assert len(campaign.regimes) == 1
    assert "set aside" not in campaign.held_back.values()
    assert campaign.verdict != "settled"


def test_data_that_only_hint_at_a_missing_term_leave_the_verdict_open(codes):
    rng, times, found = np.random.default_rng(0), np.linspace(0, 4, 30), []
    decay, noise = asy.Mechanism({"x": "-k*x"}, {"k": (0.1, 10)}), rng.normal(0, 0.02, (2, 30))
    for cubic in np.linspace(0, 0.2, 11):
        paths = noise + [asy.Simulator({"x": f"-x - {cubic}*x**3"}).solve([start], times)[:, 0] for start in (1, 2)]
        model = asy.fit([pd.DataFrame({"t": times, "x": path}) for path in paths], library=decay)
        found.append((model.verdict, "possible_discrepancy" in codes(model)))
    assert (found[0], found[-1][0]) == (("settled", False), "inadequate")
    assert ("undecided", True) in found
