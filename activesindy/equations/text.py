"""Equations and lists as people read them."""

from collections.abc import Sequence

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.basis import Basis
from activesindy.equations.structure import Structure


def right_side(basis: Basis, coefficients: Floats) -> str:
    """One equation's terms, given its coefficients (n_terms,)."""
    parts = []
    for index in np.flatnonzero(coefficients):
        name, value = basis.names[index], coefficients[index]
        size, name = f"{abs(value):.4g}", f"({name})" if basis.terms[index].is_Add else name
        product = size if name == "1" else name if size == "1" else f"{size}*{name}"
        parts.append(f"{'-' if value < 0 else '+'} {product}")
    text = " ".join(parts) or "0"
    return f"-{text[2:]}" if text.startswith("-") else text.removeprefix("+ ")


def right_sides(structure: Structure, values: Floats) -> list[str]:
    """Every equation's terms under θ (n_parameters,). Constants keep their names."""
    return [right_side(structure.basis, row) for row in structure.coefficients(values)]


def difference(basis: Basis, best: Floats, rival: Floats) -> str:
    """The equations of a rival (n_states, n_terms) whose terms differ from those of the best model."""
    rows = np.flatnonzero(((best != 0) != (rival != 0)).any(axis=1))
    return " and ".join(f"{basis.states[row]}: {right_side(basis, rival[row])}" for row in rows)


def listed(items: Sequence[str], most: int) -> str:
    """Join up to `most` items, and count the rest."""
    return "; ".join(items[:most]) + (f"; and {len(items) - most} more" if len(items) > most else "")
