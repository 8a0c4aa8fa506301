"""The best set of terms and its rivals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from activesindy.data.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Posterior:
    """Models with different terms, each with its best coefficients.

    Attributes:
        members: (n_members, n_states, n_terms), the best model first.
        weights: (n_members,), their probabilities.
        covariance: (k, k), that of the best model's coefficients, in the order of `support`.
    """

    members: Floats
    weights: Floats
    covariance: Floats

    @property
    def support(self) -> Ints:
        """(k,): the columns of the best model's terms."""
        return np.flatnonzero(self.members[0])

    @property
    def errors(self) -> Floats:
        """(k,): the standard errors of the best model's coefficients."""
        return np.sqrt(self.covariance.diagonal())

    @property
    def inclusion(self) -> Floats:
        """(n_states, n_terms): the probability that each term is present."""
        return np.tensordot(self.weights, self.members != 0, axes=1).astype(float).clip(max=1.0)

    def to_json(self) -> dict[str, Any]:
        flat = self.members.reshape(len(self.members), -1)
        members = [{"columns": np.flatnonzero(row).tolist(), "values": row[row != 0].tolist()} for row in flat]
        return {
            "shape": list(self.members.shape[1:]),
            "members": members,
            "weights": self.weights.tolist(),
            "covariance": self.covariance.tolist(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        members = np.zeros((len(stored["members"]), *stored["shape"]))
        for member, sparse in zip(members, stored["members"], strict=True):
            member.put(sparse["columns"], sparse["values"])
        size = np.count_nonzero(members[0])
        covariance = np.array(stored["covariance"], dtype=float).reshape(size, size)
        return cls(members, np.array(stored["weights"], dtype=float), covariance)
