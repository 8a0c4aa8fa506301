"""A family applied to a weighted sum of terms: a denominator in several variables, or a shape within a shape."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Mask
from activesindy.equations.families import Family
from activesindy.equations.parameters import Parameter
from activesindy.equations.shapes import Names, Shape, grid_of
from activesindy.equations.terms import Factor, Form

LEAST, MOST = 0.02, 200.0
"""Under a power, the size of a summand against that of the first one."""
FLATTEST, STEEPEST = 0.1, 100.0
"""Under any other function, how far a summand moves the sum."""
CLEARANCE = 0.002
"""The share of the first summand that a falling one must leave, so that a power of their sum stays finite."""
_STEPS = {1: (12,), 2: (6, 6), 3: (4, 4, 4)}
_NUDGE = 1e-6


class Summand(NamedTuple):
    """A term of a sum, without its weight. With no variables and no shape it is the number 1."""

    sign: int
    monomial: Names = ()
    shapes: tuple[Shape, ...] = ()  # one at most

    @property
    def kind(self) -> tuple[int, Form]:
        return self.sign, Form(self.monomial, tuple(shape.kind for shape in self.shapes))

    @property
    def constants(self) -> tuple[Parameter, ...]:
        return tuple(constant for shape in self.shapes for constant in shape.constants)

    @property
    def variables(self) -> Names:
        return (*self.monomial, *(name for shape in self.shapes for name in shape.argument))

    def __call__(self, variables: Mapping[str, Floats], coordinates: Floats) -> Floats:
        """The values (n_points, 1 or n_sets), given the coordinates (n_sets, n_constants) of its shape."""
        signs = np.full((len(next(iter(variables.values()))), 1), float(self.sign))
        powers = math.prod((variables[name][:, None] for name in self.monomial), start=signs)
        return math.prod((shape(variables, coordinates) for shape in self.shapes), start=powers)


Parts = Mapping[Summand, Floats]
"""For each summand, its weight and then the coordinates of its shape."""


@dataclass(frozen=True, eq=False)
class Composite(Shape):
    """A family of a sum. Its constants are the weights of the summands, and then the constants of their shapes.

    The coefficient of a term sets the scale of a power, so under one the first summand has the weight 1.
    """

    summands: tuple[Summand, ...]

    @cached_property
    def kind(self) -> Factor:
        return Factor(self.family.shape, self.argument, (), tuple(summand.kind for summand in self.summands))

    def inner(self, variables: Mapping[str, Floats], coordinates: Floats) -> Floats:
        weights = [constant.value(column) for constant, column in zip(self.weights, coordinates.T, strict=False)]
        parts = zip(self.summands, [np.ones(1)] * self.family.is_power + weights, self._places, strict=True)
        total = reduce(np.add, (w * each(variables, coordinates[:, own]) for each, w, own in parts))
        return np.where(total > 0, total, np.nan) if self.family.is_power else np.asarray(total)

    def slope(self, variables: Mapping[str, Floats], coordinates: Floats) -> Floats:
        """(n_points,): the derivative by the sum, at coordinates (n_constants,)."""
        total = self.inner(variables, coordinates[None])[:, 0]
        nudge = _NUDGE * (total if self.family.is_power else 1.0)
        return np.asarray((self.outer(total + nudge) - self.outer(total)) / nudge)

    def parts(self, coordinates: Floats) -> dict[Summand, Floats]:
        """The `Parts` at coordinates (n_constants,)."""
        weights = [1.0] * self.family.is_power + [c.value(x) for c, x in zip(self.weights, coordinates, strict=False)]
        parts = zip(self.summands, weights, self._places, strict=True)
        return {summand: np.append(weight, coordinates[own]) for summand, weight, own in parts}

    def coordinates(self, parts: Parts) -> Floats:
        """The inverse of `parts`, within the ranges."""
        weights, count = np.array([parts[summand][0] for summand in self.summands]), len(self.weights)
        weights = weights[1:] / weights[0] if count < len(weights) else weights
        nearest = [constant.nearest(weight) for constant, weight in zip(self.weights, weights, strict=True)]
        return np.concatenate([nearest, *(parts[summand][1:] for summand in self.summands)])

    def expression(self, names: Sequence[str]) -> sympy.Expr:
        weights = [1] * self.family.is_power + [sympy.Symbol(name) for name in names[: len(self.weights)]]
        terms = (
            sympy.Mul(sign, weight, *map(sympy.Symbol, monomial), *(shape.expression(names[own]) for shape in shapes))
            for (sign, monomial, shapes), weight, own in zip(self.summands, weights, self._places, strict=True)
        )
        return self.family.expression.xreplace({sympy.Symbol("x"): sympy.Add(*terms)})

    @cached_property
    def weights(self) -> tuple[Parameter, ...]:
        """The constants that weigh the summands."""
        return self.constants[: len(self.summands) - self.family.is_power]

    @cached_property
    def _places(self) -> list[slice]:
        """Where each summand's own constants stand among all."""
        ends = np.cumsum([len(self.weights), *(len(summand.constants) for summand in self.summands)]).tolist()
        return [*map(slice, ends, ends[1:])]


def composite(family: Family, tables: Mapping[Summand, Floats]) -> Composite | None:
    """A family of the sum of some summands, given their values (n_points,) at points that fill the space.

    The ranges of the weights keep the sum under a power positive at those points. None if no ranges would.
    """
    summands = sorted(tables, key=lambda each: (len(each.variables), each.kind[1]))
    table = np.array([tables[summand] for summand in summands])
    if not (np.isfinite(table.sum()) and np.abs(table).max(axis=1).all() and np.ptp(table, axis=1).any()):
        return None
    bounded = np.array([not summand.constants for summand in summands])
    if (ranges := _power_ranges(table, bounded) if family.is_power else _ranges(table)) is None:
        return None
    weighted = zip(summands[family.is_power :], ranges.tolist(), strict=True)
    weights = [Parameter("_".join(["w", *(each.variables or "0")]), *ends) for each, ends in weighted]
    constants = (*weights, *(constant for summand in summands for constant in summand.constants))
    argument = tuple(sorted({name for summand in summands for name in summand.variables}))
    grid = grid_of(_STEPS.get(len(constants), (1,) * len(constants)))
    return Composite(family, argument, constants, (0.0, 0.0, 1.0), grid, tuple(summands))


def _ranges(table: Floats) -> Floats:
    """(n_summands, 2). The number 1 may have to cancel the offsets of the others."""
    spans, sizes = np.ptp(table, axis=1), np.abs(table).max(axis=1)
    ranges = np.outer(1 / np.where(spans > 0, spans, 1.0), [FLATTEST, STEEPEST])
    ranges[spans == 0, 1] *= np.max(sizes[spans > 0] / spans[spans > 0])
    return ranges


def _power_ranges(table: Floats, bounded: Mask) -> Floats | None:
    """(n_summands − 1, 2). One of those that the table has `bounded` may fall, but less than the first one rises."""
    sizes = np.abs(table).max(axis=1)
    falling = table.min(axis=1) < -sizes / 10  # A reading of something that cannot be negative may dip below zero.
    if len(table) < 2 or falling[0] or falling.sum() > 1 or (falling & ~bounded).any():
        return None
    ranges = np.outer(sizes[0] / sizes, [LEAST, MOST])
    for place in np.flatnonzero(falling):
        below = table[place] < 0
        most = (1 - CLEARANCE) * np.min(table[0, below] / -table[place, below])
        if not most > ranges[place, 0]:
            return None
        ranges[place] = most / 20, most
    return ranges[1:]
