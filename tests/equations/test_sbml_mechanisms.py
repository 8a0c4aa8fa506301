"""SBML files as mechanisms, against libRoadRunner."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import libsbml
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import activesindy as asy

DIMER = Path(__file__).parents[1] / "oracles" / "models" / "dimer.xml"
MATH = '<math xmlns="http://www.w3.org/1998/Math/MathML">{}</math>'.format
TIME = '<csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time">clock</csymbol>'
LAW = "<apply><ci>hill</ci><ci>S</ci><ci>K</ci></apply>"
FLAGS = 'boundaryCondition="false" constant="false"'
PACKAGE = 'xmlns:{0}="http://www.sbml.org/sbml/level3/version1/{1}/version1" {0}:required="true"'
ENZYME = f"""<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level3/version1/core" level="3" version="1"><model id="enzyme">
<listOfFunctionDefinitions><functionDefinition id="hill">{
    MATH('''<lambda><bvar><ci>K</ci></bvar><bvar><ci>S</ci></bvar>
  <apply><divide/><apply><power/><ci>K</ci><cn type="rational">3<sep/>2</cn></apply>
  <apply><plus/><ci>K</ci><ci>S</ci></apply></apply></lambda>''')
}</functionDefinition></listOfFunctionDefinitions>
<listOfCompartments>
  <compartment id="out" size="4" constant="true"/><compartment id="in" size="0.5" constant="true"/>
</listOfCompartments>
<listOfSpecies>
  <species id="S" compartment="out" initialAmount="8" hasOnlySubstanceUnits="true" {FLAGS}/>
  <species id="E" compartment="in" hasOnlySubstanceUnits="false" {FLAGS}/>
</listOfSpecies>
<listOfParameters>
  <parameter id="K" value="9" constant="true"/><parameter id="lambda" value="-0.3" constant="true"/>
  <parameter id="heat" value="1" constant="false"/><parameter id="flux" constant="false"/>
</listOfParameters>
<listOfInitialAssignments>
  <initialAssignment symbol="E">{MATH("<apply><divide/><ci>S</ci><ci>K</ci></apply>")}</initialAssignment>
</listOfInitialAssignments>
<listOfRules>
  <assignmentRule variable="flux">{MATH("<apply><log/><ci>uptake</ci></apply>")}</assignmentRule>
  <rateRule variable="heat">{
    MATH(f'''<apply><minus/><apply><times/><ci>lambda</ci><apply><sin/>{TIME}</apply></apply>
    <apply><root/><degree><cn>3</cn></degree><apply><times/><cn type="e-notation">2<sep/>-2</cn><ci>E</ci></apply>
    </apply></apply>''')
}</rateRule>
</listOfRules>
<listOfReactions><reaction id="uptake" reversible="false">
  <listOfReactants><speciesReference species="S" stoichiometry="1" constant="true"/></listOfReactants>
  <listOfProducts><speciesReference species="E" stoichiometry="2.5" constant="true"/></listOfProducts>
  <kineticLaw>{MATH(LAW)}<listOfLocalParameters><localParameter id="K" value="2"/></listOfLocalParameters></kineticLaw>
</reaction></listOfReactions>
</model></sbml>"""


def simulator(mechanism, controls=()):
    """With each constant in the middle of its range, where the file has it."""
    ranges = {name: known for name, known in mechanism.constants.items() if isinstance(known, tuple)}
    middles = {name: np.sign(low) * np.sqrt(low * high) for name, (low, high) in ranges.items()}
    return asy.Simulator(mechanism, controls, constants=middles)


def test_it_moves_as_libroadrunner_says(tmp_path):
    (path := tmp_path / "enzyme.xml").write_text(ENZYME)
    mechanism = asy.Mechanism.from_sbml(path)
    assert mechanism.constants["uptake_K"] == pytest.approx((0.02, 200))
    assert mechanism.constants["lambda"] == pytest.approx((-30, -0.003))
    space = asy.DesignSpace({"heat": 0.5}, measured=["S", "E", "heat", "flux"], duration=2.0, samples=9)
    run = space.experiment([])
    assert_allclose(simulator(mechanism)(run), asy.oracles.SBML(path)(run), rtol=1e-5, atol=1e-7)


def test_a_campaign_finds_the_files_own_parameters():
    mechanism = asy.Mechanism.from_sbml(DIMER, {"k1": (0.01, 10), "k2": 0.5}, controls=["feed"])
    assert mechanism.constants == {"k1": (0.01, 10), "k2": 0.5, "k3": pytest.approx((0.003, 30))}
    space = asy.DesignSpace({"A": (0, 3)}, {"feed": (0, 2)}, measured=["total"], duration=4.0, samples=21)
    rig = asy.oracles.Noisy(asy.oracles.SBML(DIMER), noise=0.005)
    model = asy.Campaign(space, mechanism, "sobol").run(rig, budget=3, progress=False)
    assert model.constants.value.to_dict() == pytest.approx({"k1": 0.6, "k3": 0.3}, rel=0.05)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</model>", '<listOfEvents><event id="dose"/></listOfEvents></model>', "the event 'dose'"),
        ("</listOfRules>", "<algebraicRule/></listOfRules>", "an algebraic rule"),
        ('variable="heat"', 'variable="in"', "the compartment 'in'"),
        ('reversible="false"', 'reversible="false" fast="1"', "the fast reaction 'uptake'"),
        ('<model id="enzyme"', '<model id="enzyme" conversionFactor="K"', "a conversion factor on 'enzyme'"),
        (LAW, "<cn>INF</cn>", "Line .* valid double"),
        (LAW, "<infinity/>", "not finite in 'uptake'"),
        (LAW, "<apply><divide/><ci>S</ci></apply>", "incomplete"),
        (' value="9"', ' value="INF"', "no value for K that is finite"),
        (' value="9"', ' value="nine"', "Line .*value"),
        ("listOfRules", "listOfLaws", "Line .*listOfLaws"),
        (' symbol="E"', ' symbol="S"', "start of S depends on itself"),
        (LAW, "<apply><floor/><ci>S</ci></apply>", "'floor' in 'uptake'"),
        (LAW, f"<apply>{TIME.replace('time', 'delay')}<ci>S</ci><cn>1</cn></apply>", "'delay' in 'uptake'"),
        (LAW, "<ci>flux</ci>", "circular"),
        (LAW, "<ci>Q</ci>", "unknown id 'Q'"),
        (' value="9"', "", "no value for K"),
        (" level=", f" {PACKAGE.format('c', 'comp')} level=", "the prefix 'comp'"),
        (" level=", f" {PACKAGE.format('new', 'new')} level=", "Line .*'new'"),
        ("</sbml>", "", "not an SBML file"),
    ],
)
def test_what_no_equation_can_hold_is_refused_by_name(tmp_path, old, new, message):
    (path := tmp_path / "enzyme.xml").write_text(ENZYME.replace(old, new))
    with pytest.raises(ValueError, match=message):
        asy.Mechanism.from_sbml(path)


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="'k9', which is not one of its parameters"):
        asy.Mechanism.from_sbml(DIMER, {"k9": 1})


@pytest.fixture
def written(tmp_path):
    """Writes a model of parameters with these values, rate rules and initial assignments."""

    def write(values, rates, initial=None):
        model = (document := libsbml.SBMLDocument(3, 2)).createModel()
        for id, value in values.items():
            (parameter := model.createParameter()).setId(id)
            parameter.setValue(value)
            parameter.setConstant(id not in rates)
        for id, text in rates.items():
            (rule := model.createRateRule()).setVariable(id)
            rule.setMath(libsbml.parseL3FormulaWithModel(text, model))
        for id, text in (initial or {}).items():
            (assignment := model.createInitialAssignment()).setSymbol(id)
            assignment.setMath(libsbml.parseL3FormulaWithModel(text, model))
        (path := tmp_path / "model.xml").write_text(document.toSBML())
        return path

    return write


@pytest.fixture
def pool(written):
    """B begins as half of A, and the two together are conserved."""
    values = {"A": 1, "B": 0, "total": 1, "k": 0.5, "j": 0.3}
    return written(values, {"A": "j*(total - A) - k*A", "B": "k*A - j*B"}, {"B": "A/2", "total": "A + B"})


@pytest.mark.parametrize("start", [{"A": 4}, {"B": 3}, {"A": 4, "B": 3}])
def test_initial_assignments_follow_the_starts_of_the_run(pool, start):
    run = asy.DesignSpace(start, measured=["A", "B", "total"], duration=3.0, samples=7).experiment([])
    assert_allclose(simulator(asy.Mechanism.from_sbml(pool))(run), asy.oracles.SBML(pool)(run), rtol=1e-6)


def test_an_initial_assignment_keeps_the_first_level_of_an_input(written):
    path = written({"x": 0, "u": 1, "level": 1}, {"x": "u - level - x"}, {"level": "2*u + time"})
    run = asy.DesignSpace({"x": 1}, {"u": (0, 5)}, segments=2, duration=2.0, samples=5).experiment([0.4, 0.9])
    mechanism = asy.Mechanism.from_sbml(path, controls="u")
    assert_allclose(simulator(mechanism)(run), asy.oracles.SBML(path)(run), rtol=1e-6)


def test_a_campaign_follows_the_starts_that_it_sets(pool):
    space = asy.DesignSpace({"A": (2, 5)}, duration=5.0, samples=21)
    rig = asy.oracles.Noisy(asy.oracles.SBML(pool), noise=0.01)
    model = asy.Campaign(space, asy.Mechanism.from_sbml(pool, {"j": 0.3})).run(rig, budget=2, progress=False)
    assert model.constants.value["k"] == pytest.approx(0.5, rel=0.02)


def test_a_fit_takes_its_starts_from_the_readings_and_counts_their_errors(pool):
    space, rig = asy.DesignSpace({"A": (2, 5)}, duration=5.0, samples=21), asy.oracles.SBML(pool)
    runs = [space.experiment([share], id=id) for id, share in enumerate([0.1, 0.9])]
    tables = [pd.DataFrame({"t": run.times, "A": asy.oracles.Noisy(rig, noise=0.02)(run)[:, 0]}) for run in runs]
    model = asy.fit(tables, library=asy.Mechanism.from_sbml(pool), progress=False)

    def solution(times, k, j, *starts):
        rest = 1.5 * j / (k + j)
        return np.outer(starts, rest + (1 - rest) * np.exp(-(k + j) * times)).ravel()

    values, covariance = curve_fit(solution, runs[0].times, pd.concat(tables).A, [0.5, 0.3, 2, 5])
    found = model.constants.loc[["k", "j"]]
    assert_allclose(found.value, values[:2], rtol=2e-3)
    assert_allclose(found.high - found.low, 2 * 1.96 * np.sqrt(covariance.diagonal()[:2]), rtol=0.1)
    new = space.experiment([0.5])
    exact = pd.DataFrame({"t": new.times, "A": rig(new)[:, 0]})
    assert_allclose(model.predict(exact).A, exact.A, atol=0.03)


def test_a_parameter_that_only_gives_a_start_goes_when_the_design_sets_that(written):
    mechanism = asy.Mechanism.from_sbml(written({"x": 0, "x0": 2, "k": 1}, {"x": "-k*x"}, {"x": "x0"}))
    situation = asy.Campaign(asy.DesignSpace({"x": (1, 2)}, duration=1.0, samples=5), mechanism).situation()
    assert [constant.name for constant in situation.structures[0].constants] == ["k"]


def test_a_parameter_of_zero_is_named_unless_the_user_has_decided(written, recwarn):
    path = written({"x": 1, "k": 0, "u": 0}, {"x": "u - k*x"})
    assert asy.Mechanism.from_sbml(path, {"k": (0, 1)}, ["u"]).constants == {"k": (0, 1)}
    assert not recwarn
    with pytest.warns(UserWarning, match="0 for k, u"):
        assert asy.Mechanism.from_sbml(path).constants == {"k": 0, "u": 0}


@pytest.mark.parametrize(("value", "known"), [(2, (0.02, 200)), (3.1416, 3.1416)])
def test_a_parameter_called_pi_is_the_files_own(written, value, known):
    path = written({"x": 0, "pi": value, "E": 1}, {"x": "pi*E + circle*exponentiale", "E": "0"})
    path.write_text(path.read_text().replace("<ci> circle </ci>", "<pi/>"))
    mechanism = asy.Mechanism.from_sbml(path)
    assert mechanism.constants == {"pi": pytest.approx(known)}
    run = asy.DesignSpace({"x": 0}, duration=1.0, samples=5).experiment([])
    assert simulator(mechanism)(run)[-1, 0] == pytest.approx(value + np.pi * np.e, rel=1e-9)


def test_a_reactions_own_parameter_never_merges_with_another(tmp_path):
    (path := tmp_path / "enzyme.xml").write_text(
        ENZYME.replace('"lambda"', '"uptake_K"').replace("<ci>lambda</ci>", "<ci>uptake_K</ci>")
    )
    run = asy.DesignSpace({"heat": 0.5}, measured=["S", "heat"], duration=2.0, samples=5).experiment([])
    (original := tmp_path / "original.xml").write_text(ENZYME)
    assert_allclose(simulator(asy.Mechanism.from_sbml(path))(run), asy.oracles.SBML(original)(run), rtol=1e-5)


def test_submodels_are_merged_and_an_unused_package_does_no_harm(tmp_path):
    declared = ENZYME.replace(" level=", f" {PACKAGE.format('comp', 'comp')} level=")
    (path := tmp_path / "enzyme.xml").write_text(declared)
    assert asy.Mechanism.from_sbml(path).states == ("S", "E", "heat")
    top = '<model><comp:listOfSubmodels><comp:submodel comp:id="a" comp:modelRef="enzyme"/></comp:listOfSubmodels>'
    nested = declared.replace("</model>", "</comp:modelDefinition></comp:listOfModelDefinitions>")
    path.write_text(nested.replace("<model", f"{top}</model><comp:listOfModelDefinitions><comp:modelDefinition"))
    run = asy.DesignSpace({"a__S": 3}, duration=2.0, samples=5).experiment([])
    run = replace(run, measured=("a__E", "a__heat"))
    assert_allclose(simulator(asy.Mechanism.from_sbml(path))(run), asy.oracles.SBML(path)(run), rtol=1e-5)


def test_libsbml_is_not_loaded_until_a_file_is_read():
    code = "import sys, activesindy as asy; asy.Simulator(asy.Mechanism({'x': '-x'})); print('libsbml' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_initial_assignments_follow_a_stated_start_before_a_late_first_reading(pool):
    space, rig = asy.DesignSpace({"A": (2, 5)}, duration=5.0, samples=21), asy.oracles.SBML(pool)
    mechanism, noisy = asy.Mechanism.from_sbml(pool), asy.oracles.Noisy(rig, noise=0.003)
    runs = [space.experiment([share], id=id) for id, share in enumerate([0.1, 0.9])]
    tables = [pd.DataFrame({"t": run.times, "A": noisy(run)[:, 0], "A_start": run.start[0]})[2:] for run in runs]
    added, told = asy.Campaign(space, mechanism, "sobol"), asy.Campaign(space, mechanism, "sobol")
    for table in tables:
        added.add(table)
        told.tell(told.ask(), table)
    new = space.experiment([0.5])
    for model in (asy.fit(tables, library=mechanism), added.model, told.model):
        assert_allclose(model.constants.value[["k", "j"]], [0.5, 0.3], rtol=0.02)
        assert_allclose(model.predict(tables[0].drop(columns="A")).A, tables[0].A, atol=0.02)
        assert_allclose(model.simulate({"A": new.start[0]}, new.times)[:, 0], rig(new)[:, 0], atol=0.02)
