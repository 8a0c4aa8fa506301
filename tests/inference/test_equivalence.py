"""Networks that have the same equations."""

import numpy as np
import pandas as pd
import pytest

import activesindy as asy
from activesindy.data.findings import Code
from activesindy.equations.reactions import parse_reaction
from activesindy.equations.structure import Structure
from activesindy.inference.checks import of_posteriors
from activesindy.inference.equivalence import equivalents
from activesindy.inference.posterior import Posterior


def network(*texts):
    steps = [parse_reaction(text)[0] for text in texts]
    return Structure(tuple("ABC"), (), tuple(step.term(step.mass_action, "ABC") for step in steps), network=True)


def swaps(structure, *values):
    return {(*map(str, old), "for", *map(str, new)) for old, new in equivalents(structure, np.array(values))}


def test_a_branch_into_two_products_has_no_equivalent():
    structure = network("A -> B", "A -> C", "B + C -> A")
    assert not [*of_posteriors([Posterior(structure, np.array([[1.0, 2, 3]]), np.ones(1), 1e-6 * np.eye(3))], {})]


def test_equivalents_need_positive_rates():
    structure = network("A -> 2 B", "A -> 2 C")
    assert swaps(structure, 2.0, 1.0) == {("A -> 2 C", "for", "A -> B + C")}
    assert swaps(structure, 1.0, 2.0) == {("A -> 2 B", "for", "A -> B + C")}


def test_a_forbidden_reaction_is_no_equivalent():
    structure = network("2 A -> 2 B", "2 A -> A + B")
    assert swaps(structure, 1.0, 0.0) == {("2 A -> 2 B", "for", "2 A -> A + B")}
    assert not swaps(structure.forbidding(np.array([False, True])), 1.0, 0.0)


def test_an_equivalent_is_named_and_is_no_rival():
    structure = network("2 A -> 2 B", "2 A -> A + B", "A -> B")

    def found(rival):
        posterior = Posterior(structure, np.array([[1.0, 0, 0], rival]), np.array([0.6, 0.4]), np.full((1, 1), 1e-4))
        return {finding.code: finding for finding in of_posteriors([posterior], dict.fromkeys("ABC", (0, 1)))}

    (finding,) = found([0, 2.01, 0]).values()
    assert (finding.code, finding.severity) == (Code.EQUIVALENT_NETWORKS, "remark")
    assert "2 A -> A + B in place of 2 A -> 2 B" in finding.message
    assert "has A -> B at 1.5*A in place of 2 A -> 2 B at A**2" in found([0, 0, 1.5])[Code.RIVAL_TERMS].message


@pytest.mark.parametrize(("rate", "rival"), [(2.03, False), (2.06, True)])
def test_equivalent_steps_are_a_rival_if_their_fitted_rate_differs(rate, rival):
    """At the rate 2 the equations are the same. Fits of equivalent networks to the same data agree within 2%."""
    members = np.array([[1.0, 0], [0, rate]])
    posterior = Posterior(network("2 A -> 2 B", "2 A -> A + B"), members, np.array([0.6, 0.4]), np.full((1, 1), 1e-4))
    found = {finding.code for finding in of_posteriors([posterior], dict.fromkeys("ABC", (0, 1)))}
    assert (Code.RIVAL_TERMS in found) == rival


@pytest.mark.parametrize(("rate", "verdict"), [("k*A", "undecided"), ("k*A^2", "settled")])
def test_no_verdict_chooses_between_rivals_with_the_same_equations(rate, verdict, codes):
    """The narrow range alone gives odds of over 20 to 1."""
    rivals = {
        "one step": asy.Mechanism.from_reactions({"A -> B + C": "k*A"}, {"k": (0.45, 0.55)}),
        "two steps": asy.Mechanism.from_reactions({"A -> C": rate, "A -> A + B": rate}, {"k": (1e-4, 1e3)}),
    }
    left = np.exp(-0.5 * (times := np.linspace(0, 6, 30)))
    readings = np.random.default_rng(0).normal(np.column_stack([left, 1 - left, 1 - left]), 0.01)
    model = asy.fit(pd.DataFrame(readings, columns=[*"ABC"]).assign(t=times), library=rivals, progress=False)
    assert model.probabilities["one step"] > 0.96
    assert model.verdict == verdict
    assert (Code.EQUIVALENT_NETWORKS in codes(model)) == (verdict == "undecided")


@pytest.mark.parametrize(("second", "named"), [(0.3, True), (0.26, False)])
def test_reactions_in_a_whole_ratio_may_be_one_with_high_counts(second, named):
    structure = network("A + B -> A + C", "A + B ->")
    posterior = Posterior(structure, np.array([[0.601, second]]), np.ones(1), 1e-6 * np.eye(2))
    model = asy.Model((posterior,), tuple(of_posteriors([posterior], {})), {}, {})
    assert ("A + 3 B -> 2 C in place of A + B -> A + C and A + B ->" in str(model)) == named
    assert [each.replaceable for each in model.reactions] == [named] * 2
