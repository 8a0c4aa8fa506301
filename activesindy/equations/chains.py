"""Coordinates for hidden states: each sensor heads a chain y′ = z₁ + …, z₁′ = z₂ + …, whose links are fixed at 1.

Any change of those states would give the same readings. So each form of chain leaves out just enough linear terms to
fix them, and the forms differ in which nonlinear plants they describe with few terms.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, count, islice, pairwise
from typing import NamedTuple, Self

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Mask
from activesindy.equations.structure import Structure
from activesindy.equations.terms import Term

MOST_HIDDEN = 4
"""A search adds up to so many states."""
_FEW_VARIABLES = 5
"""An equation in more variables is offered no cubic products."""


class Pattern(NamedTuple):
    """Which states (n_states, n_states) each equation may have."""

    linear: Mask  # the states that its linear terms may have
    curved: Mask  # the states that its nonlinear terms may have


@dataclass(frozen=True, eq=False)
class Chains:
    """A linear model x′ = A·x + B·u + c, whose first states are the sensors.

    Attributes:
        lengths: For each sensor, how many states its chain has. The hidden ones follow the sensors, chain by chain.
        rates: (n_states, n_states + n_inputs + 1), A, B and c side by side.
        path: (n_rows, n_states), a rough estimate of the states in the data.
    """

    lengths: tuple[int, ...]
    rates: Floats
    path: Floats

    @classmethod
    def observed(cls, lengths: tuple[int, ...], rates: Floats, path: Floats, sensing: Floats, offsets: Floats) -> Self:
        """From any states that the sensors read as `sensing` (n_sensors, n_states) · x + `offsets` (n_sensors,).

        Each hidden state becomes the rate of change of the one before it, less what the inputs add to that.
        """
        change = np.empty((len(rates), len(rates)))
        for row, chain in zip(sensing, places(lengths), strict=True):
            change[chain] = [row @ np.linalg.matrix_power(rates[:, : len(rates)], k) for k in range(len(chain))]
        return cls(lengths, rates, path)._changed(change, np.pad(offsets, (0, len(rates) - len(offsets))))

    def lagging(self, column: int, time: float, sensor: int, levels: Floats) -> Self:
        """With one input, whose `levels` are (n_rows,), behind a first-order lag that lengthens a sensor's chain."""
        n, count = len(self.rates), len(self.lengths)
        rates = np.pad(np.insert(self.rates, n, self.rates[:, n + column], axis=1), ((0, 1), (0, 0)))
        rates[:, n + 1 + column] = 0.0
        rates[n, [n, n + 1 + column]] = -1 / time, 1 / time
        lengths = tuple(length + (k == sensor) for k, length in enumerate(self.lengths))
        path, sensing = np.column_stack([self.path, levels]), np.eye(count, n + 1)
        return self.observed(lengths, rates, path, sensing, np.zeros(count))

    def forms(self) -> Iterator[tuple[Self, Pattern]]:
        """The `observed` model, which suits forces; then the forms that suit feedback of the readings, and cascades."""
        n, chains = len(self.rates), places(self.lengths)
        ends = np.isin(np.arange(n), [chain[-1] for chain in chains])[:, None].repeat(n, axis=1)
        yield self, Pattern(ends, ends)
        if n == len(chains):
            return
        polynomials = [np.append(1.0, -self.rates[chain[-1], chain[::-1]]) for chain in chains]
        change, linear = np.eye(n), ends.copy()
        for chain, polynomial in zip(chains, polynomials, strict=True):
            linear[np.ix_(chain, chain)] = np.equal(chain, chain[0])
            for k in range(len(chain)):
                change[chain[k], chain[: k + 1]] = polynomial[k::-1]
        yield self._changed(change), Pattern(linear, linear & (np.arange(n) < len(chains)))

        # Two lags that are nearly alike can look like a pair of well-damped poles.
        lags = [np.sort(roots.real[np.abs(roots.imag) <= np.abs(roots.real)]) for roots in map(np.roots, polynomials)]
        for ranked in ([own[::step] for own in lags] for step in (1, -1)[: max(len(set(own)) for own in lags)]):
            change, linear, links = np.eye(n), ends.copy(), np.zeros_like(ends)
            for chain, poles in zip(chains, ranked, strict=True):
                count = min(len(poles), len(chain) - 1)
                linear[chain[-1], chain[:count]], linear[chain[:count], chain[:count]] = False, True
                links[chain[:count], chain[1 : count + 1]] = True
                for k in range(1, len(chain)):
                    change[chain[k], chain[max(k - count, 0) : k + 1]] = np.flip(np.poly(poles[: min(k, count)]))
            yield self._changed(change), Pattern(linear, linear | links)

    def structure(self, plain: Structure, pattern: Pattern) -> Structure:
        """The library of a form, for the sensors and inputs of a structure that has no hidden states."""
        if len(self.rates) == len(self.lengths):
            return plain
        unused = (f"z{k}" for k in count(1) if f"z{k}" not in plain.basis.arguments)
        hidden = dict(zip(islice(unused, len(self.rates) - len(self.lengths)), self._usual, strict=True))
        states, inputs = [*map(sympy.Symbol, [*plain.states, *hidden])], [*map(sympy.Symbol, plain.inputs)]
        links = {own: states[later] for chain in places(self.lengths) for own, later in pairwise(chain)}
        terms = []
        for place, (state, linear, curved) in enumerate(zip(states, *pattern, strict=True)):
            terms += [
                Term.of(links[place], state.name).known(1.0) if place in links else Term.of(sympy.S.One, state.name)
            ]
            rates = [*np.compress(linear, states), *inputs, *_monomials([*np.compress(curved, states), *inputs])]
            terms += [Term.of(rate, state.name) for rate in rates]
        return growing(
            replace(plain, states=tuple(map(str, states)), terms=tuple(terms), hidden=hidden, open_order=False)
        )

    def values(self, structure: Structure) -> Floats:
        """θ (n_parameters,) of its `structure`, with the constants in the middle of their ranges."""
        table = np.zeros(structure.basis.shape)
        for rate, column in zip(
            [*map(sympy.Symbol, structure.basis.variables), sympy.S.One], self.rates.T, strict=True
        ):
            table[:, structure.basis.terms.index(rate)] = column
        return structure.flat(table)

    @property
    def _usual(self) -> list[float]:
        return [*map(float, self.path[:, len(self.lengths) :].mean(axis=0))]

    def _changed(self, change: Floats, offsets: Floats | float = 0.0) -> Self:
        """In the states change·x + offsets, with the hidden ones shifted so that only a chain's end has a constant."""
        n, rates, shift = len(change), change @ self.rates, offsets + np.zeros(len(change))
        rates[:, :n] = rates[:, :n] @ np.linalg.inv(change)
        linked, hidden = [each for chain in places(self.lengths) for each in chain[:-1]], slice(len(self.lengths), n)
        shift[hidden] = np.linalg.solve(rates[linked, hidden], (rates[:, -1] - rates[:, :n] @ shift)[linked])
        rates[:, -1] -= rates[:, :n] @ shift
        return replace(self, rates=rates, path=self.path @ change.T + shift)


def places(lengths: Sequence[int]) -> list[list[int]]:
    """The indices of each chain's states, from its sensor on."""
    hidden = count(len(lengths))
    return [[sensor, *islice(hidden, length - 1)] for sensor, length in enumerate(lengths)]


def lengths_of(structure: Structure) -> tuple[int, ...]:
    """The length of each chain of a structure."""
    links = {term.stoichiometry[0][0]: str(term.rate) for term in structure.terms if term.coefficient.low == 1}

    def length(state: str) -> int:
        return 1 + length(links[state]) if links.get(state) in structure.hidden else 1

    return tuple(length(state) for state in structure.states if state not in structure.hidden)


def growing(structure: Structure) -> Structure:
    """A structure of chains in which each equation may take shapes of the variables that it may have powers of."""
    powers = [term for term in structure.terms if term.rate.is_Pow and not term.form]
    names = {state: list[str]() for state in structure.states}
    for term in powers:
        names[term.stoichiometry[0][0]].append(str(term.rate.args[0]))
    return replace(structure, growing={state: tuple(dict.fromkeys(own)) for state, own in names.items() if own})


def _monomials(variables: Sequence[sympy.Expr]) -> list[sympy.Expr]:
    """The monomials of the second and third degree."""
    products = (each for degree in (2, 3) for each in combinations_with_replacement(variables, degree))
    few = len(variables) <= _FEW_VARIABLES
    return [sympy.Mul(*each) for each in products if few or len(each) == 2 or len(set(each)) == 1]
