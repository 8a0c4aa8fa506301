from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import activesindy as asy

FASTER = [[-0.3, 2.6], [-2.0, -0.3]]


def subjects(model):
    return {finding.code: finding.subjects for finding in model.findings}


@pytest.fixture
def settled(make, rig, play):
    campaign = play(make(acquisition="fim"), rig, 3)
    assert campaign.verdict == "settled"
    return campaign


def test_a_change_is_doubted_then_named_and_never_blended(settled, make_rig, play, assert_found):
    changed = make_rig(FASTER)
    doubting = play(settled, changed).model
    assert doubting.verdict == "undecided"
    assert subjects(doubting) == {"doubtful_run": ("experiment 3",)}
    assert_found(doubting)
    assert asy.stopping.settled(settled) is None

    model = play(settled, changed, 2).model
    control = settled.entries[4]
    assert control.repeats in (0, 1, 2)
    assert f"experiment {control.repeats}" in control.experiment.reason
    np.testing.assert_allclose(control.planned.start, settled.entries[control.repeats].planned.start)
    assert model.verdict == "settled"
    assert_found(model, FASTER)
    assert subjects(model)["changed"] == ("experiment 3", "y in the equation for x")
    assert list(settled.history.regime) == [0, 0, 0, 1, 1, 1]
    assert [regime.runs for regime in settled.regimes] == [(0, 1, 2), (3, 4, 5)]
    assert_found(settled.regimes[0].model)


def test_an_export_keeps_bad_runs_and_those_before_a_change_apart(settled, make_rig, play, tmp_path):
    play(settled, lambda experiment: FAULTS["garbage"](make_rig()(experiment))).export(tmp_path)
    assert set(pd.read_csv(tmp_path / "readings.csv").query("run == 3").status) == {"in doubt"}
    play(settled, make_rig(FASTER), 3).export(tmp_path)
    assert set(pd.read_csv(tmp_path / "left-out.csv").query("run == 3").status) == {"set aside"}
    assert set(pd.read_csv(tmp_path / "readings.csv").run) == {4, 5, 6}
    assert set(pd.read_csv(tmp_path / "left-out.csv").run) == {0, 1, 2, 3}


@pytest.mark.slow
def test_the_report_has_the_equations_before_and_after_a_change(settled, make_rig, play, tmp_path):
    asy.write_report(play(settled, make_rig(FASTER), 3), tmp_path / "report.html")
    after, before = (tmp_path / "report.html").read_text("utf-8").split("Before the system changed")
    for part, regime in zip((before, after), settled.regimes, strict=True):
        assert f"<mn>{regime.model.summary().coefficient[1]:.4g}</mn>" in part


def test_a_change_within_a_batch_is_placed_once_a_repeat_shows_it(settled, rig, make_rig, play, assert_found):
    for experiment, oracle in zip(settled.ask(4), [rig, rig, make_rig(FASTER), make_rig(FASTER)], strict=True):
        settled.tell(experiment, oracle(experiment))
    assert (settled.verdict, settled.held_back) == ("undecided", {5: "in doubt", 6: "in doubt"})
    assert list(play(settled, make_rig(FASTER)).history.regime) == [0] * 5 + [1] * 3
    assert_found(settled.model, FASTER)


FAULTS = {
    "gain": lambda readings: readings * [1.4, 1],
    "swapped leads": lambda readings: readings[:, ::-1],
    "garbage": lambda readings: np.random.default_rng(0).normal(size=readings.shape),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_one_bad_run_is_set_aside_and_is_no_change(settled, rig, play, assert_found, fault):
    assert play(settled, lambda experiment: FAULTS[fault](rig(experiment))).verdict == "undecided"
    model = play(settled, rig, 2).model
    assert model.verdict == "settled"
    assert_found(model)
    assert [regime.runs for regime in settled.regimes] == [(0, 1, 2, 4, 5)]
    assert 3 in (settled.entries[4].repeats, settled.entries[5].repeats)
    assert settled.held_back == {3: "set aside"}
    assert settled.history.note[3]
    assert subjects(model)["runs_set_aside"] == ("experiment 3",)

    settled.restore(3)
    assert 3 in settled.stages[-1].runs


def test_a_run_that_the_user_restores_is_never_in_doubt(settled, make_rig, play):
    for experiment in settled.ask(2):
        settled.tell(experiment, make_rig(FASTER)(experiment))
    settled.restore(4)
    assert 4 not in settled.held_back
    assert settled.verdict != "settled"


@pytest.mark.slow
def test_bad_runs_in_a_batch_are_set_aside_once_each_has_been_repeated(settled, rig, play):
    faults = [FAULTS["gain"], FAULTS["swapped leads"], np.array, FAULTS["garbage"]]
    for experiment, fault in zip(settled.ask(4), faults, strict=True):
        settled.tell(experiment, fault(rig(experiment)))
    for _ in range(4):
        repeated = {entry.repeats for entry in settled.entries}
        assert {id for id, mark in settled.held_back.items() if mark == "set aside"} <= repeated
        play(settled, rig)
    assert (settled.verdict, settled.held_back) == ("settled", dict.fromkeys([3, 4, 6], "set aside"))


def test_a_change_that_brings_a_new_term_is_learnt(settled, play):
    rig = asy.Simulator({"x": "-0.3*x + 2*y", "y": "-2*x - 0.3*y + 0.4*x**2"}, noise=0.02)
    model = play(settled, rig, 4).model
    assert [regime.runs for regime in settled.regimes] == [(0, 1, 2), (3, 4, 5, 6)]
    assert subjects(model)["changed"] == ("experiment 3", "x**2 in the equation for y")


def test_a_change_that_no_repeat_can_show_is_never_settled(make, space, rig, make_rig, play):
    campaign, runs = make(), [space.experiment(point, 100 + k) for k, point in enumerate([[0, 0], [0, 1], [1, 0.3]])]
    campaign.add([pd.DataFrame(rig(run), pd.Index(run.times, name="t"), ["x", "y"]) for run in runs])
    play(campaign, make_rig([[-0.4, 2.0], [-2.0, -0.3]]), 3)
    assert len(campaign.regimes) == 1
    assert subjects(campaign.model)["inconsistent_runs"][0] == "experiment 3"


def test_a_change_of_one_percent_is_none_however_precise_the_data(make, make_rig, play):
    campaign = play(make(acquisition="fim"), make_rig(noise=0.002), 3)
    play(campaign, make_rig([[-0.3, 2.02], [-2.0, -0.3]], noise=0.002), 4)
    assert (len(campaign.regimes), campaign.held_back) == (1, {})


def test_a_bad_run_just_before_a_change_stays_out_of_both_regimes(settled, rig, make_rig, play, assert_found):
    play(settled, lambda experiment: FAULTS["garbage"](rig(experiment)))
    play(settled, make_rig(FASTER), 3)
    assert [regime.runs for regime in settled.regimes] == [(0, 1, 2), (4, 5, 6)]
    assert_found(settled.model, FASTER)


@pytest.mark.parametrize(("noise", "rounds"), [(0.04, 1), (0.1, 3)])
def test_noisier_runs_are_no_change(settled, make_rig, play, noise, rounds):
    play(settled, make_rig(noise=noise), rounds)
    assert [regime.runs for regime in settled.regimes] == [tuple(range(3 + rounds))]


def test_exact_data_raise_no_alarm(make, make_rig, play):
    campaign = play(make(acquisition="fim"), make_rig(noise=0), 5)
    assert not any(stage.in_doubt for stage in campaign.stages)
    assert campaign.stages[-1].runs == (0, 1, 2, 3, 4)


def test_a_term_that_shows_only_far_out_is_learnt_and_is_no_change(make, space, play):
    rig = asy.Simulator({"x": "y", "y": "-x - 0.3*y - 0.1*x**3"}, noise=0.003)
    campaign = make(library=asy.Library(), acquisition="fim")
    near = [space.experiment(0.5 + 0.04 * np.array([np.cos(k), np.sin(k)]), 100 + k) for k in range(4)]
    campaign.add([pd.DataFrame(rig(run), pd.Index(run.times, name="t"), ["x", "y"]) for run in near])
    assert (campaign.fit.model.verdict, campaign.verdict, len(campaign.model.summary())) == ("settled", "undecided", 3)
    play(campaign, rig, 3)
    assert campaign.history.p_value[4] < 1e-9
    assert (campaign.verdict, len(campaign.model.summary())) == ("settled", 4)
    assert list(campaign.history.regime) == [0] * 7


def test_recordings_of_another_system_start_no_regime(settled, space, make_rig, assert_found):
    runs = [space.experiment(point, 100) for point in ([0, 0], [0, 1])]
    settled.add([pd.DataFrame(make_rig(FASTER)(run), pd.Index(run.times, name="t"), ["x", "y"]) for run in runs])
    assert [regime.runs for regime in settled.regimes] == [(0, 1, 2)]
    assert_found(settled.model)
    assert subjects(settled.model) == {"contradicting_recording": ("recording 3", "recording 4")}
    for id in (3, 4):
        settled.exclude(id)
    assert settled.verdict == "settled"


def test_excluding_all_of_a_new_regime_returns_to_the_old_one(settled, make_rig, play, assert_found):
    play(settled, make_rig(FASTER), 2).ask()
    assert len(settled.regimes) == 2
    for id in (3, 4):
        settled.exclude(id)
    assert [regime.runs for regime in settled.regimes] == [(0, 1, 2)]
    assert_found(settled.model)


def test_a_change_too_small_for_one_run_is_found_over_several(make, make_rig, play):
    campaign = play(make(acquisition="fim"), make_rig(noise=0.05), 5)
    play(campaign, make_rig([[-0.36, 2.0], [-2.0, -0.3]], noise=0.05), 6)
    assert campaign.history.p_value[5:].min() > 1e-4
    assert len(campaign.regimes) == 2
    assert campaign.regimes[1].runs[0] in (4, 5, 6)


def test_a_change_within_the_first_batch_is_placed(make, rig, make_rig, play, assert_found):
    campaign = make()
    for experiment in campaign.ask(5):
        campaign.tell(experiment, (rig if experiment.id < 3 else make_rig(FASTER))(experiment))
    assert campaign.held_back == {3: "in doubt", 4: "in doubt"}
    assert [regime.runs for regime in play(campaign, make_rig(FASTER)).regimes] == [(0, 1, 2), (3, 4, 5)]
    assert_found(campaign.model, FASTER)
    assert_found(campaign.regimes[0].model)


def test_a_change_before_the_first_settled_verdict_is_not_blended(play):
    before = asy.systems.cubic_oscillator()
    after = replace(before, equations={**before.equations, "y": f"{before.equations['y']} + 0.03*y**3"})
    campaign = play(asy.Campaign(before.space, before.library, seed=2), before.oracle(2))
    assert campaign.verdict == "undecided"
    play(campaign, after.oracle(2), 6)
    assert len(campaign.regimes) == 2 or campaign.held_back
    assert all(stage.runs[0] > 0 for stage in campaign.stages if stage.model.verdict == "settled")


@pytest.mark.slow
def test_an_outlying_first_run_is_found_once_the_others_settle(make, rig, play, assert_found):
    campaign = play(make(acquisition="fim"), lambda e: rig(e) + 0.3 * np.sin(5 * e.times)[:, None])
    play(campaign, rig, 6)
    assert (campaign.verdict, campaign.held_back) == ("settled", {0: "set aside"})
    assert_found(campaign.model)


def test_a_repeat_that_is_pending_or_failed_is_not_asked_for_again(settled, make_rig, play):
    play(settled, make_rig(FASTER))
    first, second = settled.ask(2)
    settled.fail(first)
    assert None not in (settled.entries[first.id].repeats, settled.entries[second.id].repeats)
    third = settled.ask()
    assert settled.entries[third.id].repeats is None


def test_a_run_that_was_set_aside_is_marked_in_every_plot(settled, rig, play):
    play(settled, lambda experiment: FAULTS["garbage"](rig(experiment)))
    play(settled, rig, 2)
    for draw in (asy.plots.runs, asy.plots.residuals, asy.plots.progress, asy.plots.landscape):
        figure = draw(settled)
        texts = [text.get_text() for text in figure.findobj(Text)]
        assert any("set aside" in text for text in texts), draw.__name__
        pyplot.close(figure)
