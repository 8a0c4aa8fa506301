"""Turn DataFrames and files into the runs that a fit reads."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Unpack

import numpy as np
import pandas as pd

from activesindy.data.angles import unwrap_angles
from activesindy.data.arrays import Floats, Ints
from activesindy.data.tables.clocks import Timing, read_clocks
from activesindy.data.tables.limits import MAX_STATES, check_size
from activesindy.data.tables.numbers import read_levels, read_readings
from activesindy.data.tables.roles import find_error_bars, find_labels, find_sensors, read_labels, refuse_turns
from activesindy.data.tables.runs import Extent, TableRows, into_runs
from activesindy.data.tables.sources import FileOptions, Source, as_names, open_data
from activesindy.data.tables.table import Column, Table
from activesindy.data.trajectory import Recording, Trajectory

__all__ = ["RecordingOptions", "Source", "as_names", "read_recording"]


class RecordingOptions(FileOptions, total=False):
    """How to read tables that may hold several runs; see `fit`."""

    time: str | float
    run: str | None


@dataclass(frozen=True, eq=False)
class _Log:
    """The columns of a table that share one clock, with its run labels. Those that are `free` have no role yet."""

    table: Table
    clock: Timing
    labels: Column | None
    columns: tuple[Column, ...]
    free: list[Column]

    def column(self, name: str) -> Column | None:
        return column if (column := self.table.get(name)) in self.columns else None


def read_recording(
    data: Source | Sequence[Source],
    time: str | float = "t",
    states: Sequence[str] | None = None,
    controls: Sequence[str] = (),
    run: str | None = None,
    *,
    origin: str | None = None,
    extent: Extent = "readings",
    optional: Sequence[str] = (),
    events: Sequence[str] = (),
    conditions: Sequence[str] = (),
    steady: bool = False,
    **options: Unpack[FileOptions],
) -> Recording:
    """Read runs of one system from DataFrames or files.

    Unless `time` names it, the time column is the first of these that exists:

    1. A column or index called `t`.
    2. One with a name such as `Time (s)`, `timestamp`, `elapsed`, `time_ms` or `X_Value`.
    3. Dates, or times such as `12:30:05` or `1 h 10 min`. A column of dates and one of times of day are combined.
    4. One with a name such as `year`, `hours` or `date`. A `date` may hold a spreadsheet's day numbers, or `20240131`.
    5. `T`, if it has a unit of time, or rises from 0 or in even steps. Otherwise it may be a temperature.
    6. The first column that has a unit of time and rises.
    7. A DataFrame's index of floats.
    8. A step stated above the table, such as `Increment, 2e-6` or `Sample rate: 500 Hz`, or in a MATLAB variable such
       as `dt` or `fs`. The step multiplies the column that counts the samples, or else the row's number.

    Letter case is ignored unless it tells two columns apart. A DataFrame keeps its whole header as the name, units
    included. Up to ten rows below a table are skipped as a summary, if they are set apart and have other column names.
    An incomplete last line is skipped, and so are rows before an input's first value. An angle is unwrapped only if
    that leaves it as smooth at its jumps as elsewhere, and if it has no unit other than radians or degrees.

    A note names a row by its line in a file, its row in a sheet, or its label in a DataFrame's index.

    Args:
        data: A DataFrame, a path, or a list of them. Each holds one run or more. If they have no state or input in
            common, they are the sensors of the same runs.
        time: The time column. The default also finds an evident one, such as "Time (s)", dates or a time index.
            Dates count in seconds from the first. A number is the time between rows, for a table with no clock.
        states: The measured columns. By default, all columns of numbers that have no other role.
        controls: The input columns. Each value holds until the next.
        run: The column that labels the runs. By default an evident one, such as "trial".
        origin: The date from which dates count, in place of the first, such as an earlier recording's `origin`.
        extent: Which rows with no readings are kept at the ends of a run.
        optional: Further states, read only if a column of that name, in the same letter case, has numbers.
        events: Those of the states in which 0 means that nothing happened, so that it is read as an empty cell.
        conditions: Columns of labels that runs share. Rows that differ in one are of different runs.
        steady: Whether a time of `inf` marks readings at a steady state. Otherwise it is a missing time.
        **options: `decimal`, `dayfirst`, `sheet`, `sensor`, `value` and `rename`, as for `fit`.

    Returns:
        A recording with the names of its `states` and `controls`, and its `runs`. Each run is a `Trajectory`, sorted by
        time. Whatever was skipped, merged or assumed is in the recording's notes.

    Raises:
        ValueError: If the data are ambiguous, unreadable or past a limit. The message names the place and the fix.
    """
    time, inputs, chosen = str(time), as_names(controls), as_names(() if states is None else states)
    labelling = [*as_names(() if run is None else str(run)), *conditions]
    tables = open_data(data, [*chosen, *optional], [time, *labelling, *inputs], options)
    columns = [column for table in tables for column in table.columns if column.kind != "nothing"]
    present = {name for column in columns for name in column.spellings} - {*chosen, *inputs}
    further = tuple(name for name in dict.fromkeys(optional) if name in present)
    chosen += further
    groups = [_logs(table, time, run, (*chosen, *inputs, *conditions), optional) for table in tables]
    logs, source = [log for group in groups for log in group], tables[0].source
    measured = _default_states(logs, further) if states is None else chosen
    if not measured and not optional:
        raise ValueError(f"{source} has no column to fit besides the time. Name one with states=.")
    check_size(source, len(measured), MAX_STATES, "states")
    names = measured + inputs
    if len(set(names)) < len(names):
        raise ValueError(f"A column is named twice among the states and controls: {', '.join(names)}.")
    held = [[name for name in names if table.get(name)] for table in tables]
    if len(tables) > 1 and all(held) and sorted(name for own in held for name in own) == sorted(names):
        tables[0].notes.append("The tables have no column in common, so they were read as sensors of one system.")
        groups = [logs]
    units, notes, found, count = _units(logs, time, names), list[str](), list[tuple[Trajectory, TableRows]](), 0
    for group in groups:
        _check_roles(group, names, further)
        whole = _rows(group, measured, inputs, origin, count)
        if steady:
            whole = replace(whole, times=np.where(np.hstack([log.clock.endless for log in group]), np.inf, whole.times))
        for labels, rows in _by_label(group, whole, conditions):
            idle = np.isin(measured, events) & (rows.states == 0)
            own = into_runs(replace(rows, states=np.where(idle, np.nan, rows.states)), notes, extent)
            found += [(replace(trajectory, conditions=labels), source) for trajectory, source in own]
        count += sum(len(log.table.rows) for log in group)
    runs = tuple(run for run, _ in found)
    notes = [*dict.fromkeys([note for table in tables for note in table.notes] + notes)]
    if not runs:
        raise ValueError(" ".join([f"{source} has no run of two samples or more.", *notes[:3]]))
    for place, name in enumerate(measured):
        if name not in events and all(np.isnan(trajectory.states[:, place]).all() for trajectory in runs):
            raise ValueError(f"{source}: column {name!r} holds no numbers.")
    dated = any(log.clock.dated for log in logs)
    dates = [log.clock.times.min() for log in logs if log.clock.times.dtype.kind == "M"]
    recording = Recording(measured, inputs, runs, units, tuple(notes), _places(found, count), dated)
    recording = replace(recording, error_bars=_error_bars(logs, measured))
    return unwrap_angles(replace(recording, origin=origin or str(min(dates))) if dates else recording)


def _places(found: Sequence[tuple[Trajectory, TableRows]], count: int) -> Ints:
    """`Recording.places`, given each run with the rows that it was made from."""
    places, first = np.full(count, -1), 0
    for run, rows in found:
        rows = rows[(rows.times >= run.times[0]) & (rows.times <= np.nextafter(run.times[-1], np.inf))]
        places[rows.places] = first + np.searchsorted(run.times, rows.times, side="right") - 1
        first += len(run.times)
    return places


def _logs(table: Table, time: str, run: str | None, named: Sequence[str], optional: Sequence[str]) -> list[_Log]:
    """A log for each clock, with the columns from it to the next."""
    order = table.columns + table.index
    unread = [name for name in optional if any(name in column.spellings for column in table.columns)]
    clocks = read_clocks(table, time, (*named, *unread))
    taken = [clock.column for clock in clocks] + [table.get(name) for name in named]
    free = [column for column in order if column not in taken]
    labels = find_labels(table, clocks[0], free) if run is None else table.find(str(run))
    free = [column for column in free if column is not labels]
    refuse_turns(table, clocks[0], labels, free)
    if len(clocks) > 1:
        table.notes.append(f"{table.source} has {len(clocks)} time columns, each for the columns to its right.")
    edges = pairwise([0, *(order.index(clock.column) for clock in clocks[1:]), len(order)])
    return [_Log(table, clock, labels, order[slice(*span)], free) for clock, span in zip(clocks, edges, strict=True)]


def _default_states(logs: Sequence[_Log], further: Sequence[str]) -> tuple[str, ...]:
    """The evident states and the `further` ones, in the order of their columns."""
    names: dict[str, str] = {}
    for log in logs:
        sensors, asked = find_sensors(log.table, log.free), {log.table.get(name): name for name in further}
        for column in log.table.columns:
            if column in asked:
                names[asked[column]] = asked[column]
            elif column in sensors:
                names.setdefault(column.name, column.header if log.table.keeps_headers else column.name)
    return tuple(names.values())


def _error_bars(logs: Sequence[_Log], measured: Sequence[str]) -> dict[str, str]:
    sensors = ((name, column, log.free) for log in logs for name in measured if (column := log.column(name)))
    return {name: bars.name for name, own, free in sensors if (bars := find_error_bars(own, [*set(free) - {own}]))}


def _check_roles(group: Sequence[_Log], names: Sequence[str], optional: Sequence[str]) -> None:
    """Refuse a name whose column has another role, or that has none and is not `optional`."""
    taken = [column for log in group for column in (log.labels, log.clock.column)]
    for name in names:
        table = next((log.table for log in group if log.table.get(name)), group[0].table)
        if name in optional and not table.get(name):
            table.notes.append(f"{table.source} has no column {name!r}, so it is treated as missing there.")
            continue
        if (column := table.find(name)) in taken:
            raise ValueError(f"{table.source}: column {column.header!r} can be only one of time, run, state and input.")
        if sum(log.table is table for log in group) > 1 and re.sub(r"\.\d+$", "", name) in {*names} - {name}:
            raise ValueError(f"{table.source}: column {name!r} repeats a sensor. Give every run the same columns.")
        taken.append(column)


def _units(logs: Sequence[_Log], time: str, names: Sequence[str]) -> dict[str, str]:
    """Collect the units by name. Tables that disagree are refused, because nothing is converted."""
    units: dict[str, str] = {}
    for log in logs:
        for name, unit in [(time, log.clock.unit), *((name, own.unit) for name in names if (own := log.column(name)))]:
            if unit and units.setdefault(name, unit) != unit:
                raise ValueError(
                    f"{log.table.source} gives {name!r} in {unit}, but it was in {units[name]} before. "
                    "Convert them to one unit."
                )
    return units


def _rows(
    group: Sequence[_Log], states: Sequence[str], controls: Sequence[str], origin: str | None, first: int
) -> TableRows:
    """The logs of the same runs, one below the other. Their places count from `first`."""
    sources = [*dict.fromkeys(log.table.source for log in group)]
    names = [log.table.rows for log in group]
    if len(sources) > 1:
        names = [log.table.rows.astype(str) + f" ({log.table.source})" for log in group]
    values, sides = np.hstack([_read_values(log, states, controls) for log in group])
    readings, inputs = np.hsplit(values, [len(states)])
    numbers = first + np.arange(len(values)), _times(group, origin), readings, inputs, sides[:, : len(states)]
    return TableRows(" and ".join(sources), group[0].clock.column.header, names[0].append(names[1:]), *numbers)


def _by_label(
    group: Sequence[_Log], rows: TableRows, conditions: Sequence[str]
) -> Iterator[tuple[dict[str, str], TableRows]]:
    """The rows that agree in their run label and their `conditions`, with their label for each of those."""
    labelled = [read_labels(log.labels) for log in group if log.labels]
    if 0 < len(labelled) < len(group):
        raise ValueError(f"Only some of {rows.label} label their runs. Add the column to the others.")
    columns = [("run", labelled)] if labelled else []
    columns += [(name, [read_labels(log.table.find(name)) for log in group]) for name in conditions]
    if not columns:
        yield {}, rows
        return
    table = pd.DataFrame(dict(enumerate(pd.concat(parts, ignore_index=True) for _, parts in columns)))
    for labels, own in table.groupby(list(table), sort=False):
        named = {name: label for (name, _), label in zip(columns, labels, strict=True)}
        title = f"{rows.label} ({', '.join(map(' '.join, named.items()))})"
        yield {name: named[name] for name in conditions}, replace(rows[own.index.to_numpy()], label=title)


def _read_values(log: _Log, states: Sequence[str], controls: Sequence[str]) -> Floats:
    """(2, n_rows, n_states + n_controls): the numbers, NaN in the columns of other logs, and their `sides`."""
    table = log.table
    values = np.stack([np.full((len(table.rows), len(states) + len(controls)), empty) for empty in (np.nan, 0.0)])
    for place, name in enumerate([*states, *controls]):
        if column := log.column(name):
            read = (read_levels(column, table), 0) if name in controls else read_readings(column, table)
            values[0, :, place], values[1, :, place] = read
            if np.isnan(read[0]).all():
                if name in controls:
                    raise ValueError(f"{table.source}: column {column.header!r} holds no numbers.")
                table.notes.append(f"Column {column.header!r} of {table.source} holds no numbers.")
    return values


def _times(group: Sequence[_Log], origin: str | None) -> Floats:
    dated = [log.table for log in group if log.clock.times.dtype.kind == "M"]
    if 0 < len(dated) < len(group):
        raise ValueError(f"{dated[0].source} is timed by dates, and other sensors are not.")
    times = pd.concat([log.clock.times for log in group], ignore_index=True)
    if dated:
        dated[0].notes.append(f"Time is in seconds, counted from {origin or 'the first date'}.")
        times = (times - (pd.Timestamp(origin) if origin else times.min())) / pd.Timedelta(seconds=1)
    return np.asarray(times, np.float64)
