"""Calculus on terms that are written in fields and their spatial derivatives: u, u_x, u_xy and so on."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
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
    """The symbols of some fields and of their derivatives along some axes."""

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
        parts, rest = [], sympy.expand(term, power_exp=False)
        while present := [self._meanings[symbol][1] for symbol in rest.free_symbols if symbol in self._meanings]:
            orders = max(present, key=lambda orders: (sum(orders), orders))
            if (potential := self._potential(rest, orders)) is None:
                break
            parts.append(Part(orders, potential))
            rest = sympy.expand(rest - self.differentiate(potential, orders))
        derivatives = rest.free_symbols - set(self.fields)
        if any(symbol not in self.slopes or partial(rest, symbol).has(*derivatives) for symbol in derivatives):
            raise ValueError(
                f"{spell(term)!r} has no weak form, and derivatives of noisy data cannot take its place. A term can "
                "be a function of the fields, such a function times one first derivative, or a derivative of a "
                "polynomial written out, such as u*u_xx + u_x**2."
            )
        return [*parts, Part((0,) * len(self.axes), rest)] if rest != 0 else parts

    def response(self, part: Part, field: sympy.Symbol) -> list[Part]:
        """How a part follows a small change e of one field: as the sum of each derivative of source·e."""
        pieces, direct = [], partial(part.source, field)
        for step in self.orders(1):
            if (factor := partial(part.source, self.symbols[field, step])) != 0:
                pieces.append(Part(_sum(part.orders, step), factor))
                direct -= self.differentiate(factor, step)
        return [*pieces, Part(part.orders, direct)] if direct != 0 else pieces

    def _next(self, symbol: sympy.Symbol, step: Orders) -> sympy.Symbol:
        field, orders = self._meanings.get(symbol, (symbol, (0,) * len(step)))
        return self.symbols[field, _sum(orders, step)]

    def _potential(self, expression: sympy.Expr, orders: Orders) -> sympy.Expr | None:
        """The polynomial in the fields whose derivative accounts for all the symbols of these orders, if any."""
        gradient = [partial(expression, self.symbols[field, orders]) for field in self.fields]
        if not all(entry.free_symbols <= set(self.fields) and entry.is_polynomial() for entry in gradient):
            return None
        potential = sympy.S.Zero
        for field, entry in zip(self.fields, gradient, strict=True):
            potential += sympy.Poly(entry - potential.diff(field), field).integrate().as_expr()
        exact = all(
            sympy.expand(potential.diff(f) - entry) == 0 for f, entry in zip(self.fields, gradient, strict=True)
        )
        return potential if exact and potential != 0 else None


def partial(expression: sympy.Expr, symbol: sympy.Symbol) -> sympy.Expr:
    """The derivative by one real variable, jumps aside."""
    if not expression.has(sympy.Abs, sympy.sign):
        return expression.diff(symbol)
    real = {each: sympy.Dummy(real=True) for each in expression.free_symbols | {symbol}}
    derivative = expression.xreplace(real).diff(real[symbol]).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)
    return derivative.xreplace({dummy: each for each, dummy in real.items()})


def _sum(left: Orders, right: Orders) -> Orders:
    return tuple(a + b for a, b in zip(left, right, strict=True))
