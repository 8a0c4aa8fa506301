"""Columns such as S_dose, which say what was added to a state just after the readings at a row's time."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.data.doses import Dose
from activesindy.data.recordings import RecordingOptions, Source, read_recording
from activesindy.data.tables.runs import Extent
from activesindy.data.trajectory import Recording, Trajectory


def dose_columns(states: Iterable[str]) -> list[str]:
    """What the columns of these states are called."""
    return [f"{state}_dose" for state in states]


def read_dosed(
    data: Source | Sequence[Source],
    measured: Sequence[str] | None,
    controls: Sequence[str],
    extent: Extent,
    optional: Sequence[str],
    states: Sequence[str],
    *,
    mechanistic: bool,
    **options: Unpack[RecordingOptions],
) -> Recording:
    """`read_recording`, in whose result such columns are the doses of the runs, and no longer sensors.

    The `states` that are named may have doses. If they are not a mechanism's, so may any other column that is read, but
    then only a column that is mostly empty or 0 holds doses.
    """
    read = partial(read_recording, data, states=measured, controls=controls, extent=extent, optional=optional)
    recording = read(**options)
    candidates = dict.fromkeys(states if mechanistic else [*states, *recording.states])
    columns = {
        column: state
        for column, state in zip(dose_columns(candidates), candidates, strict=True)
        if column in recording.states and column not in states
    }
    full = [column for column in columns if not (mechanistic or _is_sparse(recording, column))]
    notes = [
        f"Column {column!r} {'is too full to be' if column in full else 'was'} read as doses of {state}."
        for column, state in columns.items()
    ]
    if not (columns := {column: state for column, state in columns.items() if column not in full}):
        return replace(recording, notes=(*recording.notes, *notes))
    recording = read(events=list(columns), **options)
    places = {state: recording.states.index(column) for column, state in columns.items()}
    runs = [
        replace(run, doses=tuple(dose for state, place in places.items() for dose in _doses(run, state, place)))
        for run in recording.runs
    ]
    recording = replace(recording, runs=tuple(runs), notes=(*recording.notes, *notes))
    return recording.reading([name for name in recording.states if name not in columns])


def as_columns(run: Trajectory) -> dict[str, Floats]:
    """The doses of a run, which has a row at the time of each, as columns (n_samples,)."""
    columns: dict[str, Floats] = {}
    for state, time, amount in run.doses:
        column = columns.setdefault(dose_columns([state])[0], np.full(len(run.times), np.nan))
        column[np.searchsorted(run.times - run.times[0], time)] = amount
    return columns


def _is_sparse(recording: Recording, column: str) -> bool:
    """A column with a number in most rows is a reading, or labels the runs by their dose."""
    cells = np.concatenate([run.states[:, recording.states.index(column)] for run in recording.runs])
    return bool(np.count_nonzero(np.nan_to_num(cells)) <= len(cells) / 2)


def _doses(run: Trajectory, state: str, place: int) -> list[Dose]:
    """Replicates may each repeat the dose at their time."""
    given = np.isfinite(run.states[:, place])
    found = sorted({*zip((run.times - run.times[0])[given].tolist(), run.states[given, place].tolist(), strict=True)})
    if len(dict(found)) < len(found):
        raise ValueError(f"{state}_dose has several amounts at one time in {run.label}. Give their sum once.")
    return [Dose(state, time, amount) for time, amount in found]
