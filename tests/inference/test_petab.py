"""PEtab problems, against the exact solution of the manual's linear example and the petab package's likelihood."""

import numpy as np
import pandas as pd
import pytest
from petab.v1 import Problem, calculate_llh
from scipy.linalg import expm
from scipy.optimize import minimize

import activesindy as asy

TRUE = {"k_on": 0.8, "K": 2.0, "k_in": 0.2, "k_out": 0.05, "gain": 40.0, "sd_phospho": 0.1}
LIGAND = {"starved": 0.0, "high": 30.0, "saturating": 100.0}
PHOSPHO = "observableParameter1_phospho * Rp\tlog\tsd_phospho"


def advanced(start, ligand, time, k):
    on = 0.01 + k["k_on"] * ligand / (k["K"] + ligand)
    rates = np.array([[-on, 0, k["k_out"]], [on, -k["k_in"], 0], [0, k["k_in"], -k["k_out"]]])
    return expm(rates * min(time, 1e5)) @ start


def states(row, k):
    """R, Rp and Ri in a row of the measurement table."""
    return advanced(advanced([1, 0, 0], 0.0, np.inf, k), LIGAND[row.simulationConditionId], row.time, k)


def expected(path, k, states=states):
    """The petab package's log-likelihood for those states."""
    problem, simulated = Problem.from_yaml(path), []
    for row in problem.measurement_df.itertuples():
        inactive, active, _ = states(row, k)
        gain = k[row.observableParameters] if row.observableId == "phospho" else None
        simulated.append(gain * active if gain else inactive + active)
    simulations = problem.measurement_df.drop(columns="measurement").assign(simulation=simulated)
    parameters = problem.parameter_df.assign(nominalValue=pd.Series(k).combine_first(problem.parameter_df.nominalValue))
    return calculate_llh(problem.measurement_df, simulations, problem.observable_df, parameters)


@pytest.mark.parametrize(
    "edits",
    [
        {},
        {"observables": ("\tlog\t", "\tlog10\t")},
        {"observables": ("log\tsd_phospho", "lin\tsqrt(0.2^2 + (sd_phospho * phospho)^2)")},
        {"observables": ("noiseParameter1_surface", "noiseParameter1_surface * surface + sd_phospho")},
        {"measurements": ("\t0.03\nsurface\tstarved\thigh", "\t0.1\nsurface\tstarved\thigh")},
        {"measurements": ("\t0.03\nsurface\tstarved\thigh", "\tsd_phospho\nsurface\tstarved\thigh")},
        {"measurements": ("gain\t\nphospho\tstarved\thigh\t5", "k_on\t\nphospho\tstarved\thigh\t5")},
        {"measurements": ("\t40\t", "\tinf\t")},
        {"parameters": ("log10", "lin")},
    ],
    ids=["plain", "log10", "relative", "offset", "error bars", "two noises", "two gains", "steady", "linear"],
)
def test_the_log_likelihood_is_that_of_the_petab_package(receptor, edits):
    path = receptor(**edits)
    assert asy.PEtab(path).log_likelihood(TRUE) == pytest.approx(expected(path, TRUE), abs=2e-3, rel=1e-5)


def test_a_value_may_lie_beyond_its_bounds(receptor):
    beyond = TRUE | {"K": 1e-5}
    assert asy.PEtab(receptor()).log_likelihood(beyond) == pytest.approx(expected(receptor(), beyond), abs=2e-3)


def test_a_condition_sets_numbers_parameters_and_states_after_pre_equilibration(receptor):
    path = receptor(
        conditions=("ligand", "ligand\tR\tcell", "\t0\n", "\t0\t2\n", "\t30", "\tK\t\t3", "\t100", "\t100\tk_on\t")
    )

    def reset(row, k):
        rest = advanced([2, 0, 0], 0.0, np.inf, k)
        if row.simulationConditionId == "high":
            return advanced(rest, k["K"], row.time, k)
        return advanced([k["k_on"], *rest[1:]], 100.0, row.time, k)

    assert asy.PEtab(path).log_likelihood(TRUE) == pytest.approx(expected(path, TRUE, reset), rel=1e-5)


def test_a_species_without_concentration_stands_for_its_amount(receptor):
    path = receptor(
        model=('hasOnlySubstanceUnits="false"', 'hasOnlySubstanceUnits="true"', "<ci> cell </ci>", "<cn> 1 </cn>"),
        conditions=("ligand", "ligand\tR\tcell", "\t0\n", "\t0\t1\t4\n", "\t30", "\t30\t\t4", "\t100", "\t100\t\t4"),
    )
    assert asy.PEtab(path).log_likelihood(TRUE) == pytest.approx(expected(path, TRUE), abs=2e-3)


def test_an_event_changes_a_parameter_whose_first_value_the_table_fixes(receptor):
    mathml = '<math xmlns="http://www.w3.org/1998/Math/MathML">{}</math>'.format
    time = '<csymbol definitionURL="http://www.sbml.org/sbml/symbols/time">time</csymbol>'
    washout = f"""<listOfEvents><event id="wash" useValuesFromTriggerTime="true">
        <trigger initialValue="true" persistent="true">{mathml(f"<apply><geq/>{time}<cn>7</cn></apply>")}</trigger>
        <listOfEventAssignments><eventAssignment variable="ligand">{mathml("<cn>0</cn>")}</eventAssignment>
        </listOfEventAssignments></event></listOfEvents></model>"""
    path = receptor(
        model=("</model>", washout, '"ligand" value="0" constant="true"', '"ligand" value="0" constant="false"'),
        conditions=("ligand", "conditionName"),
        parameters=("gain\t", "ligand\tlin\t0\t9\t3\t0\ngain\t"),
    )

    def washed(row, k):
        return advanced(advanced([1, 0, 0], 3.0, np.inf, k), 0.0, max(row.time - 7, 0), k)

    assert asy.PEtab(path).log_likelihood(TRUE) == pytest.approx(expected(path, TRUE, washed), rel=1e-4)


@pytest.mark.slow
def test_a_fit_reaches_the_optimum_and_reports_each_estimated_parameter(receptor, tmp_path):
    problem = asy.PEtab(receptor(parameters=("gain\t", "idle\tlin\t1\t3\t\t1\ngain\t")))
    asy.fit(problem).save(tmp_path / "model.json")
    found = asy.Model.load(tmp_path / "model.json").constants
    assert list(found.index) == list(problem.parameters.index) == [*list(TRUE)[:4], "idle", *list(TRUE)[4:]]
    assert found.loc["idle"].tolist() == pytest.approx([2, 1, 3], abs=0.01)

    def loss(logs):
        return -problem.log_likelihood(dict(zip(TRUE, np.exp(logs), strict=True), idle=2.0))

    best = minimize(loss, np.log([*TRUE.values()]), options={"eps": 1e-4, "gtol": 0.05})
    assert problem.log_likelihood(found.value) > -best.fun - 0.02
    assert all(found.low[name] < TRUE[name] < found.high[name] for name in ("K", "k_out"))


def with_prior(kind, numbers, scale="log10"):
    header = "\testimate\tobjectivePriorType\tobjectivePriorParameters"
    return {
        "parameters": (
            "\testimate",
            header,
            "K\tlog10\t0.01\t1000\t\t1",
            f"K\t{scale}\t0.01\t1000\t\t1\t{kind}\t{numbers}",
        )
    }


@pytest.mark.parametrize(
    ("prior", "ends"),
    [
        (("parameterScaleNormal", "0;0.01"), 10 ** np.array([-0.0196, 0.0196])),
        (("parameterScaleNormal", "0;0.05", "log"), np.exp([-0.098, 0.098])),
        (("logNormal", "0;0.05", "lin"), np.exp([-0.098, 0.098])),
        (("normal", "1;0.05"), [0.902, 1.098]),
        (("uniform", "1;1.5"), [1, 1.5]),
        (("parameterScaleUniform", "-1;0"), [0.1, 1]),
    ],
)
def test_an_objective_prior_decides_where_the_data_say_little(receptor, prior, ends):
    problem = asy.PEtab(receptor(**with_prior(*prior)))
    assert asy.fit(problem).constants.loc["K"].tolist()[1:] == pytest.approx(ends, abs=0.006)
    assert problem.log_likelihood(TRUE) == pytest.approx(expected(receptor(), TRUE), abs=2e-3)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"measurements": ("high\t5\t", "low\t5\t")}, "measurements.tsv, row 8: simulationConditionId is 'low'"),
        ({"measurements": ("surface", "inside")}, "measurements.tsv, row 16: observableId is 'inside'"),
        ({"measurements": ("high\t1\t", "high\t-1\t")}, "measurements.tsv, row 4: time is -1"),
        ({"measurements": ("high\t1\t", "high\tsoon\t")}, "row 4: time is 'soon', which is not a number"),
        ({"measurements": ("high\t2\t", "high\t2\t-")}, "row 6: measurement is -.*positive"),
        ({"measurements": ("gain", "gain;2")}, "row 2: observableParameters needs 1 value, but has 2"),
        ({"measurements": ("gain", "loss")}, "row 2: loss is not in the parameter table"),
        ({"measurements": ("\t0.03", "\t")}, "row 16: noiseParameters is missing"),
        ({"measurements": ("\t0.03", "\t0")}, "row 16: the standard deviation of surface is not positive"),
        ({"measurements": ("\t0.03", "\t0.03\t7")}, "row 16: a cell has no header"),
        ({"observables": ("R + Rp", "R + Rq")}, "observables.tsv, row 3: .* gives Rq a value"),
        ({"observables": ("R + Rp", "R +")}, "observables.tsv, row 3: observableFormula cannot be read"),
        ({"observables": ("R + Rp", "arccosh(R)")}, "observables.tsv, row 3: .*acosh"),
        ({"observables": ("Parameter1_phospho", "Parameter2_phospho")}, "row 2: the placeholders .* without gaps"),
        ({"observables": ("\tlog\t", "\tlog2\t")}, "row 2: observableTransformation is 'log2'"),
        (
            {"observables": ("noiseFormula", "noiseFormula\tnoiseDistribution", "sd_phospho", "1\tlaplace")},
            "row 2: the noiseDistribution laplace is not supported",
        ),
        ({"conditions": ("high", "starved")}, "conditions.tsv, row 3: starved is already in row 2"),
        (
            {"conditions": ("ligand", "agonist")},
            "conditions.tsv, row 2: the column agonist matches nothing in the model",
        ),
        ({"conditions": ("ligand", "K")}, "row 2: K is set both here and in the parameter table"),
        ({"conditions": ("100", "lots")}, "conditions.tsv, row 4: lots is not in the parameter table"),
        ({"conditions": ("\t", ",")}, "conditions.tsv has no column conditionId"),
        ({"observables": ("observableTransformation", "Observable transformation")}, "PEtab spells observableTrans"),
        ({"conditions": ("100", "0,5")}, "row 4: ligand is '0,5', which is not a number"),
        ({"parameters": ("0.01\t1000", "0\t1000")}, "parameters.tsv, row 4: lowerBound is 0, but must be positive"),
        ({"parameters": ("0.01\t1000", "0.01\tinf")}, "row 4: upperBound is 'inf', which is not finite"),
        ({"parameters": ("0.01\t1000", "10\t1")}, "row 4: nothing lies between the bounds"),
        ({"parameters": ("0.01\t0\n", "\t0\n")}, "row 2: nominalValue is missing"),
        ({"parameters": ("k_basal", "R")}, "row 2: R cannot be set here"),
        (with_prior("laplace", "1;1"), "row 4: the objectivePriorType laplace is not supported"),
        (with_prior("normal", "1;0"), "row 4: the standard deviation .* must be positive"),
        ({"problem": ("version: 1", "version: 2.0.0")}, "Only format_version 1"),
        ({"problem": ("model.xml", "model.xml, other.xml")}, "Several problems or sbml_files"),
        ({"problem": ("model.xml", "'file:///model.xml'")}, "the URL file:///model.xml, and nothing is fetched"),
        ({"problem": ("problems:", "extensions: {sciml: 1}\nproblems:")}, "extensions are not supported"),
        ({"problem": ("    condition_files: [conditions.tsv]\n", "")}, "file names under condition_files"),
        ({"problem": ("[model.xml]", "[model.xml")}, "problem.yaml is not a YAML file"),
        ({"model": ("</sbml>", "")}, "model.xml is not an SBML file"),
    ],
)
def test_a_fault_is_refused_with_its_place(receptor, edits, message):
    with pytest.raises(ValueError, match=message):
        asy.PEtab(receptor(**edits))


@pytest.mark.parametrize(
    ("values", "message"),
    [({"K": 1.0}, "none for k_on"), (TRUE | {"k_basal": 1}, "k_basal is not one of"), (TRUE | {"K": np.nan}, "finite")],
)
def test_the_log_likelihood_needs_just_the_estimated_parameters(receptor, values, message):
    with pytest.raises(ValueError, match=message):
        asy.PEtab(receptor()).log_likelihood(values)


@pytest.mark.parametrize("option", [{"library": asy.Library()}, {"states": ["R"]}, {"time": "hours"}, {"run": "gel"}])
def test_a_fit_takes_nothing_that_the_problem_states(receptor, option):
    with pytest.raises(ValueError, match=f"leave {next(iter(option))} out"):
        asy.fit(asy.PEtab(receptor()), **option)


def test_the_path_of_a_problem_is_not_taken_for_a_table():
    with pytest.raises(ValueError, match=r"Write fit\(PEtab"):
        asy.fit("problem.yaml")
