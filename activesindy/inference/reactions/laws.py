"""Rate laws with numbers for their constants, and their values at the concentrations in the data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.kinetics import ARRHENIUS, constants_of, expand_factor
from activesindy.equations.parameters import Parameter
from activesindy.equations.terms import Factor, Form

BINDING = (3e-4, 30.0)
"""The range of a binding constant, against the largest concentration of its ligand."""
COOPERATIVITY, ORDERS = (1.0, 10.0), (0.2, 3.0)
ACTIVATION = (-5e4, 3e5)
"""The range of an activation energy, in J/mol."""
USUAL_ACTIVATION = 6e4


class Part(NamedTuple):
    """A factor of a rate law, with the coordinates of its constants."""

    factor: Factor
    coordinates: tuple[float, ...]


class Law(NamedTuple):
    """A rate law with its numbers, but for the rate constant."""

    monomial: tuple[str, ...]
    parts: tuple[Part, ...] = ()

    @classmethod
    def of(cls, monomial: Iterable[str], parts: Iterable[Part]) -> "Law":
        return cls(tuple(sorted(monomial)), tuple(sorted(parts)))

    @property
    def form(self) -> Form:
        return Form(self.monomial, tuple(part.factor for part in self.parts))

    @property
    def coordinates(self) -> list[float]:
        return [each for part in self.parts for each in part.coordinates]

    def at(self, coordinates: Iterable[float]) -> "Law":
        new = iter(coordinates)
        return Law.of(self.monomial, (Part(factor, tuple(next(new) for _ in old)) for factor, old in self.parts))


class RateLaws:
    """Builds rate laws whose constants have ranges that suit the data, and evaluates them.

    Args:
        variables: The values (n_points,) of each name that a rate may use.
        n_points: At how many points the rates are evaluated.
        temperature: The input in which every rate has an Arrhenius factor, or an empty name.

    Attributes:
        reference: The temperature at which an Arrhenius factor is 1.
    """

    def __init__(self, variables: Mapping[str, Floats], n_points: int, temperature: str) -> None:
        self.variables, self._n_points, self._temperature = variables, n_points, temperature
        self.reference = float(f"{variables[temperature].mean():.3g}") if temperature else 1.0
        self._ranges: dict[Factor, list[Parameter]] = {}
        self._expansions: dict[Part, tuple[Floats, list[Floats]]] = {}

    def part(self, shape: str, argument: Sequence[str], *numbers: float) -> Part:
        """A factor with these values of its constants, or the nearest in their ranges."""
        factor = Factor(shape, tuple(argument), ())
        pairs = zip(self.ranges(factor), numbers, strict=True)
        return Part(factor, tuple(float(constant.nearest(number)) for constant, number in pairs))

    def numbers(self, part: Part) -> list[float]:
        """The inverse of `part`."""
        return [float(each.value(own)) for each, own in zip(self.ranges(part.factor), part.coordinates, strict=True)]

    def ranges(self, factor: Factor) -> list[Parameter]:
        """The constants of a factor, each named by its letter."""
        if factor not in self._ranges:
            self._ranges[factor] = [
                Parameter(letter, *self._ends(letter, name)) for letter, name in constants_of(factor)
            ]
        return self._ranges[factor]

    def with_arrhenius(self, law: Law, energy: float = USUAL_ACTIVATION) -> Law:
        """A law with an Arrhenius factor, if there is a temperature and the law has none yet."""
        if not self._temperature or any(part.factor.shape == ARRHENIUS for part in law.parts):
            return law
        return Law.of(law.monomial, [*law.parts, self.part(ARRHENIUS, [self._temperature], energy)])

    def rate(self, law: Law) -> Floats:
        """(n_points,): the values of a law."""
        rate = np.ones(self._n_points)
        for factor in (*map(self.variables.__getitem__, law.monomial), *(self._expanded(p)[0] for p in law.parts)):
            rate *= factor
        return rate

    def log_slopes(self, law: Law) -> list[Floats]:
        """The derivatives (n_points,) of the log of a law by each of its coordinates."""
        return [slope for part in law.parts for slope in self._expanded(part)[1]]

    def _ends(self, letter: str, variable: str) -> tuple[float, float]:
        if letter != "K":
            return {"Ea": ACTIVATION, "n": COOPERATIVITY, "m": ORDERS}[letter]
        largest = float(self.variables[variable].max()) or 1.0
        return BINDING[0] * largest, BINDING[1] * largest

    def _expanded(self, part: Part) -> tuple[Floats, list[Floats]]:
        if part not in self._expansions:
            numbers = self.numbers(part)
            values, slopes = expand_factor(part.factor, numbers, self.variables, self.reference)
            triples = zip(slopes, self.ranges(part.factor), numbers, strict=True)
            self._expansions[part] = values, [slope * each.slope(np.array(own)) for slope, each, own in triples]
        return self._expansions[part]
