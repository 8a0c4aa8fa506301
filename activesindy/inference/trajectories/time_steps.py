"""What a step in time hides or adds: a rate too fast for the sampling, and the error of Euler's method."""

from collections.abc import Iterator

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.findings import Code, Finding
from activesindy.equations.flow import VectorField
from activesindy.equations.text import listed
from activesindy.inference.search import Solution
from activesindy.inference.trajectories.estimates import of_runs

FAST = 1.5
"""A state that relaxes by this many e-folds between samples may leave only a bound on its rate."""
RESOLVED = 6.0
"""Such a rate is known if what is left of a disturbance at the next sample is this many standard errors."""
QUIET = 0.01
"""An integrator's error is looked for if the noise is below this share of the spread."""
EULER_LEFT = 0.25
"""Euler's method accounts for some terms if it leaves at most this share of them."""
_MOST_ROWS, _MOST_NAMED = 300, 4


def too_fast(best: Solution) -> Iterator[Finding]:
    """Name the states that could as well relax at once. The constants of a mechanism have their profiles."""
    posterior, structure, likelihood = best.posterior, best.posterior.structure, of_runs(best)
    series, rows = likelihood.series, slice(None, None, 1 + len(likelihood.series) // _MOST_ROWS)
    spans, runs = series.spans[series.spans > 0], series.run[series.spans > 0]
    # The runs of a network last for very different times, and its shortest are there to show the fast reactions.
    step = min(np.median(spans), np.quantile(spans[np.diff(runs, prepend=-1) > 0], 0.0 if structure.rules else 0.5))

    def rates(values: Floats) -> Floats:
        point = likelihood.states[rows], series.controls[rows], series.times[rows]
        return np.asarray(-VectorField(structure, values).jacobian(*point).mean(axis=0).diagonal())

    relaxation, columns = rates(posterior.best), np.arange(structure.size)
    for state in np.flatnonzero((relaxation * step > FAST) & (not structure.discrete)):
        own = structure.stoichiometry(posterior.support)[state] != 0
        alone = (np.where(structure.is_constant, posterior.best, columns == each) for each in posterior.support[own])
        slopes, name = np.array([rates(values)[state] for values in alone]), structure.states[state]
        # What is left is exp(−rate·step), so its relative error is the step times the error of the rate.
        if step * np.sqrt(slopes @ posterior.covariance[np.ix_(own, own)] @ slopes) > 1 / RESOLVED:
            message = (
                f"{name} relaxes in about {1 / relaxation[state]:.2g} or less, which samples {step:.2g} apart cannot "
                f"follow, so its rate may be far higher. Sample every {0.5 / relaxation[state]:.1g} or faster, at "
                "least just after a start or a step."
            )
            yield Finding(Code.FAST_RATE, "doubt", message, (name,))


def euler_error(best: Solution) -> Iterator[Finding]:
    """Name the weakest terms, if they are what Euler's method with a step h adds to the others: −h/2 · (∂f/∂x) f."""
    structure, values, likelihood = best.estimate.structure, best.estimate.values, of_runs(best)
    series, columns = likelihood.series, np.flatnonzero((values != 0) & ~structure.is_constant)
    if structure.discrete or np.any(likelihood.noise.sensor > QUIET * likelihood.spread) or len(columns) < 2:
        return
    rows, field = slice(None, None, 1 + len(series) // _MOST_ROWS), VectorField(structure, values)
    states, controls, times = likelihood.states[rows], series.controls[rows], series.times[rows]
    terms = structure.basis.evaluate(np.hstack([states, controls]), times, structure.numbers(values))
    parts = structure.stoichiometry(columns) * (terms[:, structure.rate[columns]] * values[columns])[:, None]
    error = -0.5 * field.jacobian(states, controls, times) @ parts.sum(axis=-1, keepdims=True)
    table = (np.concatenate([parts, error], axis=-1) / likelihood.slope[:, None]).reshape(states.size, -1)
    if not np.isfinite(table).all():
        return
    order, accounted = np.argsort(np.linalg.norm(table[:, :-1], axis=0)), None
    for count in range(1, 1 + int(np.argmin([*structure.optional[columns[order[:-1]]], False]))):
        # The strong terms take up what they can, both of the weak ones and of the error.
        strong, pair = table[:, order[count:]], np.column_stack([table[:, order[:count]].sum(axis=1), table[:, -1]])
        weak, error = (pair - strong @ np.linalg.lstsq(strong, pair)[0]).T
        step = weak @ error / (error @ error)
        if 0 < step < 1.5 * series.step and np.linalg.norm(weak - step * error) < EULER_LEFT * np.linalg.norm(weak):
            accounted = step, tuple(map(structure.label, columns[order[:count]]))
    if accounted:
        step, names = accounted
        message = (
            f"The data look like the output of Euler's method with a step of {step:.2g}, whose error accounts for "
            f"{listed(names, _MOST_NAMED)}. Simulate with a method of higher order."
        )
        yield Finding(Code.EULER_ERROR, "doubt", message, names)
