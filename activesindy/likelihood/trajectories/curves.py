"""Inputs that run in a curve through their samples, as staircases that act as the curves do.

Each interval gets three levels with the curve's own first three moments there. A linear system cannot tell the two
apart up to the sixth order in the step.
"""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.interpolate import make_interp_spline

from activesindy.data.arrays import Floats
from activesindy.data.staircase import Staircase

LEVELS = 3
DEGREE = 9
"""On even rows, a spline of this degree follows a wave at a third of the sampling rate to within 0.1%."""
UNEVEN = 1.1
"""If the longest interval is so many times the shortest, such a spline may swing wildly, and a cubic one is used."""
_MARGIN, _MEMORY, _MOST_ROWS = 12, 32, 2000

_NODES, _WEIGHTS = (each / 2 for each in np.polynomial.legendre.leggauss(LEVELS + 1))
_POWERS = np.arange(LEVELS)[:, None]
_FROM_NODES = np.linalg.solve(
    np.diff(np.linspace(-0.5, 0.5, LEVELS + 1) ** (_POWERS + 1)) / (_POWERS + 1), _WEIGHTS * _NODES**_POWERS
)
"""(LEVELS, n_nodes): the levels, from the curve at the nodes of Gauss's rule about the middle of the interval."""


def through(samples: Staircase, curves: Mapping[int, str]) -> Staircase:
    """One run's inputs, of which some columns are "linear" or "band-limited" between its rows. Others are held."""
    times = np.unique(samples.times[np.isfinite(samples.times)])
    if len(times) < 2:
        return samples
    values, spans = samples.at(times), np.diff(times)[:, None]
    levels = values[:-1, None].repeat(LEVELS, axis=1)
    for column, curve in curves.items():
        knots, heights, degree = times, values[:, column], 1 if curve == "linear" else min(3, len(times) - 1)
        if degree > 1 and spans.max() < UNEVEN * spans.min() and len(times) > 2 * _MARGIN:
            # A spline swings at its ends, so they are moved out to where linear prediction can still tell the signal.
            beyond, degree = spans.mean() * np.arange(1, _MARGIN + 1), DEGREE
            knots = np.concatenate([times[0] - beyond[::-1], times, times[-1] + beyond])
            heights = _continued(_continued(heights[::-1])[::-1])
        spline = make_interp_spline(knots, heights, degree)
        levels[..., column] = spline(times[:-1, None] + spans * (_NODES + 0.5)) @ _FROM_NODES.T
    begins = times[:-1, None] + spans * np.arange(LEVELS) / LEVELS
    return Staircase(np.append(begins, times[-1]), np.vstack([levels.reshape(begins.size, -1), values[-1:]]))


def _continued(samples: Floats) -> Floats:
    """Even samples (n,) with some more, from an autoregression that is fitted forwards and backwards."""
    mean, memory = samples.mean(), min(_MEMORY, len(samples) // 3)
    windows = sliding_window_view(samples[-_MOST_ROWS:] - mean, memory + 1)
    windows = np.vstack([windows, windows[:, ::-1]])
    weights, longer = np.linalg.lstsq(windows[:, :-1], windows[:, -1], rcond=1e-8)[0], [*samples[-memory:] - mean]
    for _ in range(_MARGIN):
        longer.append(weights @ longer[-memory:])
    return np.append(samples, mean + np.array(longer[memory:]))
