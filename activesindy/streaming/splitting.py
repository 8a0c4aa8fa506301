"""Did the coefficients change at some recent sample, and at which?

Each row is tested against all else that could explain the same residuals: a term that the earlier samples could
not reveal, a jump of the states, and more noise. That test is linear about the model so far, which may have the wrong
terms. So a change must then hold against the best model without one, which is searched for and refitted. It may
have further terms, since a model that is nearly right, or that drifts, fits each stretch with other coefficients.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np
import sympy

from activesindy.data.arrays import Floats
from activesindy.equations.structure import Structure
from activesindy.inference.changes import Alternative, ChangeTest
from activesindy.inference.moves import MOVES
from activesindy.inference.optimiser import Estimate
from activesindy.inference.outside import admitting_shapes
from activesindy.inference.prior import log_prior
from activesindy.inference.search import Candidate, search
from activesindy.likelihood import kalman
from activesindy.likelihood.quadratic import PRIOR_WIDTH, Quadratic
from activesindy.likelihood.trajectories.residuals import autocorrelation_time
from activesindy.likelihood.trajectories.window import WindowLikelihood

FEWEST_BEFORE = 16
FEWEST_AFTER = 3
LOST = 2.0
"""A path has lost the states if it misses the readings by so many times their noise."""
_PLAUSIBLE = 12.0
"""A row that explains the residuals within this χ² of the best one may be that of the change."""
_MOST_MONOMIALS = 200
"""Over all equations. Degrees that would need more are left out."""


class Split(NamedTuple):
    """The likeliest row from which the new equations hold, and the earliest and latest that are plausible."""

    row: int
    earliest: int
    latest: int


def find_split(likelihood: WindowLikelihood, values: Floats, level: float, confirmed: bool) -> Split | None:
    """The change among the recent samples, if one is significant.

    Args:
        likelihood: The samples, with the noise and the path of the model so far.
        values: (n_parameters,), that model.
        level: The significance level.
        confirmed: Whether the model has held up against new samples, so that the library is unlikely to be at fault.
    """
    threshold = -2 * np.log(level)
    gains = _search(window := _LinearWindow(likelihood, values), threshold / 2)
    if max(gains.values()) < threshold / 2:
        return None
    if (path := _recovered_path(likelihood, after=_plausible(gains)[0])) is not None:
        gains = _search(window := _LinearWindow(likelihood, values, path), threshold / 2)
    best = max(gains, key=gains.__getitem__)
    if (plain := _RowTest(window, best)).p_value() > level:
        return None
    for wider, refitted, penalty in _unchanged_models(likelihood, values):
        rival = _RowTest(_LinearWindow(wider, refitted, path), best)
        # Where the states have never been, further terms mimic any change, but the change may be the simpler cause.
        # A shape with a threshold mimics one closely, so it must always face that comparison.
        contested = confirmed or bool(wider.structure.shaped)
        if rival.p_value() > level and not (contested and plain.sparse_cost + threshold < rival.cost + penalty):
            return None
    first, last = _plausible(gains)
    earliest = max((row + 1 for row in gains if row < first), default=first)
    return Split(best, earliest, min((row - 1 for row in gains if row > last), default=last))


def _recovered_path(likelihood: WindowLikelihood, after: int) -> Floats | None:
    """(n_rows, n_states): the path moved onto the readings after a row, if it has lost them there.

    After a large change, a filter that trusts its model goes its own way, and the terms on its path explain little. The
    path moves only in the directions in which it had varied. In others, noise would let idle terms mimic the change.
    """
    path, noise = likelihood.states, likelihood.noise.sensor**2
    varied = np.atleast_2d(np.cov(path[: after + 1].T))
    gain = np.linalg.solve(varied + np.diag(noise), varied)
    moves = np.nan_to_num(likelihood.series.readings - path)[after + 1 :] @ gain
    lost = np.sum(np.mean(moves**2, axis=0) / noise) > LOST**2 * np.sum(noise @ gain**2 / noise)
    return path + np.pad(moves, ((after + 1, 0), (0, 0))) if lost else None


def _plausible(gains: dict[int, float]) -> tuple[int, int]:
    """The first and last of these rows that may be that of the change."""
    rows = [row for row, gain in gains.items() if gain > max(gains.values()) - _PLAUSIBLE]
    return min(rows), max(rows)


def _search(window: "_LinearWindow", promising: float) -> dict[int, float]:
    """The gains of some rows: a few of every age, and then, if the best is promising, ever closer to it."""
    last, gains = len(window.linear.series) - 1, dict[int, float]()
    ages = np.geomspace(FEWEST_AFTER, last - FEWEST_BEFORE, round(np.log2(last)) - 1)
    rows = [*(last - ages), np.clip(window.likeliest_jump(), FEWEST_BEFORE, last - FEWEST_AFTER)]
    whole = window.until(last)
    unbroken = ChangeTest.of(whole, whole.tempered(np.inf), window.values, window.changeable).explained
    while new := {round(row) for row in rows} - gains.keys():
        gains |= {row: _RowTest(window, row).explained - unbroken for row in sorted(new, reverse=True)}
        best = max(gains, key=gains.__getitem__)
        # A change at rest shows only once the system moves, so the peak may lie at the edge of a plateau.
        marks = {best, *_plausible(gains)} if gains[best] > promising else set()
        rows = [sum(pair) / 2 for pair in pairwise(sorted(gains)) if not marks.isdisjoint(pair)]
    return gains


def _unchanged_models(likelihood: WindowLikelihood, values: Floats) -> Iterator[tuple[WindowLikelihood, Floats, float]]:
    """The best single model of the recent samples with more terms on offer, and then with all `MOVES` allowed too.

    Those are monomials of two degrees more, the step of each input over an interval, in case it is not truly held, and
    the time, in case a sensor drifts. A monitor that is to follow drift also gets the model's terms times the time. The
    moves cost far more than those terms, and are only made once the second model is asked for.

    Yields:
        Its likelihood, its θ, and −2 log of its prior odds against the given model. Further terms that it does not use
        have a scale of 0, and so take no part in a test.
    """
    narrow, series = likelihood.structure, likelihood.series
    drifting = np.flatnonzero((values != 0) & (likelihood.memory < math.inf))
    wide = _richer(narrow, tuple(drifting.tolist()))
    steps = np.diff(series.controls, axis=0, append=series.controls[-1:])
    series = replace(series, controls=np.hstack([series.controls, steps]), times=series.times - series.times[-1])
    start = Estimate(replace(likelihood, series=series), values).under(wide)
    found = Candidate.fitted(start, retune=False)
    for moves in ((), MOVES):
        best = (found := search([found], moves)[0]).estimate
        assert isinstance(best.likelihood, WindowLikelihood)
        kept = best.structure.active(best.values)
        kept[: len(best.structure.terms)] |= [term[:2] in narrow.columns for term in best.structure.terms]
        penalty = 2 * (log_prior(start.structure, start.values != 0) - log_prior(best.structure, best.values != 0))
        yield replace(best.likelihood, scale=best.likelihood.scale * kept), best.values, penalty


@lru_cache(maxsize=16)
def _richer(narrow: Structure, drifting: tuple[int, ...]) -> Structure:
    basis, states = narrow.basis, narrow.states
    steps, symbols = [f"step of {name}" for name in basis.inputs], [*map(sympy.Symbol, basis.variables)]
    rates = [*map(sympy.Symbol, [*steps, "t"]), *(sympy.Symbol("t") * narrow.terms[column].rate for column in drifting)]
    for degree in range(int(basis.complexity.max()) + 3):
        if math.comb(len(symbols) + degree, degree) * len(states) <= _MOST_MONOMIALS:
            rates += [sympy.Mul(*factors) for factors in combinations_with_replacement(symbols, degree)]
    wide = replace(narrow, inputs=(*narrow.inputs, *steps)).offering(rates, states)
    return admitting_shapes(wide, dict.fromkeys(states, basis.variables))


class _Tail(NamedTuple):
    """The normal equations of the rows after some row. Each is the information, with the score as a last column."""

    fresh: Floats  # (n_parameters, n_parameters + 1), if the parameters act from that row's interval on
    share: Floats  # the same shape: their part in those of the whole window, which has no jump


class _LinearWindow:
    """A stream to first order about a model. The parameters are its coefficients, and then a jump of each state.

    Given a `path`, the terms are evaluated on that. The residuals stay those of the likelihood's own.
    """

    def __init__(self, likelihood: WindowLikelihood, values: Floats, path: Floats | None = None) -> None:
        # A coefficient that was given as known may change too.
        columns, self.n_states = np.flatnonzero(likelihood.structure.free | (values != 0)), len(likelihood.slope)
        self.linear = likelihood.expand(values, columns)
        if path is not None:
            on_path = replace(likelihood, states=path).expand(values, columns)
            self.linear = replace(self.linear, sensitivities=on_path.sensitivities)
        self.values = np.append(values[columns], np.zeros(self.n_states))
        self.changeable = np.arange(len(self.values)) < len(columns)
        self.scale = np.append(likelihood.scale[columns], np.sqrt(self.linear.chain.start_variance) / PRIOR_WIDTH)
        self._whole = self._products(*self.linear.normal_equations())
        self._tails = {len(self.linear.series) - 1: _Tail(0 * self._whole, 0 * self._whole)}

    def until(self, row: int) -> Quadratic:
        """That of the archive and the rows up to and including `row`."""
        return self._quadratic(self._whole - self._tail(row).share)

    def after(self, row: int) -> Quadratic:
        """That of the later rows, if the parameters act from this row's interval on."""
        return self._quadratic(self._tail(row).fresh)

    def regressors_between(self, first: int, last: int) -> tuple[Floats, Floats]:
        """The effects of the parameters, if they act from the interval after the `first` row on.

        Returns:
            The regressors (n_residuals, n_parameters) of the later rows up to the `last`, and what is left over as a
            jump (n_states, n_parameters) in the interval after that.
        """
        linear, n, rows = self.linear, self.n_states, np.arange(first, last + 2) % len(self.linear.series)
        sensitivities = np.zeros((len(rows), n, len(self.values)))
        sensitivities[:-2, :, :-n], sensitivities[0, :, -n:] = linear.sensitivities[first:last], np.eye(n)
        chain = linear.chain._replace(
            transitions=linear.transitions[rows], interval_variance=linear.chain.interval_variance[rows]
        )
        # A further row, which is read with unit noise and corrects nothing, shows what is left over.
        filtered = linear.filtered._replace(
            gains=linear.filtered.gains[rows], precisions=linear.filtered.precisions[rows]
        )
        filtered.gains[-1], filtered.precisions[-1] = 0.0, 1.0
        regressors = kalman.whiten(chain, filtered, sensitivities, sensitivities[:, :0].copy())
        return regressors[1:-1].reshape(-1, len(self.values)), regressors[-1]

    def likeliest_jump(self) -> int:
        """The interval in which a jump of the states would explain most."""
        score, information = self.linear.smoothed.interval_score, self.linear.smoothed.interval_information
        return int(np.argmax(np.sum(score**2 / np.where(information > 0, information, np.inf), axis=1)))

    def _tail(self, row: int) -> _Tail:
        """It extends the nearest later one, so that a scan from the last row back passes over each row once."""
        if row not in self._tails:
            later = self._tails[last := min(known for known in self._tails if known > row)]
            carry, rows = np.eye(len(self.values) + 1), slice(row + 1, last + 1)
            matrix, carry[-1 - self.n_states : -1, :-1] = self.regressors_between(row, last)
            own = self._products(matrix.T @ matrix, self.linear.residuals[rows].ravel() @ matrix)
            share = self._products(*self.linear.normal_equations_of(rows))
            self._tails[row] = _Tail(own + carry[:-1, :-1].T @ later.fresh @ carry, share + later.share)
        return self._tails[row]

    def _products(self, information: Floats, score: Floats) -> Floats:
        """The normal equations of the first few parameters, laid out as in a `_Tail`."""
        products, own = np.zeros((len(self.values), len(self.values) + 1)), slice(len(score))
        products[own, own], products[own, -1] = information, score
        return products

    def _quadratic(self, products: Floats) -> Quadratic:
        information = products[:, :-1]
        return Quadratic(information, products[:, -1] + information @ self.values, self.scale)


class _RowTest:
    """The change test at one row. The states may jump there whether or not the coefficients change."""

    def __init__(self, window: _LinearWindow, row: int) -> None:
        self.window, self.row, self.errors = window, row, window.linear.residuals[row + 1 :].ravel()
        self.test = ChangeTest.of(window.until(row), window.after(row), window.values, window.changeable)

    @cached_property
    def matrix(self) -> Floats:
        """(n_residuals, n_parameters): the regressors of the later rows."""
        return self.window.regressors_between(self.row, len(self.window.linear.series) - 1)[0]

    @property
    def explained(self) -> float:
        """The χ² that a jump at this row removes from all the samples, with the support for the best change there."""
        return self.test.explained + max(0.0, *(each.support for each in self.test.alternatives))

    @property
    def unexplained(self) -> float:
        """The χ² that the later rows add if there is no change."""
        return max(float(self.errors @ self.errors) - self.test.explained + self.test.explained_earlier, 1e-9)

    @property
    def cost(self) -> float:
        """−2 log of their marginal likelihood if there is no change."""
        return self.unexplained + self.test.occam

    @property
    def sparse_cost(self) -> float:
        """The same if one coefficient changed, or those in the model."""
        return self.cost - max(each.support for each in self.test.alternatives[:2])

    def p_value(self) -> float:
        """The larger of the χ² test's and the F test's, allowing for residuals that move together."""
        window, row, linear = self.window, self.row, self.window.linear
        step, measured = (self.test.earlier - window.values)[window.changeable], linear.series.measured
        earlier = linear.residuals[:row] - linear.regressors[:row] @ step
        sensors = zip(earlier.T, measured[:row].T, strict=True)
        together = max(autocorrelation_time(column[seen]) for column, seen in sensors)
        count = np.count_nonzero(measured[row + 1 :]) / together - window.n_states
        return min(
            max(each.p_value(together * self._dispersion(each)), each.ratio_p_value(self.unexplained, count))
            for each in self.test.alternatives
        )

    def _dispersion(self, change: Alternative) -> float:
        """The variance of the residuals that a change leaves where it acts, if above 1: noise may come in bursts."""
        effect = self.matrix @ (change.after - self.test.common)
        residuals = self.errors - self.matrix @ (change.after - self.window.values)
        return max(float(np.average(residuals**2, weights=effect**2 + 1e-300)), 1.0)
