"""Fit drafts to the likelihood as linearised about one estimate. That needs no integration, and takes milliseconds."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.shapes import Names, Shape
from activesindy.equations.structure import Structure
from activesindy.inference.damping import damped
from activesindy.inference.forms.drafts import Draft, Term, drafted, expression_of, grown, unshaped
from activesindy.inference.forms.grammar import Grammar
from activesindy.inference.optimiser import Estimate
from activesindy.inference.prior import coefficient_penalty, term_penalties
from activesindy.likelihood.gaussian import inverse
from activesindy.likelihood.protocol import Extensible
from activesindy.likelihood.quadratic import PRIOR_WIDTH

MOST_SIGNAL = 1e8
"""The regression is only right to first order, so data that are sharper than this χ² are tempered."""
MOST_COLUMNS = 300
"""Of a larger library, only the linear terms and those in use are weighed against the grown ones."""
_RESTATING_STEPS = 3
_NUDGE, _LONGEST_STEP, _CONVERGED = 1e-6, 0.4, 0.1


@dataclass(frozen=True, eq=False)
class Fitted:
    """A draft at its best constants. Columns and their weights are in units of the prior's deviations.

    Attributes:
        draft: The terms and the constants.
        columns: (n_residuals, k): the kept ones of the library, one for each grown term, and one for each constant.
        weights: (n_kept + n_terms,), the coefficients.
        widths: (n_terms,), the prior deviation of each grown term's coefficient.
        cost: The χ², with the prior's penalty.
        step: (n_constants,), Gauss and Newton's next.
        gain: What that promises.
        score: The cost with the prior's penalties and with what the parameters' freedom costs, as in `optimise`.
    """

    draft: Draft
    columns: Floats
    weights: Floats
    widths: Floats
    cost: float
    step: Floats
    gain: float
    score: float


class _Layout(NamedTuple):
    """What stays the same while a draft's constants are fitted. Each grown term has a column, and one per constant."""

    library: Floats  # (n_residuals, n_kept), the regressors of the kept terms
    owners: Ints  # (n_columns,), the grown term of each column
    firsts: Ints  # (n_terms,), the column of each term itself
    tangents: Mask  # (n_columns, n_constants), the constant that each other column is the derivative by
    equations: Mapping[int, slice]  # the columns of each equation
    slopes: Floats  # (n_terms,), the typical rate of change in each term's equation
    is_coefficient: Mask  # (n_kept + n_terms,)
    penalty: float  # that of the prior for the terms


class FormRegression:
    """What the data say of any draft, to first order about an estimate.

    Args:
        estimate: Of a structure that may have grown already. Its likelihood must be `Extensible`.
        autocorrelation_time: How many neighbouring residuals move together.

    Attributes:
        base: The structure without grown terms.
        columns: (n_columns,), the places in its θ that a draft may keep.
        library: (n_residuals, n_columns), their regressors.
        gram: (n_columns, n_columns), the products of those.
        target: (n_residuals,), what these and the grown terms are to explain.
        grammar: The shapes that are on offer.
    """

    def __init__(self, estimate: Estimate, autocorrelation_time: float = 1.0) -> None:
        structure, likelihood, base = estimate.structure, estimate.likelihood, unshaped(estimate.structure)
        assert isinstance(likelihood, Extensible)
        self.base, self.values = base, base.adopt(structure, estimate.values)
        self.equations = [base.states.index(state) for state in base.growing]
        active = base.active(self.values) | (base.free & ~base.optional & ~base.is_constant)
        simple = (base.basis.complexity[base.rate] <= 1) | (base.free.sum() <= MOST_COLUMNS)
        self.columns: Ints = np.flatnonzero(base.free & (active | simple & ~base.is_constant))

        places = _places(structure)[self.columns]
        coefficients = np.flatnonzero(structure.free & (estimate.values != 0) & ~structure.is_constant)
        asked = np.union1d(places, coefficients)
        self._data = data = likelihood.regression(estimate.values, asked)
        target = data.residuals + data.known[:, asked.searchsorted(coefficients)] @ estimate.values[coefficients]
        self._weight = max(autocorrelation_time, float(target @ target) / MOST_SIGNAL) ** -0.5
        self._widths, self.target = PRIOR_WIDTH * likelihood.scale[places], self._weight * target
        self.library: Floats = data.known[:, asked.searchsorted(places)] * self._widths * self._weight
        self.variables, self.penalties = data.variables, term_penalties(base)[self.columns]
        self.gram, self.grammar = self.library.T @ self.library, Grammar(base, data.variables)
        self._admitted: dict[tuple[Names, tuple[Shape, ...]], bool] = {}
        self._powers: dict[Names, Floats] = {(): np.ones_like(next(iter(self.variables.values())))}

    def draft_of(self, model: Estimate) -> Draft:
        """The draft of a model of this library, with those of its grown terms whose shapes are on offer."""
        structure, values = model.structure, model.values
        kept = (self.base.adopt(structure, values) != 0) | ~self.base.optional
        return drafted(structure, values, self.grammar, kept[self.columns])

    def in_use(self, kept: Mask) -> Mask:
        """(n_columns,): the `kept` coefficients, with just those constants of the library that they depend on."""
        values = self.base.fixed.copy()
        values[self.columns] = kept
        return self.base.active(values)[self.columns]

    def monomials(self, kept: Mask) -> list[Names]:
        """Those of the `kept` (n_columns,) columns that are monomials."""
        rates = (self.base.basis.terms[rate] for rate in self.base.rate[self.columns[kept]] if rate >= 0)
        found = (each for each in map(_monomial, rates) if each)
        return [each for each in found if {*each} <= {*self.grammar.names}]

    def regressors(self, terms: Floats, equation: int) -> Floats:
        """(n_residuals, k) for terms (n_points, k), each with the coefficient that would make it the whole equation."""
        return self._data.regressors(terms, equation) * float(self._weight * PRIOR_WIDTH * self._data.slope[equation])

    def effects(self, terms: Floats, equation: int) -> Floats:
        """The same with coefficients of 1."""
        return self._data.regressors(terms, equation) * float(self._weight)

    def product(self, monomial: Names, shapes: Sequence[Shape], coordinates: Mapping[Shape, Floats]) -> Floats:
        """(n_points,): the values of a term."""
        factors = [shape(self.variables, coordinates[shape][None])[:, 0] for shape in shapes]
        return math.prod(factors, start=self._power(monomial))

    def admits(self, term: Term) -> bool:
        """Whether a term is new: neither in the library, where it may be forbidden, nor a power written twice."""
        if (key := term[1:]) not in self._admitted:
            powers = [shape.argument for shape in term.shapes if shape.family.is_power and not shape.kind.summands]
            repeated = len({*powers}) < len(powers) or any((name,) in powers for name in term.monomial)
            plain = not any(shape.constants for shape in term.shapes)
            self._admitted[key] = not (repeated or (plain and self._is_known(term)))
        return self._admitted[key]

    def fit(self, draft: Draft, bar: float = np.inf) -> Fitted:
        """Fit the constants, unless the score is not heading below `bar`.

        The coefficients are solved for at each step, which straightens the valleys.
        """
        layout = self._layout(draft := replace(draft, kept=self.in_use(draft.kept)))

        def moved(best: Fitted, fraction: float) -> Fitted:
            step = fraction * best.step * min(1, _LONGEST_STEP / np.abs(best.step).max())
            return self._solve(best.draft.moved(step), layout)

        return damped(self._solve(draft, layout), moved, _CONVERGED, bar)

    def restates(self, one: Fitted, other: Fitted) -> bool:
        """Whether one draft is only another way to write the other, as 1 − K/(K + x) is for x/(K + x)."""
        if one.columns.shape[1] > other.columns.shape[1] + 1:
            return False
        numbers = {
            constant.name: constant.value(coordinate)
            for shape, own in other.draft.coordinates.items()
            for constant, coordinate in zip(shape.constants, own, strict=True)
        }
        coordinates = {
            shape: np.array([c.coordinate(numbers[c.name]) for c in shape.constants])
            if all(c.name in numbers for c in shape.constants) and not shape.kind.summands
            else own
            for shape, own in one.draft.coordinates.items()
        }
        draft, effect = (
            replace(one.draft, coordinates=coordinates),
            other.columns[:, : len(other.weights)] @ other.weights,
        )
        layout = self._layout(draft)
        # With no number to spare, its constants may be other functions of the same ones, and have to be fitted.
        for _ in range(_RESTATING_STEPS if one.columns.shape[1] <= other.columns.shape[1] else 1):
            if not np.isfinite(columns := self._solve(draft, layout).columns).all():
                break
            solution = np.asarray(np.linalg.lstsq(columns, effect, rcond=1e-10)[0], dtype=float)
            if np.linalg.norm(effect - columns @ solution) < 1e-7 * np.linalg.norm(effect):
                return True
            draft = draft.moved(solution[len(one.weights) :])
        return False

    def structure_of(self, fitted: Fitted) -> tuple[Structure, Floats]:
        """The structure of a draft, with its θ."""
        base, kept = self.base, fitted.draft.kept
        values = np.where(base.is_constant, self.values, base.fixed)
        values[self.columns[kept]] += fitted.weights[: kept.sum()] * self._widths[kept]
        return grown(base, fitted.draft, base.within_ranges(values), fitted.weights[kept.sum() :] * fitted.widths)

    def _power(self, monomial: Names) -> Floats:
        if monomial not in self._powers:
            self._powers[monomial] = self._power(monomial[:-1]) * self.variables[monomial[-1]]
        return self._powers[monomial]

    def _is_known(self, term: Term) -> bool:
        expression = expression_of(term, {})
        return expression.is_number or expression in self.base.basis.terms

    def _layout(self, draft: Draft) -> _Layout:
        shapes = [shape for shape in draft.coordinates for _ in shape.constants]
        owners, places = list[int](), list[int]()
        for owner, term in enumerate(draft.terms):
            own = [-1, *(place for shape in term.shapes for place, each in enumerate(shapes) if each is shape)]
            owners, places = owners + [owner] * len(own), places + own
        equations = [draft.terms[owner].equation for owner in owners]
        parts = {each: slice(bisect_left(equations, each), bisect_right(equations, each)) for each in equations}
        table = np.array([owners, places], dtype=int)
        firsts, tangents = np.flatnonzero(table[1] < 0), np.equal.outer(table[1], np.arange(len(shapes)))
        is_coefficient = np.append(~self.base.is_constant[self.columns[draft.kept]], np.ones(len(firsts), dtype=bool))
        slopes = self._data.slope[[term.equation for term in draft.terms]]
        penalty = float(self.penalties @ draft.kept) + draft.penalty(self.base)
        return _Layout(self.library[:, draft.kept], table[0], firsts, tangents, parts, slopes, is_coefficient, penalty)

    def _table(self, draft: Draft) -> Floats:
        """(n_points, n_columns): each grown term, followed by its derivatives by the constants of its shapes."""
        expansions, tables = {}, [self._power(())[:, None][:, :0]]
        for shape, own in draft.coordinates.items():
            table = expansions[shape] = shape(self.variables, own + _nudges(len(own)))
            table[:, 1:] = (table[:, 1:] - table[:, :1]) / _NUDGE
        for _, monomial, (first, *second) in draft.terms:
            table = expansions[first]
            for shape in second:
                table = np.hstack([table * expansions[shape][:, :1], table[:, :1] * expansions[shape][:, 1:]])
            tables.append(table * self._power(monomial)[:, None] if monomial else table)
        return np.concatenate(tables, axis=1)

    def _solve(self, draft: Draft, layout: _Layout) -> Fitted:
        table = self._table(draft)
        table /= (sizes := deviations(table[:, layout.firsts]))[layout.owners]
        blocks = [self.regressors(table[:, part], equation) for equation, part in layout.equations.items()]
        shaped = np.concatenate([layout.library[:, :0], *blocks], axis=1)
        linear = np.concatenate([layout.library, shaped[:, layout.firsts]], axis=1)
        size, centre = linear.shape[1], np.concatenate([[], *draft.coordinates.values()])
        widths = PRIOR_WIDTH * layout.slopes / sizes
        if not np.abs(shaped).max(initial=0.0) < 1e30:
            return Fitted(draft, linear, np.zeros(size), widths, np.inf, centre, 0.0, np.inf)
        covariance, log_determinant = inverse(linear.T @ linear)
        weights = covariance @ (self.target @ linear)
        left = self.target - linear @ weights
        tangents = shaped @ (weights[size - len(sizes) + layout.owners, None] * layout.tangents)
        columns = np.concatenate([linear, tangents], axis=1)
        if len(centre):
            covariance, log_determinant = inverse(columns.T @ columns)
        descent = left @ tangents - centre
        step, cost = covariance[size:, size:] @ descent, left @ left + weights @ weights + centre @ centre
        variances = covariance.diagonal()[:size]
        paid = (coefficient_penalty(weights, variances) + np.log(variances)) @ layout.is_coefficient + layout.penalty
        return Fitted(draft, columns, weights, widths, cost, step, step @ descent, cost + log_determinant + paid)


def deviations(table: Floats) -> Floats:
    """(k,): the standard deviation of each column (n, k). On small tables, `std` is mostly overhead."""
    centred = table - np.ones(len(table)) @ table / len(table)
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(table)))


@lru_cache
def _nudges(count: int) -> Floats:
    """(1 + count, count): no step, and then a small one along each coordinate."""
    return _NUDGE * np.eye(count + 1, count, -1)


@lru_cache(maxsize=1024)
def _monomial(rate: sympy.Expr) -> Names | None:
    powers = rate.as_powers_dict().items()
    whole = all(base.is_Symbol and power.is_Integer and power > 0 for base, power in powers)
    return tuple(sorted(base.name for base, power in powers for _ in range(power))) if whole else None


def _places(structure: Structure) -> Ints:
    """(n_parameters of the ungrown structure,): the column of each in the grown one."""
    constants = [each in unshaped(structure).constants for each in structure.constants]
    return np.flatnonzero([not term.factors for term in structure.terms] + constants)
