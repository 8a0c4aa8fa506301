"""Candidate equations with grown terms, as plain records, and their way into a structure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import count
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Mask
from activesindy.equations import terms as terms_
from activesindy.equations.shapes import Names, Shape
from activesindy.equations.structure import Structure
from activesindy.equations.terms import Factor, Form
from activesindy.inference import prior
from activesindy.inference.forms.grammar import Grammar

Key = tuple[tuple[int, Form], ...]
"""Identifies a set of grown terms, whatever their numbers."""


class Term(NamedTuple):
    """A grown term: in one equation, some variables times one or two shapes."""

    equation: int
    monomial: Names
    shapes: tuple[Shape, ...]

    @classmethod
    def of(cls, equation: int, monomial: Names, shapes: Sequence[Shape]) -> Self:
        return cls(equation, tuple(sorted(monomial)), tuple(sorted(shapes, key=_kind)))

    @property
    def variables(self) -> set[str]:
        return {*self.monomial, *(name for shape in self.shapes for name in shape.argument)}

    def penalty(self, structure: Structure) -> float:
        """That of the prior, apart from which shapes it has."""
        return prior.use_penalty(len(self.monomial), len(self.shapes), len(structure.basis.variables))


@dataclass(frozen=True, eq=False)
class Draft:
    """Some of a library's columns, and grown terms. Terms that hold the same `Shape` object share its constants."""

    kept: Mask  # (n_columns,), over the columns of a `FormRegression`
    terms: tuple[Term, ...]  # the grown terms, in a fixed order
    coordinates: Mapping[Shape, Floats]  # (n_constants,) for each of their shapes

    @classmethod
    def of(cls, kept: Mask, terms: Sequence[Term], coordinates: Mapping[Shape, Floats]) -> Self:
        """With the terms in order, each once, and the coordinates of only their shapes."""
        ordered = sorted(dict.fromkeys(terms), key=lambda term: (*term[:2], [*map(_kind, term.shapes)]))
        return cls(kept, tuple(ordered), {shape: coordinates[shape] for term in ordered for shape in term.shapes})

    @cached_property
    def key(self) -> Key:
        seen: Counter[Factor] = Counter()
        marks = {}
        for shape in self.coordinates:
            marks[shape] = shape.kind._replace(constants=(str(seen[shape.kind]),))
            seen[shape.kind] += 1
        return tuple((equation, Form(monomial, tuple(marks[s] for s in own))) for equation, monomial, own in self.terms)

    def penalty(self, structure: Structure) -> float:
        """That of the prior for its terms with shapes."""
        return _penalty(structure, self.key)

    def is_composite(self, equation: int) -> bool:
        return any(shape.kind.summands for term in self.terms if term.equation == equation for shape in term.shapes)

    def moved(self, step: Floats) -> Self:
        """After a step (n_constants,) of all its coordinates, within their ranges."""
        coordinates = {}
        for shape, own in self.coordinates.items():
            coordinates[shape], step = (own + step[: len(own)]).clip(-1, 1), step[len(own) :]
        return replace(self, coordinates=coordinates)

    def without(self, shape: Shape) -> Self:
        return self.of(self.kept, [term for term in self.terms if shape not in term.shapes], self.coordinates)

    def replacing(self, old: Shape, new: Shape, coordinates: Floats) -> Self:
        """With another shape in all the terms that had the old one."""
        terms = [Term.of(*term[:2], [new if shape is old else shape for shape in term.shapes]) for term in self.terms]
        return self.of(self.kept, terms, {**self.coordinates, new: coordinates})


@lru_cache(maxsize=4096)
def _penalty(structure: Structure, key: Key) -> float:
    return prior.forms_penalty(structure, [form for _, form in key])


def expression_of(term: Term, names: Mapping[Shape, Names]) -> sympy.Expr:
    """A term, given the names of the constants of its shapes."""
    factors = (shape.expression(names.get(shape, ())) for shape in term.shapes)
    return sympy.Mul(*map(sympy.Symbol, term.monomial), *factors)


@lru_cache(maxsize=64)
def unshaped(structure: Structure) -> Structure:
    """The structure without the terms that hold shapes."""
    return structure.keeping([not term.factors for term in structure.terms]) if structure.shaped else structure


def grown(base: Structure, draft: Draft, values: Floats, coefficients: Floats) -> tuple[Structure, Floats]:
    """A structure that requires a draft's terms, and its θ from that of the base and the terms' coefficients."""
    names = _named(draft, {*base.basis.arguments, *base.outputs})
    terms = (
        terms_.Term.of(
            expression_of(term, names),
            base.states[term.equation],
            optional=False,
            form=Form(term.monomial, tuple(shape.kind._replace(constants=names[shape]) for shape in term.shapes)),
        )
        for term in draft.terms
    )
    own = [replace(c, name=name) for shape in names for c, name in zip(shape.constants, names[shape], strict=True)]
    parts = values[: len(base.terms)], coefficients, *draft.coordinates.values(), base.coordinates(values)
    return base.adding(terms, own), np.concatenate(parts)


def drafted(structure: Structure, values: Floats, grammar: Grammar, kept: Mask) -> Draft:
    """The inverse of `grown`, on the shapes that are on offer now. A term of any other is left out."""
    numbers = dict(zip(structure.basis.constants, structure.numbers(values), strict=True))
    factors = {factor for term in structure.shaped for factor in term.factors}
    own = {factor: shape.anew() for factor in factors if (shape := grammar.shape_of(factor))}
    coordinates = {
        shape: np.array([c.nearest(numbers[name]) for c, name in zip(shape.constants, factor.constants, strict=True)])
        for factor, shape in own.items()
    }
    terms = [
        Term.of(structure.states.index(term.stoichiometry[0][0]), term.form.monomial, [own[f] for f in term.factors])
        for term in structure.shaped
        if term.form and own.keys() >= {*term.factors}
    ]
    return Draft.of(kept, terms, coordinates)


def _named(draft: Draft, taken: set[str]) -> dict[Shape, Names]:
    """Number the constants only where names clash, so that a form keeps its names from fit to fit."""

    def unused(stem: str) -> str:
        name = next(name for n in count(1) if (name := stem if n == 1 else f"{stem}_{n}") not in taken)
        taken.add(name)
        return name

    return {shape: tuple(unused(each.name) for each in shape.constants) for shape in draft.coordinates}


_kind = attrgetter("kind")
