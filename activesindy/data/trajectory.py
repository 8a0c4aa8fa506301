"""Measured runs, in the form that every fit reads."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from activesindy.data.arrays import Floats, Ints
from activesindy.data.doses import Dose
from activesindy.data.staircase import Staircase


@dataclass(frozen=True, eq=False)
class Trajectory:
    """One run of a system.

    Attributes:
        times: (n_samples,), never decreasing. Rows with the same time are replicates of one state.
            Rows at infinity are measurements of the steady state in which the run ends. The first time is finite.
        states: (n_samples, n_states), with NaN where nothing was measured.
        controls: (n_samples, n_controls), each row held until the next.
        label: What messages call this run, such as a file name or "experiment 3".
        rows: What messages call each row. Rows count from 0 if this is None.
        limits: (n_samples, n_states, 2), the lowest and highest value that a censored reading may have, such as -inf
            and 0.2 for "<0.2". A censored reading is NaN in `states`, and all others are NaN here.
        held: Whether the inputs are known to have a zero-order hold. Otherwise they may be samples of a smooth signal.
        start: The states that were set at the first time, with the standard deviation of the error in each.
        continues: Whether it begins where the run before it ended.
        doses: What was added to the states, at times that count from the first.
        errors: (n_samples, n_states), error bars, proportional to the standard deviations; NaN where there is none.
        equilibration: (n_controls,), the inputs during pre-equilibration, if the run begins at a steady state. For NaN,
            the mechanism's own level applies. Any resets of the model, and `start`, then replace some states.
        conditions: Its label in each column that tells conditions apart, such as `{"strain": "wild"}`.
        before: The inputs before its first row, at times that count from that. By default, their first values.
    """

    times: Floats
    states: Floats
    controls: Floats
    label: str = ""
    rows: Sequence[object] | None = None
    limits: Floats | None = None
    held: bool = False
    start: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    continues: bool = False
    doses: tuple[Dose, ...] = ()
    errors: Floats | None = field(default=None, kw_only=True)
    equilibration: Floats | None = field(default=None, kw_only=True)
    conditions: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    before: Staircase | None = field(default=None, kw_only=True)

    @property
    def written(self) -> tuple[Floats, Floats]:
        """The readings (n_samples, n_states) with each censored one at its limit, and the `sides` for `censored`."""
        if self.limits is None:
            return self.states, np.zeros(self.states.shape)
        low, high = np.moveaxis(self.limits, -1, 0)
        below, above = np.isfinite(high), np.isfinite(low)
        return np.select([below, above], [high, low], self.states), above - below.astype(float)

    def censored(self, sides: Floats) -> Self:
        """A copy with censored readings: upper limits where `sides` (n_samples, n_states) is −1, lower limits at 1."""
        if not sides.any():
            return self
        ends = np.sort(np.stack([self.states, np.copysign(np.inf, sides)], axis=-1))
        limits = np.where(sides[..., None] == 0, np.nan, ends)
        return replace(self, states=np.where(sides == 0, self.states, np.nan), limits=limits)

    def locate(self, *rows: int) -> str:
        """Name rows as the user knows them."""
        names = [str(row if self.rows is None else self.rows[row]) for row in rows]
        place = f"row{'s' * (len(rows) > 1)} {', '.join(names)}"
        return f"{place} of {self.label}" if self.label else place


@dataclass(frozen=True, eq=False)
class Recording:
    """Runs of one system, with the names of their columns.

    Attributes:
        states: The names of the measured states.
        controls: The names of the inputs.
        runs: One trajectory for each run.
        units: The unit of each column whose header gave one.
        notes: What was assumed while reading, in sentences for `Model.notes`.
        places: For each row of the tables, that of the runs laid end to end which holds it; −1 if it was left out.
        dated: Whether the clock tells the date, the time of day or a count, so that its 0 says nothing of a run.
        origin: The date from which its times count, if they were dates.
        error_bars: For some states, a column that was not read and whose name says that it holds their error bars.
    """

    states: tuple[str, ...]
    controls: tuple[str, ...]
    runs: tuple[Trajectory, ...]
    units: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    places: Ints | None = None
    dated: bool = False
    origin: str | None = None
    error_bars: Mapping[str, str] = field(default_factory=dict)

    def warned(self) -> Self:
        """The recording, after a warning for each of its notes."""
        for note in self.notes:
            warnings.warn(note, stacklevel=4)
        return self

    def reading(self, names: Sequence[str]) -> Self:
        """The recording with these measured columns, of which those that it lacks are NaN."""
        places = [self.states.index(name) if name in self.states else -1 for name in names]

        def picked(run: Trajectory) -> dict[str, Any]:
            tables = {
                name: table for name in ("states", "limits", "errors") if (table := getattr(run, name)) is not None
            }
            return {name: np.insert(each, each.shape[1], np.nan, axis=1)[:, places] for name, each in tables.items()}

        runs = (replace(run, **picked(run)) for run in self.runs)
        return replace(self, states=tuple(names), runs=tuple(runs))
