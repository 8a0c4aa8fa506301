"""The part of a long recording on which its equations are searched for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats
from activesindy.data.staircase import Staircase
from activesindy.data.trajectory import Trajectory

WINDOW, WINDOWS = 2000, 2
"""An excerpt has as many rows as so many windows of so many rows."""
SWINGS = 20
"""A window is longer if the slowest sensor would otherwise not swing so many times in it."""
FINE = 50
"""Rows are only skipped while the fastest sensor keeps so many for each swing."""


def excerpt(runs: Sequence[Trajectory]) -> Sequence[Trajectory]:
    """Windows in which much moves, and which are unlike each other. Short runs come back as they are."""
    if sum(len(run.times) for run in runs) <= 2 * WINDOW * WINDOWS or any(run.doses for run in runs):
        return runs
    table = pd.DataFrame(np.vstack([np.hstack([run.states, run.controls]) for run in runs]))
    table = ((table - table.mean()) / table.std()).interpolate(limit_direction="both").fillna(0.0)
    swings = [*map(_swing, table.to_numpy().T[: runs[0].states.shape[1]])]
    counts = _counts(runs)
    for stride in range(min(min(swings) // FINE, len(table) // (WINDOW * WINDOWS)), 1, -1):
        # Sensors that are read in turn must each keep their share of the rows.
        if np.all(_counts(thinned := [_thinned(run, stride) for run in runs]) >= counts / stride / 2):
            return excerpt(thinned)
    length = max(WINDOW, SWINGS * max(swings))
    if len(table) <= 2 * length * WINDOWS:
        return runs
    windows = [
        (run, rows) for run in runs for rows in np.array_split(np.arange(len(run.times)), -(-len(run.times) // length))
    ]
    groups = table.groupby(np.repeat(np.arange(len(windows)), [len(rows) for _, rows in windows]))
    features, motion = np.hstack([groups.mean(), groups.std(ddof=0)]), groups.std(ddof=0).sum(axis=1).to_numpy()
    chosen, distances = list[int](), np.full(len(windows), 1e3)
    while sum(len(windows[each][1]) for each in chosen) < length * (WINDOWS - 0.5):
        chosen.append(int(np.argmax(np.where(np.isin(np.arange(len(windows)), chosen), -1, distances * motion))))
        distances = np.minimum(distances, np.linalg.norm(features - features[chosen[-1]], axis=1))
    return [_part(run, slice(rows[0], rows[-1] + 1)) for run, rows in map(windows.__getitem__, sorted(chosen))]


def _counts(runs: Sequence[Trajectory]) -> Floats:
    """(n_sensors,): how many readings each has."""
    return np.asarray(sum(np.isfinite(run.states).sum(axis=0) for run in runs))


def _swing(readings: Floats) -> int:
    """About how many rows it takes standardised readings (n_rows,) to change."""
    lag = 1
    while 2 * lag < len(readings) and np.mean(readings[lag:] * readings[:-lag]) > 0.5:
        lag *= 2
    return lag


def _thinned(run: Trajectory, stride: int) -> Trajectory:
    """One row in so many, with the mean of each input until the next."""
    spans, firsts = np.diff(run.times, append=run.times[-1])[:, None] + 1e-300, np.arange(0, len(run.times), stride)
    means = np.add.reduceat(run.controls * spans, firsts) / np.add.reduceat(spans, firsts)
    return replace(_part(run, slice(0, None, stride)), controls=means)


def _part(run: Trajectory, rows: slice) -> Trajectory:
    """Some rows, with the inputs that came before them."""
    tables = {name: getattr(run, name) for name in ("times", "states", "controls", "limits", "errors")}
    part = replace(run, **{name: table[rows] for name, table in tables.items() if table is not None})
    part = replace(part, rows=(range(len(run.times)) if run.rows is None else run.rows)[rows])
    earlier = Staircase(run.times, run.controls).until(run.times[rows.start])
    return replace(part, before=earlier, start={}) if rows.start else part
