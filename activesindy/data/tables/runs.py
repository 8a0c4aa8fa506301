"""Sort the rows of a table into runs whose time increases."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.data.tables.table import some_rows
from activesindy.data.trajectory import Trajectory

# Time that goes back more often than this is out of order, not restarting.
_SHUFFLED = 0.3
# Disagreement at equal times in more than this share of readings is no accident of logging.
_CLASHING = 0.1


@dataclass(frozen=True, eq=False)
class Rows:
    """Readings in the order of the file.

    Attributes:
        label: What messages call them.
        clock: The header of their time column.
        names: (n_rows,), what messages call each row.
        times: (n_rows,).
        states: (n_rows, n_states), with NaN where nothing was measured.
        controls: (n_rows, n_controls), likewise.
    """

    label: str
    clock: str
    names: pd.Index
    times: Floats
    states: Floats
    controls: Floats

    def __getitem__(self, kept: Mask | Ints | slice) -> "Rows":
        return replace(
            self, names=self.names[kept], times=self.times[kept], states=self.states[kept], controls=self.controls[kept]
        )

    @property
    def values(self) -> Floats:
        """(n_rows, n_states + n_controls)."""
        return np.hstack([self.states, self.controls])

    def locate(self, kept: Mask | Ints) -> str:
        """Name some of the rows in a message."""
        return f"{some_rows(self.names[kept])} of {self.label}"


def into_runs(rows: Rows, notes: list[str]) -> Iterator[Trajectory]:
    """Yield the runs in `rows`, and add what had to be assumed to `notes`."""
    rows = rows[np.flatnonzero(np.isfinite(rows.values).any(axis=1))]
    if (untimed := np.isnan(rows.times)).any():
        notes.append(f"Skipped {rows.locate(untimed)}: the time is missing.")
        rows = rows[~untimed]
    if _share_backward(rows.times) > 1 - _SHUFFLED:
        rows = rows[::-1]
    starts = _restarts(rows)
    if len(starts):
        notes.append(f"Time restarts in {rows.locate(starts)}, which was read as {len(starts) + 1} runs.")
    for start, stop in pairwise([0, *starts, len(rows.times)]):
        run = _hold_inputs(_merge_equal_times(_sort(rows[start:stop], notes), notes), notes)
        measured = np.flatnonzero(np.isfinite(run.states).any(axis=1))
        if len(measured) < 2:
            notes.append(f"Skipped a run of {rows.label} that has fewer than two samples.")
            continue
        run = run[measured[0] : measured[-1] + 1]
        yield Trajectory(run.times, run.states, run.controls, run.label, run.names)


def _share_backward(times: Floats) -> float:
    steps = np.diff(times)
    return float((steps < 0).sum() / max(np.count_nonzero(steps), 1))


def _restarts(rows: Rows) -> Ints:
    """Find where time goes back and stays back. Cutting there is safe, whereas sorting would interleave two runs."""
    times = rows.times
    starts = np.flatnonzero(times[3:-2] < times[2:-3]) + 3
    before, after = np.hsplit(times[np.add.outer(starts, np.arange(-3, 3))], 2)
    starts = starts[((after <= before).all(axis=1)) & (np.diff([before, after]) >= 0).all(axis=(0, 2))]
    if not len(starts) or _share_backward(times) > _SHUFFLED:
        return starts[:0]
    # Downloads that overlap repeat their rows exactly, and are still one run.
    values = rows.values
    repeated = pd.DataFrame(np.column_stack([times, values])).duplicated().to_numpy()
    stretches = pairwise([*starts, len(times)])
    starts = starts[
        [not repeated[start:stop][times[start:stop] <= times[start - 1]].all() for start, stop in stretches]
    ]
    # So is one sensor's log below another's.
    present = np.logical_or.reduceat(np.isfinite(values), [0, *starts])
    if present.sum(axis=0).max() == 1:
        return starts[:0]
    if (stacked := ~(present[1:] & present[:-1]).any(axis=1)).any():
        raise ValueError(
            f"{rows.label}, row {rows.names[starts[stacked][0]]}, column {rows.clock!r}: time restarts both for new "
            "sensors and for new runs. Add a column that labels the runs, and name it with run=."
        )
    return starts


def _sort(rows: Rows, notes: list[str]) -> Rows:
    backward = np.flatnonzero(np.diff(rows.times) < 0) + 1
    if not len(backward):
        return rows
    notes.append(f"Time goes back in {rows.locate(backward)}, so the rows were sorted.")
    return rows[np.argsort(rows.times, kind="stable")]


def _merge_equal_times(rows: Rows, notes: list[str]) -> Rows:
    """Make one row of those that share a time, up to rounding: the mean of each state and the last of each input."""
    first = np.diff(rows.times, prepend=-np.inf) > 2 * np.spacing(np.abs(rows.times))
    if first.all():
        return rows
    moments = np.cumsum(first) - 1
    states = pd.DataFrame(rows.states).groupby(moments)
    low, high = states.min().to_numpy(), states.max().to_numpy()
    merged = replace(
        rows[first],
        states=np.where(low < high, states.mean(), low),
        controls=pd.DataFrame(rows.controls).groupby(moments).last().to_numpy(np.float64),
    )
    clashes = (low < high).any(axis=1)
    if ((low < high).sum(axis=0) > np.maximum(_CLASHING * np.isfinite(low).sum(axis=0), 1)).any():
        one, other = rows.names[moments == clashes.argmax()][:2]
        raise ValueError(
            f"{rows.label}, rows {one} and {other}, column {rows.clock!r}: the time is the same but the readings "
            f"differ, as at {clashes.sum():,} times in all. If the rows belong to different runs, name the column "
            "that labels them with run=. If the clock is too coarse, name a finer one with time=, or average the rows."
        )
    if clashes.any():
        notes.append(f"Averaged the readings that share their time with {merged.locate(clashes)}.")
    return merged


def _hold_inputs(rows: Rows, notes: list[str]) -> Rows:
    """Hold each input across its gaps. Before its first value nothing is known of it."""
    if not np.isnan(rows.controls).any():
        return rows
    held = replace(rows, controls=pd.DataFrame(rows.controls).ffill().to_numpy(np.float64))
    unknown = np.asarray(np.isnan(held.controls).any(axis=1))
    if unknown.any():
        notes.append(f"Skipped {rows.locate(unknown)}: an input has no value yet.")
    return held[~unknown]
