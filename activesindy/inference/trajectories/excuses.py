"""The rivals of a fault that no library holds: a state that the equations lack, and any smooth missing term."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.data.findings import Code, Finding
from activesindy.equations.compiling import compiled
from activesindy.inference.optimiser import Estimate
from activesindy.inference.prior import departure_penalty
from activesindy.inference.trajectories.estimates import linearisation, of_runs
from activesindy.inference.trajectories.fault_screen import diagnose, over_sizes
from activesindy.likelihood.gaussian import GaussianColumns
from activesindy.likelihood.quadratic import PRIOR_WIDTH
from activesindy.likelihood.trajectories.discrepancy import Discrepancy
from activesindy.likelihood.trajectories.likelihood import MOST_SCREENED, TrajectoryLikelihood
from activesindy.likelihood.trajectories.series import Series

LAGS = 8
"""So many time constants are tried for a missing state, from half a step to twice the longest run."""
FEW_CAUSES = 8
"""With more variables, a missing state may only lag behind those that the equation has."""

_Names = tuple[str, ...] | None
"""What is added to a model: a term as (state,), a lagging state as (cause, state), or one of these two."""
_NOTHING, _FAULTS = None, ()


class Rival(NamedTuple):
    """Another explanation of what a fault would explain."""

    lead: float  # by how much the fault's score is lower
    lack: str  # what the equations would lack, in words
    code: Code  # that of the finding if it wins
    subjects: tuple[str, ...]  # the names that it concerns


def rivals_of_faults(fault_free: Estimate, faulty: Estimate) -> Iterator[Rival]:
    """For each equation, weigh the likeliest faults against a lagging state and against a discrepancy.

    Each is a few more columns of a regression. That only holds near the fit that it is about, so each is scored about
    the fit without the faults and about that with them, and gets the better of the two scores.
    """
    # A path that process noise has bent has followed the readings, and a lag of it would pass for their cause.
    likelihood = of_runs(fault_free).with_process_noise(False)
    unbent = likelihood.states + likelihood.expand(fault_free.values).gaussian().smoothed.deviations
    near = dict(_scores(replace(likelihood, states=unbent), fault_free.values))
    far = dict(_scores(replace(likelihood, states=of_runs(faulty).states), faulty.values))
    scores = {names: min(near.get(names, np.inf), far.get(names, np.inf)) for names in near | far}
    return _rivals(scores, scores.get(_FAULTS, np.inf))


def additions(best: Estimate) -> Iterator[Rival]:
    """The lagging states and the discrepancies, each against the model as it stands."""
    if np.isinf(linearisation(best).intervals.spans).any():  # On the way to a steady state, no lag can be followed.
        return
    scores = dict(_scores(of_runs(best), best.values))
    yield from _rivals(scores, scores.get(_NOTHING, np.inf))


def lagging_state(best: Estimate) -> Iterator[Finding]:
    """Name a missing state that is likelier than none. A fast one leaves no pattern, and only makes a sensor noisy."""
    lags = (each for each in additions(best) if each.code == Code.MISSING_STATE)
    if (rival := min(lags, default=None)) and rival.lead < 0:
        yield Finding(rival.code, "doubt", f"The equations may lack {rival.lack}.", rival.subjects)


def _rivals(scores: Mapping[_Names, float], other: float) -> Iterator[Rival]:
    """The terms and the lags, against an explanation that has this score."""
    for names, score in scores.items():
        if names and len(names) == 1:
            yield Rival(score - other, f"a term in the equation for {names[0]}", Code.BETTER_TERM, names)
        elif names:
            lack = "a state that lags behind {} and acts on {}".format(*names)
            yield Rival(score - other, lack, Code.MISSING_STATE, names)


def _scores(likelihood: TrajectoryLikelihood, values: Floats) -> Iterator[tuple[_Names, float]]:
    """The score of each addition, to first order about θ."""
    structure, n = likelihood.structure, len(likelihood.slope)
    fitted = likelihood.excerpt(MOST_SCREENED // n)
    linear = fitted.expand(values, columns := structure.fitted(values)).gaussian()
    if (faults := diagnose(fitted, values, linear)) is None:
        return
    terms, prior = fitted.term_sensitivities(values, linear), Discrepancy.over(fitted)
    lags, features = _lags(terms.variables, fitted.series), prior.features(terms.variables)
    known = np.concatenate([linear.residuals[..., None], linear.exogenous * PRIOR_WIDTH * fitted.scale[columns]], -1)
    known, count = np.nan_to_num(known.reshape(-1, known.shape[-1])), fitted.count - linear.unknown_starts
    adapting = known[:, 1:] @ GaussianColumns.of(known[:, 1:].T @ known[:, 1:]).root
    errors = known[:, 0] - adapting @ (known[:, 0] @ adapting)
    plain = count * math.log(max(total := errors @ known[:, 0], 1e-12 * count))
    yield from ((_NOTHING, plain), (_FAULTS, plain - faults.gain))

    def gains(offered: Floats, equation: int) -> Floats:
        """(...): that of each group of terms (3, n_rows, ..., m) in an equation, once the parameters have adapted."""
        table = terms.regressors(offered.reshape(*offered.shape[:2], -1) * prior.amplitude[equation], equation)
        table = np.nan_to_num(table.reshape(len(known), -1), copy=False)
        own, taken = (each.reshape(*offered.shape[2:], -1) for each in (table.T.copy(), table.T @ adapting))
        return over_sizes(own @ own.mT - taken @ taken.mT, (errors @ table).reshape(offered.shape[2:]), total, count)[0]

    penalty = departure_penalty(1, n * lags.shape[2]) + 2 * np.log(lags.shape[3])
    variables = np.array(structure.basis.variables)
    present = structure.stoichiometry(np.arange(structure.size)) * values != 0
    for equation in np.flatnonzero(prior.amplitude).tolist():
        state = structure.states[equation]
        causes = np.isin(variables, [state, *structure.names_in(present[equation])]) | (len(variables) <= FEW_CAUSES)
        lagged = 2 * np.logaddexp.reduce(gains(lags[:, :, causes], equation) / 2, axis=1)
        yield (state,), plain + departure_penalty(1, n) - float(gains(features, equation))
        for name, gain in zip(variables[causes].tolist(), lagged.tolist(), strict=True):
            yield (name, state), plain + penalty - gain


def _lags(variables: Floats, series: Series) -> Floats:
    """(3, n_rows, n_variables, n_lags, 2): how far a first-order lag trails each variable, and that variable.

    The variables (3, n_rows, n_variables) are those at the start, middle and end of each interval. Each lag begins
    once at zero, as a compartment does, and once at its variable, as a slow sensor does.
    """
    times = np.geomspace(series.step / 2, 2 * np.nan_to_num(series.times, posinf=series.step).max(), LAGS)
    constants, at_rest = np.transpose([*product(times, (0.0, 1.0))])
    lagged = _filtered(variables, series.connected, np.exp(-series.spans[:, None] / 2 / constants), at_rest.copy())
    terms = np.stack(np.broadcast_arrays(lagged - variables[..., None], variables[..., None]), axis=-1)
    return np.asarray(terms / (np.sqrt(np.mean(terms**2, axis=(0, 1))) + 1e-300))


@compiled
def _filtered(variables: Floats, connected: Mask, kept: Floats, at_rest: Floats) -> Floats:
    """(3, n_rows, n_variables, n_lags): lags that keep a share (n_rows, n_lags) of their gap in half a step."""
    lagged = np.empty((3, len(kept), variables.shape[2], len(at_rest)))
    for row in range(len(kept)):
        for k in range(variables.shape[2]):
            for lag in range(len(at_rest)):
                level = lagged[2, row - 1, k, lag] if connected[row - 1] else variables[0, row, k] * at_rest[lag]
                lagged[0, row, k, lag] = level
                for point in range(1, 3):
                    mean = (variables[point - 1, row, k] + variables[point, row, k]) / 2
                    level = lagged[point, row, k, lag] = mean + (level - mean) * kept[row, lag]
    return lagged
