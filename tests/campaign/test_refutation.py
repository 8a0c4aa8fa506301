from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import activesindy as asy
from activesindy.campaign.regimes import Grouping
from activesindy.campaign.remarks import repeated_misfit

OVEN = asy.DesignSpace({"A": (0.2, 2)}, {"T": (300, 360)}, duration=20.0, samples=21)
DECAY = asy.DesignSpace({"x": (-3, 3)}, duration=8.0, samples=41)
BILINEAR = asy.Library(1, ["A*T"])


def oven(rate, noise=0.02):
    """A reactant that decays at `rate(T)`. Without noise, a repeat gives the same readings to the bit."""

    def rig(experiment):
        clean = experiment.start * np.exp(-rate(experiment.levels[0]) * experiment.times[:, None])
        return np.random.default_rng(experiment.id).normal(clean, noise)

    return rig


def arrhenius(T):
    return 0.1 * np.exp(-7200 * (1 / T - 1 / 330))


def straight(T):
    return 0.004 * (T - 290)


class Ends:
    """A user's acquisition that only ever tries the two ends of the range."""

    def build(self, situation):
        return asy.acquisition.baselines.Drawn(np.array([[1.0, len(situation.finished) % 2]]), "An end.")


def test_a_line_through_two_temperatures_is_not_settled(codes):
    campaign = asy.Campaign(OVEN, BILINEAR, Ends())
    model = campaign.run(oven(arrhenius), budget=6, progress=False)
    assert codes(model) - codes(campaign.fit.model) == {"untested"}
    assert model.verdict == "undecided"
    assert set(campaign.history.reason) == {"An end."}
    assert model.tested["T"] == (300, 360)
    assert model.tested["T"].gaps == ((300, 360),)
    assert asy.Model.from_json(model.to_json()).tested["T"].gaps == ((300, 360),)
    with pytest.warns(UserWarning, match="T is 330, and was tested only at 300 and 360"):
        model.simulate([1], [0, 1], controls=330)


@pytest.mark.parametrize("seed", range(3))
def test_a_true_line_is_settled_after_the_middle_was_tried(seed):
    campaign = asy.Campaign(OVEN, BILINEAR, seed=seed)
    assert campaign.run(oven(straight), budget=10, progress=False).verdict == "settled"
    history = campaign.history
    assert history[history.reason.str.contains("refute")]["T[0]"].between(305, 355).sum() >= 2
    assert not campaign.model.tested["T"].gaps or np.ptp(campaign.model.tested["T"].gaps) < 60


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.02, 0])
def test_a_surprise_that_its_repeat_bears_out_refutes_the_model_and_ends_the_campaign(noise):
    campaign = asy.Campaign(OVEN, BILINEAR)
    model = campaign.run(oven(arrhenius, noise), budget=20, progress=False)
    assert model.verdict == "inadequate", model
    assert {stage.model.verdict for stage in campaign.stages} - {"undecided"} == {"inadequate"}
    assert (len(campaign.regimes), campaign.held_back) == (1, {})
    assert len(campaign.entries) <= 10
    assert "What would help: other terms" in campaign.stop_reason


def test_constants_that_only_appear_together_end_the_campaign():
    mechanism = asy.Mechanism({"A": "-a*b*A"}, constants={"a": (0.01, 10), "b": (0.01, 10)})
    campaign = asy.Campaign(OVEN, mechanism)
    campaign.run(oven(lambda T: 0.2), budget=20, progress=False)
    assert len(campaign.entries) == 4
    assert "another sensor" in campaign.stop_reason


def test_a_mechanism_with_a_hidden_state_is_tried_in_the_middle_too():
    mechanism = asy.Mechanism({"A": "-k*(T - 290)*A", "B": "k*(T - 290)*A"}, constants={"k": (1e-4, 0.1)})
    space = replace(OVEN, states={"A": (0.2, 2), "B": 0.0}, measured=["B"])

    def product(rate):
        return lambda e: e.start[0] - oven(rate)(replace(e, start=e.start[:1]))

    def bulging(T):
        return straight(T) + 0.06 * np.sin(np.pi * (T - 300) / 60) ** 2

    assert asy.Campaign(space, mechanism).run(product(straight), budget=12, progress=False).verdict == "settled"
    model = asy.Campaign(space, mechanism).run(product(bulging), budget=8, progress=False)
    assert model.verdict == "inadequate", model


def test_what_the_rig_may_not_do_need_not_be_tested():
    campaign = asy.Campaign(replace(OVEN, constraints=["T <= 302"]), asy.Library(1))
    assert campaign.run(oven(lambda T: 0.2), budget=4, progress=False).verdict == "settled"


def test_even_samples_settle_nothing_where_uneven_ones_are_allowed(space, rig, play, codes):
    campaign = play(asy.Campaign(replace(space, spacing=(0.03, 0.3)), asy.Library(1)), rig)
    assert "even_samples" in codes(campaign.model)
    intervals = np.diff(campaign.ask().times)
    assert intervals.std() > 0.1 * intervals.mean()


def test_a_first_run_under_safe_limits_is_announced_as_unchecked(space):
    limited = replace(space, safe={"x": (-1, 2)})
    with pytest.warns(UserWarning, match="may leave the safe limits.*rest="):
        assert asy.Campaign(limited).ask().reason.startswith("Unchecked")


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_first_run_keeps_near_the_resting_point(space):
    first = asy.Campaign(replace(space, safe={"x": (-2, 2)}, rest={"x": -1.8, "y": 0})).ask()
    assert -1.85 <= first.start[0] <= -0.85
    assert "resting point" in first.reason
    with pytest.raises(ValueError, match="'x' cannot rest at 3"):
        replace(space, safe={"x": (-2, 2)}, rest={"x": 3})


def clipped_spring(seed):
    """A campaign whose cubic library can nearly imitate the actuator, which clips."""
    space = asy.DesignSpace({"x": (-1, 1), "y": (-1, 1)}, {"u": (-1, 1)}, segments=3, duration=6.0, samples=37)
    rig = asy.Simulator({"x": "y", "y": "-3*x - 0.6*y + 2*max(-0.65, min(u, 0.65))"}, ["u"], noise=0.04, seed=seed)
    return asy.Campaign(space, asy.Library(3), seed=seed), rig


def test_the_errors_of_a_model_of_one_run_are_no_change():
    campaign, rig = clipped_spring(int(np.random.default_rng(14).integers(2**31)))
    campaign.run(rig, budget=3, progress=False)
    assert campaign.entries[2].repeats == 0
    assert len(campaign.regimes) == 1


def test_a_misfit_that_may_be_random_forcing_refutes_the_model_once_a_repeat_bears_it_out():
    rng, times, campaign = np.random.default_rng(1), np.linspace(0, 8, 41), asy.Campaign(DECAY, asy.Library(1))
    paths = np.array([[2], [1], [-2], [-2], [1.5], [3]]) * np.exp(-np.outer([0.5, 0.5, 0.55, 0.5, 0.5, 0.5], times))
    campaign.add([pd.DataFrame({"t": times, "x": rng.normal(path, 0.01)}) for path in paths])
    runs, grouping = dict(enumerate(campaign.entries)), Grouping((tuple(range(6)),))
    assert not list(repeated_misfit(campaign.fit, grouping, runs))
    (found,) = repeated_misfit(campaign.fit, replace(grouping, upheld=(2,)), runs)
    assert (found.code, found.severity, found.subjects) == ("repeated_misfit", "misfit", ("recording 2",))
