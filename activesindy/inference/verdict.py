"""Whether an answer can be trusted, and why."""

from collections.abc import Mapping, Sequence

import numpy as np

from activesindy.data.arrays import Ints
from activesindy.equations.basis import Basis
from activesindy.equations.text import difference, listed
from activesindy.inference.model import Kind, Model, Verdict
from activesindy.inference.posterior import Posterior

SETTLING_ODDS = 20.0
"""The best model must be this many times likelier than any rival."""
SETTLING_ERRORS = 5.0
"""Each coefficient must lie this many standard errors from zero."""
_MOST_NAMED = 4


def conclude(
    basis: Basis,
    posterior: Posterior,
    *,
    misfits: Sequence[str] = (),
    doubts: Sequence[str] = (),
    remarks: Sequence[str] = (),
    tested: Mapping[str, tuple[float, float]],
    noise: Mapping[str, float] | None = None,
    kind: Kind = "ode",
) -> Model:
    """Judge a posterior and make it a model.

    Args:
        basis: The terms.
        posterior: The result of the term search.
        misfits: Sentences on what the model fails to explain. Any makes it inadequate.
        doubts: Sentences on what the data leave open. Any keeps it from being settled.
        remarks: Sentences that do not bear on the verdict.
        tested: The range of each variable in the data.
        noise: The standard deviation of each state's sensor noise.
        kind: What the left-hand sides are.
    """
    misfits = [*misfits, *_contradictions(basis, posterior)]
    doubts = [*doubts, *_constant_inputs(basis, tested), *_rivals(basis, posterior), *_vague(basis, posterior)]
    verdict: Verdict = "inadequate" if misfits else "undecided" if doubts else "settled"
    causes = [*misfits, *doubts] or ["No rival set of terms comes close, and every coefficient is well determined."]
    return Model(basis, posterior, verdict, (*causes, *remarks), dict(tested), dict(noise or {}), kind=kind)


def close_rivals(posterior: Posterior) -> Ints:
    """The members that are too likely to be ruled out."""
    return np.flatnonzero(posterior.weights[1:] * SETTLING_ODDS > posterior.weights[0]) + 1


def _contradictions(basis: Basis, posterior: Posterior) -> list[str]:
    wrong = np.flatnonzero(posterior.members[0] * basis.signs < 0)
    return [f"The data contradict the sign given for {basis.label(column)}." for column in wrong]


def _constant_inputs(basis: Basis, tested: Mapping[str, tuple[float, float]]) -> list[str]:
    used = {str(symbol) for term in np.flatnonzero(basis.free.any(axis=0)) for symbol in basis.terms[term].free_symbols}
    return [
        f"{name} never varied from {low:g}, so its effect cannot be told from that of other terms."
        for name, (low, high) in tested.items()
        if low == high and name in used
    ]


def _rivals(basis: Basis, posterior: Posterior) -> list[str]:
    best, weights = posterior.members[0], posterior.weights
    if not len(close := close_rivals(posterior)):
        return []
    inclusion = posterior.inclusion.ravel()
    disputed = np.flatnonzero(((posterior.members[close] != 0) != (best != 0)).any(axis=0))
    disputed = disputed[np.argsort(np.abs(inclusion[disputed] - 0.5))]
    terms = listed([f"{basis.label(column)} ({inclusion[column]:.0%})" for column in disputed], _MOST_NAMED)
    rivals = [
        f"A rival with probability {weights[rival]:.0%}, against {weights[0]:.0%}, "
        f"has {difference(basis, best, posterior.members[rival])}."
        for rival in close[:2]
    ]
    return [f"In doubt, with the probability of being present: {terms}.", *rivals]


def _vague(basis: Basis, posterior: Posterior) -> list[str]:
    values = np.abs(posterior.members[0].ravel()[posterior.support])
    vague = [basis.label(column) for column in posterior.support[values < SETTLING_ERRORS * posterior.errors]]
    return [f"Poorly determined: the coefficient of {listed(vague, _MOST_NAMED)}."] if vague else []
