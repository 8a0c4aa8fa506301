"""A family applied to one argument, with the ranges that the data give its constants."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations, product
from typing import Any, Self

import numpy as np
import sympy

from activesindy.data.arrays import Floats
from activesindy.equations.families import EXTENT, REFERENCES, Argument, Family
from activesindy.equations.parameters import Parameter
from activesindy.equations.terms import Factor

KNOTS, MOST_KNOTS = 22, 160
COMPARABLE = 10.0
"""Two variables may have the same unit, and so a difference, if their spans are within this factor."""
_STEPS = {0: (), 1: (36,), 2: (16, 7), 3: (8, 5, 5)}
"""How many values of each constant are screened."""
_FORCING_STEPS = 4
"""A wave in time keeps its phase only on a fine grid of frequencies: so many for each knot."""

Names = tuple[str, ...]
"""An argument: one variable, or two of which the second is subtracted."""


@dataclass(frozen=True, eq=False)
class Shape:
    """A function of one argument, whose constants are given by their coordinates."""

    family: Family  # its kind
    argument: Names  # what it is a function of
    constants: tuple[Parameter, ...]  # named after their letter and the argument, as K_s
    references: tuple[float, ...]  # the values of `REFERENCES`
    grid: Floats  # (n_sets, n_constants), coordinates that fill the ranges

    @cached_property
    def kind(self) -> Factor:
        """The factor that it is, without its constants."""
        return Factor(self.family.shape, self.argument, ())

    def __call__(self, variables: Mapping[str, Floats], coordinates: Floats) -> Floats:
        """The values (n_points, n_sets) at each variable's (n_points,) and at coordinates (n_sets, n_constants)."""
        own = zip(self.constants[: len(self.family.constants)], coordinates.T, strict=False)
        return self.outer(self.inner(variables, coordinates), *(constant.value(column) for constant, column in own))

    def inner(self, variables: Mapping[str, Floats], coordinates: Floats) -> Floats:
        """(n_points, 1 or n_sets): what the family is applied to."""
        return values_of(self.argument, variables)[:, None]

    def outer(self, x: Floats, *numbers: Floats) -> Floats:
        """The family at some values of its x and of its constants."""
        return np.array(_function(self.family)(x, *numbers, *self.references))

    def anew(self) -> Self:
        """The same shape with constants of its own. One that has none is never told from its copies."""
        return replace(self) if self.constants else self

    def expression(self, names: Sequence[str]) -> sympy.Expr:
        """The shape in its variables, with these names for its constants."""
        return _expression(self.family, self.argument, tuple(names), self.references)


def values_of(argument: Names, variables: Mapping[str, Floats]) -> Floats:
    """(n_points,): an argument's values, given those of each variable."""
    return variables[argument[0]] - variables[argument[1]] if len(argument) == 2 else variables[argument[0]]


def arguments_of(variables: Mapping[str, Floats], time: str) -> Iterator[tuple[Names, Argument]]:
    """Each variable that varies, one of which may be the time, and the differences of those that are comparable."""
    spans = {name: np.ptp(x) for name, x in variables.items() if np.ptp(x) > 1e-9 * np.abs(x).max()}
    yield from (((name,), "time" if name == time else "variable") for name in spans)
    for first, second in combinations([name for name in spans if name != time], 2):
        difference = variables[first] - variables[second]
        if 1 / COMPARABLE < spans[first] / spans[second] < COMPARABLE and np.ptp(difference) > 1e-9 * spans[first]:
            yield (second, first) if difference.max() < -difference.min() / 10 else (first, second), "difference"


def knot_count(x: Floats, kind: Argument) -> int:
    """At how many values an argument with the data x (n_points,) is screened."""
    # Forcing may go through many periods, and needs about a knot for each sample.
    samples = np.count_nonzero(np.diff(np.sort(x)) > 1e-9 * np.ptp(x)) // 2 if kind == "time" else 0
    return min(max(int(samples), KNOTS), MOST_KNOTS)


def shapes_of(
    families: Sequence[Family], argument: Names, kind: Argument, x: Floats, reach: tuple[float, float] | None = None
) -> Iterator[Shape]:
    """The families that suit an argument's values x (n_points,), and any wider range that it may `reach`."""
    low, high, gap, count = float(x.min()), float(x.max()), np.diff(np.sort(x)).max(), knot_count(x, kind)
    span, size = high - low, max(-low, high)
    mid = round((low + high) / 2, -math.floor(math.log10(span)))
    references = mid, mid if min(abs(low), abs(high)) > span else 0.0, 10.0 ** round(math.log10(size / 2))
    extents = [np.array([a, b, b - a, max(-a, b), span / count, gap]) for a, b in ((low, high), reach or (low, high))]
    for family in (each for each in families if kind in each.of):
        (conditions, ends), (beyond, _) = (_limits(family)(*extent) for extent in extents)
        ranges = list(zip(family.constants, map(float, ends[::2]), map(float, ends[1::2]), strict=True))
        if all(value > 0 for value in (*conditions, *beyond)) and all(-np.inf < a < b < np.inf for _, a, b in ranges):
            steps = _STEPS[len(ranges)]
            steps = (_FORCING_STEPS * count, 4, 4)[: len(steps)] if kind == "time" else steps
            constants = tuple(Parameter("_".join([name, *argument]), a, b) for name, a, b in ranges)
            yield Shape(family, argument, constants, references, grid_of(steps))


@lru_cache(maxsize=256)
def _limits(family: Family) -> Callable[..., tuple[Sequence[float], Sequence[float]]]:
    return _lambdified(EXTENT, family.limits)


@lru_cache(maxsize=256)
def _function(family: Family) -> Callable[..., Floats]:
    # As on a tape, a fractional power of a negative number is 0.
    expression = family.expression.replace(
        lambda part: part.is_Pow and not part.exp.is_integer, lambda power: _floor(power.base) ** power.exp
    )
    return _lambdified(("x", *family.constants, *REFERENCES), expression)


_floor = sympy.Function("floored")


def _lambdified(names: Names, expression: object) -> Callable[..., Any]:
    functions = {"floored": lambda x: np.maximum(x, 0.0)}
    symbols = [sympy.Symbol(name) for name in names]
    function: Callable[..., Any] = sympy.lambdify(symbols, expression, [functions, np], dummify=True, docstring_limit=0)
    return function


@lru_cache(maxsize=4096)
def _expression(family: Family, argument: Names, names: Names, references: tuple[float, ...]) -> sympy.Expr:
    first, *second = map(sympy.Symbol, argument)
    numbers = (sympy.Rational(repr(number)) for number in references)
    new = first - sum(second), *map(sympy.Symbol, names), *numbers
    old = map(sympy.Symbol, ("x", *family.constants, *REFERENCES))
    return family.expression.xreplace(dict(zip(old, new, strict=True)))


@lru_cache
def grid_of(steps: tuple[int, ...]) -> Floats:
    """(n_sets, n_constants): coordinates that fill the ranges, with so many steps along each."""
    axes = ((2 * np.arange(count) + 1) / count - 1 for count in steps)
    return np.array(list(product(*axes))).reshape(math.prod(steps), len(steps))
