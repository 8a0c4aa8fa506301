"""The shapes that some data admit: each family of each argument, and families of sums of terms."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import combinations, combinations_with_replacement, islice, product

import numpy as np
import sympy

from activesindy.data.arrays import Floats
from activesindy.equations.composites import Composite, Parts, Summand, composite
from activesindy.equations.families import Family
from activesindy.equations.shapes import Names, Shape, arguments_of, knot_count, shapes_of, values_of
from activesindy.equations.structure import Structure
from activesindy.equations.terms import Factor, Form
from activesindy.inference import prior

FEW_VARIABLES = 4
"""With more, each equation is only offered shapes of the variables that it has."""
COMMON = 1.0
"""A family up to this price may stand inside another shape."""
SEEDS = (16, 12)
"""How many of the likeliest sums of one variable, and of two, are screened for each family.
Edits lead from those to the others."""
_PROBES = (129, 33, 9, 3)
"""How many values of each variable stand for the space, in a sum of one variable, of two, and so on."""


class Grammar:
    """Builds shapes that are finite over the data and the declared space.

    Args:
        structure: It says which families there are, and which variables they may take.
        variables: (n_points,) for each name, the time among them.

    Attributes:
        names: The variables that vary.
        knots: (n_knots,) for each argument, rising values that span its range.
        shapes: Those of each argument that some family suits.
    """

    def __init__(self, structure: Structure, variables: Mapping[str, Floats]) -> None:
        self._structure, self.variables, basis = structure, variables, structure.basis
        self.names = [name for name in basis.variables if name in variables and np.ptp(variables[name])]
        reached = {name: [x.min(), x.max(), *structure.domain.get(name, ())] for name, x in variables.items()}
        self._extents = {name: (float(min(ends)), float(max(ends))) for name, ends in reached.items()}
        self._growing = set[str]().union(*structure.growing.values())
        self.knots: dict[Names, Floats] = {}
        self.shapes: dict[Names, tuple[Shape, ...]] = {}
        for argument, kind in arguments_of(variables, basis.arguments[len(basis.variables)]):
            if self._growing.intersection(argument) and (kind != "difference" or len(self.names) < 2 * FEW_VARIABLES):
                x, reach = values_of(argument, variables), self._extents[argument[0]] if kind == "variable" else None
                if shapes := tuple(shapes_of(structure.families, argument, kind, x, reach)):
                    self.knots[argument], self.shapes[argument] = _knots(x, knot_count(x, kind)), shapes
        self.operators = [family for family in structure.families if "sum" in family.of]
        self._composites: dict[tuple[Family, frozenset[Summand]], Composite | None] = {}
        self._tables: dict[tuple[Summand, Names], Floats] = {}

    @cached_property
    def plain(self) -> list[Shape]:
        """The shapes that have no constants, unless there are many variables."""
        few = len(self.names) <= FEW_VARIABLES
        return [shape for shapes in self.shapes.values() for shape in shapes if few and not shape.constants]

    def penalty(self, shape: Shape) -> float:
        """That of the prior. It counts once, however many terms use the shape."""
        return prior.factor_penalty(self._structure, shape.kind)

    def shape_of(self, factor: Factor) -> Shape | None:
        """The shape of a model's factor, with the ranges that these data give it. None if it is not on offer."""
        if not factor.summands:
            return next((each for each in self.shapes.get(factor.argument, ()) if each.kind[0] == factor.shape), None)
        family = next((each for each in self.operators if each.shape == factor.shape), None)
        inner = {each: shape for _, form in factor.summands for each in form.factors if (shape := self.shape_of(each))}
        known = all(each in inner for _, form in factor.summands for each in form.factors)
        if not (family and known and {*factor.argument} <= {*self.names}):
            return None
        summands = (
            Summand(sign, own, tuple(inner[each] for each in factors)) for sign, (own, factors) in factor.summands
        )
        return self._composite(family, summands)

    def composed(self, family: Family, parts: Parts) -> tuple[Composite, Floats] | None:
        """A new shape that is a family of this sum, with its coordinates.

        None if it may not be finite, or if it only restates a product, as 1/(x + x·y) does.
        """
        shape = None if family.is_power and _share_a_factor(parts) else self._composite(family, parts)
        return (shape.anew(), shape.coordinates(parts)) if shape else None

    def monomials(self, names: Iterable[str], degree: int) -> list[Names]:
        """Those of some variables up to a degree, 1 among them."""
        return [each for d in range(degree + 1) for each in combinations_with_replacement(sorted(names), d)]

    def summands(self, names: Collection[str]) -> list[Summand]:
        """What may join a sum: monomials of some variables, and common shapes of them that have no constants."""
        names = [name for name in names if name in self._growing]
        shaped = (Summand(1, (), (shape,)) for shape in self._common(names) if not shape.constants)
        return [*(Summand(1, monomial) for monomial in self.monomials(names, 2)), *shaped]

    def seeds(self, names: Names, operators: Collection[Family]) -> list[Shape]:
        """The likeliest of some families of short sums that hold just these one or two variables."""
        if not self._growing.issuperset(names):
            return []
        forms = [Form(monomial, ()) for monomial in self.monomials(names, 2)[1:]]
        forms += (Form((), (shape.kind,)) for shape in self._common(names[: len(names) == 1]))
        factors = _short_sums(prior.shape_prior(self._structure), names, tuple(forms), tuple(operators))
        return [*islice(filter(None, map(self.shape_of, factors)), SEEDS[len(names) - 1] * len(operators))]

    def _common(self, names: Collection[str]) -> Iterator[Shape]:
        """Whole powers are left out, since they are monomials."""
        shapes = (shape for name in names for shape in self.shapes.get((name,), ()))
        return (each for each in shapes if each.family.price <= COMMON and each.family.operators)

    def _composite(self, family: Family, summands: Iterable[Summand]) -> Composite | None:
        if (key := (family, own := frozenset(summands))) not in self._composites:
            names = tuple(sorted({name for summand in own for name in summand.variables}))
            tables = {each: self._table(each, names) for each in own if names}
            self._composites[key] = composite(family, tables) if tables else None
        return self._composites[key]

    def _table(self, summand: Summand, names: Names) -> Floats:
        """A summand's values on a grid over the data and the declared space of some variables."""
        if (summand, names) not in self._tables:
            count = _PROBES[min(len(names), len(_PROBES)) - 1]
            axes = np.meshgrid(*(np.linspace(*self._extents[name], count) for name in names))
            probes = {name: axis.ravel() for name, axis in zip(names, axes, strict=True)}
            self._tables[summand, names] = summand(probes, np.zeros((1, len(summand.constants))))[:, 0]
        return self._tables[summand, names]


@lru_cache(maxsize=256)
def _short_sums(
    shapes: prior.ShapePrior, names: Names, forms: tuple[Form, ...], operators: tuple[Family, ...]
) -> list[Factor]:
    """The families of one form or two monomials, with or without 1, that hold just these names, the likeliest first."""
    sums = [*zip(forms, strict=True), *combinations([form for form in forms if form.monomial], 2)]
    sums = [each for each in sums if {name for form in each for name in form.monomial or names} == {*names}]
    factors = [
        Factor(family.shape, (), (), tuple(zip(signs, each, strict=True)))
        for each in (*sums, *((Form((), ()), *each) for each in sums))
        for signs in product((1, -1), repeat=len(each))
        for family in operators
        if not _is_trivial(family, each)
    ]
    return sorted(factors, key=lambda factor: -math.log(shapes.probability(factor)))


def _is_trivial(family: Family, summands: tuple[Form, ...]) -> bool:
    """Whether a family of a sum only restates a shape of one variable, or a product of two."""
    if family.expression.func is sympy.exp:
        return len(summands) > 1 or (len(summands[0].monomial) == 1)
    return family.is_power and (len(summands) < 2 or _share_a_factor(summands))


def _share_a_factor(summands: Collection[Summand | Form]) -> bool:
    return bool(summands and set.intersection(*({*each.monomial} for each in summands)))


def _knots(x: Floats, count: int) -> Floats:
    """They crowd where the data (n_points,) do, and still cover the range."""
    shares = np.linspace(0, 1, count)
    return np.asarray((np.quantile(x, shares) + 2 * (x.min() + np.ptp(x) * shares)) / 3)
