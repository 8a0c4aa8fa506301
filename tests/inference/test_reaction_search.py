import math
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import activesindy as asy
from activesindy.data.trajectory import Trajectory
from activesindy.equations import kinetics
from activesindy.equations.flow import VectorField
from activesindy.equations.reactions import RATE_CONSTANT
from activesindy.equations.structure import Structure
from activesindy.equations.terms import Factor, Form, Term
from activesindy.inference import infer, prior
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.trajectories.observations import Runs
from activesindy.likelihood.trajectories.collocation import Collocation
from activesindy.likelihood.trajectories.preparation import prepare
from activesindy.likelihood.trajectories.series import Series

ENZYME = {"E + S -> C": "30*E*S", "C -> E + S": "5*C", "C -> E + P": "2*C"}
CHAIN = {"A -> B": "1.0*A", "B -> C": "0.4*B"}


def path(reactions, start, times, **inputs):
    """By SciPy, from a dict of starts."""
    sides = asy.Mechanism.from_reactions(reactions, inputs, species=[*start]).equations
    slope = sympy.lambdify(
        [[*start]], [sympy.sympify(side, {n: sympy.Symbol(n) for n in start} | inputs) for side in sides.values()]
    )
    solved = solve_ivp(
        lambda _, x: slope(x.clip(0)), times[[0, -1]], [*start.values()], "LSODA", times, rtol=1e-8, atol=1e-11
    )
    return pd.DataFrame(solved.y.T, columns=[*start])


def runs_of(reactions, species, durations, noise=0.005, samples=30, absent=""):
    rng = np.random.default_rng(0)
    starts = rng.random((len(durations), len(species))) * (rng.random((len(durations), len(species))) > 0.2)
    starts *= [name not in absent for name in species]
    clocks = [np.linspace(0, duration, samples) for duration in durations]
    tables = [path(reactions, dict(zip(species, x, strict=True)), t) for x, t in zip(starts, clocks, strict=True)]
    return [(table + rng.normal(0, noise, table.shape)).assign(t=t) for table, t in zip(tables, clocks, strict=True)]


def steps(model):
    return {str(reaction.step) for reaction in model.reactions}


@pytest.fixture(scope="module")
def enzyme():
    return asy.fit(runs_of(ENZYME, "ESCP", [0.2, 0.2, 1, 1, 5, 5]), library=asy.Reactions())


def test_a_stiff_network_is_found_with_its_rate_constants(enzyme):
    found = {str(each.step): next(iter(each.constants.values())) for each in enzyme.reactions}
    assert found.keys() == ENZYME.keys()
    for step, truth in zip(ENZYME, (30, 5, 2), strict=True):
        value, low, high = found[step]
        assert abs(value - truth) < high - low < 0.2 * truth
    assert enzyme.verdict == "settled"


def test_its_simulations_conserve_the_enzyme_and_stay_positive(enzyme):
    e, s, c, p = enzyme.simulate([0.5, 0.9, 0.0, 0.0], np.linspace(0, 50, 200)).T
    assert_allclose([e + c, s + c + p], np.outer([0.5, 0.9], np.ones(200)), atol=1e-9)
    assert min(s.min(), c.min()) >= 0


def test_a_saved_network_is_the_same(enzyme, tmp_path):
    enzyme.save(tmp_path / "model.json")
    assert repr(asy.Model.load(tmp_path / "model.json")) == repr(enzyme)
    assert asy.Model.load(tmp_path / "model.json").structure.rules.to_json() == enzyme.structure.rules.to_json()


def test_saturation_catalysis_and_cooperative_inhibition_are_found():
    truth = {"-> A": "1/(1 + (B/0.4)**3)", "A -> B": "1.2*A/(0.2 + A)", "B + C -> C": "1.5*B*C"}
    model = asy.fit(runs_of(truth, "ABC", [1, 2, 3, 5, 5, 8, 8, 8]), library=asy.Reactions())
    rates = {frozenset(each.change.items()): each.rate for each in model.reactions}
    changes = [{("A", 1)}, {("A", -1), ("B", 1)}, {("B", -1)}]
    assert rates.keys() == set(map(frozenset, changes))
    for change, rate in zip(changes, truth.values(), strict=True):
        for point in ({"A": 0.1, "B": 0.6, "C": 0.5}, {"A": 0.8, "B": 0.2, "C": 0.9}):
            expected = sympy.sympify(rate, point)
            assert float(rates[frozenset(change)].subs(point)) == pytest.approx(float(expected), rel=0.04)


def test_mass_action_alone_cannot_settle_on_a_saturation():
    runs = runs_of({"A -> B": "A/(0.05 + A)"}, "AB", [1, 1, 2, 2])
    model = asy.fit(runs, library=asy.Reactions(mass_action=True))
    assert all(each.rate.is_polynomial() for each in model.reactions)
    assert model.verdict != "settled"


def test_known_forbidden_and_unbalanced_reactions_are_respected():
    runs = runs_of({**CHAIN, "C ->": "0.2*C"}, "ABC", [4, 4, 8])
    assert steps(asy.fit(runs, library=asy.Reactions())) == {*CHAIN, "C ->"}
    assert "C -> A" in steps(asy.fit(runs, library=asy.Reactions(["C -> A"])))
    assert {"C": -1} not in [each.change for each in asy.fit(runs, library=asy.Reactions(forbid="C ->")).reactions]
    closed = asy.fit(runs, library=asy.Reactions(conserved="A + B + C"))
    assert all(sum(each.change.values()) == 0 for each in closed.reactions)
    assert closed.verdict != "settled"


def test_an_unmeasured_intermediate_is_placed_by_the_balance():
    runs, times = [run.drop(columns="B") for run in runs_of(CHAIN, "ABC", [8, 8, 8], absent="B")], np.linspace(0, 8, 30)
    model = asy.fit(runs, library=asy.Reactions(["A -> B"], unmeasured={"B": 0}, conserved="A + B + C"))
    assert steps(model) == set(CHAIN)
    assert_allclose(
        model.simulate({"A": 0.5, "C": 0}, times)[:, 2], path(CHAIN, {"A": 0.5, "B": 0, "C": 0}, times).B, atol=0.01
    )


def test_an_unmeasured_intermediate_is_found_between_two_species():
    runs = [run.drop(columns="B") for run in runs_of(CHAIN, "ABC", [8, 8, 8], absent="B")]
    assert steps(asy.fit(runs, library=asy.Reactions(unmeasured={"B": 0}))) == set(CHAIN)


def test_formulas_give_whole_counts_whatever_the_order():
    species, step = ["H2O2", "H2O", "O2"], "2 H2O2 -> 2 H2O + O2"
    model = asy.fit(runs_of({step: "0.3*H2O2"}, species, [4, 4, 4]), library=asy.Reactions(formulas=species))
    assert steps(model) == {step}
    assert model.reactions[0].rate / sympy.Symbol("H2O2") == pytest.approx(0.3, rel=0.03)


def test_balances_that_leave_no_reaction_leave_the_model_unsettled():
    model = asy.fit(runs_of(CHAIN, "ABC", [4, 4]), library=asy.Reactions(conserved=["A", "B", "C"]))
    assert not model.reactions
    assert model.verdict != "settled"


def test_what_is_no_concentration_or_kelvin_is_named(assert_finding):
    runs = runs_of({"A -> B": "A"}, "AB", [3, 3])
    assert_finding(asy.fit([run.assign(B=run.B - 1) for run in runs], library=asy.Reactions()), "wrong_sign", "doubt")
    with pytest.raises(ValueError, match="kelvin"):
        asy.fit([run.assign(T=25.0) for run in runs], controls="T", library=asy.Reactions(arrhenius="T"))
    with pytest.raises(ValueError, match="one unit"):
        asy.fit([run.rename(columns={"A": "A (mM)", "B": "B (uM)"}) for run in runs], library=asy.Reactions())


def test_a_mechanism_is_told_which_reaction_it_lacks(assert_finding):
    runs = runs_of({**CHAIN, "A + B -> C": "0.8*A*B"}, "ABC", [3, 3, 6, 6])
    mechanism = asy.Mechanism.from_reactions({"A -> B": "k*A", "B -> C": "j*B"}, {"k": (0.1, 10), "j": (0.1, 10)})
    named = [subject for finding in asy.fit(runs, library=mechanism).findings for subject in finding.subjects]
    assert any(subject.startswith("A + B -> C") for subject in named)


def test_a_campaign_finds_activation_energies_and_goes_on_when_reopened(tmp_path):
    energies = {"A + B -> C": 5e4, "B + C -> D": 7e4, "A -> E": 9e4}
    laws = zip(energies.items(), ("2*A*B", "B*C", "0.3*A"), strict=True)
    truth = {step: f"{law}*exp({energy}/8.314*(1/330 - 1/T))" for (step, energy), law in laws}
    rig = asy.Simulator(asy.Mechanism.from_reactions(truth), ["T"], noise=asy.Noise(0.001, 0.03))
    starts = {"A": (0, 1), "B": (0, 2), "C": (0, 1), "D": 0, "E": 0}
    space = asy.DesignSpace(starts, {"T": (310, 350)}, duration=(0.3, 10), samples=8, segments=1)
    campaign = asy.Campaign(space, asy.Reactions(arrhenius="T", mass_action=True), path=tmp_path / "campaign.db")
    campaign.run(rig, 5)
    campaign = asy.Campaign.open(tmp_path / "campaign.db")
    assert campaign.settings.library == asy.Reactions(arrhenius="T", mass_action=True)
    campaign.run(rig, 10)
    assert steps(campaign.model) == energies.keys()
    for reaction in campaign.model.reactions:
        (energy,) = (constant for name, constant in reaction.constants.items() if name.startswith("Ea"))
        assert energy.value == pytest.approx(energies[str(reaction.step)], rel=0.05)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"known": ["A -> X"]}, "'A -> X' has X"),
        ({"known": ["A -> 0.5 B"]}, "whole numbers"),
        ({"known": ["A -> 4 B"]}, "more than 3"),
        ({"known": ["A -> B"], "forbid": ["A <-> B"]}, "both known and forbidden"),
        ({"known": ["A -> 2 B"], "conserved": ["A + B"]}, "does not conserve"),
        ({"arrhenius": "T"}, "there are no inputs"),
        ({"unmeasured": ["X"]}, "its start"),
        ({"unmeasured": {"X": -1}}, "below zero"),
        ({"forbid": [1]}, "list of strings"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        asy.Reactions(**options).structure(["A", "B"])


def test_the_odds_of_all_reactions_add_up_to_their_expected_number():
    """Of one species A, with an input B."""
    species = ("A", "B")
    sites = [(shape, names) for shape in prior.SITES for names in (("A",), ("B",), ("A", "B"), ("B", "A"))]
    total, changes = 0.0, [(count,) for count in range(-3, 4)]
    for count in range(4):
        for picks in combinations_with_replacement([*species, *sites], count):
            factors = tuple(Factor(*each, ()) for each in picks if each not in species)
            form = Form(tuple(each for each in picks if each in species), factors)
            total += sum(math.exp(-prior.reaction_penalty(change, form, ("A",), 1) / 2) for change in changes)
    assert total == pytest.approx(prior.REACTIONS, rel=0.03)


@pytest.mark.parametrize("shape", [*prior.SITES, kinetics.ARRHENIUS])
def test_the_numbers_of_a_law_agree_with_its_expression(shape):
    factor = Factor(shape, ("x",) if shape == kinetics.ARRHENIUS else ("x", "y"), ())
    numbers = dict(zip("abc", (0.7, 1.9, 2.5), strict=True))
    names = tuple(numbers)[: len([*kinetics.constants_of(factor)])]
    rate, point = kinetics.rate_of(Form((), (factor._replace(constants=names),)), 2.0), {"x": 0.4, "y": 1.3}
    variables = {name: np.array([value]) for name, value in point.items()}
    values, slopes = kinetics.expand_factor(factor, [numbers[name] for name in names], variables, 2.0)
    expected = [rate, *(rate.diff(name) / rate for name in names)]
    assert_allclose(np.ravel([values, *slopes]), [float(each.subs(numbers | point)) for each in expected])


def test_collocation_agrees_with_the_sensitivities_of_a_stiff_network():
    a, b = sympy.symbols("A B")
    stoichiometries = (("A", -1.0), ("B", 1.0)), (("B", -1.0),), (("A", -1.0), ("B", -1.0))
    terms = tuple(Term(rate, own, RATE_CONSTANT) for rate, own in zip((a, b, a * b), stoichiometries, strict=True))
    structure, values = Structure(("A", "B"), (), terms, network=True), np.array([0.5, 80.0, 3.0])
    times = np.linspace(0, 4, 20)
    table = path({"A -> B": "0.5*A", "B ->": "80*B", "A + B ->": "3*A*B"}, {"A": 1.0, "B": 1.0}, times).to_numpy()
    run = Trajectory(times, table, np.zeros((20, 0)))
    linear = prepare(structure, Series.of(["A", "B"], [run]), values).expand(values, np.arange(3))
    points = Collocation.of(VectorField(structure, values), linear)
    found = points.regressors(
        structure.basis.evaluate(points.arguments[:, :2]).T.copy(), structure.stoichiometry(np.arange(3)).T.copy()
    )
    exact = linear.regressors.reshape(-1, 3).T
    assert np.all(np.linalg.norm(found - exact, axis=1) < 0.03 * np.linalg.norm(exact, axis=1))


def test_a_long_step_does_not_take_a_saturated_reactant_below_zero():
    x = sympy.Symbol("A")
    structure = Structure(("A",), (), (Term(x / (1e-3 + x), (("A", -1.0),), RATE_CONSTANT),), network=True)
    field = VectorField(structure, np.ones(1))
    ends, _ = field.advance(field.arguments([[0.7]]), np.array([2.0]), np.array([1e-3]))
    assert abs(ends[0, 0]) < 1e-3


def test_a_known_reaction_whose_reactant_never_appears_is_named(assert_finding):
    runs = [run.assign(C=0.0) for run in runs_of({"A -> B": "1.0*A"}, "AB", [4, 4, 4])]
    assert_finding(asy.fit(runs, library=asy.Reactions(["A + C -> B"])), "undetermined_constant", "doubt")


def test_a_fractional_order_is_found():
    rng, times = np.random.default_rng(0), np.linspace(0, 4, 30)
    runs = [path({"A -> B": "0.3*A**0.5"}, {"A": start, "B": 0}, times) for start in (0.8, 1.5, 3)]
    model = asy.fit([(run + rng.normal(0, 0.002, run.shape)).assign(t=times) for run in runs], library=asy.Reactions())
    assert model.reactions[0].constants["m1"].value == pytest.approx(0.5, abs=0.02)


def test_conserved_sums_are_counts_where_that_is_possible():
    model = asy.fit(runs_of({"A + B -> C": "2*A*B"}, "ABC", [3] * 4), library=asy.Reactions())
    assert [note.split(" is ")[0] for note in model.notes if "conserved" in note] == ["A + C", "B + C"]


def test_a_reaction_that_a_new_start_reveals_is_not_taken_for_an_outlier():
    rig = asy.Simulator(asy.Mechanism.from_reactions({"A -> B": "A", "2 B -> B": "0.05*B**2"}), noise=0.005)
    space = asy.DesignSpace({"A": (0, 30), "B": (0, 30)}, duration=(0.1, 4), samples=30)
    campaign = asy.Campaign(space, asy.Reactions(mass_action=True))
    dilute = runs_of({"A -> B": "A"}, "AB", [4, 2, 3], noise=0.05)
    campaign.add([run.assign(A=run.A / 10, B=run.B / 10) for run in dilute])
    campaign.run(rig, 3, until=None)
    assert not campaign.history.reason.str.contains("repeats").any()
    assert steps(campaign.model) == {"A -> B", "2 B -> B"}


@pytest.mark.parametrize(("process_noise", "revisions"), [(0.0, infer.MOST_REVISIONS), (0.02, 2)])
def test_a_network_that_leaves_a_misfit_is_revised_only_twice(process_noise, revisions):
    """More revisions would set aside as outliers the effects of the reactions that it lacks."""
    rng, times, asked = np.random.default_rng(0), np.arange(60) * 0.05, []

    class NeverSatisfied(Runs):
        def revised(self, best):
            asked.append(best)
            return self, best.estimate.structure

    def run(level):
        levels = [level]
        for kick in rng.normal(0, process_noise, len(times) - 1):
            levels.append(levels[-1] * np.exp(-0.025) + kick)
        return Trajectory(times, rng.normal(levels, 0.005)[:, None], np.empty((len(times), 0)))

    data = NeverSatisfied.of(["A"], [run(2.0), run(4.0)], EnsembleSINDy(), split=False)
    infer.solve([asy.Reactions(mass_action=True).structure(["A"])], data, None, rng)
    assert len(asked) == revisions
