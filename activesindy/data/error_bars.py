"""Columns of error bars, which are read like sensors and then joined to the readings that they belong to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from activesindy.data.trajectory import Recording, Trajectory


def with_error_bars(recording: Recording, columns: Mapping[str, str]) -> Recording:
    """The recording in which the `columns` of some sensors are their `Trajectory.errors`, and no longer sensors.

    A reading whose bar is empty or 0 gets the median of the others, with a note.
    """
    if not columns:
        return recording
    if missing := [sensor for sensor, column in columns.items() if column not in recording.states]:
        raise ValueError(f"The error bars of {missing[0]} need a column of numbers called {columns[missing[0]]!r}.")
    plain, notes = recording.reading([name for name in recording.states if name not in columns.values()]), []
    tables = [run.states for run in recording.reading([columns.get(name, "") for name in plain.states]).runs]
    for sensor, column in columns.items():
        place = plain.states.index(sensor)
        for run, table in zip(plain.runs, tables, strict=True):
            if len(negative := np.flatnonzero(table[:, place] < 0)):
                raise ValueError(f"{column} is negative in {run.locate(negative[0])}, so it cannot be an error bar.")
        bars = np.concatenate([table[:, place] for table in tables])
        if not (bars > 0).any():
            raise ValueError(f"{column} has no error bar above 0.")
        lacking, usual = 0, np.median(bars[bars > 0])
        for run, table in zip(plain.runs, tables, strict=True):
            lacking += int(np.sum(~(table[:, place] > 0) & np.isfinite(run.written[0][:, place])))
            table[~(table[:, place] > 0), place] = usual
        if lacking:
            notes.append(f"{column} is empty or 0 for {lacking} readings, which get its median, {usual:.3g}.")
    runs = tuple(replace(run, errors=table) for run, table in zip(plain.runs, tables, strict=True))
    units = {name: unit for name, unit in plain.units.items() if name not in columns.values()}
    return replace(plain, runs=runs, units=units, notes=(*plain.notes, *notes))


def check_positive(run: Trajectory, names: Sequence[str], logarithmic: Sequence[str]) -> None:
    """Refuse a reading that has no logarithm, in a run whose columns have these names."""
    for name, readings in zip(names, run.written[0].T, strict=True):
        if name in logarithmic and len(rows := np.flatnonzero(readings <= 0)):
            raise ValueError(
                f"{name} is {readings[rows[0]]:g} in {run.locate(rows[0])}, but its noise is on the logarithm. Leave "
                "that cell empty, write a detection limit such as <0.01, or state Noise(relative=...)."
            )
