"""The inputs of runs as a structure feels them: late, as samples of a smooth signal, or as a noisy log."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import PchipInterpolator

from activesindy.data.arrays import Floats, Ints
from activesindy.data.staircase import Staircase
from activesindy.data.trajectory import Trajectory
from activesindy.equations.equilibration import earlier_inputs
from activesindy.equations.flow import VectorField
from activesindy.equations.signals import Parts, Signal, moments
from activesindy.equations.structure import Structure
from activesindy.likelihood import kalman
from activesindy.likelihood.trajectories import curves
from activesindy.likelihood.trajectories.series import Series

_CUTOFFS = np.geomspace(0.003, 1.5, 16)
"""The frequencies, in radians for each row, above which the smoothers that are tried pass nothing."""
REGULATED = 0.3
"""An input is a regulator's output if the readings leave less than this share of what its own past leaves of it."""
_PAST, _MOST_ROWS = 8, 2000


def free_signals(series: Series) -> list[int]:
    """The inputs that change on most rows of the runs that logged them, and are no output of a digital regulator.

    Such an output is held. Read as a curve, it would seem to fit better only because it gives the next reading away.
    """
    changes = [np.diff(run.controls, axis=0) != 0 for run in series.runs if not run.held]
    varying = np.flatnonzero(np.vstack(changes).mean(axis=0) > 0.5 if changes else [])
    return [column for column in varying.tolist() if not regulated(series, column)]


def regulated(series: Series, column: int) -> bool:
    """Whether an input follows each reading by a PID law, but for steps of the set point and the actuator's limits."""
    if len(series) < 8 * _PAST:
        return False
    table = np.column_stack([series.logged[:, column], series.readings[:, ~series.hidden]])[:_MOST_ROWS]
    changes = sliding_window_view(np.diff(table, axis=0), _PAST, axis=0)
    changes = changes[np.isfinite(changes).all(axis=(1, 2)) & (changes[:, 0] != 0).all(axis=1)]
    if len(changes) < 4 * _PAST * changes.shape[1]:
        return False
    # The second difference of the output holds neither the set point nor the integral.
    target, readings = changes[:, 0, -1] - changes[:, 0, -2], changes[:, 1:, -3:].reshape(len(changes), -1)
    return _typical_error(target, readings) < REGULATED * _typical_error(target, changes[:, 0, :-1])


def _typical_error(target: Floats, columns: Floats) -> float:
    """The median error of a regression on columns (n, k) that leaves out the worst fifth of the rows."""
    errors = np.zeros(len(target))
    for _ in range(4):
        kept = errors <= np.quantile(errors, 0.8)
        errors = np.abs(target - columns @ np.linalg.lstsq(columns[kept], target[kept])[0])
    return float(np.median(errors))


def transformed(series: Series, structure: Structure) -> Series:
    """The series in which each input is its mean over each interval, under the transforms of a structure.

    Holding the samples of a smooth signal would lag by half an interval. A noisy log is read as a smooth signal or as
    steps, whichever is likelier. If more than that mean counts, the series gets the whole `signal`.
    """
    controls = series.logged
    for name, noise, _ in structure.transforms:
        levels, smooth = controls[:, column := structure.inputs.index(name)], True
        if noise:
            log = _log(series, column)
            (curve_cost, curve), (steps_cost, steps) = _curve(log, noise), _steps(log, noise)
            smooth = curve_cost < steps_cost
            levels[_logged_rows(series)] = curve if smooth else steps
        controls[:, column] = _interval_means(series, levels) if smooth else levels
    series = replace(series, controls=controls, signal=None)
    return series if structure.held else replace(series, signal=Signal.of(staircases(series, structure)))


def staircases(series: Series, structure: Structure, lags: Mapping[str, float] | None = None) -> list[Staircase]:
    """The inputs of each whole run and before it, given the `transformed` series of some of their rows.

    Curves suit any `lags`, which are dead times by input.
    """
    levels, found = np.concatenate([run.controls for run in series.runs], dtype=float), []
    plain = [structure.inputs.index(each.input) for each in structure.transforms if not each.curve]
    levels[series.rows[:, None], plain] = series.controls[:, plain]
    shapes = {
        structure.inputs.index(name): (curve, (lags or {}).get(name, 0.0))
        for name, _, curve in structure.transforms
        if curve
    }
    for run, own in zip(
        series.runs, np.split(levels, np.cumsum([len(run.times) for run in series.runs])), strict=False
    ):
        steps = Staircase(run.times - run.times[0], own)
        found.append(
            (steps if run.held or not shapes else curves.through(steps, shapes)).after(_before(run, structure))
        )
    return found


def signal_of(field: VectorField, series: Series) -> Signal | None:
    """The `signal` of a series, with the steps that stand for a late curve where they suit this field's dead time."""
    structure = field.structure
    if not {each.input for each in structure.transforms if each.curve} & {each.input for each in structure.delays}:
        return series.signal
    lags = zip(structure.delays, field.typical_dead_times.tolist(), strict=True)
    return Signal.of(staircases(series, structure, {each.input: lag for each, lag in lags}))


def along_path(
    field: VectorField, states: Floats, series: Series, *, typical: bool = False
) -> tuple[Floats, Parts | None]:
    """The arguments (n_rows, n_arguments) at states (n_rows, n_states), and any parts of the intervals from them.

    The constants are each run's own, or `typical` ones.
    """
    arguments = field.arguments(np.hstack([states, series.controls]), series.instants, -1 if typical else series.run)
    if (signal := signal_of(field, series)) is None:
        return arguments, None
    return arguments, field.cut(signal, moments(series.run, series.instants), arguments, series.durations)


def felt_inputs(field: VectorField, series: Series) -> Floats:
    """(n_rows, n_controls): the mean of each input over each interval, once its dead time has passed."""
    if not field.structure.delays:
        return series.controls
    n = len(field.structure.states)
    return field.averaged(*along_path(field, np.zeros((len(series), n)), series))[:, n : len(field.basis.variables)]


def _before(run: Trajectory, structure: Structure) -> Staircase:
    """The inputs before a run. Those under which it came to rest held until it began."""
    before = run.before or Staircase.always(np.full(len(structure.inputs), np.nan))
    own = None if run.equilibration is None else np.append(1.0, run.equilibration)[None]
    if len(before.times) > 1 or run.continues:
        return before
    return before._replace(levels=earlier_inputs(structure, before.levels, own)[1])


def roughness(series: Series, column: int) -> float:
    """An upper estimate of the noise on an input's log."""
    return 0.0 if all(run.held for run in series.runs) else float(_log(series, column).roughness()[0])


def _logged_rows(series: Series) -> Ints:
    return np.flatnonzero(~np.array([run.held for run in series.runs])[series.run])


def _log(series: Series, column: int) -> Series:
    """The runs in which an input was logged, with that as their only reading."""
    log = replace(series, readings=series.logged[:, [column]], sides=np.zeros((len(series), 1)))
    return log.take(_logged_rows(series))


def _interval_means(series: Series, samples: Floats) -> Floats:
    means = samples.copy()
    for run in (index for index, each in enumerate(series.runs) if not each.held):
        rows = np.flatnonzero(series.run == run)
        rows = rows[np.diff(series.times[rows], append=np.inf) > 0]
        if len(times := series.times[rows]) > 1:
            means[rows[:-1]] = np.diff(PchipInterpolator(times, samples[rows]).antiderivative()(times)) / np.diff(times)
    return means


def _curve(log: Series, noise: float) -> tuple[float, Floats]:
    """The likeliest quintic smoothing spline (n_rows,) through one column, after its −2 log likelihood."""
    spans, mean = log.spans / log.step, log.readings.mean()
    transitions = np.eye(3) + spans[:, None, None] * np.eye(3, k=1) + spans[:, None, None] ** 2 / 2 * np.eye(3, k=2)
    misfits = np.pad((log.readings - mean) / noise, ((0, 0), (0, 2)), constant_values=np.nan)
    fits = []
    for cutoff in _CUTOFFS:
        variance = np.where(log.connected[:, None], np.outer(spans, [0, 0, cutoff**6]), np.inf)
        start = np.nanvar(misfits) * cutoff ** np.arange(0, 6, 2)
        chain = kalman.Chain(transitions, np.zeros_like(misfits), misfits, variance, np.ones_like(misfits), start)
        filtered = kalman.forward(chain)
        precisions, innovations = filtered.precisions[:, 0], filtered.innovations[:, 0]
        fits.append((float(precisions @ innovations**2 - np.log(precisions).sum()), chain))
    cost, chain = min(fits, key=lambda fit: fit[0])
    return cost, mean + noise * kalman.backward(chain, kalman.forward(chain)).deviations[:, 0]


def _steps(log: Series, noise: float) -> tuple[float, Floats]:
    """Levels (n_rows,) that are constant between steps, after −2 log of their marginal likelihood."""
    # One step is expected among n rows, which costs 2 log n for its place, and its level costs log n.
    values, penalty = log.readings[:, 0] / noise, 3 * np.log(len(log))
    edges = [rows.start + edge for rows in log.stretches for edge in _edges(values[rows], penalty)]
    lengths = np.diff(edges, append=len(values))
    levels = np.repeat(np.add.reduceat(values, edges) / lengths, lengths)
    return float(np.sum((values - levels) ** 2) + penalty * len(edges)), noise * levels


def _edges(values: Floats, penalty: float) -> list[int]:
    """The rows at which levels begin. Each stretch is cut where that lowers χ² most, while that is likelier."""
    edges, stretches = [], [(0, len(values))]
    while stretches:
        first, last = stretches.pop()
        part, before = values[first:last], np.arange(1, last - first)
        gains = np.cumsum(part - part.mean())[:-1] ** 2 * len(part) / (before * before[::-1])
        if gains.max(initial=0.0) > penalty:
            cut = first + 1 + int(gains.argmax())
            stretches += [(cut, last), (first, cut)]
        else:
            edges.append(first)
    return edges
