"""What reactions must conserve: sums that the user states, and the elements and charge of chemical formulas."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import null_space

from activesindy.data.arrays import Floats
from activesindy.equations.reactions import Step, parse_side, write_side

Formulas = Mapping[str, str] | Sequence[str]
"""The chemical formula of each species, or the species whose names are their formulas."""

_SUPERSCRIPTS = re.compile(r"[⁰¹²³⁴-⁹]*[⁺⁻]")
_PHASE = re.compile(r"\((aq|g|l|s)\)$")
_CHARGE = re.compile(r"(\^(?P<before>\d*)(?P<sign>[+-])|\^?(?P<leading>[+-])(?P<after>\d+)|(?P<signs>\++|-+))$")
_ELEMENT = re.compile(r"([A-Z][a-z]*)(\d*\.\d+|\d*)")
_GROUP = re.compile(r"[(\[]([A-Z][^()\[\]]*)[)\]](\d*\.\d+|\d*)")


class Balances(NamedTuple):
    """Weighted sums of species that no reaction may change.

    Attributes:
        species: The names.
        labels: What a message calls each sum.
        weights: (n_sums, n_species). They need not be independent.
    """

    species: tuple[str, ...]
    labels: tuple[str, ...]
    weights: Floats

    @classmethod
    def of(cls, species: Sequence[str], conserved: str | Sequence[str] = (), formulas: Formulas = ()) -> Self:
        """From sums such as "E + ES" or "A + 2 B", and from formulas such as "H2O2", "Ca(OH)2" or "SO4^2-"."""
        sums = dict(_sum(text, species) for text in ([conserved] if isinstance(conserved, str) else conserved))
        if formulas:
            sums |= _elements(species, formulas)
        weights = np.array([[own.get(name, 0.0) for name in species] for own in sums.values()], dtype=float)
        return cls(tuple(species), tuple(sums), weights.reshape(len(sums), len(species)))

    def among(self, count: int) -> Self:
        """The balances of the first `count` species, if any amount of the others may be made or used."""
        if count == len(self.species):
            return self
        weights = null_space(self.weights[:, count:].T).T @ self.weights[:, :count]
        return type(self)(self.species[:count], ("the elements",) * len(weights), weights)

    def check(self, step: Step, text: str) -> None:
        """Refuse a step that changes a sum, and name it by its `text`."""
        before, after = (self.weights @ [dict(side).get(name, 0) for name in self.species] for side in step)
        for label, left, right in zip(self.labels, before, after, strict=True):
            if not math.isclose(left, right, abs_tol=1e-9):
                raise ValueError(
                    f"The reaction {text!r} does not conserve {label}: it uses {left:g} and makes {right:g}."
                )


def composition(formula: str) -> dict[str, float]:
    """How much of each element a formula has, and its "charge". Any capitalised word counts as an element."""
    text = _SUPERSCRIPTS.sub(r"^\g<0>", formula.strip())
    text = _PHASE.sub("", unicodedata.normalize("NFKC", text).replace("−", "-"))
    if re.fullmatch(r"([A-Z][a-z]?|[^^]*\d)\d[+-]", text):
        raise ValueError(f"The digit in {formula!r} may be a count or a charge. Write as in Fe^3+ or SO4^2-.")
    parts: dict[str, float] = defaultdict(float)
    if charge := _CHARGE.search(text):
        sign, size = charge["sign"] or charge["leading"] or charge["signs"], charge["before"] or charge["after"] or 1
        parts["charge"], text = int(size) * (sign.count("+") - sign.count("-")), text[: charge.start()]
    while _GROUP.search(text):
        text = _GROUP.sub(_multiplied_out, text)
    for element, count in _ELEMENT.findall(text):
        parts[element] += float(count or 1)
    if not parts or (_ELEMENT.sub("", text) and not (charge and text == "e")):
        raise ValueError(f"Cannot read the formula {formula!r}. Write it as in H2O2, Ca(OH)2 or SO4^2-.")
    return dict(parts)


def _multiplied_out(group: re.Match[str]) -> str:
    return _ELEMENT.sub(lambda part: f"{part[1]}{float(part[2] or 1) * float(group[2] or 1):f}", group[1])


def _sum(text: str, species: Sequence[str]) -> tuple[str, dict[str, float]]:
    if not isinstance(text, str):
        raise TypeError(f"conserved takes sums such as 'E + ES', not {text!r}.")
    try:
        side = parse_side(text, species)
    except ValueError as error:
        raise ValueError(f"Cannot read the conserved sum {text!r}: {error}.") from None
    if not side or not {name for name, _ in side} <= {*species}:
        raise ValueError(f"The conserved sum {text!r} must be of the species {', '.join(species)}.")
    return f"the sum {write_side(side)}", dict(side)


def _elements(species: Sequence[str], formulas: Formulas) -> dict[str, dict[str, float]]:
    given = {name: name for name in formulas} if isinstance(formulas, list | tuple) else formulas
    if not isinstance(given, Mapping) or not all(isinstance(formula, str) for formula in given.values()):
        raise TypeError(f"formulas is a dict such as {{'water': 'H2O'}}, or a list of species, not {formulas!r}.")
    if unknown := [name for name in given if name not in species]:
        raise ValueError(f"formulas names {unknown[0]!r}, but the species are {', '.join(species)}.")
    if missing := [name for name in species if name not in given]:
        raise ValueError(
            f"formulas has no entry for {missing[0]}. A part that stays whole may be any word, such as 'Enz'."
        )
    sums: dict[str, dict[str, float]] = {}
    for name, formula in given.items():
        for element, count in composition(formula).items():
            sums.setdefault("the charge" if element == "charge" else f"the element {element}", {})[name] = count
    return sums
