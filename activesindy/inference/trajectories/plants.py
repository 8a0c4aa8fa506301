"""Fit recordings of a driven plant of which nothing is known, including long ones and those that no model explains."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from activesindy.data.excerpts import excerpt
from activesindy.data.findings import Code
from activesindy.data.trajectory import Trajectory
from activesindy.equations.structure import Structure
from activesindy.inference.checks import coordinates
from activesindy.inference.ensemble import EnsembleSINDy
from activesindy.inference.model import Model
from activesindy.inference.search import Solution
from activesindy.inference.trajectories.best_simulation import Contest, concluded, how_well, refitted
from activesindy.inference.trajectories.chain_starts import resumed, warmed
from activesindy.inference.trajectories.criteria import with_density
from activesindy.inference.trajectories.fitting import TrajectoryFit, discover
from activesindy.inference.trajectories.observations import Runs
from activesindy.progress import showing_steps

_OF_THE_DATA = {Code.STALE_READINGS, Code.CONSTANT_INPUT, Code.FEEDBACK, Code.SMOOTH_INPUTS, Code.NOISY_INPUT}
"""The findings of the likeliest model that hold for any other."""
_MOST_CURVED = 2
"""More nonlinear terms may be imitating what a model lacks."""


def identify(
    plain: Structure,
    names: Sequence[str],
    runs: Sequence[Trajectory],
    ensemble: EnsembleSINDy,
    rng: np.random.Generator,
) -> Model:
    """Search on an excerpt and fit the winner on all rows. If that leaves a misfit, the best simulation wins."""

    def confirmed(model: Model) -> TrajectoryFit:
        undecided = any(each.code is Code.RIVAL_ORDERS for each in model.findings)
        known = replace(plain, open_order=undecided).read_with(plain.noise, model.structure.transforms)
        known = resumed(model.structure, known) if model.structure.hidden and not undecided else known
        return discover([known], names, runs, rng=rng, guess=model, method=ensemble)

    searched = fit = discover([plain], names, part := excerpt(runs), rng=rng, method=ensemble)
    if part is not runs and not _falls_short(fit):
        fit = confirmed(fit.model)
    if not _falls_short(fit):
        return fit.model
    with showing_steps(), np.errstate(all="ignore"):
        winner = Contest(plain, searched.solutions[0]).winner()
        if winner.unstable or not np.isfinite(winner.cost):
            return fit.model
        best = concluded(winner.estimate)
        if part is not runs:
            series = Runs.of(names, runs, ensemble, split=True).series
            best = concluded(refitted(warmed(best.estimate.structure, series, _model(best))))
    if not (best.residuals.patterned or _falls_short(again := confirmed(_model(best)))):
        return again.model
    kept = [each for each in fit.model.findings if each.code in _OF_THE_DATA]
    return with_density(_model(best), best).with_findings(how_well(winner), *coordinates(best, ()), *kept)


def _falls_short(fit: TrajectoryFit) -> bool:
    """Whether ample data refute the model, or it leaves an error that has a pattern or that its terms may imitate."""
    model, left = fit.model, fit.solutions[0].residuals
    imitating = model.structure.curved(model.posterior.best).sum() > (0 if model.structure.hidden else _MOST_CURVED)
    unexplained = any(each.code in (Code.UNEXPLAINED, Code.DISTRUSTED_TERMS) for each in model.findings)
    return left.ample and (model.verdict == "inadequate" or (unexplained and (left.patterned or imitating)))


def _model(best: Solution) -> Model:
    return Model((best.posterior,), (), best.residuals.tested, best.residuals.noise)
