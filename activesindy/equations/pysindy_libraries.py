"""Accept PySINDy's polynomial and Fourier libraries wherever a `Library` is taken."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from activesindy.equations.library import Library, check_size


def as_library(library: object, names: Sequence[str]) -> Library:
    """The `Library` that stands for the argument, given the names of the states and controls. None is the default."""
    if library is None:
        return Library()
    if isinstance(library, Library):
        return library
    return Library(0, _terms(library, [sympy.Symbol(name) for name in names]), constant=False)


def _terms(library: Any, symbols: list[sympy.Symbol]) -> list[sympy.Expr]:
    import pysindy  # Slow to import, and only its own users get here.

    if isinstance(library, pysindy.ConcatLibrary):
        return [term for part in library.libraries for term in _terms(part, symbols)]
    if isinstance(library, pysindy.FourierLibrary):
        waves = [sympy.sin] * library.include_sin + [sympy.cos] * library.include_cos
        return [wave(k * x) for k in range(1, library.n_frequencies + 1) for x in symbols for wave in waves]
    if isinstance(library, pysindy.PolynomialLibrary):
        check_size(1, math.comb(len(symbols) + library.degree, len(symbols)))
        powers = pysindy.PolynomialLibrary(**library.get_params()).fit(np.zeros((1, len(symbols)))).powers_
        return [sympy.Mul(*(x ** int(k) for x, k in zip(symbols, row, strict=True))) for row in powers]
    raise TypeError(
        f"library must be a Library, or a polynomial or Fourier library of PySINDy, not {type(library).__name__}."
    )
