"""The candidate terms of a PDE, in the form in which they are integrated."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import combinations_with_replacement

import numpy as np
import sympy
from sympy.codegen.rewriting import create_expand_pow_optimization

from activesindy.data.arrays import Floats
from activesindy.equations.expressions import spell
from activesindy.equations.fields.jet import MAX_ORDER, Jet, Orders, Part, partial
from activesindy.equations.library import Library
from activesindy.equations.structure import Structure

MAX_TERMS = 300
MOST_NOISE = (0.01, 0.04)
"""The share of a field's range that its noise may be before it biases any function of it, and a smooth one."""
_MOST_USUAL_MONOMIALS = 10
_SMOOTH = (sympy.sin, sympy.cos, sympy.exp, sympy.tanh)

_as_products = create_expand_pow_optimization(8)  # NumPy's power is many times slower.


def field_library(library: object, n_axes: int) -> Library:
    """The library given, or for None the default."""
    if library is None:
        return Library(degree=3, derivatives=4 if n_axes == 1 else 2)
    if not isinstance(library, Library):
        raise TypeError(f"library must be a Library, such as Library(degree=2, derivatives=4), not {library!r}.")
    return library


def bind(library: Library, fields: Sequence[str], axes: Sequence[str], controls: Sequence[str] = ()) -> Structure:
    """The structure of a library for some fields, with no equation for the fields in `controls`.

    Its inputs are those controls, and then the derivatives and the coordinates that the terms use.
    """
    jet = Jet([*fields, *controls], axes)
    own = {
        field: [*map(spell, _candidates(each, jet)), *each.extra] if isinstance(each, Library) else each
        for field, each in library.equations.items()
    }
    structure = replace(library, equations=own, grow=False).structure(
        fields, jet.names[len(fields) :], _candidates(library, jet)
    )
    used = set().union(*structure.basis.symbols)
    if unknown := sorted(used - set(jet.names)):
        raise ValueError(f"The terms of a field cannot hold unknown constants. Give {unknown[0]} a value.")
    return replace(structure, inputs=tuple(name for name in structure.inputs if name in used or name in controls))


@lru_cache(maxsize=16)
def usual_terms(fields: tuple[str, ...], axes: tuple[str, ...]) -> tuple[sympy.Expr, ...]:
    """The terms of the default library. With many fields, its degree is lowered until they are few enough to try."""
    jet, library = Jet(fields, axes), field_library(None, len(axes))
    degrees = (degree for degree in (3, 2) if math.comb(len(fields) + degree, degree) <= _MOST_USUAL_MONOMIALS)
    return tuple(_candidates(replace(library, degree=next(degrees, 1)), jet))


def is_unbiased(
    term: sympy.Expr, jet: Jet, tested: Mapping[str, tuple[float, float]], noise: Mapping[str, float]
) -> bool:
    """Whether a term has a weak form, a value throughout the `tested` ranges, and no bias from the fields' `noise`."""
    try:
        _taken_apart(term, tuple(field.name for field in jet.fields), jet.axes)
    except ValueError:
        return False
    if term.is_polynomial():
        return True
    symbols = list(term.free_symbols)
    spans = [np.linspace(*tested.get(symbol.name, (1.0, 1.0)), 33) for symbol in symbols]
    most = MOST_NOISE[_is_smooth(term, jet.fields)]
    if any(noise.get(symbol.name, 0) > most * np.ptp(span) for symbol, span in zip(symbols, spans, strict=True)):
        return False
    with np.errstate(all="ignore"):
        value, denominator = vectorised(symbols, [term, sympy.denom(term)])(*np.ix_(*spans))
    return bool(np.isfinite(value).all() and np.ptp(np.sign(denominator)) == 0)


def _candidates(library: Library, jet: Jet) -> list[sympy.Expr]:
    """Reaction, linear derivatives, advection, and the nonlinear diffusion of each field along each axis."""
    degree, order = library.degree, library.derivatives
    if order > MAX_ORDER:
        raise ValueError(f"derivatives can be {MAX_ORDER} at most, not {order}.")
    if math.comb(len(jet.fields) + degree, degree) > MAX_TERMS:
        raise ValueError(f"A library for fields can have {MAX_TERMS} terms at most. Lower its degree.")
    monomials = [
        [sympy.Mul(*factors) for factors in combinations_with_replacement(jet.fields, d)] for d in range(degree + 1)
    ]
    terms = [term for family in monomials[0 if library.constant else 1 :] for term in family]
    terms += [jet.symbols[field, orders] for orders in jet.orders(order) for field in jet.fields]
    if order >= 1:
        terms += [factor * slope for family in monomials[1:degree] for factor in family for slope in jet.slopes]
    if order >= 2:
        along = [orders for orders in jet.orders(2) if 2 in orders]
        powers = [field**power / power for power in range(2, degree + 1) for field in jet.fields]
        terms += [jet.differentiate(power, orders) for power in powers for orders in along]
    return terms


@dataclass(frozen=True, eq=False)
class Integrands:
    """What must be integrated for each term, and how that responds to noise.

    Both functions take the fields, their first derivatives (all fields along one axis, then the next), the
    jet's coordinates, and the variance of each field's noise.

    Attributes:
        orders: The derivatives that fall on the test functions. The first is none at all.
        parts: For each output of `sources`: the term that it belongs to, and its place in `orders`.
        sources: The expressions to integrate. Those that are smooth are corrected for the bias of Gaussian noise.
        pieces: For each output of `responses`: its term, its place in `orders`, and the field whose noise it carries.
        responses: The factors by which noise enters the sources.
        uses_slopes: Whether the functions read the first derivatives.
    """

    orders: tuple[Orders, ...]
    parts: tuple[tuple[int, int], ...]
    sources: Callable[..., list[Floats]]
    pieces: tuple[tuple[int, int, int], ...]
    responses: Callable[..., list[Floats]]
    uses_slopes: bool


@lru_cache(maxsize=16)
def integrands(terms: tuple[sympy.Expr, ...], fields: tuple[str, ...], axes: tuple[str, ...]) -> Integrands:
    """Take terms apart, refusing any that has no weak form."""
    if len(terms) > MAX_TERMS:
        raise ValueError(f"A library for fields can have {MAX_TERMS} terms, not {len(terms)}. Lower its degree.")
    jet, each = Jet(fields, axes), [_taken_apart(term, fields, axes) for term in terms]
    parts = [(index, part) for index, (own, _) in enumerate(each) for part in own]
    pieces = [(index, piece, place) for index, (_, own) in enumerate(each) for piece, place in own]
    orders = sorted({(0,) * len(axes), *(part.orders for _, part in parts), *(piece.orders for _, piece, _ in pieces)})
    arguments = [*jet.fields, *jet.slopes, *jet.coordinates, *map(_variance, jet.fields)]
    return Integrands(
        tuple(orders),
        tuple((index, orders.index(part.orders)) for index, part in parts),
        vectorised(arguments, [_unbiased(part.source, jet.fields) for _, part in parts]),
        tuple((index, orders.index(piece.orders), place) for index, piece, place in pieces),
        vectorised(arguments, [_unbiased(piece.source, jet.fields) for _, piece, _ in pieces]),
        any(part.source.has(*jet.slopes) for _, part in parts),
    )


@lru_cache(maxsize=2 * MAX_TERMS)
def _taken_apart(
    term: sympy.Expr, fields: tuple[str, ...], axes: tuple[str, ...]
) -> tuple[list[Part], list[tuple[Part, int]]]:
    """A term's parts, and their responses to the noise of each field. A check's wider library meets it again."""
    parts = (jet := _jet(fields, axes)).parts(term)
    numbered = [*enumerate(jet.fields)]
    return parts, [(piece, place) for part in parts for place, field in numbered for piece in jet.response(part, field)]


_jet = lru_cache(maxsize=16)(Jet)


@cache
def _variance(field: sympy.Symbol) -> sympy.Dummy:
    return sympy.Dummy()


def vectorised(arguments: Sequence[sympy.Symbol], expressions: Sequence[sympy.Expr]) -> Callable[..., list[Floats]]:
    """A function from an array for each argument to an array, or a number, for each expression."""
    plain = {symbol: sympy.Symbol(f"a{place}") for place, symbol in enumerate(arguments)}
    products = [_as_products(expression.xreplace(plain)) for expression in expressions]
    function: Callable[..., list[Floats]] = sympy.lambdify(list(plain.values()), products, "numpy", docstring_limit=0)
    return function


@lru_cache(maxsize=4096)
def _unbiased(source: sympy.Expr, fields: tuple[sympy.Symbol, ...]) -> sympy.Expr:
    """Hermite's correction: noise raises the mean of u³ by 3σ²u, so integrate u³ − 3σ²u.

    For other functions the series is cut short. It is left out where a derivative might not exist.
    """
    polynomial = source.is_polynomial(*fields)
    if not (polynomial or _is_smooth(source, fields)):
        return source
    for field in fields:
        terms = [source]
        for k in range(1, sympy.degree(source, field) // 2 + 1 if polynomial else 2) if source.has(field) else ():
            terms.append(-_variance(field) / (2 * k) * partial(partial(terms[-1], field), field))
        source = sympy.Add(*terms)
    return source


def _is_smooth(source: sympy.Expr, fields: Sequence[sympy.Symbol]) -> bool:
    """Whether it has every derivative for all values of the fields."""
    powers = (power.exp.is_Integer and power.exp > 0 for power in source.atoms(sympy.Pow) if power.base.has(*fields))
    calls = (
        isinstance(call, _SMOOTH) for call in source.atoms(sympy.Function, sympy.Max, sympy.Min) if call.has(*fields)
    )
    return all(powers) and all(calls)
