"""CUSUM charts of standardised prediction errors."""

from typing import NamedTuple, Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.compiling import compiled
from activesindy.streaming.filtering import GATE

THRESHOLD = 7.0
"""An alarm only calls for the test, so this sets the cost of watching, and not the rate of false alarms."""
_SHIFT = 0.5
_RISE = 1.4
"""An alarm sounds again once the level has risen by this factor."""
_CENTRING = 0.01


class Charts(NamedTuple):
    """Each chart sums a log-likelihood ratio, and never falls below zero."""

    shifts: Floats  # (2, n_states, n_states + 1): a residual rose, or fell, with the side that a state is on, or at all
    centre: Floats  # (n_states,), the recent mean of each state
    energy: Floats  # (1,): all residuals doubled
    bar: Floats  # (1,), the level at which the next alarm sounds, if that is above the threshold

    @classmethod
    def quiet(cls, n_states: int) -> Self:
        return cls(np.zeros((2, n_states, n_states + 1)), np.full(n_states, np.nan), np.zeros(1), np.zeros(1))

    @property
    def level(self) -> float:
        return float(max(self.shifts.max(), self.energy[0]))


@compiled
def listen(residuals: Floats, states: Floats, charts: Charts) -> int:
    """Chart residuals, in place, with the states that led to them, each (n_rows, n_states).

    Returns the first row at which an alarm sounds, or -1.
    """
    shifts, centre, energy, bar = charts
    n = len(centre)
    threshold = THRESHOLD + np.log(shifts.size)
    for k in range(len(residuals)):
        level, total = 0.0, energy[0]
        for i in range(n):
            centre[i] = states[k, i] if np.isnan(centre[i]) else centre[i] + _CENTRING * (states[k, i] - centre[i])
        for i in range(n):
            if np.isnan(residuals[k, i]):
                continue
            residual = min(max(residuals[k, i], -GATE), GATE)
            total += 3 / 8 * residual**2 - np.log(2)
            for j in range(n + 1):
                signed = -residual if j < n and states[k, j] < centre[j] else residual
                shifts[0, i, j] = max(shifts[0, i, j] + _SHIFT * (signed - _SHIFT / 2), 0.0)
                shifts[1, i, j] = max(shifts[1, i, j] - _SHIFT * (signed + _SHIFT / 2), 0.0)
        energy[0] = level = max(total, 0.0)
        for shift in shifts.flat:
            level = max(level, shift)
        if level > max(bar[0], threshold):
            bar[0] = _RISE * level
            return k
        bar[0] = min(bar[0], _RISE * level)
    return -1
