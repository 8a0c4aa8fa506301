"""A library larger than the user's, which can mimic most of what that one lacks.

A library that is nearly right fits each stretch of a path with other coefficients. That must not pass for changes.
"""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
import sympy

from activesindy.dynamics.basis import Basis
from activesindy.dynamics.library import MAX_COEFFICIENTS, Library
from activesindy.streaming.refitting import Review
from activesindy.streaming.summary import Summary

MORE_DEGREES = 2
_MOST_MONOMIALS = 200
"""Over all equations. Degrees that would need more are left out."""


def enriched(review: Review) -> Review:
    """The recent samples over the library's terms and then some more.

    Those are monomials of higher degree, and the step of each input over a link, in case it is not truly held.
    """
    basis, inputs = review.setup.basis, review.table[:, 1 + len(review.coefficients) :]
    richer = _richer(basis)
    table = np.hstack([review.table, np.diff(inputs, axis=0, append=inputs[-1:])])
    coefficients = np.pad(review.coefficients, [(0, 0), (0, len(richer.terms) - len(basis.terms))])
    estimate = replace(review.estimate, coefficients=coefficients)
    return Review(replace(review.setup, basis=richer), table, Summary.none(richer), estimate)


@lru_cache(maxsize=16)
def _richer(basis: Basis) -> Basis:
    steps = [f"step of {name}" for name in basis.inputs]
    symbols, terms = [*map(sympy.Symbol, basis.variables)], dict.fromkeys([*basis.terms, *map(sympy.Symbol, steps)])
    for degree in range(int(basis.complexity.max()) + MORE_DEGREES + 1):
        if math.comb(len(symbols) + degree, degree) * len(basis.states) <= _MOST_MONOMIALS:
            terms |= dict.fromkeys(sympy.Mul(*factors) for factors in combinations_with_replacement(symbols, degree))
    return Library().bind(basis.states, [*basis.inputs, *steps], [*terms][: MAX_COEFFICIENTS // len(basis.states)])
