import random
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pysindy
import pytest
import torch

import activesindy as asy


def test_the_defaults_find_the_equations_and_stop_once_they_are_confirmed(space, rig, assert_found, capsys):
    campaign, seen = asy.Campaign(space), []
    model = campaign.run(rig, budget=10, callback=lambda lab, experiment: seen.append((experiment.id, lab.verdict)))
    assert_found(model)
    assert [id for id, _ in seen] == list(campaign.history.id)
    assert len(seen) < 10
    assert [verdict for _, verdict in seen[-2:]] == ["settled", "settled"]
    assert "confirmed" in campaign.stop_reason
    assert campaign.stop_reason in capsys.readouterr().err


def test_the_budget_counts_earlier_and_failed_experiments(make, rig, play):
    campaign = play(make(), rig)
    campaign.fail(campaign.ask(), "fuse")
    campaign.run(rig, budget=4, until=None, progress=False)
    assert list(campaign.history.status) == ["done", "failed", "done", "done"]
    assert "budget of 4" in campaign.stop_reason


def test_pending_experiments_run_first_but_not_past_the_budget(make, rig):
    campaign = make()
    campaign.ask(3)
    campaign.run(rig, budget=2, progress=False)
    assert list(campaign.history.status) == ["done", "done", "pending"]


def test_one_seed_gives_one_result_and_global_random_state_is_left_alone(make, rig, play):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    before = states()
    one, same, other = (play(make(seed=seed, acquisition="fim"), rig, 3) for seed in (1, 1, 2))
    assert states() == before
    pd.testing.assert_frame_equal(one.history, same.history, check_exact=True)
    np.testing.assert_array_equal(one.model.coefficients, same.model.coefficients)
    assert not one.history.equals(other.history)


def test_looking_at_a_campaign_never_changes_it(make, rig):
    watched, unwatched = make(acquisition="fim"), make(acquisition="fim")
    for _ in range(2):
        for campaign in (watched, unwatched):
            for experiment in campaign.ask(2):
                campaign.tell(experiment, rig(experiment))
                if campaign is watched:
                    campaign.situation().rng.random()
                    assert campaign.stages[-1].model.verdict == campaign.verdict
    pd.testing.assert_frame_equal(watched.history, unwatched.history, check_exact=True)
    np.testing.assert_array_equal(watched.model.coefficients, unwatched.model.coefficients)


def test_each_set_of_results_is_fitted_once(make, rig, play):
    campaign = play(make(), rig, 2)
    fit = campaign.fit
    campaign.fail(campaign.ask())
    campaign.ask()
    assert campaign.fit is fit


def test_a_batch_holds_different_experiments_and_counts_the_pending_ones(make, rig, play):
    campaign = play(make(acquisition="fim"), rig)
    starts = np.array([experiment.start for experiment in [*campaign.ask(3), campaign.ask()]])
    assert len(np.unique(starts.round(2), axis=0)) == 4
    assert [experiment.id for experiment in campaign.pending] == [1, 2, 3, 4]
    assert campaign.situation().pending.shape == (4, 2)


def test_a_proposal_gives_its_reason_and_a_band_that_holds_the_readings(make, rig, play):
    campaign = make()
    first = campaign.ask()
    assert first.expected is None
    campaign.tell(first, rig(first))
    experiment = play(campaign, rig, 2).ask()
    readings, band = rig(experiment), experiment.expected
    assert "Sobol" in experiment.reason
    assert np.mean((band.low < readings) & (readings < band.high)) > 0.85
    assert np.max(band.high - band.low) < 0.2


def test_a_result_is_scored_against_the_model_that_proposed_it(make, make_rig, rig, play):
    campaign = play(make(), rig, 3)
    early, late = campaign.ask(2)
    campaign.tell(late, rig(late))
    campaign.tell(early, make_rig([[-0.3, 3.0], [-2.0, -0.3]])(early))
    scores = campaign.history.set_index("id")
    assert np.isnan(scores.surprise[0])
    assert scores.surprise[late.id] == pytest.approx(1, abs=0.5)
    assert scores.p_value[early.id] < 1e-9


def test_an_exact_repeat_is_no_further_evidence_and_is_not_asked_for_again(make, rig, play):
    campaign = play(make(), rig, 2)
    errors, original = campaign.model.posterior.errors, campaign.entries[1]
    campaign.tell(campaign.ask().id, original.readings, start=original.experiment.start)
    np.testing.assert_allclose(campaign.model.posterior.errors, errors, rtol=0.02)
    assert "same readings as experiment 1" in campaign.history.note[2]
    assert asy.stopping.confirmed(campaign) is None
    np.testing.assert_allclose(campaign.situation().pending, [campaign.space.point(original.experiment)])


def test_an_oracle_may_overwrite_its_experiment(make, rig, assert_found):
    def careless(experiment):
        readings = rig(experiment)
        experiment.times[:] *= 60
        return readings

    assert_found(make().run(careless, budget=3, progress=False))


def test_results_that_cannot_be_fitted_are_kept_and_do_not_end_the_campaign(make, rig, play):
    class Singular(pysindy.STLSQ):
        def fit(self, *_):
            raise np.linalg.LinAlgError("singular")

    campaign = play(make(method=asy.EnsembleSINDy(optimizer=Singular())), rig)
    with pytest.warns(UserWarning, match="cannot be fitted"):
        assert campaign.ask().expected is None
    assert [entry.status for entry in campaign.entries] == ["done", "pending"]


def test_a_pysindy_library_and_the_plain_ensemble_can_be_chosen(make, rig, assert_found):
    campaign = make(library=pysindy.PolynomialLibrary(2), method="ensemble")
    assert_found(campaign.run(rig, budget=4, until=None, progress=False), rtol=0.2)


def test_a_rig_that_cannot_be_reset_goes_on_from_where_it_is():
    system = asy.systems.forced_lorenz(noise=0.01)
    space = replace(system.space, states={"x": -8, "y": 8, "z": 27}, reset=False, max_change={"u": 30})
    campaign = asy.Campaign(space, asy.Library(degree=2), "random")
    campaign.run(system.oracle().running(), 12, until=asy.stopping.horizon(1.0, tolerance=3), progress=False)
    assert "horizon" in campaign.stop_reason
    assert len(campaign.model.summary()) == 8

    last, following = campaign.entries[-1], campaign.ask()
    np.testing.assert_allclose(following.start, last.readings[-1], atol=4 * max(system.noise.values()))
    levels = np.concatenate([entry.experiment.levels[:, 0] for entry in campaign.entries])
    assert np.abs(np.diff(levels)).max() <= 30 + 1e-9
    with pytest.raises(ValueError, match="one experiment at a time"):
        campaign.ask()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": -1}, "seed"),
        ({"acquisition": "best"}, "no acquisition 'best'"),
        ({"method": "lasso"}, "method"),
        ({"library": asy.Library(extra=["sin(q)"])}, "q"),
        ({"space": "rig.db"}, "Campaign.open"),
    ],
)
def test_bad_settings_are_refused_before_a_file_is_made(make, tmp_path, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(tmp_path / "c.db", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options", [{"budget": 0}, {"timeout": -1}, {"workers": 2}, {"until": "settled"}, {"oracle": None}, {"executor": 4}]
)
def test_bad_arguments_of_run_are_refused_before_anything_is_asked(make, rig, options):
    campaign = make()
    with pytest.raises((TypeError, ValueError), match=next(iter(options)).rstrip("s")):
        campaign.run(**({"oracle": rig, "budget": 3} | options))
    assert campaign.history.empty
    with pytest.raises(ValueError, match="no model yet"):
        _ = campaign.model


def test_a_copy_of_a_campaign_in_memory_goes_its_own_way(make, rig, play):
    campaign = play(make(), rig, 2)
    copy = deepcopy(campaign)
    np.testing.assert_array_equal(copy.ask().start, campaign.ask().start)
    copy.fail(2)
    assert len(campaign.pending) == 1
