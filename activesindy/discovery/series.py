"""All runs laid end to end, and what can be read off them without a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.data.trajectory import Trajectory

NOISE_FLOOR = 1e-5
"""No sensor is trusted beyond this share of its state's spread."""
MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True, eq=False)
class Series:
    """Rows of all runs. Link k leads from row k to row k + 1, unless row k ends a run.

    Attributes:
        readings: (n_rows, n_states), NaN where there is none.
        controls: (n_rows, n_controls), held over each link.
        spans: (n_rows,), the duration of each link; 0 at the end of a run.
        bounds: (n_runs + 1,), the first row of each run, and then the row count.
    """

    readings: Floats
    controls: Floats
    spans: Floats
    bounds: Ints

    @classmethod
    def of(cls, runs: Sequence[Trajectory]) -> Self:
        return cls(
            np.concatenate([run.states for run in runs], dtype=float),
            np.concatenate([run.controls for run in runs], dtype=float),
            np.concatenate([np.diff(run.times, append=run.times[-1]) for run in runs], dtype=float),
            np.cumsum([0, *(len(run.times) for run in runs)]),
        )

    @cached_property
    def runs(self) -> list[slice]:
        return [slice(first, last) for first, last in pairwise(self.bounds)]

    @cached_property
    def measured(self) -> Mask:
        """(n_rows, n_states): where there is a reading."""
        return ~np.isnan(self.readings)

    @cached_property
    def linked(self) -> Mask:
        """(n_rows,): the rows that another follows."""
        return self.spans > 0

    @cached_property
    def step(self) -> float:
        """The usual time between rows."""
        return float(np.median(self.spans[self.linked]))

    @cached_property
    def clock(self) -> Floats:
        """(n_rows,): time that keeps rising from run to run."""
        steps = np.where(self.linked, self.spans, self.step)
        return np.cumsum(steps) - steps

    @cached_property
    def run_index(self) -> Ints:
        """(n_rows,): the run of each row."""
        return np.repeat(np.arange(len(self.runs)), np.diff(self.bounds))

    def without(self, readings: Mask) -> Self:
        """The series with these readings (n_rows, n_states) set aside."""
        return replace(self, readings=np.where(readings, np.nan, self.readings))

    def interpolated(self) -> Floats:
        """(n_rows, n_states): the readings with their gaps bridged by straight lines."""
        states = self.readings.copy()
        for state in np.flatnonzero(~self.measured.all(axis=0)):
            column, seen = states[:, state], self.measured[:, state]
            usual = np.median(column[seen]) if seen.any() else 0.0
            for run in self.runs:
                known, clock = seen[run], self.clock[run]
                column[run] = np.interp(clock, clock[known], column[run][known]) if known.any() else usual
        return states

    def differences(self, state: int, order: int) -> tuple[Floats, Ints]:
        """Divided differences of one state's readings, scaled to pass white noise unchanged, and their first rows."""
        rows = np.flatnonzero(self.measured[:, state])
        windows = rows[np.arange(max(len(rows) - order, 0))[:, None] + np.arange(order + 1)]
        windows = windows[self.run_index[windows[:, 0]] == self.run_index[windows[:, -1]]]
        times = (self.clock[windows] - self.clock[windows[:, :1]]) / self.step
        weights = np.ones(windows.shape)
        for shift in range(1, order + 1):
            weights /= times - np.roll(times, shift, axis=1)
        values = self.readings[windows, state]
        return np.sum(weights * values, axis=1) / np.linalg.norm(weights, axis=1), windows[:, 0]

    def roughness(self) -> Floats:
        """(n_states,): an upper estimate of the sensor noise, from differences that cancel a smooth signal."""
        levels = np.full(self.readings.shape[1], np.inf)
        for state in range(len(levels)):
            for order in (1, 4):
                if len(differences := self.differences(state, order)[0]):
                    levels[state] = min(levels[state], MAD_TO_DEVIATION * np.median(np.abs(differences)))
        return np.where(np.isfinite(levels), levels, 0.0)
