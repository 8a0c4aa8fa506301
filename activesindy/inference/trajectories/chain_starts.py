"""Where the fit of a model with hidden states begins: at a linear model, or at an earlier one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.chains import Chains, Pattern, growing, lengths_of, places
from activesindy.equations.flow import VectorField
from activesindy.equations.structure import Structure
from activesindy.inference.model import Model
from activesindy.inference.optimiser import Estimate
from activesindy.inference.search import Candidate
from activesindy.inference.trajectories.dead_times import Lags, dead_times_of, longest, set_dead_time
from activesindy.inference.trajectories.estimates import of_runs
from activesindy.inference.trajectories.linear_models import FASTEST
from activesindy.likelihood.trajectories.inputs import felt_inputs
from activesindy.likelihood.trajectories.likelihood import PROCESS_SEED
from activesindy.likelihood.trajectories.preparation import prepare
from activesindy.likelihood.trajectories.series import Series

LAG_SHARE = 1 / 3
"""A lag that a dead time may hide is first taken to be this share of it, or of the slowest time constant."""


def resumed(earlier: Structure, plain: Structure) -> Structure:
    """An earlier structure with hidden states, under the user's families, domain, noise model and transforms."""
    return growing(replace(earlier, families=plain.families, domain=plain.domain, running=False)).read_with(
        plain.noise, plain.transforms
    )


def placed(structure: Structure, series: Series, values: Floats, path: Floats) -> Estimate:
    """A start at θ (n_parameters,), from a rough path (n_rows, n_states) that is then fitted to the readings."""
    for _ in range(2):  # The first finds the sizes of the hidden states.
        likelihood = prepare(structure, series, values, path).with_process_share(PROCESS_SEED)
        # The heavy tail would excuse the rough path.
        smoothed = likelihood.states + likelihood.expand(values).gaussian().smoothed.deviations
        path = np.where(np.isfinite(smoothed), smoothed, likelihood.states)
    return Estimate(replace(likelihood, states=path), values)


def warmed(structure: Structure, series: Series, earlier: Model) -> Estimate:
    """The start that an earlier model gives. Its path only needs the right sizes, since that is fitted first."""
    usual = np.mean([earlier.tested[state] for state in structure.states], axis=1)
    path = usual + np.outer(np.linspace(-1, 1, len(series)), earlier.rig.sizes(structure.states)[1])
    start = placed(structure, series, structure.adopt(earlier.structure, earlier.posterior.best), path)
    return replace(start, likelihood=start.likelihood.with_process_noise(False))


def started(plain: Structure, series: Series, chains: Chains, pattern: Pattern, lags: Lags) -> Estimate:
    """The start that a linear model gives in one form of chains, with these dead times."""
    for name in plain.inputs:
        plain = plain.delayed(name, 0.0, longest(series)) if name in lags else plain.prompt(name)
    values = chains.values(structure := chains.structure(plain, pattern))
    for delay in structure.delays:
        set_dead_time(structure, values, delay.input, lags[delay.input])
    return placed(structure, series, values, chains.path)


def with_lags(fit: Candidate) -> Iterator[tuple[Chains, Lags]]:
    """For each dead time of a fit, its linear part with a first-order lag in place of some of that time."""
    likelihood, field, lags = of_runs(fit), VectorField(fit.structure, fit.estimate.values), dead_times_of(fit)
    path, inputs, lengths = likelihood.states, felt_inputs(field, likelihood.series), lengths_of(fit.structure)
    rates = np.linalg.lstsq(np.column_stack([path, inputs, np.ones(len(path))]), field.slope(path, inputs))[0].T
    slowest = 1 / np.abs(np.linalg.eigvals(rates[:, : len(rates)])).min()
    for name, lag in lags.items():
        column, time = fit.structure.inputs.index(name), LAG_SHARE * min(lag, slowest)
        effects = np.abs(rates[:, len(rates) + column]) / likelihood.slope
        sensor = int(np.argmax([effects[own].max() for own in places(lengths)]))
        if time * FASTEST > likelihood.series.step and effects.any():
            chains = Chains(lengths, rates, path).lagging(column, time, sensor, inputs[:, column])
            yield chains, {**lags, name: lag - time}
