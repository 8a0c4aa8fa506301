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

_CLOCK = "time before the last sample"
_MOST_MONOMIALS = 200
"""Over all equations. Degrees that would need more are left out."""


def enriched(review: Review, more_degrees: int) -> Review:
    """The recent samples over the library's terms and then some more.

    Those are monomials of higher degree; the step of each input over a link, in case it is not truly held; and, if
    the monitor is to follow drift, the library's terms times the time.
    """
    basis, table = review.setup.basis, review.table
    richer, inputs = _richer(basis, more_degrees, review.setup.memory < math.inf), table[:, 1 + len(basis.states) :]
    table = np.hstack([table, np.diff(inputs, axis=0, append=inputs[-1:]), table[:, :1] - table[-1, 0]])
    coefficients = np.pad(review.coefficients, [(0, 0), (0, len(richer.terms) - len(basis.terms))])
    estimate = replace(review.estimate, coefficients=coefficients)
    return Review(replace(review.setup, basis=richer), table, Summary.none(richer), estimate)


@lru_cache(maxsize=16)
def _richer(basis: Basis, more_degrees: int, drifting: bool) -> Basis:
    steps, symbols = [f"step of {name}" for name in basis.inputs], [*map(sympy.Symbol, basis.variables)]
    trends = [sympy.Symbol(_CLOCK) * term for term in basis.terms] if drifting else []
    terms = dict.fromkeys([*basis.terms, *map(sympy.Symbol, steps), *trends])
    for degree in range(int(basis.complexity.max()) + more_degrees + 1 if more_degrees else 0):
        if math.comb(len(symbols) + degree, degree) * len(basis.states) <= _MOST_MONOMIALS:
            terms |= dict.fromkeys(sympy.Mul(*factors) for factors in combinations_with_replacement(symbols, degree))
    affordable = [*terms][: MAX_COEFFICIENTS // len(basis.states)]
    return Library().bind(basis.states, [*basis.inputs, *steps, _CLOCK], affordable)
