"""Shapes for a likelihood whose terms can hold no unknown constant: each likely value is a term of its own.

Each term costs a pass over the data. So only a few powers of a variable make that pass, and every shape is screened as
the polynomial that is nearest to it.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from operator import itemgetter

import numpy as np
import sympy
from scipy.linalg import block_diag

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.expressions import with_numbers
from activesindy.equations.shapes import Shape, grid_of, shapes_of
from activesindy.equations.terms import Form, Term
from activesindy.inference.descent import Problem, descend
from activesindy.inference.forms.grammar import COMMON
from activesindy.inference.optimiser import Estimate
from activesindy.inference.prior import forms_penalty, term_penalties
from activesindy.inference.search import MOST_REFITS, Candidate
from activesindy.likelihood.quadratic import PRIOR_WIDTH

DEGREE = 8
_NODES = np.cos(np.linspace(0, np.pi, 4 * DEGREE))
_STEPS, _MOVES = 64, 8


def likeliest_shapes(best: Candidate, states: Sequence[str]) -> list[Term]:
    """The few common shapes that would do most for a model, as terms of each equation that is in question.

    If the model fits, only a variable in which it is curved may stand for a shape.
    """
    structure, basis = best.structure, best.structure.basis
    curved = [basis.symbols[k] for k in structure.rate[best.estimate.values != 0] if basis.complexity[k] > 1]
    ranges = {
        name: (low, high)
        for name, (low, high) in best.residuals.tested.items()
        if states and low < high and ({name} in curved or not best.residuals.acceptable)
    }
    powers = {name: [Term.of(*each) for each in product(_powers(name, *ends), states)] for name, ends in ranges.items()}
    if not powers:
        return []
    wide = best.estimate.under(structure.adding(term for own in powers.values() for term in own))
    places = np.arange(len(structure.terms), len(wide.structure.terms)).reshape(len(ranges), DEGREE + 1, len(states))
    found = [
        each for name, own in zip(ranges, places, strict=True) for each in _screened(wide, name, ranges[name], own)
    ]
    leaders = sorted(found, key=itemgetter(0))[:MOST_REFITS]
    terms = (term for _, shape, coordinates in leaders for term in _terms(shape, coordinates, states))
    return [term for term in terms if term.rate not in basis.terms]


def _powers(name: str, low: float, high: float) -> list[sympy.Expr]:
    """Those of a variable in its `_frame`. Their sign sets them apart from the terms of a library."""
    origin, unit = _frame(low, high)
    return [-(((sympy.Symbol(name) - origin) / unit) ** degree) for degree in range(DEGREE + 1)]


def _frame(low: float, high: float) -> tuple[sympy.Rational, sympy.Rational]:
    """A round origin and unit in which a range is near zero and of moderate size."""
    unit = sympy.Integer(10) ** math.floor(math.log10(high - low))
    return round((low + high) / 2 / float(unit)) * unit, unit


def _screened(
    wide: Estimate, name: str, ends: tuple[float, float], powers: Ints
) -> Iterator[tuple[float, Shape, Floats]]:
    """The best score and coordinates of each shape of a variable that a search would keep.

    `powers` (DEGREE + 1, n_states) are the columns of its powers in the equations that are in question.
    """
    structure, quadratic = wide.structure, wide.likelihood.quadratic(wide.values).resolvable()
    columns = np.append(present := structure.fitted(wide.values), powers.T)
    information = quadratic.precision(columns) * PRIOR_WIDTH**2 - np.eye(len(columns))
    vector = quadratic.gradient(structure.fixed, columns) * PRIOR_WIDTH * quadratic.scale[columns]
    x, (origin, unit) = np.interp(_NODES, (-1, 1), ends), map(float, _frame(*ends))
    framed, new = (x - origin) / unit, np.ones(powers.shape[1], dtype=bool)
    required, signs = np.append(~structure.optional[present], ~new), np.append(structure.signs[present], 0.0 * new)
    # A shape has the prior of the straight line that varies as much.
    units = quadratic.scale[powers[1]] / quadratic.scale[powers] * framed.std()
    common = [family for family in structure.families if family.price <= COMMON and len(family.constants) <= 1]
    mixing = block_diag(np.eye(len(present)), *np.ones((len(new), 1, DEGREE + 1)))
    entries = np.nonzero(mixing[len(present) :])
    for shape in shapes_of(common, (name,), "variable", x):
        table = shape({name: x}, grid := grid_of((_STEPS,) * len(shape.constants)))
        weights = np.polynomial.polynomial.polyfit(framed, np.nan_to_num(table / table.std(axis=0)), DEGREE)
        penalties = np.append(term_penalties(structure)[present], forms_penalty(structure, [_form(shape)]) * new)
        kept = list[tuple[float, Shape, Floats]]()
        for own, coordinates in zip(weights.T, grid, strict=True):
            mixing[len(present) :][entries] = (own * units.T).ravel()
            precision = mixing @ information @ mixing.T + np.eye(len(mixing))
            problem = Problem(precision, mixing @ vector, penalties, np.zeros_like(required), signs, required)
            sets = np.array([np.ones_like(required), np.append(required[: len(present)], new)])
            scores = descend(problem, sets, np.zeros_like(sets), _MOVES)[0]
            if sets[scores.argmin(), len(present) :].any():
                kept.append((scores.min(), shape, coordinates))
        yield from sorted(kept, key=itemgetter(0))[:1]


def _form(shape: Shape) -> Form:
    return Form((), (shape.kind,))


def _terms(shape: Shape, coordinates: Floats, states: Sequence[str]) -> list[Term]:
    """A shape with round numbers for its constants, in each of some equations."""
    numbers = {each.name: float(each.value(own)) for each, own in zip(shape.constants, coordinates, strict=True)}
    rate = with_numbers(shape.expression([*numbers]), numbers)
    rate = rate.xreplace({number: sympy.Float(f"{float(number):.2g}") for number in rate.atoms(sympy.Float)})
    return [Term.of(rate, state, form=_form(shape)) for state in states]
