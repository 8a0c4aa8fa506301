"""Libraries larger than the user's, which can mimic what is no change.

A library that is nearly right fits each stretch of a path with other coefficients, and so does one whose true
coefficients drift. Neither must pass for a sudden change.
"""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
import sympy

from activesindy.data.arrays import Mask
from activesindy.equations.basis import Basis
from activesindy.likelihood.evidence import PRIOR_WIDTH
from activesindy.streaming.noise import persistence
from activesindy.streaming.refitting import Review
from activesindy.streaming.regression import Regression
from activesindy.streaming.summary import Summary

MISSING_WIDTH = 1.0
"""The prior standard deviation of a term that the library lacks, in units of its scale."""
TREND_WIDTH = 0.1
"""That of a coefficient's drift over the recent samples."""
_MOST_MONOMIALS = 200
"""Over all equations. Degrees that would need more are left out."""
_CAUTION = 1.5
_CLOCK = "time before the last sample"


def enriched(review: Review, more_degrees: int) -> Regression:
    """The recent samples over the library's terms and some more.

    The further terms are the step of each input over a link, in case it is not truly held; monomials of higher
    degree; and, if the monitor is to follow drift, the model's terms times the time.
    """
    basis, table, used = review.setup.basis, review.table, review.coefficients != 0
    drifting = np.flatnonzero(used.any(axis=0) & (review.setup.memory < math.inf))
    richer, inputs = _richer(basis, more_degrees, tuple(drifting.tolist())), table[:, 1 + len(basis.states) :]
    table = np.hstack([table, np.diff(inputs, axis=0, append=inputs[-1:]), table[:, :1] - table[-1, 0]])
    coefficients, widths, n_terms = np.zeros(richer.shape), np.full(richer.shape, MISSING_WIDTH), len(basis.terms)
    coefficients[:, :n_terms], widths[:, :n_terms] = review.coefficients, PRIOR_WIDTH
    widths[:, n_terms : n_terms + len(drifting)] = TREND_WIDTH * used[:, drifting]
    estimate = replace(review.estimate, coefficients=coefficients)
    return Regression(Review(replace(review.setup, basis=richer), table, Summary.none(richer), estimate), widths)


def offered(rich: Regression) -> Mask:
    """(n_states, n_terms): which terms of an enriched regression are the library's own, or their trends."""
    return np.not_equal(rich.widths, MISSING_WIDTH)


def lacking(review: Review) -> list[str]:
    """The monomials beyond the library that clearly help the recent samples, named with their equations."""
    rich = enriched(review, more_degrees=2)
    basis, own = rich.review.setup.basis, {*map(sympy.Symbol, review.setup.basis.variables)}
    given = offered(rich) | np.array([not term.free_symbols <= own for term in basis.terms])
    earned = rich.earning(given, _CAUTION * persistence(review.track.residuals).max())
    return [rich.review.setup.structure.label(column) for column in np.flatnonzero(earned & ~given)]


@lru_cache(maxsize=16)
def _richer(basis: Basis, more_degrees: int, drifting: tuple[int, ...]) -> Basis:
    steps, symbols = [f"step of {name}" for name in basis.inputs], [*map(sympy.Symbol, basis.variables)]
    trends = [sympy.Symbol(_CLOCK) * basis.terms[term] for term in drifting]
    terms = dict.fromkeys([*basis.terms, *trends, *map(sympy.Symbol, steps)])
    for degree in range(int(basis.complexity.max()) + more_degrees + 1 if more_degrees else 0):
        if math.comb(len(symbols) + degree, degree) * len(basis.states) <= _MOST_MONOMIALS:
            terms |= dict.fromkeys(sympy.Mul(*factors) for factors in combinations_with_replacement(symbols, degree))
    free = np.ones((len(basis.states), len(terms)), dtype=bool)
    return Basis(basis.states, (*basis.inputs, *steps, _CLOCK), tuple(terms), free, ~free, *np.zeros((2, *free.shape)))
