"""What a campaign asks an oracle to do."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from activesindy.data.arrays import Floats, Mask
from activesindy.data.doses import Dose
from activesindy.data.staircase import Staircase
from activesindy.data.trajectory import Trajectory


@dataclass(frozen=True, eq=False)
class Response:
    """The readings that the current model expects, each (n_samples, n_measured).

    Attributes:
        median: The central prediction.
        low: The lower edge of the 95% band.
        high: The upper edge of the 95% band.
    """

    median: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Experiment:
    """One experiment to run: its initial state, its inputs and its sample times.

    Attributes:
        id: Its number within the campaign.
        state_names: The names of the states, in column order.
        control_names: The names of the inputs, in column order.
        start: (n_states,), the state at time 0.
        times: (n_samples,), when to measure.
        switches: (n_segments,), when each level of the inputs begins. The first is 0.
        levels: (n_segments, n_controls), the inputs from each switch on.
        reason: Why it was chosen.
        expected: The predicted readings, or None before there is a model. Its `median`, and the `low` and `high` edges
            of its 95% band, are each (n_samples, n_measured).
        measured: The states or outputs that a result has a column for. By default, the states.
        sides: (n_samples, n_measured), if its result has censored readings: −1 for those such as <0.2, 1 for >250.
        unread: Those of `measured` that are not to be read in this run. Their columns are NaN, or may be left out.
        doses: Each has a `state`, a `time` and an `amount` to add to it, just after the sample at that time.
        errors: (n_samples, n_measured), if its result has error bars; NaN for a sensor that has none.
        held: (n_controls,), the inputs before time 0, if the design space gives any; NaN for the others.
    """

    id: int
    state_names: tuple[str, ...]
    control_names: tuple[str, ...]
    start: Floats
    times: Floats
    switches: Floats
    levels: Floats
    reason: str = ""
    expected: Response | None = None
    measured: tuple[str, ...] = ()
    sides: Floats | None = None
    unread: tuple[str, ...] = ()
    doses: tuple[Dose, ...] = ()
    errors: Floats | None = None
    held: Floats | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "measured", self.measured or self.state_names)
        object.__setattr__(self, "sides", self.sides if np.any(self.sides) else None)

    @property
    def sensors(self) -> tuple[str, ...]:
        """The names of the variables to measure in this run."""
        return tuple(name for name in self.measured if name not in self.unread)

    @property
    def is_read(self) -> Mask:
        """(n_measured,): whether each of `measured` is to be measured in this run."""
        return np.array([name not in self.unread for name in self.measured])

    def widened(self, readings: Floats) -> Floats:
        """Pad readings (n_samples, n_sensors) with NaN to (n_samples, n_measured). Other shapes are left unchanged."""
        if not self.unread or not readings.ndim or (readings.shape[1:] or (1,)) != (len(self.sensors),):
            return readings
        table = np.full((len(readings), len(self.measured)), np.nan)
        table[:, self.is_read] = readings.reshape(len(readings), -1)
        return table

    def masked(self, readings: Floats) -> Floats:
        """Readings (n_samples, n_measured) with NaN in place of those that are not to be taken."""
        return np.where(self.is_read, readings, np.nan)

    @property
    def controls(self) -> Floats:
        """(n_samples, n_controls): the inputs from each sample time on."""
        return self.control(self.times)

    def control(self, t: ArrayLike) -> Floats:
        """The inputs at times of any shape: (..., n_controls). Outside the run, the nearest level applies."""
        return Staircase(self.switches, self.levels).at(np.asarray(t, dtype=float))

    def trajectory(self, states: Floats) -> Trajectory:
        """Join readings (n_samples, n_measured) to their inputs. A switch or dose between samples gets a row."""
        doses = [dose for dose in self.doses if self.times[0] <= dose.time < self.times[-1]]
        events = np.append(self.switches, [dose.time for dose in doses])
        inner = events[(events > self.times[0]) & (events < self.times[-1])]
        unsampled = np.setdiff1d(inner, self.times)
        places = np.searchsorted(self.times, unsampled)
        times = np.insert(self.times.astype(float), places, unsampled)
        padded = np.insert(states.astype(float), places, np.nan, axis=0)
        rows = np.insert(np.arange(len(self.times)), places, places).tolist()
        run = Trajectory(times, padded, self.control(times), f"experiment {self.id}", rows, held=True)
        run = replace(run, doses=tuple(dose._replace(time=dose.time - times[0]) for dose in doses))
        run = run if self.errors is None else replace(run, errors=np.insert(self.errors, places, np.nan, axis=0))
        return run if self.sides is None else run.censored(np.insert(self.sides, places, 0, axis=0))


Oracle = Callable[[Experiment], ArrayLike]
"""Runs an experiment and returns its readings: (n_samples, n_measured), or a DataFrame with those columns."""


def is_right_hand_side(function: Any) -> bool:
    """Whether a function or a torch module takes `(t, x)` or `(t, x, u)`, and not one experiment."""
    try:
        inspect.signature(getattr(function, "forward", function)).bind("experiment")
    except TypeError:
        return True
    except ValueError:  # Compiled code has no signature, and TorchScript only runs on tensors.
        return hasattr(function, "forward")
    return False
