"""Shapes for a likelihood whose terms can hold no unknown constant: each likely value is a term of its own."""

from collections.abc import Sequence

import numpy as np
import sympy

from activesindy.equations.expressions import with_numbers
from activesindy.equations.shapes import KNOTS, Shape, shapes_of
from activesindy.equations.terms import Form, Term
from activesindy.inference.search import MOST_REFITS, Candidate
from activesindy.inference.selection import rank

COMMON = 1.0
"""Each term costs a pass over the data, so only families up to this price are tried, with one constant at most."""
SPACINGS = (0.4, 0.1, 0.025)
"""The distance between the coordinates that are tried, in one pass after the other."""


def likeliest_shape(best: Candidate, states: Sequence[str]) -> list[Term]:
    """The one shape that would do most for a model, as a term of each equation that is in question.

    If the model fits, only a variable in which it is curved may stand for a shape.
    """
    structure, basis = best.structure, best.structure.basis
    curved = [basis.symbols[k] for k in structure.rate[best.estimate.values != 0] if basis.complexity[k] > 1]
    leaders = {
        shape: 0.0
        for name, (low, high) in best.residuals.tested.items()
        if low < high and ({name} in curved or not best.residuals.acceptable)
        for shape in shapes_of(structure.families, (name,), "variable", np.linspace(low, high, KNOTS))
        if shape.family.price <= COMMON and len(shape.constants) < 2
    }
    for spacing in SPACINGS:
        steps = {shape: spacing * np.arange(-2, 3) if shape.constants else [0.0] for shape in leaders}
        ranked = _ranked(best, [(shape, leaders[shape] + step) for shape in leaders for step in steps[shape]], states)
        leaders = {shape: dict(reversed(ranked))[shape] for shape in [*dict(ranked)][:MOST_REFITS]}
        if not any(shape.constants for shape in leaders):
            break
    return next((_terms(*leader, states) for leader in leaders.items()), [])


def _terms(shape: Shape, coordinate: float, states: Sequence[str]) -> list[Term]:
    """A shape with a round number for its constant, in each of some equations."""
    numbers = {each.name: float(each.value(coordinate)) for each in shape.constants}
    rate = with_numbers(shape.expression([*numbers]), numbers)
    rate = rate.xreplace({number: sympy.Float(f"{float(number):.2g}") for number in rate.atoms(sympy.Float)})
    return [Term.of(rate, state, form=Form((), (shape.kind,))) for state in states]


def _ranked(best: Candidate, shapes: Sequence[tuple[Shape, float]], states: Sequence[str]) -> list[tuple[Shape, float]]:
    """The shapes that a search would keep if each alone were added to the library, the best first."""
    offers = {(terms := _terms(*each, states))[0].rate: (each, terms) for each in shapes if states}
    if not (offers := {rate: offer for rate, offer in offers.items() if rate not in best.structure.basis.terms}):
        return []
    start = best.estimate.under(best.structure.adding(term for _, terms in offers.values() for term in terms))
    wide, quadratic, scores = start.structure, start.likelihood.quadratic(start.values), {}
    new = np.arange(wide.size) >= best.structure.size
    for rate, (each, _) in offers.items():
        if (own := wide.free & (wide.rate == wide.basis.terms.index(rate))).any():
            members, ranked = rank(quadratic, wide.forbidding(new & ~own), [start.values])
            if members[0, own].any():
                scores[each] = ranked[0]
    return sorted(scores, key=scores.__getitem__)
