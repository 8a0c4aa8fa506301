"""Mechanisms, hidden states and rivals in a campaign's file, exports, plots, report and commands."""

import re
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import activesindy as asy
from activesindy.cli import main
from activesindy.inference.profile_curves import profile
from activesindy.inference.trajectories.replays import banded

FEED = {"a": "u - k*a", "b": "k*a - d*b"}
CHAIN = asy.Mechanism(FEED, {"k": (0.1, 10), "d": (0.05, 2)}, outputs={"y": "b + 1"})
RIVALS = {"=first $^$": CHAIN, "second": replace(CHAIN, equations=FEED | {"b": "k*a - d*b**2"})}
SPACE = asy.DesignSpace({"a": (0, 2), "b": 0.0}, {"u": (0, 1)}, 2, measured=["y"], duration=4.0, samples=17)
RIG = asy.Simulator(CHAIN, constants={"k": 1.5, "d": 0.3}, noise=0.005)
CASES = {
    "rivals": (SPACE, RIVALS),
    "own constants and starts": (
        replace(SPACE, states={"a": (0, 2)}),
        replace(CHAIN, per_run=["k"], starts={"b": (-1, 1)}, corrections=asy.Library(1)),
    ),
    "no reset": (replace(SPACE, reset=False), CHAIN),
    "library": (
        replace(SPACE, measured=["b"]),
        asy.Library(1, ["b/(K + b)"], constants={"K": (0.1, 10)}, fix={"a": {"u": 1.0}}),
    ),
}
TOML = """
[space]
duration = 4.0
samples = 17
measured = ["y"]
states = { a = [0, 2], b = 0 }
controls = { u = [0, 1] }

[mechanism]
equations = { a = "u - k*a", b = "k*a - d*b" }
constants = { k = [0.1, 10], d = [0.05, 2] }
outputs = { y = "b + 1" }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def campaign():
    campaign = asy.Campaign(SPACE, RIVALS, "sobol")
    campaign.run(RIG, budget=3, until=None, progress=False)
    return campaign


@pytest.mark.slow
@pytest.mark.parametrize(("space", "known"), CASES.values(), ids=CASES)
def test_a_campaign_resumes_exactly_and_is_reported(play, space, known):
    def rig():
        simulator = replace(RIG, starts={"b": 0.0})
        return simulator if space.reset else simulator.running()

    whole, oracle = play(asy.Campaign(space, known), rig(), 3), rig()
    asy.Campaign(space, known, path="rig.db")
    for _ in range(3):
        play(asy.Campaign.open("rig.db"), oracle)
    resumed = asy.Campaign(space, known, path="rig.db")
    pd.testing.assert_frame_equal(resumed.history, whole.history, check_exact=True)
    assert resumed.model.to_json() == whole.model.to_json()
    resumed.model.save("model.json")
    assert repr(asy.Model.load("model.json")) == repr(whole.model)
    asy.write_report(resumed, "report.html")
    assert whole.model._repr_html_() in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("k*a - d*b", "k*a - d*c", "uses c"),
        ("[0.1, 10]", "[10, 0.1]", "reversed"),
        ("k = ", "spare = 1, k = ", "constant spare"),
        ('["y"]', '["z"]', "z is measured"),
        (", b = 0 }", " }", "where b begins"),
        ("outputs", "output", "no setting 'output'"),
        ("[mechanism]", "[library]\n[mechanism]", "in one way"),
    ],
)
def test_bad_input_is_refused_before_any_file_is_made(old, new, message, capsys):
    Path("rig.toml").write_text(TOML.replace(old, new))
    assert main(["init", "rig.toml"]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["rig.toml"]


def test_the_shell_runs_a_mechanism_and_fits_its_export(capsys):
    Path("rig.toml").write_text(TOML)
    assert main(["init", "rig.toml"]) == 0
    for id in range(2):
        assert main(["ask", "rig.toml"]) == 0
        sheet = pd.read_csv(name := f"rig-{id}-readings.csv")
        assert list(sheet) == ["t", "y"]
        sheet.assign(y=RIG(asy.Campaign.open("rig.db").pending[0])).to_csv(name, index=False)
        assert main(["tell", "rig.toml", str(id), name]) == 0
    assert main(["status", "rig.toml"]) == 0
    printed = capsys.readouterr().out
    assert "Expect    y between" in printed
    assert "Is this the file" not in printed
    (campaign := asy.Campaign.open("rig.db")).export("data")
    assert main(["fit", "data/readings.csv", "--equations", "rig.toml", "--controls", "u", "--save", "m.json"]) == 0
    pd.testing.assert_frame_equal(asy.Model.load("m.json").constants, campaign.model.constants, rtol=2e-3)


def test_init_names_what_no_experiment_could_determine(capsys):
    twice = TOML.replace("d*b", "d*e*b").replace("k = ", "e = [1, 2], k = ")
    Path("rig.toml").write_text(TOML.replace("mechanism", "rivals.plain") + "[rivals.other]" + twice.split("ism]")[1])
    assert main(["init", "rig.toml"]) == 0
    assert "Note: other: Only a combination of e, d" in capsys.readouterr().out


def test_an_export_keeps_the_hidden_starts_and_can_be_added_again(campaign):
    campaign.export("data")
    constants = pd.read_csv("data/constants.csv", index_col="constant")
    pd.testing.assert_frame_equal(constants, campaign.model.constants)
    assert pd.read_csv("data/probabilities.csv").rival.tolist() == ["'=first $^$", "second"]
    again = asy.Campaign(SPACE, CHAIN)
    again.add("data/readings.csv")
    pd.testing.assert_frame_equal(again.model.constants, constants, rtol=2e-3)
    assert again.model.score("data/readings.csv").rmse_over_noise["y"] == pytest.approx(1, abs=0.1)
    again.export("data")
    assert len(pd.read_csv("data/probabilities.csv")) == 1


def test_the_band_of_a_hidden_state_is_its_posterior():
    """With x' = v and an unknown constant v, that is the error of a straight line's slope."""
    space = asy.DesignSpace({"x": 0.0, "v": 1.0}, measured=["x"], duration=1.0, samples=41)
    campaign = asy.Campaign(space, asy.Mechanism({"x": "v", "v": "0"}))
    times = np.linspace(0, 1, 41)
    campaign.add(pd.DataFrame({"t": times, "x": np.random.default_rng(0).normal(times, 0.01)}))
    rng = np.random.default_rng(0)
    bands = [banded(campaign.fit, 0, times, rng) for _ in range(8)]
    expected = 1.96 * campaign.model.noise["x"] / np.sqrt(41 * times.var())
    assert np.mean([(band.high - band.median)[:, 1] for band in bands]) == pytest.approx(expected, rel=0.15)


def test_a_mechanism_with_nothing_to_fit_is_checked_and_reported():
    campaign = asy.Campaign(SPACE, replace(CHAIN, constants=RIG.constants))
    assert campaign.run(RIG, budget=2, progress=False).noise["y"] == pytest.approx(0.005, rel=0.3)
    asy.write_report(campaign, "report.html")
    assert "y=b+1" in unescape(re.sub("<.*?>", "", Path("report.html").read_text("utf-8")))


def test_a_profile_crosses_its_threshold_at_the_ends_of_the_interval(campaign):
    column = np.flatnonzero(campaign.model.structure.is_constant)[0]
    curve = profile(campaign.fit.solutions[0], column)
    assert np.interp(campaign.model.constants.loc["k"], *curve) == pytest.approx([0, 3.84, 3.84], abs=0.4)


def test_the_plots_show_sensors_hidden_states_constants_and_rivals(campaign):
    rows = [panel.get_ylabel() for panel in asy.plots.runs(campaign).axes[::3]]
    assert rows[:3] == ["$y$", "$a$ (hidden)", "$b$ (hidden)"]
    errors = np.concatenate([line.get_ydata() for line in asy.plots.residuals(campaign).axes[0].lines])
    assert np.nanstd(errors) == pytest.approx(1, abs=0.1)
    figures = [
        asy.plots.constants(campaign.model),
        asy.plots.probabilities(campaign.model),
        asy.plots.coefficients(campaign.model),
        asy.plots.profiles(campaign.model, campaign.readings.reset_index(), "d"),
    ]
    for figure in figures:
        figure.canvas.draw()
    assert [panel.get_xlabel() for panel in figures[-1].axes] == ["$d$"]
    with pytest.raises(TypeError, match="pass them too"):
        asy.plots.profiles(campaign.model)
