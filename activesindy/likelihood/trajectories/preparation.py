"""What a fit needs before it has a model: rough states, a first noise level, and sizes."""

from dataclasses import replace

import numpy as np

from activesindy.data.arrays import Floats, Mask
from activesindy.equations.structure import Structure
from activesindy.likelihood.trajectories.inputs import transformed
from activesindy.likelihood.trajectories.likelihood import TrajectoryLikelihood
from activesindy.likelihood.trajectories.linearisation import fineness
from activesindy.likelihood.trajectories.noise import NoiseLevels, resolved
from activesindy.likelihood.trajectories.series import Series, spread_of
from activesindy.likelihood.trajectories.weak import best_width, weak_form

SENSOR_FLOOR = 1e-5
"""No sensor is trusted beyond this share of its spread."""
EQUATION_FLOOR = 3e-5
"""No equation is trusted beyond this share of its rate of change, averaged over all the data."""
_SPLINE_STEPS = 30


def prepare(structure: Structure, series: Series, values: Floats, path: Floats | None = None) -> TrajectoryLikelihood:
    """Read the sizes off the data.

    Args:
        structure: The equations.
        series: The data.
        values: θ, for its constants.
        path: (n_rows, n_states), a guess of the states, from which the hidden ones are taken.
    """
    series, n = series.columns(structure.observables), len(structure.states)
    series = transformed(series, structure) if structure.transforms or structure.delays else series
    table, hidden = series.interpolated(), series.hidden
    if hidden[:n].any():
        table[:, :n] = np.where(hidden[:n], _unmoving(series, table)[:, :n] if path is None else path, table[:, :n])
    spread, states = spread_of(table.std(axis=0), table.mean(axis=0)), table[:, :n].copy()
    if hidden.any() and path is None:
        size = np.abs(table).max(axis=0)
        spread = np.where(hidden, np.where(size > 0, size, spread[~hidden].max()), spread)
    sensor_floor = np.maximum(SENSOR_FLOOR * spread, series.rounding())
    sensor = np.maximum(resolved(series.roughness(), spread, hidden), sensor_floor)
    velocities = _velocities(structure, hidden[:n])
    if velocities.any() and path is None and not structure.complete:
        states, sensor = _with_velocities(structure, series, states, spread, sensor, sensor_floor, velocities)
        spread[:n] = spread_of(states.std(axis=0), states.mean(axis=0))
        sensor_floor[:n] = np.where(velocities.any(axis=0), sensor[:n], sensor_floor[:n])

    window, none = best_width(series, states, sensor[:n]), np.empty((len(series), 0))
    slope = np.sqrt(np.mean(weak_form(series, states, (none, none), window).slopes ** 2, axis=0))
    # What has not been seen to move is expected to take as long as the others.
    steady = series.steady is not None
    pace = np.max(slope / spread[:n], initial=1 / (series.step if steady else series.spans.sum()))
    slope = np.maximum(
        np.where((hidden[:n] | steady) & (slope < 1e-9 * pace * spread[:n]), pace * spread[:n], slope),
        sensor[:n] / series.clock[-1],
    )
    # What a map must explain is how the next state varies, however far from zero it lies.
    slope = spread[:n] if structure.discrete else slope
    stated = np.isin(structure.states, list(structure.starts))
    starts = series.start[:, :n] if path is None else np.where(stated, path, series.start[:, :n])
    noise = NoiseLevels(sensor, np.zeros(n))
    initial = TrajectoryLikelihood(structure, series, states, noise, noise, spread, slope, none, window)
    # A mechanism holds even where the readings and their noise are tiny. The terms of a library are not known so well.
    finest = initial.weighed(table).stating(values).series.finest.min() if structure.complete else 1.0
    trust = EQUATION_FLOOR * min(fineness(starts[series.opening], spread[:n]), 30 * finest)
    floor = NoiseLevels(sensor_floor, trust * slope * np.sqrt(series.spans.sum()) * ~velocities.any(axis=1))
    return replace(initial, floor=floor).weighed(table).stating(values).scaled(values)


def _unmoving(series: Series, table: Floats) -> Floats:
    """(n_rows, n_observables): each start that was set, held through its run; otherwise the size of the readings."""
    starts = np.vstack([np.full(table.shape[1], np.nan), series.start[series.opening]])[np.cumsum(series.opening)]
    return np.where(np.isnan(starts), np.abs(table).max(), starts)


def _velocities(structure: Structure, hidden: Mask) -> Mask:
    """(n_states, n_states): where a state's whole equation is a known multiple of a hidden one.

    Such an equation, as x′ = x_t, holds by definition.
    """
    found, known = np.zeros((len(hidden), len(hidden)), dtype=bool), structure.cells(structure.fixed != 0)
    defined = ~hidden | (not structure.complete)
    for state in np.flatnonzero(defined & (known.sum(axis=1) == 1) & ~structure.cells(structure.free).any(axis=1)):
        rate = structure.basis.terms[known[state].argmax()]
        found[state] = hidden & [rate.is_Symbol and rate.name == name for name in structure.states]
    return found


def _with_velocities(
    structure: Structure,
    series: Series,
    states: Floats,
    spread: Floats,
    sensor: Floats,
    sensor_floor: Floats,
    velocities: Mask,
) -> tuple[Floats, Floats]:
    """Estimate unmeasured velocities as random walks, which makes each position a smoothing spline.

    Returns the states, and a noise level for each: a velocity's is that of one step's difference.
    """
    (positions, speeds), defined = np.nonzero(velocities), np.asarray(velocities.any(axis=1))
    sensor, sensor_floor, spread = sensor.copy(), sensor_floor.copy(), spread.copy()
    states[:, speeds] = 0.0
    for position, speed in zip(positions, speeds, strict=True):
        sensor[speed], spread[speed] = sensor[position] / series.step, spread[position] / series.step
    sensor_floor[speeds] = sensor[speeds]
    floor = NoiseLevels(sensor_floor, 1e-4 * sensor / np.sqrt(series.step) * ~defined)
    walk = TrajectoryLikelihood(
        structure, series, states, NoiseLevels(sensor, floor.process), floor, spread, spread, spread, 1
    )
    linear = walk.with_process_share(1.0).expand(structure.fixed * defined[structure.equation]).gaussian()
    linear = linear.with_likelier_noise(floor, _SPLINE_STEPS)
    sensor = linear.noise.sensor.copy()
    for position, speed in zip(positions, speeds, strict=True):
        sensor[speed] = sensor[position] / series.step
    return states + linear.smoothed.deviations, sensor
