"""Terms outside the library that would explain what a model cannot."""

import math
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import sympy

from activesindy.equations.basis import Basis
from activesindy.equations.library import Library
from activesindy.inference.objective import Estimate, Objective
from activesindy.inference.preparation import term_scales
from activesindy.inference.refinement import refine

CONVINCING = 10.0
"""The drop in score that a wider library must bring."""
_MOST_COEFFICIENTS = 400
_LARGEST_SEARCH = 1500
_MOST_ROWS = 4000


@dataclass(frozen=True)
class Suggestion:
    """Terms that would help, named with their equations, and whether they would leave nothing that matters."""

    terms: tuple[str, ...]
    sufficient: bool


def missing_terms(objective: Objective, estimate: Estimate) -> Suggestion | None:
    """Try common functions of every variable, and monomials of one degree more, in every equation."""
    narrow = objective.basis
    functions = _functions(objective, estimate)
    return _search(objective, estimate, _widened(narrow, [*chain(*functions.values()), *_monomials(narrow)]))


def imitated_terms(objective: Objective, estimate: Estimate) -> Suggestion | None:
    """Try common functions of a variable in place of its powers, as sin(x) for x and x³."""
    narrow, functions = objective.basis, _functions(objective, estimate)
    basis = _widened(narrow, list(chain(*functions.values())))
    free = np.zeros(basis.shape, dtype=bool)
    free[:, : len(narrow.terms)] = narrow.free & ((estimate.coefficients != 0) | (narrow.complexity <= 1))
    for state, term in np.argwhere(narrow.free & (estimate.coefficients != 0)):
        if len(symbols := narrow.terms[term].free_symbols) == 1:
            free[state, [basis.terms.index(function) for function in functions[symbols.pop()]]] = True
    return _search(objective, estimate, replace(basis, free=free & basis.free))


def _search(objective: Objective, estimate: Estimate, basis: Basis) -> Suggestion | None:
    """Refine the estimate on a basis with more terms at its end. None if they do not help."""
    n_old, rows = len(objective.basis.terms), np.arange(min(len(objective.series), _MOST_ROWS))
    if not basis.free[:, n_old:].any() or basis.free.sum() > _LARGEST_SEARCH:
        return None
    padded = np.pad(estimate.coefficients, ((0, 0), (0, len(basis.terms) - n_old)))
    objective, estimate = objective.on(rows), Estimate(padded, estimate.states[rows], estimate.noise)
    scale, undefined = term_scales(basis, objective.series, estimate.states, objective.slope)
    wider = replace(objective, basis=replace(basis, free=basis.free & ~undefined), scale=scale)
    before = wider.retune(estimate)
    after = refine(wider, before).best

    strength = np.abs(after.coefficients) / scale
    strength[:, :n_old] = 0.0
    if after.score > before.score - CONVINCING or not strength.any():
        return None
    left = wider.examine(after)
    if left.large.any() and left.share.max() > 0.5 * wider.examine(before).share.max():
        return None
    columns = np.argsort(-strength, axis=None)[: np.count_nonzero(strength)]
    return Suggestion(tuple(map(basis.label, columns)), not left.large.any())


def _widened(basis: Basis, terms: list[sympy.Expr]) -> Basis:
    """The basis with more terms, which are open to every equation that is not wholly known."""
    new = tuple(term for term in dict.fromkeys(terms) if term not in basis.terms)
    free = np.hstack([basis.free, np.repeat(basis.free.any(axis=1, keepdims=True), len(new), axis=1)])
    more = ((0, 0), (0, len(new)))
    knowledge = np.pad(basis.required, more), np.pad(basis.fixed, more), np.pad(basis.signs, more)
    return Basis(basis.states, basis.inputs, basis.terms + new, free, *knowledge)


def _monomials(basis: Basis) -> list[sympy.Expr]:
    n_states, count = len(basis.states), len(basis.variables)
    highest = max((int(c) for c, t in zip(basis.complexity, basis.terms, strict=True) if t.is_polynomial()), default=0)
    degrees = [d for d in range(max(highest + 2, 4)) if n_states * math.comb(count + d, d) <= _MOST_COEFFICIENTS]
    return list(Library(max(degrees, default=0)).bind(basis.states, basis.inputs).terms)


def _functions(objective: Objective, estimate: Estimate) -> dict[sympy.Symbol, list[sympy.Expr]]:
    """For each variable, the common functions that suit its range."""
    variables = np.hstack([estimate.states, objective.series.controls])
    symbols = map(sympy.Symbol, objective.basis.variables)
    return {x: _suited(x, values.min(), values.max()) for x, values in zip(symbols, variables.T, strict=True)}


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
