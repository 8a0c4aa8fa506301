"""SBML files as mechanisms, against libRoadRunner."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import activesindy as asy

DIMER = Path(__file__).parents[1] / "oracles" / "models" / "dimer.xml"
MATH = '<math xmlns="http://www.w3.org/1998/Math/MathML">{}</math>'.format
TIME = '<csymbol encoding="text" definitionURL="http://www.sbml.org/sbml/symbols/time">clock</csymbol>'
LAW = "<apply><ci>hill</ci><ci>S</ci><ci>K</ci></apply>"
FLAGS = 'boundaryCondition="false" constant="false"'
ENZYME = f"""<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2"><model id="enzyme">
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


def simulator(mechanism):
    """With each constant in the middle of its range, where the file has it."""
    ranges = {name: known for name, known in mechanism.constants.items() if isinstance(known, tuple)}
    return asy.Simulator(mechanism, constants={k: np.sign(a) * np.sqrt(a * b) for k, (a, b) in ranges.items()})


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
        ('reversible="false"', 'fast="true"', "the fast reaction 'uptake'"),
        (LAW, "<piecewise/>", "'piecewise' in 'uptake'"),
        (LAW, f"<apply>{TIME.replace('time', 'delay')}<ci>S</ci><cn>1</cn></apply>", "'delay' in 'uptake'"),
        (LAW, "<ci>flux</ci>", "circular"),
        (LAW, "<ci>Q</ci>", "unknown id 'Q'"),
        (' value="9"', "", "no value for K"),
        (
            " level=",
            ' xmlns:c="http://www.sbml.org/sbml/level3/version1/comp/version1" c:required="true" level=',
            "comp",
        ),
        ("</sbml>", "", "not an SBML file"),
    ],
)
def test_what_no_equation_can_hold_is_refused_by_name(tmp_path, old, new, message):
    (path := tmp_path / "enzyme.xml").write_text(ENZYME.replace(old, new))
    with pytest.raises(ValueError, match=message):
        asy.Mechanism.from_sbml(path)


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="'k9', which is none of its parameters"):
        asy.Mechanism.from_sbml(DIMER, {"k9": 1})
