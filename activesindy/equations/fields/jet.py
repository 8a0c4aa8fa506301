"""Calculus on terms that are written in fields and their spatial derivatives: u, u_x, u_xy and so on."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import sympy

from activesindy.equations.expressions import spell

MAX_ORDER = 6

Orders = tuple[int, ...]
"""How often to differentiate along each axis."""


class Part(NamedTuple):
    """A derivative of an expression. Integration by parts moves the derivative onto the test function."""

    orders: Orders
    source: sympy.Expr


class Jet:
    """The symbols of some fields, of their derivatives along some axes, and of the coordinates.

    The coordinates are t and the axes, less any whose name a field has taken.
    """

    def __init__(self, fields: Sequence[str], axes: Sequence[str]) -> None:
        self.axes = tuple(axes)
        self.fields = tuple(sympy.Symbol(name) for name in fields)
        self.symbols = {
            (field, orders): sympy.Symbol(f"{field.name}_{''.join(map(str.__mul__, axes, orders))}")
            for orders in self.orders(MAX_ORDER)
            for field in self.fields
        }
        self._meanings = {symbol: key for key, symbol in self.symbols.items()}
        if len({*self.fields, *self._meanings}) < len(self.fields) + len(self.symbols):
            raise ValueError(
                f"The fields {list(fields)} and axes {list(axes)} would give a derivative the name of another "
                "derivative or of a field. Rename one of them."
            )
        self.slopes = tuple(self.symbols[field, step] for step in self.orders(1) for field in self.fields)
        taken = {*self.fields, *self._meanings}
        self.coordinates = tuple(symbol for symbol in map(sympy.Symbol, ("t", *axes)) if symbol not in taken)

    @property
    def names(self) -> list[str]:
        """All that a term may use: the fields, their derivatives and the coordinates."""
        return [symbol.name for symbol in (*self.fields, *self._meanings, *self.coordinates)]

    def orders(self, highest: int) -> Iterator[Orders]:
        """Every derivative from the first to the `highest` order."""
        for order in range(1, highest + 1):
            for chosen in combinations_with_replacement(self.axes, order):
                yield tuple(map(chosen.count, self.axes))

    def differentiate(self, expression: sympy.Expr, orders: Orders) -> sympy.Expr:
        """The total derivative, by the chain rule."""
        for step, order in zip(self.orders(1), orders, strict=True):
            for _ in range(order):
                symbols = expression.free_symbols
                expression = sympy.Add(*(partial(expression, symbol) * self._next(symbol, step) for symbol in symbols))
        return sympy.expand(expression)

    def parts(self, term: sympy.Expr) -> list[Part]:
        """Write a term as a sum of derivatives of sources, which hold first derivatives at most, and linearly."""
        by_weight: dict[sympy.Expr, sympy.Expr] = {}
        for summand in sympy.Add.make_args(sympy.expand(term, power_exp=False)):
            number, factors = summand.as_coeff_Mul()
            weight, rest = factors.as_independent(*self.fields, *self._meanings, as_Add=False)
            by_weight[weight] = by_weight.get(weight, 0) + number * rest
        parts = [
            weighted
            for weight, rest in by_weight.items()
            for part in self._by_parts(rest)
            for weighted in self._weighted(weight, part)
        ]
        if not all(self._is_source(part.source) for part in parts):
            raise ValueError(
                f"{spell(term)!r} has no weak form, and derivatives of noisy data cannot take its place. A term can "
                "be a function of the fields, such a function times one first derivative, or a derivative of a "
                "polynomial written out, such as k*u_xx + k_x*u_x. Each may have a smooth factor in the coordinates."
            )
        return parts

    def response(self, part: Part, field: sympy.Symbol) -> list[Part]:
        """How a part follows a small change e of one field: as the sum of each derivative of source·e."""
        pieces, direct = [], partial(part.source, field)
        for step in self.orders(1):
            if (factor := partial(part.source, self.symbols[field, step])) != 0:
                pieces.append(Part(_sum(part.orders, step), factor))
                direct -= self.differentiate(factor, step)
        return [*pieces, Part(part.orders, direct)] if direct != 0 else pieces

    def _by_parts(self, rest: sympy.Expr) -> list[Part]:
        """Take the highest derivatives out of an expression, for as long as that can be done."""
        parts = []
        while present := [self._meanings[symbol][1] for symbol in rest.free_symbols if symbol in self._meanings]:
            orders = max(present, key=lambda orders: (sum(orders), orders))
            factors = [partial(rest, self.symbols[field, orders]) for field in self.fields]
            polynomial = all(factor.free_symbols <= set(self.fields) and factor.is_polynomial() for factor in factors)
            if not (polynomial and (part := self._potential(factors, orders) or self._flux(factors, orders))):
                break
            parts.append(part)
            rest = sympy.expand(rest - self.differentiate(part.source, part.orders), power_exp=False)
        return [*parts, Part((0,) * len(self.axes), rest)] if rest != 0 else parts

    def _weighted(self, weight: sympy.Expr, part: Part) -> Iterator[Part]:
        """A function w of the coordinates times a part, by Leibniz's rule: w·s′ = (w·s)′ − w′·s, and so on."""
        real = {symbol: sympy.Dummy(real=True) for symbol in self.coordinates}
        for moved in product(*(range(order + 1) for order in part.orders)):
            factor = weight.xreplace(real)
            for axis, order, count in zip(map(sympy.Symbol, self.axes), part.orders, moved, strict=True):
                factor = (-1) ** count * math.comb(order, count) * sympy.diff(factor, real.get(axis, axis), count)
            if factor != 0:
                left = tuple(order - count for order, count in zip(part.orders, moved, strict=True))
                yield Part(left, factor.xreplace({dummy: symbol for symbol, dummy in real.items()}) * part.source)

    def _is_source(self, source: sympy.Expr) -> bool:
        """Whether an expression can be evaluated on noisy data: it is finite, and linear in first derivatives."""
        derivatives = source.free_symbols & set(self._meanings)
        linear = all(symbol in self.slopes and not partial(source, symbol).has(*derivatives) for symbol in derivatives)
        return linear and not source.has(sympy.DiracDelta, sympy.Derivative)

    def _next(self, symbol: sympy.Symbol, step: Orders) -> sympy.Expr:
        if symbol in self.coordinates:
            return sympy.Integer(symbol.name == self.axes[step.index(1)])
        field, orders = self._meanings.get(symbol, (symbol, (0,) * len(step)))
        return self.symbols[field, _sum(orders, step)]

    def _flux(self, factors: list[sympy.Expr], orders: Orders) -> Part | None:
        """For the factors of each field's second derivative, as in k·u_xx: the derivative of k·u_x."""
        if sum(orders) != 2:
            return None
        outer, inner = next(pair for pair in product(self.orders(1), repeat=2) if _sum(*pair) == orders)
        slopes = (self.symbols[field, inner] for field in self.fields)
        flux = sympy.Add(*map(sympy.Mul, factors, slopes))
        return Part(outer, flux) if flux != 0 else None

    def _potential(self, factors: list[sympy.Expr], orders: Orders) -> Part | None:
        """The derivative of a polynomial in the fields, if the factors of their derivatives are its gradient."""
        potential, gradient = sympy.S.Zero, dict(zip(self.fields, factors, strict=True))
        for field, entry in gradient.items():
            potential += sympy.Poly(entry - potential.diff(field), field).integrate().as_expr()
        exact = all(sympy.expand(potential.diff(field) - entry) == 0 for field, entry in gradient.items())
        return Part(orders, potential) if exact and potential != 0 else None


def partial(expression: sympy.Expr, symbol: sympy.Symbol) -> sympy.Expr:
    """The derivative by one real variable, jumps aside."""
    factor, rest = expression.as_independent(symbol, as_Add=False)
    return factor * _partial(rest, symbol)


@lru_cache(maxsize=4096)
def _partial(expression: sympy.Expr, symbol: sympy.Symbol) -> sympy.Expr:
    if not expression.has(sympy.Abs, sympy.sign, sympy.Heaviside):
        return expression.diff(symbol)
    real = {each: sympy.Dummy(real=True) for each in expression.free_symbols | {symbol}}
    derivative = expression.xreplace(real).diff(real[symbol]).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)
    return derivative.xreplace({dummy: each for each, dummy in real.items()})


def _sum(left: Orders, right: Orders) -> Orders:
    return tuple(a + b for a, b in zip(left, right, strict=True))
