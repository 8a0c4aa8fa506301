"""Sort the rows of a table into runs whose time never goes back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.data.tables.table import some_rows
from activesindy.data.trajectory import Trajectory

Extent = Literal["readings", "start", "whole"]
"""The rows of a run to keep: from its first reading to its last, from its first row to its last reading, or all."""

# Time that goes back more often than this is out of order, not restarting.
_SHUFFLED = 0.3
# Disagreement at equal times in more than this share of readings is no accident of logging.
_CLASHING = 0.1
# Rows at one time are no replicates if their order tells this much, in standard deviations of chance.
_ORDERED = 2.5
# A time that is out of order, and this many steps beyond all the others, was garbled.
_FAR = 10


@dataclass(frozen=True, eq=False)
class TableRows:
    """Readings in the order of the file."""

    label: str  # what messages call them
    clock: str  # the header of their time column
    names: pd.Index  # (n_rows,), what messages call each row
    places: Ints  # (n_rows,), where each stood among the rows that were read
    times: Floats  # (n_rows,)
    states: Floats  # (n_rows, n_states), with NaN where nothing was measured
    controls: Floats  # (n_rows, n_controls), likewise
    sides: Floats  # (n_rows, n_states), -1 or 1 where a state lies below or above its number, and otherwise 0

    def __getitem__(self, kept: Mask | Ints | slice) -> "TableRows":
        numbers = self.times[kept], self.states[kept], self.controls[kept], self.sides[kept]
        return TableRows(self.label, self.clock, self.names[kept], self.places[kept], *numbers)

    @property
    def values(self) -> Floats:
        """(n_rows, n_states + n_controls)."""
        return np.hstack([self.states, self.controls])

    def locate(self, kept: Mask | Ints) -> str:
        """Name some of the rows in a message."""
        return f"{some_rows(self.names[kept])} of {self.label}"


def into_runs(rows: TableRows, notes: list[str], extent: Extent = "readings") -> Iterator[tuple[Trajectory, TableRows]]:
    """Yield the runs in `rows`, each with the rows that it was made from. What had to be assumed goes to `notes`."""
    rows = rows[np.isfinite(rows.values).any(axis=1) | (np.isfinite(rows.times) & (extent != "readings"))]
    if (untimed := np.isnan(rows.times)).any():
        notes.append(f"Skipped {rows.locate(untimed)}: the time is missing.")
        rows = rows[~untimed]
    # Infinity is sorted, and its rows are merged, as a time beyond all others.
    late = 1 + 2 * np.abs(rows.times).max(initial=0.0, where=np.isfinite(rows.times))
    rows = replace(rows, times=np.minimum(rows.times, late))
    if _share_backward(rows.times) > 1 - _SHUFFLED:
        rows = rows[::-1]
    if (garbled := _garbled(rows.times)).any():
        notes.append(f"Skipped {rows.locate(garbled)}: the time is far from those around it.")
        rows = rows[~garbled]
    starts = _restarts(rows)
    if len(starts):
        notes.append(f"Time restarts in {rows.locate(starts)}, which was read as {len(starts) + 1} runs.")
    for start, stop in pairwise([0, *starts, len(rows.times)]):
        _check_steady(run := _sort(rows[start:stop], notes), late)
        run = _merge_equal_times(run, notes)
        run = _trimmed(_hold_inputs(run, notes, extent), extent)
        run, source = (replace(x, times=np.where(x.times == late, np.inf, x.times)) for x in (run, rows[start:stop]))
        if len(np.unique(run.times)) < 2 and np.inf not in run.times:
            notes.append(f"Skipped a run of {rows.label} that has fewer than two samples.")
            continue
        trajectory = Trajectory(run.times, run.states, run.controls, run.label, run.names)
        yield trajectory.censored(run.sides), source


def _check_steady(rows: TableRows, late: float) -> None:
    """Refuse readings at the time `late`, which stands for infinity, under other inputs than the run's last."""
    if (steady := rows.times == late).any():
        levels = pd.DataFrame(rows.controls).ffill()[max(steady.argmax() - 1, 0) :]
        if (levels.nunique() > 1).any():
            raise ValueError(
                f"An input changes at the time inf, in {rows.locate(steady)}, but a run has one steady state. Give "
                "each level a run of its own, in a column called run."
            )


def _trimmed(rows: TableRows, extent: Extent) -> TableRows:
    if extent == "whole":
        return rows
    measured = np.flatnonzero(np.isfinite(rows.states).any(axis=1))
    return rows[measured[0] if extent == "readings" else 0 : measured[-1] + 1] if len(measured) else rows[:0]


def _share_backward(times: Floats) -> float:
    steps = np.diff(times)
    return float((steps < 0).sum() / max(np.count_nonzero(steps), 1))


def _garbled(times: Floats) -> Mask:
    """Mark times such as 1000 between 9.98 and 10.02: far beyond all others, and where one is missing."""
    garbled = np.zeros(len(times), bool)
    if len(times) < _FAR or _share_backward(times) > _SHUFFLED:
        return garbled
    step, before, after = np.median(np.diff(times)), times[:-2], times[2:]
    garbled[1:-1] = (np.abs(after - before - 2 * step) < step / 2) & ((times[1:-1] < before) | (times[1:-1] > after))
    others = times[~garbled]
    return np.asarray(garbled & ((times < others.min() - _FAR * step) | (times > others.max() + _FAR * step)))


def _restarts(rows: TableRows) -> Ints:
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
    # So is one sensor's log below another's, also if each repeats the inputs.
    agreed = (pd.DataFrame(rows.controls).groupby(times).nunique() < 2).all(axis=None)
    measured = np.isfinite(rows.states)
    present = np.logical_or.reduceat(measured if agreed and measured.any() else np.isfinite(values), [0, *starts])
    if present.sum(axis=0).max() == 1:
        return starts[:0]
    if (stacked := ~(present[1:] & present[:-1]).any(axis=1)).any():
        raise ValueError(
            f"{rows.label}, row {rows.names[starts[stacked][0]]}, column {rows.clock!r}: time restarts both for new "
            "sensors and for new runs. Add a column that labels the runs, and name it with run=."
        )
    return starts


def _sort(rows: TableRows, notes: list[str]) -> TableRows:
    backward = np.flatnonzero(np.diff(rows.times) < 0) + 1
    if not len(backward):
        return rows
    notes.append(f"Time goes back in {rows.locate(backward)}, so the rows were sorted.")
    return rows[np.argsort(rows.times, kind="stable")]


def _merge_equal_times(rows: TableRows, notes: list[str]) -> TableRows:
    """Make one row of those that share a time, up to rounding: the mean of each state and the last of each input.

    If their readings often differ, the rows are replicates, and are all kept.
    """
    first = np.diff(rows.times, prepend=-np.inf) > 2 * np.spacing(np.abs(rows.times))
    if first.all():
        return rows
    moments = np.cumsum(first) - 1
    states = pd.DataFrame(rows.states).groupby(moments)
    sides = pd.DataFrame(np.where(np.isnan(rows.states), np.nan, rows.sides)).groupby(moments)
    low, high = states.min().to_numpy(), states.max().to_numpy()
    merged = replace(
        rows[first],
        states=np.where(low < high, states.mean(), low),
        controls=pd.DataFrame(rows.controls).groupby(moments).last().to_numpy(np.float64),
        sides=np.nan_to_num(np.trunc(sides.mean().to_numpy())),
    )
    clashes = (low < high).any(axis=1)
    if ((low < high).sum(axis=0) > np.maximum(_CLASHING * np.isfinite(low).sum(axis=0), 1)).any():
        if _exchangeable(rows.values, moments):
            notes.append(
                f"The rows of {rows.label} that share a time were read as replicates (if they are separate runs, "
                "label them, and name that column with run=)."
            )
            return replace(rows, times=merged.times[moments], controls=merged.controls[moments])
        one, other = rows.names[moments == clashes.argmax()][:2]
        raise ValueError(
            f"{rows.label}, rows {one} and {other}, column {rows.clock!r}: the time is the same but the readings "
            f"differ, at {clashes.sum():,} times and too regularly for replicates. If the rows belong to different "
            "runs or sensors, name the column that labels them with run= or sensor=. If the clock is too coarse, name "
            "a finer one with time=, or give the time between samples, as in time=0.01. Otherwise average the rows."
        )
    if clashes.any():
        notes.append(f"Averaged the readings that share their time with {merged.locate(clashes)}.")
    return merged


def _exchangeable(values: Floats, moments: Ints) -> bool:
    """Whether the order of the rows at each time means nothing, as among replicates.

    Interleaved runs keep their order from one time to the next, and so do the rows under a coarse time stamp while
    the signal rises or falls. Either way, their deviations from the mean at one time resemble those at the next.
    """
    scores = []
    for column in values.T:
        readings = pd.Series(column, moments).dropna()
        at_time = readings.groupby(level=0)
        readings = readings[(at_time.transform("min") < at_time.transform("max")).to_numpy()]
        at_time = readings.groupby(level=0)
        places = pd.MultiIndex.from_arrays([at_time.ngroup(), at_time.cumcount()])
        deviations = ((readings - at_time.transform("mean")) / at_time.transform("std")).set_axis(places)
        following = deviations.rename(lambda time: time - 1, level=0)
        # Under chance, each time adds a term with mean 0 and a variance of one less than its number of rows.
        scores.append([(deviations * following).sum(), (at_time.size().iloc[1:] - 1).sum()])
    total, variance = np.sum(scores, axis=0)
    return bool(total <= _ORDERED * np.sqrt(variance))


def _hold_inputs(rows: TableRows, notes: list[str], extent: Extent) -> TableRows:
    """Hold each input across its gaps. Before its first value nothing is known of it."""
    if not np.isnan(rows.controls).any():
        return rows
    held = replace(rows, controls=pd.DataFrame(rows.controls).ffill().to_numpy(np.float64))
    unknown = np.asarray(np.isnan(held.controls).any(axis=1))
    if unknown.any() and extent != "readings":
        raise ValueError(
            f"An input has no value in {rows.locate(unknown)}, where the run begins. Fill it in, or begin later."
        )
    if unknown.any():
        notes.append(f"Skipped {rows.locate(unknown)}: an input has no value yet.")
    return held[~unknown]
