"""Terms outside the library that would explain what a model cannot."""

import math
from dataclasses import dataclass, replace

import numpy as np
import sympy

from activesindy.data.arrays import Floats
from activesindy.discovery.objective import Estimate, Objective
from activesindy.discovery.preparation import term_scales
from activesindy.discovery.refinement import refine
from activesindy.dynamics.basis import Basis
from activesindy.dynamics.library import Library

CONVINCING = 10.0
"""The drop in score that a wider library must bring."""
_MOST_COEFFICIENTS = 400
_LARGEST_SEARCH = 2000
_MOST_ROWS = 4000


@dataclass(frozen=True)
class Suggestion:
    """Terms that would help, named with their equations, and whether they would leave nothing that matters."""

    terms: tuple[str, ...]
    sufficient: bool


def suggest(objective: Objective, estimate: Estimate, *, monomials: bool = True) -> Suggestion | None:
    """Search a wider library, from the estimate on. None if that does not help.

    It adds common functions of each variable, and with `monomials` those of one degree more, if they are few.
    """
    rows = np.arange(min(len(objective.series), _MOST_ROWS))
    objective, estimate = objective.on(rows), replace(estimate, states=estimate.states[rows])
    variables = np.hstack([estimate.states, objective.series.controls])
    narrow = objective.basis
    terms = [
        term for name, values in zip(narrow.variables, variables.T, strict=True) for term in _functions(name, values)
    ]
    basis = _widened(narrow, terms + (_monomials(narrow) if monomials else []))
    if basis.free.sum() > _LARGEST_SEARCH:
        return None
    scale, undefined = term_scales(basis, variables, objective.slope)
    wider = replace(objective, basis=replace(basis, free=basis.free & ~undefined), scale=scale)
    padded = np.pad(estimate.coefficients, ((0, 0), (0, len(basis.terms) - len(narrow.terms))))
    before = wider.retune(replace(estimate, coefficients=padded))
    after = refine(wider, before).best

    strength = np.where(basis.free, np.abs(after.coefficients) / scale, 0.0)
    strength[:, : len(narrow.terms)] = 0.0
    if after.score > before.score - CONVINCING or not strength.any():
        return None
    columns = np.argsort(-strength, axis=None)[: np.count_nonzero(strength)]
    left = wider.examine(after)
    if left.large.any() and left.share.max() > 0.5 * wider.examine(before).share.max():
        return None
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


def _functions(name: str, values: Floats) -> list[sympy.Expr]:
    """The common functions that suit a variable with these values."""
    x = sympy.Symbol(name)
    low, high = values.min(), values.max()
    functions = [sympy.sin(x), sympy.cos(x)] if 0.5 < high - low < 100 else []
    if high - low > 0.5 and max(-low, high) < 10:
        functions += [sympy.exp(x), sympy.exp(-x), sympy.tanh(x)]
    if high > 0 and low > -0.05 * high:
        halves = sympy.Integer(2) ** round(math.log2(high)) / np.array([16, 8, 4, 2])
        functions += [sympy.sqrt(x), sympy.log(x), 1 / x, *(x / (half + x) for half in halves)]
    elif high > 0:
        functions += [x * sympy.Abs(x), sympy.Abs(x)]
    return functions
