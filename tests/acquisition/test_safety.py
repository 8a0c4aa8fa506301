from dataclasses import replace

import numpy as np
import pytest

import activesindy as asy
from activesindy.acquisition import propose

PENDULUM = asy.Simulator({"x": "y", "y": "-sin(x) - 0.15*y + u"}, ["u"], noise=0.01)
LIBRARY = asy.Library(degree=1, extra=["sin(x)"])
SPACE = asy.DesignSpace({"x": 0, "y": 0}, {"u": (-0.6, 0.6)}, segments=4, duration=10, samples=41, safe={"x": (-1, 1)})


def swing(experiment):
    return np.abs(replace(PENDULUM, noise=0.0)(experiment)[:, 0]).max()


@pytest.fixture(scope="module")
def campaign():
    campaign = asy.Campaign(SPACE, LIBRARY)
    campaign.run(PENDULUM, 4, until=None, progress=False)
    return campaign


def next_in(campaign, space):
    return space.experiment(propose(asy.FIM(), replace(campaign.situation(), space=space))[0].point)


def test_a_campaign_begins_gently_and_works_up_to_the_limit(campaign):
    experiments = [entry.experiment for entry in campaign.entries]
    assert "no model yet" in experiments[0].reason
    assert np.abs(experiments[0].levels).max() <= 0.15
    assert 0.9 < max(map(swing, experiments)) <= 1
    assert swing(next_in(campaign, replace(SPACE, safe={}))) > 1.5


def test_the_stated_probability_holds_on_a_rig_that_misses_its_settings(campaign):
    experiment = next_in(campaign, replace(SPACE, misses={"y": 0.1, "u": 0.05}))
    rng = np.random.default_rng(0)
    starts, levels = rng.normal(experiment.start, [0, 0.1], (400, 2)), rng.normal(experiment.levels, 0.05, (400, 4, 1))
    controls = np.array([replace(experiment, levels=missed).controls for missed in levels])
    swings = np.abs(replace(PENDULUM, tolerance=1e-4).solve(starts, experiment.times, controls)[..., 0]).max(axis=1)
    assert np.mean(swings <= 1) >= 0.93
    assert swings.max() > 0.8


@pytest.mark.slow
def test_a_running_rig_is_never_left_on_an_unsafe_course():
    space = replace(SPACE, duration=2, samples=21, reset=False, max_change={"u": 0.3}, held={"u": 0})
    campaign = asy.Campaign(space, LIBRARY)
    campaign.run(PENDULUM.running(), 8, until=None, progress=False)
    levels = np.vstack([entry.experiment.levels for entry in campaign.entries])
    assert np.abs(np.diff(levels, axis=0, prepend=0)).max() <= 0.3 + 1e-12
    assert 0.6 < campaign.readings.x.abs().max() <= 1.03


def test_limits_that_no_run_can_keep_are_named(campaign):
    with pytest.raises(ValueError, match=r"safe limits \{'x': \(-0.1, 0.1\)\} with a probability of 0.95"):
        next_in(campaign, replace(SPACE, states={"x": 0, "y": 2}, safe={"x": (-0.1, 0.1)}))


def test_a_start_outside_the_limits_is_refused_at_once():
    with pytest.raises(ValueError, match="No allowed start"):
        asy.Campaign(replace(SPACE, states={"x": (2, 3), "y": 0}))
