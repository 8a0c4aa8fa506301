"""A regime's samples as one linear problem over a whole library."""

from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.streaming.refitting import Review

MOST_INFORMATION = 1e13
"""Beyond this, rounding would swamp the prior."""
FREEDOM_PRICE = 8.0
"""Each further degree of freedom must remove this much χ²."""


class Regression:
    """The unknowns are shifts of the coefficients, in units of their prior `widths` (n_states, n_terms)."""

    def __init__(self, review: Review, widths: Floats | float) -> None:
        evidence, values = review.summary.evidence, review.coefficients.ravel()
        self.review, self.widths, self.width = review, widths, np.ravel(widths) * evidence.scale
        self.information = evidence.information * np.outer(self.width, self.width)
        self.score = (evidence.vector - evidence.information @ values) * self.width
        self.excess = max(self.information.diagonal().max() / MOST_INFORMATION, 1.0)
        precision, score = self.until(len(review.table) - 1)
        self.explained = float(score @ np.linalg.solve(precision, score))

    def until(self, row: int) -> tuple[Floats, Floats]:
        """The posterior precision and the score, given the samples up to and including `row`."""
        information, score = self.review.normal_equations(row + 1, len(self.review.table))
        information = (self.information - information * np.outer(self.width, self.width)) / self.excess
        return information + np.eye(len(score)), (self.score - score * self.width) / self.excess

    def earning(self, given: Mask, caution: float = 1.0) -> Mask:
        """The `given` terms (n_states, n_terms), and the others that earn a place beside them, picked one by one.

        A place costs `caution` times what chance could earn among so many.
        """
        (precision, score), kept = self.until(len(self.review.table) - 1), given.flatten()
        while not kept.all():
            mimicry = np.linalg.solve(precision[np.ix_(kept, kept)], precision[kept])
            spare = np.maximum(precision.diagonal() - np.sum(precision[kept] * mimicry, axis=0), 1)
            gains = ~kept * (score - score[kept] @ mimicry) ** 2 / spare
            if gains.max() < caution * (FREEDOM_PRICE + 2 * np.log(kept.size)):
                break
            kept[gains.argmax()] = True
        return kept.reshape(given.shape)

    def narrowed(self, kept: Mask) -> Self:
        """The same over only some terms (n_states, n_terms)."""
        return type(self)(self.review, np.where(kept, self.widths, 0.0))
