"""Each study shows its main finding in its quick mode. A study's `main` returns its table, and its test bears its name.

A quick mode has a seed or two, so the bounds are loose. The manual's results have the figures.
"""

import sys
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from activesindy.acquisition import ACQUISITIONS

ROOT = Path(__file__).parents[1]
STUDIES = {path.stem: f"experiments.{path.parent.name}.{path.stem}" for path in ROOT.glob("experiments/*/*.py")}


@pytest.fixture
def quick(tmp_path, monkeypatch):
    def run(name):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(ROOT)
        monkeypatch.setattr(sys, "argv", [name, "--quick"])
        found = import_module(STUDIES[name]).main()
        assert len(found), "Whatever is said of all rows would hold of an empty table."
        return found

    yield run
    plt.close("all")


def test_adaptive_sampling_solves_what_as_many_first_samples_cannot(quick):
    table = quick("adaptive_sampling").set_index("method")
    assert (table.samples <= table.of / 4).all()
    assert table.error["adaptive"] < 0.05 < table.error["first"]


def test_bagging_beats_one_resample_and_leaves_the_information_as_it_was(quick):
    medians = quick("bagging").median()
    assert medians["bagged"] < medians["one resample"]
    assert medians["mean FIM's distance from the plain one, %"] < 5


def test_benchmark_solves_a_system_with_designs_that_are_worth_more_than_random_ones(quick):
    table = quick("benchmark").set_index("player")
    assert table.solved["fim"]
    assert table.bound["fim"] < table.bound["random"]


def test_dead_times_are_found_only_where_they_are(quick):
    table = quick("dead_times")
    assert (table["dead time found"] == (table.case != "plain")).all()
    assert table["error in the pole"].abs().max() < 0.03


def test_calibration_holds_for_whole_models_and_for_terms(quick):
    table = quick("calibration")
    likely = table.query("of == 'models' and 0.8 <= stated <= 0.95").true
    assert len(likely) > 50
    assert 0.75 <= likely.mean() <= 0.98
    terms = table.query("of == 'terms'")
    assert terms.true[terms.stated > 0.95].mean() > 0.95
    # The number of unlikely terms that are true has about a Poisson distribution.
    found, expected = terms[terms.stated < 0.5][["true", "stated"]].sum()
    assert abs(found - expected) < 3 * expected**0.5


def test_choices_of_the_duration_narrow_the_intervals(quick):
    intervals = quick("choices").interval
    assert intervals["free"].mean() < intervals["fixed"].mean()


def test_features_of_the_shell_leave_pytorch_unloaded(quick):
    loads = quick("features").xs(1, level="size").PyTorch.dropna()
    assert loads.pop("import botorch")
    assert len(loads) == 3
    assert not loads.any()


def test_compare_acquisitions_finds_a_designed_experiment_worth_more_than_a_random_one(quick):
    worth = quick("compare_acquisitions").worth
    assert set(worth.index) == set(ACQUISITIONS)
    assert worth["fim"] > 1.2


def test_fim_metrics_find_a_designed_experiment_worth_more_than_a_random_one(quick):
    assert quick("fim_metrics").worth["fim"] > 1.2


def test_designed_inputs_hold_more_information_than_a_multisine(quick):
    widths = quick("designed_inputs").pivot_table("interval", "start", "input")
    assert (widths.designed < widths.multisine).all()


def test_designed_times_pay_where_a_run_has_a_fast_and_a_slow_part(quick):
    bounds = quick("designed_times").set_index("times").error_bound
    assert bounds["designed"] < 0.9 * bounds["even"]


def test_early_data_beat_later_segments_with_either_fitter(quick):
    losses = quick("early_data").pivot_table("loss", "fitter", "choice")
    assert (losses["first"] < losses["later segments"]).all()
    assert (losses.loc["fit"] < losses.loc["STLSQ"]).all()


def test_entropy_search_beats_as_many_sobol_points_on_a_stiff_gain(quick):
    shares = quick("entropy_search").loc["stiff"]
    assert min(shares[20]["PES"], shares[20]["NES"]) > shares[20]["Sobol points"]


def test_field_design_by_entropy_search_beats_as_many_random_tries(quick):
    gains = quick("field_design").set_index("way").gain
    assert gains["PES"] > gains["best of as many at random"]


def test_field_noise_of_a_tenth_harms_the_fit_less_than_pysindy(quick):
    errors = quick("field_noise").set_index("method").error
    assert errors["fit_field"] < min(0.05, errors["PySINDy"])


def test_forms_outside_the_library_are_found(quick):
    ours = quick("forms").query("method == 'activesindy'")
    assert not ours.empty
    assert ours[["form", "within 2%"]].all(axis=None)


def test_hidden_states_of_a_board_are_learnt_and_a_wrong_model_is_not_settled(quick):
    found = quick("hidden_states")
    assert found["board"].read.median() < 0.5
    wrong = found["lorenz"].query("not exact")
    assert not wrong.empty, "One experiment is meant to be too few."
    assert "settled" not in set(wrong.verdict)


def test_plants_predicts_a_board_from_its_heaters_and_sensors_alone(quick):
    assert quick("plants").error.max() < 0.3


def test_information_along_a_run_peaks_early_only_where_the_run_shrinks(quick):
    early = quick("information_along")["peak early"]
    assert early["Van der Pol, outside"] == 1
    assert early["Van der Pol, inside"] == 0


def test_information_maps_foresee_the_starts_with_a_high_loss(quick):
    table = quick("information_maps")
    assert table.log_determinant.corr(table.l2_loss, method="spearman") < -0.2


def test_kills_lose_and_repeat_no_result(quick):
    totals = quick("kills").sum(numeric_only=True)
    assert totals.kills == 3
    assert totals.lost == totals.doubled == totals.crashed == 0


def test_mechanism_fits_reach_the_best_optimum_without_a_first_guess(quick):
    assert quick("mechanism_fits").reached.all()


def test_reaction_networks_are_found_in_a_few_experiments(quick):
    last = quick("reaction_networks").dropna()
    assert (last.error < 2).all()
    assert last.f1.max() == 1


def test_rival_laws_are_told_apart_sooner_by_design_than_by_chance(quick):
    table = quick("rival_laws")
    assert table.reached["fim"] == 1
    assert table.experiments["fim"] < table.experiments["random"]


def test_robust_search_backs_off_from_a_separatrix_where_the_plain_gain_does_not(quick):
    shares = quick("robust_search").iloc[0]
    assert min(shares["nes"], shares["fim"]) > max(shares["plain fim"], 0.95)


def test_safe_limits_are_kept_only_when_stated(quick):
    excess = quick("safe_limits").groupby("stated").excess.max()
    assert excess[True] < 0 < excess[False]


def test_spiral_or_noise_suffices_for_fit_field_though_noise_holds_more_information(quick):
    table = quick("spiral_or_noise").set_index("start")
    assert table["log det"]["noisy"] > table["log det"]["spiral"]
    assert np.isfinite(table["fit_field: error"]).all()


def test_unseen_drag_is_found_and_settled(quick):
    assert quick("unseen")["settled right"].all()


def test_verdicts_allow_for_a_drift_and_leave_feedback_open(quick):
    table = quick("verdicts")
    assert table["settled right"].to_dict() == {"drifting_sensor": 1, "feedback": 0}
    assert not table["settled wrong"].any()


def test_published_fits_of_two_seeds_finish_at_one_optimum(quick):
    table = quick("published_fits")
    assert table.finished.all()
    assert (table.gap.abs() < 0.1).all()


def test_relearning_tells_a_change_from_a_bad_run_and_beats_one_fit_of_all(quick):
    table = quick("relearning").set_index("event")
    assert table.said_changed.to_dict() == {"change": True, "bad run": False, "nothing": False}
    assert table.right.all()
    assert not table.baseline_right["change"]


def test_scaling_of_memory_is_no_worse_than_linear_in_the_samples(quick):
    table = quick("scaling")
    assert table.exact.all()
    assert table["peak MB"].iloc[1] < 12 * table["peak MB"].iloc[0]


def test_stream_endurance_raises_no_false_alarm(quick):
    assert not quick("stream_endurance")["false alarms"].any()


@pytest.mark.parametrize("name", ["stream_oscillator", "stream_waves"])
def test_stream_oscillator_and_stream_waves_find_the_change_and_both_sides_of_it(quick, name):
    table = quick(name).set_index("method")
    assert table.missed["information"] == table["false alarms"]["information"] == 0
    errors = table[["error before", "error after"]].max(axis=1)
    assert errors["information"] < 0.1 < errors.drop("information").min()


def test_stream_seasons_are_found_and_have_the_true_terms(quick):
    table = quick("stream_seasons").set_index("method")
    assert table["switches found"]["information"] == 3
    assert table["days with the true terms"].idxmax() == "information"


def test_stream_switching_of_speed_is_found_and_beats_one_batch(quick):
    table = quick("stream_switching").query("plane == 'same'").set_index("method")
    assert table.found["information"] == 1
    assert table.error["information"] < table.error["one batch"]


def test_every_study_has_a_finding():
    assert not [study for study in STUDIES if not any(f"_{study}_" in test for test in globals())]


@pytest.mark.parametrize("study", sorted(STUDIES.values()))
def test_a_study_lies_in_the_folder_of_the_page_that_gives_its_command(study):
    pages = ROOT.glob(f"docs/**/{study.split('.')[1]}.md")
    assert any(f"python -m {study}" in page.read_text() for page in pages)
