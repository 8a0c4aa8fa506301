"""Terms outside the library that would explain what a model cannot."""

import math
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import sympy

from activesindy.equations.basis import Basis
from activesindy.equations.library import Library
from activesindy.inference.optimiser import Estimate, retune
from activesindy.inference.search import Solution, search

CONVINCING = 10.0
"""The drop in score that a wider library must bring."""
_MOST_COEFFICIENTS = 400
_LARGEST_SEARCH = 1500


@dataclass(frozen=True)
class Suggestion:
    """Terms that would help, named with their equations, and whether they would leave nothing that matters."""

    terms: tuple[str, ...]
    sufficient: bool


def missing_terms(best: Solution) -> Suggestion | None:
    """Try common functions of every variable, and monomials of one degree more, in every open equation."""
    structure = best.estimate.structure
    terms = [*chain(*_functions(best).values()), *(best.residuals.usual_terms or _monomials(structure.basis))]
    terms = [term for term in terms if term not in structure.basis.terms or structure.mechanistic]
    equations = structure.basis.free.any(axis=1) | structure.mechanistic
    return _search(best, structure.basis.widened(terms, np.outer(equations, np.ones(len(terms), dtype=bool))))


def imitated_terms(best: Solution) -> Suggestion | None:
    """Try common functions of a variable in place of its powers, as sin(x) for x and x³, and the data's usual terms."""
    narrow, functions = best.estimate.structure.basis, _functions(best)
    present = narrow.free & (best.estimate.structure.coefficients(best.estimate.values) != 0)
    basis = replace(narrow, free=present | (narrow.free & (narrow.complexity <= 1)))
    for state, term in np.argwhere(present):
        if len(symbols := narrow.terms[term].free_symbols) == 1:
            terms = [each for each in functions.get(symbols.pop(), ()) if _is_allowed(narrow, state, each)]
            basis = basis.widened(terms, np.outer(np.eye(len(present), dtype=bool)[state], np.ones(len(terms), bool)))
    usual = [term for term in best.residuals.usual_terms if term not in narrow.terms]
    return _search(best, basis.widened(usual, np.outer(narrow.free.any(axis=1), np.ones(len(usual), bool))))


def _is_allowed(basis: Basis, state: int, term: sympy.Expr) -> bool:
    return term not in basis.terms or bool(basis.free[state, basis.terms.index(term)])


def _search(best: Solution, basis: Basis) -> Suggestion | None:
    """Search from a solution on a basis with more terms. None if they do not help."""
    estimate = best.estimate
    narrow, structure = estimate.structure, replace(estimate.structure, basis=basis)
    new = structure.free & (structure.adopt(narrow, narrow.free.astype(float)) == 0) & ~structure.is_constant
    if not new.any() or basis.free.sum() > _LARGEST_SEARCH:
        return None
    values = structure.adopt(narrow, estimate.values)
    likelihood = estimate.likelihood.under(structure, values)
    if not (new & likelihood.structure.free).any():
        return None
    before = retune(Estimate(likelihood, values))
    after = search(before)

    strength = new * np.abs(after.estimate.values) / before.likelihood.scale
    # Terms need only pay their price if they are usual ones, or if something is known to be missing.
    usual = all(basis.terms[term] in best.residuals.usual_terms for term in structure.term[strength > 0])
    margin = 0.0 if usual or best.residuals.systematic else CONVINCING
    if not after.estimate.score <= before.score - margin or not strength.any():
        return None
    left = after.residuals
    if left.large.any() and left.share.max() > 0.5 * before.likelihood.residuals(before.values).share.max():
        return None
    columns = np.argsort(-strength)[: np.count_nonzero(strength)]
    return Suggestion(tuple(map(structure.label, columns)), not left.large.any())


def _monomials(basis: Basis) -> list[sympy.Expr]:
    n_states, count = len(basis.states), len(basis.variables)
    highest = max((int(c) for c, t in zip(basis.complexity, basis.terms, strict=True) if t.is_polynomial()), default=0)
    degrees = [d for d in range(max(highest + 2, 4)) if n_states * math.comb(count + d, d) <= _MOST_COEFFICIENTS]
    return list(Library(max(degrees, default=0)).bind(basis.states, basis.inputs).terms)


def _functions(best: Solution) -> dict[sympy.Symbol, list[sympy.Expr]]:
    """For each variable, the common functions that suit its range."""
    return {sympy.Symbol(name): _suited(sympy.Symbol(name), *span) for name, span in best.residuals.tested.items()}


def _suited(x: sympy.Symbol, low: float, high: float) -> list[sympy.Expr]:
    functions = [x**2, x**3, x**4, x**5]
    if 0.5 < high - low < 100:
        functions += [sympy.sin(x), sympy.cos(x)]
    if high - low > 0.5 and max(-low, high) < 10:
        functions += [sympy.exp(x), sympy.exp(-x), sympy.tanh(x)]
    if high > 0 and low > -0.05 * high:
        halves = sympy.Integer(2) ** round(math.log2(high)) / 32 * np.array([1, 2, 3, 4, 6, 8, 12, 16, 24])
        functions += [sympy.sqrt(x), sympy.log(x), x * sympy.log(x), 1 / x, *(x / (half + x) for half in halves)]
    elif high > 0:
        functions += [x * sympy.Abs(x), sympy.Abs(x)]
    return functions
