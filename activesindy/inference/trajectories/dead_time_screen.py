"""A score test of the dead time of each input on a grid, against one linearisation of a fit."""

from collections.abc import Mapping

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.flow import VectorField
from activesindy.equations.signals import Signal
from activesindy.equations.structure import Structure
from activesindy.inference.prior import departure_penalty
from activesindy.inference.search import Candidate
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.likelihood.gaussian import GaussianColumns, integrated_out
from activesindy.likelihood.quadratic import PRIOR_WIDTH
from activesindy.likelihood.trajectories.inputs import staircases
from activesindy.likelihood.trajectories.likelihood import MOST_SCREENED
from activesindy.likelihood.trajectories.term_sensitivities import TermSensitivities


def dead_time_penalty(structure: Structure) -> float:
    """−2 log of the prior odds that a given input has a dead time."""
    return departure_penalty(1, len(structure.inputs))


def scan(best: Candidate, grids: Mapping[str, Floats], *, afresh: bool = False) -> dict[str, tuple[float, float]]:
    """For each input that steps, the likeliest dead time on its grid, and the change of score that it promises.

    Each is a few more columns of a regression: what the input at two neighbouring lags would change in the present
    terms. If those may be all wrong, the scan is made `afresh` on some rows, with linear terms in it and in the states.
    """
    structure, values, whole = best.structure, best.estimate.values, of_runs(best)
    if not grids:
        return {}
    signal, n = whole.series.signal or Signal.of(staircases(whole.series, structure)), len(structure.states)
    signals = {name: signal.only([structure.inputs.index(name)]) for name in grids}
    if not (signals := {name: own for name, own in signals.items() if np.isfinite(own.knots.imag).any()}):
        return {}
    fitted, field = whole.excerpt(MOST_SCREENED // n) if afresh else whole, VectorField(structure, values)
    offered = structure.free & ~structure.is_constant & (structure.basis.complexity[structure.rate] <= 1) & afresh
    columns = np.union1d(structure.fitted(values), np.flatnonzero(offered))
    # The heavy tail would excuse just the intervals in which the inputs step.
    terms = TermSensitivities.of(field, linear := fitted.expand(values, columns).gaussian())
    known = np.dstack([linear.residuals, linear.exogenous * PRIOR_WIDTH * fitted.scale[columns]])
    known, series, found = np.nan_to_num(known.reshape(-1, known.shape[-1])), fitted.series, {}
    weights, middle, times = terms.weights.sum(axis=0), terms.variables[1][:, None], terms.times[1][:, None]
    for name, own in signals.items():
        lags, moved = grids[name], middle.repeat(len(grids[name]), axis=1)
        late = own.levels[own.step(series.run[:, None], times - lags), 0]
        moved[..., structure.basis.variables.index(name)] = late
        rates = field.slope(moved, times=times) - field.slope(middle, times=times)
        pushes = [weights @ np.nan_to_num(rates, posinf=0, neginf=0).mT]
        swings, open_states = (late - late.mean())[:, None] / own.levels.std(), (fitted.floor.process > 0) & afresh
        pushes += [weights[..., [state]] * swings * fitted.slope[state] for state in np.flatnonzero(open_states)]
        pushed = np.stack(pushes, axis=-1).reshape(len(series), n, -1)
        table = linear.whiten(pushed, pushed[:, :0].copy()).reshape(len(known), len(lags), -1)
        changes = _changes(known, np.nan_to_num(table), fitted.count - linear.unknown_starts)
        found[name] = (
            lags[changes.argmin()] + series.step / 2,
            changes.min() + dead_time_penalty(structure) + np.log(len(lags)),
        )
    return found


def _changes(known: Floats, table: Floats, count: int) -> Floats:
    """(n_lags − 1,): the change of −2 log marginal likelihood, with unknown noise, that each two lags bring.

    Args:
        known: (n_residuals, 1 + k), the residuals, and the regressors of the parameters in units of their priors.
        table: (n_residuals, n_lags, m), the further regressors of each lag, likewise.
        count: How many of the residuals are free.
    """
    own = table.transpose(1, 2, 0).copy()
    cross, same, later = own @ known, own @ own.mT, own[:-1] @ own[1:].mT
    cross, gram = np.hstack([cross[:-1], cross[1:]]), np.block([[same[:-1], later], [later.mT, same[1:]]])
    root = GaussianColumns.of((products := known.T @ known)[1:, 1:]).root
    taken, left = cross[..., 1:] @ root, max(integrated_out(products, slice(1, None))[0, 0], 1e-12 * count)
    pairs = GaussianColumns.of(gram - taken @ taken.mT, 1e-12)
    explained = pairs.explained(cross[..., 0] - taken @ (products[0, 1:] @ root))
    return np.asarray(count * np.log(np.maximum(1 - explained / left, 1e-12)) + pairs.log_determinant)
