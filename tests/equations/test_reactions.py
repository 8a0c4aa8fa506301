"""Reactions as text, as terms and against balances."""

import numpy as np
import pytest
import sympy

from activesindy import Model
from activesindy.equations.balances import Balances, composition
from activesindy.equations.expressions import parse
from activesindy.equations.parameters import Parameter
from activesindy.equations.reactions import Step, parse_reaction
from activesindy.equations.structure import Structure
from activesindy.equations.terms import Term
from activesindy.inference.posterior import Posterior


@pytest.mark.parametrize(
    ("text", "change"),
    [
        ("A + 2 B -> C", {"A": -1, "B": -2, "C": 1}),
        ("A+2B->C", {"A": -1, "B": -2, "C": 1}),
        ("A + B + B --> C", {"A": -1, "B": -2, "C": 1}),
        ("C <- 2*B + A", {"A": -1, "B": -2, "C": 1}),
        ("[A] + 2[B] → [C]", {"A": -1, "B": -2, "C": 1}),
        ("-> A", {"A": 1}),
        ("A => ∅", {"A": -1}),
        ("A -> 0", {"A": -1}),
        ("H2O2 -> H2O + 1/2 O2", {"H2O2": -1, "H2O": 1, "O2": 0.5}),
        ("H+ + OH- -> H2O", {"H+": -1, "OH-": -1, "H2O": 1}),
        ("Fe^3+ + e- -> Fe+2", {"Fe^3+": -1, "e-": -1, "Fe+2": 1}),
        ("Ag+(aq) + [Cl-] -> AgCl(s)", {"Ag+(aq)": -1, "Cl-": -1, "AgCl(s)": 1}),
        ("1,3-butadiene + H2 -> 2-butene", {"1,3-butadiene": -1, "H2": -1, "2-butene": 1}),
        ("2 `a + b -> c` -> `3PG`", {"a + b -> c": -2, "3PG": 1}),
        ("E + S -> E + P", {"S": -1, "P": 1}),
    ],
)
def test_spellings(text, change):
    (step,) = parse_reaction(text)
    assert step.change == change
    assert parse_reaction(str(step)) == (step,)


@pytest.mark.parametrize("arrow", ["<->", "<=>", "⇌", "<-->"])
def test_a_reversible_reaction_is_two_steps(arrow):
    assert [*map(str, parse_reaction(f"2A {arrow} B"))] == ["2 A -> B", "B -> 2 A"]


def test_a_known_species_is_taken_whole():
    (step,) = parse_reaction("3PG + [A] -> 2 lactic acid", ["3PG", "[A]", "lactic acid"])
    assert step.change == {"3PG": -1, "[A]": -1, "lactic acid": 2}


@pytest.mark.parametrize("text", ["A + B", "A -> B -> C", "A + -> B", "A B -> C", "A -> A", "->", "0 A -> B", "A -> 2"])
def test_a_reaction_that_cannot_be_read_is_named(text):
    with pytest.raises(ValueError, match="Cannot read the reaction") as error:
        parse_reaction(text)
    assert repr(text) in str(error.value)


@pytest.mark.parametrize(
    ("rate", "change", "written"),
    [
        ("A*B", {"A": -1, "B": 1}, "A + B -> 2 B"),
        ("K*A**2", {"A": -1, "B": 1}, "2 A -> A + B"),
        ("A**2/(K + A**2)", {"A": -1, "B": 1}, "A -> B"),
        ("A*C/(K + A)", {"A": -1, "B": 1}, "A + C -> B + C"),
        ("1/(K + C)", {"A": 1}, "-> A"),
    ],
)
def test_the_rate_shows_the_catalysts(rate, change, written):
    assert str(Step.of(Term(parse(rate, "ABCK"), tuple(change.items())), "ABC")) == written


@pytest.mark.parametrize(
    ("formula", "parts"),
    [
        ("Ca(OH)2", {"Ca": 1, "O": 2, "H": 2}),
        ("[Fe(CN)6]^4-", {"Fe": 1, "C": 6, "N": 6, "charge": -4}),
        ("SO₄²⁻", {"S": 1, "O": 4, "charge": -2}),
        ("NH4+(aq)", {"N": 1, "H": 4, "charge": 1}),
        ("Ca++", {"Ca": 1, "charge": 2}),
        ("e-", {"charge": -1}),
    ],
)
def test_formulas(formula, parts):
    assert composition(formula) == parts


@pytest.mark.parametrize("formula", ["Fe3+", "SO42-", "Fe(CN)63-", "water", "Ca(OH", "OH)2", "", "H2 O", "H)(O"])
def test_a_formula_that_is_unclear_is_refused(formula):
    with pytest.raises(ValueError, match=r"formula|digit"):
        composition(formula)


def test_a_broken_balance_is_named():
    species = ["H2O2", "H2O", "O2"]
    Balances.of(species, "H2O2 + H2O", species).check(*parse_reaction("2 H2O2 -> 2 H2O + O2"), "")
    with pytest.raises(ValueError, match="'it' does not conserve the element O: it uses 2 and makes 3"):
        Balances.of(species, formulas=species).check(*parse_reaction("H2O2 -> H2O + O2"), "it")
    with pytest.raises(ValueError, match=r"does not conserve the sum H2O2 \+ 2 O2"):
        Balances.of(species, "H2O2 + 2*O2").check(*parse_reaction("H2O2 -> H2O + O2"), "it")


def test_a_model_gives_its_reactions_and_keeps_them_when_stored():
    (join,), (decay,) = parse_reaction("A + B -> C"), parse_reaction("C ->")
    rates = [(join, "A*B"), (decay, "C/(k1 + C)"), (decay, "C"), (join.reverse, "C")]
    terms = tuple(step.term(parse(rate, ["A", "B", "C", "k1"]), "ABC") for step, rate in rates)
    structure = Structure(tuple("ABC"), (), terms, (Parameter("k1", 0.1, 10),), network=True)
    members = np.array([[2, 3, 0, 0, 0], [2, 0, 1, 0, 0], [2, 0, 0, 1, 0]], dtype=float)
    model = Model((Posterior(structure, members, np.array([0.6, 0.3, 0.1]), 0.01 * np.eye(3)),), (), {}, {})
    first, second = Model.from_json(model.to_json()).reactions
    assert first.change == {"A": -1, "B": -1, "C": 1}
    assert first.rate == 2.0 * sympy.Symbol("A") * sympy.Symbol("B")
    assert first.constants["k2"] == pytest.approx((2, 1.804, 2.196), abs=1e-3)
    assert str(second.law) == "C*k3/(C + k1)"
    assert second.constants["k1"].value == pytest.approx(1)
    assert [first.probability, second.probability] == pytest.approx([1, 0.9])


def test_a_model_that_is_no_network_says_so():
    structure = Structure(("x",), (), (Term.of(sympy.Symbol("x"), "x"),))
    with pytest.raises(ValueError, match="no reactions"):
        _ = Model((Posterior.point(structure, np.ones(1)),), (), {}, {}).reactions
