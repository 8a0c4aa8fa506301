"""CUSUM charts of standardised prediction errors."""

from typing import NamedTuple, Self

import numpy as np

from activesindy.data.arrays import Floats
from activesindy.equations.compiling import compiled

GATE = 4.0
"""The largest standardised residual that counts."""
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
    limit: Floats  # (1,), the level at which the next alarm sounds, if that is above the threshold

    @classmethod
    def quiet(cls, n_states: int) -> Self:
        return cls(np.zeros((2, n_states, n_states + 1)), np.full(n_states, np.nan), np.zeros(1), np.zeros(1))

    @property
    def level(self) -> float:
        return float(max(self.shifts.max(), self.energy[0]))


@compiled
def sounds(residuals: Floats, states: Floats, charts: Charts) -> bool:
    """Chart the residuals (n_states,) of one row in place, with the states that led to them. Is there an alarm?"""
    shifts, centre, energy, limit = charts
    n, total = len(centre), energy[0]
    for i in range(n):
        centre[i] = states[i] if np.isnan(centre[i]) else centre[i] + _CENTRING * (states[i] - centre[i])
    for i in range(n):
        if np.isnan(residuals[i]):
            continue
        residual = min(max(residuals[i], -GATE), GATE)
        total += 3 / 8 * residual**2 - np.log(2)
        for j in range(n + 1):
            signed = -residual if j < n and states[j] < centre[j] else residual
            shifts[0, i, j] = max(shifts[0, i, j] + _SHIFT * (signed - _SHIFT / 2), 0.0)
            shifts[1, i, j] = max(shifts[1, i, j] - _SHIFT * (signed + _SHIFT / 2), 0.0)
    energy[0] = level = max(total, 0.0)
    for shift in shifts.flat:
        level = max(level, shift)
    alarm = level > max(limit[0], THRESHOLD + np.log(shifts.size))
    limit[0] = _RISE * level if alarm else min(limit[0], _RISE * level)
    return bool(alarm)
