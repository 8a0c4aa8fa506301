"""All runs laid end to end, and what can be read off them without a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.ndimage import maximum_filter

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.data.doses import Doses
from activesindy.data.trajectory import Trajectory
from activesindy.equations.compiling import compiled
from activesindy.equations.noise import NoiseModel
from activesindy.equations.signals import Signal

GAP = 12.0
"""A pause this many times longer than the intervals around it splits a run in two."""
FINEST = 1e-5
"""No run is integrated more closely for a reading whose deviation is a smaller share of its sensor's."""
_MAD_TO_DEVIATION = 1.4826
_BY_ROW = ("rows", "readings", "sides", "controls", "times", "run", "opening", "profile", "start", "start_variance")
_OPTIONAL = {"jumps": 0.0, "relative": 1.0, "errors": np.nan}
"""The tables that a series may lack, with what an empty column of each holds."""
_NEIGHBOURS = np.array([1, 1, 1, 1, 0, 1, 1, 1, 1], dtype=bool)


@dataclass(frozen=True, eq=False)
class Series:
    """Rows of all runs. Interval k leads from row k to row k + 1, unless row k ends a run.

    Attributes:
        names: What each column of readings is of.
        runs: The runs as they were given.
        rows: (n_rows,), the place of each row among all of theirs.
        readings: (n_rows, n_names), NaN where there is none.
        sides: (n_rows, n_names), −1 or 1 where a reading is only known to lie below or above its number; otherwise 0.
        controls: (n_rows, n_controls), held over each interval.
        times: (n_rows,), since the run began.
        spans: (n_rows,), the duration of each interval.
        connected: (n_rows,), the rows that another follows.
        run: (n_rows,), the run that each row is from.
        opening: (n_rows,), the rows at which a run was started, and at which known starts therefore hold.
        profile: (n_rows, n_names), the variance of each reading, against that of its sensor.
        start: (n_rows, n_names), at an opening row the state that was set; NaN elsewhere.
        start_variance: (n_rows, n_names), that of the rig's miss of it.
        jumps: (n_rows, n_names), the doses that arrive in each row, if there are any. Each has a row of its own.
        relative: (n_rows, n_names), the factor of `profile` that is due to the noise model, if any.
        errors: (n_rows, n_names), the `Trajectory.errors`, if any run has some.
        sizes: (n_names,), the root mean square of each sensor's readings in all the runs.
        steady: (n_rows,), the rows at time infinity, if there are any. In `times` they come a usual interval later.
        equilibration: (n_rows, 1 + n_controls), that of each row's run as a `Schedule` has it, if any run has one.
        signal: The inputs of all its runs, if they are not felt as `controls` has them.
    """

    names: tuple[str, ...]
    runs: Sequence[Trajectory]
    rows: Ints
    readings: Floats
    sides: Floats
    controls: Floats
    times: Floats
    spans: Floats
    connected: Mask
    run: Ints
    opening: Mask
    profile: Floats
    start: Floats
    start_variance: Floats
    jumps: Floats | None = field(default=None, kw_only=True)
    relative: Floats | None = field(default=None, kw_only=True)
    errors: Floats | None = field(default=None, kw_only=True)
    sizes: Floats | None = field(default=None, kw_only=True)
    steady: Mask | None = field(default=None, kw_only=True)
    equilibration: Floats | None = field(default=None, kw_only=True)
    signal: Signal | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, names: Sequence[str], runs: Sequence[Trajectory], *, split: bool = True) -> Self:
        """Join runs whose columns have these names. With `split`, the states start afresh after a long pause."""
        readings, sides = np.concatenate([run.written for run in runs], axis=1, dtype=float)
        # A hidden state that was set or dosed gets an empty column, to hold that.
        dosed = [dose.state for run in runs for dose in run.doses]
        names = list(dict.fromkeys([*names, *(name for run in runs for name in run.start), *dosed]))
        if empty := len(names) - readings.shape[1]:
            more = ((0, 0), (0, empty))
            readings, sides = np.pad(readings, more, constant_values=np.nan), np.pad(sides, more)
        controls = np.concatenate([run.controls for run in runs], dtype=float)
        times = np.concatenate([run.times - run.times[0] for run in runs], dtype=float)
        owners = np.repeat(np.arange(len(runs)), [len(run.times) for run in runs])
        rows, jumps = np.arange(len(times)), None
        if dosed:
            times, rows, original, jumps = _with_doses(runs, names)
            readings, sides = np.where(original[:, None], readings[rows], np.nan), sides[rows] * original[:, None]
            controls, owners = controls[rows], owners[rows]
        first = np.diff(owners, prepend=-1) > 0
        times, steady = _finite(times, owners)
        opening = first & ~np.array([run.continues for run in runs])[owners]
        spans, connected = np.where(np.roll(first, -1), 0.0, np.diff(times, append=0)), ~np.roll(opening, -1)
        if split and spans.any():
            around = np.maximum(maximum_filter(spans, footprint=_NEIGHBOURS), np.median(spans[spans > 0]))
            connected &= (spans <= GAP * around) | (steady is not None and np.roll(steady, -1))
        start, miss = np.full((2, *readings.shape), np.nan)
        for row in np.flatnonzero(opening):
            for name, known in runs[owners[row]].start.items():
                start[row, names.index(name)], miss[row, names.index(name)] = known
        intervals = (times, spans * connected, connected, owners, opening)
        profile = _dwell(np.where(sides == 0, readings, np.nan))
        tables = readings, sides, controls, *intervals, profile, start, miss**2
        series = cls(tuple(names), runs, rows, *tables, jumps=jumps, steady=steady, sizes=_sizes(readings))
        errors = _errors(runs, len(names))[rows] if any(run.errors is not None for run in runs) else None
        return replace(series, errors=errors, equilibration=_equilibration(runs, owners))

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def instants(self) -> Floats:
        """(n_rows,): the `times` as the equations take them, which are infinite at a steady state."""
        return self.times if self.steady is None else np.where(self.steady, np.inf, self.times)

    @property
    def durations(self) -> Floats:
        """(n_rows,): the `spans` likewise."""
        if self.steady is None:
            return self.spans
        return np.where(np.roll(self.steady, -1) & (self.spans > 0), np.inf, self.spans)

    @cached_property
    def stretches(self) -> list[slice]:
        """The rows of each unbroken chain of intervals."""
        return [slice(first, last) for first, last in pairwise([0, *(np.flatnonzero(~self.connected) + 1)])]

    @cached_property
    def separate_runs(self) -> list[slice]:
        """The rows of each run, together with those of any that continue it."""
        firsts = np.flatnonzero((np.diff(self.run) > 0) & ~self.connected[:-1]) + 1
        return [slice(first, last) for first, last in pairwise([0, *firsts, len(self)])]

    @cached_property
    def original(self) -> Mask:
        """(n_rows,): the rows that the runs have too, which are all but those of the doses."""
        return np.diff(self.rows, prepend=-1) > 0

    @cached_property
    def measured(self) -> Mask:
        """(n_rows, n_names): where there is a reading that is more than a limit."""
        return np.asarray(~np.isnan(self.readings) & (self.sides == 0))

    @cached_property
    def censored(self) -> Mask:
        """(n_rows, n_names): where there is only a limit."""
        return np.asarray(~np.isnan(self.readings) & (self.sides != 0))

    @cached_property
    def count(self) -> int:
        """The number of cells that are `measured`."""
        return int(np.count_nonzero(self.measured))

    @cached_property
    def n_unread(self) -> int:
        """The number of cells that hold neither a reading nor a limit."""
        return int(np.count_nonzero(np.isnan(self.readings)))

    @cached_property
    def has_limits(self) -> bool:
        return bool(self.censored.any())

    @cached_property
    def has_starts(self) -> bool:
        return bool(np.isfinite(self.start).any())

    @cached_property
    def hidden(self) -> Mask:
        """(n_names,): the columns that have no reading at all."""
        return np.asarray(~self.measured.any(axis=0))

    @cached_property
    def finest(self) -> Floats:
        """(n_names,): the least deviation of each sensor, as a share of its level. For what is hidden, that of any."""
        if self.relative is None:
            return np.ones(len(self.names))
        later = self.measured & ~self.opening[:, None]
        least = np.sqrt(np.min(self.relative, axis=0, where=later, initial=1.0)).clip(FINEST)
        return np.asarray(np.where(self.hidden, least.min(), least))

    @cached_property
    def step(self) -> float:
        """The mean time between rows."""
        return float(self.spans.sum() / max(np.count_nonzero(self.spans), 1)) or 1.0

    @cached_property
    def clock(self) -> Floats:
        """(n_rows,): time that keeps rising from run to run."""
        steps = np.where(self.connected, self.spans, self.step)
        return np.append(0.0, np.cumsum(steps[:-1]))

    @cached_property
    def stretch_index(self) -> Ints:
        """(n_rows,): the stretch of each row."""
        return np.cumsum(~self.connected) - ~self.connected

    def take(self, rows: Ints) -> Self:
        """The series of these rows alone, which increase. A run ends wherever rows are skipped."""
        connected = self.connected[rows] & (np.diff(rows, append=0) == 1)
        kept = {name: getattr(self, name)[rows] for name in _BY_ROW}
        optional = *_OPTIONAL, "steady", "equilibration"
        kept |= {name: table[rows] for name in optional if (table := getattr(self, name)) is not None}
        return replace(self, **kept, spans=self.spans[rows] * connected, connected=connected)

    def columns(self, names: Sequence[str]) -> Self:
        """The series with a column for each of these names, which is empty if nothing read it."""
        if tuple(names) == self.names:
            return self
        places = [self.names.index(name) if name in self.names else -1 for name in names]

        def placed(table: Floats, empty: float = np.nan) -> Floats:
            return np.column_stack([table, np.full(len(self), empty)]).take(places, axis=1)

        read = replace(self, readings=placed(self.readings), sides=placed(self.sides, 0), names=tuple(names))
        tables = {name: table for name in _OPTIONAL if (table := getattr(self, name)) is not None}
        more: dict[str, Any] = {name: placed(table, _OPTIONAL[name]) for name, table in tables.items()}
        read = replace(read, **more, sizes=None if self.sizes is None else np.append(self.sizes, 1.0)[places])
        return replace(
            read, profile=placed(self.profile, 1), start=placed(self.start), start_variance=placed(self.start_variance)
        )

    def locate(self, rows: Ints, most: int) -> str:
        """Name up to `most` rows as the user knows them, run by run."""
        firsts = np.cumsum([0, *(len(run.times) for run in self.runs)])
        owners, given = self.run[rows[:most]], self.rows[rows[:most]]
        places = [self.runs[run].locate(*(given[owners == run] - firsts[run]).tolist()) for run in np.unique(owners)]
        return "; ".join(places) + (f"; and {len(rows) - most} more" if len(rows) > most else "")

    @property
    def logged(self) -> Floats:
        """(n_rows, n_controls): the inputs as the runs give them, before any transform."""
        return np.concatenate([run.controls for run in self.runs], dtype=float).take(self.rows, axis=0)

    @property
    def dwell(self) -> Floats:
        """(n_rows, n_names): the `profile` if no noise grew with the reading."""
        return self.profile if self.relative is None else self.profile / self.relative

    def weighed(self, model: NoiseModel, expected: Floats) -> Self:
        """With proportional or weighted noise, given what the readings (n_rows, n_names) would be without noise."""
        if not (ratios := dict(model.proportional)) and not model.weighted and self.relative is None:
            return self
        relative = 1 + np.nan_to_num(expected**2, posinf=0.0) * [ratios.get(name, 0.0) for name in self.names]
        if model.weighted and self.errors is not None:
            relative = np.where(np.isin(self.names, model.weighted), self.errors**2, relative)
        relative = np.nan_to_num(relative / np.nanmean(relative, axis=0), nan=1.0)
        if (kept := [*dict(model.deviations), *model.logarithmic]) and self.relative is not None:
            relative = np.where(np.isin(self.names, kept), self.relative, relative)
        return replace(self, profile=self.dwell * relative, relative=relative)

    def without(self, readings: Mask) -> Self:
        """The series with these readings (n_rows, n_names) set aside."""
        return replace(self, readings=np.where(readings, np.nan, self.readings))

    def censoring(self, sides: Floats) -> Self:
        """The series in which the readings on a sensor's lowest (−1) or highest (1) level stand for all beyond it."""
        if not sides.any():
            return self
        limits = self.readings - sides * np.sqrt(3) * self.rounding()
        return replace(self, readings=limits, sides=np.where(sides == 0, self.sides, sides))

    def interpolated(self) -> Floats:
        """(n_rows, n_names): the readings and limits, with their gaps bridged by straight lines."""
        states = self.readings.copy()
        for state in np.flatnonzero(~self.measured.all(axis=0)):
            column, seen = states[:, state], ~np.isnan(states[:, state])
            usual = np.median(column[seen]) if seen.any() else 0.0
            for run in self.stretches:
                known, clock = seen[run], self.clock[run]
                column[run] = np.interp(clock, clock[known], column[run][known]) if known.any() else usual
                if self.jumps is not None and known.any():
                    # What is left without the doses runs smoothly.
                    given = np.cumsum(self.jumps[run, state])
                    column[run] += given - np.interp(clock, clock[known], given[known])
        return states

    def roughness(self) -> Floats:
        """(n_names,): an upper estimate of the sensor noise, from differences that cancel a smooth signal."""
        levels = np.zeros(self.readings.shape[1])
        # Sensors that are read in the same rows share the weights of their differences.
        for read in {each.tobytes(): each for each in self.measured.T}.values():
            alike = (self.measured == read[:, None]).all(axis=0)
            sizes = (np.abs(self._differences(np.flatnonzero(read), order)[:, alike]) for order in (1, 4))
            if medians := [np.median(each, axis=0) for each in sizes if len(each)]:
                levels[alike] = np.min(medians, axis=0)
        return _MAD_TO_DEVIATION * levels

    def rounding(self) -> Floats:
        """(n_names,): the noise from rounding, for the sensors that have coarse levels."""
        columns = np.where(self.measured, self.readings, np.nan).T
        return np.array([_quantum(column) / np.sqrt(12) for column in columns], dtype=np.float64)

    def _differences(self, rows: Ints, order: int) -> Floats:
        """(n, n_names): divided differences of the readings in some rows, within each run."""
        windows = rows[np.arange(max(len(rows) - order, 0))[:, None] + np.arange(order + 1)]
        windows = windows[self.stretch_index[windows[:, 0]] == self.stretch_index[windows[:, -1]]]
        return np.asarray(np.einsum("ij,ijk->ik", difference_weights(self.clock[windows]), self.readings[windows]))


def padded(series: Series) -> tuple[Ints, Mask]:
    """The rows (n_stretches, n_times) of each stretch, whose last is repeated to fill up, and which are no repeats."""
    lasts = np.flatnonzero(~series.connected)
    firsts = np.append(0, lasts[:-1] + 1)
    rows = firsts[:, None] + np.arange(np.max(lasts - firsts) + 1)
    return np.minimum(rows, lasts[:, None]), rows <= lasts[:, None]


def spread_of(deviation: Floats, mean: Floats) -> Floats:
    """The standard deviation of each state. One that never moves has only its size to go by."""
    return np.where(deviation > 1e-9 * np.abs(mean), deviation, np.where(mean != 0, np.abs(mean), 1e-30))


@compiled
def difference_weights(points: Floats) -> Floats:
    """The divided difference on each row of points (n, order + 1), scaled to pass white noise unchanged."""
    weights = np.ones(points.shape)
    for row in range(len(points)):
        span, squares = max(points[row].max() - points[row].min(), 1e-300), 0.0
        for i in range(points.shape[1]):
            for j in range(points.shape[1]):
                gap = (points[row, i] - points[row, j]) / span if i != j else 1.0
                weights[row, i] /= gap if gap else 1e-12
            squares += weights[row, i] ** 2
        for i in range(points.shape[1]):
            weights[row, i] /= np.sqrt(squares)
    return weights


def _with_doses(runs: Sequence[Trajectory], names: Sequence[str]) -> tuple[Floats, Ints, Mask, Floats]:
    """The times, sources, originals and jumps of the rows of all runs, with a row for each dose that falls in one."""
    parts, first = [], 0
    for run in runs:
        elapsed = run.times - run.times[0]
        doses = Doses.of([dose for dose in run.doses if 0 <= dose.time < elapsed[-1]], names)
        times, source, original = doses.rows(elapsed[None])
        jumps = doses.jumps(times)
        parts.append(
            (times, first + source, original, np.zeros((*times.shape, len(names))) if jumps is None else jumps)
        )
        first += len(elapsed)
    times, source, original, jumps = (np.concatenate(part, axis=1)[0] for part in zip(*parts, strict=True))
    return times, source, original, jumps


def _finite(times: Floats, owners: Ints) -> tuple[Floats, Mask | None]:
    """Times (n_rows,) in runs (n_rows,) with a usual interval for each endless one, and the rows after those."""
    if not (steady := np.isinf(times)).any():
        return times, None
    lasts, spans = np.zeros(owners[-1] + 1), np.diff(times[~steady])
    np.maximum.at(lasts, owners[~steady], times[~steady])
    return np.where(steady, lasts[owners] + (spans[spans > 0].mean() if (spans > 0).any() else 1.0), times), steady


def _equilibration(runs: Sequence[Trajectory], owners: Ints) -> Floats | None:
    if all(run.equilibration is None for run in runs):
        return None
    none = np.append(0.0, np.full(runs[0].controls.shape[1], np.nan))
    return np.array([none if run.equilibration is None else np.append(1.0, run.equilibration) for run in runs])[owners]


def _errors(runs: Sequence[Trajectory], width: int) -> Floats:
    """(n_samples, width): the error bars of all runs, NaN where there is none."""
    errors = np.concatenate([np.nan * run.states if run.errors is None else run.errors for run in runs])
    return np.pad(errors, ((0, 0), (0, width - errors.shape[1])), constant_values=np.nan)


def _sizes(readings: Floats) -> Floats:
    sizes = np.sqrt(np.nansum(readings**2, axis=0) / np.maximum(np.isfinite(readings).sum(axis=0), 1))
    return np.where(sizes > 0, sizes, 1.0)


def _quantum(readings: Floats) -> float:
    """The step between a sensor's levels, if it keeps landing on the same few; otherwise 0."""
    readings = readings[~np.isnan(readings)]
    levels, counts = np.unique(readings, return_counts=True)
    return float(np.diff(levels).min()) if np.count_nonzero(counts > 1) > max(2, 0.2 * len(levels)) else 0.0


def _dwell(readings: Floats) -> Floats:
    """For how many readings a coarse sensor stays on each level. They share one rounding error, so count as one."""
    dwell = np.ones_like(readings)
    for state, column in enumerate(readings.T):
        if _quantum(column):
            rows = np.flatnonzero(~np.isnan(column))
            visit = np.cumsum(np.diff(column[rows], prepend=np.nan) != 0)
            dwell[rows, state] = np.bincount(visit)[visit]
    return dwell
