"""Reaction networks from the shell."""

import numpy as np
import pandas as pd
import pytest

import activesindy as asy
from activesindy.cli import description, main

SPACE = "[space]\nduration = 5.0\nsamples = 11\nstates = { A = [0.0, 2.0], B = [0.0, 1.0] }\n"
STATED = '[mechanism]\nreactions = { "A <-> B" = ["k*A", "0.1*B"] }\nconstants = { k = [0.01, 10] }\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left = np.outer([1, 2], np.exp(-0.5 * (times := np.linspace(0, 6, 25))))
    readings = np.random.default_rng(0).normal(np.stack([left, 2.5 - left], axis=-1), 0.01)
    runs = (pd.DataFrame(each, columns=["A", "B"]).assign(t=times, run=run) for run, each in enumerate(readings))
    pd.concat(runs).to_csv("runs.csv", index=False)


def test_fit_finds_reactions_and_writes_them(tmp_path, capsys):
    assert not main(["fit", "runs.csv", "--reactions", "--sbml", "found.xml", "--graph", "found.svg"])
    assert capsys.readouterr().out.startswith("1. A -> B   at k1*A")
    assert asy.Mechanism.from_sbml("found.xml").equations == {"A": "-A*k1", "B": "A*k1"}
    assert "<svg" in (tmp_path / "found.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--reactions", "--degree", "2"], "leave --degree"),
        (["--graph", "found.png"], "add --reactions"),
        (["--reactions", "--graph", "found.txt"], "takes a .png"),
        (["--save", "found", "--sbml", "found"], "another of this command's files"),
        (["--sbml", "runs.csv", "--overwrite"], "one of the recordings"),
    ],
)
def test_options_that_clash_are_refused_before_the_fit(options, message, capsys):
    assert main(["fit", "runs.csv", *options])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[reactions]\nknown = ["A -> B"]\n', asy.Reactions(["A -> B"])),
        (
            f'{STATED}conserved = ["A + B"]\n[mechanism.corrections.reactions]\nmass_action = true\n',
            asy.Mechanism.from_reactions(
                {"A <-> B": ("k*A", "0.1*B")},
                {"k": (0.01, 10)},
                corrections=asy.Reactions(conserved=["A + B"], mass_action=True),
            ),
        ),
    ],
)
def test_a_description_states_reactions(tmp_path, text, expected):
    (path := tmp_path / "rig.toml").write_text(SPACE + text)
    assert description.create(path).settings.library == description.reopen(path).settings.library == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [(STATED + "start = { A = 1 }", "no setting 'start'"), (STATED.replace("<->", "="), "reaction 'A = B'")],
)
def test_a_slip_in_a_description_is_named(tmp_path, text, message):
    (path := tmp_path / "rig.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        description.equations(path)


def test_a_campaigns_model_is_written_as_sbml_without_loss(tmp_path, capsys):
    (tmp_path / "rig.toml").write_text(SPACE + STATED.replace("0.1*B", "0"))
    for words in (["init"], ["add", "runs.csv"], ["report", "--sbml", "rig.xml"]):
        assert not main([words[0], "rig.toml", *words[1:]])
    assert np.prod(asy.Mechanism.from_sbml("rig.xml").constants["k"]) == pytest.approx(0.25, rel=0.05)
    assert main(["report", "rig.toml", "--sbml", "rig.xml"])
    assert "--overwrite" in capsys.readouterr().err
