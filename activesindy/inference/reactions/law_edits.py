"""The rate laws that a search tries: the usual ones, and those that are one edit away from a given law."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations_with_replacement
from typing import TypeVar

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.kinetics import (
    ARRHENIUS,
    COOPERATIVE,
    DRIVING,
    HILL,
    HILL_INHIBITION,
    INHIBITION,
    OCCUPIED,
    ORDER,
    SATURATION,
    ReactionRules,
)
from activesindy.inference.reactions.laws import Law, Part, RateLaws

HIGHEST_ORDER = 3
FEW_SPECIES, MANY_SPECIES = 4, 8
"""With more, a rate of the highest order, and then a catalysed saturation, is only reached by editing another."""
COOPERATION = 3.0
"""The exponent from which the fit of a Hill law begins."""
ACTIVATIONS = (4e4, 9e4)
"""The activation energies from which fits begin, in J/mol."""
LASTING = 0.01
"""A fractional order needs a species that stays above this share of its peak. At zero a root stalls the integrator."""
_COMPLEMENTS = {SATURATION: INHIBITION, INHIBITION: SATURATION, HILL: HILL_INHIBITION, HILL_INHIBITION: HILL}
_TOGGLED = {SATURATION: HILL, HILL: SATURATION, INHIBITION: HILL_INHIBITION, HILL_INHIBITION: INHIBITION}

Item = TypeVar("Item")


class LawEdits:
    """Proposes laws in the `varying` variables, as far as the rules allow."""

    def __init__(self, laws: RateLaws, varying: Sequence[str], rules: ReactionRules) -> None:
        self._laws, self._names = laws, [name for name in varying if name != rules.temperature]
        self._levels = {name: _levels(laws.variables[name]) for name in self._names if rules.binding}
        self._lasting = {name for name in self._levels if (x := laws.variables[name]).min() > LASTING * x.max()}
        self._sites = {
            name: [
                *(laws.part(shape, [name], level) for shape in (SATURATION, INHIBITION) for level in levels),
                *(laws.part(shape, [name], level, COOPERATION) for shape in COOPERATIVE for level in levels[1:]),
            ]
            for name, levels in self._levels.items()
        }

    def usual(self) -> list[Law]:
        """The laws that are on offer for any new reaction: mass action, one site, and a catalysed saturation."""
        names, with_arrhenius = self._names, self._laws.with_arrhenius
        orders = range(HIGHEST_ORDER + (len(names) <= FEW_SPECIES))
        mass_action = [Law.of(each, ()) for order in orders for each in combinations_with_replacement(names, order)]
        laws = [with_arrhenius(law, energy) for energy in ACTIVATIONS for law in mass_action]
        laws += [with_arrhenius(Law((), (part,))) for own in self._sites.values() for part in own]
        catalysts = names if len(names) <= MANY_SPECIES else []
        laws += [with_arrhenius(Law((y,), (own[0],))) for x, own in self._sites.items() for y in catalysts if y != x]
        return [*dict.fromkeys(laws)]

    def richer(self, law: Law) -> Iterator[Law]:
        """The laws with one more factor, with a saturating or cooperative one, or with a competitor for a site."""
        part, (monomial, parts) = self._laws.part, law
        for name in self._names:
            if len(monomial) < HIGHEST_ORDER:
                yield Law.of([*monomial, name], parts)
            for site in self._sites.get(name, ()):
                if site.factor.shape in OCCUPIED and name in monomial:
                    yield Law.of(_without(monomial, name), [*parts, site])
                elif site.factor.shape not in COOPERATIVE and len(parts) < HIGHEST_ORDER:
                    yield Law.of(monomial, [*parts, site])
            if name in monomial and name in self._levels:
                yield Law.of(_without(monomial, name), [*parts, part(SATURATION, [name], 4 * self._levels[name][-1])])
            if name in monomial and name in self._lasting:
                yield from (Law.of(_without(monomial, name), [*parts, part(ORDER, [name], m)]) for m in (0.6, 1.5))
        for site in (each for each in parts if each.factor.shape in _TOGGLED):
            (shape, argument, *_), numbers, others = site.factor, self._laws.numbers(site), _without(parts, site)
            if shape not in COOPERATIVE:
                yield Law.of(monomial, [*others, part(_TOGGLED[shape], argument, *numbers, 1.5)])
            for name in (name for name in self._levels if name not in argument):
                more = *numbers[: len(argument)], self._levels[name][-1], *numbers[len(argument) :]
                yield Law.of(monomial, [*others, part(shape, [*argument, name], *more)])

    def simpler(self, law: Law) -> Iterator[Law]:
        """The laws that undo such an edit, and those that exchange a saturation with a fractional order."""
        part, (monomial, parts) = self._laws.part, law
        yield from (Law.of(_without(monomial, name), parts) for name in dict.fromkeys(monomial))
        for site in (each for each in parts if each.factor.shape != ARRHENIUS):
            (shape, argument, *_), numbers, others = site.factor, self._laws.numbers(site), _without(parts, site)
            for order in range(1 + (shape in DRIVING) + (shape in (HILL, ORDER))):
                yield Law.of([*monomial, *argument[:1] * order], others)
            if shape == ORDER and (levels := self._levels.get(argument[0])):
                yield Law.of(monomial, [*others, part(SATURATION, argument, levels[-1])])
            if shape in OCCUPIED and argument[0] in self._lasting:
                yield Law.of(monomial, [*others, part(ORDER, argument[:1], 0.5)])
            if shape in COOPERATIVE:
                yield Law.of(monomial, [*others, part(_TOGGLED[shape], argument, *numbers[:-1])])
            for place, name in enumerate(argument[1:], 1):
                fewer = np.delete(numbers, place).tolist()
                yield Law.of(monomial, [*others, part(shape, _without(argument, name), *fewer)])

    def complements(self, law: Law) -> Iterator[Law]:
        """Each site alone, with occupied and free exchanged. The two shares add up to 1, so they are rivals."""
        for factor, coordinates in law.parts:
            if shape := _COMPLEMENTS.get(factor.shape):
                yield self._laws.with_arrhenius(Law((), (Part(factor._replace(shape=shape), coordinates),)))


def _levels(values: Floats) -> list[float]:
    """The binding constants from which fits begin: a low one, and two among the concentrations."""
    return [0.01 * values.max(), *np.maximum(np.quantile(values, [0.3, 0.8]), values.max() * np.array([0.04, 0.15]))]


def _without(items: Iterable[Item], item: Item) -> list[Item]:
    kept = list(items)
    kept.remove(item)
    return kept
