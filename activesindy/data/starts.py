"""When a recorded run began: at time 0 if its clock counts from the start, and otherwise at its first row."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from activesindy.data.arrays import Ints
from activesindy.data.trajectory import Recording, Trajectory

ADDED_ROW = "at time 0"
"""What messages call a first row that the table did not have."""
_REACH = 10


def from_time_zero(recording: Recording, starts: Mapping[str, float]) -> Recording:
    """The recording in which each run's first row is its start, with notes wherever that was not plain.

    A clock counts from the start if 0 lies within a run's length of the first row, unless each run begins after another
    has ended. Failing that, it still does if first readings contradict the stated `starts` and 0 is within `_REACH`
    lengths. It never does if it tells the date. A run that is dosed before 0 began then.
    """
    clocks = [times for run in recording.runs if len(times := run.times[np.isfinite(run.times)])]
    ends = sorted((times[0], times[-1]) for times in clocks)
    refuted = any(_moved_on(run, recording.states, starts) for run in recording.runs if run.times[0] > 0)
    running = not refuted and len(ends) > 1 and all(one[1] <= other[0] for one, other in pairwise(ends))
    reach = max(run.times[-1] - run.times[0] if np.isfinite(run.times[-1]) else np.inf for run in recording.runs)
    reach *= _REACH if refuted else 1
    runs, places, notes = list[Trajectory](), [], {}
    for run in recording.runs:
        first, rows = run.times[0], np.arange(len(run.times))
        early = any(first + dose.time < 0 for dose in run.doses)
        if np.isinf(first):
            run, rows = _from_zero(run)
        elif first and (recording.dated or running or early or not -run.times[-1] < first <= reach):
            notes[False] = (
                f"Each run begins at its first row, such as time {first:.15g}, as the times do not restart at 0."
            )
            notes[False] += " If it began earlier, add a row without readings at that time."
        elif first:
            notes[True] = f"Each run begins at time 0, not at its first row, such as time {first:g}. "
            notes[True] += "Earlier rows were left out." if first < 0 else "To begin there, subtract that time."
            run, rows = _from_zero(run)
        places.append(np.where(rows < 0, -1, rows + sum(len(each.times) for each in runs)))
        runs.append(run)
    moved = np.concatenate([*places, [-1]])[recording.places]
    return replace(recording, runs=tuple(runs), notes=(*recording.notes, *notes.values()), places=moved)


def _moved_on(run: Trajectory, names: Sequence[str], starts: Mapping[str, float]) -> bool:
    """Whether a reading in the first row is further from its start than noise, or a rig's miss, would put it."""
    starts = {**starts, **{state: value for state, (value, _) in run.start.items()}}
    for name, column in zip(names, run.states.T, strict=True):
        if name in starts and len(read := column[np.isfinite(column)]) > 2:
            noise = np.median(np.abs(np.diff(read, 2)))
            if abs(column[0] - starts[name]) > 3 * noise + max(np.ptp(read), abs(starts[name])) / 4:
                return True
    return False


def _from_zero(run: Trajectory) -> tuple[Trajectory, Ints]:
    """The run from time 0 on, and the new place (n_samples,) of each row. The first inputs hold from 0."""
    kept = np.flatnonzero(run.times >= 0)
    added = int(run.times[kept[0]] > 0)
    rows = np.append(np.full(added, max(kept[0] - 1, 0)), kept)
    (readings, sides), names = (table[rows] for table in run.written), run.rows if run.rows is not None else ()
    readings[:added], sides[:added] = np.nan, 0
    clock = {
        time - run.times[0]: time for time in run.times[np.isfinite(run.times)].tolist()
    }  # A sum would be rounded.
    begun = replace(
        run,
        times=np.append(np.zeros(added), run.times[kept]),
        states=readings,
        limits=None,
        controls=run.controls[rows],
        rows=[ADDED_ROW] * added + list(names[kept[0] :]),
        doses=tuple(dose._replace(time=clock[dose.time]) for dose in run.doses),
    )
    return begun.censored(sides), np.where(run.times >= 0, np.arange(len(run.times)) - kept[0] + added, -1)
