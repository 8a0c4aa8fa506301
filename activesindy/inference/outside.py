"""The checks that search with moves which the user did not allow. A model that such a move improves is not settled."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import sympy

from activesindy.data.findings import Code, Finding
from activesindy.equations.basis import Basis
from activesindy.equations.kinetics import MAX_SPECIES, ReactionRules
from activesindy.equations.library import Library
from activesindy.equations.parameters import Parameter
from activesindy.equations.structure import Structure
from activesindy.equations.text import listed, term_names
from activesindy.inference.forms.fixed import likeliest_shapes
from activesindy.inference.moves import MOVES, explains
from activesindy.inference.optimiser import CONVERGED, optimise
from activesindy.inference.posterior import CLOSE
from activesindy.inference.search import Candidate, Solution, by_score, choose_terms, search
from activesindy.likelihood.protocol import Extensible

CONVINCING = 3.0
"""The drop in score that other forms must bring to be named as the cause of a misfit."""
LATITUDE = 3.0
"""A number that the user may have guessed is sought within this factor."""
_MOST_COEFFICIENTS = 400
_LARGEST_SEARCH = 1500

Scope = Mapping[str, Collection[str]]
"""The states whose equations are in question, each with the variables whose shapes are."""


@dataclass(frozen=True)
class Suggestion:
    """Terms that would help, named with their equations."""

    terms: tuple[str, ...]  # the strongest first
    gain: float  # the drop in score that they bring
    sufficient: bool  # whether they would leave nothing that matters


def missing_terms(best: Solution) -> Suggestion | None:
    """Try the data's usual terms or monomials of one degree more, and then the families, in every open equation."""
    rates = best.residuals.usual_terms or _monomials(best.estimate.structure.basis)
    return _suggestion(best, rates, CONVERGED if best.residuals.systematic else CONVINCING)


def imitated_terms(best: Solution, scope: Scope | None = None) -> Suggestion | None:
    """Try the data's usual terms, and the families, in place of a model's terms, as sin(x) for x and x³.

    Any real gain counts: that the user chose the library is worth no more than the odds which settle a model.
    """
    return _suggestion(best, best.residuals.usual_terms, CONVERGED, scope)


def guessed_numbers(best: Solution) -> Iterator[Finding]:
    """Make constants of the numbers inside the kept terms, and name the other terms that the data then do without."""
    estimate, narrow, constants = best.estimate, best.estimate.structure, list[Parameter]()
    if not (narrow.optional[estimate.values != 0].any() and isinstance(estimate.likelihood, Extensible)):
        return
    kept = dict.fromkeys(term.rate for term in compress(narrow.terms, estimate.values) if not term.factors)
    freed = {rate: new for rate in kept if (new := _freed(rate, constants)) != rate}
    if not freed or narrow.complete:
        return
    terms = tuple(term._replace(rate=freed.get(term.rate, term.rate)) for term in narrow.terms)
    wide = replace(narrow, terms=terms).adding((), constants)
    values = np.insert(estimate.values, len(terms), np.zeros(len(constants)))
    before, after = optimise(estimate.under(narrow.adding(()))), choose_terms(estimate.under(wide, values))
    idle = (estimate.values != 0)[: len(terms)] & (after.estimate.values == 0)[: len(terms)]
    idle &= [term.rate not in freed for term in narrow.terms]
    if idle.any() and after.score < before.score + CLOSE:
        names = tuple(map(narrow.label, np.flatnonzero(idle)))
        guessed = listed([narrow.basis.names[narrow.basis.terms.index(rate)] for rate in freed], 3)
        message = (
            f"The term {listed(names, 3)} may only compensate for a slightly wrong number in {guessed}. Unless that "
            "number is exact, make it a constant with a range."
        )
        yield Finding(Code.GUESSED_NUMBER, "doubt", message, names)


def admitting_shapes(structure: Structure, scope: Scope) -> Structure:
    """The structure in which a check may try shapes.

    Functions of sums are too many to try in every check, and too flexible to name as the cause.
    """
    return replace(structure, growing=scope, families=tuple(f for f in structure.families if f.of != ("sum",)))


def _suggestion(
    best: Solution, rates: Sequence[sympy.Expr], margin: float, scope: Scope | None = None
) -> Suggestion | None:
    """The new terms of the best model with these rates on offer and all `MOVES` allowed, if it gains a margin."""
    narrow = best.estimate.structure
    states = [*compress(narrow.states, narrow.cells(narrow.free).any(axis=1) | np.full(1, narrow.complete))]
    if narrow.growing or narrow.rules:
        return None
    if narrow.nonnegative and len(narrow.states) <= MAX_SPECIES:
        rules = ReactionRules(np.zeros((0, len(narrow.states))))
        if reactions := _named(best, *_gain(best, replace(narrow, rules=rules)), margin):
            return reactions
    if (wide := replace(narrow.offering(rates, states), network=False)).free.sum() > _LARGEST_SEARCH:
        return None
    gain, after = _gain(best, admitting_shapes(wide, scope or dict.fromkeys(states, narrow.basis.arguments)))
    # Where no term can hold a constant, the best shapes have to be on offer from the start.
    if not isinstance(best.estimate.likelihood, Extensible) and (terms := likeliest_shapes(after, states)):
        gain, after = max((gain, after), _gain(best, wide.adding(terms)), key=lambda pair: pair[0])
    return _named(best, gain, after, margin)


def _named(best: Solution, gain: float, after: Candidate, margin: float) -> Suggestion | None:
    """The terms that a better model has gained, if they gain a margin and explain what was left."""
    narrow, structure, values = best.estimate.structure, after.structure, after.estimate.values
    new = [k for k, term in enumerate(structure.terms) if values[k] and term[:2] not in narrow.columns]
    # A tie is no gain, as when a source is a multiple of its derivative.
    usual = all(structure.terms[column].rate in best.residuals.usual_terms for column in new)
    if not (new and gain >= (CONVERGED if usual else margin) and explains(after.residuals, best.residuals)):
        return None
    new.sort(key=lambda column: -abs(values[column]) / after.estimate.likelihood.scale[column])
    names = term_names(structure, values)
    return Suggestion(tuple(structure.label(column, names) for column in new), gain, not after.residuals.large.any())


def _gain(best: Solution, wide: Structure) -> tuple[float, Candidate]:
    """The drop in score that a search brings within a wider structure, and its winner."""
    offered = len(wide.terms) > len(best.estimate.structure.terms)
    if not (offered or isinstance(best.estimate.likelihood, Extensible)):
        return 0.0, Candidate.chosen(best.estimate)
    start = best.estimate.under(wide)
    before = Candidate.fitted(start) if offered else Candidate.chosen(optimise(start))
    after, likelihood = search([before], MOVES)[0], before.estimate.likelihood
    if offered and best.estimate.structure.complete and likelihood.has_process_noise:
        # Process noise can take up most of a missing term, and move the constants far from where that would be seen.
        free = optimise(replace(before.estimate, likelihood=likelihood.with_process_noise(False)), noise=True)
        after = min(after, search([Candidate(free)])[0], key=by_score) if np.isfinite(free.score) else after
    return before.score - after.score, after


def _monomials(basis: Basis) -> tuple[sympy.Expr, ...]:
    n_states, count = len(basis.states), len(basis.variables)
    highest = max((int(c) for c, t in zip(basis.complexity, basis.terms, strict=True) if t.is_polynomial()), default=0)
    degrees = [d for d in range(max(highest + 2, 4)) if n_states * math.comb(count + d, d) <= _MOST_COEFFICIENTS]
    return Library(max(degrees, default=0)).bind(basis.states, basis.inputs).terms


def _freed(rate: sympy.Expr, constants: list[Parameter]) -> sympy.Expr:
    """A rate with a new constant, which joins `constants`, for each number but whole or half exponents and signs."""
    parts = []
    for part in rate.args:
        if not part.is_Number:
            part = _freed(part, constants)
        elif not ((rate.is_Pow and (2 * part).is_Integer) or (rate.is_Mul and part == -1) or part == 0):
            size = abs(float(part))
            constants.append(Parameter(f"number {len(constants)}", size / LATITUDE, size * LATITUDE))
            part = sympy.sign(part) * sympy.Symbol(constants[-1].name)
        parts.append(part)
    return rate if tuple(parts) == rate.args else rate.func(*parts)
