"""The one test of whether earlier and later data obey the same equations.

It is a score test on Gaussian evidence, so it refits nothing. Under either hypothesis both sides share the whole
library: a term that the earlier data could not reveal explains the later ones at no cost, and is no change.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.lapack import dgesv
from scipy.special import betainc, chdtrc

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.likelihood.gaussian import GaussianColumns, prior_precision
from activesindy.likelihood.quadratic import PRIOR_WIDTH, Quadratic

_ROUNDING = 1e-13
"""A ridge of this share of the information outweighs its rounding errors, which on exact data the prior does not."""


@dataclass(frozen=True, eq=False)
class Alternative:
    """The hypothesis that some parameters changed."""

    before: Floats  # (n_parameters,), the best θ of the earlier data
    after: Floats  # (n_parameters,), that of the later data. It differs only in those parameters.
    gain: float  # the χ² that the change removes
    freedom: float  # the degrees of freedom that it takes
    prior: float  # −2 log of its prior probability among the changes, which is also its share of the significance level
    occam: float  # what its freedom adds to −2 log of the marginal likelihood

    @property
    def support(self) -> float:
        """2 log of its posterior odds against no change, if a change of some kind were as likely as none."""
        return self.gain - self.occam - self.prior

    def p_value(self, dispersion: float = 1.0) -> float:
        """The χ² test, if the residuals vary `dispersion` times as much as the evidence assumes."""
        return self._corrected(chdtrc(self.freedom, self.gain / dispersion))

    def ratio_p_value(self, unexplained: float, count: float) -> float:
        """The F test, which needs no noise level: with no change, `count` residuals leave the χ² `unexplained`."""
        left = np.clip(1 - self.gain / unexplained, 0, 1)
        return self._corrected(betainc(max(count - self.freedom, 1e-3) / 2, self.freedom / 2, left))

    def _corrected(self, p_value: float) -> float:
        return float(min(p_value * np.exp(self.prior / 2), 1.0))


@dataclass(frozen=True, eq=False)
class ChangeTest:
    """One θ for all the data, against three kinds of change.

    Attributes:
        common: (n_parameters,), the best θ if nothing changed.
        explained: The χ² that it removes from all the data, compared with the θ that the test was given.
        earlier: (n_parameters,), the best θ of the earlier data alone.
        explained_earlier: The χ² that this removes from them.
        occam: What the common θ adds to −2 log of the later data's marginal likelihood, given the earlier data.
        alternatives: The best change of one parameter, of those in the model, and of all.
    """

    common: Floats
    explained: float
    earlier: Floats
    explained_earlier: float
    occam: float
    alternatives: tuple[Alternative, Alternative, Alternative]

    @classmethod
    def of(cls, before: Quadratic, after: Quadratic, values: Floats, changeable: Mask) -> Self:
        """Compare independent evidence on the same parameters.

        Args:
            before: That of the earlier data. Where the equations are not linear in θ, expand both sides about `values`.
            after: That of the later data.
            values: (n_parameters,), the model so far. The prior is centred on it, and its zeros are the absent terms.
            changeable: (n_parameters,), those that may change. The others are fitted under every hypothesis, such as
                a run's own constants. A parameter on which neither side has information takes no part.
        """
        width = PRIOR_WIDTH * np.maximum(before.scale, after.scale)
        units = width[:, None] * width
        first, second = before.information * units, after.information * units
        first_score, second_score = ((side.vector - side.information @ values) * width for side in (before, after))
        first, score = first + prior_precision(first + second, _ROUNDING), first_score + second_score
        solved, both_log_det = _solved(first + second, np.column_stack([score, second]))
        common, absorbed, (earlier, first_log_det) = solved[:, 0], solved[:, 1:], _solved(first, first_score)
        # What the common θ leaves to a change, in the form that does not cancel.
        information, remaining = absorbed.T @ first, first @ common - first_score
        information = (information + information.T) / 2

        def alternative(columns: Ints, share: float) -> Alternative:
            weights, own = GaussianColumns.of(information[columns][:, columns], _ROUNDING), remaining[columns]
            change = np.zeros(len(values))
            change[columns] = mean = weights.mean(own)
            start = values + width * (common - absorbed @ change)
            gain, freedom, occam = map(float, (own @ mean, weights.freedom, weights.log_determinant))
            return Alternative(start, start + width * change, gain, max(freedom, 1.0), -2 * np.log(share), occam)

        candidates = np.flatnonzero(changeable & (width > 0))
        gains = remaining[candidates] ** 2 / (1 + np.maximum(information.diagonal()[candidates], 0))
        alternatives = (
            alternative(candidates[np.argsort(-gains)[:1]], 1 / 2 / max(len(candidates), 1)),
            alternative(candidates[values[candidates] != 0], 1 / 4),
            alternative(candidates, 1 / 4),
        )
        together = values + width * common, float(score @ common)
        alone = values + width * earlier, float(first_score @ earlier)
        return cls(*together, *alone, both_log_det - first_log_det, alternatives)

    @property
    def likeliest(self) -> Alternative:
        """The most significant change."""
        return min(self.alternatives, key=lambda each: (each.p_value(), -each.support))

    def p_value(self, dispersion: float = 1.0) -> float:
        """At most the chance of so large a disagreement with no change. For `dispersion`, see `Alternative.p_value`."""
        return min(alternative.p_value(dispersion) for alternative in self.alternatives)


def _solved(matrix: Floats, sides: Floats) -> tuple[Floats, float]:
    """The solution of linear equations, and the log determinant of their matrix, from one factorisation."""
    factors, _, solution, _ = dgesv(matrix, sides)
    return solution, float(np.log(np.abs(factors.diagonal())).sum())
