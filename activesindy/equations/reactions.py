"""Reactions as chemists write them, and as the terms of a network."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import sympy

from activesindy.equations.parameters import Parameter
from activesindy.equations.terms import Term

RATE_CONSTANT = Parameter.coefficient(low=0.0)

Counts = tuple[tuple[str, float], ...]
"""Some species, each with a number."""

_ARROW = re.compile(r"`[^`]*`|(?P<both><[-=]+>|[⇌⇋⇄⇆↔⟷⇔])|(?P<forward>[-–—=]+>|[→⟶⇒➔])|(?P<back><[-=]+|[←⟵])")
# A plus that no species follows is the charge of an ion.
_PLUS = re.compile(r"`[^`]*`|(?P<plus>(?<!\S)\+|\+(?!\s*(?:[+\])]|$)|\(aq\)|\d+\s*(?:[+\]]|$)))")
_COUNTED = re.compile(r"(?P<count>\d+/[1-9]\d*|\d*\.\d+|\d+)\s*[*·×]?\s*(?P<name>[^\d\s\-,.'/].*)")
_NOTHING = ("", "0", "∅", "Ø", "ø")


class Step(NamedTuple):
    """A reaction in one direction, without its rate. It prints as "A + 2 B -> C"."""

    reactants: Counts
    products: Counts

    @classmethod
    def of(cls, term: Term, species: Sequence[str], volumes: Mapping[str, float] | None = None) -> Self:
        """The step of a term. Unless its catalysts are stated, they are the `species` that multiply its rate."""
        change = [(name, round(weight * (volumes or {}).get(name, 1), 12)) for name, weight in term.stoichiometry]
        used, made = ([(name, sign * count) for name, count in change if sign * count > 0] for sign in (-1, 1))
        kept = _catalysts(term.rate, dict(used), species) if term.catalysts is None else term.catalysts
        return cls(*(added(sorted([*side, *kept], key=lambda pair: species.index(pair[0]))) for side in (used, made)))

    @property
    def change(self) -> dict[str, float]:
        """What it makes of each species on balance. What it uses up is negative."""
        return dict(added([*((name, -count) for name, count in self.reactants), *self.products]))

    @property
    def catalysts(self) -> Counts:
        """What it has on both sides."""
        made = dict(self.products)
        return tuple((name, min(count, made[name])) for name, count in self.reactants if name in made)

    @property
    def reverse(self) -> "Step":
        return Step(self.products, self.reactants)

    @property
    def key(self) -> tuple[frozenset[tuple[str, float]], ...]:
        """What is equal for two spellings of one step."""
        return tuple(map(frozenset, self))

    def among(self, species: Collection[str]) -> "Step":
        """The step without any other species."""
        return Step(*(tuple(pair for pair in side if pair[0] in species) for side in self))

    def term(self, rate: sympy.Expr, states: Iterable[str], volumes: Mapping[str, float] | None = None) -> Term:
        """The optional term with this rate and an unknown rate constant, which changes the `states` in their order."""
        weights = {name: count / (volumes or {}).get(name, 1.0) for name, count in self.change.items()}
        return Term(rate, tuple((state, weights[state]) for state in states if state in weights), RATE_CONSTANT)

    @property
    def mass_action(self) -> sympy.Expr:
        """The product of its reactants."""
        return sympy.Mul(*(sympy.Symbol(name) ** count for name, count in self.reactants))

    def __str__(self) -> str:
        return " -> ".join(map(write_side, self)).strip()


def parse_reaction(text: str, species: Collection[str] = ()) -> tuple[Step, ...]:
    """The step of "A + 2 B -> C", "-> A" or "A ->", or the two of "A <-> B".

    A name in backticks, or one of the known `species`, is taken whole. Elsewhere "2A" is two of A, and "[A]" is A.
    """
    if not isinstance(text, str):
        raise TypeError(f"A reaction is text such as 'A + 2 B -> C', not {text!r}.")
    arrows = [match for match in _ARROW.finditer(text) if match.lastgroup]
    try:
        if len(arrows) != 1:
            raise ValueError("write each step by itself" if arrows else "it needs an arrow, -> or <->")
        step = Step(parse_side(text[: arrows[0].start()], species), parse_side(text[arrows[0].end() :], species))
        if not step.change:
            raise ValueError("it changes nothing")
    except ValueError as error:
        raise ValueError(f"Cannot read the reaction {text!r}: {error}.") from None
    return {"forward": (step,), "back": (step.reverse,), "both": (step, step.reverse)}[str(arrows[0].lastgroup)]


def parse_side(text: str, species: Collection[str] = ()) -> Counts:
    """The species of "A + 2 B", each with its count."""
    if (text := text.strip()) in _NOTHING and text not in species:
        return ()
    cuts = [-1, *(match.start() for match in _PLUS.finditer(text) if match.lastgroup), len(text)]
    return added(_counted(text[start + 1 : end].strip(), species) for start, end in pairwise(cuts))


def write_side(side: Counts) -> str:
    """The inverse of `parse_side`."""
    return " + ".join(
        ("" if count == 1 else f"{np.format_float_positional(count, trim='-')} ") + _quoted(name)
        for name, count in side
    )


def _counted(text: str, species: Collection[str]) -> tuple[str, float]:
    match = None if text in species else _COUNTED.fullmatch(text.replace("½", "1/2"))
    count, name = (float(Fraction(match["count"])), match["name"]) if match else (1.0, text)
    if not name or not count:
        raise ValueError(f"the count in {text!r} is 0" if name else "a + has no species beside it")
    if name in species or re.fullmatch(r"`[^`]+`", name):
        return name if name in species else name[1:-1], count
    if bracketed := re.fullmatch(r"\[([^\[\]]+)\]", name):
        return bracketed[1].strip(), count
    if re.search(r"[\s`*=<>;:]|^[-+]|^[\d.]+$", name):
        raise ValueError(
            f"{name!r} is not the name of a species. Join species with +, and put an unusual name in backticks"
        )
    return name, count


def _quoted(name: str) -> str:
    """A name as `parse_side` reads it back."""
    return name if re.fullmatch(r"[^\W\d][\w()^]*(\+*|-*)", name) else f"`{name}`"


def added(counts: Iterable[tuple[str, float]]) -> Counts:
    """One entry for each species whose counts do not cancel. A whole count is an integer."""
    totals: dict[str, float] = defaultdict(float)
    for name, count in counts:
        totals[name] += count
    return tuple((name, int(count) if float(count).is_integer() else count) for name, count in totals.items() if count)


def _catalysts(rate: sympy.Expr, used: Mapping[str, float], species: Collection[str]) -> Counts:
    """Under mass action the reactants are the factors of the rate. Under another law each factor counts once."""
    factors = [
        factor for factor in sympy.Mul.make_args(rate) if {str(each) for each in factor.free_symbols} & {*species}
    ]
    pairs = [factor.as_base_exp() for factor in factors]
    powers: Mapping[str, sympy.Expr] = {
        base.name: power for base, power in pairs if base.is_Symbol and not power.is_negative
    }
    elementary = len(powers) == len(factors) and all(power.is_Integer for power in powers.values())
    spare = {name: (int(power) if elementary else 1) - used.get(name, 0) for name, power in powers.items()}
    return tuple((name, count) for name, count in spare.items() if count >= 1)
