"""Different reaction networks that have the same equations, which no data can tell apart."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, combinations_with_replacement, islice, product

import numpy as np
import scipy
import sympy

from activesindy.data.arrays import Floats
from activesindy.data.findings import Code, Finding
from activesindy.data.spans import Ranges
from activesindy.equations.reactions import Step, added
from activesindy.equations.structure import Structure
from activesindy.equations.text import listed
from activesindy.inference.posterior import SETTLING_ODDS, Posterior

_ROUNDING = 1e-7
"""Rates of change that differ by a smaller share are the same."""
_NEAR = 0.02
"""Fitted to the same data, equivalent networks differ by less than this share of any rate of change."""
_POINTS = 64
_MOST_SETS = 2000
_MOST_NAMED = 3
_MOST_MERGED = 4
_WHOLE = 9.0
"""The χ² within which rate constants are in a whole ratio."""


def distinct_networks(posteriors: Sequence[Posterior], tested: Ranges) -> tuple[list[Posterior], list[Finding]]:
    """The candidates without those that are equivalent to the best, and the findings that name the equivalents."""
    best, *others = posteriors
    structure, found = best.structure, []
    if not structure.network:
        return list(posteriors), []
    twins = [each for each in others if each.structure.name != structure.name]
    twins = [each for each in twins if _reproduces(each.structure, each.best, best, tested)]
    if names := tuple(dict.fromkeys(each.structure.name for each in twins)):
        message = (
            f"{structure.name} has the same equations as {' and '.join(names)}, so no experiment can tell them apart. "
            "Their probabilities only reflect their ranges. Keep one of them among the rivals."
        )
        found.append(Finding(Code.EQUIVALENT_NETWORKS, "doubt", message, (structure.name, *names)))
    if pairs := [*_overall(best), *equivalents(structure, best.best)]:
        swaps = [f"{_both(new)} in place of {_both(old)}" for old, new in pairs]
        replaceable = dict.fromkeys(str(step) for old, _ in pairs for step in old)
        message = f"No data can rule out these networks, which have the same equations: {listed(swaps, _MOST_NAMED)}."
        found.append(Finding(Code.EQUIVALENT_NETWORKS, "remark", message, tuple(replaceable)))
        close = np.flatnonzero(best.weights[1:] * SETTLING_ODDS > best.weights[0]) + 1
        same = [index for index in close.tolist() if _reproduces(structure, best.members[index], best, tested, _NEAR)]
        weights = np.append(best.weights[[0, *same]].sum(), np.delete(best.weights, [0, *same]))
        best = replace(best, members=np.delete(best.members, same, axis=0), weights=weights)
    return [best, *(each for each in others if each.structure.name not in names)], found


def equivalents(structure: Structure, values: Floats) -> Iterator[tuple[list[Step], list[Step]]]:
    """Found reactions under θ (n_parameters,) that share a rate law, and as many others that have the same effect.

    With more reactions every network has equivalents, since A -> B is also A -> together with A -> A + B.
    """
    for rate, columns in _by_rate(structure, values).items():
        own, weights = [structure.step(column) for column in columns], structure.stoichiometry(np.array(columns))
        # The others are combinations of these, and so keep every balance that these keep.
        shares, keys = dict(_combinations(structure, rate, own, weights)), {step.key for step in own}
        for new in islice(combinations(shares, len(own)), _MOST_SETS):
            mixing = np.column_stack([shares[step] for step in new])
            if abs(np.linalg.det(mixing)) < _ROUNDING or np.any(np.linalg.solve(mixing, values[columns]) <= 0):
                continue
            if lost := keys - {step.key for step in new}:
                yield [step for step in own if step.key in lost], [step for step in new if step.key not in keys]


def _overall(best: Posterior) -> Iterator[tuple[list[Step], list[Step]]]:
    """Found reactions that run in a whole ratio, and their sum, if it has higher counts than a search tries."""
    structure, values = best.structure, best.best
    for columns in (each for each in _by_rate(structure, values).values() if 1 < len(each) <= _MOST_MERGED):
        places, own = best.support.searchsorted(columns), [structure.step(column) for column in columns]
        products = [name for step in own for name, _ in step.products]
        if len({*products}) == len(products) and not any(step.catalysts for step in own):
            continue  # Branches to different products are reactions in their own right, whatever their ratio.
        orders = np.array([dict(own[0].reactants).get(name, 0) for name in structure.states])
        precision = np.linalg.pinv(best.covariance[np.ix_(places, places)])
        for ratio in map(np.array, product(range(1, _MOST_MERGED + 1), repeat=len(columns))):
            miss = values[columns] - ratio * (ratio @ precision @ values[columns]) / (ratio @ precision @ ratio)
            change = ratio @ structure.changes(np.array(columns))
            if (
                miss @ precision @ miss < _WHOLE
                and np.gcd.reduce(change) == 1
                and np.any((change < -orders) | (change > 2))
            ):
                counts = [*zip(structure.states, change.tolist(), strict=True)]
                yield own, [Step(*(added((k, max(sign * n, 0)) for k, n in counts) for sign in (-1, 1)))]
                break


def _by_rate(structure: Structure, values: Floats) -> dict[sympy.Expr, list[int]]:
    """The columns of the found reactions that follow each rate law."""
    groups = defaultdict(list)
    for column in np.flatnonzero(structure.optional & (values != 0)).tolist():
        groups[structure.terms[column].rate].append(column)
    return groups


def _combinations(
    structure: Structure, rate: sympy.Expr, own: Sequence[Step], weights: Floats
) -> Iterator[tuple[Step, Floats]]:
    """The allowed steps with the reactants of some others, whose change is a combination (k,) of their `weights`."""
    species = [name for name in structure.states if any(name in dict(side) for step in own for side in step)]
    most = int(max(2, *(sum(count for _, count in step.products) for step in own)))
    for products in (each for size in range(most + 1) for each in combinations_with_replacement(species, size)):
        step = Step(own[0].reactants, added((name, 1) for name in products))
        term = step.term(rate, structure.states, structure.volumes)
        change = np.array([dict(term.stoichiometry).get(name, 0.0) for name in structure.states])
        share, column = np.linalg.lstsq(weights, change)[0], structure.columns.get(term[:2])
        allowed = change.any() and (column is None or structure.free[column])
        if structure.rules:
            allowed &= structure.rules.allow(np.array([[step.change.get(name, 0) for name in structure.states]]))[0]
        if [*step.change.values()] == [2]:  # To make two at half the rate is no other chemistry.
            allowed = step.key in {each.key for each in own}
        if allowed and np.allclose(weights @ share, change, rtol=0, atol=_ROUNDING * np.abs(weights).max()):
            yield step, share


def _reproduces(structure: Structure, values: Floats, best: Posterior, tested: Ranges, near: float = np.inf) -> bool:
    """Whether some θ gives the very equations of the best, with no more unknowns.

    It is sought from `values` (n_parameters,), unless their rates differ by more than the share `near`.
    """
    target, columns = best.structure, structure.fitted(values)
    settings = [
        (set(each.states), each.inputs, each.outputs, each.starts, each.events, each.delays, each.equilibration)
        for each in (structure, target)
    ]
    if settings[0] != settings[1] or len(columns) > len(target.fitted(best.best)):
        return False
    rng = np.random.default_rng(0)
    points = {name: rng.uniform(*tested.get(name, (0.0, 1.0)), _POINTS) for name in target.basis.variables}
    points |= {name: np.abs(points[name]) for name in target.states}

    def slopes(each: Structure, theta: Floats) -> Floats:
        variables = np.column_stack([points[name] for name in each.basis.variables])
        rates = each.basis.evaluate(variables, np.geomspace(1e-3, 1e5, _POINTS), each.numbers(theta))
        table = np.nan_to_num(rates) @ each.coefficients(theta).T
        return np.asarray(table[:, [each.states.index(name) for name in target.states]])

    wanted, constant = slopes(target, best.best), structure.is_constant[columns]
    sizes = np.abs(wanted).max(axis=0).clip(min=np.finfo(float).tiny)

    def gaps(steps: Floats) -> Floats:
        theta = values.copy()
        theta[columns] = np.where(constant, values[columns] + steps, values[columns] * np.exp(steps))
        return np.ravel(np.nan_to_num((slopes(structure, theta) - wanted) / sizes).clip(-1e6, 1e6))

    steps = np.zeros(len(columns))
    if len(columns) and np.abs(gaps(steps)).max() < near:
        steps = scipy.optimize.least_squares(gaps, steps, gtol=1e-14, max_nfev=20).x
    return bool(np.abs(gaps(steps)).max() < _ROUNDING)


def _both(steps: Sequence[Step]) -> str:
    return " and ".join(map(str, steps))
