"""Fit what is particular to one new run, under equations that are already known."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.spans import Interval, excursions
from activesindy.data.trajectory import Trajectory
from activesindy.equations.noise import Fault, Noise
from activesindy.equations.structure import Structure
from activesindy.inference.optimiser import Estimate, Prior, optimise
from activesindy.inference.posterior import Posterior
from activesindy.likelihood.gaussian import covariance_root
from activesindy.likelihood.trajectories.inputs import transformed
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.noise import NoiseLevels, resolved
from activesindy.likelihood.trajectories.series import Series

NOISE_FLOOR = 2e-3
"""No reading is held to less than this share of its spread, or a solver's own error would pass for a surprise."""
_RIDGE = 1e-9
"""It keeps the root of a posterior invertible where constants are confounded."""


@dataclass(frozen=True, eq=False)
class Rig:
    """What a fit has learnt of the rig, whatever its equations. Rivals have other states, so all is kept by name.

    Attributes:
        noise: The standard deviation of each sensor's noise.
        process: The standard deviation of the process noise that each state builds up in a unit of time.
        tested: The (low, high) of each variable in the data.
        units: The unit of each column whose header gave one.
        faults: The faults that the fit allowed for.
        laws: The noise law of each sensor whose noise is not of one size.
    """

    noise: Mapping[str, float]
    process: Mapping[str, float]
    tested: Mapping[str, Interval]
    units: Mapping[str, str]
    faults: tuple[Fault, ...]
    laws: Mapping[str, Noise]

    def measured(self, structure: Structure) -> tuple[str, ...]:
        """The states and outputs of a structure that were measured."""
        return tuple(name for name in structure.observables if name in self.noise) or structure.states

    def magnitudes(self, states: Sequence[str]) -> Floats:
        """(n_states,): the largest size that each had in the data."""
        return np.array([max(map(abs, self.tested.get(state, (0.0,)))) for state in states])

    def warn_if_untested(self, names: Sequence[str], variables: Floats) -> None:
        """Give a UserWarning if variables (n, n_names) lie outside what was tested, or in a gap."""
        if found := excursions(self.tested, names, variables):
            warnings.warn(f"The run goes where the equations were never tested: {'; '.join(found)}.", stacklevel=4)

    def deviations(self, names: Sequence[str], readings: Floats) -> Floats:
        """(n, n_names): the standard deviation of readings about these values."""
        levels = zip(names, self.sizes(names)[0], readings.T, strict=True)
        return np.transpose([self.laws.get(name, Noise(level)).at(values) for name, level, values in levels])

    def process_noise(self, names: Sequence[str]) -> Floats:
        """(n_names,): the process noise of some states; 0 for an output."""
        return np.array([self.process.get(name, 0.0) for name in names])

    def wander(self, names: Sequence[str]) -> Floats:
        """(n_names,): the process noise, with what any coloured disturbance adds in a unit of time in the long run."""
        coloured = {each.subject: each.size * np.sqrt(2 * each.time) for each in self.faults if each.time}
        return np.hypot(self.process_noise(names), [coloured.get(name, 0.0) for name in names])

    def sizes(self, names: Sequence[str]) -> tuple[Floats, Floats]:
        """The noise and the spread (n_names,) of some states or outputs, as far as they are known."""
        noise = np.array([self.noise.get(name, np.nan) for name in names])
        spreads = {name: (high - low) / 4 or abs(high) for name, (low, high) in self.tested.items()}
        # The spread of an output is not kept, nor that of a state which only a rival has.
        spreads = {name: 30 * level for name, level in self.noise.items()} | {k: v for k, v in spreads.items() if v}
        read = np.array([(level, spreads[name]) for name, level in self.noise.items()])
        spread = np.array([spreads.get(name, read[:, 1].max()) for name in names])
        hidden = np.append(np.isnan(noise), np.zeros(len(read), dtype=bool))
        return resolved(np.append(noise, read[:, 0]), np.append(spread, read[:, 1]), hidden)[: len(names)], spread


def series_of(structure: Structure, names: Sequence[str], run: Trajectory) -> Series:
    """A run whose columns have these names, with its inputs as the structure feels them. Their logs count as exact."""
    series = Series.of(names, [run], split=not (structure.complete or run.start)).columns(structure.observables)
    exact = structure.read_with(structure.noise, tuple(each for each in structure.transforms if not each.noise))
    return transformed(series, exact) if exact.transforms or exact.delays else series


def follow(
    posterior: Posterior,
    rig: Rig,
    names: Sequence[str],
    run: Trajectory,
    tested: Mapping[str, Interval],
    *,
    uncertain: bool,
    guess: Floats | None = None,
    series: Series | None = None,
) -> Estimate:
    """Fit the path of a run, and its own constants. The `uncertain` parameters of the posterior may give a little.

    A `guess` (n_states + n_own,), from −1 to 1, says where the hidden starts begin within what was `tested` under this
    posterior, and those constants within their ranges. The run's `series` is by default its `series_of`.
    """
    fitted, structure = posterior.structure, posterior.structure.for_runs(1)
    values, n = structure.adopt(fitted, fitted.in_conditions(posterior.best, run.conditions)), len(structure.states)
    series = series_of(structure, names, run) if series is None else series
    (sensor, spread), process = rig.sizes(structure.observables), rig.process_noise(structure.states)
    floors = dict(zip(structure.observables, NOISE_FLOOR * spread, strict=True))
    laws = {name: law.no_less_than(floors[name]) for name, law in rig.laws.items() if name in floors}
    structure = structure.read_with(structure.noise.as_given().stating(laws).adding(*rig.faults))
    noise, table = NoiseLevels(np.maximum(sensor, NOISE_FLOOR * spread), process), series.interpolated()
    spread = np.where(series.hidden, spread, np.maximum(table.std(axis=0), 30 * noise.sensor))
    spread[:n] = np.maximum(spread[:n], 30 * process * np.sqrt(series.step))
    low, high = np.transpose([tested.get(state, (0.0, 0.0)) for state in structure.states])
    start, first = (low + high) / 2, values.copy()
    if guess is not None:
        start, first[~structure.shared] = start + guess[:n] * (high - low) / 2, guess[n:]
    states = np.where(series.hidden[:n], start, table[:, :n])
    likelihood = TrajectoryLikelihood(structure, series, states, noise, noise, spread, spread[:n], values, 1)
    likelihood = likelihood.stating(first)

    laplace, own = posterior.laplace, np.flatnonzero(~structure.shared)
    laplace = laplace.over(uncertain & posterior.structure.shared[laplace.columns])
    columns, k = np.append(laplace.columns, own), len(laplace.columns)
    root = np.eye(len(columns))
    root[:k, :k] = covariance_root(laplace.covariance, _RIDGE)
    known = fitted.of_conditions(run.conditions)
    for place, column in enumerate(own, k):
        if (constant := structure.parameters[column]).name in known:
            # The fit has seen this condition, so the run may only refine its value.
            root[place, place] = posterior.errors[posterior.support.searchsorted(known[constant.name])]
            first[column] = values[column]
        elif constant.prior:
            values[column], root[place, place] = constant.prior
    with np.errstate(all="ignore"):
        if series.hidden[:n].any() or structure.starts or run.start:
            path = likelihood.path(first)
            unseen = series.hidden[:n] | (np.abs(path) < 3 * noise.sensor[:n])  # Readings cannot place a tiny state.
            likelihood = replace(likelihood, states=np.where(unseen & np.isfinite(path), path, states))
        return optimise(Estimate(likelihood, first), Prior(columns, values[columns], root))
