"""Networks that the user states, in fits, campaigns and simulators."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
from numpy.testing import assert_allclose

import activesindy as asy
from activesindy.inference.posterior import Posterior

RANGE = (0.01, 10)
BINDING = asy.Mechanism.from_reactions({"A + B <-> C": ("k1*A*B", "k2*C")}, {"k1": RANGE, "k2": RANGE})
SPACE = asy.DesignSpace({"C": (0, 1), "A": (0, 2), "B": (0, 2)}, duration=5.0, samples=21)


def sides(mechanism):
    return {state: sympy.sympify(text, {"E": sympy.Symbol("E")}) for state, text in mechanism.equations.items()}


def steps(mechanism, inputs=()):
    structure = mechanism.structure(inputs)
    return [structure.label(column) for column in range(len(structure.terms))]


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    campaign = asy.Campaign(SPACE, BINDING, path=tmp_path_factory.mktemp("network") / "binding.db")
    campaign.run(asy.Simulator(BINDING, constants={"k1": 0.8, "k2": 0.3}, noise=0.01), budget=2, progress=False)
    return campaign


def test_the_equations_follow_from_the_reactions():
    mechanism = asy.Mechanism.from_reactions({"2A + E -> B + E": "k[A]²·[E]", "-> A": "u"}, {"k": RANGE}, species="B")
    assert mechanism.states == ("B", "A", "E")
    assert sides(mechanism) == sides(asy.Mechanism({"B": "k*A^2*E", "A": "u - 2*k*A^2*E", "E": "0"}))
    assert steps(mechanism, ["u"]) == ["2 A + E -> B + E at the rate A**2*E*k", "-> A at the rate u"]


@pytest.mark.parametrize("rate", ["(a*S - b*P)/(1 + S)", "-(b*P - a*S)/(1 + S)", ["a*S/(1 + S)", "b*P/(1 + S)"]])
def test_a_reversible_rate_is_split(rate):
    mechanism = asy.Mechanism.from_reactions({"S <=> P": rate}, {"a": RANGE, "b": RANGE})
    assert steps(mechanism) == ["S -> P at the rate S*a/(S + 1)", "P -> S at the rate P*b/(S + 1)"]


def test_held_species_count_in_balances_but_are_no_states():
    formulas = {"ester": "C4H8O2", "H2O": "H2O", "OH-": "OH-", "acetate": "C2H3O2-", "ethanol": "C2H6O"}
    reactions = {"ester + OH- + H2O -> acetate + ethanol + H2O": "k*ester*[OH-]*H2O"}
    mechanism = asy.Mechanism.from_reactions(reactions, {"k": RANGE, "H2O": 55}, controls="OH-", formulas=formulas)
    assert (mechanism.states, mechanism.inputs) == (("ester", "acetate", "ethanol"), ("OH-",))


@pytest.mark.parametrize(
    ("reactions", "options", "message"),
    [
        ({"A + B = C": "k*A*B"}, {}, "'A \\+ B = C': it needs an arrow"),
        ({"A -> B": "k A"}, {}, "rate of 'A -> B' is unclear"),
        ({"H+ + A -> B": "k*H+*A"}, {}, "An ion is written"),
        ({"α-pinene -> B": "k*α-pinene"}, {}, "lacks the reactant α-pinene and has pinene"),
        ({"A -> B": "-k*A"}, {}, "of 'A -> B' is negative"),
        ({"A <-> B": "k*A"}, {}, "'A <-> B' takes two rates"),
        ({"A -> B": ("k*A", "k*B")}, {}, "'A -> B' takes one rate"),
        ({"-> A": "1", "A ->": "k"}, {}, "of 'A ->' is not 0 when A is used up"),
        ({"A -> 2 B": "k*A"}, {"conserved": ["A + B"]}, "'A -> 2 B' does not conserve the sum A \\+ B"),
        ({"N2O4 -> NO2": "k*N2O4"}, {"formulas": ["N2O4", "NO2"]}, "'N2O4 -> NO2' does not conserve the element N"),
        ({"A -> B": "k*A"}, {"conserved": ["A + X"]}, "must be of the species A, B"),
        ({"A -> B": "k*A"}, {"controls": ["A", "B"]}, "'A -> B' changes only"),
    ],
)
def test_a_faulty_reaction_is_named(reactions, options, message):
    with pytest.raises(ValueError, match=message):
        asy.Mechanism.from_reactions(reactions, {"k": RANGE}, **options)


def test_a_reaction_of_order_zero_stops_when_its_reactant_is_used_up():
    with pytest.warns(UserWarning, match="For mass action write A\\*k"):
        mechanism = asy.Mechanism.from_reactions({"A -> B": "k"}, {"k": RANGE})
    times = np.linspace(0, 4, 21)
    exact = np.column_stack([np.maximum(1 - 0.43 * times, 0), np.minimum(0.43 * times, 1)])
    assert_allclose(asy.Simulator(mechanism, constants={"k": 0.43}).solve([1, 0], times), exact, atol=1e-6)
    readings = pd.DataFrame(np.random.default_rng(0).normal(exact, 0.01), columns=["A", "B"]).assign(t=times)
    path = asy.fit(readings, library=mechanism, progress=False).simulate([1, 0], times)
    assert path.min() == 0
    assert_allclose(path, exact, atol=0.02)


@pytest.mark.parametrize(("rate", "nonnegative"), [("(1 + sin(t))*A", True), ("A - 0.2", False)])
def test_a_rate_that_turns_negative_is_followed_as_written(rate, nonnegative):
    mechanism = asy.Mechanism.from_reactions({"A -> B": rate})
    assert mechanism.structure().nonnegative == nonnegative
    assert_allclose(asy.Simulator(mechanism).solve([0.1, 0], [0, 1, 2]).sum(axis=1), 0.1)


@pytest.mark.parametrize("method", ["lsoda", "dopri5"])
def test_a_simulator_keeps_to_positive_amounts_and_conserves_them(method):
    mechanism = asy.Mechanism.from_reactions({"A -> B": "3*sqrt(A)", "2 B -> C": "5*B^2"})
    paths = asy.Simulator(mechanism, method=method).solve([[1, 0, 0], [0.5, -0.01, 0]], np.linspace(0, 5, 30))
    assert paths.min() == 0
    assert_allclose(paths @ [1, 1, 2], np.full((30, 2), [1, 0.5]).T, rtol=1e-6)


def test_a_campaign_fits_a_network_and_reopens_with_it(campaign):
    forward, back = asy.Campaign.open(campaign.path).model.reactions
    assert (forward.change, back.change) == ({"A": -1, "B": -1, "C": 1}, {"A": 1, "B": 1, "C": -1})
    assert forward.constants["k1"].low < 0.8 < forward.constants["k1"].high
    assert float(back.rate.subs("C", 1)) == pytest.approx(0.3, rel=0.05)
    assert asy.Campaign(SPACE, BINDING, path=campaign.path).model.structure.network


def test_a_design_space_with_negative_amounts_is_refused():
    with pytest.raises(ValueError, match="A is a concentration"):
        asy.Campaign(asy.DesignSpace({"A": (-1, 1), "B": 1, "C": 0}, duration=1.0, samples=5), BINDING)


def test_a_model_keeps_to_positive_amounts_and_conserves_them(campaign):
    with warnings.catch_warnings(action="ignore"):
        path = campaign.model.simulate({"A": 1, "B": -0.01, "C": 1e-9}, [0, 1, 100, np.inf])
    assert path.min() == 0
    assert_allclose(path @ [[1, 1], [1, 0], [0, 1]], np.tile([1, 1e-9], (4, 1)), rtol=1e-6)


def test_a_network_is_shown_as_reactions(campaign, tmp_path):
    model = campaign.model
    assert str(model).startswith("1. A + B -> C   at k1*A*B\n2. C -> A + B   at k2*C\n  k1 = ")
    assert list(model.summary().reaction) == ["A + B -> C", "C -> A + B"]
    assert model.rivals().reactions.iloc[0] == "A + B -> C at A*B*k1; C -> A + B at C*k2"
    assert r"A + B &\rightarrow C & v &= 0." in model.to_latex()
    assert asy.stopping.precise(1e-4)(campaign) is None
    asy.write_report(campaign, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("&#x02192;") == 2


def test_edited_equations_have_no_reactions():
    assert asy.Mechanism.from_json(json.loads(json.dumps(BINDING.to_json()))) == BINDING
    assert replace(BINDING, starts={"C": 0}).structure().network
    assert not replace(BINDING, equations={**BINDING.equations, "C": "k1*A*B"}).structure().network
    assert not replace(BINDING, corrections=asy.Library(1)).structure().network


def test_the_graph_has_each_species_and_reaction_as_text():
    odd = r"$\x^$ <b>"
    reactions = {f"-> `{odd}`": "T*u/(1 + B)", f"2 `{odd}` <-> B": (f"T*`{odd}`^2", "T*B"), "B ->": "T*B"}
    structure = asy.Mechanism.from_reactions(reactions).structure(["T", "u"])
    members = np.array([[1.0, 1, 1, 1], [1, 1, 1, 0]])
    model = asy.Model((Posterior(structure, members, np.array([0.6, 0.4]), np.zeros((4, 4))),), (), {}, {})
    (figure := asy.plots.network(model)).canvas.draw()
    (panel,) = figure.axes
    assert [text.get_text() for text in panel.texts] == [r"\$\x^\$ <b>", "$B$", "$u$", "1", "2, 3", "4 (60%)", "2"]
    assert sorted(line.get_linestyle() for line in panel.patches) == ["--"] * 2 + ["solid"] * 4
    assert "<b>" not in model._repr_html_()
    (figure := asy.plots.inclusion(model)).canvas.draw()
    assert [bar.get_width() for bar in figure.axes[0].patches] == pytest.approx([1, 1, 1, 0.6])


def test_the_search_adds_what_a_network_lacks_within_its_balances():
    truth, times = asy.Mechanism.from_reactions({"A -> B": "0.5*A", "A -> C": "0.2*A"}), np.linspace(0, 8, 25)
    readings = np.random.default_rng(0).normal(asy.Simulator(truth).solve([[1, 0, 0], [2, 1, 0]], times), 0.01)
    options = {"species": [*"ABC"], "conserved": ["A + B + C"], "corrections": asy.Reactions()}
    mechanism = asy.Mechanism.from_reactions({"A -> B": "k*A"}, {"k": RANGE}, **options)
    assert asy.Mechanism.from_json(json.loads(json.dumps(mechanism.to_json()))) == mechanism
    assert mechanism.corrections.conserved == ("A + B + C",)
    runs = [pd.DataFrame(each, columns=[*"ABC"]).assign(t=times) for each in readings]
    stated, found = (model := asy.fit(runs, library=mechanism, progress=False)).reactions
    assert not model.rivals(100).reactions.str.contains(r"A -> B at [\d.]+\*A(?:;|$)").any()
    assert (stated.change, found.change) == ({"A": -1, "B": 1}, {"A": -1, "C": 1})
    assert found.constants["k1"].value == pytest.approx(0.2, rel=0.03)


def test_reactions_are_only_added_to_a_network_and_its_own_species():
    with pytest.raises(ValueError, match="only be added to a network"):
        asy.Mechanism({"x": "-x"}, corrections=asy.Reactions()).structure()
    with pytest.raises(ValueError, match="List those species"):
        replace(BINDING, corrections=asy.Reactions(unmeasured={"I": 0}))


def test_added_reactions_may_use_any_amount_of_a_held_species():
    options = {"formulas": ["CO2", "H2O", "H2CO3"], "corrections": asy.Reactions()}
    hydration = asy.Mechanism.from_reactions({"CO2 + H2O -> H2CO3": "k*CO2*H2O"}, {"k": RANGE, "H2O": 55}, **options)
    assert hydration.structure().rules.allow(np.array([[1, -1], [1, 0], [2, -1]])).tolist() == [True, False, False]


def test_stated_reactions_keep_their_catalysts_when_stored():
    rates = {"A -> B": "k*A*P", "S + 2 P -> 3 P": "S*P**2/(1 + P**2)", "B + P -> P": "B*tanh(P)"}
    structure = asy.Mechanism.from_reactions(rates, {"k": 0.3}).structure()
    model = asy.Model((Posterior.point(structure, structure.fixed, 0.0),), (), {}, {})
    assert [str(each.step) for each in asy.Model.from_json(model.to_json()).reactions] == [*rates]


def test_a_search_for_further_reactions_keeps_the_other_optimum():
    times = np.linspace(0, 10, 101)
    product = 1 - (2 * np.exp(-0.5 * times) - 0.5 * np.exp(-2 * times)) / 1.5
    options = {"starts": {"A": 1, "B": 0, "C": 0}, "corrections": asy.Reactions(conserved="A + B + C")}
    chain = asy.Mechanism.from_reactions({"A -> B": "a*A", "B -> C": "b*B"}, {"a": RANGE, "b": RANGE}, **options)
    model = asy.fit(pd.DataFrame({"t": times, "C": np.random.default_rng(0).normal(product, 0.003)}), library=chain)
    assert "several_optima" in {finding.code for finding in model.findings}
