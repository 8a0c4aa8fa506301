"""A coloured disturbance as a rival explanation of residuals that move together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtrc

from activesindy.data.arrays import Floats
from activesindy.equations.noise import DISTURBANCE, Fault
from activesindy.equations.structure import Structure
from activesindy.inference.optimiser import Estimate
from activesindy.inference.outside import missing_terms
from activesindy.inference.search import MARGIN, Candidate, Edit, Solution, choose_terms, search
from activesindy.inference.trajectories.estimates import linearisation, of_runs
from activesindy.inference.trajectories.excuses import additions
from activesindy.likelihood.gaussian import GaussianColumns
from activesindy.likelihood.quadratic import PRIOR_WIDTH
from activesindy.likelihood.trajectories.likelihood import MOST_SCREENED, TrajectoryLikelihood
from activesindy.likelihood.trajectories.noise import NoiseLevels

LAGS, WHITE = 10, 0.05
"""Residuals are taken for white if their first so many autocorrelations would arise with this probability."""
MOST_STATES = 6
_EVALUATIONS = 150


def weigh_disturbances(best: Solution) -> Structure:
    """The structure with any coloured disturbances that explain the data, and that no term or state would explain.

    Such noise can whiten the residuals of any wrong model. What tells the two apart is that a disturbance does not
    follow the inputs, so there must be some that vary.
    """
    undisturbed, likelihood = best.estimate.structure, of_runs(best)
    varied = np.ptp(likelihood.series.controls, axis=0).any()
    if not (varied and best.residuals.ample and best.residuals.large.any()) or len(undisturbed.states) > MOST_STATES:
        return undisturbed
    winner = search([Candidate.chosen(best.estimate)], [coloured_noise])[0]
    if not winner.structure.noise.disturbances or winner.residuals.patterned or winner.residuals.jumps:
        return undisturbed
    if any(rival.lead < 0 for rival in additions(winner.estimate)):
        return undisturbed
    missing = missing_terms(best)
    return undisturbed if missing and best.score - missing.gain < winner.score + MARGIN else winner.structure


def coloured_noise(best: Candidate, _: Sequence[Candidate]) -> Iterator[Edit]:
    """Disturb one more equation, with the size and the correlation time that are likeliest."""
    structure, likelihood = best.structure, of_runs(best)
    if not (best.residuals.large.any() and (best.residuals.patterned or _is_coloured(best.estimate))):
        return
    taken, step = {each.subject for each in structure.noise.disturbances}, likelihood.series.step
    edits = [
        _tuned(best.estimate, Fault(DISTURBANCE, state, size / np.sqrt(4 * step), 10 * step))
        for state, size, least in zip(structure.states, likelihood.noise.process, likelihood.floor.process, strict=True)
        if least > 0 and state not in taken
    ]
    if edits and (edit := min(edits, key=lambda each: each.change)).change < 0:
        # White noise had bent the terms, so the sizes are only right once those have been refitted.
        refit = choose_terms(edit.estimate).estimate
        *others, last = (noise := refit.structure.noise).faults
        base = refit.structure.read_with(noise._replace(faults=(*others,)))
        yield _tuned(refit, last, base)._replace(change=edit.change)


def _tuned(estimate: Estimate, guess: Fault, base: Structure | None = None) -> Edit:
    """A start with a disturbance near a guess in place of its state's white noise, fitted to first order about θ."""
    whole, values, base = of_runs(estimate), estimate.values, base or estimate.structure
    fitted, columns = whole.excerpt(MOST_SCREENED // len(whole.slope)), estimate.structure.fitted(values)
    linear, own = fitted.expand(values, columns).gaussian(), np.isin(base.states, guess.subject)
    process, widths = np.where(own, whole.floor.process, whole.noise.process), PRIOR_WIDTH * whole.scale[columns]

    def parts(logs: Floats) -> tuple[Structure, NoiseLevels]:
        size, time, sensor = np.exp(logs).tolist()
        noise = NoiseLevels(np.maximum(whole.noise.sensor * sensor**~linear.stated, whole.floor.sensor), process)
        return base.read_with(base.noise.adding(replace(guess, size=size, time=time))), noise

    def cost(structure: Structure, noise: NoiseLevels) -> float:
        trial = replace(linear, structure=structure, noise=noise, instruments=None)
        table = np.nan_to_num(trial.regressors.reshape(trial.residuals.size, -1) * widths)
        evidence = GaussianColumns.of(table.T @ table).log_evidence(trial.residuals.ravel() @ table)
        return trial.deviance() - 2 * float(evidence)

    first, times = np.log([guess.size, guess.time, 1.0]), np.log([whole.series.step, whole.series.times.max()])
    options = {"initial_simplex": first + np.eye(4, 3), "maxfev": _EVALUATIONS, "xatol": 0.05, "fatol": 0.1}
    bounds = [(None, None), times, (None, None)]
    found = minimize(lambda x: cost(*parts(x)), first, method="Nelder-Mead", bounds=bounds, options=options)
    structure, noise = parts(found.x)
    likelihood: TrajectoryLikelihood = replace(whole, structure=structure, noise=noise)
    return Edit(Estimate(likelihood, values), found.fun - cost(estimate.structure, whole.noise))


def _is_coloured(estimate: Estimate) -> bool:
    """Box and Pierce's test of each sensor's residuals."""
    linear = linearisation(estimate)
    for column in np.flatnonzero(~linear.series.hidden):
        errors = linear.errors[linear.series.measured[:, column], column]
        correlations = np.array([errors[lag:] @ errors[:-lag] for lag in range(1, LAGS + 1)]) / (errors @ errors)
        if chdtrc(LAGS, len(errors) * correlations @ correlations) < WHITE:
            return True
    return False
