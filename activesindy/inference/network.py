"""The reactions of a fitted network."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import sympy

from activesindy.data.findings import Code, Finding
from activesindy.equations.expressions import spell_with, with_numbers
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
        rate: Its rate, as a SymPy expression with the fitted numbers in place.
        law: The same with the names of the constants. A rate constant that a search found is called k1, k2 and so on.
        constants: The `value`, `low` and `high` of each of those, by name. The ends are those of a 95% interval.
        probability: The probability that the network has this step, whatever its rate law. Equivalent networks count as
            one.
        replaceable: Whether an equivalent network, which has the same equations, has another step in its place.
    """

    step: Step
    rate: sympy.Expr
    law: sympy.Expr
    constants: Mapping[str, Constant]
    probability: float
    replaceable: bool

    @property
    def change(self) -> dict[str, float]:
        """The net stoichiometry, as in `{"A": -1, "B": -1, "C": 1}`."""
        return self.step.change


def summary(posterior: Posterior) -> pd.DataFrame:
    """`Model.summary` for a network, with a row for each reaction."""
    structure = posterior.structure
    columns = posterior.support[own := ~structure.is_constant[posterior.support]]
    low, high = posterior.intervals[own].T
    return pd.DataFrame(
        {
            "reaction": [str(structure.step(column)) for column in columns],
            "term": [structure.basis.names[rate] for rate in structure.rate[columns]],
            "coefficient": posterior.best[columns],
            "low": np.where(structure.free[columns], low.clip(min=0), low),
            "high": high,
            "inclusion": posterior.inclusion[columns],
        }
    )


def lines(found: Sequence[Reaction], digits: int) -> list[str]:
    """A numbered line for each reaction, with its rate law and any doubt about it."""
    rows, width = [], max((len(str(each.step)) for each in found), default=0)
    for number, each in enumerate(found, 1):
        doubt = "" if each.probability > 0.995 else f"   (probability {each.probability:.0%})"
        doubt += "   (or an equivalent)" * each.replaceable
        law = spell_with(each.law, {}, digits, [label.partition("[")[0] for label in each.constants])
        rows.append(f"{number:>{len(str(len(found)))}}. {each.step!s:<{width}}   at {law}{doubt}")
    return rows or ["No reactions"]


def chances(posteriors: Sequence[Posterior]) -> dict[Step, float]:
    """The probability of each step that any candidate has, whatever its rate law."""
    steps, total = dict[object, Step](), sum(each.weights.sum() for each in posteriors)
    found: dict[Step, float] = defaultdict(float)
    for each in (each for each in posteriors if each.structure.network):
        present = each.members[:, : len(each.structure.terms)] != 0
        own = {column: each.structure.step(column) for column in np.flatnonzero(present.any(axis=0))}
        for weight, member in zip(each.weights, present, strict=True):
            for step in dict.fromkeys(steps.setdefault(own[k].key, own[k]) for k in np.flatnonzero(member)):
                found[step] += float(weight / total)
    return {step: min(chance, 1.0) for step, chance in found.items()}


def reactions(posteriors: Sequence[Posterior], findings: Sequence[Finding]) -> tuple[Reaction, ...]:
    """The reactions of the best network, with their probabilities over all the posteriors."""
    best, likely, found = posteriors[0], {step.key: chance for step, chance in chances(posteriors).items()}, []
    structure, values = best.structure, best.best
    estimates = {
        column: Constant(*structure.parameters[column].value([values[column], *interval]).tolist())
        for column, interval in zip(best.support.tolist(), best.intervals, strict=True)
    }
    names = structure.coefficient_names(values)
    replaceable = {text for each in findings if each.code == Code.EQUIVALENT_NETWORKS for text in each.subjects}
    for column, law in structure.rates(values).items():
        (value, low, high), step = estimates[column], structure.step(column)
        constants = {names[column]: Constant(value, max(low, 0.0), high)} if column in names else {}
        rate = structure.substituted(with_numbers(law, dict.fromkeys(constants, value)), values)
        for place, estimate in estimates.items():
            if structure.is_constant[place] and law.has(sympy.Symbol(structure.parameters[place].name)):
                constants[structure.parameters[place].label] = estimate
        found.append(Reaction(step, rate, law, constants, likely[step.key], str(step) in replaceable))
    return tuple(found)
