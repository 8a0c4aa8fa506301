"""Why equations that fit all the snapshots may still not be the field's own."""

from collections.abc import Iterator

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Ints
from activesindy.data.findings import Code, Finding
from activesindy.data.spans import Ranges
from activesindy.equations.basis import Basis
from activesindy.equations.fields.fourier import multipliers_of
from activesindy.equations.fields.jet import Jet, partial
from activesindy.equations.structure import Structure
from activesindy.likelihood.fields.equation import Equation
from activesindy.likelihood.fields.weak import WeakForm

SAME_FIT = 12.0
"""Two sets of terms fit equally well if their χ² differ by less than this."""
CLOSE_FIT = 4.0
"""The same for more than two stand-ins, since enough terms can imitate any other roughly."""
SAME_TERM = 0.02
"""Terms that match another to within this share, whatever the shape of the fields, only restate it."""
GROWING = 0.05
"""A wave grows if the real part of its rate is this share of the whole."""
_TRIALS = 1000


def collinear_terms(structure: Structure, row: int, equation: Equation, tested: Ranges) -> Iterator[Finding]:
    """A doubt if other terms could together take the place of one that the equation in `row` kept.

    A lone travelling wave obeys u_t = −c·u_x, and a steady spiral a rigid rotation, whatever their true equations.
    That the shorter model wins says nothing about other starts.
    """
    # Faint directions are no ground for keeping a term, but to ignore them would let almost any terms stand in.
    quadratic, present = equation.quadratic(margin=1.0), equation.coefficients != 0
    basis, free = structure.basis, np.flatnonzero(structure.cells(structure.free)[row])
    precision = quadratic.precision(free)
    variances = np.linalg.inv(precision).diagonal()
    sizes = equation.coefficients[free] / quadratic.scale[free]
    for place in np.flatnonzero((present & structure.cells(structure.optional)[row])[free]).tolist():
        if sizes[place] ** 2 > SAME_FIT * variances[place]:
            continue
        term, others = free[place], free[_fewest(precision, place, sizes)]
        close = len(others) <= 2 or sizes[place] ** 2 < CLOSE_FIT * variances[place]
        if len(others) and close and not _restate(basis, term, others, tested):
            *first, last = (basis.names[other] for other in others)
            rivals = f"terms {', '.join(first)} and {last} together fit" if first else f"term {last} fits"
            message = (
                f"In the equation for {basis.states[row]}, the {rivals} as well as {basis.names[term]}. "
                "A run from another initial field would tell them apart."
            )
            yield Finding(Code.STAND_INS, "doubt", message, (basis.names[term], *first, last))
            return


def unchecked_growth(form: WeakForm, coefficients: Floats) -> Iterator[Finding]:
    """A doubt if the equations are linear and unstable. What ends such growth is too weak to see while it lasts."""
    basis, jet = form.basis, Jet(form.basis.states, list(form.axes))
    own, n = {*jet.fields, *jet.symbols.values()}, len(basis.states)
    slopes = [[partial(term, symbol) for symbol in term.free_symbols & own] for term in basis.terms]
    linear = np.array([not any(slope.free_symbols & own for slope in each) for each in slopes], dtype=bool)
    # Only constant coefficients give each wave a rate of its own.
    uniform = np.array([all(slope.is_number for slope in each) for each in slopes], dtype=bool)
    if coefficients[:, ~uniform].any() or linear[form.structure.rate[form.structure.free]].all():
        return
    sides = [sympy.Add(*(value * term for value, term in zip(row, basis.terms, strict=True))) for row in coefficients]
    grid = {name: axis.points for name, axis in form.axes.items()}
    rates = np.zeros((1, n, n), dtype=complex)
    for symbol, (field, multiplier) in multipliers_of(jet, sides, grid).items():
        factors = np.outer([float(side.diff(symbol)) for side in sides], np.eye(n)[field])
        rates = rates + multiplier.reshape(-1, 1, 1) * factors
    growths = np.linalg.eigvals(rates)
    if not np.any(growths.real.max(axis=1) > GROWING * np.abs(growths).max(axis=1)):
        return
    message = (
        "The equations are linear, and some waves grow without bound under them. The terms that end such growth show "
        "only at larger amplitudes. If there are none, use a library of degree 1."
    )
    yield Finding(Code.UNCHECKED_GROWTH, "doubt", message)


def _fewest(precision: Floats, place: int, sizes: Floats) -> Ints:
    """The places of a few absent terms that leave the one at `place` needless, given that all of them together do."""
    bar, present, needed = sizes[place] ** 2 / SAME_FIT, np.flatnonzero(sizes), np.flatnonzero(sizes == 0)
    row = np.searchsorted(present, place)
    while len(needed):
        # Inverted afresh: where only the prior bounds some directions, rounding would spoil an update.
        covariance = np.linalg.inv(precision[np.ix_(*[np.r_[present, needed]] * 2)])
        # Fixing an absent term at zero takes this much off the variance of the present one.
        losses = (covariance[row] ** 2 / covariance.diagonal())[len(present) :]
        if covariance[row, row] - losses.min() < bar:
            break
        needed = np.delete(needed, losses.argmin())
    return needed


def _restate(basis: Basis, term: int, others: Ints, tested: Ranges) -> bool:
    """Whether the others match the term for any fields in the tested range, as a·T + b·T² matches 1 near 300 K."""
    low, high = np.transpose([_range(name, tested) for name in basis.variables])
    values = basis.evaluate(np.random.default_rng(0).uniform(low, high, (_TRIALS, len(low))))[:, [*others, term]]
    values = values[np.isfinite(values).all(axis=1)]
    unexplained = np.linalg.qr(values).R[-1, -1]
    return bool(abs(unexplained) < SAME_TERM * values[:, -1].std() * np.sqrt(len(values)))


def _range(name: str, tested: Ranges) -> tuple[float, float]:
    """The tested range of a variable. A derivative swings as far as its field does."""
    if name in tested:
        return tested[name]
    low, high = tested[max((field for field in tested if name.startswith(f"{field}_")), key=len)]
    return low - high, high - low
