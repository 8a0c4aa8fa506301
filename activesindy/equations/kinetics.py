"""The rate laws that a search may give a reaction, and the rules that say which reactions it may add.

A law is a `Form`: a monomial, times the share of each of some binding sites that is occupied or free, and perhaps
fractional powers and an Arrhenius factor. The argument of a site is its ligand, and then its competitors.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Ints, Mask, plain
from activesindy.equations.terms import Factor, Form

SATURATION, HILL, INHIBITION, HILL_INHIBITION = "saturation", "Hill", "inhibition", "Hill inhibition"
ARRHENIUS, ORDER = "Arrhenius", "fractional order"
OCCUPIED = (SATURATION, HILL)
"""The sites that drive a reaction while their ligand is bound. The others drive it while they are free."""
DRIVING = (*OCCUPIED, ORDER)
COOPERATIVE = (HILL, HILL_INHIBITION)
MAX_SPECIES = 20
MOST_MOLECULES = 3
"""A search changes no species by more in one reaction."""
GAS_CONSTANT = 8.314462618
"""In J/(mol·K)."""

Change = tuple[int, ...]
"""What a reaction makes of each species on balance."""


@dataclass(frozen=True, eq=False)
class ReactionRules:
    """What a search may add to a network.

    Attributes:
        conserved: (n_sums, n_species), the weights of the sums that no reaction may change.
        known: The reactions that the network has, each with the law from which its search begins.
        forbidden: The changes that no reaction makes.
        temperature: The input in which every rate has an Arrhenius factor, if there is one.
        binding: Whether a rate may have binding sites, or follows mass action.
    """

    conserved: Floats
    known: tuple[tuple[Change, Form], ...] = ()
    forbidden: tuple[Change, ...] = ()
    temperature: str = ""
    binding: bool = True

    def allow(self, changes: Ints) -> Mask:
        """(k,): which of some changes (k, n_species) a reaction may make."""
        allowed: Mask = changes.any(axis=1) & np.all(np.abs(changes @ self.conserved.T) < 1e-9, axis=1)
        for change in self.forbidden:
            allowed &= (changes != change).any(axis=1)
        return allowed

    def to_json(self) -> dict[str, Any]:
        """Plain dicts and lists."""
        known = [[change, form.monomial] for change, form in self.known]
        return dict(plain({**vars(self), "conserved": self.conserved.tolist(), "known": known}))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], n_species: int) -> Self:
        """The inverse of `to_json`."""
        known = tuple((tuple(change), Form(tuple(monomial), ())) for change, monomial in stored["known"])
        conserved, forbidden = np.reshape(stored["conserved"], (-1, n_species)), tuple(map(tuple, stored["forbidden"]))
        return cls(conserved, known, forbidden, stored["temperature"], stored["binding"])


def drivers(form: Form) -> list[str]:
    """The variables with which a rate vanishes, each as often as it is a factor. A reaction can use up only these."""
    return [*form.monomial, *(factor.argument[0] for factor in form.factors if factor.shape in DRIVING)]


def constants_of(factor: Factor) -> Iterator[tuple[str, str]]:
    """The letter of each constant of a factor, with the variable that it belongs to."""
    if factor.shape in (ARRHENIUS, ORDER):
        yield "Ea" if factor.shape == ARRHENIUS else "m", factor.argument[0]
        return
    yield from (("K", name) for name in factor.argument)
    if factor.shape in COOPERATIVE:
        yield "n", factor.argument[0]


@lru_cache(maxsize=4096)
def rate_of(form: Form, reference: float = 1.0) -> sympy.Expr:
    """A law whose constants have names, as an expression. Its Arrhenius factor is 1 at the `reference` temperature."""
    parts: list[sympy.Expr] = [*map(sympy.Symbol, form.monomial)]
    for shape, argument, names, _ in form.factors:
        (x, *others), (first, *rest) = map(sympy.Symbol, argument), map(sympy.Symbol, names)
        if shape in (ARRHENIUS, ORDER):
            parts.append(x**first if shape == ORDER else sympy.exp(first / GAS_CONSTANT * (1 / reference - 1 / x)))
            continue
        power = rest[-1] if shape in COOPERATIVE else 1
        competition = 1 + sum(other / constant for other, constant in zip(others, rest, strict=False))
        if shape in OCCUPIED:
            parts.append(x**power / (first**power * competition + x**power))
        else:
            parts.append(1 / (competition + (x / first) ** power))
    return sympy.Mul(*parts)


def expand_factor(
    factor: Factor, numbers: Sequence[float], variables: Mapping[str, Floats], reference: float
) -> tuple[Floats, list[Floats]]:
    """The values (n_points,) of a factor, and the derivatives of their log by each of its constants."""
    x, *others = (variables[name] for name in factor.argument)
    if factor.shape == ARRHENIUS:
        warmth = (1 / reference - 1 / x) / GAS_CONSTANT
        return np.exp(numbers[0] * warmth), [warmth]
    if factor.shape == ORDER:
        return x ** numbers[0], [np.log(np.maximum(x, math.ulp(0)))]
    power = numbers[-1] if factor.shape in COOPERATIVE else 1.0
    ratios = [other / constant for other, constant in zip(others, numbers[1:], strict=False)]
    bound = (x / numbers[0]) ** power
    free: Any = 1 / sum(ratios, start=1 + bound)
    lack = bound * free - (factor.shape in OCCUPIED)
    slopes = [lack * (power / numbers[0]), *(ratio * free / k for ratio, k in zip(ratios, numbers[1:], strict=False))]
    if factor.shape in COOPERATIVE:
        slopes.append(-lack * np.log(np.maximum(x / numbers[0], math.ulp(0))))
    return bound * free if factor.shape in OCCUPIED else free, slopes
