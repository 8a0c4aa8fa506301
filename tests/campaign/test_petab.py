"""Campaigns that begin with a PEtab problem."""

import shutil

import numpy as np
import pytest
from scipy.linalg import expm

import activesindy as asy
from activesindy.cli import main

TIMES = [0, 1, 2, 5, 10, 20, 40]


def space(states=(), **options):
    settings = {"controls": {"ligand": (0, 100)}, "measured": ["phospho", "surface"], "duration": 40, "samples": TIMES}
    return asy.DesignSpace(dict(states), **settings | options)


def exact(experiment):
    """R + Rp and 40 Rp, from the steady state without ligand and any start of R."""

    def rates(ligand):
        on = 0.01 + 0.8 * ligand / (2 + ligand)
        return np.array([[-on, 0, 0.05], [on, -0.2, 0], [0, 0.2, -0.05]])

    start = expm(1e5 * rates(0))[:, 0]
    start[: len(experiment.start)] = experiment.start
    path = np.array([expm(time * rates(experiment.levels[0, 0])) @ start for time in experiment.times])
    return np.column_stack([40 * path[:, 1], path[:, 0] + path[:, 1]])


def cells(experiment):
    readings, noise = exact(experiment), np.random.default_rng(1 + experiment.id).standard_normal((len(TIMES), 2))
    return np.column_stack([readings[:, 0] * np.exp(0.1 * noise[:, 0]), readings[:, 1] + 0.03 * noise[:, 1]])


def test_it_designs_from_the_measurements_and_reopens_without_the_files(receptor, tmp_path):
    problem = asy.PEtab(receptor())
    campaign, twin = asy.Campaign(space(), problem, path=tmp_path / "cells.db"), asy.Campaign(space(), problem)
    before = campaign.model.constants
    assert before.high["K"] / before.low["K"] > 100
    experiment = campaign.ask()
    assert experiment.levels[0, 0] < 5  # Both measured doses are far above K.

    shutil.rmtree(receptor().parent)
    reopened = asy.Campaign.open(tmp_path / "cells.db")
    for each in (reopened, twin):
        each.tell(experiment if each is reopened else twin.ask(), cells(experiment))
    after = reopened.model.constants
    assert after.equals(twin.model.constants)
    assert 1 < after.low["K"] < 2 < after.high["K"] < 4
    assert reopened.history.surprise[0] < 4
    assert asy.Campaign(space(), problem, path=tmp_path / "cells.db").history.status.tolist() == ["done"]


@pytest.mark.slow
def test_a_run_ends_settled_and_has_a_report(receptor, tmp_path):
    campaign = asy.Campaign(space(), asy.PEtab(receptor()))
    asy.write_report(campaign, tmp_path / "before.html")
    assert campaign.run(cells, budget=4).verdict == "settled"
    asy.write_report(campaign, tmp_path / "after.html")
    campaign.export(tmp_path / "export")
    assert "the PEtab problem in model.xml, parameters.tsv" in (tmp_path / "before.html").read_text("utf-8")


def test_the_space_may_set_a_state_after_pre_equilibration(receptor):
    campaign = asy.Campaign(space({"R": (2, 3)}, controls={}), asy.PEtab(receptor()))
    experiment = campaign.ask()
    assert dict(campaign.space.controls) == {"ligand": 30}
    np.testing.assert_allclose(experiment.expected.median, exact(experiment), rtol=0.2)
    campaign.tell(experiment, cells(experiment))
    assert campaign.history.surprise[0] < 4


@pytest.mark.parametrize("measured", ["surface", "R"])
def test_the_space_may_set_a_state_whose_start_the_problem_estimates(receptor, measured):
    path = receptor(
        conditions=("ligand", "ligand\tR", "\t0\n", "\t0\ttotal\n", "\t30", "\t30\ttotal", "\t100", "\t100\ttotal"),
        parameters=("gain\t", "total\tlin\t0.1\t2\t\t1\ngain\t"),
        measurements=(
            "starved",
            "",
            "phospho\t\thigh\t0\t",
            "phospho\t\thigh\t0.06\t",
            "phospho\t\tsaturating\t0\t",
            "phospho\t\tsaturating\t0.06\t",
        ),
    )
    campaign = asy.Campaign(space({"R": 5}, measured=[measured]), asy.PEtab(path))
    experiment, total = campaign.ask(), campaign.model.constants.value["total"]
    assert experiment.expected.median[0] == pytest.approx([5])
    campaign.tell(experiment, np.random.default_rng(0).normal(experiment.expected.median, 0.03))
    assert campaign.model.constants.value["total"] == pytest.approx(total, abs=0.05)
    assert campaign.model.noise[measured] < 0.1


def test_an_input_that_the_space_sets_replaces_a_parameter_in_its_column(receptor):
    problem = asy.PEtab(receptor(conditions=("\t30", "\tK")))
    assert dict(asy.Campaign(space(), problem).space.controls) == {"ligand": (0, 100), "ligand=K": 0}
    assert dict(asy.Campaign(space(controls={}), problem).space.controls) == {"ligand": 0, "ligand=K": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"controls": {"dose": (0, 1)}}, "names dose, but the problem's inputs are ligand"),
        ({"measured": ["total"]}, "names total, but the problem's observables"),
        ({"states": {"Q": 1}}, "names Q, but the problem's states"),
        ({"reset": False}, "leave reset=False out"),
    ],
)
def test_a_space_that_does_not_suit_the_problem_is_refused(receptor, options, message):
    with pytest.raises(ValueError, match=message):
        asy.Campaign(space(**options), asy.PEtab(receptor()))


def test_a_changed_table_is_named_on_resuming(receptor, tmp_path):
    asy.Campaign(space(), asy.PEtab(receptor()), path=tmp_path / "cells.db")
    with pytest.raises(ValueError, match=r"condition_files\.conditions\.tsv differs\. "):
        asy.Campaign(space(), asy.PEtab(receptor(conditions=("30", "20"))), path=tmp_path / "cells.db")


def test_the_shell_fits_a_problem_and_asks_for_the_next_experiment(receptor, tmp_path, capsys):
    main(["fit", str(receptor())])
    assert "sd_phospho = 0." in capsys.readouterr().out
    description = tmp_path / "cells.toml"
    description.write_text(
        'petab = "receptor/problem.yaml"\n[space]\nstates = {}\ncontrols = { ligand = [0, 100] }\n'
        f'measured = ["phospho"]\nduration = 40\nsamples = {TIMES}\n'
    )
    main(["init", str(description)])
    main(["ask", str(description)])
    assert "Expect    phospho between" in capsys.readouterr().out
