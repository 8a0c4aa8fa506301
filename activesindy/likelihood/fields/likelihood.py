"""The quasi-likelihood of fields.

The variance of a row depends on the coefficients, and errors that do not average out temper the evidence. So there is
a score and an information, but no density. As usual then, the deviance is the integral of the score along the way that
the fit has taken (McCullagh and Nelder, 1989, chapter 9), and only fits from one start can be compared by it.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.structure import Structure
from activesindy.likelihood.fields.equation import MISFIT, Equation, combine, linearise
from activesindy.likelihood.fields.integrals import Integrals
from activesindy.likelihood.fields.regression import closest_fit
from activesindy.likelihood.protocol import Linearised, Residuals
from activesindy.likelihood.quadratic import Quadratic

SAME_NOISE = 0.1
"""Coefficients that move all the residuals by less than this χ² need no new estimate of their variances."""
CAUSES = "A term is missing from the library, or the grid or the snapshots are too coarse, or the data have outliers."


@dataclass(frozen=True, eq=False)
class FieldLikelihood:
    """Rows of the weak form under one structure. Its noise is the variance that some coefficients give each row.

    Attributes:
        structure: The equations.
        integrals: The data, integrated for every term that the structure may use.
        centre: (n_parameters,), those coefficients.
        equations: Each field's rows about them. The variance that noise cannot explain is the process noise.
        local: What the rows say when they have that variance.
        scale: (n_parameters,), the typical size of each parameter.
        deviance: Its value at the centre.
    """

    structure: Structure
    integrals: Integrals
    centre: Floats
    equations: list[Equation]
    local: Quadratic
    scale: Floats
    deviance: float = 0.0

    @classmethod
    def about(cls, structure: Structure, integrals: Integrals, values: Floats) -> Self:
        """With the noise of θ (n_parameters,). Terms that were not integrated are left out."""
        held = {rate: place for place, rate in enumerate(integrals.form.basis.terms)}
        places = np.array([held.get(term.rate, -1) for term in structure.terms])
        if (lacking := structure.free & (places < 0)).any():
            structure = structure.forbidding(lacking)
        equations = linearise(integrals.rows, _by_equation(structure, integrals, values))
        local = _placed(combine(equations), structure.equation * len(held) + places, places >= 0)
        return cls(structure, integrals, values, equations, local, local.scale)

    @property
    def count(self) -> int:
        # A block has about two snapshots for each of its test functions in time, or more.
        snapshots = 2 * sum(len(rows.table) for rows in self.integrals.rows)
        return snapshots * math.prod(self.integrals.form.shape)

    @property
    def has_process_noise(self) -> bool:
        return any(equation.excess.any() for equation in self.equations)

    def with_process_noise(self, present: bool) -> Self:
        # The sensor noise is measured apart from the fit, so a χ² test decides. Only the scale is renewed.
        return replace(self, scale=self.local.scale)

    def linearise(self, values: Floats, columns: Ints) -> Linearised:
        return _FieldLinearised(self, values, columns)

    def quadratic(self, values: Floats) -> Quadratic:
        return self.local

    def residuals(self, values: Floats) -> Residuals:
        integrals, equations = self.integrals, self.at(values).equations
        missed = np.array([equation.missed() for equation in equations])
        # A slight misfit is taken for an error of the grid.
        share = np.where(missed > MISFIT, missed, 0.0)
        return Residuals(
            share,
            autocorrelation_times=np.ones(len(share)),
            spare=self.count,
            ample=False,
            tested=integrals.tested,
            noise=integrals.noise,
            resting=tuple(compress(self.structure.states, [not equation.moves() for equation in equations])),
            systematic=bool(share.any() and share[self._beyond_library].any()),
            causes=CAUSES,
            usual_terms=integrals.form.usual_terms if integrals.snapshots else (),
        )

    def inflated(self, values: Floats, residuals: Residuals) -> Self:
        return self  # The evidence allows for rows that move together already.

    def under(self, structure: Structure, values: Floats) -> Self:
        return self.about(structure, self.integrals.under(structure), values)

    def at(self, values: Floats) -> Self:
        """With the noise of θ (n_parameters,)."""
        if self._is_near(values):
            return self
        moved = self.about(self.structure, self.integrals, values)
        return replace(moved, scale=self.scale, deviance=self.deviance_at(values))

    def deviance_at(self, values: Floats) -> float:
        """That of θ (n_parameters,) under the present noise."""
        slope = self.local.information @ (values + self.centre) - 2 * self.local.vector
        return self.deviance + float((values - self.centre) @ slope)

    def _is_near(self, values: Floats) -> bool:
        """Whether θ has the terms of the centre, and so nearly its residuals that their noise is the same."""
        if not np.array_equal(values != 0, self.centre != 0):
            return False
        pairs = zip(self.equations, _by_equation(self.structure, self.integrals, values - self.centre), strict=True)
        return sum(np.sum((equation.design @ change) ** 2) for equation, change in pairs) < SAME_NOISE

    @cached_property
    def _beyond_library(self) -> list[bool]:
        """For each field, whether all the terms together fail to explain it."""
        rows = self.integrals.rows
        return [equation.missed() > 0 for equation in linearise(rows, closest_fit(self.integrals.form.structure, rows))]


@dataclass(frozen=True, eq=False)
class _FieldLinearised:
    likelihood: FieldLikelihood
    values: Floats
    columns: Ints

    def deviance(self) -> float:
        return self.likelihood.deviance_at(self.values)

    def normal_equations(self) -> tuple[Floats, Floats]:
        local, columns = self.likelihood.local, self.columns
        return local.information[np.ix_(columns, columns)], local.gradient(self.values, columns)

    def moved(self, change: Floats, fraction: float, retune: bool) -> FieldLikelihood:
        values = self.values.copy()
        values[self.columns] += change
        return self.likelihood.at(values) if retune else self.likelihood


def _by_equation(structure: Structure, integrals: Integrals, values: Floats) -> Floats:
    """(n_fields, n_terms): θ as the coefficients of the terms that were integrated."""
    places = {rate: place for place, rate in enumerate(structure.basis.terms)}
    return structure.coefficients(values)[:, [places[rate] for rate in integrals.form.basis.terms]]


def _placed(quadratic: Quadratic, cells: Ints, held: Mask) -> Quadratic:
    """Evidence on θ, from that on all cells of the matrix of coefficients and the cell of each term that is `held`."""
    information = quadratic.information[np.ix_(cells, cells)] * np.outer(held, held)
    return Quadratic(information, quadratic.vector[cells] * held, np.where(held, quadratic.scale[cells], 1.0))
