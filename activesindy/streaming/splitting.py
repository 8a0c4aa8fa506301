"""Did the coefficients change at some recent sample, and at which?

Each candidate is tested against all else that could explain the same residuals: a term that the earlier samples could
not reveal, a small term that the library lacks, a jump of the states, and more noise.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import betainc, chdtrc

from activesindy.data.arrays import Floats, Ints
from activesindy.likelihood.evidence import PRIOR_WIDTH
from activesindy.streaming.enrichment import enriched, offered
from activesindy.streaming.noise import persistence
from activesindy.streaming.refitting import Review
from activesindy.streaming.regression import FREEDOM_PRICE, MOST_INFORMATION, Regression

FEWEST_BEFORE = 16
FEWEST_AFTER = 3
_PLAUSIBLE = 12.0
"""A row that explains the residuals within this χ² of the best one may be that of the change."""


class Split(NamedTuple):
    """The likeliest row from which the new equations hold, and the earliest and latest that are plausible."""

    row: int
    earliest: int
    latest: int


def find_split(review: Review, proven: bool) -> Split | None:
    """The change among the recent samples, if one is clear at the stated rate of false alarms.

    `proven` says that the model has held up against new samples, so that the library is unlikely to be at fault.
    """
    bar, regression = -2 * np.log(review.setup.false_alarms), Regression(review, PRIOR_WIDTH)
    merits = _search(regression, bar / 2)
    best = max(merits, key=merits.__getitem__)
    if merits[best] < bar / 2 or (plain := _Candidate(regression, best)).surprise() < bar:
        return None
    if review.setup.memory < np.inf:
        plain = _Candidate(enriched(review, more_degrees=0), best)
    rich = _Candidate(enriched(review, more_degrees=2), best)
    if rich.surprise() < bar and not (proven and _is_simpler(plain, rich, bar)):
        return None
    plausible = [row for row, merit in merits.items() if merit > merits[best] - _PLAUSIBLE]
    earliest = max((row + 1 for row in merits if row < min(plausible)), default=min(plausible))
    latest = min((row - 1 for row in merits if row > max(plausible)), default=max(plausible))
    return Split(best, earliest, latest)


def _is_simpler(plain: "_Candidate", rich: "_Candidate", bar: float) -> bool:
    """Whether a change explains the samples better than the terms that the library lacks, all or just a few.

    Off the beaten path a richer library mimics any change, but only by spending many terms on what a few explain.
    """
    changed = plain.cost - plain.sparse_saving
    if plain.surprise() < bar or changed > rich.cost - bar:
        return False
    few = rich.regression.earning(offered(rich.regression))
    return changed < _Candidate(rich.regression.narrowed(few), rich.row).cost


def _search(regression: Regression, promising: float) -> dict[int, float]:
    """The merits of some rows: a few of every age, and then, if the best is promising, ever closer to it."""
    review, merits = regression.review, dict[int, float]()
    last = len(review.table) - 1
    ages = np.geomspace(FEWEST_AFTER, last - FEWEST_BEFORE, round(np.log2(last)) - 1)
    rows = [*(last - ages), np.clip(review.track.likeliest_jump(), FEWEST_BEFORE, last - FEWEST_AFTER)]
    while new := {round(row) for row in rows} - merits.keys():
        merits |= {row: _Candidate(regression, row).merit for row in sorted(new)}
        best = max(merits, key=merits.__getitem__)
        earlier = max((row for row in merits if row < best), default=best)
        later = min((row for row in merits if row > best), default=best)
        rows = [(earlier + best) / 2, (best + later) / 2] if merits[best] > promising else []
    return merits


class _Alternative(NamedTuple):
    """A change of some coefficients."""

    change: Floats
    gain: float  # the χ² that it removes
    freedom: float  # the degrees of freedom that it takes
    price: float  # for having been picked from several
    occam: float  # the log determinant of its precision


class _Candidate:
    """A change at one row. The samples before it are the prior of those after."""

    def __init__(self, regression: Regression, row: int) -> None:
        self.regression, self.row, self.track = regression, row, regression.review.track
        self.prior, self.pull = regression.until(row)
        self.units = np.concatenate([regression.width, np.sqrt(self.track.variances.ignorance)])
        self.matrix = self.track.regressors_from(row)[1:].reshape(-1, len(self.units))
        self.errors, size = self.track.residuals[row + 1 :].ravel(), len(self.pull)
        information = self.matrix.T @ self.matrix * np.outer(self.units, self.units)

        # With no change, the unknowns are the shared coefficients and a jump.
        ridge, score = _rounding(information), self.errors @ self.matrix * self.units
        self.prior += ridge[:size, :size]
        self.joint = information + block_diag(self.prior, np.eye(len(ridge) - size) + ridge[size:, size:])
        score[:size] += self.pull
        solved = np.linalg.solve(self.joint, np.column_stack([score, information[:, :size]]))
        self.shift, self.mimicry = solved[:, 0], solved[:, 1:]  # Their best values, and how they would mimic a change.
        self.explained = float(score @ self.shift)
        # What those leave to a change, in the form that does not cancel.
        spare, drive = self.mimicry[:size].T @ self.prior, self.prior @ self.shift[:size] - self.pull
        self.alternatives = _alternatives((spare + spare.T) / 2, drive, regression.review.coefficients)

    @property
    def merit(self) -> float:
        """How much better than one model a jump and a change at this row explain the samples, in χ²."""
        change = max(gain - FREEDOM_PRICE * (freedom - 1) - price for _, gain, freedom, price, _ in self.alternatives)
        return self.explained - self.regression.explained + max(change, 0.0)

    @cached_property
    def early_shift(self) -> Floats:
        """The best coefficients for the earlier rows alone."""
        return np.asarray(np.linalg.solve(self.prior, self.pull), dtype=float)

    @cached_property
    def unexplained(self) -> float:
        """The χ² that the later rows add if there is no change."""
        return max(float(self.errors @ self.errors - self.explained + self.pull @ self.early_shift), 1e-9)

    @property
    def cost(self) -> float:
        """−2 log of their marginal likelihood if there is no change."""
        return float(self.unexplained + np.linalg.slogdet(self.joint)[1] - np.linalg.slogdet(self.prior)[1])

    @property
    def sparse_saving(self) -> float:
        """What a change of one coefficient, or of those in the model, takes off that cost."""
        return max(option.gain - option.occam - option.price for option in self.alternatives[:2])

    def surprise(self) -> float:
        """−2 log of the chance of so large a gain with no change: the less of the χ² test's and the F test's."""
        track, shift = self.track, self.early_shift * self.regression.width
        earlier = track.residuals[: self.row] - track.regressors[: self.row] @ shift
        lasting = persistence(earlier).max()
        count = np.count_nonzero(track.filtered.precisions[self.row + 1 :]) / lasting - len(track.path[0])
        surprises = []
        for change, gain, freedom, price, _ in self.alternatives:
            by_size = chdtrc(freedom, max(gain, 0) / lasting / self._scatter(change))
            by_ratio = betainc(max(count - freedom, 1e-3) / 2, freedom / 2, np.clip(1 - gain / self.unexplained, 0, 1))
            surprises.append(-2 * np.log(max(by_size, by_ratio, 1e-300)) - price)
        return float(max(surprises))

    def _scatter(self, change: Floats) -> float:
        """The variance of the residuals that a change leaves where it acts, if above 1: noise may come in bursts."""
        step = np.pad(change, (0, len(self.shift) - len(change))) - self.mimicry @ change
        effect = self.matrix @ (step * self.units)
        residuals = self.errors - self.matrix @ (self.shift * self.units) - effect
        return max(float(np.average(residuals**2, weights=effect**2 + 1e-300)), 1.0)


def _alternatives(information: Floats, score: Floats, coefficients: Floats) -> list[_Alternative]:
    """The best change of one coefficient, of those in the model, and of all."""
    size = len(score)
    precision = information + np.eye(size) + _rounding(information)

    def change_of(columns: Ints, price: float) -> _Alternative:
        covariance, change = np.linalg.inv(precision[np.ix_(columns, columns)]), np.zeros(size)
        change[columns] = covariance @ score[columns]
        freedom = max(len(columns) - covariance.trace(), 1.0)
        return _Alternative(change, float(change @ score), freedom, price, -np.linalg.slogdet(covariance)[1])

    one = np.argmax(score**2 / np.maximum(precision.diagonal(), 1), keepdims=True)
    return [
        change_of(one, 2 * np.log(size)),
        change_of(np.flatnonzero(coefficients), 2.0),
        change_of(np.arange(size), 2.0),
    ]


def _rounding(information: Floats) -> Floats:
    """A ridge above the rounding errors of a matrix, which on exact data can outweigh the prior."""
    return np.diag(np.abs(information.diagonal()) / MOST_INFORMATION)
