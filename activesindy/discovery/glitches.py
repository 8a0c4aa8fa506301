"""Readings that no state can explain: spikes, dropouts and sentinel values."""

import numpy as np
from scipy.ndimage import maximum_filter, median_filter

from activesindy.data.arrays import Floats, Ints, Mask
from activesindy.discovery.residuals import Residuals
from activesindy.discovery.series import Series

LEAP = 6.0
"""A suspect lies this many usual steps, and this many noise levels, from its neighbours."""
FALSE_ALARM = 1e-4
"""About the chance that Gaussian noise alone has a reading set aside after the fit."""
_AROUND = np.array([1, 1, 1, 0, 0, 0, 1, 1, 1], dtype=bool)[:, None]


def suspects(series: Series) -> Mask:
    """(n_rows, n_states): the readings that leap away from their neighbours and back. It needs no model."""
    found, noise = np.zeros_like(series.measured), series.roughness()
    for state, column in enumerate(series.readings.T):
        for _ in range(3):
            rows = np.flatnonzero(series.measured[:, state] & ~found[:, state])
            if not len(leaps := rows[_leaps(column[rows], series.run_index[rows], noise[state])]):
                break
            # A value that leaps twice is a sentinel, even where it is too dense to stand out.
            values, counts = np.unique(column[leaps], return_counts=True)
            found[leaps, state] = True
            found[:, state] |= np.isin(column, values[counts > 1])
    return found & (found.sum(axis=0) < 0.5 * series.measured.sum(axis=0))


def vindicated(series: Series, suspected: Mask, states: Floats, noise: Floats) -> Mask:
    """The suspects that a path (n_rows, n_states), fitted without them, goes most of the way towards."""
    leap = series.readings - series.without(suspected).interpolated()
    return suspected & (np.abs(series.readings - states) < np.maximum(0.4 * np.abs(leap), 4 * noise))


def outliers(residuals: Residuals) -> Mask:
    """(n_rows, n_states): the lone readings that lie far from what all the others predict."""
    smoothed = residuals.linear.taut().smoothed
    errors = np.abs(smoothed.sensor_pull) / np.sqrt(np.maximum(smoothed.sensor_stiffness, 1e-300))
    limit = np.sqrt(2 * np.log(errors.size / FALSE_ALARM) * residuals.memory.max())
    if errors.max() < limit:
        return np.zeros(errors.shape, dtype=bool)
    # A wrong model or a kick to the system puts a whole stretch off, not one reading.
    alone = errors > 2 * maximum_filter(errors, footprint=_AROUND, mode="constant")
    worst: Mask = errors == maximum_filter(errors, size=(3, 2 * errors.shape[1]), mode="constant")
    return worst & alone & (errors > limit)


def _leaps(values: Floats, runs: Ints, noise: float) -> Mask:
    """Which of one sensor's values leap. A value that repeats counts once, so a held sentinel is a spike too."""
    fresh = (np.diff(values, prepend=np.nan) != 0) | (np.diff(runs, prepend=-1) != 0)
    levels, leaps = values[fresh], []
    for piece in np.split(levels, np.flatnonzero(np.diff(runs[fresh])) + 1):
        if len(piece) < 7:
            leaps.append(np.zeros(len(piece), dtype=bool))
            continue
        usual = median_filter(np.abs(np.diff(piece, append=piece[-2])), size=11, mode="reflect")
        leaps.append(np.abs(piece - median_filter(piece, size=5, mode="mirror")) > LEAP * (usual + noise))
    return np.concatenate(leaps)[np.cumsum(fresh) - 1]
