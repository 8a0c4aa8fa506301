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

CONVINCING = 15.0
"""The drop in score that a wider library must bring."""
_MOST_COEFFICIENTS = 400
_MOST_ROWS = 4000


@dataclass(frozen=True)
class Suggestion:
    """Terms that would help, named with their equations, and whether they would leave nothing that matters."""

    terms: tuple[str, ...]
    sufficient: bool


def suggest(objective: Objective, estimate: Estimate) -> Suggestion | None:
    """Search a wider library, from the estimate on. None if that does not help."""
    rows = np.arange(min(len(objective.series), _MOST_ROWS))
    objective, estimate = objective.on(rows), replace(estimate, states=estimate.states[rows])
    variables = np.hstack([estimate.states, objective.series.controls])
    basis = _widened(objective.basis, variables)
    scale, undefined = term_scales(basis, variables, objective.slope)
    wider = replace(objective, basis=replace(basis, free=basis.free & ~undefined), scale=scale)
    padded = np.pad(estimate.coefficients, ((0, 0), (0, len(basis.terms) - len(objective.basis.terms))))
    before = wider.retune(replace(estimate, coefficients=padded))
    after = refine(wider, before).best

    offered = np.pad(objective.basis.free, ((0, 0), (0, padded.shape[1] - len(objective.basis.terms))))
    strength = (np.abs(after.coefficients) / scale * (basis.free & ~offered)).ravel()
    if after.score > before.score - CONVINCING or not strength.any():
        return None
    columns = np.argsort(-strength)[: np.count_nonzero(strength)]
    left = wider.examine(after)
    if left.large.any() and left.share.max() > 0.5 * wider.examine(before).share.max():
        return None
    return Suggestion(tuple(map(basis.label, columns)), not left.large.any())


def _widened(basis: Basis, variables: Floats) -> Basis:
    """The basis with common functions of each variable, and with monomials of one degree more if they are few."""
    terms: list[sympy.Expr] = []
    for name, values in zip(basis.variables, variables.T, strict=True):
        terms += _functions(sympy.Symbol(name), values)
    n_states, count = len(basis.states), len(basis.variables)
    highest = max((int(c) for c, t in zip(basis.complexity, basis.terms, strict=True) if t.is_polynomial()), default=0)
    degrees = [d for d in range(max(highest + 2, 4)) if n_states * math.comb(count + d, d) <= _MOST_COEFFICIENTS]
    terms += Library(max(degrees, default=0)).bind(basis.states, basis.inputs).terms
    new = tuple(term for term in dict.fromkeys(terms) if term not in basis.terms)

    def padded(array: np.ndarray, value: object = 0) -> np.ndarray:
        return np.hstack([array, np.full((n_states, len(new)), value, dtype=array.dtype)])

    free = padded(basis.free, basis.free.any(axis=1, keepdims=True))
    knowledge = (padded(basis.required), padded(basis.fixed), padded(basis.signs))
    return Basis(basis.states, basis.inputs, basis.terms + new, free, *knowledge)


def _functions(x: sympy.Symbol, values: Floats) -> list[sympy.Expr]:
    """Those that suit a variable with these values."""
    low, high = values.min(), values.max()
    functions = [sympy.sin(x), sympy.cos(x)] if 0.5 < high - low < 100 else []
    if high - low > 0.5 and max(-low, high) < 10:
        functions += [sympy.exp(x), sympy.exp(-x), sympy.tanh(x)]
    if high > 0 and low > -0.05 * high:
        halves = {float(f"{half:.1g}") for half in high * np.array([0.1, 0.2, 0.5])}
        functions += [sympy.sqrt(x), sympy.log(x), 1 / x, *(x / (sympy.nsimplify(half) + x) for half in sorted(halves))]
    elif high > 0:
        functions += [x * sympy.Abs(x), sympy.Abs(x)]
    return functions
