"""All that is kept of samples once they are dropped. Its size does not depend on their number."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.basis import Basis
from activesindy.likelihood.evidence import Evidence, coefficient_scale


@dataclass(frozen=True, eq=False)
class Moments:
    """The weighted mean and variance, and the range, of some columns (n_columns,)."""

    weight: float
    mean: Floats
    variance: Floats
    low: Floats
    high: Floats

    @classmethod
    def none(cls, n_columns: int) -> Self:
        """The moments of no rows."""
        zeros = np.zeros(n_columns)
        return cls(0.0, zeros, zeros, zeros + np.inf, zeros - np.inf)

    @classmethod
    def of(cls, rows: Floats) -> Self:
        """The moments of those rows (n_rows, n_columns) whose squares are finite."""
        columns = np.ascontiguousarray(np.compress((np.abs(rows) < 1e140).all(axis=1), rows, axis=0).T)
        if not columns.size:
            return cls.none(rows.shape[1])
        return cls(float(columns.shape[1]), columns.mean(1), columns.var(1), columns.min(1), columns.max(1))

    @property
    def size(self) -> Floats:
        """The root mean square."""
        return np.sqrt(self.mean**2 + self.variance)

    def then(self, later: Self, fading: float) -> Self:
        """The moments of both, after these have lost weight by the factor `fading`."""
        weight = self.weight * fading + later.weight
        share, shift = later.weight / weight if weight else 0.0, later.mean - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * later.variance
        low, high = np.minimum(self.low, later.low), np.maximum(self.high, later.high)
        return type(self)(weight, self.mean + share * shift, variance, low, high)


@dataclass(frozen=True, eq=False)
class Summary:
    """The information (n_columns, n_columns) and vector (n_columns,) of some samples, and their moments."""

    information: Floats
    vector: Floats
    variables: Moments
    terms: Moments
    slopes: Moments

    @classmethod
    def none(cls, basis: Basis) -> Self:
        """The summary of no samples."""
        size, moments = basis.free.size, map(Moments.none, (len(basis.variables), *basis.shape[::-1]))
        return cls(np.zeros((size, size)), np.zeros(size), *moments)

    @property
    def evidence(self) -> Evidence:
        scale = coefficient_scale(self.slopes.size, self.terms.mean, np.sqrt(self.terms.variance))
        return Evidence(self.information, self.vector, scale.ravel())

    def tested(self, basis: Basis) -> dict[str, tuple[float, float]]:
        """The range of each variable."""
        ranges = zip(self.variables.low.tolist(), self.variables.high.tolist(), strict=True)
        return dict(zip(basis.variables, ranges, strict=True))

    def then(self, later: Self, fading: float) -> Self:
        """The summary of both, after these samples have lost weight by the factor `fading`."""
        return type(self)(
            self.information * fading + later.information,
            self.vector * fading + later.vector,
            self.variables.then(later.variables, fading),
            self.terms.then(later.terms, fading),
            self.slopes.then(later.slopes, fading),
        )
