"""`activesindy fit`, from files to a printed and saved model."""

import argparse

import numpy as np
import pandas as pd
import pytest

import activesindy as asy
from activesindy.cli import fit


def command(*words):
    parser = argparse.ArgumentParser()
    fit.register(parser.add_subparsers())
    arguments = parser.parse_args(["fit", *map(str, words)])
    arguments.run(arguments)


def coefficients(path):
    return {(row.state, row.term): row.coefficient for row in asy.Model.load(path).summary().itertuples()}


def lag(seed):
    """x' = -2x + 3u, each input held until the next row."""
    rng = np.random.default_rng(seed)
    inputs, states, decay = rng.uniform(-1, 1, 80), [0.0], np.exp(-0.2)
    for held in inputs[:-1]:
        states.append(decay * states[-1] + 1.5 * (1 - decay) * held)
    return pd.DataFrame({"age": np.arange(80) / 10, "x (mm)": states + rng.normal(0, 0.002, 80), "u": inputs})


def test_files_of_several_formats_give_one_model(tmp_path, capsys):
    lag(0).to_csv(tmp_path / "a.csv", sep=";", decimal=",", encoding="utf-16")
    lag(1).to_excel(tmp_path / "b.xlsx")
    lag(2).to_parquet(tmp_path / "c.parquet")
    files = sorted(tmp_path.iterdir())
    command(*files, "--time", "age", "--controls", "u", "--degree", 2, "--save", tmp_path / "model.json")
    assert coefficients(tmp_path / "model.json") == pytest.approx({("x", "x"): -2, ("x", "u"): 3}, rel=0.01)
    printed = capsys.readouterr().out
    assert str(asy.Model.load(tmp_path / "model.json")) in printed
    assert "inclusion" in printed


def test_run_labels_and_extra_terms_reach_the_fit(tmp_path):
    times = np.linspace(0, 4, 60)
    noise = np.random.default_rng(0).normal(0, 0.001, (2, 60))
    # The solution of x' = -sin(x).
    runs = [
        pd.DataFrame({"t": times, "dish": dish, "x": 2 * np.arctan(np.tan(start / 2) * np.exp(-times)) + noise[dish]})
        for dish, start in enumerate([3.0, -2.5])
    ]
    pd.concat(runs).sort_values("t").to_csv(tmp_path / "log.csv", index=False)
    saved = tmp_path / "model.json"
    command(tmp_path / "log.csv", "--run", "dish", "--degree", 1, "--extra", "sin(x)", "--save", saved)
    assert coefficients(saved) == pytest.approx({("x", "sin(x)"): -1}, rel=0.01)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("age,x\n0,1.5\n1,2.5\n", "--time NAME"),
        ("t;x\n1;1,234\n2;2,345\n", r"--decimal '\.' or --decimal ','"),
        ("date,x\n01/02/2024,1.5\n01/03/2024,2.5\n", "--dayfirst or --no-dayfirst"),
        ("t,jar,x\n" + "".join(f"{t},{'ab'[t % 2]},{t % 2 * 50 + t / 2}\n" for t in range(20)), "--sensor 'jar'"),
        ("TIME,AMT,DV\n0,100,0\n1,0,2.5\n2,0,1.5\n", "--rename 'AMT=x_dose'"),
    ],
)
def test_errors_recommend_options_of_the_command(tmp_path, text, advice):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(ValueError, match=advice):
        command(tmp_path / "log.csv")


def test_a_long_table_with_other_names(tmp_path):
    lag(0).melt("age", var_name="what", value_name="size").to_csv(log := tmp_path / "log.csv", index=False)
    layout = ["--sensor", "what", "--value", "size", "--rename", "age=t", "x=z"]
    command(log, *layout, "--controls", "u", "--degree", 1, "--save", saved := tmp_path / "model.json")
    assert coefficients(saved) == pytest.approx({("z", "z"): -2, ("z", "u"): 3}, rel=0.02)


def test_saving_replaces_a_file_only_on_request_and_a_recording_never(tmp_path):
    log, saved = tmp_path / "log.csv", tmp_path / "model.json"
    lag(0).to_csv(log)
    saved.write_text("earlier")
    options = [log, "--time", "age", "--controls", "u", "--degree", 2, "--save"]
    with pytest.raises(ValueError, match="--overwrite"):
        command(*options, saved)
    with pytest.raises(ValueError, match="one of the recordings"):
        command(*options, log, "--overwrite")
    with pytest.raises(ValueError, match="no folder"):
        command(*options, tmp_path / "absent" / "model.json")
    assert saved.read_text() == "earlier"
    command(*options, saved, "--overwrite")
    assert ("x", "u") in coefficients(saved)


@pytest.mark.parametrize(
    ("words", "stated"),
    [
        ("0.002", asy.Noise(0.002, 0)),
        ("x=1%", asy.Noise(relative=0.01)),
        ("x=2e-3+0.1%", asy.Noise(0.002, 0.001)),
        ("x=x_sd", "x_sd"),
    ],
)
def test_stated_noise_reaches_the_fit(tmp_path, words, stated):
    lag(0).assign(x_sd=0.002).to_csv(path := tmp_path / "a.csv", index=False)
    command(path, "--time", "age", "--controls", "u", "--degree", 1, "--noise", words, "--save", tmp_path / "m.json")
    assert asy.Model.load(tmp_path / "m.json").structure.noise.stated == (("x", stated),)


def test_the_noise_of_a_description_reaches_the_fit(tmp_path):
    lag(0).to_csv(path := tmp_path / "a.csv", index=False)
    (toml := tmp_path / "rig.toml").write_text("[library]\ndegree = 1\n[noise]\nx = { absolute = 0.002 }\n")
    command(path, "--time", "age", "--controls", "u", "--equations", toml, "--save", tmp_path / "m.json")
    assert asy.Model.load(tmp_path / "m.json").structure.noise.stated == (("x", asy.Noise(0.002)),)


def test_a_guess_and_a_time_limit_reach_the_search(tmp_path, capsys):
    lag(0).to_csv(log := tmp_path / "log.csv", index=False)
    (rig := tmp_path / "rig.toml").write_text('[mechanism]\nequations = {x = "3*u - k*x"}\nconstants = {k = [0.1, 10]}')
    words = log, "--time", "age", "--controls", "u", "--equations", rig

    command(*words, "--guess", "k=2", "--time-limit", 1e-9, "--seed", 1)

    assert "The time limit ended the search" in capsys.readouterr().out
    with pytest.raises(ValueError, match="The guess for k must be a number from"):
        command(*words, "--guess", "k=20")
    with pytest.raises(SystemExit):
        command(*words, "--guess", "k")
