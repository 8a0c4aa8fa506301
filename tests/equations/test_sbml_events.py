"""SBML files with `piecewise` and events, against libRoadRunner."""

import libsbml
import numpy as np
import pytest
from scipy.stats import norm

import activesindy as asy
from activesindy.data.schedule import Schedule
from activesindy.equations.flow import VectorField
from activesindy.equations.paths import simulate

TIMES = np.arange(11) / 2


def written(folder, law="k*S*cell", events=(), **settings):
    """S + E → P at the rate `law`, under events that are each a trigger and its assignments."""
    model = (document := libsbml.SBMLDocument(3, 1)).createModel()

    def create(element, **attributes):
        for name, value in attributes.items():
            value = libsbml.parseL3Formula(value) if name == "Math" else value
            assert getattr(element, f"set{name}")(value) == libsbml.LIBSBML_OPERATION_SUCCESS
        return element

    create(model.createCompartment(), Id="cell", Size=2.0, Constant=False)
    for id, start in {"S": 3.0, "P": 0.0, "E": 1.0}.items():
        kind = {"HasOnlySubstanceUnits": id == "P", "BoundaryCondition": id == "E", "Constant": False}
        create(model.createSpecies(), Id=id, Compartment="cell", InitialConcentration=start, **kind)
    for id, value in {"k": 0.7, "lag": 1.3, "mode": 1.0, "zero": 0.0}.items():
        create(model.createParameter(), Id=id, Value=value, Constant=False)
    reaction = create(model.createReaction(), Id="conversion", Reversible=False, Fast=False)
    for reference, id in (
        (reaction.createReactant(), "S"),
        (reaction.createReactant(), "E"),
        (reaction.createProduct(), "P"),
    ):
        create(reference, Species=id, Stoichiometry=1.0, Constant=True)
    create(reaction.createKineticLaw(), Math=law)
    for number, (trigger, changes) in enumerate(events):
        event = create(model.createEvent(), Id=f"e{number}", UseValuesFromTriggerTime=True)
        create(event.createTrigger(), Math=trigger, Persistent=True, InitialValue=settings.get("initial", True))
        for id, formula in changes.items():
            create(event.createEventAssignment(), Variable=id, Math=formula)
        for part in settings.get("parts", ()):
            create(getattr(event, f"create{part}")(), Math="1")
    libsbml.writeSBMLToFile(document, str(path := folder / "model.xml"))
    return path


@pytest.mark.filterwarnings("ignore:.*has 0 for zero")
@pytest.mark.parametrize(
    "model",
    [
        {"law": "k*S*piecewise(0, time - lag < 0, 1)"},
        {"law": "S*piecewise(k, time < 1, 2*k, (time >= 2 && time <= 3) || mode == 2, 0.1)"},
        {"law": "piecewise(k, S > 2*mode, k*S/9)"},
        {"law": "piecewise(k*S, xor(time > 1, !(time < 2.2)), 0)"},
        {"events": [("time >= lag", {"S": "S + 2*k", "P": "S"})]},
        {"events": [("time >= 2", {"S": "P"}), ("time >= 2", {"P": "1"}), ("3.2 < time", {"k": "k*time"})]},
        {"law": "k*S*E", "events": [("time >= lag", {"E": "0"}), ("time > 2.7 && mode == 1", {"E": "3"})]},
        {"events": [("time >= 0", {"S": "2*S"}), ("time >= zero", {"P": "1"})]},
        {
            "events": [("time >= 0", {"S": "2*S"}), ("time >= zero", {"P": "1"}), ("time >= lag", {"S": "1"})],
            "initial": False,
        },
    ],
    ids=lambda model: str(model)[:60],
)
def test_a_file_is_solved_as_libroadrunner_solves_it(tmp_path, model):
    runner = pytest.importorskip("roadrunner").RoadRunner(str(path := written(tmp_path, **model)))
    runner.integrator.relative_tolerance = 1e-10
    expected = np.array(runner.simulate(times=TIMES.tolist(), selections=["[S]", "[P]"]))

    mechanism = asy.Mechanism.from_sbml(path)

    # The middle of each range is the file's value.
    structure = mechanism.structure()
    field = VectorField(structure, structure.fixed)
    runs = Schedule((), np.empty((1, 0)), TIMES[None], np.empty((1, len(TIMES), 0)))
    paths = simulate(field, runs, np.full(len(structure.states), 1e-8))
    np.testing.assert_allclose(paths.readings(["S", "P"])[0], expected, atol=1e-5)
    rig = asy.Simulator(mechanism, constants={each.name: float(each.value(0)) for each in structure.constants})
    np.testing.assert_allclose(rig.solve(paths.states[0, 0], TIMES)[:, :2], expected, atol=1e-5)


def test_a_rate_may_have_many_phases(tmp_path):
    law = " + ".join(f"piecewise(k*S/{n}, time > lag + {n} && time <= lag + {n + 1}, 0)" for n in range(1, 51))

    assert len(asy.Mechanism.from_sbml(written(tmp_path, law)).structure().switches) == 51


def test_of_too_many_parameters_only_those_with_a_range_are_sought(tmp_path):
    names = [f"a_rate_constant_with_the_long_name_that_a_program_gave_it_{n}" for n in range(202)]
    document = libsbml.readSBMLFromFile(str(path := written(tmp_path, f"S*({' + '.join(names)})")))
    for name in names:
        parameter = document.getModel().createParameter()
        parameter.setId(name), parameter.setValue(0.01), parameter.setConstant(True)
    libsbml.writeSBMLToFile(document, str(path))

    with pytest.warns(UserWarning, match="too many to fit"):
        structure = asy.Mechanism.from_sbml(path, {names[0]: (0.001, 0.1)}).structure()

    assert [each.name for each in structure.constants] == names[:1]
    assert VectorField(structure, structure.fixed).slope(np.ones(2), np.empty(0))[0] == pytest.approx(-1.01)


def test_a_parameter_that_only_chooses_a_branch_keeps_its_value(tmp_path):
    constants = asy.Mechanism.from_sbml(written(tmp_path, "piecewise(k*S, mode == 1 && time > lag, 0)")).constants

    assert constants == {"k": pytest.approx((0.007, 70)), "lag": pytest.approx((0.013, 130)), "mode": 1, "cell": 2}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"events": [("S < 1", {"S": "3"})]}, r"the event 'e0': its trigger \(S < 1\) is not a time"),
        ({"events": [("time > 1 || time < 0.5", {"S": "3"})]}, "the event 'e0': its trigger"),
        ({"events": [("time > 1", {"S": "3"})], "parts": ["Delay"]}, "the delay of the event 'e0'"),
        ({"events": [("time > 1", {"S": "3"})], "parts": ["Priority"]}, "the priority of the event 'e0'"),
        ({"events": [("time > 1", {"cell": "3"})]}, "the compartment 'cell', whose size varies"),
    ],
)
def test_any_other_event_is_refused_by_name(tmp_path, model, message):
    with pytest.raises(ValueError, match=message):
        asy.Mechanism.from_sbml(written(tmp_path, **model))


def test_an_event_cannot_change_an_input(tmp_path):
    with pytest.raises(ValueError, match="an event that changes 'k'"):
        asy.Mechanism.from_sbml(written(tmp_path, events=[("time > 1", {"k": "3"})]), controls=["k"])


def test_a_petab_problem_has_the_events_of_its_model(tmp_path):
    pytest.importorskip("petab")
    written(tmp_path, events=[("time >= lag", {"k": "0"})])
    tables = {
        "conditions": "conditionId lag k\nearly 1 0.5\nlate 3 1",
        "observables": "observableId observableFormula noiseFormula\ny S sd",
        "measurements": "observableId simulationConditionId time measurement\ny early 2 2\ny late 2 0.5\ny late inf 0",
        "parameters": "parameterId parameterScale lowerBound upperBound nominalValue estimate\nsd lin 0.1 1 0.2 1",
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.tsv").write_text(text.replace(" ", "\t"))
    files = ", ".join(f"{name}_files: [{name}s.tsv]" for name in ("condition", "observable", "measurement"))
    text = f"format_version: 1\nparameter_file: parameters.tsv\nproblems:\n- {{sbml_files: [model.xml], {files}}}"
    (tmp_path / "problem.yaml").write_text(text)

    found = asy.PEtab(tmp_path / "problem.yaml").log_likelihood({"sd": 0.2})

    assert found == pytest.approx(norm.logpdf([2, 0.5, 0], 3 * np.exp([-0.5, -2, -3]), 0.2).sum(), abs=1e-4)
