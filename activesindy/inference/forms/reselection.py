"""Choose all of a draft's terms at once: the library's, the uses of its shapes, and the summands of its composites.

To first order a summand is a column like any other. In a denominator D that of a monomial m is −f·m/D.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.composites import Composite, Summand
from activesindy.equations.shapes import Names, Shape
from activesindy.inference.descent import Problem, descend, pruned
from activesindy.inference.forms.drafts import Draft, Term
from activesindy.inference.forms.grammar import FEW_VARIABLES
from activesindy.inference.forms.regression import Fitted, FormRegression, deviations
from activesindy.inference.prior import sharing_penalty, summand_penalty, use_penalty
from activesindy.likelihood.quadratic import PRIOR_WIDTH

_PASSES, _MOVES = 6, 30


class _Offer(NamedTuple):
    """A summand that a composite has or may have, and the weight that a unit of its column stands for."""

    shape: Composite
    summand: Summand
    unit: float
    present: float  # in that unit


def refined(regression: FormRegression, best: Fitted) -> Fitted:
    """Choose the terms and fit the constants in turn."""
    for _ in range(_PASSES if np.isfinite(best.score) else 0):
        composites = [shape for shape in best.draft.coordinates if isinstance(shape, Composite)]
        for edited in [composites, []] if composites else [[]]:
            other = reselected(regression, best, edited=edited)
            if other.key == best.draft.key and np.array_equal(other.kept, best.draft.kept):
                return best
            if (fitted := regression.fit(other)).score < best.score:
                break
        else:
            break
        best = fitted
    return best


def reselected(
    regression: FormRegression, fitted: Fitted, plain: Sequence[Shape] = (), edited: Sequence[Composite] = ()
) -> Draft:
    """The best terms to first order, while the constants may give.

    Args:
        regression: What the data say.
        fitted: The draft to edit.
        plain: Shapes without constants that are offered too. Those may only help together.
        edited: The composites that may gain and lose summands.
    """
    draft, base, library = fitted.draft, regression.base, regression.columns
    partners = _partners(draft, regression.grammar.plain)
    offered = [*zip(plain, strict=True), *partners]
    coordinates = {**{shape: np.zeros(0) for shapes in offered for shape in shapes}, **draft.coordinates}
    terms, term_columns = _uses(regression, draft, offered, coordinates)
    summed = [_summands(regression, fitted, shape) for shape in edited]
    offers = [offer for own, _ in summed for offer in own]
    # The weights of an edited composite have the columns of its summands.
    weights = dict[Shape, int]({shape: len(shape.weights) for shape in edited})
    giving = [place >= weights.get(shape, 0) for shape in draft.coordinates for place in range(len(shape.constants))]
    tangents = np.compress(giving, fitted.columns[:, len(fitted.weights) :], axis=1)
    new = np.hstack([*term_columns, *(each for _, each in summed), tangents])
    first, last = len(terms), len(terms) + len(offers)
    target = regression.target + new[:, first:last] @ np.array([offer.present for offer in offers])

    fresh = {shape: regression.grammar.penalty(shape) for shape in coordinates if shape not in draft.coordinates}
    penalties, signs, constant = np.zeros(new.shape[1]), np.zeros(new.shape[1]), np.arange(new.shape[1]) >= last
    penalties[:first] = _use_penalties(regression, draft, terms, fresh)
    penalties[first:last] = [summand_penalty(base, offer.summand.kind[1]) for offer in offers]
    signs[first:last] = [offer.shape.family.is_power for offer in offers]
    known, required = len(library), np.append(~base.optional[library], constant)
    precision = np.eye(len(required))
    precision[:known, :known] += regression.gram
    precision[known:, known:] += new.T @ new
    precision[:known, known:] = cross = regression.library.T @ new
    precision[known:, :known] = cross.T
    problem = Problem(
        precision,
        np.append(target @ regression.library, target @ new),
        np.append(regression.penalties, penalties),
        np.append(base.is_constant[library], constant),
        np.append(base.signs[library], signs),
        required,
    )
    sets = np.array([required, required])
    sets[0, :known] = draft.kept
    sets[:, known : known + last] = [term in draft.terms for term in terms] + [offer.present > 0 for offer in offers]
    if partners:  # One more set begins with each factor alone.
        sets = np.vstack([sets, sets[0]])
        sets[-1, known : known + first] = [
            not term.shapes[1:] and (term in draft.terms or any(_is_factor(term, each) for each in draft.terms))
            for term in terms
        ]
    sets = np.vstack([sets, pruned(problem, np.ones_like(required))]) if plain else sets
    scores, values = descend(problem, sets, np.zeros_like(sets), _MOVES)
    if not np.isfinite(values[scores.argmin()]).all():  # A shape far out in its range may overflow.
        return draft
    chosen, own = sets[scores.argmin()], values[scores.argmin(), known + first : known + last]
    kept = [term for term, taken in zip(terms, chosen[known:], strict=False) if taken]
    return _resummed(regression, Draft.of(chosen[:known], kept, coordinates), [*zip(offers, own, strict=True)])


def _partners(draft: Draft, plain: Sequence[Shape]) -> list[tuple[Shape, ...]]:
    """Other products of each factor of a product. Its partner may imitate several, as sin(y) does 1 and cos(2·y)."""
    factors = dict.fromkeys(shape for term in draft.terms if term.shapes[1:] for shape in term.shapes)
    return [Term.of(0, (), pair).shapes for pair in product(factors, plain) if pair[0].argument != pair[1].argument]


def _resummed(regression: FormRegression, draft: Draft, chosen: Sequence[tuple[_Offer, float]]) -> Draft:
    """The draft with the summands that were chosen, given the coefficient of each offer."""
    for shape, own in groupby(chosen, key=lambda pair: pair[0].shape):
        if shape in draft.coordinates:
            parts = shape.parts(draft.coordinates[shape])
            for (_, summand, unit, _), value in own:
                inner, sign = parts.pop(summand, [0.0])[1:], summand.sign * int(np.sign(value))
                parts |= {summand._replace(sign=sign): np.append(abs(value) * unit, inner)} if sign else {}
            if changed := regression.grammar.composed(shape.family, parts):
                draft = draft.replacing(shape, *changed)
    return draft


def _is_factor(term: Term, other: Term) -> bool:
    return term[:2] == other[:2] and term.shapes[0] in other.shapes


def _uses(
    regression: FormRegression, draft: Draft, offered: Sequence[tuple[Shape, ...]], coordinates: dict[Shape, Floats]
) -> tuple[list[Term], list[Floats]]:
    """The terms that the shapes may stand in, and their columns (n_residuals, k) for each equation."""
    products = dict.fromkeys(own for term in draft.terms for own in (term.shapes, *zip(term.shapes, strict=True)))
    factors = {shapes: regression.product((), shapes, coordinates) for shapes in (*products, *offered)}
    uses = [
        (each, shapes)
        for shapes in factors
        for each in (_monomials(regression, draft, shapes) if shapes in products else [()])
    ]
    present = [term[1:] for term in draft.terms]
    uses = [use for use in dict.fromkeys(present + uses) if regression.admits(Term(0, *use))]
    table = np.array([regression.product(monomial, (), {}) * factors[shapes] for monomial, shapes in uses]).T
    terms = [Term(equation, *use) for equation in regression.equations for use in uses]
    table = table / (deviations(table) + 1e-300) if uses else table
    return terms, [regression.regressors(table, each) for each in regression.equations if uses]


def _use_penalties(
    regression: FormRegression, draft: Draft, terms: Sequence[Term], fresh: dict[Shape, float]
) -> list[float]:
    base, repeats = regression.base, Counter(term[1:] for term in draft.terms)
    own = {
        term[1:]: term.penalty(base) + sum(fresh.get(shape, 0.0) for shape in term.shapes)
        for term in terms[: len(terms) // len(regression.equations)]
    }
    again = {use: use_penalty(None, len(use[1]), 0) + sharing_penalty([2]) for use in repeats}
    return [(again if repeats[use] > (term in draft.terms) else own)[use] for term in terms if (use := term[1:])]


def _monomials(regression: FormRegression, draft: Draft, shapes: Sequence[Shape]) -> list[Names]:
    """What shapes that are in use may be multiplied by. The more variables there are, the lower the degree."""
    grammar, few = regression.grammar, FEW_VARIABLES * (1 + any(shape.kind.summands for shape in shapes))
    degree = 2 if len(grammar.names) < few else 1 if len(grammar.names) < 2 * few else 0
    return [*grammar.monomials(grammar.names, degree), *regression.monomials(draft.kept)]


def _summands(regression: FormRegression, fitted: Fitted, shape: Composite) -> tuple[list[_Offer], Floats]:
    """Those that a composite may gain or lose, and their columns (n_residuals, k).

    Under a power the largest stays as it is, since scaling them all would only scale the coefficients.
    """
    draft, variables, grammar = fitted.draft, regression.variables, regression.grammar
    own, users = draft.coordinates[shape], [term for term in draft.terms if shape in term.shapes]
    parts, near = shape.parts(own), set().union(*(term.variables for term in users))
    names = [name for name in grammar.names if name in near or len(grammar.names) < 2 * FEW_VARIABLES]
    parts |= {each: np.zeros(1) for each in grammar.summands(names) if not {each, each._replace(sign=-1)} & {*parts}}
    tables = {summand: summand(variables, numbers[None, 1:])[:, 0] for summand, numbers in parts.items()}
    sizes = {summand: size for summand, table in tables.items() if 0 < (size := np.abs(table).mean()) < np.inf}
    level = sum(parts[summand][0] * size for summand, size in sizes.items()) if shape.family.is_power else 1.0
    if shape.family.is_power:
        del sizes[max(sizes, key=lambda summand: parts[summand][0] * sizes[summand])]
    units = {summand: PRIOR_WIDTH * level / size for summand, size in sizes.items()}
    table = (
        np.column_stack([tables[each] * unit for each, unit in units.items()]) * shape.slope(variables, own)[:, None]
    )
    slopes = dict.fromkeys((term.equation for term in users), np.zeros(len(table)))
    for term, coefficient in zip(draft.terms, fitted.weights[draft.kept.sum() :] * fitted.widths, strict=True):
        if term in users:
            others = [each for each in term.shapes if each is not shape]
            rest = coefficient * regression.product(term.monomial, others, draft.coordinates)
            slopes[term.equation] = slopes[term.equation] + rest
    columns = np.sum(
        [regression.effects(table * slope[:, None], equation) for equation, slope in slopes.items()], axis=0
    )
    return [_Offer(shape, summand, unit, parts[summand][0] / unit) for summand, unit in units.items()], columns
