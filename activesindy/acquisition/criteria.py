"""What an experiment's information matrix is worth, given what is already known."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.equations.basis import Basis
from activesindy.inference.posterior import Posterior
from activesindy.information.metrics import Metric
from activesindy.likelihood.evidence import Evidence

MOST_RIVALS = 12


class Criterion(Protocol):
    """A measure of what would be known after more information."""

    @property
    def size(self) -> int:
        """k, the size of the matrices that it reads."""

    def __call__(self, information: Floats) -> Floats:
        """Score new information (..., k, k) as (...), where larger is better."""

    def penalty(self, before: float) -> float:
        """The gain of a diverged run, which must rank last, given the score without it."""

    def describe(self, gain: float) -> str:
        """A gain, as the reason for an experiment."""


@dataclass(frozen=True, eq=False)
class Spectral:
    """A metric of the information that is known (k, k) together with the new, which is first scaled (k,) to match."""

    metric: Metric
    known: Floats
    scale: Floats
    wording: str

    @property
    def size(self) -> int:
        return len(self.scale)

    def penalty(self, before: float) -> float:
        return -1 - abs(before)  # Some metrics can fall, so a gain of 0 might win.

    def describe(self, gain: float) -> str:
        return self.wording.format(gain)

    def __call__(self, information: Floats) -> Floats:
        return self.metric(self.known + information * np.outer(self.scale, self.scale))


@dataclass(frozen=True, eq=False)
class RelativeError:
    """−log of the mean squared relative error that would remain in the coefficients, whichever rival is true.

    The best model and its rivals are merged into one Gaussian. Their disagreement is part of its covariance, so
    telling rivals apart and sharpening the kept terms are one aim, and terms that are ruled out cost nothing.

    Attributes:
        columns: (k,), the coefficients that any rival has.
        root: (k, k), a square root of their covariance.
        importance: (k, k), the loss as a quadratic form in the coordinates of `root`.
    """

    columns: Ints
    root: Floats
    importance: Floats

    @classmethod
    def of(cls, basis: Basis, posterior: Posterior, evidence: Evidence) -> Self:
        members = (posterior.members[:MOST_RIVALS] * basis.free).reshape(-1, basis.free.size)
        weights = posterior.weights[:MOST_RIVALS]
        weights, columns = weights / weights.sum(), np.flatnonzero(members.any(axis=0))
        values, precision = (members / evidence.scale.ravel())[:, columns], evidence.resolvable().precision(columns)
        apart = values - weights @ values
        covariance = (apart.T * weights) @ apart
        for weight, kept in zip(weights, values != 0, strict=True):
            covariance[np.ix_(kept, kept)] += weight * np.linalg.inv(precision[np.ix_(kept, kept)])
        variances, axes = np.linalg.eigh(covariance)
        root = axes * np.sqrt(np.maximum(variances, 0))
        # A term's error counts against its size when present. Unlikely terms have large errors, and would take over
        # the design if they were only weighted by their probability, so that is squared.
        inclusion = weights @ (values != 0)
        importance = inclusion**3 / (weights @ values**2 + covariance.diagonal() * inclusion)
        return cls(columns, root * evidence.scale.ravel()[columns, None], (root.T * importance) @ root)

    @property
    def size(self) -> int:
        return len(self.columns)

    def penalty(self, before: float) -> float:
        return 0.0

    def describe(self, gain: float) -> str:
        return f"It is predicted to cut the relative error of the coefficients most, by {-np.expm1(-gain / 2):.0%}."

    def __call__(self, information: Floats) -> Floats:
        remaining = np.linalg.inv(np.eye(len(self.root)) + self.root.T @ information @ self.root)
        loss = np.einsum("...ij,ij->...", remaining, self.importance)
        return np.asarray(-np.log(np.maximum(loss, 1e-300)))
