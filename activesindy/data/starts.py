"""Columns such as S_start, which say where a state that no sensor reads was set to begin."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from activesindy.data.trajectory import Recording


def start_columns(states: Iterable[str]) -> list[str]:
    """What the columns of these states are called."""
    return [f"{state}_start" for state in states]


def with_starts(recording: Recording, states: Sequence[str]) -> Recording:
    """The recording with those columns taken for the exact starts of its runs, and no longer for sensors."""
    columns = dict(zip(start_columns(states), states, strict=True))
    places = {columns[name]: place for place, name in enumerate(recording.states) if name in columns}
    if not places:
        return recording
    runs = []
    for run in recording.runs:
        values = {state: np.unique(run.states[np.isfinite(run.states[:, k]), k]) for state, k in places.items()}
        if unclear := [state for state, own in values.items() if len(own) > 1]:
            raise ValueError(f"{unclear[0]}_start has several values in {run.label}, but a run has one start.")
        runs.append(replace(run, start={state: (float(own[0]), 0.0) for state, own in values.items() if len(own)}))
    return replace(recording, runs=tuple(runs)).reading([name for name in recording.states if name not in columns])
