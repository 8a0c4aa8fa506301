"""Models as SBML files, against libRoadRunner, and the reactions of files that are read."""

import warnings
from dataclasses import replace

import libsbml
import numpy as np
import pandas as pd
import pytest
import roadrunner
from numpy.testing import assert_allclose

import activesindy as asy
from activesindy.inference.posterior import Posterior

TIMES = np.linspace(0, 3, 13)
ODD = '<b a="1">&amp; $x$ β'
NETWORK = asy.Mechanism.from_reactions(
    {
        "-> H+": "u/(1 + (pi/K)^2)",
        f"2 H+ + E <-> `{ODD}` + E": ("k*[H+]^2*E", f"0.3*`{ODD}`"),
        "H+ -> 0.5 pi": "exp(-k/u)*[H+]/(K + [H+])",
    },
    {"k": (0.1, 10), "K": (0.2, 2)},
    species=["pi"],
    outputs={"total": "pi + `H+`"},
)
SWITCHED = asy.Mechanism(
    {
        "x": "time - k*sign(u)*abs(x)^1.5 + step(t - 1.1)",
        "time": "min(u, 2 + x) - sin(x) - piecewise(1, t < 0.6 or t > 2.1, atan(time)) + log(2 + tanh(x))/sqrt(2)",
    },
    {"k": (0.1, 5)},
    events={"t >= 1.3": {"x": "x + k", "time": "x"}},
)


def model_of(mechanism, inputs=("u",)):
    structure = mechanism.structure(inputs)
    return asy.Model((Posterior.point(structure, structure.fixed),), (), {}, {})


def middles(mechanism):
    return {name: np.sqrt(np.prod(ends)) for name, ends in mechanism.constants.items() if np.ndim(ends)}


def assert_valid_and_alike(model, path, start, controls=None):
    model.to_sbml(path, start, controls)
    document = libsbml.readSBMLFromFile(str(path))
    document.setConsistencyChecks(libsbml.LIBSBML_CAT_UNITS_CONSISTENCY, False)
    document.setConsistencyChecks(libsbml.LIBSBML_CAT_MODELING_PRACTICE, False)
    assert document.checkConsistency() == 0, document.getErrorLog().toString()
    species = document.getModel().species
    assert [each.getName() for each in species] == list(model.states)
    runner, expected = roadrunner.RoadRunner(str(path)), model.simulate(start, TIMES, controls)
    runner.integrator.relative_tolerance = 1e-10
    assert_allclose(
        runner.simulate(times=[*TIMES], selections=[f"[{each.getId()}]" for each in species]), expected, atol=1e-6
    )
    read = asy.Mechanism.from_sbml(path, controls=model.controls)
    assert_allclose(model_of(read, model.controls).simulate({}, TIMES, controls), expected, atol=1e-6)
    return read


def test_a_network_is_written_as_reactions_and_read_back(tmp_path):
    model = model_of(NETWORK)
    read = assert_valid_and_alike(model, tmp_path / "network.xml", [0.2, 1, 0.5, 0], [1.5])
    assert read.states[:3] == ("pi", "H_plus", "E")
    assert list(read.outputs) == ["total"]
    assert [[*each.change.values()] for each in model_of(read).reactions] == [[1], [-2, 1], [-1, 2], [-1, 0.5]]
    assert read.structure(["u"]).nonnegative


def test_other_equations_are_written_as_rate_rules(tmp_path):
    read = assert_valid_and_alike(model_of(SWITCHED), tmp_path / "rules.xml", [-0.5, 1], [0.7])
    assert not read.structure(["u"]).network


def test_fitted_coefficients_become_parameters(tmp_path):
    structure = asy.Library(2).structure(["k1", "t"])
    values = np.random.default_rng(0).uniform(0.1, 0.2, structure.size) * (np.arange(structure.size) % 4 == 1)
    model = asy.Model((Posterior.point(structure, values),), (), {}, {})
    read = assert_valid_and_alike(model, tmp_path / "library.xml", [0.5, -0.2])
    assert [*middles(read).values()] == pytest.approx([*values[values > 0], 1.0][: len(middles(read))])


def test_starts_that_are_not_given_are_the_known_ones_or_the_middle(tmp_path):
    mechanism = asy.Mechanism({"x": "-x", "y": "x", "z": "u"}, starts={"y": "2*x", "z": 0.5})
    replace(model_of(mechanism), tested={"x": (1, 2), "u": (0, 4)}).to_sbml(path := tmp_path / "starts.xml")
    runner = roadrunner.RoadRunner(str(path))
    assert [runner[name] for name in "xyzu"] == [1.5, 3, 0.5, 2]
    assert asy.Mechanism.from_sbml(path).starts["y"] == "2*x"


def test_a_dead_time_is_refused(tmp_path):
    with pytest.raises(ValueError, match="has a dead time"):
        model_of(asy.Mechanism.from_reactions({"-> A": "delay(u, 2)"})).to_sbml(tmp_path / "late.xml")


def transport(path, law, sizes=(4, 0.5)):
    """S outside becomes two of P inside."""
    model = (document := libsbml.SBMLDocument(3, 2)).createModel()
    for id, size in zip("SP", sizes, strict=True):
        (home := model.createCompartment()).initDefaults()
        home.setId(f"home_{id}")
        home.setSize(size)
        (species := model.createSpecies()).initDefaults()
        species.setId(id)
        species.setCompartment(home.getId())
        species.setInitialConcentration(1)
    (reaction := model.createReaction()).setId("uptake")
    reaction.setReversible(True)
    reaction.addReactant(model.getSpecies("S"), 1)
    reaction.addProduct(model.getSpecies("P"), 2)
    reaction.createKineticLaw().setMath(libsbml.parseL3Formula(law))
    path.write_text(libsbml.writeSBMLToString(document))
    return path


@pytest.mark.parametrize("sizes", [(4, 0.5), (3, 3)])
def test_a_files_reactions_keep_their_counts_across_compartments(tmp_path, sizes):
    path = transport(tmp_path / "uptake.xml", "home_S*(0.7*S - 0.1*P^2)", sizes)
    model = asy.Model.from_json(model_of(asy.Mechanism.from_sbml(path), ()).to_json())
    assert [each.change for each in model.reactions] == [{"S": -1, "P": 2}, {"S": 1, "P": -2}]
    expected = roadrunner.RoadRunner(str(path)).simulate(times=[*TIMES], selections=["[S]", "[P]"])
    assert_allclose(model.simulate({}, TIMES), expected, rtol=1e-4)
    read = assert_valid_and_alike(model, tmp_path / "again.xml", [1, 1])
    assert [each.change for each in model_of(read, ()).reactions] == [each.change for each in model.reactions]


def test_a_compartment_may_cancel_from_the_equations(tmp_path):
    path = transport(tmp_path / "one.xml", "home_S*0.7*S")
    path.write_text(path.read_text().replace('compartment="home_P"', 'compartment="home_S"'))
    assert [str(each.law) for each in model_of(asy.Mechanism.from_sbml(path), ()).reactions] == ["0.7*S"]


def test_a_file_whose_species_turn_negative_is_followed(tmp_path):
    mechanism = asy.Mechanism.from_sbml(transport(tmp_path / "signed.xml", "4"))
    with warnings.catch_warnings(action="ignore"):
        assert model_of(mechanism, ()).simulate({}, TIMES)[-1, 0] == pytest.approx(-2)
    assert asy.Simulator(mechanism).solve([1, 1], TIMES)[-1, 0] == pytest.approx(-2)


def test_a_campaign_that_kept_only_a_files_equations_reopens(tmp_path):
    mechanism = asy.Mechanism.from_sbml(transport(tmp_path / "uptake.xml", "S"))
    space = asy.DesignSpace({"S": (0, 1)}, duration=1.0, samples=5)
    asy.Campaign(space, replace(mechanism, scheme=None), path=tmp_path / "earlier.db").ask()
    assert len(asy.Campaign(space, mechanism, path=tmp_path / "earlier.db").entries) == 1


def test_the_search_adds_a_transport_that_a_file_lacks(tmp_path):
    whole = asy.Mechanism.from_sbml(transport(tmp_path / "whole.xml", "2*S - 0.1*P^2"))
    paths = asy.Simulator(whole).solve([[1, 0], [0.2, 6], [0.6, 2]], times := np.linspace(0, 6, 25))
    runs = [
        pd.DataFrame(each, columns=["S", "P"]).assign(t=times) for each in np.random.default_rng(0).normal(paths, 0.01)
    ]
    published = asy.Mechanism.from_sbml(transport(tmp_path / "part.xml", "2*S"), corrections=asy.Reactions())
    _, found = asy.fit(runs, library=published, progress=False).reactions
    assert found.change == {"S": 1, "P": -2}
    assert found.constants["k1"].value == pytest.approx(0.1, rel=0.02)
