"""The test of a model against any smooth function that its equations may lack."""

from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.findings import Code, Finding
from activesindy.inference.posterior import SETTLING_ODDS
from activesindy.inference.search import Solution
from activesindy.likelihood.gaussian import GaussianColumns, integrated_out
from activesindy.likelihood.protocol import NEGLIGIBLE
from activesindy.likelihood.trajectories.discrepancy import Discrepancy
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood

REFUTING_ODDS = 100.0
"""The Bayes factor that refutes a model. A true one meets it with at most the inverse as its probability."""
SIZES = NEGLIGIBLE * np.array([0.0, 0.5, 2, 6, 20, 60, 200])
"""The sizes of δ that are weighed, as shares of a rate of change. The negligible ones count for the model."""
_BOUNDS = np.geomspace(1e-4, 1, 41)
_MOST_READINGS = 8000


class DiscrepancyTest(NamedTuple):
    """The outcome of the test.

    Attributes:
        log_odds: The log Bayes factor for a discrepancy; NaN if there was no test.
        bounds: For each equation that was tested, the largest δ that the data leave open, as a share of its rate.
        findings: One if the data favour a discrepancy at all.
    """

    log_odds: float
    bounds: Mapping[str, float] = {}
    findings: tuple[Finding, ...] = ()


def discrepancy(best: Solution) -> DiscrepancyTest:
    """Weigh a discrepancy in each equation, of each variable alone and of all together, and name the likeliest."""
    fitted, values, structure = best.estimate.likelihood, best.estimate.values, best.estimate.structure
    if not isinstance(fitted, TrajectoryLikelihood):
        return DiscrepancyTest(np.nan)
    fitted, tau = fitted.excerpt(_MOST_READINGS // len(structure.states)), best.residuals.autocorrelation_time
    prior, columns = Discrepancy.over(fitted), structure.fitted(values)
    information, score = prior.normal_equations(fitted, values, columns)
    products = np.block([[information, score[:, None]], [score, 0.0]]) / tau
    if not np.isfinite(products.sum()):
        return DiscrepancyTest(np.nan)
    products = integrated_out(products, slice(len(columns)))[len(columns) :, len(columns) :]

    used, count = prior.orders > 0, len(prior.orders)
    groups = [*np.eye(used.shape[1], dtype=bool)[used.any(axis=0)], np.ones(used.shape[1], dtype=bool)]
    rivals, bounds = [], dict[str, float]()
    for state in np.flatnonzero(prior.amplitude):
        for group in groups:
            features = np.flatnonzero(~used[:, ~group].any(axis=1))
            places = state * count + features
            odds, weights, root, bound = _weighed(products[np.ix_(places, places)], products[places, -1])
            bounds[structure.states[state]] = max(bounds.get(structure.states[state], 0.0), bound)
            rivals.append((odds, state, group, features, weights, root))
    log_odds = _log_mean_exp(np.array([odds for odds, *_ in rivals])) if rivals else np.nan
    if not log_odds > 0:
        return DiscrepancyTest(log_odds, bounds)
    _, state, group, features, weights, root = max(rivals, key=lambda rival: rival[0])
    variables = np.hstack([fitted.states, fitted.series.controls])
    # A straight line is left out, since the model's own terms may have traded it with δ.
    shapes = prior.features(variables)[:, features]
    lines = np.column_stack([variables[:, group], np.ones(len(variables))])
    bends = shapes - lines @ np.linalg.lstsq(lines, shapes)[0]
    place = variables[np.argmax(np.abs(bends @ weights) / (np.linalg.norm(bends @ root, axis=1) + 1e-300))]
    shown = dict(compress(zip(structure.basis.variables, place, strict=True), group & used.any(axis=0)))
    return DiscrepancyTest(log_odds, bounds, (_finding(structure.states[state], shown, log_odds),))


def _weighed(information: Floats, score: Floats) -> tuple[float, Floats, Floats, float]:
    """The log Bayes factor of a δ that matters against one that does not.

    With it come the likeliest weights (k,), a square root (k, k) of their covariance, and the largest size of δ that
    is not 20 times less likely than the likeliest.
    """
    columns = GaussianColumns.of(information)
    fine = columns.scaled(_BOUNDS).log_evidence(np.outer(_BOUNDS, score))
    bound = _BOUNDS[min(np.flatnonzero(fine > fine.max() - np.log(SETTLING_ODDS))[-1] + 1, len(fine) - 1)]
    weights, scores = columns.scaled(SIZES), np.outer(SIZES, score)
    evidence, matters = weights.log_evidence(scores), SIZES > NEGLIGIBLE
    odds, best = _log_mean_exp(evidence[matters]) - evidence[~matters].max(), evidence.argmax()
    likeliest = weights._replace(strengths=weights.strengths[best])
    return float(odds), SIZES[best] * likeliest.mean(scores[best]), SIZES[best] * likeliest.root, float(bound)


def _log_mean_exp(values: Floats) -> float:
    return float(np.logaddexp.reduce(values) - np.log(len(values)))


def _finding(state: str, place: Mapping[str, float], log_odds: float) -> Finding:
    where = ", ".join([f"{name} = {value:.3g}" for name, value in place.items()][:6])
    lack = f"{f'a function of {next(iter(place))}' if len(place) == 1 else 'a term'}, which is clearest near {where}"
    if log_odds < np.log(REFUTING_ODDS):
        message = f"The data hint that the equation for {state} lacks {lack}."
        return Finding(Code.POSSIBLE_DISCREPANCY, "doubt", message, (state, *place))
    return Finding(Code.DISCREPANCY, "misfit", f"The equation for {state} lacks {lack}.", (state, *place))
