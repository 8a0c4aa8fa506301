"""Recent samples as a regression with white errors, linearised about the filter's path.

The path at each row depends on earlier readings only, so the regressors are independent of the residual beside them,
and sensor noise brings no bias. Where the system rests, the path rests too, and brings no false information.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.flow import Links, VectorField
from activesindy.likelihood import kalman
from activesindy.likelihood.elimination import Eliminated
from activesindy.streaming.filtering import GATE, Belief, Variances, follow
from activesindy.streaming.regime import Setup


@dataclass(frozen=True, eq=False)
class Track(Eliminated):
    """The filter's pass over a table of samples. Link k leads from row k to row k + 1.

    Attributes:
        variances: The noise that weighs readings and links.
        belief: The filter's belief after the last row.
        path: (n_rows, n_states), the filtered states.
        expected: (n_rows, n_states), the states that were predicted for each row.
        spans: (n_rows,), the duration of each link; 0 where it could not be integrated.
        transitions: (n_rows, n_states, n_states), the derivative of each link's end by its start.
        effects: (n_rows, n_states, n_columns), its derivative by the coefficients.
        defects: (n_rows, n_states), how far that end lies from the path.
        misfits: (n_rows, n_states), the readings less the path.
        slack: (n_rows, n_states), the variance by which each link gave way.
        skipped: How many readings were taken for glitches.
    """

    variances: Variances
    belief: Belief
    path: Floats
    expected: Floats
    spans: Floats
    transitions: Floats
    effects: Floats
    defects: Floats
    misfits: Floats
    slack: Floats
    skipped: int

    @classmethod
    def along(cls, setup: Setup, table: Floats, coefficients: Floats, variances: Variances, start: Floats) -> Self:
        """Filter from a guess `start` (n_states,). Nothing could vet the first readings, so they are skipped."""
        n, field, discrete = len(start), VectorField(setup.structure, coefficients.ravel()), setup.kind == "map"
        belief = Belief(start, np.diag(variances.ignorance), np.zeros(n))
        trail, belief = follow(field, discrete, table, variances, belief)

        variables = np.hstack([trail.path, table[:, 1 + n :]])
        if discrete:
            spans, transitions = np.ones(len(table)), field.jacobian(variables)
            terms = setup.basis.evaluate(variables)[:, None, None]
            effects = np.where(np.eye(n)[..., None], terms, 0.0).reshape(len(table), n, -1)
        else:
            spans = np.diff(table[:, 0], append=table[-1, 0])
            links = Links(field.arguments(variables), spans, trail.steps, variances.sensor)
            transitions, effects = field.sensitivities(links, np.arange(coefficients.size))
        with np.errstate(all="ignore"):
            sound = (trail.steps > 0) & np.isfinite(effects.sum(axis=(1, 2)) + transitions.sum(axis=(1, 2)))
        effects[~sound] = 0.0
        defects, misfits = trail.ends - np.roll(trail.path, -1, axis=0), trail.readings - trail.path
        misfits[0] = np.nan
        skipped = int(np.sum(np.isnan(trail.readings) & ~np.isnan(trail.residuals)))
        expected, parts = np.vstack([trail.path[:1], trail.ends[:-1]]), (spans * sound, transitions, effects, defects)
        return cls(variances, belief, trail.path, expected, *parts, misfits, trail.slack, skipped)

    @cached_property
    def chain(self) -> kalman.Chain:
        sensor, relative, drift, ignorance = self.variances
        links = np.where(self.spans[:, None] > 0, self.spans[:, None] * drift + self.slack, np.inf)
        readings = sensor + relative * self.expected**2
        return kalman.Chain(self.transitions, self.defects, self.misfits, links, readings, ignorance)

    @property
    def strained(self) -> Floats:
        """(n_states,): the share of links that gave way."""
        return np.asarray(np.mean(self.slack > 0, axis=0))

    def regressors_from(self, row: int) -> Floats:
        """`regressors` for the rows from `row` on, if the change sets in there.

        The last n_states of the n_columns + n_states columns are for a jump of the states during its first link.
        """
        n_rows, n, width = self.effects[row:].shape
        effects = np.zeros((n_rows, n, width + n))
        effects[..., :width], effects[0, :, width:] = self.effects[row:], np.eye(n)
        chain = self.chain._replace(transitions=self.transitions[row:], link_variance=self.chain.link_variance[row:])
        return kalman.whiten(
            chain, kalman.Filtered(*(part[row:] for part in self.filtered)), effects, effects[:, :0].copy()
        )

    def likeliest_jump(self) -> int:
        """The link in which a jump of the states would explain most."""
        pull, stiffness = self.smoothed.link_score, self.smoothed.link_information
        return int(np.argmax(np.sum(pull**2 / np.where(stiffness > 0, stiffness, np.inf), axis=1)))

    def moved(self, change: Floats) -> Self:
        """The linear model after the coefficients have changed by `change` (n_states, n_terms)."""
        return replace(self, defects=self.defects + self.effects @ change.ravel())

    def deviance(self) -> float:
        """−2 log likelihood per reading, up to a constant. One that was skipped counts as a residual of `GATE`."""
        precisions = self.filtered.precisions[self.filtered.precisions > 0]
        return float((np.sum(self.residuals**2) - np.log(precisions).sum() + GATE**2 * self.skipped) / len(precisions))
