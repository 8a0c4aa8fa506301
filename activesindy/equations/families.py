"""Families of shapes, from which a library grows: saturations, exponentials, powers, waves, steps and kinks."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import sympy

from activesindy.data.arrays import plain
from activesindy.equations.expressions import parse
from activesindy.equations.switches import conditions

Argument = Literal["variable", "difference", "time", "sum"]

ARGUMENTS = ("variable", "difference", "time", "sum")
EXTENT = ("low", "high", "span", "size", "step", "gap")
"""What a range or a condition may use: the ends of the argument's range in the data, its width, its largest magnitude,
the finest detail that is screened, and the widest stretch of the range without data."""
REFERENCES = ("mid", "origin", "unit")
"""Round numbers that a shape may use to keep its coefficient of a sensible size: the middle of the argument's range,
the same but 0 if the range comes near 0, and the power of ten nearest to its size."""
MOST_CONSTANTS = 3


@dataclass(frozen=True)
class Family:
    """A function of one argument `x`, with unknown constants, from which a growing library builds terms.

    Args:
        shape: Text such as `"x/(K + x)"`.
        constants: A range (low, high) for each. An end is a number, or text in the argument's `low`, `high`, `span`
            and `size` (its largest magnitude), such as `"size/100"`. Text makes the family independent of units.
        where: When it is offered, as in `"low > 0 and span > 1"`. By default always.
        of: What `x` stands for: any "variable", a "difference" of two, the "time", or a weighted "sum" of terms.
            The weights of a sum are found, so its family has no constants of its own and no `where`.
        price: A sparsity penalty: −2 log of its prior odds against other families with as many constants.
    """

    shape: str
    constants: Mapping[str, tuple[float | str, float | str]] = field(default_factory=dict)
    _: KW_ONLY
    where: str = ""
    of: Argument | Sequence[Argument] = ("variable",)
    price: float = 0.0

    def __post_init__(self) -> None:
        if not (isinstance(self.shape, str) and isinstance(self.where, str) and isinstance(self.constants, Mapping)):
            raise TypeError("A family is text and a dict of ranges, as in Family('x/(K + x)', {'K': (0.1, 10)}).")
        object.__setattr__(self, "constants", {name: _range(name, ends) for name, ends in self.constants.items()})
        object.__setattr__(self, "of", (self.of,) if isinstance(self.of, str) else tuple(self.of))
        if not self.of or not set(self.of) <= set(ARGUMENTS):
            raise ValueError(f"A family is of {', '.join(map(repr, ARGUMENTS))} or several, not {self.of!r}.")
        if not isinstance(self.price, Real) or not 0 <= self.price < 1000:
            raise ValueError(f"A family's price is a number from 0 to 1000, not {self.price!r}.")
        if len(self.constants) > MOST_CONSTANTS:
            raise ValueError(f"{self.shape!r} has {len(self.constants)} constants, and the limit is {MOST_CONSTANTS}.")
        if "sum" in self.of and (self.constants or self.where):
            raise ValueError(f"A family of a sum has no constants and no where, but {self.shape!r} has.")
        if taken := [name for name in self.constants if name in ("x", *REFERENCES)]:
            raise ValueError(f"{taken[0]} has a meaning in every family, so it cannot name a constant.")
        if unused := [name for name in ("x", *self.constants) if not self.expression.has(sympy.Symbol(name))]:
            raise ValueError(f"The shape {self.shape!r} does not use {unused[0]}.")
        if conditions(self.expression):
            raise ValueError(f"A family has no switches, but {self.shape!r} does. Use tanh, or a term of the library.")
        self.limits  # noqa: B018  Reading them checks them.

    def __hash__(self) -> int:
        return hash(self.shape)

    @cached_property
    def expression(self) -> sympy.Expr:
        """The shape, in `x`, the constants and `REFERENCES`."""
        return parse(self.shape, ["x", *self.constants, *REFERENCES])

    @cached_property
    def limits(self) -> tuple[tuple[sympy.Expr, ...], tuple[sympy.Expr, ...]]:
        """In `EXTENT`: what must be positive for the family to be offered, and the ends of all its ranges."""
        sides = [condition.split(">") for condition in self.where.split(" and ") if condition]
        if any(len(pair) != 2 for pair in sides):
            raise ValueError(f"where takes conditions such as 'low > 0 and 10 > span', not {self.where!r}.")
        ends = (parse(str(end), EXTENT) for pair in self.constants.values() for end in pair)
        return tuple(parse(left, EXTENT) - parse(right, EXTENT) for left, right in sides), tuple(ends)

    @cached_property
    def is_power(self) -> bool:
        """Whether multiplying it by its own variable would only give another power."""
        base = self.expression.as_base_exp()[0]
        return bool(base.as_independent(sympy.Symbol("x"), as_Add=False)[1].is_Symbol)

    @cached_property
    def operators(self) -> set[str]:
        """The functions that it applies to `x`, with "/" for a division and "**" for a power that is not whole."""
        parts = [part for part in sympy.preorder_traversal(self.expression) if part.has(sympy.Symbol("x"))]
        exponents = [part.exp for part in parts if part.is_Pow]
        return (
            {type(part).__name__.lower() for part in parts if not (part.is_Atom or part.is_Add or part.is_Mul)}
            - {"pow"}
            | {"/" for exponent in exponents if exponent.could_extract_minus_sign()}
            | {"**" for exponent in exponents if not exponent.is_Integer}
        )

    def to_json(self) -> dict[str, Any]:
        """The arguments that make it, as plain dicts and lists."""
        return dict(plain(self))


def _range(name: str, ends: object) -> tuple[float | str, float | str]:
    if not isinstance(ends, tuple | list) or len(ends) != 2 or not all(isinstance(end, str | Real) for end in ends):
        raise ValueError(f"{name} needs a range, such as (0.1, 10) or ('size/100', 'size'), not {ends!r}.")
    low, high = (end if isinstance(end, str) else float(end) for end in ends)
    if isinstance(low, float) and isinstance(high, float) and not low < high:
        raise ValueError(f"The range of {name} must rise, but it is {ends!r}.")
    return low, high


# A reading of something that cannot be negative may still dip below zero.
_NONNEGATIVE, _POSITIVE = "low > -high/10", "low > high/100000"
_FRACTION = "low > -0.1 and 1.05 > high and high > 0.5"
_SIGNED = "high > span/10 and -low > span/10"
_RADIANS, _DEGREES = "span > 1 and 200 > span and 4 > gap", "span > 57 and 2300 > span"
_EITHER: tuple[Argument, ...] = ("variable", "difference")

# Each range stops where the shape could no longer be told from a straight line, or from a step.
_HALF = {"K": ("size/200", "3*size")}
_HILL = {"K": ("size/150", "1.5*size")}
_STEEPNESS = {"n": (0.7, 12.0)}
_RATE = {"k": ("0.7/span", "40/span")}
_POWER = {"n": (0.15, 6.0)}
_FREQUENCY = {"w": ("pi/span", "1.3/step")}
_FORCING = {"w": ("2*pi/span", "1.5/step")}
_PHASE = {"p": (-2.0, 2.0)}
_PLACE = {"c": ("low + span/30", "high - span/30")}
_STEP = {"c": ("low", "high"), "w": ("span/120", "span/3")}
_BAND = {"c": ("size/30", "0.9*size")}

DENOMINATOR = Family("1/x", of="sum")
FAMILIES: tuple[Family, ...] = (
    # A whole or half exponent is a family of its own. It has a constant less to pay for, and so wins wherever it fits.
    Family("x/(K + x)", _HALF, where=_NONNEGATIVE),
    *(Family(f"x**{n}/(K**{n} + x**{n})", _HILL, where=_NONNEGATIVE, price=n - 1) for n in (2, 3, 4)),
    Family("x**n/(K**n + x**n)", _HILL | _STEEPNESS, where=_NONNEGATIVE, price=2),
    Family("1/(1 + x/K)", _HALF, where=_NONNEGATIVE, price=0.5),
    *(Family(f"1/(1 + (x/K)**{n})", _HILL, where=_NONNEGATIVE, price=n - 0.5) for n in (2, 3, 4)),
    Family("1/(1 + (x/K)**n)", _HILL | _STEEPNESS, where=_NONNEGATIVE, price=2.5),
    Family("(1 - x)/(K + 1 - x)", {"K": (0.003, 3.0)}, where=_FRACTION, price=1),
    Family("x/(K**2 + x**2)", _HILL, price=2),
    Family("x/(K + x + x**2/J)", _HALF | {"J": ("size/50", "5*size")}, where=_NONNEGATIVE, price=2),
    Family("exp(-k*(x - origin))", _RATE, of=_EITHER, price=1),
    Family("exp(k*(x - origin))", _RATE, of=_EITHER, price=1),
    Family("exp(E*(1/mid - 1/x))", {"E": ("low*high/span/2", "30*low*high/span")}, where="low > high/5"),
    Family("log(x)", where=_POSITIVE),
    Family("log(1 + x/K)", _HILL, where=_NONNEGATIVE, price=5),
    Family("sqrt(x)", where=_NONNEGATIVE, of=_EITHER),
    Family("sign(x)*sqrt(abs(x))", where=_SIGNED, of=_EITHER, price=2),
    Family("x**(3/2)", where=_NONNEGATIVE, price=3),
    *(Family(f"x**{n}", price=max(n - 4, 0)) for n in (2, 3, 4, 5)),
    Family("(x/unit)**n", _POWER, where=_NONNEGATIVE, price=3),
    Family("1/x", where=_POSITIVE),
    Family("1/x**2", where=_POSITIVE, price=2),
    Family("(x/unit)**-n", _POWER, where=_POSITIVE, price=4),
    *(
        Family(f"{wave}({harmonic}*{angle})", where=where, of=_EITHER, price=price + rarity)
        for wave, harmonic, price in (("sin", 1, 0), ("cos", 1, 1), ("sin", 2, 4), ("cos", 2, 8))
        for angle, where, rarity in (("x", _RADIANS, 0), ("pi*x/180", _DEGREES, 1))
    ),
    Family("tan(x)", where="span > 0.5 and low > -pi/2 and pi/2 > high", price=4),
    Family("cos(x)/sin(x)", where="span > 0.5 and low > 0 and pi > high", price=4),
    Family("sin(x + p)", _PHASE, where=_RADIANS, of=_EITHER, price=4),
    Family("sin(pi*x/180 + p)", _PHASE, where=_DEGREES, of=_EITHER, price=4),
    *(Family(f"{wave}(w*x)", _FREQUENCY, of=_EITHER, price=6) for wave in ("sin", "cos")),
    Family("sin(w*x + p)", _FREQUENCY | _PHASE, price=9),
    *(Family(f"{wave}(w*x)", _FORCING, of="time", price=6) for wave in ("sin", "cos")),
    Family("sin(w*x + p)", _FORCING | _PHASE, of="time", price=8),
    Family("tanh(x/w)", {"w": ("size/60", "size")}, where=_SIGNED, of=_EITHER, price=1),
    Family("1/(1 + exp((c - x)/w))", _STEP, price=2),
    Family("1/(1 + exp((x - c)/w))", _STEP, price=2.5),
    Family("exp(-((x - c)/w)**2)", _PLACE | {"w": ("span/30", "span/2")}, price=8),
    *(Family(shape, where=_SIGNED) for shape in ("abs(x)", "sign(x)", "x*abs(x)")),
    Family("min(x, c)", _PLACE, price=4),
    Family("max(x - c, 0)", _PLACE, price=4.5),
    Family("max(-c, min(x, c))", _BAND, where=_SIGNED, price=3),
    Family("max(x - c, 0) + min(x + c, 0)", _BAND, where=_SIGNED, price=3.5),
    DENOMINATOR,
    Family("1/(1 + exp(-x))", of="sum", price=1),
    Family("exp(x)", of="sum", price=3),
    *(Family(power, of="sum", price=3) for power in ("1/x**2", "sqrt(x)", "1/sqrt(x)")),
    Family("x**(-3/2)", of="sum", price=5),
)
"""The built-in families."""
