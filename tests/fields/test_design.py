from dataclasses import replace

import numpy as np
import pytest
import torch
from matplotlib import pyplot

import activesindy as asy
from activesindy.plots.fields import snapshots

X = np.linspace(0, 22, 48, endpoint=False)
PHASE = 2 * np.pi * X / 22
SYSTEM = replace(
    asy.systems.kuramoto_sivashinsky(),
    grid={"x": X},
    times=np.arange(10.0),
    start={"u": np.cos(PHASE) + np.sin(2 * PHASE + 1)},
)
PATTERNS = {"a": {"u": np.cos(2 * PHASE)}, "b": {"u": np.sin(5 * PHASE + 1)}}
SPACE = asy.FieldSpace(
    {"a": (0, 2), "b": (0, 2)}, duration=2, samples=9, grid={"x": X}, patterns=PATTERNS, base={"u": 0.3 * np.sin(PHASE)}
)
ORACLE = SYSTEM.oracle(SPACE, noise=0.02)


def started(count, acquisition="sobol", **options):
    campaign = asy.Campaign(SPACE, SYSTEM.library, acquisition, **options)
    campaign.run(ORACLE, count, until=None, progress=False)
    return campaign


def test_the_initial_field_is_the_base_plus_the_patterns():
    expected = 0.3 * np.sin(PHASE) + 2 * np.cos(2 * PHASE) - np.sin(5 * PHASE + 1)
    np.testing.assert_allclose(SPACE.initial([2, -1])["u"], expected, atol=1e-12)


def test_entropy_search_designs_strong_starts_and_finds_the_equation():
    campaign = started(2, asy.PES(initial=10, queries=2))
    assert asy.systems.largest_error(campaign.model, SYSTEM.equations) < 0.05
    assert campaign.history.reason[0].startswith("The next point of a Sobol")
    assert campaign.entries[1].experiment.start.sum() > 2.5
    assert campaign.history.p_value[1] > 0.01


def test_the_predicted_gain_is_the_realised_one_and_grows_with_the_amplitudes():
    situation = started(2).situation()
    gain = asy.acquisition.FieldFIM().build(situation)
    np.testing.assert_allclose(gain(torch.tensor(situation.finished[:, None])), gain.realised(), rtol=0.35)
    weak, strong = gain(torch.tensor([[[0.05, 0.05]], [[0.9, 0.9]]], dtype=torch.float64))
    assert strong > 5 * weak


def test_a_stored_campaign_goes_on_as_it_would_have(tmp_path):
    started(1, path=tmp_path / "field.db")
    reopened, whole = asy.Campaign.open(tmp_path / "field.db"), started(2)
    reopened.run(ORACLE, 2, until=None, progress=False)
    assert reopened.space == SPACE
    np.testing.assert_array_equal(reopened.model.coefficients, whole.model.coefficients)
    assert list(reopened.readings) == ["t", "x", "u"]


def test_a_run_of_other_equations_is_a_surprise():
    campaign = started(2)
    other = replace(SYSTEM, equations={"u": "-u*u_x - 0.5*u_xx - u_xxxx"}).oracle(SPACE, noise=0.02)
    campaign.tell(experiment := campaign.ask(), other(experiment))
    assert campaign.history.p_value[2] < 1e-6
    assert campaign.verdict != "settled"


def test_bad_results_are_refused_and_change_nothing():
    campaign = asy.Campaign(SPACE)
    experiment = campaign.ask()
    for result, message in [(np.zeros((9, 48)), "dict of fields"), ({"v": np.zeros((9, 48))}, "must give the fields")]:
        with pytest.raises(ValueError, match=message):
            campaign.tell(experiment, result)
    assert len(campaign.pending) == 1


def test_what_is_only_for_odes_is_refused():
    with pytest.raises(ValueError, match="is for ODEs"):
        asy.Campaign(SPACE, acquisition="disagreement")
    with pytest.raises(ValueError, match="only the initial field"):
        replace(SPACE, controls={"f": (0, 1)})
    with pytest.raises(ValueError, match="an entry for each"):
        replace(SPACE, patterns={"a": PATTERNS["a"]})
    with pytest.raises(ValueError, match="trajectories of an ODE"):
        _ = started(1).fit


def test_snapshots_are_drawn_on_one_axis_and_on_two():
    plane = asy.systems.reaction_diffusion(16)
    for system, panels in ((SYSTEM, 1), (replace(plane, times=plane.times[:5]), 8)):
        figure = snapshots(system.solve(), system.times, system.grid)
        assert len(figure.axes) == panels + len(system.equations)
        pyplot.close(figure)
