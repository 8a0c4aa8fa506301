"""Equations and lists as people read them."""

from collections.abc import Iterable, Sequence

import numpy as np
import sympy

from activesindy.data.arrays import Floats
from activesindy.equations.basis import Basis
from activesindy.equations.delays import written
from activesindy.equations.expressions import spell_with
from activesindy.equations.structure import Structure


def right_side(basis: Basis, coefficients: Floats, names: Sequence[str] = (), digits: int = 4) -> str:
    """One equation's terms, given its coefficients (n_terms,) and any other names for the terms than the basis's."""
    indices, names = np.flatnonzero(coefficients).tolist(), names or basis.names
    return _sum([(coefficients[k], f"({names[k]})" if basis.terms[k].is_Add else names[k]) for k in indices], digits)


def _sum(terms: Iterable[tuple[float, str]], digits: int) -> str:
    parts = []
    for value, name in terms:
        size = f"{abs(value):.{digits}g}"
        name, value = (name[1:], -value) if name.startswith("-") else (name, value)
        product = size + name[1:] if name.split("/")[0] == "1" else name if size == "1" else f"{size}*{name}"
        parts.append(f"{'-' if value < 0 else '+'} {product}")
    text = " ".join(parts) or "0"
    return f"-{text[2:]}" if text.startswith("-") else text.removeprefix("+ ")


def term_names(structure: Structure, values: Floats, digits: int = 4) -> list[str]:
    """The rates under θ (n_parameters,). The user's constants keep their names, and those of shapes show as numbers."""
    basis, names, numbers = structure.basis, list(structure.basis.names), shape_numbers(structure, values)
    for rate in basis.terms if structure.delays else {term.rate for term in structure.shaped}:
        names[basis.terms.index(rate)] = spell_with(written(rate, structure.delays), numbers, digits)
    return names


def shape_numbers(structure: Structure, values: Floats) -> dict[str, float]:
    """By name, the value under θ (n_parameters,) of each constant that a search put into a term."""
    numbers = dict(zip(structure.basis.constants, structure.numbers(values).tolist(), strict=True))
    return {name: numbers[name] for term in structure.shaped for factor in term.factors for name in factor.constants}


def right_sides(structure: Structure, values: Floats, digits: int = 4) -> list[str]:
    """Every equation's terms under θ (n_parameters,). Those that were found over one denominator make one fraction."""
    basis, names, numbers = structure.basis, term_names(structure, values, digits), shape_numbers(structure, values)
    fractions: dict[sympy.Expr, dict[int, sympy.Expr]] = {}
    for term in structure.shaped:
        numerator, denominator = sympy.fraction(written(term.rate, structure.delays), exact=True)
        if denominator.has(sympy.Add) and not numerator.has(sympy.Add):
            fractions.setdefault(denominator, {})[basis.terms.index(term.rate)] = numerator

    def side(row: Floats) -> str:
        own, shown = row.copy(), [*names]
        for denominator, numerators in fractions.items():
            if len(present := [k for k in numerators if row[k]]) > 1:
                sign = np.sign(row[present[0]])
                above = _sum([(sign * row[k], spell_with(numerators[k], numbers, digits)) for k in present], digits)
                below = spell_with(sympy.Symbol("x") / denominator, numbers, digits)[1:]
                own[present] = 0.0
                own[present[0]], shown[present[0]] = sign, f"({above}){below}"
        return right_side(basis, own, shown, digits)

    return [*map(side, structure.coefficients(values))]


def reactions(structure: Structure, values: Floats, digits: int = 4) -> dict[int, str]:
    """By its column, each reaction of a network under θ (n_parameters,), with its rate."""
    names, found = term_names(structure, values, digits), {}
    for column in np.flatnonzero(values[: len(structure.terms)]).tolist():
        rate = values[column] * (np.arange(len(names)) == structure.rate[column])
        found[column] = f"{structure.step(column)} at {right_side(structure.basis, rate, names, digits)}"
    return found


def difference(structure: Structure, values: Floats, other: Structure, other_values: Floats) -> str:
    """What a model under θ (n_parameters,) has that another lacks: right sides, or the reactions of a network."""
    if not (structure.network and other.network):
        return in_words(differing_sides(structure, values, other, other_values))
    own, theirs = (
        {each.terms[column][:2]: text for column, text in reactions(each, theta).items()}
        for each, theta in ((structure, values), (other, other_values))
    )
    gained, lost = (" and ".join(a[key] for key in a if key not in b) for a, b in ((own, theirs), (theirs, own)))
    return f"{gained} in place of {lost}" if gained and lost else f"{gained} as well" if gained else f"no {lost}"


def occasions(structure: Structure, digits: int = 4) -> list[str]:
    """A line for a steady start, and one for each event."""
    lines = []
    if structure.equilibration is not None:
        levels = ", ".join(f"{name} = {level:.{digits}g}" for name, level in structure.equilibration.items())
        lines.append("Runs begin at the steady state" + (levels and f" for {levels}"))
    for event in structure.events:
        changes = ", ".join(f"{state} becomes {spell_with(new, {}, digits)}" for state, new in event.changes)
        lines.append(f"{'At' if event.inclusive else 'Just after'} t = {spell_with(event.time, {}, digits)}, {changes}")
    return lines


def differing_sides(structure: Structure, values: Floats, other: Structure, other_values: Floats) -> dict[str, str]:
    """By state, the right sides under θ (n_parameters,) whose terms differ from those of another model."""

    def terms(structure: Structure, values: Floats) -> list[set[str]]:
        return [{structure.basis.names[k] for k in np.flatnonzero(row)} for row in structure.coefficients(values)]

    rows = structure.states, right_sides(structure, values), terms(structure, values), terms(other, other_values)
    return {state: side for state, side, own, others in zip(*rows, strict=True) if own != others}


def listed(items: Sequence[str], most: int) -> str:
    """Join up to `most` items, and count the rest."""
    return "; ".join(items[:most]) + (f"; and {len(items) - most} more" if len(items) > most else "")


def in_words(sides: dict[str, str]) -> str:
    """Some right sides, for a sentence."""
    return " and ".join(f"{state}: {side}" for state, side in sides.items())
