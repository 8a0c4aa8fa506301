"""What is believed of one structure's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.equations.flow import VectorField
from activesindy.equations.structure import Structure
from activesindy.likelihood.gaussian import covariance_root
from activesindy.likelihood.quadratic import Quadratic

SETTLING_ODDS = 20.0
"""The best model must be this many times likelier than any rival."""
CLOSE = 2 * np.log(SETTLING_ODDS)
"""The same as a difference of scores: explanations that are nearer than this are both alive."""
Z_95 = 1.959964


@dataclass(frozen=True, eq=False)
class Laplace:
    """The Gaussian posterior of one set of terms.

    Attributes:
        structure: The equations.
        values: (n_parameters,), the best θ.
        columns: (k,), the parameters that are uncertain.
        covariance: (k, k), theirs.
    """

    structure: Structure
    values: Floats
    columns: Ints
    covariance: Floats

    @classmethod
    def of(cls, structure: Structure, values: Floats, quadratic: Quadratic) -> Self:
        """About a θ (n_parameters,) that is the best for its terms."""
        columns = structure.fitted(values)
        scale, precision = quadratic.scale[columns], quadratic.resolvable().precision(columns)
        return cls(structure, values, columns, np.linalg.inv(precision) * np.outer(scale, scale))

    @cached_property
    def root(self) -> Floats:
        """(k, k): a square root of the covariance."""
        return covariance_root(self.covariance)

    @property
    def shared(self) -> Self:
        """The marginal of the parameters that all runs share."""
        return self.over(self.structure.shared[self.columns])

    def over(self, kept: Mask) -> Self:
        """The marginal of some (k,) of its parameters."""
        return replace(self, columns=self.columns[kept], covariance=self.covariance[np.ix_(kept, kept)])

    def draws(self, normals: Floats) -> Floats:
        """The θ (n, n_parameters) that standard normals (n, k) stand for, with each constant kept in its range."""
        values = np.tile(self.values, (len(normals), 1))
        values[:, self.columns] += normals @ self.root.T
        return self.structure.within_ranges(values)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Sets of terms of one structure, each with its best parameters, about one optimum of the constants.

    Attributes:
        structure: The equations.
        members: (n_members, n_parameters), the best first.
        weights: (n_members,), their probabilities among all the candidates of a model.
        covariance: (k, k), that of the best member's parameters, in the order of `support`.
        profiled: (n_constants, 2), the 95% intervals of the coordinates, if they were taken from profiles.
    """

    structure: Structure
    members: Floats
    weights: Floats
    covariance: Floats
    profiled: Floats | None = None

    @classmethod
    def point(cls, structure: Structure, values: Floats, variance: float = 0.0) -> Self:
        """One θ (n_parameters,), with the same variance for all its parameters and their pairs."""
        size = np.count_nonzero(structure.active(values))
        return cls(structure, values[None], np.ones(1), np.full((size, size), variance))

    @property
    def best(self) -> Floats:
        """(n_parameters,): the likeliest θ."""
        return np.array(self.members[0])

    @cached_property
    def field(self) -> VectorField:
        return VectorField(self.structure, self.best)

    @cached_property
    def support(self) -> Ints:
        """(k,): the columns of the best member's terms and constants."""
        return np.flatnonzero(self.structure.active(self.members[0]))

    @property
    def errors(self) -> Floats:
        """(k,): the standard errors of those parameters."""
        return np.sqrt(self.covariance.diagonal())

    @property
    def intervals(self) -> Floats:
        """(k, 2): their 95% intervals."""
        intervals = self.best[self.support, None] + Z_95 * np.outer(self.errors, [-1, 1])
        constant = self.structure.is_constant[self.support]
        places = self.support[constant] - len(self.structure.terms)
        intervals[constant] = intervals[constant].clip(-1, 1) if self.profiled is None else self.profiled[places]
        return intervals

    @property
    def inclusion(self) -> Floats:
        """(n_parameters,): the probability that each term is present, if this structure is right."""
        shares = self.weights / max(self.weights.sum(), 1e-300)
        return np.asarray(shares @ (self.members != 0)).clip(max=1.0)

    @cached_property
    def labels(self) -> dict[str, int]:
        """The place in `support` of each fitted parameter that all runs share, by name."""
        shared = self.structure.shared & self.structure.free
        return {self.structure.label(column): place for place, column in enumerate(self.support) if shared[column]}

    @property
    def laplace(self) -> Laplace:
        """The Gaussian about the best member."""
        return Laplace(self.structure, self.best, self.support, self.covariance).over(self.errors > 0)

    def widened(self, extra: Floats | float) -> Self:
        """With more covariance (k, k) for the parameters that were fitted."""
        covariance, fitted = self.covariance.copy(), self.structure.free[self.support]
        covariance[np.ix_(fitted, fitted)] += extra
        if self.profiled is None:
            return replace(self, covariance=covariance)
        own, ratios = self.structure.is_constant[self.support], np.ones(len(self.profiled))
        ratios[self.support[own] - len(self.structure.terms)] = np.sqrt(covariance.diagonal()[own]) / self.errors[own]
        centres = self.structure.coordinates(self.best)[:, None]
        return replace(
            self, covariance=covariance, profiled=(centres + ratios[:, None] * (self.profiled - centres)).clip(-1, 1)
        )

    def marginal(self, labels: Sequence[str]) -> tuple[Floats, Floats]:
        """The values (n,) and covariance (n, n) of parameters by name, in the user's units. An absent one is 0."""
        parameters = [self.structure.parameters[column] for column in self.support]
        values = [each.value(own) for each, own in zip(parameters, self.best[self.support], strict=True)]
        slopes = np.array([each.slope(value) for each, value in zip(parameters, values, strict=True)])
        places = [self.labels.get(label, -1) for label in labels]
        covariance = np.pad(self.covariance * np.outer(slopes, slopes), (0, 1))
        return np.append(values, 0.0)[places], covariance[np.ix_(places, places)]

    def has_terms_of(self, other: "Posterior") -> bool:
        """Whether the two best members differ at most in their numbers."""
        return self.structure.name == other.structure.name and self.labels.keys() == other.labels.keys()
