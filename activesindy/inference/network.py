"""The reactions of a fitted network."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy

from activesindy.equations.reactions import Step
from activesindy.inference.posterior import Posterior


class Constant(NamedTuple):
    """A fitted number, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Reaction:
    """A reaction of a model, in one direction.

    Attributes:
        step: Its `reactants` and `products`. It prints as "A + B -> C".
        rate: How often it happens, as a SymPy expression with the fitted numbers in place.
        law: The same with the names of the constants. A rate constant that a search found is called k1, k2 and so on.
        constants: The `value`, `low` and `high` of each of those, by name. The ends are those of a 95% interval.
        probability: That the network has this step, whatever its rate law.
    """

    step: Step
    rate: sympy.Expr
    law: sympy.Expr
    constants: Mapping[str, Constant]
    probability: float

    @property
    def change(self) -> dict[str, float]:
        """What it makes of each species on balance, as in `{"A": -1, "B": -1, "C": 1}`."""
        return self.step.change


def reactions(posteriors: Sequence[Posterior]) -> tuple[Reaction, ...]:
    """Those of the best member of the first posterior, with their probabilities over all."""
    best, chances, found = posteriors[0], _chances(posteriors), []
    structure, values = best.structure, best.best
    estimates = {
        column: Constant(*structure.parameters[column].value([values[column], *interval]).tolist())
        for column, interval in zip(best.support.tolist(), best.intervals, strict=True)
    }
    taken = {*structure.basis.arguments, *structure.outputs}
    names = (name for number in range(1, structure.size + len(taken) + 1) if (name := f"k{number}") not in taken)
    for column in (column for column in estimates if not structure.is_constant[column]):
        term, (value, low, high) = structure.terms[column], estimates[column]
        rate = term.rate if value == 1 else value * term.rate
        constants = {next(names): Constant(value, max(low, 0.0), high)} if structure.free[column] else {}
        law = sympy.Symbol(*constants) * term.rate if constants else rate
        for place, estimate in estimates.items():
            if structure.is_constant[place] and rate.has(sympy.Symbol(structure.parameters[place].name)):
                constants[structure.parameters[place].label] = estimate
        step = Step.of(term, structure.states)
        found.append(Reaction(step, structure.substituted(rate, values), law, constants, min(chances[step.key], 1.0)))
    return tuple(found)


def _chances(posteriors: Sequence[Posterior]) -> Mapping[object, float]:
    """The probability of each step, by its key."""
    chances: dict[object, float] = Counter()
    total = sum(each.weights.sum() for each in posteriors)
    for each in posteriors:
        terms, states = each.structure.terms, each.structure.states
        present = each.members[:, : len(terms)] != 0
        keys = {column: Step.of(terms[column], states).key for column in np.flatnonzero(present.any(axis=0))}
        for weight, member in zip(each.weights, present, strict=True):
            for key in {keys[column] for column in np.flatnonzero(member)}:
                chances[key] += float(weight / total)
    return chances
