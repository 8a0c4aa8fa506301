"""What a user may state about the equations: nothing, candidate terms or reactions, a mechanism, or rival ones."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from activesindy.equations.library import Library, check_size
from activesindy.equations.mechanism import Mechanism
from activesindy.equations.networks import Reactions

MAX_RIVALS = 50
DEFAULT = Library(grow=True)
"""What stands in where a user states nothing."""

Rivals = Mapping[str, Mechanism]
Knowledge = Library | Reactions | Mechanism | Rivals


def as_knowledge(library: object, names: Sequence[str]) -> Knowledge:
    """What the argument `library` stands for, given the names of the states and controls."""
    if library is None:
        return DEFAULT
    if isinstance(library, Reactions):
        return library
    if not isinstance(library, Mechanism | Mapping):
        return as_library(library, names)
    rivals_of(library)
    return library if isinstance(library, Mechanism) else dict(library)


def as_library(library: object, names: Sequence[str]) -> Library:
    """The `Library` that stands for the argument, given the names of the states and controls. None is the default."""
    if library is None:
        return Library()
    if isinstance(library, Library):
        return library
    return Library(0, _pysindy_terms(library, [sympy.Symbol(name) for name in names]), constant=False)


def _pysindy_terms(library: Any, symbols: list[sympy.Symbol]) -> list[sympy.Expr]:
    import pysindy  # Slow to import, and only its own users get here.

    if isinstance(library, pysindy.ConcatLibrary):
        return [term for part in library.libraries for term in _pysindy_terms(part, symbols)]
    if isinstance(library, pysindy.FourierLibrary):
        waves = [sympy.sin] * library.include_sin + [sympy.cos] * library.include_cos
        return [wave(k * x) for k in range(1, library.n_frequencies + 1) for x in symbols for wave in waves]
    if isinstance(library, pysindy.PolynomialLibrary):
        check_size(1, math.comb(len(symbols) + library.degree, len(symbols)))
        powers = pysindy.PolynomialLibrary(**library.get_params()).fit(np.zeros((1, len(symbols)))).powers_
        return [sympy.Mul(*(x ** int(k) for x, k in zip(symbols, row, strict=True))) for row in powers]
    if isinstance(library, type):
        raise TypeError(f"library is the class {library.__name__}. Call it, as in {library.__name__}().")
    raise TypeError(
        f"library must be a Library, or a polynomial or Fourier library of PySINDy, not {type(library).__name__}."
    )


def rivals_of(library: object) -> Rivals:
    """The mechanisms in the argument `library`, by name; none if it is of another kind."""
    if isinstance(library, Mechanism):
        return {"model": library}
    if not isinstance(library, Mapping):
        return {}
    if not library or not all(isinstance(name, str) and isinstance(each, Mechanism) for name, each in library.items()):
        raise TypeError("Rivals are a dict from names to Mechanisms. To state equations, write Mechanism({...}).")
    if len(library) > MAX_RIVALS:
        raise ValueError(f"There are {len(library)} rivals, and the limit is {MAX_RIVALS}.")
    return library


def check_measurable(rivals: Rivals, names: Sequence[str]) -> None:
    """Refuse a reading that some mechanism cannot predict, since rivals are scored on the same ones."""
    for rival, mechanism in rivals.items():
        if unknown := [name for name in names if name not in mechanism.observables]:
            whose = f"mechanism {rival!r}" if len(rivals) > 1 else "the mechanism"
            raise ValueError(
                f"{unknown[0]} is measured, but {whose} has only {', '.join(mechanism.observables)}. "
                "Say in its outputs what the sensor reads."
            )


def knowledge_to_json(knowledge: Knowledge) -> dict[str, Any]:
    if isinstance(knowledge, Library | Reactions):
        return knowledge.to_json()
    if isinstance(knowledge, Mechanism):
        return {"mechanism": knowledge.to_json()}
    return {"rivals": {name: mechanism.to_json() for name, mechanism in knowledge.items()}}


def knowledge_from_json(stored: Mapping[str, Any]) -> Knowledge:
    if "reactions" in stored:
        return Reactions.from_json(stored)
    if "rivals" in stored:
        return {name: Mechanism.from_json(each) for name, each in stored["rivals"].items()}
    return Mechanism.from_json(stored["mechanism"]) if "mechanism" in stored else Library.from_json(stored)


def usual_starts(knowledge: Knowledge, measured: Collection[str]) -> dict[str, float]:
    """The starts that every rival mechanism states as the same number, less the defaults that readings replace."""
    rivals = rivals_of(knowledge).values()
    stated = [{*each.starts.items()} for each in rivals] or [set()]
    read = {state for each in rivals for state in each.default_starts if state in measured}
    return {
        state: start for state, start in set.intersection(*stated) if isinstance(start, float) and state not in read
    }
