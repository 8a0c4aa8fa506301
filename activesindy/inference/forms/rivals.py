"""When other forms keep a verdict open."""

from collections.abc import Iterator, Sequence

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.findings import Code, Finding
from activesindy.equations.families import DENOMINATOR
from activesindy.equations.structure import Structure
from activesindy.equations.text import differing_sides, in_words
from activesindy.inference.posterior import SETTLING_ODDS, Posterior

FLEXIBLE_ODDS = 400.0
FLEXIBLE_NUMBERS = 3
"""With so many free numbers, a composite or the terms in one variable can follow most smooth curves. That they fit then
says little, and they lead only by their low prices, which are a matter of judgement."""
FREE_ODDS = 2500.0
"""The same for a composite other than a denominator. There are so many that one often saves a number by chance."""


def settling_odds(structure: Structure, values: Floats) -> float:
    """The odds against all other forms at which the form of θ (n_parameters,) is settled."""
    basis, constants = structure.basis, set(structure.basis.constants)
    composites = (factor for term in structure.shaped for factor in term.factors if factor.summands)
    if flexible := {factor.shape for factor in composites if 1 + len(factor.constants) >= FLEXIBLE_NUMBERS}:
        return FLEXIBLE_ODDS if flexible == {DENOMINATOR.shape} else FREE_ODDS
    for row in structure.cells(structure.free & (values != 0)):
        terms = [basis.symbols[rate] for rate in np.flatnonzero(row)]
        for variable in basis.variables:
            own = [each for each in terms if each - constants == {variable}]
            inner = set().union(*own) & constants
            # A constant term lets a shape's own level go free too.
            if len(own) + len(inner) + (bool(inner) and set() in terms) >= FLEXIBLE_NUMBERS:
                return FLEXIBLE_ODDS
    return SETTLING_ODDS


def rival_forms(best: Posterior, others: Sequence[Posterior]) -> Iterator[Finding]:
    """Name the other forms of one library, unless they are unlikely even together."""
    chance, chances = best.weights.sum(), [other.weights.sum() for other in others]
    if others and sum(chances) * settling_odds(best.structure, best.best) > chance:
        for other, own in zip(others, chances, strict=True):
            sides = differing_sides(other.structure, other.best, best.structure, best.best)
            message = f"A rival form with probability {100 * own:.2g}%, against {chance:.0%}, has {in_words(sides)}."
            yield Finding(Code.RIVAL_FORMS, "doubt", message, tuple(sides))
